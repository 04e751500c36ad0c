// The chain of calls that `pack verify --boot` expects back by name. Images keep the probe that
// they were built with, so these names never change.

#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "alarm.h"
#include "guest.h"

#ifdef __clang__
#define FRAME __attribute__((noinline, disable_tail_calls))
#else
#define FRAME __attribute__((noipa))
#endif

static volatile sig_atomic_t time_is_up;
// Counted after each call, so that no call becomes a jump and loses its caller's frame.
static volatile unsigned long returns;

static void on_alarm(int signal_number) {
  time_is_up = signal_number;
}

FRAME static void enter_kernel(void) {
  static char noise[16384];
  // getrandom needs no device, and no kernel option can remove it. 4 is GRND_INSECURE.
  if (syscall(SYS_getrandom, noise, sizeof noise, 4) < 0) syscall(SYS_uname, noise);
  ++returns;
}

// The C library has no frame pointers, which costs a walk along them the two frames above it.
FRAME static void prepare_call(void) {
  enter_kernel();
  ++returns;
}

FRAME static void pack_probe_leaf(void) {
  prepare_call();
  ++returns;
}

FRAME static void pack_probe_middle(void) {
  pack_probe_leaf();
  ++returns;
}

FRAME static void pack_probe_outer(void) {
  while (!time_is_up) pack_probe_middle();
}

int probe_main(void) {
  signal(SIGALRM, on_alarm);
  set_alarm(1);
  pack_probe_outer();
  return returns > 0 ? 0 : 1;
}
