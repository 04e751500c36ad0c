#pragma once

#include <map>
#include <optional>
#include <vector>

#include "formats/perfdata/events.h"
#include "formats/perfdata/recorder_protocol.h"

namespace pack::inline formats {

// Some time that one thread spent running, blocked or preempted.
struct Stretch {
  uint32_t pid = 0;
  uint32_t tid = 0;
  StretchState state = kStretchRunning;
  uint64_t start = 0;
  uint64_t end = 0;
  // If it is pooled, the sum of `count` shorter ones between those times.
  uint64_t length = 0;
  uint32_t count = 1;
  bool is_pooled = false;
  // The recording ended first.
  bool is_open = false;
  // The stack of a wait is the thread's last one from this time up to `start`.
  std::optional<uint64_t> stack_from{};
};

// How each thread spent its time.
struct ThreadTimes {
  // By thread, and then by start. None is empty.
  std::vector<Stretch> stretches;
  uint64_t lost_switches = 0;
};

// Reads the notes of `pack-record --wall`, or else the records of `perf record --switch-events`.
class ThreadTimesReader {
 public:
  void add_note(std::string_view body);
  // Any record of the kernel's that is no sample.
  void add_record(const Record& record, const Events& events);
  // `last_time` is that of the last sample, and `lost` counts the records that perf lost.
  ThreadTimes finish(uint64_t last_time, uint64_t lost);

 private:
  enum class Change : uint8_t { born, came_on, blocked, preempted, ended };
  struct Switch {
    uint64_t time;
    uint32_t pid;
    Change change;
  };

  void add_stretch(const StretchNote& note);
  void follow(uint32_t tid, std::vector<Switch>& switches);

  ThreadTimes times_;
  // Where each open wait is, by its thread and start.
  std::map<std::pair<uint32_t, uint64_t>, size_t> open_;
  std::map<uint32_t, std::vector<Switch>> switches_;
  bool has_notes_ = false;
  bool has_switches_ = false;
  uint64_t end_ = 0;
};

}  // namespace pack::inline formats
