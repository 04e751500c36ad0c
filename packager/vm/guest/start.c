#include "start.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "guest.h"

// A small kernel has no sockets, so the answer takes a pipe of its own.
static int answers[2] = {-1, -1};

bool prepare_start(struct Start* start, bool keeps_output, int unwanted) {
  if (access("/proc/self/exe", F_OK) != 0) {
    say("this needs /proc: the root must have that folder, and the kernel CONFIG_PROC_FS");
    return false;
  }
  int reports[2];
  if (pipe(reports) != 0 || pipe(answers) != 0) {
    say("cannot make a pipe: %s", strerror(errno));
    return false;
  }
  fcntl(reports[0], F_SETFD, FD_CLOEXEC);
  fcntl(answers[1], F_SETFD, FD_CLOEXEC);
  start->channel = reports[0];
  start->far_end = reports[1];
  start->saved_output = keeps_output ? fcntl(STDOUT_FILENO, F_DUPFD, 3) : -1;
  // This works even if the recorder's file has been deleted.
  snprintf(start->program, sizeof start->program, "/proc/%d/exe", getpid());
  snprintf(start->descriptors, sizeof start->descriptors, "%d %d %d %d", reports[1], answers[0],
           start->saved_output, unwanted);
  return true;
}

void close_far_end(const struct Start* start) {
  close(start->far_end);
  close(start->saved_output);
}

int read_start(const struct Start* start) {
  int pid = 0;
  while (read(start->channel, &pid, sizeof pid) < 0 && errno == EINTR) {
  }
  return pid;
}

void answer_start(struct Start* start, bool may_run) {
  if (may_run) write_fully(answers[1], "", 1);
  close(answers[0]);
  close(answers[1]);
  close(start->channel);
  start->channel = -1;
}

static void end_quietly(int signal_number) {
  (void)signal_number;
  _exit(0);
}

// Stands in for a command until perf, the parent, ends it. An init may signal every process.
static _Noreturn void wait_for_perf(void) {
  sigset_t end;
  sigemptyset(&end);
  sigaddset(&end, SIGTERM);
  sigprocmask(SIG_BLOCK, &end, NULL);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  siginfo_t sent = {0};
  while (sigwaitinfo(&end, &sent) < 0 || sent.si_pid != getppid()) {
  }
  _exit(0);
}

int report_start_main(const char* descriptors, char** command) {
  char* rest = NULL;
  const int report = (int)strtol(descriptors, &rest, 10);
  const int answer = (int)strtol(rest, &rest, 10);
  const int output = (int)strtol(rest, &rest, 10);
  const int unwanted = (int)strtol(rest, NULL, 10);
  signal(SIGTERM, end_quietly);
  prctl(PR_SET_NAME, "pack-record");
  // When it changes the root, systemd spares a process whose name starts like this.
  program_invocation_name[0] = '@';
  const int pid = getpid();
  char byte = 0;
  if (!write_fully(report, &pid, sizeof pid) || read(answer, &byte, 1) != 1) return 2;
  if (output >= 0) dup2(output, STDOUT_FILENO);
  const int spent[] = {report, answer, output, unwanted};
  for (size_t i = 0; i < sizeof spent / sizeof *spent; ++i) close(spent[i]);
  if (command[0] == NULL) wait_for_perf();
  execvp(command[0], command);
  say("cannot run %s: %s", command[0], strerror(errno));
  return 127;
}
