# What `pack update-rootfs` starts from; its arguments add the contents.
version: 1
init: /underhill-init
contents: []
symbols: {guest: keep}
# The script that it stands in for checks nothing, so all that is not about perf only warns.
checks:
  allow: [decompressors, init, scripts, console, programs, libraries, links, modules, kernel-symbols]
