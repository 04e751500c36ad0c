// Process 1 becomes the image's own init, and an agent beside it does the host's work.

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent.h"

// These count looks at the guest, of which there are ten a second.
enum {
  kWindow = 15,
  kMostBusyInWindow = 2,
  kWithoutNewProcess = 50,
  kMostForProcess = 300,
  // An init may say that it is ready, and die in its next breath.
  kToOutlive = 10,
};

// The recording of the boot, while it runs.
static struct Command* early_command;

// switch_root moves process 1 alone.
static void enter_final_root(void) {
  const int root = openat(own_proc, "1/root", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (root < 0) return;
  const int mounts = openat(own_proc, "1/ns/mnt", O_RDONLY | O_CLOEXEC);
  if (mounts >= 0) {
    setns(mounts, CLONE_NEWNS);
    close(mounts);
  }
  if (fchdir(root) != 0 || chroot(".") != 0) {
    give_up("cannot enter the root of the image's init: %s", strerror(errno));
  }
  close(root);
}

static void pause_briefly(void) {
  // The host no longer waits for the guest to come up.
  if (early_command != NULL && host_says(kStopCommand)) {
    finish_command(early_command);
    enter_final_root();
    finish();
  }
  if (early_command == NULL || !attend(early_command)) usleep(100000);
}

struct Activity {
  bool is_busy;
  long processes_started;
};

static struct Activity look_at_activity(void) {
  // The line on interrupts, which comes before these, can be long.
  static char text[64 * 1024];
  static const char* const kLabels[] = {"\nprocesses ", "\nprocs_running ", "\nprocs_blocked "};
  long numbers[3] = {0};
  if (read_at(own_proc, "stat", text, sizeof text) <= 0) return (struct Activity){true, 0};
  for (int i = 0; i < 3; ++i) {
    const char* line = strstr(text, kLabels[i]);
    if (line != NULL) numbers[i] = strtol(line + strlen(kLabels[i]), NULL, 10);
  }
  // The agent itself is running.
  return (struct Activity){numbers[1] > 1 || numbers[2] > 0, numbers[0]};
}

// A guest has settled when it has been idle for a while, or busy with the same processes. Returns
// false if it does not.
static bool wait_until_settled(void) {
  const long end = tenths_of_seconds() + 10 * order_number(ORDER_PATIENCE);
  unsigned busy_looks = ~0U;
  long processes_started = -1;
  for (int steady_looks = 0; tenths_of_seconds() < end; pause_briefly()) {
    const struct Activity now = look_at_activity();
    busy_looks = (busy_looks << 1 | now.is_busy) & ((1U << kWindow) - 1);
    steady_looks = now.processes_started == processes_started ? steady_looks + 1 : 0;
    processes_started = now.processes_started;
    if (__builtin_popcount(busy_looks) <= kMostBusyInWindow || steady_looks >= kWithoutNewProcess) {
      return true;
    }
  }
  return false;
}

static void wait_until_up(void) {
  const bool host_decides = order(ORDER_READY) != NULL;
  while (host_decides && !host_says(kConsoleIsReady)) pause_briefly();
  send_text(RESULT_UP, "%s", host_decides || wait_until_settled() ? "" : "busy");
}

static const char* wait_for_process(const char* name) {
  static struct Buffer pids;
  const long patience = 10 * order_number(ORDER_PATIENCE);
  const long end = tenths_of_seconds() + (patience < kMostForProcess ? patience : kMostForProcess);
  while (!find_processes(name, &pids)) {
    if (tenths_of_seconds() >= end) {
      give_up("no process in the guest is named `%s`\n  these are running: %s", name,
              names_of_processes());
    }
    usleep(500000);
  }
  return pids.data;
}

// An init signals every process when it changes root or shuts down. systemd spares those whose name
// starts with @.
static void protect_agent(void) {
  setsid();
  prctl(PR_SET_NAME, "pack-agent");
  program_invocation_name[0] = '@';
  sigset_t signals;
  sigfillset(&signals);
  sigprocmask(SIG_SETMASK, &signals, NULL);
  const int score = openat(own_proc, "self/oom_score_adj", O_WRONLY | O_CLOEXEC);
  if (score >= 0) write_fully(score, "-1000", 5);
  // The console is init's.
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) dup2(own_program, fd);
}

// The root that init moves to may have no perf. A process is named after the path that started it,
// so the open file gets a link with the right name.
static void keep_perf(void) {
  const int perf = own_scratch >= 0 ? open(perf_path(), O_RDONLY | O_CLOEXEC) : -1;
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), perf);
  if (perf < 0 || symlinkat(path, own_scratch, "perf") != 0) return;
  snprintf(path, sizeof path, "/proc/%d/fd/%d/perf", getpid(), own_scratch);
  setenv(SPARE_PERF_VARIABLE, path, 1);
}

// `go` lets process 1 go on. `failure` ends when that has started the init, or says why it cannot.
static _Noreturn void run_agent(int go, int failure) {
  protect_agent();
  keep_perf();
  struct Command command;
  if (order(ORDER_FROM_BOOT) != NULL) {
    command = start_command(NULL, true);
    early_command = &command;
    while (!command.has_started && attend(&command)) {
    }
    if (!command.has_started) {
      finish_command(&command);
      finish();
    }
  }
  send_part(RESULT_INIT_IS_NEXT, "", 0);
  while (!host_says(kInitMayStart)) usleep(2000);
  close(go);
  char why[1024] = "";
  if (read(failure, why, sizeof why - 1) > 0) give_up("%s", why);

  wait_until_up();
  if (early_command != NULL && order_number(ORDER_SECONDS) == 0) stop_command(early_command);
  enter_final_root();
  load_modules(ORDER_LATE_MODULES);
  if (order(ORDER_STAY) != NULL) {
    // The host reads the channel until the guest ends, so its pages must not be freed.
    for (;;) pause();
  }
  const char* pids = order(ORDER_ATTACH) != NULL ? wait_for_process(order(ORDER_ATTACH)) : NULL;
  if (order(ORDER_COMMAND) != NULL) {
    if (early_command == NULL) command = start_command(pids, false);
    finish_command(&command);
    if (pids != NULL && !command.is_stopped && !any_is_running(pids))
      send_part(RESULT_DETACHED, "", 0);
  } else {
    for (int look = 0; look < kToOutlive; ++look) pause_briefly();
  }
  enter_final_root();
  finish();
}

static void remove_own_folder(void) {
  struct dirent** names = NULL;
  const int count = scandirat(own_folder, ".", &names, NULL, NULL);
  for (int i = 0; i < count; free(names[i++])) {
    const char* name = names[i]->d_name;
    if (unlinkat(own_folder, name, 0) != 0) unlinkat(own_folder, name, AT_REMOVEDIR);
  }
  free(names);
  rmdir(GUEST_HOME);
}

static const char* why_not_started(const char* path, int error) {
  if (error == ENOENT && access(path, F_OK) == 0) return "its interpreter is missing";
  return error == ENOEXEC ? "this kernel does not know its format" : strerror(error);
}

_Noreturn void start_own_init(char** argv) {
  if (order(ORDER_MOUNT_DEV) != NULL) mount("devtmpfs", "/dev", "devtmpfs", 0, NULL);
  remove_own_folder();
  int go[2];
  int failure[2];
  if (pipe2(go, O_CLOEXEC) != 0 || pipe2(failure, O_CLOEXEC) != 0) halt();
  // As fork, but with no signal at its end. An init that waits for all its children does not see
  // such a one.
  const long agent = syscall(SYS_clone, 0, 0, 0, 0, 0);
  if (agent < 0) give_up("cannot start pack's agent: %s", strerror(errno));
  close(agent == 0 ? failure[1] : go[1]);
  if (agent == 0) run_agent(go[1], failure[0]);

  char nothing = 0;
  if (read(go[0], &nothing, 1) != 0) halt();
  // The other arguments and the environment are what the kernel made of its command line.
  argv[0] = (char*)order(ORDER_INIT);
  execv(argv[0], argv);
  dprintf(failure[1], "the kernel cannot start %s: %s\n  `pack verify` checks the image's init",
          argv[0], why_not_started(argv[0], errno));
  for (;;) pause();
}
