"""Each way of shipping debug info ends in a bundle from which stock tools get the names."""

import json
import lzma
import shutil
from pathlib import Path

import pytest
from bundles import (by_build_id, gdb, holdings, items, named_from, perf_report, program,
                     record_here, split, symbols)
from support import Word, build, build_id, cc, read, run, sections, verify, write

APP = "contents: [{program: /init, from: app%s}]\n"


def knows_types(bundle: str, file: str = "app") -> bool:
    return "counted_so_far" in gdb(bundle, "-ex", "ptype struct shared_by_all", file)


def make_package(root: str, name: str) -> None:
    write(f"{root}/DEBIAN/control", "Package: app-dbgsym\nVersion: 1\nArchitecture: all\n"
                                    "Maintainer: none\nDescription: none\n")
    run("dpkg-deb", "--root-owner-group", "-Zgzip", "-b", root, name)


@pytest.mark.parametrize("debug, link", [("app.sym", True), (".debug/app.sym", True),
                                         ("app.dbg", False), ("app.debug", False)])
def test_debug_file_beside_the_program(debug: str, link: bool) -> None:
    split(program("app"), debug, link)
    build(APP % "")
    symbols("add", "added", "app")
    Path(debug).unlink()
    assert knows_types("out/symbols") and knows_types("added")


@pytest.mark.parametrize("folder, source", [("ids", "ids"), ("root/usr/lib/debug", "root"),
                                            ("root/usr/lib/debug", "dbgsym.deb")])
def test_debug_file_by_build_id(folder: str, source: str) -> None:
    key = build_id(program("app"))
    split("app", by_build_id(folder, key))
    if source.endswith(".deb"):
        make_package("root", source)
    build(APP % f", debug: {source}", out="named")
    build(APP % "" + f"symbols: {{search: [{source}]}}", out="searched")
    symbols("add", "found", "app", "--search", source)
    symbols("add", "both", source, "app")
    for bundle in ("named", "searched", "found", "both"):
        assert items(bundle)[key]["has_code"] and holdings(bundle)[key] == "full"
    assert "no debug file was found" in symbols("add", "bare", "app").stderr
    assert holdings("bare") == {key: "code"}


@pytest.mark.parametrize("how", ["link", "sibling", "build-id"])
def test_debug_file_of_another_build_is_an_error(how: str) -> None:
    key = build_id(program("app"))
    debug = {"link": "app.sym", "sibling": "app.dbg", "build-id": str(by_build_id("ids", key))}[how]
    Path("ids").mkdir()
    split("app", debug, how == "link")
    split(program("other", 1), debug)
    for result in (build(APP % "" + "symbols: {search: ids}", status=2),
                   symbols("add", "b", "app", "--search", "ids", status=2)):
        assert "is not the debug file of" in result.stderr and key in result.stderr
    assert not Path("b").exists()


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]])
def test_debuglink_crc_is_checked(flags: list[str]) -> None:
    split(program("app", 0, *flags), "app.sym", link=True)
    symbols("add", "good", "app")
    assert list(holdings("good").values()) == ["full"]
    write("app.sym", Path("app.sym").read_bytes().replace(b"hidden_leaf", b"rotten_leaf"))
    assert "CRC" in symbols("add", "bad", "app", status=2).stderr
    assert "CRC" in build(APP % "", status=2).stderr


@pytest.mark.parametrize("method", ["zlib", "zlib-gnu", "zstd"])
@pytest.mark.parametrize("separate", [False, True])
def test_compressed_sections(method: str, separate: bool) -> None:
    key = build_id(program("app"))
    if separate:
        split("app", "app.dbg")
    run("objcopy", f"--compress-debug-sections={method}", "app.dbg" if separate else "app")
    build(APP % "" + "symbols: {guest: names}")
    Path("app.dbg").unlink(missing_ok=True)
    write("guest", read("out", "/init"))
    assert "debug_info" not in sections(Path("guest").read_bytes())
    assert knows_types("out/symbols", "guest")
    # elfutils 0.188 cannot read zstd by itself.
    stored = f"out/symbols/buildid/{key}/debuginfo"
    assert "app.c:" in run("eu-addr2line", "-e", stored, "hidden_leaf").stdout


@pytest.mark.parametrize("packaged", [False, True])
def test_dwz_alternate_file(packaged: bool) -> None:
    keys = [build_id(program(name, number)) for number, name in enumerate(["app", "other"])]
    debug = [by_build_id("root/usr/lib/debug", key) if packaged else Path(f"{name}.dbg")
             for key, name in zip(keys, ["app", "other"])]
    split("app", debug[0])
    split("other", debug[1])
    link = "/usr/lib/debug/.dwz/common.debug" if packaged else "common.debug"
    common = write(f"root{link}" if packaged else link, "")
    run("dwz", "-m", common, "-M", link, *debug)
    assert b"counted_so_far" not in debug[0].read_bytes()
    body = APP % "" + ("symbols: {search: root}" if packaged else "")
    assert build(body).stderr == ""
    alternate = build_id(common)
    common.unlink()
    assert "dwz file" in build(body, out="lacking").stderr
    for file in debug:
        file.unlink()

    assert items("out")[alternate]["kind"] == "alternate"
    symbols("export", "out", "-o", "full.tar.zst")
    symbols("merge", "-o", "copy", "full.tar.zst")
    symbols("prune", "copy", "--keep", keys[0])
    assert knows_types("copy") and not knows_types("lacking/symbols")
    symbols("export", "out", "--level", "names", "-o", "names.tar.zst")
    assert holdings("names.tar.zst")[keys[0]] == "names" and alternate not in items("names.tar.zst")


@pytest.mark.parametrize("version, package", [(4, False), (5, False), (4, True)])
def test_split_dwarf(version: int, package: bool) -> None:
    def make(variant: int) -> None:
        program("app", variant, "-gsplit-dwarf", f"-gdwarf-{version}",
                *["-Dcounted_so_far=stale"] * variant)
        if package:
            run("dwp", "-o", "app.dwp", *Path().glob("*.dwo"))
            next(Path().glob("*.dwo")).unlink()
    make(0)
    assert build(APP % "").stderr == ""
    symbols("export", "out", "-o", "b.tar.zst")
    symbols("merge", "-o", "copy", "b.tar.zst")
    original = Path("app").read_bytes()
    make(1)
    write("app", original)
    assert "not of this build" in symbols("add", "stale", "app", status=2).stderr
    next(Path().glob("*.dw?")).unlink()
    assert "split DWARF that was not found" in symbols("add", "lacking", "app").stderr
    write("init", read("out", "/init"))
    assert knows_types("out/symbols", "init") and knows_types("copy", "init")
    assert not knows_types("lacking", "init")


def test_mini_debug_info_gives_stock_perf_names() -> None:
    program("app", 0, "-rdynamic")
    run("objcopy", "--only-keep-debug", "app", "mini")
    run("objcopy", "--strip-all", "--keep-symbol=hidden_leaf", "--remove-section=.comment", "mini")
    run("objcopy", "--strip-all", "app")
    write("mini.xz", lzma.compress(Path("mini").read_bytes()))
    run("objcopy", "--add-section", ".gnu_debugdata=mini.xz", "app")
    record_here("perf.data", "./app")
    symbols("add", "b", "app")
    key = build_id("app")
    Path("app").unlink()
    assert holdings("b") == {key: "names"}
    assert "hidden_leaf" in named_from("b", "perf.data")
    assert " T main\n" in run("nm", f"b/objects/{key}/elf").stdout


def test_program_without_build_id_resolves_by_path() -> None:
    split(program("app", 0, "-Wl,--build-id=none"), "kept/app.sym")
    record_here("perf.data", "./app")
    assert "belongs to none" in symbols("add", "b", "kept/app.sym", status=2).stderr
    assert "-Wl,--build-id" in symbols("add", "b", "app", "kept/app.sym").stderr
    (key, item), = items("b").items()
    assert key.startswith("sha256-") and item["paths"] == [str(Path("app").resolve())]
    Path("app").unlink()
    assert "--by-path" in symbols("perf-args", "b").stderr
    flags = symbols("perf-args", "b", "--by-path").stdout.split()
    assert "hidden_leaf" in perf_report("perf.data", *flags)
    assert "by name alone" in symbols("collect", "perf.data", "--symbols", "b", "-o", "c").stderr
    assert key in items("c")

    # With a second program under that path, neither can be trusted.
    symbols("add", "b", program("next", 1, "-Wl,--build-id=none"), "--path", item["paths"][0])
    assert "hidden_leaf" not in perf_report("perf.data", *flags)
    assert "could be any of" in symbols("collect", "perf.data", "--symbols", "b", "-o", "d").stderr


def test_object_file_keeps_its_key() -> None:
    program("app.o", 0, "-c")
    run("objcopy", "--compress-debug-sections=zstd", "app.o")
    build("contents: [{file: /app.o, from: app.o}]")
    symbols("export", "out", "--level", "names", "-o", "b.tar.zst")
    assert verify("out", "--symbols", "b.tar.zst")["bundle"]["status"] == "pass"


def test_debuginfod_serves_builds_and_is_pinned() -> None:
    key = build_id(program("app"))
    symbols("add", "server", "app")
    run("strip", "app")
    env = {"DEBUGINFOD_URLS": Path("server").resolve().as_uri(), "HOME": "", "XDG_CACHE_HOME": "",
           "PACK_CACHE_DIR": str(Path("cache").resolve())}
    build(APP % "", "--offline", env=env)
    assert holdings("out")[key] == "code"
    build(APP % "", "--lock-file", "m.lock", env=env)
    symbols("add", "added", "app", env=env)
    assert knows_types("out/symbols") and knows_types("added")
    shutil.rmtree("server")
    build(APP % "", "--lock-file", "m.lock", "--locked", out="again",
          env={**env, "DEBUGINFOD_URLS": ""})
    assert knows_types("again/symbols")


def test_debuginfod_is_not_believed() -> None:
    key = build_id(program("app"))
    run("strip", "app")
    write(f"server/buildid/{key}/debuginfo", program("other", 1).read_bytes())
    env = {"DEBUGINFOD_URLS": Path("server").resolve().as_uri(), "DEBUGINFOD_CACHE_PATH": "cache"}
    assert "is not the debug file" in symbols("add", "b", "app", env=env, status=2).stderr


def test_kernel_names_from_each_kind_of_file(plain: Path) -> None:
    (key, kernel), = [pair for pair in items(plain).items() if pair[1]["kind"] == "kernel"]
    names = (plain / "symbols/[kernel.kallsyms]" / key / "kallsyms").read_text()
    assert kernel["kaslr"] is True

    symbols("add", "image", plain / "kernel")
    assert sorted(item["kind"] for item in items("image").values()) == ["kernel", "vdso"]
    write("System.map", b"\xff\xfe" + names.replace("\n", "\r\n").encode("utf-16-le"))
    assert "--build-id" in symbols("add", "map", "System.map", status=2).stderr
    symbols("add", "map", "System.map", "--build-id", key.upper())
    # A dump has the addresses of one boot, and that boot's modules.
    write("dump", "".join(f"{int(line[:16], 16) + 0x200000:016x}{line[16:]}\n"
                          for line in names.splitlines()) + "ffffffffc0000000 t f\t[module]\n")
    symbols("add", "dumped", "dump", "--build-id", key)
    assert "another boot" in symbols("perf-args", "dumped", "--guest", "--no-kaslr",
                                     status=2).stderr
    symbols("add", "dumped", plain / "kernel")
    for bundle in ("image", "map", "dumped"):
        assert Path(bundle, "[kernel.kallsyms]", key, "kallsyms").read_text() == names

    write("zeros", "".join(f"{0:016x}{line[16:]}\n" for line in names.splitlines()))
    write("notice",
          "ffffffffffffffff B The real System.map is in the linux-image-<version>-dbg package\n")
    for file in ("zeros", "notice"):
        assert "no symbols" in symbols("add", "none", file, "--build-id", key, status=2).stderr
    write("cut", names[:len(names) // 10])
    assert "cut short" in symbols("add", "none", "cut", "--build-id", key, status=2).stderr
    write("other", names.replace(" T vfs_read\n", " T f\n").replace(" vfs_write\n", " vfs_read\n"))
    assert "vfs_read" in symbols("add", "image", "other", "--build-id", key, status=2).stderr


def kernel_around(*vdsos: Word) -> Path:
    """What pack takes for a vmlinux with these vDSOs, with no names and no kallsyms tables."""
    included = "".join(f'.balign 4096\\n.incbin \\"{vdso}\\"\\n' for vdso in vdsos)
    cc("vmlinux", f'__asm__(".data\\n{included}.text");\nvoid _start(void) {{}}\n'
                  'const char banner[] = "Linux version 7.0.0 (a@b) #1";', "-static", "-nostdlib")
    run("strip", "vmlinux")
    return Path("vmlinux")


def test_perf_tools_need_the_kernel_s_names() -> None:
    body = f"extends: [base]\nkernel: {{image: {kernel_around()}%s}}"
    build(body % "")
    assert holdings("out")[build_id("vmlinux")] == "nothing"
    errors = build(body % "", "--with-perf-tools", status=1, out="refused").stderr
    assert "no names were found in the kernel" in errors and "set `kernel.debug`" in errors
    write("System.map", "ffffffff81000000 T _stext\nffffffff81001000 T _etext\n")
    build(body % ", debug: System.map", "--with-perf-tools")


def test_of_two_vdsos_neither_is_taken_for_the_one_that_ran() -> None:
    def linked_vdso(*vdsos: Path) -> object:
        build(f"contents: []\nkernel: {{image: {kernel_around(*vdsos)}}}")
        listed = json.loads(Path("out/symbols/bundle.json").read_text())["items"]
        assert {item["key"] for item in listed if item["kind"] == "vdso"} == {*map(build_id, vdsos)}
        return next(item.get("vdso") for item in listed if item["kind"] == "kernel")

    one, other = (cc(name, f"void {name}(void) {{}}", "-shared", "-Wl,-soname=linux-vdso.so.1")
                  for name in ("one", "other"))
    assert linked_vdso(one) == build_id(one)
    assert linked_vdso(one, other) is None
