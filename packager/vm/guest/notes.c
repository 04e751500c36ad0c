// Collects the notes, and adds them to a stream as they come, or to a file once perf has finished
// it.

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "evidence.h"
#include "guest.h"
#include "stream.h"

enum {
  // perf expects a record of this type to be no shorter.
  kShortestNote = 80,
  kIdRecord = 67,
  kIdTableFeature = 2,
  kIdHasSize = 1 << 15,
  kRoomForId = 20,
};

struct Section {
  uint64_t offset;
  uint64_t size;
};

struct FileHeader {
  uint64_t magic;
  uint64_t size;
  uint64_t attr_size;
  struct Section attrs;
  struct Section data;
  struct Section unused;
  uint64_t features[4];
};

static struct Buffer notes;
static struct Buffer ids;

uint64_t monotonic_time(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static size_t round_up(size_t size, size_t unit) {
  return (size + unit - 1) / unit * unit;
}

bool find_build_id(const char* data, size_t size, struct BuildId* id) {
  Elf64_Nhdr header;
  for (size_t at = 0; at + sizeof header <= size;) {
    memcpy(&header, data + at, sizeof header);
    const char* name = data + at + sizeof header;
    const size_t value = at + sizeof header + round_up(header.n_namesz, 4);
    at = value + round_up(header.n_descsz, 4);
    if (value + header.n_descsz > size || header.n_type != NT_GNU_BUILD_ID ||
        header.n_namesz != 4 || memcmp(name, "GNU", 4) != 0 || header.n_descsz == 0 ||
        header.n_descsz > sizeof id->bytes) {
      continue;
    }
    id->size = header.n_descsz;
    memcpy(id->bytes, data + value, id->size);
    for (size_t i = 0; i < id->size; ++i) snprintf(id->text + 2 * i, 3, "%02x", id->bytes[i]);
    return true;
  }
  return false;
}

void add_note(const char* format, ...) {
  char text[PATH_MAX + 512] = NOTE_MARK;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text + strlen(NOTE_MARK), sizeof text - strlen(NOTE_MARK), format, arguments);
  va_end(arguments);
  const size_t size = round_up(strlen(text) + 1, kShortestNote);
  const struct perf_event_header header = {NOTE_RECORD, 0, (uint16_t)(sizeof header + size)};
  append(&notes, &header, sizeof header);
  memcpy(append(&notes, NULL, size), text, strlen(text) + 1);
}

void list_build_id(const char* path, bool is_kernel, const struct BuildId* id) {
  struct {
    struct perf_event_header header;
    int32_t machine;
    unsigned char bytes[kRoomForId];
    unsigned char size[4];
  } entry = {.header.type = kIdRecord, .machine = -1};
  const size_t room = round_up(strlen(path) + 1, 64);
  entry.header.misc = (is_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER) | kIdHasSize;
  entry.header.size = (uint16_t)(sizeof entry + room);
  entry.size[0] = (unsigned char)(id->size < kRoomForId ? id->size : kRoomForId);
  memcpy(entry.bytes, id->bytes, entry.size[0]);
  append(&ids, &entry, sizeof entry);
  memcpy(append(&ids, NULL, room), path, strlen(path) + 1);
}

static void say_they_are_lost(void) {
  say("cannot add to the recording which builds ran, so some may get no names: %s",
      strerror(errno));
}

void add_notes_to_stream(bool with_table) {
  send_records(notes.data, notes.size);
  if (with_table) send_records(ids.data, ids.size);
  notes.size = ids.size = 0;
}

void add_kallsyms_to_stream(void) {
  FILE* list = fopen("/proc/kallsyms", "re");
  if (list == NULL) return;
  char part[32768];
  for (size_t size = sizeof part; size == sizeof part && !stream_has_failed();) {
    size = fread(part, 1, sizeof part, list);
    send_data("kallsyms", part, size);
  }
  fclose(list);
}

// After the records comes a list of where each feature lies, and then the features. The notes go
// before that list, and the table of ids after all else.
static bool rewrite_end(int fd, struct FileHeader* header) {
  const uint64_t end_of_data = header->data.offset + header->data.size;
  const uint64_t old_size = (uint64_t)lseek(fd, 0, SEEK_END);
  size_t count = 0;
  for (size_t i = 0; i < 4; ++i) count += (size_t)__builtin_popcountll(header->features[i]);
  if (old_size < end_of_data + count * sizeof(struct Section)) return true;

  const uint64_t table_bit = 1U << kIdTableFeature;
  const bool adds_table = (header->features[0] & table_bit) == 0 && ids.size > 0;
  const uint64_t shift = notes.size + (adds_table ? sizeof(struct Section) : 0);
  const size_t rest = old_size - end_of_data;
  struct Section* list = malloc(rest + 1);
  const bool was_read = list != NULL && pread(fd, list, rest, (off_t)end_of_data) == (ssize_t)rest;
  if (was_read) {
    for (size_t i = 0; i < count; ++i) list[i].offset += shift;
    const size_t earlier = (size_t)__builtin_popcountll(header->features[0] & (table_bit - 1));
    const struct Section table = {old_size + shift, ids.size};
    header->data.size += notes.size;
    append(&notes, list, earlier * sizeof table);
    if (adds_table) append(&notes, &table, sizeof table);
    append(&notes, list + earlier, rest - earlier * sizeof table);
    if (adds_table) append(&notes, ids.data, ids.size);
    if (adds_table) header->features[0] |= table_bit;
  }
  free(list);
  if (!was_read) return false;
  // The room is taken first, so that a full disk leaves the recording as it was.
  errno = posix_fallocate(fd, (off_t)end_of_data, (off_t)notes.size);
  return errno == 0 &&
         pwrite(fd, notes.data, notes.size, (off_t)end_of_data) == (ssize_t)notes.size &&
         pwrite(fd, header, sizeof *header, 0) == (ssize_t)sizeof *header;
}

void add_notes_to_file(const char* path) {
  // With --threads, perf writes a directory.
  const int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  const int fd =
      openat(folder >= 0 ? folder : AT_FDCWD, folder >= 0 ? "data" : path, O_RDWR | O_CLOEXEC);
  if (folder >= 0) close(folder);
  if (fd < 0) {
    say_they_are_lost();
    return;
  }
  struct FileHeader header;
  const bool is_finished = read(fd, &header, sizeof header) == (ssize_t)sizeof header &&
                           header.size == sizeof header && header.data.size > 0;
  if (is_finished && notes.size > 0 && !rewrite_end(fd, &header)) say_they_are_lost();
  close(fd);
}
