#include <gtest/gtest.h>

#include "base/error.h"
#include "formats/kernel/config.h"
#include "formats/kernel/symbol_table.h"

namespace pack::inline formats {
namespace {

KernelConfig config_of(std::string text, bool whole) {
  for (int i = 0; whole && i < 30; ++i) text += fmt::format("\nCONFIG_HAVE_THING_{}=y", i);
  return KernelConfig::parse(Bytes(std::move(text)), "config");
}

TEST(KernelConfig, SilenceIsOffOnlyInAWholeConfig) {
  EXPECT_EQ(config_of("CONFIG_A=y", true).support("B"), Support::no);
  EXPECT_EQ(config_of("CONFIG_A=y", false).support("B"), Support::unknown);
}

TEST(KernelConfig, ReadsWhatRealFilesHold) {
  const KernelConfig config = config_of(
      "CONFIG_A=y\n# CONFIG_A is not set\nCONFIG_B=n\n# CONFIG_C=y\nCONFIG_d=m \r\n", false);
  EXPECT_EQ(config.support("A"), Support::no);
  EXPECT_EQ(config.support("B"), Support::no);
  EXPECT_EQ(config.support("C"), Support::unknown);
  EXPECT_EQ(config.support("d"), Support::module);
  EXPECT_EQ(config_of("#\xC2\xA0"
                      "CONFIG_A is not set",
                      false)
                .support("A"),
            Support::no);
}

TEST(KallsymsTable, PlaceholdersAreNotBelieved) {
  EXPECT_TRUE(
      KallsymsTable::parse("ffffffffffffffff B The real System.map is in the -dbg package\n")
          .empty());
  EXPECT_TRUE(KallsymsTable::parse("0000000000000000 T _stext\n0000000000000000 T f\n").empty());
}

TEST(KallsymsTable, LeavesOutWhatWouldMisname) {
  EXPECT_EQ(KallsymsTable::parse("0000000000034000 A __per_cpu_end\nffffffff81000000 T _stext\n"
                                 "ffffffffc0000000 t f\t[module]\n")
                .text(),
            "ffffffff81000000 T _stext\n");
}

TEST(KallsymsTable, AgreementAllowsForKaslrOnly) {
  const auto table = [](const char* start, const char* function) {
    return KallsymsTable::parse(
        fmt::format("ffffffff{} T _stext\nffffffff{} T f\n", start, function));
  };
  EXPECT_EQ(table("81000000", "81000040").disagreement(table("9a000000", "9a000040")),
            std::nullopt);
  EXPECT_EQ(table("81000000", "81000040").disagreement(table("81000000", "81000050")), "f");
}

}  // namespace
}  // namespace pack::inline formats
