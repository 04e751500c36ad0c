#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <random>
#include <thread>

#include "base/error.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/hashed_file.h"
#include "base/hashes.h"
#include "base/json.h"
#include "base/parallel.h"
#include "base/sha256_lanes.h"

namespace pack {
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

TEST(Parallel, AnInnerLoopGetsTheCoreThatTheOuterIsDoneWith) {
  set_jobs(2);
  std::atomic<int> inside = 0;
  std::atomic<int> met = 0;
  const auto meet = [&](size_t) {
    ++inside;
    for (int i = 0; i < 20000 && inside < 2; ++i) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    met += inside == 2 ? 1 : 0;
  };
  parallel_for(2, [&](size_t i) { parallel_for(2 * i, meet); });
  set_jobs(0);
  EXPECT_EQ(met, 2);
}

TEST(Hashes, AreRightWhicheverThreadComputesThem) {
  for (const unsigned cores : {1U, 3U}) {
    set_jobs(cores);
    Hashes hashes;
    std::vector<Bytes> all;
    for (size_t i = 0; i < 300; ++i) {
      hashes.add(all.emplace_back(std::string(i * 100, static_cast<char>(i))));
      if (i % 100 == 99) hashes.compute();
    }
    for (const Bytes& data : all) EXPECT_EQ(hashes.of(data), sha256(data));
  }
  set_jobs(0);
}

TEST(Hashes, LanesAgreeWithLibcryptoAtEveryLengthOfPadding) {
  std::mt19937 random(1);
  std::string data(100000, 0);
  std::ranges::generate(data, [&] { return static_cast<char>(random()); });
  std::vector<std::string_view> messages{data};
  for (size_t size = 0; size < 300; ++size) {
    messages.push_back(std::string_view(data).substr(random() % 1000, size));
  }
  const std::vector<std::string> digests = sha256_in_lanes(messages);
  for (size_t i = 0; i < messages.size(); ++i) EXPECT_EQ(digests.at(i), sha256(messages[i])) << i;
}

TEST(HashedFile, HasTheHashOfWhatWasWrittenAndMayBeAbandoned) {
  for (const unsigned cores : {1U, 2U}) {
    set_jobs(cores);
    const TempDir root;
    HashedFile(root / "abandoned", "abandoned").append("half");
    HashedFile file(root / "file", "file");
    for (size_t size = 0; size < 400000; size += 33333) file.append(std::string(size, 'x') + "y");
    file.finish();
    EXPECT_GT(read_file(root / "file").size(), 2000000U);
    EXPECT_EQ(file.sha256(), sha256(read_file(root / "file")));
  }
  set_jobs(0);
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

}  // namespace
}  // namespace pack
