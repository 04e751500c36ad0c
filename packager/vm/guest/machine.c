// Modules, the network and the disks.

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <mntent.h>
#include <net/if.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent.h"

enum { kTriesForCard = 100, kMostInterfaces = 64, kTriesToRemount = 20 };

int open_kernel_filesystem(const char* type) {
  static const char kPlace[] = GUEST_HOME "/mount";
  mkdir(kPlace, 0755);
  if (mount(type, kPlace, type, 0, NULL) != 0) return -1;
  const int fd = open(kPlace, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  umount2(kPlace, MNT_DETACH);
  return fd;
}

static const char* why_not_loaded(int error) {
  if (error == ENOEXEC || error == EINVAL) return "it is not for this kernel, or has a bad option";
  return error == ENOENT ? "it needs a symbol that this kernel lacks" : strerror(error);
}

// A relative path is that of a copy in pack's folder.
void load_modules(const char* order_name) {
  char** const all = orders(order_name);
  for (char** module = all; module[0] != NULL; module += 3) {
    const int fd = openat(own_folder, module[1], O_RDONLY | O_CLOEXEC);
    if (fd < 0) continue;
    // A driver may refuse to stay where its hardware is missing.
    if (syscall(SYS_finit_module, fd, module[2], 0) != 0 && errno != EEXIST && errno != ENODEV) {
      send_text(RESULT_BAD_MODULE, "%s: %s", module[0], why_not_loaded(errno));
    }
    close(fd);
    if (module[1][0] != '/') unlinkat(own_folder, module[1], 0);
  }
  free(all);
}

static bool bring_up(int control, struct ifreq* request) {
  if (ioctl(control, SIOCGIFFLAGS, request) != 0) return false;
  request->ifr_flags |= IFF_UP;
  return ioctl(control, SIOCSIFFLAGS, request) == 0;
}

static bool set_address(int control, struct ifreq* request, unsigned long which, const char* text) {
  const struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {inet_addr(text)}};
  memcpy(&request->ifr_addr, &address, sizeof address);
  return ioctl(control, which, request) == 0;
}

static bool find_card(int control, struct ifreq* request) {
  for (int index = 1; index <= kMostInterfaces; ++index) {
    request->ifr_ifindex = index;
    if (ioctl(control, SIOCGIFNAME, request) != 0 || ioctl(control, SIOCGIFHWADDR, request) != 0) {
      continue;
    }
    const unsigned char* bytes = (unsigned char*)request->ifr_hwaddr.sa_data;
    char text[sizeof GUEST_CARD];
    snprintf(text, sizeof text, "%02x:%02x:%02x:%02x:%02x:%02x", bytes[0], bytes[1], bytes[2],
             bytes[3], bytes[4], bytes[5]);
    if (strcmp(text, GUEST_CARD) == 0) return true;
  }
  return false;
}

void start_network(void) {
  const bool has_card = order(ORDER_NETWORK) != NULL;
  const int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (control < 0 && has_card) give_up("the kernel has no TCP/IP\n  set CONFIG_INET=y");
  if (control < 0) return;
  struct ifreq request = {.ifr_name = "lo"};
  bring_up(control, &request);
  for (int tries = 0; has_card && !find_card(control, &request); usleep(100000)) {
    if (++tries < kTriesForCard) continue;
    give_up("the kernel found no network card\n  it needs the drivers virtio_pci and virtio_net");
  }
  if (has_card && !(set_address(control, &request, SIOCSIFADDR, GUEST_ADDRESS) &&
                    set_address(control, &request, SIOCSIFNETMASK, "255.255.255.0") &&
                    bring_up(control, &request))) {
    give_up("the network card cannot be set up: %s", strerror(errno));
  }
  close(control);
}

// Returns whether none was busy.
static bool remount_disks_read_only(void) {
  FILE* mounts = fdopen(openat(own_proc, "self/mounts", O_RDONLY | O_CLOEXEC), "r");
  bool is_done = true;
  for (const struct mntent* one = NULL; mounts != NULL && (one = getmntent(mounts)) != NULL;) {
    if (strncmp(one->mnt_fsname, "/dev/", 5) != 0) continue;
    if (mount(NULL, one->mnt_dir, NULL, MS_REMOUNT | MS_RDONLY, NULL) != 0 && errno == EBUSY) {
      is_done = false;
    }
  }
  if (mounts != NULL) fclose(mounts);
  return is_done;
}

void put_disks_away(void) {
  sync();
  for (int tries = 0; !remount_disks_read_only() && tries < kTriesToRemount; ++tries) {
    kill(-1, SIGKILL);
    usleep(100000);
  }
  sync();
}
