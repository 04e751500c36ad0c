#include "base/hash.h"
#include "base/output.h"
#include "cli/command.h"
#include "cli/console.h"

namespace pack::cli {
namespace {

struct Arguments {
  std::string file;
  std::string output;
  std::string platform;

  const Parameters of_show{{"FILE", &file, "An IGVM file or a firmware DLL"}, json_flag()};
  const Parameters of_extract{
      of_show[0],
      {"--initrd", &output, "Where to write it; required", "OUT"},
      {"--platform", &platform, "vsm, snp or tdx; or outer or inner, where OpenHCL starts a guest",
       "NAME"}};
};

void describe_guest(const IgvmFile& file, const LoadedGuest& guest, Json& json) {
  const KernelImage kernel = guest.read_kernel(file.arch());
  json.set("command_line", guest.command_line);
  json.set("kernel", Json::object({{"address", guest.kernel.address},
                                   {"entry", guest.kernel_entry},
                                   {"version", kernel.banner},
                                   {"release", kernel.release},
                                   {"build_id", kernel.build_id}}));
  json.set("initrd", Json());
  if (guest.initrd.size == 0) return;
  const Bytes initrd = file.initrd(guest);
  json.set("initrd", Json::object({{"address", guest.initrd.address},
                                   {"size", guest.initrd.size},
                                   {"crc32", fmt::format("{:08x}", crc32(initrd))},
                                   {"sha256", sha256(initrd)}}));
}

Json describe(const IgvmFile& file, const IgvmPlatform& platform) {
  const std::optional<bool> debug = policy_allows_debugging(platform.name, platform.policy);
  const auto policy_if = [&](const char* name) {
    return platform.name == name ? platform.policy : std::nullopt;
  };
  Json json = Json::object({{"platform", platform.name},
                            {"mask", platform.mask},
                            {"image", Json()},
                            {"has_registers", platform.registers.has_value()},
                            {"relocatable", platform.is_relocatable},
                            {"memory_base", platform.memory.address},
                            {"memory_size", platform.memory.size},
                            {"snp_policy", policy_if("snp")},
                            {"tdx_policy", policy_if("tdx")},
                            {"debug", debug},
                            {"initrd", Json()}});
  for (const LoadedGuest* guest : file.guests_of(platform)) {
    if (guest->role == IgvmGuest::Role::inner) {
      Json inner = Json::object();
      describe_guest(file, *guest, inner);
      json.set("inner", inner);
      continue;
    }
    describe_guest(file, *guest, json);
    if (guest->is_openhcl()) {
      json.set("image", "openhcl");
      json.set("static_command_line", guest->has_static_command_line);
      json.set("confidential_debug", guest->has_confidential_debug());
    } else {
      json.set("image", platform.name == "snp" ? "snp_linux_direct" : "linux_direct");
      json.set("processor_count", guest->processors);
    }
  }
  return json;
}

void print_guest(const Json& guest) {
  const auto or_unknown = [](const Json& text) {
    return text.text().empty() ? "not found" : printable(text.text());
  };
  if (const Json kernel = guest["kernel"]; !kernel.is_null()) {
    print("  command line  {}\n  kernel        {}\n  build id      {}\n",
          printable(guest["command_line"].text()), or_unknown(kernel["version"]),
          or_unknown(kernel["build_id"]));
  }
  const Json initrd = guest["initrd"];
  if (initrd.is_null()) return print("  initrd        none can be found\n");
  print("  initrd        {} bytes, CRC-32 {}\n                SHA-256 {}\n",
        initrd["size"].number(), initrd["crc32"].text(), initrd["sha256"].text());
}

void print_platform(const Json& platform) {
  const std::string name = platform["platform"].text();
  print("\nplatform {} (mask {})\n", name, platform["mask"].number());
  if (!platform["image"].is_null()) print("  image         {}\n", platform["image"].text());
  if (!platform["has_registers"].flag()) print("  registers     none, so it cannot start\n");
  if (const uint64_t size = platform["memory_size"].number(); size > 0) {
    print("  memory        {} at {:#x}{}\n", human_size(size), platform["memory_base"].number(),
          platform["relocatable"].flag() ? ", relocatable" : "");
  }
  if (const uint64_t count = platform["processor_count"].number(); count > 0) {
    print("  processors    {}\n", count);
  }
  if (!platform["debug"].is_null()) {
    print("  policy        {:#x}, debug {}\n", platform[name + "_policy"].number(),
          platform["debug"].flag() ? "on: the host can read the guest's memory" : "off");
  }
  if (platform["confidential_debug"].flag()) {
    print("  diagnostics   confidential debugging is on: the host can run anything in the guest\n");
  }
  print_guest(platform);
  if (platform["inner"].is_null()) return;
  print("\nits inner guest (--platform {}/inner)\n", name);
  print_guest(platform["inner"]);
}

int run_show(const Arguments& arguments) {
  const IgvmFile file(read_file(arguments.file), arguments.file);
  const char* arch = file.arch() == Arch::x86_64 ? "x64" : "aarch64";
  Json platforms = Json::array();
  for (const IgvmPlatform& platform : file.platforms()) platforms.push(describe(file, platform));
  if (console().wants_json) {
    console().set_result(Json::object(
        {{"format_version", file.version()}, {"arch", arch}, {"platforms", platforms}}));
    return kExitOk;
  }
  print("IGVM format {}, {}\n", file.version(), arch);
  for (const Json& platform : platforms.items()) print_platform(platform);
  return kExitOk;
}

int run_extract(const Arguments& arguments) {
  if (arguments.output.empty()) fail("usage", "say where the initrd goes, with --initrd OUT");
  const verify::OpenedImage image = verify::OpenedImage::open(arguments.file, arguments.platform);
  if (!image.igvm) fail("not-igvm", "{} is not an IGVM file", arguments.file);
  Output(arguments.output, {arguments.file})
      .only_over("initrd", starts_like_initrd)
      .write(image.bytes.view());
  return kExitOk;
}

const Registration kGroup("igvm", "Read finished IGVM files");
const Registration kShow("igvm show",
                         "Read a finished IGVM file: its platforms, memory, kernel and initrd",
                         "pack igvm show openhcl-x64-cvm.bin", run_show, &Arguments::of_show);
const Registration kExtract("igvm extract", "Write the initrd of an IGVM file",
                            "pack igvm extract openhcl-x64-cvm.bin --initrd initrd.gz", run_extract,
                            &Arguments::of_extract);

}  // namespace
}  // namespace pack::cli
