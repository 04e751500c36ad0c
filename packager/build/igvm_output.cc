#include "build/igvm_output.h"

#include "base/log.h"
#include "base/process.h"
#include "build/record.h"
#include "igvm/file.h"

namespace pack {
namespace {

// What stands in for a boot shim that is not known yet.
constexpr uint64_t kUsualBootShim = 2 * kMiB;

// An arm64 Image states its size in memory; an ELF file has it in its segments.
uint64_t span_of(const Bytes& file) {
  if (const std::optional<ElfFile> elf = ElfFile::open(file)) return elf->memory_span();
  const bool is_image = file.slice(0x38).view().starts_with("ARM\x64");
  return std::max<uint64_t>(file.size(), is_image ? load_le<uint64_t>(file.view(), 0x10) : 0);
}

void require_arch(const Bytes& file, const std::string& name, Arch arch) {
  const std::optional<ElfFile> elf = ElfFile::open(file);
  if (elf && elf->arch() != arch) {
    fail("{} is for {}, but the image is for {}", name, elf->machine_name(), to_string(arch));
  }
}

void require_same_kernel(const Bytes& file, const std::string& name, const Kernel& checked) {
  if (!checked.image) return;
  const KernelImage other = KernelImage::read(file, name);
  if (other.arch == checked.image->arch && other.banner == checked.image->banner &&
      other.build_id == checked.image->build_id) {
    return;
  }
  fail(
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

}  // namespace

std::optional<IgvmOutput> IgvmOutput::prepare(const Manifest& manifest, const IgvmOptions& options,
                                              const Resolved& resolved, Sources& sources) {
  const std::optional<Source> source = chosen_manifest(manifest, options.override_manifest);
  if (!source && manifest.arch == Arch::riscv64) {
    if (options.run_igvmfilegen || options.confidential_debug) fail("IGVM has no riscv64 guests");
    return std::nullopt;
  }
  const std::optional<FoundFile> file =
      source ? std::optional(sources.file(*source)) : std::nullopt;
  IgvmOutput output(
      file ? IgvmPlan::parse(file->entry.data, file->name, manifest.arch)
           : IgvmPlan::plain_linux(manifest.arch, manifest.init ? manifest.init->text : "/init"),
      manifest);
  output.plan_.warn_of_unknown_keys();
  if (options.confidential_debug) output.plan_.enable_confidential_debug();
  if (options.run_igvmfilegen) {
    const std::string program =
        manifest.igvm.igvmfilegen.empty() ? "igvmfilegen" : manifest.igvm.igvmfilegen;
    output.igvmfilegen_ = find_program(program).value_or("");
    if (output.igvmfilegen_.empty()) {
      fail(
          "--igvm: cannot run {}\n  build it with `cargo build -p igvmfilegen` in OpenVMM; put it "
          "on the PATH, or name it with `igvm.igvmfilegen`",
          program);
    }
  }
  output.find_resources(resolved, sources.context().inputs, source.has_value());
  if (manifest.with_perf_tools()) output.advise();
  return output;
}

void IgvmOutput::find_resources(const Resolved& resolved, Inputs& inputs, bool asked_for) {
  load_ = {manifest_->arch,
           0,
           0,
           kUsualBootShim,
           0,
           resident_size(resolved.tree),
           resolved.tree.size(),
           manifest_->with_perf_tools()};
  if (resolved.kernel && resolved.kernel->image) {
    const KernelImage& image = *resolved.kernel->image;
    load_.kernel = span_of(image.contents);
    // igvmfilegen loads an ELF vmlinux or a flat Image, and decompresses nothing.
    if ((asked_for || !igvmfilegen_.empty()) && !image.contents.empty() &&
        image.contents.data() != image.file.data()) {
      unpacked_kernel_ = image.contents;
    }
    kernel_file_ = unpacked_kernel_.empty() ? kKernelName : "igvm/kernel";
  }
  for (const auto& resource : manifest_->igvm.resources) {
    blame(resource.second.origin,
          [&] { check_igvm_resource(resource.first, resource.second.text); });
    const Bytes file = inputs.read(resource.second.text);
    blame(resource.second.origin, [&] {
      require_arch(file, resource.second.text, manifest_->arch);
      if (has(plan_.kernel_resources(), resource.first) && resolved.kernel) {
        require_same_kernel(file, resource.second.text, *resolved.kernel);
      }
    });
    const uint64_t span = span_of(file);
    if (resource.first == "underhill_kernel") load_.kernel = span;
    if (resource.first == "underhill_sidecar") load_.sidecar = span;
    if (resource.first == "openhcl_boot") load_.boot_shim = span;
    if (has(plan_.image_resources(), resource.first)) {
      fail_at(resource.second.origin, "{} is the image that this build writes\n  leave it out",
              resource.first);
    }
  }
  if (plan_.image_resources().empty()) {
    warn(
        "no guest of the IGVM manifest takes an initrd, so the IGVM file will not hold this "
        "image\n  use one with an `openhcl` image, or with `use_initrd`");
  }
  const IgvmResources known = resources_in("", "image");
  for (const std::string& name : plan_.required_resources()) {
    if (known.contains(name)) continue;
    const std::string message = fmt::format(
        "igvmfilegen needs the resource {0}\n  set it with `--resource {0}=PATH`", name);
    if (!igvmfilegen_.empty()) fail("{}", message);
    if (asked_for) warn("{}", message);
  }
}

void IgvmOutput::advise() const {
  Strings hardware;
  for (const IgvmGuest& guest : guests()) {
    if (guest.is_hardware_isolated()) add_once(hardware, guest.isolation);
  }
  if (!guests().empty()) {
    note(
        "to record in OpenHCL: ohcldiag-dev VM run -- /usr/bin/pack-record -o - -a -d 10 > "
        "perf.data");
  }
  if (hardware.empty()) return;
  note(
      "on {}, hardware counters are probably absent; cpu-clock works, and pack-record falls back "
      "to it{}",
      join(hardware, " and "),
      has(hardware, "tdx") ? "\n  for counters on TDX, the host must set the PERFMON attribute at "
                             "launch; an IGVM file cannot ask for it"
                           : "");
}

void IgvmOutput::fit_memory(uint64_t image_size) {
  load_.image = image_size;
  plan_.fit_memory(load_, manifest_->igvm.memory == IgvmMemory::fixed);
}

IgvmResources IgvmOutput::resources_in(const fs::path& directory,
                                       const std::string& image_file) const {
  IgvmResources resources;
  for (const std::string& name : plan_.image_resources()) resources[name] = directory / image_file;
  for (const std::string& name : plan_.kernel_resources()) {
    if (!kernel_file_.empty()) resources[name] = directory / kernel_file_;
  }
  for (const auto& [name, path] : manifest_->igvm.resources) resources[name] = path.text;
  return resources;
}

void IgvmOutput::write(const fs::path& draft, const fs::path& destination,
                       const std::string& image_file) const {
  if (!unpacked_kernel_.empty()) write_file(draft / kernel_file_, unpacked_kernel_);
  write_file(draft / "igvm/manifest.json", plan_.text());
  write_file(draft / "igvm/resources.json", resources_text(resources_in(destination, image_file)));
  if (!igvmfilegen_.empty()) generate(draft, image_file);
}

// The image has passed the checks, so what is left to verify is that the file holds exactly it,
// with the memory and command lines that were planned.
void IgvmOutput::generate(const fs::path& draft, const std::string& image_file) const {
  const TempDir scratch;
  write_file(scratch / "resources.json", resources_text(resources_in(draft, image_file)));
  const std::string name = "igvm/" + manifest_->name + ".igvm";
  run_or_fail({.argv = {igvmfilegen_, "manifest", "-m", draft / "igvm/manifest.json", "-r",
                        scratch / "resources.json", "-o", draft / name}});
  if (!is_file(draft / name)) fail("igvmfilegen reported success, but wrote no file");

  const IgvmFile file(read_file(draft / name), "the file that igvmfilegen wrote");
  const Bytes image = read_file(draft / image_file);
  std::vector<IgvmGuest> planned = guests();
  for (const IgvmPlatform& platform : file.platforms()) {
    const bool holds_image =
        platform.openhcl ? file.initrd(platform) == image
                         : plan_.image_resources().empty() || IgvmFile::holds(platform, image);
    if (!holds_image) {
      fail("the file that igvmfilegen wrote does not hold this build's image for platform {}",
           platform.name);
    }
    std::erase_if(planned, [&](const IgvmGuest& guest) {
      return platform.openhcl && guest.memory == platform.memory_size &&
             guest.is_hardware_isolated() == platform.openhcl->guest.is_hardware_isolated() &&
             contains(" " + platform.openhcl->guest.command_line, " " + guest.command_line);
    });
  }
  if (!planned.empty()) {
    fail(
        "the file that igvmfilegen wrote lacks the guest with isolation {} as igvm/manifest.json "
        "has it",
        planned[0].isolation);
  }
  note("{}: holds the image for {}", name, count_of(file.platforms().size(), "platform"));
}

}  // namespace pack
