"""Times pack's boots beside a bare one of the same kernel, and the way to a first flame graph."""

import os
import tempfile
from pathlib import Path

from building import ROUNDS, remove, show
from peers import PACK, Job, median_seconds, shell

ROOT = Path(__file__).resolve().parents[2]
MANIFEST = """\
version: 1
kernel: {from: "apt:linux-image-cloud-amd64"}
contents: [{program: /init, from: nothing}]
"""
# The kernel panics when its init ends, and that ends QEMU.
BARE = ("qemu-system-x86_64 -nodefaults -display none -no-reboot -accel tcg -cpu max -m 512 "
        "-serial null -kernel plain/kernel -initrd plain/initrd.cpio.gz "
        "-append 'console=ttyS0 quiet panic=-1'")


def boots() -> None:
    seconds = median_seconds({
        "QEMU alone": Job(BARE),
        "pack profile of nothing": Job(f"PACK_ACCEL=tcg {PACK} profile dev -F 4000 -- /init"),
        "the same, with KVM if it works": Job(f"{PACK} profile dev -F 4000 -- /init"),
        "pack verify --boot": Job(f"PACK_ACCEL=tcg {PACK} verify dev --boot")}, ROUNDS)
    for name, taken in seconds.items():
        show(name, taken, f"{taken / seconds['QEMU alone']:.2f} x QEMU alone")


def first_flame_graph() -> None:
    build = Path(PACK).parent
    shell(f"cmake --build {build} --target pack-static && "
          f"/usr/bin/python3 -B {ROOT}/release/assemble.py {build} -o release x86_64")
    Path("first.yaml").write_text("version: 1\nextends: [base]\ncontents: []\n"
                                  "kernel: {image: plain/kernel, config: plain/kernel.config}\n")
    seconds = median_seconds({"first": Job(
        "export PACK_CACHE_DIR=cache && tar -xf release/*.tar.gz && "
        "pack-*/bin/pack build first.yaml --with-perf-tools && "
        "pack-*/bin/pack profile out/first -d 1 -- sh -c 'while :; do :; done'",
        lambda: remove("cache", "out"))}, ROUNDS)
    show("from the tarball to a flame graph of 1 s", seconds["first"])


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("nothing.c").write_text("int main(void) { return 0; }\n")
        Path("m.yaml").write_text(MANIFEST)
        shell(f"gcc -static -o nothing nothing.c && {PACK} build m.yaml -o plain && "
              f"{PACK} build m.yaml --with-perf-tools -o dev")
        boots()
        first_flame_graph()


if __name__ == "__main__":
    main()
