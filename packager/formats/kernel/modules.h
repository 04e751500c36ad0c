#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/text.h"
#include "formats/elf/elf_file.h"
#include "formats/image/file_system.h"

namespace pack::inline formats {

enum class ModuleLayout {
  depmod,   // /lib/modules/RELEASE with modules.dep and its kin.
  ordered,  // Only modules, in an order of names in which they can be loaded.
};

// What a module says of itself in .modinfo. Names have underscores for dashes.
struct ModuleInfo {
  // Empty in modules of kernels before 4.12.
  std::string name;
  std::string release;
  Strings depends;
  // Names or aliases of modules that it works better with, loaded before or after it.
  Strings soft_before;
  Strings soft_after;
  Strings aliases;
  Strings firmware;

  // Nothing if the file has no .modinfo.
  static std::optional<ModuleInfo> read(const ElfFile& module);
};

// "virtio_blk" for ".../virtio-blk.ko.xz"; nothing for a file that is no module.
std::optional<std::string> module_name(const ImagePath& path);

// Beside a package's modules, OpenHCL keeps the debug file of PATH.ko as debug-files/PATH.ko.dbg.
constexpr const char* kModuleDebugFolder = "debug-files";
// The debug files in that folder of `directory`, by the name of their module.
std::multimap<std::string, ImagePath> packaged_module_debug_files(const FileSystem& root,
                                                                  const ImagePath& directory);

struct Module {
  std::string name;
  // Under the module directory, without the compression's extension.
  std::string path;
  // Decompressed but otherwise untouched, so its signature holds.
  Bytes data;
  ModuleInfo info;
  Origin origin;
  std::string reason;
};

// The modules of one kernel.
class ModuleTree {
 public:
  ModuleTree(const FileSystem& root, const ImagePath& directory);

  // The modules that names, globs and aliases ask for, with all that those need, in an order in
  // which they can be loaded. What is built in is satisfied already.
  std::vector<Module> closure(const std::vector<Located>& requests);

 private:
  Module load(const std::string& name) const;
  // Nothing if no module, built in or not, answers to `request`.
  std::optional<Strings> lookup(const std::string& request);
  void add(const std::string& name, const Origin& origin, const std::string& reason);

  const FileSystem& root_;
  ImagePath directory_;
  std::map<std::string, ImagePath> files_;
  Strings built_in_;
  Strings built_in_aliases_;
  // The alias patterns of each module, read when the first is needed.
  std::map<std::string, Strings> aliases_;
  std::set<std::string> visited_;
  std::vector<Module> chosen_;
};

}  // namespace pack::inline formats
