"""Times `pack symbols collect` beside `perf archive`, and prints the ratios.

Both get one recording from a guest with Debian's cloud kernel, and one cache of perf's that holds
that kernel's vmlinux.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from peers import PACK, Job, median_seconds, shell

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))
from support import build, run, run_in_guest  # noqa: E402


def make_recording_and_cache() -> None:
    build("extends: [demo]\nkernel: {debug: apt:linux-image-cloud-amd64-dbg}\n"
          "symbols: {kernel: full}", "--with-perf-tools")
    run_in_guest(Path("out"), "pack-record workload 2")
    shutil.copy("guest/perf.data", "perf.data")
    for line in run("perf", "buildid-list", "-f", "--with-hits").stdout.splitlines():
        file = Path("out/symbols/buildid", line.split()[0], "executable")
        if file.exists():
            copy = Path("files", file.parent.name)
            copy.parent.mkdir(exist_ok=True)
            os.link(file.resolve(), copy)
            run("perf", "--buildid-dir", Path("cache").resolve(), "buildid-cache", "--add", copy)


def collect(level: str, output: str) -> str:
    return f"{PACK} symbols collect perf.data --symbols cache --level {level} -o {output}"


def peak_anonymous_bytes(command: str) -> int:
    peak = 0
    with subprocess.Popen(command.split(), stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                if line.startswith("RssAnon:"):
                    peak = max(peak, int(line.split()[1]) * 1024)
            time.sleep(0.002)
    assert process.returncode == 0
    return peak


def fresh(level: str) -> Job:
    output = Path(f"{level}.tar.zst")
    return Job(collect(level, output.name), lambda: output.unlink(missing_ok=True))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        make_recording_and_cache()
        script = Path(run("perf", "--exec-path").stdout.strip(), "perf-archive")
        archive = Job(f"PERF_BUILDID_DIR={folder}/cache {script} perf.data")
        peer = median_seconds({"peer": archive}, 1)["peer"]
        peer_size = os.path.getsize("perf.data.tar.bz2")
        print(f"{'perf archive':28} {peer:7.2f} s {peer_size:13,} bytes")
        shell(collect("full", "bundle"))
        seconds = median_seconds({"names": fresh("names"), "full": fresh("full"),
                                  "again": Job(collect("full", "bundle"))}, 3)
        for level in ("names", "full"):
            size = os.path.getsize(f"{level}.tar.zst")
            memory = peak_anonymous_bytes(collect(level, f"{level}-2.tar.zst"))
            print(f"{'collect --level ' + level:28} {seconds[level]:7.2f} s {size:13,} bytes  "
                  f"{peer / seconds[level]:.1f} x as fast, {peer_size / size:.2f} x as small, "
                  f"{memory / 1e6:.0f} MB anonymous")
        print(f"{'into a bundle that has it':28} {seconds['again']:7.2f} s")


if __name__ == "__main__":
    main()
