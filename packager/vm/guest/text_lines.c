// Writes packets as lines that fit a terminal, and that a reader can tell from all else on it.

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "evidence.h"
#include "guest.h"
#include "stream.h"

// That makes at most 80 columns.
enum { kBytesPerLine = 44 };

static struct Buffer repeats;

static uint32_t crc32_of(const unsigned char* data, size_t size) {
  static uint32_t table[256];
  for (uint32_t i = 1; table[255] == 0; ++i) {
    uint32_t entry = i;
    for (int bit = 0; bit < 8; ++bit) entry = entry >> 1 ^ ((entry & 1) != 0 ? 0xedb88320 : 0);
    table[i] = entry;
  }
  uint32_t sum = UINT32_MAX;
  for (size_t i = 0; i < size; ++i) sum = sum >> 8 ^ table[(sum ^ data[i]) & 255];
  return ~sum;
}

static char* put_base64(char* out, const unsigned char* data, size_t size) {
  static const char kDigits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  unsigned bits = 0;
  unsigned count = 0;
  for (size_t i = 0; i < size; ++i) {
    bits = bits << 8 | data[i];
    for (count += 8; count >= 6; count -= 6) *out++ = kDigits[bits >> (count - 6) & 63];
  }
  if (count > 0) *out++ = kDigits[bits << (6 - count) & 63];
  return out;
}

static void add_line(struct Buffer* text, const char* part, size_t size, unsigned flags) {
  static uint32_t number;
  static uint16_t recording;
  if (number++ == 0) recording = (uint16_t)(monotonic_time() % 65521 + (unsigned)getpid());
  const struct LineHeader header = {recording, (uint8_t)flags};
  unsigned char bytes[sizeof number + sizeof header + kBytesPerLine + sizeof(uint32_t)];
  unsigned char* end = mempcpy(bytes, &number, sizeof number);
  end = mempcpy(mempcpy(end, &header, sizeof header), part, size);
  const uint32_t sum = crc32_of(bytes, (size_t)(end - bytes));
  end = mempcpy(end, &sum, sizeof sum);

  char line[128];
  char* out = line + snprintf(line, sizeof line, LINE_MARK "%u:", number);
  out = put_base64(out, bytes + sizeof number, (size_t)(end - bytes) - sizeof number);
  out = mempcpy(out, "~\n", 2);
  append(text, line, (size_t)(out - line));
  if ((flags & kVitalPacket) != 0) append(&repeats, line, (size_t)(out - line));
}

void add_lines(struct Buffer* text, struct Packed packed, unsigned flags) {
  static struct PacketHeader counts;
  static struct Buffer packet;
  if ((flags & kSamplePacket) != 0) ++counts.samples;
  if ((flags & kVitalPacket) != 0) ++counts.vital_packets;
  // The reader finds it missing, and counts it.
  if (packed.size > kLargestPacked) return;
  packet.size = 0;
  append(&packet, &counts, sizeof counts);
  append(&packet, packed.data, packed.size);
  for (size_t at = 0; at < packet.size; at += kBytesPerLine) {
    const bool is_last = packet.size - at <= kBytesPerLine;
    add_line(text, packet.data + at, is_last ? packet.size - at : kBytesPerLine,
             flags | (at == 0 ? kFirstLine : 0U) | (is_last ? kLastLine : 0U));
  }
}

void add_repeats(struct Buffer* text) {
  if (repeats.size > 0) append(text, repeats.data, repeats.size);
  repeats.size = 0;
}
