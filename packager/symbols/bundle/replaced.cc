#include "symbols/bundle/replaced.h"

#include "base/log.h"
#include "base/parallel.h"
#include "symbols/bundle/bundle_reader.h"
#include "symbols/bundle/export.h"

namespace pack::symbols {
namespace {

std::string cache_key(const std::string& key, const fs::path& folder) {
  return fmt::format("replaced symbols {} {}", as_recorded(key),
                     folder.empty() ? "" : fs::weakly_canonical(folder).native());
}

void keep(const std::string& key, const BundleItem& item, const fs::path& folder,
          const Cache& cache) {
  Bundle alone;
  alone.add(key, item);
  Spool spool;
  export_bundle(alone, 0, [&](std::string_view data) { spool.append(data); });
  const Bytes exported = spool.finish();
  const std::optional<ElfFile> file = is_content_key(key) ? ElfFile::open(item.elf) : std::nullopt;
  const std::string asked = file ? checksum_key(code_checksum(*file)) : key;
  cache.store_under_all({cache_key(asked, {}), cache_key(asked, folder)}, exported);
}

}  // namespace

void keep_replaced(const fs::path& folder, const Bundle& successor, const Bytes& its_list,
                   const Cache& cache) {
  try {
    if (!is_file(folder / kBundleList) || read_file(folder / kBundleList) == its_list) return;
    const BundleReader old(folder);
    Strings keys;
    for (const auto& [key, item] : old.listing()) {
      const BundleItem* kept = successor.find(key);
      if (kept == nullptr || kept->holds < item.holds) keys.push_back(key);
    }
    parallel_for(keys.size(), [&](size_t i) {
      const std::optional<BundleItem> item = old.load(keys[i]);
      if (item && damage_of(*item).empty()) keep(keys[i], *item, folder, cache);
    });
  } catch (const Error& error) {
    warn("symbols-not-kept", "the symbols that this build replaces are not kept: {}", error.what());
  }
}

std::string checksum_key(uint64_t code_checksum) {
  return fmt::format("code {}", code_checksum);
}

std::optional<BundleItem> find_replaced(const std::string& key, const fs::path& former_home) {
  const std::optional<fs::path> folder =
      is_dir(former_home) ? bundle_folder(former_home) : std::nullopt;
  if (!former_home.empty() && !folder) return std::nullopt;
  const std::optional<Bytes> exported =
      Cache(Cache::default_root()).find(cache_key(key, folder.value_or("")));
  const auto reader = exported ? BundleReader::of_archive(*exported, "the cache") : std::nullopt;
  if (!reader) return std::nullopt;
  // Its dwz file may be there too.
  for (const auto& [own, item] : reader->listing()) {
    if (item.kind != BundleItem::Kind::alternate) return reader->load(own);
  }
  return std::nullopt;
}

}  // namespace pack::symbols
