#pragma once

#include "verify/boot_settings.h"
#include "verify/opened_image.h"
#include "vm/guest_run.h"

// What `verify --boot`, `run` and `profile` have in common: from an image and its settings to a
// boot, and from how that ended to a cause.

namespace pack::verify {

// For the boot, and for perf to finish its recording.
constexpr unsigned kGraceSeconds = 120;
constexpr unsigned kUsualTimeoutSeconds = 300;

// An image with all that its boot needs.
struct Bootable {
  const OpenedImage& image;
  const Tree& tree;
  const Kernel& kernel;
  // How far into that kernel its entry point lies, if a loader has laid it out.
  uint64_t entry_offset = 0;
  // The one that a finished IGVM file has for this image.
  const IgvmGuest* igvm_guest = nullptr;
  std::string init{};

  static Bootable of(const OpenedImage& image, const Tree& tree, const Kernel& kernel);
  // The build directory, or else the file.
  std::string shown_name() const;
};

// The one that the settings name, or else the image's.
Kernel kernel_to_boot(const OpenedImage& image, const BootSettings& settings);

// A boot with no work to do yet. By default the guest gets `spare_memory` more than it needs.
vm::GuestRun plan_boot(const Bootable& bootable, const BootSettings& settings, bool with_own_init,
                       uint64_t spare_memory = 0);

// Says what is booted and runs it. It passes on the machine's shortfalls.
vm::GuestResult boot(const Bootable& bootable, const vm::GuestRun& run);

// Nothing if the guest got all of the image, and did its work to the end.
std::optional<Diagnostic> failure_of(const vm::GuestRun& run, const vm::GuestResult& guest);

}  // namespace pack::verify
