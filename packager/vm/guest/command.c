// Runs the host's commands, and sends what they write as it comes.

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent.h"
#include "alarm.h"

enum {
  kPipes = kReadyFd,
  kStreamPipeSize = 256 * 1024,
  // Tenths of seconds from asking a command to end until it is killed.
  kGrace = 30,
  // The recorder and perf, its child, must live to finish the recording.
  kWorkloadGeneration = 2,
};

// Undoes what protects the agent.
static void become_ordinary(void) {
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, NULL);
  const int score = openat(own_proc, "self/oom_score_adj", O_WRONLY | O_CLOEXEC);
  if (score >= 0) write_fully(score, "0", 1);
}

// An init may ask every process to end when it leaves the initrd, and the boot goes on after that.
static void keep_apart_from_init(void) {
  take_own_mounts();
  sigset_t ends;
  sigemptyset(&ends);
  sigaddset(&ends, SIGTERM);
  sigaddset(&ends, SIGHUP);
  sigprocmask(SIG_BLOCK, &ends, NULL);
}

// `outputs` become its descriptors from 1 on.
static int start(char** argv, int input, const int* outputs, int count, bool is_before_init) {
  const int child = fork();
  if (child != 0) return child;
  become_ordinary();
  if (is_before_init) keep_apart_from_init();
  const int program = fcntl(own_program, F_DUPFD_CLOEXEC, kPipes + 1);
  dup2(input, STDIN_FILENO);
  for (int i = 0; i < count; ++i) dup2(outputs[i], i + 1);
  setenv("PATH", GUEST_PATH, 1);
  if (strcmp(argv[0], GUEST_RECORDER) == 0) {
    make_room_for_kernel_filesystems();
    // Its file may be gone. systemd spares a process with such a name when it leaves the initrd.
    argv[0] = "@" GUEST_RECORDER;
    fexecve(program, argv, environ);
  } else {
    execvp(argv[0], argv);
  }
  const int error = errno;
  dprintf(STDERR_FILENO, "cannot run %s: %s\n", argv[0], strerror(error));
  _exit(error == ENOENT ? 127 : 126);
}

static void begin(struct Command* command) {
  command->has_started = true;
  command->began = tenths_of_seconds();
  send_part(RESULT_STARTED, "", 0);
}

struct Command start_command(const char* pids, bool is_before_init) {
  struct Command command = {0};
  int input[2];
  int outputs[kPipes];
  if (pipe2(input, O_CLOEXEC) != 0) halt();
  close(input[1]);
  for (int i = 0; i < kPipes; ++i) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) halt();
    command.pipes[i] = (struct pollfd){ends[0], POLLIN, 0};
    outputs[i] = ends[1];
  }
  fcntl(outputs[kStreamFd - 1], F_SETPIPE_SZ, kStreamPipeSize);
  char** const argv = orders(ORDER_COMMAND);
  for (char** word = argv; pids != NULL && *word != NULL; ++word) {
    if (strcmp(*word, GUEST_PIDS) == 0) *word = (char*)pids;
  }
  const bool streams = order(ORDER_STREAMS) != NULL;
  command.pid = start(argv, input[0], outputs, streams ? kPipes : STDERR_FILENO, is_before_init);
  if (command.pid < 0) give_up("cannot start the command: %s", strerror(errno));
  free(argv);
  // The time that perf takes to start does not count.
  if (!streams) begin(&command);
  return command;
}

// Returns whether there was any.
static bool send_output(struct Command* command, int wait_ms) {
  static const char* const kNames[] = {RESULT_OUTPUT, RESULT_ERRORS, RESULT_STREAM};
  static char piece[64 * 1024];
  if (poll(command->pipes, kPipes, wait_ms) <= 0) return false;
  for (int i = 0; i < kPipes; ++i) {
    const struct pollfd* source = &command->pipes[i];
    const ssize_t count = source->revents != 0 ? read(source->fd, piece, sizeof piece) : 0;
    if (count <= 0) continue;
    if (i + 1 == kReadyFd) {
      begin(command);
    } else {
      send_part(kNames[i], piece, (size_t)count);
    }
  }
  return true;
}

static bool has_ended(const struct Command* command) {
  siginfo_t ended = {0};
  return waitid(P_PID, (id_t)command->pid, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 ||
         ended.si_pid != 0;
}

void stop_command(struct Command* command) {
  if (command->is_stopped || has_ended(command)) return;
  command->is_stopped = true;
  command->began = tenths_of_seconds();
  send_part(RESULT_STOPPED, "", 0);
  // The recorder then knows that its time is up, and that nothing else in the guest ended it.
  kill(command->pid, order(ORDER_STREAMS) != NULL ? SIGALRM : SIGINT);
}

// Its end is what counts, not that of its output, which a daemon of its own may keep open.
bool attend(struct Command* command) {
  for (const long first = tenths_of_seconds(); tenths_of_seconds() == first;) {
    send_output(command, 100);
  }
  if (has_ended(command)) return false;
  const long limit = 10 * order_number(ORDER_SECONDS);
  const long passed = tenths_of_seconds() - command->began;
  if (command->is_stopped && passed >= kGrace) {
    // perf asks the command to end, and then waits for it without limit.
    kill_descendants(command->pid, order(ORDER_STREAMS) != NULL ? kWorkloadGeneration : 0);
  } else if (command->has_started && ((limit > 0 && passed >= limit) || host_says(kStopCommand))) {
    stop_command(command);
  }
  return true;
}

void finish_command(struct Command* command) {
  // A pipe holds 1 MiB at most. What comes after that is from a daemon.
  enum { kMostPiecesLeft = 16 };
  while (attend(command)) {
  }
  for (int i = 0; i < kMostPiecesLeft && send_output(command, 0); ++i) {
  }
  send_text(RESULT_STATUS, "%d", wait_for(command->pid));
  // Only as process 1: under the image's own init, the other processes are not ours.
  if (getpid() == 1) kill(-1, SIGKILL);
}

static volatile sig_atomic_t time_is_up;

static void end_trial(int signal_number) {
  time_is_up = signal_number;
  // The init is spared.
  kill(-1, SIGKILL);
}

void run_trials(void) {
  signal(SIGALRM, end_trial);
  for (int number = 0;; ++number) {
    char name[64];
    snprintf(name, sizeof name, ORDER_TRIAL "%d", number);
    // The pipe stays open: a tool may take the end of its input for the order to stop.
    int input[2];
    if (order(name) == NULL || pipe2(input, O_CLOEXEC) != 0) return;
    char** const fields = orders(name);
    write_fully(input[1], fields[1], strlen(fields[1]));
    time_is_up = 0;
    set_alarm((unsigned)strtoul(fields[0], NULL, 10));
    snprintf(name, sizeof name, RESULT_TRIAL "%d", number);
    const int log = open(name, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    const int status = wait_for(start(fields + 2, input[0], (int[]){log, log}, 2, false));
    set_alarm(0);
    free(fields);
    send_file(name, open(name, O_RDONLY | O_CLOEXEC));
    snprintf(name, sizeof name, RESULT_TRIAL_STATUS "%d", number);
    if (!time_is_up) send_text(name, "%d", status);
  }
}
