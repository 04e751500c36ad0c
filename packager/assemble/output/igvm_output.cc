#include "assemble/output/igvm_output.h"

#include "assemble/output/generate.h"
#include "base/log.h"
#include "formats/igvm/start.h"
#include "verify/record.h"

namespace pack::assemble {
namespace {

// What stands in for a boot shim that is not known yet.
constexpr uint64_t kUsualBootShim = 2 * kMiB;

constexpr const char* kUnpackedKernel = "igvm/kernel";

void require_arch(const Bytes& file, const std::string& name, Arch arch) {
  const std::optional<ElfFile> elf = ElfFile::open(file);
  if (elf && elf->arch() != arch) {
    fail("wrong-arch", "{} is for {}, but the image is for {}", name, elf->machine_name(),
         to_string(arch));
  }
}

void require_same_kernel(const KernelImage& other, const std::string& name,
                         const KernelImage& checked) {
  if (other.arch == checked.arch && other.banner == checked.banner &&
      other.build_id == checked.build_id) {
    return;
  }
  fail("wrong-kernel",
       "{} is not the kernel that the image is built and checked for\n  name it under `kernel` "
       "instead",
       name);
}

// A bare name that is not in the current directory is looked for beside the manifest that it
// replaces, which is where a checkout keeps its others.
std::optional<Source> chosen_manifest(const Manifest& manifest, const std::string& override) {
  if (override.empty()) return manifest.igvm.manifest;
  const fs::path beside =
      fs::path(manifest.igvm.manifest.value_or(Source()).location).parent_path() / override;
  return Source::parse_argument(
      !is_present(override) && is_file(beside) ? beside.native() : override, "--override-manifest");
}

// igvmfilegen decompresses nothing. It loads an ELF vmlinux on x86_64, and a flat Image on arm64.
Bytes unpacked_form(const KernelImage& image) {
  if (image.contents.empty()) return image.file;
  const bool must_flatten = image.arch == Arch::aarch64 && has_elf_magic(image.contents);
  return must_flatten ? Placement::of(image.contents).flatten() : image.contents;
}

void require_loadable_image(const Bytes& image) {
  // Little-endian, with pages of 4 KiB, and at any address.
  constexpr uint64_t kWantedFlags = 0b1010;
  if ((load_le<uint64_t>(image.view(), 0x18) & 0b1111) != kWantedFlags) {
    fail("igvm-refused",
         "igvmfilegen refuses this kernel: on aarch64 it loads only a little-endian one with pages "
         "of 4 KiB\n  build it with CONFIG_ARM64_4K_PAGES=y");
  }
}

// Without a manifest, only x86_64 has a guest to write inputs for.
void explain_no_default(Arch arch, const IgvmOptions& options) {
  const std::string why =
      arch == Arch::riscv64
          ? "IGVM has no riscv64 guests"
          : "igvmfilegen has no self-contained Linux guest for aarch64, so there is no igvm/\n  to "
            "get one, name an OpenHCL manifest with `igvm.manifest` or --override-manifest";
  if (options.run_igvmfilegen || options.confidential_debug) fail("no-igvm", "{}", why);
  if (arch != Arch::riscv64) note("no-igvm", "{}", why);
}

}  // namespace

std::optional<IgvmOutput> IgvmOutput::prepare(const Manifest& manifest, const IgvmOptions& options,
                                              const Resolved& resolved, fetch::Sources& sources) {
  const std::optional<Source> source = chosen_manifest(manifest, options.override_manifest);
  if (!source && manifest.arch != Arch::x86_64) {
    explain_no_default(manifest.arch, options);
    return std::nullopt;
  }
  const std::optional<fetch::FoundFile> file =
      source ? std::optional(sources.file(*source)) : std::nullopt;
  IgvmOutput output(file ? IgvmPlan::parse(file->entry.data, file->name, manifest.arch)
                         : IgvmPlan::snp_linux_direct(manifest.init_path()),
                    manifest);
  output.is_named_ = source.has_value();
  if (options.confidential_debug) output.plan_.enable_confidential_debug();
  if (output.is_named_) output.plan_.validate();
  if (options.run_igvmfilegen) output.igvmfilegen_ = find_igvmfilegen(manifest.igvm.igvmfilegen);

  GuestLoad& load = output.load_;
  load.arch = manifest.arch;
  load.boot_shim = kUsualBootShim;
  load.resident = resident_size(resolved.tree);
  load.entries = resolved.tree.size();
  load.with_perf_tools = manifest.with_perf_tools();
  if (resolved.kernel) output.kernel_ = &*resolved.kernel;
  if (resolved.kernel && resolved.kernel->image) {
    output.take_kernel(*resolved.kernel->image, verify::kKernelName);
  }
  for (const auto& resource : manifest.igvm.resources) {
    blame(resource.second.origin, [&] {
      output.take_resource(resource.first, resource.second.text, sources.context().inputs);
    });
  }
  output.report_missing_resources();
  if (options.run_igvmfilegen) output.require_start(resolved.tree);
  if (manifest.with_perf_tools()) output.advise();
  return output;
}

void IgvmOutput::take_kernel(const KernelImage& image, const fs::path& file) {
  if (plan_.kernel_resources().empty()) return;
  // A Linux-direct guest can also be a bzImage. That spares every plain build a large file.
  const bool stays = !is_asked_for() && has_boot_header(image.file);
  const Bytes loaded = stays ? image.file : unpacked_form(image);
  if (load_.arch == Arch::aarch64) require_loadable_image(loaded);
  load_.kernel = Placement::of(loaded);
  unpacked_kernel_ = loaded == image.file ? Bytes() : loaded;
  kernel_file_ = unpacked_kernel_.empty() ? file : kUnpackedKernel;
}

void IgvmOutput::take_resource(const std::string& name, const fs::path& path,
                               fetch::Inputs& inputs) {
  check_igvm_resource(name, path);
  if (has(plan_.image_resources(), name)) {
    fail("igvm-resource", "{} is the image that this build writes\n  leave it out", name);
  }
  const Bytes file = inputs.read(path);
  require_arch(file, path, load_.arch);
  if (has(plan_.kernel_resources(), name)) {
    const KernelImage image = KernelImage::read(file, path);
    if (kernel_ != nullptr && kernel_->image) {
      require_same_kernel(image, path, *kernel_->image);
    } else if (!igvmfilegen_.empty()) {
      resource_kernel_ = std::make_shared<const Kernel>(kernel_of(image));
      kernel_ = resource_kernel_.get();
    }
    return take_kernel(image, fs::absolute(path));
  }

  const bool is_inner_kernel =
      name == "linux_kernel" && plan_.has_openhcl() && load_.arch == Arch::x86_64;
  if (is_inner_kernel && has_boot_header(file)) {
    fail("igvm-refused",
         "igvmfilegen cannot load a bzImage as OpenHCL's inner guest\n  give the vmlinux");
  }
  if ((is_inner_kernel || has({"openhcl_boot", "underhill_sidecar"}, name)) &&
      !has_elf_magic(file)) {
    warn("igvm-resource", "igvmfilegen loads the resource {} from an ELF file, and {} is not one",
         name, path.native());
  }
  const Placement placement = Placement::of(file);
  if (name == "underhill_sidecar") load_.sidecar = placement.span();
  if (name == "openhcl_boot") load_.boot_shim = placement.span();
  if (is_inner_kernel) load_.inner_kernel = {placement.start(), placement.span()};
  if (name == "linux_initrd") load_.inner_initrd = file.size();
}

void IgvmOutput::report_missing_resources() const {
  if (plan_.image_resources().empty()) {
    warn("igvm-without-image",
         "no guest of the IGVM manifest takes an initrd, so the IGVM file will not hold this "
         "image\n  use one with an `openhcl` image, or with `use_initrd`");
  }
  const IgvmResources known = resources_in("", "image");
  for (const std::string& name : plan_.required_resources()) {
    if (known.contains(name)) continue;
    const std::string message = fmt::format(
        "igvmfilegen needs the resource {0}\n  set it with `--resource {0}=PATH`", name);
    if (!igvmfilegen_.empty()) fail("igvm-resource", "{}", message);
    if (is_named_) warn("igvm-resource", "{}", message);
  }
}

// Where no file is made yet, the check `igvm` warns of the same.
void IgvmOutput::require_start(const Tree& tree) const {
  for (const IgvmGuest& guest : guests()) {
    for (const auto& [cause, cure, is_certain] : start_obstacles(guest, tree, kernel_)) {
      if (is_certain) fail("igvm-cannot-start", "--igvm: {}\n  {}", cause, cure);
    }
  }
}

std::vector<IgvmGuest> IgvmOutput::guests() const {
  return is_asked_for() ? plan_.guests() : std::vector<IgvmGuest>();
}

void IgvmOutput::advise() const {
  Strings hardware;
  for (const IgvmGuest& guest : guests()) {
    if (guest.is_hardware_isolated()) add_once(hardware, guest.isolation);
  }
  if (plan_.has_openhcl()) {
    note("how-to-record",
         "to record in OpenHCL: ohcldiag-dev VM run -- /usr/bin/pack-record --text -a -d 10 > "
         "perf.log");
  }
  if (hardware.empty()) return;
  note("no-counters",
       "on {}, hardware counters are probably absent; cpu-clock works, and pack-record falls back "
       "to it{}",
       join(hardware, " and "),
       has(hardware, "tdx") ? "\n  for counters on TDX, the host must set the PERFMON attribute at "
                              "launch; an IGVM file cannot ask for it"
                            : "");
}

void IgvmOutput::fit_memory(uint64_t image_size) {
  load_.image = image_size;
  try {
    plan_.fit_memory(load_, is_named_ && manifest_->igvm.memory == IgvmMemory::fixed);
  } catch (const Error& error) {
    if (is_asked_for()) throw;
    note("no-igvm", "there is no igvm/: {}", error.what());
    is_dropped_ = true;
  }
}

IgvmResources IgvmOutput::resources_in(const fs::path& directory,
                                       const std::string& image_file) const {
  IgvmResources resources;
  for (const auto& [name, path] : manifest_->igvm.resources) resources[name] = path.text;
  for (const std::string& name : plan_.image_resources()) resources[name] = directory / image_file;
  for (const std::string& name : plan_.kernel_resources()) {
    if (!kernel_file_.empty()) resources[name] = directory / kernel_file_;
  }
  return resources;
}

void IgvmOutput::write(const fs::path& draft, const fs::path& destination,
                       const std::string& image_file) const {
  if (is_dropped_) return;
  if (!unpacked_kernel_.empty()) write_file(draft / kernel_file_, unpacked_kernel_);
  write_file(draft / "igvm/manifest.json", plan_.text());
  write_file(draft / "igvm/resources.json", resources_text(resources_in(destination, image_file)));
  if (igvmfilegen_.empty()) return;
  const std::string name = "igvm/" + manifest_->name + ".igvm";
  const size_t platforms = generate_igvm_file(igvmfilegen_, plan_, resources_in(draft, image_file),
                                              read_file(draft / image_file), draft / name);
  note("igvm-written", "{}: holds the image for {}", name, count_of(platforms, "platform"));
}

}  // namespace pack::assemble
