#include "symbols/bundle/prune.h"

#include <ctime>

#include "base/error.h"
#include "symbols/bundle/bundle_writer.h"
#include "symbols/bundle/export.h"
#include "symbols/bundle/store.h"
#include "symbols/find/needs.h"

namespace pack::symbols {
namespace {

using Keys = std::set<std::string>;

Keys keys_to_keep(const Strings& reasons, const Bundle& bundle) {
  Keys keys;
  for (const std::string& reason : reasons) {
    if (!is_present(reason) && (is_build_id(reason) || is_content_key(reason))) {
      if (bundle.find(reason) == nullptr) {
        fail("no-such-item",
             "--keep {}: the bundle has no such build id\n  `pack symbols ls` lists them", reason);
      }
      keys.insert(reason);
    } else if (const std::optional<Bundle> other = Bundle::try_open(reason)) {
      for (const auto& [key, item] : other->items()) keys.insert(key);
    } else {
      const std::vector<SymbolNeed> needs = needs_of(Recording::open(reason));
      if (needs.empty())
        fail("no-samples",
             "--keep {}: it has no samples, so it would keep nothing\n  name another recording",
             reason);
      for (const SymbolNeed& need : needs) {
        for (const std::string& key : keys_for(need, bundle)) keys.insert(key);
        // A recording may lead to its vDSO only through its kernel.
        if (need.what == SymbolNeed::What::vdso) keys.insert(need.kernel_id);
      }
    }
  }
  return keys;
}

// What stays keeps its dwz file and its vDSO. `folder` tells the ages.
Keys survivors(const Bundle& bundle, const PruneOptions& options, const fs::path& folder) {
  const auto now = static_cast<uint64_t>(std::time(nullptr));
  const auto is_recent = [&](const std::string& key) {
    return options.older_than &&
           static_cast<uint64_t>(last_added(folder, key)) + *options.older_than > now;
  };
  const Keys named = keys_to_keep(options.keep, bundle);
  const bool keeps_all = options.keep.empty() && !options.older_than;
  Keys keys;
  for (const auto& [key, item] : bundle.items()) {
    if (!keeps_all && !named.contains(key) && !is_recent(key)) continue;
    keys.insert({key, item.vdso});
    if (const auto alternate = ElfFile::open(item.alternate)) keys.insert(alternate->build_id());
  }
  std::erase_if(keys, [&](const std::string& key) {
    const BundleItem* item = bundle.find(key);
    if (item == nullptr) return true;
    // A kernel that never had names is not lost.
    return item->holds == Holds::nothing &&
           (item->kind != BundleItem::Kind::kernel || !item->damage.empty());
  });
  return keys;
}

Pruned account_of(const Bundle& bundle, const Keys& kept) {
  Pruned pruned{{}, kept.size()};
  for (const auto& [key, item] : bundle.items()) {
    if (!kept.contains(key)) pruned.removed.push_back({key, item});
  }
  return pruned;
}

Pruned prune_export(const fs::path& file, const PruneOptions& options) {
  if (options.older_than) {
    fail("no-times", "--older-than: {} is an exported bundle, which keeps no times\n  use --keep",
         file.native());
  }
  const Fd lock = lock_exclusively(fs::absolute(file).parent_path(), "changing " + file.native());
  const Bundle bundle = Bundle::open(file);
  const Keys kept = survivors(bundle, options, {});
  Bundle rest;
  for (const std::string& key : kept) rest.add(key, *bundle.find(key));
  if (!options.dry_run) export_bundle(rest, file, options.time, {});
  return account_of(bundle, kept);
}

}  // namespace

Pruned prune(const fs::path& path, const PruneOptions& options) {
  if (is_file(path) && is_export(path)) return prune_export(path, options);
  const std::optional<fs::path> folder = is_dir(path) ? bundle_folder(path) : std::nullopt;
  std::optional<BundleWriter> writer;
  if (folder && !options.dry_run) writer.emplace(*folder);
  const Bundle bundle = Bundle::open(path);
  const Keys kept = survivors(bundle, options, folder.value_or(""));
  if (!writer) return account_of(bundle, kept);

  Listing listing = writer->before().listing();
  std::erase_if(listing, [&](const auto& listed) { return !kept.contains(listed.first); });
  for (auto& [key, item] : listing) {
    const BundleItem& found = *bundle.find(key);
    if (!found.damage.empty()) writer->write(key, item = combine(key, found, {}), found);
  }
  writer->write_listing(listing);
  for (const std::string& key : writer->before().keys()) {
    if (!kept.contains(key)) writer->remove(key);
  }
  return account_of(bundle, kept);
}

}  // namespace pack::symbols
