#include "vm/result_pages.h"

namespace pack {
namespace {

// struct Page in guest/init.c.
constexpr size_t kKeySize = 16;
constexpr size_t kPageHeader = kKeySize + 12;

}  // namespace

uint32_t guest_checksum(uint32_t sum, std::string_view data) {
  for (const char byte : data) sum = sum * 31 + static_cast<unsigned char>(byte);
  return sum;
}

void ResultPages::collect(const GuestMemory& memory) {
  memory.for_each_page([&](std::string_view live) {
    if (!live.starts_with(key_)) return;
    // A page that the kernel moved may be there twice, and one may change as we read it.
    const auto number = load_le<uint32_t>(live, kKeySize);
    if (number < next_page_ || early_pages_.contains(number)) return;
    std::string data(live.substr(kPageHeader, load_le<uint32_t>(live, kKeySize + 4)));
    if (guest_checksum(number + 1, data) == load_le<uint32_t>(live, kKeySize + 8)) {
      early_pages_[number] = std::move(data);
    }
  });
  while (const auto page = early_pages_.extract(next_page_)) {
    ++next_page_;
    take(page.mapped());
  }
}

// A part is its name, a NUL, a 32-bit size, and the bytes.
void ResultPages::take(std::string_view data) {
  unfinished_ += data;
  std::string_view rest = unfinished_;
  for (size_t end = rest.find('\0'); end != std::string_view::npos; end = rest.find('\0')) {
    const size_t size = load_le<uint32_t>(rest, end + 1);
    if (end + 5 + size > rest.size()) break;
    receive_(rest.substr(0, end), rest.substr(end + 5, size));
    rest.remove_prefix(end + 5 + size);
  }
  unfinished_.erase(0, unfinished_.size() - rest.size());
}

}  // namespace pack
