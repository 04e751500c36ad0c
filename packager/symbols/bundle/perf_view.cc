#include "symbols/bundle/perf_view.h"

#include "symbols/bundle/layout.h"

namespace pack::symbols {
namespace {

// Empty unless perf is to be led to that folder for this item.
FileList kallsyms_files(const std::string& key, const BundleItem& item) {
  if (item.kind != BundleItem::Kind::kernel) return {};
  FileList files = files_of(key, item);
  std::erase_if(
      files, [&](const ListedFile& file) { return !file.path.starts_with(kallsyms_folder(key)); });
  const bool has_stand_in = !files.empty() && files.back().path.ends_with("/elf");
  return has_stand_in ? files : FileList();
}

}  // namespace

bool needs_perf_view(const Bundle& bundle, const fs::path& directory) {
  for (const auto& [key, item] : bundle.items()) {
    const FileList files = kallsyms_files(key, item);
    if (files.empty()) continue;
    const fs::path found = directory / perf_link(key) / "elf";
    if (!is_file(found) || read_file(found) != files.back().data) return true;
  }
  return false;
}

void write_perf_view(const Bundle& bundle, const fs::path& directory, const fs::path& view) {
  make_directories(view);
  const Fd lock = lock_exclusively(view, "changing " + view.native());
  for (const auto& [key, item] : bundle.items()) {
    if (!is_build_id(key)) continue;
    const FileList files = kallsyms_files(key, item);
    if (!files.empty()) make_directories(view / kallsyms_folder(key));
    for (const ListedFile& file : files) replace_file(view / file.path, file.data.view());
    const fs::path target =
        files.empty() ? directory / perf_link(key) : view / kallsyms_folder(key);
    if (is_present(target)) make_symlink(view / perf_link(key), target);
  }
}

}  // namespace pack::symbols
