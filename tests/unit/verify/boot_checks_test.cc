// The checks that boot, and recording in a guest. A function stands in for QEMU.

#include "formats/perfdata/recording_writer.h"
#include "support/diagnostics.h"
#include "support/replaced.h"
#include "tools/perf.h"
#include "verify/checked_image.h"
#include "verify/guest_recording.h"
#include "vm/guest_run.h"

namespace pack::test {
namespace {

constexpr uint64_t kGuestText = 0xffffffff81000000;
constexpr const char* kGuestNames =
    "ffffffff81000000 T _stext\nffffffff81000100 T do_syscall_64\n"
    "ffffffff81000200 T sys_getpid\nffffffff81000300 T _etext\n";

// Five functions of 16 bytes, each called by the one before.
Bytes probe_program() {
  ElfSpec probe{.type = ET_EXEC, .build_id = std::string(40, '2'), .functions = {}};
  for (const char* name :
       {"main", "probe_main", "pack_probe_outer", "pack_probe_middle", "pack_probe_leaf"}) {
    // `call *%rax` ends at byte 8.
    probe.functions.push_back({name, std::string(6, '\x90') + "\xff\xd0" + std::string(8, '\xc3')});
  }
  return build_elf(probe);
}

// Of all the samples, the first `whole` have the probe's chain, and the first `in_kernel` go on.
std::string probe_recording(uint64_t all, uint64_t whole, uint64_t in_kernel) {
  constexpr uint64_t kMain = kElfExecBase + kElfTextOffset;
  RecordingWriter writer;
  writer.exec(1, 7, "pack-record");
  writer.map(7, {.start = kMain, .end = kMain + 0x1000, .file_offset = kElfTextOffset, .time = 2},
             tools::kRecorderPath, std::string(20, '\x22'));
  writer.add(PERF_RECORD_MMAP2, PERF_RECORD_MISC_KERNEL | PERF_RECORD_MISC_MMAP_BUILD_ID, 0,
             packed(-1, 0, kGuestText, uint64_t{0x300}, kGuestText, 20U) + std::string(20, '\x11') +
                 packed(0U, 0U) + padded("[kernel.kallsyms]_stext"));
  for (uint64_t i = 0; i < all; ++i) {
    WrittenSample sample{.time = 10 + i, .chain = {PERF_CONTEXT_USER, kMain + 72}};
    if (i < whole) {
      sample.chain.insert(sample.chain.end(), {kMain + 56, kMain + 40, kMain + 24, kMain + 8});
    }
    if (i < in_kernel) {
      sample.chain.insert(sample.chain.begin(),
                          {PERF_CONTEXT_KERNEL, kGuestText + 0x210, kGuestText + 0x110});
      sample.mode = PERF_RECORD_MISC_KERNEL;
    }
    writer.sample(sample);
  }
  return writer.file();
}

class BootChecks : public CheckedImage {
 protected:
  BootChecks() {
    kernel_.image.emplace().file = Bytes("a kernel");
    kernel_.image->arch = Arch::x86_64;
    kernel_.image->release = "6.1.0";
    kernel_.build_id = std::string(40, '1');
    kernel_.symbols = KallsymsTable::parse(kGuestNames);
    subject_.kernel = &kernel_;
    subject_.boot = {.timeout_seconds = 30};
    guest_.finished = true;
    guest_.accelerator = "TCG";
  }

  // The guest sees the tree as it is now.
  void list_in_guest() {
    for (const auto& [path, entry] : tree_) {
      guest_.listing[path.str()] = {entry, vm::guest_checksum(entry.data)};
    }
  }
  void record_probe(uint64_t all, uint64_t whole, uint64_t in_kernel) {
    put(tools::kPerfPath, program_saying(kPerfWords));
    put(tools::kRecorderPath, probe_program());
    guest_.files[GUEST_RECORDING] = probe_recording(all, whole, in_kernel);
    guest_.files[GUEST_RECORDING ".kallsyms"] = kGuestNames;
  }

  CapturedLog log_;
  vm::GuestResult guest_;
  vm::GuestResult with_init_;
  std::string stream_;
  std::vector<vm::GuestRun> runs_;
  Replaced<decltype(vm::run_guest)> qemu_{vm::run_guest, [this](const vm::GuestRun& run) {
                                            runs_.push_back(run);
                                            if (run.on_stream) run.on_stream(stream_);
                                            if (run.own_init) return with_init_;
                                            return guest_;
                                          }};
};

TEST_F(BootChecks, ABootNeedsAKernelImage) {
  kernel_.image.reset();
  EXPECT_EQ(thrown_by([&] { check("boot"); }).id, "no-kernel");
  EXPECT_TRUE(runs_.empty());
}

TEST_F(BootChecks, TheGuestMustSeeTheSameTree) {
  put_text("/a", "one");
  put_text("/b", "two");
  list_in_guest();
  EXPECT_EQ(check("boot"),
            "yes pass: kernel 6.1.0 unpacked all 2 entries as listed, under TCG\n"
            "  not run: the image's own init");
  EXPECT_TRUE(runs_.at(0).lists_tree);
  guest_.shortfalls = {{"", Severity::warning, {}, "the clock only ticks", "use another"}};
  EXPECT_THAT(check("boot"), ends_as("no warn", "the clock only ticks\n  use another"));
  put_text("/a", "won", 0700);
  EXPECT_THAT(check("boot"),
              ends_as("no fail", "/a differs in the guest: mode 0700 -> 0755, content"));
  guest_.listing.erase("/b");
  EXPECT_THAT(check("boot"), ends_as("no fail", "/b is missing in the guest"));
  guest_.kernel_log = "Initramfs unpacking failed: no room\n";
  EXPECT_THAT(check("boot"), ends_as("no fail", "says: Initramfs unpacking failed: no room"));
}

TEST_F(BootChecks, AGuestThatDoesNotFinishTellsNothingOfItsTools) {
  guest_.finished = false;
  guest_.console = "Kernel panic - not syncing\nregisters\n";
  EXPECT_THAT(check("boot"), ends_as("no fail", "done\n  | Kernel panic - not syncing\n  check"));
  guest_.timed_out = true;
  EXPECT_THAT(check("boot"), ends_as("unknown fail", "did not finish within 30 s"));
  EXPECT_EQ(check("boot-stacks"), "unknown skip: the guest did not finish");
  EXPECT_EQ(check("boot-tools"), "unknown skip: the guest did not finish");
}

TEST_F(BootChecks, EachDifferentCommandLineOfAnIgvmFileBootsOnce) {
  subject_.kernel_in_igvm_file = &kernel_;
  for (const char* line : {"a=1", "a=1", "b=2"}) {
    subject_.igvm_guests.emplace_back().command_line = line;
  }
  EXPECT_THAT(check("boot"), ends_as("yes pass", "the boot shim"));
  ASSERT_EQ(runs_.size(), 2U);
  EXPECT_EQ(runs_[0].command_line, "a=1");
  EXPECT_EQ(runs_[1].command_line, "b=2");
}

TEST_F(BootChecks, OnlyAnImageThatIsMeantToHavePerfMustRecord) {
  EXPECT_THAT(check("boot-stacks"), ends_as("no fail", "there is no perf in the image"));
  subject_.boot->must_record = false;
  EXPECT_EQ(check("boot-stacks"), "none skip: the image has no perf to record with");
  put(tools::kPerfPath, program_saying(kPerfWords));
  subject_.perf = verify::PerfExpectation::absent;
  EXPECT_THAT(check("boot-stacks"), ends_as("none skip", "a production image"));
  EXPECT_TRUE(runs_.back().command.empty());
}

TEST_F(BootChecks, ThreeQuartersOfTheStacksMustBeWholeAndAQuarterOfThoseReachTheKernel) {
  record_probe(32, 24, 6);
  EXPECT_EQ(check("boot-stacks"),
            "yes pass: 24 of 32 samples are named from main to pack_probe_leaf, and 6 on into the "
            "kernel, as far as sys_getpid");
  EXPECT_EQ(runs_.at(0).command.at(0), tools::kRecorderPath);
  record_probe(32, 24, 5);
  EXPECT_THAT(check("boot-stacks"), ends_as("no fail", "only 5 of 24 samples have named kernel"));
  record_probe(32, 23, 6);
  EXPECT_THAT(check("boot-stacks"), ends_as("no fail", "only 23 of 32 samples have the probe's"));
  record_probe(19, 19, 19);
  EXPECT_THAT(check("boot-stacks"), ends_as("no fail", "only 19 samples of the probe"));
}

TEST_F(BootChecks, KernelNamesPassOnlyIfTheGuestAgrees) {
  record_probe(20, 20, 20);
  guest_.files[GUEST_RECORDING ".kallsyms"] = replace_all(kGuestNames, "getpid", "getuid");
  EXPECT_THAT(check("boot-stacks"),
              ends_as("no fail", "sys_getpid, but the guest calls it sys_getuid"));
  guest_.files.erase(GUEST_RECORDING ".kallsyms");
  EXPECT_THAT(check("boot-stacks"), ends_as("unknown skip", "could not be compared"));
}

TEST_F(BootChecks, ARecordingThatFailedOrIsUnreadableFails) {
  record_probe(0, 0, 0);
  guest_.files[GUEST_RECORDING] = "junk";
  EXPECT_THAT(check("boot-stacks"), ends_as("unknown fail", "the probe's recording"));
  guest_.status = 3;
  guest_.output = "no such event\n";
  EXPECT_THAT(check("boot-stacks"), ends_as("no fail", "status 3\n  | no such event"));
}

TEST_F(BootChecks, EachToolMustShowItsWork) {
  EXPECT_THAT(check("boot-tools"), ends_as("none skip", "no other tool"));
  put("/usr/bin/trace-cmd", program_saying(""));
  put("/sbin/strace", program_saying(""));
  guest_.trials = {
      {}, {0, false, "filename=" GUEST_CALLER}, {0, false, "getpriority(PRIO_PROCESS"}};
  EXPECT_EQ(check("boot-tools"), "yes pass: trace-cmd recorded an event; strace saw a system call");
  EXPECT_EQ(runs_.back().trials.at(2).command,
            (Strings{"/sbin/strace", "-e", "trace=getpriority", GUEST_CALLER}));

  guest_.trials[0] = {2, false, "no tracefs"};
  EXPECT_THAT(check("boot-tools"),
              ends_as("no warn", "on this kernel: it ended with status 2\n  | no tracefs"));
  guest_.files["/sys/kernel/tracing/events/sched/enable"] = "0";
  EXPECT_THAT(check("boot-tools"), ends_as("no fail", "/usr/bin/trace-cmd ended with status 2"));
  guest_.trials[2].output = "nothing";
  EXPECT_THAT(check("boot-tools"), ends_as("no fail", "strace ran, but never saw a system call"));
  guest_.trials[2] = {1, true, ""};
  EXPECT_THAT(check("boot-tools"), ends_as("no fail", "strace did not finish in time"));
}

TEST_F(BootChecks, TheImagesInitMustComeUpAndStayUp) {
  EXPECT_THAT(check("boot-init"), ends_as("none skip", "--own-init"));
  subject_.boot->settings.add("own-init", "true");
  EXPECT_THAT(check("boot-init"), ends_as("no fail", "has no /init"));
  put_text("/init", "#!/bin/sh");
  with_init_.init_started = true;
  with_init_.console = "last words\n";
  EXPECT_THAT(check("boot-init"), ends_as("no fail", "before it was done\n  | last words"));
  with_init_.console = "reboot: Power down\n";
  EXPECT_THAT(check("boot-init"), ends_as("no fail", "shut the guest down before it was up"));
  with_init_.came_up = with_init_.finished = true;
  EXPECT_THAT(check("boot-init"), ends_as("yes pass", "/init still ran"));

  subject_.boot->settings.add("ready", "words");
  with_init_.finished = false;
  EXPECT_THAT(check("boot-init"), ends_as("yes pass", "and then shut the guest down"));
  with_init_.console = "words\n";
  EXPECT_THAT(check("boot-init"), ends_as("no fail", "stopped before it was done"));
  with_init_.came_up = false;
  with_init_.timed_out = true;
  EXPECT_THAT(check("boot-init"), ends_as("no fail", "did not print `words` within 30 s"));
  with_init_.came_up = true;
  with_init_.timed_out = false;
  with_init_.console += "Kernel panic - not syncing: oops\n";
  EXPECT_THAT(check("boot-init"), ends_as("no fail", "the kernel panicked: oops"));
}

TEST_F(BootChecks, AMissingDriverFailsWithoutABoot) {
  configure("VIRTIO_PCI");
  subject_.boot->settings.add("forward", "8080:80");
  EXPECT_THAT(check("boot"), ends_as("no fail", "needs the driver virtio_net"));
  EXPECT_TRUE(runs_.empty());
}

class RecordingInGuest : public BootChecks {
 protected:
  RecordingInGuest() {
    put(tools::kPerfPath, program_saying(kPerfWords));
    put("/bin/work", program_saying(""));
    options_.command = {"work", "-n"};
    write_file(folder_ / "kernel", program_saying(""));
    settings_.add("kernel", folder_ / "kernel");
    guest_.command_started = true;
    stream_ = "samples";
  }

  verify::RecordingEnd record() const {
    const Kernel kernel = verify::kernel_to_boot(image_, settings_);
    return verify::record_in_guest(verify::Bootable::of(image_, tree_, kernel), settings_, options_,
                                   folder_ / "perf.data");
  }
  Diagnostic refusal() const {
    return thrown_by([&] { record(); });
  }

  TempDir folder_;
  verify::OpenedImage image_{{"initrd", Bytes()}};
  verify::BootSettings settings_;
  verify::GuestRecordingOptions options_;
};

TEST_F(RecordingInGuest, BringsBackTheRecordingAndTheCommandsStatus) {
  options_.frequency = "99";
  settings_.add("cpus", "3");
  guest_.status = 7;
  guest_.files["/tmp/perf-9.map"] = "names";
  EXPECT_EQ(record().command.status, 7);
  EXPECT_EQ(join(runs_.at(0).command, " "),
            GUEST_RECORDER " -o /dev/fd/3 --ready-fd 4 -F 99 -- work -n");
  EXPECT_EQ(runs_[0].cpus, 3U);
  EXPECT_EQ(read_file(folder_ / "perf.data").view(), "samples");
  EXPECT_EQ(read_file(folder_ / "perf.data.jit/perf-9.map").view(), "names");
}

TEST_F(RecordingInGuest, DoesNotBootWhatCannotRecord) {
  options_.command = {"wrok"};
  EXPECT_EQ(refusal().id, "not-in-image");
  EXPECT_THAT(refusal().cure, testing::StartsWith("did you mean `work`?"));
  put(tools::kPerfPath, program_saying(kPerfWords, EM_AARCH64));
  EXPECT_EQ(refusal().id, "wrong-arch");
  remove(tools::kPerfPath);
  EXPECT_EQ(refusal().id, "no-perf");

  settings_ = {};
  EXPECT_THAT(refusal().cause, testing::StartsWith("initrd is not a build directory"));
  image_.directory = folder_.path();
  image_.record.emplace();
  EXPECT_EQ(refusal().cause, folder_.path().native() + " has no kernel to boot");
  image_.record->has_kernel = true;
  EXPECT_EQ(refusal().id, "no-perf");
  EXPECT_TRUE(runs_.empty());
}

TEST_F(RecordingInGuest, AttachesUnderTheImagesInit) {
  put_text("/init", "#!/bin/sh");
  with_init_ = guest_;
  options_.command.clear();
  options_.attach = "server";
  options_.duration_seconds = 900;
  options_.with_waits = true;
  record();
  EXPECT_THAT(join(runs_.at(0).command, " "), testing::EndsWith("-p " GUEST_PIDS " --wall"));
  EXPECT_EQ(runs_[0].own_init->attach, "server");
  EXPECT_EQ(runs_[0].command_seconds, 900U);
  EXPECT_GT(runs_[0].timeout_seconds, 900);
}

TEST_F(RecordingInGuest, AGuestThatFailedIsAnErrorUnlessSamplesCame) {
  guest_.status = 255;
  guest_.output = "Workload failed: Exec format error";
  EXPECT_EQ(refusal().id, "guest-failed");
  guest_.finished = false;
  guest_.timed_out = true;
  EXPECT_EQ(refusal().cause, "the guest hangs");
  stream_ = probe_recording(5, 5, 5);
  EXPECT_EQ(record().cut_short->cause, "the guest hangs");
  guest_.console = "Initramfs unpacking failed: write error";
  EXPECT_EQ(refusal().id, "guest-memory");
}

class RunningAGuest : public BootChecks {
 protected:
  RunningAGuest() {
    put_text("/init", "#!/bin/sh");
    with_init_.init_started = with_init_.came_up = with_init_.finished = true;
  }

  verify::Bootable bootable() const { return verify::Bootable::of(image_, tree_, kernel_); }
  verify::CommandEnd run() const { return verify::run_in_guest(bootable(), settings_, {"a"}, {}); }
  verify::ConsoleEnd use_console() const {
    return verify::use_console(bootable(), settings_, -1, [](std::string_view) {});
  }
  Diagnostic refusal() const {
    return thrown_by([&] { run(); });
  }

  verify::OpenedImage image_{{"image", Bytes()}};
  verify::BootSettings settings_;
};

TEST_F(RunningAGuest, ACommandGivesItsStatusAndFiles) {
  settings_.add("timeout", "9");
  settings_.add("get", "/log");
  with_init_.status = 7;
  with_init_.received["/log"] = Bytes("text");
  const verify::CommandEnd end = run();
  EXPECT_EQ(end.status, 7);
  EXPECT_EQ(end.files.received.at("/log").view(), "text");
  EXPECT_EQ(runs_.at(0).requested, Strings{"/log"});
  EXPECT_EQ(runs_[0].command_seconds, 9U);
}

TEST_F(RunningAGuest, ACommandHasNoStatusIfTheGuestEndsFirst) {
  with_init_.finished = false;
  with_init_.console = "Out of memory: Killed process 9\n";
  EXPECT_THAT(refusal().cure, testing::HasSubstr("--memory gives it more"));
  with_init_.failure = {"the kernel cannot start /init", "check it"};
  EXPECT_EQ(refusal().cause, "the kernel cannot start /init");
}

TEST_F(RunningAGuest, TheConsoleHasNoLimitAndTellsOfAPanic) {
  with_init_.finished = with_init_.init_started = false;
  EXPECT_THROW(use_console(), Error);
  with_init_.console = "QEMU: Terminated\n";
  EXPECT_EQ(use_console().panic, std::nullopt);
  with_init_.console.clear();
  with_init_.init_started = true;
  EXPECT_EQ(use_console().panic, std::nullopt);
  EXPECT_EQ(runs_.at(0).timeout_seconds, 0);
  with_init_.console = "Kernel panic - not syncing: oops\n";
  EXPECT_EQ(use_console().panic, "the kernel panicked: oops");
}

TEST_F(RunningAGuest, ADiskMustBeWhatItsNameSays) {
  const TempDir folder;
  write_file(folder / "disk.img", "QFI\xfb");
  settings_.add("disk", folder / "disk.img");
  EXPECT_THAT(refusal().cause, testing::EndsWith("is a qcow2 file"));
  EXPECT_TRUE(runs_.empty());
}

TEST_F(RunningAGuest, ATreeBecomesADiskWithNoNameAndStartsAsTheKernelWould) {
  image_.kind = ImageKind::directory;
  kernel_.symbols = {};
  EXPECT_THAT(refusal().cause, testing::EndsWith("has no /sbin/init to start"));
  put_text("/bin/sh", "shell");
  run();
  EXPECT_EQ(runs_.at(0).own_init->path, "/bin/sh");
  EXPECT_FALSE(runs_[0].root->is_read_only);
  const vm::VirtioDisk disk = runs_[0].devices.disks.at(0);
  EXPECT_FALSE(disk.keeps_writes);
  EXPECT_EQ(fs::hard_link_count(disk.file), 0U);

  image_.command_line = "init=/bin/sh rootflags=discard rw";
  settings_.add("append", "init=/init ro -- rw");
  run();
  EXPECT_EQ(runs_.at(1).own_init->path, "/init");
  EXPECT_EQ(runs_[1].root->options, "discard");
  EXPECT_TRUE(runs_[1].root->is_read_only);
}

}  // namespace
}  // namespace pack::test
