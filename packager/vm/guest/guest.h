// The one program that pack puts into a guest. It is static, and needs no shell.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// `pack-record [OPTIONS] [--] COMMAND...`
int record_main(int argc, char** argv);
// `pack-record --report-start DESCRIPTORS [COMMAND...]`: see start.h. With no COMMAND it idles.
int report_start_main(const char* descriptors, char** command);
// `pack-record --probe`: spends a second in a known chain of calls.
int probe_main(void);
// What the tools watch in a test boot: one call of getpriority.
int caller_main(void);

// Where perf is, or should be.
const char* perf_path(void);
// With this, pack's agent names a perf for a root that has none.
#define SPARE_PERF_VARIABLE "PACK_SPARE_PERF"

// `list` is an argument of perf's -e.
bool has_tracepoint(const char* list);
// The same, with a term that sets the frequency of each event but the tracepoints. Never freed.
const char* with_frequency(const char* list, const char* frequency);

// Bytes, or an array, that can grow. It starts as zeros.
struct Buffer {
  char* data;
  size_t size;
  size_t room;
};
// With null `data` it adds zeros. Returns where they are. It exits if there is no memory.
void* append(struct Buffer* buffer, const void* data, size_t size);
// NOLINTBEGIN(bugprone-macro-parentheses): a type takes none
#define FOR_EACH(Type, item, buffer)                                                          \
  for (Type* item = (void*)(buffer).data; (const char*)item != (buffer).data + (buffer).size; \
       ++item)
// NOLINTEND(bugprone-macro-parentheses)

// Writes one line to standard error.
void say(const char* format, ...) __attribute__((format(printf, 1, 2)));
// Mounts /proc, /sys, /dev and tracefs where they are not mounted yet.
void mount_kernel_filesystems(void);
// Reads up to size - 1 bytes and ends them with a NUL. Returns their count, or -1.
long read_small_file(const char* path, char* buffer, size_t size);
bool write_fully(int fd, const void* data, size_t size);
// These return the exit status, or 128 plus the signal. The second gives -1 while the child runs.
int wait_for(int child);
int status_if_ended(int child);
