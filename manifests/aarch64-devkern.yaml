# As aarch64, for the dev kernel: point OPENHCL_KERNEL_PATH at its package.
version: 1
extends: [aarch64.yaml]
