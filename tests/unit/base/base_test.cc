#include <gtest/gtest.h>
#include <malloc.h>

#include <thread>

#include "base/cache.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/parallel.h"
#include "base/process.h"
#include "base/text.h"

namespace pack::inline base {
namespace {

using namespace std::string_view_literals;

TEST(Text, DecodesWhatEditorsSave) {
  for (const std::string_view raw :
       {"a\xC3\xA9\n"sv,
        "\xEF\xBB\xBF"
        "a\xC3\xA9\r\n"sv,
        "a\xC3\xA9\r"sv,
        "\xFF\xFE"
        "a\0\xE9\0\r\0\n\0"sv,
        "\xFE\xFF\0a\0\xE9\0\n"sv, "\0\0\xFE\xFF\0\0\0a\0\0\0\xE9\0\0\0\n"sv}) {
    EXPECT_EQ(decode_text(raw, "f"), "a\xC3\xA9\n");
  }
  EXPECT_THROW(decode_text("\xFF\xFE"
                           "a"sv,
                           "f"),
               Error);
  EXPECT_THROW(decode_text("\177ELF\0\0"sv, "f"), Error);
}

TEST(Text, ParsesSizes) {
  EXPECT_EQ(parse_size("4096"), 4096);
  EXPECT_EQ(parse_size("20MiB"), 20 * kMiB);
  EXPECT_EQ(parse_size("1.5 gb"), 1'500'000'000);
  for (const char* bad : {"", "MiB", "-1", "1,5MiB", "3 parsecs", "nan", "inf"}) {
    EXPECT_THROW(parse_size(bad), Error) << bad;
  }
}

TEST(Text, SuggestsOnlyWhatIsClose) {
  const Strings keys{"from", "mode", "contents", "to"};
  EXPECT_EQ(nearest("form", keys), "from");
  EXPECT_EQ(nearest("Mode", keys), "mode");
  EXPECT_EQ(nearest("content", keys), "contents");
  EXPECT_EQ(nearest("xy", keys), std::nullopt);
  EXPECT_EQ(nearest("gz", {"xz", "gzip", "lz4"}), "gzip");
}

TEST(Text, EscapesWhatCouldSteerATerminal) {
  EXPECT_EQ(printable("\xC3\xA9\x1B[2J\xC2\x9B\xFF\n"), "\xC3\xA9\\x1b[2J\\xc2\\x9b\\xff\\n");
}

TEST(Hash, MatchesPublishedVectors) {
  EXPECT_EQ(sha256("abc"sv), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT_EQ(crc32(Bytes::borrow("123456789")), 0xCBF43926);
}

TEST(Parallel, ConsumesInOrderAndReportsTheFirstError) {
  set_jobs(4);
  std::vector<size_t> consumed;
  const auto uneven = [](size_t i) {
    std::this_thread::sleep_for(std::chrono::microseconds(i * 7919 % 300));
  };
  parallel_in_order(200, uneven, [&](size_t i) { consumed.push_back(i); });
  EXPECT_EQ(consumed.size(), 200);
  EXPECT_TRUE(std::is_sorted(consumed.begin(), consumed.end()));
  try {
    parallel_in_order(200, uneven, [](size_t i) {
      if (i >= 50) fail("test", "{}", i);
    });
    FAIL();
  } catch (const Error& error) {
    EXPECT_STREQ(error.what(), "50");
  }
  set_jobs(0);
}

TEST(Process, ArgumentsStayTextAndWatchersCanKill) {
  EXPECT_EQ(run_or_fail({.argv = {"printf", "%s", "$HOME; `x` *"}}), "$HOME; `x` *");
  const Outcome outcome = run_program(
      {.argv = {"sleep", "100"}, .watch = [](std::string_view, double) { return false; }});
  EXPECT_TRUE(outcome.killed_by_watch);
  EXPECT_EQ(outcome.status, 128 + 9);
  EXPECT_THROW(run_program({.argv = {"no-such-program"}}), Error);
}

TEST(Spool, ManySmallResultsLeaveTheHeapAndKeepTheirBytes) {
  const auto text_of = [](size_t i) { return std::string(200'000, '\0') + std::to_string(i); };
  std::vector<Bytes> made;
  made.reserve(400);
  const size_t before = mallinfo2().uordblks + mallinfo2().hblkhd;
  while (made.size() < 400) {
    Spool spool;
    spool.append(text_of(made.size()));
    made.push_back(spool.finish());
  }
  EXPECT_LT(mallinfo2().uordblks + mallinfo2().hblkhd, before + 40 * kMiB);
  for (size_t i = 0; i < made.size(); ++i) EXPECT_TRUE(made[i].view() == text_of(i)) << i;
}

TEST(Cache, TakesADamagedEntryForAnAbsentOne) {
  const TempDir folder;
  const Cache cache(folder.path());
  cache.store("key", Bytes::borrow("value"));
  EXPECT_EQ(cache.find("key").value_or(Bytes()).view(), "value");
  write_file(folder / "sha256" / sha256("value"sv), "valve"sv);
  EXPECT_FALSE(cache.find("key"));
}

}  // namespace
}  // namespace pack::inline base
