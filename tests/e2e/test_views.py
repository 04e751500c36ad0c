"""Lines, timelines and the three views of real recordings, as other programs read them."""

import os
import re
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any, Iterator, Optional

import pytest
from browser import Chromium
from support import (ROOT, Result, Word, build, cc, pack, parse_json, record, run, run_in_guest,
                     write)
from test_formats import build_pprof
from test_page import box, click, pick_thread, rows, selected, share, text_of
from workloads import count, folded

APP = r"""#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>
volatile unsigned long sink;
int ends[2];
static inline __attribute__((always_inline)) void stir(int rounds) {
  for (int i = 0; i < rounds; ++i) sink = sink * 31 + i;  /* stirring */
}
__attribute__((noipa)) void work(void) {
  for (int i = 0; i < 300000; ++i) sink += i;  /* adding */
  for (int i = 0; i < 100000; ++i) sink ^= i;
  stir(200000);  /* calling */
  for (int i = 0; i < 500; ++i) getppid();
}
__attribute__((noipa)) void* consume(void* byte) {
  prctl(PR_SET_NAME, "consumer");
  while (read(ends[0], byte, 1) == 1) work();
  return 0;
}
__attribute__((noipa)) void doze(void) { usleep(40000); ++sink; }
int main(void) {
  char byte = 0;
  pthread_t thread;
  if (pipe(ends) || pthread_create(&thread, 0, consume, &byte)) return 1;
  for (int turn = 0; turn < 20; ++turn) {
    for (int i = 0; i < 10; ++i) work();
    if (write(ends[1], "xxx", 3) == 3) doze();
  }
  close(ends[1]);
  return pthread_join(thread, 0);
}
"""


def line_of(word: str) -> str:
    return f"app.c:{APP[:APP.index(word)].count(chr(10)) + 1}"


def record_app(script: str, more: str = "") -> Path:
    cc("app", APP, "-g")
    build(f"extends: [demo]\n{more}\ncontents: [{{program: /usr/bin/app, from: app}}]",
          "--with-perf-tools")
    run_in_guest(Path("out"), script)
    return Path("guest").resolve()


@pytest.fixture(scope="module")
def guest(tmp_path_factory: pytest.TempPathFactory) -> Path:
    os.chdir(tmp_path_factory.mktemp("views"))
    return record_app("pack-record -F 999 -o plain app; pack-record --wall -o wall app")


def named(guest: Path, recording: str) -> list[Word]:
    return [guest / recording, "--symbols", guest.parent / "out"]


def shares_of_lines(*arguments: Word) -> dict[str, tuple[float, float]]:
    text = pack("report", *arguments).stdout
    return {place: (float(own), float(total))
            for own, total, place in re.findall(r"^ +([\d.]+)% +([\d.]+)%  (\S+:\d+)", text, re.M)}


def perf_shares_of_lines(guest: Path, *flags: Word) -> dict[str, float]:
    text = run("perf", "--buildid-dir", guest.parent / "out/symbols", "report", "--force",
               "--stdio", "--no-children", "-g", "none", "--sort", "srcline", "-i", guest / "plain",
               *flags, env={"HOME": "/nonexistent"}).stdout
    return {place: float(own) for own, place in re.findall(r"^ +([\d.]+)%  (\S+:\d+)", text, re.M)}


def test_line_shares_are_those_of_perf(guest: Path) -> None:
    ours = {place: own for function in ["work", "stir"] for place, (own, _) in
            shares_of_lines(*named(guest, "plain"), "--source", function).items()}
    theirs = {place: own for place, own in perf_shares_of_lines(guest, "--dsos", "app").items()
              if place in ours or own > 1}
    print(f"\nours: {ours}\nperf: {theirs}")
    assert min(ours[line_of("adding")], ours[line_of("stirring")]) > 5
    for place in {*ours, *theirs}:
        assert ours.get(place, 0) == pytest.approx(theirs.get(place, 0), abs=0.1), place


def kernel_shares_of_lines(guest: Path) -> dict[str, float]:
    """As `perf report --sort srcline` works them out. On a vmlinux, perf 6.1 itself waits for ever
    for an answer of addr2line's."""
    bundle = guest.parent / "out/symbols"
    samples = run("perf", "--buildid-dir", bundle, "script", "--force", "-G", "-F",
                  "ip,sym,symoff,dso", "-i", guest / "plain",
                  env={"HOME": "/nonexistent"}).stdout.splitlines()
    hits = Counter(line.split()[1] for line in samples if "kernel" in line.split()[-1])
    kernel = record(guest.parent / "out")["kernel"]["build_id"]
    vmlinux = bundle / ".build-id" / kernel[:2] / kernel[2:] / "elf"
    lines = run("addr2line", "-s", "-e", vmlinux, *hits).stdout.splitlines()
    shares: dict[str, float] = {}
    for line, number in zip(lines, hits.values()):
        place = line.split()[0]
        shares[place] = shares.get(place, 0) + 100 * number / len(samples)
    return shares


@pytest.mark.slow
def test_the_kernel_s_line_shares_are_those_of_perf() -> None:
    guest = record_app("pack-record -F 999 -g fp -o plain dd if=/dev/urandom of=/dev/null bs=1M "
                       "count=100", "kernel: {debug: 'apt:linux-image-cloud-amd64-dbg'}\n"
                       "symbols: {kernel: full}")
    ours: dict[str, float] = {}
    functions = parse_json(pack("report", *named(guest, "plain"), "--format", "json").stdout)
    for function in functions["functions"][:4]:
        assert function["object"] == "[kernel]"
        for place, (own, _) in shares_of_lines(*named(guest, "plain"), "--source",
                                               function["name"]).items():
            ours[place] = ours.get(place, 0) + own
    theirs = kernel_shares_of_lines(guest)
    print(f"\nours: {ours}\nperf: {theirs}")
    assert sum(ours.values()) > 50
    for place, own in ours.items():
        assert own == pytest.approx(theirs.get(place, 0), abs=1), place


def test_a_line_has_its_text_and_what_it_inlines(guest: Path) -> None:
    flags = [*named(guest, "plain"), "--source", "work"]
    inlined = shares_of_lines(*flags[:-1], "stir")[line_of("stirring")]
    assert shares_of_lines(*flags)[line_of("calling")][1] == pytest.approx(inlined[1], abs=0.5)
    assert re.search(rf"{line_of('adding')} .*/\* adding \*/", pack("report", *flags).stdout)
    assert "adding" not in pack("report", *flags, "--no-host").stdout
    write("moved/app.c", APP.replace("adding", "summing"))
    result = pack("report", *flags, "--source-dir", "moved", "--format", "json")
    lines = parse_json(result.stdout)["source"][0]["lines"]
    assert any("summing" in line["text"] for line in lines)
    assert "moved/app.c is newer" in result.stderr


def test_what_cannot_be_shown_is_refused(guest: Path) -> None:
    for flags, message in [("--source wrok", "did you mean `work`"),
                           ("--source do_syscall_64", "vmlinux or module that has DWARF"),
                           ("--source work --no-inline", "needs DWARF"),
                           ("--source work --format svg", "text or json"),
                           ("--source work --source-dir none", "not a directory"),
                           ("--source work --diff x", "cannot be compared"),
                           ("--format firefox --diff x", "holds one recording"),
                           ("--view wait", "--wall"), ("--view wal", "did you mean `wall`")]:
        assert message in pack("report", *named(guest, "plain"), *flags.split(), status=2).stderr


def test_pprof_lists_the_same_lines(guest: Path) -> None:
    pack("report", *named(guest, "plain"), "-o", "profile.pb.gz")
    listed = run(build_pprof(), "-list", "^work$", "profile.pb.gz").stdout
    report = parse_json(pack("report", *named(guest, "plain"), "--source", "work", "--format",
                             "json").stdout)
    for word in ["adding", "calling"]:
        match = re.search(rf"^ +\S+ +(\d+) +\d+: .*{word}", listed, re.M)
        line = next(line for line in report["source"][0]["lines"] if word in line["text"])
        assert match and int(match[1]) == line["total"] * report["samples"] // report["total"]


class Profiler:
    """The Firefox Profiler's own reader."""

    def __init__(self, sessions: str) -> None:
        self.env = {"PROFILER_CLI_SESSION_DIR": sessions}

    def run(self, *words: str, status: Optional[int] = 0) -> Result:
        return run(ROOT / "scripts/profiler-cli", *words, status=status, env=self.env)

    def ask(self, *words: str) -> Any:
        return parse_json(self.run(*words, "--json").stdout)

    def load(self, file: str) -> dict[str, str]:
        """Gives the handle of each thread, by its name."""
        loaded = self.run("load", file, status=None)
        # It gives its daemon half a second to start, which a busy host may not keep to.
        assert loaded.returncode == 0 or "did not become ready" in loaded.stderr, loaded.stderr
        end = time.monotonic() + 120
        while self.run("thread", "list", status=None).returncode and time.monotonic() < end:
            time.sleep(0.5)
        return {one["name"]: one["threadHandle"] for one in self.ask("thread", "list")["threads"]}


@pytest.fixture
def profiler() -> Iterator[Profiler]:
    # Its socket needs a short path.
    with tempfile.TemporaryDirectory() as sessions:
        reader = Profiler(sessions)
        yield reader
        reader.run("stop", "--all", status=None)


def shares_in_text(*arguments: Word) -> dict[tuple[str, str], tuple[float, float]]:
    """Self and total, by function and file, the hottest first."""
    row = r"^ +([\d.]+)% +\S+(?: .?s)? +([\d.]+)% +\S+(?: .?s)?  (.*?)(?: \(inlined\))?  +(\S+)$"
    text = pack("report", *arguments, "--top", "100000").stdout
    return {(name, file): (float(own), float(total))
            for own, total, name, file in re.findall(row, text, re.M)}


@pytest.mark.parametrize("recording, view", [("plain", "cpu"), ("wall", "wait"), ("wall", "wall")])
def test_the_firefox_profiler_gives_the_shares_of_our_text(
        guest: Path, profiler: Profiler, recording: str, view: str) -> None:
    flags = [*named(guest, recording), "--view", view]
    for _ in range(2):
        pack("report", *flags, "-o", "profile.json.gz")
    threads = profiler.load("profile.json.gz")
    assert {*threads} == {"app", "consumer"}
    main = parse_json(pack("report", *flags, "--format", "json").stdout)["threads"][0]["pid"]
    # Our text is rounded. Of several threads, the profiler counts the pieces and not their weights.
    cases: list[tuple[str, list[str], float]] = [
        (threads["app"], ["--tid", str(main)], 0.051),
        (",".join(threads.values()), [], 0.051 if view == "cpu" else 0.3)]
    for handles, only, slack in cases:
        profiler.ask("thread", "select", handles)
        # It leaves out a library that is the function's name too.
        theirs = {(one["name"], one.get("library", one["name"])):
                  (one["selfPercentage"], one["totalPercentage"])
                  for one in profiler.ask("thread", "functions", "--limit", "0")["functions"]}
        ours = shares_in_text(*flags, *only)
        assert {*ours} == {*theirs} and len(ours) > 10
        worst = max(abs(a - b) for name in ours for a, b in zip(ours[name], theirs[name]))
        print(f"\n{view} of {handles}: {len(ours)} functions differ by at most {worst:.3f} points")
        assert worst <= slack
        assert ours[next(iter(theirs))][0] == next(iter(ours.values()))[0]
    categories = profiler.ask("thread", "samples")["categoryBreakdown"]["categories"]
    assert {"cpu": {"User", "Kernel"}, "wait": {"Blocked"}, "wall": {"User", "Blocked"}}[view] <= \
        {category["name"] for category in categories}


def test_the_firefox_profiler_sees_inlining_and_waits(guest: Path, profiler: Profiler) -> None:
    pack("report", *named(guest, "wall"), "-o", "profile.json.gz")
    profiler.ask("thread", "select", profiler.load("profile.json.gz")["app"])
    tree = str(profiler.ask("thread", "samples-top-down"))
    assert re.search(r"'app!stir'[^{}]*'inlined'", tree)
    # A sleep's timer starts before its thread leaves, and a busy host may stall it in between.
    waits = profiler.ask("thread", "markers", "--search", "Blocked", "--min-duration", "20")
    assert waits["filteredMarkerCount"] >= 18
    assert any("doze" in str(profiler.ask("marker", "stack", wait["handle"]))
               for wait in waits["byType"][0]["topMarkers"])


def test_every_format_has_the_same_waits(guest: Path) -> None:
    flags = [*named(guest, "wall"), "--view", "wait"]
    report = parse_json(pack("report", *flags, "--format", "json").stdout)
    doze = next(function["total"] for function in report["functions"] if function["name"] == "doze")
    assert (report["unit"], doze > 0.75e9) == ("ns", True)
    assert sum(thread["total"] for thread in report["threads"]) == report["total"]
    assert count(folded(*flags), lambda stack: "doze" in stack) == pytest.approx(doze / 1000, abs=9)
    assert re.search(r"app +main > doze > usleep \[blocked\]", pack("report", *flags).stdout)
    assert f"{100 * doze / report['total']:.2f}%) app" in pack("report", *flags, "--format",
                                                               "svg").stdout
    pack("report", *flags, "-o", "waits.pb.gz")
    assert re.search(rf" {doze}ns .* doze", run(build_pprof(), "-top", "-unit=ns",
                                                "waits.pb.gz").stdout)


def test_the_page_switches_between_the_views(guest: Path, tmp_path: Path) -> None:
    def expected(view: str, name: str, thread: str = "") -> Any:
        stacks = folded(*named(guest, "wall"), "--view", view)
        whole = count(stacks, lambda stack: thread in ("", stack[0]))
        part = count(stacks, lambda stack: thread in ("", stack[0]) and name in stack)
        return pytest.approx(part / whole, abs=0.011)

    pack("report", *named(guest, "wall"), "--view", "wait", "-o", "page.html")
    page = Chromium(tmp_path / "chromium")
    try:
        page.open(Path("page.html"))
        assert "of waiting" in text_of(page, "headline")
        for view in ["cpu", "wait", "wall"]:
            click(page, f"view-{view}")
            assert share(page, "consume") == expected(view, "consume")
        page.screenshot("wall")
        pick_thread(page, page.evaluate("[...thread.options].map(o => o.text).find(text => "
                                        "text.startsWith('consumer'))"))
        assert share(page, "work") == expected("wall", "work", "consumer")
        page.point_at(box("consume"), click=True)
        assert re.match(r"consume · [\d.]+ m?s \(", selected(page))
        click(page, "show-table")
        assert any(row.endswith("s [blocked] [blocked]") for row in rows(page, "functions"))
        assert page.complaints() == []
    finally:
        page.close()
