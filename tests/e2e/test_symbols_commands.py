"""add, ls, merge, export, install, collect and prune, beside stock perf and tar."""

import io
import json
import os
import resource
import shutil
import signal
import subprocess
import tarfile
import time
from pathlib import Path
from typing import Any, Optional

import pytest
from bundles import (gdb, holdings, identities, items, named_from, perf_report, program,
                     record_here, split, symbols)
from support import PACK, build, build_id, pack, run, snapshot, verify, write


@pytest.fixture(scope="module")
def recorded(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """`app`, its recording from a path where it no longer is, and perf's cache and archive."""
    folder = tmp_path_factory.mktemp("recorded")
    # perf would make hard links to the host's libraries, which other tests' builds see as changes.
    app = program(folder / "gone", 0, "-static")
    record_here(f"{folder}/perf.data", "-g", app, cache=folder / "cache")
    (folder / "gone").rename(folder / "app")
    run("/usr/lib/perf-core/perf-archive", folder / "perf.data",
        env={"PERF_BUILDID_DIR": f"{folder}/cache"})
    return folder


def dangling(folder: str) -> list[Path]:
    return [path for path in Path(folder).rglob("*") if path.is_symlink() and not path.exists()]


def test_richer_copy_wins_in_any_order(recorded: Path) -> None:
    key = build_id(recorded / "app")
    run("strip", "-g", "-o", "names", recorded / "app")
    split(shutil.copy(recorded / "app", "code"), "only/debug")
    for name in ("code", "names"):
        symbols("add", f"{name}.bundle", name)
        assert holdings(f"{name}.bundle") == {key: name}
    assert "add the programs too" in symbols("add", "debug.bundle", "only/debug").stderr
    assert "hidden_leaf" not in named_from("debug.bundle", recorded / "perf.data")
    symbols("merge", "-o", "cut.bundle", "debug.bundle", "--level", "names")
    for order, holds in (("code names", "names"), ("names code", "names"), ("code debug", "full"),
                         ("debug code", "full"), ("debug names code", "full"),
                         ("cut code", "names")):
        for name in order.split():
            symbols("merge", "-o", order, f"{name}.bundle")
        assert holdings(order) == {key: holds}
        assert "hidden_leaf" in named_from(order, recorded / "perf.data")
        assert len([data for data in snapshot(order).values() if data[:4] == b"\x7fELF"]) == 1
        assert not dangling(order)


def test_two_programs_with_one_id_change_nothing() -> None:
    for number, name in enumerate(["one", "two"]):
        program(name, number, "-Wl,--build-id=0x12345678")
    symbols("add", "b", "one")
    before = snapshot("b")
    assert "one build id" in symbols("add", "b", program("three", 3), "two", status=2).stderr
    assert snapshot("b") == before


@pytest.mark.parametrize("bundle", ["b", "b.tar.zst"])
def test_adding_what_is_there_copies_nothing(bundle: str) -> None:
    split(program("app"), "app.dbg")
    symbols("add", f"in/{bundle}", "app")
    before = identities("in")
    counts = json.loads(symbols("add", f"in/{bundle}", "app", "app.dbg", "--json").stdout)
    symbols("merge", "-o", f"in/{bundle}", f"in/{bundle}", "--level", "names")
    assert (counts["added"], counts["improved"], counts["unchanged"]) == (0, 0, 1)
    assert identities("in") == before


def test_export_is_reproducible_and_unpacks_into_perf_s_cache(recorded: Path) -> None:
    program("other", 1)
    symbols("add", "a", recorded / "app", "other")
    symbols("add", "b", "other", umask=0o077)
    symbols("add", "b", recorded / "app")
    symbols("export", "a", "-o", "a.tar.zst", "-j", "1")
    symbols("export", "b", "-o", "b.tar.zst", "-j", "4", env={"TZ": "Asia/Tokyo"})
    assert "is an input" in symbols("export", "b.tar.zst", "-o", "b.tar.zst", status=2).stderr
    symbols("export", "b.tar.zst", "-o", "a.tar.zst")
    run("sh", "-c", '"$0" symbols export a -o - | cat > piped', PACK)
    assert len({Path(name).read_bytes() for name in ("a.tar.zst", "b.tar.zst", "piped")}) == 1
    symbols("export", "a", "-o", "names.tar.zst", "--level", "names",
            env={"SOURCE_DATE_EPOCH": "86400"})
    assert set(holdings("names.tar.zst").values()) == {"names"}
    assert "1970-01-02" in run("tar", "--utc", "-tvf", "names.tar.zst").stdout

    assert "hidden_leaf" not in perf_report(recorded / "perf.data")
    for archive in ("a.tar.zst", "names.tar.zst"):
        home = Path(f"home-{archive}").resolve()
        (home / ".debug").mkdir(parents=True)
        run("tar", "-xf", archive, "-C", home / ".debug")
        assert "hidden_leaf" in perf_report(recorded / "perf.data", home=home)
    assert snapshot("home-a.tar.zst/.debug") == snapshot("a")


def test_install_keeps_what_perf_s_cache_has(recorded: Path) -> None:
    home = Path("home").resolve()
    shutil.copytree(recorded / "cache", home / ".debug", symlinks=True)
    record_here("other.data", program("other", 1).resolve())
    symbols("add", "b.tar.zst", "other", recorded / "app", "--level", "names")
    Path("other").unlink()
    symbols("install", "b.tar.zst", env={"HOME": str(home)})
    assert holdings(home / ".debug")[build_id(recorded / "app")] == "full"
    for recording in (Path("other.data"), recorded / "perf.data"):
        assert "hidden_leaf" in perf_report(recording, home=home)


def test_commands_need_neither_home_nor_root(recorded: Path, unprivileged: dict[str, Any]) -> None:
    shutil.copy(recorded / "app", "app")
    shutil.copy(recorded / "perf.data", "perf.data")
    os.chmod("perf.data", 0o644)
    del unprivileged["env"]["HOME"]
    for argv in ("add b app", "export b -o b.tar.zst", "install b.tar.zst", "perf-args b.tar.zst",
                 "collect perf.data --symbols b -o c", "prune b --older-than 1d"):
        run("env", "-u", "HOME", "./pack", "symbols", *argv.split(), **unprivileged)
    assert "hidden_leaf" in run("env", "-u", "HOME", "perf", "report", "--stdio", "-f").stdout


def test_perf_archive_and_cache_are_bundles(recorded: Path) -> None:
    key = build_id(recorded / "app")
    for number, source in enumerate([recorded / "perf.data.tar.bz2", recorded / "cache"]):
        assert items(source)[key]["paths"] == [f"{recorded}/gone"]
        symbols("merge", "-o", f"b{number}", source)
        assert "hidden_leaf" in named_from(f"b{number}", recorded / "perf.data")
    flags = symbols("perf-args", recorded / "perf.data.tar.bz2", "-o", "un packed").stdout
    report = run("sh", "-c", f"perf {flags.strip()} report --stdio -i {recorded}/perf.data")
    assert "hidden_leaf" in report.stdout

    # perf's cache has hard links, so a compiler that writes in place changes it.
    shutil.copytree(recorded / "cache", "stale", symlinks=True)
    next(Path("stale").rglob(f"{key}/elf")).write_bytes(program("other", 1).read_bytes())
    assert "is another file" in symbols("merge", "-o", "c", "stale").stderr
    assert key not in items("c")


def test_collect_takes_just_what_is_needed(recorded: Path) -> None:
    key, unused = build_id(recorded / "app"), build_id(program("unused", 1))
    symbols("add", "all", recorded / "app", "unused")
    listed = run("perf", "buildid-list", "--with-hits", "-i", recorded / "perf.data").stdout
    hit = {line.split()[0] for line in listed.splitlines() if "[vdso]" not in line}
    symbols("collect", recorded / "perf.data", "--symbols", "all", "-o", "c.tar.zst")
    assert hit <= set(items("c.tar.zst")) and unused not in items("c.tar.zst")
    assert holdings("c.tar.zst")[key] == "full"
    symbols("collect", recorded / "perf.data", "--symbols", "all", "-o", "n", "--level", "names")
    assert holdings("n")[key] == "names"
    assert "hidden_leaf" in named_from("n", recorded / "perf.data")


def test_collect_takes_this_host_s_files_only_by_build_id() -> None:
    split(program("app"), "app.dbg")
    key = build_id("app")
    home = {"HOME": str(Path("home").resolve())}
    record_here("perf.data", "--call-graph", "dwarf", "-F", "300", "--buildid-all", "./app")
    record_here("other.data", "--buildid-all", program("other", 1).resolve())
    symbols("collect", "perf.data", "other.data", "-o", "home/.debug", "--strict")
    assert holdings("home/.debug")[key] == holdings("home/.debug")[build_id("other")] == "full"
    assert build_id("/lib/x86_64-linux-gnu/libc.so.6") in items("home/.debug")

    program("app", 2)
    result = symbols("collect", "perf.data", "-o", "b", "--json", "--strict", status=1,
                     env={"HOME": ""})
    assert [(row["name"], row["build_id"]) for row in json.loads(result.stdout)["missing"]] == \
        [(str(Path("app").resolve()), key)]
    assert key in symbols("collect", "perf.data", "-o", "b", env={"HOME": ""}).stderr
    assert not {key, build_id("app")} & set(items("b"))
    symbols("collect", "perf.data", "-o", "cached", "--strict", env=home)
    symbols("collect", "perf.data", "-o", "served", "--strict", env={
        "HOME": "", "DEBUGINFOD_URLS": Path("home/.debug").resolve().as_uri(),
        "DEBUGINFOD_CACHE_PATH": "client"})
    for bundle in ("cached", "served"):
        assert "hidden_leaf" in named_from(bundle, "perf.data")


def test_prune(recorded: Path) -> None:
    keys = [build_id(program(f"p{number}", number + 1)) for number in range(4)]
    needed = build_id(recorded / "app")
    symbols("add", "b", recorded / "app", "p0", "p1", "p2", "p3")
    symbols("add", "release", "p0")
    symbols("export", "b", "-o", "b.tar.zst")
    for folder in Path("b/objects").iterdir():
        os.utime(folder, (0, time.time() - 40 * 86400))
    symbols("add", "b", "p1")
    before = snapshot("b")
    symbols("prune", "b")
    symbols("prune", "b", "--older-than", "6w")
    assert "no such build id" in symbols("prune", "b", "--keep", "abcd", status=2).stderr
    assert "30d" in symbols("prune", "b", "--older-than", "30", status=2).stderr
    keep = ["--keep", "release", "--keep", str(recorded / "perf.data"), "--keep", keys[2]]
    assert keys[3] in symbols("prune", "b", "--older-than", "30d", *keep, "--dry-run").stdout
    assert snapshot("b") == before
    symbols("prune", "b", "--older-than", "30d", *keep)
    assert set(items("b")) == {needed, *keys[:3]}
    assert not [name for name in map(str, Path("b").rglob("*")) if keys[3][2:] in name]
    symbols("prune", "b.tar.zst", *keep)
    assert set(items("b.tar.zst")) == {needed, keys[0], keys[2]}


def test_damage_is_reported_not_spread_and_can_be_mended() -> None:
    keys = [build_id(program(f"p{number}", number)) for number in range(3)]
    symbols("add", "b", "p0", "p1", "p2")
    whole = snapshot("b")
    os.truncate(f"b/objects/{keys[0]}/elf", 3000)
    os.unlink(f"b/.build-id/{keys[1][:2]}/{keys[1][2:]}")
    assert {key for key, item in items("b", status=1).items() if "damage" in item} == set(keys[:2])
    assert "is damaged" in symbols("export", "b", "-o", "b.tar.zst", status=2).stderr
    shutil.copytree("b", "pruned", symlinks=True)
    symbols("prune", "pruned")
    assert set(items("pruned")) == set(keys[1:]) and not dangling("pruned")
    symbols("add", "b", "p0", "p1")
    assert snapshot("b") == whole

    symbols("export", "b", "-o", "b.tar.zst")
    write("cut.tar.zst", Path("b.tar.zst").read_bytes()[:-200])
    assert "cut.tar.zst" in symbols("merge", "-o", "c", "cut.tar.zst", status=2).stderr


def tarball(name: str, *members: tuple[str, Any]) -> str:
    """A member is bytes, or the target of a symlink."""
    with tarfile.open(name, "w:gz") as archive:
        for path, content in members:
            header = tarfile.TarInfo(path)
            if isinstance(content, str):
                header.type, header.linkname = tarfile.SYMTYPE, content
            else:
                header.size = len(content)
            archive.addfile(header, None if isinstance(content, str) else io.BytesIO(content))
    return name


def test_nothing_lands_outside_the_target() -> None:
    app = program("app", 0, "-Wl,--build-id=none").read_bytes()
    symbols("add", "b", "app")
    key, = items("b")
    outside = Path("outside").resolve()
    outside.mkdir()

    def listing(**changes: Any) -> tuple[str, bytes]:
        item = {"key": key, "kind": "file", "name": "/app", "holds": "full", **changes}
        return "bundle.json", json.dumps({"version": 1, "items": [item]}).encode()
    stored = (f"objects/{key}/elf", app)
    attempts: list[tuple[Optional[int], list[tuple[str, Any]]]] = [
        (2, [listing(), stored, ("../outside/file", b"x")]),
        (2, [listing(key="../../outside"), stored]),
        (None, [listing(), stored, ("link", str(outside)), ("link/file", b"x")]),
        (0, [listing(), stored, (f"{outside}/file", b"x")]),
        (0, [listing(paths=["/../../outside/file", "/a", "/a/b", "/.debug/.build-id/x"]),
             stored])]
    for status, members in attempts:
        symbols("install", tarball("t.tgz", *members), "--to", "target", status=status)
        assert not list(outside.iterdir())
    assert not [path for path in dangling("target") if path.name != ".build-id"]

    Path("linked").mkdir()
    Path("linked/objects").symlink_to(outside)
    assert "is a link" in symbols("install", "b", "--to", "linked", status=2).stderr
    assert not list(outside.iterdir())


@pytest.mark.parametrize("bundle", ["b", "b.tar.zst"])
def test_many_processes_add_at_once(bundle: str) -> None:
    split(program("common", 99), "kept/debug")
    keys = {build_id(program(f"p{number}", number)) for number in range(8)}
    adders = [subprocess.Popen([PACK, "symbols", "add", bundle, f"p{number}",
                                "common" if number % 2 else "kept/debug"], stderr=subprocess.PIPE,
                               stdout=subprocess.DEVNULL) for number in range(8)]
    assert [(adder.communicate(), adder.returncode)[1] for adder in adders] == [0] * 8
    assert holdings(bundle) == dict.fromkeys(keys | {build_id("common")}, "full")
    assert all(item["has_code"] and item["paths"] for item in items(bundle).values())


def test_a_writer_killed_at_any_step_leaves_the_bundle_whole() -> None:
    old, new = build_id(program("old")), build_id(program("new", 1))
    split("old", "kept/old.dbg")
    symbols("add", "start", "kept/old.dbg")
    shutil.copytree("start", "goal", symlinks=True)
    symbols("add", "goal", "old", "new")
    for step in range(1, 100):
        shutil.rmtree("b", ignore_errors=True)
        shutil.copytree("start", "b", symlinks=True)
        # On one core pack starts no threads, whose calls strace would count apart.
        status = run("taskset", "-c", str(min(os.sched_getaffinity(0))), "strace", "-o",
                     "/dev/null",
                     "-e", f"inject=/^rename:signal=KILL:when={step}",
                     PACK, "symbols", "add", "b", "old", "new", status=None).returncode
        if status == 0:
            break
        assert status == -signal.SIGKILL
        assert holdings("b") in ({old: "full"}, {old: "full", new: "full"})
        assert not [path for path in dangling("b") if ".incoming" not in path.parts]
        symbols("add", "b", "old", "new")
        assert snapshot("b") == snapshot("goal")
    assert step > 10


def test_a_full_disk_loses_nothing() -> None:
    symbols("add", "b", program("small"))
    symbols("export", "b", "-o", "out/b.tar.zst")
    program("large", 1, "-static")
    before = snapshot("b"), snapshot("out")
    for bundle in ("b", "out/b.tar.zst"):
        symbols("add", bundle, "large", status=2,
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100000, 100000)))
    assert (snapshot("b"), snapshot("out")) == before


def test_versions_and_wrong_arguments() -> None:
    program("app")
    build("contents: [{program: /init, from: app}]")
    symbols("export", "out", "-o", "b.tar.zst")
    assert verify("out", "--symbols", "b.tar.zst")["bundle"]["status"] == "pass"
    write("out/symbols/bundle.json", json.dumps({"version": 2, "items": []}))
    for argv in ("ls out", "add out app", "merge -o c out", "install out --to d", "prune out"):
        assert "version 2" in symbols(*argv.split(), status=2).stderr

    write("notes/mine", "text")
    run("tar", "--zstd", "-cf", "more.tar.zst", "notes", "out")
    before = snapshot(".")
    for argv, cause in (("add app app", "not a bundle"), ("add notes app", "other things"),
                        ("add more.tar.zst app", "not a bundle"),
                        ("add b notes", "holds no program"),
                        ("add b notes/mine", "no symbols"), ("add b absent", "does not exist"),
                        ("ls app", "not a symbol bundle"), ("export b.tar.zst", "-o"),
                        ("export b.tar.zst -o c --level name", "`names`"),
                        ("collect app -o b", "app"), ("perf-args b.tar.zst --guest", "no kernel")):
        assert cause in pack("symbols", *argv.split(), status=2).stderr, argv
    assert snapshot(".") == before


def test_a_copy_that_followed_the_links_is_still_a_bundle(recorded: Path) -> None:
    symbols("add", "b", recorded / "app")
    shutil.copytree("b", "copy")
    assert items("copy") == items("b")
    symbols("add", "copy", recorded / "app")
    assert snapshot("copy") == snapshot("b")
    run("strip", "-o", "stripped", recorded / "app")
    assert "gone.c" in gdb("copy", "-ex", "info line main", "stripped")
