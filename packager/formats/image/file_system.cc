#include "formats/image/file_system.h"

#include <algorithm>

namespace pack::inline formats {
namespace {

// `pending` is a stack, so the first name goes in last.
void push_names(Strings& pending, std::string_view path) {
  const std::vector<std::string_view> names = split(path, '/');
  for (size_t i = names.size(); i-- > 0;) {
    if (!names[i].empty()) pending.emplace_back(names[i]);
  }
}

}  // namespace

std::string Walk::obstacle() const {
  switch (end) {
    case End::found:
      return fmt::format("{} is a {}", path.str(), to_string(type));
    case End::absent:
    case End::missing_parent:
      return path.str() + " does not exist";
    case End::not_a_directory:
      return path.str() + " is not a directory";
    case End::too_many_links:
      return "the symlinks at " + path.str() + " form a loop, or too long a chain";
    case End::name_too_long:
      return "a name under " + path.str() + " is longer than 255 bytes";
  }
  return {};
}

Walk FileSystem::walk(std::string_view path, bool follow_last, unsigned link_depth) const {
  using End = Walk::End;
  Strings pending;
  push_names(pending, path);
  Walk at;
  unsigned links = 0;
  while (!pending.empty()) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    if (at.type != EntryType::dir) return {End::not_a_directory, at.path, at.type};
    if (name == ".") continue;
    if (name == "..") {
      at.path = at.path.parent();
      continue;
    }
    if (name.size() > ImagePath::kLongestName) return {End::name_too_long, at.path};

    ImagePath next = at.path / name;
    const std::optional<Node> node = node_at(next);
    if (!node) return {pending.empty() ? End::absent : End::missing_parent, next};
    if (node->type == EntryType::symlink && (follow_last || !pending.empty())) {
      if (++links > link_depth) return {End::too_many_links, next};
      if (node->target.starts_with('/')) at.path = ImagePath();
      push_names(pending, node->target);
    } else {
      at.path = std::move(next);
      at.type = node->type;
    }
  }
  return at;
}

std::optional<Bytes> FileSystem::read(std::string_view path) const {
  const Walk at = walk(path);
  if (!at.found(EntryType::file)) return std::nullopt;
  return load(at.path).data;
}

Strings FileSystem::list(std::string_view path) const {
  const Walk at = walk(path);
  return at.found(EntryType::dir) ? names_in(at.path) : Strings();
}

std::vector<ImagePath> FileSystem::files_under(const ImagePath& path,
                                               std::string_view skipped) const {
  const EntryType type = node_at(path).value_or(Node{EntryType::fifo, ""}).type;
  if (type == EntryType::file) return {path};
  std::vector<ImagePath> files;
  for (const std::string& name : type == EntryType::dir ? names_in(path) : Strings()) {
    if (name != skipped) std::ranges::move(files_under(path / name, skipped), back_inserter(files));
  }
  return files;
}

}  // namespace pack::inline formats
