#include "base/parallel.h"
#include "fuzz.h"
#include "profile/model/report.h"

void pack::fuzz(const Bytes& input) {
  set_jobs(1);
  const Recording recording = Recording::read(input, "perf.data");
  uint64_t measured = 0;
  for (const Stretch& stretch : recording.thread_times.stretches) {
    require(stretch.start < stretch.end && stretch.length <= stretch.end - stretch.start,
            "a stretch lies between its ends");
    measured += stretch.length;
  }
  if (recording.thread_times.stretches.empty()) return;
  const profile::Profile made = profile::make_profile(recording, {}, {});
  uint64_t shown = 0;
  for (const profile::Profile::Sample& row : made.wall) {
    require(row.weight > 0 && row.thread < made.threads.size() && row.stack < made.stacks.size(),
            "a row has a weight, a thread and a stack");
    require(!made.stacks[row.stack].empty(), "a stack has a frame");
    shown += row.weight;
  }
  require(shown == measured, "giving stacks to the time changes no total");
}
