#include "verify/verify.h"

#include <unistd.h>

#include <algorithm>

#include "assemble/output/demands.h"
#include "base/output.h"
#include "cli/boot_flags.h"
#include "cli/console.h"

namespace pack::cli {
namespace {

using verify::CheckResult;

struct Arguments {
  std::string image;
  bool with_perf = false;
  bool without_perf = false;
  std::string manifest;
  Strings features;
  Strings definitions;
  std::string arch;
  bool strict = false;
  bool boot = false;
  BootFlags guest;
  std::string output;
  std::string junit;
  ReadFlags read;
  verify::VerifyOptions options;

  const Parameters parameters = read.after(guest.after(
      {{"IMAGE", &image, kImageHelp},
       {"--with-perf-tools", &with_perf, "A working perf must be inside"},
       {"--without-perf-tools", &without_perf, "No profiler, tracer or debugger may be inside"},
       {"--manifest", &manifest, "The image must hold what this manifest says", "FILE"},
       {"--with", &features, "A feature of that manifest; repeatable", "NAME"},
       {"-D,--define", &definitions, "A variable of that manifest; repeatable", "NAME=VALUE"},
       {"--kernel", &options.kernel, "The kernel image that will boot it", "FILE"},
       {"--kernel-config", &options.kernel_config, "That kernel's config", "FILE"},
       {"--symbols", &options.bundle, "The symbol bundle that must match", "BUNDLE"},
       {"--init", &options.init, "Default /init, or /sbin/init in a root filesystem", "PATH"},
       {"--arch", &arch, "Default: the kernel's, else that of most programs", "ARCH"},
       {"--strict", &strict, "Warnings fail"},
       {"--allow", &options.allowed_failures,
        "Count this check's failure as a warning, or only for those paths; repeatable",
        "ID[:GLOB]"},
       {"--boot", &boot, "Boot it in QEMU, and record a probe with its own perf"},
       {"--timeout", &guest.timeout,
        fmt::format("The time limit of --boot; default {}", verify::BootOptions().timeout_seconds),
        "SECONDS"},
       {"--junit", &junit, "Also write a JUnit report", "FILE"},
       {"-o,--output", &output, "Where the files of --get go; default IMAGE-verify", "DIR"},
       json_flag()}));
};

bool counts_as_failure(const CheckResult& check, bool strict) {
  return check.status() == verify::Status::fail ||
         (strict && check.findings.size() > check.excused);
}

void print_table(const std::vector<CheckResult>& checks) {
  constexpr auto kColours =
      std::to_array({Colour::grey, Colour::green, Colour::yellow, Colour::red});
  const size_t most = console().is_verbose ? SIZE_MAX : verify::kListedFindings;
  for (const CheckResult& check : checks) {
    print("{}  {:<15} {}\n",
          coloured(to_string(check.status()), kColours.at(static_cast<size_t>(check.status())),
                   STDOUT_FILENO),
          check.id,
          replace_all(printable(check.message(most), "\n"), "\n", "\n" + std::string(22, ' ')));
  }
}

std::string junit_report(const std::vector<CheckResult>& checks, const std::string& image,
                         bool strict) {
  std::string cases;
  size_t failures = 0;
  for (const CheckResult& check : checks) {
    std::string detail = fmt::format("<system-out>{}: {}</system-out>", to_string(check.status()),
                                     xml_text(check.message()));
    if (check.status() == verify::Status::skip) {
      detail = fmt::format("<skipped message=\"{}\"/>", xml_text(check.message()));
    }
    if (counts_as_failure(check, strict)) {
      ++failures;
      detail = fmt::format("<failure message=\"{0}\">{0}</failure>", xml_text(check.message()));
    }
    cases += fmt::format("    <testcase classname=\"pack.verify\" name=\"{}\">{}</testcase>\n",
                         check.id, detail);
  }
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      "  <testsuite name=\"pack verify {}\" tests=\"{}\" failures=\"{}\" errors=\"0\" "
      "skipped=\"{}\">\n{}  </testsuite>\n</testsuites>\n",
      xml_text(image), checks.size(), failures,
      std::ranges::count(checks, verify::Status::skip, &CheckResult::status), cases);
}

verify::VerifyOptions options_from(const Arguments& arguments) {
  verify::VerifyOptions options = arguments.options;
  if (arguments.with_perf && arguments.without_perf) {
    fail("usage",
         "--with-perf-tools and --without-perf-tools contradict each other\n  pass one of them");
  }
  if (arguments.manifest.empty() &&
      !(arguments.features.empty() && arguments.definitions.empty())) {
    fail("usage", "-D and --with say how to read a manifest\n  name it with --manifest");
  }
  if (arguments.with_perf) options.perf = verify::PerfExpectation::present;
  if (arguments.without_perf) options.perf = verify::PerfExpectation::absent;
  if (!arguments.manifest.empty()) {
    options.add_demands = [&arguments, definitions = parse_definitions(arguments.definitions)](
                              verify::Subject& subject,
                              const std::optional<verify::BuildRecord>& record) {
      Strings features =
          arguments.features.empty() && record ? record->features : arguments.features;
      if (arguments.with_perf) add_once(features, "perf-tools");
      return assemble::demand_manifest(subject, arguments.manifest, features, definitions);
    };
  }
  options.arch = parse_arch_flag(arguments.arch);
  Strings about_boot = arguments.guest.settings().names();
  std::erase(about_boot, "timeout");
  if (!arguments.boot && !about_boot.empty()) {
    fail("usage", "--{} says how to boot the image\n  add --boot", about_boot[0]);
  }
  options.read_limits = arguments.read.limits();
  return options;
}

void add_boot(const Arguments& arguments, const verify::OpenedImage& image,
              verify::VerifyOptions& options) {
  BootFlags flags = arguments.guest;
  flags.kernel = options.kernel;
  verify::BootOptions& boot = options.boot.emplace();
  boot.settings = with_defaults(flags.settings(), image);
  options.kernel = boot.settings.kernel();
  if (const auto seconds = boot.settings.timeout_seconds()) boot.timeout_seconds = *seconds;
  const GuestFiles files(output_folder(arguments.output, arguments.image, "verify"),
                         arguments.image, boot.settings);
  boot.on_files = [files](const std::map<std::string, Bytes>& received) { files.save(received); };
}

int run_verify(const Arguments& arguments) {
  verify::VerifyOptions options = options_from(arguments);
  const std::vector<verify::OpenedImage> images =
      verify::OpenedImage::open_all(arguments.image, arguments.read.platform);
  if (arguments.boot) add_boot(arguments, images.at(0), options);
  const fs::path image = arguments.image;
  const Output junit(arguments.junit,
                     {image, images.at(0).name, image / verify::kRecordName,
                      image / verify::kKernelName, image / verify::kKernelConfigName,
                      arguments.manifest, options.kernel, options.kernel_config, options.bundle});
  junit.only_over("JUnit report", [](const Bytes& old) { return contains(old.view(), "<test"); });
  const std::vector<CheckResult> checks = verify::verify(images, options);
  const auto failures = std::ranges::count_if(
      checks, [&](const CheckResult& check) { return counts_as_failure(check, arguments.strict); });
  if (!arguments.junit.empty()) {
    junit.write(junit_report(checks, arguments.image, arguments.strict));
  }
  if (console().wants_json) {
    console().keep_findings(checks);
    console().set_result(verify::checks_to_json(checks, failures == 0));
  } else {
    print_table(checks);
    const auto untold = std::ranges::count(checks, verify::Verdict::unknown, &CheckResult::verdict);
    print("{}: {}{}\n", printable(arguments.image),
          failures == 0 ? "ok" : count_of(static_cast<uint64_t>(failures), "check") + " failed",
          untold == 0
              ? ""
              : "; " + count_of(static_cast<uint64_t>(untold), "check") + " could not tell");
  }
  return failures == 0 ? kExitOk : kExitCheckFailed;
}

const Registration kVerify("verify", "Say whether an image will boot and profile, check by check",
                           "pack verify out/demo --boot", run_verify);

}  // namespace
}  // namespace pack::cli
