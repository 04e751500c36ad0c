# Debian's cloud kernel, a shell, and a small program to profile.
version: 1
arch: x86_64
extends: [base.yaml]
kernel:
  from: apt:linux-image-cloud-amd64
  modules: [virtio_pci, virtio_blk]
contents:
  - program: /usr/bin/workload
    from: pack:bin/demo-workload
features:
  perf-tools:
    tools: {trace-cmd: auto, strace: auto}
