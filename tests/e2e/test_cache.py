"""The piece cache changes how long a build takes, and nothing else."""

import json
import mmap
import os
import random
import re
import subprocess
import time
from pathlib import Path
from typing import Any

import pytest
from support import PACK, boot, build, manifest, pack, read, run, snapshot, write

BODY = "contents: [{overlay: data}]"


@pytest.fixture(autouse=True)
def own_cache(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PACK_CACHE_DIR", str(tmp_path / "cache"))


def make_data(seed: int = 0) -> None:
    for number in range(16):
        write(f"data/{number:02}", random.Random(seed + number).randbytes(20000) * 30)


def pieces() -> dict[str, int]:
    return {path.name: path.stat().st_ino for path in Path("cache/pieces").iterdir()}


def assert_as_if_cold(*flags: str) -> None:
    build(BODY, "--no-cache", *flags, out="cold")
    cold, warm = snapshot("cold"), snapshot("out")
    assert cold.pop("igvm/resources.json") != warm.pop("igvm/resources.json")
    assert cold == warm


def usage(*action: str, **options: Any) -> Any:
    return json.loads(pack("cache", *action, "--json", **options).stdout)


def test_a_rebuild_compresses_only_what_changed() -> None:
    make_data()
    build(BODY)
    before = pieces()
    assert len(before) > 4
    write("data/00", Path("data/00").read_bytes() + b"more")
    build(BODY)
    assert before.items() < pieces().items() and len(pieces()) == len(before) + 1
    assert_as_if_cold()
    assert len(pieces()) == len(before) + 1


def test_a_file_rewritten_with_its_size_and_time_is_noticed() -> None:
    make_data()
    build(BODY)
    status = os.stat("data/07")
    for text in (b"changed", b"and again"):
        with open("data/07", "r+b") as file:
            file.write(text)
        os.utime("data/07", ns=(status.st_atime_ns, status.st_mtime_ns))
        build(BODY)
        assert read("out", "/07").startswith(text)
    assert_as_if_cold()


def test_a_file_that_is_written_through_a_mapping_is_noticed() -> None:
    with open(write("data/file", bytes(65536)), "r+b") as file, mmap.mmap(file.fileno(), 0) as view:
        for text in (b"one", b"two"):
            # Only the first write to a page moves the file's times, and those may be long past.
            view[:3] = text
            time.sleep(2.1 if text == b"one" else 0)
            build(BODY)
            assert read("out", "/file").startswith(text)


def test_the_stamps_of_pack_0_1_are_counted_and_cleared() -> None:
    write("cache/stamps/" + "0" * 64, "pack stamps 1\n")
    assert usage()["stamps"]["files"] == 1 and usage("clear", "--pieces")["stamps"]["files"] == 0


def test_settings_are_part_of_the_key(monkeypatch: pytest.MonkeyPatch) -> None:
    make_data()
    for codec in ("gzip", "gzip:1", "lz4:1", "gzip"):
        build(BODY, "--compression", codec)
        assert_as_if_cold("--compression", codec)
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1700000000")
    build(BODY)
    assert_as_if_cold()


def test_a_damaged_cache_is_mended() -> None:
    make_data()
    build(BODY)
    whole = snapshot("cache/pieces")
    flipped, cut, swapped, emptied, replaced, *_ = sorted(Path("cache/pieces").iterdir())
    swapped.write_bytes(cut.read_bytes())
    flipped.write_bytes(flipped.read_bytes().replace(b"\0", b"\1", 20))
    cut.write_bytes(cut.read_bytes()[:100])
    emptied.write_bytes(b"")
    replaced.unlink()
    replaced.mkdir()
    write("cache/pack-tally", "nonsense" * 9)
    build(BODY)
    assert_as_if_cold()
    assert snapshot("cache/pieces") == whole


def test_a_cache_that_cannot_be_written_is_a_warning() -> None:
    make_data()
    write("cache", "a file")
    assert build(BODY).stderr.count("pieces are not cached") == 1
    assert_as_if_cold()


def test_builds_share_a_cache_while_it_is_trimmed_and_cleared() -> None:
    make_data()
    build(BODY, "--no-cache")
    for _ in range(3):
        commands = [["build", "m.yaml", "-o", name] for name in "abc"] + [["cache", "clear"]]
        processes = [subprocess.Popen([str(PACK), *command], stdout=subprocess.DEVNULL,
                                      env={**os.environ, "PACK_CACHE_SIZE": "200KiB"})
                     for command in commands]
        assert [process.wait() for process in processes] == [0, 0, 0, 0]
        assert len({Path(name, "initrd.cpio.gz").read_bytes() for name in ("out", *"abc")}) == 1


def test_the_cap_drops_what_was_used_longest_ago() -> None:
    made = []
    for seed in (100, 200, 100):
        make_data(seed)
        build(BODY)
        made.append(set(pieces()))
    cap = usage()["pieces"]["size"] * 5 // 4
    make_data(300)
    build(BODY, env={"PACK_CACHE_SIZE": str(cap)})
    assert usage()["pieces"]["size"] <= cap
    assert made[0] < set(pieces()) and not made[1] <= set(pieces())
    assert usage("trim", env={"PACK_CACHE_SIZE": "0"})["pieces"] == {"files": 0, "size": 0}
    assert "PACK_CACHE_SIZE" in build(BODY, env={"PACK_CACHE_SIZE": "lots"}, status=2).stderr


def test_clearing_removes_only_what_pack_stored() -> None:
    assert usage("clear")["pieces"]["files"] == 0 and not Path("cache").exists()
    make_data()
    build(BODY)
    write("cache/sha256/" + "0" * 64, "a download")
    write("cache/apt/" + "0" * 16 + "/lists/Packages", "a list")
    foreign = {name: name.encode() for name in ("notes", "keys/id_rsa", "apt/mine", "staging/x")}
    for name, text in foreign.items():
        write(f"cache/{name}", text)
    assert re.search(rf"pieces .* KiB  {len(pieces())} files", pack("cache").stdout)
    left = usage("clear", "--pieces")
    assert [left[share]["files"] for share in ("pieces", "downloads", "apt")] == [0, 1, 1]
    pack("cache", "clear")
    assert snapshot("cache") == foreign
    assert "`clear`" in pack("cache", "claer", status=2).stderr


def test_an_unchanged_bundle_stays_and_a_damaged_one_does_not(init: bytes) -> None:
    write("data/init", init, 0o755)
    build(BODY)
    inode = os.stat("out/symbols").st_ino
    write("data/note", "new")
    build(BODY)
    assert os.stat("out/symbols").st_ino == inode
    with open(next(Path("out/symbols").glob("objects/*/elf")), "r+b") as file:
        file.seek(5000)
        file.write(b"damage")
    build(BODY)
    assert_as_if_cold()


@pytest.mark.parametrize("codec, program", [("gzip", "gzip"), ("zstd:1", "zstd"), ("lz4:1", "")])
def test_a_kernel_unpacks_a_large_file_made_on_many_cores(
        codec: str, program: str, plain: Path) -> None:
    busybox = read(plain, "/usr/bin/busybox")
    large = write("large", busybox * 8 + random.Random(0).randbytes(3 << 20) + busybox)
    write("busybox", busybox, 0o755)
    pack("build", manifest("""
        contents:
          - {file: /bin/sha256sum, from: busybox}
          - {file: /data/large, from: large}
          - {file: /z, from: m.yaml}
        symbols: {guest: keep}
        """), "-o", "out", "--compression", codec)
    image = next(Path("out").glob("initrd.*"))
    if program:
        run(program, "-t", image)
    console = boot(plain / "kernel", image, "rdinit=/bin/sha256sum -- /data/large /z")
    for file in (large, Path("m.yaml")):
        assert run("sha256sum", file).stdout.split()[0] in console
