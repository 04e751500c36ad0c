"""A program that times its own waits, and the comparison of a report with those times."""

from support import Word
from workloads import count, folded

# `waits calm|storm SECONDS [TRIPS STEPS]`. On standard error, each line has a function and its
# microseconds in all and off the processor. In a storm two threads hand a byte to and fro. One of
# them does so many steps of work for each round trip, and sleeps after so many trips.
WAITS = r"""
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#define FRAME __attribute__((noipa))
struct Time { const char* name; double wall, wait; long calls; };
static double on(clockid_t clock) {
  struct timespec t;
  clock_gettime(clock, &t);
  return t.tv_sec * 1e6 + t.tv_nsec / 1e3;
}
#define NOW on(CLOCK_MONOTONIC)
#define TIMED(f) do { \
    const double ran = on(CLOCK_THREAD_CPUTIME_ID), began = NOW; \
    f(); \
    const double took = NOW - began; \
    of_##f.wall += took; of_##f.wait += took - (on(CLOCK_THREAD_CPUTIME_ID) - ran); \
    ++of_##f.calls; } while (0)
#define DEFINE(f, ...) struct Time of_##f = {#f}; FRAME void f(void) { __VA_ARGS__; ++sink; }
volatile long sink;
volatile int is_over;
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
int slow[2], there[2], back[2], never[2];
long trips, burst = 1500, steps;
char byte;
DEFINE(compute, for (double end = NOW + 40000; NOW < end;) for (int i = 0; i < 20000; ++i) ++sink)
DEFINE(doze, usleep(70000))
DEFINE(nap, usleep(35000))
DEFINE(hold, usleep(50000))
DEFINE(take_lock, pthread_mutex_lock(&lock))
DEFINE(read_pipe, sink += read(slow[0], &byte, 1))
DEFINE(rest, usleep(200000))
DEFINE(ping, for (int i = 0; i < burst; ++i, ++trips) {
    for (long step = steps; step > 0; --step) ++sink;
    sink += write(there[1], "", 1) + read(back[0], &byte, 1); })
DEFINE(stuck, sink += read(never[0], &byte, 1))
FRAME void* computer(void* p) { while (!is_over) TIMED(compute); return p; }
FRAME void* sleeper(void* p) { while (!is_over) { TIMED(doze); TIMED(nap); } return p; }
FRAME void* holder(void* p) {
  while (!is_over) {
    pthread_mutex_lock(&lock); TIMED(hold); pthread_mutex_unlock(&lock);
    sink += write(slow[1], "", 1); usleep(3000);
  }
  close(slow[1]);
  return p;
}
FRAME void* locker(void* p) {
  while (!is_over) { usleep(5000); TIMED(take_lock); pthread_mutex_unlock(&lock); }
  return p;
}
FRAME void* reader(void* p) { while (!is_over) TIMED(read_pipe); return p; }
FRAME void* pinger(void* p) {
  while (!is_over) { TIMED(ping); TIMED(rest); }
  close(there[1]);
  return p;
}
FRAME void* ponger(void* p) {
  while (read(there[0], &byte, 1) == 1) sink += write(back[1], "", 1);
  return p;
}
FRAME void* forgotten(void* p) { stuck(); return p; }
int main(int argc, char** argv) {
  void* (*calm[])(void*) = {computer, sleeper, holder, locker, reader, NULL};
  void* (*storm[])(void*) = {pinger, ponger, sleeper, NULL};
  void* (**jobs)(void*) = strcmp(argv[1], "calm") == 0 ? calm : storm;
  if (argc > 4) { burst = atol(argv[3]); steps = atol(argv[4]); }
  if (pipe(slow) || pipe(there) || pipe(back) || pipe(never)) return 1;
  pthread_t threads[8];
  pthread_create(&threads[7], NULL, forgotten, NULL);
  for (int i = 0; jobs[i]; ++i) pthread_create(&threads[i], NULL, jobs[i], NULL);
  sleep(atoi(argv[2]));
  is_over = 1;
  for (int i = 0; jobs[i]; ++i) pthread_join(threads[i], NULL);
  const struct Time all[] = {of_compute, of_doze, of_nap, of_hold, of_take_lock, of_read_pipe,
                             of_rest, of_ping};
  for (int i = 0; i < 8; ++i) {
    if (!all[i].calls) continue;
    fprintf(stderr, "truth %s %.0f %.0f\n", all[i].name, all[i].wall, all[i].wait);
  }
  if (trips) fprintf(stderr, "%.0f switches a second\n", 2e6 * trips / of_ping.wall);
  return 0;
}
"""


def errors_of(output: str, recording: Word, *flags: Word,
              has_exact_clocks: bool = False) -> dict[tuple[str, str], float]:
    """By function and view, how far the report is from what the program printed, in percent."""
    truths = [line.split()[1:] for line in output.splitlines() if line.startswith("truth ")]
    errors = {}
    for view in ["wall", "wait"]:
        stacks = folded(recording, "--view", view, *flags)
        for name, whole, off in truths:
            found = count(stacks, lambda stack: name in stack)
            # A thread's own clock runs from when it is woken, which on a busy host is long before
            # it gets a processor. So a function that blocks has waited for at least `off`.
            least = float(whole if view == "wall" else off)
            most = least if has_exact_clocks or name == "compute" else float(whole)
            off_by = found - min(max(found, least), most)
            errors[name, view] = round(100 * off_by / float(whole), 2)
    print(recording, errors)
    return errors
