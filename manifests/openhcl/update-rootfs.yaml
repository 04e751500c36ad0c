# What `pack update-rootfs` starts from; its arguments add the contents.
version: 1
init: /underhill-init
contents: []
symbols: {guest: keep}
# The script that it stands in for checks nothing. So what neither keeps OpenHCL from starting nor
# perf from working only warns.
checks:
  allow: [scripts, console, programs, libraries, links]
