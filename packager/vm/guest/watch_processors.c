// perf opens its events once, on the processors that are online then. Work on any other leaves no
// trace, not even a count of lost samples.

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "evidence.h"
#include "guest.h"

struct Processor {
  unsigned long number;
  // Of its folder `topology`, which the kernel makes anew each time that it comes online.
  ino_t inode;
  bool is_noted;
};

static int folder = -1;
static bool is_for_whole_machine;
static struct Buffer known;

static struct Buffer online_processors(void) {
  struct Buffer online = {0};
  struct dirent** names = NULL;
  const int count = scandirat(folder, ".", &names, NULL, NULL);
  for (int i = 0; i < count; free(names[i++])) {
    char path[sizeof names[i]->d_name + sizeof "/topology"];
    snprintf(path, sizeof path, "%s/topology", names[i]->d_name);
    struct stat status;
    if (strncmp(path, "cpu", 3) != 0 || fstatat(folder, path, &status, 0) != 0) continue;
    const struct Processor processor = {strtoul(path + 3, NULL, 10), status.st_ino, false};
    append(&online, &processor, sizeof processor);
  }
  free(names);
  return online;
}

void start_watching_processors(bool whole_machine) {
  is_for_whole_machine = whole_machine;
  // An init may take /sys away later.
  folder = open("/sys/devices/system/cpu", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  known = online_processors();
}

static struct Processor* find_known(unsigned long number) {
  FOR_EACH(struct Processor, processor, known) {
    if (processor->number == number) return processor;
  }
  return NULL;
}

void look_at_processors(void) {
  const struct Buffer online = online_processors();
  FOR_EACH(struct Processor, now, online) {
    struct Processor* before = find_known(now->number);
    // The events of a thread outlast a pause of their processor. Those of a processor do not.
    if (before && (before->is_noted || before->inode == now->inode || !is_for_whole_machine))
      continue;
    if (before == NULL) before = append(&known, now, sizeof *now);
    before->is_noted = true;
    add_note("unsampled %lx", now->number);
  }
  free(online.data);
}
