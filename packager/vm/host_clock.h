#pragma once

#include <cstdint>
#include <optional>

namespace pack::vm {

// The rate of this host's time-stamp counter, which an x86_64 guest shares under both KVM and TCG.
// Nothing on a host of another architecture.
std::optional<uint64_t> host_tsc_khz();

}  // namespace pack::vm
