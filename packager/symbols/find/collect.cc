#include "symbols/find/collect.h"

#include "base/error.h"
#include "base/log.h"
#include "symbols/find/host_files.h"

namespace pack::symbols {
namespace {

using Kind = BundleItem::Kind;

constexpr const char* kRecordIds =
    "record with --buildid-all, or into a pipe with --buildid-mmap; link with -Wl,--build-id";

// The one key that the need can mean, or why there is none.
Collected::Row identify(const SymbolNeed& need, const std::vector<Bundle>& bundles) {
  Strings keys;
  for (const Bundle& bundle : bundles) {
    for (const std::string& key : keys_for(need, bundle)) add_once(keys, key);
  }
  // A bundle's key is whole where the recording has only the start of a long id.
  if (const std::string id = certain_id(need); !id.empty()) {
    return {need, keys.size() == 1 && keys[0].starts_with(id) ? keys[0] : id};
  }
  if (keys.size() == 1) return {need, keys[0]};
  if (need.code_checksum) {
    const std::optional<KeyedItem> own = find_on_host(need.name, *need.code_checksum, Holds::code);
    if (own) return {need, own->key};
    return {need, "", "it has no build id, and no file at hand has the code that ran",
            "name its image's bundle with --symbols"};
  }
  if (keys.size() > 1) {
    return {need, "",
            "the recording has no build id for it, and it could be any of " + join_some(keys, 2),
            "give --symbols only the bundle of the image that was recorded"};
  }
  if (need.what == SymbolNeed::What::vdso) {
    return {need, "", "the recording has no build id for it, and its kernel is not at hand",
            "name a bundle that has the kernel's image with --symbols, or record with "
            "--no-buildid-mmap"};
  }
  return {need, "", "the recording has no build id for it, and no bundle has it by name",
          fmt::format("name its image's bundle with --symbols, or {}", kRecordIds)};
}

// Adds the copies that there are, and returns whether there are any.
bool take_copies(const Collected::Row& row, const std::vector<Bundle>& bundles, Holds wanted,
                 Items& items) {
  const size_t before = items.size();
  bool has_enough = false;
  for (const Bundle& bundle : bundles) {
    const BundleItem* item = bundle.find(row.key);
    if (item == nullptr || has_enough) continue;
    if (!item->damage.empty())
      warn("damaged-bundle", "a bundle's copy of {} is damaged: {}", item->name, item->damage);
    if (item->holds == Holds::nothing) continue;
    items.push_back({row.key, *item});
    has_enough = item->holds >= wanted && (item->kind == Kind::kernel || item->has_code());
  }
  if (!has_enough && row.need.code_checksum) {
    if (auto own = find_on_host(row.need.name, *row.need.code_checksum, wanted))
      items.push_back(*own);
  } else if (!has_enough) {
    if (auto item = find_on_host(row.need.kind(), row.need.name, row.key, wanted)) {
      const std::optional<ElfFile> file = ElfFile::open(item->elf);
      items.push_back({file ? bundle_key(*file) : row.key, std::move(*item)});
    }
  }
  for (size_t i = before; i < items.size(); ++i) {
    BundleItem& item = items[i].item;
    // perf's cache does not know a kernel's release.
    if (row.need.what == SymbolNeed::What::kernel && !row.need.name.empty())
      item.name = row.need.name;
    if (row.need.what == SymbolNeed::What::file) add_once(item.paths, row.need.name);
  }
  return items.size() > before;
}

// Even with no names, the kernel's item leads to its vDSO, and keeps perf from naming it from the
// list of the host.
void note_kernel(const Collected::Row& row, Items& items) {
  const SymbolNeed& need = row.need;
  BundleItem kernel{Kind::kernel, need.kernel_release};
  if (need.what == SymbolNeed::What::vdso && need.build_id.empty()) kernel.vdso = row.key;
  const bool is_missing = need.what == SymbolNeed::What::kernel && row.key.empty();
  if (is_build_id(need.kernel_id) && (is_missing || !kernel.vdso.empty())) {
    items.push_back({need.kernel_id, kernel});
  }
}

}  // namespace

Items items_in(const std::vector<SymbolNeed>& needs, const Bundle& bundle) {
  Items items;
  for (const SymbolNeed& need : needs) {
    Strings keys = keys_for(need, bundle);
    // The vDSO and modules with no build id are found through the kernel.
    const BundleItem* first = keys.empty() ? nullptr : bundle.find(keys[0]);
    if (first != nullptr && !first->vdso.empty()) keys.push_back(first->vdso);
    for (const std::string& key : keys) {
      const BundleItem* item = bundle.find(key);
      if (item != nullptr && item->damage.empty()) items.push_back({key, *item});
    }
  }
  return at_level(items, Holds::full, Holds::names);
}

Collected collect(const std::vector<SymbolNeed>& needs, const std::vector<Bundle>& bundles,
                  Holds programs, Holds kernels) {
  Collected collected;
  Strings by_name;
  for (const SymbolNeed& need : needs) {
    Collected::Row row = identify(need, bundles);
    const Holds wanted = need.kind() == Kind::kernel ? kernels : programs;
    if (!row.key.empty() && !take_copies(row, bundles, wanted, collected.items)) {
      row = {need, "", "neither a bundle nor this host has build id " + row.key,
             "name its image's bundle with --symbols, or set DEBUGINFOD_URLS"};
    }
    if (!row.key.empty() && !need.is_identified() && need.what != SymbolNeed::What::vdso) {
      by_name.push_back(need.str());
    }
    note_kernel(row, collected.items);
    collected.rows.push_back(row);
  }
  if (!by_name.empty()) {
    warn("matched-by-name",
         "with no build id in the recording, these were matched by name alone: {}\n  if the bundle "
         "is another image's, names will be wrong; {}",
         join_some(by_name, 4), kRecordIds);
  }
  collected.items = at_level(collected.items, programs, kernels);
  return collected;
}

}  // namespace pack::symbols
