# What a kernel can do, judged from its config. A capability holds if each of its needs does.
#   any       one of these options is on; the first that the kernel has is the one to set
#   set       the options to set instead of that one
#   off       this option is not on
#   built-in  a module will not do, since it is needed before any can be loaded
#   arch, since, before   the need applies only there, from that version on, or before that one
# What an option depends on is in options.yaml.
sets:
  # What `perf record -g` needs. BPF and ftrace are not among them.
  profiling: [sampling, kernel-symbols, kernel-stacks, user-stacks, procfs, sysfs, perf-syscalls]
  tracing: [profiling, tracepoints, syscall-tracing, function-tracing, kprobes, uprobes]
  bpf-tools: [profiling, tracepoints, kprobes, uprobes, bpf, bpf-tracing, btf]
  # What `perf kvm` needs of the host.
  kvm-host: [sampling, guest-sampling, kernel-symbols, procfs, sysfs, perf-syscalls]
  qemu-guest: [initrd, initrd-gzip, elf, scripts, procfs, sysfs, devtmpfs, qemu-console]

# A production kernel needs these too, so forbidding a set leaves them alone.
everyday: [kernel-symbols, kernel-stacks, procfs, sysfs, perf-syscalls]

# `pack kconfig apply` does not let these go off unless a fragment says so. Each is a pattern.
protections:
  - [CRYPTO_FIPS, MODULE_SIG, MODULE_SIG_FORCE, MODULE_SIG_ALL, KEXEC_SIG, KEXEC_SIG_FORCE]
  - [LOCK_DOWN_KERNEL_FORCE_INTEGRITY, LOCK_DOWN_KERNEL_FORCE_CONFIDENTIALITY, LOCK_DOWN_IN_EFI_SECURE_BOOT]
  - [SECURITY, SECURITY_*, SECCOMP, SECCOMP_FILTER, BPF_UNPRIV_DEFAULT_OFF, STATIC_USERMODEHELPER]
  - [INTEGRITY, INTEGRITY_SIGNATURE, IMA, IMA_APPRAISE, EVM, DM_VERITY, DM_VERITY_VERIFY_*, FS_VERITY]
  - [STRICT_*_RWX, STRICT_DEVMEM, IO_STRICT_DEVMEM, RANDOMIZE_BASE, RANDOMIZE_MEMORY, RANDOMIZE_KSTACK_*]
  - [STACKPROTECTOR, STACKPROTECTOR_STRONG, VMAP_STACK, SHADOW_CALL_STACK, CFI, CFI_CLANG, X86_KERNEL_IBT]
  - [FORTIFY_SOURCE, HARDENED_USERCOPY, SLAB_FREELIST_*, INIT_ON_*_DEFAULT_ON, INIT_STACK_ALL_*]
  - [RANDSTRUCT, GCC_PLUGIN_STACKLEAK, KSTACK_ERASE, ZERO_CALL_USED_REGS, ARM64_PTR_AUTH*, ARM64_BTI*]
  - [CPU_MITIGATIONS, MITIGATION_*, RETPOLINE, RETHUNK, PAGE_TABLE_ISOLATION, UNMAP_KERNEL_AT_EL0]
  - [AMD_MEM_ENCRYPT, INTEL_TDX_GUEST]

capabilities:
  sampling:
    loses: "`perf record` cannot sample"
    needs:
      - {any: PERF_EVENTS, why: perf_event_open is the system call that perf samples with}
  kernel-symbols:
    loses: "`perf record` cannot tell where the kernel is loaded, so its frames get no names"
    needs:
      - {any: KALLSYMS, why: perf reads the kernel's address from /proc/kallsyms}
  kernel-stacks:
    loses: "`perf record -g` gets no kernel stacks, or invented ones"
    # arm64 always has frame pointers.
    needs:
      - arch: x86_64
        any: [UNWINDER_ORC, UNWINDER_FRAME_POINTER, ORC_UNWINDER, FRAME_POINTER]
        why: the kernel walks its stack by ORC tables or by frame pointers
      - arch: x86_64
        off: UNWINDER_GUESS
        why: the guessing unwinder takes any kernel address on the stack for a frame
      - {arch: riscv64, any: FRAME_POINTER, why: the kernel walks its stack by frame pointers}
  user-stacks:
    loses: "`perf record -g` gets no user stacks"
    needs:
      - {any: PERF_EVENTS, why: the kernel walks or copies the user stack at each sample}
  perf-syscalls:
    loses: "`perf record` stops as it starts"
    needs:
      - {any: EVENTFD, why: perf record wakes itself through an eventfd}
      - {any: FUTEX, why: glibc aborts perf where futexes are missing}
  fast-sampling:
    loses: "`perf record -e cpu-clock` samples no faster than the timer tick"
    needs:
      - {any: HIGH_RES_TIMERS, why: cpu-clock is a timer}
  hardware-counters:
    loses: "`perf record -e cycles` fails; `-e cpu-clock` still works"
    needs:
      - {any: PERF_EVENTS, why: counters are perf events}
      - arch: x86_64
        any: [CPU_SUP_INTEL, CPU_SUP_AMD]
        set: [CPU_SUP_INTEL, CPU_SUP_AMD]
        why: each vendor's counter driver comes with the support for its processors
      - {arch: aarch64, any: HW_PERF_EVENTS, why: the driver for Arm's counters}
      - {arch: riscv64, any: RISCV_PMU_SBI, why: the only RISC-V counter driver that can sample}
  guest-sampling:
    loses: "`perf kvm record` cannot sample this kernel's guests"
    needs:
      - {any: PERF_EVENTS, why: the host takes the samples}
      - {any: KVM, why: perf sees into KVM's guests only}
      - arch: x86_64
        any: [KVM_INTEL, KVM_AMD]
        set: [KVM_INTEL, KVM_AMD]
        why: KVM runs no guest without its vendor's half
      - arch: [x86_64, aarch64]
        since: "5.17"
        any: GUEST_PERF_EVENTS
        why: KVM tells perf where the guest was
      - {arch: riscv64, any: GUEST_PERF_EVENTS, why: KVM tells perf where the guest was}
  tracepoints:
    loses: "`perf record -e sched:*`, `perf kvm stat` and trace-cmd have no events"
    needs:
      - {any: EVENT_TRACING, why: tracefs lists the events}
      - {off: LOCK_DOWN_KERNEL_FORCE_CONFIDENTIALITY, why: lockdown closes tracefs and probes even to root}
  syscall-tracing:
    loses: "`perf trace` cannot pick system calls by name, or show their arguments"
    needs:
      - {any: FTRACE_SYSCALLS, why: it gives each system call an event}
      - {off: LOCK_DOWN_KERNEL_FORCE_CONFIDENTIALITY, why: lockdown closes tracefs and probes even to root}
  function-tracing:
    loses: "`perf ftrace` and `trace-cmd record -p function` fail"
    needs:
      - {any: FUNCTION_TRACER, why: it puts a hook at the start of each kernel function}
      - {off: LOCK_DOWN_KERNEL_FORCE_CONFIDENTIALITY, why: lockdown closes tracefs and probes even to root}
  kprobes:
    loses: "`perf probe` cannot add kernel probes"
    needs:
      - {any: [KPROBE_EVENTS, KPROBE_EVENT], why: it makes kernel probes into events}
      - {off: LOCK_DOWN_KERNEL_FORCE_CONFIDENTIALITY, why: lockdown closes tracefs and probes even to root}
  uprobes:
    loses: "`perf probe -x` cannot add probes to programs"
    needs:
      - {any: [UPROBE_EVENTS, UPROBE_EVENT], why: it makes probes in programs into events}
      - {off: LOCK_DOWN_KERNEL_FORCE_CONFIDENTIALITY, why: lockdown closes tracefs and probes even to root}
  bpf:
    loses: "`perf record --off-cpu` and bpftrace fail; sampling needs no BPF"
    needs:
      - {any: BPF_SYSCALL, why: it loads BPF programs}
  bpf-tracing:
    loses: "`perf record --off-cpu` and bpftrace cannot attach their programs"
    needs:
      - {any: BPF_EVENTS, why: it runs BPF programs at probes and tracepoints}
      - {off: LOCK_DOWN_KERNEL_FORCE_CONFIDENTIALITY, why: lockdown closes tracefs and probes even to root}
  btf:
    loses: "`perf lock contention -b` and bpftrace cannot read kernel structures by name"
    needs:
      - {any: DEBUG_INFO_BTF, why: it describes the kernel's types; the build needs pahole}
  debug-info:
    loses: "`perf annotate` and `perf probe -L` show no kernel source lines"
    needs:
      - {any: DEBUG_INFO, why: it puts DWARF into vmlinux; the image that boots does not grow}
  initrd:
    loses: the kernel ignores the image, and perf with it
    needs:
      - {any: BLK_DEV_INITRD, why: it unpacks the initrd}
  initrd-gzip:
    loses: the kernel cannot unpack gzip
    needs: [{any: RD_GZIP, why: the decompressor for gzip initrds}]
  initrd-zstd:
    loses: the kernel cannot unpack zstd
    needs: [{any: RD_ZSTD, why: the decompressor for zstd initrds}]
  initrd-xz:
    loses: the kernel cannot unpack xz
    needs: [{any: RD_XZ, why: the decompressor for xz initrds}]
  initrd-lz4:
    loses: the kernel cannot unpack lz4
    needs: [{any: RD_LZ4, why: the decompressor for lz4 initrds}]
  initrd-bzip2:
    loses: the kernel cannot unpack bzip2
    needs: [{any: RD_BZIP2, why: the decompressor for bzip2 initrds}]
  initrd-lzma:
    loses: the kernel cannot unpack lzma
    needs: [{any: RD_LZMA, why: the decompressor for lzma initrds}]
  elf:
    loses: no program runs, not even `perf`
    needs:
      - {any: BINFMT_ELF, built-in: yes, why: init and perf are ELF programs}
  scripts:
    loses: "a file that starts with `#!` does not run, so write `perf record sh FILE`"
    needs:
      - {any: BINFMT_SCRIPT, why: it starts a script's interpreter}
  procfs:
    loses: "`perf record` finds no processes, mappings or kernel address"
    needs:
      - {any: PROC_FS, why: perf reads processes and their mappings from /proc}
  sysfs:
    loses: "`perf record` finds no CPUs, and not the kernel's build id"
    needs:
      - {any: SYSFS, why: perf reads CPUs and event sources from /sys}
  devtmpfs:
    loses: /dev has only the nodes that the image brings, so `perf record` may have no disk to write to
    needs:
      - {any: DEVTMPFS, why: it fills /dev}
  qemu-console:
    loses: "nothing that the kernel or `perf` prints reaches QEMU's serial port"
    needs:
      - {any: PRINTK, why: the kernel's messages}
      - {arch: [x86_64, riscv64], any: SERIAL_8250_CONSOLE, why: QEMU's serial port is a 16550}
      - {arch: aarch64, any: SERIAL_AMBA_PL011_CONSOLE, why: QEMU's serial port is a PL011}
      - {arch: riscv64, any: SERIAL_OF_PLATFORM, built-in: yes, why: the device tree names the port}
      - {arch: riscv64, any: SIFIVE_PLIC, why: the port's interrupt controller}
      - {arch: riscv64, any: FPU, why: programs for rv64gc use floating point}
      - {arch: riscv64, any: RISCV_ISA_C, why: programs for rv64gc use compressed instructions}
      - arch: riscv64
        since: "6.6"
        any: RISCV_ISA_FALLBACK
        why: older QEMU describes its processor only in the old way
