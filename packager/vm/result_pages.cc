#include "vm/result_pages.h"

#include "vm/guest/protocol.h"

namespace pack::vm {

void ResultPages::collect(const GuestMemory& memory) {
  memory.for_each_page([&](std::string_view live) {
    if (!live.starts_with(key_)) return;
    // A page that the kernel moved may be there twice, and one may change as we read it.
    const auto page = load_le<ResultPage>(live, 0);
    if (page.number < next_page_ || page.used > sizeof page.data) return;
    if (add_to_checksum(page.number + 1, page.data, page.used) == page.checksum) {
      early_pages_.try_emplace(page.number, page.data, page.used);
    }
  });
  while (const auto page = early_pages_.extract(next_page_)) {
    ++next_page_;
    take(page.mapped());
  }
}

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

}  // namespace pack::vm
