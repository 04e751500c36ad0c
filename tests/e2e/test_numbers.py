"""Shares are those of stock `perf report`, also where samples stand for different amounts."""

import os
import re
from collections import Counter
from pathlib import Path

import pytest
from support import Word, build, cc, pack, run, run_in_guest, write
from workloads import account, count, folded

# Faults come in bursts and in a trickle, so that a frequency gives them very different periods.
UNEVEN = r"""
#include <sys/mman.h>
#include <unistd.h>
#define FRAME __attribute__((noipa))
volatile long sink;
FRAME void spin(int rounds) { for (int i = 0; i < rounds; ++i) sink = i; }
FRAME void burst(char* pages) { for (int i = 0; i < 1500; ++i) pages[i * 4096] = 1; }
FRAME void trickle(char* pages) { for (int i = 0; i < 400; ++i) pages[i * 4096] = 1, spin(90000); }
FRAME void ask_often(void) { for (int i = 0; i < 300; ++i) sink += getppid(); }
FRAME void ask_seldom(void) { for (int i = 0; i < 20; ++i) sink += getppid(), spin(200000); }
int main(void) {
  for (int turn = 0; turn < 10; ++turn) {
    char* pages = mmap(0, 2000 * 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, 2000 * 4096, MADV_NOHUGEPAGE);
    // The kernel is slow to shorten a period, so the trickle comes first.
    (turn < 6 ? trickle : burst)(pages);
    munmap(pages, 2000 * 4096);
    ask_often();
    ask_seldom();
  }
}
"""
TRACEPOINT = "syscalls:sys_enter_getppid"
SCRIPT = f"""
pack-record -F 499 -o faults -e page-faults uneven
pack-record -o hits -e {TRACEPOINT} uneven
pack-record -F 499 -o two -e cpu-clock -e page-faults uneven
pack-record -F 499 -o group -e '{{cpu-clock,page-faults}}:S' uneven
pack-record -F 499 -o machine -a sh -c 'uneven; sleep 1'
"""


@pytest.fixture(scope="module")
def guest(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The recordings of SCRIPT. The build is in ../out."""
    os.chdir(tmp_path_factory.mktemp("numbers"))
    cc("uneven", UNEVEN, "-static", "-Wl,--eh-frame-hdr")
    write("script", SCRIPT)
    build("extends: [demo]\ncontents: [{program: /usr/bin/uneven, from: uneven}, "
          "{file: /script, from: script}]", "--with-perf-tools")
    run_in_guest(Path("out"), "sh /script")
    return Path("guest").resolve()


def assert_shares_are_perf_s(recording: Path, event: str, bundle: Path) -> None:
    """Functions are paired by their numbers of samples too, since an alias is another name."""
    text = run("perf", "--buildid-dir", bundle, "report", "--stdio", "--force", "--no-children",
               "--no-group", "-g", "none", "--sort", "sym", "-n", "-i", recording,
               env={"HOME": "/nonexistent"}).stdout
    [table] = [part for part in text.split("# Samples: ")[1:] if f" '{event}" in part[:99]]
    theirs = {name: (float(share), int(samples)) for share, samples, name in
              re.findall(r"^ +([\d.]+)% +(\d+) +\[.\] (\S+)", table, re.M)}
    report = pack("report", recording, "--symbols", bundle, "--event", event, "--no-inline",
                  "--top", "9999").stdout
    ours = {name: (float(share), int(samples)) for share, samples, name in
            re.findall(r"^ +([\d.]+)% +([1-9]\d*) +[\d.]+% +\d+  (\S+)", report, re.M)}
    worst = 0.0
    for name, (share, samples) in theirs.items():
        twins = [ours[name]] if name in ours else [
            row for alias, row in ours.items() if alias not in theirs and row[1] == samples]
        worst = max(worst, min((abs(share - row[0]) for row in twins), default=share))
    print(f"{recording.name}, {event}: {len(theirs)} functions, at most {worst:.2f} points apart")
    assert sum(share for share, _ in theirs.values()) > 99 and worst <= 1, (theirs, ours)


@pytest.mark.parametrize("name, event", [
    ("faults", "page-faults"), ("hits", TRACEPOINT), ("two", "cpu-clock"), ("two", "page-faults"),
    ("group", "cpu-clock"), ("group", "page-faults")])
def test_own_shares_are_perf_s(guest: Path, name: str, event: str) -> None:
    assert_shares_are_perf_s(guest / name, event, guest.parent / "out/symbols")


def test_own_shares_of_cycles_are_perf_s() -> None:
    cc("uneven", UNEVEN, "-static")
    if "not supported" in run("perf", "stat", "-e", "cycles:u", "true").stderr:
        pytest.skip("this machine has no hardware counters")
    run("perf", "record", "-N", "-e", "cycles:u", "-g", "-o", "perf.data", "./uneven")
    pack("symbols", "collect", "perf.data", "-o", "bundle")
    assert_shares_are_perf_s(Path("perf.data"), "cycles", Path("bundle").resolve())


def test_counting_samples_would_be_far_off(guest: Path) -> None:
    report = pack("report", guest / "faults", "--symbols", guest.parent / "out").stdout
    rows = {name: (float(share), int(samples)) for share, samples, name in
            re.findall(r"^ +([\d.]+)% +(\d+) .*\d  (\w+) ", report, re.M)}
    by_samples = 100 * rows["burst"][1] / sum(samples for _, samples in rows.values())
    assert rows["burst"][0] > by_samples + 10, report


def test_a_tracepoint_is_recorded_hit_by_hit(guest: Path) -> None:
    stacks = folded(guest / "hits", "--symbols", guest.parent / "out")
    assert Counter({name: count(stacks, lambda stack: name in stack)
                    for name in ["ask_often", "ask_seldom"]}) == {"ask_often": 3000,
                                                                  "ask_seldom": 200}


def test_the_idle_task_is_left_out_and_its_share_given(guest: Path) -> None:
    flags: list[Word] = [guest / "machine", "--symbols", guest.parent / "out"]
    everything = folded(*flags, "--idle")
    idle = count(everything, lambda stack: stack[0] == "swapper")
    assert idle > 100 and folded(*flags).total() == everything.total() - idle
    assert f"idle task had {100 * idle / everything.total():.1f}% of all" in account(*flags)


def test_profile_records_every_event(guest: Path) -> None:
    result = pack("profile", guest.parent / "out", "-o", "result", "-e", "cpu-clock", "-e",
                  TRACEPOINT, "-g", "fp", "--", "uneven")
    assert re.search(r"samples of cpu-clock(.|\n)*also has .*getppid.* \(3200 samples\)",
                     result.stderr)


def test_threads_share_the_counter_of_a_processor() -> None:
    cc("uneven", UNEVEN, "-static")
    run("perf", "record", "-N", "-a", "-e", "cpu-clock:S", "-o", "perf.data", "sh", "-c",
        "./uneven; ./uneven; ./uneven")
    theirs = re.findall(r"Event count \(approx.\): (\d+)",
                        run("perf", "report", "--stdio", "-i", "perf.data").stdout)
    ours = re.findall(r"stand for (\d+)", pack("report", "perf.data", "--idle").stdout)
    assert int(ours[0]) == pytest.approx(int(theirs[0]), rel=0.01)
