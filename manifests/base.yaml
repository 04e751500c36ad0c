# A shell and a small init, for other manifests to extend: `extends: [base]`.
version: 1
contents:
  - {symlink: /bin, to: usr/bin}
  - {symlink: /sbin, to: usr/sbin}
  - {symlink: /lib, to: usr/lib}
  - dir: /usr/bin
  - dir: /usr/sbin
  - dir: /usr/lib
  - dir: /dev
  - dir: /proc
  - dir: /sys
  - dir: /run
  - {dir: /tmp, mode: "1777"}
  - {node: /dev/console, device: c 5 1, mode: "0600"}
  - overlay: ../rootfs-overlays/base
tools:
  busybox: auto
init: /init
