// `pack kconfig check` and `fragment`, which read a config in the same way.

#include "cli/kconfig.h"

#include <unistd.h>

#include <algorithm>

#include "base/output.h"
#include "base/shipped.h"
#include "cli/console.h"
#include "kconfig/capabilities.h"
#include "kconfig/config_source.h"
#include "kconfig/fragment.h"

namespace pack::cli {
namespace {

struct Arguments {
  std::string config;
  Strings fragments;
  Requirements requirements;
  std::string arch;
  std::string version;
  std::string output;
  Strings forbidden;
  bool offline = false;

  const Parameters parameters = requirements.after(
      {{"[CONFIG]", &config, "A config, or a kernel image, module, package or tree that has one"},
       {"[FRAGMENT]", &fragments, "Laid over it, in order"},
       {"--arch", &arch, "For a fragment that does not say", "ARCH"},
       {"--kernel-version", &version, "Where the header is missing or stale", "X.Y"},
       {"--offline", &offline, "Never touch the network"},
       json_flag()});
  const Parameters of_check =
      joined(parameters,
             {{"--forbid", &forbidden,
               "Fail if the kernel has one of these; then nothing is required by default", "A,B"}});
  const Parameters of_fragment =
      joined(parameters, {{"-o,--output", &output, "Write it to a file", "FILE"}});
};

KernelConfig load(const Arguments& arguments) {
  const std::optional<Arch> arch = parse_arch_flag(arguments.arch);
  KernelConfig config;
  if (!arguments.config.empty()) {
    const fetch::Source source = fetch::Source::parse_argument(
        arguments.config == "-" ? "/dev/stdin" : arguments.config, "");
    // A local file is judged even where no cache can be made.
    const fs::path cache =
        source.kind == fetch::Source::Kind::path ? fs::path() : Cache::default_root();
    fetch::SourceContext context{.cache = Cache(cache), .offline = arguments.offline};
    fetch::Sources sources(context, arch.value_or(host_arch()));
    config = kconfig::load_config(source, sources);
  }
  config.lay(read_fragments(arguments.fragments));
  if (config.is_whole() && config.find("DEBUG_KERNEL") == nullptr) {
    warn("config-cut-short",
         "{} seems cut short: it lacks the last menu, so what it is said to lack may be there",
         arguments.config);
  }
  if (arch && config.arch() != arch && (config.arch() || config.is_whole())) {
    fail("wrong-arch", "--arch {}: {} is for another architecture\n  leave --arch out",
         arguments.arch, arguments.config);
  }
  if (arch) config.assume(*arch);
  if (!arguments.version.empty()) {
    const std::optional<KernelVersion> version = KernelVersion::parse(arguments.version);
    if (!version)
      fail("bad-value", "--kernel-version {}: expected one such as 6.12", arguments.version);
    config.assume(*version);
  }
  return config;
}

std::string describe(const KernelConfig& config) {
  const std::optional<Arch> arch = config.arch();
  const std::optional<KernelVersion> version = config.version();
  const char* no_arch = config.is_whole() ? "an architecture that pack does not know"
                                          : "an architecture that it does not name";
  return fmt::format("{} of Linux {} for {}", config.is_whole() ? "a whole config" : "a fragment",
                     version ? version->str() : "6.1 or later (assumed)",
                     arch ? to_string(*arch) : no_arch);
}

struct Row {
  std::string name;
  bool required;
  kconfig::Verdict verdict;
  kconfig::Fragment cure;
  bool forbidden = false;

  bool holds() const { return verdict.support >= Support::module; }
};

void print_row(const Row& row) {
  const Support support = row.verdict.support;
  const Colour lack = row.required ? Colour::red : Colour::yellow;
  const std::string status = fmt::format("{:<7}", to_string(support));
  Strings lines;
  if (support == Support::module) lines.emplace_back("load its module first");
  if (support == Support::unknown) {
    lines.emplace_back(row.verdict.needs_arch ? "that depends on the architecture"
                                              : "the fragment does not say");
  }
  if (support == Support::no) lines.push_back(row.verdict.loses);
  if (support == Support::no || row.required) {
    if (!row.cure.items.empty()) lines.push_back("set " + join(row.cure.assignments(), " "));
    lines.insert(lines.end(), row.cure.obstacles.begin(), row.cure.obstacles.end());
  }
  const std::string text =
      fmt::format("{:<18} {}", row.name, join(lines, "\n" + std::string(29, ' ')));
  print("  {} {}\n", coloured(status, row.holds() ? Colour::green : lack, STDOUT_FILENO),
        trim(text));
}

Json to_json(const KernelConfig& config, const std::vector<Row>& rows, bool ok) {
  Json capabilities = Json::object();
  for (const Row& row : rows) {
    Json entry = Json::object({{"status", to_string(row.verdict.support)},
                               {"required", row.required},
                               {"forbidden", row.forbidden}});
    if (!row.holds()) {
      Strings reasons;
      for (const kconfig::Need& need : row.verdict.needs) {
        if (need.support < Support::module) reasons.push_back(need.why);
      }
      entry.set("loses", row.verdict.loses);
      entry.set("why", reasons);
      entry.set("set", row.cure.assignments());
      entry.set("obstacles", row.cure.obstacles);
    }
    capabilities.set(row.name, entry);
  }
  const std::optional<Arch> arch = config.arch();
  const std::optional<KernelVersion> version = config.version();
  return Json::object({{"ok", ok},
                       {"whole", config.is_whole()},
                       {"arch", arch ? Json(to_string(*arch)) : Json()},
                       {"kernel_version", version ? Json(version->str()) : Json()},
                       {"capabilities", capabilities}});
}

Strings forbidden_capabilities(const Strings& lists) {
  Strings all;
  for (const std::string& name : words(replace_all(join(lists, ","), ",", " "))) {
    for (const std::string& one :
         blame({"--forbid"}, [&] { return kconfig::expand_forbidden(name); }))
      add_once(all, one);
  }
  if (all.empty() && !lists.empty()) fail("bad-value", "--forbid: the value is empty");
  return all;
}

// A fragment that does not say is no proof.
Strings not_ruled_out(const KernelConfig& config, Strings forbidden) {
  // kconfig writes these near the end, for every kernel.
  const auto has_option = [&](const char* option) { return config.find(option) != nullptr; };
  if (!forbidden.empty() && config.is_whole() && config.version() &&
      std::ranges::none_of(std::array{"DEBUG_KERNEL", "TRACING_SUPPORT", "FTRACE"}, has_option)) {
    fail("config-cut-short", "the config is cut short, so it rules nothing out\n  copy it again");
  }
  std::erase_if(forbidden, [&](const std::string& name) {
    return kconfig::built_support(config, name) == Support::no;
  });
  for (const std::string& name : forbidden) {
    Strings options;
    for (const kconfig::Need& need : kconfig::judge(config, name).needs) {
      if (!need.off) options.push_back("CONFIG_" + need.options[0]);
    }
    console().add_error("forbidden",
                        fmt::format("{} is forbidden, and the config {}\n  turn off {}", name,
                                    kconfig::built_support(config, name) == Support::unknown
                                        ? "does not rule it out"
                                        : "has it",
                                    join(options, " or ")));
  }
  return forbidden;
}

int run_check(Arguments arguments) {
  const Strings forbidden = forbidden_capabilities(arguments.forbidden);
  const bool only_forbids =
      !forbidden.empty() && arguments.requirements.names.empty() && !arguments.requirements.host;
  const Strings required = only_forbids ? Strings() : arguments.requirements.capabilities();
  if (arguments.config.empty() && !arguments.requirements.host) {
    fail("usage",
         "CONFIG is required\n  give a .config, or /proc/config.gz for the running kernel");
  }
  if (arguments.config.empty()) arguments.config = kconfig::running_kernel_config();
  const KernelConfig config = load(arguments);
  std::vector<Row> rows;
  Strings lacking;
  for (const std::string& name : kconfig::capability_names()) {
    rows.push_back({name, has(required, name), kconfig::judge(config, name),
                    kconfig::plan_fragment(config, {name}), has(forbidden, name)});
    if (rows.back().required && !rows.back().holds()) lacking.push_back(name);
  }
  const Strings present = not_ruled_out(config, forbidden);
  const int status = lacking.empty() && present.empty() ? kExitOk : kExitCheckFailed;
  if (console().wants_json) {
    console().set_result(to_json(config, rows, status == kExitOk));
    return status;
  }
  print("{}: {}\n", printable(arguments.config), describe(config));
  for (const bool is_required : {false, true}) {
    if (is_required && only_forbids) break;
    print("\n{}\n", is_required ? "Required:" : "Not required:");
    for (const Row& row : rows) {
      if (row.required == is_required) print_row(row);
    }
  }
  if (!forbidden.empty()) {
    print("\n{}.\n", present.empty() ? "This kernel has nothing that is forbidden"
                                     : "Forbidden, but not ruled out: " + join(present, ", "));
  }
  if (only_forbids) return status;
  if (lacking.empty()) {
    print("\nThis kernel has all that is required.\n");
  } else {
    print("\nRequired, but {}: {}.\n`pack kconfig fragment` prints what to add.\n",
          config.is_whole() ? "missing" : "not shown to be there", join(lacking, ", "));
  }
  return status;
}

int run_fragment(Arguments arguments) {
  const Strings required = arguments.requirements.capabilities();
  if (arguments.config.empty() && arguments.requirements.host) {
    arguments.config = kconfig::running_kernel_config();
  }
  KernelConfig config = load(arguments);
  if (!config.arch() && config.is_whole()) {
    fail("wrong-arch",
         "{} is not for x86_64, arm64 or riscv64\n  on x86, `make tinyconfig` needs ARCH=x86_64",
         arguments.config);
  }
  if (!config.arch()) {
    config.assume(host_arch());
    note("assumed-arch", "taking the architecture to be {}; --arch names another",
         to_string(host_arch()));
  }
  const kconfig::Fragment fragment = kconfig::plan_fragment(config, required);
  for (const std::string& obstacle : fragment.obstacles)
    console().add_error("option-out-of-reach", obstacle);
  const bool ok = fragment.obstacles.empty();
  if (ok && fragment.items.empty())
    note("nothing-to-do", "nothing to add: the config has all that is required");
  const std::string text = console().wants_json
                               ? Json::object({{"ok", ok},
                                               {"set", fragment.assignments()},
                                               {"obstacles", fragment.obstacles},
                                               {"diagnostics", console().diagnostics()}})
                                     .dump()
                               : fragment.text();
  if (arguments.output.empty() || (!ok && console().wants_json)) {
    print_raw(text);
  } else if (ok) {
    std::vector<fs::path> inputs(arguments.fragments.begin(), arguments.fragments.end());
    inputs.emplace_back(arguments.config);
    const auto is_fragment = [](const Bytes& old) {
      return contains(old.view(), "CONFIG_") || contains(old.view(), "\"obstacles\"");
    };
    Output(arguments.output, inputs).only_over("config fragment", is_fragment).write(text);
  }
  return ok ? kExitOk : kExitCheckFailed;
}

const Registration kGroup("kconfig", "Judge a kernel config, and make it fit for profiling");
const Registration kCheck("kconfig check",
                          "Say what a kernel can do for perf, and what to set for the rest",
                          "pack kconfig check /proc/config.gz --require tracing", run_check,
                          &Arguments::of_check);
const Registration kFragment(
    "kconfig fragment", "Print the fewest options that a config lacks, for merge_config.sh",
    "pack kconfig fragment production.config --require tracing -o dev.config", run_fragment,
    &Arguments::of_fragment);

}  // namespace

Parameters Requirements::after(const Parameters& own) {
  return joined(own, {{"--require", &names,
                       "Capabilities, or the sets " + join(kconfig::capability_set_names(), ", ") +
                           "; default profiling",
                       "A,B"},
                      {"--host", &host,
                       "Require what `perf kvm` needs of a KVM host, instead of profiling"}});
}

Strings Requirements::capabilities() const {
  Strings asked = words(replace_all(join(names, ","), ",", " "));
  if (asked.empty() && !names.empty()) fail("bad-value", "--require: the value is empty");
  if (host || asked.empty()) asked.emplace_back(host ? "kvm-host" : "profiling");
  Strings all;
  for (const std::string& name : asked) {
    for (const std::string& one :
         blame({"--require"}, [&] { return kconfig::expand_capability(name); })) {
      add_once(all, one);
    }
  }
  if (has(all, "bpf") && !has(all, "bpf-tracing")) {
    note("bpf-alone",
         "`bpf` is the system call alone; `--require bpf-tools` adds what bpftrace needs");
  }
  return all;
}

KernelConfig read_fragments(const Strings& files) {
  KernelConfig all;
  for (const std::string& file : files) {
    std::optional<Bytes> text;
    if (file.starts_with(kShippedPrefix)) text = find_shipped(file.substr(kShippedPrefix.size()));
    if (!text) text = read_file(file == "-" ? "/dev/stdin" : file);
    all.lay(KernelConfig::parse_fragment(*text, file));
  }
  return all;
}

}  // namespace pack::cli
