#include "symbols/bundle/bundle.h"

#include <mutex>

#include "base/error.h"
#include "base/parallel.h"
#include "formats/archive/file_kind.h"
#include "symbols/bundle/bundle_reader.h"

namespace pack::symbols {
namespace {

std::recursive_mutex reading;

}  // namespace

std::optional<Bundle> Bundle::try_open(const fs::path& path) {
  std::optional<BundleReader> reader = BundleReader::open(path);
  if (!reader) return std::nullopt;
  Bundle bundle;
  bundle.path_ = path;
  bundle.unread_ = std::make_shared<const BundleReader>(std::move(*reader));
  return bundle;
}

Bundle Bundle::open(const fs::path& path) {
  require_input(path, "name a build directory or a symbol bundle");
  if (std::optional<Bundle> bundle = try_open(path)) return std::move(*bundle);
  fail("not-a-bundle",
       "{} is not a symbol bundle: it has no {} or .build-id{}\n  give a build directory or its "
       "symbols/ folder, an exported bundle, or what `perf archive` made\n"
       "  `pack symbols add DIR FILE...` makes one from programs, kernels and images",
       path.native(), kBundleList,
       is_file(path) ? ", and looks like " + describe_contents(read_file(path).view()) : "");
}

void Bundle::add(const std::string& key, const BundleItem& item) {
  add({{key, item}});
}

void Bundle::add(const Items& items) {
  for (const auto& [key, item] : with_alternates(items)) {
    const BundleItem* known = find(key);
    BundleItem combined = combine(key, known != nullptr ? *known : BundleItem(), item);
    items_[key] = std::move(combined);
  }
}

const BundleItem* Bundle::find(const std::string& key) const {
  const std::lock_guard lock(reading);
  if (const auto it = items_.find(key); it != items_.end()) return &it->second;
  std::optional<BundleItem> item = unread_ ? unread_->load(key) : std::nullopt;
  return item ? &(items_[key] = std::move(*item)) : nullptr;
}

Strings Bundle::keys_starting(const std::string& start) const {
  const std::lock_guard lock(reading);
  if (!stored_keys_) stored_keys_ = unread_ ? unread_->keys() : std::set<std::string>();
  Strings keys;
  for (auto it = items_.lower_bound(start); it != items_.end() && it->first.starts_with(start);
       ++it) {
    keys.push_back(it->first);
  }
  for (auto it = stored_keys_->lower_bound(start);
       it != stored_keys_->end() && it->starts_with(start); ++it) {
    add_once(keys, *it);
  }
  return keys;
}

const std::map<std::string, BundleItem>& Bundle::items() const {
  const std::lock_guard lock(reading);
  if (unread_) {
    for (const std::string& key : unread_->keys()) find(key);
    unread_ = nullptr;
  }
  return items_;
}

Items Bundle::sound_items() const {
  Items sound;
  for (const auto& [key, item] : items()) {
    if (const std::string damage = damage_of(item); !damage.empty()) {
      fail("damaged-bundle",
           "{} is damaged: {}: {}\n  add that file again, or drop what is lost with `pack symbols "
           "prune`",
           path_.native(), item.name, damage);
    }
    sound.push_back({key, item});
  }
  return sound;
}

FileList Bundle::files() const {
  FileList files{{kBundleList, Bytes(listing_text(items()))}};
  for (const auto& [key, item] : items()) {
    for (ListedFile& file : files_of(key, item)) files.push_back(std::move(file));
  }
  for (ListedFile& link : links_by_path(items())) files.push_back(std::move(link));
  return files;
}

Items with_alternates(Items items) {
  for (size_t i = 0, count = items.size(); i < count; ++i) {
    const std::optional<ElfFile> file = ElfFile::open(items[i].item.alternate);
    if (file) items.push_back({bundle_key(*file), item_of(*file, "[dwz]")});
  }
  return items;
}

Items at_level(const Items& items, Holds programs, Holds kernels) {
  const auto is_cut = [&](const BundleItem& item) {
    return (item.kind == BundleItem::Kind::kernel ? kernels : programs) != Holds::full;
  };
  // A program and its debug file are joined first, but a vmlinux that is to go need not be.
  Items result;
  Bundle joined;
  for (const auto& [key, item] : items) {
    if (!is_cut(item)) {
      result.push_back({key, item});
    } else if (item.kind != BundleItem::Kind::alternate) {
      joined.add(key, item.kind == BundleItem::Kind::kernel ? names_only(item) : item);
    }
  }
  const size_t first = result.size();
  for (const auto& [key, item] : joined.items()) {
    if (item.kind != BundleItem::Kind::alternate) result.push_back({key, item});
  }
  parallel_for(result.size() - first,
               [&](size_t i) { result[first + i].item = names_only(result[first + i].item); });
  return result;
}

}  // namespace pack::symbols
