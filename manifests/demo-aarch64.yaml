# The demo for 64-bit Arm, built on any host.
version: 1
arch: aarch64
extends: [demo.yaml]
sysroot: apt:libc6
kernel:
  from: apt:linux-image-cloud-arm64
