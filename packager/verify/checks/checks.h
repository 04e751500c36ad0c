#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/json.h"
#include "formats/archive/initrd.h"
#include "formats/igvm/guest.h"
#include "formats/kernel/kernel.h"
#include "symbols/bundle/bundle.h"
#include "verify/boot_settings.h"
#include "verify/checks/size_limits.h"

namespace pack::verify {

enum class PerfExpectation { either, present, absent };

// An entry that the image should have. With `sha256`, its data is not at hand.
struct ExpectedEntry {
  Entry entry;
  std::string sha256;
};

// What a build's record, or a manifest, says the image holds.
struct Expectation {
  std::string source;
  std::map<ImagePath, ExpectedEntry> entries;
  // For a record: the hash of the whole image. Entries that it does not list are then failures.
  std::string image_sha256{};
};

struct BootOptions {
  double timeout_seconds = 120;
  // Whether an image with no perf fails, unless it is meant to have none.
  bool must_record = true;
  BootSettings settings{};
  // Gets the files that those ask for, by their paths in the guest.
  std::function<void(const std::map<std::string, Bytes>&)> on_files{};
};

struct OpenedImage;

// What the kernel starts from a root filesystem.
constexpr const char* kRootInit = "/sbin/init";

// All that is known of an image. A check whose part is missing cannot tell.
struct Subject {
  const Tree* tree = nullptr;
  // Null in a build, which checks the tree that it means.
  const Initrd* initrd = nullptr;
  const OpenedImage* opened = nullptr;
  Bytes image;
  std::optional<uint64_t> image_size;
  std::set<Codec> codecs;
  // False for a root filesystem, which the kernel does not unpack.
  bool is_initrd = true;
  // "ext4" or "squashfs", once the files are in one; and "GPT" or "DOS", if that is in a partition.
  std::string filesystem;
  bool is_plain_ext2 = false;
  std::string partition_table;
  // That of a UKI.
  std::string command_line;
  // Leaves out the mere warnings about the files that `pack inject` found in the image.
  bool is_quiet_about_originals = false;

  std::optional<Arch> arch;
  std::string init = "/init";
  // An image whose manifest names no init may be a layer for another.
  bool init_is_optional = false;
  PerfExpectation perf = PerfExpectation::either;
  const Kernel* kernel = nullptr;
  Strings required_capabilities;
  const symbols::Bundle* bundle = nullptr;
  std::set<ImagePath> tool_files;
  std::vector<Expectation> expectations;
  SizeLimits limits;
  std::vector<IgvmGuest> igvm_guests;
  // Set if they are those of a finished file, not of a plan for one. `kernel` is this one too,
  // unless the user names another.
  const Kernel* kernel_in_igvm_file = nullptr;
  // How far into that kernel its entry point lies.
  uint64_t kernel_entry_offset = 0;
  // Which failures count as warnings: each is an Allowance.
  Strings allowed_failures;
  std::optional<BootOptions> boot;
};

// What a check found out. `none` is for one that was not asked for, or had nothing to look at.
// Where it found several things, the last in this list counts.
enum class Verdict { none, yes, unknown, no };
// How much that matters.
enum class Status { skip, pass, warn, fail };
std::string to_string(Verdict verdict);
std::string to_string(Status status);

constexpr size_t kListedFindings = 12;

struct CheckResult {
  std::string id;
  Verdict verdict = Verdict::none;
  // What held and what is left open, or why the check was not made.
  std::string summary;
  // The gravest come first.
  std::vector<Diagnostic> findings{};
  // How many of them the user has excused by their paths.
  size_t excused = 0;

  // That of the gravest finding. With none, only the verdict `yes` passes.
  Status status() const;
  // The first findings, each with its cure on an indented line, and then the summary.
  std::string message(size_t most_findings = kListedFindings) const;
};

// `build` and `verify` both run these. Only the boot checks run anything from the image.
std::vector<CheckResult> run_checks(const Subject& subject);

bool all_passed(const std::vector<CheckResult>& checks);
Json checks_to_json(const std::vector<CheckResult>& checks, bool ok);

// Fails on an unknown id, and on all of a check that is the whole point of a flag.
void require_waivable(const std::string& allowance);

}  // namespace pack::verify
