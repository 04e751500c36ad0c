#pragma once

#include <optional>

#include "formats/elf/elf_file.h"
#include "profile/unwind/frame_rule.h"

// The frames whose layout is set by the kernel or the ABI.

namespace pack::profile {

// If `address` is in the code that a signal handler returns to: the rule for the frame that the
// kernel built. Only glibc on x86 has a table for it.
std::optional<FrameRule> signal_frame_at(const ElfFile& code, uint64_t address);

FrameRule frame_pointer_rule(Arch arch);

// For a Go function that has lowered the stack pointer by so much.
FrameRule go_frame_rule(Arch arch, uint64_t frame_size);

}  // namespace pack::profile
