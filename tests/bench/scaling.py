"""`pack report` on a recording with ten times the mappings, forks or JIT entries of another."""

import sys
import tempfile
from pathlib import Path
from typing import Callable

from peers import PACK, Job, median_seconds

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))
from perf_data import USER, Recording  # noqa: E402

SMALL = 20_000
CODE = 0x10000000


def overlapping_mappings(recording: Recording, size: int) -> str:
    for i in range(size):
        recording.map(7, CODE + i % 100 * 0x1000, 0x100000, 0, f"/lib/plugin{i % 50}.so")
        recording.sample(7, (USER, [CODE + 0x70000 + i % 4096]))
    return ""


def many_files(recording: Recording, size: int) -> str:
    for i in range(size):
        recording.map(7, CODE + i * 0x1000, 0x1000, 0, f"/tmp/jitted-{i}.so")
        recording.sample(7, (USER, [CODE + i * 0x1000]))
    return ""


def a_chain_of_forks(recording: Recording, size: int) -> str:
    for i in range(size):
        recording.map(7 + i, CODE + i * 0x1000, 0x1000, 0, "/bin/app")
        recording.fork(8 + i, 7 + i)
        recording.sample(8 + i, (USER, [CODE + 8]))
    return ""


def jit_entries(recording: Recording, size: int) -> str:
    recording.map(7, CODE, 16 * size, 0, "//anon")
    for i in range(size):
        recording.sample(7, (USER, [CODE + 16 * i]))
    return f"{CODE:x} {16 * size:x} all\n" + "".join(
        f"{CODE + 16 * i:x} 10 f{i}\n" for i in range(size))


def growth(fill: Callable[[Recording, int], str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        jobs = {}
        for size in [SMALL, 10 * SMALL]:
            recording = Recording()
            recording.exec(7, "app")
            Path(folder, str(size)).mkdir()
            Path(folder, f"{size}/perf-7.map").write_text(fill(recording, size))
            Path(folder, f"{size}/perf.data").write_bytes(recording.file())
            jobs[str(size)] = Job(f"{PACK} report {folder}/{size}/perf.data > /dev/null")
        small, large = median_seconds(jobs, rounds=5).values()
    return f"{small * 1000:4.0f} ms, and {large * 1000:4.0f} ms: {large / small:.1f} times as long"


def main() -> None:
    for fill in [overlapping_mappings, many_files, a_chain_of_forks, jit_entries]:
        print(f"  {fill.__name__.replace('_', ' '):22}{growth(fill)}")


if __name__ == "__main__":
    main()
