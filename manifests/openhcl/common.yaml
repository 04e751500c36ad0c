# What all of OpenHCL's recipes share. Set these with -D or in the environment:
#   OPENVMM               an openvmm checkout
#   OPENHCL_KERNEL_PATH   the kernel package, as a directory or a tarball
#   OPENHCL_OPENVMM_PATH  openvmm_hcl
version: 1
vars:
  OPENHCL_MODULES_PATH: ${OPENHCL_MODULES_PATH:-${OPENHCL_KERNEL_PATH}/modules}
  OPENHCL_KERNEL_METADATA: ${OPENHCL_KERNEL_METADATA:-${OPENHCL_KERNEL_PATH}/kernel_build_metadata.json}
  OPENHCL_BUILD_INFO: ${OPENHCL_BUILD_INFO:-git-info:${OPENVMM}}
  OPENHCL_IGVM_PROFILE: dev
  OPENHCL_LAYER: shell
kernel:
  from: ${OPENHCL_KERNEL_PATH}
init: /underhill-init
contents:
  - rootfs-config: ${OPENVMM}/openhcl/rootfs.config
    merge: kernel
  # Nix builds have neither a build id nor a debuglink to tie openvmm_hcl.dbg to the program.
  - program: /bin/openvmm_hcl
    debug: sibling
igvm:
  manifest: ${OPENVMM}/vm/loader/manifests/openhcl-${OPENHCL_IGVM_RECIPE}-${OPENHCL_IGVM_PROFILE}.json
features:
  release:
    vars: {OPENHCL_IGVM_PROFILE: release}
  release-cfg:
    vars: {OPENHCL_IGVM_PROFILE: release}
  # gdb, strace and more in place of the bare shell. That layer is a pruned distribution, in which
  # a helper program may lack its interpreter or a library. Init is still checked in full.
  interactive:
    vars: {OPENHCL_LAYER: dbgrd}
    checks: {allow: [scripts, libraries, links]}
