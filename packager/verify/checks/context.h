#pragma once

#include <map>
#include <optional>
#include <string>

#include "formats/elf/loader.h"
#include "formats/elf/tree_files.h"
#include "symbols/bundle/index.h"
#include "verify/checks/allowance.h"
#include "verify/checks/checks.h"
#include "vm/guest_run.h"

// What the families of checks share. checks.cc has the table.

namespace pack::verify {

// Collects what one check finds.
class Findings {
 public:
  // A failure that is allowed counts as a warning.
  Findings(const std::string& check, std::vector<Allowance> allowances)
      : id_("check-" + check), allowances_(std::move(allowances)) {}

  // What is wrong with a file that `pack inject` only copied was wrong before, and so is no
  // failure.
  void forgive_originals(const Subject& subject) { forgiving_ = &subject; }

  // The next finding is about this entry, and can be excused by its path.
  Findings& about(const ImagePath& path) {
    next_path_ = path;
    return *this;
  }

  void fail(const std::string& cause, const std::string& cure) { add(Status::fail, cause, cure); }
  void warn(const std::string& cause, const std::string& cure) { add(Status::warn, cause, cure); }
  // With the verdict `unknown`, the finding is that the check could not tell something.
  void add(Status gravity, const std::string& cause, const std::string& cure,
           Verdict verdict = Verdict::no);
  // Something that it could not tell, and that is not worth a warning. The check does not pass.
  void leave_open(const std::string& what) { add_once(left_open_, what); }
  bool empty() const { return findings_.empty(); }
  bool excuses(const ImagePath& path) const;

  // `summary` is the message if nothing was found.
  CheckResult or_pass(const std::string& summary) const;

 private:
  std::string id_;
  std::vector<Allowance> allowances_;
  const Subject* forgiving_ = nullptr;
  ImagePath next_path_;
  size_t excused_ = 0;
  Verdict verdict_ = Verdict::yes;
  std::vector<Diagnostic> findings_;
  std::set<std::string> causes_;
  Strings left_open_;
};

// For a check that is not made at all.
CheckResult not_applicable(const std::string& why);
CheckResult could_not_tell(const std::string& why);

// The subject, and what several checks work out from it.
class Context {
 public:
  explicit Context(const Subject& checked);

  // How the loader fares with this file.
  const LoadResult& load(const ImagePath& path);
  // Whether the guest's processor runs it. x86_64 also runs 32-bit x86.
  bool is_native(const ElfFile& file) const;
  // Why this kernel cannot map or run it, though the processor could. It continues the file's name.
  std::optional<Fault> kernel_obstacle(const ElfFile& file) const;
  // Whether a command line that is known, the config's or an IGVM guest's, switches this on.
  bool boots_with(const std::string& parameter) const;
  Support kernel_option(const std::string& option) const;
  Support kernel_support(const std::string& capability) const;
  // "set CONFIG_A=y CONFIG_B=y"
  std::string how_to_enable(const std::string& capability) const;
  // "/bin/sh (demo.yaml:14; also named /bin/ls)", as far as the entry has an origin and hard links.
  std::string shown(const ImagePath& path) const;

  const Subject& subject;
  const Tree& tree;
  std::map<ImagePath, ElfFile> elf_files;
  // Those that are not cut short, each under its first name.
  std::map<ImagePath, ElfFile> whole_elf_files;
  // As stated, else the kernel's, else that of most programs.
  std::optional<Arch> arch;
  // For that architecture, where it names none.
  std::optional<KernelConfig> kernel_config;
  bool has_index = false;
  symbols::DebuginfoIndex index;
  // Why an index that is there cannot be read.
  std::string index_error;
  std::optional<vm::GuestResult> guest;

 private:
  uint64_t page_size() const;

  Loader loader_;
  std::map<uint64_t, Strings> hard_links_;
  std::map<ImagePath, LoadResult> loads_;
};

// The program that a `#!` file names; nothing for other files.
std::optional<std::string> script_interpreter(const Entry& entry);

CheckResult check_unpack(Context& context, Findings& findings);
CheckResult check_decompressors(Context& context, Findings& findings);
CheckResult check_contents(Context& context, Findings& findings);
CheckResult check_limits(Context& context, Findings& findings);
CheckResult check_permissions(Context& context, Findings& findings);

CheckResult check_root(Context& context, Findings& findings);
CheckResult check_attributes(Context& context, Findings& findings);

CheckResult check_init(Context& context, Findings& findings);
CheckResult check_scripts(Context& context, Findings& findings);
CheckResult check_console(Context& context, Findings& findings);

CheckResult check_programs(Context& context, Findings& findings);
CheckResult check_libraries(Context& context, Findings& findings);
CheckResult check_links(Context& context, Findings& findings);

// Whether modprobe finds these modules, and those that the image loads at boot.
void judge_module_index(const Context& context, const std::vector<ImagePath>& modules,
                        Findings& findings);
CheckResult check_modules(Context& context, Findings& findings);
CheckResult check_kernel_config(Context& context, Findings& findings);

CheckResult check_perf(Context& context, Findings& findings);
CheckResult check_no_profiler(Context& context, Findings& findings);

// Without one, an image that has an index lacks evidence; any other may never have had a bundle.
CheckResult without_bundle(const Context& context);
CheckResult check_unwind(Context& context, Findings& findings);
CheckResult check_index(Context& context, Findings& findings);
CheckResult check_bundle(Context& context, Findings& findings);
CheckResult check_kernel_symbols(Context& context, Findings& findings);

CheckResult check_igvm(Context& context, Findings& findings);

// Nothing, and a finding, if the image lacks a driver or the init for it.
std::optional<vm::GuestRun> plan_test_boot(const Context& context, bool with_own_init,
                                           Findings& findings);
// Those of --get.
void deliver_files(const Context& context, const vm::GuestResult& guest, Findings& findings);
CheckResult check_boot_init(Context& context, Findings& findings);
CheckResult check_boot(Context& context, Findings& findings);
void add_probe_recording(const Context& context, vm::GuestRun& run);
CheckResult check_boot_stacks(Context& context, Findings& findings);

// Gives the test boot the work that check_boot_tools judges.
void add_tool_trials(const Context& context, vm::GuestRun& run);
CheckResult check_boot_tools(Context& context, Findings& findings);

}  // namespace pack::verify
