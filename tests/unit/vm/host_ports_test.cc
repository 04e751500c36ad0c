#include "vm/host_ports.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <gtest/gtest.h>

#include "support/diagnostics.h"

namespace pack::test {
namespace {

// It listens as QEMU does.
class HostPort : public testing::Test {
 protected:
  HostPort() {
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    socklen_t size = sizeof address;
    EXPECT_EQ(bind(listener_.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
    listen(listener_.get(), 1);
    getsockname(listener_.get(), reinterpret_cast<sockaddr*>(&address), &size);
    port_ = ntohs(address.sin_port);
  }

  // Of a socket that listens, the kernel gives it in this field.
  uint32_t length_of_queue() const {
    tcp_info info{};
    socklen_t size = sizeof info;
    getsockopt(listener_.get(), IPPROTO_TCP, TCP_INFO, &info, &size);
    return info.tcpi_sacked;
  }

  Fd listener_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  uint16_t port_ = 0;
};

TEST_F(HostPort, OneThatIsTakenIsNamed) {
  EXPECT_EQ(thrown_by([&] { vm::require_free_port(port_); }).id, "port-taken");
}

TEST_F(HostPort, OnlyAForwardedOneGetsALongQueue) {
  EXPECT_FALSE(vm::let_connections_queue(getpid(), {{static_cast<uint16_t>(port_ ^ 1U), 80}}));
  EXPECT_EQ(length_of_queue(), 1U);
  // A container may forbid the call.
  const bool is_allowed = syscall(SYS_pidfd_getfd, -1, 0, 0) < 0 && errno == EBADF;
  EXPECT_EQ(vm::let_connections_queue(getpid(), {{port_, 80}}), is_allowed);
  EXPECT_EQ(length_of_queue() >= 128, is_allowed);
}

}  // namespace
}  // namespace pack::test
