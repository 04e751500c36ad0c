"""Guests as people run them: a distribution under load, and a paravisor's 70 MiB."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from guests import free_port, read_until, stacks_in, started
from images import NO_DBGSYM
from support import ROOT, build, pack, run, shared_file, verify, write
from workloads import account, count

pytestmark = pytest.mark.slow


def commands_of_the_example() -> list[list[str]]:
    section = (ROOT / "docs/profiling.md").read_text().partition("### A server under load")[2]
    text = "".join(re.findall(r"```sh\n(.*?)```", section.partition("\n## ")[0], re.S))
    return [shlex.split(line) for line in text.replace("\\\n", "").splitlines()]


@pytest.fixture(scope="module")
def debian(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The folder in which the manual's example has made debian.tar and out/redis."""
    os.chdir(tmp_path_factory.mktemp("debian"))
    bootstrap, inject = commands_of_the_example()[:2]
    archives = run("apt-get", "indextargets", "--format", "deb $(REPO_URI) $(RELEASE) main",
                   "Origin: Debian").stdout
    run(*bootstrap, *sorted({*archives.splitlines()}))
    pack(*inject[1:], *NO_DBGSYM)
    return Path.cwd()


def test_redis_under_systemd_takes_load_from_the_host(debian: Path) -> None:
    port = str(free_port())
    profile, load = [[word.replace("16379", port) for word in words]
                     for words in commands_of_the_example()[2:]]
    with started(*profile[1:], cwd=debian) as process:
        read_until(process.stderr, b"recording for")
        with subprocess.Popen(load, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as client:
            errors = process.communicate()[1].decode()
            client.kill()
    assert process.returncode == 0, errors
    stacks = stacks_in(debian / "out/redis-profile")
    named = count(stacks, lambda stack: {"main", "aeMain"} < {*stack})
    in_network = count(stacks, lambda stack: {"main", "aeMain", "tcp_sendmsg"} < {*stack})
    print(f"of {stacks.total()} samples, {named} are named from main, and {in_network} of those go "
          "on into tcp_sendmsg")
    assert named > 0.9 * stacks.total() > 200 and in_network > named / 10
    assert count(stacks, lambda stack: {"aeMain", "tcp_recvmsg"} < {*stack})


def test_systemd_s_boot_is_checked_and_recorded(debian: Path) -> None:
    ready = ("--append", "systemd.journald.forward_to_console=1", "--ready", "Started redis-server")
    assert verify(debian / "out/redis", "--boot", *ready, status=0)["boot-init"]["status"] == "pass"
    pack("profile", debian / "out/redis", "-o", "result", "--from-boot", *ready)
    assert {"systemd", "systemd-udevd"} < {stack[0] for stack in stacks_in("result")}


def test_a_crowded_guest_loses_no_samples(demo: Path) -> None:
    assert " lost " not in pack("profile", demo, "-o", "result", "--", "sh", "-c",
                                "for i in $(seq 16); do workload 5 & done; wait").stderr


def test_a_minute_is_recorded_in_70_mib() -> None:
    write("vmlinux", shared_file("igvm-boot/vmlinux.xz").read_bytes())
    build("extends: [base]\nkernel: {image: vmlinux}\ninit: /usr/bin/workload\n"
          "contents: [{program: /usr/bin/workload, from: 'pack:bin/demo-workload'}]",
          "--with-perf-tools")
    watch = ("while sleep 9; do grep MemAvailable /proc/meminfo; done & "
             "time -f 'ran %U %S' workload 60 2>&1")
    shown = pack("profile", "out", "--memory", "70", "--", "sh", "-c", watch).stdout
    available = [int(kib) for kib in re.findall(r"(\d+) kB", shown)]
    # The program gets no samples while perf has the processor.
    ran = sum(map(float, re.findall(r"ran (\S+) (\S+)", shown)[0]))
    stacks = stacks_in("out-profile")
    taken = count(stacks, lambda stack: stack[0] == "workload")
    named = count(stacks, lambda stack: {"main", "serve"} < {*stack})
    print(f"it ran for {ran} s, so {ran * 199:.0f} samples were due; {taken} came, and {named} are "
          f"named from main; {available} KiB were available")
    assert " lost " not in account("out-profile/perf.data")
    assert ran > 45 and taken > 0.99 * ran * 199 and named > 0.9 * taken
    assert len(available) == 6 and max(available) - min(available) < 512
