#include "symbols/bundle/store.h"

#include "base/error.h"
#include "base/log.h"
#include "base/parallel.h"
#include "formats/archive/file_kind.h"
#include "symbols/bundle/bundle_writer.h"
#include "symbols/bundle/export.h"

namespace pack::symbols {
namespace {

struct Update {
  std::string key;
  std::vector<BundleItem> copies{};
  std::optional<BundleItem> old{};
  BundleItem item{};
  bool changed = false;
};

template <typename Load>
std::vector<Update> plan_updates(const Items& items, Load load) {
  std::map<std::string, size_t> places;
  std::vector<Update> updates;
  for (const auto& [key, item] : with_alternates(items)) {
    const auto [place, is_new] = places.emplace(key, updates.size());
    if (is_new) updates.push_back({key});
    updates[place->second].copies.push_back(item);
  }
  parallel_for(updates.size(), [&](size_t i) {
    Update& update = updates[i];
    update.old = load(update.key);
    update.item = update.old.value_or(BundleItem());
    for (const BundleItem& copy : update.copies)
      update.item = combine(update.key, update.item, copy);
  });
  return updates;
}

Stored account_of(const fs::path& path, const std::vector<Update>& updates) {
  Stored stored{path};
  for (const Update& update : updates) {
    ++(!update.old ? stored.added : update.changed ? stored.improved : stored.unchanged);
    stored.items.push_back({update.key, update.item});
  }
  return stored;
}

Stored store_in_export(const fs::path& file, const Items& items, int64_t time) {
  const fs::path folder = fs::absolute(file).parent_path();
  make_directories(folder);
  const Fd lock = lock_exclusively(folder, "changing " + file.native());
  const bool exists = is_file(file) && fs::file_size(file) > 0;
  Bundle bundle;
  if (exists) bundle.add(Bundle::open(file).sound_items());
  const FileList before = bundle.files();
  std::vector<Update> updates = plan_updates(items, [&](const std::string& key) {
    const BundleItem* item = bundle.find(key);
    return item != nullptr ? std::optional(*item) : std::nullopt;
  });
  for (Update& update : updates) {
    update.changed =
        update.old && files_of(update.key, *update.old) != files_of(update.key, update.item);
    bundle.add(update.key, update.item);
  }
  if (!exists || before != bundle.files()) export_bundle(bundle, file, time, {});
  return account_of(file, updates);
}

}  // namespace

bool is_export(const fs::path& path) {
  if (!is_file(path)) return !is_present(path) && path.native().ends_with(".tar.zst");
  const Bytes file = read_file(path);
  if (file.empty() || is_exported_bundle(file)) return true;
  fail("foreign-file",
       "{} is not a bundle that pack can change: it looks like {}\n  name a directory or a "
       ".tar.zst as the bundle; `pack symbols merge` makes one from a `perf archive`",
       path.native(), describe_contents(file.view()));
}

fs::path folder_to_change(const fs::path& path) {
  if (!is_dir(path)) return path;
  // Another pack may be making it right now, so the list is looked for last.
  Strings names = list_directory(path);
  std::erase_if(names, [](const std::string& name) {
    return has({".incoming", "lost+found"}, name);
  });
  if (const std::optional<fs::path> folder = bundle_folder(path)) return *folder;
  if (names.empty()) return path;
  fail("foreign-file",
       "{} is not a symbol bundle, and holds other things: {}\n  name a bundle, or a new directory",
       path.native(), join_some(names, 3));
}

Stored store(const fs::path& path, const Items& items, int64_t time) {
  if (is_export(path)) return store_in_export(path, items, time);
  const fs::path folder = folder_to_change(path);
  if (is_file(folder / "../build.json") && is_dir(folder / "../symbols") &&
      fs::equivalent(folder, folder / "../symbols")) {
    warn("bundle-of-build",
         "the next build into {} writes this bundle anew\n"
         "  keep what is to last in a bundle of its own",
         fs::canonical(folder).parent_path().native());
  }
  return store_in_directory(folder, items);
}

Stored store_in_directory(const fs::path& directory, const Items& items) {
  BundleWriter writer(directory);
  std::vector<Update> updates =
      plan_updates(items, [&](const std::string& key) { return writer.before().load(key); });
  parallel_for(updates.size(), [&](size_t i) {
    updates[i].changed = writer.write(updates[i].key, updates[i].item, updates[i].old);
  });
  Listing listing = writer.before().listing();
  for (const Update& update : updates) listing[update.key] = update.item;
  writer.write_listing(listing);
  return account_of(directory, updates);
}

}  // namespace pack::symbols
