// The kernel's lists of its symbols and modules.

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "evidence.h"
#include "guest.h"

static const char kPointerSetting[] = "/proc/sys/kernel/kptr_restrict";

static bool has_revealed;

static bool set_pointer_restriction(const char* value) {
  const int fd = open(kPointerSetting, O_WRONLY | O_CLOEXEC);
  const bool was_set = fd >= 0 && write_fully(fd, value, strlen(value));
  if (fd >= 0) close(fd);
  return was_set;
}

// With kptr_restrict at 2 even root sees no kernel addresses, and no kernel frame gets a name.
void reveal_kernel_addresses(void) {
  char value[8];
  if (read_small_file(kPointerSetting, value, sizeof value) <= 0 || value[0] != '2') return;
  has_revealed = set_pointer_restriction("1\n");
  say(has_revealed
          ? "lowered kptr_restrict to 1 for this recording, so that root sees kernel addresses"
          : "kptr_restrict is 2, so kernel frames will have no names");
}

void hide_kernel_addresses(void) {
  if (has_revealed && !set_pointer_restriction("2\n")) say("cannot put kptr_restrict back to 2");
}

void save_beside(const char* output, const char* name) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "/proc/%s", name);
  const int from = open(path, O_RDONLY | O_CLOEXEC);
  snprintf(path, sizeof path, "%s.%s", output, name);
  const int to = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  char buffer[65536];
  bool saved = to >= 0;
  // A kernel without modules has no /proc/modules, which an empty file says just as well.
  for (ssize_t count = 0; saved && from >= 0 && (count = read(from, buffer, sizeof buffer)) > 0;) {
    saved = write_fully(to, buffer, (size_t)count);
  }
  if (!saved) {
    say("cannot save %s: %s", path, strerror(errno));
    unlink(path);
  }
  if (from >= 0) close(from);
  if (to >= 0) close(to);
}
