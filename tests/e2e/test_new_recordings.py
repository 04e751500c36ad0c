"""What new perf records: call chains that come later, and a vDSO with no build id."""

import os
import struct
import time
from pathlib import Path

import pytest
from bundles import items, record_here, symbols
from perf_data import KERNEL, USER, Recording
from support import cc, pack, write
from workloads import CHAIN, count, folded

IN_KERNEL = 0xffffffff81000100
MAIN, READ, WRITE = 0x10008, 0x10018, 0x10028


def start_app() -> Recording:
    write("perf-7.map", "10000 10 main\n10010 10 read\n10020 10 write\n")
    recording = Recording()
    recording.exec(7, "app")
    recording.map(7, 0x10000, 0x10000, 0, "//anon")
    return recording


@pytest.mark.parametrize("form", ["file", "pipe", "compressed"])
def test_deferred_chains_are_joined_by_cookie(form: str) -> None:
    recording = start_app()
    recording.sample(7, (KERNEL, [IN_KERNEL]), cookie=1, times=3)
    # Another thread's chain comes between, with the same cookie.
    recording.deferred_chain(8, 1, [WRITE])
    recording.deferred_chain(7, 1, [READ, MAIN])
    recording.sample(7, (KERNEL, [IN_KERNEL]), cookie=1)
    recording.sample(7, (USER, [WRITE]), cookie=3, times=2)
    recording.deferred_chain(7, 3, [WRITE, MAIN])
    recording.sample(7, (KERNEL, [IN_KERNEL]), cookie=3, times=5)
    recording.deferred_chain(7, 3, [MAIN])
    # Each processor's records are written in turn.
    recording.records.insert(2, recording.records.pop())
    write("perf.data", recording.file() if form == "file" else recording.pipe(
        83 if form == "compressed" else 0))
    assert folded("perf.data", "--no-host") == {("app", "main", "read", "[kernel]"): 4,
                                                ("app", "main", "write"): 2,
                                                ("app", "main", "[kernel]"): 5}


def test_a_deferred_chain_that_is_lost_or_of_the_next_program_is_owned_up_to() -> None:
    recording = start_app()
    recording.sample(7, (USER, [READ]), cookie=1)
    recording.sample(7, (KERNEL, [IN_KERNEL]), cookie=3, times=2)
    recording.sample(7, (KERNEL, [IN_KERNEL]), cookie=5)
    recording.exec(7, "next")
    recording.deferred_chain(7, 5, [MAIN])
    write("perf.data", recording.file())
    assert folded("perf.data", "--no-host") == {("app", "read"): 1, ("app", "[kernel]"): 3}
    result = pack("report", "perf.data", "--no-host")
    assert "the kernel deferred the user stack" in result.stdout + result.stderr


def test_collect_takes_the_files_that_only_a_deferred_chain_crosses() -> None:
    recording = start_app()
    recording.map(7, 0x400000, 0x1000, 0, "/bin/caller")
    recording.sample(7, (USER, [READ]), cookie=1)
    recording.deferred_chain(7, 1, [READ, 0x400010])
    assert "/bin/caller" in symbols("collect", write("perf.data", recording.file()), "-o",
                                    "b").stdout


def record_the_vdso(*flags: str) -> None:
    cc("chain", CHAIN, "-g")
    record_here("perf.data", "--buildid-mmap", "--call-graph", "dwarf", *flags, "./chain", "0.3")


def names_the_vdso(*flags: str) -> bool:
    stacks = folded("perf.data", *flags, env={"HOME": "/nonexistent"})
    named = count(stacks, lambda stack: "main" in stack and "__vdso_clock_gettime" in stack)
    assert named or count(stacks, lambda stack: "[vdso]" in stack)
    return named > 0


@pytest.mark.parametrize("flags", [[], ["--all-user"]])
def test_the_vdso_of_this_host_needs_no_build_id(flags: list[str]) -> None:
    record_the_vdso(*flags)
    assert names_the_vdso() and not names_the_vdso("--no-host")
    symbols("collect", "perf.data", "-o", "b.tar.zst")
    symbols("prune", "b.tar.zst", "--keep", "perf.data")
    assert "vdso" in {item["kind"] for item in items("b.tar.zst").values()}
    assert names_the_vdso("--no-host", "--symbols", "b.tar.zst")


@pytest.mark.parametrize("flags", [[], ["--all-user"]])
def test_the_vdso_of_another_kernel_of_this_release_is_not_taken_for_it(flags: list[str]) -> None:
    record_the_vdso(*flags)
    notes = Path("/sys/kernel/notes").read_bytes()
    running = notes.partition(struct.pack("<III4s", 4, 20, 3, b"GNU"))[2][:20]
    write("perf.data", Path("perf.data").read_bytes().replace(running, running[::-1]))
    before_this_boot = time.time() - time.monotonic() - 3600
    os.utime("perf.data", (before_this_boot, before_this_boot))
    assert not names_the_vdso()
    assert "[vdso] is missing" in symbols("collect", "perf.data", "-o", "b").stderr
