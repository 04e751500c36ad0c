#include "formats/igvm/file.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"
#include "formats/archive/file_kind.h"
#include "formats/igvm/firmware_dll.h"

namespace pack::inline formats {
namespace {

constexpr uint32_t kSupportedPlatform = 0x1;
constexpr uint32_t kGuestPolicy = 0x101;
constexpr uint32_t kRelocatableRegion = 0x102;
constexpr uint32_t kPageData = 0x302;
constexpr uint32_t kProcessorContext = 0x304;
constexpr uint32_t kRequiredMemory = 0x305;
// Marks a header that a loader may skip.
constexpr uint32_t kOptional = 0x80000000;
// A TDX guest has no context header. It starts in this page, which then sets the registers.
constexpr uint64_t kTdxResetPage = 0xfffff000;

std::string platform_name(unsigned type) {
  const Strings names{"native", "vsm", "snp", "tdx", "sev", "sev-es", "cca"};
  return type < names.size() ? names[type] : fmt::format("type-{}", type);
}

// Each kind of platform keeps them in a form of its own.
IgvmPlatform::Registers read_registers(const std::string& platform, std::string_view context) {
  if (platform == "snp" || platform == "sev-es") {
    return {load_le<uint64_t>(context, 0x178), load_le<uint64_t>(context, 0x330)};
  }
  if (platform != "vsm") return {load_le<uint64_t>(context, 128), load_le<uint64_t>(context, 48)};

  constexpr uint32_t kRsi = 0x20006;
  constexpr uint32_t kRip = 0x20010;
  IgvmPlatform::Registers registers;
  const uint64_t count = std::min<uint64_t>(load_le<uint32_t>(context, 0), kPageSize / 32);
  for (uint64_t at = 4; at < 32 * count; at += 32) {
    const auto name = load_le<uint32_t>(context, at + 1);
    if (name == kRip) registers.rip = load_le<uint64_t>(context, at + 16);
    if (name == kRsi) registers.rsi = load_le<uint64_t>(context, at + 16);
  }
  return registers;
}

}  // namespace

bool is_igvm(const Bytes& file, const std::string& name) {
  return file.view().starts_with("IGVM") || firmware_in_dll(file, name);
}

IgvmFile::IgvmFile(const Bytes& file, std::string name)
    : file_(firmware_in_dll(file, name).value_or(file)), name_(std::move(name)) {
  const std::string_view bytes = file_.view();
  if (!bytes.starts_with("IGVM")) {
    fail("not-igvm", "{} is not an IGVM file, nor a firmware DLL that holds one: it looks like {}",
         name_, describe_contents(bytes));
  }
  version_ = load_le<uint32_t>(bytes, 4);
  const size_t fixed_size = version_ == 1 ? 24 : 32;
  if (bytes.size() < fixed_size) damaged("it is cut short");
  if (version_ != 1 && version_ != 2) {
    fail("newer-format", "{} has IGVM format version {}, and this pack reads 1 and 2", name_,
         version_);
  }
  if (const auto total = load_le<uint32_t>(bytes, 16); total > bytes.size()) {
    damaged(fmt::format("it is cut short, at {} of {} bytes", bytes.size(), total));
  }
  if (version_ == 2 && load_le<uint32_t>(bytes, 24) == 1) arch_ = Arch::aarch64;

  std::string_view headers =
      file_.slice(load_le<uint32_t>(bytes, 8), load_le<uint32_t>(bytes, 12)).view();
  std::string summed =
      std::string(bytes.substr(0, fixed_size)).replace(20, 4, 4, '\0').append(headers);
  if (crc32(Bytes(std::move(summed))) != load_le<uint32_t>(bytes, 20)) {
    damaged("its headers fail their checksum");
  }
  while (headers.size() >= 8) {
    const auto length = load_le<uint32_t>(headers, 4);
    if (length > headers.size() - 8) damaged("a header runs past the end of the list");
    read_header(load_le<uint32_t>(headers, 0) & ~kOptional, headers.substr(8, length));
    headers.remove_prefix(std::min(8 + align_up(length, 8), headers.size()));
  }
  if (platforms_.empty()) damaged("it names no platform");
  for (const IgvmPlatform& platform : platforms_) {
    std::ranges::move(find_guests(platform, isolation_of(platform)), std::back_inserter(guests_));
  }
}

void IgvmFile::damaged(const std::string& how) const {
  fail("damaged-igvm", "{} is damaged: {}\n  copy or make the file again", name_, how);
}

void IgvmFile::read_header(uint32_t type, std::string_view body) {
  if (type == kSupportedPlatform) {
    if (platforms_.size() == 32) damaged("it has more platforms than a mask has bits");
    IgvmPlatform& platform = platforms_.emplace_back();
    platform.name = platform_name(load_le<uint8_t>(body, 5));
    platform.mask = load_le<uint32_t>(body, 0);
    return;
  }
  const auto address = load_le<uint64_t>(body, 0);
  const auto mask = load_le<uint32_t>(body, type == kRelocatableRegion ? 0 : 8);
  const auto offset_or_size = load_le<uint32_t>(body, 12);
  for (IgvmPlatform& platform : platforms_) {
    if ((platform.mask & mask) == 0) continue;
    if (type == kGuestPolicy) platform.policy = load_le<uint64_t>(body, 0);
    if (type == kRelocatableRegion) platform.is_relocatable = true;
    if (type == kRequiredMemory && offset_or_size > platform.memory.size) {
      platform.memory = {address, offset_or_size};
    }
    if (type == kProcessorContext && load_le<uint16_t>(body, 16) == 0) {
      platform.registers = read_registers(platform.name, file_.slice(offset_or_size).view());
    }
    if (type != kPageData) continue;
    const uint64_t size = (load_le<uint32_t>(body, 16) & 1) != 0 ? 2 * kMiB : kPageSize;
    if (offset_or_size != 0 && offset_or_size + size > file_.size()) {
      damaged("a page lies past the end of the file");
    }
    platform.pages[address] = offset_or_size == 0 ? "" : file_.view().substr(offset_or_size, size);
    if (platform.name == "tdx" && address == kTdxResetPage)
      platform.registers = IgvmPlatform::Registers();
  }
}

// The file does not tell VBS from no isolation; beside SNP or TDX, it is VBS.
std::string IgvmFile::isolation_of(const IgvmPlatform& platform) const {
  if (platform.name == "native") return "none";
  if (platform.name != "vsm") return platform.name;
  const bool beside_isolated = std::ranges::any_of(platforms_, [](const IgvmPlatform& other) {
    return has({"snp", "tdx"}, other.name);
  });
  return beside_isolated ? "vbs" : "none";
}

std::vector<const LoadedGuest*> IgvmFile::guests_of(const IgvmPlatform& platform) const {
  std::vector<const LoadedGuest*> found;
  for (const LoadedGuest& guest : guests_) {
    if (guest.platform == &platform) found.push_back(&guest);
  }
  return found;
}

std::vector<const IgvmPlatform*> IgvmFile::platforms_named(const std::string& wanted) const {
  std::vector<const IgvmPlatform*> found;
  Strings names;
  for (const IgvmPlatform& platform : platforms_) {
    if (has({"", platform.name, isolation_of(platform)}, wanted) ||
        parse_number(wanted) == platform.mask) {
      found.push_back(&platform);
    }
    names.push_back(platform.name);
  }
  if (found.empty())
    fail("no-such-guest", "{} has no platform `{}`\n  it has: {}", name_, wanted,
         join(names, ", "));
  return found;
}

std::vector<const LoadedGuest*> IgvmFile::select(const std::string& wanted) const {
  const std::string last_part = wanted.substr(wanted.rfind('/') + 1);
  const bool only_inner = last_part == "inner";
  const bool only_outer = last_part == "outer";
  const std::string platform_part =
      only_inner || only_outer ? fs::path(wanted).parent_path().native() : wanted;
  std::vector<const LoadedGuest*> selected;
  for (const IgvmPlatform* platform : platforms_named(platform_part)) {
    std::vector<const LoadedGuest*> guests = guests_of(*platform);
    std::erase_if(guests, [&](const LoadedGuest* guest) {
      return guest->initrd.size == 0 ||
             (guest->role == IgvmGuest::Role::inner ? only_outer : only_inner);
    });
    if (guests.empty() && !only_inner) {
      fail("no-such-guest", "{}: no initrd can be found for platform {}\n  {}", name_,
           platform->name,
           platform->registers
               ? "only OpenHCL and Linux-direct guests record where theirs is"
               : "it has no registers and cannot start, as with igvmfilegen's image type `linux`; "
                 "use the initrd that it was made from");
    }
    selected.insert(selected.end(), guests.begin(), guests.end());
  }
  if (selected.empty()) {
    fail("no-such-guest",
         "{} has no inner guest with an initrd\n  `pack igvm show` lists what it has", name_);
  }
  return selected;
}

Bytes IgvmFile::initrd(const LoadedGuest& guest) const {
  const auto not_whole = [&](const char* how) {
    damaged(fmt::format("the initrd of platform {} {}, so the guest would not boot", guest.label(),
                        how));
  };
  const auto& pages = guest.platform->pages;
  const uint64_t last = guest.initrd.end() - 1;
  const bool has_end =
      pages.contains(last - last % kPageSize) || pages.contains(last & -(2 * kMiB));
  if (guest.initrd.size > UINT32_MAX || !has_end) not_whole("ends outside the file's pages");
  Bytes data = guest.platform->read(guest.initrd);
  if (guest.initrd_crc32 && crc32(data) != guest.initrd_crc32) not_whole("fails its checksum");
  return data;
}

}  // namespace pack::inline formats
