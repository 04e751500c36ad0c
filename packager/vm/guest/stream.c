// Passes perf's pipe on, a whole record at a time, so that notes fit in between. Writing blocks: a
// slow reader costs samples, which the kernel counts, and never memory.

#include "stream.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "guest.h"

enum {
  kPipeHeaderSize = 16,
  // The types that perf adds to the kernel's.
  kAttrRecord = 64,
  kTracingDataRecord = 66,
  kRoundRecord = 68,
  kAuxTraceRecord = 71,
  // perf expects a note to be no shorter.
  kShortestNote = 88,
  kUsualBatch = 16384,
};

static const char kDescriptors[] = "/dev/fd/";

static const char* output_name;
static int output = -1;
static bool is_text;
static bool has_begun;
static bool has_failed;
// What is ready to be written.
static struct Buffer pending;
// With text: the records that go into the next vital packet.
static struct Buffer batch;

bool needs_stream(const char* path) {
  struct stat status;
  return strcmp(path, "-") == 0 || strncmp(path, kDescriptors, strlen(kDescriptors)) == 0 ||
         (stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
}

static int open_output(const char* path) {
  if (strcmp(path, "-") == 0) return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
  if (strncmp(path, kDescriptors, strlen(kDescriptors)) == 0) {
    char* end = NULL;
    const int fd = (int)strtol(path + strlen(kDescriptors), &end, 10);
    errno = EBADF;
    if (*end != '\0' || end == path + strlen(kDescriptors)) return -1;
    const int copy = fcntl(fd, F_DUPFD_CLOEXEC, 3);
    if (copy >= 0 && fd > STDERR_FILENO) close(fd);
    return copy;
  }
  // As perf does, this keeps the last recording.
  struct stat status;
  char old[PATH_MAX];
  snprintf(old, sizeof old, "%s.old", path);
  if (lstat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0 &&
      rename(path, old) != 0) {
    return -1;
  }
  return open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY | O_CLOEXEC, 0600);
}

bool open_stream(const char* path, bool as_text) {
  output_name = strcmp(path, "-") == 0 ? "standard output" : path;
  is_text = as_text;
  output = open_output(path);
  if (output < 0) {
    say("cannot write to %s: %s", output_name, strerror(errno));
    return false;
  }
  if (!as_text && isatty(output)) {
    say("%s is a terminal, which would change a binary recording; pass --text", output_name);
    return false;
  }
  return true;
}

bool stream_has_begun(void) {
  return has_begun;
}

bool stream_has_failed(void) {
  return has_failed;
}

// What others write to the same terminal or pipe can come only between two writes.
static size_t next_write(const char* data, size_t size) {
  if (!is_text || size <= 1024) return size;
  return (size_t)((const char*)memrchr(data, '\n', 1024) + 1 - data);
}

static void write_pending(void) {
  for (size_t at = 0; at < pending.size && !has_failed;) {
    const char* data = pending.data + at;
    const ssize_t count = write(output, data, next_write(data, pending.size - at));
    if (count > 0) {
      at += (size_t)count;
    } else if (count < 0 && (errno == EAGAIN || errno == EINTR)) {
      poll(&(struct pollfd){output, POLLOUT, 0}, 1, -1);
    } else {
      has_failed = true;
      say("cannot write to %s: %s; the recording ends there, and can be read that far", output_name,
          strerror(errno));
    }
  }
  pending.size = 0;
}

// Returns where its data goes.
static char* add_data_note(struct Buffer* buffer, const char* kind, size_t size) {
  struct DataNote note = {0};
  snprintf(note.name, sizeof note.name, NOTE_MARK "%s", kind);
  struct perf_event_header header = {NOTE_RECORD, PERF_RECORD_MISC_KERNEL, 0};
  const size_t whole = (sizeof header + sizeof note + size + 7) / 8 * 8;
  header.size = (uint16_t)(whole < kShortestNote ? kShortestNote : whole);
  char* record = append(buffer, NULL, header.size);
  return mempcpy(mempcpy(record, &header, sizeof header), &note, sizeof note);
}

static void send_packed(struct Packed packed, unsigned flags) {
  if (is_text) {
    add_lines(&pending, packed, flags | (packed.is_key ? kVitalPacket : 0U));
  } else if (packed.size <= kLargestPacked) {
    const uint16_t size = (uint16_t)packed.size;
    char* data = add_data_note(&pending, "packed", sizeof size + size);
    memcpy(mempcpy(data, &size, sizeof size), packed.data, size);
  }
  if (pending.size >= kUsualBatch) write_pending();
}

static void send_batch(void) {
  if (batch.size > 0) send_packed(pack_alone(batch.data, batch.size), kVitalPacket);
  batch.size = 0;
}

static void send_record(const char* record, size_t size) {
  if (is_text && batch.size + size > kUsualBatch) send_batch();
  append(is_text ? &batch : &pending, record, size);
}

void send_records(const void* records, size_t size) {
  struct perf_event_header header;
  for (size_t at = 0; at < size; at += header.size) {
    memcpy(&header, (const char*)records + at, sizeof header);
    send_record((const char*)records + at, header.size);
  }
}

static const struct Buffer* data_note(const char* kind, const void* data, size_t size) {
  static struct Buffer note;
  note.size = 0;
  memcpy(add_data_note(&note, kind, size), data, size);
  return &note;
}

void send_data(const char* kind, const void* data, size_t size) {
  const struct Buffer* note = data_note(kind, data, size);
  send_batch();
  send_packed(pack_alone(note->data, note->size), kVitalPacket);
}

void send_stack(const char* kind, uint32_t tid, const void* sample, size_t size) {
  if (size > kLargestPacked) return;
  const struct Buffer* note = data_note(kind, sample, size);
  send_packed(pack_like_others(tid, note->data, note->size), 0);
}

void flush_stream(void) {
  send_batch();
  if (is_text) add_repeats(&pending);
  write_pending();
}

static void send_as_text(char* record, struct perf_event_header header) {
  char* body = record + sizeof header;
  if (header.type == kAttrRecord) learn_event(body, header.size - sizeof header);
  if (header.type != PERF_RECORD_SAMPLE) {
    send_record(record, header.size);
    return;
  }
  uint32_t tid = 0;
  header.size =
      (uint16_t)(sizeof header + trim_perfs_sample(body, header.size - sizeof header, &tid));
  memcpy(record, &header, sizeof header);
  send_batch();
  send_packed(pack_like_others(tid, record, header.size), kSamplePacket);
}

// Two kinds of record are followed by bytes that their size does not count.
static uint64_t trailer_of(const char* record, struct perf_event_header header) {
  uint64_t size = 0;
  const size_t width = header.type == kTracingDataRecord ? 4
                       : header.type == kAuxTraceRecord  ? 8
                                                         : 0;
  if (header.size >= sizeof header + width) memcpy(&size, record + sizeof header, width);
  return size;
}

// Returns how much of `data` it has used. `trailer` is how much of one is still to come.
static size_t relay_records(char* data, size_t size, uint64_t* trailer) {
  for (size_t at = 0;;) {
    const size_t part = *trailer < size - at ? *trailer : size - at;
    if (!is_text) append(&pending, data + at, part);
    at += part;
    *trailer -= part;
    struct perf_event_header header;
    if (size - at < sizeof header) return at;
    memcpy(&header, data + at, sizeof header);
    if (header.size < sizeof header) {
      if (!has_failed) say("perf wrote something that is no record, so the recording ends there");
      write_pending();
      has_failed = true;
      return size;
    }
    if (header.size > size - at) return at;
    *trailer = trailer_of(data + at, header);
    if (!is_text) {
      send_record(data + at, header.size);
    } else if (*trailer == 0 && header.type != kRoundRecord) {
      // Only stock perf needs those, and it does not read text.
      send_as_text(data + at, header);
    }
    at += header.size;
  }
}

bool relay_from(int fd) {
  static char data[2 * (kLargestRecord + 1)];
  static size_t size;
  uint64_t trailer = 0;
  bool has_read = false;
  // A note must not land inside a trailer, so this waits for the end of one.
  do {
    if (trailer > 0) poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1);
    const ssize_t count = read(fd, data + size, sizeof data - size);
    if (count < 0 && trailer > 0 && (errno == EAGAIN || errno == EINTR)) continue;
    if (count <= 0) break;
    has_read = true;
    size += (size_t)count;
    if (!has_begun && size < kPipeHeaderSize) break;
    size_t used = has_begun ? 0 : kPipeHeaderSize;
    if (!is_text) append(&pending, data, used);
    has_begun = true;
    used += relay_records(data + used, size - used, &trailer);
    memmove(data, data + used, size -= used);
    write_pending();
  } while (trailer > 0);
  return has_read;
}
