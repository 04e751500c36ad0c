// What pack's init in a guest (init.c) and the host (packager/vm) agree on. It is C and C++.
#pragma once

// NOLINTBEGIN(modernize-*,*-c-arrays,*-macro-usage): this is C too
#include <stddef.h>
#include <stdint.h>

// The host adds this folder to the image. Under each of three names, one program does another job.
#define GUEST_HOME "/.pack-boot"
#define GUEST_INIT GUEST_HOME "/init"
#define GUEST_RECORDER GUEST_HOME "/pack-record"
// It calls getpriority once, for tracers to see.
#define GUEST_CALLER GUEST_HOME "/caller"
#define GUEST_RECORDING GUEST_HOME "/perf.data"
#define GUEST_ORDERS GUEST_HOME "/orders"
// Where the init looks for a command.
#define GUEST_PATH "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
// The serial number of the disk that holds the root filesystem.
#define GUEST_ROOT_SERIAL "pack-root"
// The network card's hardware address, and the address that QEMU forwards ports to.
#define GUEST_CARD "52:54:00:12:34:56"
#define GUEST_ADDRESS "10.0.2.15"

// For the recorder's -o and --ready-fd. What it writes to the first becomes RESULT_STREAM.
enum { kStreamFd = 3, kReadyFd = 4 };
// In a command, this word becomes the pids of ORDER_ATTACH, with commas between them.
#define GUEST_PIDS GUEST_HOME "/pids"

// Each order is NAME=VALUE and a NUL. A list has one for each of its items.
#define ORDER_KEY "key"                // Marks the pages of this run.
#define ORDER_LIST "list"              // List the tree, and read files for so long; 0 is no limit.
#define ORDER_DRIVERS "drivers"        // Modules for the devices, each a name, a path and options.
#define ORDER_MODULES "modules"        // The same, for when the root filesystem is there.
#define ORDER_LATE_MODULES "late"      // The same, for when the image's init is up.
#define ORDER_DEVICES "devices"        // There are disks, so /dev has to show them.
#define ORDER_NETWORK "network"        // There is a network card.
#define ORDER_ROOT "root"              // A type of filesystem, its first sector, and its options.
#define ORDER_READ_ONLY "read-only"    // Mount it so.
#define ORDER_MOUNT_DEV "mount-dev"    // The kernel would mount devtmpfs in it.
#define ORDER_INIT "init"              // The path of the image's own init.
#define ORDER_READY "ready"            // The host says when that is up.
#define ORDER_PATIENCE "patience"      // The most seconds to wait for it to settle.
#define ORDER_ATTACH "attach"          // The name of a process.
#define ORDER_FROM_BOOT "from-boot"    // Start the command before that init.
#define ORDER_STAY "stay"              // Leave the guest running once it is up.
#define ORDER_COMMAND "command"        // A list, which may be empty.
#define ORDER_STREAMS "streams"        // It is the recorder, and gets kStreamFd and kReadyFd.
#define ORDER_SECONDS "seconds"        // When the command is stopped; 0 is never.
#define ORDER_TRIAL "trial"            // With a number: seconds, input, and a command.
#define ORDER_WANTED "wanted"          // Patterns of files to send, if there are any.
#define ORDER_GET "get"                // Files that the user asked for.
#define ORDER_KEEP_DISKS "keep-disks"  // Leave the filesystems clean at the end.

// A result is a run of parts with one name: the name, a NUL, a 32-bit size, and the bytes. A file
// is sent under its path, and ends with an empty part.
#define RESULT_LISTING "listing"
#define RESULT_KERNEL_LOG "kernel-log"
#define RESULT_FAILURE "failure"        // Why the guest gave up: a cause, and a cure on a new line.
#define RESULT_BAD_MODULE "bad-module"  // Each part is a name, a colon, and why it did not load.
#define RESULT_INIT_IS_NEXT "init-is-next"
#define RESULT_UP "up"  // Not empty if the guest never settled.
#define RESULT_STARTED "started"
#define RESULT_OUTPUT "output"
#define RESULT_ERRORS "errors"
#define RESULT_STREAM "stream"
#define RESULT_STOPPED "stopped"
#define RESULT_DETACHED \
  "detached"  // The processes of ORDER_ATTACH ended before the recorder was stopped.
#define RESULT_STATUS "status"
#define RESULT_TRIAL GUEST_HOME "/trial"  // With a number: the file of its output.
#define RESULT_TRIAL_STATUS "status-"     // With that number.
#define RESULT_GOT "got:"                 // Before a path of ORDER_GET.
#define RESULT_NOT_GOT "not-got:"         // The same, with the reason.
#define RESULT_PROCESSORS "processors"
#define RESULT_TIMER_RESOLUTION "timer-resolution"
#define RESULT_END "end"

// Results pass through a ring of pages in the guest's RAM, which the host has mapped too. Physical
// pages come in any order, so each says where it belongs.
enum { kChannelPages = 128, kChannelPageData = 4096 - 24 };

struct ChannelLabel {
  char key[16];
  uint32_t number;
  // The complement of the number. It tells a page from any other copy of the key.
  uint32_t check;
};

struct ChannelPage {
  struct ChannelLabel label;
  char data[kChannelPageData];
};

// Page 0, which is not part of the ring. Each field has one writer.
struct ChannelControl {
  struct ChannelLabel label;
  // Counts of bytes, from the guest and from the host.
  uint64_t written;
  uint64_t taken;
  // From the host: the bits below.
  uint64_t signals;
};
enum { kInitMayStart = 1, kConsoleIsReady = 2, kStopCommand = 4 };

static inline uint32_t add_to_checksum(uint32_t sum, const char* data, size_t size) {
  for (size_t i = 0; i < size; ++i) sum = sum * 31 + (unsigned char)data[i];
  return sum;
}
// NOLINTEND(modernize-*,*-c-arrays,*-macro-usage)
