// The parts of pack's init. protocol.h says how it talks to the host.
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>

#include "guest.h"
#include "protocol.h"

// init.c
_Noreturn void init_main(char** argv);
// Descriptors of this program, of its folder, and of a /proc that is mounted nowhere. They outlast
// any change of the root.
extern int own_program;
extern int own_folder;
extern int own_proc;
// An empty filesystem that is mounted nowhere, if the agent is to record.
extern int own_scratch;
// As read_small_file, under a descriptor.
long read_at(int folder, const char* path, char* buffer, size_t size);
long tenths_of_seconds(void);
// Sends the files and facts that are asked for, and ends the guest.
_Noreturn void finish(void);

// orders.c
void read_orders(void);
// The first of that name, or null.
const char* order(const char* name);
long order_number(const char* name);
// All of that name, and then null. Never freed.
char** orders(const char* name);

// channel.c
void open_channel(void);
void send_part(const char* name, const void* data, size_t size);
void send_text(const char* name, const char* format, ...) __attribute__((format(printf, 2, 3)));
// Closes `fd`. Returns false, with errno, if the file could not be read to its end.
bool send_file(const char* name, int fd);
bool host_says(unsigned signal_bit);
_Noreturn void halt(void);
// Tells the host why, and halts.
_Noreturn void give_up(const char* format, ...) __attribute__((format(printf, 1, 2)));

// listing.c
// Of the current directory.
void send_listing(void);

// machine.c
// Returns a descriptor of the filesystem, and leaves no mount behind.
int open_kernel_filesystem(const char* type);
void load_modules(const char* order_name);
void start_network(void);
// Makes the filesystems on disks read-only, and kills the processes if they are in the way.
void put_disks_away(void);

// root.c
// Mounts the root filesystem, and makes it the current directory.
void mount_root(void);
// Makes the current directory the root, as the kernel does.
void switch_root(void);
// The same, but with pack's folder in it, and with room to write even if it is read-only.
void switch_root_with_tools(void);
// From here on, what this process mounts is not seen by others.
bool take_own_mounts(void);
// If the root is read-only and has no place for /proc or /sys, this process gets one that has.
void make_room_for_kernel_filesystems(void);

// processes.c
// The pids of the processes of that name, with commas between them. False if there are none.
bool find_processes(const char* name, struct Buffer* pids);
bool any_is_running(const char* pids);
// For a message. Never freed.
const char* names_of_processes(void);
// Kills the descendants of `ancestor` from that generation on. It is generation 0 itself.
void kill_descendants(int ancestor, int generation);

// command.c
struct Command {
  int pid;
  // From its descriptors 1 to 4.
  struct pollfd pipes[kReadyFd];
  bool has_started;
  bool is_stopped;
  long began;
};
// Of ORDER_COMMAND. One that starts before the image's init has mounts of its own, and outlasts
// that init's SIGTERM.
struct Command start_command(const char* pids, bool is_before_init);
// Sends what it writes for a tenth of a second, and keeps to its time limit. False once it ended.
bool attend(struct Command* command);
void stop_command(struct Command* command);
// Attends to it until it ends, and sends its status.
void finish_command(struct Command* command);
void run_trials(void);

// own_init.c
// Starts the agent, and becomes the image's init.
_Noreturn void start_own_init(char** argv);
