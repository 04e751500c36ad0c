# OpenHCL's x64 recipe. openhcl/common.yaml lists the variables to set.
version: 1
arch: x86_64
extends: [openhcl/common.yaml]
vars:
  OPENHCL_KERNEL_ARCH: x64
  OPENHCL_IGVM_RECIPE: x64
contents:
  - layer: ${OPENVMM_DEPS_X64}/${OPENHCL_LAYER}.cpio.gz
    merge: kernel
    if-set: OPENVMM_DEPS_X64
