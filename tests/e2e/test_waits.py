"""`pack-record --wall`, against the times that a program measures for itself."""

import os
import re
from pathlib import Path

import pytest
from support import Word, build, cc, perf_stacks, run_in_guest, write
from waiting import WAITS, errors_of
from workloads import account, count, folded

SCRIPT = r"""
record() { name=$1; shift; pack-record --wall -o $name "$@" 2> $name.said; }
record calm waits calm 3
record storm waits storm 4
record text --text waits calm 2
record framed -g fp framed calm 1
perf record -e cpu-clock -F 199 -e context-switches/period=1/ --switch-events --buildid-mmap \
    --call-graph dwarf -m 8M -o stock waits calm 2 2> stock.said
waits calm 600 & sleep 1
record attached -p $! -d 2
record machine -a -d 2
kill $!
"""


@pytest.fixture(scope="module")
def guest(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The recordings of SCRIPT, on two processors. The build is in ../out."""
    os.chdir(tmp_path_factory.mktemp("waits"))
    cc("waits", WAITS, "-pthread")
    cc("framed", WAITS, "-pthread", "-O0")
    write("script", SCRIPT)
    build("""
        extends: [demo]
        contents:
          - {program: /usr/bin/waits, from: waits}
          - {program: /usr/bin/framed, from: framed}
          - {file: /script, from: script}
        """, "--with-perf-tools")
    run_in_guest(Path("out"), "sh /script", ["-smp", "2"])
    return Path("guest").resolve()


def from_bundle(guest: Path, name: str) -> list[Word]:
    return [guest / name, "--symbols", guest.parent / "out", "--no-host"]


@pytest.mark.parametrize("name, functions", [("calm", 6), ("storm", 4), ("text", 6), ("stock", 6)])
def test_each_function_s_time_is_true(guest: Path, name: str, functions: int) -> None:
    said = (guest / f"{name}.said").read_text()
    errors = errors_of(said, *from_bundle(guest, name))
    print(said, account(*from_bundle(guest, name), "--view", "wait"))
    assert len(errors) == 2 * functions
    assert max(map(abs, errors.values())) < 5


def test_frame_pointers_give_the_stacks_of_waits_too(guest: Path) -> None:
    stacks = folded(*from_bundle(guest, "framed"), "--view", "wait")
    # A function of the C library keeps no frame, which hides its caller but not the next.
    assert count(stacks, lambda stack: {"sleeper", "do_nanosleep"} < {*stack}) > 0.7e6


def test_blocked_is_told_from_preempted(guest: Path) -> None:
    stacks = folded(*from_bundle(guest, "calm"), "--view", "wait")
    assert {stack[-1] for stack in stacks if "compute" in stack and "exc_page_fault" not in stack
            } == {"[preempted]"}
    dozing = count(stacks, lambda stack: "doze" in stack)
    assert count(stacks, lambda stack: {"doze", "do_nanosleep", "[blocked]"} < {*stack}) > \
        0.8 * dozing


def test_a_storm_of_switches_is_sampled_and_says_so(guest: Path) -> None:
    said = account(*from_bundle(guest, "storm"), "--view", "wait")
    found = re.search(r"Stacks were sampled: (\d+) of (\d+) waits", said)
    assert found and int(found[1]) < int(found[2]) / 3 and "lost" not in said, said
    assert (guest / "storm").stat().st_size < (guest / "calm").stat().st_size + (3 << 20)


@pytest.mark.parametrize("name", ["attached", "machine"])
def test_a_wait_that_spans_the_recording_counts(guest: Path, name: str) -> None:
    stacks = folded(*from_bundle(guest, name), "--view", "wall")
    stuck = count(stacks, lambda stack: {"forgotten", "stuck", "[blocked]"} < {*stack})
    assert stuck > 1.9e6
    # Each thread has all of that time, whatever it does.
    for job in ["computer", "sleeper", "holder", "locker", "reader", "main"]:
        assert count(stacks, lambda stack: stack[0] == "waits" and job in stack) == \
            pytest.approx(stuck, rel=0.05), job
    assert not {"perf", "pack-record", "swapper"} & {stack[0] for stack in stacks}
    assert "had not ended" in account(*from_bundle(guest, name), "--view", "wait")


def test_stock_perf_reads_the_samples(guest: Path) -> None:
    stacks = perf_stacks(guest.parent / "out/symbols", guest / "calm")
    assert len(stacks) == folded(*from_bundle(guest, "calm")).total() > 100
