#include "profile/model/regression.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "base/text.h"
#include "formats/perfdata/recording_writer.h"
#include "profile/model/report.h"
#include "profile/render/formats.h"

namespace pack::profile {
namespace {

using enum Judgement::Verdict;

constexpr uint64_t kPeriod = 1'000'000;
enum : uint32_t { kParsing, kDrawing, kOther };

// Each stack is main and the function of that number.
Profile empty_profile() {
  Profile profile{"perf.data", "cpu-clock", true, true};
  profile.functions = {{"parse", "app"}, {"draw", "app"}, {"other", "app"}, {"main", "app"}};
  profile.frames = {{kParsing}, {kDrawing}, {kOther}, {3}};
  profile.stacks = {{3, kParsing}, {3, kDrawing}, {3, kOther}};
  profile.threads = {{"app", 7, 7}};
  return profile;
}

// One thread that runs without a pause.
Profile steady(const std::map<uint32_t, unsigned>& samples) {
  Profile profile = empty_profile();
  for (const auto& [stack, count] : samples) {
    for (unsigned i = 0; i < count; ++i) {
      profile.samples.push_back({profile.samples.size() * kPeriod, 0, stack, kPeriod});
    }
  }
  return profile;
}

Judgement judged(const Profile& before, const Profile& after, const Sampling& of_before = {},
                 const Sampling& of_after = {}) {
  return judge(Summary(after, &before), of_after, of_before, 10);
}

// What a clock that ticks for the whole machine sees of bursts of work, at random times.
Profile bursts(std::mt19937_64& random, uint64_t count, uint64_t length) {
  Profile profile = empty_profile();
  uint64_t now = 0;
  for (uint64_t i = 0; i < count; ++i, now += length) {
    now += kPeriod + random() % (9 * kPeriod);
    for (uint64_t tick = (now / kPeriod + 1) * kPeriod; tick <= now + length; tick += kPeriod) {
      profile.samples.push_back({tick, 0, random() % 3 == 0 ? kDrawing : kParsing, kPeriod});
    }
  }
  return profile;
}

TEST(Regression, TheTrueChangeLiesWithinTheNoiseForBurstsOfAnyLength) {
  std::mt19937_64 random(1);
  for (const uint64_t length : {kPeriod / 20, kPeriod / 2, 3 * kPeriod / 2, 41 * kPeriod / 2}) {
    const uint64_t count = 1000 * kPeriod / length;
    unsigned misses = 0;
    for (unsigned pair = 0; pair < 200; ++pair) {
      const Judgement same = judged(bursts(random, count, length), bursts(random, count, length));
      EXPECT_NE(same.verdict, failed);
      if (same.least_change > 0 || same.most_change < 0) ++misses;
    }
    // Three standard deviations miss once in 370.
    EXPECT_LE(misses, 3U) << length;
  }
}

TEST(Regression, TheSameWorkAlwaysPassesAndThirtyPercentMoreAlwaysFails) {
  std::mt19937_64 random(2);
  for (const uint64_t length : {kPeriod / 4, 3 * kPeriod / 2, 41 * kPeriod / 2}) {
    const uint64_t count = 4000 * kPeriod / length;
    for (unsigned pair = 0; pair < 100; ++pair) {
      const Profile before = bursts(random, count, length);
      EXPECT_EQ(judged(before, bursts(random, count, length)).verdict, passed);
      EXPECT_EQ(judged(before, bursts(random, count * 13 / 10, length)).verdict, failed);
    }
  }
}

TEST(Regression, WhatIsSlowerEverywhereFailsThoughItsSharesStay) {
  const Profile before = steady({{kParsing, 3000}, {kDrawing, 100}});
  const Profile after = steady({{kParsing, 6000}, {kDrawing, 200}});
  const Judgement judgement = judged(before, after);
  EXPECT_EQ(verdict_of(judgement), "the cost grew by 100.0%, which is more than 10% beyond noise");
  EXPECT_EQ(cost_report(Summary(after, &before), judgement),
            "The cost went from 3.10 s to 6.20 s: +100.0%, or with noise +99.3% to +100.7%.\n"
            "Most of the growth is under main > parse.\n"
            "What grew most:\n"
            "   +3.00 s  3.00 s to 6.00 s        parse in app\n");
  EXPECT_EQ(judged(after, before).verdict, passed);
}

TEST(Regression, AnotherFrequencyIsTheSameCost) {
  Profile coarse = steady({{kParsing, 500}});
  for (Profile::Sample& sample : coarse.samples)
    sample = {sample.time * 4, 0, kParsing, 4 * kPeriod};
  EXPECT_EQ(judged(coarse, steady({{kParsing, 2000}})).change, 0);
}

TEST(Regression, GrowthThatNoiseMayExplainIsNeitherPassedInSilenceNorFailed) {
  EXPECT_EQ(judged(steady({{kParsing, 200}}), steady({{kParsing, 226}})).verdict, near_limit);
}

TEST(Regression, FewSamplesProveOnlyALargeChange) {
  const Judgement few = judged(steady({{kParsing, 30}}), steady({{kParsing, 39}}));
  EXPECT_EQ(few.verdict, unknown);
  EXPECT_EQ(few.obstacle.cause, "the recordings are too short, with 30 and 39 samples");
  EXPECT_EQ(judged(steady({{kParsing, 30}}), steady({{kParsing, 30}})).verdict, unknown);
  EXPECT_EQ(judged(steady({{kParsing, 30}}), steady({{kParsing, 300}})).verdict, failed);
}

TEST(Regression, ACounterThatFollowsItsThreadLosesNothingToPauses) {
  Profile paused = steady({{kParsing, 200}});
  for (Profile::Sample& sample : paused.samples) sample.time *= 3;
  const Sampling whole{.follows_threads = true, .samples = 200};
  EXPECT_EQ(judged(paused, paused, whole, whole).verdict, passed);
  EXPECT_EQ(judged(paused, paused).verdict, unknown);
  const Sampling filtered{.follows_threads = true, .samples = 300};
  EXPECT_EQ(judged(paused, paused, filtered, filtered).verdict, unknown);
}

TEST(Regression, UnlikeRecordingsAreNotJudged) {
  const Profile before = steady({{kParsing, 1000}});
  EXPECT_TRUE(contains(judged(before, steady({{kOther, 1000}})).obstacle.cause, "too unlike"));
  EXPECT_EQ(judged(before, steady({{kParsing, 1000}, {kOther, 9000}})).verdict, failed);
  Profile cycles = before;
  cycles.event = "cycles";
  EXPECT_TRUE(contains(judged(before, cycles).obstacle.cause, "counts cycles and the other cpu-"));
  EXPECT_EQ(judged(before, before, {.arch = Arch::x86_64}, {.arch = Arch::aarch64}).obstacle.cause,
            "the recordings are too unlike: one is of aarch64 and the other of x86_64");
  const Sampling emulated{.processor = "QEMU TCG CPU"};
  const Sampling real{.processor = "EPYC"};
  EXPECT_THAT(judged(before, before, emulated, real).obstacle.cause,
              testing::EndsWith("one ran on EPYC and the other on QEMU TCG CPU"));
  EXPECT_EQ(judged(before, before, emulated, {}).verdict, passed);
  Profile faults = before;
  faults.counts_time = false;
  EXPECT_TRUE(judged(faults, faults, emulated, real).are_alike);
  EXPECT_TRUE(
      contains(judged(before, before, {}, {.is_cut_short = true}).obstacle.cause, "is cut"));
  EXPECT_TRUE(contains(judged(before, before, {}, {.lacks_processors = true}).obstacle.cause,
                       "lacks a processor"));
}

TEST(Regression, LostSamplesMayHideOrFakeGrowth) {
  const Profile kept = steady({{kParsing, 1000}});
  const Sampling lossy{.lost_samples = 400};
  for (const Judgement& one :
       {judged(kept, steady({{kParsing, 1400}}), lossy), judged(kept, kept, {}, lossy)}) {
    EXPECT_EQ(one.obstacle.cause, "too many samples were lost");
  }
}

TEST(Regression, WaitsAreJudgedByTheirSwitchesAlone) {
  Profile wall = steady({{kParsing, 1000}});
  wall.view = View::wall;
  EXPECT_EQ(judged(wall, wall, {.lost_samples = 400}).verdict, passed);
  EXPECT_TRUE(contains(judged(wall, wall, {.has_lost_switches = true}).obstacle.cause, "lacks"));
}

TEST(Regression, ThreeTimesTheLimitNeverGetsThroughHoweverLargeTheNoise) {
  for (unsigned samples = 10; samples < 400; samples += 10) {
    const auto verdict =
        judged(steady({{kParsing, samples}}), steady({{kParsing, samples * 13 / 10}})).verdict;
    EXPECT_TRUE(verdict == failed || (verdict == unknown && samples < 100)) << samples;
  }
}

TEST(Regression, TheCallerThatMadeALeafGrowIsNamed) {
  const auto path = [](unsigned under_parse, unsigned under_draw) {
    Profile before = steady({{kParsing, 1000}, {kDrawing, 1000}});
    Profile after = steady({{kParsing, under_parse}, {kDrawing, under_draw}});
    before.stacks = after.stacks = {{3, kParsing, kOther}, {3, kDrawing, kOther}};
    return join(judged(before, after).path, " ");
  };
  EXPECT_EQ(path(1600, 1050), "main parse other");
  EXPECT_EQ(path(900, 1700), "main draw other");
  EXPECT_EQ(path(1300, 1300), "");
  EXPECT_EQ(path(1100, 500), "");
}

TEST(Regression, StallsAreNotTakenForWork) {
  const Profile quiet = steady({{kParsing, 4000}});
  const Sampling stalled{.ticks = 4800, .late_share = 0.11};
  EXPECT_EQ(judged(quiet, steady({{kParsing, 4800}})).verdict, failed);
  EXPECT_EQ(judged(quiet, steady({{kParsing, 4800}}), {}, stalled).verdict, passed);
  EXPECT_EQ(judged(quiet, steady({{kParsing, 6240}}), {}, stalled).verdict, failed);
  EXPECT_EQ(judged(steady({{kParsing, 4800}}), steady({{kParsing, 5200}}), stalled).verdict,
            failed);
  const Judgement drowned =
      judged(quiet, steady({{kParsing, 8000}}), {}, {.ticks = 8000, .late_share = 0.32});
  EXPECT_TRUE(contains(drowned.obstacle.cause, "too unevenly"));
}

TEST(Regression, ThreadsThatTakeTurnsMayOnlyLookStalled) {
  const Profile profile = steady({{kParsing, 4000}});
  const Sampling turns{.ticks = 4000, .late_share = 0.2, .counters_may_change = true};
  const Judgement same = judged(profile, profile, turns, turns);
  EXPECT_EQ(std::pair(same.verdict, same.costs.after.value), std::pair(passed, 4e9));
  EXPECT_NE(judged(profile, profile, turns, {}).verdict, failed);
}

TEST(Regression, ALongPathIsShortenedForReadersAndWholeForScripts) {
  const Profile before = steady({{kParsing, 1000}});
  const Profile after = steady({{kParsing, 1500}});
  Judgement judgement = judged(before, after);
  judgement.path = words("a b<int> c d e f g h i j");
  EXPECT_TRUE(contains(cost_report(Summary(after, &before), judgement),
                       "under a > b > c > d > ... > g > h > i > j.\n"));
  const Json json = json_of(judgement);
  EXPECT_EQ(json["verdict"].text(), "failed");
  EXPECT_EQ(json["path"].texts(), judgement.path);
  EXPECT_EQ(json["grew"].items().at(0)["name"].text(), "parse");
}

TEST(Regression, EachVerdictHasItsWords) {
  const auto words_for = [](unsigned before, unsigned after) {
    return verdict_of(judged(steady({{kParsing, before}}), steady({{kParsing, after}})));
  };
  EXPECT_EQ(words_for(200, 190), "the cost changed by -5.0%, which is within the limit of 10%");
  EXPECT_TRUE(contains(words_for(200, 226), "13.0%, but noise may be what takes it over 10%"));
  EXPECT_TRUE(words_for(20, 20).starts_with("cannot judge the cost: the recordings are too short"));
}

Sampling sampling_in(const RecordingWriter& writer) {
  const Recording recording = writer.read();
  return sampling_of(recording, make_profile(recording, {.use_host = false}, {}));
}

TEST(Regression, ATickIsLateIfTheNextOnItsCounterComesTooSoon) {
  RecordingWriter writer;
  const auto tick = [&](uint64_t tenths, uint32_t cpu) {
    writer.sample({.time = tenths * kPeriod / 10, .period = kPeriod, .cpu = cpu});
  };
  // A stall, a pause of the thread's own, and a move to another processor.
  for (const uint64_t tenths : {10U, 20U, 46U, 50U, 60U, 95U, 105U}) tick(tenths, 0);
  for (const uint64_t tenths : {107U, 117U, 127U}) tick(tenths, 1);
  const Sampling sampling = sampling_in(writer);
  EXPECT_EQ(sampling.ticks, 10U);
  EXPECT_DOUBLE_EQ(sampling.late_share, 0.1);
  EXPECT_NEAR(static_cast<double>(sampling.stalled_ns), 1.6 * kPeriod, 1);
  EXPECT_FALSE(sampling.counters_may_change || sampling.follows_threads);
}

TEST(Regression, ThreadsThatTakeTurnsMayChangeCountersAndProgramsInARowDoNot) {
  for (const uint32_t run : {1U, 10U}) {
    RecordingWriter writer;
    writer.events[0].inherit = writer.events[0].enable_on_exec = 1;
    for (uint32_t i = 0; i < 20; ++i) {
      writer.sample({.time = (i + 1) * kPeriod, .period = kPeriod, .tid = 7 + i / run % 2});
    }
    writer.add(PERF_RECORD_LOST, 0, kPeriod, packed(1UL, 5UL));
    const Sampling sampling = sampling_in(writer);
    EXPECT_EQ(sampling.counters_may_change, run == 1);
    EXPECT_TRUE(sampling.follows_threads);
    EXPECT_EQ(sampling.lost_samples, 5U);
  }
}

}  // namespace
}  // namespace pack::profile
