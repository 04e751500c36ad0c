#include <set>

#include "assemble/output/session.h"
#include "cli/console.h"
#include "cli/symbols_common.h"
#include "symbols/find/collect.h"

namespace pack::cli {
namespace {

struct Arguments {
  Strings recordings;
  Strings bundles;
  std::string output;
  std::string level;
  bool strict = false;

  const Parameters parameters{
      {"PERF_DATA", &recordings, "Recordings"},
      {"-o,--output", &output, "A directory or a .tar.zst; what it has stays", "BUNDLE"},
      {"--symbols", &bundles, "A bundle to look in before this host. Repeatable", "BUNDLE"},
      level_flag(&level, "full for programs and names for the kernel"),
      {"--strict", &strict, "Exit with 1 if anything is missing"},
      json_flag()};
};

std::vector<symbols::SymbolNeed> needs_of_all(const Strings& paths) {
  std::set<symbols::SymbolNeed> needs;
  for (const std::string& path : paths) {
    const Recording recording = Recording::open(path);
    if (!recording.damage.empty()) {
      warn("damaged-recording", "{} is not whole: {}\n  what its whole records need is collected",
           path, recording.damage);
    }
    const std::vector<symbols::SymbolNeed> some = symbols::needs_of(recording);
    if (some.empty()) warn("no-samples", "{} has no samples in any file or kernel", path);
    needs.insert(some.begin(), some.end());
  }
  return {needs.begin(), needs.end()};
}

// What the output has already is not missing.
std::vector<symbols::Bundle> open_bundles(const Arguments& arguments) {
  std::vector<symbols::Bundle> bundles;
  for (const std::string& path : arguments.bundles) bundles.push_back(symbols::Bundle::open(path));
  std::optional<symbols::Bundle> output =
      is_present(arguments.output) ? symbols::Bundle::try_open(arguments.output) : std::nullopt;
  if (output) bundles.push_back(std::move(*output));
  return bundles;
}

int run_collect(const Arguments& arguments) {
  require_output(arguments.output, "a directory or a .tar.zst");
  const symbols::Holds programs = parse_level(arguments.level, symbols::Holds::full);
  const symbols::Holds kernels = parse_level(arguments.level, symbols::Holds::names);
  const symbols::Collected collected = symbols::collect(needs_of_all(arguments.recordings),
                                                        open_bundles(arguments), programs, kernels);
  const symbols::Stored stored =
      symbols::store(arguments.output, collected.items, assemble::source_date_epoch());

  const Json items = list_items(stored.items);
  Json missing = Json::array();
  bool is_complete = true;
  for (const auto& [need, key, cause, cure] : collected.rows) {
    if (!key.empty()) continue;
    is_complete = false;
    warn("missing-symbols", "{} is missing: {}\n  {}", need.str(), cause, cure);
    missing.push(Json::object({{"name", need.name},
                               {"kind", to_string(need.kind())},
                               {"build_id", Json::text_or_null(need.build_id)},
                               {"reason", cause}}));
    if (console().wants_json) continue;
    print("{:40}  {:18}  {}\n", need.build_id.empty() ? "-" : need.build_id, "missing",
          printable(need.str()));
  }
  print_stored(stored, Json::object({{"ok", is_complete}, {"items", items}, {"missing", missing}}));
  return is_complete || !arguments.strict ? kExitOk : kExitCheckFailed;
}

const Registration kCollect(
    "symbols collect", "Gather just the symbols that recordings need, and list what is missing",
    "pack symbols collect perf.data --symbols out/demo -o perf.symbols.tar.zst", run_collect);

}  // namespace
}  // namespace pack::cli
