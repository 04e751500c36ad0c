// What the stack of a wait holds, and how to read it from a thread that waits already. /proc gives
// only two registers, but unlike ptrace it does not wake the thread.

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "guest.h"
#include "waits.h"

// perf's numbers for the registers.
#if defined(__x86_64__)
static const uint64_t kAllRegisters = 0xff0fff, kLinkRegister = 0;
enum { kStackPointer = 7, kProgramCounter = 8 };
#elif defined(__aarch64__)
static const uint64_t kAllRegisters = 0x1ffffffff, kLinkRegister = 1 << 30;
enum { kStackPointer = 31, kProgramCounter = 32 };
#else
static const uint64_t kAllRegisters = 0xffffffff, kLinkRegister = 0;
enum { kStackPointer = 2, kProgramCounter = 0 };
#endif

// With the other fields, this still fits into a note.
enum { kLargestCopy = 60 << 10 };

struct perf_event_attr stack_event(uint32_t stack_size) {
  struct perf_event_attr attr = {
      .type = PERF_TYPE_SOFTWARE,
      .size = sizeof attr,
      .config = PERF_COUNT_SW_CONTEXT_SWITCHES,
      .sample_period = 1,
      .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN,
      .sample_id_all = 1,
      .use_clockid = 1,
      .clockid = CLOCK_MONOTONIC,
      .exclude_callchain_user = stack_size > 0,
      .sample_regs_user = stack_size > 0 ? kAllRegisters : kLinkRegister,
      .sample_stack_user = (stack_size < kLargestCopy ? stack_size + 7 : kLargestCopy) / 8 * 8};
  if (attr.sample_regs_user != 0) attr.sample_type |= PERF_SAMPLE_REGS_USER;
  if (stack_size > 0) attr.sample_type |= PERF_SAMPLE_STACK_USER;
  return attr;
}

struct perf_event_attr snapshot_event(void) {
  struct perf_event_attr attr = stack_event(kLargestCopy);
  attr.sample_regs_user = 1ULL << kStackPointer | 1ULL << kProgramCounter;
  return attr;
}

static uint64_t take_last_number(char* text) {
  char* blank = strrchr(text, ' ');
  if (blank == NULL) return 0;
  *blank = '\0';
  return strtoull(blank + 1, NULL, 16);
}

// Opening a file of /proc takes longer than reading it, so this is kept for the next wait.
struct OpenThread {
  uint32_t tid;
  int syscall;
  int memory;
  // The mapping that held its stack the last time.
  uint64_t start;
  uint64_t end;
};

static int open_file_of(struct ThreadId id, const char* name) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%u/task/%u/%s", id.pid, id.tid, name);
  return open(path, O_RDONLY | O_CLOEXEC);
}

static void reopen(struct OpenThread* thread, struct ThreadId id) {
  if (thread->tid != 0) {
    close(thread->syscall);
    close(thread->memory);
  }
  *thread = (struct OpenThread){
      .tid = id.tid, .syscall = open_file_of(id, "syscall"), .memory = open_file_of(id, "mem")};
}

static void find_mapping(struct OpenThread* thread, struct ThreadId id, uint64_t sp) {
  thread->start = thread->end = 0;
  FILE* maps = fdopen(open_file_of(id, "maps"), "r");
  if (maps == NULL) return;
  char line[PATH_MAX + 128];
  while (thread->end <= sp && fgets(line, sizeof line, maps) != NULL) {
    char* rest = NULL;
    thread->start = strtoull(line, &rest, 16);
    thread->end = strtoull(rest + 1, NULL, 16);
  }
  fclose(maps);
}

// Returns how much it has read of the stack: 0 if the thread shows none, and -1 if its files are
// stale, as after an exec.
static ssize_t read_stack(struct OpenThread* thread, struct ThreadId id, uint64_t* pc, uint64_t* sp,
                          char stack[kLargestCopy]) {
  // "202 0x4c62f0 0x80 0x2 0x0 0x0 0x0 0x7ffd1c0e8a08 0x41d2c3", or "running"
  char text[256] = {0};
  if (thread->tid != id.tid || pread(thread->syscall, text, sizeof text - 1, 0) <= 0) return -1;
  *pc = take_last_number(text);
  *sp = take_last_number(text);
  if (*pc == 0) return 0;
  // /proc would read on through a guard page, into whatever comes next.
  if (*sp < thread->start || *sp >= thread->end) find_mapping(thread, id, *sp);
  if (*sp < thread->start || *sp >= thread->end) return 0;
  const size_t size = thread->end - *sp < kLargestCopy ? thread->end - *sp : kLargestCopy;
  const ssize_t count = pread(thread->memory, stack, size, (off_t)*sp);
  return count > 0 ? count : -1;
}

void take_snapshot(struct ThreadId id, uint64_t time, struct Buffer* sample) {
  static struct OpenThread threads[64];
  static char stack[kLargestCopy];
  struct OpenThread* thread = &threads[id.tid % 64];
  uint64_t pc = 0;
  uint64_t sp = 0;
  ssize_t count = read_stack(thread, id, &pc, &sp, stack);
  if (count < 0) {
    reopen(thread, id);
    count = read_stack(thread, id, &pc, &sp, stack);
  }
  sample->size = 0;
  if (count <= 0) return;

  const uint64_t used = (uint64_t)count / 8 * 8;
  const uint64_t room = used < sizeof stack ? used + 8 : used;
  const uint64_t fields[] = {(uint64_t)id.tid << 32 | id.pid,
                             time,
                             0,
                             sp >> 32 != 0 ? PERF_SAMPLE_REGS_ABI_64 : PERF_SAMPLE_REGS_ABI_32,
                             kStackPointer < kProgramCounter ? sp : pc,
                             kStackPointer < kProgramCounter ? pc : sp,
                             room};
  append(sample, fields, sizeof fields);
  memcpy(append(sample, NULL, room), stack, used);
  append(sample, &used, sizeof used);
}
