#include "profile/model/filter.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"

namespace pack::profile {
namespace {

using Ranges = std::vector<std::pair<uint64_t, uint64_t>>;

// The kernel keeps this much of a thread's name.
constexpr size_t kThreadNameLength = 15;

size_t choose_event(const std::string& wanted, const Recording& recording) {
  const std::vector<Event>& events = recording.events.all();
  Strings sampled;
  for (const Event& event : events) {
    if (event.samples > 0) sampled.push_back(event.name);
  }
  if (sampled.empty()) {
    fail("no-samples", "{} has no samples\n  record for longer, or at a higher frequency{}",
         recording.name, recording.damage.empty() ? "" : "; it is cut short: " + recording.damage);
  }
  if (wanted.empty() && sampled.size() > 1) {
    note("other-events", "{} has samples of {}; showing the first, and --event picks another",
         recording.name, join(sampled, ", "));
  }
  const std::string& name = wanted.empty() ? sampled[0] : wanted;
  auto found = std::ranges::find_if(
      events, [&](const Event& event) { return event.samples > 0 && event.name == name; });
  if (found == events.end()) {
    // perf adds modifiers and terms to what was typed.
    found = std::ranges::find_if(events, [&](const Event& event) {
      return event.samples > 0 &&
             (event.name.starts_with(name + ":") || event.name.starts_with(name + "/"));
    });
  }
  if (found == events.end()) {
    fail("no-samples", "--event: {} has no samples of `{}`{}", recording.name, name,
         suggest(name, sampled));
  }
  return static_cast<size_t>(found - events.begin());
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
    : event_(choose_event(options.event, recording)),
      pids_(parse_list(options.pids, "--pid")),
      tids_(parse_list(options.tids, "--tid")),
      cpus_(parse_list(options.cpus, "--cpu")),
      times_(parse_times(options.time, recording)) {
  if (!cpus_.empty() && !recording.events.all()[event_].has_cpu) {
    fail("not-recorded",
         "--cpu: {} does not say which CPU took each sample\n  record with -a or --sample-cpu",
         recording.name);
  }
  for (const std::string& name : options.thread_names) {
    thread_names_.push_back(name.substr(0, kThreadNameLength));
  }
}

bool Filter::takes(const Sample& sample, std::string_view thread_name) const {
  return sample.event == event_ && lets_through(pids_, sample.pid) &&
         lets_through(tids_, sample.tid) && lets_through(cpus_, sample.cpu) &&
         lets_through(times_, sample.time) &&
         (thread_names_.empty() || has(thread_names_, thread_name));
}

}  // namespace pack::profile
