// Identifies each file that is mapped as code, at the time. perf does not when it compresses or
// writes to a pipe before Linux 5.12, and never for a file that has no build id.

#include <elf.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "evidence.h"
#include "guest.h"

// Summing the code of a file takes a while, so this many may wait for a better moment.
enum { kMostWaiting = 200 };

struct File {
  char* path;
  uint64_t inode;
  uint64_t generation;
  struct stat status;
  struct BuildId id;
  bool has_changed;
  bool has_checksum;
  bool is_noted;
  uint64_t checksum;
  // Open while it waits; else -1.
  int fd;
};

struct MappingRecord {
  struct perf_event_header header;
  uint32_t pid;
  uint32_t tid;
  uint64_t unused[4];
  uint64_t inode;
  uint64_t generation;
  uint64_t rights;
  // The record's time follows it.
  char path[PATH_MAX + 16];
};

static struct Buffer files;
static struct Buffer rings;

// An ELF file of either width that starts at `base` in `fd`.
struct Image {
  int fd;
  uint64_t base;
  bool is_wide;
  uint64_t first_segment;
  uint64_t segment_size;
  unsigned segments;
};

static bool read_at(const struct Image* image, uint64_t offset, void* into, size_t size) {
  return pread(image->fd, into, size, (off_t)(image->base + offset)) == (ssize_t)size;
}

static struct Image image_in(int fd, uint64_t base) {
  struct Image image = {.fd = fd, .base = base};
  union {
    Elf64_Ehdr wide;
    Elf32_Ehdr narrow;
  } header;
  if (!read_at(&image, 0, &header, sizeof header) ||
      memcmp(header.wide.e_ident, ELFMAG, SELFMAG) != 0) {
    return image;
  }
  image.is_wide = header.wide.e_ident[EI_CLASS] == ELFCLASS64;
  image.first_segment = image.is_wide ? header.wide.e_phoff : header.narrow.e_phoff;
  image.segment_size = image.is_wide ? header.wide.e_phentsize : header.narrow.e_phentsize;
  image.segments = image.is_wide ? header.wide.e_phnum : header.narrow.e_phnum;
  return image;
}

static Elf64_Phdr segment_of(const struct Image* image, unsigned number) {
  const uint64_t at = image->first_segment + number * image->segment_size;
  Elf64_Phdr wide;
  Elf32_Phdr narrow;
  if (image->is_wide && read_at(image, at, &wide, sizeof wide)) return wide;
  if (image->is_wide || !read_at(image, at, &narrow, sizeof narrow)) return (Elf64_Phdr){0};
  return (Elf64_Phdr){.p_type = narrow.p_type,
                      .p_flags = narrow.p_flags,
                      .p_offset = narrow.p_offset,
                      .p_filesz = narrow.p_filesz};
}

static bool read_build_id(const struct Image* image, struct BuildId* id) {
  for (unsigned i = 0; i < image->segments; ++i) {
    const Elf64_Phdr segment = segment_of(image, i);
    char notes[4096];
    const size_t size = segment.p_filesz < sizeof notes ? segment.p_filesz : sizeof notes;
    if (segment.p_type == PT_NOTE && read_at(image, segment.p_offset, notes, size) &&
        find_build_id(notes, size, id)) {
      return true;
    }
  }
  return false;
}

static int64_t nanoseconds(struct timespec time) {
  return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static void sum_code(struct File* file) {
  const struct Image image = image_in(file->fd, 0);
  file->checksum = CODE_CHECKSUM_START;
  for (unsigned i = 0; i < image.segments; ++i) {
    const Elf64_Phdr segment = segment_of(&image, i);
    if (segment.p_type != PT_LOAD) continue;
    const uint64_t end = segment.p_offset + segment.p_filesz;
    const uint64_t headers = image.first_segment + image.segments * image.segment_size;
    char piece[65536];
    for (uint64_t at = segment.p_offset > 0 ? segment.p_offset : headers; at < end;
         at += sizeof piece) {
      const size_t size = end - at < sizeof piece ? end - at : sizeof piece;
      if (!read_at(&image, at, piece, size)) break;
      file->checksum = add_to_code_checksum(file->checksum, piece, size);
      file->has_checksum = true;
    }
  }
  struct stat now;
  file->has_changed = fstat(file->fd, &now) != 0 || now.st_size != file->status.st_size ||
                      nanoseconds(now.st_mtim) != nanoseconds(file->status.st_mtim);
  close(file->fd);
  file->fd = -1;
}

// A time that is still to come is from a clock that has been set back since.
static bool has_changed_since(const struct stat* status, uint64_t time) {
  const int64_t age = (int64_t)(monotonic_time() - time);
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  const int64_t changed_ago = nanoseconds(now) - nanoseconds(status->st_ctim);
  return changed_ago >= 0 && changed_ago < age;
}

// `range` is that of the mapping, as /proc/PID/map_files names it. It may be null.
static void take_mapping(int pid, const char* range, const char* path, uint64_t inode,
                         uint64_t generation, uint64_t time) {
  if (path[0] != '/' || inode == 0) return;
  struct File file = {.inode = inode, .generation = generation, .fd = -1};
  // The process may have a root of its own. If it is gone, only the inode can vouch for ours.
  char own_path[PATH_MAX + 64];
  if (range != NULL && strstr(path, " (deleted)") != NULL) {
    // Those names have no leading zeros.
    char* end = NULL;
    const unsigned long long start = strtoull(range, &end, 16);
    snprintf(own_path, sizeof own_path, "/proc/%d/map_files/%llx-%llx", pid, start,
             strtoull(end + 1, NULL, 16));
  } else {
    snprintf(own_path, sizeof own_path, "/proc/%d/root%s", pid, path);
  }
  const bool is_own = stat(own_path, &file.status) == 0;
  const bool is_ours =
      !is_own && stat(path, &file.status) == 0 && (uint32_t)file.status.st_ino == (uint32_t)inode;
  if (!(is_own || is_ours) || !S_ISREG(file.status.st_mode)) return;
  file.has_changed = has_changed_since(&file.status, time);

  FOR_EACH(const struct File, seen, files) {
    if (seen->inode == inode && seen->generation == generation && !strcmp(seen->path, path) &&
        seen->has_changed == file.has_changed &&
        nanoseconds(seen->status.st_ctim) == nanoseconds(file.status.st_ctim)) {
      return;
    }
  }
  if (!file.has_changed) {
    file.fd = open(is_own ? own_path : path, O_RDONLY | O_CLOEXEC);
    if (file.fd < 0) return;
    const struct Image image = image_in(file.fd, 0);
    if (read_build_id(&image, &file.id)) {
      close(file.fd);
      file.fd = -1;
    }
    if (file.fd > kMostWaiting) sum_code(&file);
  }
  file.path = strdup(path);
  if (file.path != NULL) append(&files, &file, sizeof file);
}

void take_running_process(int pid) {
  char line[PATH_MAX + 128];
  snprintf(line, sizeof line, "/proc/%d/maps", pid);
  FILE* maps = fopen(line, "re");
  if (maps == NULL) return;
  // "7f2c0000-7f2c9000 r-xp 00026000 00:02 317      /usr/lib/libc.so.6"
  while (fgets(line, sizeof line, maps) != NULL) {
    char* rest = line;
    char* fields[5];
    for (size_t i = 0; i < 5; ++i) fields[i] = strsep(&rest, " ");
    if (rest == NULL || strchr(fields[1], 'x') == NULL) continue;
    rest[strcspn(rest, "\n")] = '\0';
    take_mapping(pid, fields[0], rest + strspn(rest, " "), strtoull(fields[4], NULL, 10), 0,
                 monotonic_time());
  }
  fclose(maps);
}

static void take_running_processes(const char* pids) {
  if (pids != NULL) {
    for (const char* next = pids; next != NULL; next = strchr(next + 1, ',')) {
      take_running_process((int)strtol(next + (*next == ','), NULL, 10));
    }
    return;
  }
  glob_t found;
  if (glob("/proc/[0-9]*", GLOB_NOSORT, NULL, &found) != 0) return;
  for (size_t i = 0; i < found.gl_pathc; ++i) {
    take_running_process((int)strtol(found.gl_pathv[i] + strlen("/proc/"), NULL, 10));
  }
  globfree(&found);
}

void start_watching_files(bool whole_machine, const char* pids) {
  struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                 .size = sizeof attr,
                                 .config = PERF_COUNT_SW_DUMMY,
                                 .sample_type = PERF_SAMPLE_TIME,
                                 .inherit = !whole_machine,
                                 .exclude_kernel = 1,
                                 .exclude_hv = 1,
                                 .mmap = 1,
                                 .sample_id_all = 1,
                                 .mmap2 = 1,
                                 .use_clockid = 1,
                                 .clockid = CLOCK_MONOTONIC};
  // Other users may lock little memory, and perf needs most of that.
  const size_t size = (size_t)sysconf(_SC_PAGESIZE) * (geteuid() == 0 ? 1 + 8 : 1 + 2);
  for (long cpu = 0, cpus = sysconf(_SC_NPROCESSORS_CONF); cpu < cpus; ++cpu) {
    const int fd = (int)syscall(SYS_perf_event_open, &attr, whole_machine ? -1 : 0, cpu, -1,
                                PERF_FLAG_FD_CLOEXEC);
    void* ring = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (ring != MAP_FAILED) append(&rings, (const void*)&ring, sizeof ring);
    if (fd >= 0) close(fd);
  }
  if (whole_machine) take_running_processes(pids);
}

static void copy_from_ring(const struct perf_event_mmap_page* ring, uint64_t at, void* into,
                           size_t size) {
  const char* data = (const char*)ring + ring->data_offset;
  for (size_t i = 0; i < size; ++i) ((char*)into)[i] = data[(at + i) & (ring->data_size - 1)];
}

static void drain(struct perf_event_mmap_page* ring) {
  const uint64_t head = __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE);
  static struct MappingRecord record;
  for (uint64_t at = ring->data_tail; at < head; at += record.header.size) {
    copy_from_ring(ring, at, &record.header, sizeof record.header);
    if (record.header.type != PERF_RECORD_MMAP2 || record.header.size > sizeof record) continue;
    uint64_t time = 0;
    copy_from_ring(ring, at, &record, record.header.size);
    copy_from_ring(ring, at + record.header.size - sizeof time, &time, sizeof time);
    take_mapping((int)record.pid, NULL, record.path, record.inode, record.generation, time);
  }
  __atomic_store_n(&ring->data_tail, head, __ATOMIC_RELEASE);
}

void look_at_files(void) {
  FOR_EACH(void* const, ring, rings) drain(*ring);
}

// perf's table has room for one build at each path.
static bool stands_for_its_path(const struct File* file) {
  FOR_EACH(const struct File, other, files) {
    if (other == file || strcmp(other->path, file->path) != 0) continue;
    if (other < file || strcmp(other->id.text, file->id.text) != 0) return false;
  }
  return true;
}

static void note_vdso(void) {
  static bool is_noted;
  if (is_noted) return;
  is_noted = true;
  const int memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
  if (memory < 0) return;
  const struct Image image = image_in(memory, getauxval(AT_SYSINFO_EHDR));
  struct BuildId id;
  if (read_build_id(&image, &id)) {
    add_note("vdso %s", id.text);
    list_build_id("[vdso]", false, &id);
  }
  close(memory);
}

static void note_file(struct File* file) {
  file->is_noted = true;
  if (file->fd >= 0) sum_code(file);
  char code[32];
  snprintf(code, sizeof code, NOTE_CODE "%" PRIx64, file->checksum);
  if (!file->has_changed && !file->has_checksum && file->id.size == 0) return;
  add_note("file %" PRIx64 " %" PRIx64 " %s %s", file->inode, file->generation,
           file->has_changed    ? NOTE_CHANGED
           : file->has_checksum ? code
                                : file->id.text,
           file->path);
  if (file->id.size > 0 && stands_for_its_path(file)) list_build_id(file->path, false, &file->id);
}

void note_some_files(void) {
  note_vdso();
  bool has_summed = false;
  FOR_EACH(struct File, file, files) {
    if (file->is_noted || (has_summed && file->fd >= 0)) continue;
    has_summed = has_summed || file->fd >= 0;
    note_file(file);
  }
}

void finish_watching_files(void) {
  look_at_files();
  note_vdso();
  FOR_EACH(struct File, file, files) {
    if (!file->is_noted) note_file(file);
  }
}
