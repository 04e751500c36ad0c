// Do the image and its kernel suit each other?

#include "archive/decoder.h"
#include "base/parallel.h"
#include "checks/context.h"
#include "kernel/capabilities.h"
#include "kernel/modules.h"
#include "tools/catalogue.h"

namespace pack {
namespace {

struct FoundModule {
  ImagePath path;
  std::string name;
  std::optional<ModuleInfo> info{};
  std::optional<Arch> arch{};
};

std::vector<FoundModule> find_modules(const Context& context) {
  std::vector<FoundModule> modules;
  for (const auto& [path, entry] : context.tree) {
    const std::optional<std::string> name = module_name(path);
    if (name && entry.is_file()) modules.push_back({path, *name});
  }
  parallel_for(modules.size(), [&](size_t i) {
    FoundModule& module = modules[i];
    const auto plain = context.elf_files.find(module.path);
    std::optional<ElfFile> elf;
    try {
      elf = plain != context.elf_files.end()
                ? plain->second
                : ElfFile::open(decompress_if_needed(context.tree.find(module.path)->data, ""));
    } catch (const Error&) {
      // Reported as a file that is no module.
    }
    if (!elf) return;
    module.info = ModuleInfo::read(*elf);
    module.arch = elf->arch();
  });
  return modules;
}

// The release that the folder /lib/modules/RELEASE promises; empty in other layouts.
std::string release_of_folder(const ImagePath& path) {
  const size_t at = path.str().find("/lib/modules/");
  if (at == std::string::npos) return "";
  const std::vector<std::string_view> below =
      split(std::string_view(path.str()).substr(at + 13), '/');
  return below.size() > 1 && contains(below[0], ".") ? std::string(below[0]) : "";
}

void judge_capability(Context& context, const std::string& capability, Status gravity,
                      const std::string& user, Findings& findings) {
  if (!context.kernel_config) return;
  const Verdict verdict = judge(*context.kernel_config, capability);
  if (verdict.support == Support::no) {
    findings.add(gravity, fmt::format("the kernel lacks {}{}: {}", capability, user, verdict.loses),
                 context.how_to_enable(capability) +
                     (gravity == Status::warn ? "; `pack-record` samples stacks without it" : ""));
  } else if (verdict.support == Support::unknown && gravity == Status::fail) {
    findings.warn(
        fmt::format("the config is a fragment, and does not say whether the kernel has {}",
                    capability),
        "give the whole .config");
  }
}

}  // namespace

CheckResult check_modules(Context& context) {
  const std::vector<FoundModule> modules = find_modules(context);
  if (modules.empty()) return skipped("there are no modules");
  const Kernel* kernel = context.subject.kernel;
  const std::string running = kernel != nullptr ? kernel->release : "";
  std::set<std::pair<std::string, std::string>> present;
  Strings releases;
  for (const FoundModule& module : modules) {
    if (!module.info) continue;
    present.emplace(module.info->release, module.name);
    add_once(releases, module.info->release);
  }

  Findings findings;
  if (kernel != nullptr && kernel->config && kernel->config->support("MODULES") == Support::no) {
    findings.fail("the image has modules, but the kernel cannot load any",
                  "set CONFIG_MODULES=y, or leave them out");
  }
  for (const FoundModule& module : modules) {
    const std::string shown = module.path.str() + context.placed_by(module.path);
    if (!module.info) {
      findings.fail(shown + " is not a kernel module, or is damaged", "copy it again");
      continue;
    }
    const std::string& release = module.info->release;
    const std::string folder = release_of_folder(module.path);
    const std::string& wanted = running.empty() ? folder : running;
    if (!wanted.empty() && release != wanted) {
      findings.fail(fmt::format("{} is for kernel {}, not {}", shown, release, wanted),
                    "take the modules from the kernel that will boot");
    } else if (!folder.empty() && folder != release) {
      findings.fail(fmt::format("{} is for kernel {}, but lies under {}", shown, release, folder),
                    "modprobe looks under /lib/modules/" + release);
    } else if (context.arch && module.arch != context.arch) {
      findings.fail(shown + " is for another architecture",
                    "take the modules from the kernel that will boot");
    }
    for (const std::string& dependency : module.info->depends) {
      if (present.contains({release, dependency})) continue;
      findings.fail(
          fmt::format("{} needs the module {}, which is not in the image", shown, dependency),
          "add it; `kernel.modules` brings dependencies by itself");
    }
  }
  return findings.or_pass(fmt::format(
      "{} for {}, with all dependencies{}", count_of(modules.size(), "module"),
      join(releases, ", "), running.empty() ? "; no kernel is known to compare with" : ""));
}

CheckResult check_kernel_config(Context& context) {
  const Subject& subject = context.subject;
  const bool must_profile = subject.perf == PerfExpectation::present;
  if (subject.kernel == nullptr) return skipped("no kernel is known");
  Findings findings;
  if (!subject.kernel->config) {
    if (!must_profile && subject.required_capabilities.empty()) {
      return skipped("no kernel config is known");
    }
    findings.warn("the kernel's config is not known, so nothing says that it can do what is asked",
                  "name it with `kernel.config` or --kernel-config");
    return findings.or_pass("");
  }

  Strings required = must_profile ? expand_capability("profiling") : Strings();
  for (const std::string& capability : subject.required_capabilities) {
    add_once(required, capability);
  }
  for (const std::string& capability : required) {
    judge_capability(context, capability, Status::fail, "", findings);
  }
  Strings judged = required;
  for (const auto& [tool, path] : find_installed_tools(context.tree)) {
    for (const std::string& capability : tool.needs) {
      if (has(required, capability)) continue;
      judge_capability(context, capability, Status::warn,
                       fmt::format(", which {} needs", tool.name), findings);
      judged.push_back(capability);
    }
  }
  for (const char* limiting : {"tracepoints", "scripts"}) {
    if (must_profile && !has(judged, limiting))
      judge_capability(context, limiting, Status::warn, "", findings);
  }
  return findings.or_pass(required.empty() ? "nothing special is asked of the kernel"
                                           : "the kernel has " + join(required, ", "));
}

}  // namespace pack
