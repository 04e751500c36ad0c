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
//   modules                           Every change of the modules is noted.
//   stream RECORDER, end              A stream that has the first and not the second is cut short.
//   switches-lost COUNT               The kernel dropped so many switches of threads.
//   unsampled PROCESSOR               It came online after perf had started.
//
// A data note starts with a `DataNote` instead, and bytes follow.
//
//   packed                            A 16-bit size, a `PackedHeader`, and a block in LZ4's format
//                                     that unpacks to whole records. The size counts both.
//   kallsyms                          The next part of /proc/kallsyms, and zeros.
//   stretches                         The time, and then some of `StretchNote`.
//   stack-event, snapshot-event       A perf_event_attr, which says how to read the next two.
//   stack                             A sample that the kernel took as a thread left its processor.
//   snapshot                          One that was made from /proc while a thread waited.
//
// With --text, each packed block is a packet of its own: a `PacketHeader`, a `PackedHeader` and the
// block. A packet is cut into lines: LINE_MARK, the line's number in decimal, a colon, bytes in
// base 64 without padding, and a tilde. The bytes are a `LineHeader`, a part of the packet, and the
// CRC-32 of the 32-bit number and these two. The lines of a vital packet are written twice.
#pragma once

// NOLINTBEGIN(modernize-*,*-macro-usage): this is C too
#include <stddef.h>
#include <stdint.h>

// PERF_RECORD_HEADER_EVENT_TYPE, which perf has not written since 3.11.
#define NOTE_RECORD 65
#define NOTE_MARK "pack-record "
#define NOTE_CODE "code:"
#define NOTE_CHANGED "changed"

struct DataNote {
  // NOTE_MARK, the kind, and zeros.
  char name[32];
};

// A key is a sample that later ones have as their dictionary, so none depends on its neighbours.
enum PackedKind { kPackedAlone, kPackedKey, kPackedAfterKey };
// A key takes the place of the last one with the same remainder.
enum { kKeyPlaces = 16, kLargestPacked = 65400 };
struct __attribute__((packed)) PackedHeader {
  uint8_t kind;
  uint16_t key;
};

#define LINE_MARK "pk~"
enum LineFlag { kFirstLine = 1, kLastLine = 2, kSamplePacket = 4, kVitalPacket = 8 };
struct __attribute__((packed)) LineHeader {
  // Tells apart the recordings of one log.
  uint16_t recording;
  uint8_t flags;
};
// How many of each kind there have been, with this one. They tell what is missing.
struct __attribute__((packed)) PacketHeader {
  uint32_t samples;
  uint16_t vital_packets;
};

enum StretchState { kStretchRunning, kStretchBlocked, kStretchPreempted };
enum StretchFlag {
  // It had not ended. A later note with the same thread and start replaces it.
  kStretchIsOpen = 1,
  // The sum of all that lay between `start` and `other_time`.
  kStretchIsPooled = 2,
};
// Some time that one thread spent in one state.
struct StretchNote {
  uint64_t start;
  uint64_t length;
  // Unless it is pooled: the time of its stack, or 0.
  uint64_t other_time;
  uint32_t pid;
  uint32_t tid;
  uint32_t count;
  uint16_t state;
  uint16_t flags;
};

// Waits of like length are likely to have like causes. Class 0 ends at 0.26 ms, and each further
// one at four times as much. Those from 17 ms on are never pooled.
enum { kPooledClasses = 4 };
static inline unsigned class_of_wait(uint64_t nanoseconds) {
  unsigned number = 0;
  for (uint64_t rest = nanoseconds >> 18; rest > 0; rest >>= 2) ++number;
  return number;
}

// The checksum of code is FNV-1a, over all loaded segments less the file's headers: two programs
// may differ only in what they import.
#define CODE_CHECKSUM_START 0xcbf29ce484222325ULL

static inline uint64_t add_to_code_checksum(uint64_t sum, const char* data, size_t size) {
  for (size_t i = 0; i < size; ++i) sum = (sum ^ (unsigned char)data[i]) * 0x100000001b3ULL;
  return sum;
}
// NOLINTEND(modernize-*,*-macro-usage)
