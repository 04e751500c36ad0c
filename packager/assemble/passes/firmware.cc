// The firmware that modules name, in the copies that the kernel's loader would take.

#include <fnmatch.h>

#include "assemble/passes/passes.h"
#include "base/log.h"
#include "formats/archive/decoder.h"
#include "formats/image/layering.h"
#include "formats/kernel/module_tree.h"

namespace pack::assemble {
namespace {

// The kernel tries every folder for one ending before it tries the next.
const Strings kEndings{"", ".zst", ".xz"};

Strings folders_under(const std::string& top, const std::string& release) {
  return {top + "updates/" + release + "/", top + "updates/", top + release + "/", top};
}

std::optional<Bytes> find_copy(const FileSystem& root, const Strings& folders,
                               const std::string& name) {
  for (const std::string& ending : kEndings) {
    for (const std::string& folder : folders) {
      const std::optional<Bytes> data = root.read((folder + name).append(ending));
      if (data) return ending.empty() ? *data : decompress_if_needed(*data, name);
    }
  }
  return std::nullopt;
}

// The names in `folders` that a pattern stands for. Only its last part may have wildcards.
std::set<std::string> names_like(const FileSystem& root, const Strings& folders,
                                 const std::string& pattern) {
  if (pattern.find_first_of("*?[") == std::string::npos) return {pattern};
  const std::string parent = pattern.substr(0, pattern.rfind('/') + 1);
  std::set<std::string> names;
  for (const std::string& folder : folders) {
    for (const std::string& file : root.list(folder + parent)) {
      const bool is_compressed = has(kEndings, fs::path(file).extension().native());
      const std::string name = parent + (is_compressed ? fs::path(file).stem().native() : file);
      if (fnmatch(pattern.c_str(), name.c_str(), 0) == 0) names.insert(name);
    }
  }
  return names;
}

}  // namespace

void add_firmware(Draft& draft, const Module& module, const std::string& release) {
  const Strings in_image = folders_under("/lib/firmware/", release);
  const auto image_has = [&](const std::string& name) {
    return std::ranges::any_of(in_image, [&](const std::string& folder) {
      return draft.tree.read(folder + name).has_value();
    });
  };
  Strings missing;
  for (const std::string& pattern : module.info.firmware) {
    const auto take_from = [&](const Root& root) {
      bool has_some = false;
      for (const char* top : {"/lib/firmware/", "/usr/lib/firmware/", "/"}) {
        const Strings folders = folders_under(top, release);
        for (const std::string& name : names_like(*root, folders, pattern)) {
          const std::optional<Bytes> data =
              image_has(name) ? std::nullopt : find_copy(*root, folders, name);
          if (!data) continue;
          has_some = true;
          lay(draft.tree, ImagePath("/lib/firmware") / name,
              with_reason(Entry::file(*data, 0644, module.origin),
                          "firmware of module " + module.name));
        }
      }
      return has_some;
    };
    // Each source may add to what a wildcard has found in the others.
    for (const Source& source : draft.manifest.kernel->firmware) {
      if (!image_has(pattern)) take_from(draft.sources.root(source));
    }
    if (std::ranges::any_of(names_like(draft.tree, in_image, pattern), image_has)) continue;
    if (!take_from(draft.kernel->module_root) && !draft.sysroot->search_named(take_from))
      missing.push_back(pattern);
  }
  if (missing.empty()) return;
  warn_at(module.origin, "missing-firmware",
          "module {} names firmware that was not found: {}\n  if its device needs it, add its "
          "package or directory to `kernel.firmware`",
          module.name, join_some(missing, 3));
}

}  // namespace pack::assemble
