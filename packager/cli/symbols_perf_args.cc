#include <algorithm>

#include "base/cache.h"
#include "base/hash.h"
#include "base/output.h"
#include "cli/console.h"
#include "cli/symbols_common.h"
#include "symbols/bundle/bundle_reader.h"
#include "symbols/bundle/perf_view.h"
#include "symbols/find/guest_files.h"

namespace pack::cli {
namespace {

struct Arguments {
  std::string bundle;
  bool guest = false;
  symbols::GuestBoot boot;
  bool by_path = false;
  std::string output;

  const Parameters parameters{
      {"BUNDLE", &bundle, "A bundle, a build directory or a `perf archive`"},
      {"--guest", &guest, "For `perf kvm`, which samples a guest from its host"},
      {"--kallsyms,--guest-kallsyms", &boot.kallsyms, "The guest's /proc/kallsyms, of that boot",
       "FILE"},
      {"--modules,--guest-modules", &boot.modules, "The guest's /proc/modules, of that boot",
       "FILE"},
      {"--no-kaslr", &boot.had_no_kaslr, "The guest was booted with `nokaslr`"},
      {"--by-path", &by_path, "For `perf report` on programs that have no build id"},
      {"--kernel", &boot.kernel, "Which of the bundle's kernels: a build id or a release", "ID"},
      {"-o,--output", &output, "Where the files behind the flags go; default the cache", "DIR"},
      json_flag()};
};

// Named after what it is made from, so that flags which were printed earlier stay right.
fs::path folder_for(const Arguments& arguments, const std::string& hash) {
  const fs::path folder = arguments.output.empty()
                              ? Cache(Cache::default_root()).folder(fs::path("perf-args") / hash)
                              : fs::path(arguments.output);
  make_directories(folder);
  return fs::canonical(folder);
}

// perf reads only directories.
fs::path directory_of(const Arguments& arguments, const symbols::Bundle& bundle) {
  if (is_dir(arguments.bundle)) return fs::canonical(*symbols::bundle_folder(arguments.bundle));
  const fs::path folder = folder_for(arguments, sha256(read_file(arguments.bundle))) / "symbols";
  return symbols::store_in_directory(folder, bundle.sound_items()).path;
}

Strings guest_flags(const Arguments& arguments, const symbols::Bundle& bundle) {
  const symbols::GuestFiles files = symbols::guest_files(bundle, arguments.boot);
  const fs::path folder = folder_for(arguments, sha256(files.kallsyms + files.modules));
  const std::vector<fs::path> inputs{arguments.boot.kallsyms, arguments.boot.modules};
  const Output modules(folder / "guest-modules", inputs);
  Output(folder / "guest-kallsyms", inputs).write(files.kallsyms);
  modules.write(files.modules);
  Strings flags{"--guestkallsyms", folder / "guest-kallsyms", "--guestmodules",
                folder / "guest-modules"};
  if (files.vmlinux) {
    flags.emplace_back("--guestvmlinux");
    flags.push_back(directory_of(arguments, bundle) / symbols::perf_link(*files.vmlinux) / "elf");
  }
  return flags;
}

// With --symfs perf reads no kallsyms that it is not handed.
Strings by_path_flags(const Arguments& arguments, const symbols::Bundle& bundle) {
  const fs::path directory = directory_of(arguments, bundle);
  if (!is_dir(directory / "symfs")) {
    fail("by-path",
         "--by-path: {} has no file that lacks a build id and has a path of its own\n  leave the "
         "flag out",
         arguments.bundle);
  }
  Strings flags{"--symfs", directory / "symfs"};
  if (const std::optional<std::string> key = symbols::pick_kernel(bundle, arguments.boot.kernel)) {
    const symbols::BundleItem* kernel = bundle.find(*key);
    const fs::path file = folder_for(arguments, sha256(kernel->kallsyms)) / "host-kallsyms";
    Output(file, {}).write(kernel->kallsyms.view());
    flags.insert(flags.end(), {"--kallsyms", file});
  }
  return flags;
}

Strings host_flags(const Arguments& arguments, const symbols::Bundle& bundle) {
  const fs::path directory = directory_of(arguments, bundle);
  if (is_dir(directory / "symfs")) {
    note("by-path", "perf finds the files that have no build id only with the flags of --by-path");
  }
  const auto is_kernel = [](const auto& keyed) {
    return keyed.second.kind == symbols::BundleItem::Kind::kernel;
  };
  if (std::ranges::none_of(bundle.items(), is_kernel)) {
    warn("host-kernel-names",
         "{} has no kernel, so perf 7 will name any kernel's code from the list of this host\n"
         "  add the kernel with `pack symbols add`, or use `pack symbols collect` on the recording",
         arguments.bundle);
  }
  if (!symbols::needs_perf_view(bundle, directory)) return {"--buildid-dir", directory};
  const fs::path view = folder_for(arguments, sha256(directory.native())) / "view";
  symbols::write_perf_view(bundle, directory, view);
  return {"--buildid-dir", view};
}

std::string for_shell(const std::string& word) {
  const bool is_plain = std::ranges::all_of(word, [](unsigned char c) {
    return std::isalnum(c) != 0 || c >= 0x80 ||
           std::string_view("/._-+=:,@%").find(static_cast<char>(c)) != std::string_view::npos;
  });
  return is_plain ? word : "'" + replace_all(word, "'", "'\\''") + "'";
}

int run_perf_args(const Arguments& arguments) {
  const bool has_boot = !arguments.boot.kallsyms.empty() || !arguments.boot.modules.empty() ||
                        arguments.boot.had_no_kaslr;
  if (arguments.guest ? arguments.by_path : has_boot) {
    fail("usage",
         "--kallsyms, --modules and --no-kaslr go with --guest, and --by-path does not\n"
         "  see `pack symbols perf-args --help`");
  }
  const symbols::Bundle bundle = symbols::Bundle::open(arguments.bundle);
  Strings flags = (arguments.guest     ? guest_flags
                   : arguments.by_path ? by_path_flags
                                       : host_flags)(arguments, bundle);
  const Json json = Json::object({{"args", flags}});
  for (std::string& flag : flags) flag = for_shell(flag);
  print_result(json, join(flags, " ") + "\n");
  return kExitOk;
}

const Registration kPerfArgs(
    "symbols perf-args",
    "Print the flags with which perf, or perf kvm, takes its names from a bundle",
    "pack symbols perf-args out/demo --guest --kallsyms boot.kallsyms --modules boot.modules",
    run_perf_args);

}  // namespace
}  // namespace pack::cli
