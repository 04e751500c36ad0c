#include "build/switch_over.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <ranges>

#include "base/error.h"
#include "base/text.h"

namespace pack {
namespace {

// Each side has a list of what is left to do if it is the one that stays. Its records end with a
// zero byte: first the version, then a letter and a path.
constexpr const char* kPlan = ".pack-plan";
constexpr std::string_view kPlanVersion = "version 1";
constexpr char kPutBack = 'p';
constexpr char kRemove = 'r';

bool exchange(const fs::path& a, const fs::path& b) {
  return renameat2(AT_FDCWD, a.c_str(), AT_FDCWD, b.c_str(), RENAME_EXCHANGE) == 0;
}

fs::path link_for(const fs::path& directory, const fs::path& work, const std::string& path) {
  return work.lexically_relative((directory / path).parent_path()) / "current" / path;
}

void write_plan(const fs::path& side, const std::set<std::string>& replaced,
                const Strings& unused) {
  std::string plan = std::string(kPlanVersion) + '\0';
  for (const std::string& path : replaced) plan += kPutBack + path + '\0';
  for (const std::string& path : std::views::reverse(unused)) plan += kRemove + path + '\0';
  write_file(side / kPlan, plan);
}

// A folder stays if somebody has put a file in it.
void remove_unused(const fs::path& path) {
  if (fs::is_symlink(path)) {
    unlink(path.c_str());
  } else {
    rmdir(path.c_str());
  }
}

void add_folders_and_links(const fs::path& directory, const Switch& changes) {
  for (const std::string& path : changes.new_folders) make_directories(directory / path);
  for (const ListedFile& link : changes.new_links) make_symlink(directory / link.path, link.link);
}

}  // namespace

fs::path new_side(const fs::path& work) {
  return work / "new";
}

bool switch_over(const fs::path& directory, const fs::path& work, const Switch& changes) {
  Strings added = changes.new_folders;
  for (const ListedFile& link : changes.new_links) added.push_back(link.path);
  write_plan(work / "old", changes.replaced, added);
  write_plan(new_side(work), changes.replaced, changes.leftovers);
  // The links start the wrong way round, to learn whether this filesystem can exchange names.
  if (symlink("old", (work / "next").c_str()) != 0 ||
      symlink("new", (work / "first").c_str()) != 0 || !exchange(work / "first", work / "next")) {
    if (errno == EINVAL || errno == ENOSYS || errno == EPERM || errno == EOPNOTSUPP) return false;
    fail_errno("write to", work.native());
  }
  rename_file(work / "first", work / "current");

  add_folders_and_links(directory, changes);
  for (const std::string& path : changes.replaced) {
    const bool is_new = !is_present(directory / path);
    make_symlink((is_new ? directory : work / "old") / path, link_for(directory, work, path));
    if (!is_new && !exchange(work / "old" / path, directory / path)) {
      fail_errno("replace", (directory / path).native());
    }
  }
  rename_file(work / "next", work / "current");
  settle_switch(directory, work);
  return true;
}

void settle_switch(const fs::path& directory, const fs::path& work) {
  // One by one, a folder is absent between two renames. It may hold files that are not ours.
  for (const std::string& name : is_dir(work / "old") ? list_directory(work / "old") : Strings()) {
    if (!is_present(directory / name) && is_dir(work / "old" / name) &&
        is_dir(new_side(work) / name)) {
      rename_file(new_side(work) / name, directory / name);
    }
  }
  const fs::path side = work / "current";
  if (!is_file(side / kPlan)) return;
  const Bytes plan = read_file(side / kPlan);
  const std::vector<std::string_view> records = split(plan.view(), '\0');
  if (records.empty() || records[0] != kPlanVersion) {
    fail("another version of pack was stopped while it wrote to {}\n  remove that and {}",
         directory.native(), work.native());
  }
  for (const std::string_view record : records) {
    if (!record.starts_with(kPutBack) && !record.starts_with(kRemove)) continue;
    const std::string path(record.substr(1));
    const fs::path place = directory / path;
    std::error_code ignored;
    if (record.starts_with(kRemove)) {
      remove_unused(place);
    } else if (fs::read_symlink(place, ignored) == link_for(directory, work, path) &&
               !(is_present(side / path) ? exchange(side / path, place)
                                         : unlink(place.c_str()) == 0)) {
      fail_errno("replace", place.native());
    }
  }
  unlink(side.c_str());
}

void switch_one_by_one(const fs::path& directory, const fs::path& work, const Switch& changes,
                       const std::string& last) {
  const auto move = [&](const std::string& path) {
    make_directories((work / "old" / path).parent_path());
    if (is_present(directory / path)) rename_file(directory / path, work / "old" / path);
    if (is_present(new_side(work) / path)) rename_file(new_side(work) / path, directory / path);
  };
  unlink((directory / last).c_str());
  add_folders_and_links(directory, changes);
  for (const std::string& path : changes.replaced) {
    if (path != last) move(path);
  }
  for (const std::string& path : std::views::reverse(changes.leftovers)) {
    remove_unused(directory / path);
  }
  move(last);
}

}  // namespace pack
