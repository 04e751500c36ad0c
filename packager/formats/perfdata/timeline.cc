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

AddressSpace::AddressSpace(const AddressSpace* parent)
    : parent_(parent),
      family_(parent != nullptr ? parent->family_ : std::make_shared<Family>()),
      versions_{{0, parent != nullptr ? parent->versions_.back().second : RangeHistory::kEmpty}} {}

void AddressSpace::add(const Mapping& mapping) {
  const auto number = static_cast<uint32_t>(family_->mappings.size());
  family_->mappings.push_back(mapping);
  versions_.emplace_back(mapping.time, family_->ranges.set(versions_.back().second, mapping.start,
                                                           mapping.end, number));
  files_.push_back(mapping.file);
}

const Mapping* AddressSpace::find(uint64_t address, uint64_t time) const {
  const auto later = std::ranges::upper_bound(versions_, time, {},
                                              [](const auto& version) { return version.first; });
  const uint32_t number = family_->ranges.at(std::prev(later)->second, address);
  return number != RangeHistory::kNothing ? &family_->mappings[number] : nullptr;
}

void Timeline::map(uint32_t pid, const Mapping& mapping) {
  if (!processes_.contains(pid)) exec(pid, 0);
  processes_[pid].back().second->add(mapping);
}

void Timeline::exec(uint32_t pid, uint64_t time) {
  processes_[pid].emplace_back(time, &spaces_.emplace_back());
}

void Timeline::fork(uint32_t pid, uint32_t parent, uint64_t time) {
  AddressSpace* space = &spaces_.emplace_back(address_space(parent, time));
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

void Timeline::for_each_name(const std::function<void(const std::string&, uint64_t)>& visit) const {
  for (const auto& [tid, names] : names_) {
    for (const auto& [time, name] : names) visit(name, time);
  }
}

}  // namespace pack::inline formats
