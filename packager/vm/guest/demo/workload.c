// Something to profile: main calls three functions deep, and the innermost ones either compute or
// spend their time in the kernel. Runs for the given number of seconds, or two.

#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "../alarm.h"

// Keeps each function a frame of its own, under its own name.
#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif

static volatile sig_atomic_t time_is_up;
static unsigned char block[64 * 1024];

static void on_alarm(int signal_number) {
  time_is_up = signal_number;
}

FRAME static void read_block(int source) {
  if (read(source, block, sizeof block) < 0) abort();
}

FRAME static uint32_t checksum_block(void) {
  uint32_t sum = 0;
  for (size_t i = 0; i < sizeof block; i += 8) sum = (sum ^ block[i]) * 16777619U;
  return sum;
}

FRAME static uint32_t handle_request(int source) {
  read_block(source);
  return checksum_block();
}

FRAME static unsigned long serve(int source) {
  unsigned long requests = 0;
  for (; !time_is_up; ++requests) block[0] = (unsigned char)handle_request(source);
  return requests;
}

int main(int argc, char** argv) {
  const unsigned long seconds = argc > 1 ? strtoul(argv[1], NULL, 10) : 2;
  const int source = open("/dev/urandom", O_RDONLY | O_CLOEXEC);
  if (source < 0 || seconds == 0) {
    fputs("usage: workload [SECONDS]; it needs /dev/urandom\n", stderr);
    return 2;
  }
  signal(SIGALRM, on_alarm);
  set_alarm((unsigned)seconds);
  printf("served %lu requests\n", serve(source));
  return 0;
}
