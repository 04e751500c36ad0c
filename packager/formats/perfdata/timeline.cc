#include "formats/perfdata/timeline.h"

#include <algorithm>

namespace pack::inline formats {
namespace {

// The last value that was set for `id` by `time`.
template <typename History>
const auto* value_at(const History& history, uint32_t id, uint64_t time) {
  using Change = typename History::mapped_type::value_type;
  const typename Change::second_type* value = nullptr;
  if (const auto found = history.find(id); found != history.end()) {
    const auto after = std::ranges::upper_bound(found->second, time, {}, &Change::first);
    if (after != found->second.begin()) value = &std::prev(after)->second;
  }
  return value;
}

}  // namespace

void AddressSpace::add(const Mapping& mapping) {
  if (mapping.end <= mapping.start) return;
  const auto cut_at = [&](uint64_t address) {
    const auto after = history_.upper_bound(address);
    return after == history_.begin()
               ? history_.try_emplace(address).first
               : history_.try_emplace(address, std::prev(after)->second).first;
  };
  const auto first = cut_at(mapping.start);
  const auto last = cut_at(mapping.end);
  const Mapping* added = &mappings_.emplace_back(mapping);
  for (auto it = first; it != last; ++it) {
    // A JIT compiler announces the same memory each time it changes its protection.
    const Mapping* before = it->second.empty() ? nullptr : it->second.back();
    if (before == nullptr || before->file != mapping.file ||
        before->start - before->file_offset != mapping.start - mapping.file_offset) {
      it->second.push_back(added);
    }
  }
}

const Mapping* AddressSpace::find(uint64_t address, uint64_t time) const {
  for (const AddressSpace* space = this; space != nullptr; space = space->parent_) {
    if (const auto after = space->history_.upper_bound(address); after != space->history_.begin()) {
      const std::vector<const Mapping*>& history = std::prev(after)->second;
      const auto later = std::ranges::upper_bound(history, time, {}, &Mapping::time);
      if (later != history.begin()) return *std::prev(later);
    }
    time = space->born_;
  }
  return nullptr;
}

void Timeline::map(uint32_t pid, const Mapping& mapping) {
  if (!processes_.contains(pid)) exec(pid, 0);
  processes_[pid].back().second->add(mapping);
}

void Timeline::exec(uint32_t pid, uint64_t time) {
  processes_[pid].emplace_back(time, &spaces_.emplace_back(nullptr, time));
}

void Timeline::fork(uint32_t pid, uint32_t parent, uint64_t time) {
  AddressSpace* space = &spaces_.emplace_back(address_space(parent, time), time);
  processes_[pid].emplace_back(time, space);
}

void Timeline::name_thread(uint32_t tid, const std::string& name, uint64_t time) {
  names_[tid].emplace_back(time, name);
}

const AddressSpace* Timeline::address_space(uint32_t pid, uint64_t time) const {
  const auto* space = value_at(processes_, pid, time);
  return space != nullptr ? *space : nullptr;
}

const std::string* Timeline::thread_name(uint32_t tid, uint64_t time) const {
  return value_at(names_, tid, time);
}

}  // namespace pack::inline formats
