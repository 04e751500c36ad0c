// What the fuzzers in tests/fuzz have found.

#include <gtest/gtest.h>

#include "formats/kernel/symbol_table.h"

namespace pack::inline formats {
namespace {

TEST(FuzzFinding, ATableWithARepeatedNameAgreesWithItself) {
  const std::string start = "ffffffff81000000 T _stext\nffffffff81000040 T twice\n";
  const KallsymsTable table = KallsymsTable::parse(start + "ffffffff81000080 T twice\n");
  EXPECT_EQ(table.disagreement(table), std::nullopt);
  EXPECT_EQ(table.disagreement(KallsymsTable::parse(start + "ffffffff81000090 T twice\n")),
            "twice");
}

TEST(FuzzFinding, ATableThatStartsAtAnAbsoluteSymbolReadsBack) {
  const KallsymsTable table = KallsymsTable::parse("1000 A _stext\n1040 T f\n");
  EXPECT_EQ(KallsymsTable::parse(table.text()).names_at(0x1040), Strings{"f"});
}

TEST(FuzzFinding, ANameCannotAddALineToTheTable) {
  const KallsymsTable table({{0x1000, 'T', "_stext"}, {0x1040, 'T', "f\n1080 T forged"}});
  EXPECT_EQ(table.text(), "0000000000001000 T _stext\n");
}

}  // namespace
}  // namespace pack::inline formats
