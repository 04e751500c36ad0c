#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/text.h"
#include "formats/elf/elf_file.h"
#include "formats/image/file_system.h"
#include "formats/kernel/kmod_files.h"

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
  // The rest of its vermagic: "SMP preempt mod_unload".
  std::string features;
  Strings depends;
  SoftDependencies soft;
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

}  // namespace pack::inline formats
