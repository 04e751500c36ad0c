#include <gtest/gtest.h>

#include "base/error.h"
#include "base/text.h"
#include "formats/archive/decoder.h"
#include "profile/render/formats.h"
#include "support/diagnostics.h"

namespace pack::profile {
namespace {

using enum ThreadState;

constexpr uint64_t kMs = 1'000'000;
enum : uint32_t { kInMain, kInPeek, kInRead, kInterrupted };

// A thread computes, waits for a pipe, and is pushed off its processor.
class Views : public testing::Test {
 protected:
  Views() {
    profile_.files = {"/build/src/app.c", "", "/build/src/peek.h"};
    profile_.functions = {{"main", "app"},
                          {"io::Reader<int>::peek", "app"},
                          {"read", "libc.so.6"},
                          {"__syscall", "libc.so.6"},
                          {"schedule", "[kernel]", FrameKind::kernel},
                          {"main.cold", "app"}};
    profile_.frames = {{0, 0, 2}, {0, 0, 3}, {1, 2, 1, true}, {2, 1}, {3, 1}, {4, 1}, {5, 0, 2}};
    profile_.stacks = {{0}, {1, 2}, {1, 2, 3, 4, 5}, {6, 5}};
    profile_.threads = {{"app", 7, 7}};
    profile_.samples = {{0, 0, kInMain, 100 * kMs}, {100 * kMs, 0, kInPeek, 100 * kMs}};
    profile_.wall = profile_.samples;
    profile_.wall.push_back({200 * kMs, 0, kInRead, 750 * kMs, blocked});
    profile_.wall.push_back({950 * kMs, 0, kInterrupted, 50 * kMs + 600, preempted});
    profile_.wait_quality.remarks = {"1 wait was still open."};
  }

  Profile profile_{"perf.data", "cpu-clock", true, true};
};

TEST_F(Views, FoldedCountsMicrosecondsAndSaysWhyAThreadWaited) {
  const std::string waits =
      "app;main.cold;schedule;[preempted] 50001\n"
      "app;main;io::Reader<int>::peek;read;__syscall;schedule;[blocked] 750000\n";
  EXPECT_EQ(folded_stacks(Summary(in_view(profile_, View::wait))), waits);
  EXPECT_TRUE(
      folded_stacks(Summary(in_view(profile_, View::wall))).starts_with("app;main 100000\n"));
  EXPECT_EQ(folded_stacks(Summary(profile_)), "app;main 1\napp;main;io::Reader<int>::peek 1\n");
}

TEST_F(Views, TextStartsWithWhereThreadsWaited) {
  const std::string text = text_report(Summary(in_view(profile_, View::wall)), 1);
  EXPECT_EQ(text.substr(0, text.find("and ")),
            R"(perf.data: 1.00 s of wall time in 1 thread over 1.00 s
20.0% user, 75.0% blocked, 5.0% preempted

Where threads waited longest:
  75.0%   750 ms  app              main > io::Reader::peek > read [blocked]
   5.0%  50.0 ms  app              main.cold [preempted]

   self     time   total     time  function   in
  75.0%   750 ms   75.0%   750 ms  [blocked]  [blocked]
)");
}

TEST_F(Views, JsonHasWeightsWithTheLargestFirst) {
  const Json json = json_report(Summary(in_view(profile_, View::wait)));
  EXPECT_EQ(json["unit"].text(), "ns");
  EXPECT_EQ(json["total"].number(), 800 * kMs + 600);
  EXPECT_EQ(json["functions"].items().at(0)["name"].text(), "[blocked]");
  EXPECT_EQ(
      json["threads"].dump_line(),
      R"([{"pid":7,"tid":7,"name":"app","total":800000600,"blocked":750000000,"preempted":50000600}])");
  EXPECT_EQ(json["quality"]["remarks"].texts(), profile_.wait_quality.remarks);
}

TEST_F(Views, ThePageHasEveryViewThatHasAnything) {
  const auto views = [](const std::string& page) {
    const size_t start = page.find("{\"isComparison\"");
    const Json data = Json::parse(page.substr(start, page.find("</script>", start) - start), "");
    Strings names;
    for (const Json& view : data["views"].items()) names.push_back(view["name"].text());
    return join(names, " ");
  };
  EXPECT_EQ(views(html_page(profile_, nullptr, View::cpu)), "cpu wait wall");
  Profile plain = profile_;
  plain.wall.clear();
  EXPECT_EQ(views(html_page(profile_, &plain, View::cpu)), "cpu");
  profile_.samples.clear();
  EXPECT_EQ(views(html_page(profile_, nullptr, View::cpu)), "wait wall");
  EXPECT_TRUE(text_report(Summary(profile_), 5).starts_with("perf.data: 0 samples"));
}

TEST_F(Views, ThePageRaisesAnAlarmForAllThatIsMissing) {
  profile_.quality.lost = 2;
  profile_.quality.damage = {"It is cut short."};
  EXPECT_TRUE(contains(html_page(profile_, nullptr, View::cpu),
                       R"("alarm":"The kernel lost 2 samples. It is cut short.")"));
}

TEST_F(Views, ATimelineCutsTimeIntoEqualPiecesAndKeepsAWaitWholeAsAMarker) {
  const auto thread_in = [&](View view) {
    const Bytes file(firefox_profile(Summary(in_view(profile_, view))));
    return Json::parse(decompress(Codec::gzip, file).view(), "")["threads"].items().at(0);
  };
  std::map<uint64_t, uint64_t> pieces;
  for (const Json& stack : thread_in(View::wall)["samples"]["stack"].items())
    ++pieces[stack.number()];
  std::vector<uint64_t> counts;
  counts.reserve(pieces.size());
  for (const auto& [stack, count] : pieces) counts.push_back(count);
  EXPECT_EQ(counts, (std::vector<uint64_t>{5000, 5000, 37500, 2500}));
  EXPECT_EQ(thread_in(View::cpu)["samples"]["weight"].dump_line(), "[1,1]");
  EXPECT_EQ(thread_in(View::cpu)["markers"]["endTime"].dump_line(), "[950.0,1000.0006]");
}

TEST_F(Views, EachReportIsKnownAsPacksOwn) {
  const Profile waits = in_view(profile_, View::wait);
  const Summary summary(waits);
  for (const std::string& report :
       {text_report(summary, 5) + quality_report(waits), folded_stacks(summary),
        svg_flame_graph(summary), html_page(summary.profile, nullptr, summary.profile.view),
        pprof_profile(summary), firefox_profile(summary), json_report(summary).dump()}) {
    EXPECT_TRUE(is_report(Bytes(report))) << printable(report.substr(0, 40));
  }
  EXPECT_FALSE(is_report(Bytes(std::string("{\n  \"total\": 1\n}\n"))));
}

TEST_F(Views, TheGateNamesThePlaceThatWaitsLonger) {
  const Profile before = in_view(profile_, View::wait);
  profile_.wall[2].weight *= 2;
  const Profile after = in_view(profile_, View::wait);
  const Judgement judgement = judge(Summary(after, &before), {}, {}, 10);
  EXPECT_EQ(judgement.verdict, Judgement::Verdict::failed);
  ASSERT_EQ(judgement.growths.size(), 1U);
  EXPECT_EQ(judgement.growths[0].place, "main > io::Reader::peek > read [blocked]");
}

using Lines = Views;

TEST_F(Lines, ALineHasItsOwnShareAndThatOfItsCallsAndOfItsClones) {
  const Profile wall = in_view(profile_, View::wall);
  EXPECT_EQ(source_report(Summary(wall), lines_of(wall, "main")),
            R"(perf.data: 1.00 s of wall time in 1 thread over 1.00 s

main in app has 10.00% of all itself, and 100.00% with its callees.
From /build/src/app.c, whose text --source-dir would add
    self    total  line
  10.00%   15.00%  app.c:2
   0.00%   85.00%  app.c:3
)");
}

TEST_F(Lines, ANameMayLackScopesAndArgumentsButNotLetters) {
  for (const char* name : {"peek", "Reader::peek", "Reader<int>::peek", "io::Reader<int>::peek"}) {
    EXPECT_EQ(lines_of(profile_, name).at(0).lines.at(0).file, "/build/src/peek.h") << name;
  }
  EXPECT_THROW(lines_of(profile_, "eek"), Error);
  EXPECT_THROW(lines_of(in_view(profile_, View::wait), "read"), Error);
}

TEST_F(Lines, TextComesOnlyFromAFileThatCanBeTheOne) {
  const test::CapturedLog log;
  const TempDir top;
  const auto text_under = [&](const std::vector<fs::path>& folders) {
    FunctionLines main = lines_of(profile_, "main").at(0);
    add_source_text(main, {folders});
    return main.lines.back().text.value_or("none");
  };
  write_file(top / "a/app.c", "int main() {\n2\nnear\r\n");
  write_file(top / "b/src/app.c", "1\n2\nnearer");
  write_file(top / "c/app.c", "1\n2\nof another program\n");
  write_file(top / "d/src/app.c", "main\nshort\n");
  EXPECT_EQ(text_under({top / "a"}), "near");
  EXPECT_EQ(text_under({top / "a", top / "b"}), "nearer");
  EXPECT_EQ(text_under({top / "c"}), "none");
  EXPECT_EQ(text_under({top / "d"}), "none");
  EXPECT_EQ(log.messages("file-not-used").size(), 2U);
}

}  // namespace
}  // namespace pack::profile
