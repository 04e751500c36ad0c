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
const Strings kTops{"/lib/firmware/", "/usr/lib/firmware/", "/"};

Strings folders_under(const std::string& top, const std::string& release) {
  return {top + "updates/" + release + "/", top + "updates/", top + release + "/", top};
}

using Roots = std::vector<Root>;

// As if all the roots were installed over each other, the first on top.
std::optional<Bytes> find_copy(const Roots& roots, const std::string& release,
                               const std::string& name) {
  for (const std::string& ending : kEndings) {
    for (const std::string& folder : folders_under("", release)) {
      for (const Root& root : roots) {
        for (const std::string& top : kTops) {
          const std::optional<Bytes> data = root->read(join({top, folder, name, ending}, ""));
          if (data) return ending.empty() ? *data : decompress_if_needed(*data, name);
        }
      }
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
  const Strings in_image = folders_under(kTops[0], release);
  Strings readable{""};
  for (const auto& [ending, option] :
       {std::pair(".zst", "FW_LOADER_COMPRESS_ZSTD"), {".xz", "FW_LOADER_COMPRESS_XZ"}}) {
    const std::optional<KernelConfig>& config = draft.kernel->config;
    if (!config || config->support(option) != Support::no) readable.emplace_back(ending);
  }
  const auto image_has = [&](const std::string& name) {
    for (const std::string& folder : in_image) {
      const auto is_there = [&](const std::string& ending) {
        return draft.tree.read(join({folder, name, ending}, "")).has_value();
      };
      if (std::ranges::any_of(readable, is_there)) return true;
    }
    return false;
  };
  Strings missing;
  for (const std::string& pattern : module.info.firmware) {
    const auto take_from = [&](const Roots& roots) {
      std::set<std::string> names;
      for (const Root& root : roots) {
        for (const std::string& top : kTops)
          names.merge(names_like(*root, folders_under(top, release), pattern));
      }
      for (const std::string& name : names) {
        if (const auto data = image_has(name) ? std::nullopt : find_copy(roots, release, name)) {
          lay(draft.tree, ImagePath(kTops[0]) / name,
              with_reason(Entry::file(*data, 0644, module.origin),
                          "firmware of module " + module.name));
        }
      }
      return std::ranges::any_of(names_like(draft.tree, in_image, pattern), image_has);
    };
    if (image_has(pattern)) continue;
    Roots named;
    for (const Source& source : draft.manifest.kernel->firmware)
      named.push_back(draft.sources.root(source));
    if (!take_from(named) && !take_from({draft.kernel->module_root}) &&
        !draft.sysroot->search_named([&](const Root& root) { return take_from({root}); }))
      missing.push_back(pattern);
  }
  if (missing.empty()) return;
  warn_at(module.origin, "missing-firmware",
          "module {} names firmware that was not found: {}\n  if its device needs it, add its "
          "package or directory to `kernel.firmware`",
          module.name, join_some(missing, 3));
}

}  // namespace pack::assemble
