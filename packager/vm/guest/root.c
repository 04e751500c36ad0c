// Mounts a root filesystem from its disk, and moves there.

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "agent.h"

#define DISK GUEST_HOME "/disk"
#define STAND_IN "/.pack-root"

enum { kTriesForDisk = 100 };

// Opens the folder in `parent` whose `file` starts with that line, and gives its name.
static int open_where(int parent, const char* file, const char* line, char name[NAME_MAX + 1]) {
  struct dirent** names = NULL;
  const int count = scandirat(parent, ".", &names, NULL, NULL);
  int found = -1;
  for (int i = 0; i < count; free(names[i++])) {
    char path[PATH_MAX];
    char text[64];
    snprintf(path, sizeof path, "%s/%s", names[i]->d_name, file);
    if (found >= 0 || read_at(parent, path, text, sizeof text) < 0) continue;
    text[strcspn(text, "\n")] = '\0';
    if (strcmp(text, line) != 0) continue;
    found = openat(parent, names[i]->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    snprintf(name, NAME_MAX + 1, "%s", names[i]->d_name);
  }
  free(names);
  return found;
}

// Returns its folder in sysfs.
static int wait_for_device(const char* sector, char name[NAME_MAX + 1]) {
  const int sysfs = open_kernel_filesystem("sysfs");
  if (sysfs < 0) give_up("the root disk cannot be found without sysfs\n  set CONFIG_SYSFS=y");
  const int disks = openat(sysfs, "block", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  close(sysfs);
  int disk = -1;
  for (int tries = 0; tries < kTriesForDisk; ++tries, usleep(100000)) {
    if (disk < 0) disk = open_where(disks, "serial", GUEST_ROOT_SERIAL, name);
    if (disk < 0) continue;
    const int device = strcmp(sector, "0") == 0 ? disk : open_where(disk, "start", sector, name);
    if (device >= 0) return device;
  }
  if (disk < 0) {
    give_up("the kernel found no root disk\n  it needs the drivers virtio_pci and virtio_blk");
  }
  give_up(
      "the kernel found no partition at sector %s of the root disk\n"
      "  set CONFIG_EFI_PARTITION=y and CONFIG_MSDOS_PARTITION=y",
      sector);
}

void mount_root(void) {
  char** const root = orders(ORDER_ROOT);
  char name[NAME_MAX + 1];
  char numbers[32] = "";
  read_at(wait_for_device(root[1], name), "dev", numbers, sizeof numbers);
  char* colon = NULL;
  const unsigned major_number = (unsigned)strtoul(numbers, &colon, 10);
  char node[PATH_MAX];
  snprintf(node, sizeof node, "/dev/%s", name);
  mkdir("/dev", 0755);
  mknod(node, S_IFBLK | 0600, makedev(major_number, (unsigned)strtoul(colon + 1, NULL, 10)));
  mkdir(DISK, 0755);
  const bool is_mounted =
      (order(ORDER_READ_ONLY) == NULL && mount(node, DISK, root[0], 0, root[2]) == 0) ||
      mount(node, DISK, root[0], MS_RDONLY, root[2]) == 0;
  if (!is_mounted || chdir(DISK) != 0) {
    give_up("the kernel cannot mount the root filesystem as %s: %s", root[0],
            errno == ENODEV ? "it has no driver for that" : strerror(errno));
  }
  free(root);
}

void switch_root(void) {
  if (mount(".", "/", NULL, MS_MOVE, NULL) != 0 || chroot(".") != 0 || chdir("/") != 0) {
    give_up("cannot switch to the root filesystem: %s", strerror(errno));
  }
}

static bool is_empty(const char* folder) {
  DIR* stream = opendir(folder);
  int names = 0;
  while (stream != NULL && names < 3 && readdir(stream) != NULL) ++names;
  if (stream != NULL) closedir(stream);
  return stream != NULL && names < 3;
}

// Makes `copy` show that entry of the current directory. An empty folder becomes a writable one.
static bool mirror(const char* name, const char* copy) {
  struct stat status;
  if (lstat(name, &status) != 0) return false;
  if (S_ISLNK(status.st_mode)) {
    char target[PATH_MAX] = "";
    return readlink(name, target, sizeof target - 1) > 0 && symlink(target, copy) == 0;
  }
  if ((S_ISDIR(status.st_mode) ? mkdir(copy, 0) : mknod(copy, S_IFREG, 0)) != 0) return false;
  if (S_ISDIR(status.st_mode) && is_empty(name)) return chmod(copy, status.st_mode & 07777) == 0;
  return mount(name, copy, NULL, MS_BIND | MS_REC, NULL) == 0;
}

// Binds each entry of the current directory into a folder in RAM. That needs no overlayfs.
static bool enter_stand_in(const char* folder) {
  struct dirent** names = NULL;
  const int count = scandir(".", &names, NULL, NULL);
  bool is_whole = count >= 0;
  for (int i = 0; i < count; free(names[i++])) {
    const char* name = names[i]->d_name;
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s/%s", folder, name);
    is_whole = is_whole && (!strcmp(name, ".") || !strcmp(name, "..") || mirror(name, copy));
  }
  free(names);
  return is_whole && chdir(folder) == 0;
}

static bool make_stand_in(void) {
  return mkdir(STAND_IN, 0755) == 0 && mount(STAND_IN, STAND_IN, NULL, MS_BIND, NULL) == 0;
}

static bool has_folder(const char* path) {
  return mkdir(path, 0755) == 0 || access(path, F_OK) == 0;
}

bool take_own_mounts(void) {
  return unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0;
}

void make_room_for_kernel_filesystems(void) {
  if ((has_folder("/proc") && has_folder("/sys")) || !take_own_mounts()) return;
  // "/" stays the old root, and "/.." leads to what is mounted over it.
  if (chdir("/") != 0 || mount("ramfs", "/", "ramfs", 0, NULL) != 0 || !enter_stand_in("/..") ||
      chroot(".") != 0) {
    say("cannot make room for /proc and /sys: %s", strerror(errno));
  }
}

void switch_root_with_tools(void) {
  static const char kHome[] = "." GUEST_HOME;
  const bool has_place = mkdir(kHome, 0755) == 0 ||
                         (make_stand_in() && enter_stand_in(STAND_IN) && mkdir(kHome, 0755) == 0);
  if (!has_place || mount(GUEST_HOME, kHome, NULL, MS_BIND, NULL) != 0) {
    give_up("cannot bring pack's tools into the root filesystem: %s", strerror(errno));
  }
  switch_root();
}
