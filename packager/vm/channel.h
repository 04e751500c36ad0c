#pragma once

#include <string>
#include <vector>

#include "vm/guest_memory.h"

struct ChannelControl;

namespace pack::vm {

// The host's end of the ring in a guest's RAM. Named results come through it, each in any number of
// parts. guest/protocol.h has the form.
class Channel {
 public:
  using Receive = std::function<void(std::string_view name, std::string_view part)>;

  // `key` marks the pages of this run.
  Channel(std::string key, Receive receive) : key_(std::move(key)), receive_(std::move(receive)) {}

  // Looks for the ring, which takes a while in a large guest. The rest needs `memory` to live.
  void connect(const GuestMemory& memory);
  bool is_connected() const { return !pages_.empty(); }
  // Hands on the parts that have become whole, in order. Returns whether any bytes had come.
  bool collect();
  void signal(unsigned bit);

 private:
  ChannelControl& control() const;
  // If the agent was killed, its pages may hold something else by now.
  bool is_intact() const {
    return is_connected() && std::string_view(pages_[0], key_.size()) == key_;
  }
  void hand_on_whole_parts();

  std::string key_;
  Receive receive_;
  std::vector<char*> pages_;
  uint64_t taken_ = 0;
  std::string unfinished_;
};

}  // namespace pack::vm
