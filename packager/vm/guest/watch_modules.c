// Notes when each module comes and goes, and where its code lies. The kernel tells perf of neither,
// and has no event for it without tracepoints, so this reads /proc/modules again and again.

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "evidence.h"
#include "guest.h"

struct Module {
  char name[64];
  uint64_t start;
  uint64_t size;
  bool is_loading;
  bool is_described;
};

static struct Buffer known;
// When the look before this one began, and when this one ended. Both are 0 for the first.
static uint64_t after;
static uint64_t by;
static bool has_hidden_addresses;

static bool read_id_from(const char* path, struct BuildId* id) {
  char notes[4096];
  const long size = read_small_file(path, notes, sizeof notes);
  return size > 0 && find_build_id(notes, (size_t)size, id);
}

// "virtio_blk 32768 0 - Live 0xffffffffc0401000 (E)"
static void take_line(char* line, struct Buffer* modules) {
  char* fields[6];
  for (size_t i = 0; i < 6; ++i) fields[i] = strsep(&line, " ");
  if (fields[5] == NULL) return;
  struct Module module = {.start = strtoull(fields[5], NULL, 16),
                          .size = strtoull(fields[1], NULL, 10),
                          .is_loading = strcmp(fields[4], "Loading") == 0};
  snprintf(module.name, sizeof module.name, "%s", fields[0]);
  has_hidden_addresses = has_hidden_addresses || module.start == 0;
  append(modules, &module, sizeof module);
}

static bool read_modules(struct Buffer* modules) {
  static struct Buffer text;
  // It stays open, so that it can be read after the workload has changed the mounts.
  static int fd = -1;
  if (fd < 0) fd = open("/proc/modules", O_RDONLY | O_CLOEXEC);
  if (fd < 0 || lseek(fd, 0, SEEK_SET) != 0) return false;
  text.size = 0;
  char piece[4096];
  for (ssize_t count = 0; (count = read(fd, piece, sizeof piece)) > 0;) {
    append(&text, piece, (size_t)count);
  }
  append(&text, "", 1);
  for (char* rest = text.data; rest != NULL;) take_line(strsep(&rest, "\n"), modules);
  return true;
}

// The folder of sections keeps the addresses of init code after that is freed.
static void describe(struct Module* module) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "/sys/module/%s/notes/.note.gnu.build-id", module->name);
  struct BuildId id;
  const bool has_id = read_id_from(path, &id);
  // The kernel makes the notes last.
  if (!has_id && module->is_loading) return;
  module->is_described = true;
  if (has_id) {
    add_note("id %s %s", module->name, id.text);
    // perf goes by the last name in it, but seeks a file in its cache only for a path.
    snprintf(path, sizeof path, "/lib/modules/%s.ko", module->name);
    if (by == 0) list_build_id(path, true, &id);
  }
  snprintf(path, sizeof path, "/sys/module/%s/sections", module->name);
  DIR* folder = opendir(path);
  if (folder == NULL) return;
  for (const struct dirent* entry = NULL; (entry = readdir(folder)) != NULL;) {
    char address[32];
    snprintf(path, sizeof path, "/sys/module/%s/sections/%s", module->name, entry->d_name);
    if (strstr(entry->d_name, ".text") != NULL &&
        read_small_file(path, address, sizeof address) > 0) {
      add_note("section %s %llx %s", module->name, strtoull(address, NULL, 16), entry->d_name);
    }
  }
  closedir(folder);
}

static bool is_still(const struct Module* old, const struct Module* now) {
  return old->start == now->start && strcmp(old->name, now->name) == 0 &&
         (old->is_loading || !now->is_loading);
}

static void note_change(const char* what, const struct Module* module) {
  add_note("%s %" PRIx64 " %" PRIx64 " %s", what, after, by, module->name);
}

static void note_changes(const struct Buffer* modules) {
  FOR_EACH(const struct Module, old, known) {
    bool stays = false;
    FOR_EACH(const struct Module, module, *modules) stays = stays || is_still(old, module);
    if (!stays) note_change("unload", old);
  }
  FOR_EACH(struct Module, module, *modules) {
    const struct Module* before = NULL;
    FOR_EACH(const struct Module, old, known) before = is_still(old, module) ? old : before;
    if (before == NULL) {
      add_note("load %" PRIx64 " %" PRIx64 " %s %" PRIx64 " %" PRIx64, after, by, module->name,
               module->start, module->size);
    }
    module->is_described = before != NULL && before->is_described;
    if (!module->is_described) describe(module);
    if (!module->is_loading && (before == NULL || before->is_loading)) note_change("live", module);
  }
}

uint64_t look_at_modules(void) {
  const uint64_t began = monotonic_time();
  struct Buffer modules = {0};
  if (!read_modules(&modules)) return 0;
  const uint64_t ended = monotonic_time();
  by = after != 0 ? ended : 0;
  note_changes(&modules);
  free(known.data);
  known = modules;
  after = began;
  return ended - began;
}

void note_kernel(void) {
  if (after != 0 && !has_hidden_addresses) add_note("modules");
  struct BuildId id;
  if (!read_id_from("/sys/kernel/notes", &id)) return;
  add_note("kernel %s", id.text);
  list_build_id("[kernel.kallsyms]", true, &id);
}
