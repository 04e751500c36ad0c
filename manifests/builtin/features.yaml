# The features that every manifest has. They are merged underneath it, so these are defaults.
features:
  perf-tools:
    contents:
      - overlay: ../../rootfs-overlays/perf-tools
    symbols: {guest: names}
  debuginfo:
    symbols: {guest: full, kernel: full}
  release:
  # For a host whose own archive names packages differently, such as Ubuntu.
  debian-packages:
    apt:
      suite: bookworm
      mirror: http://deb.debian.org/debian
      keyring: /usr/share/keyrings/debian-archive-keyring.gpg
