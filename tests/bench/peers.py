"""What the benchmarks share: real files to work on, and a way to time commands side by side."""

import os
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

PACK = str(Path(os.environ.get("PACK", Path(__file__).resolve().parents[2] / "build/pack")))
CORES = len(os.sched_getaffinity(0))

# Debian's cloud kernel modules, and static programs.
REAL_FILES = """\
version: 1
extends: [base]
kernel: {from: "apt:linux-image-cloud-amd64", modules: "*"}
tools: {perf: auto}
"""


def shell(command: str) -> None:
    done = subprocess.run(["bash", "-o", "pipefail", "-c", command], capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(f"{command}\n{done.stderr}")


@dataclass
class Job:
    command: str
    prepare: Callable[[], object] = lambda: None


def median_seconds(jobs: dict[str, Job], rounds: int) -> dict[str, float]:
    """The jobs take turns, so that whatever else the machine does falls on all of them."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            job.prepare()
            os.sync()
            started = time.perf_counter()
            shell(job.command)
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median(seconds) for name, seconds in times.items()}
