# What a kernel can do, judged from its config. A capability holds if each of its needs does.
#   any       one of these options is on; the first is today's name, the others are older ones
#   choice    the options are true alternatives, so turning one off says nothing of the others
#   built-in  a module will not do, since it is needed before any can be loaded
#   arch      the need applies only there
#   set       the option to turn on, where the one that is tested cannot be set directly
#   after     options that must be on first, or `olddefconfig` silently drops it
sets:
  # What `perf record -g` needs. BPF and ftrace are not among them.
  profiling: [sampling, kernel-symbols, kernel-stacks, user-stacks, procfs, sysfs]

capabilities:
  sampling:
    loses: "`perf record` cannot sample"
    needs: [{any: PERF_EVENTS}]
  kernel-symbols:
    loses: "`perf record` cannot tell where the kernel is loaded, so its frames get no names"
    needs: [{any: KALLSYMS}]
  kernel-stacks:
    loses: "`perf record -g` gets no kernel stacks, or invented ones"
    needs:
      # UNWINDER_GUESS takes any kernel address on the stack for a frame.
      - {arch: x86_64, any: [UNWINDER_ORC, UNWINDER_FRAME_POINTER, ORC_UNWINDER, FRAME_POINTER], choice: yes}
      - {arch: riscv64, any: FRAME_POINTER}
  user-stacks:
    loses: "`perf record -g` gets no user stacks"
    needs: [{any: PERF_EVENTS}]
  hardware-counters:
    loses: "`perf record -e cycles` fails; `-e cpu-clock` still works"
    needs:
      - {any: PERF_EVENTS}
      - {arch: aarch64, any: HW_PERF_EVENTS, set: ARM_PMU}
      - {arch: riscv64, any: [RISCV_PMU_SBI, RISCV_BASE_PMU], after: RISCV_PMU}
  guest-sampling:
    loses: "`perf kvm` cannot sample this kernel's guests"
    needs: [{any: PERF_EVENTS}, {any: KVM, after: VIRTUALIZATION}]
  tracepoints:
    loses: "`perf record -e sched:*` and trace-cmd have no events"
    needs: [{any: EVENT_TRACING, set: ENABLE_DEFAULT_TRACERS, after: FTRACE}]
  syscall-tracing:
    loses: "`trace` sees no system calls"
    needs: [{any: FTRACE_SYSCALLS, after: FTRACE}]
  function-tracing:
    loses: "`perf ftrace` and `trace-cmd record -p function` fail"
    needs: [{any: FUNCTION_TRACER, after: FTRACE}]
  kprobes:
    loses: "`perf probe` cannot add kernel probes"
    needs: [{any: [KPROBE_EVENTS, KPROBE_EVENT], after: [KPROBES, FTRACE]}]
  uprobes:
    loses: "`perf probe -x` cannot add probes to programs"
    needs: [{any: [UPROBE_EVENTS, UPROBE_EVENT], after: [PERF_EVENTS, FTRACE]}]
  bpf:
    loses: "bpftrace and `perf record --off-cpu` fail"
    needs: [{any: BPF_SYSCALL}]
  bpf-tracing:
    loses: "bpftrace cannot attach to anything"
    needs: [{any: BPF_EVENTS, set: KPROBE_EVENTS, after: [PERF_EVENTS, BPF_SYSCALL, KPROBES, FTRACE]}]
  btf:
    loses: "BPF programs cannot read kernel structures by name"
    needs: [{any: DEBUG_INFO_BTF, after: [DEBUG_KERNEL, DEBUG_INFO_DWARF5, BPF_SYSCALL]}]
  debug-info:
    loses: "`perf annotate` shows no kernel source lines"
    needs: [{any: DEBUG_INFO, set: DEBUG_INFO_DWARF5, after: DEBUG_KERNEL}]
  initrd:
    loses: the kernel ignores the image
    needs: [{any: BLK_DEV_INITRD}]
  initrd-gzip:
    loses: the kernel cannot unpack gzip
    needs: [{any: RD_GZIP, after: BLK_DEV_INITRD}]
  initrd-zstd:
    loses: the kernel cannot unpack zstd
    needs: [{any: RD_ZSTD, after: BLK_DEV_INITRD}]
  initrd-xz:
    loses: the kernel cannot unpack xz
    needs: [{any: RD_XZ, after: BLK_DEV_INITRD}]
  initrd-lz4:
    loses: the kernel cannot unpack lz4
    needs: [{any: RD_LZ4, after: BLK_DEV_INITRD}]
  initrd-bzip2:
    loses: the kernel cannot unpack bzip2
    needs: [{any: RD_BZIP2, after: BLK_DEV_INITRD}]
  initrd-lzma:
    loses: the kernel cannot unpack lzma
    needs: [{any: RD_LZMA, after: BLK_DEV_INITRD}]
  elf:
    loses: no program runs
    needs: [{any: BINFMT_ELF, built-in: yes}]
  scripts:
    loses: "a file that starts with `#!` does not run"
    needs: [{any: BINFMT_SCRIPT}]
  procfs:
    loses: perf finds no processes, mappings or kernel address
    needs: [{any: PROC_FS}]
  sysfs:
    loses: "perf finds no CPUs, and not the kernel's build id"
    needs: [{any: SYSFS}]
  devtmpfs:
    loses: /dev has only the nodes that the image brings
    needs: [{any: DEVTMPFS}]
