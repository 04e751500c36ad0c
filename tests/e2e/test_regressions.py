"""`pack report --fail-above` fails more work, passes the same, and says when it cannot tell."""

import re
from pathlib import Path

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


def gate(before: str, after: str, *flags: str, status: int) -> Result:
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


@pytest.mark.slow
def test_twenty_pairs_of_the_same_work_pass_and_twenty_with_more_fail() -> None:
    cc("work", WORK, "-g")
    write("script", "for i in $(seq 5); do for run in before:200 same:200 more:260; do\n"
          "pack-record -F 1999 -g fp -o ${run%:*}$i work ${run#*:}; rm *.kallsyms; done; done")
    build("""
        extends: [demo]
        contents: [{program: /usr/bin/work, from: work}, {file: /script, from: script}]
        """, "--with-perf-tools")
    gates: dict[str, list[tuple[str, int, int]]] = {"same": [], "more": []}
    for _ in range(4):
        run_in_guest(Path("out"), "sh /script")
        for kind, verdicts in gates.items():
            for i in range(1, 6):
                judged = parse_json(pack("report", f"guest/{kind}{i}", "--diff", f"guest/before{i}",
                                         "--symbols", "out", "--fail-above", "10", "--format",
                                         "json", status=None).stdout)
                raw = round(100 * judged["total"] / judged["before"]["total"] - 100)
                verdicts.append((judged["gate"]["verdict"], round(judged["gate"]["change"]), raw))
    print(f"\nVerdict, change, and change in the number of samples: {gates}")
    assert {verdict for verdict, *_ in gates["same"]} <= {"passed", "near-limit"}
    assert {verdict for verdict, *_ in gates["more"]} == {"failed"}
