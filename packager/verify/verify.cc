#include "verify/verify.h"

#include <algorithm>

namespace pack::verify {
namespace {

// Gathers what is known, from the weakest source to the strongest: the build's record, the
// manifest, the flags.
class Verifier {
 public:
  Verifier(const OpenedImage& image, const VerifyOptions& options)
      : image_(image), options_(options), initrd_(image.read(keep_all, options.read_limits)) {
    subject_.tree = &initrd_.tree;
    subject_.initrd = &initrd_;
    subject_.opened = &image;
    subject_.image = image.is_initrd() ? image.bytes : image.stored;
    subject_.image_size = initrd_.size;
    describe_format(image, subject_);
    for (const Segment& segment : initrd_.segments) subject_.codecs.insert(segment.codec);
    subject_.init = image.init(initrd_.tree);
    // A container is started by its runtime, and a build has checked the init that it was asked
    // for.
    subject_.init_is_optional = image.container || (image.record && !image.is_initrd());
    subject_.command_line = image.command_line;
    if (image.unified) kernel_ = kernel_of(KernelImage::read(image.unified->kernel, image.name));
  }

  std::vector<CheckResult> verify() {
    if (image_.record) learn_from_record(*image_.record);
    if (image_.igvm) learn_from_igvm(*image_.igvm);
    if (options_.add_demands) learn_from_manifest();
    learn_from_flags();
    load_kernel_parts();
    load_bundle();
    return run_checks(subject_);
  }

 private:
  void learn_from_record(const BuildRecord& record) {
    subject_.arch = record.arch;
    // What a user who is not root writes into a directory is that user's.
    const Entry top = initrd_.tree.top();
    for (auto& [path, entry] : initrd_.tree) {
      const auto recorded = record.contents.entries.find(path);
      entry.is_original =
          recorded != record.contents.entries.end() && recorded->second.entry.is_original;
      if (image_.kind != ImageKind::directory) continue;
      if (entry.uid == top.uid) entry.uid = 0;
      if (entry.gid == top.gid) entry.gid = 0;
    }
    if (has(record.features, "perf-tools")) subject_.perf = PerfExpectation::present;
    subject_.required_capabilities = record.required_capabilities;
    subject_.tool_files = record.tool_files;
    subject_.expectations.push_back(record.contents);
    subject_.limits = record.limits;
    subject_.allowed_failures = record.allowed_failures;
    subject_.igvm_guests = image_.planned_guests();
    if (record.has_kernel) kernel_file_ = image_.directory / kKernelName;
    if (record.has_kernel_config) config_file_ = image_.directory / kKernelConfigName;
  }

  void learn_from_igvm(const IgvmFile& file) {
    const LoadedGuest& first = *image_.guests[0];
    subject_.arch = file.arch();
    subject_.init_is_optional = first.can_do_without_init();
    for (const LoadedGuest* guest : image_.guests) subject_.igvm_guests.push_back(*guest);
    subject_.kernel_entry_offset = first.entry_offset();
    kernel_ = kernel_of(first.read_kernel(file.arch()));
    subject_.kernel_in_igvm_file = &*kernel_;
  }

  void learn_from_manifest() {
    if (options_.arch) subject_.arch = options_.arch;
    std::optional<Kernel> kernel = options_.add_demands(subject_, image_.record);
    if (kernel_file_.empty() && !kernel_) kernel_ = std::move(kernel);
  }

  void learn_from_flags() {
    if (options_.perf != PerfExpectation::either) subject_.perf = options_.perf;
    if (options_.arch) subject_.arch = options_.arch;
    if (!options_.init.empty()) {
      subject_.init = ImagePath(options_.init).str();
      if (!subject_.is_initrd) subject_.init_is_optional = false;
    }
    for (const std::string& id : options_.allowed_failures) {
      require_waivable(id);
      subject_.allowed_failures.push_back(id);
    }
    subject_.boot = options_.boot;
    if (!options_.kernel.empty()) {
      require_input(options_.kernel, kKernelFileCure);
      // Another kernel has another config.
      if (!is_file(kernel_file_) || !(read_file(kernel_file_) == read_file(options_.kernel))) {
        config_file_.clear();
      }
      kernel_file_ = options_.kernel;
    }
    if (!options_.kernel_config.empty()) config_file_ = options_.kernel_config;
  }

  void load_kernel_parts() {
    if (!kernel_file_.empty()) {
      if (image_.igvm)
        subject_.kernel_in_igvm_file = &replaced_kernel_.emplace(std::move(*kernel_));
      kernel_ = kernel_of(KernelImage::read(read_file(kernel_file_), kernel_file_));
    }
    if (!config_file_.empty()) {
      if (!kernel_) kernel_.emplace();
      kernel_->config = KernelConfig::parse(read_file(config_file_), config_file_);
    }
    if (kernel_) subject_.kernel = &*kernel_;
  }

  void load_bundle() {
    const fs::path own = image_.directory / kBundleName;
    if (!options_.bundle.empty()) {
      bundle_ = symbols::Bundle::open(options_.bundle);
    } else if (image_.record) {
      // A build directory that has lost its bundle fails the checks, and is not bad usage.
      bundle_ = is_file(own / "bundle.json") ? symbols::Bundle::open(own) : symbols::Bundle();
    }
    if (bundle_) subject_.bundle = &*bundle_;
  }

  const OpenedImage& image_;
  const VerifyOptions& options_;
  Initrd initrd_;
  Subject subject_;
  fs::path kernel_file_;
  fs::path config_file_;
  std::optional<Kernel> kernel_;
  std::optional<Kernel> replaced_kernel_;
  std::optional<symbols::Bundle> bundle_;
};

// The flags describe the image that the user built, which is OpenHCL's. Its inner guest ships all
// the same, so it must be sound and pass the gate.
VerifyOptions for_inner_guest(const VerifyOptions& outer) {
  VerifyOptions options;
  if (outer.perf == PerfExpectation::absent) options.perf = outer.perf;
  options.allowed_failures = outer.allowed_failures;
  if (outer.boot) options.boot = {outer.boot->timeout_seconds, false};
  options.read_limits = outer.read_limits;
  return options;
}

void merge(const CheckResult& check, const std::string& platforms, CheckResult& merged) {
  merged.id = check.id;
  merged.verdict = std::max(merged.verdict, check.verdict);
  merged.excused += check.excused;
  if (!check.summary.empty()) {
    merged.summary += (merged.summary.empty() ? "" : "\n") + platforms + ": " + check.summary;
  }
  for (Diagnostic finding : check.findings) {
    finding.cause = platforms + ": " + finding.cause;
    merged.findings.push_back(std::move(finding));
  }
  std::ranges::stable_sort(merged.findings, std::greater(), &Diagnostic::severity);
}

}  // namespace

std::vector<CheckResult> verify(const std::vector<OpenedImage>& images,
                                const VerifyOptions& options) {
  std::vector<CheckResult> merged;
  for (const OpenedImage& image : images) {
    if (images.size() == 1) return Verifier(image, options).verify();
    const bool is_beside_openhcl = image.igvm && image.guests[0]->role == IgvmGuest::Role::inner &&
                                   images[0].guests[0]->is_openhcl();
    const std::vector<CheckResult> checks =
        Verifier(image, is_beside_openhcl ? for_inner_guest(options) : options).verify();
    merged.resize(checks.size());
    for (size_t i = 0; i < checks.size(); ++i) merge(checks[i], image.platform_names(), merged[i]);
  }
  return merged;
}

}  // namespace pack::verify
