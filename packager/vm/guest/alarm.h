// alarm(), for kernels without CONFIG_POSIX_TIMERS too. There it does nothing, and cannot say so.
#pragma once

#include <signal.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

// Has SIGALRM sent to this process. As with alarm(), 0 seconds cancels that.
static inline void set_alarm(unsigned seconds) {
  static int sleeper;
  if (sleeper > 0) {
    kill(sleeper, SIGKILL);
    waitpid(sleeper, NULL, 0);
    sleeper = 0;
  }
  if (seconds == 0) {
    alarm(0);
    return;
  }
  const struct itimerval timer = {.it_value = {.tv_sec = seconds}};
  if (setitimer(ITIMER_REAL, &timer, NULL) == 0) return;
  const int parent = getpid();
  sleeper = fork();
  if (sleeper != 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  signal(SIGINT, SIG_IGN);
  sleep(seconds);
  kill(parent, SIGALRM);
  _exit(0);
}
