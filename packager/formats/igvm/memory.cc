#include "formats/igvm/memory.h"

#include "formats/kernel/command_line.h"

namespace pack::inline formats {
namespace {

// igvmfilegen wants a multiple of 2 MiB, below 4 GiB.
constexpr uint64_t kPageMultiple = 512;
constexpr uint64_t kMostPages = 4 * kGiB / kPageSize - kPageMultiple;
// The table of page hashes of an OpenHCL image on SNP or TDX has room for no more.
constexpr uint64_t kMostHashedPages = 21845;
// perf and pack-record take about 3 MiB on one processor, and size the buffers of further ones to
// what is free. A recording that is streamed takes nothing more.
constexpr uint64_t kRoomToRecord = 16 * kMiB;
// A tmpfs inode and its directory entry.
constexpr uint64_t kPerEntry = 1024;

uint64_t pages_of(uint64_t bytes) {
  return align_up(bytes, kPageSize) / kPageSize;
}

// Page tables, parameters, the device tree and the like.
uint64_t fixed_openhcl_pages(Arch arch, const IgvmGuest& guest) {
  if (arch == Arch::aarch64) return 909;
  constexpr uint64_t kFurtherPageTables = uint64_t{2} * 4;
  if (guest.isolation == "snp") return 1419 + kFurtherPageTables;
  return (guest.isolation == "tdx" ? 1422 : 906) + kFurtherPageTables;
}

// All that igvmfilegen loads but the image.
uint64_t loaded_pages(const GuestLoad& load, const IgvmGuest& guest) {
  if (!guest.is_openhcl()) return pages_of(kMiB + load.kernel.span());
  const bool aligned = load.arch == Arch::aarch64 || load.sidecar > 0;
  return align_up(pages_of(load.kernel.span()), aligned ? kPageMultiple : 1) +
         pages_of(load.sidecar) + pages_of(load.boot_shim) + fixed_openhcl_pages(load.arch, guest);
}

// What a kernel allocates on its way to init grows with what is built into it. Debian's cloud
// kernel takes up to two thirds of its own size.
uint64_t working_memory(const Placement& kernel) {
  return std::max(16 * kMiB, kernel.span() * 3 / 4);
}

// Devices cannot reach encrypted memory. Unless `swiotlb=` gives a number of 2 KiB slots, as
// OpenHCL's boot shim does, Linux sets aside 6% of its memory for them, and at least 64 MiB.
uint64_t bounce_buffers(const IgvmGuest& guest, uint64_t other_memory) {
  if (!guest.is_hardware_isolated()) return 0;
  const std::string setting =
      parameter_value(guest.command_line, "swiotlb").value_or(guest.is_openhcl() ? "4096" : "");
  const std::optional<uint64_t> slots = parse_number(setting.substr(0, setting.find(',')));
  return slots ? std::min(*slots, kGiB) * 2 * kKiB : std::max(64 * kMiB, other_memory * 6 / 94);
}

void require_room_for_hashes(const GuestLoad& load, const IgvmGuest& guest) {
  if (!guest.is_openhcl() || !guest.is_hardware_isolated() ||
      pages_of(load.kernel.loaded_size()) + pages_of(load.image) <= kMostHashedPages) {
    return;
  }
  fail("igvm-refused",
       "the kernel ({}) and the image ({}) together pass the {} that igvmfilegen allows on {}\n"
       "  make the image smaller: drop --with-debuginfo, add --release, or see `pack size`",
       human_size(load.kernel.loaded_size()), human_size(load.image),
       human_size(kMostHashedPages * kPageSize), guest.isolation);
}

}  // namespace

uint64_t resident_size(const Tree& tree) {
  return tree.file_bytes(kPageSize);
}

// The image is freed only after it is unpacked, the root tmpfs may take half of what is left, and
// the kernel keeps 64 bytes for each page.
uint64_t ram_to_unpack(uint64_t image_size, uint64_t resident, uint64_t entries) {
  return (image_size + 2 * resident + kPerEntry * entries) * 64 / 63;
}

uint64_t least_memory(const IgvmGuest& guest, Arch arch, uint64_t to_unpack) {
  const uint64_t loaded =
      guest.kernel_size + (guest.is_openhcl() ? fixed_openhcl_pages(arch, guest) * kPageSize : 0);
  return loaded + to_unpack + bounce_buffers(guest, 0);
}

MemoryBudget memory_budget(const GuestLoad& load, const IgvmGuest& guest) {
  require_room_for_hashes(load, guest);
  const uint64_t loaded = loaded_pages(load, guest);
  const uint64_t unpacking = std::max(ram_to_unpack(load.image, load.resident, load.entries),
                                      load.image + load.resident + working_memory(load.kernel));
  const uint64_t profiling = load.with_perf_tools ? kRoomToRecord : 0;
  const uint64_t bounce = bounce_buffers(guest, loaded * kPageSize + unpacking + profiling);

  // A Linux-direct guest's memory starts at 0, and its kernel stays where it was linked.
  const uint64_t before_image =
      guest.is_openhcl() ? loaded : align_up(pages_of(load.kernel.end()), kPageMultiple);
  MemoryBudget budget;
  budget.loader_pages = align_up(before_image + pages_of(load.image), kPageMultiple);
  budget.pages =
      std::max(budget.loader_pages,
               align_up(loaded + pages_of(unpacking + bounce + profiling), kPageMultiple));
  budget.reasons = fmt::format("{} for the kernel and loader, {} at the peak of unpacking",
                               human_size(loaded * kPageSize), human_size(unpacking));
  if (bounce > 0) budget.reasons += fmt::format(", {} of bounce buffers", human_size(bounce));
  if (profiling > 0) {
    budget.reasons += fmt::format(", {} for perf and its buffers", human_size(profiling));
  }
  if (budget.pages == budget.loader_pages && !guest.is_openhcl()) {
    budget.reasons = fmt::format("the kernel is linked to end at {}, and the image follows it",
                                 human_size(load.kernel.end()));
  }
  if (budget.pages > kMostPages) {
    fail("igvm-memory",
         "the guest would need {}: {}\n"
         "  igvmfilegen allows less than 4 GiB; make the image smaller",
         human_size(budget.pages * kPageSize), budget.reasons);
  }
  return budget;
}

}  // namespace pack::inline formats
