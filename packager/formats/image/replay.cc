#include "formats/image/replay.h"

#include <sys/stat.h>

#include <algorithm>

namespace pack::inline formats {
namespace {

constexpr const char* kLinkFailure =
    "it is a hard link, and its first name or its own directory is not there";

Replay::Obstacle obstacle_at(const Walk& at) {
  return {at.obstacle(), at.end == Walk::End::absent || at.end == Walk::End::missing_parent};
}

}  // namespace

Replay::Replay(unsigned link_depth, Underneath underneath)
    : link_depth_(link_depth), underneath_(underneath) {
  const Entry console{.type = EntryType::character,
                      .mode = 0600,
                      .major = 5,
                      .minor = 1,
                      .origin = kBuiltIntoKernel};
  create(ImagePath("/dev"), Entry::dir(0755, kBuiltIntoKernel));
  create(ImagePath("/dev/console"), console);
  create(ImagePath("/root"), Entry::dir(0700, kBuiltIntoKernel));
  if (underneath.tree == nullptr) return;
  if (underneath.use == Underneath::Use::everything) {
    start_from(*underneath.tree);
  } else {
    borrow_directories(*underneath.tree);
  }
}

void Replay::start_from(const Tree& underneath) {
  std::map<uint64_t, uint64_t> inode_of_group;
  for (const auto& [path, entry] : underneath) {
    if (!entry.is_dir()) tree_.erase(path);
    if (const auto known = inode_of_group.find(entry.link_group); known != inode_of_group.end()) {
      Entry link = entry;
      link.link_group = known->second;
      ++inodes_[known->second].names;
      tree_.set(path, std::move(link));
      continue;
    }
    if (entry.link_group != 0) inode_of_group[entry.link_group] = inodes_.size();
    create(path, entry);
  }
}

bool Replay::holds_only_borrowed(const ImagePath& directory) const {
  if (underneath_.tree == nullptr || underneath_.use != Underneath::Use::directories ||
      directory.is_root() || !underneath_.tree->has_children(directory)) {
    return false;
  }
  return std::ranges::all_of(tree_.subtree(directory), [](const auto& item) {
    return item.second.is_dir() && item.second.origin == kBuiltIntoKernel;
  });
}

void Replay::borrow_directories(const Tree& underneath) {
  for (const auto& [path, entry] : underneath) {
    const Walk at = underneath.walk(path.str());
    if (tree_.find(path) == nullptr && at.found(EntryType::dir)) {
      create(path, Entry::dir(entry.mode, kBuiltIntoKernel));
    }
  }
}

// A trailing slash makes the kernel follow a last symlink, and insist on a directory.
Walk Replay::locate(const std::string& name, bool follow_last) const {
  return tree_.walk(name.ends_with('/') ? name + "." : name, follow_last, link_depth_);
}

// Where an entry of this name would be made: `absent` if that place is free.
Walk Replay::place_for(const std::string& name, EntryType type) const {
  Walk at = tree_.walk(name, false, link_depth_);
  if (at.end == Walk::End::absent && name.ends_with('/') && type != EntryType::dir) {
    at.end = Walk::End::not_a_directory;
  }
  return at;
}

// What is in the way goes, unless it has the wanted type or is a directory with contents.
void Replay::clear_unless(const std::string& name, std::optional<EntryType> type) {
  // A last name of `.` or `..`, or a trailing slash after a symlink, cannot be removed.
  const std::string_view bare = std::string_view(name).substr(0, name.find_last_not_of('/') + 1);
  const std::string_view last = bare.substr(bare.rfind('/') + 1);
  const Walk at = tree_.walk(name, false, link_depth_);
  if (!at.found() || at.type == type || last == "." || last == "..") return;
  if (name.ends_with('/') && at.type != EntryType::dir) return;
  if (at.path.is_root() || tree_.has_children(at.path)) return;
  --inodes_[tree_.find(at.path)->link_group].names;
  tree_.erase(at.path);
}

void Replay::create(const ImagePath& path, Entry entry) {
  entry.link_group = inodes_.size();
  inodes_.push_back({entry.mode, entry.uid, entry.gid, entry.modified});
  tree_.set(path, std::move(entry));
}

void Replay::set_attributes(const Walk& at, const Member& member) {
  Entry* entry = at.found() ? tree_.find(at.path) : nullptr;
  if (entry == nullptr) return;
  entry->origin = {};
  Inode& inode = inodes_[entry->link_group];
  inode.modified = {member.modified};
  // chown takes -1 for "leave it".
  if (member.uid != UINT32_MAX) inode.uid = member.uid;
  if (member.gid != UINT32_MAX) inode.gid = member.gid;
  if (!S_ISLNK(member.mode)) {
    inode.mode = member.mode & 07777;
  } else if (!entry->is_dir()) {
    inode.mode &= (inode.mode & S_IXGRP) != 0 ? ~06000U : ~04000U;
  }
}

Replay::Linked Replay::link_to_first_name(const Member& member, EntryType type) {
  if (member.links < 2) return Linked::no;
  const auto [first, is_new] = first_names_.try_emplace({member.identity, type}, member.name);
  if (is_new) return Linked::no;

  clear_unless(member.name, std::nullopt);
  const Walk from = locate(first->second, false);
  const Walk to = place_for(member.name, type);
  if (!from.found() || from.type == EntryType::dir || to.end != Walk::End::absent) {
    return Linked::failed;
  }
  const Entry entry = tree_.load(from.path);
  ++inodes_[entry.link_group].names;
  tree_.set(to.path, entry);
  return Linked::yes;
}

std::optional<Replay::Obstacle> Replay::apply_file(const Member& member, size_t number) {
  const Linked linked = link_to_first_name(member, EntryType::file);
  if (linked == Linked::failed) return Obstacle{kLinkFailure};

  Walk at = locate(member.name, true);
  if (at.end == Walk::End::absent) {
    create(at.path, Entry::file({}));
    at = {Walk::End::found, at.path, EntryType::file};
  }
  if (!at.found(EntryType::file)) return obstacle_at(at);
  set_attributes(at, member);
  // The file is opened, not replaced, so all its other names change with it.
  Inode& inode = inodes_[tree_.find(at.path)->link_group];
  inode.is_written = inode.is_written || member.size > 0 || linked == Linked::no;
  if (member.size > 0) {
    inode.data_member = number;
  } else if (linked == Linked::no) {
    inode.data_member.reset();
  }
  return std::nullopt;
}

std::optional<Replay::Obstacle> Replay::apply_symlink(const Member& member) {
  clear_unless(member.name, std::nullopt);
  Walk at = place_for(member.name, EntryType::symlink);
  if (at.found() && holds_only_borrowed(at.path)) {
    tree_.erase(at.path);
    at = place_for(member.name, EntryType::symlink);
  }
  std::optional<Obstacle> obstacle;
  if (at.end != Walk::End::absent) {
    obstacle = obstacle_at(at);
  } else if (member.target.size() > ImagePath::kLongestPath) {
    obstacle = Obstacle{"its target is too long"};
  } else {
    create(at.path, Entry::symlink(member.target));
  }
  set_attributes(locate(member.name, false), member);
  return obstacle;
}

std::optional<Replay::Obstacle> Replay::apply_node(const Member& member, EntryType type) {
  if (type != EntryType::dir) {
    const Linked linked = link_to_first_name(member, type);
    if (linked == Linked::failed) return Obstacle{kLinkFailure};
    if (linked == Linked::yes) return std::nullopt;
  }
  Entry entry{.type = type, .mode = 0755};
  if (entry.is_device()) {
    // The kernel has 12 bits for the major number and 20 for the minor.
    const uint32_t device = member.major << 20 | member.minor;
    entry.major = device >> 20;
    entry.minor = device & 0xFFFFF;
  }
  if (const Walk place = place_for(member.name, type); place.end == Walk::End::absent) {
    create(place.path, entry);
  }
  const Walk at = locate(member.name, true);
  set_attributes(at, member);
  if (!at.found(type)) return obstacle_at(at);
  const Entry* there = tree_.find(at.path);
  if (there != nullptr && (there->major != entry.major || there->minor != entry.minor)) {
    return Obstacle{
        fmt::format("{} is already device {},{}", at.path.str(), there->major, there->minor)};
  }
  return std::nullopt;
}

std::optional<Replay::Obstacle> Replay::apply(const Member& member, size_t number) {
  if (member.name.empty()) return Obstacle{"it has no name"};
  const std::optional<EntryType> type = type_of_mode(member.mode);
  if (type != EntryType::symlink) clear_unless(member.name, type);
  if (!type) return Obstacle{fmt::format("its mode {:o} names no type of file", member.mode)};
  std::optional<Obstacle> obstacle;
  if (type == EntryType::symlink) {
    obstacle = apply_symlink(member);
  } else {
    obstacle = type == EntryType::file ? apply_file(member, number) : apply_node(member, *type);
  }
  if (obstacle && member.name.ends_with('/') && type != EntryType::dir) {
    return Obstacle{"its name ends with a slash, but it is no directory"};
  }
  return obstacle;
}

void drop_built_in(Tree& tree) {
  std::vector<ImagePath> deepest_first;
  for (const auto& [path, entry] : tree) {
    if (entry.origin == kBuiltIntoKernel) deepest_first.push_back(path);
  }
  std::ranges::reverse(deepest_first);
  for (const ImagePath& path : deepest_first) {
    if (tree.has_children(path)) {
      tree.find(path)->origin = {};
      tree.find(path)->reason = kImpliedParent;
    } else {
      tree.erase(path);
    }
  }
}

Replay::Result Replay::finish() && {
  Result result{std::move(tree_), {}};
  for (auto& [path, entry] : result.tree) {
    const Inode& inode = inodes_[entry.link_group];
    entry.mode = inode.mode;
    entry.uid = inode.uid;
    entry.gid = inode.gid;
    entry.modified = inode.modified;
    if (inode.is_written) {
      entry.data = {};
      entry.identity = 0;
      // What was granted to the old contents is not for the new.
      entry.extended_attributes.reset();
    }
    entry.link_group = inode.names > 1 ? entry.link_group + 1 : 0;
    if (inode.data_member) {
      result.data_members.emplace_hint(result.data_members.end(), path, *inode.data_member);
    }
  }
  return result;
}

}  // namespace pack::inline formats
