# The features that every manifest has. They are merged underneath it, so these are defaults.
features:
  perf-tools:
    contents:
      - overlay: ../../rootfs-overlays/perf-tools
    symbols: {guest: names}
  debuginfo:
    symbols: {guest: full, kernel: full}
  release:
