// The way out of the guest: a ring in its RAM. So the kernel needs no disk, network or console.

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/reboot.h>
#include <sys/uio.h>
#include <unistd.h>

#include "agent.h"

enum { kRingSize = (kChannelPages - 1) * kChannelPageData };

static struct ChannelPage* pages;
static struct ChannelControl* control;

_Noreturn void halt(void) {
  reboot(RB_AUTOBOOT);
  _exit(1);
}

// The host writes to these pages, so the kernel must never move them or swap them out. mlock does
// not keep a page in its place, but a pipe that refers to it does. Nobody reads these pipes.
static void pin(void* memory, size_t size) {
  for (struct iovec rest = {memory, size}; rest.iov_len > 0;) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) halt();
    const ssize_t count = vmsplice(ends[1], &rest, 1, SPLICE_F_NONBLOCK);
    if (count <= 0) halt();
    close(ends[1]);
    rest.iov_base = (char*)rest.iov_base + count;
    rest.iov_len -= (size_t)count;
  }
}

void open_channel(void) {
  const size_t size = kChannelPages * sizeof *pages;
  void* memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) halt();
  pin(memset(memory, 0, size), size);
  pages = memory;
  control = memory;
  for (uint32_t i = 0; i < kChannelPages; ++i) {
    struct ChannelLabel* label = &pages[i].label;
    memcpy(label->key, order(ORDER_KEY), sizeof label->key);
    label->number = i;
    __atomic_store_n(&label->check, ~i, __ATOMIC_RELEASE);
  }
}

static size_t least(size_t a, size_t b) {
  return a < b ? a : b;
}

static void emit(const void* data, size_t size) {
  for (const char* next = data; size > 0;) {
    const uint64_t written = control->written;
    const size_t room = kRingSize - (written - __atomic_load_n(&control->taken, __ATOMIC_ACQUIRE));
    const size_t in_page = written % kChannelPageData;
    const size_t count = least(least(size, room), kChannelPageData - in_page);
    if (count == 0) usleep(2000);
    memcpy(pages[1 + written % kRingSize / kChannelPageData].data + in_page, next, count);
    __atomic_store_n(&control->written, written + count, __ATOMIC_RELEASE);
    next += count;
    size -= count;
  }
}

void send_part(const char* name, const void* data, size_t size) {
  const uint32_t size_field = (uint32_t)size;
  emit(name, strlen(name) + 1);
  emit(&size_field, sizeof size_field);
  emit(data, size);
}

static __attribute__((format(printf, 2, 0))) void send_formatted(const char* name,
                                                                 const char* format,
                                                                 va_list arguments) {
  char text[4096];
  vsnprintf(text, sizeof text, format, arguments);
  send_part(name, text, strlen(text));
}

void send_text(const char* name, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  send_formatted(name, format, arguments);
  va_end(arguments);
}

_Noreturn void give_up(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  send_formatted(RESULT_FAILURE, format, arguments);
  va_end(arguments);
  halt();
}

bool send_file(const char* name, int fd) {
  if (fd < 0) return false;
  char piece[32 * 1024];
  ssize_t count = 0;
  while ((count = read(fd, piece, sizeof piece)) > 0) send_part(name, piece, (size_t)count);
  const int error = errno;
  if (count == 0) send_part(name, "", 0);
  close(fd);
  errno = error;
  return count == 0;
}

bool host_says(unsigned signal_bit) {
  return (__atomic_load_n(&control->signals, __ATOMIC_ACQUIRE) & signal_bit) != 0;
}
