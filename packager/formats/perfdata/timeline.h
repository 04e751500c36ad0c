#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "formats/perfdata/range_history.h"

namespace pack::inline formats {

// Code that a process mapped.
struct Mapping {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t file_offset = 0;
  // Among the recording's files.
  size_t file = 0;
  uint64_t time = 0;
};

// All that a process mapped between one exec and the next.
class AddressSpace {
 public:
  // A forked process starts with what `parent` had at the time.
  explicit AddressSpace(const AddressSpace* parent = nullptr);

  // Mappings come in the order of time.
  void add(const Mapping& mapping);
  const Mapping* find(uint64_t address, uint64_t time) const;

  const AddressSpace* parent() const { return parent_; }
  // Of its own mappings.
  const std::vector<size_t>& files() const { return files_; }

 private:
  // Of a process and all that it forks.
  struct Family {
    std::deque<Mapping> mappings;
    RangeHistory ranges;
  };

  const AddressSpace* parent_;
  std::shared_ptr<Family> family_;
  // From each time on.
  std::vector<std::pair<uint64_t, RangeHistory::Version>> versions_;
  std::vector<size_t> files_;
};

// What each process had mapped and what each thread was called, at any time. perf writes the
// records of each CPU in turn, so a sample may come before the mapping that explains it; with the
// whole history at hand, samples can be read in any order and on any thread.
class Timeline {
 public:
  // These four are called in the order of time.
  void map(uint32_t pid, const Mapping& mapping);
  void exec(uint32_t pid, uint64_t time);
  void fork(uint32_t pid, uint32_t parent, uint64_t time);
  void name_thread(uint32_t tid, const std::string& name, uint64_t time);

  // Null if the recording says nothing of it.
  const AddressSpace* address_space(uint32_t pid, uint64_t time) const;
  const std::string* thread_name(uint32_t tid, uint64_t time) const;
  // Each time that a thread got a name, in no order.
  void for_each_name(const std::function<void(const std::string&, uint64_t time)>& visit) const;

 private:
  template <typename Value>
  using History = std::unordered_map<uint32_t, std::vector<std::pair<uint64_t, Value>>>;

  std::deque<AddressSpace> spaces_;
  History<AddressSpace*> processes_;
  History<std::string> names_;
};

}  // namespace pack::inline formats
