#include "verify/perf_tally.h"

#include <gtest/gtest.h>

namespace pack {
namespace {

TEST(PerfTally, GoesAndLeavesTheRest) {
  EXPECT_EQ(verify::PerfTally().remove_from(
                "oh\nno endEvents disabled\n[ perf record: Woken up 1 times to write data ]\n"
                "[ perf record: Captured and wrote 0.000 MB - ]\n[ ours ]\n"),
            "oh\nno end[ ours ]\n");
}

TEST(PerfTally, GoesWhenItArrivesInParts) {
  verify::PerfTally tally;
  EXPECT_EQ(tally.remove_from("oh\n[ perf record: Captured and wrote 0.038 MB -"), "oh\n");
  EXPECT_EQ(tally.remove_from(", compressed (original 23.877 MB, ratio is 718.491)"), "");
  EXPECT_EQ(tally.remove_from(" ]\nlater\n"), "later\n");
}

}  // namespace
}  // namespace pack
