// perf starts its command once it samples, which in a slow guest is seconds after its own start. So
// the command is this program, which reports that, waits for an answer, and runs the real one.
#pragma once

#include <stdbool.h>

struct Start {
  // The words that go before the real command.
  char program[32];
  char descriptors[48];
  // The recorder's end, and the other one.
  int channel;
  int far_end;
  // perf sends its command's output to standard error when it writes to a pipe itself.
  int saved_output;
};

// `unwanted` is a descriptor of perf's that the command should not inherit, or -1.
bool prepare_start(struct Start* start, bool keeps_output, int unwanted);
// For the recorder, once perf has been forked.
void close_far_end(const struct Start* start);
// The command's process, or 0 if perf ended without starting it.
int read_start(const struct Start* start);
void answer_start(struct Start* start, bool may_run);
