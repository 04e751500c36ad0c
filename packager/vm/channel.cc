#include "vm/channel.h"

#include <algorithm>
#include <atomic>

#include "vm/guest/protocol.h"

namespace pack::vm {
namespace {

constexpr uint64_t kRingSize = uint64_t{kChannelPages - 1} * kChannelPageData;
static_assert(sizeof(ChannelPage) == GuestMemory::kPageSize);

}  // namespace

void Channel::connect(const GuestMemory& memory) {
  std::vector<char*> found(kChannelPages);
  memory.for_each_page([&](char* page) {
    const std::string_view head(page, sizeof(ChannelLabel));
    if (!head.starts_with(key_)) return;
    const auto label = load_le<ChannelLabel>(head, 0);
    if (label.number < found.size() && label.check == ~label.number) found[label.number] = page;
  });
  if (std::ranges::count(found, nullptr) == 0) pages_ = std::move(found);
}

ChannelControl& Channel::control() const {
  return *reinterpret_cast<ChannelControl*>(pages_.at(0));
}

bool Channel::collect() {
  if (!is_connected()) return false;
  const uint64_t written = std::atomic_ref(control().written).load(std::memory_order_acquire);
  if (written == taken_ || !is_intact() || written - taken_ > kRingSize) return false;
  while (taken_ < written) {
    const size_t in_page = taken_ % kChannelPageData;
    const size_t count = std::min<uint64_t>(written - taken_, kChannelPageData - in_page);
    const char* page = pages_[1 + taken_ % kRingSize / kChannelPageData];
    unfinished_.append(page + sizeof(ChannelLabel) + in_page, count);
    taken_ += count;
  }
  std::atomic_ref(control().taken).store(taken_, std::memory_order_release);
  hand_on_whole_parts();
  return true;
}

void Channel::signal(unsigned bit) {
  if (is_intact()) std::atomic_ref(control().signals).fetch_or(bit, std::memory_order_release);
}

void Channel::hand_on_whole_parts() {
  std::string_view rest = unfinished_;
  for (size_t end = rest.find('\0'); end != std::string_view::npos; end = rest.find('\0')) {
    const size_t size = load_le<uint32_t>(rest, end + 1);
    if (end + 5 + size > rest.size()) break;
    receive_(rest.substr(0, end), rest.substr(end + 5, size));
    rest.remove_prefix(end + 5 + size);
  }
  unfinished_.erase(0, unfinished_.size() - rest.size());
}

}  // namespace pack::vm
