"""Writes newc archives by hand, odd ones included. It shares nothing with pack's writer."""

import stat
import subprocess

COMPRESSORS = {
    "gzip": ["gzip", "-n"],
    "zstd": ["zstd", "-q"],
    "xz": ["xz", "--check=crc32"],
    "lz4": ["lz4", "-l"],
    "bzip2": ["bzip2"],
    "lzma": ["xz", "--format=lzma"],
}


def pad(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)


def member(name: str, mode: int, data: bytes = b"", *, uid: int = 0, gid: int = 0, links: int = 1,
           inode: int = 1, device: tuple[int, int] = (0, 0), checksum: int = -1,
           size: int = -1) -> bytes:
    raw_name = name.encode(errors="surrogateescape") + b"\0"
    fields = [inode, mode, uid, gid, links, 0, len(data) if size < 0 else size, 0, 0, *device,
              len(raw_name), max(checksum, 0)]
    magic = b"070701" if checksum < 0 else b"070702"
    return pad(magic + b"".join(b"%08X" % field for field in fields) + raw_name) + pad(data)


def file(name: str, data: bytes = b"data", mode: int = 0o644, *, links: int = 1, inode: int = 1,
         uid: int = 0, checksum: int = -1) -> bytes:
    return member(name, stat.S_IFREG | mode, data, links=links, inode=inode, uid=uid,
                  checksum=checksum)


def program(name: str, data: bytes) -> bytes:
    return file(name, data, 0o755)


def dirs(*names: str, mode: int = 0o755) -> bytes:
    return b"".join(member(name, stat.S_IFDIR | mode) for name in names)


def symlink(name: str, target: str) -> bytes:
    return member(name, stat.S_IFLNK | 0o777, target.encode())


def char(name: str, major: int, minor: int, mode: int = 0o600) -> bytes:
    return member(name, stat.S_IFCHR | mode, device=(major, minor))


TRAILER = member("TRAILER!!!", 0)


def archive(*members: bytes) -> bytes:
    return b"".join(members) + TRAILER


def filtered(argv: list[str], data: bytes) -> bytes:
    return subprocess.run(argv, input=data, capture_output=True, check=True).stdout


def compressed(codec: str, data: bytes) -> bytes:
    return filtered(COMPRESSORS[codec], data)


def bootconfig(text: bytes) -> bytes:
    body = pad(text + b"\0")
    footer = len(body).to_bytes(4, "little") + sum(body).to_bytes(4, "little")
    return body + footer + b"#BOOTCONFIG\n"
