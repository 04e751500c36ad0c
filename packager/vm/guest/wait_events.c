// Opens the kernel's events for waits, reads their buffers, and keeps their cost within bounds.

#include <errno.h>
#include <glob.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "evidence.h"
#include "guest.h"
#include "stream.h"
#include "waits.h"

enum {
  // This holds the switches of 50 ms, at 100,000 a second.
  kSwitchBufferSize = 256 << 10,
  kKernelThreadFlag = 0x200000,
  kMillisecond = 1000000,
  // Stacks from the kernel, and those from /proc, may each take this part of the time.
  kShareOfTime = 20,
  kLargestCredit = 100 * kMillisecond,
  // The least bounds the size of a recording. More than the most is the host's doing.
  kLeastCost = 50000,
  kMostCost = 2 * kMillisecond,
};

struct Ring {
  struct perf_event_mmap_page* page;
  int fd;
  int cpu;
  bool has_stacks;
  uint64_t head;
  uint64_t tail;
  // Of the record at the tail; UINT64_MAX if there is none.
  uint64_t next_time;
};

// Nanoseconds that may still be spent.
struct Credit {
  int64_t left;
  uint64_t as_of;
};

static struct WaitTarget target;
static struct perf_event_attr stack_attr;
static struct Buffer rings;
static struct Buffer stack_fds;
static bool is_watching;
static bool takes_stacks = true;
static struct Credit for_stacks;
static struct Credit for_snapshots;
// All switches up to this time have been taken.
static uint64_t horizon;
static uint64_t lost;
static uint32_t recorder;

static int64_t credit_left(struct Credit* credit) {
  credit->left += (int64_t)(horizon - credit->as_of) / kShareOfTime;
  credit->as_of = horizon;
  if (credit->left > kLargestCredit) credit->left = kLargestCredit;
  return credit->left;
}

static void charge(struct Credit* credit, uint64_t cost) {
  credit->left -= (int64_t)(cost < kLeastCost ? kLeastCost : cost > kMostCost ? kMostCost : cost);
}

static int open_event(struct perf_event_attr attr, int pid, int cpu) {
  attr.size = sizeof attr;
  attr.sample_id_all = attr.use_clockid = 1;
  attr.clockid = CLOCK_MONOTONIC;
  return (int)syscall(SYS_perf_event_open, &attr, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static struct perf_event_attr switch_event(void) {
  return (struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
                                  .config = PERF_COUNT_SW_DUMMY,
                                  .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
                                  .comm = 1,
                                  .task = 1,
                                  .context_switch = 1};
}

static bool refuse(void) {
  const bool is_forbidden = errno == EACCES || errno == EPERM;
  say("--wall: cannot watch the switches of threads: %s%s", strerror(errno),
      is_forbidden ? "; record as root" : "");
  return false;
}

bool can_watch_waits(void) {
  const int fd = open_event(switch_event(), 0, -1);
  return fd >= 0 ? close(fd) == 0 : refuse();
}

// A buffer belongs to an event of the recorder's own, since that of a thread ends with it.
static bool add_ring(int cpu, bool has_stacks) {
  const struct perf_event_attr owner = {
      .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY, .disabled = 1};
  struct Ring ring = {.fd = open_event(owner, 0, cpu), .cpu = cpu, .has_stacks = has_stacks};
  if (ring.fd < 0) return errno == ENODEV;
  const bool takes_all =
      (has_stacks && target.stack_size > 0) || target.buffer_size < kSwitchBufferSize;
  const size_t size = takes_all ? target.buffer_size : kSwitchBufferSize;
  ring.page =
      mmap(NULL, size + (size_t)getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED, ring.fd, 0);
  if (ring.page == MAP_FAILED) return false;
  append(&rings, &ring, sizeof ring);
  return true;
}

// -1 is every thread.
static bool watch(int tid, bool from_exec) {
  FOR_EACH(const struct Ring, ring, rings) {
    struct perf_event_attr attr = ring->has_stacks ? stack_attr : switch_event();
    attr.inherit = tid >= 0;
    attr.disabled = attr.enable_on_exec = from_exec;
    const int fd = open_event(attr, tid, ring->cpu);
    // The thread has ended, or the processor is offline.
    if (fd < 0 && (errno == ESRCH || errno == ENODEV)) continue;
    if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) != 0) return false;
    if (ring->has_stacks) append(&stack_fds, &fd, sizeof fd);
  }
  return true;
}

// A thread that has been reaped has the number -1, and the idle task 0.
static bool is_wanted(struct ThreadId id) {
  return (int32_t)id.tid > 0 && id.pid != recorder && (int)id.pid != target.left_out[0] &&
         (int)id.pid != target.left_out[1];
}

// Kernel threads that sleep all along would bury everything else.
static void take_present_state(struct ThreadId id, const char* stat_path, uint64_t now) {
  char text[512];
  if (!is_wanted(id) || read_small_file(stat_path, text, sizeof text) <= 0) return;
  // "PID (NAME) STATE PARENT GROUP SESSION TERMINAL FOREGROUND FLAGS ..."
  char* rest = strrchr(text, ')');
  if (rest == NULL) return;
  const char state = rest[2];
  for (int field = 0; field < 7; ++field) strsep(&rest, " ");
  if (rest == NULL || (strtoul(rest, NULL, 10) & kKernelThreadFlag) != 0) return;
  if (state != 'Z' && state != 'X') thread_was_there(id, now, state != 'R');
}

// "/proc/PID/task/TID/stat"
static struct ThreadId thread_at(const char* path) {
  char* rest = NULL;
  const uint32_t pid = (uint32_t)strtoul(path + strlen("/proc/"), &rest, 10);
  return (struct ThreadId){pid, (uint32_t)strtoul(rest + strlen("/task/"), NULL, 10)};
}

static bool watch_present_threads(void) {
  char pattern[4096];
  snprintf(pattern, sizeof pattern, "/proc/{%s,}/task/*/stat",
           target.pids != NULL ? target.pids : "[0-9]*");
  if (target.pids == NULL && !watch(-1, false)) return false;
  glob_t found = {0};
  glob(pattern, GLOB_BRACE | GLOB_NOSORT, NULL, &found);
  bool is_fine = true;
  for (size_t i = 0; i < found.gl_pathc && is_fine && target.pids != NULL; ++i) {
    is_fine = watch((int)thread_at(found.gl_pathv[i]).tid, false);
  }
  // All threads count from one time.
  const uint64_t now = monotonic_time();
  for (size_t i = 0; i < found.gl_pathc && is_fine; ++i) {
    take_present_state(thread_at(found.gl_pathv[i]), found.gl_pathv[i], now);
  }
  globfree(&found);
  return is_fine;
}

bool start_watching_waits(const struct WaitTarget* wanted) {
  target = *wanted;
  recorder = (uint32_t)getpid();
  stack_attr = stack_event(target.stack_size);
  // Each thread takes two descriptors for each processor.
  struct rlimit files;
  if (getrlimit(RLIMIT_NOFILE, &files) == 0 &&
      setrlimit(RLIMIT_NOFILE, &(struct rlimit){1 << 20, 1 << 20}) != 0) {
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
  }
  for (int cpu = 0, cpus = (int)sysconf(_SC_NPROCESSORS_CONF); cpu < cpus; ++cpu) {
    if (!add_ring(cpu, true) || !add_ring(cpu, false)) return refuse();
  }
  const bool is_of_command = target.pids == NULL && !target.is_whole_machine;
  if (!(is_of_command ? watch(target.command, true) : watch_present_threads())) return refuse();
  const struct perf_event_attr snapshot_attr = snapshot_event();
  send_data("stack-event", &stack_attr, sizeof stack_attr);
  send_data("snapshot-event", &snapshot_attr, sizeof snapshot_attr);
  return is_watching = true;
}

void add_wait_buffers(struct Buffer* polled) {
  if (!is_watching) return;
  FOR_EACH(const struct Ring, ring, rings) {
    append(polled, &(struct pollfd){ring->fd, POLLIN, 0}, sizeof(struct pollfd));
  }
}

// Records are made of whole words, so none lies across the end of the buffer.
static const void* word_in(const struct Ring* ring, uint64_t offset) {
  return (const char*)ring->page + ring->page->data_offset +
         ((ring->tail + offset) & (ring->page->data_size - 1));
}

static uint64_t number_in(const struct Ring* ring, uint64_t offset) {
  return *(const uint64_t*)word_in(ring, offset);
}

static struct ThreadId thread_in(const struct Ring* ring, uint64_t offset) {
  return *(const struct ThreadId*)word_in(ring, offset);
}

static void find_next_time(struct Ring* ring) {
  ring->next_time = UINT64_MAX;
  if (ring->tail == ring->head) return;
  const struct perf_event_header* header = word_in(ring, 0);
  ring->next_time = number_in(ring, header->type == PERF_RECORD_SAMPLE ? 16 : header->size - 8U);
}

static void take_stack(const struct Ring* ring, size_t size) {
  const uint64_t began = monotonic_time();
  const struct ThreadId id = thread_in(ring, 8);
  if (is_wanted(id) && thread_gave_stack(id, ring->next_time)) {
    static char body[kLargestRecord];
    const char* start = word_in(ring, 8);
    const char* data = (const char*)ring->page + ring->page->data_offset;
    const size_t before_end = (size_t)(data + ring->page->data_size - start);
    const size_t first = size < before_end ? size : before_end;
    memcpy(mempcpy(body, start, first), data, size - first);
    send_stack("stack", id.tid, body, trim_sample(&stack_attr, body, size));
  }
  charge(&for_stacks, monotonic_time() - began);
}

static void take_record(const struct Ring* ring, struct perf_event_header header) {
  if (header.type == PERF_RECORD_SAMPLE) take_stack(ring, header.size - sizeof header);
  if (ring->has_stacks) {
    // The kernel has walked the stack of each sample that then found no room.
    if (header.type == PERF_RECORD_LOST) charge(&for_stacks, number_in(ring, 16) * kLeastCost);
    return;
  }
  if (header.type == PERF_RECORD_LOST) lost += number_in(ring, 16);
  const struct ThreadId id = thread_in(ring, header.size - 16U);
  if (header.type == PERF_RECORD_FORK) {
    // It has the process and its parent, and then the thread and its parent.
    const struct ThreadId child = {thread_in(ring, 8).pid, thread_in(ring, 16).pid};
    if (is_wanted(child)) thread_was_born(child);
  }
  if (header.type == PERF_RECORD_COMM && is_wanted(thread_in(ring, 8))) {
    thread_was_renamed(thread_in(ring, 8), ring->next_time);
  }
  if (!is_wanted(id)) return;
  if (header.type == PERF_RECORD_EXIT) thread_ended(id, ring->next_time);
  if (header.type == PERF_RECORD_COMM && (header.misc & PERF_RECORD_MISC_COMM_EXEC) != 0) {
    // A thread that calls exec takes the number of its process, whose first thread has ended.
    thread_was_born(id);
    thread_came_on(id, ring->next_time);
  }
  if (header.type != PERF_RECORD_SWITCH && header.type != PERF_RECORD_SWITCH_CPU_WIDE) return;
  if ((header.misc & PERF_RECORD_MISC_SWITCH_OUT) != 0) {
    thread_went_off(id, ring->next_time, (header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) != 0);
  } else {
    thread_came_on(id, ring->next_time);
  }
}

static void take_stacks(bool is_wanted_now) {
  if (is_wanted_now == takes_stacks) return;
  takes_stacks = is_wanted_now;
  const uint64_t began = monotonic_time();
  FOR_EACH(const int, fd, stack_fds) {
    ioctl(*fd, takes_stacks ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
  }
  charge(&for_stacks, monotonic_time() - began);
}

// A thread moves between processors, so the buffers are merged by time. What happened to it before
// a record that is older than the horizon has been written by now, on whichever processor.
void take_switches(void) {
  if (!is_watching) return;
  horizon = monotonic_time();
  FOR_EACH(struct Ring, ring, rings) {
    ring->head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
    find_next_time(ring);
  }
  credit_left(&for_stacks);
  for (;;) {
    struct Ring* first = NULL;
    FOR_EACH(struct Ring, ring, rings) {
      if (first == NULL || ring->next_time < first->next_time) first = ring;
    }
    if (first == NULL || first->next_time > horizon) break;
    const struct perf_event_header header = *(const struct perf_event_header*)word_in(first, 0);
    take_record(first, header);
    first->tail += header.size;
    find_next_time(first);
  }
  FOR_EACH(struct Ring, ring, rings) {
    __atomic_store_n(&ring->page->data_tail, ring->tail, __ATOMIC_RELEASE);
  }
  take_stacks(for_stacks.left > (takes_stacks ? 0 : kMillisecond));
}

// Short waits get only what credit the long ones can spare.
void look_at_waiting_threads(void) {
  static struct Buffer sample;
  struct ThreadId id;
  uint64_t since = 0;
  while (is_watching && credit_left(&for_snapshots) > 0) {
    const uint64_t age = (for_snapshots.left > kLargestCredit / 2 ? 2U : 6U) * kMillisecond;
    if (!pick_wait_without_stack(horizon - age, &id, &since)) return;
    const uint64_t began = monotonic_time();
    take_snapshot(id, since, &sample);
    const uint64_t reading = monotonic_time() - began;
    // It is the stack of that wait only if the thread has not run meanwhile.
    take_switches();
    const uint64_t resumed = monotonic_time();
    if (sample.size > 0 && wait_got_stack(id, since)) {
      send_stack("snapshot", id.tid, sample.data, sample.size);
    }
    charge(&for_snapshots, reading + monotonic_time() - resumed);
  }
}

static void send_so_far(bool is_last) {
  if (!is_watching) return;
  take_switches();
  send_stretches(horizon, is_last);
  if (lost > 0) add_note("switches-lost %" PRIx64, lost);
  lost = 0;
}

void send_waits(void) {
  send_so_far(false);
}

void finish_watching_waits(void) {
  send_so_far(true);
  take_stacks(false);
  is_watching = false;
}
