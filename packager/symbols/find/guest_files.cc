#include "symbols/find/guest_files.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "formats/kernel/boot_files.h"
#include "formats/kernel/symbol_table.h"
#include "symbols/find/needs.h"

namespace pack::symbols {
namespace {

struct LoadedModule {
  uint64_t start = 0;
  uint64_t size = 0;
  std::vector<KernelSymbol> symbols{};
};
using Modules = std::map<std::string, LoadedModule>;

Strings kernels_named(const Bundle& bundle, const std::string& choice) {
  Strings keys;
  for (const auto& [key, item] : bundle.items()) {
    if (!item.kallsyms.empty() && (choice.empty() || choice == key || choice == item.name)) {
      keys.push_back(key);
    }
  }
  if (!keys.empty() || choice.empty()) return keys;
  fail("no-such-item",
       "--kernel {}: the bundle has no such kernel\n  `pack symbols ls` lists what it has", choice);
}

// A boot's names tell which kernel it was.
std::string guest_kernel(const Bundle& bundle, const GuestBoot& boot, const KallsymsTable& booted) {
  const Strings keys = kernels_named(bundle, boot.kernel);
  if (keys.empty())
    fail("no-kernel", "the bundle has no kernel\n  add the guest's with `pack symbols add`");
  if (booted.empty()) return *pick_kernel(bundle, boot.kernel);
  std::optional<std::string> function;
  for (const std::string& key : keys) {
    function = KallsymsTable::parse(bundle.find(key)->kallsyms.view()).disagreement(booted);
    if (!function) return key;
  }
  fail("wrong-kernel",
       "{} is cut short, or not of a kernel in the bundle: they disagree on where {} is\n  use the "
       "bundle of the image that the guest runs",
       boot.kallsyms, *function);
}

Modules modules_listed_in(const fs::path& file) {
  Modules modules;
  for (const auto& [name, start, size] : read_module_list(file)) modules[name] = {start, size};
  return modules;
}

// Without a list, a module reaches from its first function to the end of the page of its last.
void take_module_symbols(Modules& modules, std::string_view kallsyms, const GuestBoot& boot) {
  Modules named;
  for (const KernelSymbol& symbol : parse_kallsyms(kallsyms)) {
    if (symbol.is_code() && symbol.is_of_a_module() && !symbol.is_label()) {
      named[symbol.module].symbols.push_back(symbol);
    }
  }
  for (auto& [name, module] : named) {
    std::ranges::stable_sort(module.symbols, {}, &KernelSymbol::address);
    const uint64_t first = module.symbols.front().address;
    const auto listed = modules.find(name);
    if (boot.modules.empty()) {
      module.start = first;
      module.size = align_up(module.symbols.back().address + 1, 4 * kKiB) - first;
      modules[name] = std::move(module);
    } else if (listed == modules.end() || first < listed->second.start ||
               module.symbols.back().address - listed->second.start >= listed->second.size) {
      fail("wrong-kernel",
           "{} and {} disagree on where module {} is\n  copy both from one boot, at one time",
           boot.kallsyms, boot.modules, name);
    } else {
      listed->second.symbols = std::move(module.symbols);
    }
  }
}

// Only the section that the kernel lays out first has a known place.
void take_symbols_from_bundle(const std::string& name, LoadedModule& module, const Bundle& bundle,
                              const std::string& release) {
  const Strings keys = keys_for({SymbolNeed::What::module, name, "", "", release}, bundle);
  const auto file = ElfFile::open(keys.size() == 1 ? bundle.find(keys[0])->elf : Bytes());
  if (!file) return;
  const auto first = std::ranges::find_if(file->sections(), [](const ElfSection& section) {
    return section.allocated && section.executable && !section.name.starts_with(".init");
  });
  if (first == file->sections().end() || first->name != ".text") return;
  module.size = std::min(module.size, first->size);
  file->for_each_symbol([&](const ElfSymbol& symbol) {
    if (symbol.is_function && &file->sections()[symbol.section] == &*first) {
      module.symbols.push_back({module.start + symbol.address, 't', std::string(symbol.name)});
    }
  });
}

// Since 6.4 a module's size counts data that lies elsewhere, so the ranges in the list overlap.
void write_modules(const Modules& modules, GuestFiles& files) {
  std::map<uint64_t, const Modules::value_type*> by_address;
  for (const auto& entry : modules) by_address[entry.second.start] = &entry;
  for (auto it = by_address.begin(); it != by_address.end(); ++it) {
    const auto& [name, module] = *it->second;
    const auto next = std::next(it);
    const uint64_t room = next == by_address.end() ? module.size : next->first - module.start;
    // For a module that has no names here, perf would try a file of this host.
    if (module.symbols.empty()) continue;
    files.modules +=
        fmt::format("{} {} 0 - Live 0x{:016x}\n", name, std::min(module.size, room), module.start);
    for (const KernelSymbol& symbol : module.symbols) {
      files.kallsyms +=
          fmt::format("{:016x} {} {}\t[{}]\n", symbol.address, symbol.type, symbol.name, name);
    }
  }
}

void require_fixed_addresses(const BundleItem& kernel, const GuestBoot& boot) {
  const char* const cure =
      "give that boot's /proc/kallsyms and /proc/modules with --kallsyms and --modules";
  if (kernel.kaslr == false) return;
  if (!boot.had_no_kaslr) {
    fail("kaslr",
         "kernel {} {} KASLR, which moves it at each boot\n  {}; or boot with `nokaslr` and pass "
         "--no-kaslr",
         kernel.name, kernel.kaslr ? "has" : "may have", cure);
  }
  if (kernel.has_link_addresses) return;
  fail("kaslr",
       "the bundle's names for kernel {} may have the addresses of another boot\n"
       "  add its image or vmlinux, or {}",
       kernel.name, cure);
}

}  // namespace

std::optional<std::string> pick_kernel(const Bundle& bundle, const std::string& choice) {
  Strings keys = kernels_named(bundle, choice);
  if (keys.size() <= 1) return keys.empty() ? std::nullopt : std::optional(keys[0]);
  for (std::string& key : keys) key += " (" + bundle.find(key)->name + ")";
  fail("several-kernels", "the bundle has several kernels: {}\n  pick one with --kernel",
       join_some(keys, 4));
}

GuestFiles guest_files(const Bundle& bundle, const GuestBoot& boot) {
  const std::string kallsyms = boot.kallsyms.empty() ? "" : read_boot_file(boot.kallsyms);
  const KallsymsTable booted = KallsymsTable::parse(kallsyms);
  if (!boot.kallsyms.empty() && booted.empty()) {
    fail("no-kernel-addresses",
         "{} has no kernel addresses: it is all zeros, or no copy of /proc/kallsyms\n  {}",
         boot.kallsyms, kReadAsRoot);
  }
  const std::string key = guest_kernel(bundle, boot, booted);
  const BundleItem& kernel = *bundle.find(key);
  if (booted.empty()) require_fixed_addresses(kernel, boot);
  const KallsymsTable linked = KallsymsTable::parse(kernel.kallsyms.view());

  GuestFiles files{(booted.empty() ? linked : booted).text(), "", std::nullopt};
  Modules modules = boot.modules.empty() ? Modules() : modules_listed_in(boot.modules);
  take_module_symbols(modules, kallsyms, boot);
  Strings unnamed;
  for (auto& [name, module] : modules) {
    if (booted.empty()) take_symbols_from_bundle(name, module, bundle, kernel.name);
    if (module.symbols.empty()) unnamed.push_back(name);
  }
  if (!unnamed.empty()) {
    warn("missing-symbols",
         "these modules will have no names: {}\n  give a --kallsyms that was read while they were "
         "loaded",
         join_some(unnamed, 4));
  }
  write_modules(modules, files);

  // Given a vmlinux, perf does not read the kallsyms, which alone names the modules.
  const bool has_moved = !booted.empty() && booted.text_start() != linked.text_start();
  if (kernel.holds == Holds::full && kernel.has_code() && kernel.has_link_addresses && !has_moved &&
      files.modules.empty()) {
    files.vmlinux = key;
  }
  return files;
}

}  // namespace pack::symbols
