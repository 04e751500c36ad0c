# What pack runs or links perf with, for `pack doctor`. Tests keep it in step with the code,
# scripts/setup and the Debian package.
#   file      a program on the PATH, or a static library that gcc finds
#   package   the Debian package that has it
#   required  hardly any build works without it
- {file: eu-strip, package: elfutils, required: yes, for: splitting symbols from programs}
- {file: depmod, package: kmod, for: indexing `kernel.modules`}
- {file: patchelf, package: patchelf, for: a tool that needs libraries of its own}
- {file: resize2fs, package: e2fsprogs, for: making room in an ext4 image for `pack inject`}
- {file: e2fsck, package: e2fsprogs, for: checking the image after that}
- {file: apt-get, package: apt, for: "`apt:` sources, and tools with no source given"}
- {file: git, package: git, for: OpenHCL's build information}
- {file: igvmfilegen, for: "writing IGVM files; build it from the openvmm sources"}
- {file: perf, package: linux-perf, for: "reading recordings with stock perf; `pack report` does without"}
- {file: qemu-system-x86_64, package: qemu-system-x86, for: booting x86_64 guests}
- {file: qemu-system-aarch64, package: qemu-system-arm, for: booting aarch64 guests}
- {file: qemu-system-riscv64, package: qemu-system-misc, for: booting riscv64 guests}
- {file: make, package: make, for: "building perf, and `kconfig apply`"}
- {file: gcc, package: gcc, for: "building perf, and `kconfig apply`"}
- {file: flex, package: flex, for: "building perf, and `kconfig apply`"}
- {file: bison, package: bison, for: "building perf, and `kconfig apply`"}
- {file: aarch64-linux-gnu-gcc, package: gcc-aarch64-linux-gnu, for: the same for aarch64}
- {file: riscv64-linux-gnu-gcc, package: gcc-riscv64-linux-gnu, for: the same for riscv64}
- {file: pahole, package: pahole, for: kernels with BTF}
- {file: python3, package: python3, for: building perf}
- {file: pkg-config, package: pkg-config, for: building perf}
- {file: libc.a, package: libc6-dev, for: building perf}
- {file: libdw.a, package: libdw-dev, for: perf's DWARF unwinding}
- {file: libelf.a, package: libelf-dev, for: perf's DWARF unwinding}
- {file: libz.a, package: zlib1g-dev, for: perf's DWARF unwinding}
- {file: liblzma.a, package: liblzma-dev, for: perf's DWARF unwinding}
- {file: libbz2.a, package: libbz2-dev, for: perf's DWARF unwinding}
- {file: libzstd.a, package: libzstd-dev, for: "`perf record -z`"}
- {file: libtraceevent.a, package: libtraceevent-dev, for: "`perf trace`"}
