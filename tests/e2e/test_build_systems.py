"""Projects outside the tree, made of the snippets in docs/build-systems.md."""

import os
import re
import time
from pathlib import Path
from typing import Callable

import pytest
from support import PACK, ROOT, leave_to_plain_build, listing, read, run, write

MANIFEST = """\
version: 1
contents:
  - overlay: "odd dir"
  - program: /init
    from: ${APP}
"""


def snippet(language: str) -> str:
    page = (ROOT / "docs/build-systems.md").read_text()
    return str(re.findall(f"```{language}\n(.*?)```", page, re.S)[0])


@pytest.fixture(autouse=True)
def project(in_scratch: None, monkeypatch: pytest.MonkeyPatch) -> None:
    write("app.c", "int main(void) { return 0; }")
    write("odd dir/a b", "1")
    write("guest.yaml", MANIFEST)
    monkeypatch.setenv("PATH", f"{PACK.parent}:{os.environ['PATH']}")


def assert_tracks_inputs(rebuilds: Callable[[], bool], image: str) -> None:
    changes: list[Callable[[], object]] = [
        lambda: None,
        lambda: write("odd dir/a b", "2"),
        lambda: write("odd dir/sub/new", ""),
        lambda: os.remove("odd dir/sub/new"),
        lambda: write("guest.yaml", MANIFEST + "  - dir: /more\n"),
        lambda: write("app.c", "int main(void) { return 1; }")]
    for change in changes:
        time.sleep(0.02)
        change()
        assert rebuilds()
        assert not rebuilds()
    assert read(image, "/a b") == b"2" and {"/more", "/usr/bin/perf"} <= set(listing(image))


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_cmake(generator: str) -> None:
    leave_to_plain_build("installs the build")
    run("cmake", "--install", PACK.parent, "--prefix", Path("prefix").resolve())
    write("CMakeLists.txt", snippet("cmake"))
    run("cmake", "-S", ".", "-B", "b", "-G", generator, f"-DCMAKE_PREFIX_PATH={Path.cwd()}/prefix")
    assert_tracks_inputs(lambda: "unpacked" in run("cmake", "--build", "b").stdout,
                         "b/image.pack/out")
    if generator == "Ninja":
        os.remove("b/image.pack/out/initrd.cpio.gz")
        assert ["unpacked" in run("ninja", "-C", "b").stdout for _ in range(2)] == [True, False]
    assert read("b/image.pack/image", "/a b") == b"2"


def test_make() -> None:
    write("Makefile", snippet("make"))
    write("odd dir/#hash $dollar", "")
    assert_tracks_inputs(lambda: "unpacked" in run("make").stdout, "out/guest")


def test_a_debug_file_that_appears_rebuilds() -> None:
    os.mkdir("bin")
    write("odd dir/#hash $dollar", "")
    run("gcc", "-g", "app.c", "-o", "whole")
    run("objcopy", "--strip-all", "whole", "bin/app")
    write("build.ninja", "rule p\n  command = pack build guest.yaml -DAPP=bin/app -o o --depfile d"
                         "\n  depfile = d\nbuild o/initrd.cpio.gz: p\n")
    assert ["unpacked" in run("ninja").stdout for _ in range(2)] == [True, False]
    time.sleep(0.02)
    run("objcopy", "--only-keep-debug", "whole", "bin/app.dbg")
    assert ["unpacked" in run("ninja").stdout for _ in range(2)] == [True, False]
    assert list(Path("o/symbols").rglob("debuginfo"))


def test_cargo() -> None:
    write("Cargo.toml", '[package]\nname = "app"\nversion = "0.1.0"\n')
    write("src/main.rs", "fn main() {}")
    write(".cargo/config.toml", snippet("toml"))
    run("cargo", "run", "--release", "--offline")
    assert b"rustc" in read("target/guest", "/init")
    assert list(Path("target/guest/symbols").rglob("debuginfo"))
