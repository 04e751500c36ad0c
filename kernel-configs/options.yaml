# The part of Kconfig that the capabilities rest on: what `make olddefconfig` will keep, drop or
# switch on. `pack kconfig apply` does not trust this, and asks the kernel's own kconfig.
#   depends   what must hold, or the option is silently dropped: an option that is on, or
#             {off: OPTION}, or {is: OPTION} with conditions
#   set-by    it has no prompt: it is on if one of these is; the first is the one to set
#   default   it comes on by itself when what it depends on does
#   fixed     nobody can set it, except through `set-by`; most tell what the architecture supports
#   arch, since, before   where an item applies, or which versions have the option. An option that
#             a config mentions exists, whatever its header says: vendors backport.
#   why       said where the option is set only for another's sake, or cannot be set
choices:
  - [UNWINDER_ORC, UNWINDER_FRAME_POINTER, UNWINDER_GUESS]
  - [ORC_UNWINDER, FRAME_POINTER_UNWINDER, GUESS_UNWINDER]
  - [DEBUG_INFO_NONE, DEBUG_INFO_DWARF_TOOLCHAIN_DEFAULT, DEBUG_INFO_DWARF4, DEBUG_INFO_DWARF5]

options:
  # Sampling
  PERF_EVENTS: {depends: HAVE_PERF_EVENTS}
  HAVE_PERF_EVENTS: {fixed: yes, why: the architecture has no perf events in this version}
  UNWINDER_ORC: {since: "4.15"}
  UNWINDER_FRAME_POINTER: {since: "4.15"}
  ORC_UNWINDER: {since: "4.14", before: "4.15"}
  HW_PERF_EVENTS: {set-by: ARM_PMU}
  ARM_PMU: {depends: PERF_EVENTS, default: yes, why: the driver for Arm's counters}
  RISCV_PMU: {since: "5.18", depends: PERF_EVENTS, default: yes, why: the base of the counter drivers}
  RISCV_PMU_SBI: {since: "5.18", depends: [RISCV_PMU, RISCV_SBI], default: yes}
  RISCV_SBI: {fixed: yes, why: a kernel that runs in machine mode has no firmware to ask}

  # Hosts
  VIRTUALIZATION: {why: the menu that holds KVM}
  KVM:
    depends:
      - VIRTUALIZATION
      - {is: HIGH_RES_TIMERS, arch: x86_64, before: "6.12"}
      - {is: RISCV_SBI, arch: riscv64}
  HIGH_RES_TIMERS: {why: KVM times its guests with them}
  KVM_INTEL: {depends: KVM}
  KVM_AMD: {depends: KVM}
  GUEST_PERF_EVENTS:
    since: "5.17"
    depends: PERF_EVENTS
    set-by:
      - {is: KVM, arch: [x86_64, aarch64]}
      - {is: KVM, arch: riscv64, since: "6.13"}
    fixed: yes
    why: KVM brings it, but on RISC-V only from Linux 6.13

  # Tracing
  FTRACE: {depends: TRACING_SUPPORT, why: the menu that holds all tracing}
  TRACING_SUPPORT: {fixed: yes, why: the architecture has no tracing in this version}
  EVENT_TRACING:
    depends: FTRACE
    set-by: [ENABLE_DEFAULT_TRACERS, FTRACE_SYSCALLS, FUNCTION_TRACER, KPROBE_EVENTS, KPROBE_EVENT,
             UPROBE_EVENTS, UPROBE_EVENT, SCHED_TRACER, IRQSOFF_TRACER, PREEMPT_TRACER, HWLAT_TRACER,
             OSNOISE_TRACER, TIMERLAT_TRACER, BLK_DEV_IO_TRACE, MMIOTRACE, HIST_TRIGGERS,
             SYNTH_EVENTS, USER_EVENTS]
  ENABLE_DEFAULT_TRACERS: {depends: FTRACE, why: the cheapest way to get trace events}
  FTRACE_SYSCALLS: {depends: [FTRACE, HAVE_SYSCALL_TRACEPOINTS]}
  HAVE_SYSCALL_TRACEPOINTS:
    fixed: yes
    why: the architecture has no system-call events in this version
  FUNCTION_TRACER: {depends: [FTRACE, HAVE_FUNCTION_TRACER]}
  HAVE_FUNCTION_TRACER:
    fixed: yes
    why: RISC-V has no function tracer in a preemptible or execute-in-place kernel
  KPROBES:
    depends: [{is: MODULES, before: "6.11"}, HAVE_KPROBES]
    why: it puts breakpoints into the kernel
  MODULES: {why: "before Linux 6.11, kprobes takes its memory from the module loader"}
  HAVE_KPROBES: {fixed: yes, why: the architecture has no kprobes in this version}
  KPROBE_EVENTS: {since: "4.11", depends: [FTRACE, KPROBES], default: yes}
  KPROBE_EVENT: {before: "4.11", depends: [FTRACE, KPROBES], default: yes}
  UPROBE_EVENTS:
    since: "4.11"
    depends: [FTRACE, PERF_EVENTS, MMU, ARCH_SUPPORTS_UPROBES]
    default: yes
    why: BPF attaches through probe events, and these need no kprobes
  UPROBE_EVENT:
    before: "4.11"
    depends: [FTRACE, PERF_EVENTS, MMU, ARCH_SUPPORTS_UPROBES]
    why: BPF attaches through probe events, and these need no kprobes
  ARCH_SUPPORTS_UPROBES: {fixed: yes, why: the architecture has no uprobes in this version}
  MMU: {fixed: yes, why: a kernel with no MMU runs no ordinary program}

  # BPF and debug info
  BPF_SYSCALL: {why: it loads BPF programs}
  BPF_EVENTS:
    depends: [FTRACE, PERF_EVENTS, BPF_SYSCALL]
    set-by: [UPROBE_EVENTS, UPROBE_EVENT, KPROBE_EVENTS, KPROBE_EVENT]
  DEBUG_KERNEL: {why: the menu that holds debug info}
  DEBUG_INFO:
    depends: DEBUG_KERNEL
    set-by:
      - {is: DEBUG_INFO_DWARF_TOOLCHAIN_DEFAULT, since: "5.18"}
      - {is: DEBUG_INFO_DWARF4, since: "5.18"}
      - {is: DEBUG_INFO_DWARF5, since: "5.18"}
    why: BTF is made from DWARF
  DEBUG_INFO_DWARF_TOOLCHAIN_DEFAULT: {depends: DEBUG_KERNEL, why: it puts DWARF into vmlinux}
  DEBUG_INFO_DWARF4: {depends: DEBUG_KERNEL}
  DEBUG_INFO_DWARF5: {depends: DEBUG_KERNEL}
  DEBUG_INFO_BTF:
    since: "5.2"
    depends:
      - DEBUG_INFO
      - {is: BPF_SYSCALL, since: "5.15"}
      - {off: DEBUG_INFO_REDUCED}
      - {off: DEBUG_INFO_SPLIT}
      - {off: GCC_PLUGIN_RANDSTRUCT}
  DEBUG_INFO_REDUCED: {why: reduced DWARF has no types to make BTF from}
  DEBUG_INFO_SPLIT: {why: pahole cannot read split DWARF}
  GCC_PLUGIN_RANDSTRUCT:
    fixed: yes
    why: BTF would give away the shuffled layout of structures; turn that hardening off first

  # Booting
  BLK_DEV_INITRD: {why: it unpacks the initrd}
  RD_GZIP: {depends: BLK_DEV_INITRD, default: yes}
  RD_BZIP2: {depends: BLK_DEV_INITRD, default: yes}
  RD_LZMA: {depends: BLK_DEV_INITRD, default: yes}
  RD_XZ: {depends: BLK_DEV_INITRD, default: yes}
  RD_LZ4: {depends: BLK_DEV_INITRD, default: yes}
  RD_ZSTD: {since: "5.9", depends: BLK_DEV_INITRD, default: yes}
  BINFMT_ELF: {depends: MMU}
  TTY: {why: a serial console is a terminal}
  SERIAL_8250: {depends: TTY, why: the serial port's driver}
  SERIAL_8250_CONSOLE: {depends: {is: SERIAL_8250, built-in: yes}}
  SERIAL_OF_PLATFORM: {depends: {is: SERIAL_8250, built-in: yes}}
  SERIAL_AMBA_PL011: {depends: TTY, why: the serial port's driver}
  SERIAL_AMBA_PL011_CONSOLE: {depends: {is: SERIAL_AMBA_PL011, built-in: yes}}
