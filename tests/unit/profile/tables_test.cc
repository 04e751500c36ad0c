#include "profile/unwind/tables.h"

#include <gmock/gmock.h>

#include "support/diagnostics.h"
#include "support/elf_builder.h"

namespace pack::profile {
namespace {

UnwindTables tables_of_file(const test::ElfSpec& spec) {
  return {Arch::x86_64, {*ElfFile::open(test::build_elf(spec))}};
}

TEST(UnwindTables, TheRuleChangesWithEachInstruction) {
  // After one byte the frame is 16 bytes deep.
  UnwindTables tables = tables_of_file({.functions = {{.name = "main", .cfi = "\x41\x0e\x10"}}});
  EXPECT_EQ(tables.rule_at(test::kElfTextOffset)->frame_address.offset, 8);
  EXPECT_EQ(tables.rule_at(test::kElfTextOffset + 1)->frame_address.offset, 16);
  EXPECT_FALSE(tables.rule_at(test::kElfTextOffset + 16));
}

TEST(UnwindTables, DamagedOnesAreNotTakenForAbsent) {
  const test::CapturedLog log;
  UnwindTables tables = tables_of_file(
      {.build_id = "ab12",
       .unwind = test::ElfSpec::Unwind::none,
       .sections = {{".debug_frame", std::string(40, '\x7f'), SHT_PROGBITS, SHF_COMPRESSED}}});
  EXPECT_FALSE(tables.rule_at(test::kElfTextOffset));
  EXPECT_FALSE(tables.rule_at(test::kElfTextOffset + 1));
  EXPECT_THAT(log.messages("damaged-elf"), testing::ElementsAre(testing::HasSubstr("ab12")));
}

}  // namespace
}  // namespace pack::profile
