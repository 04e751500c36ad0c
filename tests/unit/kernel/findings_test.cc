// What the fuzzers in tests/fuzz have found.

#include <gtest/gtest.h>

#include "kernel/symbol_table.h"

namespace pack {
namespace {

TEST(FuzzFinding, ATableWithARepeatedNameAgreesWithItself) {
  const std::string start = "ffffffff81000000 T _stext\nffffffff81000040 T twice\n";
  const KernelSymbols table = KernelSymbols::parse(start + "ffffffff81000080 T twice\n");
  EXPECT_EQ(table.disagreement(table), std::nullopt);
  EXPECT_EQ(table.disagreement(KernelSymbols::parse(start + "ffffffff81000090 T twice\n")),
            "twice");
}

}  // namespace
}  // namespace pack
