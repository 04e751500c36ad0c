// The notes that pack-record adds to a recording, of what perf does not keep. It is C and C++.
//
// Each note is a record of a type that every perf passes over. It holds NOTE_MARK, then words with
// blanks between them, then zeros. Numbers are hexadecimal. A note of an unknown kind is ignored.
//
//   kernel ID, vdso ID                The build id of each.
//   file INODE GENERATION WHAT PATH   What was mapped: a build id, NOTE_CODE and the checksum of
//                                     its code, or NOTE_CHANGED if it changed before it was read.
//   load AFTER BY NAME START SIZE     A module came between these two times of CLOCK_MONOTONIC.
//   id NAME ID                        These four are about the last module of that name.
//   section NAME ADDRESS SECTION
//   live AFTER BY NAME                Its init code has run.
//   unload AFTER BY NAME
//   modules                           The notes on modules are complete.
#pragma once

// NOLINTBEGIN(modernize-*,*-macro-usage): this is C too
#include <stddef.h>
#include <stdint.h>

// PERF_RECORD_HEADER_EVENT_TYPE, which perf has not written since 3.11.
#define NOTE_RECORD 65
#define NOTE_MARK "pack-record "
#define NOTE_CODE "code:"
#define NOTE_CHANGED "changed"

// The checksum of code is FNV-1a, over all loaded segments less the file's headers: two programs
// may differ only in what they import.
#define CODE_CHECKSUM_START 0xcbf29ce484222325ULL

static inline uint64_t add_to_code_checksum(uint64_t sum, const char* data, size_t size) {
  for (size_t i = 0; i < size; ++i) sum = (sum ^ (unsigned char)data[i]) * 0x100000001b3ULL;
  return sum;
}
// NOLINTEND(modernize-*,*-macro-usage)
