"""Writes OpenHCL-style IGVM files, for cases that igvmfilegen's own samples do not have.

Run as a program, it stands in for `igvmfilegen manifest -m M -r R -o OUT`.
"""

import json
import struct
import sys
import zlib
from pathlib import Path
from typing import NamedTuple

BASE = 0x8000000
PLATFORMS = {"none": 1, "vbs": 1, "snp": 2, "tdx": 3}


class Guest(NamedTuple):
    isolation: str
    initrd: bytes
    command_line: str = ""
    memory: int = 256 << 20
    kernel: bytes = b"Linux version 6.6.1-test (a) #1\n"


def memory_of(guest: Guest) -> dict[int, bytes]:
    """Only the first 56 bytes of the shim's parameters are filled in, as in the oldest files."""
    kernel = BASE + (2 << 20)
    shim = kernel + len(guest.kernel) // 4096 * 4096 + 4096
    command, initrd = shim + 8192, shim + 12288
    parameters = struct.pack("<qqqQIIqQ", kernel - shim, command - shim, initrd - shim,
                             len(guest.initrd), zlib.crc32(guest.initrd), 1, BASE - shim,
                             guest.memory)
    text = guest.command_line.encode()
    parts = {kernel: guest.kernel, shim: b"shim", shim + 4096: parameters, initrd: guest.initrd,
             command: struct.pack("<HH", 1, len(text)) + text}
    return {start + offset: data[offset:offset + 4096].ljust(4096, b"\0")
            for start, data in parts.items() for offset in range(0, len(data), 4096)}


def igvm(*guests: Guest) -> bytes:
    memories = [memory_of(guest) for guest in guests]
    size = sum(24 + 32 + 32 * len(pages) for pages in memories)
    offsets: dict[bytes, int] = {}
    headers = b"".join(struct.pack("<IIIBBHQ", 1, 16, 1 << bit, 2, PLATFORMS[guest.isolation], 1, 0)
                       for bit, guest in enumerate(guests))
    for bit, (guest, pages) in enumerate(zip(guests, memories)):
        headers += struct.pack("<IIQIIII", 0x305, 24, BASE, 1 << bit, guest.memory, 0, 0)
        headers += b"".join(
            struct.pack("<IIQIIIHH", 0x302, 24, address, 1 << bit,
                        offsets.setdefault(page, 24 + size + 4096 * len(offsets))
                        if any(page) else 0, 0, 0, 0)
            for address, page in pages.items())
    fixed = b"IGVM" + struct.pack("<IIII", 1, 24, size, 24 + size + 4096 * len(offsets))
    checksum = zlib.crc32(fixed + bytes(4) + headers)
    return fixed + struct.pack("<I", checksum) + headers + b"".join(offsets)


def generate(arguments: list[str]) -> None:
    options = dict(zip(arguments[1::2], map(Path, arguments[2::2])))
    resources = json.loads(options["-r"].read_text())["resources"]
    initrd = Path(resources["underhill_initrd"]).read_bytes()
    options["-o"].write_bytes(igvm(*[
        Guest("".join(config["isolation_type"]), initrd, config["image"]["openhcl"]["command_line"],
              config["image"]["openhcl"]["memory_page_count"] * 4096)
        for config in json.loads(options["-m"].read_text())["guest_configs"]]))


if __name__ == "__main__":
    generate(sys.argv[1:])
