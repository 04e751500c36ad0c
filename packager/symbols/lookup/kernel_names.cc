// How a kernel's addresses get their names.
//
// A list of symbols names any address, whether or not it is the right list. So each step asks for
// evidence, and without it gives no name, but a `Fault` that says why.
//
// There may be two lists. That of the build is of the right kernel, but KASLR has moved the code
// by some slide since. That of a boot also has the modules, but nothing says which kernel or boot
// it is of. It is dropped if it disagrees with the build's, or with the size that was recorded.
//
// perf records where one symbol lay, and its distance from a list's address is the slide. With
// no such record, as for every guest, the slide is taken to be 0 for the list of a boot, and for
// that of a build which cannot move. The samples must then bear that out: see `explains`.
//
// A copy of a boot's list may have come over a console and lost lines, so the build's mends it.
//
// Modules move by themselves, and come and go: a `ModuleMap` says which one held an address. A list
// names it only if the list needs no slide, and the module was still there when it was copied.
// Otherwise the module's own file does, counting from where it was loaded.

#include "symbols/lookup/kernel_names.h"

#include "base/error.h"
#include "base/log.h"
#include "formats/elf/layout.h"

namespace pack::symbols {
namespace {

constexpr uint64_t kLargestKernel = 256 * kMiB;

// Where a module's file has the code at `offset` in one of its sections, or with none, in all.
std::optional<uint64_t> address_in(const Binary& module, const std::string& name, uint64_t offset) {
  if (name.empty()) return offset;
  const ElfFile& file = module.files().back();
  const ElfSection* section = file.section(name);
  if (section == nullptr || offset >= section->size) return std::nullopt;
  return section_addresses(file)[static_cast<size_t>(section - file.sections().data())] + offset;
}

}  // namespace

KernelNames::KernelNames(const RecordedKernel& recorded, bool is_guest, const Binary* kernel,
                         const BootFiles& boot, FindModule find_module,
                         std::span<const uint64_t> sampled)
    : recorded_(recorded),
      is_guest_(is_guest),
      kernel_(kernel),
      find_module_(std::move(find_module)),
      list_name_(boot.kallsyms_name) {
  if (kernel != nullptr) read_linked_names();
  if (!boot.kallsyms.empty()) read_boot(boot);
  choose_table(boot.no_kaslr);
  list_modules(boot.modules);
  if (core_ != nullptr && !slide_of(*core_) && !explains(sampled)) {
    lack_ = {fmt::format("the {}kernel did not lie where {} says", is_guest ? "guest's " : "",
                         of_boot_ ? boot.kallsyms_name : "its build"),
             "KASLR moves it at each boot: pass the kallsyms of the boot that was recorded"};
    core_ = for_modules_ = nullptr;
    listed_modules_.reset();
    allow_for({});
  }
}

void KernelNames::read_linked_names() {
  Bytes text = kernel_->item().kallsyms;
  for (const ElfFile& file : kernel_->files()) {
    if (text.empty()) text = Bytes(KallsymsTable::from_elf(file).text());
    if (!file.has_dwarf()) continue;
    file.for_each_symbol([&](const ElfSymbol& symbol) {
      if (symbol.name == "_stext") linked_text_ = symbol.address;
    });
  }
  if (of_build_.emplace(text).empty()) of_build_.reset();
}

void KernelNames::read_boot(const BootFiles& boot) {
  const KallsymsTable& table = of_boot_.emplace(boot.kallsyms);
  if (table.empty()) {
    lack_ = {boot.kallsyms_name + " has no addresses of kernel code", kReadAsRoot};
  } else if ((of_build_ && !of_build_->is_same_kernel(table) &&
              !table.is_same_kernel(*of_build_)) ||
             !has_recorded_size(table, slide_of(table).value_or(0))) {
    lack_ = {boot.kallsyms_name + " is of another kernel",
             "pass the /proc/kallsyms of the boot that was recorded"};
  } else {
    if (of_build_) of_boot_ = table.mended_by(*of_build_);
    return;
  }
  warn("no-kernel-names", "{}, so it is not used\n  {}", lack_->cause, lack_->cure);
  of_boot_.reset();
}

// A host has a guest's reference address only from a file that it was handed, which proves nothing.
std::optional<uint64_t> KernelNames::slide_of(const KallsymsTable& table) const {
  const std::optional<uint64_t> listed = table.address_of(recorded_.reference_symbol);
  if (is_guest_ || !listed || recorded_.reference_address == 0) return std::nullopt;
  return recorded_.reference_address - *listed;
}

// perf notes where the kernel's text or data ends. Old ones do not, and then nothing speaks against
// a list of the same boot.
bool KernelNames::has_recorded_size(const KallsymsTable& table, uint64_t slide) const {
  const bool is_noted =
      !is_guest_ && recorded_.reference_address != 0 &&
      recorded_.end - recorded_.reference_address < kLargestKernel &&
      std::ranges::count(recorded_.modules, recorded_.end, &RecordedKernel::Part::start) == 0;
  if (!is_noted)
    return slide == 0 || (of_build_ && !(recorded_.build_id + recorded_.release).empty());
  return std::ranges::any_of(std::array{"_etext", "_edata", "_end"}, [&](const char* name) {
    return table.address_of(name) == recorded_.end - slide;
  });
}

// Without KASLR the kernel lies in the same place at each boot, but its modules need not.
bool KernelNames::lay_elsewhere(const KallsymsTable& table) const {
  const auto has_moved = [&](const auto& module) {
    const std::optional<uint64_t> listed = table.start_of_module(module.name);
    return listed && module.start != 0 && *listed - module.start >= 4 * kKiB;
  };
  if (!has_history()) return !is_guest_ && std::ranges::any_of(recorded_.modules, has_moved);
  return std::ranges::any_of(*recorded_.module_history, [&](const ModuleLoad& module) {
    return module.unloaded == kNever && has_moved(module);
  });
}

void KernelNames::choose_table(bool no_kaslr) {
  for (const std::optional<KallsymsTable>* table : {&of_boot_, &of_build_}) {
    if (core_ != nullptr || !*table) continue;
    std::optional<uint64_t> slide = slide_of(**table);
    if (table == &of_boot_) {
      slide = slide.value_or(0);
    } else if (const BundleItem& item = kernel_->item();
               !slide && item.has_link_addresses && (no_kaslr || item.kaslr == false)) {
      slide = 0;
    } else if (slide && recorded_.build_id.empty() && !has_recorded_size(**table, *slide)) {
      slide.reset();
    }
    if (!slide) continue;
    core_ = &**table;
    slide_ = *slide;
    if (slide_ == 0 && !lay_elsewhere(*core_)) for_modules_ = core_;
  }
  if (core_ != nullptr) lack_.reset();
  if (core_ != nullptr || lack_) return;

  if (is_guest_) {
    lack_ = of_build_
                ? Fault{"KASLR moves the guest's kernel, and the recording does not say where to",
                        "pass that boot's --guest-kallsyms and --guest-modules, or "
                        "--guest-no-kaslr if it booted with `nokaslr`"}
                : Fault{"no symbols for the guest's kernel",
                        "pass --guest-symbols, and that boot's --guest-kallsyms"};
  } else if (recorded_.reference_address == 0) {
    lack_ = {"the recording does not say where the kernel lay",
             "record as root with kernel.kptr_restrict below 2, or pass that boot's --kallsyms"};
  } else {
    lack_ = {
        fmt::format("no symbols for kernel {}{}", recorded_.release,
                    recorded_.build_id.empty() ? "" : " (build id " + recorded_.build_id + ")"),
        "add it with `pack symbols add`, or pass that boot's --kallsyms"};
  }
}

void KernelNames::list_modules(const std::vector<ListedModule>& listed) {
  const bool is_this_boot = is_guest_ ? core_ != nullptr : of_boot_ && for_modules_ == &*of_boot_;
  if (is_this_boot) {
    listed_modules_ = !listed.empty() || for_modules_ == nullptr ? listed : for_modules_->modules();
  }
  allow_for({});
}

void KernelNames::allow_for(const ModuleChanges& changes) {
  saw_changes_ = changes.first.has_value();
  const std::vector<RecordedKernel::Part> none;
  modules_ = ModuleMap(has_history() ? *recorded_.module_history
                                     : loads_between(is_guest_ ? none : recorded_.modules,
                                                     listed_modules_, changes));
}

bool KernelNames::have_modules_changed() const {
  return !is_guest_ && !has_history() &&
         std::ranges::any_of(loads_between(recorded_.modules, listed_modules_, {}),
                             [](const ModuleLoad& module) {
                               return module.loaded != Moment() || module.unloaded != kNever;
                             });
}

// With the list of another boot, samples miss the code altogether, or fall just beside it.
bool KernelNames::explains(std::span<const uint64_t> sampled) const {
  const uint64_t start = core_->text_start();
  const uint64_t end = core_->address_of("_etext").value_or(start);
  size_t all = 0;
  size_t outside = 0;
  size_t beside = 0;
  for (const uint64_t address : sampled) {
    // Firmware and the start of a boot run at low addresses.
    if (address >> 63 == 0) continue;
    ++all;
    if (core_->find(address) != nullptr || modules_.covers(address)) continue;
    ++outside;
    if (address > start - 16 * kMiB && address < end + 16 * kMiB) ++beside;
  }
  return outside * 2 <= all && beside * 50 <= all;
}

KernelNames::Location KernelNames::locate(uint64_t address, size_t area) const {
  const KernelSymbol* function = core_ != nullptr ? core_->find(address - slide_) : nullptr;
  if (function == nullptr || !function->module.empty()) return locate_in_module(address, area);
  Location location{"", function->name, function->address == address - slide_};
  if (linked_text_) {
    location.binary = kernel_;
    location.address = address - slide_ - core_->text_start() + *linked_text_;
  }
  return location;
}

KernelNames::Location KernelNames::locate_in_module(uint64_t address, size_t number) const {
  Location location;
  location.area = number;
  const ModuleMap::Area* area = modules_.area(number);
  if (area == nullptr) return location;
  const ModuleLoad& module = modules_.module_of(*area);
  location.module = module.name;
  const KernelSymbol* listed =
      for_modules_ != nullptr && area->until == kNever ? for_modules_->find(address) : nullptr;
  if (listed != nullptr && listed->module == module.name) {
    location.symbol = listed->name;
    location.is_first_byte = listed->address == address;
  }

  const Binary* file = find_module_(module.name, module.build_id);
  const std::optional<uint64_t> own =
      file != nullptr ? address_in(*file, area->section, address - area->start) : std::nullopt;
  const Function* function = own ? file->functions().find(*own) : nullptr;
  if (!own || function == nullptr) return location;
  const uint64_t start = address - (*own - function->start);
  const bool agrees = !location.symbol.empty() && listed->address == start;
  // A file with the recorded build id knows better than a list that may have lost a line. Any
  // other file that disagrees with the list is of another build.
  if (!agrees && !location.symbol.empty() && module.build_id.empty()) return location;
  if (!agrees) location.symbol = function->value.symbol;
  location.binary = file;
  location.address = *own;
  location.is_first_byte = start == address;
  return location;
}

Fault KernelNames::lack_at(const Location& unnamed) const {
  const std::string flag = is_guest_ ? "--guest-" : "--";
  if (const ModuleMap::Area* area = modules_.area(unnamed.area)) {
    const bool list_may_help = area->until == kNever && !listed_modules_;
    return {"no symbols for the module " + unnamed.module,
            fmt::format("add it with `pack symbols add`{}",
                        list_may_help ? ", or pass that boot's " + flag + "kallsyms" : "")};
  }
  if (lack_) return *lack_;
  if (has_history() && unnamed.area == ModuleMap::kInDoubt) {
    return {"two modules had some addresses within moments of each other",
            "wait a tenth of a second between loading them"};
  }
  if (!has_history() && (saw_changes_ || unnamed.area == ModuleMap::kInDoubt)) {
    return {"modules came or went, and the recording does not say when",
            "record with pack-record, which keeps watch on them"};
  }
  if (core_ != nullptr && core_->has_broken_lines()) {
    return {fmt::format("some lines of {} are broken", of_boot_ ? list_name_ : "the kernel's list"),
            "add the kernel with `pack symbols add`, or copy its kallsyms again"};
  }
  const std::string cause = fmt::format("{} code outside the kernel and its known modules",
                                        is_guest_ ? "guest" : "kernel");
  if (has_history() || listed_modules_) return {cause, ""};
  return {cause,
          fmt::format("if it is a module, pass that boot's {0}kallsyms and {0}modules", flag)};
}

}  // namespace pack::symbols
