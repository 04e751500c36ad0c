#include "base/output.h"
#include "cli/command.h"
#include "cli/console.h"
#include "tools/catalogue.h"
#include "tools/perf.h"
#include "tools/perf_build.h"

namespace pack::cli {
namespace {

struct Arguments {
  std::string tool;
  std::string from = tools::kDefaultPerfSource;
  std::string sha256;
  std::string output;
  std::string arch;
  std::string jobs;
  bool offline = false;

  const Parameters of_build{
      {"TOOL", &tool, "perf"},
      {"--from", &from, "A kernel tree, tarball, URL or package; default " + from, "SOURCE"},
      {"--sha256", &sha256, "The source's hash, which a URL must have", "HASH"},
      {"-o,--output", &output, "Where to put it; it goes into the cache as well", "FILE"},
      {"--arch", &arch, "Default: the host's", "ARCH"},
      {"-j,--jobs", &jobs, "How many cores to use; default all", "N"},
      {"--offline", &offline, "Never touch the network"},
      json_flag()};
  const Parameters of_show{{"BINARY", &tool, "A perf of any architecture"}, json_flag()};
};

int run_tools_build(const Arguments& arguments) {
  if (arguments.tool != "perf") {
    fail("usage",
         "pack builds only perf, not `{}`\n  other tools come from packages: `pack build --tool "
         "NAME`",
         arguments.tool);
  }
  apply_jobs(arguments.jobs);
  const Arch arch = parse_arch_flag(arguments.arch).value_or(host_arch());
  fetch::Source source = fetch::Source::parse_argument(arguments.from, "--from");
  source.sha256 = arguments.sha256;
  fetch::SourceContext context{.cache = Cache(Cache::default_root()), .offline = arguments.offline};
  const Output output(arguments.output, {arguments.from});
  output.only_over("program", has_elf_magic);
  const tools::BuiltPerf perf = tools::build_perf(source, arch, context);
  tools::choose_for_project(perf, arch, context.cache, fs::current_path());
  if (!arguments.output.empty()) output.write(perf.binary.view(), 0777);
  if (console().wants_json) {
    console().set_result(perf.to_json());
    return kExitOk;
  }
  print("{}: a static perf for {}, from {}, {}, {} `trace`\n",
        arguments.output.empty() ? "in the cache" : printable(arguments.output), to_string(arch),
        printable(perf.from), human_size(perf.binary.size()),
        tools::perf_features(perf.binary).trace ? "with" : "without");
  return kExitOk;
}

int run_tools_show(const Arguments& arguments) {
  const std::string& path = arguments.tool;
  const Bytes file = read_file(path);
  if (const auto reason = tools::why_not_perf(file)) {
    fail("bad-perf", "{} {}\n  give a perf binary; `pack tools build perf -o FILE` makes one", path,
         *reason);
  }
  const ElfFile elf = ElfFile::open(file).value();
  const tools::PerfFeatures features = tools::perf_features(file);
  const std::string version = tools::perf_version(elf);
  const std::optional<std::string> defect = tools::perf_defect(file, std::nullopt);
  if (console().wants_json) {
    console().set_result(Json::object({{"version", Json::text_or_null(version)},
                                       {"arch", elf.machine_name()},
                                       {"size", uint64_t{file.size()}},
                                       {"build_id", elf.build_id()},
                                       {"static", elf.is_static()},
                                       {"libraries", elf.linkage().needed},
                                       {"dwarf_unwinding", features.dwarf_unwinding},
                                       {"zstd", features.zstd},
                                       {"trace", features.trace},
                                       {"buildid_mmap", features.build_id_mmap}}));
    return kExitOk;
  }
  const auto row = [](const char* name, bool is_there, const std::string& loss) {
    print("  {:<16} {}\n", name, is_there ? "yes" : "no: " + printable(loss));
  };
  print("{}: perf {} for {}, {}\n", printable(path),
        version.empty() ? "of an unknown version" : printable(version), elf.machine_name(),
        human_size(file.size()));
  row("static", !defect, "a guest cannot use it; it " + defect.value_or(""));
  row("DWARF unwinding", features.dwarf_unwinding, "it records DWARF stacks, but cannot read them");
  row("zstd", features.zstd, "`perf record -z` fails");
  row("trace", features.trace, "`perf trace` is missing");
  row("--buildid-mmap", features.build_id_mmap, "a recording into a pipe has no build ids");
  return kExitOk;
}

int run_tools_list() {
  const bool json = console().wants_json;
  Json list = Json::array();
  constexpr const char* kRow = "{:<10} {:<19} {:>9}  {:<30} {}\n";
  if (!json) print(kRow, "TOOL", "SOURCE", "SIZE", "KERNEL NEEDS", "JOB");
  for (const std::string& name : tools::catalogue_names()) {
    const tools::CatalogueTool tool = tools::find_tool(name).value();
    list.push(Json::object({{"name", name},
                            {"summary", tool.summary},
                            {"source", tool.source},
                            {"size", tool.size},
                            {"needs", tool.needs}}));
    if (!json)
      print(kRow, name, tool.source, human_size(tool.size),
            tool.needs.empty() ? "-" : join(tool.needs, ", "), tool.summary);
  }
  json ? console().set_result(Json::object({{"tools", list}}))
       : print_raw("\nSizes are unpacked, with all libraries, for x86_64 on Debian 12.\n");
  return kExitOk;
}

const Registration kGroup("tools", "The tools that can go into an image");
const Registration kBuild("tools build", "Build a static perf from kernel source",
                          "pack tools build perf --from ~/linux --arch aarch64 -o perf",
                          run_tools_build, &Arguments::of_build);
const Registration kShow("tools show", "Say what a perf binary can do, without running it",
                         "pack tools show /usr/bin/perf", run_tools_show, &Arguments::of_show);
const Registration kList("tools list", "List the tools that `pack build --tool NAME` can add",
                         "pack tools list", run_tools_list, {json_flag()});

}  // namespace
}  // namespace pack::cli
