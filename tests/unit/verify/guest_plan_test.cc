// The settings of a boot, and the modules that it gets.

#include "support/diagnostics.h"
#include "verify/boot_settings.h"
#include "verify/checked_image.h"
#include "verify/guest_modules.h"

namespace pack::test {
namespace {

using testing::HasSubstr;
using verify::BootSettings;

// "NAME=TEXT ..."
BootSettings settings_of(const std::string& text) {
  BootSettings settings;
  for (const std::string& word : words(text)) {
    settings.add(word.substr(0, word.find('=')), word.substr(word.find('=') + 1));
  }
  return settings;
}

TEST(BootSettings, RefuseWhatMakesNoSense) {
  for (const char* text : {"forward=80", "forward=0:1", "forward=65537:1", "forward=1:2:3",
                           "forward=1:2 forward=1:3", "get=a", "get=/a/", "get=/a/x get=/b/x",
                           "disk=,rw", "memory=3", "cpus=256", "timeout=0", "own-init=maybe"}) {
    EXPECT_EQ(thrown_by([&] { settings_of(text); }).id, "bad-value") << text;
  }
}

TEST(BootSettings, AFlagReplacesTheDefaultOfItsName) {
  const BootSettings defaults = settings_of("disk=a disk=b cpus=2 ready=up");
  EXPECT_EQ(settings_of("disk=c").over(defaults).as_flags(), "--cpus 2 --disk c --ready up");
  EXPECT_TRUE(BootSettings().over(defaults).own_init());
  EXPECT_FALSE(settings_of("own-init=false").over(defaults).own_init());
  EXPECT_TRUE(settings_of("ready=up").over(settings_of("own-init=false")).own_init());
}

TEST(BootSettings, SurviveTheRecordWithTheirPathsMoved) {
  const Json json =
      settings_of("own-init=true memory=70 cpus=2 timeout=5 kernel=k disk=a,rw get=/g")
          .with_paths([](const fs::path& path) { return "up" / path; })
          .to_json();
  const BootSettings again = BootSettings::from_json(json);
  EXPECT_EQ(again.to_json().dump(), json.dump());
  EXPECT_EQ(again.memory(), 70 * kMiB);
  EXPECT_EQ(again.host_files(), (std::vector<fs::path>{"up/k", "up/a"}));
  EXPECT_TRUE(again.devices().disks.at(0).keeps_writes);
  EXPECT_EQ(again.files_to_get(), Strings{"/g"});
}

class GuestModules : public CheckedImage {
 protected:
  GuestModules() { kernel_.release = "6.1.0"; }

  static Bytes module(const std::string& depends = "", const std::string& release = "6.1.0") {
    const std::string info = "depends=" + depends + '\0' + "vermagic=" + release + " SMP" + '\0';
    return build_elf({.type = ET_REL, .sections = {{".modinfo", info}}});
  }
  vm::GuestRun chosen() const {
    vm::GuestRun run = run_;
    verify::choose_modules(tree_, spare_, kernel_, run);
    return run;
  }
  // A copy has its name in place of a path.
  static std::string listed(const std::vector<vm::ModuleToLoad>& modules) {
    Strings all;
    for (const vm::ModuleToLoad& one : modules) {
      all.emplace_back(trim((one.path.empty() ? one.name : one.path) + " " + one.options));
    }
    return join(all, ", ");
  }
  Diagnostic refusal() const {
    return thrown_by([&] { chosen(); });
  }

  CapturedLog log_;
  Tree spare_;
  vm::GuestRun run_;
};

TEST_F(GuestModules, ARootFilesystemsDriversGoAlongWithWhatTheyNeed) {
  run_.root = {"squashfs"};
  run_.devices.disks = {{"root"}};
  configure("VIRTIO_PCI=m VIRTIO_BLK SQUASHFS=m BLK_DEV_INITRD SYSFS");
  put("/lib/modules/6.1.0/virtio_pci.ko", module("virtio"));
  put("/lib/modules/6.1.0/virtio.ko", module());
  EXPECT_THAT(refusal().cause, HasSubstr("needs the driver squashfs"));
  lay(spare_, ImagePath("/squashfs.ko"), Entry::file(module("", "5.0")));
  EXPECT_EQ(refusal().id, "missing-driver");
  lay(spare_, ImagePath("/squashfs.ko"), Entry::file(module()));
  EXPECT_EQ(listed(chosen().drivers), "virtio, virtio_pci, squashfs");
}

TEST_F(GuestModules, OnlyADriverThatIsKnownToBeMissingStopsTheBoot) {
  run_.devices.forwards = {{1, 2}};
  EXPECT_EQ(refusal().id, "");
  kernel_.symbols = KallsymsTable::parse(
      "ffffffff81000000 T _stext\nffffffff81000100 t virtio_pci_probe\nffffffff81000300 T "
      "_etext\n");
  EXPECT_THAT(refusal().cause, HasSubstr("--forward needs the driver virtio_net"));
  configure("VIRTIO_PCI");
  EXPECT_EQ(refusal().cure, "set CONFIG_VIRTIO_NET=y");
}

TEST_F(GuestModules, WhatCannotBeAModuleIsNamedToo) {
  run_.root = {"ext4"};
  run_.devices = {.disks = {{"root"}}, .forwards = {{1, 2}}, .qemu_arguments = {}};
  std::string options = "VIRTIO_PCI VIRTIO_BLK VIRTIO_NET EXT4_FS";
  for (const std::string missing : {"INET", "BLK_DEV_INITRD", "SYSFS"}) {
    configure(options);
    EXPECT_EQ(refusal().cure, "set CONFIG_" + missing + "=y");
    options += " " + missing;
  }
  configure(options);
  EXPECT_EQ(refusal().id, "");
}

TEST_F(GuestModules, AKernelWithoutPciGetsItsDevicesInMemory) {
  run_.devices.disks = {{"data"}};
  configure("VIRTIO_BLK VIRTIO_MMIO");
  EXPECT_EQ(chosen().devices.bus, vm::Bus::mmio_by_firmware);
  configure("VIRTIO_BLK VIRTIO_MMIO VIRTIO_MMIO_CMDLINE_DEVICES");
  EXPECT_EQ(chosen().devices.bus, vm::Bus::mmio_by_command_line);
}

TEST_F(GuestModules, TheManifestsAreLoadedAsModprobeWould) {
  put("/lib/modules/6.1.0/a_b.ko", module("c"));
  put_text("/lib/modules/6.1.0/c.ko.gz", compress({Codec::gzip, 1}, module().view()));
  put_text("/etc/modules-load.d/pack.conf", "a_b\n");
  put_text("/etc/modprobe.d/a.conf", "options a-b x=1\n");
  run_.appended = "a-b.y=2 -- a_b.z=3";
  EXPECT_EQ(listed(chosen().modules), "c, /lib/modules/6.1.0/a_b.ko x=1 y=2");
  kernel_.release = "7.0";
  EXPECT_EQ(listed(chosen().modules), "");
  EXPECT_EQ(log_.messages("module-not-loaded").size(), 1U);
}

TEST_F(GuestModules, AnInitThatLoadsThemInOrderGoesFirst) {
  put("/lib/modules/001/a.ko", module());
  put("/lib/modules/000/b.ko", module());
  EXPECT_EQ(listed(chosen().modules), "/lib/modules/000/b.ko, /lib/modules/001/a.ko");
  run_.own_init.emplace();
  EXPECT_EQ(chosen().modules.size(), 0U);
  EXPECT_EQ(chosen().late_modules.size(), 2U);
}

}  // namespace
}  // namespace pack::test
