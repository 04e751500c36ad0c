#include "formats/elf/go_table.h"

#include <gtest/gtest.h>

#include "support/elf_builder.h"

namespace pack::inline formats {
namespace {

using namespace std::string_literals;

constexpr uint64_t kText = test::kElfTextOffset;

// Of Go 1.20, with `main.f` in the first 16 bytes of the code and `runtime.goexit` in the next.
std::string two_functions() {
  const std::string names = "main.f\0runtime.goexit\0\0\0"s;
  // The frame has 0 bytes for 4 bytes of code, and then 24.
  const std::string sizes = "\0\x02\x04\x30\x0c\0\0\0"s;
  std::string table;
  const auto add = [&](const auto&... values) { (append_le(table, values), ...); };
  add(0xfffffff1U, uint16_t{0}, uint8_t{1}, uint8_t{8}, 2UL, 0UL, kText);
  add(72UL, 0UL, 0UL, 72 + names.size(), 72 + names.size() + sizes.size());
  table += names + sizes;
  add(0U, 20U, 16U, 64U, 32U);
  add(0U, 0U, 0U, 0U, 1U, std::array<uint32_t, 5>{}, 0U);
  add(16U, 7U, 0U, 0U, 0U, std::array<uint32_t, 5>{}, 0x100U);
  return table;
}

ElfFile program_with(const std::string& table) {
  return *ElfFile::open(
      test::build_elf({.functions = {{"f"}, {"g"}},
                       .sections = {{".gopclntab", table, SHT_PROGBITS, SHF_ALLOC}},
                       .stripped = true}));
}

TEST(GoTable, GivesNamesAndTheSizesOfFrames) {
  const ElfFile file = program_with(two_functions());
  const GoTable table(file);
  ASSERT_EQ(table.functions().size(), 2U);
  const GoFunction& first = table.functions()[0];
  EXPECT_EQ(first.name, "main.f");
  EXPECT_EQ(table.frame_size(first, kText + 3), 0U);
  EXPECT_EQ(table.frame_size(first, kText + 4), 24U);
  EXPECT_EQ(table.find(kText + 15), &first);
  EXPECT_EQ(table.find(kText + 16)->name, "runtime.goexit");
  EXPECT_TRUE(table.find(kText + 16)->is_outermost && !first.is_outermost);
  EXPECT_EQ(table.find(kText + 32), nullptr);
}

TEST(GoTable, OneOfAnUnknownVersionOrThatIsCutShortNamesNothing) {
  for (const std::string& table :
       {"\xf2" + two_functions().substr(1), two_functions().substr(0, 60)}) {
    EXPECT_TRUE(GoTable(program_with(table)).functions().empty());
  }
}

}  // namespace
}  // namespace pack::inline formats
