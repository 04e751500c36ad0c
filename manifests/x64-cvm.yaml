# OpenHCL for confidential VMs: SNP, TDX and VBS in one file.
version: 1
extends: [x64.yaml]
vars: {OPENHCL_IGVM_RECIPE: x64-cvm}
