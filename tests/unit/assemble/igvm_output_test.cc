#include "assemble/output/generate.h"
#include "assemble/workbench.h"
#include "base/hash.h"

namespace pack::assemble {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

// An IGVM file with one SNP guest, whose processor starts in the kernel. Each part fits a page.
std::string direct_igvm_file(const std::string& initrd, const std::string& command_line,
                             uint32_t memory, bool has_registers) {
  constexpr uint32_t kPage = 4096;
  const auto page_of = [](const std::map<size_t, uint32_t>& words) {
    std::string page(kPage, '\0');
    for (const auto& [offset, word] : words) std::memcpy(&page[offset], &word, sizeof word);
    return page;
  };
  const std::map<uint32_t, std::string> pages{
      // RIP and RSI.
      {0, page_of({{0x178, 0x1000000}, {0x330, 0x2000}})},
      // The boot parameters: "HdrS", the place and size of the initrd, and the command line.
      {0x2000, page_of({{0x202, 0x53726448},
                        {0x218, 0x1200000},
                        {0x21c, static_cast<uint32_t>(initrd.size())},
                        {0x228, 0x3000}})},
      {0x3000, command_line},
      {0x1000000, "Linux version 6.1.0 (builder) #1\n"},
      {0x1200000, initrd}};
  const auto append = [](std::string& out, std::initializer_list<uint64_t> words) {
    for (const uint64_t word : words) append_le(out, static_cast<uint32_t>(word));
  };
  std::string headers;
  append(headers, {1, 16, 1, 0x10202, 0, 0});           // The platform.
  append(headers, {0x101, 16, 0x30000, 0, 1, 0});       // Its policy.
  append(headers, {0x305, 24, 0, 0, 1, memory, 0, 0});  // Its memory.
  const size_t data_start = 24 + headers.size() + 32 * pages.size();
  std::string data;
  for (const auto& [address, page] : pages) {
    append(headers, {address == 0 && has_registers ? 0x304U : 0x302U, 24, address, 0, 1,
                     data_start + data.size(), 0, 0});
    data += page + std::string(kPage - page.size(), '\0');
  }
  std::string fixed = "IGVM";
  append(fixed, {1, 24, headers.size(), data_start + data.size()});
  append(fixed, {crc32(Bytes(fixed + std::string(4, '\0') + headers))});
  return fixed + headers + data;
}

class AssembleIgvm : public AssembleBuild {
 protected:
  AssembleIgvm() {
    put({{"vmlinux", fetch::vmlinux_of("6.1.0", "cc01")}, {"hcl.json", openhcl_plan("x64")}});
  }

  static std::string openhcl_plan(const std::string& arch) {
    return R"({"guest_arch": ")" + arch + R"(", "guest_configs": [{"guest_svn": 1, "max_vtl": 2,
      "isolation_type": "none", "image": {"openhcl": {
        "uefi": true, "command_line": "rdinit=/init", "memory_page_count": 512}}}]})";
  }

  static Json image_of_guest() {
    return json_in("out/igvm/manifest.json")["guest_configs"].items().at(0)["image"];
  }
  static std::string resource(const char* name) {
    return json_in("out/igvm/resources.json")["resources"][name].text();
  }
};

TEST_F(AssembleIgvm, DefaultGuestStartsTheInitOfTheManifest) {
  ASSERT_THAT(run("init: /app\ncontents: [{program: /app, from: app}]\nkernel: {image: vmlinux}"),
              IsEmpty());
  EXPECT_EQ(image_of_guest()["snp_linux_direct"]["linux"]["command_line"].text(),
            "console=ttyS0 rdinit=\"/app\"");
  EXPECT_EQ(resource("linux_initrd"), (here / "out/initrd.cpio.gz").native());
  EXPECT_EQ(text_of(resource("linux_kernel")), text_of("vmlinux"));
  EXPECT_EQ(json_in("out/build.json")["kernel"]["release"].text(), "6.1.0");
}

TEST_F(AssembleIgvm, NamedPlanGetsItsMemoryAndSaysWhatIsMissing) {
  options.igvm.confidential_debug = true;
  const std::string body =
      bootable + "igvm:\n  manifest: hcl.json\n  resources: {underhill_kernel: vmlinux}\n";
  ASSERT_THAT(run(body), IsEmpty());
  const Json openhcl = image_of_guest()["openhcl"];
  EXPECT_EQ(openhcl["command_line"].text(), "rdinit=/init OPENHCL_CONFIDENTIAL_DEBUG=1");
  EXPECT_GT(openhcl["memory_page_count"].number(), 512U);
  EXPECT_EQ(resource("underhill_kernel"), (here / "vmlinux").native());
  EXPECT_THAT(log.messages("igvm-resource"), ElementsAre(HasSubstr("--resource openhcl_boot=PATH"),
                                                         HasSubstr("--resource uefi=PATH")));
  options.dry_run = true;
  EXPECT_THAT(build_refusal(body + "  memory: fixed"), StartsWith("igvm-memory"));
}

TEST_F(AssembleIgvm, ResourcesThatDoNotFitAreRefused) {
  put({{"other", fetch::vmlinux_of("6.2.0", "cc02")}, {"arm", elf({.machine = EM_AARCH64})}});
  const fetch::StagedFiles cases{
      {"underhill_initrd: app", "igvm-resource m.yaml:3: underhill_initrd is the image"},
      {"underhill_kernel: other", "wrong-kernel m.yaml:3: other is not the kernel"},
      {"openhcl_boot: arm", "wrong-arch m.yaml:3: arm is for aarch64, but the image is for x86_64"},
      {"openhcl_boot: absent", "igvm-resource m.yaml:3: the resource openhcl_boot is absent"}};
  options.igvm.override_manifest = "hcl.json";
  for (const auto& [named, message] : cases) {
    EXPECT_THAT(build_refusal("kernel: {image: vmlinux}\nigvm: {resources: {" + named + "}}"),
                StartsWith(message));
  }
}

TEST_F(AssembleIgvm, ArmHasNoDefaultAndGetsItsKernelUnpacked) {
  run("arch: aarch64");
  EXPECT_FALSE(is_present("out/igvm"));
  EXPECT_THAT(logged("no-igvm"), HasSubstr("no self-contained Linux guest for aarch64"));

  std::string image = fetch::arm_image_of("6.1.0");
  put({{"Image.gz", compress({Codec::gzip, 1}, image)},
       {"hcl.json", openhcl_plan("aarch64")},
       {"app", elf({.type = ET_EXEC, .machine = EM_AARCH64})}});
  const std::string body =
      bootable + "arch: aarch64\nkernel: {image: Image.gz}\nigvm: {manifest: hcl.json}";
  ASSERT_THAT(run(body), IsEmpty());
  EXPECT_EQ(resource("underhill_kernel"), (here / "out/igvm/kernel").native());
  EXPECT_EQ(text_of("out/igvm/kernel"), image);

  image[0x18] = 0b1110;
  put({{"Image.gz", image}});
  EXPECT_THAT(build_refusal(body), HasSubstr("CONFIG_ARM64_4K_PAGES=y"));
  options.igvm.run_igvmfilegen = true;
  EXPECT_THAT(build_refusal("arch: riscv64"), StartsWith("no-igvm IGVM has no riscv64 guests"));
}

TEST_F(AssembleIgvm, GeneratorIsNotTakenAtItsWord) {
  options.igvm.run_igvmfilegen = true;
  const std::string igvm =
      "kernel: {image: vmlinux}\nigvm:\n  manifest: hcl.json\n  igvmfilegen: ./gen\n";
  const std::string whole = igvm + "  resources: {openhcl_boot: app, uefi: app}\n";
  EXPECT_THAT(build_refusal(bootable + whole),
              StartsWith("missing-program --igvm: cannot run ./gen"));
  write_file(here / "gen", "", 0755);
  EXPECT_THAT(build_refusal(bootable + igvm),
              StartsWith("igvm-resource igvmfilegen needs the resource openhcl_boot"));
  EXPECT_THAT(build_refusal(whole), StartsWith("igvm-cannot-start"));

  programs["gen"] = [](const Command& command) {
    const Json resources = json_in(command.argv.at(5))["resources"];
    EXPECT_EQ(text_in(image_in(resources["underhill_initrd"].text()), "/init"), static_program());
    return Outcome();
  };
  EXPECT_EQ(build_refusal(bootable + whole),
            "program-failed igvmfilegen reported success, but wrote no file");
  programs["gen"] = [](const Command& command) {
    write_file(command.argv.back(), "something else");
    return Outcome();
  };
  EXPECT_THAT(build_refusal(bootable + whole), HasSubstr("the file that igvmfilegen wrote"));
  EXPECT_FALSE(is_present("out"));
}

TEST_F(AssembleIgvm, GeneratedFileMustBeThePlannedOne) {
  IgvmPlan plan = IgvmPlan::snp_linux_direct("/init");
  plan.fit_memory({}, false);
  const auto memory = static_cast<uint32_t>(plan.guests().at(0).memory);
  const std::vector<Strings> cases{
      {direct_igvm_file("image", "console=ttyS0", memory, true), "1"},
      {direct_igvm_file("image", "console=ttyS0", memory, false), "igvm-cannot-start"},
      {direct_igvm_file("stale", "console=ttyS0", memory, true), "igvm-differs"},
      {direct_igvm_file("image", "quiet", memory, true), "igvm-differs"},
      {direct_igvm_file("image", "console=ttyS0", memory * 2, true), "igvm-differs"}};
  for (const Strings& row : cases) {
    programs["gen"] = [&](const Command& command) {
      write_file(command.argv.back(), row[0]);
      return Outcome();
    };
    size_t platforms = 0;
    const Diagnostic refused = test::thrown_by([&] {
      platforms = generate_igvm_file("gen", plan, {}, Bytes::borrow("image"), here / "guest.igvm");
    });
    EXPECT_EQ(refused.id.empty() ? std::to_string(platforms) : refused.id, row[1]) << refused.cause;
  }
}

}  // namespace
}  // namespace pack::assemble
