"""Writes recordings that no perf at hand makes: of old versions, of guests, or with chosen stacks.

The layout is that of tools/perf/Documentation/perf.data-file-format.txt in the kernel."""

import struct
import subprocess
from typing import Sequence

KERNEL, USER, GUEST_KERNEL, GUEST_USER = 1, 2, 4, 5
MARKS = {KERNEL: -128, USER: -512, GUEST_KERNEL: -2176, GUEST_USER: -2560}
DEFERRED_MARK = -640
IP, TID, TIME, CALLCHAIN, CPU = 1, 2, 4, 32, 128


def padded(text: str) -> bytes:
    data = text.encode(errors="surrogateescape") + b"\0"
    return data + bytes(-len(data) % 8)


def record(kind: int, misc: int, body: bytes) -> bytes:
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


class Recording:
    """One cpu-clock event, with the 72-byte attribute and the plain MMAP records of Linux 3."""

    def __init__(self) -> None:
        self.records: list[bytes] = []
        self.time = 10**9
        self.attr = struct.pack("<IIQQQQQ24x", 1, 72, 0, 10**6, IP | TID | TIME | CALLCHAIN | CPU,
                                0, 1 << 18)

    def add(self, kind: int, misc: int, pid: int, body: bytes) -> None:
        self.time += 1
        self.records.append(record(kind, misc, body + struct.pack("<iiQQ", pid, pid, self.time, 0)))

    def exec(self, pid: int, name: str) -> None:
        self.add(3, 1 << 13, pid, struct.pack("<ii", pid, pid) + padded(name))

    def fork(self, pid: int, parent: int) -> None:
        self.add(7, 0, pid, struct.pack("<iiiiQ", pid, parent, pid, parent, self.time + 1))

    def map(self, pid: int, start: int, size: int, offset: int, path: str) -> None:
        self.add(1, KERNEL if pid < 0 else USER, pid,
                 struct.pack("<iiQQQ", pid, pid, start, size, offset) + padded(path))

    def lose(self, samples: int) -> None:
        self.add(2, 0, 0, struct.pack("<QQ", 0, samples))

    def sample(self, pid: int, *parts: tuple[int, Sequence[int]], times: int = 1,
               cpu: int = 0, cookie: int = 0) -> None:
        """Each part is a domain and its addresses, innermost first. A cookie stands in for the
        user part."""
        chain = [word % 2**64 for domain, words in parts for word in [MARKS[domain], *words]
                 if not (cookie and domain == USER)]
        chain += [DEFERRED_MARK % 2**64, cookie] if cookie else []
        for _ in range(times):
            self.time += 10**6
            self.records.append(record(9, parts[0][0], struct.pack(
                f"<QiiQQQ{len(chain)}Q", parts[0][1][0] % 2**64, pid, pid, self.time, cpu,
                len(chain), *chain)))

    def deferred_chain(self, pid: int, cookie: int, chain: Sequence[int]) -> None:
        self.add(22, USER, pid, struct.pack(f"<QQ{len(chain)}Q", cookie, len(chain), *chain))

    def file(self) -> bytes:
        data = b"".join(self.records)
        attrs = self.attr + bytes(16)
        return struct.pack("<8s6Q48x", b"PERFILE2", 104, len(attrs), 104, len(attrs),
                           104 + len(attrs), len(data)) + attrs + data

    def pipe(self, compressed_type: int = 0) -> bytes:
        """With type 81 or 83, the records are compressed as `perf record -z` does it."""
        data = b"".join(self.records)
        if compressed_type:
            packed = subprocess.run(["zstd"], input=data, capture_output=True, check=True).stdout
            pieces = [packed[at:at + 61] for at in range(0, len(packed), 61)]
            data = b"".join(record(81, 0, piece) if compressed_type == 81 else record(
                83, 0, struct.pack("<Q", len(piece)) + piece + bytes(-len(piece) % 8))
                for piece in pieces)
        return struct.pack("<8sQ", b"PERFILE2", 16) + record(64, 0, self.attr) + data


def with_stacks(stacks: dict[tuple[str, ...], int], pid: int = 7) -> tuple[Recording, str]:
    """A recording of generated code, and its perf-PID.map. Stacks start with their root."""
    names = sorted({name for stack in stacks for name in stack})
    inside = {name: 0x10008 + 16 * i for i, name in enumerate(names)}
    recording = Recording()
    recording.exec(pid, "app")
    recording.map(pid, 0x10000, 0x10000, 0, "//anon")
    for stack, samples in stacks.items():
        recording.sample(pid, (USER, [inside[name] for name in stack[::-1]]), times=samples)
    return recording, "".join(f"{0x10000 + 16 * i:x} 10 {name}\n" for i, name in enumerate(names))
