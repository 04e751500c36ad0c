#pragma once

#include <map>
#include <string>

#include "vm/guest_memory.h"

namespace pack::vm {

// Reads what the init of a test boot leaves in RAM: named results, each in any number of parts.
class ResultPages {
 public:
  using Receive = std::function<void(std::string_view name, std::string_view part)>;

  // `key` marks the pages of this run.
  ResultPages(std::string key, Receive receive)
      : key_(std::move(key)), receive_(std::move(receive)) {}

  // Hands on the parts that have become whole since the last call, in order.
  void collect(const GuestMemory& memory);

 private:
  void take(std::string_view data);

  std::string key_;
  Receive receive_;
  uint32_t next_page_ = 0;
  std::map<uint32_t, std::string> early_pages_;
  std::string unfinished_;
};

}  // namespace pack::vm
