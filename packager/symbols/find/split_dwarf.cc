#include "symbols/find/split_dwarf.h"

#include "base/log.h"
#include "formats/elf/split_units.h"

namespace pack::symbols {
namespace {

class SplitSearch {
 public:
  explicit SplitSearch(const std::vector<SplitUnit>& units) {
    for (const SplitUnit& unit : units) all_.insert(unit.id);
    lacking_ = all_;
  }

  bool lacks(const SplitUnit& unit) const { return lacking_.contains(unit.id); }
  const std::vector<Bytes>& files() const { return files_; }

  // Takes the file if it has units that are lacking. Returns whether it has another build's.
  bool try_file(const fetch::FoundFile& neighbour, const std::string& path) {
    const std::optional<Bytes> data = neighbour.root ? neighbour.root->read(path) : std::nullopt;
    if (!data) return false;
    const std::optional<ElfFile> file = ElfFile::open(*data);
    if (!file || file->is_truncated()) return true;
    bool is_of_use = false;
    bool has_others = false;
    for (const auto& [id, sections] : blame({path}, [&] { return units_in(*file); })) {
      is_of_use = lacking_.erase(id) > 0 || is_of_use;
      has_others = has_others || !all_.contains(id);
    }
    if (is_of_use) files_.push_back(*data);
    return has_others;
  }

 private:
  std::set<uint64_t> all_;
  std::set<uint64_t> lacking_;
  std::vector<Bytes> files_;
};

Strings places_of(const SplitUnit& unit, const fetch::FoundFile& neighbour) {
  const fs::path folder = neighbour.path.parent().str();
  return {folder / unit.comp_dir / unit.name, folder / unit.name,
          folder / fs::path(unit.name).filename()};
}

}  // namespace

std::vector<Bytes> find_split_files(const ElfFile& dwarf,
                                    const std::vector<fetch::FoundFile>& neighbours) {
  const std::vector<SplitUnit> units =
      blame({neighbours[0].name}, [&] { return split_units(dwarf); });
  if (units.empty()) return {};
  SplitSearch search(units);
  std::string stale_package;
  for (const fetch::FoundFile& neighbour : neighbours) {
    const std::string path = neighbour.path.str() + ".dwp";
    if (search.files().empty() && search.try_file(neighbour, path)) stale_package = path;
  }
  Strings missing;
  for (const SplitUnit& unit : units) {
    std::string stale = stale_package;
    for (const fetch::FoundFile& neighbour : neighbours) {
      for (const std::string& path : places_of(unit, neighbour)) {
        if (search.lacks(unit) && search.try_file(neighbour, path)) stale = path;
      }
    }
    if (!search.lacks(unit)) continue;
    if (!stale.empty()) {
      fail("wrong-debug-file",
           "{} is not of this build of {}: it lacks the unit {} with id {:016x}\n"
           "  link the program again, and then make its .dwp again if it has one",
           stale, neighbours[0].name, unit.name, unit.id);
    }
    missing.push_back(unit.name);
  }
  if (!missing.empty()) {
    warn("missing-split-dwarf",
         "{} has split DWARF that was not found, so inlined functions will have no names: {}\n"
         "  put the .dwo files, or its .dwp, beside it",
         neighbours[0].name, join_some(missing, 3));
  }
  return search.files();
}

}  // namespace pack::symbols
