#include <algorithm>

#include "cli/console.h"
#include "cli/symbols_common.h"

namespace pack::cli {
namespace {

struct Arguments {
  std::string bundle;
  bool json = false;
};

int run_ls(const Arguments& arguments) {
  const symbols::Bundle bundle = symbols::Bundle::open(arguments.bundle);
  symbols::Items items;
  for (const auto& [key, item] : bundle.items()) items.push_back({key, item});
  std::ranges::stable_sort(items, {},
                           [](const symbols::KeyedItem& keyed) { return keyed.item.name; });
  Json listed = Json::array();
  bool is_sound = true;
  for (const symbols::KeyedItem& keyed : items) {
    arguments.json ? listed.push(to_json(keyed)) : print_item(keyed);
    is_sound = is_sound && keyed.item.damage.empty();
  }
  if (arguments.json) console().set_result(Json::object({{"ok", is_sound}, {"items", listed}}));
  if (is_sound) return kExitOk;
  console().add_error(
      "damaged-bundle",
      arguments.bundle +
          " is damaged\n  add those files again, or drop what is lost with `pack symbols prune`");
  return kExitCheckFailed;
}

Subcommand ls_command() {
  const auto a = std::make_shared<Arguments>();
  return {"symbols ls",
          "List what a bundle holds",
          "pack symbols ls out/demo",
          {{"BUNDLE", &a->bundle, "A bundle, a build directory, a `perf archive` or perf's cache"},
           json_flag(&a->json)},
          [a] { return run_ls(*a); }};
}

const Registration kLs(ls_command);

}  // namespace
}  // namespace pack::cli
