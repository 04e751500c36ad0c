// The tree as the kernel sees it, for the host to compare with its own reading of the image.

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "agent.h"

static char buffer[64 * 1024];
// In tenths of seconds; 0 is never.
static long end_of_reading;

static bool may_read(void) {
  return end_of_reading == 0 || tenths_of_seconds() < end_of_reading;
}

// -1 if the time for reading is over.
static long long checksum_of_file(const char* name) {
  uint32_t sum = 0;
  if (!may_read()) return -1;
  const int fd = open(name, O_RDONLY | O_CLOEXEC);
  ssize_t count = 0;
  while (fd >= 0 && (count = read(fd, buffer, sizeof buffer)) > 0 && may_read()) {
    sum = add_to_checksum(sum, buffer, (size_t)count);
  }
  if (fd >= 0) close(fd);
  return count > 0 ? -1 : (long long)sum;
}

// Sends, for each entry under the current directory: its path, its numbers, and its link target.
static void send_entries(const char* prefix) {
  struct dirent** names = NULL;
  const int count = scandir(".", &names, NULL, NULL);
  for (int i = 0; i < count; free(names[i++])) {
    const char* name = names[i]->d_name;
    struct stat status;
    char* path = NULL;
    if (!strcmp(name, ".") || !strcmp(name, "..") || lstat(name, &status) != 0 ||
        asprintf(&path, "%s/%s", prefix, name) < 0) {
      continue;
    }
    const long long sum = S_ISREG(status.st_mode) ? checksum_of_file(name) : 0;
    send_part(RESULT_LISTING, path, strlen(path) + 1);
    const int length = snprintf(buffer, sizeof buffer, "%o %u %u %lld %u %u %lld%c", status.st_mode,
                                status.st_uid, status.st_gid, (long long)status.st_size,
                                major(status.st_rdev), minor(status.st_rdev), sum, 0);
    const ssize_t target = S_ISLNK(status.st_mode) ? readlink(name, buffer + length, PATH_MAX) : 0;
    const size_t end = (size_t)length + (size_t)(target > 0 ? target : 0);
    buffer[end] = '\0';
    send_part(RESULT_LISTING, buffer, end + 1);
    if (S_ISDIR(status.st_mode) && chdir(name) == 0) {
      send_entries(path);
      if (chdir("..") != 0) halt();
    }
    free(path);
  }
  free(names);
}

void send_listing(void) {
  const long seconds = order_number(ORDER_LIST);
  if (seconds > 0) end_of_reading = tenths_of_seconds() + 10 * seconds;
  send_entries("");
}
