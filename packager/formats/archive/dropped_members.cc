#include "formats/archive/dropped_members.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/error.h"

namespace pack::inline formats {
namespace {

// "./a//b/" and "/a/b" are one name. `..` stays, since it may follow a symlink.
std::string plain_name(std::string_view name) {
  std::string plain;
  for (const std::string_view part : split(name, '/')) {
    if (!part.empty() && part != ".") plain.append("/").append(part);
  }
  return plain;
}

// A usr-merged layer has /lib as a symlink. Where /lib is a directory already, it stays one.
bool is_link_that_a_directory_stands_in_for(const Member& member, const Tree& tree) {
  const Walk at = tree.walk(member.name, false);
  if (!S_ISLNK(member.mode) || member.target.empty() || !at.found(EntryType::dir)) {
    return false;
  }
  const std::string start = member.target.starts_with('/') ? "" : at.path.parent().str() + "/";
  const Walk target = tree.walk(start + member.target);
  return !target.found() || target.type == EntryType::dir;
}

}  // namespace

void DroppedMembers::add(Dropped dropped) {
  waiting_.emplace(plain_name(dropped.member.name), dropped_.size());
  dropped_.push_back(std::move(dropped));
}

void DroppedMembers::note_made(const Member& member) {
  if (waiting_.empty()) return;
  const auto [first, last] = waiting_.equal_range(plain_name(member.name));
  for (auto it = first; it != last; ++it) {
    const Member& earlier = dropped_[it->second].member;
    // The other names of a hard link may have been waiting for the data that it carried.
    const bool was_shared = earlier.links > 1 && S_ISREG(earlier.mode);
    dropped_[it->second].comes_again =
        !was_shared && type_of_mode(earlier.mode) == type_of_mode(member.mode);
  }
  waiting_.erase(first, last);
}

void DroppedMembers::excuse_harmless(Initrd& initrd) const {
  for (const Dropped& dropped : dropped_) {
    const Member& member = dropped.member;
    const auto excuse = [&](const std::string& what, const std::string& why) {
      initrd.problems[dropped.problem] = UnpackProblem::of(
          UnpackProblem::Kind::ignores, dropped.place + ", the kernel skips " + what,
          "no file is lost, " + why);
    };
    const Walk at = initrd.tree.walk(member.name);
    if (dropped.comes_again) {
      excuse(member.name + ": " + dropped.obstacle, "since a later entry has the same name");
    } else if (S_ISDIR(member.mode) && at.found(EntryType::dir)) {
      excuse(fmt::format("an entry for {}: {}", at.path.str(), dropped.obstacle),
             "since that directory is there");
    } else if (is_link_that_a_directory_stands_in_for(member, initrd.tree)) {
      excuse(fmt::format("the symlink {} -> {}, and keeps the directory of that name", member.name,
                         member.target),
             fmt::format("but what is under {} cannot be reached through {}", member.target,
                         member.name));
    }
    const std::string name = plain_name(member.name);
    const auto is_plain = [](std::string_view part) {
      return part != ".." && part.size() <= ImagePath::kLongestName;
    };
    if (name.size() < ImagePath::kLongestPath && std::ranges::all_of(split(name, '/'), is_plain)) {
      initrd.problems[dropped.problem].path = ImagePath(name);
    }
  }
}

}  // namespace pack::inline formats
