#include "assemble/output/session.h"
#include "cli/console.h"
#include "cli/symbols_common.h"
#include "symbols/bundle/prune.h"

namespace pack::cli {
namespace {

struct Arguments {
  std::string bundle;
  symbols::PruneOptions options;
  std::string older_than;

  const Parameters parameters{
      {"BUNDLE", &bundle, "A directory or an exported bundle"},
      {"--keep", &options.keep,
       "Keep what a recording needs, what a bundle has, or a build id. Repeatable", "WHAT"},
      {"--older-than", &older_than, "Keep what was added since: 12h, 30d, 8w", "AGE"},
      {"--dry-run", &options.dry_run, "Only list what would go"},
      json_flag()};
};

uint64_t parse_age(const std::string& text) {
  const std::map<char, uint64_t> units{
      {'s', 1}, {'m', 60}, {'h', 3600}, {'d', 86400}, {'w', 604800}};
  const std::optional<uint64_t> count = parse_number(text.substr(0, text.size() - 1));
  if (!count || *count > UINT32_MAX || !units.contains(text.back())) {
    fail("bad-value", "--older-than {}: expected a number and s, m, h, d or w, such as 30d", text);
  }
  return *count * units.at(text.back());
}

int run_prune(const Arguments& arguments) {
  symbols::PruneOptions options = arguments.options;
  if (!arguments.older_than.empty()) options.older_than = parse_age(arguments.older_than);
  options.time = assemble::source_date_epoch();
  const symbols::Pruned pruned = symbols::prune(arguments.bundle, options);
  uint64_t size = 0;
  for (const symbols::KeyedItem& keyed : pruned.removed) size += size_of(keyed.item);
  print_result(Json::object({{"removed", list_items(pruned.removed)}, {"kept", pruned.kept}}),
               fmt::format("{}: {} {}, {}; {} kept\n", printable(arguments.bundle),
                           options.dry_run ? "would remove" : "removed",
                           count_of(pruned.removed.size(), "item"), human_size(size), pruned.kept));
  return kExitOk;
}

const Registration kPrune("symbols prune", "Remove from a bundle what is old, not needed or lost",
                          "pack symbols prune fleet --older-than 90d --keep out/release",
                          run_prune);

}  // namespace
}  // namespace pack::cli
