// Runs `perf record` with the settings that give named stacks in a small guest.

#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <time.h>
#include <unistd.h>

#include "alarm.h"
#include "evidence.h"
#include "guest.h"

static const char kUsage[] =
    "usage: pack-record [OPTIONS] [--] COMMAND...\n"
    "       pack-record [OPTIONS] -a|-p PID [-d SECONDS]\n"
    "Records user and kernel stacks with perf.\n"
    "  -o, --output FILE      default perf.data; - is standard output\n"
    "  -e, --event EVENT      repeatable; default cycles where counters work, else cpu-clock\n"
    "  -F, --frequency HZ     default 199; a tracepoint is recorded at every hit\n"
    "  -g, --call-graph MODE  dwarf (default), dwarf,BYTES or fp\n"
    "  -a, --all              record every process\n"
    "  -p, --pid PID          record a running process\n"
    "  -d, --duration SECONDS stop after this long; there is no need for `sleep`\n"
    "  -X, --perf-arg ARG     pass ARG on to perf record\n"
    "FILE.kallsyms and FILE.modules are saved beside the recording.\n"
    "example: pack-record -o /tmp/perf.data -- /usr/bin/app --flag\n";

static const char kPerf[] = "/usr/bin/perf";
static const char kPointerSetting[] = "/proc/sys/kernel/kptr_restrict";

struct Options {
  const char* output;
  const char* event;
  const char* frequency;
  const char* call_graph;
  const char* pids;
  bool has_target;
  bool has_tracepoint;
  unsigned duration;
};

// perf's command line, with room for all of ours and the defaults.
static const char** perf_argv;
static int perf_argc;
static volatile sig_atomic_t perf_pid;
static volatile sig_atomic_t was_stopped;
static bool has_revealed;

static void add(const char* argument) {
  perf_argv[perf_argc++] = argument;
}

// Whether one of perf's arguments so far starts like one of `starts`, which ends with a null.
static bool was_given(const char* const* starts) {
  for (; *starts != NULL; ++starts) {
    for (int i = 0; i < perf_argc; ++i) {
      if (strncmp(perf_argv[i], *starts, strlen(*starts)) == 0) return true;
    }
  }
  return false;
}
#define WAS_GIVEN(...) was_given((const char* const[]){__VA_ARGS__, NULL})

static int open_event(struct perf_event_attr* attr) {
  attr->size = sizeof *attr;
  attr->exclude_hv = 1;
  attr->exclude_kernel = geteuid() != 0;
  return (int)syscall(SYS_perf_event_open, attr, 0, -1, -1, 0);
}

// Some hypervisors offer a counter that opens but never counts, or counts but never interrupts.
// So this asks for real samples.
static bool hardware_sampling_works(void) {
  struct perf_event_attr attr = {.type = PERF_TYPE_HARDWARE,
                                 .config = PERF_COUNT_HW_CPU_CYCLES,
                                 .sample_period = 200000,
                                 .sample_type = PERF_SAMPLE_IP};
  const int fd = open_event(&attr);
  if (fd < 0) return false;
  const size_t size = 2 * (size_t)sysconf(_SC_PAGESIZE);
  volatile struct perf_event_mmap_page* ring = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
  bool sampled = false;
  if (ring != MAP_FAILED) {
    for (long spins = 0; spins < 20000000 && !sampled; ++spins) sampled = ring->data_head != 0;
    munmap((void*)ring, size);
  }
  close(fd);
  return sampled;
}

// Linux 5.12 and later can put a build id into each mapping event.
static bool kernel_has_mmap_build_ids(void) {
  struct perf_event_attr attr = {
      .type = PERF_TYPE_SOFTWARE, .disabled = 1, .mmap2 = 1, .build_id = 1};
  const int fd = open_event(&attr);
  if (fd >= 0) close(fd);
  return fd >= 0;
}

static bool perf_mentions(const char* text) {
  const int fd = open(kPerf, O_RDONLY | O_CLOEXEC);
  struct stat status;
  if (fd < 0 || fstat(fd, &status) != 0) return false;
  const size_t size = (size_t)status.st_size;
  void* data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
  close(fd);
  if (data == MAP_FAILED) return false;
  const bool found = memmem(data, size, text, strlen(text)) != NULL;
  munmap(data, size);
  return found;
}

static bool set_pointer_restriction(const char* value) {
  const int fd = open(kPointerSetting, O_WRONLY | O_CLOEXEC);
  const bool was_set = fd >= 0 && write_fully(fd, value, strlen(value));
  if (fd >= 0) close(fd);
  return was_set;
}

// With kptr_restrict at 2 even root sees no kernel addresses, and no kernel frame gets a name.
static void reveal_kernel_addresses(void) {
  char value[8];
  if (read_small_file(kPointerSetting, value, sizeof value) <= 0 || value[0] != '2') return;
  has_revealed = set_pointer_restriction("1\n");
  say(has_revealed
          ? "lowered kptr_restrict to 1 for this recording, so that root sees kernel addresses"
          : "kptr_restrict is 2, so kernel frames will have no names");
}

static void hide_kernel_addresses(void) {
  if (has_revealed && !set_pointer_restriction("2\n")) say("cannot put kptr_restrict back to 2");
}

static void save_beside(const char* output, const char* name) {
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

static _Noreturn void leave(FILE* stream, int status) {
  fputs(kUsage, stream);
  exit(status);
}

static struct Options parse_options(int argc, char** argv) {
  static const struct option kLong[] = {{"output", 1, NULL, 'o'},    {"event", 1, NULL, 'e'},
                                        {"frequency", 1, NULL, 'F'}, {"call-graph", 1, NULL, 'g'},
                                        {"all", 0, NULL, 'a'},       {"pid", 1, NULL, 'p'},
                                        {"duration", 1, NULL, 'd'},  {"perf-arg", 1, NULL, 'X'},
                                        {"help", 0, NULL, 'h'},      {NULL, 0, NULL, 0}};
  struct Options options = {.output = "perf.data", .frequency = "199", .call_graph = "dwarf"};
  for (int flag = 0; (flag = getopt_long(argc, argv, "+o:e:F:g:ap:d:X:h", kLong, NULL)) != -1;) {
    char* end = NULL;
    switch (flag) {
      case 'o':
        options.output = optarg;
        break;
      case 'F':
        options.frequency = optarg;
        break;
      case 'g':
        options.call_graph = optarg;
        break;
      case 'X':
        add(optarg);
        break;
      case 'e':
        add("-e");
        add(options.event = optarg);
        break;
      case 'a':
        add("-a");
        options.has_target = true;
        break;
      case 'p':
        add("-p");
        add(options.pids = optarg);
        options.has_target = true;
        break;
      case 'd':
        options.duration = (unsigned)strtoul(optarg, &end, 10);
        if (*end != '\0' || options.duration == 0) leave(stderr, 2);
        break;
      case 'h':
        leave(stdout, 0);
      default:
        leave(stderr, 2);
    }
  }
  if (optind == argc && !options.has_target) leave(stderr, 2);
  return options;
}

static void add_events(struct Options* options) {
  for (int i = 1; i < perf_argc; ++i) {
    if (strcmp(perf_argv[i - 1], "-e") != 0) continue;
    options->event = perf_argv[i];
    options->has_tracepoint = options->has_tracepoint || has_tracepoint(perf_argv[i]);
  }
  if (options->event == NULL) {
    const bool hardware = hardware_sampling_works();
    say(hardware ? "sampling with the hardware counter `cycles`"
                 : "no hardware counters here, so sampling with the `cpu-clock` timer");
    add("-e");
    add(hardware ? "cycles" : "cpu-clock");
  }
  if (WAS_GIVEN("-c", "--count")) return;
  if (!options->has_tracepoint) {
    add("-F");
    add(options->frequency);
    return;
  }
  for (int i = 1; i < perf_argc; ++i) {
    if (strcmp(perf_argv[i - 1], "-e") != 0) continue;
    perf_argv[i] = with_frequency(perf_argv[i], options->frequency);
  }
}

// Whether -m gives perf a buffer that holds fewer than eight whole stacks, if it holds one at all.
static bool has_small_buffer(void) {
  for (int i = 0; i < perf_argc; ++i) {
    const char* flag = perf_argv[i];
    if (strncmp(flag, "-m", 2) != 0 && strncmp(flag, "--mmap-pages", 12) != 0) continue;
    const char* size = strpbrk(flag, "0123456789");
    if (size == NULL && i + 1 < perf_argc) size = perf_argv[i + 1];
    if (size == NULL) return false;
    char* unit = NULL;
    const unsigned long long number = strtoull(size, &unit, 10);
    if (*unit == 'M' || *unit == 'G') return false;
    return number * (*unit == 'B' ? 1 : *unit == 'K' ? 1024 : (unsigned)getpagesize()) < 512 << 10;
  }
  return false;
}

// Returns whether the recording is compressed. A copy of the stack is mostly unused room and frames
// that were in the last one, so the largest that the kernel makes then takes next to no space.
static bool add_stacks(const struct Options* options) {
  const bool copies = strncmp(options->call_graph, "dwarf", 5) == 0;
  if (copies && !WAS_GIVEN("-z", "--compression", "--no-compression") &&
      perf_mentions("compression-level")) {
    add("-z");
  }
  const bool is_compressed = WAS_GIVEN("-z", "--compression");
  const bool is_usual = strcmp(options->call_graph, "dwarf") == 0;
  const bool has_room = is_compressed && !has_small_buffer();
  if (is_usual && !has_room) {
    say("%s a sample gets 8 KiB of the stack; -g dwarf,65528 takes all",
        is_compressed ? "with so small a buffer" : "without compression");
  }
  add("--call-graph");
  add(is_usual && has_room ? "dwarf,65528" : options->call_graph);
  return is_compressed;
}

// perf's usual 512 KiB for each processor hold only eight whole stacks.
static void add_buffers(const struct Options* options) {
  struct sysinfo machine;
  const bool needs_more = strcmp(options->call_graph, "fp") != 0 || options->has_tracepoint;
  if (!needs_more || geteuid() != 0 || WAS_GIVEN("-m", "--mmap-pages") || sysinfo(&machine) != 0) {
    return;
  }
  const uint64_t share =
      (uint64_t)machine.freeram * machine.mem_unit / 32 / (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
  if (share < 1 << 20) return;
  add("-m");
  add(share >= 4 << 20 ? "4M" : share >= 2 << 20 ? "2M" : "1M");
}

// Where the clock moves only with the timer's tick, perf's own is finer.
static bool has_fine_clock(void) {
  for (int tries = 0; tries < 8; ++tries) {
    const uint64_t first = monotonic_time();
    if (monotonic_time() == first) continue;
    if (monotonic_time() - first < 500000) return true;
  }
  return false;
}

// At this priority a process runs as soon as it has work, whatever the workload does.
static bool set_urgent(bool is_urgent) {
  const struct sched_param priority = {is_urgent ? 2 : 0};
  return sched_setscheduler(0, is_urgent ? SCHED_FIFO : SCHED_OTHER, &priority) == 0;
}

static void add_defaults(struct Options* options, bool to_pipe) {
  add_events(options);
  const bool is_compressed = add_stacks(options);
  add_buffers(options);
  // A burst of hits must not outrun perf. With -a it would be chasing its own.
  if (options->has_tracepoint && !WAS_GIVEN("-a", "--all-cpus", "-C", "--cpu") &&
      set_urgent(true)) {
    set_urgent(false);
    add("--realtime=1");
  }
  // The times of modules are by this clock.
  if (!WAS_GIVEN("-k", "--clockid") && has_fine_clock()) add("--clockid=monotonic");
  add("-o");
  add(options->output);
  // Otherwise perf copies every binary that it saw into $HOME/.debug, which is RAM.
  add("--no-buildid-cache");
  if (!WAS_GIVEN("--no-buildid-mmap") && perf_mentions("buildid-mmap") &&
      kernel_has_mmap_build_ids()) {
    // Unlike the notes at its end, these are still there in a recording that is cut short.
    add("--buildid-mmap");
  } else if (!is_compressed && !to_pipe) {
    // By default a library gets its id only if a sample lands in it, not if a stack crosses it.
    add("--buildid-all");
  }
}

// Returns perf's status. Looking takes at most a fiftieth of a processor.
static int keep_watch(void) {
  set_urgent(true);
  int result = 0;
  while ((result = status_if_ended(perf_pid)) < 0) {
    look_at_files();
    const uint64_t pause = 50 * look_at_modules();
    const struct timespec time = {0, pause < 10000000    ? 10000000
                                     : pause > 100000000 ? 100000000
                                                         : (long)pause};
    nanosleep(&time, NULL);
  }
  set_urgent(false);
  finish_watching_modules();
  finish_watching_files();
  return result;
}

static void stop_perf(int signal_number) {
  was_stopped = signal_number;
  if (perf_pid > 0) kill(perf_pid, SIGINT);
}

// In a slow guest perf takes seconds to get ready, and those must not count toward --duration.
// It starts its command once it samples. So the command is this program, which reports that.
static bool add_start_reporter(int started[2]) {
  static char self[PATH_MAX];
  static char descriptor[16];
  if (readlink("/proc/self/exe", self, sizeof self - 1) <= 0 || pipe(started) != 0) {
    say("cannot time the recording: %s", strerror(errno));
    return false;
  }
  fcntl(started[0], F_SETFD, FD_CLOEXEC);
  snprintf(descriptor, sizeof descriptor, "%d", started[1]);
  add(self);
  add("--report-start");
  add(descriptor);
  return true;
}

static void wait_for_start(const int started[2]) {
  close(started[1]);
  char byte = 0;
  while (read(started[0], &byte, 1) < 0 && errno == EINTR) {
  }
}

static void end_quietly(int signal_number) {
  (void)signal_number;
  _exit(0);
}

int report_start_main(const char* descriptor, char** command) {
  const int started = (int)strtol(descriptor, NULL, 10);
  signal(SIGTERM, end_quietly);
  write_fully(started, "", 1);
  close(started);
  while (command[0] == NULL) pause();
  execvp(command[0], command);
  say("cannot run %s: %s", command[0], strerror(errno));
  return 127;
}

// `before` is what lay at that path. A perf that refuses its arguments leaves it there.
static void save_evidence(const char* output, bool to_pipe, const struct stat* before, int result) {
  // A perf that was killed may have left half a record.
  const bool may_be_broken = result == 128 + SIGKILL || result == 128 + SIGPIPE;
  if (strcmp(output, "-") == 0 && !may_be_broken) add_notes_to_pipe(STDOUT_FILENO);
  struct stat now;
  if (to_pipe || stat(output, &now) != 0) return;
  if (now.st_ino == before->st_ino && !memcmp(&now.st_mtim, &before->st_mtim, sizeof now.st_mtim))
    return;
  add_notes_to_file(output);
  save_beside(output, "kallsyms");
  save_beside(output, "modules");
}

int record_main(int argc, char** argv) {
  perf_argv = calloc(2 * (size_t)argc + 48, sizeof *perf_argv);
  if (perf_argv == NULL) return 2;
  add(kPerf);
  add("record");
  struct Options options = parse_options(argc, argv);
  if (access(kPerf, X_OK) != 0) {
    say("there is no %s; build the image with --with-perf-tools", kPerf);
    return 2;
  }
  mount_kernel_filesystems();
  // perf must finish its file, and we must outlive it to save the kernel's names.
  for (const int* number = (const int[]){SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGALRM, SIGPIPE, 0};
       *number != 0; ++number) {
    signal(*number, stop_perf);
  }
  reveal_kernel_addresses();
  atexit(hide_kernel_addresses);
  struct stat before = {0};
  const bool to_pipe = strcmp(options.output, "-") == 0 ||
                       (stat(options.output, &before) == 0 && !S_ISREG(before.st_mode));
  start_watching_files(
      WAS_GIVEN("-a", "--all-cpus", "-C", "--cpu", "-p", "--pid", "-t", "--tid", "-u", "--uid"),
      options.pids);
  look_at_modules();
  add_defaults(&options, to_pipe);
  if (optind < argc || options.duration > 0) add("--");
  int started[2] = {-1, -1};
  if (options.duration > 0 && !add_start_reporter(started)) return 2;
  for (int i = optind; i < argc; ++i) add(argv[i]);

  setenv("PATH", "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin", 0);
  perf_pid = fork();
  if (perf_pid == 0) {
    execv(kPerf, (char**)perf_argv);
    say("cannot run %s: %s", kPerf, strerror(errno));
    _exit(127);
  }
  if (was_stopped) stop_perf(was_stopped);
  if (options.duration > 0) wait_for_start(started);
  set_alarm(options.duration);
  const int result = keep_watch();
  // Another recorder may have ended meanwhile.
  reveal_kernel_addresses();
  save_evidence(options.output, to_pipe, &before, result);
  // perf ends by the signal that stopped it, or that it sent to the command.
  const bool is_our_signal =
      result == 128 + SIGINT || (options.duration > 0 && result == 128 + SIGTERM);
  return was_stopped && is_our_signal ? 0 : result;
}
