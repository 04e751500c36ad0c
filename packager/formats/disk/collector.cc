#include "formats/disk/collector.h"

namespace pack::inline formats {

void fail_damaged(const std::string& name, std::string_view damage) {
  fail("damaged-image", "{} is damaged: {}\n  copy or make it again", name, damage);
}

void fail_cut_short(const std::string& name, uint64_t size, uint64_t whole_size) {
  fail("damaged-image", "{} is cut short: it has {} of {} bytes\n  copy or make it again", name,
       size, whole_size);
}

ImagePath Collector::path_of(const ImagePath& directory, std::string_view name) const {
  if (name.empty() || name == "." || name == ".." ||
      name.find_first_of(std::string_view("/\0", 2)) != std::string_view::npos) {
    fail_damaged(name_, fmt::format("{} has an entry named `{}`", directory.str(), name));
  }
  ImagePath path(directory.str() + "/" + std::string(name));
  if (read_.tree.find(path) != nullptr) fail_damaged(name_, path.str() + " is there twice");
  if (read_.tree.size() >= limits_.entries) fail_too_many_entries(name_, limits_);
  return path;
}

bool Collector::add_link(const ImagePath& path, uint64_t inode) {
  const auto known = first_names_.find(inode);
  if (known == first_names_.end()) return false;
  Entry* first = known->second != nullptr ? read_.tree.find(*known->second) : nullptr;
  if (first == nullptr || first->is_dir()) {
    fail_damaged(name_, path.str() + " is a second name of a directory");
  }
  if (first->link_group == 0) first->link_group = new_link_group();
  read_.tree.set(path, *first);
  if (const auto member = read_.data_members.find(*known->second);
      member != read_.data_members.end()) {
    read_.data_members[path] = member->second;
  }
  return true;
}

void Collector::add(const ImagePath& path, uint64_t inode, Entry entry) {
  if (path.is_root()) {
    if (!entry.is_dir()) fail_damaged(name_, "its root is no directory");
    read_.tree.set_top(std::move(entry));
    first_names_[inode] = nullptr;
  } else {
    first_names_[inode] = &read_.tree.set(path, std::move(entry));
  }
}

void Collector::add_unread(const ImagePath& path, uint64_t inode, Entry entry, uint64_t size,
                           const std::function<void(Spool&)>& copy) {
  entry.unread_size = size;
  add(path, inode, std::move(entry));
  if (size == 0) return;
  const size_t member = read_.data_members[path] = members_++;
  if (!keep_(member)) return;
  const uint64_t offset = spool_offsets_[member] = spool_.size();
  if (size > limits_.unpacked - offset) {
    fail("past-limit",
         "{} unpacks to more than {}, with {}\n  if that is right, raise the limit with "
         "--max-unpacked",
         name_, human_size(limits_.unpacked), path.str());
  }
  copy(spool_);
  if (spool_.size() != offset + size) fail_damaged(name_, path.str() + " has the wrong size");
}

Initrd Collector::finish() && {
  const Bytes spooled = spool_.finish();
  // The names of a hard link share what is worked out from their bytes.
  std::map<size_t, Bytes> of_links;
  for (const auto& [path, member] : read_.data_members) {
    const auto offset = spool_offsets_.find(member);
    if (offset == spool_offsets_.end()) continue;
    Entry& entry = *read_.tree.find(path);
    entry.data = spooled.slice(offset->second, std::exchange(entry.unread_size, 0));
    if (entry.link_group != 0) entry.data = of_links.try_emplace(member, entry.data).first->second;
  }
  return std::move(read_);
}

}  // namespace pack::inline formats
