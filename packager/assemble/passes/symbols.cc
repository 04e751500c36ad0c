#include <algorithm>

#include "assemble/passes/passes.h"
#include "base/log.h"
#include "base/parallel.h"
#include "formats/archive/decoder.h"
#include "formats/elf/join.h"
#include "formats/elf/strip.h"
#include "formats/elf/tree_files.h"
#include "formats/image/hard_links.h"
#include "formats/kernel/modules.h"
#include "symbols/bundle/index.h"
#include "symbols/find/debug_file.h"
#include "symbols/find/debuginfod.h"
#include "symbols/find/kernel_items.h"

namespace pack::assemble {
namespace {

using symbols::BundleItem;
using symbols::Holds;

// One ELF file, with the names of all its hard links.
struct Split {
  std::vector<ImagePath> names;
  Origin origin;
  ElfFile original;
  // All that is known of it.
  BundleItem item;
  bool keeps_names = false;
  bool is_verbatim = false;
  bool came_with_layer = false;
  std::string key{};
  Bytes for_guest = original.data();
};

// Rewriting would drop a module's signature or a program's payload, and firmware is not ours.
bool may_rewrite(const Split& file, Arch arch) {
  const auto is_not_ours = [](const ImagePath& name) {
    return contains(name.str(), "/lib/firmware/") || contains(name.str(), "/lib/debug/");
  };
  return file.original.is_loadable() && file.original.arch() == arch && !file.is_verbatim &&
         !file.original.has_trailer() && std::ranges::none_of(file.names, is_not_ours);
}

Bytes guest_copy(const Split& file, GuestSymbols level) {
  const Holds has_now = symbols::holds_of(file.original);
  const std::string& name = file.names[0].str();
  const ElfFile whole = *ElfFile::open(file.item.elf);
  if (file.keeps_names && level == GuestSymbols::none) level = GuestSymbols::names;
  switch (level) {
    case GuestSymbols::none:
      return (has_now == Holds::code ? file.original
                                     : strip(file.original, Strip::dwarf_and_names, name))
          .data();
    case GuestSymbols::names:
      if (has_now == Holds::names || (has_now == Holds::code && file.came_with_layer))
        return file.original.data();
      return (whole.has_dwarf() ? strip(whole, Strip::dwarf, name) : whole).data();
    case GuestSymbols::full:
      return whole.data();
    default:
      return file.original.data();
  }
}

// FIPS modules check themselves against a file beside them, and IMA against an attribute.
bool is_sealed(const Tree& tree, const ImagePath& path) {
  const std::string folder = path.parent().str() + "/";
  const std::string name = path.name();
  const auto& attributes = tree.find(path)->extended_attributes;
  return (attributes && attributes->contains("security.ima")) ||
         tree.walk(folder + "." + name + ".hmac").found() ||
         tree.walk(path.str() + ".hmac").found() ||
         (name.ends_with(".so") &&
          tree.walk(folder + name.substr(0, name.size() - 2) + "chk").found());
}

// What a server gave is pinned like any other download, so that --locked builds the same image.
std::optional<Bytes> download_pinned(fetch::SourceContext& context, const std::string& id) {
  const std::string source = "debuginfod:" + id;
  if (context.lock.is_locked() && !context.lock.pins(source, "")) return std::nullopt;
  const std::optional<fetch::Remote> pin = context.lock.required(source, "");
  std::optional<Bytes> data = pin ? context.cache.find_content(pin->sha256) : std::nullopt;
  if (!data && !context.offline) data = symbols::download_debug_file(id);
  if (!data && pin) {
    fail("not-in-cache",
         "--locked: the debug file with build id {} is not in the cache\n  set DEBUGINFOD_URLS, or "
         "build without --locked",
         id);
  }
  if (!data) return std::nullopt;
  const fetch::Remote remote{source, context.cache.store_content(*data)};
  context.lock.record(remote);
  context.inputs.add_remote(remote);
  return data;
}

symbols::DebugPlaces debug_places(Draft& draft) {
  symbols::DebugPlaces places;
  for (const Source& source : draft.manifest.symbol_search) {
    places.roots.push_back(draft.sources.root(source));
  }
  places.download = [&draft](const std::string& id) {
    return download_pinned(draft.sources.context(), id);
  };
  return places;
}

// Finds all that belongs to each ELF file of the image.
class DebugFiles {
 public:
  explicit DebugFiles(Draft& draft) : draft_(draft), places_(debug_places(draft)) {
    places_.sysroot = draft.sysroot.get();
    if (draft.original != nullptr) {
      std::ranges::move(debug_packages_of_original(draft, places_.roots),
                        back_inserter(places_.roots));
    }
    places_.alternate = [&draft](const std::string& id) {
      for (const auto& [path, file] : open_elf_files(draft.tree)) {
        if (file.build_id() == id) return file.data();
      }
      return Bytes();
    };
    if (takes_module_dwarf() && draft.kernel) modules_ = symbols::module_debug_files(*draft.kernel);
    if (draft.kernel && draft.kernel->module_root) {
      packaged_ =
          packaged_module_debug_files(*draft.kernel->module_root, draft.kernel->module_directory);
    }
  }

  BundleItem item_for(const ElfFile& file, const ImagePath& path, const Provenance& from) const {
    if (!symbols::has_code(file)) return symbols::item_of(file, path.str());
    try {
      const std::optional<FoundFile> debug =
          file.is_loadable() ? of_program(file, from) : of_module(file, path, from);
      return symbols::item_with_debug_files(file, path.str(), from.found, debug, places_);
    } catch (const Error& error) {
      // The user cannot mend a finished image, and no name is no wrong name.
      if (!from.found.entry.is_original || error.diagnostic().id != "wrong-debug-file") throw;
      warn("wrong-debug-file", "{}\n  so it is not used", error.diagnostic().cause);
      return symbols::item_of(file, path.str());
    }
  }

 private:
  bool takes_module_dwarf() const {
    return draft_.manifest.kernel_symbols == KernelSymbolLevel::full;
  }

  std::optional<FoundFile> of_program(const ElfFile& program, const Provenance& from) const {
    if (!from.debug)
      return symbols::find_debug_file(program, from.found, from.trusts_sibling, places_);
    Strings members = symbols::build_id_paths(program.build_id());
    members.push_back(program.debuglink() ? program.debuglink()->first
                                          : from.found.path.name() + ".debug");
    const FoundFile named = draft_.sources.file(*from.debug, members);
    blame(from.debug->origin,
          [&] { symbols::require_debug_file(program, from.found.name, named); });
    return named;
  }

  // A module of that name need not be the package's own.
  static std::optional<FoundFile> if_it_fits(const ElfFile& module, const Root& package,
                                             const ImagePath& path) {
    FoundFile file{package->load(path), path.str(), package, path};
    file.entry.data = decompress_if_needed(file.entry.data, file.name);
    const std::optional<ElfFile> debug = ElfFile::open(file.entry.data);
    return debug && !debug_mismatch(module, *debug) ? std::optional(file) : std::nullopt;
  }

  // What its own package keeps for it is always taken, since a module that was stripped with
  // --strip-unneeded has lost its static functions. Other places only add DWARF.
  std::optional<FoundFile> of_module(const ElfFile& module, const ImagePath& path,
                                     const Provenance& from) const {
    if (module.has_dwarf() || module.build_id().empty()) return std::nullopt;
    const std::string own_name = ModuleInfo::read(module).value_or(ModuleInfo()).name;
    const std::string name = own_name.empty() ? module_name(path).value_or("") : own_name;
    for (auto [it, last] = packaged_.equal_range(name); it != last; ++it) {
      if (auto file = if_it_fits(module, draft_.kernel->module_root, it->second)) return file;
    }
    if (const auto it = modules_.find(name); it != modules_.end()) {
      if (auto file = if_it_fits(module, draft_.kernel->debug_package, it->second)) return file;
    }
    return symbols::find_debug_file(module, from.found, false,
                                    takes_module_dwarf() ? places_ : symbols::DebugPlaces());
  }

  Draft& draft_;
  symbols::DebugPlaces places_;
  // By module name: the debug files in the kernel's debug package, and in its own.
  std::map<std::string, ImagePath> modules_;
  std::multimap<std::string, ImagePath> packaged_;
};

std::vector<Split> find_elf_files(Draft& draft) {
  const DebugFiles debug_files(draft);
  const std::map<uint64_t, Strings> hard_links = hard_links_of(draft.tree);
  SeenFiles seen;
  std::vector<Split> files;
  for (auto& [path, file] : open_elf_files(draft.tree)) {
    const Entry& entry = *draft.tree.find(path);
    if (file.is_truncated() || !seen.is_new(entry)) continue;
    std::vector<ImagePath> names;
    const Provenance* known = nullptr;
    for (const std::string& name :
         entry.link_group != 0 ? hard_links.at(entry.link_group) : Strings{path.str()}) {
      const Provenance* own = draft.provenance_of(*draft.tree.find(names.emplace_back(name)));
      if (own != nullptr && (known == nullptr || own->debug)) known = own;
    }
    if (known != nullptr && known->is_tool) draft.tool_files.insert(names.begin(), names.end());
    // A file that came with a tree has its neighbours in the image. Nothing owns this pointer.
    const Provenance in_image{{entry, path.str(), Root(Root(), &draft.tree), path}};
    const Provenance& from = known != nullptr ? *known : in_image;
    BundleItem item = blame(entry.origin, [&] { return debug_files.item_for(file, path, from); });
    for (size_t i = 1; i < names.size() && symbols::has_code(file); ++i)
      item.paths.push_back(names[i].str());
    const auto is_its_layer = [&](const Content& content) {
      return content.kind == Content::Kind::layer && content.origin == entry.origin;
    };
    files.push_back(
        {names, entry.origin, std::move(file), std::move(item), from.keeps_names,
         entry.is_verbatim || is_sealed(draft.tree, path),
         known == nullptr && std::ranges::any_of(draft.manifest.contents, is_its_layer)});
  }
  return files;
}

}  // namespace

void split_symbols(Draft& draft) {
  std::vector<Split> files = find_elf_files(draft);
  parallel_for(files.size(), [&](size_t i) {
    Split& file = files[i];
    blame(file.origin, [&] {
      symbols::join_files(file.item);
      if (may_rewrite(file, draft.manifest.arch)) {
        const Bytes copy = guest_copy(file, draft.manifest.guest_symbols);
        const bool is_same = copy.data() == file.original.data().data();
        if (is_same || ElfFile::open(copy)->loads_like(file.original)) file.for_guest = copy;
      }
      file.key = symbols::bundle_key(file.original);
      file.item = symbols::combine(file.key, {}, file.item);
    });
  });
  for (Split& file : files) {
    blame(file.origin, [&] { draft.bundle.add(file.key, file.item); });
    const GuestSymbols level = draft.manifest.guest_symbols;
    const bool has_too_much =
        level < GuestSymbols::full && file.for_guest.data() == file.original.data().data() &&
        symbols::holds_of(file.original) >
            (level == GuestSymbols::none && !file.keeps_names ? Holds::code : Holds::names);
    if (has_too_much && may_rewrite(file, draft.manifest.arch)) {
      note("not-stripped",
           "{} ships as it is, with its names: stripping would change what it loads",
           file.names[0].str());
    }
    for (const ImagePath& name : file.names) draft.tree.find(name)->data = file.for_guest;
  }
}

void add_kernel_symbols(Draft& draft) {
  if (!draft.kernel) return;
  const bool wants_dwarf = draft.manifest.kernel_symbols == KernelSymbolLevel::full;
  draft.bundle.add(symbols::kernel_items(*draft.kernel, wants_dwarf ? Holds::full : Holds::names,
                                         debug_places(draft)));
  const BundleItem* item = draft.bundle.find(draft.kernel->build_id);
  if (wants_dwarf && item != nullptr && item->holds == Holds::names) {
    warn("no-kernel-dwarf",
         "the bundle gets the kernel's names but not its DWARF, since none was found\n"
         "  set `kernel.debug` to a vmlinux with debug info, or to the kernel's -dbg package");
  }
}

void write_index(Draft& draft) {
  const auto holds = [&](const std::string& key) {
    const BundleItem* item = draft.bundle.find(key);
    return to_string(item != nullptr ? item->holds : Holds::nothing);
  };
  symbols::DebuginfoIndex index;
  for (const auto& [path, elf] : open_elf_files(draft.tree)) {
    if (elf.is_truncated()) continue;
    const std::string key = symbols::bundle_key(elf);
    index.files.push_back(
        {path.str(), elf.build_id(), key, holds(key), draft.tool_files.contains(path)});
  }
  if (draft.kernel && !(draft.kernel->release.empty() && draft.kernel->build_id.empty())) {
    index.kernel = {draft.kernel->release, draft.kernel->build_id, holds(draft.kernel->build_id)};
  }
  Entry entry = Entry::file(Bytes(index.text()), 0644, {"--with-perf-tools"});
  entry.reason = "the debuginfo index";
  blame(entry.origin, [&] { draft.put(ImagePath(symbols::kIndexPath), entry); });
}

}  // namespace pack::assemble
