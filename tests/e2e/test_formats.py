"""Each output of `pack report`, read by the program that users read it with."""

import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from perf_data import with_stacks
from support import pack, run, write
from workloads import folded

HOSTILE = """</script><img src=x onerror="document.title='run'"> & <!-- /* data */ $& é[u8; 4]"""
STACKS = {("main", "parse", "lex"): 50, ("main", "parse"): 10, ("main", "draw", "lex"): 20,
          ("main", "draw", HOSTILE): 15, ("main", "walk", "walk", "walk"): 5}
BEFORE = {("main", "parse", "lex"): 10, ("main", "gone"): 40}


def save(stacks: dict[tuple[str, ...], int], name: str = "perf.data", pid: int = 7) -> str:
    recording, names = with_stacks(stacks, pid)
    write(f"perf-{pid}.map", names)
    return str(write(name, recording.file()))


def test_text_has_self_and_total() -> None:
    text = pack("report", save(STACKS)).stdout
    rows = {match[2]: (int(match[0]), int(match[1]))
            for match in re.findall(r"^ +\S+% +(\d+) +\S+% +(\d+)  (\w+) ", text, re.M)}
    assert rows == {"lex": (70, 70), "parse": (10, 60), "walk": (5, 5), "main": (0, 100),
                    "draw": (0, 35)}
    assert text.startswith("perf.data: 100 samples of cpu-clock")
    assert "and 4 more" in pack("report", "perf.data", "--top", "2").stdout


def test_folded_keeps_its_separator_out_of_names() -> None:
    assert folded(save(STACKS)) == {("app", *(name.replace(";", ":") for name in stack)): samples
                                    for stack, samples in STACKS.items()}


def test_names_cannot_reach_the_terminal_or_break_xml() -> None:
    save({("main", "a\x1b[2Jb\x01\uffff"): 1})
    assert "a\\x1b[2Jb" in pack("report", "perf.data").stdout
    ElementTree.fromstring(pack("report", "perf.data", "--format", "svg").stdout)


def test_svg_widths_follow_the_samples() -> None:
    pack("report", save(STACKS), "-o", "graph.svg")
    space = "{http://www.w3.org/2000/svg}"
    widths = {group[0].text: float(group[1].attrib["width"]) + 1
              for group in ElementTree.parse("graph.svg").iter(space + "g")}
    assert widths[f"{HOSTILE} (15 samples, 15.00%) [jit]"] == pytest.approx(
        0.15 * widths["main (100 samples, 100.00%) [jit]"], abs=0.2)


def test_a_comparison_shows_what_grew_and_what_is_gone() -> None:
    flags = [save(STACKS), "--diff", save(BEFORE, "before.data", pid=8)]
    lines = pack("report", *flags, "--format", "folded").stdout.splitlines()
    assert {"app;main;parse;lex 10 50", "app;main;gone 40 0"} < set(lines)
    text = pack("report", *flags).stdout
    assert re.search(r"function +in\n +0\.0% +-80\.0 .* gone .*\n +70\.0% +\+50\.0 .* lex ", text)
    assert "gone (0 samples, 0.00%; was 80.00%)" in pack("report", *flags, "--format", "svg").stdout


def build_pprof() -> Path:
    run("go", "build", "-gcflags=all=-N -l", "-o", "pprof", "github.com/google/pprof",
        env={"GO111MODULE": "off", "GOPATH": "/usr/share/gocode", "CGO_ENABLED": "0"})
    return Path("pprof").resolve()


def test_the_real_pprof_reads_it() -> None:
    pprof = build_pprof()
    pack("report", save(STACKS), "--format", "pprof", "-o", "profile")
    top = run(pprof, "-top", "profile")
    rows = {row[2]: (int(row[0]), int(row[1]))
            for row in re.findall(r"^ +(\d+) +\S+% +\S+% +(\d+) +\S+%  (.*)$", top.stdout, re.M)}
    assert (rows["lex"], rows["main"], rows[HOSTILE]) == ((70, 70), (0, 100), (15, 15))
    assert top.stderr == ""
    assert "100ms total" in run(pprof, "-top", "-sample_index=cpu-clock", "profile").stdout
    assert "app" in run(pprof, "-tags", "profile").stdout
    pack("report", "perf.data", "--diff", save(BEFORE, "before.data", pid=8), "-o", "diff.pb.gz")
    assert re.search(r"-40 +80.00% .* gone", run(pprof, "-top", "diff.pb.gz").stdout)
