"""Times `pack ls` and `pack verify` beside their peers, and prints the ratios.

The image is Debian's cloud kernel modules and two static programs, as one gzip stream.
"""

import json
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

from peers import PACK, REAL_FILES


def make_images() -> None:
    Path("m.yaml").write_text(REAL_FILES)
    for folder, codec in (("plain", "none"), ("pieces", "gzip")):
        subprocess.run([PACK, "build", "m.yaml", "-o", folder, "--compression", codec], check=True,
                       stderr=subprocess.DEVNULL)
    with open("one.gz", "wb") as image:
        subprocess.run(["gzip", "-6", "-c", "plain/initrd.cpio"], stdout=image, check=True)


def median_seconds(commands: dict[str, list[str]]) -> dict[str, float]:
    subprocess.run(["hyperfine", "--shell=none", "--warmup=2", "--runs=15", "--style=none",
                    "--export-json=times.json", *map(shlex.join, commands.values())], check=True)
    results = json.loads(Path("times.json").read_text())["results"]
    return {name: result["median"] for name, result in zip(commands, results)}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        make_images()
        seconds = median_seconds({
            "pack ls": [PACK, "ls", "one.gz"],
            "lsinitramfs": ["lsinitramfs", "one.gz"],
            "bsdtar -t": ["bsdtar", "-tf", "one.gz"],
            "pack verify": [PACK, "verify", "one.gz"],
            "pack verify --without-perf-tools": ["sh", "-c", '! "$0" verify one.gz "$1"', PACK,
                                                 "--without-perf-tools"],
            "pack ls, on pack's own image": [PACK, "ls", "pieces/initrd.cpio.gz"],
        })
    for name, time in seconds.items():
        print(f"{name:34} {time * 1000:6.0f} ms  {time / seconds['pack ls']:5.2f} x pack ls")


if __name__ == "__main__":
    main()
