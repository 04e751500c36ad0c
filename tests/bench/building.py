"""Times `pack build` beside cpio, gzip, pigz, libdeflate and bsdtar, and prints the ratios.

Arguments pick among the parts; the default is all of them.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from peers import CORES, PACK, REAL_FILES, Job, median_seconds, shell

ROUNDS = int(os.environ.get("ROUNDS", 3))
CPIO = "cd files && find . | cpio --quiet -o -H newc"


def build(files: str = "files", flags: str = "", out: str = "out") -> str:
    Path(f"{files}.yaml").write_text(
        f"version: 1\ncontents: [{{overlay: {files}}}]\nsymbols: {{guest: keep}}\n")
    return f"PACK_CACHE_DIR=cache {PACK} build {files}.yaml -o {out} {flags}"


def remove(*paths: str) -> None:
    subprocess.run(["rm", "-rf", *paths], check=True)


def cold(files: str = "files", flags: str = "") -> Job:
    return Job(build(files, flags), lambda: remove("cache", "out"))


def peer(command: str, output: str) -> Job:
    return Job(f"({command}) > {output}", lambda: remove(output))


def show(name: str, seconds: float, remark: str = "", file: str = "") -> None:
    size = f"{os.path.getsize(file):12,} bytes" if file else ""
    print(f"  {name:44} {seconds * 1000:7.0f} ms {size:18}  {remark}", flush=True)


def append_to(file: Path) -> None:
    with open(file, "ab") as opened:
        opened.write(b"# one more line\n")


def gzip() -> None:
    script = Path("files/init")
    module = min(Path("files").rglob("*.ko"), key=lambda path: path.stat().st_size)
    shell(f"({CPIO}) > whole.cpio")
    seconds = median_seconds({
        "gzip": peer(f"{CPIO} | gzip -6", "gzip.gz"),
        "pigz": peer(f"{CPIO} | pigz -6", "pigz.gz"),
        "libdeflate": peer("libdeflate-gzip -5 -c whole.cpio", "libdeflate.gz"),
        "cold": cold(),
        "script": Job(build(), lambda: append_to(script)),
        "module": Job(build(), lambda: append_to(module)),
    }, ROUNDS)
    shell(build(flags="--no-cache", out="fresh") + " && cmp {out,fresh}/initrd.cpio.gz")
    floor = seconds["libdeflate"] / CORES
    show("find | cpio | gzip -6", seconds["gzip"], file="gzip.gz")
    show("find | cpio | pigz -6", seconds["pigz"], file="pigz.gz")
    show("libdeflate-gzip -5 of the finished archive", seconds["libdeflate"], file="libdeflate.gz")
    show("pack build, cold", seconds["cold"],
         f"{seconds['gzip'] / seconds['cold']:.1f} x as fast as gzip, "
         f"{seconds['pigz'] / seconds['cold']:.1f} x as pigz; "
         f"{seconds['cold'] / floor:.2f} x libdeflate's time / {CORES}", "out/initrd.cpio.gz")
    for name in ("script", "module"):
        show(f"pack build, one small {name} changed", seconds[name],
             f"{seconds['gzip'] / seconds[name]:.1f} x as fast as gzip; the bytes of a cold build")


def uncompressed() -> None:
    seconds = median_seconds({
        "GNU cpio": peer(CPIO, "gnu.cpio"),
        "bsdtar --format newc": Job("bsdtar --format newc -C files -cf bsd.cpio .",
                                    lambda: remove("bsd.cpio")),
        "pack, the archive alone": Job(f"{Path(PACK).with_name('bench-archive')} files own.cpio",
                                       lambda: remove("own.cpio")),
        "pack build, with hashes and bundle": cold(flags="--compression none"),
    }, 3 * ROUNDS)
    shell("cmp own.cpio out/initrd.cpio")
    for name, taken in seconds.items():
        show(name, taken, f"{taken / seconds['pack, the archive alone']:.2f} x the archive alone")


def release() -> None:
    seconds = median_seconds({"gzip": peer(f"{CPIO} | gzip -9", "gzip.gz"),
                              "pack": cold(flags="--release")}, 1)
    show("find | cpio | gzip -9", seconds["gzip"], file="gzip.gz")
    show("pack build --release", seconds["pack"],
         f"{seconds['gzip'] / seconds['pack']:.1f} x as fast", "out/initrd.cpio.gz")


def one_large_file() -> None:
    Path("large").mkdir()
    code = b"".join(path.read_bytes() for path in sorted(Path("files").rglob("*.ko")))
    Path("large/program").write_bytes(b"\0" + code[:60_000_000])
    seconds = median_seconds({"one": cold("large", "-j 1"), "all": cold("large")}, ROUNDS)
    show("60 MB in one file, -j 1", seconds["one"])
    show(f"the same on {CORES} cores", seconds["all"],
         f"{seconds['one'] / seconds['all']:.2f} x as fast")


def most_anonymous_bytes(job: Job) -> int:
    job.prepare()
    process = subprocess.Popen(["bash", "-c", job.command], stdout=subprocess.DEVNULL,
                               stderr=subprocess.DEVNULL)
    most = 0
    while process.poll() is None:
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
            if line.startswith("RssAnon:"):
                most = max(most, int(line.split()[1]) * 1024)
        time.sleep(0.005)
    assert process.returncode == 0
    return most


def tenfold() -> None:
    # Each copy gets build ids of its own, so that the bundle is ten times as large too.
    note = b"\4\0\0\0\x14\0\0\0\3\0\0\0GNU\0"
    shell("cp -a files tenfold")
    for copy in range(1, 10):
        shell(f"cp -a files tenfold/{copy}")
        for module in Path(f"tenfold/{copy}").rglob("*.ko"):
            data = bytearray(module.read_bytes())
            data[data.index(note) + len(note) + 19] ^= copy
            module.write_bytes(data)
    seconds = median_seconds({"once": cold(), "tenfold": cold("tenfold")}, (ROUNDS + 1) // 2)
    show("pack build, cold", seconds["once"])
    show("ten times the files", seconds["tenfold"],
         f"{seconds['tenfold'] / seconds['once']:.1f} x the time; at most "
         f"{most_anonymous_bytes(cold('tenfold')) / 1e6:.0f} MB of anonymous memory")


def main() -> None:
    parts = {part.__name__: part for part in (gzip, uncompressed, release, one_large_file, tenfold)}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("real.yaml").write_text(REAL_FILES)
        shell(f"{PACK} build real.yaml --format dir -o real && mv real/rootfs files")
        sizes = [path.stat().st_size for path in Path("files").rglob("*")
                 if path.is_file() and not path.is_symlink()]
        print(f"{sum(sizes) / 1e6:.0f} MB in {len(sizes):,} files, on {CORES} cores")
        for name in sys.argv[1:] or parts:
            print(name)
            parts[name]()


if __name__ == "__main__":
    main()
