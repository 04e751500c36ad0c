#include "formats/image/tree.h"

#include "formats/image/hard_links.h"

namespace pack::inline formats {

const Entry* Tree::find(const ImagePath& path) const {
  const auto it = entries_.find(path);
  return it == entries_.end() ? nullptr : &it->second;
}

Entry* Tree::find(const ImagePath& path) {
  const auto it = entries_.find(path);
  return it == entries_.end() ? nullptr : &it->second;
}

const Entry* Tree::follow(std::string_view path) const {
  const Walk at = walk(path);
  return at.found() ? find(at.path) : nullptr;
}

std::pair<Tree::Entries::const_iterator, Tree::Entries::const_iterator> Tree::below(
    const ImagePath& path) const {
  if (path.is_root()) return {entries_.begin(), entries_.end()};
  // '0' is the character after '/'.
  ImagePath first = path;
  ImagePath past_last = path;
  first.text_ += '/';
  past_last.text_ += '0';
  return {entries_.lower_bound(first), entries_.lower_bound(past_last)};
}

bool Tree::has_children(const ImagePath& path) const {
  const auto [first, last] = below(path);
  return first != last;
}

const ImagePath& Tree::set(const ImagePath& path, Entry entry) {
  return entries_.insert_or_assign(path, std::move(entry)).first->first;
}

void Tree::erase(const ImagePath& path) {
  const auto [first, last] = below(path);
  entries_.erase(first, last);
  entries_.erase(path);
}

Tree Tree::subtree(const ImagePath& directory) const {
  Tree part;
  const size_t prefix = directory.is_root() ? 0 : directory.str().size();
  for (auto [it, last] = below(directory); it != last; ++it) {
    part.set(ImagePath(it->first.str().substr(prefix)), it->second);
  }
  return part;
}

uint64_t Tree::file_bytes(uint64_t unit) const {
  uint64_t total = 0;
  SeenFiles seen;
  for (const auto& [path, entry] : entries_) {
    if (entry.is_file() && seen.is_new(entry)) total += align_up(entry.size(), unit);
  }
  return total;
}

std::optional<FileSystem::Node> Tree::node_at(const ImagePath& path) const {
  if (path.is_root()) return Node{EntryType::dir, ""};
  const Entry* entry = find(path);
  if (entry == nullptr) return std::nullopt;
  return Node{entry->type, entry->target};
}

Strings Tree::names_in(const ImagePath& directory) const {
  Strings names;
  const size_t name_start = directory.is_root() ? 1 : directory.str().size() + 1;
  for (auto [it, last] = below(directory); it != last; ++it) {
    if (it->first.str().find('/', name_start) == std::string::npos) {
      names.push_back(it->first.name());
    }
  }
  return names;
}

Entry Tree::load(const ImagePath& path) const {
  return path.is_root() ? top_ : entries_.at(path);
}

}  // namespace pack::inline formats
