"""`pack tools build perf` and `pack tools show`."""

import json
import re
from pathlib import Path
from typing import Any

import pytest
from kernel_source import kernel_tarball
from support import KERNEL_SERIES, Result, Word, build, cc, pack, run, verify, write


def show(binary: Word) -> Any:
    return json.loads(pack("tools", "show", binary, "--json").stdout)


def build_from(source: Word, status: int = 0) -> Result:
    return pack("tools", "build", "perf", "--from", source, "-o", "built", status=status,
                env={"PACK_CACHE_DIR": "cache"})


def tree_that_yields(binary: bytes) -> None:
    """A real build takes minutes, so this source only copies its result into place."""
    write("linux/tools/perf/result", binary)
    write("linux/tools/perf/Makefile.perf", "perf:\n\tcp result perf\n")


def assert_shown_as_it_says_itself(binary: Word) -> None:
    facts, own = show(binary), run(binary, "version", "--build-options").stdout
    assert facts["version"] is None or f"perf version {facts['version']}\n" in own
    switched_on = re.findall(r"(\S+): \[ on  \]", own)
    assert facts["zstd"] == ("zstd" in switched_on)
    assert facts["dwarf_unwinding"] == bool({"libunwind", "libdw-dwarf-unwind"} & {*switched_on})
    assert facts["trace"] == ("Usage: perf trace" in run(binary, "trace", "-h", status=None).stderr)


def test_show_agrees_with_perf_itself(perf: Path) -> None:
    assert re.fullmatch(rf"{KERNEL_SERIES}\.\d+", show(perf)["version"])
    assert_shown_as_it_says_itself(perf)
    assert_shown_as_it_says_itself("/usr/bin/perf")
    assert (show(perf)["static"], show("/usr/bin/perf")["static"]) == (True, False)
    assert "a guest cannot use it" in pack("tools", "show", "/usr/bin/perf").stdout


def test_show_runs_nothing(perf: Path) -> None:
    data = perf.read_bytes()
    foreign = write("foreign", data[:18] + (183).to_bytes(2, "little") + data[20:])
    assert show(foreign) == {**show(perf), "arch": "aarch64"}
    assert "is not perf" in pack("tools", "show", write("script", "#!/bin/sh\n>ran\n", 0o755),
                                 status=2).stderr
    assert not Path("ran").exists()
    assert "cut short" in pack("tools", "show", write("half", data[:99999]), status=2).stderr


@pytest.mark.parametrize("mark, feature, package", [
    (b"unwind: failed with", "DWARF unwinding", "libdw-dev"),
    (b"create compression stream", "zstd", "libzstd-dev"),
    (b"perf trace [<options>]", "`trace`", "libtraceevent-dev")])
def test_a_feature_that_is_silently_lost_fails_the_build(mark: bytes, feature: str, package: str,
                                                         perf: Path) -> None:
    tree_that_yields(perf.read_bytes().replace(mark, bytes(len(mark))))
    assert f"without {feature}\n  on Debian, `apt-get install {package}" in \
        build_from("linux", status=2).stderr
    assert not Path("built").exists()


def test_a_source_is_built_once_until_it_changes(perf: Path) -> None:
    def compiles(source: str) -> bool:
        return "building a static perf" in build_from(source).stderr

    tree_that_yields(perf.read_bytes())
    assert compiles("linux") and not compiles("linux")
    write("linux/tools/perf/old.o", "")
    write("linux/tools/perf/perf", "left by an earlier build")
    assert not compiles("linux")
    write("linux/include/uapi/linux/perf_event.h", "")
    assert compiles("linux")
    run("tar", "caf", "linux.tar.zst", "linux")
    assert compiles("linux.tar.zst") and not compiles("linux.tar.zst")
    assert Path("built").read_bytes() == perf.read_bytes()


def test_a_failed_build_shows_the_first_error_and_keeps_its_log() -> None:
    write("linux/tools/perf/str_error.c", "#warning early\nint a = first;\nint b = second;\n")
    write("linux/tools/perf/Makefile.perf", "perf:\n\tgcc -c str_error.c\n")
    errors = build_from("linux", status=2).stderr
    assert "str_error.c:2:9: error: 'first' undeclared" in errors and "second" not in errors
    log = errors.partition("the whole log is ")[2].partition(";")[0]
    assert "'second' undeclared" in Path(log).read_text()


def test_a_libelf_that_lacks_its_search_functions_is_made_to_link(
        perf: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """As that of Debian 13 does."""
    cc("elf.o", """
        void eu_search_tree_init(void**), eu_search_tree_fini(void**, void (*)(void*));
        void *eu_tsearch(), *eu_tfind(), *eu_tdelete();
        static int order(const char* a, const char* b) { return *a - *b; }
        static void keep(void* key) {}
        void* elf_begin(void) {
          void* tree = &tree;
          eu_search_tree_init(&tree);
          eu_tsearch("a", &tree, order), eu_tsearch("b", &tree, order);
          eu_tdelete("a", &tree, order);
          void* found = eu_tfind("a", &tree, order) ? 0 : eu_tfind("b", &tree, order);
          eu_search_tree_fini(&tree, keep);
          return tree ? 0 : found;
        }""", "-c")
    Path("lib").mkdir()
    run("ar", "rc", "lib/libelf.a", "elf.o")
    monkeypatch.setenv("LIBRARY_PATH", str(Path("lib").resolve()))
    tree_that_yields(perf.read_bytes())
    write("linux/tools/perf/user.c", "void* elf_begin(void); int main() { return !elf_begin(); }")
    write("linux/tools/perf/Makefile.perf",
          "perf:\n\tgcc user.c $(LDFLAGS) -lelf\n\t./a.out\n\tcp result perf\n")
    build_from("linux")


@pytest.mark.slow
def test_perf_6_12_builds_from_a_tarball_and_works_in_a_guest() -> None:
    build_from(kernel_tarball("6.12"))
    assert show("built")["version"].startswith("6.12.")
    assert_shown_as_it_says_itself("./built")
    build("extends: [base]\nkernel: {from: 'apt:linux-image-cloud-amd64'}", "--with-perf-tools",
          "--tool", "perf=built")
    checks = verify("out", "--boot", "--timeout", "600", status=0)
    assert checks["boot-stacks"]["status"] == checks["boot-tools"]["status"] == "pass"
