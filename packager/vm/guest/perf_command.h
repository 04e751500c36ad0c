// perf's command line: what the user asked for, and the defaults that suit this guest.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct Options {
  const char* output;
  const char* event;
  const char* frequency;
  const char* call_graph;
  const char* pids;
  bool is_whole_machine;
  bool has_tracepoint;
  bool is_stream;
  bool is_text;
  bool has_waits;
  bool leaves_out_kallsyms;
  unsigned duration;
  // For each processor. `add_defaults` sets it.
  size_t buffer_size;
  // -1 if nobody is to be told.
  int ready_fd;
};

// Makes room for all of the user's arguments and the defaults.
void begin_perf_command(const char* name, int user_arguments);
void add(const char* argument);
// Adds those that go to perf as they are, and leaves `optind` at the command. Exits on a mistake.
struct Options parse_options(int argc, char** argv);
// Whether one of perf's arguments so far starts like one of `starts`, which ends with a null.
bool was_given(const char* const* starts);
#define WAS_GIVEN(...) was_given((const char* const[]){__VA_ARGS__, NULL})
void add_defaults(struct Options* options);
char** perf_command(void);

bool perf_mentions(const char* text);
// How much of a stack `call_graph` copies; 0 if it follows frame pointers.
uint32_t stack_size_of(const char* call_graph);
// At this priority a process runs as soon as it has work, whatever the workload does.
bool set_urgent(bool is_urgent);
