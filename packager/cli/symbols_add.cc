#include <algorithm>

#include "assemble/output/session.h"
#include "cli/symbols_common.h"
#include "symbols/find/gather.h"

namespace pack::cli {
namespace {

struct Arguments {
  std::string bundle;
  Strings files;
  Strings search;
  std::string level;
  std::string path;
  std::string build_id;
  std::string arch;
  bool offline = false;

  const Parameters parameters{
      {"BUNDLE", &bundle, "A directory or a .tar.zst; made if need be"},
      {"FILE", &files, "Files, or directories, tarballs and packages that hold some"},
      {"--search", &search, "A build-id directory or a package to take debug files from", "SOURCE"},
      level_flag(&level, "full"),
      {"--path", &path, "Where the one program lies in the guest", "PATH"},
      {"--build-id", &build_id, "Of the kernel whose System.map or kallsyms comes alone", "ID"},
      {"--arch", &arch, "For packages; default the host's", "ARCH"},
      {"--offline", &offline, "Never touch the network"},
      json_flag()};
};

std::string parse_build_id(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::tolower(c); });
  if (text.empty() || (symbols::is_build_id(text) && text.size() % 2 == 0)) return text;
  fail("bad-value",
       "--build-id {}: expected pairs of hexadecimal digits\n  `perf buildid-list` prints it",
       text);
}

int run_add(const Arguments& arguments) {
  symbols::GatherOptions options{{},
                                 {},
                                 arguments.path,
                                 parse_build_id(arguments.build_id),
                                 parse_level(arguments.level, symbols::Holds::full),
                                 arguments.bundle};
  for (const std::string& file : arguments.files) {
    options.files.push_back(fetch::Source::parse_argument(file, ""));
  }
  for (const std::string& place : arguments.search) {
    options.search.push_back(fetch::Source::parse_argument(place, "--search"));
  }
  fetch::SourceContext context{.cache = Cache(Cache::default_root()), .offline = arguments.offline};
  fetch::Sources sources(context, parse_arch_flag(arguments.arch).value_or(host_arch()));
  print_stored(symbols::store(arguments.bundle, symbols::gather(options, sources),
                              assemble::source_date_epoch()));
  return kExitOk;
}

const Registration kAdd(
    "symbols add", "Add programs, libraries, modules, kernels and their debug files to a bundle",
    "pack symbols add symbols build/app /boot/vmlinuz-6.1.0-37-amd64 apt:libc6-dbg", run_add);

}  // namespace
}  // namespace pack::cli
