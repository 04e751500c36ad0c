"""Programs that Go's own compiler and linker made."""

import re
from pathlib import Path

import pytest
from bundles import record_here, symbols
from support import build, read, run, write
from workloads import account, count, folded

SOURCE = """package main

import "time"

var keep [][]byte

//go:noinline
func churn() {
  keep = nil
  for i := 0; i < 2000; i++ {
    keep = append(keep, make([]byte, 4000))
  }
}

func main() {
  for end := time.Now().Add(700 * time.Millisecond); time.Now().Before(end); {
    churn()
  }
}
"""


def go_build(cache: Path, *flags: str) -> Path:
    run("go", "build", *flags, "-o", "app", write("main.go", SOURCE),
        env={"GOCACHE": str(cache / "go"), "CGO_ENABLED": "0"})
    return Path("app").resolve()


def test_plain_output_goes_into_an_image_and_is_named_from_it(shared: Path) -> None:
    go_build(shared)
    build("contents: [{program: /init, from: app}]")
    record_here("perf.data", "--all-user", "-g",
                write("init", read("out", "/init"), 0o755).resolve())
    symbols("add", "bundle", "app", "--path", Path("init").resolve())
    Path("init").unlink()
    stacks = folded("perf.data", "--symbols", "bundle", "--by-path")
    assert count(stacks, lambda stack: "runtime.main;main.main;main.churn" in ";".join(stack)) > 50


@pytest.mark.parametrize("mode", ["fp", "dwarf"])
@pytest.mark.parametrize("kind", ["exe", "pie"])
def test_a_stripped_program_has_the_names_of_its_own_table(shared: Path, kind: str,
                                                           mode: str) -> None:
    program = go_build(shared, f"-buildmode={kind}", "-ldflags=-s -w")
    record_here("perf.data", "--all-user", "--call-graph", mode, program)
    stacks = folded("perf.data")
    assert count(stacks, lambda stack: "runtime.main;main.main;main.churn" in ";".join(stack)) > 50
    assert count(stacks, lambda stack: "[app]" in stack) == 0


@pytest.mark.parametrize("mode", ["fp", "dwarf"])
def test_no_caller_is_invented_at_a_stack_switch(shared: Path, mode: str) -> None:
    program = go_build(shared)
    calls = {(function.removesuffix(".abi0"), callee.removesuffix(".abi0"))
             for function, code in re.findall(r"^\w+ <(.*)>:\n((?:.+\n)+)",
                                              run("objdump", "-d", program).stdout, re.M)
             for callee in re.findall(r"(?:call|jmp) +\w+ <([^+>]+)>", code)}
    record_here("perf.data", "--all-user", "--call-graph", mode, program)
    switches = {pair for stack in folded("perf.data", "--no-inline")
                for pair in zip(stack, stack[1:])
                if pair[1] in ["runtime.systemstack", "runtime.mcall", "runtime.morestack"]}
    assert switches
    assert {pair for pair in switches if pair[0] not in ["app", "[unknown]"]} <= calls


def test_frame_pointers_cross_the_switch_that_ends_a_copied_stack(shared: Path) -> None:
    program = go_build(shared)
    record_here("copied", "--all-user", "--call-graph", "dwarf", program)
    record_here("walked", "--all-user", "--call-graph", "fp", program)
    assert re.search(r"switched to another stack.*\n.*`--call-graph fp`", account("copied"))
    below_main = [count(folded(name), lambda path: {"main.main", "runtime.systemstack"} <= {*path})
                  for name in ["copied", "walked"]]
    assert below_main[0] == 0 < below_main[1]
