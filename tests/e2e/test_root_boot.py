"""Root filesystems start from a virtio disk. The kernel has its drivers for that as modules."""

import os
import shutil
from pathlib import Path

import pytest
from guests import stacks_in
from support import SUITE, build, cc, pack, run, snapshot, verify, write
from workloads import count

INIT = """#!/bin/sh
mount -t proc proc /proc && echo "root: $(grep ' / ' /proc/mounts | tail -1)" && exec sleep 999
"""
SERVER = """#include <stdio.h>
#include <unistd.h>
int main(void) { for (puts("serving");;) getppid(); }
"""


def manifest(modules: str = "") -> str:
    write("own-init", INIT, 0o755)
    return ("extends: [base]\ninit: /sbin/init\n"
            f"kernel: {{from: 'apt:linux-image-cloud-amd64', modules: [{modules}]}}\ncontents:\n"
            "  - {program: /usr/bin/workload, from: 'pack:bin/demo-workload'}\n"
            "  - {file: /sbin/init, from: own-init}\n" +
            "".join(f"  - {{symlink: /bin/{name}, to: busybox}}\n"
                    for name in "mount grep tail sleep".split()))


@pytest.fixture(scope="module")
def ext4(shared: Path) -> Path:
    os.chdir(shared)
    build(manifest(), "--with-perf-tools", "--format", "ext4", out="ext4")
    return shared / "ext4"


def test_an_ext4_root_is_profiled_and_stays_untouched(ext4: Path) -> None:
    before = snapshot(ext4)
    result = pack("profile", ext4, "-o", "result", "--", "sh", "-c",
                  "echo x > /etc/new && rm /sbin/init && tail -9 /proc/mounts && exec workload 1")
    assert "/dev/vda / ext4 rw" in result.stdout
    stacks = stacks_in("result")
    assert count(stacks, lambda stack: {"main", "read_block", "vfs_read"} < {*stack}) > 20
    assert snapshot(ext4) == before


def test_a_squashfs_root_without_the_usual_folders_verifies() -> None:
    build(manifest() + "".join(f"  - remove: /{name}\n" for name in "dev sys tmp".split()),
          "--with-perf-tools", "--tool", "strace", "--format", "squashfs")
    checks = verify("out", "--boot", "--ready", "root: /dev/vda / squashfs ro", status=0)
    assert "mounted the squashfs filesystem and found all" in checks["boot"]["message"]
    for name in ["boot", "boot-stacks", "boot-tools", "boot-init"]:
        assert checks[name]["status"] == "pass", checks[name]


def test_one_static_program_on_a_read_only_root_is_attached_to() -> None:
    cc("server", SERVER, "-static")
    write("root/sbin/init", Path("server").read_bytes(), 0o755)
    pack("inject", "root", "--kernel", "apt:linux-image-cloud-amd64", "--format", "squashfs", "-o",
         "out")
    pack("profile", "out", "-o", "result", "--ready", "serving", "--attach", "init", "-d", "2")
    assert count(stacks_in("result"), lambda stack: {"main", "do_syscall_64"} < {*stack}) > 20


def test_a_partition_boots_and_keeps_a_writable_disk_clean(plain: Path) -> None:
    build(manifest("virtio_pci, virtio_blk"), "--format", "ext4")
    root = Path("out/rootfs.ext4").read_bytes()
    write("disk.img", bytes(2 << 20) + root + bytes(1 << 20))
    write("table", f"label: gpt\n2048,2048\n4096,{len(root) // 512}\n")
    run("sh", "-c", "/usr/sbin/sfdisk disk.img < table")
    shutil.copy("out/rootfs.ext4", "data.ext4")
    result = pack("run", "disk.img", "--kernel", plain / "kernel", "--append", "ro", "--disk",
                  "data.ext4,rw", "--ready", "root: /dev/vda2 / ext4 ro", "--", "sh", "-c",
                  "mount /dev/vdb /tmp && echo kept > /tmp/note && "
                  "{ sleep 999 >> /tmp/note & }; echo $?")
    assert result.stdout == "0\n"
    assert pack("cat", "data.ext4", "/note").stdout == "kept\n"


def test_a_tarball_boots_on_a_board_without_pci(plain: Path) -> None:
    build(manifest("virtio_mmio, virtio_blk"), "--format", "tar")
    checks = verify(next(Path("out").glob("rootfs.tar*")), "--boot", "--without-perf-tools",
                    "--kernel", plain / "kernel", status=0)
    assert "mounted the ext4 filesystem and found all" in checks["boot"]["message"]


def test_a_missing_driver_is_named_before_the_boot(ext4: Path) -> None:
    errors = pack("run", ext4 / "rootfs.ext4", "--kernel", ext4 / "kernel", "--", "true",
                  status=2).stderr
    driver = "virtio_pci" if SUITE == "bookworm" else "virtio_blk"
    assert f"needs the driver {driver}" in errors and "booting" not in errors
