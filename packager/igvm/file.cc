#include "igvm/file.h"

#include <algorithm>

#include "archive/file_kind.h"
#include "base/files.h"
#include "base/hash.h"
#include "igvm/memory.h"

namespace pack {
namespace {

constexpr uint32_t kSupportedPlatform = 0x1;
constexpr uint32_t kRelocatableRegion = 0x102;
constexpr uint32_t kPageData = 0x302;
constexpr uint32_t kRequiredMemory = 0x305;
// Marks a header that a loader may skip.
constexpr uint32_t kOptional = 0x80000000;

std::string platform_name(unsigned type) {
  const Strings names{"native", "vsm", "snp", "tdx", "sev", "sev-es", "cca"};
  return type < names.size() ? names[type] : fmt::format("type-{}", type);
}

// What no page covers reads as zeros.
Bytes read_memory(const IgvmPlatform& platform, uint64_t address, uint64_t size) {
  Spool spool;
  const auto fill_to = [&](uint64_t end) {
    while (spool.size() < end) spool.append(std::string(std::min(end - spool.size(), kMiB), '\0'));
  };
  for (auto it = platform.pages.lower_bound(address);
       it != platform.pages.end() && it->first - address < size; ++it) {
    if (it->first - address < spool.size()) continue;
    fill_to(it->first - address);
    spool.append(it->second.substr(0, size - spool.size()));
  }
  fill_to(size);
  return spool.finish();
}

}  // namespace

IgvmFile::IgvmFile(Bytes file, std::string name) : file_(std::move(file)), name_(std::move(name)) {
  const std::string_view bytes = file_.view();
  if (!is_igvm(file_)) {
    fail("{} is not an IGVM file: it looks like {}", name_, describe_contents(bytes));
  }
  version_ = load_le<uint32_t>(bytes, 4);
  const size_t fixed_size = version_ == 1 ? 24 : 32;
  if (bytes.size() < fixed_size) damaged("it is cut short");
  if (version_ != 1 && version_ != 2) {
    fail("{} has IGVM format version {}, and this pack reads 1 and 2", name_, version_);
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
  for (IgvmPlatform& platform : platforms_) find_openhcl(platform);
}

void IgvmFile::damaged(const std::string& how) const {
  fail("{} is damaged: {}\n  copy or make the file again", name_, how);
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
    if (type == kRelocatableRegion) platform.is_relocatable = true;
    if (type == kRequiredMemory && offset_or_size > platform.memory_size) {
      platform.memory_base = address;
      platform.memory_size = offset_or_size;
    }
    if (type != kPageData) continue;
    const uint64_t size = (load_le<uint32_t>(body, 16) & 1) != 0 ? 2 * kMiB : kPageSize;
    if (offset_or_size != 0 && offset_or_size + size > file_.size()) {
      damaged("a page lies past the end of the file");
    }
    platform.pages[address] = offset_or_size == 0 ? "" : file_.view().substr(offset_or_size, size);
  }
}

// Nothing points at the shim's parameters but a register. They are the page that states the
// guest's memory size, and whose offsets all lead into that memory.
void IgvmFile::find_openhcl(IgvmPlatform& platform) const {
  const auto inside = [&](uint64_t address) {
    return address - platform.memory_base < platform.memory_size;
  };
  for (const auto& [address, page] : platform.pages) {
    if (platform.memory_size == 0 || load_le<uint64_t>(page, 48) != platform.memory_size) continue;
    IgvmPlatform::Openhcl found;
    found.shim_base = platform.memory_base - load_le<uint64_t>(page, 40);
    found.kernel_entry = found.shim_base + load_le<uint64_t>(page, 0);
    found.initrd_address = found.shim_base + load_le<uint64_t>(page, 16);
    found.initrd_size = load_le<uint64_t>(page, 24);
    found.initrd_crc32 = load_le<uint32_t>(page, 32);
    const uint64_t command_page = found.shim_base + load_le<uint64_t>(page, 8);
    const bool plausible = inside(address) && inside(found.shim_base) &&
                           inside(found.kernel_entry) && inside(command_page) &&
                           platform.pages.contains(command_page) &&
                           found.initrd_size < platform.memory_size &&
                           (found.initrd_size == 0 || inside(found.initrd_address));
    if (!plausible) continue;

    const Bytes command = read_memory(platform, command_page, kPageSize);
    found.has_static_command_line = load_le<uint16_t>(command.view(), 0) == 0;
    found.guest.command_line = command.slice(4, load_le<uint16_t>(command.view(), 2)).view();
    found.guest.memory = platform.memory_size;
    // The file does not tell VBS from no isolation; beside SNP or TDX, it is VBS.
    const bool beside_isolated = std::ranges::any_of(
        platforms_, [](const IgvmPlatform& p) { return p.name == "snp" || p.name == "tdx"; });
    found.guest.isolation =
        platform.name != "vsm" ? platform.name : (beside_isolated ? "vbs" : "none");
    const auto first =
        std::find_if(platform.pages.lower_bound(platform.memory_base), platform.pages.end(),
                     [](const auto& candidate) { return !candidate.second.empty(); });
    found.kernel_address = std::min(first->first, found.kernel_entry / kPageSize * kPageSize);
    platform.openhcl = found;
    return;
  }
}

const IgvmPlatform& IgvmFile::platform(const std::string& wanted) const {
  Strings names;
  for (const IgvmPlatform& candidate : platforms_) {
    const bool by_isolation = candidate.openhcl && candidate.openhcl->guest.isolation == wanted;
    if (candidate.name == wanted || by_isolation || parse_number(wanted) == candidate.mask) {
      return candidate;
    }
    names.push_back(candidate.name);
  }
  fail("{} has no platform `{}`\n  it has: {}", name_, wanted, join(names, ", "));
}

Bytes IgvmFile::initrd(const IgvmPlatform& platform) const {
  if (!platform.openhcl || platform.openhcl->initrd_size == 0) {
    fail(
        "{}: no initrd can be found for platform {}\n  only an OpenHCL image records where its "
        "initrd is; one of type `linux` does not, so use the initrd that it was made from",
        name_, platform.name);
  }
  Bytes data =
      read_memory(platform, platform.openhcl->initrd_address, platform.openhcl->initrd_size);
  if (crc32(data) != platform.openhcl->initrd_crc32) {
    damaged(fmt::format("the initrd of platform {} fails its checksum, so the guest would not boot",
                        platform.name));
  }
  return data;
}

Bytes IgvmFile::kernel(const IgvmPlatform& platform) {
  if (!platform.openhcl) return {};
  const uint64_t start = platform.openhcl->kernel_address;
  // The boot shim follows the kernel; on arm64 the initrd lies between them.
  uint64_t end = platform.openhcl->shim_base;
  if (platform.openhcl->initrd_address > start) {
    end = std::min(end, platform.openhcl->initrd_address);
  }
  return end > start ? read_memory(platform, start, end - start) : Bytes();
}

bool IgvmFile::holds(const IgvmPlatform& platform, const Bytes& data) {
  const std::string_view start = data.view().substr(0, kPageSize);
  return std::ranges::any_of(platform.pages, [&](const auto& page) {
    return page.second.starts_with(start) && read_memory(platform, page.first, data.size()) == data;
  });
}

}  // namespace pack
