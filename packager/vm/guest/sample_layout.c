// The kernel gives each sample all the room for a stack that was asked for, and leaves old bytes in
// what it does not use. Finding that part takes a walk over the sample's fields.

#include <string.h>

#include "guest.h"
#include "stream.h"

struct KnownId {
  uint64_t id;
  size_t event;
};

static struct Buffer events;
static struct Buffer ids;

static uint64_t word_at(const char* body, size_t size, size_t at) {
  uint64_t word = 0;
  if (at < size && size - at >= sizeof word) memcpy(&word, body + at, sizeof word);
  return word;
}

static size_t size_of_fields(uint64_t type, uint64_t fields) {
  return 8 * (size_t)__builtin_popcountll(type & fields);
}

void learn_event(const char* body, size_t size) {
  const size_t stored = word_at(body, size, 0) >> 32;
  if (stored > size) return;
  struct perf_event_attr attr = {0};
  memcpy(&attr, body, stored < sizeof attr ? stored : sizeof attr);
  for (size_t at = stored; at + 8 <= size; at += 8) {
    const struct KnownId known = {word_at(body, size, at), events.size / sizeof attr};
    append(&ids, &known, sizeof known);
  }
  append(&events, &attr, sizeof attr);
}

size_t trim_sample(const struct perf_event_attr* attr, char* body, size_t size) {
  const uint64_t type = attr->sample_type;
  if ((type & PERF_SAMPLE_STACK_USER) == 0 || (type & PERF_SAMPLE_BRANCH_STACK) != 0) return size;
  size_t at =
      size_of_fields(type, PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
                               PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | PERF_SAMPLE_ID |
                               PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD);
  if ((type & PERF_SAMPLE_READ) != 0) {
    const uint64_t format = attr->read_format;
    const uint64_t times = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    const uint64_t counters = (format & PERF_FORMAT_GROUP) != 0 ? word_at(body, size, at) : 1;
    at += size_of_fields(format, times | PERF_FORMAT_GROUP) +
          counters * (8 + size_of_fields(format, ~(times | PERF_FORMAT_GROUP)));
  }
  if ((type & PERF_SAMPLE_CALLCHAIN) != 0) at += 8 + 8 * word_at(body, size, at);
  if ((type & PERF_SAMPLE_RAW) != 0) at += 4 + (uint32_t)word_at(body, size, at);
  if ((type & PERF_SAMPLE_REGS_USER) != 0) {
    at += 8 + (word_at(body, size, at) != 0 ? size_of_fields(attr->sample_regs_user, ~0ULL) : 0);
  }
  const uint64_t room = word_at(body, size, at);
  if (room == 0 || room > size || at + 16 + room > size) return size;
  char* stack = body + at + 8;
  const uint64_t used = word_at(body, size, at + 8 + room);
  // A copy that fills its room counts as cut off, so one word stays free.
  const uint64_t kept = used / 8 * 8 + 8;
  if (used >= room || kept >= room) return size;
  memcpy(body + at, &kept, sizeof kept);
  memset(stack + used, 0, kept - used);
  memmove(stack + kept, stack + room, size - (at + 8 + room));
  return size - (room - kept);
}

// perf sees to it that all events have their id in the same place.
static const struct perf_event_attr* event_of(const char* body, size_t size) {
  const struct perf_event_attr* all = (const void*)events.data;
  if (events.size <= sizeof *all) return all;
  const uint64_t before = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
  const bool is_first = (all->sample_type & PERF_SAMPLE_IDENTIFIER) != 0;
  const uint64_t id = word_at(body, size, is_first ? 0 : size_of_fields(all->sample_type, before));
  FOR_EACH(const struct KnownId, known, ids) {
    if (known->id == id) return all + known->event;
  }
  return NULL;
}

size_t trim_perfs_sample(char* body, size_t size, uint32_t* tid) {
  const struct perf_event_attr* attr = event_of(body, size);
  *tid = 0;
  if (attr == NULL) return size;
  const size_t at = size_of_fields(attr->sample_type, PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP);
  if ((attr->sample_type & PERF_SAMPLE_TID) != 0) *tid = (uint32_t)(word_at(body, size, at) >> 32);
  return trim_sample(attr, body, size);
}
