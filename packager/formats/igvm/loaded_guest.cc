#include "formats/igvm/loaded_guest.h"

#include <algorithm>

#include "formats/archive/codec.h"

namespace pack::inline formats {
namespace {

// Offsets in Linux's boot_params: Documentation/arch/x86/boot.rst.
constexpr size_t kSetupSectors = 0x1f1;
constexpr size_t kSetupMagic = 0x202;
constexpr size_t kInitrdAddress = 0x218;
constexpr size_t kInitrdSize = 0x21c;
constexpr size_t kCommandLineAddress = 0x228;
constexpr size_t kPayloadOffset = 0x248;
constexpr size_t kPayloadSize = 0x24c;
// From the start of a bzImage's loaded part.
constexpr uint64_t k64BitEntry = 0x200;

constexpr uint64_t kLargestKernel = kGiB;

std::string text_at(const IgvmPlatform& platform, uint64_t address) {
  return address == 0 ? "" : c_string(platform.read({address, kPageSize}).view());
}

// The shim's parameters are ShimParamsRaw in microsoft/openvmm, of which only the first 80 bytes
// have been stable. They are the page that states the guest's memory size, and whose offsets all
// lead into that memory.
bool find_openhcl(const IgvmPlatform& platform, LoadedGuest& guest) {
  const GuestRange& memory = platform.memory;
  for (const auto& [address, page] : platform.pages) {
    if (memory.size == 0 || load_le<uint64_t>(page, 48) != memory.size) continue;
    const uint64_t shim = memory.address - load_le<uint64_t>(page, 40);
    const uint64_t entry = shim + load_le<uint64_t>(page, 0);
    const uint64_t command_page = shim + load_le<uint64_t>(page, 8);
    const GuestRange initrd{shim + load_le<uint64_t>(page, 16), load_le<uint64_t>(page, 24)};
    const bool plausible = memory.holds(address) && memory.holds(shim) && memory.holds(entry) &&
                           memory.holds(command_page) && platform.pages.contains(command_page) &&
                           initrd.size < memory.size &&
                           (initrd.size == 0 || memory.holds(initrd.address));
    if (!plausible) continue;

    const Bytes command = platform.read({command_page, kPageSize});
    guest.role = IgvmGuest::Role::openhcl;
    guest.has_static_command_line = load_le<uint16_t>(command.view(), 0) == 0;
    guest.command_line = command.slice(4, load_le<uint16_t>(command.view(), 2)).view();
    guest.initrd = initrd;
    guest.initrd_crc32 = load_le<uint32_t>(page, 32);
    guest.kernel_entry = entry;
    const uint64_t start = std::max(
        memory.address, std::min(platform.used_part(memory).address, entry - entry % kPageSize));
    // The boot shim follows the kernel; on arm64 the initrd lies between them.
    const uint64_t end = initrd.address > start ? std::min(shim, initrd.address) : shim;
    guest.kernel = {start, end > start ? end - start : 0};
    return true;
  }
  return false;
}

// OpenHCL learns of its guest from ParavisorMeasuredVtl0Config, which is the first page.
bool find_inner(const IgvmPlatform& platform, LoadedGuest& guest) {
  constexpr uint64_t kMagic = 0x4F48434C56544C30;
  constexpr uint64_t kStartsLinux = 1U << 2;
  const Bytes config = platform.read({0, kPageSize});
  const auto field = [&](size_t offset) { return load_le<uint64_t>(config.view(), offset); };
  if (field(0) != kMagic || (field(8) & kStartsLinux) == 0) return false;
  guest.role = IgvmGuest::Role::inner;
  guest.memory = 0;
  guest.kernel = {field(48) * kPageSize, std::min(field(56) * kPageSize, kLargestKernel)};
  guest.kernel_entry = field(64);
  guest.initrd = {field(72) * kPageSize, field(88)};
  guest.command_line = text_at(platform, field(96) * kPageSize);
  return true;
}

// The guest's ACPI tables list them. Their root is where a PC's firmware would put it.
unsigned count_processors(const IgvmPlatform& platform) {
  const auto table_at = [&](uint64_t address) {
    const uint64_t size = load_le<uint32_t>(platform.read({address, 8}).view(), 4);
    return platform.read({address, std::min(size, kMiB)});
  };
  const Bytes root = platform.read({0xe0000, 32});
  if (!root.view().starts_with("RSD PTR ")) return 1;
  const Bytes tables = table_at(load_le<uint64_t>(root.view(), 24)).slice(0, kPageSize);
  for (size_t at = 36; at < tables.size(); at += 8) {
    const uint64_t address = load_le<uint64_t>(tables.view(), at);
    if (platform.read({address, 4}).view() != "APIC") continue;
    constexpr uint8_t kLocalApic = 0;
    constexpr uint8_t kLocalX2Apic = 9;
    unsigned count = 0;
    for (Bytes rest = table_at(address).slice(44); load_le<uint8_t>(rest.view(), 1) > 0;
         rest = rest.slice(load_le<uint8_t>(rest.view(), 1))) {
      const auto type = load_le<uint8_t>(rest.view(), 0);
      if (type == kLocalApic || type == kLocalX2Apic) ++count;
    }
    return std::max(count, 1U);
  }
  return 1;
}

// Empty unless the first processor starts as Linux's boot protocol has it.
Bytes boot_params_of(const IgvmPlatform& platform) {
  const Bytes page =
      platform.registers ? platform.read({platform.registers->rsi, kPageSize}) : Bytes();
  return page.slice(kSetupMagic).view().starts_with("HdrS") ? page : Bytes();
}

bool find_linux_direct(const IgvmPlatform& platform, LoadedGuest& guest) {
  const Bytes boot_params = boot_params_of(platform);
  if (boot_params.empty()) return false;
  const auto field = [&](size_t offset) { return load_le<uint32_t>(boot_params.view(), offset); };
  guest.role = IgvmGuest::Role::linux_direct;
  guest.command_line = text_at(platform, field(kCommandLineAddress));
  guest.processors = count_processors(platform);
  guest.initrd = {field(kInitrdAddress), field(kInitrdSize)};
  guest.kernel_entry = platform.registers->rip;
  // The kernel is all that lies above the first MiB, on the entry point's side of the initrd.
  const bool follows_initrd = guest.kernel_entry >= guest.initrd.end();
  const uint64_t start = std::max(kMiB, follows_initrd ? guest.initrd.end() : 0);
  const uint64_t end = follows_initrd ? start + kLargestKernel : guest.initrd.address;
  guest.kernel =
      platform.used_part({start, end > start ? std::min(end - start, kLargestKernel) : 0});
  return true;
}

// A loader leaves a bzImage's header in boot_params, and drops the rest of its setup sectors.
std::optional<Bytes> rebuild_bzimage(const LoadedGuest& guest) {
  const Bytes boot_params = boot_params_of(*guest.platform);
  const uint64_t offset = load_le<uint32_t>(boot_params.view(), kPayloadOffset);
  const uint64_t size = offset + load_le<uint32_t>(boot_params.view(), kPayloadSize);
  if (size == offset || size > guest.kernel.size) return std::nullopt;
  for (const uint64_t start : {guest.kernel_entry - k64BitEntry, guest.kernel_entry}) {
    if (!detect_codec(guest.platform->read({start + offset, kPageSize}).view())) continue;
    std::string file(boot_params.view());
    file.resize((size_t{load_le<uint8_t>(file, kSetupSectors)} + 1) * 512);
    return Bytes(file.append(guest.platform->read({start, size}).view()));
  }
  return std::nullopt;
}

}  // namespace

std::string LoadedGuest::label() const {
  return platform->name + (role == Role::inner ? "/inner" : "");
}

KernelImage LoadedGuest::read_kernel(Arch arch) const {
  const std::optional<Bytes> bzimage =
      role == Role::linux_direct ? rebuild_bzimage(*this) : std::nullopt;
  if (!bzimage) return KernelImage::in_memory(platform->read(kernel), arch);
  KernelImage image = KernelImage::read(*bzimage, "the kernel of platform " + label());
  // Without its setup code it cannot start itself; the vmlinux inside can be started.
  image.file = {};
  return image;
}

std::vector<LoadedGuest> find_guests(const IgvmPlatform& platform, const std::string& isolation) {
  LoadedGuest outer;
  outer.platform = &platform;
  outer.isolation = isolation;
  outer.memory = platform.memory.size;
  outer.policy = platform.policy;
  outer.has_registers = platform.registers.has_value();
  LoadedGuest inner = outer;
  if (!find_linux_direct(platform, outer) && !find_openhcl(platform, outer)) return {};
  outer.kernel_size = outer.kernel.size;
  const bool has_inner = outer.is_openhcl() && find_inner(platform, inner);
  return has_inner ? std::vector{outer, inner} : std::vector{outer};
}

}  // namespace pack::inline formats
