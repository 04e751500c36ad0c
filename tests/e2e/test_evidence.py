"""What pack-record keeps so that names are certain, and the cures that need their own kernel."""

import os
import shutil
from pathlib import Path

import pytest
from bundles import symbols
from support import Word, build, cc, run_in_guest, write
from workloads import (CHAIN, account, assert_cause_goes, assert_cured, assert_follows_chain, count,
                       folded)

NARROW = """
volatile long sink;
void spin(void) { for (long i = 0; i < 30000000; ++i) sink = i; }
int main(void) { spin(); return 0; }
void _start(void) { asm volatile("int $0x80" : : "a"(1), "b"(main())); }
"""
DEEP = """
volatile long sink;
void descend(int depth) { if (depth) descend(depth - 1); else while (++sink < 50000000); }
int main(void) { descend(200); return 0; }
"""
# An old perf, or one on an old kernel, cannot put build ids into mappings.
SCRIPT = r"""
record() { out=$1; shift; pack-record -F 499 -o $out "$@"; }
record unmarked unmarked 0.7
record - unmarked 0.7 > unmarked-piped
record old -X --no-buildid-mmap chain 0.7
record old-plain -X --no-buildid-mmap -X --no-compression chain 0.7
record - -X --no-buildid-mmap chain 0.7 > old-piped
cp /usr/bin/unmarked /run/app
record replaced sh -c '/run/app 0.3; cat /usr/bin/successor > /run/app; /run/app 0.3'
cp /usr/bin/unmarked /run/app; cp /usr/bin/successor /run/next
record apart sh -c '/run/app 0.3; /run/next 0.3'

cp /usr/bin/chain /run/gone; /run/gone 100 & sleep 0.5; rm /run/gone
pack-record -F 499 -o deleted -p $! -d 1; kill $!
record threads -X --threads unmarked 0.7

record narrow narrow
record narrow-fp -g fp narrow
record deep -g fp deep
sysctl kernel.perf_event_max_stack=300
record deeper -g fp deep
perf record -e cpu-clock -F 499 --buildid-mmap --call-graph dwarf -o no-vdso chain 0.7
stall='kill -STOP $PPID; chain 0.1; kill -CONT $PPID; chain 0.1'
record small-buffer -X -m8 -g fp -F 5000 sh -c "$stall"
record large-buffer -X -m1024 -g fp -F 5000 sh -c "$stall"

cat > modules <<'END'
modprobe raid6_pq; sleep 0.2; rmmod raid6_pq; sleep 0.2; modprobe brd; sleep 0.2
for i in $(seq 30); do dd if=/dev/ram0 of=/dev/null bs=1M iflag=direct; done
END
rmmod raid6_pq brd
record watched -g fp sh modules
rmmod brd
perf record -e cpu-clock -F 499 -g -o unwatched sh modules
cp /proc/kallsyms unwatched.kallsyms; cp /proc/modules unwatched.modules
"""


@pytest.fixture(scope="module")
def guest(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The recordings of SCRIPT. The build is in ../out."""
    os.chdir(tmp_path_factory.mktemp("evidence"))
    cc("chain", CHAIN)
    cc("unmarked", CHAIN, "-Wl,--build-id=none")
    cc("successor", CHAIN.replace("middle", "centre").replace("9000", "9001"),
       "-Wl,--build-id=none")
    cc("deep", DEEP, "-O0", "-static")
    cc("narrow", NARROW, "-m32", "-O0", "-static", "-nostdlib", "-Wl,--build-id")
    write("script", SCRIPT)
    build("""
        extends: [demo]
        kernel: {modules: [raid6_pq, brd]}
        checks: {allow: [programs]}
        contents:
          - {file: /script, from: script}
          - {file: /usr/bin/narrow, from: narrow, mode: 755}
        """ + "".join(f"  - {{program: /usr/bin/{name}, from: {name}}}\n        "
                      for name in ["chain", "unmarked", "successor", "deep"]), "--with-perf-tools")
    run_in_guest(Path("out"), "sh /script")
    return Path("guest").resolve()


def from_bundle(guest: Path, name: str) -> list[Word]:
    return [guest / name, "--symbols", guest.parent / "out", "--no-host"]


@pytest.mark.parametrize("name", ["unmarked", "unmarked-piped", "old", "old-plain", "old-piped",
                                  "deleted", "threads"])
def test_nothing_is_lost_where_perf_keeps_no_build_id(guest: Path, name: str) -> None:
    assert_follows_chain(folded(*from_bundle(guest, name)), name)


@pytest.mark.parametrize("name, path", [("unmarked", "unmarked"), ("old-piped", "chain")])
def test_a_later_build_at_that_path_is_refused(guest: Path, name: str, path: str) -> None:
    symbols("add", "later", guest.parent / "successor", "--path", f"/usr/bin/{path}")
    stacks = folded(guest / name, "--symbols", "later", "--no-host", "--by-path")
    assert count(stacks, lambda stack: f"[{path}]" in stack) > 100
    assert not count(stacks, lambda stack: "centre" in stack)


def test_a_file_that_is_written_over_gets_no_names(guest: Path) -> None:
    assert not count(folded(*from_bundle(guest, "replaced")), lambda stack: "outer" in stack)
    assert_cured(account(*from_bundle(guest, "replaced")), "/run/app was not one file",
                 "a path of its own", account(*from_bundle(guest, "apart")))
    stacks = folded(*from_bundle(guest, "apart"))
    assert {(stack[0], name) for stack in stacks for name in ["middle", "centre"]
            if name in stack} == {("app", "middle"), ("next", "centre")}


def test_modules_that_come_and_go_are_named_with_their_init_code(guest: Path) -> None:
    stacks = folded(*from_bundle(guest, "watched"))
    calls = [";".join(stack) for stack in stacks.elements()]
    assert sum("do_one_initcall;raid6_select_algo;raid6_" in stack for stack in calls) > 20
    assert sum("brd_submit_bio" in stack for stack in calls) > 5
    assert not [stack for stack in calls if "brd" in stack and "raid6" in stack]
    assert not [stack for stack in calls if stack.startswith("dd;") and "raid6" in stack]


def test_without_that_watch_they_get_no_wrong_name(guest: Path) -> None:
    stacks = folded(*from_bundle(guest, "unwatched"))
    assert count(stacks, lambda stack: stack[0] == "dd" and "brd_submit_bio" in stack) > 5
    selecting = count(stacks, lambda stack: "do_one_initcall" in stack)
    assert selecting > 20 and not count(stacks, lambda stack: stack[0] == "modprobe" and
                                        any(name.startswith("brd_") for name in stack))
    assert_cause_goes(account(*from_bundle(guest, "unwatched")), "modules came or went",
                      "pack-record", account(*from_bundle(guest, "watched")))


@pytest.mark.parametrize("before, cause, cure, after", [
    ("narrow", "32-bit process", "`--call-graph fp`", "narrow-fp"),
    ("deep", "only 127 frames", "kernel.perf_event_max_stack", "deeper")])
def test_cures_of_recording(guest: Path, before: str, cause: str, cure: str, after: str) -> None:
    assert_cured(account(*from_bundle(guest, before)), cause, cure,
                 account(*from_bundle(guest, after)))


def test_a_larger_buffer_loses_nothing(guest: Path) -> None:
    assert "larger buffer (perf record -m)" in account(*from_bundle(guest, "small-buffer"))
    assert "lost" not in account(*from_bundle(guest, "large-buffer"))


def test_cures_for_the_kernel_its_modules_and_its_vdso(guest: Path) -> None:
    out = guest.parent / "out"
    symbols("add", "programs", guest.parent / "chain", "/usr/lib/x86_64-linux-gnu/libc.so.6")
    shutil.copytree("programs", "with-kernel", symlinks=True)
    symbols("add", "with-kernel", out / "kernel")
    before, after = (account(guest / "no-vdso", "--no-host", "--symbols", bundle)
                     for bundle in ["programs", "with-kernel"])
    assert_cured(before, "no symbols for kernel", "`pack symbols add`", after)
    assert_cured(before, "no symbols for [vdso]", "add the kernel's image", after)
    assert_cured(before, "no symbols for kernel", "--kallsyms",
                 account(guest / "no-vdso", "--no-host", "--symbols", "programs", "--kallsyms",
                         guest / "watched.kallsyms"))

    shutil.copy(guest / "watched", "alone")
    assert_cause_goes(account("alone", "--symbols", "with-kernel"), "for the module raid6_pq",
                      "`pack symbols add`", account("alone", "--symbols", out))

    whole = (guest / "watched.kallsyms").read_text()
    write("broken", whole.replace(" do_syscall_64\n", " do_sys[  1.5] random: done\ncall_64\n"))
    flags: list[Word] = [guest / "no-vdso", "--no-host", "--kallsyms", "broken", "--symbols"]
    assert_cured(account(*flags, "programs"), "lines of broken are broken", "add the kernel",
                 account(*flags, "with-kernel"))
