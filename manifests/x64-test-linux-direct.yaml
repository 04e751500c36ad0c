# OpenHCL that starts a Linux guest directly, with no UEFI. For igvmfilegen, name that guest's
# files as the resources linux_kernel and linux_initrd.
version: 1
extends: [x64.yaml]
vars: {OPENHCL_IGVM_RECIPE: x64-direct}
