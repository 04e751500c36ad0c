"""ls, cat, extract, diff and size, on good images and on bad input."""

import json
import os
import random
import stat
import subprocess
from pathlib import Path
from typing import Any

import pytest
from newc import (COMPRESSORS, TRAILER, archive, bootconfig, char, compressed, dirs, file,
                  filtered, member, pad, symlink)
from support import (PACK, Word, boot, build, leave_to_plain_build, listing, pack, parse_json, read,
                     run, write)


def test_ls_forms() -> None:
    plain = archive(dirs("d", mode=0o1777), file("d/f", b"abc", 0o4750, uid=7), symlink("l", "d/f"))
    packed = pad(compressed("xz", archive(file("bell\x07\n\udcff"))))
    image = write("image", plain + packed + bootconfig(b"a=1\n"))
    assert pack("ls", image).stdout.splitlines()[:3] == ["/bell\\x07\\n\\xff", "/d", "/d/f"]
    rows = [line.split() for line in pack("ls", "-l", image).stdout.splitlines()]
    assert ["-rwsr-x---", "7", "0", "3", "/d/f"] in rows
    assert ["drwxrwxrwt", "0", "0", "0", "/d"] in rows
    assert ["lrwxrwxrwx", "0", "0", "3", "/l", "->", "d/f"] in rows
    segments = [line.split() for line in pack("ls", "--segments", image).stdout.splitlines()[1:]]
    assert [(int(row[0]), row[-1]) for row in segments] == \
        [(0, "none"), (len(plain), "xz"), (len(plain + packed), "bootconfig")]
    assert listing(image)["/d/f"] == \
        {"path": "/d/f", "type": "file", "mode": "4750", "uid": 7, "gid": 0, "size": 3}


def test_cat_gives_what_the_guest_would_read() -> None:
    image = write("image", archive(dirs("etc"), file("etc/passwd", b"old"), symlink("l", "/etc")) +
                  compressed("gzip", archive(file("l/passwd", b"\0new"), file("empty", b""))))
    assert read(image, "l/../etc/passwd") == b"\0new" and read(image, "/empty") == b""
    assert "`passwd`?" in pack("cat", image, "/etc/paswd", status=2).stderr
    assert "is a dir" in pack("cat", image, "/etc", status=2).stderr


def test_extract_stays_inside_and_needs_no_root(unprivileged: dict[str, Any]) -> None:
    outside = Path("outside").resolve()
    write(outside / "victim", "safe", 0o666)
    os.mkdir("target")
    for folder in (outside, Path("target")):
        folder.chmod(0o777)
    os.symlink(outside, "target/planted")
    os.symlink(outside / "victim", "target/planted-file")
    os.link(outside / "victim", "target/planted-link")
    write("image", archive(
        file("../outside/a"), file("../up"), file(f"{outside}/b"), symlink("s", str(outside)),
        file("s/c"), symlink("r", "../outside"), file("r/d"), dirs("planted"), file("planted/e"),
        file("planted-file"), file("planted-link"), char("null", 1, 3), file("suid", mode=0o4755),
        dirs("closed", mode=0), file("closed/inner")))
    for _ in range(2):
        assert "/null" in run("./pack", "extract", "image", "target", "--replace",
                              **unprivileged).stderr
    assert os.listdir(outside) == ["victim"] and (outside / "victim").read_text() == "safe"
    assert Path("target/up").exists() and Path("target/planted/e").exists()
    assert stat.S_IMODE(os.stat("target/suid").st_mode) == 0o755
    os.chmod("target/closed", 0o700)
    assert Path("target/closed/inner").read_text() == "data"


def test_diff() -> None:
    a = write("a", archive(file("gone", b"123"), file("same"), file("edit", b"1"), file("mode")))
    b = write("b", archive(file("new", b"12"), file("same"), file("edit", b"2"),
                           file("mode", mode=0o600)))
    assert pack("diff", a, b, status=1).stdout.splitlines()[:4] == [
        "changed  /edit  (content, 1 -> 1 byte)", "removed  /gone  (3 bytes)",
        "changed  /mode  (mode 0644 -> 0600)", "added    /new  (2 bytes)"]
    report = parse_json(pack("diff", a, b, "--json", status=1).stdout)
    assert [len(report[kind]) for kind in ("added", "removed", "changed")] == [1, 1, 2]
    assert pack("diff", a, write("c", compressed("zstd", a.read_bytes()))).stdout == ""


def test_size_ranks_by_packed_cost_and_names_the_line() -> None:
    write("noise", os.urandom(1 << 20))
    write("zeros", bytes(8 << 20))
    build("contents:\n  - {file: /zeros, from: zeros}\n  - {file: /noise, from: noise}")
    report = json.loads(pack("size", "out", "--json").stdout)
    assert [(row["path"], row["origin"]) for row in report["files"]] == \
        [("/noise", "m.yaml:4"), ("/zeros", "m.yaml:3")]
    assert report["unpacked"] == 9 << 20
    assert report["files"][0]["packed"] == pytest.approx(1 << 20, rel=0.02)
    assert "m.yaml:4" in pack("size", "out").stdout


@pytest.mark.slow
def test_ram_to_boot_is_what_a_real_kernel_needs() -> None:
    write("big", os.urandom(1 << 20) * 30 + bytes(170 << 20))
    build("extends: [demo]\ncontents: [{file: /big, from: big}]")
    needed = json.loads(pack("size", "out", "--json").stdout)["ram_to_boot"] >> 20

    def unpacks(mebibytes: int) -> bool:
        return "init: the command ended" in boot("out/kernel", "out/initrd.cpio.gz", "-- true",
                                                 ["-m", str(mebibytes)])
    # Debian's kernel keeps about 50 MiB for itself.
    assert unpacks(needed + 64) and not unpacks(needed)


@pytest.mark.parametrize("data, words", [
    (b"", "empty"), (bytes(4096), "zero bytes"), (b"hello, world\n", "text"),
    (Path("/bin/true").read_bytes(), "an ELF file"),
    (compressed("gzip", Path("/bin/true").read_bytes()), "an ELF file, comp")],
    ids=lambda value: value if isinstance(value, str) else "")
def test_what_is_no_initrd_is_named(data: bytes, words: str) -> None:
    for command in ("ls", "verify", "size"):
        errors = pack(command, write("image", data), status=2).stderr
        assert "is not an initrd" in errors and words in errors


@pytest.mark.parametrize("codec", [*COMPRESSORS, "none"])
def test_damage_never_crashes(codec: str) -> None:
    chance = random.Random(codec)
    elf = Path("/bin/true").read_bytes()
    plain = archive(dirs("d"), file("init", elf, 0o755), symlink("l", "d"), file("l/m.ko", elf))
    good = plain if codec == "none" else compressed(codec, plain)
    assert "byte " in pack("ls", write("image", good[:len(good) // 2]), status=1).stderr
    for _ in range(150 if codec == "none" else 20):
        data = bytearray(good)
        for _ in range(chance.randint(1, 30)):
            data[chance.randrange(min(len(data), chance.choice([400, 4000, 99999])))] = \
                chance.choice([0, 255, chance.randrange(256)])
        assert pack("verify", write("image", bytes(data)), status=None).returncode in (0, 1, 2)


def test_limits_refuse_and_can_be_raised() -> None:
    image = write("image", archive(*[file(str(number), bytes(1000)) for number in range(100)]))
    assert "--max-entries" in pack("ls", image, "--max-entries", "50", status=2).stderr
    assert "--max-unpacked" in pack("ls", image, "--max-unpacked", "50KB", status=2).stderr
    deep = write("deep", archive(dirs("l0"), *[symlink(f"l{i + 1}", f"l{i}") for i in range(50)],
                                 file("l50/x")))
    assert "/l0/x" not in pack("ls", deep).stdout
    assert "/l0/x" in pack("ls", deep, "--max-link-depth", "50").stdout

    # Three files of 3 GiB each, in 300 KiB.
    with subprocess.Popen(["head", "-c", "3G", "/dev/zero"], stdout=subprocess.PIPE) as zeros:
        frame = subprocess.run(["zstd", "-1"], stdin=zeros.stdout, capture_output=True).stdout
    bomb = write("bomb", compressed("zstd", archive(file("x"))) + frame * 3)
    assert "more than 8.0 GiB" in pack("ls", bomb, status=2).stderr
    pack("ls", bomb, "--max-unpacked", "10GiB")


def peak_mebibytes(*argv: Word) -> int:
    """Measured by a small program, since a child of this one would inherit its high-water mark."""
    with open(os.devnull, "wb") as nothing:
        subprocess.run(["time", "-f", "%M", "-o", "peak", str(PACK), *map(str, argv)],
                       stdout=nothing)
    return int(Path("peak").read_text().split()[-1]) >> 10


def test_memory_does_not_grow_with_the_files() -> None:
    leave_to_plain_build("the sanitizer alone takes more than the limit")
    image = write("image", filtered(["gzip", "-1"], member("big", stat.S_IFREG, bytes(400 << 20)) +
                                    TRAILER))
    commands: list[list[Word]] = [["ls"], ["verify"], ["size"], ["cat", "/big"], ["diff", image],
                                  ["extract", "root"]]
    for command, *rest in commands:
        assert peak_mebibytes(command, image, *rest) < 80, command
    assert os.path.getsize("root/big") == 400 << 20


@pytest.mark.slow
def test_a_million_entries() -> None:
    folders = [f"d{number}" for number in range(1000)]
    image = write("image", archive(dirs(*folders), *[file(f"{folder}/{number}", b"")
                                                     for folder in folders
                                                     for number in range(1000)]))
    assert pack("ls", image).stdout.count("\n") == 1001003


def test_a_full_disk_is_an_error() -> None:
    with open("/dev/full", "wb") as full:
        result = subprocess.run([str(PACK), "ls", write("image", archive(file("a")))], stdout=full,
                                stderr=subprocess.PIPE)
    assert result.returncode == 2 and b"No space" in result.stderr
