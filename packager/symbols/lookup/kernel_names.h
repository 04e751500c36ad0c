#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "base/diagnostic.h"
#include "formats/kernel/boot_files.h"
#include "formats/kernel/symbol_table.h"
#include "formats/perfdata/recording.h"
#include "symbols/lookup/binary.h"
#include "symbols/lookup/module_map.h"

namespace pack::symbols {

// What is known of one boot.
struct BootFiles {
  // For messages.
  std::string kallsyms_name{};
  Bytes kallsyms{};
  std::vector<ListedModule> modules{};
  // The kernel was booted where it was linked.
  bool no_kaslr = false;
};

// Names the addresses of one boot of a kernel and of its modules. It uses a list of symbols only
// where it can tell how far KASLR moved the kernel.
class KernelNames {
 public:
  // Null if the module is not at hand. The build id may be empty.
  using FindModule = std::function<const Binary*(const std::string& name, const std::string& id)>;

  struct Location {
    // Empty for the kernel proper.
    std::string module;
    // Empty if it has no name.
    std::string_view symbol;
    bool is_first_byte = false;
    // The file that can tell what is inlined there, if any, and the address in its terms.
    const Binary* binary = nullptr;
    uint64_t address = 0;
    // Among those of `modules()`.
    size_t area = ModuleMap::kNoArea;
  };

  // `kernel` may be null. `sampled` are the addresses to be named; they can show that a list is of
  // another boot.
  KernelNames(const RecordedKernel& recorded, bool is_guest, const Binary* kernel,
              const BootFiles& boot, FindModule find_module, std::span<const uint64_t> sampled);

  bool has_names() const { return core_ != nullptr; }
  // Whether the lists of the start and the end of the recording differ, with no history to say
  // when.
  bool have_modules_changed() const;
  // Leaves each module only the time that it is known to have had. It changes nothing where there
  // is a history.
  void allow_for(const ModuleChanges& changes);
  const ModuleMap& modules() const { return modules_; }

  // `area` is what `modules()` had there at the time.
  Location locate(uint64_t address, size_t area = ModuleMap::kNoArea) const;
  Fault lack_at(const Location& unnamed) const;

 private:
  void read_linked_names();
  void read_boot(const BootFiles& boot);
  std::optional<uint64_t> slide_of(const KallsymsTable& table) const;
  bool has_recorded_size(const KallsymsTable& table, uint64_t slide) const;
  void choose_table(bool no_kaslr);
  bool lay_elsewhere(const KallsymsTable& table) const;
  void list_modules(const std::vector<ListedModule>& listed);
  bool explains(std::span<const uint64_t> sampled) const;
  Location locate_in_module(uint64_t address, size_t number) const;
  bool has_history() const { return !is_guest_ && recorded_.module_history.has_value(); }

  const RecordedKernel& recorded_;
  bool is_guest_;
  const Binary* kernel_;
  FindModule find_module_;
  std::optional<KallsymsTable> of_build_;
  std::optional<KallsymsTable> of_boot_;
  // Those of the two that name the kernel proper and its modules.
  const KallsymsTable* core_ = nullptr;
  const KallsymsTable* for_modules_ = nullptr;
  uint64_t slide_ = 0;
  // Where the text starts in the kernel's ELF file, if that has DWARF.
  std::optional<uint64_t> linked_text_;
  // Those of this boot, after the recording.
  std::optional<std::vector<ListedModule>> listed_modules_;
  ModuleMap modules_;
  bool saw_changes_ = false;
  std::string list_name_;
  std::optional<Fault> lack_;
};

}  // namespace pack::symbols
