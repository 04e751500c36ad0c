// merge, export and install: each copies whole bundles somewhere.

#include "assemble/output/session.h"
#include "cli/console.h"
#include "cli/symbols_common.h"
#include "symbols/bundle/export.h"
#include "symbols/find/host_files.h"
#include "symbols/find/running_kernel.h"

namespace pack::cli {
namespace {

struct Arguments {
  Strings bundles;
  std::string output;
  std::string level;
  std::string jobs;

  Parameters with_output(const char* names, const char* help, const char* placeholder) {
    return {
        {"BUNDLE", &bundles, "Bundles, build directories, `perf archive` files or perf's cache"},
        {names, &output, help, placeholder},
        level_flag(&level, "full"),
        {"-j,--jobs", &jobs, "How many cores to use; default all", "N"},
        json_flag()};
  }
  const Parameters of_merge =
      with_output("-o,--output", "A directory or a .tar.zst; what it has stays", "BUNDLE");
  const Parameters of_export =
      with_output("-o,--output", "The file to write, or - for standard output", "FILE");
  const Parameters of_install = with_output("--to", "Default: perf's cache, ~/.debug", "DIR");
};

symbols::Items items_to_copy(const Arguments& arguments) {
  apply_jobs(arguments.jobs);
  const symbols::Holds level = parse_level(arguments.level, symbols::Holds::full);
  symbols::Items items;
  for (const std::string& path : arguments.bundles) {
    for (symbols::KeyedItem& item : symbols::Bundle::open(path).sound_items())
      items.push_back(std::move(item));
  }
  return symbols::at_level(items, level, level);
}

int run_merge(const Arguments& arguments) {
  require_output(arguments.output, "a directory or a .tar.zst");
  print_stored(
      symbols::store(arguments.output, items_to_copy(arguments), assemble::source_date_epoch()));
  return kExitOk;
}

int run_export(const Arguments& arguments) {
  require_output(arguments.output, "a .tar.zst");
  symbols::Bundle bundle;
  bundle.add(items_to_copy(arguments));
  if (arguments.output == "-" || arguments.output == "/dev/stdout") {
    // Opening that by name would replace a file that it is appending to.
    symbols::export_bundle(bundle, assemble::source_date_epoch(), print_raw);
    return kExitOk;
  }
  const uint64_t size =
      symbols::export_bundle(bundle, arguments.output, assemble::source_date_epoch(),
                             {arguments.bundles.begin(), arguments.bundles.end()});
  const size_t count = bundle.items().size();
  print_result(Json::object({{"bundle", arguments.output}, {"items", count}, {"size", size}}),
               fmt::format("{}: {}, {}\n", printable(arguments.output), count_of(count, "item"),
                           human_size(size)));
  return kExitOk;
}

int run_install(const Arguments& arguments) {
  if (arguments.output.empty() && !environment("HOME")) {
    note("no-home", "with HOME unset, perf looks in ./.debug");
  }
  const fs::path target =
      arguments.output.empty() ? symbols::perf_cache_directory() : fs::path(arguments.output);
  symbols::Items items = items_to_copy(arguments);
  // For the running kernel, the list of this host is the right one.
  std::erase_if(items, [running = symbols::running_build_id()](const symbols::KeyedItem& keyed) {
    return keyed.key == running && keyed.item.holds == symbols::Holds::nothing;
  });
  print_stored(symbols::store_in_directory(target, items));
  return kExitOk;
}

const Registration kMerge("symbols merge",
                          "Merge bundles: each build id once, and the richer copy wins",
                          "pack symbols merge -o fleet out/demo perf.data.tar.bz2", run_merge,
                          &Arguments::of_merge);
const Registration kExport("symbols export", "Write a bundle as one reproducible .tar.zst",
                           "pack symbols export out/demo --level names -o demo.tar.zst", run_export,
                           &Arguments::of_export);
const Registration kInstall("symbols install", "Put a bundle where perf finds it with no flags",
                            "pack symbols install demo.tar.zst", run_install,
                            &Arguments::of_install);

}  // namespace
}  // namespace pack::cli
