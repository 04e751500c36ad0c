"""Writes IGVM files as igvmfilegen lays them out, for cases that its own samples do not have.

Run as a program, it stands in for `igvmfilegen manifest -m M -r R -o OUT`.
"""

import json
import struct
import sys
import zlib
from pathlib import Path
from typing import Any, NamedTuple, Optional

BASE = 0x8000000
PLATFORMS = {"native": 0, "none": 1, "vbs": 1, "snp": 2, "tdx": 3}
SNP_POLICY, SNP_DEBUG = 0x30000, 1 << 19


class Linux(NamedTuple):
    initrd: bytes
    command_line: str = ""
    kernel: bytes = b"Linux version 6.6.2-inner (a) #1\n"


class Guest(NamedTuple):
    isolation: str
    initrd: bytes
    command_line: str = ""
    memory: int = 256 << 20
    kernel: bytes = b"Linux version 6.6.1-test (a) #1\n"
    is_direct: bool = False
    processors: int = 1
    inner: Optional[Linux] = None
    debug: bool = False
    has_registers: bool = True


class Loaded(NamedTuple):
    parts: dict[int, bytes]
    rip: int
    rsi: int


def after(address: int, data: bytes, multiple: int = 4096) -> int:
    return -(-(address + len(data)) // multiple) * multiple


def lay_out(kernel: bytes, address: int) -> tuple[bytes, int]:
    """A kernel as it lies in memory from `address` on, and its entry point there."""
    if kernel[0x202:0x206] == b"HdrS":
        return kernel[(kernel[0x1f1] + 1) * 512:], address + 0x200
    if not kernel.startswith(b"\x7fELF"):
        return kernel, address
    entry, table = struct.unpack_from("<QQ", kernel, 24)
    headers = [struct.unpack_from("<IIQQQQQQ", kernel, table + 56 * number)
               for number in range(kernel[56])]
    loads = [(offset, at, size, span) for kind, _, offset, _, at, size, span, _ in headers
             if kind == 1]
    lowest = min(at for _, at, _, _ in loads)
    memory = bytearray(max(at + span for _, at, _, span in loads) - lowest)
    for offset, at, size, _ in loads:
        memory[at - lowest:at - lowest + size] = kernel[offset:offset + size]
    return bytes(memory), address + entry - lowest


def load_inner(linux: Linux) -> dict[int, bytes]:
    start = 16 << 20
    kernel, entry = lay_out(linux.kernel, start)
    initrd = after(start, kernel, 2 << 20)
    config = struct.pack("<QQ32x8Q", 0x4F48434C56544C30, 4, start >> 12, after(0, kernel) >> 12,
                         entry, initrd >> 12, after(0, linux.initrd) >> 12, len(linux.initrd), 1, 1)
    return {0: config, 4096: linux.command_line.encode(), start: kernel, initrd: linux.initrd}


def load_openhcl(guest: Guest) -> Loaded:
    """Only the first 56 bytes of the shim's parameters are filled in, as in the oldest files."""
    start = BASE + (2 << 20)
    kernel, entry = lay_out(guest.kernel, start)
    shim = after(start, kernel)
    command, initrd = shim + 8192, shim + 12288
    parameters = struct.pack("<qqqQIIqQ", entry - shim, command - shim, initrd - shim,
                             len(guest.initrd), zlib.crc32(guest.initrd), 1, BASE - shim,
                             guest.memory)
    text = guest.command_line.encode()
    return Loaded({**(load_inner(guest.inner) if guest.inner else {}), start: kernel, shim: b"shim",
                   shim + 4096: parameters, initrd: guest.initrd,
                   command: struct.pack("<HH", 1, len(text)) + text}, shim, 4096)


def acpi_tables(processors: int) -> dict[int, bytes]:
    def table(name: bytes, body: bytes) -> bytes:
        return name + struct.pack("<I28x", 36 + len(body)) + body
    root = table(b"XSDT", struct.pack("<Q", 0x19040))
    apic = table(b"APIC", bytes(8) + b"\1\x0c" + bytes(10) + b"\0\x08\0\0\1\0\0\0" * processors)
    return {0xe0000: b"RSD PTR " + struct.pack("<16xQ", 0x19000),
            0x19000: root.ljust(0x40, b"\0") + apic}


def load_direct(guest: Guest) -> Loaded:
    is_bzimage = guest.kernel[0x202:0x206] == b"HdrS"
    start = 1 << 20 if is_bzimage else 16 << 20
    kernel, entry = lay_out(guest.kernel, start)
    initrd = after(start, kernel, 2 << 20)
    parameters = bytearray(4096)
    parameters[0x202:0x206] = b"HdrS"
    if is_bzimage:
        parameters[0x1f1:0x26c] = guest.kernel[0x1f1:0x26c]
    struct.pack_into("<II8xI", parameters, 0x218, initrd, len(guest.initrd), 0x3000)
    return Loaded({0x2000: bytes(parameters), 0x3000: guest.command_line.encode(), start: kernel,
                   initrd: guest.initrd, **acpi_tables(guest.processors)}, entry, 0x2000)


def context_of(isolation: str, loaded: Loaded) -> bytes:
    if PLATFORMS[isolation] == 1:
        return struct.pack("<I" + "xI11xQ8x" * 2, 2, 0x20006, loaded.rsi, 0x20010, loaded.rip)
    context = bytearray(4096)
    rip, rsi = (0x178, 0x330) if isolation == "snp" else (128, 48)
    struct.pack_into("<Q", context, rip, loaded.rip)
    struct.pack_into("<Q", context, rsi, loaded.rsi)
    return bytes(context)


def directives(guest: Guest) -> list[tuple[int, int, bytes]]:
    """The type, the address and the page of each header that has a page."""
    loaded = load_direct(guest) if guest.is_direct else load_openhcl(guest)
    pages = [(0x302, start + offset, data[offset:offset + 4096])
             for start, data in loaded.parts.items() for offset in range(0, len(data), 4096)]
    registers = (0x302, 0xfffff000, b"reset") if guest.isolation == "tdx" \
        else (0x304, 0, context_of(guest.isolation, loaded))
    return [(kind, address, page.ljust(4096, b"\0"))
            for kind, address, page in [registers] * guest.has_registers + pages]


def igvm(*guests: Guest) -> bytes:
    lists = [directives(guest) for guest in guests]
    size = sum(24 + 24 + 32 + 32 * len(pages) for pages in lists)
    offsets: dict[bytes, int] = {}
    headers = [struct.pack("<IIIBBHQ", 1, 16, 1 << bit, 2, PLATFORMS[guest.isolation], 1, 0)
               for bit, guest in enumerate(guests)]
    for bit, (guest, pages) in enumerate(zip(guests, lists)):
        policy = SNP_POLICY | SNP_DEBUG * guest.debug if guest.isolation == "snp" else guest.debug
        headers.append(struct.pack("<IIQII", 0x101, 16, policy, 1 << bit, 0))
        headers.append(struct.pack("<IIQIIII", 0x305, 24, 0 if guest.is_direct else BASE, 1 << bit,
                                   guest.memory, 0, 0))
        headers += [struct.pack("<IIQII8x", kind, 24, address, 1 << bit,
                                offsets.setdefault(page, 24 + size + 4096 * len(offsets))
                                if page != bytes(4096) else 0) for kind, address, page in pages]
    fixed = b"IGVM" + struct.pack("<IIII", 1, 24, size, 24 + size + 4096 * len(offsets))
    checksum = zlib.crc32(fixed + bytes(4) + b"".join(headers))
    return b"".join([fixed, struct.pack("<I", checksum), *headers, *offsets])


def guest_of(config: dict[str, Any], resources: dict[str, str]) -> Guest:
    [(kind, image)] = config["image"].items()
    isolation = "".join(config["isolation_type"])
    prefix = "underhill" if kind == "openhcl" else "linux"
    return Guest(isolation, Path(resources[f"{prefix}_initrd"]).read_bytes(),
                 (image if kind == "openhcl" else image["linux"]).get("command_line", ""),
                 image["memory_page_count"] * 4096,
                 Path(resources[f"{prefix}_kernel"]).read_bytes(), is_direct=kind != "openhcl",
                 debug=isolation != "none" and config["isolation_type"][isolation]["enable_debug"],
                 has_registers=True)


def generate(arguments: list[str]) -> None:
    options = dict(zip(arguments[1::2], map(Path, arguments[2::2])))
    resources = json.loads(options["-r"].read_text())["resources"]
    configs = json.loads(options["-m"].read_text())["guest_configs"]
    options["-o"].write_bytes(igvm(*[guest_of(config, resources) for config in configs]))


if __name__ == "__main__":
    generate(sys.argv[1:])
