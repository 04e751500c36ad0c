#include "symbols/lookup/module_map.h"

namespace pack::symbols {
namespace {

// The kernel forgets the size of init code when it frees it.
constexpr uint64_t kLargestInitCode = kMiB;
constexpr Moment kSomeTime{1, UINT64_MAX};

Moment exactly(std::optional<uint64_t> time, Moment otherwise) {
  return time ? Moment{*time, *time} : otherwise;
}

// Two that were there together cannot have overlapped, whatever their sizes seem to be.
bool were_there_together(const ModuleMap::Area& a, const ModuleMap::Area& b) {
  return a.module == b.module || (a.from.after < b.until.after && b.from.after < a.until.after);
}

}  // namespace

std::vector<ModuleLoad> loads_between(const std::vector<RecordedKernel::Part>& at_start,
                                      const std::optional<std::vector<ListedModule>>& at_end,
                                      const ModuleChanges& changes) {
  // A list that comes from kallsyms starts each module at its first function.
  const auto is_same = [](const ListedModule& listed, const RecordedKernel::Part& part) {
    return listed.name == part.name && listed.start - part.start < 4 * kKiB;
  };
  std::vector<ModuleLoad> loads;
  for (const ListedModule& listed : at_end.value_or(std::vector<ListedModule>())) {
    if (std::ranges::any_of(at_start, [&](const auto& part) { return is_same(listed, part); })) {
      continue;
    }
    const Moment loaded = changes.last ? exactly(*changes.last + 1, {}) : kSomeTime;
    loads.push_back({listed.name, "", listed.start, listed.start + listed.size, loaded});
  }
  for (const RecordedKernel::Part& part : at_start) {
    if (part.start == 0) continue;
    ModuleLoad& load =
        loads.emplace_back(ModuleLoad{part.name, part.build_id, part.start, part.end});
    if (!at_end) {
      load.unloaded = exactly(changes.first_unloading, kNever);
    } else if (std::ranges::none_of(*at_end, [&](const auto& one) { return is_same(one, part); })) {
      load.unloaded = exactly(changes.first, kSomeTime);
    }
  }
  return loads;
}

ModuleMap::ModuleMap(std::vector<ModuleLoad> modules) : modules_(std::move(modules)) {
  std::vector<RangeMap<size_t>::Range> ranges;
  const auto add = [&](const Area& area, uint64_t size) {
    ranges.push_back({area.start, area.start + std::min(size, ~area.start), areas_.size()});
    areas_.push_back(area);
  };
  for (size_t i = 0; i < modules_.size(); ++i) {
    const ModuleLoad& module = modules_[i];
    const uint64_t size = module.end - module.start;
    add({i, "", module.start, module.loaded, module.unloaded}, size);
    for (const auto& [name, start] : module.sections) {
      Area area{i, name, start, module.loaded, module.unloaded};
      if (area.is_init()) area.until = module.initialised;
      if (area.until.by == 0) continue;
      const bool is_inside = start - module.start < size;
      add(area, area.is_init() ? std::max(size, kLargestInitCode)
                : is_inside    ? module.end - start
                               : size);
    }
  }
  by_address_ = RangeMap<size_t>(std::move(ranges));
}

size_t ModuleMap::area_at(uint64_t address, uint64_t time) const {
  size_t nearest = kNoArea;
  by_address_.for_each_at(address, [&](const auto& range) {
    const Area& area = areas_[range.value];
    if (time < area.from.after || time > area.until.by) return true;
    if (nearest == kNoArea) nearest = range.value;
    if (!were_there_together(areas_[nearest], area)) nearest = kInDoubt;
    return nearest != kInDoubt;
  });
  return nearest;
}

}  // namespace pack::symbols
