#include "perf_command.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "evidence.h"
#include "guest.h"

// perf's own size for each processor's buffer, which holds eight whole stacks.
enum { kUsualBuffer = 512 << 10 };

static const char** perf_argv;
static int perf_argc;

void begin_perf_command(const char* name, int user_arguments) {
  static struct Buffer room;
  perf_argv = append(&room, NULL, (2 * (size_t)user_arguments + 48) * sizeof *perf_argv);
  add(name);
  add("record");
}

char** perf_command(void) {
  return (char**)perf_argv;
}

void add(const char* argument) {
  perf_argv[perf_argc++] = argument;
}

bool was_given(const char* const* starts) {
  for (; *starts != NULL; ++starts) {
    for (int i = 0; i < perf_argc; ++i) {
      if (strncmp(perf_argv[i], *starts, strlen(*starts)) == 0) return true;
    }
  }
  return false;
}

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

// Where an image has a perf of its own, the static one lies apart from it.
const char* perf_path(void) {
  static const char kApart[] = "/usr/lib/pack/perf";
  static const char kUsual[] = "/usr/bin/perf";
  if (access(kApart, X_OK) == 0) return kApart;
  const char* spare = getenv(SPARE_PERF_VARIABLE);
  return spare != NULL && access(kUsual, X_OK) != 0 ? spare : kUsual;
}

bool perf_mentions(const char* text) {
  const int fd = open(perf_path(), O_RDONLY | O_CLOEXEC);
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
    return number * (*unit == 'B'   ? 1
                     : *unit == 'K' ? 1024
                                    : (unsigned)getpagesize()) <
           kUsualBuffer;
  }
  return false;
}

// Returns whether the recording is compressed. A copy of the stack is mostly unused room and frames
// that were in the last one, so the largest that the kernel makes then takes next to no space.
static bool add_stacks(struct Options* options) {
  const bool copies = strncmp(options->call_graph, "dwarf", 5) == 0;
  if (copies && !options->is_text && !WAS_GIVEN("-z", "--compression", "--no-compression") &&
      perf_mentions("compression-level")) {
    add("-z");
  }
  const bool is_compressed = options->is_text || WAS_GIVEN("-z", "--compression");
  const bool is_usual = strcmp(options->call_graph, "dwarf") == 0;
  const bool has_room = is_compressed && !has_small_buffer();
  if (is_usual && !has_room) {
    say("%s a sample gets 8 KiB of the stack; -g dwarf,65528 takes all",
        is_compressed ? "with so small a buffer" : "without compression");
  }
  const bool is_cramped = options->buffer_size < kUsualBuffer;
  if (is_usual && has_room && is_cramped) {
    static char mode[32];
    snprintf(mode, sizeof mode, "dwarf,%zu", options->buffer_size / 8);
    options->call_graph = mode;
    say("memory is short for so many processors, so a sample gets %zu KiB of the stack",
        options->buffer_size / 8 >> 10);
  }
  add("--call-graph");
  add(is_usual && has_room && !is_cramped ? "dwarf,65528" : options->call_graph);
  return is_compressed;
}

uint32_t stack_size_of(const char* call_graph) {
  if (strncmp(call_graph, "dwarf", 5) != 0) return 0;
  return call_graph[5] == ',' ? (uint32_t)strtoul(call_graph + 6, NULL, 0) : 65528;
}

// The buffers grow while they stay within a 32nd of the free memory, and shrink to fit an eighth.
static size_t affordable_buffer(void) {
  struct sysinfo machine;
  size_t size = kUsualBuffer;
  if (sysinfo(&machine) != 0) return size;
  const uint64_t each =
      (uint64_t)machine.freeram * machine.mem_unit / (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
  // Other users may lock no more than the usual.
  while (geteuid() == 0 && size < 4 << 20 && 2 * size <= each / 32) size *= 2;
  while (size > 64 << 10 && size > each / 8) size /= 2;
  return size;
}

static void add_buffers(struct Options* options) {
  const bool needs_more = strcmp(options->call_graph, "fp") != 0 || options->has_tracepoint;
  size_t size = options->buffer_size;
  // A size of stack that the user has asked for must fit, a few times over.
  while (size < 4 * (size_t)stack_size_of(options->call_graph)) size *= 2;
  options->buffer_size = size;
  if (size == kUsualBuffer || (size > kUsualBuffer && !needs_more) ||
      WAS_GIVEN("-m", "--mmap-pages")) {
    return;
  }
  static char text[32];
  snprintf(text, sizeof text, "%zuK", size >> 10);
  add("-m");
  add(text);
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

bool set_urgent(bool is_urgent) {
  const struct sched_param priority = {is_urgent ? 2 : 0};
  return sched_setscheduler(0, is_urgent ? SCHED_FIFO : SCHED_OTHER, &priority) == 0;
}

void add_defaults(struct Options* options) {
  options->buffer_size = affordable_buffer();
  add_events(options);
  const bool is_compressed = add_stacks(options);
  add_buffers(options);
  // A burst of hits must not outrun perf. With -a it would be chasing its own.
  if (options->has_tracepoint && !WAS_GIVEN("-a", "--all-cpus", "-C", "--cpu") &&
      set_urgent(true)) {
    set_urgent(false);
    add("--realtime=1");
  }
  // The times of modules and waits are by this clock.
  const bool is_fine = has_fine_clock();
  if (!WAS_GIVEN("-k", "--clockid") && (is_fine || options->has_waits)) add("--clockid=monotonic");
  if (options->has_waits && !is_fine) {
    say("the clock moves only with the timer's tick, so the lengths of short waits are rough");
  }
  if (!WAS_GIVEN("--sample-cpu")) add("--sample-cpu");
  add("-o");
  add(options->is_stream ? "-" : options->output);
  // Otherwise perf copies every binary that it saw into $HOME/.debug, which is RAM.
  add("--no-buildid-cache");
  if (!WAS_GIVEN("--no-buildid-mmap") && perf_mentions("buildid-mmap") &&
      kernel_has_mmap_build_ids()) {
    // Unlike the notes at its end, these are still there in a recording that is cut short.
    add("--buildid-mmap");
  } else if (!is_compressed && !options->is_stream) {
    // By default a library gets its id only if a sample lands in it, not if a stack crosses it.
    add("--buildid-all");
  }
}
