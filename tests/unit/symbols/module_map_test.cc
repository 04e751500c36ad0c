#include "symbols/lookup/module_map.h"

#include <gtest/gtest.h>

namespace pack::symbols {
namespace {

std::string holder(const ModuleMap& map, uint64_t address, uint64_t time) {
  const size_t number = map.area_at(address, time);
  const ModuleMap::Area* area = map.area(number);
  if (area == nullptr) return number == ModuleMap::kInDoubt ? "?" : "";
  return map.module_of(*area).name + area->section;
}

TEST(ModuleMap, InitCodeIsAModulesOnlyUntilItHasRun) {
  const ModuleMap map(
      {{"raid", "", 0x1000, 0x5000, {10, 11}, {20, 21}, kNever, {{".init.text", 0x8000}}},
       {"brd", "", 0x8000, 0x9000, {30, 31}, {30, 31}}});
  EXPECT_EQ(holder(map, 0x8010, 9), "");
  EXPECT_EQ(holder(map, 0x8010, 15), "raid.init.text");
  EXPECT_EQ(holder(map, 0x8010, 25), "");
  EXPECT_EQ(holder(map, 0x8010, 35), "brd");
  EXPECT_EQ(holder(map, 0x1010, 35), "raid");
}

TEST(ModuleMap, ASizeThatCountsDataElsewhereDoesNotCoverANeighbour) {
  const ModuleMap map({{"large", "", 0x1000, 0x9000}, {"next", "", 0x2000, 0x3000}});
  EXPECT_EQ(holder(map, 0x1fff, 1), "large");
  EXPECT_EQ(holder(map, 0x2000, 1), "next");
}

TEST(ModuleMap, WithNoHistoryAModuleHasOnlyTheTimeThatIsCertain) {
  const std::vector<RecordedKernel::Part> at_start{{"gone", "", 0x1000, 0x2000},
                                                   {"stays", "", 0x4000, 0x5000}};
  const std::vector<ListedModule> at_end{{"new", 0x1000, 0x1000}, {"stays", 0x4000, 0x1000}};
  const ModuleMap map(loads_between(at_start, at_end, {10, 20, std::nullopt}));
  EXPECT_EQ(holder(map, 0x1010, 9), "gone");
  EXPECT_EQ(holder(map, 0x1010, 15), "");
  EXPECT_EQ(holder(map, 0x1010, 21), "new");
  EXPECT_EQ(holder(map, 0x4010, 15), "stays");
  EXPECT_EQ(holder(ModuleMap(loads_between(at_start, at_end, {})), 0x1010, 15), "?");

  const ModuleMap unlisted(loads_between(at_start, std::nullopt, {10, 20, 15}));
  EXPECT_EQ(holder(unlisted, 0x4010, 14), "stays");
  EXPECT_EQ(holder(unlisted, 0x4010, 16), "");
}

}  // namespace
}  // namespace pack::symbols
