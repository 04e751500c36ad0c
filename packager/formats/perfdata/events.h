#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "formats/perfdata/container.h"

namespace pack::inline formats {

// Whose code an address belongs to.
enum class Domain : uint8_t { user, kernel, guest_user, guest_kernel, hypervisor };
Domain domain_of(const Record& record);

// One thing that was sampled, and what each of its samples holds.
struct Event {
  std::string name;
  uint64_t sample_type = 0;
  uint64_t read_format = 0;
  uint64_t branch_sample_type = 0;
  uint64_t user_registers = 0;
  uint64_t user_stack_size = 0;
  uint64_t fixed_period = 1;
  // The most addresses that the kernel puts into a callchain.
  uint64_t longest_chain = 0;
  bool stamps_all_records = false;
  bool counts_time = false;
  uint64_t samples = 0;

  bool has_callchain = false;
  bool has_cpu = false;
  bool has_thread = false;
  // Its branch records are the calls that have not yet returned: `--call-graph lbr`.
  bool has_call_branches = false;
  // Each thread that inherits it counts from zero.
  bool is_inherited = false;
  bool has_monotonic_times = false;
  // Its samples are the stacks of waits.
  bool is_of_switches = false;
  // perf started the command that it counts, so it counts by thread and not by processor.
  bool starts_at_exec = false;

  // On a processor with several kinds of core, perf makes one event for each kind out of the one
  // that was typed. This is that one: "cycles:P" for "cpu_atom/cycles/P". Else it is `name`.
  std::string typed_name() const;
};

// How far a counter has come.
struct CounterValue {
  uint64_t id = 0;
  uint64_t value = 0;
};

// Its views last as long as its record.
struct Sample {
  // What it counts.
  size_t event = 0;
  // What says which fields it has. For a member of a sampling group, that is the leader.
  size_t taken_by = 0;
  Domain domain = Domain::user;
  uint64_t address = 0;
  uint32_t pid = 0;
  uint32_t tid = 0;
  uint32_t cpu = 0;
  // In nanoseconds where `Events::have_times`, else only an order.
  uint64_t time = 0;
  uint64_t period = 1;
  // See `Events::counters_of`.
  std::string_view counters;
  // Of 24 bytes each, the latest first. Each starts with the address that it left.
  std::string_view branches;
  // Addresses of 8 bytes, innermost first, among marks that say whose they are.
  std::string_view callchain;
  // Set if the user part of the chain is in another record, which has this cookie.
  std::optional<uint64_t> cookie;
  // That part, in the form of `callchain`. Empty if it is not known.
  std::string_view deferred_chain;
  // One for each bit of the event's `user_registers`; empty for a kernel thread.
  std::string_view registers;
  bool is_32_bit = false;
  // A copy of the user stack, from the stack pointer up.
  std::string_view stack;
  // The copy ends because there was no more room, not because the stack does.
  bool stack_was_cut = false;

  // Calls `visit(domain, address, is_first_of_domain)` for the callchain, innermost first.
  template <typename Visit>
  void for_each_caller(Visit visit) const {
    walk(callchain, domain, visit);
    walk(deferred_chain, Domain::user, visit);
  }

 private:
  template <typename Visit>
  static void walk(std::string_view chain, std::optional<Domain> current, Visit& visit) {
    bool is_first = true;
    for (size_t at = 0; at < chain.size(); at += 8) {
      const auto word = load_le<uint64_t>(chain, at);
      const bool is_mark = word >= kFirstMark;
      if (is_mark) current = domain_of_mark(word);
      if (!is_mark && current) visit(*current, word, is_first);
      is_first = is_mark;
    }
  }

  static constexpr auto kFirstMark = static_cast<uint64_t>(-4095);
  static std::optional<Domain> domain_of_mark(uint64_t mark);
};

// The events of a recording, which say how to read its records.
class Events {
 public:
  void add(std::string_view stored, std::string_view ids);
  void rename(size_t index, const std::string& name);
  std::optional<size_t> with_id(uint64_t id) const;
  const std::vector<Event>& all() const { return events_; }
  void count(size_t event) { ++events_[event].samples; }
  bool have_times() const;

  // Nothing if the record is not what its event says.
  std::optional<Sample> sample_of(const Record& record) const;
  // The same, for a `record` that does not say which event it is of.
  std::optional<Sample> sample_of(const Record& record, size_t index) const;
  // Of a sample of `{a,b}:S`: the counters of its group. Else empty.
  std::vector<CounterValue> counters_of(const Sample& sample) const;
  // Of a record that is no sample. What perf made up to describe the start has time 0.
  uint64_t time_of(const Record& record) const;
  // Of a record that is no sample; 0 if it does not say.
  uint32_t thread_of(const Record& record) const;
  uint32_t process_of(const Record& record) const;

 private:
  uint64_t stamped_field(const Record& record, uint64_t field) const;
  std::optional<size_t> event_of_sample(const Record& record) const;

  std::vector<Event> events_;
  std::unordered_map<uint64_t, size_t> by_id_;
  bool have_times_ = true;
};

}  // namespace pack::inline formats
