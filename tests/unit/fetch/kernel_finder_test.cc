#include "fetch/kernel_finder.h"

#include "fetch/dependencies.h"
#include "fetch/stage.h"

namespace pack::fetch {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

constexpr const char* kStagedMap = "ffff800008000000 T _stext\nffff800008000100 T start_kernel\n";

class FetchKernel : public Stage {
 protected:
  static Kernel load(const StagedFiles& keys, Arch arch = Arch::aarch64) {
    const auto part = [&](const char* key) {
      return keys.contains(key) ? std::optional(staged_source(keys.at(key))) : std::nullopt;
    };
    KernelSpec spec;
    spec.from = part("from");
    spec.image = part("image");
    spec.config = part("config");
    spec.debug = part("debug");
    spec.module_tree = part("module-tree");
    spec.origin = {"m.yaml", 6};
    StagedRun run({.arch = arch});
    return load_kernel(spec, run.sources);
  }

  static std::string refusal(const StagedFiles& keys, Arch arch = Arch::aarch64) {
    return refusal_of([&] { load(keys, arch); });
  }
};

TEST_F(FetchKernel, PartsOfAWrappedTarballAreFoundByTheReleaseOfTheImage) {
  put({{"k.tar", tarball_of({{"k/boot/vmlinuz-6.1.0", arm_image_of("6.1.0")},
                             {"k/boot/config-5.0.0", "CONFIG_A=n\n"},
                             {"k/boot/config-6.1.0", "CONFIG_A=y\n"},
                             {"k/boot/System.map-6.1.0", kStagedMap},
                             {"k/lib/modules/5.0.0/a.ko", ""},
                             {"k/lib/modules/6.1.0/a.ko", ""}})}});
  const Kernel kernel = load({{"from", "k.tar"}});
  EXPECT_EQ(kernel.release, "6.1.0");
  EXPECT_EQ(kernel.config.value().support("A"), Support::yes);
  EXPECT_EQ(kernel.symbols.address_of("start_kernel"), 0xffff800008000100);
  EXPECT_EQ(kernel.module_directory.str(), "/k/lib/modules/6.1.0");
}

TEST_F(FetchKernel, OneOfSeveralIsPickedByItsPathInThePackage) {
  put({{"k/boot/vmlinuz-1.0", arm_image_of("1.0")}, {"k/boot/vmlinuz-2.0", arm_image_of("2.0")}});
  EXPECT_EQ(refusal({{"from", "k"}}),
            "several-kernels m.yaml:6: k holds several kernels: /boot/vmlinuz-1.0, "
            "/boot/vmlinuz-2.0\n  pick one with `kernel.image`");
  EXPECT_EQ(load({{"from", "k"}, {"image", "boot/vmlinuz-2.0"}}).release, "2.0");
}

TEST_F(FetchKernel, PartsMayBeNamedOneByOne) {
  put({{"Image", arm_image_of("6.1.0")},
       {"config", "CONFIG_A=m\n"},
       {"dbg.tar", tarball_of({{"usr/lib/debug/boot/System.map-6.1.0", kStagedMap}})},
       {"mods/lib/modules/6.1.0/a.ko", ""}});
  const Kernel kernel = load(
      {{"from", "Image"}, {"config", "config"}, {"debug", "dbg.tar"}, {"module-tree", "mods"}});
  EXPECT_EQ(kernel.config.value().support("A"), Support::module);
  EXPECT_EQ(kernel.symbols.text_start(), 0xffff800008000000);
  EXPECT_NE(kernel.debug_package, nullptr);
  EXPECT_EQ(kernel.module_directory.str(), "/lib/modules/6.1.0");
}

TEST_F(FetchKernel, PartsThatDoNotFitAreRefused) {
  put({{"Image", arm_image_of("6.1.0")},
       {"empty/notes", ""},
       {"placeholder", "ffffffffffffffff B The real System.map is in the -dbg package\n"},
       {"vmlinux", vmlinux_of("6.1.0", "aa11")},
       {"other", vmlinux_of("6.1.0", "bb22")}});
  EXPECT_THAT(refusal({{"from", "empty"}}),
              StartsWith("no-kernel m.yaml:6: empty holds no kernel image for aarch64"));
  EXPECT_THAT(refusal({{"image", "placeholder"}}), StartsWith("not-a-kernel m.yaml:7"));
  EXPECT_THAT(refusal({{"image", "Image"}}, Arch::x86_64),
              StartsWith("wrong-arch m.yaml:6: Image is for aarch64, but the image is for x86_64"));
  EXPECT_THAT(refusal({{"image", "Image"}, {"debug", "placeholder"}}),
              StartsWith("no-kernel-names m.yaml:7"));
  EXPECT_THAT(refusal({{"image", "vmlinux"}, {"debug", "other"}}, Arch::x86_64),
              StartsWith("wrong-kernel m.yaml:7: other has build id bb22"));

  EXPECT_FALSE(
      load({{"image", "vmlinux"}, {"debug", "placeholder"}}, Arch::x86_64).symbols.empty());
  EXPECT_THAT(logged("no-kernel-names"), HasSubstr("the names inside the kernel image are used"));
}

TEST_F(FetchKernel, MetapackageLeadsToASplitKernelInTheVersionsThatItAsksFor) {
  apt.publish("linux-image-cloud", "1", {}, "linux-image-7.2 (= 1)");
  const std::string empty =
      apt.publish("linux-image-7.2", "1", {},
                  "kmod, linux-base-7.2 (= 1), linux-binary-7.2 (= 1), linux-modules-7.2");
  apt.publish("linux-base-7.2", "1", {{"boot/config-7.2", "CONFIG_A=y\n"}});
  apt.publish("linux-base-7.2", "2", {{"boot/config-7.2", "CONFIG_A=m\n"}});
  apt.publish("linux-binary-7.2", "1", {{"boot/vmlinuz-7.2", arm_image_of("7.2")}});
  apt.publish("linux-modules-7.2", "1", {{"usr/lib/modules/7.2/a.ko", ""}});
  const Kernel kernel = load({{"from", "apt:linux-image-cloud"}});
  EXPECT_EQ(kernel.release, "7.2");
  EXPECT_EQ(kernel.config.value().support("A"), Support::yes);
  EXPECT_EQ(kernel.module_directory.str(), "/usr/lib/modules/7.2");

  put({{"empty.deb", empty}});
  EXPECT_THAT(refusal({{"from", "empty.deb"}}),
              AllOf(StartsWith("not-a-kernel m.yaml:6"),
                    HasSubstr("linux-binary-7.2=1, linux-modules-7.2")));
}

TEST_F(FetchKernel, PinnedMetapackageMeansTheKernelOfItsOwnVersion) {
  apt.publish("linux-image-cloud", "1", {}, "linux-image-6.1");
  StagedRun run;
  const auto follow = [&](const char* text) {
    return run.sources.follow_metapackage(staged_source(text), "linux-image-").str();
  };
  EXPECT_EQ(follow("apt:linux-image-cloud"), "apt:linux-image-6.1");
  EXPECT_EQ(follow("apt:linux-image-cloud=1"), "apt:linux-image-6.1=1");
}

TEST(FetchKernelParts, OnlyAnImagePackageWithoutItsBinaryHasParts) {
  EXPECT_THAT(
      kernel_parts({{"Package", "linux-image-7.2-unsigned"},
                    {"Depends",
                     "linux-binary-7.2-unsigned (= 3) | linux-binary-7.2, linux-base-7.2 (>= 1)"}}),
      ElementsAre("linux-binary-7.2-unsigned=3", "linux-base-7.2"));
  EXPECT_THAT(kernel_parts({{"Package", "linux-image-6.1"}, {"Depends", "linux-base-6.1"}}),
              IsEmpty());
  EXPECT_THAT(kernel_parts({{"Package", "linux-headers-7.2"}, {"Depends", "linux-binary-7.2"}}),
              IsEmpty());
  EXPECT_THAT(kernel_parts({{"Package", "linux-image-7.2"}}), IsEmpty());
}

}  // namespace
}  // namespace pack::fetch
