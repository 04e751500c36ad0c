// A recording that leaves as it is made. perf writes to a pipe, and the recorder passes that on
// with its own notes in between. formats/perfdata/recorder_protocol.h has the forms.
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "../../formats/perfdata/recorder_protocol.h"

enum { kLargestRecord = UINT16_MAX };

// stream.c
// Whether that output cannot be a perf.data that perf goes back to.
bool needs_stream(const char* path);
// False, after saying why, if it cannot be written.
bool open_stream(const char* path, bool as_text);
// Passes on some of what perf has written to `fd`. Returns whether there was any.
bool relay_from(int fd);
// Nothing may be sent before perf's header.
bool stream_has_begun(void);
bool stream_has_failed(void);
// Whole records, which stock perf gets to see.
void send_records(const void* records, size_t size);
// A data note of at most 32 KiB.
void send_data(const char* kind, const void* data, size_t size);
// A data note that holds a sample of that thread.
void send_stack(const char* kind, uint32_t tid, const void* sample, size_t size);
void flush_stream(void);

// packer.c
// A `PackedHeader` and its block. It lasts until the next call.
struct Packed {
  const char* data;
  size_t size;
  bool is_key;
};
// Neither takes more than kLargestRecord.
struct Packed pack_alone(const void* records, size_t size);
// Records with the same `family` are expected to be much alike.
struct Packed pack_like_others(uint32_t family, const void* record, size_t size);

// sample_layout.c
// `body` is that of a pipe's record of an event: its attributes, then its ids.
void learn_event(const char* body, size_t size);
// Cuts the unused room out of a sample's copy of the stack. Returns the new size of `body`.
size_t trim_sample(const struct perf_event_attr* attr, char* body, size_t size);
// The same for a sample of an event that was learned. It also gives the sample's thread.
size_t trim_perfs_sample(char* body, size_t size, uint32_t* tid);

// text_lines.c
struct Buffer;
// `flags` are those of kSamplePacket and kVitalPacket that apply.
void add_lines(struct Buffer* text, struct Packed packed, unsigned flags);
// The second copy of the vital lines so far.
void add_repeats(struct Buffer* text);
