# What `auto` means for each tool. A tool lands in /usr/bin; `links` are made where the image has
# nothing of that name; `needs` are kernel capabilities.
perf:
  source: apt:linux-source
  needs: [sampling]
trace:
  source: apt:linux-source
  needs: [syscall-tracing]
busybox:
  source: apt:busybox-static
  links: [/bin/busybox, /bin/sh]
strace:
  source: apt:strace
trace-cmd:
  source: apt:trace-cmd
  needs: [tracepoints]
gdbserver:
  source: apt:gdbserver
