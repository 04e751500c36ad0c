#include "formats/elf/dynamic_symbols.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/files.h"

namespace pack {
namespace {

TEST(DynamicSymbols, OfBorrowedBytesKeepTheirVersions) {
  const Bytes program = read_file("/proc/self/exe");
  const auto symbols = DynamicSymbols::of(ElfFile::open(Bytes::borrow(program.view())).value());
  EXPECT_THAT(symbols->needed,
              testing::Contains(testing::Pair("__libc_start_main", testing::StartsWith("GLIBC_"))));
}

}  // namespace
}  // namespace pack
