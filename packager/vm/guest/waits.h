// `pack-record --wall`: where each thread waits, and for how long.
//
// The kernel reports every switch of a thread in a few bytes, so the lengths are always exact. A
// stack costs a hundred times as much. So stacks come from an event of their own, which is turned
// off whenever they have used up their share of a processor. A short wait that has no stack is only
// added to a sum. A longer one gets its stack from /proc while it lasts.
//
// perf cannot do this. It has one buffer for both, in which stacks would crowd out the switches,
// and its frequency counts waits, so it would miss the few long ones among many short.
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct Buffer;

// wait_events.c
struct WaitTarget {
  // With neither of these, it is `command` from its next exec on.
  const char* pids;
  bool is_whole_machine;
  int command;
  // The recorder's helpers, whose waits nobody asked about.
  int left_out[2];
  // 0 follows frame pointers.
  uint32_t stack_size;
  // The most that one buffer may take.
  size_t buffer_size;
};
// False, after saying why, if the kernel will not tell of waits.
bool can_watch_waits(void);
bool start_watching_waits(const struct WaitTarget* target);
// These do nothing unless waits are being watched.
// Adds a `struct pollfd` for each buffer.
void add_wait_buffers(struct Buffer* polled);
void take_switches(void);
void look_at_waiting_threads(void);
void send_waits(void);
void finish_watching_waits(void);

// wait_threads.c. What happens to one thread must come in the order of time.
struct ThreadId {
  uint32_t pid;
  uint32_t tid;
};
void thread_was_there(struct ThreadId id, uint64_t time, bool is_blocked);
void thread_was_born(struct ThreadId id);
void thread_was_renamed(struct ThreadId id, uint64_t time);
void thread_ended(struct ThreadId id, uint64_t time);
void thread_came_on(struct ThreadId id, uint64_t time);
void thread_went_off(struct ThreadId id, uint64_t time, bool is_preempted);
// It is about to go off. False if its stack is of no use.
bool thread_gave_stack(struct ThreadId id, uint64_t time);
// Finds the blocked thread that has waited longest with no stack, since `by` or earlier. It gives
// no wait twice.
bool pick_wait_without_stack(uint64_t by, struct ThreadId* id, uint64_t* since);
// False if that wait is over.
bool wait_got_stack(struct ThreadId id, uint64_t since);
void send_stretches(uint64_t now, bool is_last);

// wait_snapshot.c
struct perf_event_attr stack_event(uint32_t stack_size);
struct perf_event_attr snapshot_event(void);
// Makes a sample of that event from a blocked thread. It stays empty if that cannot be done.
void take_snapshot(struct ThreadId id, uint64_t time, struct Buffer* sample);
