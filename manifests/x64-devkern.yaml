# As x64, for the dev kernel: point OPENHCL_KERNEL_PATH at its package.
version: 1
extends: [x64.yaml]
