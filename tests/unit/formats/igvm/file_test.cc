#include "formats/igvm/file.h"

#include <gmock/gmock.h>

#include "base/hash.h"
#include "base/text.h"
#include "formats/archive/codec.h"
#include "support/diagnostics.h"

namespace pack::inline formats {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;

// Bytes with fields at chosen offsets, and zeros between them.
struct IgvmBytes {
  IgvmBytes& text(size_t offset, const std::string& value) {
    bytes.resize(std::max(bytes.size(), offset + value.size()));
    bytes.replace(offset, value.size(), value);
    return *this;
  }
  IgvmBytes& number(size_t offset, uint64_t value, size_t width = 8) {
    std::string field;
    append_le(field, value);
    return text(offset, field.substr(0, width));
  }

  std::string bytes;
};

// Follows igvm_defs in microsoft/igvm.
class IgvmWriter {
 public:
  enum Platform : uint8_t { kVsm = 1, kSnp = 2 };

  // All that follows is for this platform.
  void platform(Platform type) {
    mask_ = mask_ == 0 ? 1 : 2 * mask_;
    header(0x1, IgvmBytes().number(0, mask_).number(5, type));
  }
  void policy(uint64_t value) { header(0x101, IgvmBytes().number(0, value).number(8, mask_)); }
  void memory(uint64_t address, uint64_t size) { addressed(0x305, address, size); }
  void registers(const IgvmBytes& context) { addressed(0x304, 0, store(context.bytes)); }
  void load(uint64_t address, const std::string& data) {
    for (size_t at = 0; at < data.size(); at += kPageSize) {
      addressed(0x302, address + at, store(data.substr(at, kPageSize)));
    }
  }

  std::string finish() const {
    IgvmBytes file;
    file.text(0, "IGVM").number(4, 1).number(8, 24).number(12, headers_.size());
    file.number(16, kDataStart + data_.size()).text(24, headers_);
    return file.number(20, crc32(Bytes(file.bytes)), 4).text(kDataStart, data_).bytes;
  }

 private:
  static constexpr size_t kDataStart = 0x1000;

  void header(uint32_t type, const IgvmBytes& body) {
    append_le(headers_, std::array<uint32_t, 2>{type, 24});
    headers_ += body.bytes + std::string(24 - body.bytes.size(), '\0');
  }
  void addressed(uint32_t type, uint64_t address, uint64_t value) {
    header(type, IgvmBytes().number(0, address).number(8, mask_).number(12, value));
  }
  uint64_t store(const std::string& page) {
    data_ += page + std::string(kPageSize - page.size(), '\0');
    return kDataStart + data_.size() - kPageSize;
  }

  uint32_t mask_ = 0;
  std::string headers_;
  std::string data_;
};

const std::string kIgvmInitrd = std::string(5000, 'i') + "end";
const std::string kIgvmBanner = "Linux version 6.6.1 (a@b) #1\n";

void add_linux_direct(IgvmWriter& file, IgvmBytes boot_params = {},
                      const std::string& kernel = kIgvmBanner) {
  file.platform(IgvmWriter::kSnp);
  file.policy(0xb0000);
  file.memory(0, 64 * kMiB);
  file.registers(IgvmBytes().number(0x178, 16 * kMiB).number(0x330, 0x2000));
  boot_params.text(0x202, "HdrS").number(0x218, 32 * kMiB).number(0x21c, kIgvmInitrd.size());
  file.load(0x2000, boot_params.number(0x228, 0x3000).bytes);
  file.load(0x3000, "console=ttyS0 rdinit=/app");
  file.load(16 * kMiB, kernel);
  file.load(32 * kMiB, kIgvmInitrd);
}

void add_openhcl(IgvmWriter& file, IgvmWriter::Platform platform,
                 uint32_t crc = crc32(Bytes(kIgvmInitrd))) {
  constexpr uint64_t kBase = 128 * kMiB;
  constexpr uint64_t kShim = kBase + 4 * kMiB;
  file.platform(platform);
  file.memory(kBase, 64 * kMiB);
  file.registers(IgvmBytes().number(0, 1).number(5, 0x20010).number(20, kShim));
  file.load(kBase + 2 * kMiB, kIgvmBanner);
  IgvmBytes shim;
  shim.number(0, -(2 * kMiB)).number(8, 0x2000).number(16, 0x3000).number(24, kIgvmInitrd.size());
  file.load(kShim + 0x1000,
            shim.number(32, crc).number(40, kBase - kShim).number(48, 64 * kMiB).bytes);
  file.load(kShim + 0x2000, "\1\0\x1c\0OPENHCL_CONFIDENTIAL_DEBUG=1 beyond"s);
  file.load(kShim + 0x3000, kIgvmInitrd);
}

void add_inner_guest(IgvmWriter& file) {
  IgvmBytes config;
  config.text(0, "0LTVLCHO").number(8, 4).number(48, 0x100).number(56, 1).number(64, 0x100010);
  file.load(0, config.number(72, 0x200).number(88, 5).number(96, 0x300).bytes);
  file.load(0x200000, "inner");
  file.load(0x300000, "quiet");
}

Strings igvm_labels(const IgvmFile& file, const std::string& wanted) {
  Strings labels;
  for (const LoadedGuest* guest : file.select(wanted)) labels.push_back(guest->label());
  return labels;
}

TEST(IgvmReader, FindsALinuxDirectGuestThroughItsRegisters) {
  IgvmWriter writer;
  add_linux_direct(writer);
  writer.load(0xe0000, IgvmBytes().text(0, "RSD PTR ").number(24, 0xe1000).bytes);
  writer.load(0xe1000, IgvmBytes().number(4, 52).number(36, 0x3000).number(44, 0xe2000).bytes);
  // Two processors, with an I/O APIC between them.
  writer.load(0xe2000, IgvmBytes().text(0, "APIC").number(4, 50).text(44, "\0\2\1\2\x09\2"s).bytes);
  const IgvmFile file(Bytes(writer.finish()), "f");

  const LoadedGuest& guest = *file.select("").at(0);
  EXPECT_EQ(guest.role, IgvmGuest::Role::linux_direct);
  EXPECT_EQ(guest.isolation, "snp");
  EXPECT_EQ(guest.init(), "/app");
  EXPECT_EQ(guest.memory, 64 * kMiB);
  EXPECT_EQ(guest.processors, 2U);
  EXPECT_EQ(policy_allows_debugging(guest.isolation, guest.policy), true);
  EXPECT_EQ(file.initrd(guest).view(), kIgvmInitrd);
  EXPECT_EQ(guest.kernel.address, 16 * kMiB);
  EXPECT_EQ(guest.read_kernel(file.arch()).release, "6.6.1");
}

TEST(IgvmReader, PutsABzImageTogetherAgain) {
  const std::string payload = compress({Codec::gzip}, kIgvmBanner);
  IgvmBytes setup;
  setup.number(0x1f1, 1).number(0x236, 1).number(0x248, 0x300).number(0x24c, payload.size());
  IgvmWriter writer;
  add_linux_direct(writer, setup, IgvmBytes().text(0x300, payload).bytes);
  const IgvmFile file(Bytes(writer.finish()), "f");
  EXPECT_EQ(file.select("").at(0)->read_kernel(file.arch()).contents.view(), kIgvmBanner);
}

TEST(IgvmReader, FindsOpenhclAndItsInnerGuest) {
  IgvmWriter writer;
  add_openhcl(writer, IgvmWriter::kVsm);
  add_inner_guest(writer);
  const IgvmFile file(Bytes(writer.finish()), "f");

  const LoadedGuest& outer = *file.select("outer").at(0);
  EXPECT_EQ(outer.isolation, "none");
  EXPECT_EQ(outer.command_line, "OPENHCL_CONFIDENTIAL_DEBUG=1");
  EXPECT_TRUE(outer.has_confidential_debug());
  EXPECT_FALSE(outer.has_static_command_line);
  EXPECT_EQ(outer.kernel.address, 130 * kMiB);
  EXPECT_EQ(outer.kernel_size, 2 * kMiB);
  EXPECT_EQ(outer.platform->registers->rip, 132 * kMiB);
  EXPECT_EQ(file.initrd(outer).view(), kIgvmInitrd);

  const LoadedGuest& inner = *file.select("inner").at(0);
  EXPECT_EQ(inner.command_line, "quiet");
  EXPECT_EQ(inner.entry_offset(), 0x10U);
  EXPECT_EQ(file.initrd(inner).view(), "inner");
}

TEST(IgvmReader, SelectsByPlatformIsolationMaskOrRole) {
  IgvmWriter writer;
  add_openhcl(writer, IgvmWriter::kVsm);
  add_inner_guest(writer);
  add_openhcl(writer, IgvmWriter::kSnp);
  const IgvmFile file(Bytes(writer.finish()), "f");
  EXPECT_THAT(igvm_labels(file, ""), ElementsAre("vsm", "vsm/inner", "snp"));
  EXPECT_THAT(igvm_labels(file, "vbs/outer"), ElementsAre("vsm"));
  EXPECT_THAT(igvm_labels(file, "2"), ElementsAre("snp"));
  EXPECT_THAT(igvm_labels(file, "inner"), ElementsAre("vsm/inner"));
  EXPECT_EQ(test::thrown_by([&] { file.select("tdx"); }).message(),
            "f has no platform `tdx`\n  it has: vsm, snp");
  EXPECT_EQ(test::thrown_by([&] { file.select("snp/inner"); }).cause,
            "f has no inner guest with an initrd");
}

TEST(IgvmReader, RefusesAnInitrdThatIsNotWholeOrNotThere) {
  IgvmWriter writer;
  add_openhcl(writer, IgvmWriter::kVsm, 1);
  writer.platform(IgvmWriter::kSnp);
  const IgvmFile file(Bytes(writer.finish()), "f");
  LoadedGuest guest = *file.select("vsm").at(0);
  EXPECT_THAT(test::thrown_by([&] { file.initrd(guest); }).cause, HasSubstr("fails its checksum"));
  guest.initrd.size += kPageSize;
  EXPECT_THAT(test::thrown_by([&] { file.initrd(guest); }).cause, HasSubstr("ends outside"));
  EXPECT_THAT(test::thrown_by([&] { file.select("snp"); }).cure, HasSubstr("has no registers"));
}

TEST(IgvmReader, NamesTheDamageOfAFile) {
  IgvmWriter writer;
  add_linux_direct(writer);
  const std::string whole = writer.finish();
  for (const auto& [text, id, words] :
       {std::tuple("#!/bin/sh"s, "not-igvm", "it looks like a script"),
        {whole.substr(0, 20), "damaged-igvm", "it is cut short"},
        {whole.substr(0, 5000), "damaged-igvm", "at 5000 of 28672 bytes"},
        {IgvmBytes{whole}.text(4, "\3").bytes, "newer-format", "version 3"},
        {IgvmBytes{whole}.text(40, "x").bytes, "damaged-igvm", "fail their checksum"},
        {IgvmWriter().finish(), "damaged-igvm", "it names no platform"}}) {
    const Bytes bytes(text);
    const Diagnostic found = test::thrown_by([&] { const IgvmFile file(bytes, "f"); });
    EXPECT_EQ(found.id, id);
    EXPECT_THAT(found.cause, HasSubstr(words));
  }
}

TEST(IgvmReader, LooksInsideAFirmwareDll) {
  IgvmWriter writer;
  add_linux_direct(writer);
  const std::string firmware = writer.finish();
  IgvmBytes dll;
  // One section, which has the resources: at 0x5000 in memory, and at 0x400 in the file.
  dll.text(0, "MZ").number(0x3c, 0x40).text(0x40, "PE").number(0x46, 1).number(0x54, 240);
  dll.number(0xd8, 0x5000).number(0x154, 0x5000).number(0x158, kMiB).number(0x15c, 0x400);
  // The directories of types, numbers and languages, the type's name, and the data's place.
  dll.number(0x40c, 1).number(0x410, 0x80000060).number(0x414, 0x80000020);
  dll.number(0x434, 0x80000040).number(0x454, 0x70).text(0x460, "\4\0V\0M\0F\0W\0"s);
  dll.number(0x470, 0x5100).number(0x474, firmware.size());
  const Bytes whole(dll.text(0x500, firmware).bytes);

  EXPECT_THAT(igvm_labels(IgvmFile(whole, "f"), ""), ElementsAre("snp"));
  EXPECT_EQ(test::thrown_by([&] { is_igvm(whole.slice(0, whole.size() - 1), "f"); }).cause,
            "f is damaged: its firmware is cut short");
  EXPECT_FALSE(is_igvm(Bytes(dll.text(0x462, "X").bytes), "f"));
}

TEST(IgvmReader, ReadsZerosBetweenPages) {
  IgvmPlatform platform;
  platform.pages = {{10, "abc"}, {15, "de"}, {20, ""}};
  EXPECT_EQ(platform.read({11, 8}).view(), "bc\0\0de\0\0"s);
  EXPECT_EQ(platform.read({8, 3}).view(), "\0\0a"s);
  EXPECT_EQ(platform.used_part({0, 100}).end(), 17U);
}

}  // namespace
}  // namespace pack::inline formats
