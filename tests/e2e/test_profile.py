"""`pack profile` boots a real kernel.

Two things move its counts on a busy host, and neither is a loss in perf or pack. Loading and ending
a program take longer, while the workload still stops by the clock. And the ticks that fall due
while QEMU waits for a core make one sample between them. So these tests judge only the samples of
the workload's loop, and CTest gives them the machine to themselves.
"""

import os
import signal
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

import pytest
from guests import children, is_gone, read_until, stacks_in, started, wait_until
from support import pack, perf_stacks, record, run
from workloads import count, parse_folded


def assert_samples_the_loop(demo: Path, due: int) -> list[list[str]]:
    """Returns the names in each sample, from the first in `serve` to the last."""
    stacks = [[name for name, _ in stack] for stack in
              perf_stacks(demo / "symbols", "result/perf.data")]
    inside = [number for number, names in enumerate(stacks) if "serve" in names]
    loop = stacks[inside[0]:inside[-1] + 1]
    assert 0.75 * due <= len(loop) <= 1.05 * due
    records = run("perf", "report", "--force", "--stats", "-i", "result/perf.data").stdout
    assert "SAMPLE" in records and "LOST" not in records
    return loop


def is_handling_a_request(stack: Sequence[str]) -> bool:
    """The alarm that ends the loop is left out, as stock perf stops at a return from a handler."""
    return ("main;serve;handle_request" in ";".join(stack)
            and not {"on_alarm", "__restore_rt"} & {*stack})


def test_one_command_gives_the_three_files(demo: Path) -> None:
    result = pack("profile", demo, "-o", "result", "--", "workload", "2", env={"HOME": ""})
    stacks = parse_folded(Path("result/stacks.folded").read_text())
    loop = assert_samples_the_loop(demo, due=2 * 199)
    handling = count(stacks, is_handling_a_request)
    assert handling == sum(map(is_handling_a_request, loop)) >= 0.98 * len(loop)
    assert count(stacks, lambda stack: "read_block" in stack and "vfs_read" in stack) > handling / 2
    assert len(perf_stacks(demo / "symbols", "result/perf.data")) == sum(stacks.values())
    assert "handle_request" in Path("result/flamegraph.html").read_text()
    ids = run("perf", "buildid-list", "--force", "-i", "result/perf.data").stdout
    assert record(demo)["kernel"]["build_id"] in ids and "[vdso]" in ids and "workload" in ids
    assert result.stderr.endswith("workload exited with status 0\n")
    assert "perf record:" not in result.stderr


def test_words_output_status_and_settings_pass_through(demo: Path) -> None:
    script = 'printf "<%s>" "$@"; nproc; head -1 /proc/meminfo; echo oh >&2; workload 1; exit 130'
    result = pack("profile", demo, "-o", "result", "--cpus", "2", "--memory", "300", "-F", "99",
                  "--event", "task-clock", "--", "sh", "-c", script, "sh", "[a,b]", "", "-o", "--",
                  "two words", status=1)
    lines = result.stdout.splitlines()
    assert lines[0] == "<[a,b]><><-o><--><two words>2"
    assert 200_000 < int(lines[1].split()[1]) < 300 * 1024
    assert "\noh\n" in "\n" + result.stderr and "with status 130" in result.stderr
    assert "samples of task-clock" in result.stderr
    assert_samples_the_loop(demo, due=99)


def test_a_command_that_will_not_end_is_stopped_and_its_samples_kept(demo: Path) -> None:
    result = pack("profile", demo, "-o", "result", "--timeout", "2", "--", "sh", "-c",
                  "trap '' INT TERM; workload 1000", status=1)
    assert "stopped after 2 s" in result.stderr
    assert "handle_request" in Path("result/stacks.folded").read_text()


def test_ctrl_c_ends_the_recording_and_keeps_it(demo: Path) -> None:
    with started("profile", demo, "-o", "result", "--", "sh", "-c",
                 "workload 1; echo started; workload 1000", process_group=0) as process:
        read_until(process.stdout, b"started")
        [qemu] = children(process.pid)
        # A terminal signals QEMU too, and `timeout` signals pack twice.
        os.killpg(process.pid, signal.SIGINT)
        read_until(process.stderr, b"ending the recording")
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=100)[1].endswith(b"Ctrl-C ended the recording\n")
    assert process.returncode == -signal.SIGINT and is_gone(qemu)
    assert count(stacks_in("result"), lambda stack: {"main", "vfs_read"} < {*stack}) > 20
    assert "cut short" not in pack("report", "result/perf.data").stderr


def test_ctrl_c_may_end_the_reader_of_the_output_too(demo: Path) -> None:
    script = "workload 1; trap 'echo more; exit' TERM; echo started; while :; do sleep 1; done"
    with started("profile", demo, "-o", "result", "--", "sh", "-c", script,
                 stderr=subprocess.STDOUT) as process:
        read_until(process.stdout, b"started")
        assert process.stdout
        process.send_signal(signal.SIGINT)
        process.stdout.close()
        assert process.wait(100) == -signal.SIGINT
    assert count(stacks_in("result"), lambda stack: {"main", "vfs_read"} < {*stack}) > 20


def test_a_command_that_ends_the_recorder_is_no_success(demo: Path) -> None:
    errors = pack("profile", demo, "-o", "result", "--", "sh", "-c",
                  "workload 1; killall pack-record; exec workload 1000", status=1).stderr
    assert "ended the recording early, with signal 15" in errors and "status 0" not in errors


def test_a_later_ctrl_c_does_not_wait_for_the_guest(demo: Path) -> None:
    # The command freezes perf, which is its parent, so the recording cannot end.
    with started("profile", demo, "-o", "result", "--", "sh", "-c",
                 "sleep 1; kill -STOP $PPID; echo started; sleep 1000") as process:
        read_until(process.stdout, b"started")
        [qemu] = children(process.pid)
        process.send_signal(signal.SIGINT)
        read_until(process.stderr, b"ending the recording")
        time.sleep(1.1)
        process.send_signal(signal.SIGINT)
        assert process.wait(100) == -signal.SIGINT
    wait_until(lambda: is_gone(qemu))
    assert os.listdir() == []


def test_what_goes_wrong_in_the_guest_is_named(demo: Path) -> None:
    assert "no-such-event" in pack("profile", demo, "-o", "result", "-e", "no-such-event", "--",
                                   "workload", status=2).stderr
    assert not Path("result").exists()


def test_a_guest_that_dies_leaves_what_was_recorded(demo: Path) -> None:
    """It also has its modules and its loopback interface, and the recorder has its own name."""
    result = pack("profile", demo / "initrd.cpio.gz", "--kernel", demo / "kernel", "-o", "result",
                  "--", "sh", "-c", "grep ^virtio_blk /proc/modules; ip address show lo; "
                  "cat /proc/$(cut -d' ' -f4 /proc/$PPID/stat)/comm; "
                  "workload 2; echo c > /proc/sysrq-trigger", status=1)
    assert "virtio_blk" in result.stdout and "127.0.0.1" in result.stdout
    assert "\npack-record\n" in result.stdout
    assert "recorded until then, but the guest stopped" in result.stderr
    assert "sysrq triggered crash" in result.stderr
    stacks = parse_folded(Path("result/stacks.folded").read_text())
    assert count(stacks, lambda stack: {"main", "read_block", "vfs_read"} < {*stack}) > 20
    assert "cut short" in pack("report", "result/perf.data").stderr


@pytest.mark.parametrize("words, message", [
    (["--", "worklaod"], "did you mean `workload`"),
    (["--", "./workload"], "name it as `workload`"),
    (["--", "workload 3"], "no shell reads the command"),
    ([], "no command"),
    (["--call-graph", "lbr", "--", "workload"], "no mode `lbr`"),
    (["--memory", "lots", "--", "workload"], "--memory"),
    (["--cpus", "0", "--", "workload"], "--cpus"),
])
def test_mistakes_are_caught_before_the_boot(demo: Path, words: list[str], message: str) -> None:
    errors = pack("profile", demo, *words, status=2).stderr
    assert message in errors and "booting" not in errors


def test_an_image_without_perf_is_refused(plain: Path) -> None:
    assert "--with-perf-tools" in pack("profile", plain, "--", "workload", status=2).stderr
    assert "not a build directory" in pack("profile", plain / "initrd.cpio.gz", "--", "workload",
                                           status=2).stderr
