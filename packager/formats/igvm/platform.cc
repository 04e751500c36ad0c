#include "formats/igvm/platform.h"

#include "base/files.h"

namespace pack::inline formats {

Bytes IgvmPlatform::read(GuestRange range) const {
  Spool spool;
  auto page = pages.upper_bound(range.address);
  if (page != pages.begin()) --page;
  for (; page != pages.end(); ++page) {
    const auto& [address, data] = *page;
    if (address > range.address && !range.holds(address)) break;
    if (address > range.address) spool.pad_to(address - range.address);
    const uint64_t skipped = range.address + spool.size() - address;
    if (skipped < data.size()) spool.append(data.substr(skipped, range.size - spool.size()));
  }
  spool.pad_to(range.size);
  return spool.finish();
}

GuestRange IgvmPlatform::used_part(GuestRange range) const {
  GuestRange used;
  for (auto page = pages.lower_bound(range.address);
       page != pages.end() && range.holds(page->first); ++page) {
    if (page->second.empty()) continue;
    if (used.size == 0) used.address = page->first;
    used.size = page->first + page->second.size() - used.address;
  }
  return used;
}

}  // namespace pack::inline formats
