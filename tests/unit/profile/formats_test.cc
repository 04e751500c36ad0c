#include "profile/render/formats.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <protozero/pbf_reader.hpp>

#include "base/json.h"
#include "base/text.h"
#include "formats/archive/decoder.h"
#include "profile/model/interner.h"

namespace pack::profile {
namespace {

enum : uint32_t { kMain, kParseAt20, kParseAt21, kPeek, kRead };

// Each sample is a thread and a stack. They come a quarter of a second apart, and weigh 100.
Profile profile_of(const std::string& name,
                   const std::vector<std::pair<uint32_t, Profile::Stack>>& samples) {
  Profile profile{name, "cpu-clock", true, true};
  profile.files = {"app.c", ""};
  profile.functions = {
      {"main", "app"}, {"parse", "app"}, {"peek", "app"}, {"read", "[kernel]", FrameKind::kernel}};
  profile.frames = {{0, 0, 10}, {1, 0, 20}, {1, 0, 21}, {2, 0, 30, true}, {3, 1, 0}};
  profile.threads = {{"app", 7, 7}, {"app", 7, 8}, {"io", 7, 9}};
  Interner stacks(profile.stacks);
  for (const auto& [thread, stack] : samples) {
    const uint64_t count = profile.samples.size();
    profile.samples.push_back({count * 250'000'000, thread, stacks.index_of(stack), 100});
  }
  return profile;
}

class Formats : public testing::Test {
 protected:
  Formats() {
    // Its functions have other indexes, and one is gone since.
    old_.functions = {{"parse", "app"}, {"main", "app"}, {"gone", "app"}};
    old_.frames = {{1}, {0}, {2}};
  }

  Profile new_ = profile_of("new.data", {{0, {kMain, kParseAt20}},
                                         {1, {kMain, kParseAt21}},
                                         {0, {kMain, kParseAt20, kParseAt21, kPeek}},
                                         {2, {kMain, kRead}}});
  Profile old_ = profile_of("old.data", {{0, {0, 1}}, {0, {0, 2}}});
};

std::string between(const std::string& text, std::string_view start, std::string_view end) {
  const size_t from = text.find(start) + start.size();
  return text.substr(from, text.find(end, from) - from);
}

// "NAME X WIDTH FILL" for each box.
Strings boxes_in(const std::string& svg) {
  Strings boxes;
  for (const std::string_view view : split(svg, '\n')) {
    const std::string line(view);
    if (!line.starts_with("<g>")) continue;
    boxes.push_back(fmt::format("{} {} {} {}", between(line, "<title>", " ("),
                                between(line, " x=\"", "\""), between(line, "width=\"", "\""),
                                between(line, "fill=\"", "\"")));
  }
  return boxes;
}

// The numbers in a message of pprof's, by field.
std::map<uint32_t, uint64_t> numbers_in(protozero::pbf_reader message) {
  std::map<uint32_t, uint64_t> numbers;
  while (message.next()) {
    const uint32_t field = message.tag();
    numbers[field] = message.wire_type() == protozero::pbf_wire_type::varint
                         ? message.get_uint64()
                         : numbers_in(message.get_message()).at(1);
  }
  return numbers;
}

// The sample types, and then each sample's functions, values and labels.
Strings read_pprof(const std::string& file) {
  const Bytes bytes = decompress(Codec::gzip, Bytes(file));
  std::map<uint32_t, Strings> fields;
  for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next();) {
    Strings& values = fields[reader.tag()];
    values.push_back(reader.wire_type() == protozero::pbf_wire_type::varint
                         ? std::to_string(reader.get_uint64())
                         : reader.get_string());
  }
  const auto by_id = [&](uint32_t table, uint64_t id, uint32_t field) {
    for (const std::string& message : fields[table]) {
      const auto numbers = numbers_in(protozero::pbf_reader(message));
      if (numbers.at(1) == id) return numbers.at(field);
    }
    return uint64_t{0};
  };
  // "NAME:LINE" for each line of a location.
  const auto lines_at = [&](uint64_t id) {
    Strings found;
    for (protozero::pbf_reader location(fields[4].at(id - 1)); location.next(4);) {
      const auto line = numbers_in(location.get_message());
      found.push_back(fmt::format("{}:{}", fields[6].at(by_id(5, line.at(1), 2)), line.at(2)));
    }
    return join(found, "+");
  };
  const auto pair_in = [&](protozero::pbf_reader message) {
    const auto numbers = numbers_in(message);
    return fields[6].at(numbers.at(1)) + "=" + fields[6].at(numbers.at(2));
  };
  Strings lines{"duration=" + fields[10].at(0)};
  for (const std::string& type : fields[1]) lines.push_back(pair_in(protozero::pbf_reader(type)));
  for (const std::string& message : fields[2]) {
    Strings parts;
    for (protozero::pbf_reader sample(message); sample.next();) {
      if (sample.tag() == 1) {
        for (const uint64_t location : sample.get_packed_uint64()) {
          parts.push_back(lines_at(location));
        }
      } else if (sample.tag() == 2) {
        for (const int64_t value : sample.get_packed_int64())
          parts.push_back(std::to_string(value));
      } else {
        parts.push_back(pair_in(sample.get_message()));
      }
    }
    lines.push_back(join(parts, " "));
  }
  return lines;
}

TEST(Interner, ValuesWithOneHashKeepTheirOwnIndexes) {
  Strings table;
  Interner interner(table);
  EXPECT_EQ(interner.index_of("a", 1), 0U);
  EXPECT_EQ(interner.index_of("b", 1), 1U);
  EXPECT_EQ(interner.index_of("a", 1), 0U);
  EXPECT_EQ(table, (Strings{"a", "b"}));
}

TEST_F(Formats, FoldedJoinsTheLinesOfAFunctionAndTheThreadsOfAName) {
  EXPECT_EQ(folded_stacks(Summary(new_)),
            "app;main;parse 2\napp;main;parse;parse;peek 1\nio;main;read 1\n");
}

TEST_F(Formats, FoldedHasTheEarlierCountFirst) {
  EXPECT_EQ(folded_stacks(Summary(new_, &old_)),
            "app;main;gone 1 0\napp;main;parse 1 2\napp;main;parse;parse;peek 0 1\n"
            "io;main;read 0 1\n");
}

TEST_F(Formats, TextCountsARecursiveFunctionOnce) {
  EXPECT_EQ(text_report(Summary(new_), 25), R"(new.data: 4 samples of cpu-clock over 0.75 s
75.0% user, 25.0% kernel

   self  samples   total  samples  function        in
  50.0%        2   75.0%        3  parse           app
  25.0%        1   25.0%        1  peek (inlined)  app
  25.0%        1   25.0%        1  read            [kernel]
   0.0%        0  100.0%        4  main            app

The hottest stack, in app, has 2 samples:
  main                                          app
  parse                                         app
)");
}

TEST_F(Formats, TextComparesSharesWithTheLargestChangeFirst) {
  EXPECT_EQ(between(text_report(Summary(new_, &old_), 2), "", "\nThe hottest"),
            R"(new.data: 4 samples of cpu-clock over 0.75 s, against 2 in old.data
75.0% user, 25.0% kernel

   self   change   total   change  function        in
   0.0%    -50.0    0.0%    -50.0  gone            app
  25.0%    +25.0   25.0%    +25.0  peek (inlined)  app
and 3 more, which --top shows
)");
}

TEST_F(Formats, AFunctionThatIsAlsoCalledIsNotShownAsInlined) {
  old_.functions[2].name = "peek";
  const std::string text = text_report(Summary(new_, &old_), 25);
  EXPECT_TRUE(contains(text, "  25.0%    -25.0   25.0%    -25.0  peek      app\n")) << text;
}

TEST_F(Formats, SvgBoxesAreAsWideAsTheirShares) {
  EXPECT_EQ(
      boxes_in(svg_flame_graph(Summary(new_))),
      (Strings{"app 10.0 884.0 #c9ced6", "main 10.0 884.0 #f6b35e", "parse 10.0 884.0 #f6b35e",
               "parse 10.0 294.0 #f6b35e", "peek 10.0 294.0 #f6b35e", "io 895.0 294.0 #c9ced6",
               "main 895.0 294.0 #f6b35e", "read 895.0 294.0 #7dbdf0"}));
}

TEST_F(Formats, SvgShowsWhatIsGoneInBlueAndWhatGrewInRed) {
  const Strings boxes = boxes_in(svg_flame_graph(Summary(new_, &old_)));
  EXPECT_EQ(boxes.at(2), "gone 10.0 294.0 rgb(105,105,245)");
  EXPECT_EQ(boxes.at(3), "parse 305.0 736.5 rgb(245,143,143)");
}

TEST_F(Formats, HtmlHoldsEachStackWithWhatItSharesWithTheLast) {
  const std::string page = html_page(new_, &old_, View::cpu);
  const Json data = Json::parse(between(page, "application/json\">", "</script>"), "");
  EXPECT_TRUE(data["isComparison"].flag());
  const std::vector<Json> frames = data["frames"].items();
  const std::vector<Json> numbers = data["stacks"].items();
  Strings seen;
  for (size_t i = 0; i < numbers.size(); i += 2 + numbers[i + 1].number()) {
    seen.push_back(std::to_string(numbers[i].number()));
    for (size_t own = 0; own < numbers[i + 1].number(); ++own) {
      seen.back() += " " + join(frames.at(numbers[i + 2 + own].number()).texts(), "|");
    }
  }
  EXPECT_EQ(seen, (Strings{"0 app||thread| main|app|user| gone|app|user|", "2 parse|app|user|",
                           "3 parse|app|user| peek|app|user|inlined",
                           "0 io||thread| main|app|user| read|[kernel]|kernel|"}));
  EXPECT_EQ(
      data["parts"].dump_line(),
      "[1,0,0,0,1,100,1,0,0,1,1,100,1,1,0,0,1,100,2,0,0,0,1,100,3,2,0,0,1,100,0,0,0,1,1,100]");
}

TEST_F(Formats, PprofHasLinesAndWeightsAndTheEarlierSamplesBelowZero) {
  EXPECT_EQ(read_pprof(pprof_profile(Summary(new_, &old_))),
            (Strings{"duration=750000000", "samples=count", "cpu-clock=nanoseconds",
                     "parse:20 main:10 1 100 thread=app", "parse:21 main:10 1 100 thread=app",
                     "peek:30+parse:21 parse:20 main:10 1 100 thread=app",
                     "read:0 main:10 1 100 thread=io",
                     "parse:0 main:0 -1 -100 thread=app pprof::base=true",
                     "gone:0 main:0 -1 -100 thread=app pprof::base=true"}));
}

// The one sample in the kernel stands for 700 of 1000 events.
class Weights : public Formats {
 protected:
  Weights() {
    new_.event = old_.event = "cycles";
    new_.counts_time = old_.counts_time = false;
    new_.samples.back().weight = 700;
  }
};

TEST_F(Weights, TextHasSharesOfWeightBesideNumbersOfSamples) {
  EXPECT_EQ(text_report(Summary(new_), 2),
            R"(new.data: 4 samples of cycles over 0.75 s, which stand for 1000 events
30.0% user, 70.0% kernel

   self  samples   total  samples  function  in
  70.0%        1   70.0%        1  read      [kernel]
  20.0%        2   30.0%        3  parse     app
and 2 more, which --top shows

The hottest stack, in io, has 1 sample:
  main                                          app
  read                                          [kernel]
)");
}

TEST_F(Weights, TheOtherFormatsCountEvents) {
  const Summary summary(new_);
  EXPECT_EQ(folded_stacks(summary),
            "app;main;parse 200\napp;main;parse;parse;peek 100\nio;main;read 700\n");
  EXPECT_EQ(boxes_in(svg_flame_graph(summary)).back(), "read 364.0 825.0 #7dbdf0");
  EXPECT_TRUE(contains(html_page(summary.profile, summary.before, View::cpu), ",1,700]"));
  EXPECT_EQ(read_pprof(pprof_profile(summary)).back(), "read:0 main:10 1 700 thread=io");
}

TEST_F(Weights, BothSidesOfAComparisonHaveOneUnit) {
  EXPECT_TRUE(folded_stacks(Summary(old_, &new_)).starts_with("app;main;gone 0 100\n"));
  EXPECT_TRUE(contains(text_report(Summary(new_, &old_), 1), "70.0%    +70.0   70.0%    +70.0"));
}

TEST_F(Weights, TheAccountGoesByThemToo) {
  new_.quality = {.unwound = {3, 300},
                  .unwound_and_named = {3, 300},
                  .shortfalls = {{{1, 700}, "a cause with no cure", ""}},
                  .idle = {50, 3000},
                  .other_events = {{"page-faults", 2}}};
  EXPECT_EQ(quality_report(new_),
            "3 of 4 samples (30.0% by weight) are fully unwound and named.\n"
            "  70.0%  a cause with no cure\n"
            "The idle task had 75.0% of all, and is left out; --idle brings it back.\n"
            "The recording also has page-faults (2 samples); --event picks another.\n");
}

TEST_F(Formats, NoNameReadsAsACountOrACommentInFoldedStacks) {
  for (const auto& [name, shown] : std::map<std::string, std::string>{
           {"trace 900", "trace_900"}, {"f 1.5 ", "f_1.5"}, {"f2", "f2"}, {" ", "[unnamed]"}}) {
    new_.functions[3].name = name;
    EXPECT_TRUE(folded_stacks(Summary(new_)).ends_with("io;main;" + shown + " 1\n")) << name;
  }
  new_.threads[2].name = "# io";
  EXPECT_TRUE(folded_stacks(Summary(new_)).starts_with("#_io;"));
}

TEST_F(Formats, NoNameBreaksAFormat) {
  new_.functions[3].name = "</script>[u8; 4]&";
  const Summary summary(new_);
  EXPECT_TRUE(folded_stacks(summary).ends_with("io;main;</script>[u8: 4]& 1\n"));
  EXPECT_EQ(boxes_in(svg_flame_graph(summary)).back(),
            "&lt;/script&gt;[u8; 4]&amp; 895.0 294.0 #7dbdf0");
  EXPECT_TRUE(contains(html_page(summary.profile, summary.before, View::cpu),
                       R"("\u003c/script>[u8; 4]&")"));
}

TEST_F(Formats, TheAccountRoundsNeitherToAllNorToNone) {
  new_.samples.assign(10'000, {.weight = 1});
  new_.quality = {.unwound = {10'000, 10'000},
                  .unwound_and_named = {9999, 9999},
                  .inferred = {500, 500},
                  .inferred_frames = 700,
                  .shortfalls = {{{1, 1}, "a cause", "a cure"}}};
  EXPECT_EQ(
      quality_report(new_),
      "9999 of 10000 samples (99.9%) are fully unwound and named; 100.0% are fully unwound.\n"
      "  <0.1%  a cause\n         a cure\n"
      "700 frames in 5.0% of the samples were inferred from code that has no unwind tables.\n");
}

}  // namespace
}  // namespace pack::profile
