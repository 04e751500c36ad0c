// Follows each thread from switch to switch, and sends how it spent its time.

#include <stdlib.h>

#include "guest.h"
#include "stream.h"
#include "waits.h"

// After those of `StretchState`. A thread that could run at the start was either running or
// preempted, and its first switch says which.
enum { kRunnable = kStretchPreempted + 1, kUnknown, kEnded };
enum { kBuckets = 256, kLongestList = 16384 };
static const uint64_t kSecond = 1000000000;

struct Pool {
  uint64_t start;
  uint64_t end;
  uint64_t length;
  uint32_t count;
};

struct Thread {
  struct Thread* next;
  struct ThreadId id;
  uint16_t state;
  uint64_t since;
  // Of the wait that it is in, or is about to begin; else 0.
  uint64_t stack_time;
  bool was_picked;
  // The wait has been sent as an open one.
  bool was_announced;
  struct Pool pools[kStretchPreempted + 1][kPooledClasses];
};

static struct Thread* buckets[kBuckets];
// Room for the time, and then the stretches that are not yet sent.
static struct Buffer list;
static uint64_t last_sent;

static struct Thread* thread_of(struct ThreadId id) {
  struct Thread** bucket = &buckets[id.tid % kBuckets];
  for (struct Thread* thread = *bucket; thread != NULL; thread = thread->next) {
    if (thread->id.tid == id.tid) return thread;
  }
  struct Buffer memory = {0};
  struct Thread* thread = append(&memory, NULL, sizeof *thread);
  *thread = (struct Thread){.next = *bucket, .id = id, .state = kUnknown};
  return *bucket = thread;
}

static void send_list(void) {
  if (list.size == 0) append(&list, NULL, sizeof last_sent);
  *(uint64_t*)(void*)list.data = last_sent;
  send_data("stretches", list.data, list.size);
  list.size = 0;
}

static void add_stretch(const struct Thread* thread, struct StretchNote stretch) {
  stretch.pid = thread->id.pid;
  stretch.tid = thread->id.tid;
  if (list.size == 0) append(&list, NULL, sizeof last_sent);
  append(&list, &stretch, sizeof stretch);
  if (list.size >= kLongestList) send_list();
}

static void add_wait(const struct Thread* thread, uint64_t length, uint16_t flags) {
  add_stretch(thread, (struct StretchNote){.start = thread->since,
                                           .length = length,
                                           .other_time = thread->stack_time,
                                           .count = 1,
                                           .state = thread->state,
                                           .flags = flags});
}

static void add_pools(struct Thread* thread) {
  for (unsigned state = 0; state <= kStretchPreempted; ++state) {
    for (unsigned i = 0; i < kPooledClasses; ++i) {
      struct Pool* pool = &thread->pools[state][i];
      if (pool->count == 0) continue;
      add_stretch(thread, (struct StretchNote){.start = pool->start,
                                               .length = pool->length,
                                               .other_time = pool->end,
                                               .count = pool->count,
                                               .state = (uint16_t)state,
                                               .flags = kStretchIsPooled});
      *pool = (struct Pool){0};
    }
  }
}

static bool is_waiting(const struct Thread* thread) {
  return thread->state == kStretchBlocked || thread->state == kStretchPreempted;
}

static uint64_t time_in_state(const struct Thread* thread, uint64_t now) {
  return now > thread->since ? now - thread->since : 0;
}

// Counts the time that it has spent in its state.
static void settle(struct Thread* thread, uint64_t now) {
  if (thread->state > kStretchPreempted) return;
  const uint64_t length = time_in_state(thread, now);
  const unsigned kind = is_waiting(thread) ? class_of_wait(length) : 0;
  if (is_waiting(thread) &&
      (kind >= kPooledClasses || thread->stack_time != 0 || thread->was_announced)) {
    add_wait(thread, length, 0);
  } else {
    struct Pool* pool = &thread->pools[thread->state][kind];
    if (pool->count++ == 0) pool->start = thread->since;
    pool->end = thread->since + length;
    pool->length += length;
  }
  thread->since += length;
}

static void enter(struct Thread* thread, unsigned state, uint64_t time) {
  thread->state = (uint16_t)state;
  if (time > thread->since) thread->since = time;
  thread->was_picked = thread->was_announced = false;
  if (!is_waiting(thread)) thread->stack_time = 0;
}

// Where a switch was lost, nobody knows how long that wait was.
static void withdraw_wait(struct Thread* thread) {
  if (is_waiting(thread) && thread->was_announced) add_wait(thread, 0, 0);
  if (is_waiting(thread)) enter(thread, kUnknown, 0);
}

void thread_was_there(struct ThreadId id, uint64_t time, bool is_blocked) {
  enter(thread_of(id), is_blocked ? kStretchBlocked : kRunnable, time);
}

void thread_was_born(struct ThreadId id) {
  struct Thread* thread = thread_of(id);
  if (thread->state != kEnded) return;
  add_pools(thread);
  thread->id = id;
  thread->state = kUnknown;
}

// A pool counts for the name that the thread had at its start.
void thread_was_renamed(struct ThreadId id, uint64_t time) {
  struct Thread* thread = thread_of(id);
  if (thread->state == kStretchRunning) settle(thread, time);
  add_pools(thread);
}

void thread_ended(struct ThreadId id, uint64_t time) {
  struct Thread* thread = thread_of(id);
  if (thread->state == kRunnable) thread->state = kStretchRunning;
  withdraw_wait(thread);
  settle(thread, time);
  enter(thread, kEnded, time);
}

void thread_came_on(struct ThreadId id, uint64_t time) {
  struct Thread* thread = thread_of(id);
  if (thread->state == kEnded || thread->state == kStretchRunning) return;
  if (thread->state == kRunnable) thread->state = kStretchPreempted;
  settle(thread, time);
  enter(thread, kStretchRunning, time);
}

void thread_went_off(struct ThreadId id, uint64_t time, bool is_preempted) {
  struct Thread* thread = thread_of(id);
  if (thread->state == kEnded) return;
  if (thread->state == kRunnable) thread->state = kStretchRunning;
  withdraw_wait(thread);
  settle(thread, time);
  enter(thread, is_preempted ? kStretchPreempted : kStretchBlocked, time);
}

bool thread_gave_stack(struct ThreadId id, uint64_t time) {
  struct Thread* thread = thread_of(id);
  if (thread->state == kEnded) return false;
  withdraw_wait(thread);
  thread->stack_time = time;
  return true;
}

bool pick_wait_without_stack(uint64_t by, struct ThreadId* id, uint64_t* since) {
  struct Thread* oldest = NULL;
  for (size_t i = 0; i < kBuckets; ++i) {
    for (struct Thread* thread = buckets[i]; thread != NULL; thread = thread->next) {
      if (thread->state == kStretchBlocked && thread->stack_time == 0 && !thread->was_picked &&
          thread->since <= by) {
        oldest = thread;
        by = thread->since;
      }
    }
  }
  if (oldest == NULL) return false;
  oldest->was_picked = true;
  *id = oldest->id;
  *since = oldest->since;
  return true;
}

bool wait_got_stack(struct ThreadId id, uint64_t since) {
  struct Thread* thread = thread_of(id);
  if (thread->state != kStretchBlocked || thread->since != since) return false;
  thread->stack_time = since;
  if (thread->was_announced) add_wait(thread, 0, kStretchIsOpen);
  return true;
}

// A long wait is announced, so that it counts even if the guest dies before its end.
static void add_time_so_far(struct Thread* thread, uint64_t now, bool is_last) {
  const uint64_t length = time_in_state(thread, now);
  if (thread->state == kRunnable && is_last) thread->state = kStretchRunning;
  if (thread->state == kStretchRunning) settle(thread, now);
  if (is_waiting(thread) && !thread->was_announced &&
      (is_last || class_of_wait(length) >= kPooledClasses)) {
    add_wait(thread, length, kStretchIsOpen);
    thread->was_announced = true;
  }
  add_pools(thread);
}

void send_stretches(uint64_t now, bool is_last) {
  for (size_t i = 0; i < kBuckets; ++i) {
    for (struct Thread** link = &buckets[i]; *link != NULL;) {
      struct Thread* thread = *link;
      add_time_so_far(thread, now, is_last);
      // A thread still switches a few times after the kernel has reported its end.
      if (thread->state == kEnded && time_in_state(thread, now) > 5 * kSecond) {
        *link = thread->next;
        free(thread);
      } else {
        link = &thread->next;
      }
    }
  }
  last_sent = now;
  send_list();
}
