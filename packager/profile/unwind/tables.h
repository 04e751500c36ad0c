#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "formats/elf/elf_file.h"
#include "profile/unwind/frame_rule.h"

struct Dwarf;
struct Dwarf_CFI_s;

namespace pack::profile {

// The call-frame information in .eh_frame and .debug_frame. For one thread at a time.
class UnwindTables {
 public:
  // `files` are the parts of one build.
  UnwindTables(Arch arch, const std::vector<ElfFile>& files);

  std::optional<FrameRule> rule_at(uint64_t address);

 private:
  Dwarf_CFI_s* debug_frame();

  Arch arch_;
  std::vector<ElfFile> files_;
  std::shared_ptr<Dwarf_CFI_s> eh_frame_;
  std::optional<std::shared_ptr<Dwarf>> debug_frame_;
};

}  // namespace pack::profile
