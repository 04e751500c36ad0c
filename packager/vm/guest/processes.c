// Finds processes in /proc.

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent.h"

enum { kNameRoom = 16 };

struct Process {
  int pid;
  int parent;
  char name[kNameRoom];
  // The last part of its program's path. Kernel threads and zombies have none.
  char program[NAME_MAX + 1];
};

// A process whose first thread has ended looks like a zombie.
static bool has_other_threads(int pid) {
  char path[64];
  snprintf(path, sizeof path, "%d/task", pid);
  struct stat status;
  // The folder has two links of its own, and one for each thread.
  return fstatat(own_proc, path, &status, 0) == 0 && status.st_nlink > 3;
}

static bool read_process(struct Process* process) {
  char path[64];
  char text[PATH_MAX] = "";
  snprintf(path, sizeof path, "%d/exe", process->pid);
  if (readlinkat(own_proc, path, text, sizeof text - 1) > 0 && strrchr(text, '/') != NULL) {
    snprintf(process->program, sizeof process->program, "%s", strrchr(text, '/') + 1);
  }
  // "PID (NAME) STATE PARENT ..."
  snprintf(path, sizeof path, "%d/stat", process->pid);
  if (read_at(own_proc, path, text, sizeof text) <= 0) return false;
  const char* name = strchr(text, '(');
  char* end = strrchr(text, ')');
  if (name == NULL || end == NULL || (end[2] == 'Z' && !has_other_threads(process->pid)))
    return false;
  process->parent = (int)strtol(end + 3, NULL, 10);
  *end = '\0';
  snprintf(process->name, sizeof process->name, "%s", name + 1);
  return true;
}

// All but this one.
static struct Buffer list_processes(void) {
  struct Buffer list = {0};
  struct dirent** names = NULL;
  const int count = scandirat(own_proc, ".", &names, NULL, NULL);
  for (int i = 0; i < count; free(names[i++])) {
    struct Process process = {.pid = (int)strtol(names[i]->d_name, NULL, 10)};
    if (process.pid > 0 && process.pid != getpid() && read_process(&process)) {
      append(&list, &process, sizeof process);
    }
  }
  free(names);
  return list;
}

// The kernel keeps only the start of a long name. The program or an argument, such as the path of a
// script, has the rest.
static bool has_name(const struct Process* process, const char* name) {
  if (strcmp(process->program, name) == 0) return true;
  if (strncmp(process->name, name, kNameRoom - 1) != 0) return false;
  if (strlen(name) < kNameRoom) return true;
  char path[64];
  char words[PATH_MAX];
  snprintf(path, sizeof path, "%d/cmdline", process->pid);
  const long size = read_at(own_proc, path, words, sizeof words);
  for (const char* word = words; word < words + size; word += strlen(word) + 1) {
    const char* last = basename(word);
    if (strncmp(last, name, kNameRoom - 1) == 0) return strcmp(last, name) == 0;
  }
  return strncmp(process->program, name, kNameRoom - 1) != 0;
}

bool any_is_running(const char* pids) {
  for (char* rest = NULL; *pids != '\0'; pids = rest + (*rest == ',')) {
    struct Process process = {.pid = (int)strtol(pids, &rest, 10)};
    if (read_process(&process)) return true;
  }
  return false;
}

bool find_processes(const char* name, struct Buffer* pids) {
  const struct Buffer list = list_processes();
  FOR_EACH(struct Process, process, list) {
    char number[16];
    snprintf(number, sizeof number, "%d", process->pid);
    if (!has_name(process, name) && strcmp(number, name) != 0) continue;
    if (pids->size > 0) pids->data[pids->size - 1] = ',';
    append(pids, number, strlen(number) + 1);
  }
  free(list.data);
  return pids->size > 0;
}

const char* names_of_processes(void) {
  struct Buffer text = {0};
  const struct Buffer list = list_processes();
  FOR_EACH(struct Process, process, list) {
    if (process->program[0] == '\0') continue;
    if (text.size > 0) append(&text, ", ", 2);
    append(&text, process->name, strlen(process->name));
  }
  free(list.data);
  append(&text, NULL, 1);
  return text.data;
}

static void kill_below(const struct Buffer* list, int ancestor, int generation) {
  if (generation <= 0) kill(ancestor, SIGKILL);
  FOR_EACH(struct Process, process, *list) {
    if (process->parent == ancestor) kill_below(list, process->pid, generation - 1);
  }
}

void kill_descendants(int ancestor, int generation) {
  const struct Buffer list = list_processes();
  kill_below(&list, ancestor, generation);
  free(list.data);
}
