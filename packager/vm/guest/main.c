#include <string.h>
#include <unistd.h>

#include "agent.h"

int main(int argc, char** argv) {
  if (getpid() == 1 && argc > 0 && strcmp(argv[0], GUEST_INIT) == 0) init_main(argv);
  if (argc > 0 && strcmp(argv[0], GUEST_CALLER) == 0) return caller_main();
  if (argc == 2 && strcmp(argv[1], "--probe") == 0) return probe_main();
  if (argc > 2 && strcmp(argv[1], "--report-start") == 0) {
    return report_start_main(argv[2], argv + 3);
  }
  return record_main(argc, argv);
}
