"""What a released pack stored must open whole in every later one.

The files and the answers are those of commit 4c74892. If a test here fails, mend pack, and leave
them as they are: see tests/fixtures/released-1/README.md."""

import errno
import gzip
import hashlib
import http.server
import os
import re
import shutil
import stat
import threading
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Collection, Iterator, Optional

import pytest
from bundles import holdings, symbols
from support import (ROOT, Word, build, build_id, listing, manifest, pack, parse_json, read,
                     record, run, shared_file, snapshot, verify, write)

FIXTURES = ROOT / "tests/fixtures/released-1"
INDEX = "/usr/share/pack/debuginfo-index.json"
IMAGE = "out/initrd.cpio.gz"
# The lock files pin URLs with these ports.
PORT, SHARED_PORT = 18432, 18431

PROSE = {"message", "reason"}
ESTIMATES = {"packed", "ram_to_boot"}
ROW_NAMES = ("id", "path", "key", "source")

any_bundle = pytest.mark.parametrize("bundle", ["out", "out/symbols", "symbols.tar.zst"])
own_bundle = pytest.mark.parametrize("bundle", ["out/symbols", "symbols.tar.zst"])


@pytest.fixture(autouse=True)
def own_home(in_scratch: None, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PACK_CACHE_DIR", os.path.abspath("cache"))
    monkeypatch.setenv("HOME", os.path.abspath("home"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for variable in ("ETC", "MODE", "GREETING_DIR"):
        monkeypatch.delenv(variable, raising=False)


@pytest.fixture
def released() -> None:
    run("tar", "-xpf", FIXTURES / "files.tar.xz")


@pytest.fixture
def real() -> None:
    run("tar", "-xpf", shared_file("released-1/files.tar.zst"))


@contextmanager
def serving(port: int) -> Iterator[None]:
    """Serves www/. The port is fixed, so it waits for another run of these tests to let go."""
    handler = partial(http.server.SimpleHTTPRequestHandler, directory="www")
    deadline = time.monotonic() + 60
    while True:
        try:
            server = http.server.HTTPServer(("127.0.0.1", port), handler)
            break
        except OSError as error:
            if error.errno != errno.EADDRINUSE or time.monotonic() > deadline:
                raise
            time.sleep(0.1)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()


def assert_keeps(old: Any, new: Any, without: Collection[str] = (), at: str = "") -> None:
    """Every fact of `old` is in `new`. Fields and checks may be added, and prose may change."""
    if isinstance(old, dict):
        assert isinstance(new, dict), at
        for field in old.keys() - without:
            assert field in new, f"{at}.{field} is lost"
            if field in ESTIMATES:
                assert new[field] == pytest.approx(old[field], rel=0.1, abs=16), f"{at}.{field}"
            elif field not in PROSE:
                assert_keeps(old[field], new[field], without, f"{at}.{field}")
    elif isinstance(old, list):
        assert isinstance(new, list), at
        name = next((name for name in ROW_NAMES
                     if old and isinstance(old[0], dict) and name in old[0]), None)
        if name == "id":
            new = [row for row in new if row.get(name) in {check[name] for check in old}]
        if name:
            old, new = (sorted(rows, key=lambda row: str(row.get(name))) for rows in (old, new))
        assert len(new) == len(old), f"{at} was {old}, and is {new}"
        for place, (before, now) in enumerate(zip(old, new)):
            assert_keeps(before, now, without, f"{at}[{before[name] if name else place}]")
    else:
        assert (type(new), new) == (type(old), old), f"{at} was {old!r}, and is {new!r}"


def assert_as_released(name: str, answer: Any, without: Collection[str] = ()) -> None:
    assert_keeps(load(FIXTURES / "answers.json")[name], answer, without, name)


def same(name: str, *argv: Word, without: Collection[str] = ()) -> None:
    """The command's status and JSON say what the released pack's did."""
    result = pack(*argv, "--json", status=None)
    assert result.stdout, result.stderr
    assert_as_released(name, {"status": result.returncode, "json": parse_json(result.stdout)},
                       without)


def load(file: Word) -> Any:
    return parse_json(Path(file).read_bytes())


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def folded(*flags: Word) -> list[str]:
    return sorted(pack("report", "perf.data", "--no-host", "--format", "folded",
                       *flags).stdout.splitlines())


def assert_names_the_recording(bundle: Word) -> None:
    assert_as_released("report folded", folded("--symbols", bundle))


def assert_whole(bundle: Word) -> None:
    """It lists every item, and names an address in each kind of them."""
    same("symbols ls", "symbols", "ls", bundle)
    questions: list[tuple[str, ...]] = [
        ("/usr/bin/app", "2a0", "2c4"), ("/lib/libwork.so.1.0", "223"), ("tiny.ko", "0", "4"),
        ("/usr/bin/no-id", "400105"), ("/usr/bin/split", "400161"),
        ("/usr/bin/stripped", "400161"), ("kernel", "ffffffff81000005")]
    for item, *addresses in questions:
        same(f"symbols lookup {item}", "symbols", "lookup", bundle, item, *addresses)
    assert_names_the_recording(bundle)


def assert_same_build(old: str, new: str, but: Collection[str] = ()) -> None:
    """The trees are equal, but for the index, which may gain fields, and the paths in `but`."""
    differences = parse_json(pack("diff", old, new, "--json", status=None).stdout)
    assert differences["added"] == differences["removed"] == []
    assert {row["path"] for row in differences["changed"]} <= {INDEX, *but}
    before, now = record(old), record(new)
    indexes = [parse_json(read(directory, INDEX)) for directory in (old, new)]
    for facts, index in zip((before, now), indexes):
        del facts["pack"], facts["image"]["size"], facts["image"]["sha256"]
        facts["entries"] = [row for row in facts["entries"] if row["path"] not in {INDEX, *but}]
        facts["inputs"] = [row for row in facts["inputs"] if not row["source"].startswith("pack:")]
        index["files"] = [row for row in index["files"] if row["path"] not in but]
    # There may be more outputs, and the bundle's are judged by what they answer.
    assert {name for name in before.pop("outputs") if not name.startswith("symbols/")} <= \
        set(now["outputs"])
    assert_keeps(before, now, at="build.json")
    assert_keeps(indexes[0], indexes[1], at="index")


def test_the_fixtures_are_those_that_were_released() -> None:
    assert digest((FIXTURES / "files.tar.xz").read_bytes()) == \
        "a61595239b9614e211f1b154f5f4bf78813b5afe73097726aa34b7c94d0a686e"


def test_the_comparison_takes_additions_and_no_loss() -> None:
    check = {"id": "a", "status": "pass", "message": "fine"}
    old = {"ok": True, "checks": [check], "paths": ["/a"], "packed": 1000}
    assert_keeps(old, {**old, "more": 1, "packed": 1010,
                       "checks": [{"id": "b"}, {**check, "message": "good", "more": 1}]})
    changes: list[dict[str, Any]] = [
        {"ok": 1}, {"checks": []}, {"checks": [{**check, "status": "skip"}]},
        {"checks": [{"id": "a", "status": "pass"}]}, {"paths": []}, {"paths": ["/a", "/b"]},
        {"packed": 0}]
    for change in changes:
        with pytest.raises(AssertionError):
            assert_keeps(old, {**old, **change})


@pytest.mark.parametrize("flags", [[], ["--locked"]])
def test_the_manifest_builds_the_same(released: None, flags: list[str]) -> None:
    lock = Path("app.lock").read_bytes()
    with serving(PORT):
        same("build", "build", "app.yaml", "--with", "indexed", "-o", "new", *flags,
             without=["image"])
    assert_same_build("out", "new")
    assert_keeps(load("out/symbols/bundle.json"), load("new/symbols/bundle.json"))
    assert_whole("new")
    pack("extract", "new", "root")
    assert os.path.samefile("root/data/one", "root/data/two")

    pack("build", "app.yaml", "-D", "ETC=/opt", "-D", "MODE=600", "--offline", "-o", "other",
         *flags)
    pack("diff", "other.cpio", "other")
    assert_keeps(parse_json(lock), load("app.lock"))
    assert not flags or Path("app.lock").read_bytes() == lock


def test_the_lock_file_binds(released: None) -> None:
    pin = load("app.lock")["sources"][0]
    write("app.lock", Path("app.lock").read_text().replace("greeting.txt", "other.txt"))
    with serving(PORT):
        assert pin["source"] in pack("build", "app.yaml", "--locked", "-o", "new", status=2).stderr
        pack("build", "app.yaml", "-o", "new")
    unused = {field: value.replace("greeting.txt", "other.txt") for field, value in pin.items()}
    assert_keeps([pin, unused], load("app.lock")["sources"])


def test_a_build_replaces_the_old_outputs_and_keeps_the_rest(released: None) -> None:
    shutil.copytree("out", "old", symlinks=True)
    write("out/notes.txt", "mine")
    with serving(PORT):
        pack("build", "app.yaml", "--with", "indexed", "--locked", "-o", "out")
    assert_same_build("old", "out")
    same("verify", "verify", "out")
    assert Path("out/notes.txt").read_text() == "mine"

    # This one has another image, no kernel, and none of the old programs.
    write("old/notes.txt", "mine")
    manifest("compression: zstd\ncontents: [{program: /init, from: in/later}]", "next.yaml")
    for directory in ("old", "fresh"):
        pack("build", "next.yaml", "-o", directory)
    assert set(snapshot("old")) == {"notes.txt", *snapshot("fresh")}
    assert Path("old/notes.txt").read_text() == "mine"
    assert list(holdings("old")) == [build_id("in/later")]
    verify("old", status=0)


@pytest.mark.parametrize("image", ["out", IMAGE])
def test_ls_cat_and_extract(released: None, image: str) -> None:
    same("ls", "ls", image)
    assert_as_released("ls text", pack("ls", image).stdout.splitlines())
    files = {os.fsdecode(bytes.fromhex(row["path_hex"])) if "path_hex" in row else row["path"]:
             row["sha256"] for row in record()["entries"] if row["type"] == "file"}
    assert {path: digest(read(image, path)) for path in files} == files
    assert read(image, "/bin/app") == read(image, "/usr/bin/app")

    pack("extract", image, "root")
    assert {path: digest(Path("root" + path).read_bytes()) for path in files} == files
    assert os.path.samefile("root/data/one", "root/data/two")
    # Only root can make a device.
    assert_as_released("extract", {"paths": sorted(
        f"{stat.filemode(path.lstat().st_mode)} {path}" +
        (f" -> {os.readlink(path)}" if path.is_symlink() else "")
        for path in Path("root").rglob("*") if path.name != "console")})


def test_diff_and_size(released: None) -> None:
    same("diff of equals", "diff", "out", IMAGE)
    same("diff", "diff", "out", "other.cpio")
    same("size", "size", "out")


@pytest.mark.parametrize("name, argv", [
    ("verify", ["out"]),
    ("verify", ["out", "--symbols", "symbols.tar.zst"]),
    ("verify --without-perf-tools", ["out", "--without-perf-tools"]),
    ("verify another bundle", ["out", "--symbols", "debug-only"]),
    ("verify the image", [IMAGE, "--init", "/usr/bin/app", "--symbols", "out/symbols",
                          "--kernel", "out/kernel", "--kernel-config", "out/kernel.config"]),
    ("verify --manifest", [IMAGE, "--manifest", "app.yaml", "--with", "indexed"]),
    ("verify another manifest", ["other.cpio", "--manifest", "app.yaml"])])
def test_verify(released: None, name: str, argv: list[str]) -> None:
    with serving(PORT):
        same(name, "verify", *argv)


def test_verify_holds_an_image_to_the_old_record_and_index(released: None) -> None:
    build("contents: [{file: /usr/bin/stripped, from: in/later}]", out="later")
    write(IMAGE, Path(IMAGE).read_bytes() + Path("later/initrd.cpio.gz").read_bytes())
    same("verify a changed image", "verify", "out")


def test_the_old_image_is_a_layer(released: None) -> None:
    build("init: /usr/bin/app\nchecks: {allow: [scripts]}\n"
          f"symbols: {{guest: keep, search: [out/symbols]}}\ncontents: [{{layer: {IMAGE}}}]",
          out="new")
    assert listing("new").keys() == listing("out").keys()
    assert_names_the_recording("new")


def test_the_old_igvm_manifest_is_taken(released: None) -> None:
    old = load("out/igvm/manifest.json")
    assert list(old["guest_configs"][0]["image"]) == ["linux"]
    with serving(PORT):
        pack("build", "app.yaml", "--override-manifest", "out/igvm/manifest.json", "-o", "new")
    assert_keeps(old, load("new/igvm/manifest.json"))
    assert load("out/igvm/resources.json")["resources"].keys() <= \
        load("new/igvm/resources.json")["resources"].keys()


@any_bundle
def test_symbols_ls_and_lookup(released: None, bundle: str) -> None:
    before = snapshot("out"), Path("symbols.tar.zst").read_bytes()
    assert_whole(bundle)
    same("symbols lookup /usr/bin/app", "symbols", "lookup", bundle, build_id("in/app")[:8], "2a0",
         "2c4")
    assert (snapshot("out"), Path("symbols.tar.zst").read_bytes()) == before


@any_bundle
def test_symbols_merge_export_and_install(released: None, bundle: str) -> None:
    same("symbols merge", "symbols", "merge", "-o", "merged", bundle)
    same("symbols export", "symbols", "export", bundle, "-o", "again.tar.zst", without=["size"])
    same("symbols install", "symbols", "install", bundle, "--to", "installed")
    for copy in ("merged", "again.tar.zst"):
        assert_whole(copy)
    assert_names_the_recording("installed")
    symbols("export", bundle, "--level", "names", "-o", "names.tar.zst")
    assert_as_released("symbols export --level names", holdings("names.tar.zst"))


@any_bundle
def test_symbols_collect(released: None, bundle: str) -> None:
    # It also wants the vDSO of the real kernel that ran, which a host may or may not have.
    symbols("collect", "perf.data", "--symbols", bundle, "-o", "collected")
    assert_as_released("symbols collect", {"items": [
        item for item in parse_json(symbols("ls", "collected", "--json").stdout)["items"]
        if item["kind"] != "vdso"]})
    assert_names_the_recording("collected")


@any_bundle
def test_symbols_perf_args(released: None, bundle: str) -> None:
    def given(*flags: str) -> dict[str, Path]:
        words = parse_json(symbols("perf-args", bundle, "-o", "files", "--json",
                                   *flags).stdout)["args"]
        return dict(zip(words[::2], map(Path, words[1::2])))

    key = build_id("in/app")
    assert build_id(given()["--buildid-dir"] / ".build-id" / key[:2] / key[2:] / "elf") == key
    assert (given("--by-path")["--symfs"] / "usr/bin/no-id").read_bytes() == \
        Path("in/no-id").read_bytes()
    assert_as_released("symbols perf-args --guest", {
        flag: file.read_text().splitlines() for flag, file in given("--guest").items()})


@own_bundle
def test_symbols_add_to_an_old_bundle(released: None, bundle: str) -> None:
    same("symbols add what it has", "symbols", "add", bundle, "in/app", "--path", "/usr/bin/app",
         without=["bundle"])
    assert_whole(bundle)
    same("symbols add", "symbols", "add", bundle, "in/later", "--path", "/usr/bin/later",
         without=["bundle"])
    same("symbols merge a debug file", "symbols", "merge", "-o", bundle, "debug-only",
         without=["bundle"])
    same("symbols ls after add", "symbols", "ls", bundle, without=["size"])
    same("symbols lookup after add", "symbols", "lookup", bundle, "/usr/bin/stripped", "400161")
    assert_names_the_recording(bundle)


def test_an_old_debug_file_meets_its_program(released: None) -> None:
    same("symbols ls debug-only", "symbols", "ls", "debug-only")
    symbols("add", "debug-only", "in/stripped", "--path", "/usr/bin/stripped")
    same("symbols lookup after add", "symbols", "lookup", "debug-only", "/usr/bin/stripped",
         "400161")


@own_bundle
def test_symbols_prune_an_old_bundle(released: None, bundle: str) -> None:
    same("symbols prune nothing", "symbols", "prune", bundle)
    dry_run_first: list[list[str]] = [["--dry-run"], []]
    for flags in dry_run_first:
        assert_whole(bundle)
        same("symbols prune", "symbols", "prune", bundle, "--keep", "perf.data", "--keep",
             "debug-only", *flags)
    same("symbols ls after prune", "symbols", "ls", bundle)
    assert_names_the_recording(bundle)


def test_an_old_bundle_keeps_its_ages(released: None) -> None:
    symbols("add", "out/symbols", "in/later")
    same("symbols prune nothing by age", "symbols", "prune", "out/symbols", "--older-than",
         "5000w")
    symbols("prune", "out/symbols", "--older-than", "30d")
    assert list(holdings("out/symbols")) == [build_id("in/later")]


def protobuf(data: bytes) -> Iterator[tuple[int, Any]]:
    """The number and the value of each field, which is a varint or has a length."""
    rest = iter(data)
    while (tag := varint(rest)) is not None:
        value = varint(rest) or 0
        yield tag >> 3, bytes(next(rest) for _ in range(value)) if tag & 7 == 2 else value


def varint(data: Iterator[int]) -> Optional[int]:
    value = 0
    for place, byte in enumerate(data):
        value |= (byte & 127) << 7 * place
        if byte < 128:
            return value
    return None


@any_bundle
def test_report_in_each_format(released: None, bundle: str) -> None:
    def report(file: str) -> bytes:
        pack("report", "perf.data", "--symbols", bundle, "--no-host", "-o", file)
        return Path(file).read_bytes()

    assert_names_the_recording(bundle)
    assert_as_released("report --no-inline", folded("--symbols", bundle, "--no-inline"))
    assert_as_released("report --diff", folded("--symbols", bundle, "--diff", "perf.data"))
    assert_as_released("report text", sorted(map(" ".join, re.findall(
        r"^ *([\d.]+%) +(\d+) +([\d.]+%) +(\d+) +(\w+)", report("a.txt").decode(), re.M))))
    assert_as_released("report svg", sorted(map(" ".join, re.findall(
        r"<title>(\w+) [^<]*?(\d+) samples", report("a.svg").decode()))))
    page = re.findall(r'type="application/json">(.*?)</script>', report("a.html").decode())[0]
    assert_as_released("report html", sorted(" ".join(frame[:2]) for frame in
                                             parse_json(page)["frames"]))

    # In profile.proto: sample = 2 (value = 2, packed), function = 5 (name = 2), string_table = 6.
    profile = list(protobuf(gzip.decompress(report("a.pb.gz"))))
    strings = [value.decode() for number, value in profile if number == 6]
    assert_as_released("report pprof", {
        "functions": sorted(strings[dict(protobuf(value))[2]]
                            for number, value in profile if number == 5),
        "samples": sum(varint(iter(dict(protobuf(value))[2])) or 0
                       for number, value in profile if number == 2)})


def expected(name: str) -> list[str]:
    return Path(f"expected.{name}").read_text().splitlines()


def expected_stacks() -> list[str]:
    """The release showed another name of the same function."""
    return sorted(line.replace(";__libc_read", ";read") for line in expected("folded"))


def assert_verifies(image: str, *flags: Word) -> None:
    checks = verify(image, *flags, status=0)
    assert {checks[name]["status"] for name in
            ("init", "perf", "index", "bundle", "kernel-symbols", "contents")} == {"pass"}


def test_a_real_build_directory_is_read(real: None) -> None:
    assert pack("ls", "out").stdout.splitlines() == expected("ls")
    pack("extract", "out", "root")
    files = {row["path"]: row for row in record()["entries"] if row["type"] == "file"}
    for path, row in files.items():
        assert digest(read("out", path)) == digest(Path("root" + path).read_bytes()) == \
            row["sha256"]
    assert_keeps([{"path": path, "unpacked": row["size"], "origin": row["origin"]}
                  for path, row in files.items()],
                 parse_json(pack("size", "out", "--json").stdout)["files"])
    assert_verifies("out")
    assert_verifies("out", "--symbols", "symbols.tar.zst")


def test_a_real_manifest_builds_over_its_old_outputs(real: None) -> None:
    shutil.copytree("out", "old", symlinks=True)
    write("out/notes.txt", "mine")
    with serving(SHARED_PORT):
        pack("build", "app.yaml", "--with-perf-tools", "--locked", "-o", "out")
    pack("build", "app.yaml", "--with-perf-tools", "--locked", "--offline", "-o", "new")
    for directory in ("out", "new"):
        assert pack("ls", directory).stdout.splitlines() == expected("ls")
        # These two are pack's own, and change with it.
        assert_same_build("old", directory, but=["/usr/bin/pack-record", "/etc/perfconfig"])
    assert Path("out/notes.txt").read_text() == "mine"
    assert_verifies("out")
    assert folded("--symbols", "out") == expected_stacks()


@any_bundle
def test_a_real_bundle_names_its_recording(real: None, bundle: str) -> None:
    assert holdings(bundle) == {item["key"]: item["holds"]
                                for item in load("out/symbols/bundle.json")["items"]}
    symbols("collect", "perf.data", "--symbols", bundle, "-o", "collected", "--strict")
    symbols("merge", "-o", "merged", bundle)
    for source in (bundle, "collected", "merged"):
        assert folded("--symbols", source) == expected_stacks()
