#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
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

void* append(struct Buffer* buffer, const void* data, size_t size) {
  if (buffer->size + size >= buffer->room) {
    buffer->room = 2 * (buffer->size + size) + 1;
    char* larger = realloc(buffer->data, buffer->room);
    if (larger == NULL) {
      say("out of memory");
      _exit(2);
    }
    buffer->data = larger;
  }
  char* added = buffer->data + buffer->size;
  buffer->size += size;
  return data != NULL ? memcpy(added, data, size) : memset(added, 0, size);
}

static int status_of(int child, int flags) {
  int status = 0;
  if (child < 0) return 127;
  int ended = 0;
  while ((ended = waitpid(child, &status, flags)) < 0) {
    if (errno != EINTR) return 127;
  }
  if (ended == 0) return -1;
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int wait_for(int child) {
  return status_of(child, 0);
}

int status_if_ended(int child) {
  return status_of(child, WNOHANG);
}
