#include "formats/image/layering.h"

#include <algorithm>

namespace pack::inline formats {
namespace {

bool leads_to_directory(const Tree& tree, const ImagePath& path) {
  const Walk at = tree.walk(path.str());
  return at.found() ? at.type == EntryType::dir
                    : at.end == Walk::End::absent || at.end == Walk::End::missing_parent;
}

void inherit_history(Entry& entry, const Entry& old) {
  std::vector<Origin> history = old.replaced;
  const bool merged = old.is_dir() && entry.is_dir();
  if (!merged && old.origin != entry.origin) history.push_back(old.origin);
  history.insert(history.end(), entry.replaced.begin(), entry.replaced.end());
  entry.replaced = std::move(history);
}

}  // namespace

ImagePath ensure_directory(Tree& tree, std::string_view path, const Origin& origin) {
  for (;;) {
    const Walk at = tree.walk(path);
    if (at.found(EntryType::dir)) return at.path;
    if (at.end != Walk::End::absent && at.end != Walk::End::missing_parent) {
      const Entry* blocker = tree.find(at.path);
      const bool traceable = blocker != nullptr && !blocker->origin.file.empty();
      fail("path-clash",
           "cannot put anything under {}: {}{}\n  remove that entry first, or use another path",
           path, at.obstacle(), traceable ? ", from " + blocker->origin.str() : "");
    }
    Entry parent = Entry::dir(0755, origin);
    parent.reason = kImpliedParent;
    tree.set(at.path, std::move(parent));
  }
}

ImagePath lay(Tree& tree, const ImagePath& path, Entry entry) {
  if (path.is_root()) {
    if (!entry.is_dir()) {
      fail("path-clash", "/ can only be a directory\n  give the {} a name", to_string(entry.type));
    }
    return path;
  }
  if (entry.is_symlink() &&
      (entry.target.empty() || entry.target.size() > ImagePath::kLongestPath)) {
    fail("bad-path", "the target of the symlink {} must have 1 to {} bytes", path.str(),
         ImagePath::kLongestPath);
  }
  const Entry* parent = tree.find(path.parent());
  ImagePath place = parent != nullptr && parent->is_dir()
                        ? path
                        : ensure_directory(tree, path.parent().str(), entry.origin) / path.name();
  Entry* old = tree.find(place);
  if (old == nullptr) {
    tree.set(place, std::move(entry));
    return place;
  }
  if (entry.is_dir() && entry.reason == kImpliedParent && old->is_dir()) return place;
  if (entry.is_dir() && old->is_symlink() && leads_to_directory(tree, place)) {
    const ImagePath target = ensure_directory(tree, place.str(), entry.origin);
    return lay(tree, target, std::move(entry));
  }

  inherit_history(entry, *old);
  if (entry.is_dir() || !tree.has_children(place)) {
    *old = std::move(entry);
    return place;
  }
  const Tree contents = entry.is_symlink() ? tree.subtree(place) : Tree();
  tree.erase(place);
  tree.set(place, entry);
  if (entry.is_symlink()) lay_tree(tree, place, contents, entry.origin);
  return place;
}

void lay_tree(Tree& tree, const ImagePath& directory, const Tree& layer, const Origin& origin) {
  ensure_directory(tree, directory.str(), origin);
  // The same layer may be laid twice, and its copies are separate files.
  std::map<uint64_t, uint64_t> groups;
  for (const auto& [path, source] : layer) {
    Entry entry = source;
    if (entry.origin.file.empty()) entry.origin = origin;
    if (entry.link_group != 0)
      entry.link_group = groups.try_emplace(entry.link_group, new_link_group()).first->second;
    lay(tree, directory / path.str(), std::move(entry));
  }
}

size_t remove_matching(Tree& tree, const ImagePath& pattern) {
  // Symlinks are followed up to the first wildcard, as a shell would.
  const std::string& text = pattern.str();
  const size_t cut = text.rfind('/', std::min(text.find_first_of("*?["), text.size() - 1));
  const Walk base = tree.walk(text.substr(0, cut));
  const ImagePath real_pattern = base.found() ? base.path / text.substr(cut) : pattern;

  std::vector<ImagePath> matches;
  if (text.find_first_of("*?[\\") == std::string::npos) {
    if (tree.find(real_pattern) != nullptr) matches.push_back(real_pattern);
  } else {
    for (auto [it, last] = tree.below(base.found() ? base.path : ImagePath()); it != last; ++it) {
      if (it->first.matches(real_pattern)) matches.push_back(it->first);
    }
  }
  for (const ImagePath& path : matches) tree.erase(path);
  return matches.size();
}

}  // namespace pack::inline formats
