// Opening each kind of IMAGE, and what `verify` learns from it.

#include "base/hash.h"
#include "formats/igvm/plan.h"
#include "support/diagnostics.h"
#include "verify/checked_image.h"
#include "verify/size_report.h"
#include "verify/verify.h"

namespace pack::test {
namespace {

using verify::OpenedImage;

std::string igvm_fields(const auto&... values) {
  std::string bytes;
  (append_le(bytes, values), ...);
  return bytes;
}

// An IGVM file with an OpenHCL guest for VSM and one for SNP, as igvm_defs lays it out.
std::string two_platform_file(const std::string& vsm_initrd, const std::string& snp_initrd) {
  constexpr uint64_t kPage = 4096;
  constexpr uint64_t kBase = 0x8000000;
  constexpr uint64_t kShim = kBase + 2 * kMiB + kPage;
  constexpr uint32_t kData = 0x4000;
  std::string headers = igvm_fields(1U, 16U, 1U, 0x10102U, 0UL, 1U, 16U, 2U, 0x10202U, 0UL) +
                        igvm_fields(0x101U, 16U, 0x30000UL, 2U, 0U);
  std::string pages;
  for (const uint32_t mask : {1U, 2U}) {
    const auto add = [&](uint32_t type, uint64_t address, const std::string& data) {
      for (size_t at = 0; at < data.size(); at += kPage) {
        headers += igvm_fields(type, 24U, address + at, mask,
                               static_cast<uint32_t>(kData + pages.size()), 0UL);
        pages += data.substr(at, kPage);
        pages.resize(align_up(pages.size(), kPage));
      }
    };
    const std::string& initrd = mask == 1 ? vsm_initrd : snp_initrd;
    const auto vbs_register = [](uint32_t name, uint64_t value) {
      return '\0' + igvm_fields(name) + std::string(11, '\0') + igvm_fields(value, 0UL);
    };
    std::string vmsa(kPage, '\0');
    vmsa.replace(0x178, 8, igvm_fields(kShim)).replace(0x330, 8, igvm_fields(kPage));
    headers += igvm_fields(0x305U, 24U, kBase, mask, uint32_t{256 * kMiB}, 0UL);
    add(0x304, 0,
        mask == 1 ? igvm_fields(2U) + vbs_register(0x20006, kPage) + vbs_register(0x20010, kShim)
                  : vmsa);
    add(0x302, kShim - kPage, "Linux version 6.6.1-test (a) #1\n");
    add(0x302, kShim, "shim");
    add(0x302, kShim + kPage,
        igvm_fields(-kPage, 2 * kPage, 3 * kPage, initrd.size(), crc32(Bytes(initrd)), 1U,
                    kBase - kShim, 256 * kMiB));
    add(0x302, kShim + 2 * kPage, igvm_fields(1U));
    add(0x302, kShim + 3 * kPage, initrd);
  }
  std::string file = "IGVM" +
                     igvm_fields(1U, 24U, static_cast<uint32_t>(headers.size()),
                                 static_cast<uint32_t>(kData + pages.size()), 0U) +
                     headers;
  file.replace(20, 4, igvm_fields(crc32(Bytes(file)))).resize(kData);
  return file + pages;
}

class OpeningImages : public CheckedImage {
 protected:
  OpeningImages() { put("/sbin/start", program_saying("")); }

  // A build directory of the tree. `more` has further members of its record.
  void write_build(const std::string& more = "", const std::string& format = "cpio") {
    const std::string image = initrd_of(tree_, Codec::gzip);
    write_file(folder_ / "initrd.gz", image);
    Json entries = Json::array();
    for (const auto& [path, entry] : tree_) {
      Json row = verify::entry_to_json(path, entry);
      if (entry.is_file()) row.set("sha256", sha256(entry.data));
      row.set("origin", "m.yaml:3");
      entries.push(row);
    }
    write_file(folder_ / "build.json",
               fmt::format(R"({{{} "version": 1, "arch": "x86_64", "init": "/sbin/start",
                   "image": {{"file": "../initrd.gz", "format": "{}", "sha256": "{}"}},
                   "entries": {}}})",
                           more, format, sha256(image), entries.dump()));
  }
  std::string saved(const std::string& name, std::string_view data) const {
    write_file(folder_ / name, data);
    return folder_ / name;
  }
  std::string verified(const std::string& id, const std::string& name = "") const {
    return outcome_of(verify::verify(OpenedImage::open_all(folder_ / name, ""), options_), id);
  }
  Diagnostic refusal() const {
    return thrown_by([&] { verified("init"); });
  }

  TempDir folder_;
  verify::VerifyOptions options_;
};

TEST_F(OpeningImages, TheRecordKeepsEveryKindOfEntryAndNamesThatAreNotUtf8) {
  link("/caf\xe9", "th\xe9");
  Entry device = parse_device("b", "8", "1");
  device.uid = 5;
  put("/disk", device);
  write_build();
  const verify::BuildRecord record = verify::BuildRecord::read(folder_.path());
  EXPECT_EQ(record.image_file, "initrd.gz");
  EXPECT_EQ(record.contents.entries.at(ImagePath("/caf\xe9")).entry.target, "th\xe9");
  EXPECT_EQ(differences(record.contents.entries.at(ImagePath("/disk")).entry, device), Strings());
  EXPECT_EQ(verified("contents"), "yes pass: the image agrees with build.json");
}

TEST_F(OpeningImages, ADirectoryIsARootUnlessItIsWhatABuildLeaves) {
  EXPECT_EQ(refusal().id, "not-a-build");
  saved("app", "");
  EXPECT_THAT(verified("init"), ends_as("no fail", "there is no /sbin/init"));
  saved("sbom.spdx.json", "{}");
  EXPECT_EQ(refusal().id, "not-a-build");
  saved("build.json", R"({"version": 2})");
  EXPECT_EQ(refusal().id, "newer-format");
  const std::string record = saved("build.json", R"({"version": 1, "arch": "vax"})");
  EXPECT_EQ(refusal().id, "unknown-arch");
  EXPECT_EQ(refusal().place.file, record);
}

TEST_F(OpeningImages, FlagsWinOverTheRecord) {
  write_build(R"("features": ["perf-tools"], "limits": {"unpacked": 1},
                 "allowed_failures": ["limits"],)");
  EXPECT_THAT(verified("init"), ends_as("yes pass", "/sbin/start"));
  EXPECT_THAT(verified("perf"), ends_as("no fail", "no perf"));
  EXPECT_THAT(verified("limits"), ends_as("no warn", "limits.unpacked"));
  options_.perf = verify::PerfExpectation::absent;
  options_.init = "other";
  options_.allowed_failures = {"init"};
  options_.arch = Arch::aarch64;
  EXPECT_THAT(verified("perf"), ends_as("none skip", ""));
  EXPECT_THAT(verified("init"), ends_as("no warn", "there is no /other"));
  EXPECT_THAT(verified("programs"), ends_as("no fail", "the image is for aarch64"));
  options_.allowed_failures = {"boot"};
  EXPECT_EQ(refusal().id, "unknown-check");
}

TEST_F(OpeningImages, ALostBundleFailsACheckButAWrongFlagIsAnError) {
  write_build();
  EXPECT_THAT(verified("bundle"), ends_as("no fail", "nothing for /sbin/start"));
  bundle_.add("aa01", symbols::item_of(ElfFile::open(program_saying("")).value(), "/sbin/start"));
  for (const ListedFile& file : bundle_.files()) file.write_to(folder_ / "symbols" / file.path);
  EXPECT_THAT(verified("bundle"), ends_as("yes pass", ""));
  options_.bundle = saved("notes", "text");
  EXPECT_THAT(refusal().cause, testing::HasSubstr("notes"));
}

TEST_F(OpeningImages, TheBuildsConfigSpeaksOnlyForTheBuildsKernel) {
  write_build(R"("kernel": {"image": "kernel", "config": "kernel.config"},)");
  saved("kernel", program_saying("one").view());
  saved("kernel.config", config_text("BLK_DEV_INITRD RD_GZIP"));
  options_.kernel = saved("copy", program_saying("one").view());
  EXPECT_EQ(verified("decompressors"), "yes pass: the kernel unpacks gzip");
  options_.kernel = saved("other", program_saying("two").view());
  EXPECT_EQ(verified("decompressors"), "unknown skip: no kernel config is known");
  options_.kernel_config = saved("other.config", config_text("BLK_DEV_INITRD"));
  EXPECT_THAT(verified("decompressors"), ends_as("no fail", "cannot unpack gzip"));
}

TEST_F(OpeningImages, AManifestAddsItsDemandsAndItsKernel) {
  put(kOpenhclInit, program_saying(""));
  saved("initrd", initrd_of(tree_));
  EXPECT_THAT(verified("init", "initrd"), ends_as("yes pass", kOpenhclInit));
  configure("");
  options_.add_demands = [&](verify::Subject& subject, const auto&) {
    subject.required_capabilities = {"bpf"};
    return kernel_;
  };
  EXPECT_THAT(verified("kernel-config", "initrd"), ends_as("no fail", "lacks bpf"));
}

TEST_F(OpeningImages, TheDefaultIgvmPlanIsNotChecked) {
  write_build();
  saved("igvm/manifest.json", IgvmPlan::snp_linux_direct("/sbin/start").text());
  EXPECT_THAT(verified("igvm"), ends_as("none skip", ""));
  saved("igvm/manifest.json", IgvmPlan::snp_linux_direct("/gone").text());
  EXPECT_THAT(verified("igvm"), ends_as("no warn", "it runs /gone"));
}

TEST_F(OpeningImages, PlatformsThatShareAnInitrdAreOneImage) {
  const std::string initrd = initrd_of(tree_);
  const auto images = OpenedImage::open_all(saved("igvm", two_platform_file(initrd, initrd)), "");
  ASSERT_EQ(images.size(), 1U);
  EXPECT_EQ(images[0].platform_names(), "vsm, snp");
  EXPECT_EQ(images[0].bytes.view(), initrd);
}

TEST_F(OpeningImages, OfSeveralInitrdsTheGravestResultCounts) {
  put("/dev/console", parse_device("c", "5", "1"));
  const std::string first = initrd_of(tree_);
  remove("/dev");
  put("/tool", program_saying(kPerfWords));
  const std::string file = saved("igvm", two_platform_file(first, initrd_of(tree_)));
  options_.perf = verify::PerfExpectation::absent;
  EXPECT_THAT(verified("no-profiler", "igvm"), ends_as("no fail", "snp: /tool is perf"));
  EXPECT_THAT(verified("console", "igvm"), ends_as("unknown skip", "vsm: /dev/console is a char"));

  const CapturedLog log;
  EXPECT_EQ(OpenedImage::open(file, "snp").platform_names(), "snp");
  EXPECT_TRUE(log.all.empty());
  EXPECT_EQ(OpenedImage::open(file, "").bytes.view(), first);
  EXPECT_THAT(log.messages("several-initrds"), testing::ElementsAre(testing::EndsWith("as snp")));
}

TEST_F(OpeningImages, SizesCountAHardLinkOnceAndWhatWasOverwrittenToo) {
  remove("/sbin");
  put_text("/top", std::string(700, 'x'));
  const std::string earlier = initrd_of(tree_);
  put_text("/top", std::string(10, 'x'));
  Entry shared = Entry::file(Bytes(std::string(5000, 'x')));
  shared.link_group = new_link_group();
  for (const char* path : {"/lib/a", "/lib/b"}) put(path, shared);
  const OpenedImage image{{"image", Bytes(earlier + initrd_of(tree_))}};
  const verify::SizeReport report = verify::measure(image, image.read(keep_all, {}));
  const auto rows = [](const std::vector<verify::SizeReport::Item>& items) {
    std::string text;
    for (const auto& item : items) {
      text += fmt::format("{} {} {};", item.path, item.packed, item.unpacked);
    }
    return text;
  };
  EXPECT_EQ(rows(report.files), "/lib/a 5000 5000;top (overwritten or dropped) 700 0;/top 10 10;");
  EXPECT_EQ(rows(report.directories), "/lib 5000 5000;/ 710 10;");
  EXPECT_EQ(report.unpacked, 5010U);
}

TEST_F(OpeningImages, TheSharesOfACompressedImageAddUpToIt) {
  put_text("/zeros", std::string(100'000, '\0'));
  write_build();
  const OpenedImage image = OpenedImage::open(folder_.path(), "");
  const verify::SizeReport report = verify::measure(image, image.read(keep_all, {}));
  ASSERT_EQ(report.files.size(), 2U);
  EXPECT_EQ(report.files[0].path, "/sbin/start");
  EXPECT_EQ(report.files[0].origin, "m.yaml:3");
  EXPECT_NEAR(static_cast<double>(report.files[0].packed + report.files[1].packed),
              static_cast<double>(image.bytes.size()), 8);
}

}  // namespace
}  // namespace pack::test
