name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    container:
      image: debian:12
      # The tests run perf on the host, and make namespaces.
      options: --privileged
    env:
      XDG_CACHE_HOME: /cache
    steps:
      - name: Install what the next steps need
        run: apt-get update && apt-get install -y --no-install-recommends bzip2 ca-certificates git zstd
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      # Objects, downloads, and the static perf.
      - uses: actions/cache@v4
        with:
          path: /cache
          key: cache-${{ github.sha }}
          restore-keys: cache-
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
