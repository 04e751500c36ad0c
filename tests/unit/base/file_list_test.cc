#include "base/file_list.h"

#include <gtest/gtest.h>

#include <thread>

#include "base/hash.h"
#include "base/stamps.h"

namespace pack {
namespace {

using namespace std::chrono_literals;

const FileList kFiles{{"a/b/file", Bytes("text")}, {"a/link", {}, "b"}, {"empty", Bytes()}};

// Stamps are trusted on this filesystem, whatever /tmp is.
constexpr const char* kTmpfs = "/dev/shm";

void let_the_clock_tick() {
  std::this_thread::sleep_for(25ms);
}

// As a new process would have them.
struct Memory {
  Memory(const TempDir& scratch, const FileList& files) : stamps(scratch / "cache", "", hashes) {
    for (const ListedFile& file : files) hashes.add(file.data);
    hashes.compute();
  }

  Hashes hashes;
  Stamps stamps;
};

void write_and_stamp(const TempDir& scratch) {
  Memory memory(scratch, kFiles);
  write_files(scratch / "out", folders_of(kFiles));
  stamp_files(scratch / "out", folders_of(kFiles), memory.stamps);
  let_the_clock_tick();
  memory.stamps.save();
}

// -1 for a clash.
int count_changes(const TempDir& scratch, const FileList& files, bool with_stamps) {
  Memory memory(scratch, files);
  const auto found =
      changes_for(scratch / "out", folders_of(files), with_stamps ? &memory.stamps : nullptr);
  return found ? static_cast<int>(found->size()) : -1;
}

struct stat status_of(const fs::path& path) {
  struct stat status {};
  read_file(path, status);
  return status;
}

TEST(FileList, AnyChangeOnDiskIsNoticed) {
  const std::vector<void (*)(const fs::path&)> changes{
      [](const fs::path& at) {
        const auto time = fs::last_write_time(at / "a/b/file");
        write_file(at / "a/b/file", "tExt");
        fs::last_write_time(at / "a/b/file", time);
      },
      [](const fs::path& at) { write_file(at / "a/b/more", ""); },
      [](const fs::path& at) { make_directories(at / "more/deep"); },
      [](const fs::path& at) { make_symlink(at / "a/link", "c"); },
      [](const fs::path& at) { make_symlink(at / "empty", "/dev/null"); },
      [](const fs::path& at) { rename_file(at / "a/b/file", at / "a/b/other"); },
      [](const fs::path& at) { remove_tree(at / "a"); },
  };
  for (const bool with_stamps : {false, true}) {
    std::vector<int> counts;
    for (const auto change : changes) {
      const TempDir scratch(kTmpfs);
      write_and_stamp(scratch);
      EXPECT_EQ(count_changes(scratch, kFiles, with_stamps), 0);
      change(scratch / "out");
      counts.push_back(count_changes(scratch, kFiles, with_stamps));
    }
    EXPECT_EQ(counts, (std::vector{1, 1, 2, -1, -1, 2, 4}));
  }
}

TEST(FileList, StampsDoNotVouchForAnotherList) {
  const TempDir scratch(kTmpfs);
  write_and_stamp(scratch);
  EXPECT_TRUE(Memory(scratch, {})
                  .stamps.is_known_to_hold(status_of(scratch / "out/a/b/file"),
                                           sha256(std::string_view("text"))));
  const auto count_with = [&](size_t index, const ListedFile& file) {
    FileList files = kFiles;
    files[index] = file;
    return count_changes(scratch, files, true);
  };
  EXPECT_EQ(count_with(0, {"a/b/file", Bytes("tExt")}), 1);
  EXPECT_EQ(count_with(0, {"a/b/other", Bytes("text")}), 2);
  EXPECT_EQ(count_with(1, {"a/link", {}, "c"}), -1);
}

TEST(Stamps, AnInputIsTrustedOnlyOnceItHasSettled) {
  const TempDir scratch(kTmpfs);
  write_file(scratch / "input", "old");
  // The stamp stays, so the hash shows whether the bytes were looked at.
  const auto is_recalled = [&](struct stat status) {
    std::string hash;
    for (const Bytes& data : {Bytes("old"), Bytes("new")}) {
      Memory memory(scratch, {});
      memory.stamps.hash_input(scratch / "input", status, data);
      memory.hashes.compute();
      memory.stamps.save();
      hash = memory.hashes.of(data);
    }
    return hash == sha256(std::string_view("old"));
  };
  struct stat status = status_of(scratch / "input");
  status.st_ctim.tv_sec += 60;
  EXPECT_FALSE(is_recalled(status));
  status.st_ctim.tv_sec -= 63;
  EXPECT_TRUE(is_recalled(status));
  status.st_ctim.tv_nsec = 0;
  EXPECT_FALSE(is_recalled(status));
}

}  // namespace
}  // namespace pack
