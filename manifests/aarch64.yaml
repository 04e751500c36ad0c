# OpenHCL's aarch64 recipe. openhcl/common.yaml lists the variables to set.
version: 1
arch: aarch64
extends: [openhcl/common.yaml]
vars:
  OPENHCL_KERNEL_ARCH: arm64
  OPENHCL_IGVM_RECIPE: aarch64
contents:
  - layer: ${OPENVMM_DEPS_AARCH64}/${OPENHCL_LAYER}.cpio.gz
    merge: kernel
    if-set: OPENVMM_DEPS_AARCH64
