# The demo for 64-bit RISC-V, built on any host. Debian has this port from trixie on.
version: 1
arch: riscv64
extends: [demo.yaml]
apt: {suite: trixie}
sysroot: apt:libc6
kernel:
  from: apt:linux-image-riscv64
