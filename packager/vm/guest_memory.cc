#include "vm/guest_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"

namespace pack::vm {

GuestMemory::GuestMemory(uint64_t size) : file_(memfd_create("guest-memory", MFD_CLOEXEC)) {
  size = align_up(size, 2 * kMiB);
  if (fd() < 0 || ftruncate(fd(), static_cast<off_t>(size)) != 0) {
    fail_errno("allocate", "the guest's memory");
  }
  pages_ = Bytes::map(fd(), size, "the guest's memory");
}

void GuestMemory::for_each_page(const std::function<void(std::string_view)>& visit) const {
  for (off_t at = 0; (at = lseek(fd(), at, SEEK_DATA)) >= 0;) {
    for (const off_t hole = lseek(fd(), at, SEEK_HOLE); at < hole; at += kPageSize) {
      visit(pages_.view().substr(static_cast<size_t>(at), kPageSize));
    }
  }
}

}  // namespace pack::vm
