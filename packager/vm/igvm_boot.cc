#include "vm/igvm_boot.h"

#include <algorithm>

#include "vm/own_command_line.h"

namespace pack::vm {

void boot_like(const IgvmGuest& guest, GuestRun& run) {
  constexpr unsigned kMostInQemu = 255;
  run.command_line = guest.command_line;
  run.cpus = std::min(guest.processors, kMostInQemu);
  if (guest.memory > 0) run.memory = guest.memory;
}

std::string what_was_not_run(const std::vector<IgvmGuest>& guests, const GuestRun& run) {
  Strings parts;
  if (!run.own_init) parts.emplace_back("the image's own init");
  for (const IgvmGuest& guest : guests) {
    if (guest.role == IgvmGuest::Role::inner) add_once(parts, "OpenHCL");
    if (guest.is_openhcl()) add_once(parts, "the boot shim");
    add_once(parts, guest.role == IgvmGuest::Role::linux_direct
                        ? "the IGVM file's registers and tables"
                        : "Hyper-V");
  }
  if (std::ranges::any_of(guests, &IgvmGuest::is_hardware_isolated)) {
    parts.emplace_back("memory encryption");
  }
  std::string text = parts.empty() ? "" : "\n  not run: " + join(parts, ", ");
  const uint64_t memory = guests.empty() ? 0 : guests[0].memory;
  if (memory > 0 && memory != run.memory) {
    text += fmt::format("\n  memory: {}, where the IGVM guest has {}", human_size(run.memory),
                        human_size(memory));
  }
  const OwnCommandLine own(run.command_line, run.own_init.has_value());
  if (!own.kept.empty()) text += "\n  from the file's command line: " + own.kept;
  if (!own.left_out.empty()) text += "\n  left out of its command line: " + join(own.left_out, " ");
  return text;
}

}  // namespace pack::vm
