// Runs `perf record` with the settings that give named stacks in a small guest.

#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "alarm.h"
#include "evidence.h"
#include "guest.h"
#include "perf_command.h"
#include "start.h"
#include "stream.h"
#include "waits.h"

// In nanoseconds.
enum {
  kShortestPause = 10000000,
  kLongestPause = 100000000,
  kUpdatePause = 250000000,
  kPatience = 1000000000
};

static volatile sig_atomic_t perf_pid;
static volatile sig_atomic_t was_stopped;
// A perf that follows a command samples on while it waits for that to end, and counts it all as
// lost. So it is first told to disable its events, through this pipe.
static volatile sig_atomic_t way_to_disable = -1;

static void stop_perf(int signal_number) {
  const bool is_first = was_stopped == 0;
  was_stopped = signal_number;
  if (perf_pid <= 0) return;
  if (!is_first || way_to_disable < 0 || write(way_to_disable, "disable\n", 8) != 8)
    kill(perf_pid, SIGINT);
}

// What the recorder has of a running perf.
struct Session {
  struct Options options;
  struct Start start;
  // The ends of perf's output and of its control pipe. Each is -1 if there is none.
  int from_perf[2];
  int to_perf[2];
  // 0 until it has reported its start.
  int command_pid;
  bool has_command;
  bool has_failed;
};

// perf empties a buffer only when it is half full, which takes minutes if little runs. A ping wakes
// it. Those came with the same release as build ids in mappings.
static bool prepare_pipes(struct Session* session, bool follows_command) {
  const struct Options* options = &session->options;
  const bool is_controlled = (options->is_stream || (follows_command && options->duration > 0)) &&
                             perf_mentions("buildid-mmap") && !WAS_GIVEN("--control");
  if ((options->is_stream && pipe2(session->from_perf, O_CLOEXEC) != 0) ||
      (is_controlled && pipe2(session->to_perf, O_NONBLOCK) != 0)) {
    say("cannot make a pipe: %s", strerror(errno));
    return false;
  }
  if (options->is_stream) {
    fcntl(session->from_perf[0], F_SETFL, O_NONBLOCK);
    fcntl(session->from_perf[0], F_SETPIPE_SZ, 256 << 10);
  }
  if (!is_controlled) return true;
  if (follows_command) way_to_disable = session->to_perf[1];
  fcntl(session->to_perf[1], F_SETFD, FD_CLOEXEC);
  static char control[32];
  snprintf(control, sizeof control, "--control=fd:%d", session->to_perf[0]);
  add(control);
  return true;
}

static bool add_command(struct Session* session, char** command) {
  const struct Options* options = &session->options;
  session->has_command = command[0] != NULL;
  const bool reports_start = options->duration > 0 || options->has_waits ||
                             options->ready_fd >= 0 || (options->is_stream && session->has_command);
  if (reports_start || session->has_command) add("--");
  if (reports_start) {
    const bool shares_output = strcmp(options->output, "-") == 0 ||
                               strcmp(options->output, "/dev/fd/1") == 0 ||
                               strcmp(options->output, "/dev/stdout") == 0;
    if (!prepare_start(&session->start, options->is_stream && !shares_output,
                       session->to_perf[0])) {
      return false;
    }
    add(session->start.program);
    add("--report-start");
    add(session->start.descriptors);
  }
  for (; *command != NULL; ++command) add(*command);
  return true;
}

// With only a fair share of a busy guest's processor, perf cannot keep up, and samples are lost.
// The command that it forks gets the usual priority back, so this is not for one that is to have
// another.
static void favour_perf(void) {
  if (getpriority(PRIO_PROCESS, 0) == 0 && sched_getscheduler(0) == SCHED_OTHER &&
      sched_setscheduler(0, SCHED_OTHER | SCHED_RESET_ON_FORK, &(struct sched_param){0}) == 0) {
    setpriority(PRIO_PROCESS, 0, PRIO_MIN);
  }
}

static void start_perf(const struct Session* session) {
  setenv("PATH", "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin", 0);
  perf_pid = fork();
  if (perf_pid == 0) {
    if (session->options.is_stream) dup2(session->from_perf[1], STDOUT_FILENO);
    favour_perf();
    execv(perf_path(), perf_command());
    say("cannot run %s: %s", perf_path(), strerror(errno));
    _exit(127);
  }
  if (was_stopped) stop_perf(was_stopped);
  close(session->from_perf[1]);
  if (session->start.channel >= 0) close_far_end(&session->start);
}

static bool start_waits(const struct Session* session) {
  const struct Options* options = &session->options;
  while (!stream_has_begun() && relay_from(session->from_perf[0])) {
  }
  const uint32_t stack_size = stack_size_of(options->call_graph);
  const struct WaitTarget target = {
      .pids = options->pids,
      .is_whole_machine = options->is_whole_machine,
      .command = session->command_pid,
      .left_out = {perf_pid, session->has_command ? perf_pid : session->command_pid},
      .stack_size = stack_size,
      .buffer_size = options->buffer_size};
  return start_watching_waits(&target);
}

static void take_start(struct Session* session) {
  const struct Options* options = &session->options;
  session->command_pid = read_start(&session->start);
  const bool has_started = session->command_pid > 0;
  if (has_started && options->is_whole_machine) take_running_process(perf_pid);
  session->has_failed = has_started && options->has_waits && !start_waits(session);
  const bool may_run = has_started && !session->has_failed;
  if (may_run && options->ready_fd >= 0) write_fully(options->ready_fd, "\n", 1);
  close(options->ready_fd);
  answer_start(&session->start, may_run);
  if (may_run) set_alarm(options->duration);
}

static bool command_is_gone(const struct Session* session) {
  return session->command_pid > 0 && kill(session->command_pid, 0) != 0 && errno == ESRCH;
}

static void send_notes(void) {
  add_notes_to_stream(!WAS_GIVEN("--buildid-mmap"));
}

// Whatever has been sent must be a recording that can be named, since the guest may die.
static void bring_stream_up_to_date(const struct Session* session) {
  if (session->to_perf[1] >= 0) write_fully(session->to_perf[1], "ping\n", 5);
  set_urgent(false);
  note_some_files();
  look_at_processors();
  set_urgent(true);
  send_waits();
  send_notes();
  flush_stream();
}

static void wait_for_work(struct Session* session, uint64_t until) {
  static struct Buffer polled;
  polled.size = 0;
  const struct pollfd own[] = {{session->from_perf[0], POLLIN, 0},
                               {session->start.channel, POLLIN, 0}};
  append(&polled, own, sizeof own);
  add_wait_buffers(&polled);
  struct pollfd* all = (void*)polled.data;
  const uint64_t now = monotonic_time();
  poll(all, polled.size / sizeof *all, until > now ? (int)((until - now) / 1000000) + 1 : 0);
  take_switches();
  if (all[0].revents != 0 && !relay_from(all[0].fd) && (all[0].revents & POLLHUP) != 0) {
    close(session->from_perf[0]);
    session->from_perf[0] = -1;
  }
  if (all[1].revents != 0) take_start(session);
}

// Returns how long to pause, so that looking takes at most a fiftieth of a processor.
static uint64_t look_around(void) {
  look_at_files();
  const uint64_t pause = 50 * look_at_modules();
  if (stream_has_begun()) send_notes();
  return pause < kShortestPause ? kShortestPause : pause > kLongestPause ? kLongestPause : pause;
}

static void stop_perf_once_disabled(struct Session* session) {
  const uint64_t end = monotonic_time() + kPatience;
  for (int unread = 0;
       ioctl(way_to_disable, FIONREAD, &unread) == 0 && unread > 0 && monotonic_time() < end;) {
    wait_for_work(session, monotonic_time() + kShortestPause);
  }
  way_to_disable = -1;
  kill(perf_pid, SIGINT);
}

// Returns perf's status.
static int keep_watch(struct Session* session) {
  const bool has_waits = session->options.has_waits;
  set_urgent(true);
  int result = 0;
  uint64_t next_look = 0;
  uint64_t next_update = 0;
  for (uint64_t next_tick = 0; (result = status_if_ended(perf_pid)) < 0;) {
    wait_for_work(session, next_tick);
    if (stream_has_failed() && !was_stopped) stop_perf(SIGPIPE);
    if (was_stopped) finish_watching_waits();
    if (was_stopped && way_to_disable >= 0) stop_perf_once_disabled(session);
    const uint64_t now = monotonic_time();
    if (now < next_tick) continue;
    if (has_waits && command_is_gone(session)) finish_watching_waits();
    look_at_waiting_threads();
    if (now >= next_look) next_look = now + look_around();
    if (now >= next_update && stream_has_begun()) {
      bring_stream_up_to_date(session);
      next_update = now + kUpdatePause;
    }
    next_tick = has_waits ? now + kShortestPause : next_look;
  }
  finish_watching_waits();
  set_urgent(false);
  look_at_modules();
  look_at_processors();
  finish_watching_files();
  return result;
}

static void finish_stream(const struct Session* session, int result) {
  while (relay_from(session->from_perf[0])) {
  }
  if (!stream_has_begun()) return;
  send_notes();
  // As text it would take minutes on a console.
  if (!session->options.is_text && !session->options.leaves_out_kallsyms) add_kallsyms_to_stream();
  // perf also ends by the signal that ended its command.
  const bool has_crashed = result == 128 + SIGKILL || result == 128 + SIGSEGV ||
                           result == 128 + SIGABRT || result == 128 + SIGBUS;
  if (!has_crashed || command_is_gone(session)) add_note("end");
  send_notes();
  flush_stream();
}

// `before` is what lay at that path. A perf that refuses its arguments leaves it there.
static void finish_file(const struct Options* options, const struct stat* before) {
  struct stat now;
  if (stat(options->output, &now) != 0) return;
  if (now.st_ino == before->st_ino && !memcmp(&now.st_mtim, &before->st_mtim, sizeof now.st_mtim))
    return;
  add_notes_to_file(options->output);
  save_beside(options->output, "kallsyms");
  save_beside(options->output, "modules");
}

static bool can_record(const struct Options* options) {
  const char* clash = NULL;
  if (options->is_text && WAS_GIVEN("-z", "--compression")) {
    clash = "--text compresses in its own way; leave out perf's -z";
  } else if (options->has_waits && WAS_GIVEN("-k", "--clockid")) {
    clash = "--wall needs the monotonic clock; leave out perf's --clockid";
  } else if (options->has_waits &&
             (WAS_GIVEN("-C", "--cpu", "-t", "--tid", "-u", "--uid", "-G", "--cgroup", "--pid",
                        "--all-cpus", "-D", "--delay", "-i", "--no-inherit") ||
              (WAS_GIVEN("-a") && !options->is_whole_machine) ||
              (WAS_GIVEN("-p") && options->pids == NULL))) {
    clash = "--wall follows a command, -a or -p; do not choose what to record with -X";
  } else if (access(perf_path(), X_OK) != 0) {
    clash = "there is no /usr/bin/perf; build the image with --with-perf-tools";
  } else if (options->ready_fd >= 0 && fcntl(options->ready_fd, F_SETFD, FD_CLOEXEC) != 0) {
    clash = "--ready-fd: that descriptor is not open";
  }
  if (clash != NULL) say("%s", clash);
  return clash == NULL && (!options->has_waits || can_watch_waits());
}

int record_main(int argc, char** argv) {
  // Started from a descriptor, it would have that file's name or number in the profile.
  prctl(PR_SET_NAME, "pack-record");
  // When it changes the root, systemd spares a process whose name starts like this.
  const bool is_of_agent = argv[0][0] == '@';
  begin_perf_command(is_of_agent ? "@perf" : perf_path(), argc);
  struct Session session = {.options = parse_options(argc, argv),
                            .start.channel = -1,
                            .from_perf = {-1, -1},
                            .to_perf = {-1, -1}};
  struct Options* options = &session.options;
  mount_kernel_filesystems();
  if (!can_record(options)) return 2;
  options->is_stream = options->is_text || options->has_waits || needs_stream(options->output);
  if (options->is_stream && !open_stream(options->output, options->is_text)) return 2;
  // perf must finish its file, and we must outlive it to save the kernel's names.
  for (const int* number = (const int[]){SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGALRM, SIGPIPE, 0};
       *number != 0; ++number) {
    signal(*number, stop_perf);
  }
  reveal_kernel_addresses();
  atexit(hide_kernel_addresses);
  struct stat before = {0};
  stat(options->output, &before);
  if (options->is_stream) add_note("stream %s", argv[0]);
  const bool follows_command =
      !WAS_GIVEN("-a", "--all-cpus", "-C", "--cpu", "-p", "--pid", "-t", "--tid", "-u", "--uid");
  start_watching_files(!follows_command, options->pids);
  if (!WAS_GIVEN("-C", "--cpu")) start_watching_processors(WAS_GIVEN("-a", "--all-cpus"));
  look_at_modules();
  note_kernel();
  add_defaults(options);
  if (!prepare_pipes(&session, follows_command)) return 2;
  if (!add_command(&session, argv + optind)) return 2;

  start_perf(&session);
  const int result = keep_watch(&session);
  // Another recorder may have ended meanwhile.
  reveal_kernel_addresses();
  if (options->is_stream) {
    finish_stream(&session, result);
  } else {
    finish_file(options, &before);
  }
  if (session.has_failed || stream_has_failed()) return 2;
  if (is_of_agent && was_stopped && was_stopped != SIGALRM) {
    say("something in the guest ended the recording early, with signal %d", (int)was_stopped);
    // That is what perf then sends to the command.
    return 128 + SIGTERM;
  }
  // perf ends by the signal that stopped it, or that it sent to the command.
  const bool is_our_signal =
      result == 128 + SIGINT || (session.command_pid > 0 && result == 128 + SIGTERM);
  return was_stopped && is_our_signal ? 0 : result;
}
