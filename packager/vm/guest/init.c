// The init of a test boot. It lists the tree that the kernel unpacked, runs one command, and leaves
// the results in RAM, where the host finds them. So the kernel needs no disk, network or console.

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/klog.h>
#include <sys/mman.h>
#include <sys/reboot.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "alarm.h"
#include "guest.h"
#include "protocol.h"

static char key[17];
static struct ResultPage* page;
static uint32_t pages_sealed;

static _Noreturn void halt(void) {
  reboot(RB_AUTOBOOT);
  _exit(1);
}

static void seal_page(void) {
  page->number = pages_sealed++;
  page->checksum = add_to_checksum(page->number + 1, page->data, page->used);
  memcpy(page->key, key, sizeof page->key);
  page = pages_sealed % 256 == 0 ? NULL : page + 1;
}

static void emit(const void* data, size_t size) {
  for (const char* next = data; size > 0;) {
    if (page == NULL) {
      page = mmap(NULL, 256 * sizeof *page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
                  0);
      if (page == MAP_FAILED) halt();
    }
    const size_t room = sizeof page->data - page->used;
    const size_t count = size < room ? size : room;
    memcpy(page->data + page->used, next, count);
    page->used += (uint32_t)count;
    next += count;
    size -= count;
    if (count == room) seal_page();
  }
}

static void send_part(const char* name, const void* data, size_t size) {
  const uint32_t size_field = (uint32_t)size;
  emit(name, strlen(name) + 1);
  emit(&size_field, sizeof size_field);
  emit(data, size);
}

static char buffer[256 * 1024];

// Frees the file as it goes, so that a recording need not fit into the RAM twice.
static void send_file(const char* path) {
  const int fd = open(path, (strstr(path, GUEST_HOME) == path ? O_RDWR : O_RDONLY) | O_CLOEXEC);
  if (fd < 0) return;
  send_part(path, "", 0);
  for (ssize_t count = 0; (count = read(fd, buffer, sizeof buffer)) > 0;) {
    send_part(path, buffer, (size_t)count);
    fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, lseek(fd, 0, SEEK_CUR) - count,
              count);
  }
  close(fd);
}

static uint32_t checksum_of_file(const char* name) {
  uint32_t sum = 0;
  const int fd = open(name, O_RDONLY | O_CLOEXEC);
  for (ssize_t count = 0; fd >= 0 && (count = read(fd, buffer, sizeof buffer)) > 0;) {
    sum = add_to_checksum(sum, buffer, (size_t)count);
  }
  if (fd >= 0) close(fd);
  return sum;
}

// Sends, for each entry under the current directory: its path, its numbers, and its link target.
static void send_listing(const char* prefix) {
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
    const uint32_t sum = S_ISREG(status.st_mode) ? checksum_of_file(name) : 0;
    const int length =
        snprintf(buffer, sizeof buffer, "%s%c%o %u %u %lld %u %u %u%c", path, 0, status.st_mode,
                 status.st_uid, status.st_gid, (long long)status.st_size, major(status.st_rdev),
                 minor(status.st_rdev), sum, 0);
    const ssize_t target = S_ISLNK(status.st_mode) ? readlink(name, buffer + length, PATH_MAX) : 0;
    const size_t end = (size_t)length + (size_t)(target > 0 ? target : 0);
    buffer[end] = '\0';
    send_part(RESULT_LISTING, buffer, end + 1);
    if (S_ISDIR(status.st_mode) && chdir(name) == 0) {
      send_listing(path);
      if (chdir("..") != 0) halt();
    }
    free(path);
  }
  free(names);
}

// Reads a file of NUL-ended strings into a list that ends with NULL.
static char** read_list(const char* path) {
  enum { kRoom = 128 * 1024 };
  char* text = calloc(kRoom, 1);
  char** list = calloc(kRoom, sizeof *list);
  if (text == NULL || list == NULL) halt();
  const long size = read_small_file(path, text, kRoom);
  if (size <= 0) free(text);
  for (long at = 0, count = 0; at < size; at += (long)strlen(text + at) + 1) {
    list[count++] = text + at;
  }
  return list;
}

static int start(char** argv, int input, int output, int errors) {
  const int child = fork();
  if (child == 0) {
    dup2(input, STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(errors, STDERR_FILENO);
    setenv("PATH", GUEST_PATH, 1);
    execvp(argv[0], argv);
    say("cannot run %s: %s", argv[0], strerror(errno));
    _exit(127);
  }
  return child;
}

static void send_number(const char* name, int number) {
  send_part(name, buffer, (size_t)snprintf(buffer, sizeof buffer, "%d", number));
}

static long tenths_of_seconds(void) {
  struct timespec now = {0};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 10 + now.tv_nsec / 100000000;
}

// Returns whether there was any.
static bool send_output(struct pollfd* pipes, int wait_ms) {
  if (poll(pipes, 2, wait_ms) <= 0) return false;
  for (int i = 0; i < 2; ++i) {
    const ssize_t count = pipes[i].revents != 0 ? read(pipes[i].fd, buffer, sizeof buffer) : 0;
    if (count > 0) send_part(i == 0 ? RESULT_OUTPUT : RESULT_ERRORS, buffer, (size_t)count);
  }
  return true;
}

// perf asks the command to end, and then waits for it without limit. The recorder and perf, its
// child, must live to finish the recording.
static void kill_all_but_recorder(int recorder) {
  glob_t processes = {0};
  glob("/proc/[0-9]*/stat", GLOB_NOSORT, NULL, &processes);
  for (size_t i = 0; i < processes.gl_pathc; ++i) {
    if (read_small_file(processes.gl_pathv[i], buffer, sizeof buffer) <= 0) continue;
    // "PID (NAME) STATE PARENT ..."
    const int pid = (int)strtol(buffer, NULL, 10);
    const long parent = strtol(strrchr(buffer, ')') + 3, NULL, 10);
    if (pid != 1 && pid != recorder && parent != recorder) kill(pid, SIGKILL);
  }
  globfree(&processes);
}

// Its end is what counts, not that of its output, which a daemon of its own may keep open.
static void run_command(char** argv) {
  int input[2];
  int output[2];
  int errors[2];
  if (pipe2(input, O_CLOEXEC) || pipe2(output, O_CLOEXEC) || pipe2(errors, O_CLOEXEC)) halt();
  close(input[1]);
  read_small_file(ORDER_SECONDS, buffer, sizeof buffer);
  const long limit = 10 * strtol(buffer, NULL, 10);
  long began = tenths_of_seconds();
  const int child = start(argv, input[0], output[1], errors[1]);
  struct pollfd pipes[2] = {{output[0], POLLIN, 0}, {errors[0], POLLIN, 0}};

  siginfo_t ended = {0};
  bool is_stopped = false;
  for (long last = 0;
       waitid(P_PID, (id_t)child, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid == 0;) {
    send_output(pipes, 100);
    const long now = tenths_of_seconds();
    if (now == last) continue;
    last = now;
    // The time that perf takes to start does not count. It writes its header last.
    struct stat recording;
    if (stat(GUEST_RECORDING, &recording) != 0 || recording.st_size == 0) began = now;
    // The host sees only sealed pages.
    if (page != NULL && page->used > 0) seal_page();
    if (limit > 0 && now - began >= limit && !is_stopped) {
      is_stopped = true;
      send_part(RESULT_STOPPED, "", 0);
      kill(child, SIGINT);
    }
    if (is_stopped && now - began >= limit + 30) kill_all_but_recorder(child);
  }
  kill(-1, SIGKILL);
  while (send_output(pipes, 0)) {
  }
  send_number(RESULT_STATUS, wait_for(child));
}

static volatile sig_atomic_t time_is_up;

static void end_trial(int signal_number) {
  time_is_up = signal_number;
  // The init is spared.
  kill(-1, SIGKILL);
}

// A trial's file lists its seconds, its input and its command. Its output then takes that name.
static void run_trials(void) {
  signal(SIGALRM, end_trial);
  for (int number = 0;; ++number) {
    char name[64];
    snprintf(name, sizeof name, ORDER_TRIAL "%d", number);
    char** fields = read_list(name);
    // The pipe stays open: a tool may take the end of its input for the order to stop.
    int input[2];
    if (fields[0] == NULL || pipe2(input, O_CLOEXEC) != 0) {
      free(fields);
      return;
    }
    write_fully(input[1], fields[1], strlen(fields[1]));
    time_is_up = 0;
    set_alarm((unsigned)strtoul(fields[0], NULL, 10));
    const int log = open(name, O_WRONLY | O_TRUNC | O_APPEND | O_CLOEXEC);
    const int status = wait_for(start(fields + 2, input[0], log, log));
    set_alarm(0);
    send_file(name);
    snprintf(name, sizeof name, ORDER_TRIAL "%d" RESULT_TRIAL_STATUS, number);
    if (!time_is_up) send_number(name, status);
  }
}

// The kernel boots all the same if it finds only one processor, or no fine clock.
static void send_machine(void) {
  cpu_set_t online = {0};
  sched_getaffinity(0, sizeof online, &online);
  send_number(RESULT_PROCESSORS, CPU_COUNT(&online));
  struct timespec resolution = {0};
  clock_getres(CLOCK_MONOTONIC, &resolution);
  send_number(RESULT_TIMER_RESOLUTION, (int)resolution.tv_nsec);
}

_Noreturn void init_main(void) {
  // Without a console the kernel opens nothing, and the first files would become stdout and stderr.
  for (int fd = 0; fd >= 0 && fd <= STDERR_FILENO;) fd = open(ORDER_KEY, O_RDONLY);
  read_small_file(ORDER_KEY, key, sizeof key);
  if (access(ORDER_LIST, F_OK) == 0) send_listing("");
  const int logged = klogctl(3, buffer, sizeof buffer);
  if (logged > 0) send_part(RESULT_KERNEL_LOG, buffer, (size_t)logged);

  mount_kernel_filesystems();
  if (mkdir("/tmp", 0) == 0) chmod("/tmp", 01777);
  char** command = read_list(ORDER_COMMAND);
  char** wanted = read_list(ORDER_WANTED);
  if (command[0] != NULL) run_command(command);
  run_trials();
  for (char** pattern = wanted; *pattern != NULL; ++pattern) {
    glob_t found = {0};
    glob(*pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; ++i) send_file(found.gl_pathv[i]);
    globfree(&found);
  }
  send_machine();
  send_part(RESULT_END, "", 0);
  if (page != NULL) seal_page();
  halt();
}
