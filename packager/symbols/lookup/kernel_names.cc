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
// Modules move by themselves. A list names them only if it needs no slide and has them where the
// recording does. Otherwise the module's own file does, counting from where it was loaded.

#include "symbols/lookup/kernel_names.h"

#include "base/error.h"
#include "base/log.h"

namespace pack::symbols {
namespace {

constexpr uint64_t kLargestKernel = 256 * kMiB;

}  // namespace

KernelNames::KernelNames(const RecordedKernel& recorded, bool is_guest, const Binary* kernel,
                         const BootFiles& boot, FindModule find_module,
                         std::span<const uint64_t> sampled)
    : recorded_(recorded),
      is_guest_(is_guest),
      kernel_(kernel),
      find_module_(std::move(find_module)) {
  if (kernel != nullptr) read_linked_names();
  if (!boot.kallsyms.empty()) read_boot(boot);
  choose_table(boot.no_kaslr);
  list_modules(boot.modules);
  if (core_ != nullptr && !slide_of(*core_) && !explains(sampled)) {
    lack_ = {fmt::format("the {}kernel did not lie where {} says", is_guest ? "guest's " : "",
                         of_boot_ ? boot.kallsyms_name : "its build"),
             "KASLR moves it at each boot: pass the kallsyms of the boot that was recorded"};
    core_ = for_modules_ = nullptr;
    modules_ = {};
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
  } else if ((of_build_ && !of_build_->is_same_kernel(table)) ||
             !has_recorded_size(table, slide_of(table).value_or(0))) {
    lack_ = {boot.kallsyms_name + " is of another kernel",
             "pass the /proc/kallsyms of the boot that was recorded"};
  } else {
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
  return !is_guest_ &&
         std::ranges::any_of(recorded_.modules, [&](const RecordedKernel::Part& module) {
           const std::optional<uint64_t> listed = table.start_of_module(module.name);
           return listed && module.start != 0 && *listed - module.start >= 4 * kKiB;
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
  std::vector<RangeMap<RecordedKernel::Part>::Range> ranges;
  const bool is_this_boot = is_guest_ ? core_ != nullptr : of_boot_ && for_modules_ == &*of_boot_;
  for (const auto& [name, start, size] : listed) {
    if (is_this_boot) ranges.push_back({start, start + size, {name, "", start, start + size}});
  }
  // These come last, so that they win: they have build ids.
  for (const RecordedKernel::Part& part : recorded_.modules) {
    if (!is_guest_ && part.start != 0) ranges.push_back({part.start, part.end, part});
  }
  modules_ = RangeMap<RecordedKernel::Part>(std::move(ranges));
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
    if (core_->find(address) != nullptr || modules_.find(address) != nullptr) continue;
    ++outside;
    if (address > start - 16 * kMiB && address < end + 16 * kMiB) ++beside;
  }
  return outside * 2 <= all && beside * 50 <= all;
}

KernelNames::Location KernelNames::locate(uint64_t address) const {
  const KernelSymbol* function = core_ != nullptr ? core_->find(address - slide_) : nullptr;
  if (function == nullptr || !function->module.empty()) return locate_in_module(address);
  Location location{"", function->name, function->address == address - slide_};
  if (linked_text_) {
    location.binary = kernel_;
    location.address = address - slide_ - core_->text_start() + *linked_text_;
  }
  return location;
}

KernelNames::Location KernelNames::locate_in_module(uint64_t address) const {
  const auto* loaded = modules_.find(address);
  const KernelSymbol* listed = for_modules_ ? for_modules_->find(address) : nullptr;
  Location location;
  if (loaded != nullptr) location.module = loaded->value.name;
  // One module can take the place of another between the recording and the copy of the list.
  if (listed != nullptr && (loaded == nullptr || listed->module == location.module)) {
    location = {listed->module, listed->name, listed->address == address};
  }
  const Binary* file = loaded ? find_module_(location.module, loaded->value.build_id) : nullptr;
  const Function* function = file ? file->functions().find(address - loaded->start) : nullptr;
  if (function == nullptr || (listed && listed->address != loaded->start + function->start)) {
    return location;
  }
  location.binary = file;
  location.address = address - loaded->start;
  location.is_first_byte = function->start == location.address;
  if (location.symbol.empty()) location.symbol = function->value.symbol;
  return location;
}

Fault KernelNames::lack_at(const Location& unnamed) const {
  const std::string flag = is_guest_ ? "--guest-" : "--";
  if (!unnamed.module.empty()) {
    return {"no symbols for the module " + unnamed.module,
            fmt::format("add it with `pack symbols add`, or pass that boot's {}kallsyms", flag)};
  }
  return lack_.value_or(
      Fault{fmt::format("{} code outside the kernel and its known modules",
                        is_guest_ ? "guest" : "kernel"),
            fmt::format("if it is a module, pass that boot's {0}kallsyms and {0}modules", flag)});
}

}  // namespace pack::symbols
