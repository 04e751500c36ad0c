"""`pack report --fail-above` fails more work, passes the same, and says when it cannot tell."""

import re
from pathlib import Path
from typing import Any, Optional

import pytest
from perf_data import USER, with_stacks
from support import Result, build, cc, pack, parse_json, run_in_guest, write
from test_formats import save

WORK = r"""
#include <stdlib.h>
volatile unsigned long sink;
#define STEP(name) __attribute__((noipa)) void name(long rounds) { \
  unsigned long x = sink; \
  while (rounds--) x = (x ^ x >> 7) * 0x9e3779b97f4a7c15; \
  sink = x; }
STEP(parse) STEP(lay_out) STEP(draw)
int main(int argc, char** argv) {
  for (int i = atoi(argv[1]); i > 0; --i) { parse(2500000); lay_out(1500000); draw(1000000); }
}
"""


def gate(before: str, after: str, *flags: str, status: Optional[int]) -> Result:
    return pack("report", after, "--diff", before, "--fail-above", "10", *flags, status=status)


def test_each_verdict_has_its_status_and_its_reason() -> None:
    before = save({("main", "parse"): 600, ("main", "draw"): 400}, "before", pid=8)
    assert "within the limit" in gate(before, before, status=0).stderr
    slower = save({("main", "parse"): 900, ("main", "draw"): 400})
    result = gate(before, slower, status=1)
    assert re.search(r"What grew most:\n +\+300 ms +600 ms to 900 ms +parse", result.stdout)
    assert "grew by 30.0%" in result.stderr
    pack("report", slower, "--diff", before, "--fail-above", "32.5%")
    assert "noise may be" in pack("report", slower, "--diff", before, "--fail-above", "29").stderr

    assert "parse" in gate(before, slower, "-o", "gate.json", status=1).stderr
    report = parse_json(Path("gate.json").read_text())
    assert (report["gate"]["verdict"], report["gate"]["grew"][0]["name"]) == ("failed", "parse")
    assert (report["total"], report["before"]["total"]) == (13 * 10**8, 10**9)

    assert "too unlike" in gate(before, save({("main", "other"): 1000}), status=2).stderr
    short = save({("main", "parse"): 20})
    assert "too short" in gate(short, short, status=2).stderr
    assert "--diff" in pack("report", short, "--fail-above", "10", status=2).stderr
    for limit in ["ten", "-1", "%", "nan", "1e1"]:
        assert "not a percentage" in pack("report", short, "--diff", short,
                                          f"--fail-above={limit}", status=2).stderr


def test_ticks_that_came_late_are_not_work() -> None:
    recording, names = with_stacks({("main",): 1})
    write("perf-7.map", names)
    # After each 6 ms of work, the machine stands still for 3.5 ms.
    for _ in range(500):
        recording.sample(7, (USER, [0x10008]), times=5)
        recording.time += 2_500_000
        recording.sample(7, (USER, [0x10008]))
        recording.time -= 500_000
        recording.sample(7, (USER, [0x10008]))
    quiet = save({("main",): 3000}, "quiet", pid=8)
    stalled = str(write("stalled", recording.file()))
    assert "came late" in gate(quiet, stalled, status=0).stdout
    gate(quiet, save({("main",): 3501}), status=1)


def judge_pairs(pairs: int, rounds: int, qemu: list[str]) -> dict[str, list[Any]]:
    """With pack-record's defaults: the gates of the same work again, and of 30% more."""
    cc("work", WORK, "-g")
    write("script", f"""for i in $(seq {pairs}); do
        for run in before:{rounds} same:{rounds} more:{rounds * 13 // 10}; do
          pack-record --no-kallsyms -o - work ${{run#*:}} > ${{run%:*}}$i
        done; done""")
    build("""
        extends: [demo]
        contents: [{program: /usr/bin/work, from: work}, {file: /script, from: script}]
        """, "--with-perf-tools")
    run_in_guest(Path("out"), "sh /script", qemu)
    gates = {kind: [parse_json(gate(f"guest/before{i}", f"guest/{kind}{i}", "--symbols", "out",
                                    "--format", "json", status=None).stdout)["gate"]
                    for i in range(1, pairs + 1)] for kind in ["same", "more"]}
    for kind, judged in gates.items():
        print(kind, ", ".join(f"{one['verdict']} {one['change']:+.1f}%" for one in judged))
    return gates


# The guest's clock counts instructions, so the host's load does not show in a recording.
COUNTING = ["-icount", "shift=1,sleep=off"]


@pytest.mark.parametrize("pairs, rounds, qemu", [
    pytest.param(1, 20, COUNTING, id="one"),
    pytest.param(20, 20, COUNTING, id="twenty-by-instructions", marks=pytest.mark.slow),
    # This one needs a quiet host.
    pytest.param(20, 200, [], id="twenty-by-the-clock", marks=pytest.mark.slow)])
def test_the_same_work_passes_and_thirty_percent_more_fails(pairs: int, rounds: int,
                                                            qemu: list[str]) -> None:
    gates = judge_pairs(pairs, rounds, qemu)
    assert {one["verdict"] for one in gates["same"]} <= {"passed", "near-limit"}
    assert {one["verdict"] for one in gates["more"]} == {"failed"}
    assert all({row["name"] for row in one["grew"]} & {"parse", "lay_out"} for one in gates["more"])
