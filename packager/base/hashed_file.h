#pragma once

#include <condition_variable>
#include <future>
#include <mutex>
#include <string>

#include "base/files.h"

namespace pack {

// A new file that is written from start to end. If there is more than one core, a thread hashes it
// meanwhile: without the CPU's SHA instructions, that takes longer than all else in a rebuild.
class HashedFile {
 public:
  // Errors call it `shown`.
  HashedFile(const fs::path& path, std::string shown);
  HashedFile(const HashedFile&) = delete;
  HashedFile& operator=(const HashedFile&) = delete;
  ~HashedFile();

  void append(std::string_view data);
  // Returns the size.
  uint64_t finish();
  // Waits for it. Any thread may ask, once the file is finished.
  std::string sha256() const { return std::shared_future(hash_).get(); }

 private:
  enum class State { growing, finished, abandoned };

  void enter(State state);
  std::string follow();

  Fd file_;
  std::string shown_;
  std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t size_ = 0;
  State state_ = State::growing;
  // Last, since its end waits for the thread.
  std::shared_future<std::string> hash_;
};

}  // namespace pack
