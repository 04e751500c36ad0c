"""Reading finished IGVM files."""

import hashlib
import json
import lzma
import random
from pathlib import Path

import pytest
from igvm_writer import Guest, Linux, igvm
from newc import archive, file, program
from support import firmware_dll, listing, pack, parse_json, read, shared_file, verify, write

DEBUG = "OPENHCL_CONFIDENTIAL_DEBUG=1"


@pytest.mark.parametrize("name", ["igvm/aarch64-none", "igvm/x64-cvm", "igvm/x64-linux",
                                  "igvm/x64-none", "igvm-boot/openhcl-none",
                                  "igvm-boot/snp-linux-direct"])
def test_igvmfilegen_s_files_read_as_expected(name: str) -> None:
    folder, _, stem = name.partition("/")
    path = shared_file(f"{name}.igvm") if folder == "igvm" else \
        write("image", lzma.decompress(shared_file(f"{name}.igvm.xz").read_bytes()))
    expected = json.loads(shared_file(f"{folder}/expected.json").read_text())[f"{stem}.igvm"]
    shown = json.loads(pack("igvm", "show", path, "--json").stdout)
    assert shown["format_version"] == expected["format_version"]
    assert shown["arch"] == expected["arch"]
    for ours, theirs in zip(shown["platforms"], expected["platforms"], strict=True):
        for key in ("platform", "mask", "relocatable", "initrd", "command_line",
                    "static_command_line"):
            assert ours.get(key) == theirs.get(key), key
        for key in {"image", "snp_policy", "debug", "processor_count"} & {*theirs}:
            assert ours[key] == theirs[key], key
        assert ours["has_registers"] == ("boot_ip" in theirs)
        if theirs["initrd"] is None:
            assert "no initrd can be found" in pack("ls", path, status=2).stderr
            continue
        for key in ("memory_base", "memory_size"):
            assert ours[key] == theirs[key]
        for key in ("address", "entry", "version", "build_id"):
            assert ours["kernel"][key] == theirs["kernel"][key]
        pack("igvm", "extract", path, "--initrd", "out", "--platform", theirs["platform"])
        assert hashlib.sha256(Path("out").read_bytes()).hexdigest() == theirs["initrd"]["sha256"]
        assert theirs["kernel"]["build_id"] in pack("igvm", "show", path).stdout
        pack("diff", path, shared_file(f"{folder}/initrd.{'img' if folder == 'igvm' else 'gz'}"))


def test_every_reader_takes_a_file_whose_platforms_differ(init: bytes, perf: Path) -> None:
    clean = archive(program("underhill-init", init), file("zeros", bytes(20000)))
    image = write("image", igvm(Guest("snp", clean), Guest("vbs", clean),
                                Guest("tdx", clean + archive(file("p", perf.read_bytes())))))
    assert "--platform" in pack("ls", image).stderr and "/p" not in listing(image)
    assert "/p\n" in pack("ls", image, "--platform", "tdx").stdout
    assert read(image, "/zeros") == bytes(20000)
    assert "/underhill-init" in pack("size", image).stdout
    checks = verify(image, "--without-perf-tools", status=1)
    assert "tdx: /p is perf" in checks["no-profiler"]["message"]
    assert checks["init"]["status"] == "pass"
    verify(image, "--without-perf-tools", "--platform", "snp", status=0)


def test_the_kernel_inside_is_the_one_that_is_checked(demo: Path, vmlinux: Path) -> None:
    image = write("image", igvm(Guest("none", (demo / "initrd.cpio.gz").read_bytes(),
                                      "rdinit=/init", kernel=vmlinux.read_bytes())))
    checks = verify(image, "--with-perf-tools", "--symbols", demo / "symbols", status=0)
    assert checks["kernel-symbols"]["status"] == checks["igvm"]["status"] == "pass"


def test_damaged_files_get_a_clear_message() -> None:
    good = igvm(Guest("none", archive(file("a", b"marker"))))
    for data, words in [(good[:len(good) // 2], "cut short"), (good[:10], "cut short"),
                        (good[:40] + b"\xff" + good[41:], "headers fail their checksum"),
                        (good.replace(b"marker", b"broken"), "initrd of platform vsm fails"),
                        (good[:4] + b"\3" + good[5:], "version 3")]:
        assert words in pack("verify", write("image", data), status=2).stderr
        assert words in pack("igvm", "show", "image", status=2).stderr
    assert "not an IGVM file" in pack("igvm", "show", "/bin/true", status=2).stderr
    chance = random.Random(1)
    for _ in range(60):
        mutant = bytearray(good)
        mutant[-4096 * chance.randint(1, 4) + chance.randrange(56)] = chance.randrange(256)
        assert pack("verify", write("image", bytes(mutant)), status=None).returncode in (0, 1, 2)


def test_what_opens_a_guest_to_its_host_is_named(init: bytes) -> None:
    initrd = archive(program("underhill-init", init))
    config = write("config", "CONFIG_INTEL_TDX_GUEST=y\n")
    for line, flag, memory, status in [(DEBUG, "--without-perf-tools", 64, "fail"),
                                       (f"{DEBUG} {DEBUG[:-1]}0", "--without-perf-tools", 64,
                                        "fail"),
                                       ("UNDERHILL" + DEBUG[7:], "--with-perf-tools", 64, "pass"),
                                       ("", "--without-perf-tools", 64, "pass"),
                                       (DEBUG[:-1] + "0", "--with-perf-tools", 64, "fail")]:
        image = write("image", igvm(Guest("tdx", initrd, line, memory << 20)))
        assert verify(image, flag, "--kernel-config", config)["igvm"]["status"] == status
    assert "nothing tells whether the kernel has TDX" in verify(image)["igvm"]["message"]
    big = igvm(Guest("none", initrd + archive(file("big", bytes(6 << 20))), memory=16 << 20))
    assert "unpacking alone" in verify(write("image", big))["igvm"]["message"]

    for isolation, bit in (("snp", 1 << 19), ("tdx", 1)):
        for debug in (False, True):
            image = write("image", igvm(Guest(isolation, initrd, debug=debug)))
            assert f"debug {'on' if debug else 'off'}" in pack("igvm", "show", image).stdout
            [shown] = parse_json(pack("igvm", "show", image, "--json").stdout)["platforms"]
            assert bool((shown[f"{isolation}_policy"] or 0) & bit) == debug
            said = verify(image, "--without-perf-tools")["igvm"]
            assert ("policy allows debugging" in said["message"]) == debug
            assert (said["status"] == "fail") == debug


@pytest.mark.parametrize("isolation", ["native", "none", "snp"])
def test_a_linux_direct_guest_is_found_from_its_registers(isolation: str, init: bytes) -> None:
    initrd = archive(program("sbin", init))
    write("image", igvm(Guest(isolation, initrd, 'a=1 rdinit="/sbin" -- rdinit=/no', is_direct=True,
                              processors=3)))
    [shown] = parse_json(pack("igvm", "show", "image", "--json").stdout)["platforms"]
    assert shown["command_line"].startswith("a=1 ") and shown["processor_count"] == 3
    assert shown["kernel"]["release"] == "6.6.1-test"
    pack("igvm", "extract", "image", "--initrd", "got")
    assert Path("got").read_bytes() == initrd
    assert verify("image", status=0)["init"]["message"].startswith("/sbin is")


def test_an_inner_guest_is_listed_and_gated(init: bytes, perf: Path) -> None:
    inner = archive(program("init", init), file("p", perf.read_bytes()))
    write("image", igvm(Guest("none", archive(program("underhill-init", init)),
                              inner=Linux(inner, "console=ttyS0 inner"))))
    [shown] = parse_json(pack("igvm", "show", "image", "--json").stdout)["platforms"]
    assert shown["inner"]["command_line"] == "console=ttyS0 inner"
    assert shown["inner"]["kernel"]["release"] == "6.6.2-inner"
    assert shown["inner"]["initrd"]["sha256"] == hashlib.sha256(inner).hexdigest()
    assert "--platform, such as vsm/inner" in pack("ls", "image").stderr
    for name in ("inner", "vsm/inner"):
        pack("igvm", "extract", "image", "--initrd", "got", "--platform", name)
        assert Path("got").read_bytes() == inner
    checks = verify("image", "--without-perf-tools", status=1)
    assert "vsm/inner: /p is perf" in checks["no-profiler"]["message"]
    assert checks["init"]["status"] == "pass"
    verify("image", "--without-perf-tools", "--platform", "outer", status=0)
    write("outer", igvm(Guest("none", inner)))
    assert "no inner guest" in pack("ls", "outer", "--platform", "inner", status=2).stderr


def test_the_kernel_and_its_buffers_count_toward_the_memory(init: bytes) -> None:
    initrd = archive(program("underhill-init", init))
    large = b"Linux version 6.6.1-test (a) #1\n".ljust(10 << 20, b"\1")
    for guest, fits in [(Guest("none", initrd), True), (Guest("snp", initrd), False),
                        (Guest("none", initrd, kernel=large), False)]:
        said = verify(write("image", igvm(guest._replace(memory=14 << 20))))["igvm"]["message"]
        assert ("unpacking alone" not in said) == fits


def test_the_file_s_own_kernel_decides_whether_it_starts(plain: Path, vmlinux: Path,
                                                         init: bytes) -> None:
    initrd = archive(program("underhill-init", init))
    other = vmlinux.read_bytes().replace(b"version 6.", b"version 7.")
    write("image", igvm(Guest("none", initrd, kernel=other)))
    assert "is not the kernel in the file" in \
        verify("image", "--kernel", plain / "kernel")["igvm"]["message"]
    write("image", igvm(Guest("snp", initrd, kernel=b"junk")))
    said = verify("image", "--kernel", plain / "kernel")["igvm"]["message"]
    assert "no Linux kernel" in said and "nothing tells whether the kernel has SNP" in said


def test_a_file_without_registers_fails(init: bytes) -> None:
    write("image", igvm(Guest("none", archive(program("underhill-init", init)),
                              has_registers=False)))
    assert "no registers" in verify("image", status=1)["igvm"]["message"]
    assert "cannot start" in pack("igvm", "show", "image").stdout


@pytest.mark.parametrize("machine", ["x64", "arm64", "x86"])
def test_a_firmware_dll_reads_as_its_file(machine: str) -> None:
    image = write("image", igvm(Guest("none", archive(file("a", b"marker")))))
    dll = firmware_dll(image, machine)
    assert pack("igvm", "show", dll).stdout == pack("igvm", "show", image).stdout
    assert read(dll, "/a") == b"marker"
    assert "cut short" in pack("ls", write("cut", dll.read_bytes()[:8000]), status=2).stderr
    write("other", dll.read_bytes().replace("VMFW".encode("utf-16le"), "ICON".encode("utf-16le")))
    assert "nor a firmware DLL" in pack("igvm", "show", "other", status=2).stderr
