# How `verify --without-perf-tools` recognises a profiler, tracer or debugger: a file is that tool
# if it holds all of these strings. They are messages, so they survive stripping and renaming.
# The first match counts.
perf: ["perf record [<options>]", "PERF_EXEC_PATH"]
pack-record: ["usage: pack-record", "--no-buildid-cache"]
strace: ["+++ exited with %d +++", "PTRACE_SYSCALL", "must have PROG [ARGS] or -p PID"]
ltrace: ["Trace library calls of a given program"]
trace-cmd: ["trace-cmd", "record a trace into a trace.dat file"]
bpftrace: ["BPFTRACE_", "No probes to attach"]
bpftool: ["OBJECT := { prog | map"]
gdb: ["GNU gdb %s%s", "The program is not being run."]
gdbserver: ["gdbserver", "Remote debugging using"]
lldb-server: ["lldb-server", "qLaunchGDBServer"]
uftrace: ["uftrace.data", "libmcount"]
valgrind: ["VALGRIND_LAUNCHER", "valgrind: "]
