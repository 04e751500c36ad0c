#include "base/cache.h"

#include "base/cache_space.h"
#include "base/json.h"
#include "cli/command.h"
#include "cli/console.h"

namespace pack::cli {
namespace {

struct Arguments {
  std::string action = "show";
  bool pieces = false;

  const Parameters parameters{
      {"[ACTION]", &action, "show (default), trim (to the cap) or clear"},
      {"--pieces", &pieces, "Clear only compressed pieces; keep what was fetched"},
      json_flag()};
};

void print_usage(const fs::path& root) {
  const std::vector<CacheShare> shares = cache_usage(root);
  const uint64_t cap = cache_cap();
  if (console().wants_json) {
    Json json = Json::object({{"directory", root.native()}, {"cap", cap}});
    for (const CacheShare& share : shares) {
      json.set(share.name, Json::object({{"files", share.files}, {"size", share.bytes}}));
    }
    return console().set_result(json);
  }
  print("{}\n", printable(root.native()));
  for (const CacheShare& share : shares) {
    print("  {:<10} {:>10}  {}\n", share.name, human_size(share.bytes),
          count_of(share.files, "file"));
  }
  print("All but apt's lists may take {}; PACK_CACHE_SIZE sets that.\n", human_size(cap));
}

int run_cache(const Arguments& arguments) {
  index_among({"show", "trim", "clear"}, arguments.action, "the action");
  if (arguments.pieces && arguments.action != "clear") {
    fail("usage", "--pieces goes with `pack cache clear`");
  }
  const fs::path root = Cache::default_root();
  if (arguments.action == "trim") trim_cache(root);
  if (arguments.action == "clear") (arguments.pieces ? clear_cached_pieces : clear_cache)(root);
  print_usage(root);
  return kExitOk;
}

const Registration kCache("cache", "Show, trim or clear the cache", "pack cache clear --pieces",
                          run_cache);

}  // namespace
}  // namespace pack::cli
