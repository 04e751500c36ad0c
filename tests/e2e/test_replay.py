"""`pack ls` against a real kernel: both unpack the same odd archives, and must agree."""

import hashlib
import random
import stat
from pathlib import Path

import pytest
from newc import (COMPRESSORS, TRAILER, archive, bootconfig, char, compressed, dirs, file,
                  filtered, member, pad, program, symlink)
from support import boot, listing, pack, read, write

A = archive(dirs("a"), file("a/one", b"1" * 5000))
B = archive(dirs("b"), file("b/two", b"22"))
GZIP_A = compressed("gzip", A)


def linked(name: str, data: bytes = b"", inode: int = 7, mode: int = 0o644) -> bytes:
    return file(name, data, mode, links=2, inode=inode)


def misaligned(data: bytes) -> bytes:
    return pad(data) + b"\0"


def generated(seed: int) -> bytes:
    """Few names, so that entries collide, pass through links, and come before their parents."""
    chance = random.Random(seed)

    def name() -> str:
        parts = chance.choices(["p", "q", "r", "s", ".", ".."], [5, 5, 4, 4, 1, 1],
                               k=chance.choice([1, 1, 2, 2, 3]))
        start, end = chance.choice(["", "", "./", "/"]), chance.choice([""] * 9 + ["/"])
        return start + "/".join(parts) + end

    def entry(top: str) -> bytes:
        path = f"{top}/x/y/{name()}"
        kind = chance.choice([stat.S_IFREG] * 4 + [stat.S_IFDIR] * 4 + [stat.S_IFLNK] * 2 +
                             [stat.S_IFSOCK])
        data = {stat.S_IFREG: chance.randbytes(chance.choice([0, 1, 7, 300])),
                stat.S_IFLNK: chance.choice([name().lstrip("/"), f"/{top}/x/y/{name()}"]).encode()}
        return member(path, kind | chance.choice([0o644, 0o755, 0o4711, 0o2750, 0o1777]),
                      data.get(kind, b""), uid=chance.randrange(3), gid=chance.randrange(3),
                      links=chance.choice([1, 2]), inode=chance.randrange(3))

    image = b""
    for top in (f"t{number}" for number in range(12)):
        members = dirs(top, f"{top}/x", f"{top}/x/y") + b"".join(entry(top) for _ in range(40))
        members += chance.choice([TRAILER, b""])
        codec = chance.choice([*COMPRESSORS, "none"])
        image = pad(image + (members if codec == "none" else compressed(codec, members)) + bytes(4))
    return image


# Each case has the word that pack must say about it, or "" if the kernel is content.
CASES: dict[str, tuple[bytes, str]] = {
    "every codec": (b"".join(pad(compressed(codec, archive(file(codec)))) + bytes(4)
                             for codec in COMPRESSORS) + A, ""),
    "codecs back to back": (b"".join(compressed(codec, archive(file(f"{codec}{i}")))
                                     for codec in ("gzip", "zstd", "bzip2", "xz", "lz4")
                                     for i in range(3)), ""),
    "padding": (bytes(512) + A + bytes(4096) + GZIP_A + bytes(3) + compressed("zstd", bytes(8) + B),
                ""),
    "split between entries": (compressed("gzip", dirs("a")) + compressed("gzip", file("a/x")), ""),
    "split inside a file": (compressed("gzip", A[:1000]) + compressed("gzip", A[1000:]),
                            "between entries"),
    "plain misaligned": (misaligned(GZIP_A) + B, "multiple of 4"),
    "compressed misaligned after plain": (misaligned(B) + GZIP_A, "multiple of 4"),
    "xz with crc64": (B + filtered(["xz"], A), "--check=crc32"),
    "lz4 frame": (B + filtered(["lz4"], A), "lz4 -l"),
    "lz4 with no end mark": (compressed("lz4", A) + compressed("gzip", B), "4 zero bytes"),
    "gzip with a name": (GZIP_A[:3] + b"\x08" + GZIP_A[4:10] + b"name\0" + GZIP_A[10:], ""),
    "gzip with an extra field": (B + GZIP_A[:3] + b"\x04" + GZIP_A[4:10] + b"\x06\0XY\2\0ab" +
                                 GZIP_A[10:], "gzip -n"),
    "junk between segments": (A + b"junk" + B, "no segment"),
    "junk inside a segment": (compressed("gzip", A + b"junk" + B), "junk between entries"),
    "odc header": (A + b"070707" + b"0" * 200, "-H newc"),
    "cut inside a file": (B + A[:1000], "ends inside"),
    "cut inside a header": (B + A[:50], "ends inside"),
    "checksums": (archive(file("good", b"abc", checksum=294), file("bad", b"abc", checksum=1),
                          file("after")), "checksum"),
    "microcode and bootconfig": (archive(dirs("kernel", "kernel/x86", "kernel/x86/microcode"),
                                         file("kernel/x86/microcode/AuthenticAMD.bin")) +
                                 pad(GZIP_A) + bootconfig(b"kernel.x = 1\n"), ""),
    "missing parent": (archive(file("a/early"), dirs("a"), file("a/late"), dirs("x/y")),
                       "before its contents"),
    "directory over symlink": (archive(dirs("usr", "usr/bin"), symlink("bin", "usr/bin"),
                                       file("bin/through"), dirs("bin"), file("bin/own")), ""),
    "things over directories": (archive(dirs("full", "empty", "empty2"), file("full/x"),
                                        symlink("full", "x"), file("full"), file("empty"),
                                        symlink("empty2", "full")), "drops full"),
    "usr-merged layer": (archive(dirs("lib", "lib/modules", "run", "var", "var/run")) +
                         archive(dirs("usr", "usr/lib"), symlink("lib", "usr/lib"), file("lib/x"),
                                 symlink("var/run", "../run")), "skips the symlink lib"),
    "hard links": (archive(linked("first"), linked("last", b"late"), linked("c", b"early", 8),
                           linked("d", b"", 8), file("first", b"changes both", 0o600)), ""),
    "trailer forgets links": (archive(linked("a", b"1")) + archive(linked("b", b"22")) +
                              linked("c", b"3", 9) + compressed("gzip", linked("d", b"", 9)), ""),
    "link to a dropped name": (archive(linked("gone/a", b"1"), linked("b", b"2")), "hard link"),
    "overwrites": (archive(file("f", b"long long"), file("e"), symlink("s", "f")) +
                   archive(file("f", b"x", 0o600, uid=5), file("e", b""), file("s", b"own")), ""),
    "devices": (archive(char("dev/a", 1, 3), char("dev/a", 1, 5, 0o666), char("big", 4000, 70000),
                        member("fifo", stat.S_IFIFO | 0o640), symlink("dev/console", "null"),
                        member("disk", stat.S_IFBLK | 0o660, device=(8, 1))), "already device"),
    "odd names": (archive(dirs(".", "./d", "/d//e/", "d/e/../f"), file("../../up"), file("s p"),
                          file("slash/"), file("n" * 255), file("n" * 256), file("x/" * 2100),
                          symlink("TRAILER!!!", "d")), "longer than 255"),
    "odd members": (archive(file("first"), member("fat", stat.S_IFDIR | 0o755, b"data"),
                            member("first", 0o644), symlink("hollow", ""), file("hollow/x"),
                            symlink("long", "t" * 4096), file("last")), "more data"),
    "link chains": (archive(dirs("l0"), *[symlink(f"l{i + 1}", f"l{i}") for i in range(42)],
                            file("l40/reached"), file("l41/lost"), symlink("loop", "loop"),
                            file("loop/x")), "loop"),
    **{f"seed {seed}": (generated(seed), "drops") for seed in range(8)},
}

LISTER = b"""#!/.probe/busybox sh
b=/.probe/busybox
$b find / -path /.probe -prune -o -mindepth 1 -print > /.probe/paths
while IFS= read -r path; do
  extra=
  [ -L "$path" ] && extra=$($b readlink "$path")
  [ -f "$path" ] && [ ! -L "$path" ] && extra=$($b md5sum < "$path")
  echo "@|$path|$($b stat -c '%f %u %g %s %t %T' "$path")|$extra"
done < /.probe/paths
$b dmesg | $b grep 'unpacking failed' | $b sed 's/^/@@/'
echo @done
$b sync
$b reboot -f
"""
TYPES = {"file": stat.S_IFREG, "dir": stat.S_IFDIR, "symlink": stat.S_IFLNK, "char": stat.S_IFCHR,
         "block": stat.S_IFBLK, "fifo": stat.S_IFIFO, "socket": stat.S_IFSOCK}
Row = tuple[int, int, int, int, int, int, str]


def guest_view(plain: Path, image: bytes) -> tuple[dict[str, Row], bool]:
    # The lister brings its own console, since some cases take /dev/console away.
    probe = archive(dirs(".probe"), program(".probe/busybox", read(plain, "/usr/bin/busybox")),
                    char(".probe/console", 5, 1),
                    program(".probe/init", LISTER.replace(b"\n", b"\nexec >/.probe/console\n", 1)))
    console = boot(plain / "kernel", write("boot", probe + image), "rdinit=/.probe/init")
    assert "@done" in console, console
    rows = {}
    for line in console.splitlines():
        if line.startswith("@|"):
            _, path, numbers, extra = line.split("|")
            mode, uid, gid, size, major, minor = numbers.split()
            sized = stat.S_IFMT(int(mode, 16)) in (stat.S_IFREG, stat.S_IFLNK)
            rows[path] = (int(mode, 16), int(uid), int(gid), int(size) if sized else 0,
                          int(major, 16), int(minor, 16), extra.removesuffix("  -"))
    return rows, "@@" in console


def pack_view(image: Path) -> dict[str, Row]:
    pack("extract", image, "root", status=None)
    rows = {}
    for path, entry in listing(image).items():
        extra = entry.get("target", "")
        if entry["type"] == "file":
            extra = hashlib.md5(Path("root" + path).read_bytes()).hexdigest()
        rows[path] = (TYPES[entry["type"]] | int(entry["mode"], 8), entry["uid"], entry["gid"],
                      entry["size"], entry.get("major", 0), entry.get("minor", 0), extra)
    return rows


@pytest.mark.parametrize("name", CASES)
def test_pack_names_the_cause_and_the_byte(name: str) -> None:
    data, word = CASES[name]
    said = pack("ls", write("image", data), status=None).stderr
    assert word in said and "byte " in said if word else said == ""


# Each case takes a boot. These have the most rules in them.
ALWAYS_BOOTED = {"every codec", "split inside a file", "plain misaligned", "checksums", "devices",
                 "things over directories", "hard links", "odd names", "seed 0", "seed 1"}


@pytest.mark.parametrize("name", [
    name if name in ALWAYS_BOOTED else pytest.param(name, marks=pytest.mark.slow)
    for name in CASES])
def test_pack_agrees_with_the_kernel(name: str, plain: Path) -> None:
    data, _ = CASES[name]
    image = write("image", data)
    seen, kernel_complained = guest_view(plain, data)
    assert pack_view(image) == seen
    # The kernel does not notice a plain archive that is cut short.
    pack("ls", image, status=1 if kernel_complained or name.startswith("cut") else 0)
