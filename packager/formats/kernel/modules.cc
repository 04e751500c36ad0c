#include "formats/kernel/modules.h"

namespace pack::inline formats {

std::optional<ModuleInfo> ModuleInfo::read(const ElfFile& module) {
  const ElfSection* section = module.section(".modinfo");
  if (section == nullptr || module.is_truncated()) return std::nullopt;
  ModuleInfo info;
  for (const std::string_view field : split(section->data, '\0')) {
    const std::string_view key = field.substr(0, field.find('='));
    const std::string_view value = field.substr(std::min(key.size() + 1, field.size()));
    if (key == "name") info.name = normal_module_name(value);
    if (key == "vermagic") info.release = value.substr(0, value.find(' '));
    if (key == "vermagic") info.features = trim(part_of(value, value.find(' ')));
    if (key == "alias") info.aliases.push_back(normal_module_name(value));
    if (key == "firmware") info.firmware.emplace_back(value);
    if (key == "softdep") info.soft.read(words(value));
    if (key == "weakdep") info.soft.weak.push_back(normal_module_name(value));
    if (key == "depends") info.depends = words(normal_module_name(replace_all(value, ",", " ")));
  }
  return info;
}

std::optional<std::string> module_name(const ImagePath& path) {
  const std::string name = path.name();
  for (const std::string_view ending : {".ko", ".ko.xz", ".ko.zst", ".ko.gz"}) {
    if (name.ends_with(ending))
      return normal_module_name(name.substr(0, name.size() - ending.size()));
  }
  return std::nullopt;
}

std::multimap<std::string, ImagePath> packaged_module_debug_files(const FileSystem& root,
                                                                  const ImagePath& directory) {
  std::multimap<std::string, ImagePath> files;
  const Walk top = root.walk((directory / kModuleDebugFolder).str());
  if (!top.found(EntryType::dir)) return files;
  for (const ImagePath& path : root.files_under(top.path)) {
    const std::string name = path.name();
    if (name.ends_with(".ko.dbg")) {
      files.emplace(normal_module_name(name.substr(0, name.rfind(".ko.dbg"))), path);
    }
  }
  return files;
}

}  // namespace pack::inline formats
