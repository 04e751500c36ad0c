# As x64-cvm, for the dev kernel: point OPENHCL_KERNEL_PATH at its package.
version: 1
extends: [x64-cvm.yaml]
