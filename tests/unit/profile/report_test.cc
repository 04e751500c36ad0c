#include "profile/model/report.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "base/parallel.h"
#include "formats/perfdata/recording_writer.h"
#include "profile/render/formats.h"
#include "support/diagnostics.h"

namespace pack::profile {
namespace {

constexpr uint64_t kSecond = 1'000'000'000;
constexpr uint64_t kText = 0xffffffff81000000;
constexpr std::string_view kKallsyms = R"(ffffffff81000000 T _stext
ffffffff81000100 T sys_read
ffffffff81000200 T copy_page
ffffffff81000300 T asm_exc_page_fault
ffffffff81000400 T do_exit
ffffffff81000500 T _etext
)";
// Inside the functions of the JIT map.
constexpr uint64_t kRun = 0x1008;
constexpr uint64_t kParse = 0x1018;

// Process 7 is `app`, whose code is named by a JIT map.
class Report : public testing::Test {
 protected:
  Report() {
    write_file(folder_ / "perf-7.map", std::string_view("1000 10 run\n1010 10 parse\n"));
    writer_.exec(1, 7, "app");
    writer_.map(7, {.start = 0x1000, .end = 0x2000, .time = 2}, "//anon");
    writer_.map_in_kernel(kText, 0x500, kText, "[kernel.kallsyms]_stext");
  }

  Profile profile(const FilterOptions& filter = {}) const {
    const symbols::BootFiles boot{"kallsyms", Bytes::borrow(kKallsyms)};
    return make_profile(writer_.read(),
                        {.boot = boot, .guest_boot = boot, .jit_folders = {folder_.path()}},
                        filter);
  }
  std::string folded() const {
    const Profile made = profile();
    return folded_stacks(Summary(made));
  }
  void sample_kernel(std::vector<uint64_t> chain) {
    chain.insert(chain.begin(), PERF_CONTEXT_KERNEL);
    writer_.sample({.time = 10, .chain = chain, .mode = PERF_RECORD_MISC_KERNEL});
  }

  TempDir folder_;
  RecordingWriter writer_;
};

Strings rows_in(const Profile& profile) {
  Strings rows;
  for (const auto& [time, thread, stack, weight, state, is_pooled] : profile.samples) {
    const auto& [name, pid, tid] = profile.threads[thread];
    std::string& row =
        rows.emplace_back(fmt::format("{} {} {}/{} x{}", time, name, pid, tid, weight));
    for (const uint32_t frame : profile.stacks[stack]) {
      row += " " + profile.functions[profile.frames[frame].function].name;
    }
  }
  return rows;
}

TEST_F(Report, KeepsEachSampleWithItsThreadTimeWeightAndStack) {
  writer_.name_thread(3, 7, 8, "worker");
  writer_.sample({.time = 30, .chain = {PERF_CONTEXT_USER, kParse, kRun}, .period = 500, .tid = 8});
  writer_.sample({.time = 10, .chain = {PERF_CONTEXT_USER, kParse + 1, kRun}, .period = 3});
  writer_.sample({.time = 20, .chain = {PERF_CONTEXT_USER, kRun}, .period = 1ULL << 40});
  const Profile made = profile();
  EXPECT_EQ(rows_in(made), (Strings{"10 app 7/7 x3 run parse", "20 app 7/7 x1099511627776 run",
                                    "30 worker 7/8 x500 run parse"}));
  EXPECT_EQ(made.duration_ns(), 20U);
  EXPECT_EQ(made.functions.size(), 2U);
  EXPECT_EQ(made.frames.size(), 2U);
  EXPECT_EQ(made.stacks.size(), 2U);
  EXPECT_EQ(made.threads.size(), 2U);
}

TEST_F(Report, AThreadHasTheNameThatItHadAtTheTime) {
  writer_.name_thread(15, 7, 7, "renamed");
  writer_.sample({.time = 10});
  writer_.sample({.time = 20});
  writer_.sample({.time = 30, .tid = 9});
  writer_.sample({.time = 40, .pid = 0, .tid = 0});
  writer_.sample({.time = 50, .pid = 99, .tid = 99});
  EXPECT_EQ(rows_in(profile()),
            (Strings{"10 app 7/7 x1 run", "20 renamed 7/7 x1 run", "30 renamed 7/9 x1 run",
                     "40 swapper 0/0 x1 [unknown]", "50 [unknown] 99/99 x1 [unknown]"}));
}

TEST_F(Report, WithoutTimeStampsThereIsNoDuration) {
  writer_ = {{software_event(PERF_COUNT_SW_CPU_CLOCK, PERF_SAMPLE_IP | PERF_SAMPLE_TID)}};
  writer_.map(7, {0x1000, 0x2000}, "//anon");
  writer_.sample({});
  writer_.sample({});
  const Profile made = profile();
  EXPECT_EQ(Summary(made).headline(), "perf.data: 2 samples of cpu-clock");
  EXPECT_EQ(made.quality.shortfalls.at(0).cause, "the recording has no stacks");
  EXPECT_EQ(error_of([&] { profile({.time = "1,2"}); }), "--time: perf.data has no time stamps");
  EXPECT_EQ(error_of([&] { profile({.cpus = "0"}); }),
            "--cpu: perf.data does not say which CPU took each sample");
}

TEST_F(Report, TheTablesDoNotDependOnTheNumberOfThreads) {
  // Workers take 2 MiB at a time. Times repeat, as they do with a coarse clock.
  constexpr uint32_t kSamples = 4000;
  for (uint32_t i = 0; i < kSamples; ++i) {
    writer_.sample({.time = 100 + i % 50,
                    .chain = {PERF_CONTEXT_USER, 0x1000 + (kSamples - i) / 100, kRun + i % 3 * 8},
                    .period = i,
                    .tid = 20 - i / 400,
                    .rest = std::string(2048, '\0')});
  }
  const unsigned usual = jobs();
  set_jobs(1);
  const Profile alone = profile();
  set_jobs(4);
  const Profile shared = profile();
  set_jobs(usual);
  EXPECT_EQ(alone.samples.size(), kSamples);
  EXPECT_TRUE(alone.samples == shared.samples);
  EXPECT_TRUE(alone.threads == shared.threads);
  EXPECT_TRUE(alone.stacks == shared.stacks);
  EXPECT_TRUE(alone.frames == shared.frames);
  EXPECT_TRUE(alone.functions == shared.functions);
}

TEST_F(Report, AReturnAddressBelongsToTheCallUnlessTheCodeWasInterrupted) {
  sample_kernel({kText + 0x210, kText + 0x200, PERF_CONTEXT_USER, kRun});
  sample_kernel({kText + 0x310, kText + 0x200});
  EXPECT_EQ(folded(), "app;copy_page;asm_exc_page_fault 1\napp;run;sys_read;copy_page 1\n");
}

TEST_F(Report, AProcessThatExitsHasNoUserStack) {
  sample_kernel({kText + 0x410, PERF_CONTEXT_USER, kRun});
  EXPECT_EQ(folded(), "app;do_exit 1\n");
  EXPECT_EQ(profile().quality.unwound_and_named.samples, 1U);
}

TEST_F(Report, AGuestsSamplesStandApartFromTheStackOfItsHost) {
  writer_.sample({.time = 10,
                  .chain = {PERF_CONTEXT_GUEST_KERNEL, kText + 0x110, PERF_CONTEXT_USER, kRun},
                  .mode = PERF_RECORD_MISC_GUEST_KERNEL});
  writer_.sample({.time = 11, .mode = PERF_RECORD_MISC_GUEST_USER});
  EXPECT_EQ(folded(), "app;[guest kernel];sys_read 1\napp;[guest user] 1\n");
}

TEST_F(Report, TheAccountHasTheHeaviestCauseFirst) {
  sample_kernel({kText + 0x110});
  for (int i = 0; i < 2; ++i) sample_kernel({0xffffffffc0000000});
  writer_.sample({.time = 10});
  writer_.add(PERF_RECORD_LOST, 0, 11, packed(1UL, 6UL));
  const Quality quality = profile().quality;
  EXPECT_EQ(quality.unwound, (Amount{3, 3}));
  EXPECT_EQ(quality.unwound_and_named, (Amount{1, 1}));
  EXPECT_EQ(quality.lost, 6U);
  Strings causes;
  for (const auto& [amount, cause, cure] : quality.shortfalls) {
    causes.push_back(fmt::format("{} {}", amount.samples, cause));
  }
  EXPECT_EQ(causes, (Strings{"2 kernel code outside the kernel and its known modules",
                             "1 no frame pointers in generated code, so callers are missing"}));
}

TEST_F(Report, ASampleThatLacksBothCallersAndNamesCountsForBoth) {
  writer_.events[0].sample_type &= ~uint64_t{PERF_SAMPLE_CALLCHAIN};
  writer_.sample({.time = 10, .chain = {PERF_CONTEXT_USER, 0x1800}, .period = 9});
  const Quality quality = profile().quality;
  ASSERT_EQ(quality.shortfalls.size(), 2U);
  EXPECT_EQ(quality.shortfalls[0].cause, "generated code that is not in perf-7.map");
  EXPECT_EQ(quality.shortfalls[1].cause, "the recording has no stacks");
  EXPECT_EQ(quality.shortfalls[1].amount, (Amount{1, 9}));
}

TEST_F(Report, TheIdleTaskIsLeftOutUnlessItIsAskedForOrAllThereIs) {
  const test::CapturedLog log;
  writer_.sample({.time = 10,
                  .chain = {PERF_CONTEXT_KERNEL, kText + 0x210},
                  .period = 30,
                  .pid = 0,
                  .tid = 0,
                  .mode = PERF_RECORD_MISC_KERNEL});
  EXPECT_EQ(folded(), "swapper;copy_page 1\n");
  EXPECT_EQ(log.messages("only-idle").size(), 1U);

  writer_.sample({.time = 11, .period = 10});
  EXPECT_EQ(folded(), "app;run 1\n");
  EXPECT_EQ(profile().quality.idle, (Amount{1, 30}));
  EXPECT_EQ(profile({.with_idle = true}).total(), (Amount{2, 40}));
  EXPECT_EQ(profile({.pids = "0"}).total(), (Amount{1, 30}));
}

TEST_F(Report, TheEventsOfTwoKindsOfCoreAreOneProfile) {
  writer_.events.assign(3, software_event());
  writer_.name_event(0, "cpu_atom/cycles/P");
  writer_.name_event(1, "cpu_core/cycles/P");
  writer_.name_event(2, "cpu_core/branches/");
  for (const size_t event : {0U, 1U, 2U}) {
    writer_.sample({.time = 10, .period = 1U << event, .event = event});
  }
  const Profile both = profile();
  EXPECT_EQ(both.event, "cycles:P");
  EXPECT_EQ(both.total(), (Amount{2, 3}));
  EXPECT_EQ(both.quality.other_events,
            (std::map<std::string, uint64_t>{{"cpu_core/branches/", 1}}));
  EXPECT_EQ(profile({.event = "cycles"}).total().weight, 3U);
  EXPECT_EQ(profile({.event = "cpu_core/cycles/P"}).total().weight, 2U);
}

TEST_F(Report, BranchRecordsAreTheCallers) {
  writer_.events[0].sample_type |= PERF_SAMPLE_BRANCH_STACK;
  writer_.events[0].branch_sample_type = PERF_SAMPLE_BRANCH_CALL_STACK | PERF_SAMPLE_BRANCH_USER;
  writer_.sample({.time = 10,
                  .chain = {PERF_CONTEXT_USER, kParse},
                  .rest = packed(2UL, kParse, 0x1010UL, 0UL, kRun, 0x1010UL, 0UL)});
  EXPECT_EQ(folded(), "app;run;parse;parse 1\n");
  EXPECT_TRUE(contains(profile().quality.shortfalls.at(0).cause, "LBR"));
}

// Each sample's weight is a bit of its own, so a sum tells which ones were kept.
class Filters : public Report {
 protected:
  Filters() {
    writer_.events.push_back(software_event(PERF_COUNT_SW_PAGE_FAULTS));
    writer_.name_thread(3, 7, 8, "a-very-long-thr");
    writer_.exec(3, 9, "other");
    writer_.sample({.time = 10 * kSecond, .period = 1});
    writer_.sample({.time = 11 * kSecond, .period = 2, .tid = 8, .cpu = 1});
    writer_.sample({.time = 12 * kSecond + 1, .period = 4, .pid = 9, .tid = 9, .cpu = 2});
    writer_.sample({.time = 13 * kSecond, .period = 8, .event = 1});
  }

  uint64_t kept(const FilterOptions& filter) const {
    const Profile made = profile(filter);
    return Summary(made).total.weight;
  }
};

TEST_F(Filters, KeepWhatTheyName) {
  EXPECT_EQ(kept({}), 7U);
  EXPECT_EQ(kept({.event = "page-faults"}), 8U);
  EXPECT_EQ(kept({.pids = "7"}), 3U);
  EXPECT_EQ(kept({.tids = "1,8-9"}), 6U);
  EXPECT_EQ(kept({.cpus = "0, 2"}), 5U);
  EXPECT_EQ(kept({.thread_names = {"other", "a-very-long-thread-name"}}), 6U);
  EXPECT_EQ(kept({.pids = "7", .cpus = "1-2"}), 2U);
}

TEST_F(Filters, TimeIsExactToTheNanosecond) {
  EXPECT_EQ(kept({.time = "11,12"}), 2U);
  EXPECT_EQ(kept({.time = "11,12.000000001"}), 6U);
  EXPECT_EQ(kept({.time = ",+1"}), 3U);
  EXPECT_EQ(kept({.time = "+0.5,"}), 6U);
  EXPECT_EQ(profile({.time = "+0.5,"}).duration_ns(), kSecond + 1);
}

TEST_F(Filters, MistakesAreNamed) {
  EXPECT_EQ(error_of([&] { kept({.pids = "9-7"}); }), "--pid: `9-7` is not a number or a range");
  EXPECT_EQ(error_of([&] { kept({.time = "11"}); }), "--time: `11` is not START,END");
  EXPECT_EQ(error_of([&] { kept({.event = "cycles"}); }),
            "--event: perf.data has no samples of `cycles`");
  EXPECT_EQ(error_of([&] { kept({.tids = "100"}); }),
            "none of the 3 samples in perf.data passes the filters");
}

}  // namespace
}  // namespace pack::profile
