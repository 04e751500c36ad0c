#include "profile/unwind/stack_use.h"

#include <gtest/gtest.h>

#include "base/files.h"
#include "profile/unwind/tables.h"
#include "symbols/lookup/functions.h"

namespace pack::profile {
namespace {

struct Agreement {
  uint64_t compared = 0;
  uint64_t unknown = 0;
  uint64_t wrong = 0;
};

bool is_same(const Recipe& a, const Recipe& b) {
  return a.base == b.base && a.offset == b.offset && a.is_stored == b.is_stored;
}

// The compiler's own tables say what the right answer is at each instruction.
Agreement compare_with_tables(const ElfFile& file) {
  const Arch arch = *file.arch();
  UnwindTables tables(arch, {file});
  const symbols::Functions functions = symbols::functions_of({file}, nullptr, nullptr);
  Agreement result;
  for (const symbols::Function& function : functions.ranges()) {
    const StackUse use(file, function.start, function.end);
    for (uint64_t at = function.start; at < function.end;) {
      const Instruction instruction = decode(arch, file.at_address(at), at);
      const uint64_t address = std::exchange(at, at + instruction.size);
      // Calls are where all but the innermost frame stand. Elsewhere there is padding too.
      if (instruction.flow != Flow::call) continue;
      const std::optional<FrameRule> truth = tables.rule_at(address);
      if (!truth || !truth->return_address) continue;
      const std::optional<FrameRule> ours = use.rule_at(address);
      ++result.compared;
      if (!ours) {
        ++result.unknown;
      } else if (!is_same(*ours->return_address, *truth->return_address) ||
                 (ours->frame_address.base == truth->frame_address.base &&
                  !is_same(ours->frame_address, truth->frame_address))) {
        ++result.wrong;
      }
    }
  }
  return result;
}

class RealLibrary : public testing::TestWithParam<const char*> {};

TEST_P(RealLibrary, InstructionsImplyWhatItsTablesSay) {
  const Agreement agreement = compare_with_tables(*ElfFile::open(read_file(GetParam())));
  std::cout << agreement.compared << " calls: " << agreement.unknown << " unknown, "
            << agreement.wrong << " wrong\n";
  EXPECT_GT(agreement.compared, 1000);
  EXPECT_LT(agreement.unknown, agreement.compared / 200);
  EXPECT_LT(agreement.wrong, agreement.compared / 500);
}

INSTANTIATE_TEST_SUITE_P(StackUse, RealLibrary,
                         testing::Values("/usr/lib/x86_64-linux-gnu/libc.so.6",
                                         "/usr/aarch64-linux-gnu/lib/libc.so.6",
                                         "/usr/riscv64-linux-gnu/lib/libc.so.6"));

}  // namespace
}  // namespace pack::profile
