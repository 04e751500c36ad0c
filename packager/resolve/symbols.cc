#include <algorithm>

#include "base/log.h"
#include "base/parallel.h"
#include "elf/join.h"
#include "elf/strip.h"
#include "image/layering.h"
#include "resolve/passes.h"
#include "symbols/debug_file.h"
#include "symbols/index.h"

namespace pack {
namespace {

// One ELF file, which may have several names in the image.
struct Split {
  ImagePath path;
  Origin origin;
  ElfFile original;
  std::optional<ElfFile> debug{};
  // With all that is known of it.
  ElfFile whole = original;
  Bytes for_guest = original.data();
  bool keeps_names = false;
};

// Rewriting would drop a module's signature or a program's payload, and firmware is not ours.
bool may_rewrite(const Split& file, Arch arch) {
  return file.original.is_loadable() && file.original.arch() == arch &&
         !file.original.has_trailer() && !contains(file.path.str(), "/lib/firmware/") &&
         !contains(file.path.str(), "/lib/debug/");
}

Bytes guest_copy(const Split& file, GuestSymbols level) {
  const Holds has_now = holds_of(file.original);
  const std::string& name = file.path.str();
  if (file.keeps_names && level == GuestSymbols::none) level = GuestSymbols::names;
  switch (level) {
    case GuestSymbols::none:
      return (has_now == Holds::code ? file.original
                                     : strip(file.original, Strip::dwarf_and_names, name))
          .data();
    case GuestSymbols::names:
      if (has_now == Holds::names) return file.original.data();
      return (file.whole.has_dwarf() ? strip(file.whole, Strip::dwarf, name) : file.whole).data();
    case GuestSymbols::full:
      return file.whole.data();
    default:
      return file.original.data();
  }
}

// A linker's build id does not cover the symbol table, so renaming a function can keep it.
bool names_conflict(const ElfFile& a, const ElfFile& b) {
  std::map<uint64_t, std::set<std::string_view>> names;
  a.for_each_symbol([&](const ElfSymbol& symbol) {
    if (symbol.is_function) names[symbol.address].insert(symbol.name);
  });
  std::map<uint64_t, bool> agreed;
  b.for_each_symbol([&](const ElfSymbol& symbol) {
    const auto known = symbol.is_function ? names.find(symbol.address) : names.end();
    if (known != names.end()) agreed[symbol.address] |= known->second.contains(symbol.name);
  });
  return std::ranges::any_of(agreed, [](const auto& address) { return !address.second; });
}

void require_one_program_per_id(const Bundle& bundle, const Split& file) {
  const BundleItem* earlier = bundle.find(bundle_key(file.whole));
  const std::optional<ElfFile> other =
      earlier != nullptr ? ElfFile::open(earlier->elf) : std::nullopt;
  if (!other || !other->is_loadable() || !file.whole.is_loadable()) return;
  if (other->code() == file.whole.code() && !names_conflict(*other, file.whole)) return;
  fail_at(file.origin,
          "{} and {} differ but have one build id, {}, so one would get the other's names\n"
          "  compile them with -g, and link them with -Wl,--build-id=sha1",
          earlier->name, file.path.str(), bundle_key(file.whole));
}

std::vector<Split> find_elf_files(Draft& draft, std::map<const char*, size_t>& by_address) {
  std::vector<Split> files;
  for (const auto& [path, entry] : draft.tree) {
    const std::optional<ElfFile> elf = ElfFile::open(entry.data);
    if (!elf || elf->is_truncated()) continue;
    const Provenance* known = draft.provenance_of(entry);
    if (known != nullptr && known->is_tool) draft.tool_files.insert(path);
    if (!by_address.emplace(entry.data.data(), files.size()).second) continue;
    Split& file = files.emplace_back(Split{path, entry.origin, *elf});
    if (!elf->is_loadable()) continue;
    // A file that came with a tree has its neighbours in the image. Nothing owns this pointer.
    const Provenance in_image{{entry, path.str(), Root(Root(), &draft.tree), path}};
    const Provenance& from = known != nullptr ? *known : in_image;
    file.keeps_names = from.keeps_names;
    file.debug = blame(file.origin, [&] {
      return find_debug_file(*elf, from.found, from.debug, from.trusts_sibling, draft.sources,
                             *draft.sysroot);
    });
  }
  return files;
}

}  // namespace

void split_symbols(Draft& draft) {
  std::map<const char*, size_t> by_address;
  std::vector<Split> files = find_elf_files(draft, by_address);
  parallel_for(files.size(), [&](size_t i) {
    Split& file = files[i];
    blame(file.origin, [&] {
      if (file.debug) file.whole = join_debug_file(file.original, *file.debug, file.path.str());
      if (may_rewrite(file, draft.manifest.arch)) {
        file.for_guest = guest_copy(file, draft.manifest.guest_symbols);
      }
      file.whole = without_mapping_symbols(file.whole);
    });
  });
  // Where a debug file lies in the image beside its program, the joined file must win.
  for (const bool loadable : {true, false}) {
    for (const Split& file : files) {
      if (file.whole.is_loadable() != loadable) continue;
      const std::string key = bundle_key(file.whole);
      if (!loadable && draft.bundle.find(key) != nullptr) continue;
      require_one_program_per_id(draft.bundle, file);
      draft.bundle.add(
          key,
          {BundleItem::Kind::file, file.path.str(), holds_of(file.whole), file.whole.data(), {}});
    }
  }
  for (auto& [path, entry] : draft.tree) {
    const auto it = by_address.find(entry.data.data());
    if (it != by_address.end() && !entry.data.empty()) entry.data = files[it->second].for_guest;
  }
}

void add_kernel_symbols(Draft& draft) {
  if (!draft.kernel || draft.kernel->build_id.empty()) return;
  const Kernel& kernel = *draft.kernel;
  if (const auto vdso = ElfFile::open(kernel.image ? kernel.image->vdso : Bytes());
      vdso && !vdso->build_id().empty()) {
    draft.bundle.add(vdso->build_id(),
                     {BundleItem::Kind::vdso, "[vdso]", holds_of(*vdso), vdso->data(), {}});
  }
  if (kernel.symbols.empty()) return;
  BundleItem item{
      BundleItem::Kind::kernel, kernel.release, Holds::names, {}, Bytes(kernel.symbols.text())};
  if (draft.manifest.kernel_symbols == KernelSymbolLevel::full) {
    if (kernel.debug && kernel.debug->has_dwarf()) {
      // perf needs the code beside the DWARF, and a vmlinux.dbg has none.
      const std::optional<ElfFile> code =
          ElfFile::open(kernel.image ? kernel.image->contents : Bytes());
      const bool must_join = !kernel.debug->is_loadable() && code;
      item.elf =
          (must_join ? join_debug_file(*code, *kernel.debug, "the kernel") : *kernel.debug).data();
      item.holds = Holds::full;
    } else {
      warn(
          "the bundle gets the kernel's names but not its DWARF, since none was found\n"
          "  set `kernel.debug` to a vmlinux with debug info, or to the kernel's -dbg package");
    }
  }
  draft.bundle.add(kernel.build_id, item);
}

void write_index(Draft& draft) {
  const auto holds = [&](const std::string& key) {
    const BundleItem* item = draft.bundle.find(key);
    return to_string(item != nullptr ? item->holds : Holds::nothing);
  };
  DebuginfoIndex index;
  for (const auto& [path, entry] : draft.tree) {
    const std::optional<ElfFile> elf = ElfFile::open(entry.data);
    if (!elf || elf->is_truncated()) continue;
    const std::string key = bundle_key(*elf);
    index.files.push_back(
        {path.str(), elf->build_id(), key, holds(key), draft.tool_files.contains(path)});
  }
  if (draft.kernel && !(draft.kernel->release.empty() && draft.kernel->build_id.empty())) {
    index.kernel = {draft.kernel->release, draft.kernel->build_id, holds(draft.kernel->build_id)};
  }
  Entry entry = Entry::file(Bytes(index.text()), 0644, {"--with-perf-tools"});
  entry.reason = "the debuginfo index";
  blame(entry.origin, [&] { lay(draft.tree, ImagePath(kIndexPath), entry); });
}

}  // namespace pack
