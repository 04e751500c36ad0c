// An existing image as contents, by either of the two merge rules.

#include "assemble/passes/passes.h"
#include "base/log.h"
#include "formats/disk/finished_image.h"
#include "formats/image/layering.h"
#include "formats/kernel/unified_image.h"

namespace pack::assemble {
namespace {

Tree unpack_whole(const FoundFile& file, Underneath underneath, Content::Merge merge) {
  Initrd layer = read_initrd(file.entry.data, file.name, keep_all, {}, underneath);
  // The guest is promised the tree that appending the layer gives, so none of it is stripped.
  for (const auto& [path, member] : layer.data_members) {
    layer.tree.find(path)->is_verbatim = merge == Content::Merge::kernel;
  }
  return whole_tree(std::move(layer), file.name);
}

// A layer may count on the directories of what comes before it.
void lay_over(Tree& tree, const FoundFile& file, const Content& content) {
  lay_tree(tree, ImagePath(),
           unpack_whole(file, {&tree, Underneath::Use::directories}, content.merge),
           content.origin);
}

// The tree that the kernel makes of `before` with the layer appended to it.
Tree unpacked_over(const Tree& before, const FoundFile& file, const Origin& origin) {
  Tree tree = unpack_whole(file, {&before, Underneath::Use::everything}, Content::Merge::kernel);
  std::map<uint64_t, uint64_t> groups;
  for (auto& [path, entry] : tree) {
    if (entry.link_group != 0)
      entry.link_group = groups.try_emplace(entry.link_group, new_link_group()).first->second;
    if (!entry.origin.file.empty()) continue;
    entry.origin = origin;
    const Entry* old = before.find(path);
    if (old == nullptr) continue;
    entry.reason.clear();
    entry.replaced = old->replaced;
    if (!old->is_dir() || !entry.is_dir()) entry.replaced.push_back(old->origin);
  }
  return tree;
}

// The kernel writes into a file that exists, so one name of busybox can spoil all the others.
void warn_of_changed_links(const Tree& before, const Tree& after, const Origin& origin) {
  Strings changed;
  for (const auto& [path, entry] : after) {
    const Entry* old =
        entry.link_group != 0 && entry.origin != origin ? before.find(path) : nullptr;
    if (old != nullptr && old->data != entry.data) {
      changed.push_back(path.str());
    }
  }
  if (changed.empty()) return;
  warn_at(origin, "hard-links-changed",
          "this layer overwrites a file that has hard links, so these change with it: {}\n"
          "  to replace one name alone, make it a symlink in the layer",
          join_some(changed, 3));
}

// A path that does not exist may still run on into an archive, to an initrd.
bool is_root_filesystem(fetch::Sources& sources, const Source& source) {
  return (source.kind != Source::Kind::path ||
          is_present(split_image_name(source.location).first)) &&
         sources.has_members(source);
}

}  // namespace

void add_layer(Draft& draft, const Content& content) {
  // Only an initrd has the kernel's way of merging.
  if (content.from->member.empty() && is_root_filesystem(draft.sources, *content.from)) {
    return add_tree(draft, content);
  }
  FoundFile file = draft.sources.file(*content.from);
  if (const auto unified = UnifiedKernel::read(file.entry.data, file.name)) {
    file.entry.data = unified->initrd;
  }
  if (content.merge == Content::Merge::layering) return lay_over(draft.tree, file, content);
  // Appending nothing changes nothing.
  if (file.entry.data.empty()) return;

  Tree merged = unpacked_over(draft.tree, file, content.origin);
  if (draft.finds_init_in(draft.tree) && !draft.finds_init_in(merged)) {
    Tree layered = draft.tree;
    lay_over(layered, file, content);
    if (draft.finds_init_in(layered)) {
      warn_at(content.origin, "symlink-kept",
              "a directory of this layer would replace a symlink on the path to init, so the layer "
              "follows the image's symlinks instead\n  OpenHCL's own script makes an image that "
              "cannot start from it: put its files under /usr");
      merged = std::move(layered);
    }
  }
  warn_of_changed_links(draft.tree, merged, content.origin);
  draft.tree = std::move(merged);
}

}  // namespace pack::assemble
