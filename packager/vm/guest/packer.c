// Compresses records in LZ4's block format. perf's own compression is one stream, in which a
// damaged byte spoils all that follows, and the recorder has no library to call.

#include <string.h>

#include "stream.h"

enum {
  kHashBits = 11,
  kShortestMatch = 4,
  // The format wants no match to start, or to end, nearer than this to the end of a block.
  kLastMatchStart = 12,
  kLastMatchEnd = 5,
  // A key is replaced once its followers have taken so many times its own size.
  kKeyLife = 12,
};

// A dictionary, and after it what is being packed.
struct Window {
  uint32_t last_seen[1 << kHashBits];
  size_t key_size;
  // What the key took when packed, and what its followers have taken since.
  size_t key_cost;
  size_t later_cost;
  size_t largest_follower;
  uint16_t generation;
  char data[2 * kLargestRecord + 8];
};

static char output[sizeof(struct PackedHeader) + kLargestRecord + kLargestRecord / 255 + 16];

static size_t match_length(const char* at, const char* earlier, const char* limit) {
  const char* next = at;
  for (uint64_t a = 0, b = 0; next + 8 <= limit; next += 8, earlier += 8) {
    memcpy(&a, next, 8);
    memcpy(&b, earlier, 8);
    if (a != b) break;
  }
  for (; next < limit && *next == *earlier; ++earlier) ++next;
  return (size_t)(next - at);
}

static char* put_length(char* out, size_t length) {
  if (length < 15) return out;
  for (length -= 15; length >= 255; length -= 255) *out++ = (char)255;
  *out++ = (char)length;
  return out;
}

// The last sequence of a block has no match.
static char* put_sequence(char* out, const char* literals, size_t count, size_t distance,
                          size_t length) {
  const size_t extra = length > 0 ? length - kShortestMatch : 0;
  *out++ = (char)((count < 15 ? count : 15) << 4 | (extra < 15 ? extra : 15));
  out = mempcpy(put_length(out, count), literals, count);
  if (length == 0) return out;
  *out++ = (char)distance;
  *out++ = (char)(distance >> 8);
  return put_length(out, extra);
}

// Packs the `size` bytes from `start` on. What lies before them is the dictionary.
static struct Packed pack(struct PackedHeader header, const char* data, size_t start, size_t size,
                          uint32_t* last_seen) {
  char* out = mempcpy(output, &header, sizeof header);
  const size_t end = start + size;
  size_t pending = start;
  for (size_t at = start; at + kLastMatchStart <= end;) {
    uint32_t word = 0;
    memcpy(&word, data + at, sizeof word);
    uint32_t* seen = &last_seen[word * 2654435761U >> (32 - kHashBits)];
    // Two samples have their fields equally far from the start, and their callers from the end.
    const size_t distances[] = {at - *seen, start, size};
    *seen = (uint32_t)at;
    size_t best = 0;
    size_t length = 0;
    for (size_t i = 0; i < (start > 0 ? 3 : 1); ++i) {
      const size_t distance = distances[i];
      if (distance == 0 || distance > at || distance > UINT16_MAX ||
          data[at] != data[at - distance]) {
        continue;
      }
      const size_t found =
          match_length(data + at, data + at - distance, data + end - kLastMatchEnd);
      if (found > length) best = distance;
      if (found > length) length = found;
    }
    if (length < kShortestMatch) {
      ++at;
      continue;
    }
    out = put_sequence(out, data + pending, at - pending, best, length);
    pending = at += length;
  }
  out = put_sequence(out, data + pending, end - pending, 0, 0);
  return (struct Packed){output, (size_t)(out - output), header.kind == kPackedKey};
}

struct Packed pack_alone(const void* records, size_t size) {
  uint32_t last_seen[1 << kHashBits] = {0};
  return pack((struct PackedHeader){kPackedAlone, 0}, records, 0, size, last_seen);
}

// A deep stack has the callers of a shallow one, but not the other way round.
static bool is_next_key(const struct Window* window, size_t size) {
  const bool is_deep = size >= window->largest_follower / 4 * 3;
  return window->later_cost >= window->key_cost * (is_deep ? kKeyLife : 2 * kKeyLife);
}

struct Packed pack_like_others(uint32_t family, const void* record, size_t size) {
  static struct Window windows[kKeyPlaces];
  const unsigned place = family % kKeyPlaces;
  struct Window* window = &windows[place];
  const bool is_key = is_next_key(window, size);
  if (is_key) {
    window->key_size = window->later_cost = window->largest_follower = 0;
    ++window->generation;
    memset(window->last_seen, 0, sizeof window->last_seen);
  }
  const struct PackedHeader header = {
      is_key ? kPackedKey : kPackedAfterKey,
      (uint16_t)((unsigned)window->generation * kKeyPlaces + place)};
  memcpy(window->data + window->key_size, record, size);
  if (is_key) {
    const struct Packed key = pack(header, window->data, 0, size, window->last_seen);
    window->key_size = size;
    // One that is too large to be sent can have no followers.
    window->key_cost = key.size <= kLargestPacked ? key.size : 0;
    return key;
  }
  uint32_t last_seen[1 << kHashBits];
  memcpy(last_seen, window->last_seen, sizeof last_seen);
  const struct Packed packed = pack(header, window->data, window->key_size, size, last_seen);
  window->later_cost += packed.size;
  if (size > window->largest_follower) window->largest_follower = size;
  return packed;
}
