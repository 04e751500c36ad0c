#include "base/hash.h"
#include "build/opened_image.h"
#include "cli/command.h"
#include "cli/output.h"

namespace pack {
namespace {

struct Arguments {
  std::string file;
  std::string output;
  std::string platform;
  bool json = false;
};

Json describe(const IgvmFile& file, const IgvmPlatform& platform) {
  Json json = Json::object({{"platform", platform.name},
                            {"mask", platform.mask},
                            {"relocatable", platform.is_relocatable},
                            {"memory_base", platform.memory_base},
                            {"memory_size", platform.memory_size},
                            {"initrd", Json()}});
  if (!platform.openhcl) return json;
  const IgvmPlatform::Openhcl& openhcl = *platform.openhcl;
  const KernelImage kernel = KernelImage::in_memory(IgvmFile::kernel(platform), file.arch());
  json.set("command_line", openhcl.guest.command_line);
  json.set("static_command_line", openhcl.has_static_command_line);
  json.set("confidential_debug", openhcl.guest.has_confidential_debug());
  json.set("kernel", Json::object({{"address", openhcl.kernel_address},
                                   {"entry", openhcl.kernel_entry},
                                   {"version", kernel.banner},
                                   {"release", kernel.release},
                                   {"build_id", kernel.build_id}}));
  if (openhcl.initrd_size == 0) return json;
  json.set("initrd", Json::object({{"address", openhcl.initrd_address},
                                   {"size", openhcl.initrd_size},
                                   {"crc32", fmt::format("{:08x}", openhcl.initrd_crc32)},
                                   {"sha256", sha256(file.initrd(platform))}}));
  return json;
}

void print_platform(const Json& platform) {
  const auto or_unknown = [](const Json& text) {
    return text.text().empty() ? "not found" : printable(text.text());
  };
  print("\nplatform {} (mask {})\n", platform["platform"].text(), platform["mask"].number());
  if (const uint64_t size = platform["memory_size"].number(); size > 0) {
    print("  memory        {} at {:#x}{}\n", human_size(size), platform["memory_base"].number(),
          platform["relocatable"].flag() ? ", relocatable" : "");
  }
  if (const Json kernel = platform["kernel"]; !kernel.is_null()) {
    print("  command line  {}\n  kernel        {}\n  build id      {}\n",
          printable(platform["command_line"].text()), or_unknown(kernel["version"]),
          or_unknown(kernel["build_id"]));
  }
  const Json initrd = platform["initrd"];
  if (initrd.is_null()) {
    return print("  initrd        none can be found: only an OpenHCL image records where it is\n");
  }
  print("  initrd        {} bytes, CRC-32 {}\n                SHA-256 {}\n",
        initrd["size"].number(), initrd["crc32"].text(), initrd["sha256"].text());
}

int run_show(const Arguments& arguments) {
  const IgvmFile file(read_file(arguments.file), arguments.file);
  const char* arch = file.arch() == Arch::x86_64 ? "x64" : "aarch64";
  Json platforms = Json::array();
  for (const IgvmPlatform& platform : file.platforms()) platforms.push(describe(file, platform));
  if (arguments.json) {
    print_raw(
        Json::object({{"format_version", file.version()}, {"arch", arch}, {"platforms", platforms}})
            .dump());
    return kExitOk;
  }
  print("IGVM format {}, {}\n", file.version(), arch);
  for (const Json& platform : platforms.items()) print_platform(platform);
  return kExitOk;
}

int run_extract(const Arguments& arguments) {
  if (arguments.output.empty()) fail("say where the initrd goes, with --initrd OUT");
  const OpenedImage image = OpenedImage::open(arguments.file, arguments.platform);
  if (!image.igvm) fail("{} is not an IGVM file", arguments.file);
  replace_file(arguments.output, image.bytes.view());
  return kExitOk;
}

Subcommand igvm_show_command() {
  const auto a = std::make_shared<Arguments>();
  return {"igvm show",
          "Read a finished IGVM file: its platforms, memory, kernel and initrd",
          "pack igvm show openhcl-x64-cvm.bin",
          {{"FILE", &a->file, "An IGVM file"}, {"--json", &a->json, "Print the result as JSON"}},
          [a] { return run_show(*a); }};
}

Subcommand igvm_extract_command() {
  const auto a = std::make_shared<Arguments>();
  return {"igvm extract",
          "Write the initrd of an IGVM file",
          "pack igvm extract openhcl-x64-cvm.bin --initrd initrd.gz",
          {{"FILE", &a->file, "An IGVM file"},
           {"--initrd", &a->output, "Where to write it; required", "OUT"},
           {"--platform", &a->platform, "vsm, snp or tdx; default the first", "NAME"}},
          [a] { return run_extract(*a); }};
}

const Registration kGroup("igvm", "Read finished IGVM files");
const Registration kIgvmShow(igvm_show_command);
const Registration kIgvmExtract(igvm_extract_command);

}  // namespace
}  // namespace pack
