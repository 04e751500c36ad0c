#include <algorithm>

#include "cli/console.h"
#include "cli/symbols_common.h"

namespace pack::cli {
namespace {

struct Arguments {
  std::string path;

  const Parameters parameters{
      {"BUNDLE", &path, "A bundle, a build directory, a `perf archive` or perf's cache"},
      json_flag()};
};

int run_ls(const Arguments& arguments) {
  const symbols::Bundle bundle = symbols::Bundle::open(arguments.path);
  symbols::Items items;
  for (const auto& [key, item] : bundle.items()) items.push_back({key, item});
  std::ranges::stable_sort(items, {},
                           [](const symbols::KeyedItem& keyed) { return keyed.item.name; });
  const bool is_sound = std::ranges::all_of(
      items, [](const symbols::KeyedItem& keyed) { return keyed.item.damage.empty(); });
  print_result(Json::object({{"ok", is_sound}, {"items", list_items(items)}}), "");
  if (is_sound) return kExitOk;
  console().add_error(
      "damaged-bundle",
      arguments.path +
          " is damaged\n  add those files again, or drop what is lost with `pack symbols prune`");
  return kExitCheckFailed;
}

const Registration kLs("symbols ls", "List what a bundle holds", "pack symbols ls out/demo",
                       run_ls);

}  // namespace
}  // namespace pack::cli
