// The passes that only `pack inject` has.

#include "assemble/passes/original.h"

#include "assemble/passes/passes.h"
#include "base/log.h"
#include "formats/elf/tree_files.h"
#include "formats/image/layering.h"
#include "formats/kernel/package_layout.h"
#include "symbols/bundle/index.h"
#include "symbols/find/debug_file.h"

namespace pack::assemble {
namespace {

constexpr const char* kSelinuxLabel = "security.selinux";

// Nothing owns this pointer.
Root image_as_root(const Draft& draft) {
  return {Root(), &draft.tree};
}

std::optional<Kernel> kernel_inside(Draft& draft, const fetch::KernelSpec& spec) {
  const verify::OpenedImage& image = draft.original->image;
  if (image.unified) {
    const auto package = std::make_shared<Tree>();
    package->set(ImagePath("vmlinuz"), Entry::file(image.unified->kernel));
    return fetch::load_kernel(spec, draft.sources, package, image.name);
  }
  if (image.igvm) {
    Kernel kernel = kernel_of(image.guests[0]->read_kernel(image.igvm->arch()));
    if (spec.config) kernel.config = fetch::load_kernel(spec, draft.sources).config;
    return kernel;
  }
  const auto is_there = [&](const std::string& place) {
    return !matches_of(draft.tree, "/" + place, EntryType::file).empty();
  };
  if (std::ranges::none_of(image_places(draft.manifest.arch), is_there)) return std::nullopt;
  try {
    Kernel kernel = fetch::load_kernel(spec, draft.sources, image_as_root(draft), image.name);
    kernel.package = kernel.module_root = nullptr;
    return kernel;
  } catch (const Error& error) {
    if (spec.config) throw;
    warn("kernel-unread", "the image's own kernel is not used: {}\n  name one with --kernel",
         error.diagnostic().cause);
    return std::nullopt;
  }
}

// Under a policy, a file with no label can be neither read nor run.
void label_like_parent(Tree& tree, const ImagePath& path, Entry& entry) {
  const std::optional<ExtendedAttributes> above = tree.load(path.parent()).extended_attributes;
  if (!above || !above->contains(kSelinuxLabel)) return;
  entry.extended_attributes = {{kSelinuxLabel, above->at(kSelinuxLabel)}};
}

}  // namespace

void put_original_underneath(Draft& draft) {
  const Tree wanted = std::exchange(draft.tree, std::move(draft.original->contents.tree));
  drop_built_in(draft.tree);
  const Origin origin{draft.sources.context().inputs.name_of(draft.original->image.name)};
  for (auto& [path, entry] : draft.tree) {
    entry.is_original = entry.is_verbatim = true;
    entry.origin = origin;
  }
  for (const auto& [path, entry] : wanted) {
    if (!draft.tree.walk(path.str(), false).found()) lay(draft.tree, path, entry);
  }
  // What an earlier run added as tools still are tools.
  const std::optional<Bytes> index = draft.tree.read(symbols::kIndexPath);
  for (const auto& file :
       (index ? symbols::DebuginfoIndex::parse(*index) : symbols::DebuginfoIndex()).files) {
    if (file.is_tool) draft.tool_files.emplace(file.path);
  }
}

void find_kernel_of_original(Draft& draft) {
  const fetch::KernelSpec spec = draft.manifest.kernel.value_or(fetch::KernelSpec());
  if (!spec.from && !spec.image) draft.kernel = kernel_inside(draft, spec);
  if (!draft.kernel && draft.manifest.kernel)
    draft.kernel = fetch::load_kernel(spec, draft.sources);
  if (!draft.kernel || draft.kernel->config || draft.kernel->release.empty()) return;
  for (const std::string& place : config_places()) {
    const std::string path = "/" + replace_all(place, "*", draft.kernel->release);
    const std::optional<Bytes> text = contains(place, "*") ? draft.tree.read(path) : std::nullopt;
    if (text)
      draft.kernel->config = KernelConfig::parse(*text, path + " in " + draft.original->image.name);
  }
}

std::vector<Root> debug_packages_of_original(Draft& draft, const std::vector<Root>& searched) {
  symbols::DebugPlaces at_hand{searched};
  at_hand.roots.push_back(image_as_root(draft));
  std::set<std::string> wanted;
  for (const auto& [path, file] : open_elf_files(draft.tree, true)) {
    if (draft.tree.find(path)->is_original && file.is_loadable() && !file.has_dwarf() &&
        !file.build_id().empty() && !symbols::find_by_build_id(file.build_id(), at_hand)) {
      wanted.insert(file.build_id());
    }
  }
  return fetch::find_debug_packages(draft.tree, wanted, draft.original->debug_packages,
                                    draft.sources);
}

void settle_additions(Draft& draft) {
  for (auto& [path, entry] : draft.tree) {
    if (entry.is_original) continue;
    label_like_parent(draft.tree, path, entry);
    const auto old = draft.displaced.find(path);
    if (old == draft.displaced.end()) continue;
    if (differences(old->second, entry).empty() ||
        (entry.is_file() && entry.data == old->second.data)) {
      entry = old->second;
    } else if (old->second.link_group != 0 || old->second.is_dir()) {
      fail(
          "path-clash",
          "{} would have to be replaced, and it is a directory or has hard links\n  remove it from "
          "the image first",
          path.str());
    }
  }
}

}  // namespace pack::assemble
