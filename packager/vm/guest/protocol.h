// What the init of a test boot (init.c) and the host (packager/vm) agree on. It is C and C++.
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
// Where the init looks for a command.
#define GUEST_PATH "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"

// The host's orders are files. Each string of a list ends with a NUL.
#define ORDER_KEY GUEST_HOME "/key"          // Marks the pages of this run.
#define ORDER_LIST GUEST_HOME "/list"        // If it is there, the tree is listed.
#define ORDER_COMMAND GUEST_HOME "/command"  // A list, which may be empty.
#define ORDER_SECONDS GUEST_HOME "/seconds"  // When the command gets SIGINT; 0 is never.
#define ORDER_WANTED GUEST_HOME "/wanted"    // A list of patterns of files to send.
#define ORDER_TRIAL GUEST_HOME "/trial"      // With a number: seconds, input, and a command.

// A result is a run of parts with one name: the name, a NUL, a 32-bit size, and the bytes. A file
// is sent under its path, and a trial's output under the path of its order.
#define RESULT_LISTING "listing"
#define RESULT_KERNEL_LOG "kernel-log"
#define RESULT_OUTPUT "output"
#define RESULT_ERRORS "errors"
#define RESULT_STOPPED "stopped"
#define RESULT_STATUS "status"
#define RESULT_TRIAL_STATUS ".status"  // After the name of the trial.
#define RESULT_PROCESSORS "processors"
#define RESULT_TIMER_RESOLUTION "timer-resolution"
#define RESULT_END "end"

// Results are left in RAM. Physical pages come in any order, so each says where it belongs.
struct ResultPage {
  char key[16];
  uint32_t number;
  uint32_t used;
  // Of the data that is used, starting from `number + 1`.
  uint32_t checksum;
  char data[4096 - 28];
};

static inline uint32_t add_to_checksum(uint32_t sum, const char* data, size_t size) {
  for (size_t i = 0; i < size; ++i) sum = sum * 31 + (unsigned char)data[i];
  return sum;
}
// NOLINTEND(modernize-*,*-c-arrays,*-macro-usage)
