#include "formats/kernel/package_layout.h"

#include <fnmatch.h>

#include "formats/archive/tarball.h"

namespace pack::inline formats {

Strings image_places(Arch arch) {
  const std::string_view tree = arch == Arch::x86_64 ? "x86" : names_of(arch).kernel;
  return {"boot/vmlinuz-*",
          "boot/vmlinux-*",
          "boot/Image-*",
          "usr/lib/modules/*/vmlinuz",
          "lib/modules/*/vmlinuz",
          fmt::format("arch/{}/boot/{}", tree, arch == Arch::x86_64 ? "bzImage" : "Image"),
          "boot/vmlinuz",
          "boot/bzImage",
          "boot/Image",
          "bzImage",
          "Image",
          "Image.gz",
          "vmlinuz",
          "vmlinuz-*",
          "vmlinux"};
}

Strings config_places() {
  return {"boot/config-*",
          "usr/lib/modules/*/config",
          "lib/modules/*/config",
          ".config",
          "kernel_config",
          "boot/config",
          "config",
          "config-*"};
}

Strings debug_places() {
  return {"vmlinux.dbg",
          "vmlinux.debug",
          "vmlinux",
          "usr/lib/debug/boot/vmlinux-*",
          "usr/lib/debug/lib/modules/*/vmlinux",
          "boot/vmlinux-*",
          "System.map",
          "boot/System.map-*",
          "usr/lib/debug/boot/System.map-*",
          "usr/lib/debug/lib/modules/*/System.map",
          "usr/lib/modules/*/System.map",
          "lib/modules/*/System.map",
          "boot/System.map",
          "System.map-*"};
}

Strings module_places() {
  return {"lib/modules/*", "usr/lib/modules/*", "modules/lib/modules/*", "modules"};
}

std::vector<ImagePath> matches_of(const FileSystem& root, const std::string& pattern,
                                  EntryType type) {
  Strings candidates{pattern};
  if (const size_t star = pattern.find('*'); star != std::string::npos) {
    const size_t start = pattern.rfind('/', star) + 1;
    const size_t end = std::min(pattern.find('/', star), pattern.size());
    candidates.clear();
    for (const std::string& name : root.list(pattern.substr(0, start))) {
      if (fnmatch(pattern.substr(start, end - start).c_str(), name.c_str(), 0) == 0) {
        candidates.push_back(pattern.substr(0, start) + name + pattern.substr(end));
      }
    }
  }
  std::vector<ImagePath> found;
  for (const std::string& candidate : candidates) {
    if (const Walk at = root.walk(candidate); at.found(type)) {
      found.push_back(at.path);
    }
  }
  return found;
}

ImagePath top_of(const FileSystem& root) {
  return top_of(root, {"boot", "lib", "usr", "arch", "modules"});
}

}  // namespace pack::inline formats
