#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "base/error.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/parallel.h"
#include "support/diagnostics.h"

namespace pack::inline base {
namespace {

TEST(Parallel, NestedLoopsFinishAndKeepTheirOrder) {
  set_jobs(3);
  std::atomic<size_t> sum = 0;
  std::vector<size_t> order;
  parallel_in_order(
      40, [&](size_t) { parallel_for(10, [&](size_t i) { sum += i; }); },
      [&](size_t i) { order.push_back(i); });
  set_jobs(0);
  EXPECT_EQ(sum, 40U * 45);
  EXPECT_EQ(order.size(), 40U);
  EXPECT_TRUE(std::ranges::is_sorted(order));
}

TEST(Bytes, CopiesShareAFactAndSlicesHaveTheirOwn) {
  int times = 0;
  const auto size_of = [&](const Bytes& data) {
    return *data.fact<size_t>([&] {
      ++times;
      return data.size();
    });
  };
  const Bytes whole("abcdef");
  EXPECT_EQ(size_of(whole), 6U);
  EXPECT_EQ(size_of(Bytes(whole)), 6U);
  EXPECT_EQ(times, 1);
  EXPECT_EQ(size_of(whole.slice(0, 3)), 3U);
  EXPECT_NE(sha256(whole), sha256(whole.slice(0, 3)));
  EXPECT_EQ(sha256(whole.slice(0, 3)),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST(Bytes, OtherBytesAtOneAddressHaveAnotherHash) {
  std::string buffer = "old";
  const Bytes before = Bytes::borrow(buffer);
  const std::string hash = sha256(before);
  buffer[0] = 'O';
  EXPECT_NE(sha256(Bytes::borrow(buffer)), hash);
}

TEST(Files, RemovingATreeFollowsNoSymlink) {
  const TempDir scratch;
  write_file(scratch / "kept/file", "");
  make_symlink(scratch / "gone/deep/link", "../../kept");
  make_symlink(scratch / "link", "kept");
  remove_tree(scratch / "gone");
  remove_tree(scratch / "link");
  EXPECT_EQ(list_directory(scratch.path()), std::vector<std::string>{"kept"});
  EXPECT_TRUE(is_file(scratch / "kept/file"));
}

TEST(Json, ANamedValueSurvivesBeingAdded) {
  const Json inner = Json::object({{"a", 1}});
  Json list = Json::array();
  list.push(inner);
  Json outer = Json::object({{"list", list}, {"inner", inner}});
  outer.set("again", outer["inner"]);
  EXPECT_EQ(outer.dump_line(), R"({"list":[{"a":1}],"inner":{"a":1},"again":{"a":1}})");
  EXPECT_EQ(inner.dump_line() + list.dump_line(), R"({"a":1}[{"a":1}])");
}

TEST(Json, OnlyRealNestingCountsTowardTheLimit) {
  const std::string open(200, '[');
  EXPECT_EQ(Json::parse(R"(["\")" + open + R"("])", "f").texts().at(0), '"' + open);
  EXPECT_THROW(Json::parse(R"(["\\",)" + open + std::string(201, ']'), "f"), Error);
}

TEST(Json, AValueOfTheWrongKindIsNamed) {
  const auto said = [](const char* text) {
    return test::thrown_by([&] { Json::parse(text, "f").number(); }).message();
  };
  EXPECT_EQ(said("1.0"), "f should be a whole number, but is 1.0");
  EXPECT_EQ(said("{}"), "f should be a whole number, but is an object");
  EXPECT_EQ(said(R"("1")"), "f should be a whole number, but is a string");
}

}  // namespace
}  // namespace pack::inline base
