#include "kconfig/kernel_tree.h"

#include "base/log.h"
#include "base/output.h"
#include "base/parallel.h"
#include "base/process.h"

namespace pack::kconfig {
namespace {

bool is_kernel_source(const fs::path& path) {
  return is_file(path / "Kconfig") && is_file(path / "scripts/kconfig/Makefile");
}

Arch parse_kernel_arch(const std::string& name) {
  if (name == "x86") return Arch::x86_64;
  return name == "riscv" ? Arch::riscv64 : blame({"ARCH"}, [&] { return parse_arch(name); });
}

}  // namespace

KernelTree::KernelTree(const fs::path& path, std::map<std::string, std::string> variables)
    : source_(path), variables_(std::move(variables)) {
  std::string output = variables_.contains("O") ? variables_["O"] : variable("KBUILD_OUTPUT");
  if (!is_kernel_source(source_) && is_kernel_source(path / "source") && output.empty()) {
    source_ = fs::canonical(path / "source");
    output = path;
  }
  if (!is_kernel_source(source_)) {
    fail("not-kernel-source",
         "{} is not a kernel source tree: {}\n  give the folder that has the kernel's Kconfig",
         path.native(), is_dir(path) ? "it has no scripts/kconfig" : "there is no such folder");
  }
  const std::string name = variable("KCONFIG_CONFIG");
  config_file_ = (output.empty() ? source_ : fs::path(output)) / (name.empty() ? ".config" : name);
  if (!is_file(config_file_)) {
    fail("no-kernel-config", "{} does not exist\n  copy the production config there{}",
         config_file_.native(), output.empty() ? ", or name the build directory with O=DIR" : "");
  }
  variables_.erase("KBUILD_OUTPUT");
  if (!output.empty()) variables_["O"] = fs::absolute(output);
  lock_ = lock_exclusively(fs::absolute(config_file_).parent_path(), "changing this config");
  original_ = Bytes(std::string(read_file(config_file_).view()));
  config_ = KernelConfig::parse(original_, config_file_);
  choose_architecture();
}

std::string KernelTree::variable(const char* name) const {
  const auto given = variables_.find(name);
  return given != variables_.end() ? given->second : environment(name).value_or("");
}

// With the wrong ARCH or compiler, olddefconfig rewrites the whole config without a word.
void KernelTree::choose_architecture() {
  if (config_.is_whole() && !config_.arch()) {
    fail("wrong-arch",
         "{} is not for x86_64, arm64 or riscv64\n  on x86, `make tinyconfig` needs ARCH=x86_64",
         config_file_.native());
  }
  const std::string asked = variable("ARCH");
  arch_ = asked.empty() ? config_.arch().value_or(host_arch()) : parse_kernel_arch(asked);
  if (config_.arch().value_or(arch_) != arch_) {
    fail("wrong-arch",
         "{} is for {}, but ARCH is {}\n  leave ARCH out, or use that architecture's config",
         config_file_.native(), to_string(config_.arch().value_or(arch_)), asked);
  }
  if (asked != "x86") variables_["ARCH"] = names_of(arch_).kernel;
  const bool names_compiler = !variable("LLVM").empty() || variables_.contains("CC");
  if (config_.support("CC_IS_CLANG") == Support::yes && !names_compiler) {
    fail("other-compiler",
         "{} was made for clang, and gcc would drop what only clang has\n  add LLVM=1, or CC=gcc",
         config_file_.native());
  }
  if (arch_ == host_arch() || names_compiler || !variable("CROSS_COMPILE").empty()) return;
  const std::string prefix = fmt::format("{}-", names_of(arch_).triplet);
  if (!find_program(prefix + "gcc")) {
    fail("missing-program",
         "kconfig asks the compiler what it can do, and there is no {0}gcc\n  add "
         "CROSS_COMPILE=PREFIX or LLVM=1, or install gcc-{1}",
         prefix, replace_all(names_of(arch_).triplet, "_", "-"));
  }
  variables_["CROSS_COMPILE"] = prefix;
  note("cross-compiling", "using ARCH={} CROSS_COMPILE={}", variables_["ARCH"], prefix);
}

std::string KernelTree::source_arch() const {
  return std::string(arch_ == Arch::x86_64 ? "x86" : names_of(arch_).kernel);
}

Bytes KernelTree::settle(const KernelConfig& config) const {
  for (const char* program : {"make", "gcc", "flex", "bison"}) require_program(program, program);
  const TempDir scratch;
  const fs::path draft = fs::absolute(scratch / "config");
  write_file(draft, config.text());
  Command make{.argv = {"make", "-s", fmt::format("-j{}", jobs()), "olddefconfig"},
               .directory = source_,
               .environment = {"MAKEFLAGS", "MFLAGS", "KBUILD_OUTPUT"}};
  std::map<std::string, std::string> variables = variables_;
  variables["KCONFIG_CONFIG"] = draft;
  for (const auto& [name, value] : variables) make.argv.push_back(name + "=" + value);
  // Where kconfig finds none of these, it makes them, and a build would take them for current.
  for (const char* name : {"KCONFIG_AUTOCONFIG", "KCONFIG_AUTOHEADER", "KCONFIG_RUSTCCFG"}) {
    make.environment.push_back(fmt::format("{}={}.made/{}", name, draft.native(), name));
  }
  const Outcome outcome = run_program(make);
  if (outcome.status != 0) {
    fail("program-failed", "`make olddefconfig` failed in {}; {} is as it was{}", source_.native(),
         config_file_.native(), quote_tail(outcome.errors, 8));
  }
  return Bytes(std::string(read_file(draft).view()));
}

void KernelTree::replace_config(const Bytes& text) const {
  Output(config_file_.native() + ".old", {}).write(original_.view());
  const auto mode = static_cast<unsigned>(fs::status(config_file_).permissions());
  Output(config_file_, {}).write(text.view(), mode);
}

}  // namespace pack::kconfig
