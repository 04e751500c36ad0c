#include "formats/perfdata/thread_times.h"

#include <linux/perf_event.h>

#include <algorithm>

#include "base/text.h"
#include "formats/perfdata/packed_notes.h"

namespace pack::inline formats {

void ThreadTimesReader::add_note(std::string_view body) {
  if (constexpr std::string_view kLost = NOTE_MARK "switches-lost "; body.starts_with(kLost)) {
    times_.lost_switches += parse_number(c_string(body, kLost.size()), 16).value_or(0);
  }
  const std::optional<std::string_view> data = data_of_note(body, "stretches");
  if (!data) return;
  if (!has_notes_) end_ = 0;
  has_notes_ = true;
  end_ = std::max(end_, load_le<uint64_t>(*data, 0));
  for (size_t at = 8; at + sizeof(StretchNote) <= data->size(); at += sizeof(StretchNote)) {
    add_stretch(load_le<StretchNote>(*data, at));
  }
}

void ThreadTimesReader::add_stretch(const StretchNote& note) {
  const bool is_pooled = (note.flags & kStretchIsPooled) != 0;
  const uint64_t end = is_pooled ? note.other_time : note.start + note.length;
  // The zeros that pad a note count nothing.
  if (note.count == 0 || note.state > kStretchPreempted || end < note.start ||
      note.length > end - note.start) {
    return;
  }
  Stretch stretch{.pid = note.pid,
                  .tid = note.tid,
                  .state = static_cast<StretchState>(note.state),
                  .start = note.start,
                  .end = end,
                  .length = note.length,
                  .count = note.count,
                  .is_pooled = is_pooled,
                  .is_open = !is_pooled && (note.flags & kStretchIsOpen) != 0};
  if (!is_pooled && note.other_time != 0) stretch.stack_from = note.other_time;
  const std::pair key(note.tid, note.start);
  if (const auto known = open_.find(key); known != open_.end() && !is_pooled) {
    times_.stretches[known->second] = stretch;
    if (!stretch.is_open) open_.erase(known);
    return;
  }
  if (stretch.is_open) open_[key] = times_.stretches.size();
  times_.stretches.push_back(stretch);
}

void ThreadTimesReader::add_record(const Record& record, const Events& events) {
  const bool is_switch =
      record.type == PERF_RECORD_SWITCH || record.type == PERF_RECORD_SWITCH_CPU_WIDE;
  const bool is_exec =
      record.type == PERF_RECORD_COMM && (record.misc & PERF_RECORD_MISC_COMM_EXEC) != 0;
  const bool is_of_task = record.type == PERF_RECORD_FORK || record.type == PERF_RECORD_EXIT;
  if (has_notes_ || !events.have_times() || !(is_switch || is_exec || is_of_task)) return;
  const uint32_t pid = is_of_task ? load_le<uint32_t>(record.body, 0) : events.process_of(record);
  const uint32_t tid = is_of_task ? load_le<uint32_t>(record.body, 8) : events.thread_of(record);
  const uint64_t time = events.time_of(record);
  // The idle task has the number 0, and a thread that has been reaped has -1.
  if (static_cast<int32_t>(tid) <= 0 || time == 0) return;
  has_switches_ = has_switches_ || is_switch;
  end_ = std::max(end_, time);
  std::vector<Switch>& switches = switches_[tid];
  const auto has_flag = [&](unsigned flag) { return (record.misc & flag) != 0; };
  if (record.type == PERF_RECORD_EXIT) switches.push_back({time, pid, Change::ended});
  // A thread that calls exec takes the number of its process, whose first thread has ended.
  if (record.type == PERF_RECORD_FORK || is_exec) switches.push_back({time, pid, Change::born});
  if (is_of_task) return;
  switches.push_back({time, pid,
                      is_exec || !has_flag(PERF_RECORD_MISC_SWITCH_OUT) ? Change::came_on
                      : has_flag(PERF_RECORD_MISC_SWITCH_OUT_PREEMPT)   ? Change::preempted
                                                                        : Change::blocked});
}

// Two switches the same way have lost the one between them, and nobody knows when that was.
void ThreadTimesReader::follow(uint32_t tid, std::vector<Switch>& switches) {
  std::ranges::stable_sort(switches, {}, &Switch::time);
  std::optional<Stretch> current;
  const auto close = [&](uint64_t time) {
    current->end = time;
    current->length = time - current->start;
    times_.stretches.push_back(*current);
  };
  bool has_ended = false;
  uint64_t last_time = 0;
  for (const auto& [time, pid, change] : switches) {
    has_ended = has_ended && change != Change::born;
    const bool runs = change == Change::came_on;
    const bool ran = current && current->state == kStretchRunning;
    if (has_ended || change == Change::born || (runs && ran)) continue;
    if (current && runs != ran) close(time);
    current = {pid, tid,
               runs                        ? kStretchRunning
               : change == Change::blocked ? kStretchBlocked
                                           : kStretchPreempted,
               time};
    if (!runs) current->stack_from = last_time;
    last_time = time;
    has_ended = change == Change::ended;
    if (has_ended) current.reset();
  }
  if (!current) return;
  current->is_open = true;
  close(end_);
}

ThreadTimes ThreadTimesReader::finish(uint64_t last_time, uint64_t lost) {
  for (const auto& [key, index] : open_) {
    Stretch& stretch = times_.stretches[index];
    stretch.end = std::max(stretch.end, end_);
    stretch.length = stretch.end - stretch.start;
  }
  if (!has_notes_ && has_switches_) {
    end_ = std::max(end_, last_time);
    times_.lost_switches = lost;
    for (auto& [tid, switches] : switches_) follow(tid, switches);
  }
  std::erase_if(times_.stretches, [](const Stretch& stretch) { return stretch.length == 0; });
  std::ranges::stable_sort(times_.stretches, {}, [](const Stretch& stretch) {
    return std::pair(stretch.tid, stretch.start);
  });
  return std::move(times_);
}

}  // namespace pack::inline formats
