#include "vm/boot_kernel.h"

#include "base/error.h"
#include "base/shipped.h"
#include "formats/elf/elf_file.h"
#include "formats/kernel/placement.h"

namespace pack::vm {
namespace {

// An x86_64 kernel runs at any multiple of 2 MiB, wherever it was linked. The usual place spares
// the memory that old devices need; the lowest is for a guest that has little.
constexpr uint64_t kUsualPlace = 16 * kMiB;
constexpr uint64_t kLowestPlace = 2 * kMiB;
// QEMU puts what follows a bzImage's setup code there.
constexpr uint64_t kLoadedAt = kMiB;
// The initrd goes at the top of memory, below this much for the firmware's tables.
constexpr uint64_t kFirmwareRoom = kMiB;
// The place of `kernel_entry` in guest/loader/x86_64.S.
constexpr size_t kEntryField = 0x214;

}  // namespace

BootKernel BootKernel::of(const KernelImage& image, uint64_t entry_offset) {
  const Arch arch = image.arch.value_or(host_arch());
  const bool is_x86 = arch == Arch::x86_64;
  if (!image.file.empty() && (image.contents.empty() || (is_x86 && has_boot_header(image.file)))) {
    return {arch, image.file, std::nullopt};
  }
  if (image.file.empty() && image.banner.empty()) {
    fail("no-kernel",
         "no Linux kernel can be found in this IGVM file\n  pass one with --kernel FILE");
  }
  Bytes flat = image.contents;
  if (has_elf_magic(image.contents)) {
    const Placement placement = Placement::of(image.contents);
    flat = placement.flatten();
    entry_offset = placement.entry - placement.start();
  }
  if (is_x86 && entry_offset >= flat.size()) {
    fail("damaged-elf",
         "the kernel's entry point lies outside it, so it is damaged\n  copy or build it again");
  }
  return {arch, flat, is_x86 ? std::optional(entry_offset) : std::nullopt};
}

Bytes BootKernel::for_qemu(uint64_t memory, uint64_t initrd_size) const {
  if (!entry_offset) return bytes;
  const uint64_t needed = bytes.size() + initrd_size + kFirmwareRoom;
  if (kLowestPlace + needed > memory) {
    fail("guest-memory",
         "the kernel ({}) and the image ({}) do not fit into {}\n  --memory gives the guest more",
         human_size(bytes.size()), human_size(initrd_size), human_size(memory));
  }
  const uint64_t place = kUsualPlace + needed <= memory ? kUsualPlace : kLowestPlace;
  std::string file(shipped_program(arch, "loader").view());
  const auto entry = static_cast<uint32_t>(place + *entry_offset);
  std::memcpy(&file.at(kEntryField), &entry, sizeof entry);
  file.append(place - kLoadedAt, '\0').append(bytes.view());
  return Bytes(std::move(file));
}

Bytes shipped_program(Arch arch, const std::string& name) {
  if (const auto program = find_shipped(to_string(arch) + "/bin/" + name)) return *program;
  fail("no-guest-programs",
       "this pack was built without guest programs for {}\n  install gcc-{} (scripts/setup does), "
       "and build pack again",
       to_string(arch), names_of(arch).triplet);
}

}  // namespace pack::vm
