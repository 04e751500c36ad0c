#include "base/diagnostic.h"

#include <gtest/gtest.h>

#include "support/diagnostics.h"

namespace pack::inline base {
namespace {

TEST(Diagnostic, TakesTheIndentedLinesAtTheEndForTheCure) {
  const std::string message = "make failed\n  | no rule\n  install gcc\n  or name a perf";
  const Diagnostic found = Diagnostic::from_message("test", Severity::error, {"m", 3}, message);
  EXPECT_EQ(found.cause, "make failed\n  | no rule");
  EXPECT_EQ(found.cure, "install gcc\nor name a perf");
  EXPECT_EQ(found.message(), "m:3: " + message);
}

TEST(Diagnostic, LosesNothingOfAMessageWithNoCure) {
  for (const char* message : {"", "\n", "one line", "  indented", "a\n  b\nc", "a\n  | b"}) {
    const Diagnostic found = Diagnostic::from_message("test", Severity::note, {}, message);
    EXPECT_EQ(found.cause, message);
    EXPECT_EQ(found.cure, "");
  }
}

TEST(Diagnostic, KeepsItsIdAndTheInnermostPlace) {
  const Diagnostic found = test::thrown_by([] {
    blame({"outer", 1}, [] { blame({"inner", 2}, [] { fail("test", "cause\n  cure"); }); });
  });
  EXPECT_EQ(found.id, "test");
  EXPECT_EQ(found.message(), "inner:2: cause\n  cure");
}

}  // namespace
}  // namespace pack::inline base
