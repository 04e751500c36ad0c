#include "symbols/lookup/lookup.h"

#include "base/error.h"
#include "formats/kernel/symbol_table.h"
#include "symbols/lookup/demangle.h"

namespace pack::symbols {

const BundleItem& item_called(const Bundle& bundle, const std::string& typed) {
  std::string id = typed;
  std::ranges::transform(id, id.begin(), [](char c) { return static_cast<char>(std::tolower(c)); });
  Strings keys;
  Strings names;
  for (const auto& [key, item] : bundle.items()) {
    if (key == id) return item;
    names.push_back(item.name);
    if ((id.size() >= 4 && key.starts_with(id)) || item.name == typed || has(item.paths, typed) ||
        item.name.ends_with("/" + typed) ||
        (typed == "kernel" && item.kind == BundleItem::Kind::kernel)) {
      keys.push_back(key);
    }
  }
  if (keys.empty()) {
    fail("no-such-item", "it has no `{}`{}\n  `pack symbols ls` lists what it has", typed,
         did_you_mean(typed, names));
  }
  if (keys.size() > 1)
    fail("no-such-item", "`{}` could be {}\n  give the build id", typed, join_some(keys, 4));
  return *bundle.find(keys[0]);
}

std::vector<Places> look_up(const BundleItem& item, std::span<const uint64_t> addresses) {
  if (!item.damage.empty()) fail("damaged-bundle", "{}: {}", item.name, item.damage);
  const Binary binary(item);
  if (binary.has_symbol_table() || item.kallsyms.empty()) {
    return binary.describe(addresses, Detail::source);
  }
  const KallsymsTable table(item.kallsyms);
  std::vector<Places> all;
  for (const uint64_t address : addresses) {
    const KernelSymbol* function = table.find(address);
    all.push_back({{function != nullptr ? demangle(function->name, true) : ""}});
  }
  return all;
}

}  // namespace pack::symbols
