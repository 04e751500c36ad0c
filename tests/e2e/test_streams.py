"""Recordings that leave the guest as they are made: through a pipe, and as text on a console."""

import os
import random
import re
from pathlib import Path

import pytest
from support import Word, build, cc, pack, perf_stacks, run_in_guest, write
from workloads import CHAIN, account, assert_follows_chain, count, folded

SCRIPT = r"""
record() { name=$1; shift; pack-record -F 499 "$@"; echo $name $? >> statuses; }
modprobe brd
reading='for i in $(seq 20); do dd if=/dev/ram0 of=/dev/null bs=1M iflag=direct; done 2>&1'
record whole -o /dev/fd/5 --ready-fd 6 sh -c "chain 0.7; $reading; echo kept; exit 3" \
    5> whole 6> ready > output
record killed -o - -g fp sh -c 'unmarked 0.7; sleep 1; kill -KILL $PPID; sleep 1' > killed
record ended -o - --no-kallsyms -g fp sh -c 'chain 0.1; kill -KILL $$' > ended
mkdir /small; mount -t tmpfs -o size=100k none /small
record full -o /dev/fd/5 chain 600 5> /small/full 2> full.said; cp /small/full .
record priority -o priority.data sh -c 'cut -d" " -f19 /proc/$PPID/stat /proc/$$/stat > priorities'
record terminal -o - true 2> terminal.said
record several --text -o several -e cpu-clock -e page-faults chain 0.3
(while sleep 0.1; do echo "<2>a message of the kernel" > /dev/kmsg; done) & noise=$!
record console --text chain 0.7
kill $noise
record text --text -o text chain 0.7
"""


@pytest.fixture(scope="module")
def guest(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The recordings of SCRIPT, and its console. The build is in ../out."""
    os.chdir(tmp_path_factory.mktemp("streams"))
    cc("chain", CHAIN)
    cc("unmarked", CHAIN, "-Wl,--build-id=none")
    write("script", SCRIPT)
    build("""
        extends: [demo]
        kernel: {modules: [brd]}
        contents:
          - {program: /usr/bin/chain, from: chain}
          - {program: /usr/bin/unmarked, from: unmarked}
          - {file: /script, from: script}
        """, "--with-perf-tools")
    console = run_in_guest(Path("out"), "sh /script")
    write("guest/console", console)
    return Path("guest").resolve()


def names(guest: Path) -> list[Word]:
    return ["--symbols", guest.parent / "out", "--no-host"]


def test_statuses(guest: Path) -> None:
    assert (guest / "statuses").read_text().splitlines() == [
        "whole 3", "killed 137", "ended 137", "full 2", "priority 0", "terminal 2", "several 0",
        "console 0", "text 0"]
    assert "pass --text" in (guest / "terminal.said").read_text()


def test_perf_goes_first_and_the_command_does_not(guest: Path) -> None:
    assert (guest / "priorities").read_text().split() == ["-20", "0"]


def test_a_stream_needs_no_file_beside_it(guest: Path) -> None:
    assert not list(guest.glob("whole.*"))
    stacks = folded(guest / "whole", "--no-host")
    assert count(stacks, lambda stack: {"do_syscall_64", "brd_submit_bio"} < {*stack}) > 5
    assert_follows_chain(folded(guest / "whole", *names(guest), "--comm", "chain"), "whole")
    assert "cut short" not in account(guest / "whole", *names(guest))


def test_the_command_keeps_its_output(guest: Path) -> None:
    assert (guest / "output").read_text().endswith("kept\n")
    assert (guest / "ready").read_text() == "\n"


def test_stock_perf_reads_a_stream(guest: Path) -> None:
    stacks = perf_stacks(guest.parent / "out/symbols", guest / "whole")
    assert len(stacks) == folded(guest / "whole", *names(guest)).total()
    assert sum({"main", "call_kernel", "do_syscall_64"} < {name for name, _ in stack}
               for stack in stacks) > 5


def test_any_part_of_a_stream_is_read(guest: Path) -> None:
    whole = (guest / "whole").read_bytes()
    totals = []
    for size in (40_000, 60_001, len(whole) - 88):
        assert "is cut short" in account(write("part", whole[:size]), *names(guest))
        stacks = folded("part", *names(guest))
        assert count(stacks, lambda stack: {"main", "middle"} < {*stack})
        totals.append(stacks.total())
    assert totals[0] < totals[1] <= totals[2] == folded(guest / "whole", *names(guest)).total()


def test_what_came_before_perf_died_keeps_its_names(guest: Path) -> None:
    # These samples fill no buffer, and only a checksum can vouch for that program.
    stacks = folded(guest / "killed", *names(guest))
    assert count(stacks, lambda stack: stack[0] == "unmarked" and "spin" in stack) > 20
    assert "is cut short" in account(guest / "killed", *names(guest))
    assert "cut short" not in account(guest / "ended", *names(guest))


def test_a_full_disk_ends_the_recording_and_keeps_it(guest: Path) -> None:
    assert "No space left" in (guest / "full.said").read_text()
    assert count(folded(guest / "full", *names(guest)), lambda stack: "middle" in stack) > 100
    assert "is cut short" in account(guest / "full", *names(guest))


def test_text_is_found_on_a_noisy_console(guest: Path) -> None:
    console = (guest / "console").read_text()
    assert console.count("a message of the kernel") > 3
    stacks = folded(guest / "console", *names(guest))
    assert_follows_chain(stacks, "console")
    assert count(stacks, lambda stack: {"call_kernel", "do_syscall_64"} < {*stack})
    stamped = "".join(f"\x1b[32m[12:00:{number % 60:02}]\x1b[0m {line}\r\n"
                      for number, line in enumerate(console.splitlines()))
    for encoding in ("utf-8-sig", "utf-16"):
        assert folded(write("saved", stamped.encode(encoding)), *names(guest)) == stacks


def test_text_keeps_several_events_apart(guest: Path) -> None:
    assert "damaged" not in account(guest / "several", *names(guest))
    for event in ("cpu-clock", "page-faults"):
        assert count(folded(guest / "several", *names(guest), "--event", event),
                     lambda stack: {"main", "_dl_start_user", "_start"} & {*stack})


def test_a_damaged_line_costs_only_its_sample(guest: Path) -> None:
    lines = (guest / "text").read_text().splitlines()
    whole = folded(guest / "text", *names(guest))
    print(f"{sum(map(len, lines)) // whole.total()} bytes of text for each sample")
    assert max(map(len, lines)) <= 80 and len(lines) < 12 * whole.total()
    damaged = random.Random(1).sample(sorted(set(lines)), 40)
    for line in damaged:
        lines[lines.index(line)] = line[:20] + "[  7.5] hrtimer: interrupt took 9 ns\n" + line[20:]
    stacks = folded(write("log", "\n".join(lines)), *names(guest))
    lost = whole.total() - stacks.total()
    assert 0 < lost <= len(damaged) and stacks <= whole
    assert re.search(rf"missing, which cost {lost} samples?\b", account("log", *names(guest)))


@pytest.mark.parametrize("cause", ["terminal", "UTF-16", "UTF-8"])
def test_a_binary_recording_that_was_taken_for_text_is_named(guest: Path, cause: str) -> None:
    lines = (guest / "whole").read_bytes().replace(b"\n", b"\r\n")
    mangled = lines if cause == "terminal" else lines.decode("cp437").encode(cause)
    said = pack("report", write("mangled", mangled), status=2).stderr
    assert cause in said and "pack-record --text" in said
