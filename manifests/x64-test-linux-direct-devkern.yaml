# As x64-test-linux-direct, for the dev kernel: point OPENHCL_KERNEL_PATH at its package.
version: 1
extends: [x64-test-linux-direct.yaml]
