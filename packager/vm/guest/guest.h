// The one program that pack puts into a guest. It is static, and needs no shell.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// `pack-record [OPTIONS] [--] COMMAND...`
int record_main(int argc, char** argv);
// `pack-record --report-start FD [COMMAND...]`: writes a byte to FD, then runs COMMAND or idles.
int report_start_main(const char* descriptor, char** command);
// `pack-record --probe`: spends a second in a known chain of calls.
int probe_main(void);
// What the tools watch in a test boot: one call of getpriority.
int caller_main(void);
// The init of a test boot. protocol.h says how it talks to the host.
_Noreturn void init_main(void);

// Writes one line to standard error.
void say(const char* format, ...) __attribute__((format(printf, 1, 2)));
// Mounts /proc, /sys, /dev and tracefs where they are not mounted yet.
void mount_kernel_filesystems(void);
// Reads up to size - 1 bytes and ends them with a NUL. Returns their count, or -1.
long read_small_file(const char* path, char* buffer, size_t size);
bool write_fully(int fd, const void* data, size_t size);
// Returns the exit status, or 128 plus the signal.
int wait_for(int child);
