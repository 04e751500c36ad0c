"""Each cure that the account of quality prints is followed, and the next report must be better.
Those that need a kernel of their own are in test_evidence.py."""

import re
import shutil
from pathlib import Path

import pytest
from bundles import split, symbols
from perf_data import USER, with_stacks
from support import Word, cc, run, write
from workloads import account, assert_cured

SPIN = r"""
volatile long sink;
__attribute__((noipa)) static void spin(void) { for (COUNTER i = 0; i < 1e8; ++i) sink = i; }
__attribute__((noipa)) void middle(void) {
  volatile char room[ROOM];
  for (int i = 0; i < TOUCHED; ++i) room[i] = 1;
  void (*volatile call)(void) = spin;
  call();
  sink = room[0];
}
int main(void) { middle(); return 0; }
"""
GENERATOR = r"""
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
int main(void) {
  char* code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, CODE, sizeof CODE);
  char name[40];
  sprintf(name, "perf-%d.map", getpid());
  fprintf(fopen(name, "w"), "%lx 10 count_down\n", (long)code);
  ((void (*)(long))code)(300000000);
  return 0;
}
"""
POINTERS = ["-O0", "-fno-omit-frame-pointer"]
BUNDLE = ["--symbols", "bundle", "--no-host"]


def spinner(*flags: str, room: int = 16, touched: int = 0, counter: str = "long",
            name: str = "app") -> Path:
    return cc(name, SPIN, f"-DROOM={room}", f"-DTOUCHED={touched or room}", f"-DCOUNTER={counter}",
              "-static", *flags)


def record(*flags: Word) -> None:
    run("perf", "record", "-N", "-e", "cpu-clock:u", "-F", "999", "-o", "perf.data", *flags,
        "./app")


def recorded(*flags: Word) -> str:
    record(*flags)
    return account("perf.data")


def test_no_stacks() -> None:
    spinner()
    assert_cured(recorded(), "has no stacks", "`--call-graph dwarf`",
                 recorded("--call-graph", "dwarf"))


def test_a_copy_that_is_too_small() -> None:
    spinner(room=20000)
    assert_cured(recorded("--call-graph", "dwarf"), "copy of 8192 bytes is too small",
                 "`--call-graph dwarf,65528`", recorded("--call-graph", "dwarf,65528"))
    spinner(room=90000)
    before = recorded("--call-graph", "dwarf,65528")
    spinner(*POINTERS, room=90000)
    assert_cured(before, "copy of 65528 bytes is too small",
                 "-fno-omit-frame-pointer, and record with `--call-graph fp`",
                 recorded("--call-graph", "fp"))


def test_a_copy_that_broke_off() -> None:
    spinner("-fno-stack-clash-protection", room=50000, touched=1)
    before = recorded("--call-graph", "dwarf,65528")
    spinner(*POINTERS, room=50000, touched=1)
    assert_cured(before, "only part of the stack",
                 "-fno-omit-frame-pointer, and record with `--call-graph fp`",
                 recorded("--call-graph", "fp"))


def test_no_frame_pointers() -> None:
    spinner()
    before = recorded("-g")
    assert_cured(before, "no frame pointers in", "`--call-graph dwarf`",
                 recorded("--call-graph", "dwarf"))
    flags = re.findall(r"-\w+-omit\S+", before)
    spinner(*flags, counter="volatile long")
    assert_cured(before, "no frame pointers in", "compile it with", recorded("-g"))
    spinner(*flags)
    assert_cured(recorded("-g"), "no frame pointer in some function", "`--call-graph dwarf`",
                 recorded("--call-graph", "dwarf"))


def test_no_unwind_tables() -> None:
    def without_symbol(*flags: str) -> str:
        run("objcopy", "--strip-symbol=spin", spinner(*flags))
        return recorded("--call-graph", "dwarf")

    assert_cured(without_symbol("-fno-asynchronous-unwind-tables"), "no way to the caller",
                 "-fasynchronous-unwind-tables", without_symbol("-fasynchronous-unwind-tables"))


def test_no_symbols_and_then_only_a_debug_file() -> None:
    split(spinner("-g"), "app.symbols")
    record("--call-graph", "dwarf")
    nothing = account("perf.data", "--no-host")
    symbols("add", "bundle", "app.symbols")
    debug_file = account("perf.data", *BUNDLE)
    symbols("add", "bundle", "app")
    both = account("perf.data", *BUNDLE)
    assert_cured(nothing, "no symbols for", "`pack symbols add`", both)
    assert_cured(debug_file, "only a debug file", "add the file itself", both)


@pytest.mark.parametrize("strip, cause", [("--strip-all", "only exported names"),
                                          ("--strip-symbol=spin", "code that no symbol covers")])
def test_symbols_that_were_stripped(strip: str, cause: str) -> None:
    run("objcopy", "--only-keep-debug", spinner(), "app.symbols")
    run("objcopy", strip, "app")
    record("--call-graph", "dwarf")
    symbols("add", "bundle", "app")
    before = account("perf.data", *BUNDLE)
    symbols("add", "bundle", "app.symbols")
    assert_cured(before, cause, "debug file", account("perf.data", *BUNDLE))


def test_a_recording_with_no_build_ids() -> None:
    shutil.copy(spinner(), "copy")
    record("-z", "--call-graph", "dwarf")
    path = Path("app").resolve()
    path.unlink()
    before = account("perf.data")
    symbols("add", "bundle", "copy", "--path", path)
    doubted, trusted = account("perf.data", *BUNDLE), account("perf.data", *BUNDLE, "--by-path")
    assert_cured(before, "no symbols for", f"FILE --path {path}`, and pass --by-path", trusted)
    assert_cured(doubted, "nothing shows that", "--by-path", trusted)

    symbols("add", "other", spinner("-Wl,-z,noseparate-code", name="later"),
            "--path", path)
    assert_cured(account("perf.data", "--symbols", "other", "--by-path"), "of another build",
                 "the bundle of the image that ran", trusted)
    assert_cured(account("perf.data", "--symbols", "other", *BUNDLE, "--by-path"),
                 "several builds have that path", "only the bundle of the image that ran", trusted)


def test_generated_code() -> None:
    def running(code: str) -> str:
        cc("app", GENERATOR, f'-DCODE="{code}"', "-static", *POINTERS)
        return recorded("--call-graph", "dwarf")

    count_down = r"\x48\xff\xcf\x75\xfb"
    before = running(rf"\x55\x31\xed{count_down}\x5d\xc3")
    for stale in Path().glob("perf-*.map"):
        stale.unlink()
    good = running(rf"\x55\x48\x89\xe5{count_down}\x5d\xc3")
    assert_cured(before, "no frame pointers in generated code", "keep them", good)

    [names] = Path().glob("perf-*.map")
    line = names.read_text()
    write(names, line + line.replace("count_down", "successor"))
    assert_cured(account("perf.data"), "several names", "keep its code in place", good)
    names.unlink()
    before = account("perf.data")
    write(f"maps/{names}", line)
    assert_cured(before, "generated code that has no", "--jit-maps",
                 account("perf.data", "--jit-maps", "maps"))


def test_a_deferred_chain_that_never_came() -> None:
    recording, names = with_stacks({})
    write("perf-7.map", names + "10000 10 work\n")
    recording.sample(7, (USER, [0x10008]), cookie=1)
    before = account(write("deferred", recording.file()))
    spinner(*POINTERS)
    assert_cured(before, "the kernel deferred", "without `defer`", recorded("--call-graph", "fp"))
