#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "guest.h"

void say(const char* format, ...) {
  char text[1024];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  fprintf(stderr, "pack-record: %s\n", text);
}

static void mount_unless(const char* sign, const char* type, const char* place, bool needed) {
  if (access(sign, F_OK) == 0) return;
  mkdir(place, 0755);
  if (mount(type, place, type, 0, NULL) != 0 && needed) {
    say("cannot mount %s on %s: %s", type, place, strerror(errno));
  }
}

void mount_kernel_filesystems(void) {
  mount_unless("/proc/self", "proc", "/proc", true);
  mount_unless("/sys/devices", "sysfs", "/sys", true);
  // An image with device nodes of its own keeps them.
  mount_unless("/dev/null", "devtmpfs", "/dev", false);
  mount_unless("/sys/kernel/tracing/events", "tracefs", "/sys/kernel/tracing", false);
}

long read_small_file(const char* path, char* buffer, size_t size) {
  const int fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return -1;
  const long count = read(fd, buffer, size - 1);
  close(fd);
  if (count >= 0) buffer[count] = '\0';
  return count;
}

bool write_fully(int fd, const void* data, size_t size) {
  const char* next = data;
  while (size > 0) {
    const ssize_t count = write(fd, next, size);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    next += count;
    size -= (size_t)count;
  }
  return true;
}

int wait_for(int child) {
  int status = 0;
  if (child < 0) return 127;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) return 127;
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
