#include "vm/child.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/error.h"

namespace pack::vm {
namespace {

// The end to read, and the end to write.
std::pair<Fd, Fd> make_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_errno("create", "a pipe");
  return {Fd(ends[0]), Fd(ends[1])};
}

// Returns false at the end of the file.
bool read_some(const pollfd& source, std::string& into) {
  if (source.revents == 0) return true;
  std::array<char, 64 * kKiB> buffer;  // NOLINT(*-member-init): filled by read
  const ssize_t count = read(source.fd, buffer.data(), buffer.size());
  if (count > 0) into.append(buffer.data(), static_cast<size_t>(count));
  return count > 0 || (count < 0 && (errno == EINTR || errno == EAGAIN));
}

}  // namespace

Child::Child(const Strings& argv, const std::string& package,
             const std::vector<int>& inherited_fds) {
  const fs::path program = require_program(argv.at(0), package);
  std::vector<char*> pointers(argv.size() + 1);
  std::ranges::transform(argv, pointers.begin(),
                         [](const std::string& word) { return const_cast<char*>(word.c_str()); });
  Fd its_output;
  Fd its_errors;
  std::tie(other_end_of_input_, input_) = make_pipe();
  std::tie(output_, its_output) = make_pipe();
  std::tie(errors_, its_errors) = make_pipe();
  fcntl(input_.get(), F_SETFL, O_NONBLOCK);

  sigset_t interrupt;
  sigemptyset(&interrupt);
  sigaddset(&interrupt, SIGINT);
  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ < 0) fail_errno("start", program.native());
  if (pid_ > 0) return;
  // Other threads may hold locks, so the child makes system calls only.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(127);
  sigprocmask(SIG_BLOCK, &interrupt, nullptr);
  dup2(other_end_of_input_.get(), STDIN_FILENO);
  dup2(its_output.get(), STDOUT_FILENO);
  dup2(its_errors.get(), STDERR_FILENO);
  for (const int fd : inherited_fds) fcntl(fd, F_SETFD, 0);
  execv(program.c_str(), pointers.data());
  _exit(127);
}

Child::~Child() {
  if (pid_ > 0) finish();
}

std::string Child::exchange(int input, int wait_ms) {
  std::array<pollfd, 3> sources{{{output_.get(), POLLIN, 0},
                                 {errors_.get(), POLLIN, 0},
                                 {unsent_.empty() && !is_input_over_ ? input : -1, POLLIN, 0}}};
  std::string output;
  if (poll(sources.data(), sources.size(), wait_ms) > 0) {
    if (!read_some(sources[0], output)) output_ = Fd();
    if (!read_some(sources[1], error_text_)) errors_ = Fd();
    if (!read_some(sources[2], unsent_)) is_input_over_ = true;
  }
  const ssize_t sent = unsent_.empty() ? 0 : write(input_.get(), unsent_.data(), unsent_.size());
  if (sent > 0) unsent_.erase(0, static_cast<size_t>(sent));
  return output;
}

int Child::finish() {
  if (!has_ended()) kill(pid_, SIGKILL);
  int status = 0;
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
  }
  pid_ = 0;
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace pack::vm
