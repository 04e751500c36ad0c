// The recorder's own command line.

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "perf_command.h"

static const char kUsage[] =
    "usage: pack-record [OPTIONS] [--] COMMAND...\n"
    "       pack-record [OPTIONS] -a|-p PID [-d SECONDS]\n"
    "Records user and kernel stacks with perf.\n"
    "  -o, --output FILE      default perf.data; - is standard output, /dev/fd/N a descriptor\n"
    "      --text             write lines that survive a console; by default to standard output\n"
    "      --wall             also record where each thread waits, and for how long\n"
    "  -e, --event EVENT      repeatable; default cycles where counters work, else cpu-clock\n"
    "  -F, --frequency HZ     default 199; a tracepoint is recorded at every hit\n"
    "  -g, --call-graph MODE  dwarf (default), dwarf,BYTES or fp\n"
    "  -a, --all              record every process\n"
    "  -p, --pid PID          record a running process\n"
    "  -d, --duration SECONDS stop after this long; there is no need for `sleep`\n"
    "  -X, --perf-arg ARG     pass ARG on to perf record\n"
    "      --ready-fd N       write a line end to this descriptor once perf samples\n"
    "      --no-kallsyms      leave the kernel's names out of a stream\n"
    "A pipe, --text and --wall get a stream, which is complete in itself. Beside any other\n"
    "recording, FILE.kallsyms and FILE.modules are saved.\n"
    "example: pack-record -o /tmp/perf.data -- /usr/bin/app --flag\n";

static _Noreturn void leave(FILE* stream, int status) {
  fputs(kUsage, stream);
  exit(status);
}

struct Options parse_options(int argc, char** argv) {
  static const struct option kLong[] = {
      {"output", 1, NULL, 'o'},     {"event", 1, NULL, 'e'},    {"frequency", 1, NULL, 'F'},
      {"call-graph", 1, NULL, 'g'}, {"all", 0, NULL, 'a'},      {"pid", 1, NULL, 'p'},
      {"duration", 1, NULL, 'd'},   {"perf-arg", 1, NULL, 'X'}, {"text", 0, NULL, 'T'},
      {"wall", 0, NULL, 'W'},       {"ready-fd", 1, NULL, 'R'}, {"no-kallsyms", 0, NULL, 'K'},
      {"help", 0, NULL, 'h'},       {NULL, 0, NULL, 0}};
  struct Options options = {.frequency = "199", .call_graph = "dwarf", .ready_fd = -1};
  for (int flag = 0; (flag = getopt_long(argc, argv, "+o:e:F:g:ap:d:X:h", kLong, NULL)) != -1;) {
    char* end = NULL;
    switch (flag) {
      case 'o':
        options.output = optarg;
        break;
      case 'F':
        options.frequency = optarg;
        break;
      case 'g':
        options.call_graph = optarg;
        break;
      case 'X':
        add(optarg);
        break;
      case 'e':
        add("-e");
        add(options.event = optarg);
        break;
      case 'a':
        add("-a");
        options.is_whole_machine = true;
        break;
      case 'p':
        add("-p");
        add(options.pids = optarg);
        break;
      case 'd':
        options.duration = (unsigned)strtoul(optarg, &end, 10);
        if (*end != '\0' || options.duration == 0) leave(stderr, 2);
        break;
      case 'T':
        options.is_text = true;
        break;
      case 'W':
        options.has_waits = true;
        break;
      case 'K':
        options.leaves_out_kallsyms = true;
        break;
      case 'R':
        options.ready_fd = (int)strtol(optarg, &end, 10);
        if (*end != '\0' || options.ready_fd <= STDERR_FILENO) leave(stderr, 2);
        break;
      case 'h':
        leave(stdout, 0);
      default:
        leave(stderr, 2);
    }
  }
  if (optind == argc && !options.is_whole_machine && options.pids == NULL) leave(stderr, 2);
  if (options.output == NULL) options.output = options.is_text ? "-" : "perf.data";
  return options;
}
