#include "formats/kernel/symbol_table.h"

#include <gtest/gtest.h>

#include "symbols/lookup/jit_map.h"

namespace pack::symbols {
namespace {

constexpr std::string_view kList = R"(0000000000000000 A fixed_percpu_data
0000000000031000 A __per_cpu_end
ffffffff81000000 T startup_64
ffffffff81000000 T _stext
ffffffff81000100 t __do_sys_getpid
ffffffff81000100 T __x64_sys_getpid
ffffffff81000200 T _etext
ffffffff82000000 D jiffies
ffffffffc0000000 t probe	[virtio]
ffffffffc0000040 t remove	[virtio]
ffffffffc0900000 t other	[next]
)";

std::string_view name_at(const KallsymsTable& table, uint64_t address) {
  const KernelSymbol* found = table.find(address);
  return found != nullptr ? std::string_view(found->name) : "";
}

TEST(KallsymsTable, NamesOnlyCode) {
  const KallsymsTable table(Bytes::borrow(kList));
  EXPECT_EQ(name_at(table, 0xffffffff81000010), "startup_64");
  EXPECT_EQ(name_at(table, 0xffffffff810001ff), "__x64_sys_getpid");
  EXPECT_EQ(name_at(table, 0xffffffffc0000050), "remove");
  for (const uint64_t address :
       {0x401000UL, 0xffffffff81000200UL, 0xffffffff82000008UL, 0xffffffffc0400000UL}) {
    EXPECT_EQ(name_at(table, address), "");
  }
}

TEST(KallsymsTable, TheLastFunctionOfAListThatIsCutShortHasNoEnd) {
  const KallsymsTable table(Bytes::borrow(kList.substr(0, kList.find("ffffffff81000200"))));
  EXPECT_EQ(name_at(table, 0xffffffff81000010), "startup_64");
  EXPECT_EQ(name_at(table, 0xffffffff81000110), "");
}

TEST(KallsymsTable, AModulesExitFunctionHasItsOwnName) {
  const KallsymsTable table =
      KallsymsTable::parse(std::string(kList) + "ffffffffc1000000 t brd_exit\t[brd]\n" +
                           "ffffffffc1000000 T cleanup_module\t[brd]\n");
  EXPECT_EQ(name_at(table, 0xffffffffc1000004), "brd_exit");
}

TEST(KallsymsTable, ThePlainNameWinsAndNoFunctionReachesAcrossLostLines) {
  const KallsymsTable table = KallsymsTable::parse(
      "ffffffff81000000 T _stext\nffffffff81000100 T memcpy\nffffffff81000100 T __pi_memcpy\n"
      "ffffffff81100000 T _etext\n");
  EXPECT_EQ(name_at(table, 0xffffffff81000110), "memcpy");
  EXPECT_EQ(table.find(0xffffffff81080000), nullptr);
}

TEST(KallsymsTable, ItsTextIsTheKernelProper) {
  const KallsymsTable table = KallsymsTable::parse(kList);
  EXPECT_EQ(table.size(), 6U);
  EXPECT_FALSE(contains(table.text(), "probe") || contains(table.text(), "per_cpu"));
  const KallsymsTable moved = table.moved_to(0xffffffff91000000);
  EXPECT_EQ(name_at(moved, 0xffffffff91000110), "__x64_sys_getpid");
  EXPECT_TRUE(table.is_same_kernel(moved));
  EXPECT_FALSE(table.is_same_kernel(KallsymsTable::parse(replace_all(kList, "0100 ", "0110 "))));
}

TEST(JitMap, MemoryThatWasUsedTwiceHasNoName) {
  const JitMap map(
      "1000 20 LazyCompile:*f a.js:1\r\n0x1010 0x20 g\n1000 20 LazyCompile:*f a.js:1\n");
  EXPECT_EQ(map.find(0x1008).name, "LazyCompile:*f a.js:1");
  EXPECT_TRUE(map.find(0x1018).is_ambiguous);
  EXPECT_EQ(map.find(0x1018).name, "");
  EXPECT_EQ(map.find(0x1028).name, "g");
  EXPECT_EQ(map.find(0x1030).name, "");
}

}  // namespace
}  // namespace pack::symbols
