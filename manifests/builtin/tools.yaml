# The tools that `--tool NAME` and `tools: {NAME: auto}` know. Each lands in /usr/bin.
#   source  what `auto` means
#   size    unpacked, with its libraries, for x86_64 on Debian 12; a test keeps it true
#   links   made where the image has nothing of that name
#   needs   kernel capabilities
#   keeps-names  it reads its own symbol table, so it is not stripped
#   trial   the work that `verify --boot` gives it:
#     run     commands; each must end with status 0. CALLER is a program that calls getpriority
#             once, and SCRATCH a directory.
#     input   what they read
#     expect  text that the last one prints only if it did the work
#     shows   that work, in words
#     sign    a file that a running kernel has if it can support the tool
perf:
  summary: Samples stacks
  source: apt:linux-source
  size: 5.7MiB
  needs: [sampling]
  # Its trial is the check `boot-stacks`.
trace:
  summary: Traces system calls; it is perf under another name
  source: apt:linux-source
  size: 5.7MiB
  needs: [syscall-tracing]
  trial:
    run: [[trace, -e, getpriority, CALLER]]
    expect: getpriority(
    shows: saw a system call
    sign: /sys/kernel/tracing/events/syscalls/enable
trace-cmd:
  summary: Records ftrace events
  source: apt:trace-cmd
  size: 3.5MiB
  needs: [tracepoints]
  trial:
    run:
      - [trace-cmd, record, -e, "sched:sched_process_exec", -o, SCRATCH/trace.dat, CALLER]
      - [trace-cmd, report, -i, SCRATCH/trace.dat]
    expect: filename=CALLER
    shows: recorded an event
    sign: /sys/kernel/tracing/events/sched/enable
strace:
  summary: Traces system calls with ptrace, on any kernel
  source: apt:strace
  size: 4.3MiB
  trial:
    run: [[strace, -e, trace=getpriority, CALLER]]
    expect: getpriority(PRIO_PROCESS
    shows: saw a system call
bpftrace:
  summary: Runs BPF tracing scripts; it brings LLVM
  source: apt:bpftrace
  size: 200MiB
  needs: [bpf, bpf-tracing, tracepoints, uprobes]
  # BEGIN and END are uprobes on two of its own functions.
  keeps-names: yes
  trial:
    run:
      - - bpftrace
        - -c
        - CALLER
        - -e
        - 'BEGIN { @word = "ended"; } tracepoint:sched:sched_process_exit { printf("%s %s", comm, @word); }'
    expect: caller ended
    shows: ran a probe
    sign: /sys/kernel/tracing/events/sched/enable
gdbserver:
  summary: Lets the host's gdb debug a program
  source: apt:gdbserver
  size: 5.7MiB
  trial:
    run: [[gdbserver, --no-startup-with-shell, --once, "-", CALLER]]
    # In gdb's remote protocol: `continue`, then `monitor exit`. W00 says "ended with status 0".
    input: "+$c#63+$qRcmd,65786974#d7+"
    expect: $W00
    shows: ran a program to its end
busybox:
  summary: A shell and the usual commands
  source: apt:busybox-static
  size: 1.9MiB
  links: [/bin/busybox, /bin/sh]
  trial:
    run: [[busybox, sh, -c, "CALLER && echo status $?"]]
    expect: status 0
    shows: ran a shell command
