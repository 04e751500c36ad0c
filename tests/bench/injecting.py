"""Times `pack inject` and `--format squashfs` beside mkfs.ext4 and mksquashfs, on a Debian root.

Arguments pick among the parts; the default is all of them.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from building import ROUNDS, most_anonymous_bytes, remove, show
from peers import CORES, PACK, Job, median_seconds, shell

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))
from images import debian_root, unpack  # noqa: E402


def inject(image: str, flags: str = "") -> Job:
    """A first run has the downloads and perf, and nothing else of an earlier one."""
    def forget() -> None:
        remove("out")
        shell(f"{PACK} cache clear --pieces")

    return Job(f"{PACK} inject {image} --debug-mirror none -o out {flags}", forget)


def mkfs(tree: str, size: str) -> Job:
    return Job(f"mkfs.ext4 -q -d {tree} {tree}.ext4 {size}", lambda: remove(f"{tree}.ext4"))


def ext4() -> None:
    jobs = {"mkfs.ext4 -d": mkfs("root", "300M"),
            "pack inject": inject("root.ext4"),
            "the same, with --no-debug-packages": inject("root.ext4", "--no-debug-packages")}
    median_seconds(jobs, 1)
    seconds = median_seconds(jobs, ROUNDS)
    for name, taken in seconds.items():
        show(name, taken, f"{taken / seconds['mkfs.ext4 -d']:.2f} x the time of mkfs.ext4")


def squashfs() -> None:
    Path("root.yaml").write_text(
        "version: 1\ncontents: [{overlay: root}]\nsymbols: {guest: keep}\n")
    for codec, level in (("gzip", 9), ("zstd", 15), ("zstd", 3)):
        seconds = median_seconds({
            "peer": Job(f"mksquashfs root peer -comp {codec} -Xcompression-level {level}",
                        lambda: remove("peer")),
            "pack": Job(f"{PACK} build root.yaml --format squashfs --compression {codec}:{level} "
                        "-o out", lambda: remove("out"))}, ROUNDS)
        show(f"mksquashfs, {codec} at level {level}", seconds["peer"], file="peer")
        show("pack build, with checks and bundle", seconds["pack"],
             f"{seconds['pack'] / seconds['peer']:.2f} x the time, "
             f"{os.path.getsize('out/rootfs.squashfs') / os.path.getsize('peer'):.3f} x the size",
             "out/rootfs.squashfs")


def tenfold() -> None:
    shell("cp -a root tenfold")
    for copy in range(1, 10):
        shell(f"cp -a root tenfold/{copy}")
    shell(mkfs("tenfold", "3G").command)
    shutil.rmtree("tenfold")
    for flags in ("", "--format squashfs --compression zstd:3"):
        most = most_anonymous_bytes(inject("tenfold.ext4", flags))
        print(f"  pack inject {flags:40} at most {most / 1e6:.0f} MB of anonymous memory")


def main() -> None:
    parts = {part.__name__: part for part in (ext4, squashfs, tenfold)}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        sizes = [path.stat().st_size for path in unpack(debian_root(), "root").rglob("*")
                 if path.is_file() and not path.is_symlink()]
        print(f"{sum(sizes) / 1e6:.0f} MB in {len(sizes):,} files, on {CORES} cores")
        for name in sys.argv[1:] or parts:
            print(name)
            parts[name]()


if __name__ == "__main__":
    main()
