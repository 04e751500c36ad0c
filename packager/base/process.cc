#include "base/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>

#include "base/error.h"
#include "base/release.h"

namespace pack::inline base {
namespace {

constexpr int kWatchIntervalMs = 100;

struct Pipe {
  Fd read_end;
  Fd write_end;

  Pipe() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_errno("create", "a pipe");
    read_end = Fd(ends[0]);
    write_end = Fd(ends[1]);
  }
};

Strings environment_for(const Command& command) {
  Strings changes = command.environment;
  changes.emplace_back("LC_ALL=C");
  const auto name_of = [](std::string_view entry) { return entry.substr(0, entry.find('=')); };
  Strings result;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const auto changed = [&](const std::string& c) { return name_of(c) == name_of(*entry); };
    if (std::ranges::none_of(changes, changed)) result.emplace_back(*entry);
  }
  for (const std::string& change : changes) {
    if (contains(change, "=")) result.push_back(change);
  }
  return result;
}

std::vector<char*> pointers_to(const Strings& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

pid_t spawn(const Command& command, int output, int errors) {
  fs::path program = require_program(command.argv.at(0), command.package);
  const Strings variables = environment_for(command);
  Strings arguments = command.argv;
  // What a release brings runs with the release's libraries, whatever the host has.
  if (program == release_file("host" / program.filename())) {
    arguments[0] = program;
    program.replace_filename("ld.so");
    arguments.insert(arguments.begin(), {program, "--library-path", "$ORIGIN"});
  }
  const std::vector<char*> argv = pointers_to(arguments);
  const std::vector<char*> envp = pointers_to(variables);
  const Fd no_input = open_file("/dev/null", O_RDONLY);

  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) fail_errno("start", program.native());
  if (child > 0) return child;

  // Other threads may hold locks, so the child makes system calls only.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(127);
  dup2(no_input.get(), STDIN_FILENO);
  dup2(output, STDOUT_FILENO);
  dup2(errors, STDERR_FILENO);
  for (const int fd : command.inherited_fds) fcntl(fd, F_SETFD, 0);
  if (command.directory.empty() || chdir(command.directory.c_str()) == 0) {
    execve(program.c_str(), argv.data(), envp.data());
  }
  constexpr std::string_view kMessage = "the program could not be started\n";
  _exit(write(STDERR_FILENO, kMessage.data(), kMessage.size()) < 0 ? 126 : 127);
}

void drain(pollfd& source, std::string& into) {
  if (source.fd < 0 || source.revents == 0) return;
  std::array<char, 64 * kKiB> buffer;  // NOLINT(*-member-init): filled by read
  const ssize_t count = read(source.fd, buffer.data(), buffer.size());
  if (count > 0) {
    into.append(buffer.data(), static_cast<size_t>(count));
  } else if (count == 0 || errno != EINTR) {
    source.fd = -1;
  }
}

}  // namespace

std::function<std::optional<fs::path>(const std::string&)> find_program =
    [](const std::string& name) -> std::optional<fs::path> {
  const auto runnable = [](const fs::path& p) { return is_file(p) && !access(p.c_str(), X_OK); };
  if (contains(name, "/")) {
    return runnable(name) ? std::optional(fs::absolute(name)) : std::nullopt;
  }
  if (auto own = release_file("host/" + name)) return own;
  // depmod lives in sbin, which is not on an ordinary user's PATH.
  const std::string path = environment("PATH").value_or("/usr/bin:/bin") + ":/usr/sbin:/sbin";
  for (const std::string_view directory : split(path, ':')) {
    const fs::path candidate = fs::path(directory) / name;
    if (runnable(candidate)) return fs::absolute(candidate);
  }
  return std::nullopt;
};

fs::path require_program(const std::string& name, const std::string& package) {
  if (auto program = find_program(name)) return *program;
  fail("missing-program", "`{}` is not on the PATH\n  install it{}", name,
       package.empty() ? "" : ": on Debian, `apt-get install " + package + "`");
}

std::function<Outcome(const Command&)> run_program = [](const Command& command) {
  Pipe output;
  Pipe errors;
  const pid_t child = spawn(command, output.write_end.get(), errors.write_end.get());
  output.write_end = Fd();
  errors.write_end = Fd();

  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  Clock::time_point next_watch = start;
  Outcome outcome;
  std::array<pollfd, 2> sources{
      {{output.read_end.get(), POLLIN, 0}, {errors.read_end.get(), POLLIN, 0}}};
  while (sources[0].fd >= 0 || sources[1].fd >= 0) {
    if (poll(sources.data(), sources.size(), kWatchIntervalMs) > 0) {
      drain(sources[0], outcome.output);
      drain(sources[1], outcome.errors);
    }
    const Clock::time_point now = Clock::now();
    if (!command.watch || now < next_watch) continue;
    next_watch = now + std::chrono::milliseconds(kWatchIntervalMs);
    if (!command.watch(outcome.output, std::chrono::duration<double>(now - start).count())) {
      outcome.killed_by_watch = true;
      kill(child, SIGKILL);
      break;
    }
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) fail_errno("wait for", command.argv[0]);
  }
  outcome.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return outcome;
};

std::string run_or_fail(const Command& command) {
  Outcome outcome = run_program(command);
  if (outcome.status != 0) {
    fail("program-failed", "{} failed with status {}{}", command.argv[0], outcome.status,
         quote_tail(outcome.errors.empty() ? outcome.output : outcome.errors, 8));
  }
  return std::move(outcome.output);
}

std::string quote_tail(std::string_view output, size_t lines) {
  std::vector<std::string_view> all = split(output, '\n');
  std::erase_if(all, [](std::string_view line) { return trim(line).empty(); });
  std::string quoted;
  for (size_t i = all.size() - std::min(lines, all.size()); i < all.size(); ++i) {
    quoted.append("\n  | ").append(trim(all[i]));
  }
  return quoted;
}

}  // namespace pack::inline base
