// What pack-record keeps so that a recording's code can be named with certainty: which build of
// each file ran, and when each module was where. formats/perfdata/recorder_protocol.h has the form.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "../../formats/perfdata/recorder_protocol.h"

// notes.c
struct BuildId {
  unsigned char bytes[64];
  size_t size;
  char text[2 * 64 + 1];
};
// From a run of ELF notes. False if they have none.
bool find_build_id(const char* notes, size_t size, struct BuildId* id);
void add_note(const char* format, ...) __attribute__((format(printf, 1, 2)));
// For perf's own table, which goes by path.
void list_build_id(const char* path, bool is_kernel, const struct BuildId* id);
// Sends those that are new. perf needs the table only if its mappings have no build ids.
void add_notes_to_stream(bool with_table);
void add_kallsyms_to_stream(void);
// It also gives the file a table of build ids if it has none, as a compressed one does not.
void add_notes_to_file(const char* path);
uint64_t monotonic_time(void);

// kernel_lists.c
void reveal_kernel_addresses(void);
void hide_kernel_addresses(void);
// Copies /proc/NAME to OUTPUT.NAME.
void save_beside(const char* output, const char* name);

// watch_files.c
// Without `whole_machine` it watches this process's descendants. `pids` may be null.
void start_watching_files(bool whole_machine, const char* pids);
// Also the files that have been deleted since it mapped them.
void take_running_process(int pid);
void look_at_files(void);
// Notes what is known by now, for a stream that may be cut short. It may take a while.
void note_some_files(void);
void finish_watching_files(void);

// watch_modules.c
// Returns how many nanoseconds it took.
uint64_t look_at_modules(void);
// Once, after the first look.
void note_kernel(void);

// watch_processors.c
void start_watching_processors(bool whole_machine);
void look_at_processors(void);
