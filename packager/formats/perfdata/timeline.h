#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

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
  AddressSpace(const AddressSpace* parent, uint64_t time) : parent_(parent), born_(time) {}

  // Mappings come in the order of time.
  void add(const Mapping& mapping);
  const Mapping* find(uint64_t address, uint64_t time) const;

  const AddressSpace* parent() const { return parent_; }
  const std::deque<Mapping>& own_mappings() const { return mappings_; }

 private:
  const AddressSpace* parent_;
  uint64_t born_;
  std::deque<Mapping> mappings_;
  // From each address up to the next: what has been there, oldest first.
  std::map<uint64_t, std::vector<const Mapping*>> history_;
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

 private:
  template <typename Value>
  using History = std::unordered_map<uint32_t, std::vector<std::pair<uint64_t, Value>>>;

  std::deque<AddressSpace> spaces_;
  History<AddressSpace*> processes_;
  History<std::string> names_;
};

}  // namespace pack::inline formats
