#include "symbols/find/debug_file.h"

#include "base/hash.h"
#include "base/log.h"
#include "formats/elf/join.h"
#include "formats/kernel/modules.h"
#include "symbols/bundle/layout.h"
#include "symbols/find/split_dwarf.h"

namespace pack::symbols {
namespace {

// Why it is not this program's; nothing if it is.
std::optional<std::string> objection(const ElfFile& program, const FoundFile& file) {
  const std::optional<ElfFile> debug = ElfFile::open(file.entry.data);
  return debug ? debug_mismatch(program, *debug) : "it is not an ELF file";
}

bool is_debug_only(const FoundFile& file) {
  const std::optional<ElfFile> elf = ElfFile::open(file.entry.data);
  return elf && !has_code(*elf);
}

// With no build id, no debuglink and no code to compare, a stale file can look right.
bool is_unproven(const ElfFile& program, const FoundFile& debug) {
  return program.build_id().empty() && !program.debuglink() && is_debug_only(debug);
}

[[noreturn]] void reject(const std::string& debug, const std::string& program,
                         const std::string& why) {
  fail("wrong-debug-file",
       "{} is not the debug file of {}: {}\n  its names would be wrong: use the one that was split "
       "from this build",
       debug, program, why);
}

// A mismatch counts only if no later candidate is the right one.
class Candidates {
 public:
  Candidates(const ElfFile& program, const FoundFile& found) : program_(program), found_(found) {}

  std::optional<FoundFile> linked() {
    const auto link = program_.debuglink();
    if (!link) return std::nullopt;
    const std::string directory = found_.path.parent().str();
    for (const std::string& folder :
         {directory, directory + "/.debug", "/usr/lib/debug" + directory}) {
      std::optional<FoundFile> file = untried(folder + "/" + link->first);
      if (!file) continue;
      std::optional<std::string> why = objection(program_, *file);
      if (!why && crc32(file->entry.data) != link->second) {
        why =
            "its CRC is not the one in the program's .gnu_debuglink\n  if it was only compressed "
            "or run through dwz since, add the link again, or name it with `debug:`";
      }
      if (!why) return file;
      refuse(*file, *why, true);
    }
    return std::nullopt;
  }

  std::optional<FoundFile> sibling(bool is_trusted) {
    for (const char* ending : {".dbg", ".debug"}) {
      std::optional<FoundFile> file = untried(found_.path.str() + ending);
      if (!file) continue;
      if (const std::optional<std::string> why = objection(program_, *file)) {
        // A program that has names of its own may have outlived an old split.
        refuse(*file, *why, is_debug_only(*file) && !program_.has_symbol_table());
      } else if (is_unproven(program_, *file) && !is_trusted) {
        refuse(*file,
               "no build id or debuglink ties it to the program\n  if it is of this very build, "
               "name it with `debug:`",
               false);
      } else {
        require_debug_file(program_, found_.name, *file);
        return file;
      }
    }
    return std::nullopt;
  }

  // For a module at TOP/PATH.ko, that is TOP/debug-files/PATH.ko.dbg.
  std::optional<FoundFile> in_kernel_package() {
    if (!program_.is_relocatable()) return std::nullopt;
    std::string below = ".dbg";
    for (ImagePath top = found_.path; !top.is_root(); top = top.parent()) {
      below.insert(0, "/" + top.name());
      std::optional<FoundFile> file = untried((top.parent() / kModuleDebugFolder).str() + below);
      if (!file) continue;
      const std::optional<std::string> why = objection(program_, *file);
      if (!why && !is_unproven(program_, *file)) return file;
      refuse(*file, why.value_or("no build id or debuglink ties it to the module"), false);
    }
    return std::nullopt;
  }

  std::optional<FoundFile> by_build_id(const DebugPlaces& places) {
    const std::string& id = program_.build_id();
    if (id.empty()) return std::nullopt;
    std::optional<FoundFile> file = fetch::file_in(found_.root, build_id_paths(id)[0]);
    if (!file) file = find_by_build_id(id, places);
    const std::optional<std::string> why = file ? objection(program_, *file) : std::nullopt;
    if (!why) return file;
    refuse(*file, *why, !open_with_id(file->entry.data, id));
    return std::nullopt;
  }

  void report() const {
    if (!refused_) return;
    if (refused_->is_fatal) reject(refused_->name, found_.name, refused_->why);
    warn("wrong-debug-file", "{} is not used for {}: {}", refused_->name, found_.name,
         refused_->why);
  }

 private:
  struct Refusal {
    std::string name;
    std::string why;
    bool is_fatal;
  };

  std::optional<FoundFile> untried(const std::string& path) {
    std::optional<FoundFile> file = fetch::file_in(found_.root, path);
    // A debuglink often has the program's own name.
    if (!file || file->path == found_.path || !tried_.insert(file->path).second)
      return std::nullopt;
    file->name = file->path.str();
    return file;
  }

  void refuse(const FoundFile& file, const std::string& why, bool is_fatal) {
    if (!refused_ || (is_fatal && !refused_->is_fatal)) refused_ = {file.name, why, is_fatal};
  }

  const ElfFile& program_;
  const FoundFile& found_;
  std::set<ImagePath> tried_;
  std::optional<Refusal> refused_;
};

Bytes find_alternate(const ElfFile& dwarf, const FoundFile& found, const DebugPlaces& places) {
  const auto link = dwarf.debugaltlink();
  if (!link || !is_build_id(link->second)) return {};
  const auto& [path, id] = *link;
  const auto matches = [&id = id](const std::optional<FoundFile>& file) {
    return file && open_with_id(file->entry.data, id);
  };
  const std::optional<FoundFile> linked = fetch::file_in(
      found.root, path.starts_with('/') ? path : found.path.parent().str() + "/" + path);
  if (matches(linked)) return linked->entry.data;
  DebugPlaces everywhere = places;
  if (found.root) everywhere.roots.insert(everywhere.roots.begin(), found.root);
  for (const Root& root : everywhere.roots) {
    // The root may be a copy of /usr/lib/debug.
    for (const std::string& place : {path, replace_all(path, "/usr/lib/debug/", "/")}) {
      if (const auto file = fetch::file_in(root, place); matches(file)) return file->entry.data;
    }
  }
  if (const auto file = find_by_build_id(id, everywhere); matches(file)) return file->entry.data;
  if (Bytes given = places.alternate ? places.alternate(id) : Bytes(); !given.empty()) return given;
  if (linked) reject(linked->name, found.name, "it is not the dwz file with build id " + id);
  warn("missing-dwz",
       "{} shares DWARF with the dwz file {}, which was not found, so inlined functions will have "
       "no names\n  put it there, or name its package or directory with the other debug files",
       found.name, path);
  return {};
}

}  // namespace

Strings build_id_paths(const std::string& id) {
  if (id.empty()) return {};
  return {"/usr/lib/debug/" + perf_link(id) + ".debug", "/" + perf_link(id) + ".debug",
          "/" + debuginfod_path(id, "debuginfo")};
}

std::optional<FoundFile> find_by_build_id(const std::string& id, const DebugPlaces& places) {
  const Strings paths = build_id_paths(id);
  if (paths.empty()) return std::nullopt;
  std::optional<FoundFile> file;
  for (const Root& root : places.roots) {
    for (const std::string& path : paths) {
      if (!file) file = fetch::file_in(root, path);
    }
  }
  if (!file && places.sysroot != nullptr) {
    places.sysroot->search_named(
        [&](const Root& root) { return (file = fetch::file_in(root, paths[0])).has_value(); });
  }
  if (file || !places.download) return file;
  const std::optional<Bytes> data = places.download(id);
  if (!data) return std::nullopt;
  return FoundFile{Entry::file(*data, 0644), "what a debuginfod server has for " + id};
}

void require_debug_file(const ElfFile& program, const std::string& name, const FoundFile& named) {
  if (const auto why = objection(program, named)) reject(named.name, name, *why);
  if (!is_unproven(program, named)) return;
  warn("unproven-debug-file",
       "only the layout of {} says that it belongs to {}; if it is stale, names will be wrong\n  "
       "link the program with -Wl,--build-id",
       named.name, name);
}

std::optional<FoundFile> find_debug_file(const ElfFile& program, const FoundFile& found,
                                         bool trusts_sibling, const DebugPlaces& places) {
  if (program.has_dwarf()) return std::nullopt;
  Candidates candidates(program, found);
  std::optional<FoundFile> file = candidates.linked();
  if (!file) file = candidates.sibling(trusts_sibling);
  if (!file) file = candidates.in_kernel_package();
  if (!file) file = candidates.by_build_id(places);
  if (!file) candidates.report();
  return file;
}

BundleItem item_with_debug_files(const ElfFile& program, const std::string& name,
                                 const FoundFile& found, const std::optional<FoundFile>& debug,
                                 const DebugPlaces& places) {
  BundleItem item = item_of(program, name);
  const std::optional<ElfFile> symbols = ElfFile::open(debug ? debug->entry.data : Bytes());
  if (symbols) take_best_files(item, {program, *symbols});
  const bool is_separate = symbols && symbols->has_dwarf();
  const ElfFile& dwarf = is_separate ? *symbols : program;
  if (!dwarf.has_dwarf()) return item;
  item.alternate = find_alternate(dwarf, is_separate ? *debug : found, places);
  item.split =
      find_split_files(dwarf, is_separate ? std::vector{found, *debug} : std::vector{found});
  return item;
}

}  // namespace pack::symbols
