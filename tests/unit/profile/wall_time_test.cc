#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "formats/perfdata/stream_writer.h"
#include "profile/model/report.h"

namespace pack::profile {
namespace {

using testing::Contains;
using testing::Field;
using testing::HasSubstr;
using Times = std::map<std::string, uint64_t>;

constexpr uint64_t kMs = 1'000'000;
// Inside the functions of the JIT map.
constexpr uint64_t kWork = 0x1008;
constexpr uint64_t kSleep = 0x1018;
constexpr uint64_t kPoll = 0x1028;

// Process 7 is `app`, whose code is named by a JIT map.
class WallTime : public testing::Test {
 protected:
  WallTime() {
    write_file(folder_ / "perf-7.map",
               std::string_view("1000 10 work\n1010 10 sleep\n1020 10 poll\n"));
    writer_.name_thread(1, 7, 7, "app");
    writer_.map(7, {.start = 0x1000, .end = 0x2000, .time = 2}, "//anon");
  }

  Profile profile(View view, const FilterOptions& filter = {}) const {
    return in_view(make_profile(writer_.read(), {.jit_folders = {folder_.path()}}, filter), view);
  }
  // In milliseconds, by state and outermost function.
  Times times(View view, const FilterOptions& filter = {}) const {
    const Profile made = profile(view, filter);
    Times sums;
    for (const Profile::Sample& row : made.samples) {
      const std::string state =
          std::array{"", "blocked ", "preempted "}[static_cast<size_t>(row.state)];
      sums[state + made.functions[made.frames[made.stacks[row.stack].front()].function].name] +=
          row.weight;
    }
    for (auto& [name, sum] : sums) sum = (sum + kMs / 2) / kMs;
    return sums;
  }

  void run(uint64_t ms, uint64_t address, size_t event = 0) {
    writer_.sample({.time = ms * kMs, .chain = {PERF_CONTEXT_USER, address}, .event = event});
  }
  // As pack-record does.
  void note(uint64_t now_ms, StretchNote stretch) {
    stretch.pid = stretch.tid = 7;
    writer_.records += data_note("stretches", packed(now_ms * kMs, stretch));
  }
  void pool(uint64_t from, uint64_t to, uint64_t sum, uint32_t count, StretchState state) {
    note(to, {from * kMs, sum * kMs, to * kMs, 0, 0, count, static_cast<uint16_t>(state),
              kStretchIsPooled});
  }
  void wait(uint64_t ms, uint64_t nanoseconds, uint64_t address, uint16_t flags = 0) {
    const uint64_t fields = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN;
    writer_.records +=
        data_note("stack-event", packed(software_event(PERF_COUNT_SW_CONTEXT_SWITCHES, fields)));
    const uint64_t stack_time = address != 0 ? ms * kMs - 5 : 0;
    if (address != 0)
      writer_.records +=
          data_note("stack", packed(7, 7, stack_time, 2UL, PERF_CONTEXT_USER, address));
    note(ms, {ms * kMs, nanoseconds, stack_time, 0, 0, 1, kStretchBlocked, flags});
  }
  // As stock perf does.
  void leave(uint64_t ms, uint64_t address, uint16_t flags = 0) {
    if (writer_.events.size() == 1)
      writer_.events.push_back(software_event(PERF_COUNT_SW_CONTEXT_SWITCHES));
    if (address != 0) run(ms, address, 1);
    writer_.add(PERF_RECORD_SWITCH, PERF_RECORD_MISC_SWITCH_OUT | flags, ms * kMs + 5, "");
  }
  void come_back(uint64_t ms) { writer_.add(PERF_RECORD_SWITCH, 0, ms * kMs, ""); }

  TempDir folder_;
  RecordingWriter writer_;
};

TEST_F(WallTime, StockSwitchesTellBlockedFromPreempted) {
  come_back(10);
  run(15, kWork);
  leave(20, kSleep);
  come_back(120);
  run(125, kWork);
  leave(130, kWork, PERF_RECORD_MISC_SWITCH_OUT_PREEMPT);
  come_back(160);
  leave(161, kPoll);
  writer_.sample({.time = 561 * kMs, .pid = 8, .tid = 8});
  EXPECT_EQ(
      times(View::wall),
      (Times{{"work", 21}, {"blocked sleep", 100}, {"preempted work", 30}, {"blocked poll", 400}}));
  EXPECT_EQ(times(View::wait).count("work"), 0);
  EXPECT_EQ(profile(View::cpu).samples.size(), 3);
  EXPECT_THAT(profile(View::wait).quality.remarks,
              Contains(HasSubstr("1 wait (75.5% of the waiting) had not ended")));
}

TEST_F(WallTime, ALostSwitchOrTheEndOfAThreadIsNoWait) {
  leave(20, kPoll);
  leave(500, kSleep);
  come_back(600);
  writer_.add(PERF_RECORD_EXIT, 0, 601 * kMs, packed(7, 1, 7, 1, 601 * kMs));
  leave(602, kPoll);
  writer_.sample({.time = 900 * kMs, .pid = 8, .tid = 8});
  EXPECT_EQ(times(View::wait), (Times{{"blocked sleep", 100}}));
}

TEST_F(WallTime, PooledWaitsTakeTheStacksOfTheirLike) {
  wait(10, 20'000, kPoll);
  wait(20, 300 * kMs, kSleep);
  wait(400, 2 * kMs, kWork);
  pool(5, 1000, 500, 50'000, kStretchBlocked);
  pool(6, 1000, 20, 10, kStretchBlocked);
  pool(7, 1000, 30, 3, kStretchPreempted);
  wait(1100, 40 * kMs, 0);
  EXPECT_EQ(times(View::wait), (Times{{"blocked poll", 500},
                                      {"blocked sleep", 300},
                                      {"blocked work", 22},
                                      {"preempted [stack not sampled]", 30},
                                      {"blocked [stack not sampled]", 40}}));
  const Profile made = profile(View::wait);
  EXPECT_EQ(made.total().weight, 892 * kMs + 20'000);
  EXPECT_THAT(made.quality.remarks, Contains(HasSubstr("3 of 50017 waits have their own")));
  EXPECT_THAT(made.quality.shortfalls,
              Contains(Field(&Quality::Shortfall::amount, Amount{2, 70 * kMs})));
}

TEST_F(WallTime, ALongWaitTakesTheStackOfTheNearestLength) {
  wait(10, 50 * kMs, kSleep);
  wait(100, 20 * kMs, kPoll);
  wait(130, 48 * kMs, 0);
  EXPECT_EQ(times(View::wait), (Times{{"blocked sleep", 98}, {"blocked poll", 20}}));
}

TEST_F(WallTime, AnOpenWaitLastsUntilItsEndOrThatOfTheRecording) {
  wait(10, 20 * kMs, kSleep, kStretchIsOpen);
  wait(10, 90 * kMs, kSleep);
  wait(200, 20 * kMs, kPoll, kStretchIsOpen);
  writer_.records += data_note("stretches", packed(700 * kMs));
  EXPECT_EQ(times(View::wait), (Times{{"blocked sleep", 90}, {"blocked poll", 500}}));
  EXPECT_THAT(error_of([&] { profile(View::cpu); }), HasSubstr("only waits"));
}

TEST_F(WallTime, RunningTimeIsSharedAmongItsSamples) {
  pool(10, 100, 4, 2, kStretchRunning);
  pool(100, 200, 86, 2, kStretchRunning);
  for (const uint64_t ms : {110U, 120U}) run(ms, kWork);
  run(150, kPoll);
  pool(200, 400, 200, 1, kStretchRunning);
  EXPECT_EQ(times(View::wall), (Times{{"work", 60}, {"poll", 30}, {"[stack not sampled]", 200}}));
}

TEST_F(WallTime, FiltersCutWaits) {
  wait(1000, 2000 * kMs, kSleep);
  EXPECT_EQ(times(View::wait, {.time = "1.5,2.25"}), (Times{{"blocked sleep", 750}}));
  EXPECT_EQ(times(View::wait, {.time = "+1.5,"}), (Times{{"blocked sleep", 500}}));
  EXPECT_EQ(times(View::wait, {.thread_names = {"app"}}).size(), 1);
  EXPECT_THAT(error_of([&] { profile(View::wait, {.tids = "8"}); }), HasSubstr("filters"));
}

TEST_F(WallTime, LostSwitchesAreDamageInTheViewsThatNeedThem) {
  run(5, kWork);
  wait(10, 100 * kMs, kSleep);
  writer_.note("switches-lost 10");
  EXPECT_THAT(profile(View::wall).quality.damage, Contains(HasSubstr("up to 16 switches")));
  EXPECT_TRUE(profile(View::cpu).quality.damage.empty());
}

TEST_F(WallTime, LongWaitsKeepEveryNanosecond) {
  uint64_t sum = 0;
  for (uint64_t i = 1; i <= 200; ++i) {
    const uint64_t length = i * 7'654'321'987;
    note(1,
         {sum + 1, length, sum + 1 + length + i * i, 0, 0, 2, kStretchBlocked, kStretchIsPooled});
    sum += length;
  }
  EXPECT_EQ(profile(View::wait).total().weight, sum);
}

TEST_F(WallTime, APlainRecordingHasNone) {
  run(10, kWork);
  EXPECT_THAT(error_of([&] { profile(View::wall); }), HasSubstr("has no waits"));
}

}  // namespace
}  // namespace pack::profile
