"""A recording made on this host gets the names of the very files that ran, and of no others."""

import shutil
from pathlib import Path

import pytest
from bundles import record_here, symbols
from support import build, cc, pack, read, run, write
from workloads import Stacks, count, folded

PADDED = "".join(f'void unused_{i}(void) {{ asm(".fill 250,1,0x90"); }}\n' for i in range(60))
HOT = """volatile long sink;
__attribute__((noipa)) void hot(void) { for (long i = 0; i < 800000000; ++i) sink = i; }
"""
MAIN = "void hot(void); int main(void) { hot(); return 0; }\n"
SPIN = PADDED + HOT + PADDED.replace("unused", "unused_too") + MAIN
CALLS_LIBC = """#include <string.h>
char block[1 << 22];
__attribute__((noipa)) int fill(int i) { memset(block, i, sizeof block); return block[9]; }
int main(void) { for (int i = 0; i < 1500; ++i) fill(i); return 0; }
"""
DWARF = ["--all-user", "--call-graph", "dwarf"]


def assert_all_in_hot(stacks: Stacks) -> None:
    assert count(stacks, lambda stack: stack[-2:] == ("main", "hot")) > 0.9 * stacks.total()
    assert not count(stacks, lambda stack: "unused" in " ".join(stack))


@pytest.mark.parametrize("flags", [["-no-pie"], ["-pie"], ["-no-pie", "-fuse-ld=lld"]])
def test_patchelf_moves_no_name(flags: list[str]) -> None:
    run("strip", cc("built", SPIN, "-g", *flags), "-o", "shipped")
    run("patchelf", "--set-rpath", "/opt/app/lib", "shipped")
    build("contents: [{program: /init, from: shipped, debug: built}]")
    record_here("perf.data", *DWARF, write("init", read("out", "/init"), 0o755).resolve())
    symbols("add", "before", "built")
    for bundle in ["out", "before"]:
        assert_all_in_hot(folded("perf.data", "--symbols", bundle, "--no-host"))


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
def test_code_that_the_linker_dropped_lends_no_name(linker: str) -> None:
    dropped = ('static inline __attribute__((always_inline)) void unused(void) {'
               'asm(".fill 90,1,0x90"); }\n' +
               "".join(f"void unused_{i}(void) {{ unused(); }}\n" for i in range(300)))
    write("dropped.c", dropped)
    cc("app", HOT + MAIN, "dropped.c", "-g", f"-fuse-ld={linker}", "-Wl,--gc-sections")
    assert "unused" not in run("nm", "app").stdout
    record_here("perf.data", *DWARF, "./app")
    assert_all_in_hot(folded("perf.data"))


def test_a_build_id_that_is_longer_than_a_recording_holds() -> None:
    cc("app", SPIN, "-Wl,--build-id=0x" + bytes(range(32)).hex())
    record_here("perf.data", *DWARF, "./app")
    assert_all_in_hot(folded("perf.data"))
    symbols("collect", "perf.data", "-o", "bundle")
    Path("app").unlink()
    assert_all_in_hot(folded("perf.data", "--symbols", "bundle", "--no-host"))


def test_a_file_of_this_host_needs_no_build_id_while_it_is_unchanged() -> None:
    cc("app", SPIN, "-Wl,--build-id=none")
    record_here("perf.data", *DWARF, "./app")
    assert_all_in_hot(folded("perf.data"))
    Path("app").write_bytes(cc("later", SPIN.replace("hot", "new"),
                               "-Wl,--build-id=none").read_bytes())
    symbols("add", "bundle", "app")
    stacks = folded("perf.data", "--symbols", "bundle")
    assert count(stacks, lambda stack: stack[-1] == "[app]") > 0.9 * stacks.total()


def test_a_file_that_only_calls_is_named_but_not_another_build_of_it() -> None:
    cc("app", CALLS_LIBC, "-fno-builtin")

    def has_no_id() -> bool:
        record_here("perf.data", *DWARF, "-F", "199", "./app")
        return "/app" not in run("perf", "buildid-list", "-i", "perf.data").stdout

    # Now and then a sample does fall in it.
    assert any(has_no_id() for _ in range(10))
    symbols("add", "bundle", "app")
    here = folded("perf.data")
    assert count(here, lambda stack: stack[-3:-1] == ("main", "fill")) > 0.8 * here.total()
    shutil.move("app", "gone")
    assert folded("perf.data", "--symbols", "bundle") == here

    cc("app", 'void impostor(void) { asm(".fill 300,1,0x90"); }\n' + CALLS_LIBC, "-fno-builtin",
       "-fno-toplevel-reorder", "-fno-reorder-functions")
    symbols("add", "other", "app")
    stacks = folded("perf.data", "--symbols", "other")
    assert not count(stacks, lambda stack: {"impostor", "fill", "main"} & {*stack})


def test_the_same_work_in_another_build_shows_no_change() -> None:
    for name, version, build_id in [("before", "1.2.3", "sha1"), ("after", "1.3.0", "none")]:
        library = cc(f"libwork.so.{version}", f"int {name};\n{HOT}", "-g", "-shared", "-fPIC",
                     f"-Wl,--build-id={build_id}")
        cc(name, MAIN, library.resolve(), "-g")
        record_here(f"{name}.data", *DWARF, f"./{name}")
    lines = pack("report", "after.data", "--diff", "before.data", "--format",
                 "folded").stdout.splitlines()
    [(before, after)] = [line.split()[1:] for line in lines if ";main;hot " in line]
    assert int(before) > 50 and int(after) > 50 and "before;" not in "".join(lines)
    table = pack("report", "after.data", "--diff", "before.data").stdout
    changes = [float(row.split()[1]) for row in table.split("\n\n")[1].splitlines()[1:]
               if "%" in row]
    assert changes and all(abs(change) < 3 for change in changes), table


def test_a_dwz_file_that_is_added_with_its_programs_is_not_missed() -> None:
    for name in ["one", "two"]:
        cc(f"all/{name}", f"int {name};\n{CALLS_LIBC}", "-g")
    run("dwz", "-m", "all/common", "-M", "/nowhere/common.debug", "all/one", "all/two")
    assert "warning" not in symbols("add", "bundle", "all").stderr
    assert "warning" not in symbols("add", "bundle", "all/one").stderr
    assert "not found" in symbols("add", "lone", shutil.copy("all/one", "one")).stderr


def test_a_caller_of_another_build_is_refused_though_its_calls_line_up() -> None:
    def build_app(*order: str) -> None:
        cc("app", "void hot(void); volatile int n;" + "".join(
            f"__attribute__((noipa)) void {name}(void) {{ hot(); ++n; }}" for name in order) +
           "int main(void) { load(); return 0; }", "-fno-toplevel-reorder",
           Path("hot.so").resolve())

    cc("hot.so", HOT, "-shared", "-fPIC")
    build_app("load", "erase")
    record_here("perf.data", *DWARF, Path("app").resolve())
    build_app("erase", "load")
    symbols("add", "bundle", Path("app").resolve(), Path("hot.so").resolve())
    stacks = folded("perf.data", "--symbols", "bundle")
    assert count(stacks, lambda stack: "hot" in stack) > 20
    assert not count(stacks, lambda stack: "erase" in stack)


@pytest.mark.parametrize("kind", ["-pie", "-no-pie"])
def test_another_build_that_was_given_the_same_id_is_refused(kind: str) -> None:
    flags = [kind, "-fno-toplevel-reorder", "-Wl,--build-id=0x" + bytes(range(20)).hex()]
    record_here("perf.data", *DWARF, cc("app", HOT + MAIN, *flags).resolve())
    cc("app", SPIN, *flags)
    assert not count(folded("perf.data"), lambda stack: "unused" in " ".join(stack))
    assert "laid out otherwise" in pack("report", "perf.data").stdout
