#include "formats/elf/loader.h"

#include <algorithm>
#include <deque>

#include "formats/elf/dynamic_symbols.h"
#include "formats/elf/search_paths.h"

namespace pack::inline formats {
namespace {

// musl's loader is its whole C library, and answers to all these names.
bool is_part_of_musl(std::string_view name) {
  return std::ranges::any_of(
      std::initializer_list<const char*>{"libc.", "libpthread.", "librt.", "libm.", "libdl.",
                                         "libutil.", "libxnet."},
      [&](const char* prefix) { return name.starts_with(prefix); });
}

}  // namespace

// The start of one program.
class Loader::Process {
 public:
  // The processor suits the tuned folders up to `level`. Those that it meets go into `levels`.
  Process(Loader& loader, const ImagePath& path, const ElfFile& program, std::string level,
          std::set<std::string>& levels)
      : loader_(loader),
        program_(program),
        musl_(musl_loader_of(program)),
        level_(std::move(level)),
        levels_(levels) {
    objects_.push_back({path, path.parent().str(), &program, nullptr, {}, false});
  }

  LoadResult start() && {
    if (!load_interpreter()) return std::move(result_);
    if (!musl_) preload();
    // Breadth first, as the loader does; the list grows while it is walked.
    size_t done = 0;
    const auto load_needs = [&] {
      for (; done < objects_.size(); ++done) {
        const Object& object = objects_[done];
        for (const std::string& name : object.elf->linkage().needed) {
          if (auto missing = load_library(object, name, object.is_optional)) {
            result_.missing.push_back(std::move(*missing));
          }
        }
      }
    };
    load_needs();
    for (size_t i = 0; i < objects_.size(); ++i) {  // NOLINT(modernize-loop-convert)
      for (const DlopenNeed& need : objects_[i].elf->linkage().dlopen)
        open_later(objects_[i], need);
      load_needs();
    }
    if (!musl_) check_versions();
    if (program_.is_program() && result_.errors.empty()) check_symbols();
    return std::move(result_);
  }

 private:
  struct Object {
    ImagePath path;
    // The directory that it was opened from, which is its $ORIGIN.
    std::string origin;
    const ElfFile* elf;
    const Object* loaded_by;
    Strings names;
    bool is_optional;
  };

  bool supply(const MissingFile& missing) const {
    return loader_.supplier_ && loader_.supplier_(missing);
  }

  // glibc passes over a file of another architecture. Any other that is no library ends the search.
  const Object* try_open(const std::string& path, const Object& by, bool is_optional) {
    const Walk at = loader_.image_.walk(path);
    const ElfFile* elf = at.found() ? loader_.elf_at(at.path) : nullptr;
    const bool is_foreign = elf != nullptr && !elf->same_machine(program_);
    if (elf == nullptr || is_foreign || !elf->is_loadable()) {
      if (at.found(EntryType::file) && !is_optional && (musl_ || !is_foreign)) {
        add_once(result_.errors, fmt::format("the loader stops at {}, which is no library for {}",
                                             at.path.str(), by.path.str()));
      }
      return nullptr;
    }
    const auto known = std::ranges::find(objects_, elf, &Object::elf);
    if (known != objects_.end()) return &*known;
    if (elf->is_truncated()) result_.errors.push_back(at.path.str() + " is cut short");
    result_.loaded.insert(at.path);
    objects_.push_back(
        {at.path, path.substr(0, path.rfind('/')), elf, &by, {elf->linkage().soname}, is_optional});
    return &objects_.back();
  }

  bool load_interpreter() {
    const std::string& name = program_.linkage().interpreter;
    const Object& main = objects_.front();
    const Object* interpreter = nullptr;
    if (!name.empty()) {
      const MissingFile missing{name, main.path, &program_, {}, true};
      interpreter = try_open(name, main, false);
      if (interpreter == nullptr && supply(missing)) interpreter = try_open(name, main, false);
      if (interpreter == nullptr) {
        result_.missing.push_back(missing);
        return false;
      }
      if (!loader_.image_.load(interpreter->path).is_executable()) {
        result_.errors.push_back(fmt::format("the interpreter {} is not executable", name));
      }
    }
    const ElfFile* elf = interpreter != nullptr ? interpreter->elf : nullptr;
    default_dirs_ = musl_ ? musl_dirs(loader_.image_, *musl_) : glibc_default_dirs(elf, program_);
    return true;
  }

  // One that is not there is passed over, with a message.
  void preload() {
    const Bytes list = loader_.image_.read("/etc/ld.so.preload").value_or(Bytes());
    for (const std::string_view line : split(list.view(), '\n')) {
      for (const std::string& name : words(replace_all(line.substr(0, line.find('#')), ":", " "))) {
        if (auto missing = load_library(objects_.front(), name, true))
          result_.missing.push_back(std::move(*missing));
      }
    }
  }

  const Object* open_in(const std::string& directory, const Object& by, const MissingFile& wanted) {
    const std::string tuned = directory + "/" + kTunedFolder;
    const bool is_tuned_for =
        !musl_ && program_.arch() == Arch::x86_64 && loader_.image_.walk(tuned).found();
    for (const char* level : {"x86-64-v4", "x86-64-v3", "x86-64-v2"}) {
      const std::string path = fmt::format("{}/{}/{}", tuned, level, wanted.name);
      if (!is_tuned_for || !loader_.image_.walk(path).found()) continue;
      levels_.insert(level);
      if (const Object* found = level <= level_ ? try_open(path, by, wanted.is_optional) : nullptr)
        return found;
    }
    return try_open(directory + "/" + wanted.name, by, wanted.is_optional);
  }

  void add_dirs(std::vector<SearchDir>& dirs, const Object& owner, const Strings& listed) const {
    // musl drops the whole list for a variable that it does not know.
    const auto has_other_variable = [](const std::string& raw) {
      return contains(replace_all(replace_all(raw, "${ORIGIN}", ""), "$ORIGIN", ""), "$");
    };
    if (musl_ && std::ranges::any_of(listed, has_other_variable)) return;
    for (const std::string& raw : listed) {
      std::string text = raw;
      const std::string lib = default_dirs_.empty() ? "lib" : default_dirs_[0].substr(1);
      for (const auto& [name, value] : {std::pair<std::string, std::string>{"ORIGIN", "$ORIGIN"},
                                        {"LIB", lib},
                                        {"PLATFORM", program_.machine_name()}}) {
        text = replace_all(replace_all(text, "${" + name + "}", value), "$" + name, value);
      }
      SearchDir dir{replace_all(text, "$ORIGIN", owner.origin)};
      if (text.starts_with("$ORIGIN")) {
        dir.relative_to = owner.path;
        dir.suffix = text.substr(std::string_view("$ORIGIN").size());
      }
      // A relative directory depends on where the program is started.
      if (text.starts_with('/') || dir.relative_to) dirs.push_back(std::move(dir));
    }
  }

  // glibc: RPATH is inherited from whatever loaded an object, RUNPATH is not, and an object with
  // a RUNPATH uses no RPATH at all. musl: both are inherited.
  std::vector<SearchDir> search_dirs(const Object& object) const {
    std::vector<SearchDir> dirs;
    const Linkage& own = object.elf->linkage();
    for (const Object* up = &object; up != nullptr; up = up->loaded_by) {
      const Linkage& linkage = up->elf->linkage();
      if (!linkage.runpath.empty()) {
        if (musl_ || up == &object) add_dirs(dirs, *up, linkage.runpath);
      } else if (musl_ || own.runpath.empty()) {
        add_dirs(dirs, *up, linkage.rpath);
      }
    }
    if (musl_ || !own.skips_default_dirs) {
      for (const std::string& dir : default_dirs_) dirs.push_back({dir, std::nullopt, "", true});
    }
    return dirs;
  }

  const Object* search(const Object& by, const MissingFile& wanted) {
    if (contains(wanted.name, "/")) return try_open(wanted.name, by, wanted.is_optional);
    bool cache_tried = musl_.has_value();
    for (const SearchDir& dir : wanted.dirs) {
      if (dir.is_default && !std::exchange(cache_tried, true)) {
        for (auto [it, last] = loader_.ld_cache_.equal_range(wanted.name); it != last; ++it) {
          const std::string folder = it->second.substr(0, it->second.rfind('/'));
          const Object* found = it->second.ends_with("/" + wanted.name)
                                    ? open_in(folder, by, wanted)
                                    : try_open(it->second, by, wanted.is_optional);
          if (found != nullptr) return found;
        }
      }
      if (const Object* found = open_in(dir.path, by, wanted)) {
        const bool is_default_too = has(default_dirs_, loader_.image_.walk(dir.path).path.str());
        if (dir.relative_to == objects_.front().path && !is_default_too) result_.needs_proc = true;
        if (dir.relative_to) result_.found_by_origin.push_back({wanted.name, dir, found->path});
        return found;
      }
    }
    return nullptr;
  }

  const Object* already_loaded(const std::string& name) const {
    const auto it =
        std::ranges::find_if(objects_, [&](const Object& o) { return has(o.names, name); });
    return it == objects_.end() ? nullptr : &*it;
  }

  std::optional<MissingFile> load_library(const Object& by, const std::string& name,
                                          bool is_optional, bool is_supplied = true) {
    if ((musl_ && is_part_of_musl(name)) || already_loaded(name) != nullptr) return std::nullopt;
    MissingFile wanted{name, by.path, &program_, search_dirs(by), false, is_optional};
    // glibc expands $ORIGIN and its kin in the name of a library too.
    if (const size_t slash = name.rfind('/');
        !musl_ && slash != std::string::npos && name.find('$') < slash) {
      wanted.name = name.substr(slash + 1);
      wanted.dirs.clear();
      add_dirs(wanted.dirs, by, {name.substr(0, slash)});
    }
    const Object* found = search(by, wanted);
    if (found == nullptr && is_supplied && supply(wanted)) found = search(by, wanted);
    if (found == nullptr) return wanted;
    std::ranges::find(objects_, found->elf, &Object::elf)->names.push_back(name);
    return std::nullopt;
  }

  void open_later(const Object& by, const DlopenNeed& need) {
    const bool is_optional = by.is_optional || need.priority != DlopenNeed::Priority::required;
    std::optional<MissingFile> first_missing;
    for (const std::string& name : need.sonames) {
      auto missing =
          load_library(by, name, is_optional, need.priority != DlopenNeed::Priority::suggested);
      if (!missing) return;
      if (!first_missing) first_missing = std::move(missing);
    }
    if (first_missing) result_.missing.push_back(std::move(*first_missing));
  }

  void check_versions() {
    for (const Object& object : objects_) {
      for (const auto& [name, version] : object.elf->linkage().versions_needed) {
        const Object* library = already_loaded(name);
        if (library == nullptr || object.is_optional) continue;
        // The loader only warns about a library that has no versions at all.
        const Strings& defined = library->elf->linkage().versions_defined;
        if (defined.empty() || has(defined, version)) continue;
        result_.errors.push_back(fmt::format("{} needs version {} of {}, which {} lacks",
                                             object.path.str(), version, name,
                                             library->path.str()));
      }
    }
  }

  // A function that is bound lazily stops the program only when it is called, but then it does.
  void check_symbols() {
    if (!std::ranges::all_of(result_.missing, &MissingFile::is_optional)) return;
    std::vector<std::shared_ptr<const DynamicSymbols>> tables;
    std::set<const ElfFile*> present;
    for (const Object& object : objects_) {
      tables.push_back(DynamicSymbols::of(*object.elf));
      if (!tables.back()->is_known) return;
      present.insert(object.elf);
    }
    for (size_t i = 0; i < objects_.size(); ++i) {
      const auto known = loader_.providers_.find(objects_[i].elf);
      if (objects_[i].is_optional ||
          (known != loader_.providers_.end() && std::ranges::includes(present, known->second)))
        continue;
      std::set<const ElfFile*> providers;
      Strings undefined;
      for (const auto& needed : tables[i]->needed) {
        const std::string version(musl_ ? "" : needed.second);
        const auto table = std::ranges::find_if(
            tables, [&](const auto& one) { return one->defines(needed.first, version); });
        if (table == tables.end()) {
          undefined.push_back(std::string(needed.first) + (version.empty() ? "" : "@") + version);
        } else {
          providers.insert(objects_[static_cast<size_t>(table - tables.begin())].elf);
        }
      }
      if (undefined.empty()) {
        loader_.providers_[objects_[i].elf] = std::move(providers);
        continue;
      }
      result_.errors.push_back(
          fmt::format("{} needs the symbol {}, which no library that it gets defines",
                      objects_[i].path.str(), join_some(undefined, 3)));
    }
  }

  Loader& loader_;
  const ElfFile& program_;
  std::optional<std::string> musl_;
  std::string level_;
  std::set<std::string>& levels_;
  Strings default_dirs_;
  std::deque<Object> objects_;
  LoadResult result_;
};

Loader::Loader(const FileSystem& image, Supplier supplier)
    : image_(image), supplier_(std::move(supplier)), ld_cache_(read_ld_cache(image)) {}

const ElfFile* Loader::elf_at(const ImagePath& path) {
  const auto [it, is_new] = files_.try_emplace(path);
  std::optional<ElfFile>& file = it->second;
  if (is_new) file = ElfFile::open(image_.load(path).data);
  return file ? &*file : nullptr;
}

LoadResult Loader::load(const ImagePath& path) {
  const ElfFile* program = elf_at(path);
  if (program == nullptr || program->is_static()) return {};
  std::set<std::string> levels;
  LoadResult all = Process(*this, path, *program, "", levels).start();
  // The set may grow while it is walked.
  for (const std::string& level : levels) {
    LoadResult tuned = Process(*this, path, *program, level, levels).start();
    all.loaded.merge(tuned.loaded);
    for (const std::string& error : tuned.errors) add_once(all.errors, error);
    for (const MissingFile& missing : tuned.missing) {
      if (std::ranges::find(all.missing, missing) == all.missing.end())
        all.missing.push_back(missing);
    }
  }
  return all;
}

}  // namespace pack::inline formats
