// Does the image unpack, and is it what it was meant to be?

#include <sys/stat.h>

#include "base/hash.h"
#include "formats/image/hard_links.h"
#include "verify/checks/context.h"

namespace pack::verify {
namespace {

std::vector<std::string_view> loaded_sections(const ElfFile& file) {
  std::vector<std::string_view> contents;
  for (const ElfSection& section : file.sections()) {
    if (section.allocated) contents.push_back(section.data);
  }
  return contents;
}

bool is_same_program(const Entry& a, const Entry& b) {
  const std::optional<ElfFile> first = ElfFile::open(a.data);
  const std::optional<ElfFile> second = ElfFile::open(b.data);
  if (!first || !second || !first->is_loadable() || second->is_truncated()) return false;
  return loaded_sections(*first) == loaded_sections(*second) && first->code() == second->code();
}

Strings compare(const ExpectedEntry& expected, const Entry& found, bool data_is_known_good) {
  Strings changes = differences(expected.entry, found);
  if (expected.entry.type != found.type) return changes;
  if (expected.entry.reason == kImpliedParent && expected.sha256.empty()) return {};
  // Another tool, or another level of `symbols.guest`, strips a program differently.
  const bool same_data = expected.sha256.empty()
                             ? !has(changes, "content") || is_same_program(expected.entry, found)
                             : data_is_known_good || sha256(found.data) == expected.sha256;
  std::erase(changes, "content");
  if (!same_data) changes.emplace_back("content");
  return changes;
}

void compare_all(const Context& context, const Expectation& expectation, Findings& findings) {
  const bool is_record = !expectation.image_sha256.empty();
  const bool untouched = is_record && sha256(context.subject.image) == expectation.image_sha256;
  const char* const cure = is_record
                               ? "the image was changed after the build: build it again"
                               : "build the image from this manifest, with the same -D and --with";
  SeenFiles seen;
  for (const auto& [path, expected] : expectation.entries) {
    const Walk at = context.tree.walk(path.str(), expected.entry.is_dir());
    if (!at.found()) {
      findings.about(path).fail(
          fmt::format("{} is in {}, but not in the image", path.str(), expectation.source), cure);
      continue;
    }
    const Entry found = context.tree.load(at.path);
    const std::string changes = join(compare(expected, found, untouched), ", ");
    if (changes.empty() || !seen.is_new(found, changes)) continue;
    findings.about(at.path).fail(
        fmt::format("{} differs from {}: {}", context.shown(at.path), expectation.source, changes),
        cure);
  }
  for (const auto& [path, entry] : context.tree) {
    if (expectation.entries.contains(path) || entry.origin == kBuiltIntoKernel || entry.is_dir())
      continue;
    findings.about(path).add(is_record ? Status::fail : Status::warn,
                             fmt::format("not in {}: {}", expectation.source, path.str()), cure);
  }
  if (is_record && !untouched && findings.empty()) {
    findings.warn("the image has the right files, but not the bytes that were built", cure);
  }
}

// Only a kernel that is known to be older gets past what stops 7.2.
Status gravity_of(const UnpackProblem& problem, const Kernel* kernel) {
  if (problem.kind == UnpackProblem::Kind::ignores) return Status::warn;
  if (problem.kind != UnpackProblem::Kind::stops_since_7_2 || kernel == nullptr)
    return Status::fail;
  const std::optional<KernelVersion> version = KernelVersion::parse(kernel->release);
  return version && *version < KernelVersion{7, 2} ? Status::warn : Status::fail;
}

}  // namespace

CheckResult check_unpack(Context& context, Findings& findings) {
  const Initrd* initrd = context.subject.initrd;
  if (initrd == nullptr) return could_not_tell("the image was not read back");
  for (const UnpackProblem& problem : initrd->problems) {
    findings.about(problem.path)
        .add(gravity_of(problem, context.subject.kernel), problem.cause, problem.cure);
  }
  return findings.or_pass(
      count_of(context.tree.size(), "entry", "entries") +
      (context.subject.is_initrd ? " in " + count_of(initrd->segments.size(), "segment") : ""));
}

CheckResult check_decompressors(Context& context, Findings& findings) {
  if (!context.subject.is_initrd) return not_applicable("this is not an initrd");
  if (!context.kernel_config) return could_not_tell("no kernel config is known");
  Strings usable;
  for (const char* codec : {"gzip", "zstd", "xz", "lz4"}) {
    if (context.kernel_support(fmt::format("initrd-{}", codec)) == Support::yes) {
      usable.emplace_back(codec);
    }
  }
  usable.emplace_back("none");

  Strings used;
  const auto require = [&](const std::string& capability, const std::string& what,
                           const std::string& alternative) {
    const Support support = context.kernel_support(capability);
    if (support == Support::no) {
      findings.fail("the kernel cannot unpack " + what,
                    context.how_to_enable(capability) + alternative);
    }
    if (support == Support::unknown) {
      findings.add(Status::warn,
                   "the config is a fragment, and does not say whether the kernel unpacks " + what,
                   "give the whole .config", Verdict::unknown);
    }
  };
  require("initrd", "an initrd", "");
  for (const Codec codec : context.subject.codecs) {
    if (codec == Codec::none) continue;
    used.push_back(to_string(codec));
    require("initrd-" + used.back(), used.back(),
            ", or choose another compression: " + join(usable, ", "));
  }
  const Initrd* initrd = context.subject.initrd;
  for (const Segment& segment : initrd != nullptr ? initrd->segments : std::vector<Segment>()) {
    if (segment.branch_filter.empty()) continue;
    const std::string option = "XZ_DEC_" + segment.branch_filter;
    if (context.kernel_option(option) == Support::unknown) {
      findings.leave_open("the config does not say whether the kernel has " + option);
    } else if (context.kernel_option(option) == Support::no) {
      findings.fail(
          fmt::format("the kernel cannot unpack xz with the {} filter", segment.branch_filter),
          fmt::format("set CONFIG_{}=y, or compress it with no filter", option));
    }
  }
  return findings.or_pass("the kernel unpacks " + (used.empty() ? "an initrd" : join(used, ", ")));
}

CheckResult check_contents(Context& context, Findings& findings) {
  if (context.subject.expectations.empty()) {
    return not_applicable("no manifest or build.json to compare with");
  }
  Strings sources;
  for (const Expectation& expectation : context.subject.expectations) {
    compare_all(context, expectation, findings);
    sources.push_back(expectation.source);
  }
  return findings.or_pass("the image agrees with " + join(sources, " and "));
}

CheckResult check_limits(Context& context, Findings& findings) {
  Strings within;
  const auto hold = [&](const char* key, std::optional<uint64_t> size,
                        std::optional<uint64_t> limit) {
    if (!limit) return;
    within.push_back(
        fmt::format("{} {} of {}", key, size ? human_size(*size) : "?", human_size(*limit)));
    if (!size) return findings.leave_open("the image was not written, so its size is not known");
    if (*size <= *limit) return;
    findings.fail(fmt::format("{} is {} over `limits.{}`, which is {}", human_size(*size),
                              human_size(*size - *limit), key, human_size(*limit)),
                  "remove something or raise the limit; `pack size` and `pack build --dry-run` "
                  "show what is large");
  };
  hold("image", context.subject.image_size, context.subject.limits.image);
  hold("unpacked", context.tree.file_bytes(), context.subject.limits.unpacked);
  return within.empty() ? not_applicable("no limits are set")
                        : findings.or_pass(join(within, ", "));
}

CheckResult check_permissions(Context& context, Findings& findings) {
  SeenFiles seen;
  for (const auto& [path, entry] : context.tree) {
    if (!seen.is_new(entry)) continue;
    const auto point_out = [&, &at = path](const char* what) {
      findings.about(at).warn(context.shown(at) + " is " + what,
                              "if that is not meant, give it another `mode`");
    };
    if (entry.is_file() && (entry.mode & S_ISUID) != 0) point_out("setuid");
    if (entry.is_file() && (entry.mode & S_ISGID) != 0) point_out("setgid");
    const bool guarded = entry.is_dir() && (entry.mode & S_ISVTX) != 0;
    if ((entry.is_file() || entry.is_dir()) && (entry.mode & S_IWOTH) != 0 && !guarded) {
      point_out("world-writable");
    }
  }
  return findings.or_pass("nothing is setuid or world-writable");
}

}  // namespace pack::verify
