#include "profile/model/filter.h"

#include <algorithm>

#include "base/error.h"

namespace pack::profile {
namespace {

using Ranges = std::vector<std::pair<uint64_t, uint64_t>>;

// The name of an event that has samples, or the name that it was typed as.
std::string choose_event(const FilterOptions& options, const Recording& recording) {
  Strings names;
  Strings typed;
  for (const Event& event : recording.events.all()) {
    if (event.samples == 0) continue;
    names.push_back(event.name);
    add_once(typed, event.typed_name());
  }
  const bool has_waits = !recording.thread_times.stretches.empty();
  if (names.empty() && has_waits) return recording.events.all()[0].typed_name();
  if (names.empty()) {
    fail("no-samples", "{} has no samples\n  record for longer, or at a higher frequency{}",
         recording.name, recording.damage.empty() ? "" : "; it is cut short: " + recording.damage);
  }
  const std::string& wanted = options.event.empty() ? options.preferred_event : options.event;
  typed.insert(typed.end(), names.begin(), names.end());
  if (has(typed, wanted)) return wanted;
  for (const std::string& name : typed) {
    // perf adds modifiers and terms to what was typed.
    const bool has_more = name.starts_with(wanted + ":") || name.starts_with(wanted + "/");
    if (!wanted.empty() && has_more) return name;
  }
  if (options.event.empty()) return typed[0];
  fail("no-samples", "--event: {} has no samples of `{}`{}", recording.name, wanted,
       suggest(wanted, names));
}

Ranges parse_list(const std::string& text, const char* flag) {
  Ranges ranges;
  if (text.empty()) return ranges;
  for (const std::string_view item : split(text, ',')) {
    const std::vector<std::string_view> ends = split(item, '-');
    const auto first = ends.empty() ? std::nullopt : parse_number(trim(ends.front()));
    const auto last = ends.empty() ? std::nullopt : parse_number(trim(ends.back()));
    if (ends.size() > 2 || !first || !last || *last < *first) {
      fail("bad-value", "{}: `{}` is not a number or a range\n  write it like 12 or 0,4-7", flag,
           item);
    }
    ranges.emplace_back(*first, *last);
  }
  return ranges;
}

// Not through a double, which cannot hold the nanoseconds of a long uptime.
std::optional<uint64_t> parse_seconds(std::string_view text) {
  const size_t point = std::min(text.find('.'), text.size());
  std::string fraction(text.substr(std::min(point + 1, text.size())));
  if (text.empty() || fraction.size() > 9) return std::nullopt;
  fraction.resize(9, '0');
  return parse_number(std::string(text.substr(0, point)) + fraction);
}

Ranges parse_times(const std::string& text, const Recording& recording) {
  if (text.empty()) return {};
  if (!recording.events.have_times()) {
    fail("not-recorded", "--time: {} has no time stamps\n  record with `perf record -T`",
         recording.name);
  }
  const size_t comma = text.find(',');
  const auto bound = [&](std::string_view typed, uint64_t otherwise) {
    typed = trim(typed);
    const bool is_relative = typed.starts_with('+');
    const std::optional<uint64_t> time = parse_seconds(typed.substr(is_relative ? 1 : 0));
    if (comma == std::string::npos || (!time && !typed.empty())) {
      fail("bad-value",
           "--time: `{}` is not START,END\n"
           "  give seconds as `perf script` prints them, or from the first sample: +0.5,+2",
           text);
    }
    return time ? *time + (is_relative ? recording.first_time : 0) : otherwise;
  };
  return {{bound(text.substr(0, comma), 0), bound(text.substr(comma + 1), UINT64_MAX)}};
}

bool lets_through(const Ranges& ranges, uint64_t value) {
  return ranges.empty() || std::ranges::any_of(ranges, [&](const auto& range) {
           return range.first <= value && value <= range.second;
         });
}

}  // namespace

Filter::Filter(const FilterOptions& options, const Recording& recording)
    : event_name_(choose_event(options, recording)),
      with_idle_(options.with_idle),
      pids_(parse_list(options.pids, "--pid")),
      tids_(parse_list(options.tids, "--tid")),
      cpus_(parse_list(options.cpus, "--cpu")),
      times_(parse_times(options.time, recording)) {
  Strings taken;
  for (const Event& event : recording.events.all()) {
    // One that was typed twice would count everything twice.
    const bool is_taken = event.samples > 0 && !has(taken, event.name) &&
                          (event.name == event_name_ || event.typed_name() == event_name_);
    takes_event_.push_back(is_taken);
    if (!is_taken && event.samples > 0) other_events_[event.name] += event.samples;
    if (!is_taken) continue;
    if (taken.empty()) event_ = event;
    if (!taken.empty()) event_.samples += event.samples;
    taken.push_back(event.name);
  }
  if (!cpus_.empty() && !event_.has_cpu) {
    fail("not-recorded",
         "--cpu: {} does not say which CPU took each sample\n  record with -a or --sample-cpu",
         recording.name);
  }
  for (const std::string& name : options.thread_names) {
    thread_names_.push_back(name.substr(0, kThreadNameLength));
  }
  // Whoever picks threads has asked for those that pass.
  with_idle_ = with_idle_ || !pids_.empty() || !tids_.empty() || !thread_names_.empty();
}

bool Filter::takes(const Sample& sample, std::string_view thread_name) const {
  return takes_event_[sample.event] && lets_through(pids_, sample.pid) &&
         lets_through(tids_, sample.tid) && lets_through(cpus_, sample.cpu) &&
         lets_through(times_, sample.time) &&
         (thread_names_.empty() || has(thread_names_, thread_name));
}

bool Filter::takes_thread(uint32_t pid, uint32_t tid, std::string_view name) const {
  return cpus_.empty() && lets_through(pids_, pid) && lets_through(tids_, tid) &&
         (thread_names_.empty() || has(thread_names_, name));
}

std::pair<uint64_t, uint64_t> Filter::times() const {
  return times_.empty() ? Ranges::value_type(0, UINT64_MAX) : times_[0];
}

// Seen from a PID namespace, the processes outside of it have the number 0 too.
bool Filter::skips_as_idle(const Sample& sample) const {
  if (with_idle_ || !event_.has_thread || sample.pid != 0 || sample.tid != 0) return false;
  bool has_user_part = !sample.registers.empty();
  sample.for_each_caller([&](Domain domain, uint64_t, bool) {
    has_user_part = has_user_part || domain == Domain::user;
  });
  return sample.domain == Domain::kernel && !has_user_part;
}

}  // namespace pack::profile
