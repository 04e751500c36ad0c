#include <sys/resource.h>
#include <unistd.h>

#include "guest.h"

int caller_main(void) {
  const int priority = getpriority(PRIO_PROCESS, 0);
  // trace-cmd records nothing if its command ends before its reader has started. Each nap lends
  // that reader the CPU; a single long one could pass while the host has paused the guest.
  for (int nap = 0; nap < 20; ++nap) usleep(10000);
  return priority;
}
