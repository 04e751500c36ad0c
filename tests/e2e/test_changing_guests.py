"""`pack profile` while processes end and processors come online."""

import os
from pathlib import Path

import pytest
from guests import stacks_in
from support import Result, build, cc, pack, parse_json, write
from workloads import count

# The kernel passes SCRIPT on from its command line.
INIT = """#!/bin/busybox sh
/bin/busybox --install -s
mount -t proc proc /proc && mount -t sysfs sys /sys && mount -t devtmpfs dev /dev
eval "$SCRIPT"
echo came up
exec sleep 1000
"""
SPINNER = """
#include <pthread.h>
volatile int sink;
void* WORK(void* unused) { for (;;) ++sink; }
int main(int argc, char** argv) {
  pthread_t thread;
  if (argc == 1) WORK(0);
  pthread_create(&thread, 0, WORK, 0);
  pthread_exit(0);
}
"""
SECOND_PROCESSOR = "/sys/devices/system/cpu/cpu1/online"


@pytest.fixture(scope="module")
def image(shared: Path) -> Path:
    os.chdir(shared)
    write("scripted", INIT, 0o755)
    for job in ("reader", "writer"):
        cc(job, SPINNER, f"-DWORK={job}", "-static", "-g", "-fno-inline")
    build("""
        extends: [demo]
        init: /scripted
        contents:
          - {file: /scripted, from: scripted}
          - {program: /usr/bin/my-long-service-reader, from: reader}
          - {program: /usr/bin/my-long-service-writer, from: writer}
        """, "--with-perf-tools", out="changing")
    return shared / "changing"


def profile_after(image: Path, script: str, *flags: str, status: int = 0) -> Result:
    return pack("profile", image, "-o", "result", "--ready", "came up", "--append",
                f'quiet SCRIPT="{script}"', *flags, status=status)


def lost_samples(recording: str) -> int:
    report = parse_json(pack("report", recording, "--format", "json").stdout)
    return int(report["quality"]["lost_samples"])


def test_a_long_name_picks_only_its_own_program(image: Path) -> None:
    profile_after(image, "my-long-service-reader & my-long-service-writer & sleep 1", "--attach",
                  "my-long-service-reader", "-d", "1")
    stacks = stacks_in("result")
    assert count(stacks, lambda stack: "reader" in stack) > 5
    assert not count(stacks, lambda stack: "writer" in stack)


def test_a_process_whose_first_thread_has_ended_is_found(image: Path) -> None:
    profile_after(image, "my-long-service-reader alone & sleep 1", "--attach",
                  "my-long-service-reader", "-d", "1")
    assert stacks_in("result").total() > 5


def test_the_end_of_an_attached_process_is_not_the_command_s_success(image: Path) -> None:
    command = "trap 'exit 0' TERM; sleep 1; killall workload; while :; do sleep 1; done"
    errors = profile_after(image, "workload 1000 &", "--attach", "workload", "--", "sh", "-c",
                           command, status=1).stderr
    assert "workload ended, which ends the recording and stops sh" in errors
    assert "status 0" not in errors


def test_what_a_command_does_after_the_end_is_not_lost(image: Path) -> None:
    command = "trap 'workload 2; exit' TERM; workload 1000 & wait"
    errors = pack("profile", image, "-o", "result", "-d", "1", "--", "sh", "-c", command).stderr
    assert "Events disabled" not in errors
    assert lost_samples("result/perf.data") == 0
    pack("run", image, "--ready", "came up", "--get", "/tmp/file", "-o", "got", "--",
         "pack-record", "-o", "/tmp/file", "-d", "1", "sh", "-c", command)
    assert lost_samples("got/file") == 0


@pytest.mark.parametrize("flags, before, is_missing", [
    (["--append", "maxcpus=1"], ":", True),
    (["-a"], f"echo 0 > {SECOND_PROCESSOR}", True),
    ([], f"echo 0 > {SECOND_PROCESSOR}", False),
])
def test_a_processor_that_comes_online_is_sampled_or_missed_aloud(
        image: Path, flags: list[str], before: str, is_missing: bool) -> None:
    command = f"workload 1; {before}; echo 1 > {SECOND_PROCESSOR}; " \
              "taskset 2 timeout 1 my-long-service-writer; :"
    errors = pack("profile", image, "-o", "result", "--cpus", "2", *flags, "--", "sh", "-c",
                  command).stderr
    assert ("lacks what ran on CPU 1," in errors) == is_missing
    assert ("CPU 1 is missing" in Path("result/flamegraph.html").read_text()) == is_missing
    assert (count(stacks_in("result"), lambda stack: "writer" in stack) == 0) == is_missing


def test_a_command_without_an_init_has_the_usual_names_in_dev(image: Path) -> None:
    result = pack("profile", image, "-o", "result", "--", "sh", "-ec",
                  "echo one > /dev/stdout; echo two > /dev/stderr; echo three | cat /dev/stdin; "
                  "touch /dev/shm/file; test -c /dev/pts/ptmx; workload 1 > /dev/null")
    assert result.stdout == "one\nthree\n" and "two\n" in result.stderr
