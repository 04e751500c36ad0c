#include "formats/perfdata/events.h"

#include <linux/perf_event.h>

#include <algorithm>
#include <array>
#include <bit>
#include <ctime>

#include "base/error.h"
#include "base/text.h"

namespace pack::inline formats {
namespace {

// Newer than the kernel headers that pack may be built with.
constexpr uint64_t kReadsLostCount = 1U << 4;
constexpr uint64_t kBranchesHaveIndex = 1U << 17;
constexpr uint64_t kBranchesHaveCounters = 1U << 19;
constexpr auto kDeferredMark = static_cast<uint64_t>(-640);

uint64_t fields_among(uint64_t flags, uint64_t wanted) {
  return static_cast<uint64_t>(std::popcount(flags & wanted));
}

// For a recording that ends before the names of its events.
std::string usual_name(const perf_event_attr& attr) {
  constexpr std::array kHardware{"cycles",       "instructions", "cache-references",
                                 "cache-misses", "branches",     "branch-misses"};
  constexpr std::array kSoftware{"cpu-clock", "task-clock", "page-faults", "context-switches",
                                 "cpu-migrations"};
  if (const uint64_t which = attr.config & UINT32_MAX;
      attr.type == PERF_TYPE_HARDWARE && which < kHardware.size()) {
    const uint64_t kind_of_core = attr.config >> 32;
    return kind_of_core == 0 ? kHardware[which]
                             : fmt::format("cpu_{}/{}/", kind_of_core, kHardware[which]);
  }
  if (attr.type == PERF_TYPE_SOFTWARE && attr.config < kSoftware.size()) {
    return kSoftware[attr.config];
  }
  return fmt::format("event-{}-{:#x}", attr.type, attr.config);
}

uint64_t times_among(uint64_t format) {
  return fields_among(format, PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING);
}

// Without ids, nothing says whose counters they are.
std::string_view take_counters(FieldReader& fields, uint64_t format) {
  const std::string_view start = fields.rest();
  const uint64_t counters = (format & PERF_FORMAT_GROUP) != 0 ? fields.u64() : 1;
  fields.bytes(times_among(format), 8);
  fields.bytes(counters, 8 + 8 * fields_among(format, PERF_FORMAT_ID | kReadsLostCount));
  return (format & PERF_FORMAT_ID) != 0 ? start.substr(0, start.size() - fields.rest().size()) : "";
}

std::string_view take_branches(FieldReader& fields, uint64_t type) {
  const uint64_t count = fields.u64();
  fields.bytes(fields_among(type, kBranchesHaveIndex), 8);
  const std::string_view branches = fields.bytes(count, 24);
  if ((type & kBranchesHaveCounters) != 0) fields.bytes(count, 8);
  return branches;
}

// A chain whose user part is deferred ends with a mark and a cookie.
void take_cookie(Sample& sample) {
  std::string_view& chain = sample.callchain;
  if (chain.size() < 16 || load_le<uint64_t>(chain, chain.size() - 16) != kDeferredMark) return;
  sample.cookie = load_le<uint64_t>(chain, chain.size() - 8);
  chain.remove_suffix(16);
}

void read_user_state(FieldReader& fields, const Event& event, Sample& sample) {
  if ((event.sample_type & PERF_SAMPLE_REGS_USER) != 0) {
    const uint64_t abi = fields.u64();
    if (abi != 0) sample.registers = fields.bytes(fields_among(event.user_registers, ~0ULL), 8);
    sample.is_32_bit = abi == PERF_SAMPLE_REGS_ABI_32;
  }
  if ((event.sample_type & PERF_SAMPLE_STACK_USER) != 0) {
    const std::string_view room = fields.bytes(fields.u64());
    if (!room.empty()) sample.stack = room.substr(0, fields.u64());
    sample.stack_was_cut = !room.empty() && sample.stack.size() == room.size();
  }
}

}  // namespace

std::string Event::typed_name() const {
  const std::vector<std::string_view> parts = split(name, '/');
  // pack-record gives a frequency to each event that is recorded beside a tracepoint.
  if (parts.size() >= 2 && parts[1].starts_with("freq=") && !contains(parts[1], ",")) {
    const std::string modifiers = name.substr(name.rfind('/') + 1);
    return fmt::format("{}{}{}", parts[0], modifiers.empty() ? "" : ":", modifiers);
  }
  const bool is_of_a_core =
      std::ranges::any_of(std::array{"cpu_", "armv7_", "armv8_", "armv9_", "apple_"},
                          [&](const char* start) { return name.starts_with(start); });
  // A number such as event=0x3c means something else on each kind.
  if (!is_of_a_core || parts.size() < 2 || contains(parts[1].substr(0, parts[1].find(',')), "=")) {
    return name;
  }
  const std::string_view modifiers = std::string_view(name).substr(name.rfind('/') + 1);
  return fmt::format("{}{}{}", parts[1], modifiers.empty() || modifiers[0] == ':' ? "" : ":",
                     modifiers);
}

Domain domain_of(const Record& record) {
  switch (record.misc & PERF_RECORD_MISC_CPUMODE_MASK) {
    case PERF_RECORD_MISC_KERNEL:
      return Domain::kernel;
    case PERF_RECORD_MISC_HYPERVISOR:
      return Domain::hypervisor;
    case PERF_RECORD_MISC_GUEST_KERNEL:
      return Domain::guest_kernel;
    case PERF_RECORD_MISC_GUEST_USER:
      return Domain::guest_user;
    default:
      return Domain::user;
  }
}

std::optional<Domain> Sample::domain_of_mark(uint64_t mark) {
  if (mark == PERF_CONTEXT_KERNEL) return Domain::kernel;
  if (mark == PERF_CONTEXT_USER) return Domain::user;
  if (mark == PERF_CONTEXT_GUEST_KERNEL) return Domain::guest_kernel;
  if (mark == PERF_CONTEXT_GUEST_USER) return Domain::guest_user;
  return mark == PERF_CONTEXT_HV ? std::optional(Domain::hypervisor) : std::nullopt;
}

void Events::add(std::string_view stored, std::string_view ids) {
  // The structure only ever grows, and zero means that a field is not used.
  perf_event_attr attr{};
  stored.copy(reinterpret_cast<char*>(&attr), sizeof attr);
  for (size_t at = 0; at + 8 <= ids.size(); at += 8) {
    by_id_[load_le<uint64_t>(ids, at)] = events_.size();
  }
  const auto if_sampled = [&](uint64_t flag, uint64_t value) {
    return (attr.sample_type & flag) != 0 ? value : 0;
  };
  events_.push_back(
      {.name = usual_name(attr),
       .sample_type = attr.sample_type,
       .read_format = attr.read_format,
       .branch_sample_type = attr.branch_sample_type,
       .user_registers = if_sampled(PERF_SAMPLE_REGS_USER, attr.sample_regs_user),
       .user_stack_size = if_sampled(PERF_SAMPLE_STACK_USER, attr.sample_stack_user),
       .fixed_period = attr.freq != 0 ? 1 : attr.sample_period,
       .longest_chain =
           attr.sample_max_stack != 0 ? attr.sample_max_stack : uint64_t{PERF_MAX_STACK_DEPTH},
       .stamps_all_records = attr.sample_id_all != 0,
       .counts_time = attr.type == PERF_TYPE_SOFTWARE && attr.config <= PERF_COUNT_SW_TASK_CLOCK,
       .has_callchain = (attr.sample_type & PERF_SAMPLE_CALLCHAIN) != 0,
       .has_cpu = (attr.sample_type & PERF_SAMPLE_CPU) != 0,
       .has_thread = (attr.sample_type & PERF_SAMPLE_TID) != 0,
       .has_call_branches = (if_sampled(PERF_SAMPLE_BRANCH_STACK, attr.branch_sample_type) &
                             PERF_SAMPLE_BRANCH_CALL_STACK) != 0,
       .is_inherited = attr.inherit != 0,
       .has_monotonic_times = attr.use_clockid != 0 && attr.clockid == CLOCK_MONOTONIC,
       .is_of_switches =
           attr.type == PERF_TYPE_SOFTWARE && attr.config == PERF_COUNT_SW_CONTEXT_SWITCHES,
       .starts_at_exec = attr.enable_on_exec != 0});
  have_times_ = have_times_ && attr.sample_id_all != 0 && if_sampled(PERF_SAMPLE_TIME, 1) != 0;
}

void Events::rename(size_t index, const std::string& name) {
  if (index < events_.size() && !name.empty()) events_[index].name = name;
}

std::optional<size_t> Events::with_id(uint64_t id) const {
  if (events_.size() == 1 || (id == 0 && !events_.empty())) return 0;
  const auto it = by_id_.find(id);
  return it == by_id_.end() ? std::nullopt : std::optional(it->second);
}

bool Events::have_times() const {
  return have_times_ && !events_.empty();
}

// perf sees to it that all events have their id in the same place.
std::optional<size_t> Events::event_of_sample(const Record& record) const {
  const uint64_t type = events_.empty() ? 0 : events_[0].sample_type;
  if ((type & PERF_SAMPLE_IDENTIFIER) != 0) return with_id(load_le<uint64_t>(record.body, 0));
  if ((type & PERF_SAMPLE_ID) == 0) return with_id(0);
  const uint64_t before =
      fields_among(type, PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR);
  return with_id(load_le<uint64_t>(record.body, 8 * before));
}

std::optional<Sample> Events::sample_of(const Record& record) const {
  const std::optional<size_t> index = event_of_sample(record);
  return index ? sample_of(record, *index) : std::nullopt;
}

std::optional<Sample> Events::sample_of(const Record& record, size_t index) const {
  const Event& event = events_[index];
  FieldReader fields(record.body);
  const auto has = [&](uint64_t flag) { return (event.sample_type & flag) != 0; };
  const auto field = [&](uint64_t flag) { return has(flag) ? fields.u64() : 0; };

  Sample sample;
  sample.event = sample.taken_by = index;
  sample.domain = domain_of(record);
  field(PERF_SAMPLE_IDENTIFIER);
  sample.address = field(PERF_SAMPLE_IP);
  const uint64_t task = field(PERF_SAMPLE_TID);
  sample.pid = static_cast<uint32_t>(task);
  sample.tid = static_cast<uint32_t>(task >> 32);
  sample.time = field(PERF_SAMPLE_TIME);
  if (!have_times_) sample.time = record.ordinal;
  fields.bytes(
      fields_among(event.sample_type, PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID),
      8);
  sample.cpu = static_cast<uint32_t>(field(PERF_SAMPLE_CPU));
  sample.period = has(PERF_SAMPLE_PERIOD) ? fields.u64() : event.fixed_period;
  if (has(PERF_SAMPLE_READ)) sample.counters = take_counters(fields, event.read_format);
  sample.callchain = fields.bytes(field(PERF_SAMPLE_CALLCHAIN), 8);
  take_cookie(sample);
  if (has(PERF_SAMPLE_RAW)) fields.bytes(fields.u32());
  if (has(PERF_SAMPLE_BRANCH_STACK)) {
    sample.branches = take_branches(fields, event.branch_sample_type);
  }
  read_user_state(fields, event, sample);
  return fields.overran() ? std::nullopt : std::optional(sample);
}

std::vector<CounterValue> Events::counters_of(const Sample& sample) const {
  const uint64_t format = events_[sample.taken_by].read_format;
  const bool is_group = (format & PERF_FORMAT_GROUP) != 0;
  FieldReader fields(sample.counters);
  if (is_group) fields.bytes(1 + times_among(format), 8);
  std::vector<CounterValue> counters;
  while (!fields.rest().empty()) {
    const uint64_t value = fields.u64();
    if (!is_group) fields.bytes(times_among(format), 8);
    counters.push_back({fields.u64(), value});
    fields.bytes(fields_among(format, kReadsLostCount), 8);
  }
  return counters;
}

// Records that are not samples end with some of a sample's fields. 0 if `field` is not among them.
uint64_t Events::stamped_field(const Record& record, uint64_t field) const {
  if (events_.empty() || !events_[0].stamps_all_records) return 0;
  const auto from_end = [&](uint64_t fields) {
    return load_le<uint64_t>(record.body, record.body.size() - 8 * fields);
  };
  uint64_t type = events_[0].sample_type;
  if ((type & PERF_SAMPLE_IDENTIFIER) != 0) {
    type = events_[with_id(from_end(1)).value_or(0)].sample_type;
  }
  uint64_t later =
      PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
  if (field == PERF_SAMPLE_TID) later |= PERF_SAMPLE_TIME;
  return (type & field) != 0 ? from_end(1 + fields_among(type, later)) : 0;
}

uint64_t Events::time_of(const Record& record) const {
  return have_times() ? stamped_field(record, PERF_SAMPLE_TIME) : record.ordinal;
}

uint32_t Events::thread_of(const Record& record) const {
  return static_cast<uint32_t>(stamped_field(record, PERF_SAMPLE_TID) >> 32);
}

uint32_t Events::process_of(const Record& record) const {
  return static_cast<uint32_t>(stamped_field(record, PERF_SAMPLE_TID));
}

}  // namespace pack::inline formats
