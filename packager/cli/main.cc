#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "base/interrupt.h"
#include "cli/command.h"
#include "cli/console.h"

namespace pack::cli {
namespace {

// Reading a mapped file that has since shrunk raises SIGBUS.
void on_bus_error(int /*signal*/, siginfo_t* info, void* /*context*/) {
  const char* name = mapped_file_at(info->si_addr);
  abandon_work(SIGBUS);
  if (name == nullptr) {
    std::signal(SIGBUS, SIG_DFL);
    raise(SIGBUS);
    return;
  }
  for (const char* part :
       {"error: ", name,
        " changed while it was being read\n  try again when nothing writes to it\n"}) {
    if (write(STDERR_FILENO, part, std::strlen(part)) < 0) break;
  }
  _exit(kExitError);
}

void install_signal_handlers() {
  struct sigaction action {};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO;
  sigfillset(&action.sa_mask);
  sigaction(SIGBUS, &action, nullptr);
  // A write past `ulimit -f` then fails like any other, with a message.
  std::signal(SIGXFSZ, SIG_IGN);
  clean_up_on_signals();
}

// If one is closed, the next file to be opened gets its number, and with it all that is printed.
void occupy_standard_descriptors() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

}  // namespace
}  // namespace pack::cli

int main(int argc, char** argv) {
  using namespace pack;       // NOLINT(google-build-using-namespace)
  using namespace pack::cli;  // NOLINT(google-build-using-namespace)
  occupy_standard_descriptors();
  install_signal_handlers();
  // Decoding allocates and frees the same large buffers all the time. Keeping them saves faults.
  mallopt(M_MMAP_THRESHOLD, 4 * kMiB);
  mallopt(M_TRIM_THRESHOLD, 32 * kMiB);
  set_log(&console());
  try {
    const int status = parse_and_run(argc, argv);
    console().finish();
    end_if_interrupt_waits();
    return status;
  } catch (const std::bad_alloc&) {
    console().finish_with({"out-of-memory", Severity::error, {}, "out of memory", ""});
  } catch (const Error& error) {
    console().finish_with(error.diagnostic());
  } catch (const std::exception& error) {
    console().finish_with({"unexpected", Severity::error, {}, error.what(), ""});
  }
  end_if_interrupt_waits();
  return kExitError;
}
