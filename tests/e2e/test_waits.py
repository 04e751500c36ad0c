"""`pack-record --wall`, against the times that a program measures for itself."""

import os
import re
from pathlib import Path

import pytest
from support import Word, build, cc, pack, perf_stacks, run_in_guest, shared_file, write
from waiting import WAITS, errors_of
from workloads import account, count, folded

SCRIPT = r"""
record() { name=$1; shift; pack-record --wall -o $name "$@" 2> $name.said; }
record calm waits calm 3
record storm waits storm 4
record text --text waits calm 2
record framed -g fp framed calm 1
perf record -e cpu-clock -F 199 -e context-switches/period=1/ --switch-events --buildid-mmap \
    --call-graph dwarf -m 8M -o stock waits calm 2 2> stock.said
waits calm 600 & sleep 1
record attached -p $! -d 2
record machine -a -d 2
kill $!
"""


@pytest.fixture(scope="module")
def guest(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The recordings of SCRIPT, on two processors. The build is in ../out."""
    os.chdir(tmp_path_factory.mktemp("waits"))
    cc("waits", WAITS, "-pthread")
    cc("framed", WAITS, "-pthread", "-O0")
    write("script", SCRIPT)
    build("""
        extends: [demo]
        contents:
          - {program: /usr/bin/waits, from: waits}
          - {program: /usr/bin/framed, from: framed}
          - {file: /script, from: script}
        """, "--with-perf-tools")
    run_in_guest(Path("out"), "sh /script", ["-smp", "2"])
    return Path("guest").resolve()


def from_bundle(guest: Path, name: str) -> list[Word]:
    return [guest / name, "--symbols", guest.parent / "out", "--no-host"]


@pytest.mark.parametrize("name, functions", [("calm", 6), ("storm", 4), ("text", 6), ("stock", 6)])
def test_each_function_s_time_is_true(guest: Path, name: str, functions: int) -> None:
    said = (guest / f"{name}.said").read_text()
    errors = errors_of(said, *from_bundle(guest, name))
    print(said, account(*from_bundle(guest, name), "--view", "wait"))
    assert len(errors) == 2 * functions
    assert max(abs(error) for error in errors.values()) < 5


def test_frame_pointers_give_the_stacks_of_waits_too(guest: Path) -> None:
    stacks = folded(*from_bundle(guest, "framed"), "--view", "wait")
    # A function of the C library keeps no frame, which hides its caller but not the next.
    assert count(stacks, lambda stack: {"sleeper", "do_nanosleep"} < {*stack}) > 0.7e6


def test_blocked_is_told_from_preempted(guest: Path) -> None:
    stacks = folded(*from_bundle(guest, "calm"), "--view", "wait")
    assert {stack[-1] for stack in stacks if "compute" in stack and "exc_page_fault" not in stack
            } == {"[preempted]"}
    dozing = count(stacks, lambda stack: "doze" in stack)
    assert count(stacks, lambda stack: {"doze", "do_nanosleep", "[blocked]"} < {*stack}) > \
        0.8 * dozing


def test_a_storm_of_switches_is_sampled_and_says_so(guest: Path) -> None:
    said = account(*from_bundle(guest, "storm"), "--view", "wait")
    found = re.search(r"Stacks were sampled: (\d+) of (\d+) waits", said)
    assert found and int(found[1]) < int(found[2]) / 3 and "lost" not in said, said
    assert (guest / "storm").stat().st_size < (guest / "calm").stat().st_size + (3 << 20)


@pytest.mark.parametrize("name", ["attached", "machine"])
def test_a_wait_that_spans_the_recording_counts(guest: Path, name: str) -> None:
    stacks = folded(*from_bundle(guest, name), "--view", "wall")
    stuck = count(stacks, lambda stack: {"forgotten", "stuck", "[blocked]"} < {*stack})
    assert stuck > 1.9e6
    # Each thread has all of that time, whatever it does.
    for job in ["computer", "sleeper", "holder", "locker", "reader", "main"]:
        assert count(stacks, lambda stack: stack[0] == "waits" and job in stack) == \
            pytest.approx(stuck, rel=0.05), job
    assert not {"perf", "pack-record", "swapper"} & {stack[0] for stack in stacks}
    assert "had not ended" in account(*from_bundle(guest, name), "--view", "wait")


def test_stock_perf_reads_the_samples(guest: Path) -> None:
    stacks = perf_stacks(guest.parent / "out/symbols", guest / "calm")
    assert len(stacks) == folded(*from_bundle(guest, "calm")).total() > 100


def image_with(kernel: str) -> Path:
    if kernel == "openhcl":
        # It is built like OpenHCL's, with neither tracepoints nor BPF.
        write("vmlinux", shared_file("igvm-boot/vmlinux.xz").read_bytes())
    cc("waits", WAITS, "-pthread")
    source = "image: vmlinux" if kernel == "openhcl" else "from: 'apt:linux-image-cloud-amd64'"
    build(f"extends: [base]\nkernel: {{{source}}}\ninit: /usr/bin/waits\n"
          "contents: [{program: /usr/bin/waits, from: waits}]", "--with-perf-tools")
    return Path("out")


def assert_true_times(image: Path, flags: list[str], functions: int, exact: bool = False) -> str:
    result = pack("profile", image, "-o", "result", "--wall", *flags)
    said = result.stdout + result.stderr
    errors = errors_of(said, "result/perf.data", "--no-host", has_exact_clocks=exact)
    assert len(errors) == 2 * functions
    assert max(abs(error) for error in errors.values()) < 5
    return said


def test_the_times_are_true_in_a_guest_like_openhcl() -> None:
    assert_true_times(image_with("openhcl"), "--memory 70 --cpus 2 -- waits calm 2".split(), 6)


# The guest's clock counts instructions, and takes 2.5 of them for a nanosecond. So the guest is as
# fast as real hardware by its own clock, and the host's load does not show in any of its times.
COUNTING = ["--cpus", "1", "--qemu-arg=-icount", "--qemu-arg=shift=0,sleep=off", "--append",
            "tsc_early_khz=2500000"]


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["debian", "openhcl"])
def test_the_times_are_true_at_100_000_switches_a_second(kernel: str) -> None:
    image = image_with(kernel)
    command = [*COUNTING, "--", "waits", "storm", "1", "80000", "4200"]
    said = assert_true_times(image, command, 4, exact=True)
    alone = pack("profile", image, "-o", "alone", *command)
    watched, free = [int(re.findall(r"(\d+) switches a second", text)[0])
                     for text in [said, alone.stdout + alone.stderr]]
    print(f"{watched} switches a second with --wall, and {free} without")
    assert watched > max(100_000, 0.7 * free) and "lost" not in said
