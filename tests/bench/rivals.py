"""Times pack beside 3cpio, the fastest tool for initrds, and a build from many cached packages."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

from building import ROUNDS, build, remove, show
from peers import PACK, REAL_FILES, Job, median_seconds, shell

# Only Debian's unstable suite has it, so it runs with that suite's libraries.
THREE_CPIO = """\
version: 1
apt: {suite: sid}
sysroot: apt:3cpio
contents: [{program: /3cpio, from: "apt:3cpio", path: /usr/bin/3cpio}]
"""
RIVAL = "r/rootfs/lib64/ld-*.so.2 --library-path r/rootfs/lib/*-linux-gnu r/rootfs/3cpio"


def listing() -> None:
    shell("(cd files && find . | cpio --quiet -o -H newc) > plain && gzip -6 < plain > gzip && "
          "zstd -q < plain > zstd")
    for name in ("gzip", "zstd", "plain"):
        seconds = median_seconds({"3cpio": Job(f"{RIVAL} -t {name}"),
                                  "pack": Job(f"{PACK} ls {name}")}, 5 * ROUNDS)
        show(f"3cpio -t, {name}", seconds["3cpio"])
        show("pack ls", seconds["pack"], f"{seconds['3cpio'] / seconds['pack']:.2f} x as fast")


def creating() -> None:
    shell("(echo '#cpio: zstd -3'; cd files && find . -mindepth 1 | sort) > list")
    seconds = median_seconds({
        "3cpio": Job(f"{RIVAL} --create -C files $PWD/theirs < list", lambda: remove("theirs")),
        "pack": Job(build(flags="--compression zstd:3"), lambda: remove("cache", "out"))},
                             3 * ROUNDS)
    show("3cpio --create, zstd at level 3", seconds["3cpio"], file="theirs")
    show("pack build, with checks and bundle", seconds["pack"],
         f"{seconds['3cpio'] / seconds['pack']:.2f} x as fast", "out/initrd.cpio.zst")


def processor_seconds(command: str) -> float:
    before = os.times()
    shell(command)
    return sum(os.times()[2:4]) - sum(before[2:4])


def packages() -> None:
    """Of small libraries that the host has, so that its archive has them too."""
    listed = subprocess.check_output(["dpkg-query", "-W", "-f", "${Installed-Size} ${Package}\n"],
                                     text=True)
    sizes = {name: int(size) for size, name in re.findall(r"^(\d+) (lib\S+)", listed, re.M)}
    small = sorted(name for name, size in sizes.items()
                   if 30 < size < 400 and not re.search("perl|dev", name))[:139]
    Path("many.yaml").write_text(
        "version: 1\nchecks: {allow: [libraries, links, scripts, programs]}\ncontents:\n" +
        "".join(f"  - overlay: apt:{name}\n" for name in small))
    shell(f"{PACK} build many.yaml")
    show(f"a build from {len(small)} cached packages", processor_seconds(f"{PACK} build many.yaml"),
         "of processor time")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("rival.yaml").write_text(THREE_CPIO)
        Path("real.yaml").write_text(REAL_FILES)
        shell(f"{PACK} build rival.yaml --format dir -o r && "
              f"{PACK} build real.yaml --format dir -o real && mv real/rootfs files")
        listing()
        creating()
        packages()


if __name__ == "__main__":
    main()
