"""Guests with their own init: `pack run`, `boot-init`, and profiles of what that init starts."""

import os
import pty
import re
import select
import signal
import socket
import termios
import time
from pathlib import Path

import pytest
from guests import (children, free_port, is_gone, read_until, stacks_in, started, wait_until)
from newc import archive, program
from support import boot, build, cc, pack, record, verify, write
from workloads import count

# It prints all that an init can tell of how it was started.
WITNESS = r"""
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>
static void show(const char* path, const char* start) {
  char line[200];
  for (FILE* file = fopen(path, "r"); fgets(line, sizeof line, file);)
    if (!strncmp(line, start, strlen(start)))
      printf("saw %.*s\n", (int)strcspn(line, ",\n"), line);
}
int main(int argc, char** argv, char** variables) {
  printf("saw pid %d, wait %d, mask %o\n", getpid(), wait(0), umask(0));
  for (; *argv; ++argv) printf("saw argument %s\n", *argv);
  for (; *variables; ++variables) printf("saw variable %s\n", *variables);
  for (int fd = 0; fd < 99; ++fd)
    if (fcntl(fd, F_GETFD) >= 0) printf("saw %d %d\n", fd, isatty(fd));
  struct dirent** names;
  for (int n = scandir("/", &names, 0, alphasort); n--;) printf("saw /%s\n", names[n]->d_name);
  mkdir("/proc", 0755);
  mount("proc", "/proc", "proc", 0, 0);
  show("/proc/mounts", "");
  show("/proc/1/status", "SigBlk");
  show("/proc/1/status", "SigIgn");
  show("/proc/1/oom_score_adj", "");
  puts("job done");
  tcdrain(1);
  return argc > 1 ? reboot(RB_POWER_OFF) : 3;
}
"""

# It moves to a new root, which has no perf, and deletes the old one, as an initrd does.
SWITCHING_INIT = """#!/bin/busybox sh
/bin/busybox --install -s
mkdir /new && mount -t tmpfs final /new
cp -a /bin /sbin /lib* /usr /etc /new && mkdir /new/dev /new/proc /new/sys
rm /new/usr/bin/perf
mount -t devtmpfs dev /dev && mount -t devtmpfs dev /new/dev
workload 1
kill -TERM -1
exec switch_root /new /sbin/init
"""
INTERRUPTING_INIT = """#!/bin/busybox sh
/bin/busybox --install -s
mount -t proc proc /proc && mount -t devtmpfs dev /dev
workload 1
killall -INT perf
until ! pidof perf && grep -q '(pack-record) Z' /proc/[0-9]*/stat; do sleep 1; done
echo came up
exec sleep 1000
"""
INITTAB = "::sysinit:/bin/mount -t proc proc /proc\n::respawn:/usr/bin/workload 1000\n"


@pytest.fixture(scope="module")
def witness(shared: Path) -> Path:
    init = cc(shared / "witness", WITNESS, "-static").read_bytes()
    return write(shared / "witness.cpio", archive(program("init", init)))


@pytest.fixture(scope="module")
def service(shared: Path) -> Path:
    os.chdir(shared)
    write("switching-init", SWITCHING_INIT, 0o755)
    write("inittab", INITTAB)
    build("extends: [demo]\nkernel: {modules: [virtio_net]}\ninit: /switch\ncontents:\n"
          "  - {file: /switch, from: switching-init}\n  - {file: /etc/inittab, from: inittab}",
          "--with-perf-tools", out="service")
    return shared / "service"


def test_the_init_starts_as_the_kernel_would_start_it(plain: Path, witness: Path) -> None:
    words = 'flag colour=red -- "two words"'
    ours = pack("run", witness, "--kernel", plain / "kernel", "--append", words).stdout
    seen = re.findall(r"saw .*", boot(plain / "kernel", witness, words))
    assert re.findall(r"saw .*", ours) == seen
    assert {"saw pid 1, wait -1, mask 22", "saw argument two words"} < {*seen}


def test_boot_init_fails_an_init_that_dies_once_it_is_ready(plain: Path, witness: Path) -> None:
    checks = verify(witness, "--boot", "--without-perf-tools", "--kernel", plain / "kernel",
                    "--ready", "job done", status=1)
    assert [name for name in checks if checks[name]["status"] == "fail"] == ["boot-init"]
    assert re.match(r"init exited with status 3\n.*\| job done\n", checks["boot-init"]["message"],
                    re.S)


def test_the_kernel_s_echo_of_its_command_line_is_not_ready(plain: Path) -> None:
    errors = pack("run", plain, "--append", "word=up-at-last", "--ready", "up-at-last",
                  "--timeout", "1", "--", "true", status=2).stderr
    assert "the console did not print `up-at-last` within 1 s\n  | " in errors


def test_a_command_has_its_disks_and_port_and_reaches_nothing(service: Path) -> None:
    disks = [write(name, b"host".ljust(1 << 16)) for name in ["a,b.img", "kept.img"]]
    port = free_port()
    with socket.create_server(("127.0.0.1", 0)) as of_host:
        script = f"""
            head -c 4 /dev/vda; echo guest | tee /dev/vda > /dev/vdb; echo oh >&2
            nc -w 1 10.0.2.2 {of_host.getsockname()[1]} 2> /dev/null || echo ' refused'
            cat /sys/class/dmi/id/product_name; head -c 3000000 /dev/urandom > /tmp/big
            cp /tmp/big /tmp/same; echo listening; nc -l -p 80 -e echo hello; exit 7"""
        with started("run", service, "--append", "rdinit=/init -- echo set up; sleep 999",
                     "--ready", "set up", "--disk", disks[0], "--disk", "kept.img,rw",
                     "--forward", f"{port}:80", "--qemu-arg", "-smbios",
                     "--qemu-arg", "type=1,product=mine", "-o", "got", "--get", "/tmp/big",
                     "--get", "/tmp/same", "--get", "/tmp/absent",
                     "--", "sh", "-c", script) as process:
            assert read_until(process.stdout, b"listening") == b"host refused\nmine\nlistening\n"
            assert f"0100007F:{port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text()

            def is_greeted() -> bool:
                with socket.create_connection(("127.0.0.1", port), timeout=100) as client:
                    return client.recv(99) == b"hello\n"
            wait_until(is_greeted)
            errors = process.communicate()[1].decode()
        assert not select.select([of_host], [], [], 0)[0]
    assert process.returncode == 7
    assert "\noh\n" in errors and "cannot get /tmp/absent: No such file" in errors
    assert [disk.read_bytes()[:5] for disk in disks] == [b"host ", b"guest"]
    big = Path("got/big").read_bytes()
    assert len(big) == 3_000_000 and big == Path("got/same").read_bytes()


def test_a_process_is_attached_to_in_the_final_root(service: Path) -> None:
    result = pack("profile", service, "-o", "result", "--attach", "workload", "--ready", "served",
                  "--get", "/proc/mounts", "-d", "2", "--timeout", "100")
    assert "recording for 2 s" in result.stderr
    assert Path("result/mounts").read_text().startswith("final / tmpfs")
    stacks = stacks_in("result")
    assert {stack[0] for stack in stacks} == {"workload"}
    assert count(stacks, lambda stack: {"main", "read_block", "vfs_read"} < {*stack}) > 20


def test_the_boot_is_recorded_across_switch_root(service: Path) -> None:
    pack("profile", service, "-o", "result", "--from-boot", "--append", "quiet")
    stacks = stacks_in("result")
    assert count(stacks, lambda stack: stack[0] == "cp") > 0
    # Only the last workload runs after the init's SIGTERM, and a guest that is busy counts as up
    # after 5 s. The one before it gives at most 200 samples.
    assert count(stacks, lambda stack: stack[0] == "workload") > 300
    assert count(stacks, lambda stack: {"main", "read_block", "vfs_read"} < {*stack}) > 20


def test_a_recorder_that_the_guest_ends_early_is_no_success() -> None:
    write("early", INTERRUPTING_INIT, 0o755)
    build("extends: [demo]\ninit: /early\ncontents: [{file: /early, from: early}]",
          "--with-perf-tools")
    result = pack("profile", "out", "--from-boot", "--ready", "came up", status=1)
    assert "the recorder ended early" in result.stderr


def test_ctrl_c_keeps_the_recording_of_a_boot_that_never_ends(service: Path) -> None:
    with started("profile", service, "-o", "result", "--from-boot", "--ready", "never said",
                 "--append", "quiet") as process:
        read_until(process.stderr, b"recording until")
        # There is no sign of when the first samples are taken.
        time.sleep(3)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=100)[1].endswith(b"Ctrl-C ended the recording\n")
    assert process.returncode == -signal.SIGINT
    assert count(stacks_in("result"), lambda stack: "do_syscall_64" in stack) > 0


def test_the_manifest_s_defaults_hold_until_a_flag_replaces_them() -> None:
    write("project/data.img", b"from the disk".ljust(4096))
    write("project/m.yaml", """
version: 1
extends: [demo]
boot: {ready: from the disk, append: -- head -c 20 /dev/vda; sleep 999, disk: data.img,
       memory: 200, cpus: 3, get: /proc/cpuinfo}""")
    pack("build", "project/m.yaml", "-o", "out/app")
    assert record("out/app")["boot"]["disk"] == ["../../project/data.img"]
    checks = verify("out/app", "--boot", "--without-perf-tools", "--cpus", "2", status=0)
    assert checks["boot-init"]["message"] == "/init printed `from the disk`"
    assert Path("out/app-verify/cpuinfo").read_text().count("processor\t") == 2


class Terminal:
    def __init__(self) -> None:
        self.keyboard, self.line = pty.openpty()
        self.options = {"stdin": self.line, "stdout": self.line, "stderr": self.line}
        self.settings = termios.tcgetattr(self.line)

    def type(self, keys: bytes, until: bytes) -> None:
        os.write(self.keyboard, keys)
        screen = b""
        while until not in screen:
            assert select.select([self.keyboard], [], [], 200)[0], screen[-500:]
            screen += os.read(self.keyboard, 4096)

    def is_as_before(self) -> bool:
        return termios.tcgetattr(self.line) == self.settings


def test_the_terminal_is_the_console(plain: Path) -> None:
    terminal = Terminal()
    with started("run", plain, "--append", "quiet", **terminal.options) as process:
        terminal.type(b"", until=b"# ")
        terminal.type(b"sh -c 'echo $((6 * 7)); exec sleep 999'\r", until=b"42")
        terminal.type(b"\x03", until=b"# ")
        assert not terminal.is_as_before()
        terminal.type(b"\x01x", until=b"Terminated")
        assert process.wait(100) == 0
    assert terminal.is_as_before()


def test_a_qemu_that_dies_is_no_shutdown(plain: Path) -> None:
    terminal = Terminal()
    with started("run", plain, "--append", "quiet", **terminal.options) as process:
        terminal.type(b"", until=b"# ")
        [qemu] = children(process.pid)
        os.kill(int(qemu), signal.SIGKILL)
        assert process.wait(100) == 2


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGKILL])
def test_a_signal_leaves_nothing_behind(service: Path, number: int) -> None:
    terminal, port = Terminal(), free_port()
    Path("tmp").mkdir()
    with started("run", service, "--forward", f"{port}:80", "--disk", write("disk", bytes(512)),
                 env={**os.environ, "TMPDIR": os.path.abspath("tmp")},
                 **terminal.options) as process:
        wait_until(lambda: not terminal.is_as_before())
        [qemu] = children(process.pid)
        process.send_signal(number)
        assert process.wait(100) == -number
    wait_until(lambda: is_gone(qemu))
    assert os.listdir("tmp") == []
    assert terminal.is_as_before() or number == signal.SIGKILL
    socket.create_server(("127.0.0.1", port)).close()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGQUIT, signal.SIGUSR1])
def test_a_signal_leaves_no_draft_of_a_profile(demo: Path, number: int) -> None:
    with started("profile", demo, "-o", "result", "--", "workload",
                 env={**os.environ, "TMPDIR": os.getcwd()}) as process:
        read_until(process.stderr, b"booting")
        wait_until(lambda: children(process.pid))
        [qemu] = children(process.pid)
        process.send_signal(number)
        assert process.wait(100) == -number
    wait_until(lambda: is_gone(qemu))
    assert [name for name in os.listdir() if not name.startswith("core")] == []


@pytest.mark.parametrize("words, message", [
    ("run --forward 80 -- true", "HOST_PORT:GUEST_PORT"),
    ("run --forward 18080:80 -- true", "add `virtio_net` to `kernel.modules`"),
    ("run --disk absent -- true", "absent"),
    ("run --get /etc/passwd", "there is none"),
    ("run --append rdinit=/absent", "has no /absent"),
    ("verify --own-init", "add --boot"),
    ("profile -a", "-d SECONDS"),
    ("profile --attach x --from-boot", "pass one of them"),
    ("profile --get /tmp/perf.data -- workload", "would replace"),
])
def test_mistakes_are_caught_before_the_boot(demo: Path, words: str, message: str) -> None:
    command, *flags = words.split()
    errors = pack(command, demo, *flags, status=2).stderr
    assert message in errors and "booting" not in errors


def test_a_port_that_is_taken_is_named(service: Path) -> None:
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        assert f"cannot listen on 127.0.0.1:{port}" in pack(
            "run", service, "--forward", f"{port}:80", "--", "true", status=2).stderr
