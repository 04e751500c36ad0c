"""Kernels that QEMU will not start by itself: a plain vmlinux, one in an IGVM file, EFI zboot."""

import gzip
import lzma
import re
import struct
from pathlib import Path

import pytest
from igvm_writer import Guest, Linux, igvm
from kernel_source import kernel_tree, make, options
from newc import archive, program
from support import (build, firmware_dll, listing, pack, parse_json, record, run, shared_file,
                     verify, write)
from workloads import count, parse_folded


def intervals(recording: str) -> list[float]:
    """Seconds from each sample to the next."""
    script = run("perf", "script", "--force", "-G", "-F", "time", "-i", recording).stdout
    times = sorted(float(line.strip(" :")) for line in script.splitlines())
    return [later - earlier for earlier, later in zip(times, times[1:])]


def assert_keeps_processors_and_clock(kernel: Path) -> None:
    write("vmlinux", kernel.read_bytes())
    build("extends: [base]\nkernel: {image: vmlinux}\ninit: /usr/bin/workload\n"
          "contents: [{program: /usr/bin/workload, from: 'pack:bin/demo-workload'}]",
          "--with-perf-tools")
    result = pack("profile", "out", "--cpus", "2", "-F", "499", "--", "sh", "-c",
                  "nproc; grep -c 'hres_active *: 1' /proc/timer_list; exec workload 1")
    assert result.stdout.startswith("2\n2\n") and "warning" not in result.stderr
    # A busy host delays any number of timers, but a clock that ticks gives no interval so short.
    assert sum(abs(gap * 499 - 1) < 0.1 for gap in intervals("out-profile/perf.data")) > 20
    stacks = parse_folded(Path("out-profile/stacks.folded").read_text())
    assert count(stacks, lambda stack: {"main", "read_block", "vfs_read"} < {*stack}) > 50


def test_a_vmlinux_with_only_acpi_keeps_its_processors_and_clock(vmlinux: Path) -> None:
    assert_keeps_processors_and_clock(vmlinux)


def test_a_vmlinux_with_no_acpi_keeps_its_processors_and_clock() -> None:
    assert_keeps_processors_and_clock(shared_file("igvm-boot/vmlinux.xz"))
    # It is linked at 128 MiB, and built for two processors.
    errors = pack("profile", "out", "--memory", "70", "--cpus", "3", "--", "workload", "1").stderr
    assert "started 2 of its 3 processors" in errors
    assert "only part of the image" in pack("profile", "out", "--memory", "32", "--", "workload",
                                            status=2).stderr


def test_a_kernel_that_does_not_fit_is_named(demo: Path, vmlinux: Path) -> None:
    assert "do not fit" in pack("profile", demo, "-o", "result", "--kernel", vmlinux, "--memory",
                                "40", "--", "workload", status=2).stderr


@pytest.mark.slow
def test_a_kernel_built_like_openhcl_s() -> None:
    fragment = shared_file("igvm-boot/kernel.fragment").read_text()
    tree = kernel_tree("6.12", whole=True)
    make(tree, "kernel", "x86_64", "tinyconfig")
    write("kernel/.config", Path("kernel/.config").read_text() + fragment)
    make(tree, "kernel", "x86_64", "olddefconfig", "vmlinux")
    assert not {"PVH", "ACPI"} & {*options("kernel/.config")}
    assert_keeps_processors_and_clock(Path("kernel/vmlinux"))
    assert verify("out", "--boot", status=0)["boot-stacks"]["status"] == "pass"


@pytest.mark.parametrize("name, not_run", [("openhcl-none", "the boot shim, Hyper-V"),
                                           ("snp-linux-direct", "memory encryption")])
def test_igvmfilegen_s_files_boot(name: str, not_run: str) -> None:
    image = write("image", lzma.decompress(shared_file(f"igvm-boot/{name}.igvm.xz").read_bytes()))
    checks = verify(image, "--boot", "--without-perf-tools", status=int("snp" in name))
    assert checks["boot"]["status"] == "pass"
    for words in (f"all {len(listing(image))} entries", not_run, "pack.test=boot-"):
        assert words in checks["boot"]["message"]
    assert ("no SNP support" in checks["igvm"]["message"]) == ("snp" in name)


def test_a_firmware_dll_is_profiled_with_its_own_command_line(demo: Path, vmlinux: Path) -> None:
    own = "console=null mem=16M quiet greeting=\"a b\" -- for init"
    dll = firmware_dll(write("image", igvm(Guest("tdx", (demo / "initrd.cpio.gz").read_bytes(), own,
                                                 kernel=vmlinux.read_bytes()))))
    result = pack("profile", dll, "--symbols", demo, "--", "sh", "-c",
                  "cat /proc/cmdline; exec workload 1")
    assert result.stdout.splitlines()[0].endswith('rdinit=/.pack-boot/init greeting="a b"')
    assert "the boot shim, Hyper-V, memory encryption" in result.stderr
    assert "left out of its command line: console=null mem=16M quiet -- for init" in result.stderr
    stacks = parse_folded(Path("firmware.dll-profile/stacks.folded").read_text())
    assert count(stacks, lambda stack: {"main", "read_block", "vfs_read"} < {*stack}) > 20


def test_a_bzimage_in_a_linux_direct_file_boots_with_its_processors(demo: Path) -> None:
    write("image", igvm(Guest("snp", (demo / "initrd.cpio.gz").read_bytes(), is_direct=True,
                              kernel=(demo / "kernel").read_bytes(), processors=2)))
    [shown] = parse_json(pack("igvm", "show", "image", "--json").stdout)["platforms"]
    assert shown["kernel"]["build_id"] == record(demo)["kernel"]["build_id"]
    # With no bundle, the names come from the image's own files and the running kernel.
    result = pack("profile", "image", "--", "sh", "-c", "nproc; exec workload 1")
    assert result.stdout.startswith("2\n")
    stacks = parse_folded(Path("image-profile/stacks.folded").read_text())
    assert count(stacks, lambda stack: {"main", "read_block", "vfs_read"} < {*stack}) > 20


def test_openhcl_and_its_inner_guest_both_boot(vmlinux: Path, init: bytes) -> None:
    kernel = vmlinux.read_bytes()
    write("image", igvm(Guest("none", archive(program("underhill-init", init)), kernel=kernel,
                              inner=Linux(archive(program("init", init)), kernel=kernel))))
    boot = verify("image", "--boot", "--without-perf-tools", status=0)["boot"]
    assert re.findall(r"^(\S+): kernel", boot["message"], re.M) == ["vsm", "vsm/inner"]


def test_each_platform_s_command_line_is_tried(vmlinux: Path, init: bytes) -> None:
    guest = Guest("snp", archive(program("underhill-init", init)), kernel=vmlinux.read_bytes())
    write("image", igvm(guest, guest._replace(isolation="tdx", command_line="noinitrd "
                                              "initcall_blacklist=populate_rootfs")))
    said = verify("image", "--boot", "--without-perf-tools", status=1)["boot"]["message"]
    assert said.startswith("with isolation tdx, the guest stopped")


def test_an_efi_zboot_kernel_boots() -> None:
    build("arch: aarch64\nextends: [base]\nkernel: {from: 'apt:linux-image-cloud-arm64'}")
    payload = gzip.compress(Path("out/kernel").read_bytes(), 1)
    header = b"MZ\0\0zimg" + struct.pack("<II8x", 4096, len(payload)) + b"gzip"
    write("vmlinuz.efi", header.ljust(4096, b"\0") + payload)
    checks = verify("out", "--boot", "--without-perf-tools", "--kernel", "vmlinuz.efi", status=0)
    assert checks["boot"]["status"] == "pass"
