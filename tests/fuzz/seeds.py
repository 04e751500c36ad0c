"""Writes the inputs that a fuzz target starts from: `seeds.py TARGET FOLDER`."""

import gzip
import json
import os
import struct
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Callable, Iterator

from igvm_writer import Guest, Linux, igvm
from images import container_of, disk_of, ext4_of, squashfs_of, tar_of, uki_of
from support import SHARED, run, write
from test_replay import CASES, GZIP_A


def real_files(pattern: str) -> Iterator[bytes]:
    return (path.read_bytes() for path in sorted(SHARED.glob(pattern)))


def initrd() -> Iterator[bytes]:
    return (image for image, _ in CASES.values() if len(image) < 20000)


def rootfs_config() -> Iterator[bytes]:
    text = ('dir /a 0755 0 0\n#[cfg(any($A == "x64", all($EMPTY != "y")))]\n'
            "file /a/f ${DIR}/f 4755 1 2 /a/g\nslink /l a 0777 0 0\nnod /l/n 0600 0 0 c 5 1\n"
            "pipe /p 0644 0 0\nsock /s 0644 0 0\nfile /u ${UNSET:-apt:x=1} 0644 0 0 # why\n")
    yield from (text.encode(), text.encode("utf-16"), *real_files("openhcl/*.config"))


def kernel_config() -> Iterator[bytes]:
    text = ("# Linux/x86_64 6.1.0 Kernel Configuration\nCONFIG_X86_64=y\nCONFIG_PERF_EVENTS=y\n"
            '# CONFIG_FTRACE is not set\nCONFIG_LOCALVERSION="-a\\"b"\nCONFIG_HZ=250\n' +
            "".join(f"CONFIG_HAVE_{number}=y\n" for number in range(30)))
    yield from (text.encode(), text.encode("utf-16"), gzip.compress(text.encode()))
    yield from (config[:4000] for config in real_files("kernel-configs/*.config"))


def kallsyms_tables(addresses_first: bool, marker: str, relative: bool) -> bytes:
    def aligned(*parts: bytes) -> bytes:
        return b"".join(part + bytes(-len(part) % 8) for part in parts)

    base, count = 0xffffffff81000000, 800
    entries = [b"\7T_stext"] + [b"\3t%c%c" % (97 + i % 26, 65 + i // 31) for i in range(1, count)]
    markers = [len(b"".join(entries[:first])) for first in range(0, count, 256)]
    tokens = [bytes([token or 1, 0]) for token in range(256)]
    addresses = struct.pack(f"<{count}Q", *range(base, base + 16 * count, 16))
    if relative:
        addresses = struct.pack(f"<{count}IQ", *range(0, 16 * count, 16), base)
    tables = aligned(struct.pack("<I", count), b"".join(entries),
                     struct.pack(f"<{len(markers)}{marker}", *markers), b"".join(tokens),
                     struct.pack("<256H", *range(0, 512, 2)))
    return addresses + tables if addresses_first else tables + addresses


def kallsyms() -> Iterator[bytes]:
    yield b"tffffffff81000000 T _stext\nffffffff81000040 t f\nffffffffc0000000 t g\t[m]\n0 A p\n"
    for layout in ((True, "I", True), (False, "I", True), (True, "Q", False)):
        yield from (form + kallsyms_tables(*layout) for form in (b"p", b"b"))


def igvm_files() -> Iterator[bytes]:
    yield igvm(Guest("none", GZIP_A, "rdinit=/a"))
    yield igvm(Guest("snp", GZIP_A), Guest("vbs", GZIP_A))
    yield igvm(Guest("snp", GZIP_A, "a=1", is_direct=True, processors=2))
    yield igvm(Guest("none", GZIP_A, inner=Linux(GZIP_A, "a=1")))


def debuginfo_index() -> Iterator[bytes]:
    yield json.dumps({
        "version": 1, "kernel": {"release": "6.1", "build_id": None, "bundle": "names"},
        "files": [{"path": "/é", "build_id": "ab12", "key": "ab12", "bundle": "full", "tool": True}]
    }).encode()


def bundle_index() -> Iterator[bytes]:
    yield json.dumps({"version": 1, "items": [
        {"key": "ab" * 20, "kind": "kernel", "name": "6.1", "holds": "names", "kaslr": True,
         "vdso": "cd" * 8, "link_addresses": True},
        {"key": "sha256-" + "0" * 64, "kind": "file", "name": "/é", "holds": "full"},
        {"key": "sha256-" + "1" * 64, "name": "a", "holds": "code", "paths": ["/a/b", "/a/../c"]},
    ]}).encode()


def perf_data() -> Iterator[bytes]:
    """Recordings of a few samples each, made by the host's perf."""
    work = ["--", "sh", "-c", "i=0; while [ $i -lt 9000 ]; do i=$((i + 1)); done; /bin/true"]
    record = ["perf", "record", "-q", "-N", "--no-bpf-event", "-F", "400", "-e", "cpu-clock"]
    for flags in ("-g", "--call-graph dwarf,128", "-z -g", "--buildid-mmap -g -e task-clock -s",
                  "-g --no-timestamp --sample-cpu -d --sample-identifier"):
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([*record, *flags.split(), "-o", f"{folder}/data", *work], check=True)
            yield Path(folder, "data").read_bytes()
        yield subprocess.check_output([*record, *flags.split(), "-o", "-", *work])


def record(kind: int, body: bytes) -> bytes:
    return struct.pack("<IHH", kind, 2, 8 + len(body)) + body


def recorder_blocks() -> list[bytes]:
    """What `pack-record --wall` packs, each as a header and an LZ4 block of literals."""
    def note(kind: str, data: bytes = b"") -> bytes:
        return record(65, f"pack-record {kind}".encode().ljust(32, b"\0") + data)

    def event(config: int) -> bytes:
        return struct.pack("<IIQQQQQ", 1, 72, config, 1, 38, 0, 1 << 18) + bytes(24)

    def sample(time: int) -> bytes:
        return struct.pack("<IIQQqQqQ", 7, 7, time, 4, -128, 2**64 - 4096, -512, 4096)

    stretches = [(10, 40, 90, 3, 0, 2), (100, 50, 99, 1, 1, 1), (100, 70, 99, 1, 1, 0),
                 (200, 30, 400, 5, 1, 2), (500, 9, 0, 1, 2, 1)]
    times = b"".join(struct.pack("<3Q3I2H", *one[:3], 7, 7, *one[3:]) for one in stretches)
    parts = [(0, record(64, event(0)) + note("stream x") + note("stack-event", event(3))),
             (1, record(9, sample(20))), (2, note("stack", sample(99))),
             (0, note("stretches", struct.pack("<Q", 900) + times) + note("switches-lost 3")),
             (0, note("kallsyms", b"fffffffffffff000 T _stext\n") + note("end"))]
    return [struct.pack("<BHB", kind, 1, 240) + b"\xff" * ((len(part) - 15) // 255) +
            bytes([(len(part) - 15) % 255]) + part for kind, part in parts]


def console_log() -> Iterator[bytes]:
    yield b"".join(struct.pack("<BH", 4 if block[0] else 8, len(block)) + block
                   for block in recorder_blocks())
    line = ("\x1b[0m[ 1.5] pk~1:OVMJAAAAAAEAAAAAIEAAAQBwmAABAAAAgAsAAwQAE8cIACJvsQkAEhQHAGMAAzcpm"
            "JXO~\r\n")
    yield from (line.encode(), line.encode("utf-16"))


def waits() -> Iterator[bytes]:
    yield b"PERFILE2" + struct.pack("<Q", 16) + b"".join(
        record(65, b"pack-record packed".ljust(32, b"\0") + struct.pack("<H", len(block)) + block)
        for block in recorder_blocks())
    yield subprocess.check_output(
        ["perf", "record", "-q", "-N", "--no-bpf-event", "-g", "-e", "cpu-clock/freq=400/", "-e",
         "context-switches/period=1/", "--switch-events", "-o", "-", "sh", "-c", "sleep 0.01; :"])


def packages() -> Iterator[bytes]:
    yield (b"Format: x\nPackage: a\nStatus: install ok installed\nSource: b (1)\nFiles: *\n"
           b"License: GPL-2+ or Expat\n text\n\nP:c\nV:1\nL:MIT AND (A OR B)\n\nID=debian\n" +
           b"0" * 32 + b"  usr/bin/a\n")


def finished_image() -> Iterator[bytes]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write("one/gone/file", "x")
        os.link(write("two/var/lib/dpkg/status", next(packages())), "two/link")
        os.symlink("var", "two/gone")
        os.setxattr("two/link", "user.a", b"b")
        container_of("oci", "one", "two")
        run("skopeo", "copy", "--tmpdir", ".", "oci:oci:v1", "docker-archive:saved.tar:app:v1")
        squashfs = squashfs_of("two", "squashfs", "-noI", "-noD", "-noF", "-noX")
        run("objcopy", "-j", ".linux", "-j", ".initrd", "-j", ".cmdline",
            uki_of("uki", linux="two/link", cmdline="two/link", initrd=write("initrd", GZIP_A)))
        disk = disk_of("disk", "dos", squashfs).read_bytes()
        # The same table, with its partition moved to the second sector and cut to size.
        yield disk[:0x1C6] + struct.pack("<II", 1, 8) + disk[0x1CE:512] + squashfs.read_bytes()
        ext4 = ext4_of("two", "ext4", "-N", "32", "-O", "inline_data,^metadata_csum,^has_journal",
                       size="96K")
        for file in (tar_of("oci", "oci.tar"), Path("saved.tar"), squashfs, ext4, Path("uki")):
            yield file.read_bytes()


SEEDS: dict[str, Callable[[], Iterator[bytes]]] = {
    "initrd": initrd, "rootfs_config": rootfs_config, "kernel_config": kernel_config,
    "kallsyms": kallsyms, "igvm": igvm_files, "debuginfo_index": debuginfo_index,
    "perf_data": perf_data, "bundle_index": bundle_index, "console_log": console_log,
    "waits": waits, "packages": packages, "finished_image": finished_image,
}

if __name__ == "__main__":
    # Some are made inside another folder, so all are made before the first is written.
    for number, seed in enumerate(list(SEEDS[sys.argv[1]]())):
        Path(sys.argv[2], f"seed-{number}").write_bytes(seed)
