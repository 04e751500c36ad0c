#pragma once

#include <memory>
#include <vector>

#include "base/files.h"
#include "base/text.h"

namespace pack::vm {

struct VirtioDisk {
  fs::path file;
  // If not, what the guest writes is thrown away.
  bool keeps_writes = false;
  bool is_qcow2 = false;
  std::string serial{};
  // What `file` leads to, if that has no name of its own any more.
  std::shared_ptr<Fd> nameless{};
};

// A TCP port of the host's loopback interface that leads to one of the guest.
struct Forward {
  uint16_t host_port = 0;
  uint16_t guest_port = 0;
};

// How the kernel finds virtio devices.
enum class Bus { pci, mmio_by_firmware, mmio_by_command_line };

// What a guest has besides its serial port.
struct Devices {
  Bus bus = Bus::pci;
  std::vector<VirtioDisk> disks;
  // With any, it has a network card, through which it can only answer.
  std::vector<Forward> forwards;
  Strings qemu_arguments;
};

}  // namespace pack::vm
