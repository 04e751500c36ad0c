// The first program of every guest that pack boots. It loads the drivers and mounts the root. Then
// it either does the host's work itself, or starts an agent for that and becomes the image's init.

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/klog.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "agent.h"

int own_program = -1;
int own_folder = -1;
int own_proc = -1;
int own_scratch = -1;

long read_at(int folder, const char* path, char* buffer, size_t size) {
  const int fd = openat(folder, path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return -1;
  const long count = read(fd, buffer, size - 1);
  close(fd);
  if (count >= 0) buffer[count] = '\0';
  return count;
}

long tenths_of_seconds(void) {
  struct timespec now = {0};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 10 + now.tv_nsec / 100000000;
}

static void send_kernel_log(void) {
  enum { kReadAll = 3, kRoom = 256 * 1024 };
  char* log = malloc(kRoom);
  const int size = log != NULL ? klogctl(kReadAll, log, kRoom) : 0;
  if (size > 0) send_part(RESULT_KERNEL_LOG, log, (size_t)size);
  free(log);
}

static void send_wanted_files(void) {
  char** const patterns = orders(ORDER_WANTED);
  for (char** pattern = patterns; *pattern != NULL; ++pattern) {
    glob_t found = {0};
    glob(*pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; ++i) {
      send_file(found.gl_pathv[i], open(found.gl_pathv[i], O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    }
    globfree(&found);
  }
  free(patterns);
}

static void send_requested_files(void) {
  char** const paths = orders(ORDER_GET);
  for (char** path = paths; *path != NULL; ++path) {
    char name[PATH_MAX + sizeof RESULT_NOT_GOT];
    snprintf(name, sizeof name, RESULT_GOT "%s", *path);
    struct stat status;
    const bool is_special = stat(*path, &status) == 0 && !S_ISREG(status.st_mode);
    if (!is_special && send_file(name, open(*path, O_RDONLY | O_NONBLOCK | O_CLOEXEC))) continue;
    snprintf(name, sizeof name, RESULT_NOT_GOT "%s", *path);
    send_text(name, is_special ? "it is not a regular file" : "%m");
  }
  free(paths);
}

// The kernel boots all the same if it finds only one processor, or no fine clock.
static void send_machine(void) {
  cpu_set_t online = {0};
  sched_getaffinity(0, sizeof online, &online);
  send_text(RESULT_PROCESSORS, "%d", CPU_COUNT(&online));
  struct timespec resolution = {0};
  clock_getres(CLOCK_MONOTONIC, &resolution);
  send_text(RESULT_TIMER_RESOLUTION, "%ld", resolution.tv_nsec);
}

_Noreturn void finish(void) {
  send_wanted_files();
  send_requested_files();
  send_machine();
  if (order(ORDER_KEEP_DISKS) != NULL) put_disks_away();
  send_part(RESULT_END, "", 0);
  halt();
}

// What programs expect there, and an init would make.
static void complete_dev(void) {
  static const char* const kLinks[][2] = {{"/proc/self/fd", "/dev/fd"},
                                          {"/proc/self/fd/0", "/dev/stdin"},
                                          {"/proc/self/fd/1", "/dev/stdout"},
                                          {"/proc/self/fd/2", "/dev/stderr"}};
  for (size_t i = 0; i < sizeof kLinks / sizeof *kLinks; ++i) {
    if (symlink(kLinks[i][0], kLinks[i][1]) != 0 && errno != EEXIST) return;
  }
  if (mkdir("/dev/shm", 0) == 0) chmod("/dev/shm", 01777);
  mkdir("/dev/pts", 0755);
  mount("devpts", "/dev/pts", "devpts", 0, "ptmxmode=666");
}

static void mount_usual_filesystems(void) {
  // The image's own nodes would not include its disks.
  if (order(ORDER_DEVICES) != NULL) {
    mkdir("/dev", 0755);
    mount("devtmpfs", "/dev", "devtmpfs", 0, NULL);
  }
  mount_kernel_filesystems();
  complete_dev();
  if (mkdir("/tmp", 0) == 0) chmod("/tmp", 01777);
  if (access("/tmp", W_OK) != 0) mount("tmpfs", "/tmp", "tmpfs", 0, NULL);
}

_Noreturn void init_main(char** argv) {
  // Without a console the kernel opens nothing, and the first files would become stdout and stderr.
  do {
    own_program = open(GUEST_INIT, O_RDONLY | O_CLOEXEC);
  } while (own_program >= 0 && own_program <= STDERR_FILENO);
  own_folder = open(GUEST_HOME, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  read_orders();
  open_channel();
  send_kernel_log();
  own_proc = open_kernel_filesystem("proc");

  const bool has_root = order(ORDER_ROOT) != NULL;
  const bool has_own_init = order(ORDER_INIT) != NULL;
  if (has_own_init && order(ORDER_STREAMS) != NULL) own_scratch = open_kernel_filesystem("ramfs");
  load_modules(ORDER_DRIVERS);
  if (has_root) mount_root();
  if (order(ORDER_LIST) != NULL) send_listing();
  if (has_root) (has_own_init ? switch_root : switch_root_with_tools)();
  load_modules(ORDER_MODULES);
  start_network();
  if (has_own_init) start_own_init(argv);

  mount_usual_filesystems();
  if (order(ORDER_COMMAND) != NULL) {
    struct Command command = start_command(NULL, false);
    finish_command(&command);
  }
  run_trials();
  finish();
}
