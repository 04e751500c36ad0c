#pragma once

#include <sys/types.h>

#include "vm/devices.h"

// The host's end of the forwarded ports.

namespace pack::vm {

// QEMU's own message would not say why.
void require_free_port(uint16_t port);

// QEMU lets only one connection wait for it. A load generator opens dozens at once, and the host's
// kernel then stalls the rest for up to a minute. So this lengthens the queue of each port on which
// that child listens. Returns whether it could for all.
bool let_connections_queue(pid_t child, const std::vector<Forward>& forwards);

}  // namespace pack::vm
