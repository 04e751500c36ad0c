#include "vm/host_ports.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

#include "base/directory.h"
#include "base/error.h"

namespace pack::vm {
namespace {

// 0 if it is no socket that listens.
uint16_t port_of_listener(const Fd& file) {
  int listens = 0;
  socklen_t flag_size = sizeof listens;
  sockaddr_in address{};
  socklen_t address_size = sizeof address;
  getsockopt(file.get(), SOL_SOCKET, SO_ACCEPTCONN, &listens, &flag_size);
  getsockname(file.get(), reinterpret_cast<sockaddr*>(&address), &address_size);
  return listens != 0 && address.sin_family == AF_INET ? ntohs(address.sin_port) : 0;
}

}  // namespace

void require_free_port(uint16_t port) {
  const Fd listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int yes = 1;
  setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
  if (bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    fail("port-taken", "cannot listen on 127.0.0.1:{}: {}\n  forward another port of the host",
         port, std::strerror(errno));
  }
}

bool let_connections_queue(pid_t child, const std::vector<Forward>& forwards) {
  const Fd process(static_cast<int>(syscall(SYS_pidfd_open, child, 0)));
  std::vector<Forward> left = forwards;
  const std::string folder = fmt::format("/proc/{}/fd", child);
  for_each_name(open_folder(AT_FDCWD, folder.c_str()), [&](std::string_view name, bool) {
    const uint64_t number = parse_number(name).value_or(0);
    const Fd copy(static_cast<int>(syscall(SYS_pidfd_getfd, process.get(), number, 0)));
    const uint16_t port = port_of_listener(copy);
    std::erase_if(left, [&](const Forward& forward) {
      return forward.host_port == port && listen(copy.get(), SOMAXCONN) == 0;
    });
  });
  return left.empty();
}

}  // namespace pack::vm
