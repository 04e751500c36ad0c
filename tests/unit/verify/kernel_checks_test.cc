// The checks that hold an image against its kernel, its bundle and its IGVM guests.

#include "symbols/bundle/index.h"
#include "verify/checked_image.h"

namespace pack::test {
namespace {

using symbols::BundleItem;
using verify::PerfExpectation;

constexpr const char* kProfiling =
    "HAVE_PERF_EVENTS PERF_EVENTS KALLSYMS UNWINDER_ORC UNWINDER_GUESS=n PROC_FS SYSFS EVENTFD "
    "FUTEX BINFMT_SCRIPT ";
constexpr const char* kTwoNames = "ffffffff81000000 T _stext\nffffffff81000040 T schedule\n";

ElfSpec module_spec(const std::string& name, const std::string& depends = "",
                    const std::string& release = "6.1.0") {
  const std::string info =
      fmt::format("name={}|depends={}|vermagic={} SMP|", name, depends, release);
  return {.type = ET_REL, .sections = {{".modinfo", replace_all(info, "|", {"\0", 1})}}};
}

class KernelChecks : public CheckedImage {
 protected:
  void use_kernel() {
    kernel_.release = "6.1.0";
    subject_.kernel = &kernel_;
  }
  void put_module(const std::string& path, const ElfSpec& spec) {
    put("/lib/modules/" + path, build_elf(spec), 0644);
  }
  void put_index(const symbols::DebuginfoIndex& index) {
    put_text(symbols::kIndexPath, index.text(), 0644);
  }
  void bundle_file(const Bytes& file) {
    const ElfFile elf = ElfFile::open(file).value();
    bundle_ = {};
    bundle_.add(elf.build_id(), symbols::item_of(elf, "/app"));
    subject_.bundle = &bundle_;
  }
  void bundle_kernel(const std::string& id, const std::string& names) {
    bundle_ = {};
    bundle_.add(id, {BundleItem::Kind::kernel, "6.1.0", symbols::Holds::names, {}, Bytes(names)});
    subject_.bundle = &bundle_;
  }
  IgvmGuest& add_guest(const std::string& isolation) {
    put(kOpenhclInit, program_saying(""));
    IgvmGuest& guest = subject_.igvm_guests.emplace_back();
    guest.isolation = isolation;
    return guest;
  }
};

TEST_F(KernelChecks, ModulesNeedTheirDependenciesAndAKernelToCompareWith) {
  put_module("6.1.0/blk.ko", module_spec("blk", "virtio-ring"));
  EXPECT_THAT(check("modules"), ends_as("no fail", "needs the module virtio_ring"));
  put_text("/lib/modules/6.1.0/virtio-ring.ko.gz",
           compress({Codec::gzip, 1}, build_elf(module_spec("virtio_ring")).view()));
  EXPECT_EQ(check("modules"),
            "unknown skip: 2 modules for 6.1.0, with all dependencies; no kernel is known to "
            "compare with");
  use_kernel();
  EXPECT_EQ(check("modules"), "yes pass: 2 modules for 6.1.0, with all dependencies");
  configure("");
  EXPECT_THAT(check("modules"), ends_as("no fail", "the kernel cannot load any"));
}

TEST_F(KernelChecks, AModuleMustBeOneThatTheKernelTakes) {
  use_kernel();
  configure("MODULES MODULE_SIG_FORCE");
  ElfSpec foreign = module_spec("a");
  foreign.machine = EM_AARCH64;
  ElfSpec stripped = module_spec("a");
  stripped.stripped = true;
  const Bytes sound = build_elf(module_spec("a"));
  const std::vector<std::pair<Bytes, std::string>> cases{
      {Bytes("junk"), "is not a kernel module, or is damaged"},
      {Bytes(compress({Codec::gzip, 1}, sound.view())).slice(0, 30), "or is damaged"},
      {build_elf(module_spec("a", "", "6.2.0")), "is for kernel 6.2.0, not 6.1.0"},
      {build_elf(foreign), "is for another architecture"},
      {build_elf(stripped), "has no symbol table"},
      {sound, "is not signed"}};
  for (const auto& [module, saying] : cases) {
    put("/a.ko", module);
    EXPECT_THAT(check("modules"), ends_as("no fail", saying));
  }
  const std::string with_signature = std::string(sound.view()) + "~Module signature appended~\n";
  put_text("/a.ko", with_signature);
  EXPECT_THAT(check("modules"), ends_as("yes pass", "1 module"));
  put_text("/lib/modules/5.10.0/a.ko", with_signature);
  EXPECT_THAT(check("modules"), ends_as("no fail", "but lies under 5.10.0"));
}

TEST_F(KernelChecks, OpenhclLoadsEveryFileInTheOrderOfItsPath) {
  use_kernel();
  subject_.init = kOpenhclInit;
  put_module("1/blk.ko", module_spec("blk", "ring"));
  EXPECT_THAT(check("modules"), ends_as("no fail", "ring, which is not under /lib/modules"));
  put_module("2/ring.ko", module_spec("ring"));
  EXPECT_THAT(check("modules"), ends_as("no fail", "2/ring.ko, which is loaded after it"));
  put_module("0/any-name", module_spec("ring"));
  EXPECT_THAT(check("modules"), ends_as("no fail", "is the module ring again"));
  remove("/lib/modules/2");
  EXPECT_THAT(check("modules"), ends_as("yes pass", "in an order that OpenHCL's init can load"));
  put_text("/elsewhere.ko", "junk");
  EXPECT_THAT(check("modules"), ends_as("no warn", "/elsewhere.ko is not a kernel module"));
  put_text("/lib/modules/modules.dep", "");
  EXPECT_THAT(check("modules"), ends_as("no fail", "will panic: /lib/modules/modules.dep is not"));
  put_text("/lib/modules/z.ko.gz", compress({Codec::gzip, 1}, build_elf(module_spec("z")).view()));
  EXPECT_THAT(check("modules"), ends_as("no fail", "z.ko.gz is compressed"));
}

TEST_F(KernelChecks, WithoutAConfigNothingSaysThatTheKernelWillDo) {
  put("/usr/bin/trace-cmd", program_saying(""));
  EXPECT_EQ(check("kernel-config"), "unknown skip: no kernel is known");
  use_kernel();
  EXPECT_EQ(check("kernel-config"), "unknown skip: no kernel config is known");
  subject_.required_capabilities = {"bpf"};
  EXPECT_THAT(check("kernel-config"), ends_as("unknown warn", "--kernel-config"));
  configure("", false);
  EXPECT_THAT(check("kernel-config"), ends_as("unknown warn", "whether the kernel has bpf"));
  configure("BPF_SYSCALL", false);
  EXPECT_EQ(check("kernel-config"),
            "unknown skip: the kernel has bpf; the config is a fragment, and does not say whether "
            "the kernel has tracepoints");
}

TEST_F(KernelChecks, ALackFailsIfItIsRequiredAndWarnsIfItLimitsATool) {
  configure("");
  EXPECT_EQ(check("kernel-config"), "yes pass: nothing special is asked of the kernel");
  put("/usr/bin/trace-cmd", program_saying(""));
  EXPECT_THAT(check("kernel-config"), ends_as("no warn", "tracepoints, which trace-cmd needs"));
  subject_.perf = PerfExpectation::present;
  EXPECT_THAT(check("kernel-config"), ends_as("no fail", "set CONFIG_KALLSYMS=y"));
  configure(std::string(kProfiling) +
            "TRACING_SUPPORT FTRACE ENABLE_DEFAULT_TRACERS EVENT_TRACING");
  EXPECT_THAT(check("kernel-config"), ends_as("yes pass", "the kernel has sampling, kernel-symb"));
}

TEST_F(KernelChecks, UnwindWarnsOfWhatStockPerfWillNotFollowOrName) {
  put("/app", program_saying(""));
  EXPECT_EQ(check("unwind"), "yes pass: 1 program or library has unwind tables and a build id");
  put("/app", build_elf({.type = ET_EXEC}));
  EXPECT_THAT(check("unwind"), ends_as("no warn", "\n  link it with -Wl,--build-id"));
  put("/app", build_elf({.type = ET_EXEC, .build_id = "ab", .unwind = ElfSpec::Unwind::eh_frame}));
  EXPECT_THAT(check("unwind"), ends_as("no warn", "\n  link it with -Wl,--eh-frame-hdr"));
  subject_.tool_files = {ImagePath("/app")};
  EXPECT_THAT(check("unwind"), ends_as("yes pass", "0 programs"));

  const Bytes stripped = build_elf({.type = ET_EXEC, .build_id = "aa02", .stripped = true});
  put("/stripped", stripped);
  bundle_file(stripped);
  subject_.perf = PerfExpectation::present;
  EXPECT_THAT(check("unwind"), ends_as("no warn", "/stripped is stripped and no debug file"));
}

TEST_F(KernelChecks, TheIndexListsExactlyTheElfFiles) {
  put("/app", program_saying(""));
  put_index({{{"/app", "aa01", "aa01", "names"}}, {}});
  EXPECT_EQ(check("index"), "yes pass: the index lists all 1 ELF file by build id");
  EXPECT_EQ(check("bundle"), "unknown skip: no bundle is known: --symbols");
  put_index({{{"/app", "bb02", "bb02", "names"}}, {}});
  EXPECT_THAT(check("index"), ends_as("no fail", "has build id aa01, but the index says bb02"));
  put_index({{{"/gone", "aa01", "aa01", "names"}}, {}});
  EXPECT_THAT(check("index"),
              ends_as("no fail", "/gone, which is no ELF file of the image\n/app is not in the"));
}

TEST_F(KernelChecks, NothingPassesOnAnIndexThatCannotBeRead) {
  put_text(symbols::kIndexPath, "{\"version\": 99}", 0644);
  use_kernel();
  kernel_.build_id = "cc03";
  bundle_kernel("cc03", kTwoNames);
  EXPECT_THAT(check("index"), ends_as("unknown fail", "99"));
  EXPECT_THAT(check("bundle"), ends_as("unknown skip", "the index cannot be read"));
  EXPECT_THAT(check("kernel-symbols"), ends_as("unknown skip", "the index cannot be read"));
}

TEST_F(KernelChecks, TheBundleHoldsEachFileAsTheIndexPromises) {
  put("/app", program_saying(""));
  subject_.bundle = &bundle_;
  EXPECT_THAT(check("bundle"), ends_as("no fail", "nothing for /app, build id aa01"));
  bundle_file(build_elf(
      {.type = ET_EXEC, .build_id = "aa01", .functions = {{"main", std::string(16, '\x90')}}}));
  EXPECT_THAT(check("bundle"), ends_as("no fail", "lacks its code, or is another file"));
  bundle_file(program_saying(""));
  EXPECT_EQ(check("bundle"), "yes pass: the bundle holds all 1 ELF file");
  put_index({{{"/app", "aa01", "aa01", "full"}}, {}});
  EXPECT_THAT(check("bundle"), ends_as("no fail", "`full` for /app, but the bundle holds `names`"));
}

TEST_F(KernelChecks, TheBundlesKernelNamesMustBeThisKernels) {
  bundle_kernel("cc03", kTwoNames);
  EXPECT_EQ(check("kernel-symbols"), "unknown skip: no kernel image is known");
  use_kernel();
  kernel_.build_id = "cc03";
  kernel_.symbols = KallsymsTable::parse(kTwoNames);
  EXPECT_EQ(check("kernel-symbols"), "yes pass: the bundle has 2 names for kernel 6.1.0");
  bundle_kernel("cc03", replace_all(kTwoNames, "0040", "0080"));
  EXPECT_THAT(check("kernel-symbols"), ends_as("no fail", "disagree on schedule"));
  bundle_kernel("dd04", kTwoNames);
  EXPECT_THAT(check("kernel-symbols"), ends_as("no fail", "no names for this kernel"));
  put_index({{}, {{"6.1.0", "dd04", "names"}}});
  EXPECT_THAT(check("kernel-symbols"),
              ends_as("no fail", "cc03, but the image was built for dd04"));

  kernel_ = {};
  kernel_.image.emplace();
  EXPECT_THAT(check("kernel-symbols"), ends_as("unknown skip", "no build id or names to compare"));
}

TEST_F(KernelChecks, AKernelWithNoNamesFailsOnlyWithPerfTools) {
  use_kernel();
  kernel_.image.emplace();
  subject_.bundle = &bundle_;
  EXPECT_EQ(check("kernel-symbols"), "unknown skip: the kernel's names are not known");
  subject_.perf = PerfExpectation::present;
  EXPECT_THAT(check("kernel-symbols"), ends_as("no fail", "no names were found in the kernel"));
  kernel_.symbols = KallsymsTable::parse(kTwoNames);
  EXPECT_THAT(check("kernel-symbols"), ends_as("no warn", "no build id was found"));
}

TEST_F(KernelChecks, AnIgvmGuestNeedsRoomAndGzip) {
  add_guest("none").memory = 64 * kMiB;
  EXPECT_THAT(check("igvm"), ends_as("unknown skip", "nothing says that it fits"));
  subject_.image_size = kMiB;
  EXPECT_EQ(check("igvm"), "yes pass: isolation none with 64.0 MiB");
  subject_.codecs = {Codec::zstd};
  EXPECT_THAT(check("igvm"), ends_as("unknown warn", "unpacks only gzip"));
  subject_.image_size = 64 * kMiB;
  EXPECT_THAT(check("igvm"), ends_as("no fail", "raise `memory_page_count`"));
}

TEST_F(KernelChecks, ConfidentialDebuggingIsForProfilingAndNotForProduction) {
  IgvmGuest& guest = add_guest("tdx");
  configure("INTEL_TDX_GUEST");
  subject_.perf = PerfExpectation::present;
  EXPECT_THAT(check("igvm"), ends_as("no fail", "nobody can start perf in it"));
  guest.command_line = kConfidentialDebug;
  EXPECT_EQ(check("igvm"), "yes pass: isolation tdx");
  subject_.perf = PerfExpectation::absent;
  EXPECT_THAT(check("igvm"), ends_as("no fail", "confidential debugging is on"));
  guest.command_line.clear();
  guest.policy = kTdxDebug;
  EXPECT_THAT(check("igvm"), ends_as("no fail", "the tdx policy allows debugging"));
}

TEST_F(KernelChecks, AGuestThatCannotStartFailsOnlyInAFinishedFile) {
  add_guest("tdx");
  EXPECT_THAT(check("igvm"), ends_as("unknown skip", "no kernel is known"));
  use_kernel();
  EXPECT_THAT(check("igvm"), ends_as("unknown warn", "nothing tells whether the kernel has TDX"));
  configure("");
  EXPECT_THAT(check("igvm"), ends_as("no warn", "no TDX support"));
  subject_.kernel_in_igvm_file = &kernel_;
  EXPECT_THAT(check("igvm"), ends_as("no fail", "no TDX support"));

  Kernel in_file;
  subject_.kernel_in_igvm_file = &in_file;
  EXPECT_THAT(check("igvm"), ends_as("unknown warn", "no Linux kernel can be found"));
  in_file.release = "6.6.0";
  EXPECT_THAT(check("igvm"), ends_as("unknown warn", "--kernel is not the kernel in the file"));
}

}  // namespace
}  // namespace pack::test
