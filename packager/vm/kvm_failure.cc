#include "vm/kvm_failure.h"

#include <chrono>

#include "base/cache.h"
#include "base/error.h"
#include "base/hash.h"

namespace pack::vm {

KvmFailure::KvmFailure(const Machine& machine)
    : key_(fmt::format("no KVM on day {} of boot {} for {} with {}",
                       std::chrono::floor<std::chrono::days>(std::chrono::system_clock::now())
                           .time_since_epoch()
                           .count(),
                       read_file("/proc/sys/kernel/random/boot_id").view(),
                       sha256(read_file(fmt::format("/proc/self/fd/{}", machine.kernel))),
                       join(machine.devices.qemu_arguments, " "))) {}

bool KvmFailure::is_remembered() const {
  try {
    return Cache(Cache::default_root()).find(key_).has_value();
  } catch (const Error&) {
    return false;
  }
}

void KvmFailure::remember() const {
  try {
    Cache(Cache::default_root()).store(key_, Bytes::borrow("failed"));
  } catch (const Error&) {
    // A boot needs no cache.
  }
}

}  // namespace pack::vm
