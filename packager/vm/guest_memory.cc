#include "vm/guest_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"

namespace pack::vm {

GuestMemory::GuestMemory(uint64_t size)
    : file_(memfd_create("guest-memory", MFD_CLOEXEC)), size_(align_up(size, 2 * kMiB)) {
  void* mapped = fd() < 0 || ftruncate(fd(), static_cast<off_t>(size_)) != 0
                     ? MAP_FAILED
                     : mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_SHARED, fd(), 0);
  if (mapped == MAP_FAILED) fail_errno("allocate", "the guest's memory");
  pages_ = static_cast<char*>(mapped);
}

GuestMemory::~GuestMemory() {
  munmap(pages_, size_);
}

void GuestMemory::for_each_page(const std::function<void(char* page)>& visit) const {
  for (off_t at = 0; (at = lseek(fd(), at, SEEK_DATA)) >= 0;) {
    for (const off_t hole = lseek(fd(), at, SEEK_HOLE); at < hole; at += kPageSize) {
      visit(pages_ + at);
    }
  }
}

}  // namespace pack::vm
