#include "assemble/passes/passes.h"
#include "base/log.h"
#include "formats/elf/loader.h"
#include "formats/elf/search_paths.h"
#include "formats/elf/strip.h"
#include "formats/image/layering.h"
#include "tools/private_libraries.h"

namespace pack::assemble {
namespace {

// Supplies what the loader misses, from where the loader would find it on the build's side, to
// where it will look in the guest.
class LibrarySupplier {
 public:
  LibrarySupplier(Draft& draft, const ImagePath& program)
      : draft_(draft), entry_(draft.tree.load(program)), owner_(*draft.provenance_of(entry_)) {}

  bool supply(const MissingFile& missing) {
    missing_ = &missing;
    looked_in_.clear();
    if (contains(missing.name, "/")) {
      const std::string directory = missing.name.substr(0, missing.name.rfind('/'));
      return missing.name.starts_with('/') && from_sysroot(directory, directory);
    }
    for (const SearchDir& dir : missing.dirs) {
      if (!dir.is_default && (dir.relative_to ? from_origin(dir) : from_named_dir(dir))) {
        return true;
      }
    }
    return from_system_dirs();
  }

  // Two programs that land in one directory may each have a private library of one name.
  void require_own_library(const LoadResult::OriginHit& hit) const {
    const Provenance* neighbour =
        draft_.provenance_of(draft_.tree.load(hit.dir.relative_to.value_or(ImagePath())));
    if (neighbour == nullptr || !neighbour->found.root) return;
    const std::optional<Bytes> own = neighbour->found.root->read(
        neighbour->found.path.parent().str() + hit.dir.suffix + "/" + hit.name);
    const Entry there = draft_.tree.load(hit.path);
    if (!own || *own == there.data) return;
    const std::string clash =
        fmt::format("{} has a {} of its own, but in the image it finds another: {}, from {}",
                    neighbour->found.name, hit.name, hit.path.str(), there.origin.str());
    if (!there.reason.empty())
      fail("library-clash", "{}\n  put the programs into separate directories", clash);
    warn_at(entry_.origin, "library-clash", "{}", clash);
  }

  [[noreturn]] void report(const MissingFile& missing) {
    if (contains(missing.name, "/") && !missing.name.starts_with('/')) {
      fail("missing-from-sysroot",
           "{} needs {}, a path that depends on the current directory\n  link that library with "
           "-Wl,-soname,NAME, then the program again",
           missing.needed_by.str(), missing.name);
    }
    supply(missing);
    const bool foreign = draft_.manifest.arch != host_arch();
    fail("missing-from-sysroot",
         "{} needs {}{}, which is not in the sysroot ({}){}\n  looked in: {}\n  add {} to "
         "`sysroot`, or put the file in `contents`",
         missing.needed_by.str(), missing.is_interpreter ? "the interpreter " : "", missing.name,
         owner_.libraries->describe(), passed_over_, join(looked_in_, ", "),
         missing.is_interpreter && foreign ? "`apt:libc6`"
                                           : "its package (`apt:NAME`) or its root directory");
  }

 private:
  bool from_origin(const SearchDir& dir) {
    const Provenance* neighbour =
        draft_.provenance_of(draft_.tree.load(dir.relative_to.value_or(ImagePath())));
    if (neighbour == nullptr || !neighbour->found.root) return from_sysroot(dir.path, dir.path);
    return from(neighbour->found.root, neighbour->found.path.parent().str() + dir.suffix, dir.path);
  }

  // A build tree's RPATH names directories of the machine that it was built on.
  bool from_named_dir(const SearchDir& dir) {
    return from_sysroot(dir.path, dir.path) ||
           (owner_.found.root && draft_.manifest.sysroot.empty() &&
            from(owner_.found.root, dir.path, dir.path));
  }

  bool from_sysroot(const std::string& directory, const std::string& image_directory) {
    return owner_.libraries->search(
        [&](const Root& root) { return from(root, directory, image_directory); });
  }

  // The guest has no ld.so.cache for what we add, so a library that the sysroot keeps in a
  // directory of ld.so.conf goes into one that is built into the loader.
  bool from_system_dirs() {
    Strings defaults;
    for (const SearchDir& dir : missing_->dirs) {
      if (dir.is_default) defaults.push_back(dir.path);
    }
    if (defaults.empty()) return false;
    const std::optional<std::string> musl = musl_loader_of(*missing_->program);
    return owner_.libraries->search([&](const Root& root) {
      Strings dirs = musl ? musl_dirs(*root, *musl) : ld_conf_dirs(*root);
      for (const std::string& dir : defaults) add_once(dirs, dir);
      for (const std::string& dir : dirs) {
        if (from(root, dir, has(defaults, dir) ? dir : defaults[0])) return true;
      }
      return false;
    });
  }

  bool from(const Root& root, const std::string& directory, const std::string& image_directory) {
    const std::string name = missing_->name.substr(missing_->name.rfind('/') + 1);
    add_once(looked_in_, directory);
    std::optional<FoundFile> file = fetch::file_in(root, directory + "/" + name);
    // A package for a merged /usr has only the /usr half of the pair.
    if (!file && directory.starts_with("/lib")) {
      file = fetch::file_in(root, "/usr" + directory + "/" + name);
    }
    if (!file) return false;
    file->name = file->path.str();
    const std::optional<ElfFile> elf = ElfFile::open(file->entry.data);
    if (!elf || !elf->is_loadable() || !elf->same_machine(*missing_->program)) {
      if (elf && passed_over_.empty()) {
        passed_over_ =
            fmt::format("\n  passed over {}, which is for {}", file->name, elf->machine_name());
      }
      return false;
    }
    file->entry = with_reason(Entry::file(file->entry.data, 0755, entry_.origin),
                              "needed by " + missing_->needed_by.str());
    if (!place(image_directory, name, {.found = *file, .is_tool = owner_.is_tool})) return false;
    const std::string tuned = std::string("/") + kTunedFolder + "/";
    // A tool needs no tuning, and may get a folder of its own.
    for (const std::string& level : owner_.is_tool ? Strings() : root->list(directory + tuned)) {
      if (root->walk(directory + tuned + level + "/" + name).found()) {
        from(root, directory + tuned + level, image_directory + tuned + level);
      }
    }
    return true;
  }

  // Keeps the file's real name, with a link from the name that was asked for.
  bool place(const std::string& directory, const std::string& name, const Provenance& library) {
    const ImagePath home = ensure_directory(draft_.tree, directory, entry_.origin);
    if (const Walk taken = draft_.tree.walk((home / name).str()); taken.found()) {
      passed_over_ = fmt::format(
          "\n  {} is in the way: it is no library for this program, and is never replaced",
          taken.path.str());
      return false;
    }
    std::string real_name = library.found.path.name();
    const Entry* twin = draft_.tree.find(home / real_name);
    if (missing_->is_interpreter ||
        (twin != nullptr && !(twin->data == library.found.entry.data))) {
      real_name = name;
    }
    if (twin == nullptr || real_name == name) draft_.add_file(home / real_name, library);
    if (real_name == name) return true;
    const Entry link = Entry::symlink(real_name, entry_.origin);
    lay(draft_.tree, home / name, with_reason(link, library.found.entry.reason));
    return true;
  }

  Draft& draft_;
  Entry entry_;
  Provenance owner_;
  const MissingFile* missing_ = nullptr;
  Strings looked_in_;
  std::string passed_over_;
};

void bring_libraries(Draft& draft, const ImagePath& path) {
  LibrarySupplier supplier(draft, path);
  Loader loader(draft.tree, [&](const MissingFile& missing) { return supplier.supply(missing); });
  const LoadResult result = loader.load(path);
  Strings left_out;
  for (const MissingFile& missing : result.missing) {
    if (!missing.is_optional) supplier.report(missing);
    add_once(left_out, missing.name);
  }
  if (!left_out.empty()) {
    note("left-out",
         "{} starts without {}, and lacks what it would open that for\n  to bring a library, give "
         "it a `program:` entry",
         path.str(), join_some(left_out, 5));
  }
  for (const LoadResult::OriginHit& hit : result.found_by_origin) {
    supplier.require_own_library(hit);
  }
}

// What a tool loads when it has an image to itself, by file name.
Tree own_libraries(Draft& draft, const ImagePath& path) {
  Tree alone;
  lay(alone, path, draft.tree.load(path));
  std::swap(draft.tree, alone);
  bring_libraries(draft, path);
  std::swap(draft.tree, alone);
  Tree libraries;
  for (const auto& [place, entry] : alone) {
    if (place != path && !entry.is_dir()) libraries.set(ImagePath(place.name()), entry);
  }
  return libraries;
}

// Brings what the image lacks, unless the tool would not work so; then it returns why.
std::optional<std::string> share_libraries(Draft& draft, const ImagePath& path) {
  Tree before = draft.tree;
  LibrarySupplier supplier(draft, path);
  Loader loader(draft.tree, [&](const MissingFile& missing) { return supplier.supply(missing); });
  const LoadResult result = loader.load(path);
  std::optional<std::string> clash = tools::library_clash(path, result, loader);
  for (const ImagePath& library : result.loaded) {
    if (clash || before.find(library) != nullptr ||
        !tools::is_part_of_glibc(*loader.elf_at(library)))
      continue;
    const Provenance* source = draft.provenance_of(draft.tree.load(library));
    const std::optional<Bytes> its_libc =
        source->found.root->read((source->found.path.parent() / "libc.so.6").str());
    if (its_libc) clash = tools::glibc_clash(*its_libc, result, loader);
  }
  if (clash) draft.tree = std::move(before);
  return clash;
}

void bring_tool_libraries(Draft& draft, const ImagePath& path) {
  Provenance tool = *draft.provenance_of(draft.tree.load(path));
  std::optional<ElfFile> program = ElfFile::open(tool.found.entry.data);
  if (!program || program->is_static()) return;
  const std::optional<std::string> clash = share_libraries(draft, path);
  if (!clash) return;

  const Tree libraries = own_libraries(draft, path);
  ImagePath home = ImagePath(tools::kPrivateLibraries) / "lib";
  Strings preloaded;
  for (const auto& [name, entry] : libraries) {
    const std::optional<Bytes> there = draft.tree.read(home.str() + name.str());
    if (there && there != libraries.read(name.str())) {
      home = ImagePath(tools::kPrivateLibraries) / path.name() / "lib";
    }
    const std::optional<ElfFile> elf = ElfFile::open(entry.data);
    if (!elf || elf->linkage().runpath.empty()) continue;
    for (const std::string& needed : elf->linkage().needed) {
      if (!has(program->linkage().needed, needed)) add_once(preloaded, needed);
    }
  }
  note("private-libraries", "{} gets libraries of its own, in {}, since {}", path.name(),
       home.str(), *clash);
  lay_tree(draft.tree, home, libraries, tool.found.entry.origin);
  // elfutils cannot strip what patchelf has rearranged, so that is done first.
  const GuestSymbols level = draft.manifest.guest_symbols;
  if (level == GuestSymbols::none || level == GuestSymbols::names) {
    program = strip(
        *program,
        level == GuestSymbols::none && !tool.keeps_names ? Strip::dwarf_and_names : Strip::dwarf,
        path.str());
  }
  tool.found.entry.data = tools::bind_to_directory(*program, home, preloaded);
  draft.add_file(path, tool);
}

}  // namespace

void follow_libraries(Draft& draft) {
  // The user's programs choose first, so that a tool never decides which C library they get.
  for (const bool tools : {false, true}) {
    std::vector<ImagePath> programs;
    for (const auto& [path, entry] : draft.tree) {
      const Provenance* known = draft.provenance_of(entry);
      if (known != nullptr && known->libraries && known->is_tool == tools) programs.push_back(path);
    }
    for (const ImagePath& path : programs) {
      const Origin origin = draft.tree.load(path).origin;
      blame(origin, [&] { (tools ? bring_tool_libraries : bring_libraries)(draft, path); });
    }
  }
}

}  // namespace pack::assemble
