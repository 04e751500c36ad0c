#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/kernel/boot_files.h"
#include "formats/perfdata/recording.h"
#include "symbols/lookup/range_map.h"

namespace pack::symbols {

// The times at which a recording shows modules being loaded or unloaded.
struct ModuleChanges {
  std::optional<uint64_t> first;
  std::optional<uint64_t> last;
  std::optional<uint64_t> first_unloading;
};

// What can be said without pack-record's history: from the modules at the start, those at the end
// if there is a list of them, and the signs of change in between.
std::vector<ModuleLoad> loads_between(const std::vector<RecordedKernel::Part>& at_start,
                                      const std::optional<std::vector<ListedModule>>& at_end,
                                      const ModuleChanges& changes);

// Which module held an address at some time. The kernel frees a module's init code once it has
// run, and all of a module when it is unloaded, and the next module gets those addresses.
class ModuleMap {
 public:
  struct Area {
    size_t module = 0;
    // Empty for all that stays of the module.
    std::string section;
    uint64_t start = 0;
    Moment from;
    Moment until;

    bool is_init() const { return section.starts_with(".init"); }
  };
  static constexpr size_t kNoArea = SIZE_MAX;
  // Either of two modules may have held it.
  static constexpr size_t kInDoubt = SIZE_MAX - 1;

  ModuleMap() = default;
  explicit ModuleMap(std::vector<ModuleLoad> modules);

  // At any time.
  bool covers(uint64_t address) const { return by_address_.find(address) != nullptr; }
  size_t area_at(uint64_t address, uint64_t time) const;
  // Null for the two constants.
  const Area* area(size_t number) const {
    return number < areas_.size() ? &areas_[number] : nullptr;
  }
  const ModuleLoad& module_of(const Area& area) const { return modules_[area.module]; }

 private:
  std::vector<ModuleLoad> modules_;
  std::vector<Area> areas_;
  RangeMap<size_t> by_address_;
};

}  // namespace pack::symbols
