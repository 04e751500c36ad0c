#pragma once

#include <map>
#include <string>
#include <vector>

#include "formats/image/file_system.h"

// The files by which depmod, modprobe and an init choose modules. Names have underscores.

namespace pack::inline formats {

// Dashes and underscores are alike, except inside the brackets of a pattern.
std::string normal_module_name(std::string_view name);

// The words of each line of the .conf files in a folder such as "modprobe.d". Of files with one
// name, that in /etc hides the others, and they are read in the order of their names.
std::vector<Strings> read_config_folder(const FileSystem& root, const std::string& folder);

struct SoftDependencies {
  // Names or aliases of modules that it works better with, loaded before or after it.
  Strings before;
  Strings after;
  // It may ask for these itself.
  Strings weak;

  // "pre: a b post: c"
  void read(const Strings& words);
};

// A root's modprobe.d.
struct ModprobeRules {
  static ModprobeRules read(const FileSystem& root);

  // With those that an `install` line makes modprobe pass over.
  Strings blacklist;
  // A pattern, and the module that answers to it.
  std::vector<std::pair<std::string, std::string>> aliases;
  // By pattern. Of the `softdep` lines, the first that matches a module counts.
  std::vector<std::pair<std::string, SoftDependencies>> soft;
  std::vector<std::pair<std::string, std::string>> weak;
};

// modules.dep: by name, each module's path below the index, and the modules that it needs.
struct IndexedModule {
  std::string path;
  Strings needs;
};
std::map<std::string, IndexedModule> parse_module_index(std::string_view text);

// depmod's preference among modules of one name, by a root's depmod.d.
class DepmodOrder {
 public:
  DepmodOrder(const FileSystem& root, const std::string& release);
  // The lowest wins. `path` is below the module directory.
  size_t rank(const std::string& name, const std::string& path) const;

 private:
  Strings search_;
  std::multimap<std::string, std::string> overrides_;
};

}  // namespace pack::inline formats
