"""`pack update-rootfs`. The trees asserted here are those that OpenHCL's own script gives."""

import re
import shutil
from pathlib import Path
from typing import Callable

import newc
import pytest
from openhcl_inputs import MODULES, make_checkout, make_layers, make_module, split_debug_file
from support import (BUILT_IN, ROOT, Word, build_id, cc, listing, pack, read, run, static_program,
                     verify, write)

RELEASE = "6.12.0-hcl"
PERF_TOOLS = {"/usr/bin/perf", "/usr/bin/trace", "/usr/bin/pack-record", "/etc/perfconfig"}


@pytest.fixture(scope="module")
def workspace(shared: Path, plain: Path) -> Path:
    """Its kernel package holds modules alone."""
    top = shared / "update-rootfs"
    make_checkout(top / "openvmm")
    make_layers(top / "deps", read(plain, "/usr/bin/busybox"))
    for path, _, depends in MODULES:
        split_debug_file(make_module(top / "package/modules" / path, RELEASE, depends),
                         top / f"package/modules/debug-files/{path}.dbg", "--strip-unneeded")
    write(top / "package/kernel_build_metadata.json", "{}")
    split_debug_file(static_program(top / "openvmm_hcl", "-g"), top / "openvmm_hcl.dbg", "-S")
    return top


@pytest.fixture(autouse=True)
def in_workspace(in_scratch: None, workspace: Path) -> None:
    shutil.copytree(workspace, ".", dirs_exist_ok=True)


def update_rootfs(*flags: Word, status: int = 0, first_list: str = "openhcl/rootfs.config") -> str:
    """As flowey runs it."""
    return pack("update-rootfs", "../openvmm_hcl", "../image", "--arch", "x86_64",
                "--package-root", "../package", "--kernel-modules", "../package/modules",
                "--kernel-metadata", "../package/kernel_build_metadata.json",
                "--rootfs-config", first_list, *flags, cwd="openvmm", status=status,
                env={"OPENVMM_DEPS_X64": "../deps"}).stderr


def a_list(*lines: str) -> list[Word]:
    return ["--rootfs-config", write("more.config", "\n".join(lines)).resolve()]


def a_layer(*members: bytes) -> list[Word]:
    return ["--layer", write("layer", newc.compressed("gzip", newc.archive(*members))).resolve()]


def test_it_gives_the_list_s_tree_with_bytes_untouched() -> None:
    write("extra/etc/added", "added")
    update_rootfs("--add-dir", "../extra", *a_layer(newc.file("bin/tool", b"tool")),
                  "--layer", write("empty", "").resolve(), "--build_info", "../extra/etc/added")
    names = {line.split()[1].replace("/bin/", "/usr/bin/")
             for line in Path("openvmm/openhcl/rootfs.config").read_text().splitlines()
             if line.strip() and not line.startswith("#")}
    assert set(listing("image")) == names | BUILT_IN | {"/etc/added", "/usr/bin/tool"}
    assert read("image", "/underhill-init") == Path("openvmm_hcl").read_bytes()
    assert read("image", "/etc/underhill-build-info.json") == b"added"
    write("openvmm/openhcl/more", "file /list openhcl/more 0644 0 0")
    update_rootfs("--rootfs-config", "openhcl/more")
    assert read("image", "/list").startswith(b"file /list")
    Path("deps/dbgrd.cpio.gz").unlink()
    assert "dbgrd.cpio.gz does not exist" in update_rootfs("--interactive", status=2)


@pytest.mark.parametrize("flag, layer",
                         [("--min-interactive", "shell"), ("--interactive", "dbgrd")])
def test_a_usr_merged_layer_lands_as_if_it_were_appended(flag: str, layer: str) -> None:
    update_rootfs()
    write("appended", Path("image").read_bytes() + Path(f"deps/{layer}.cpio.gz").read_bytes())
    update_rootfs(flag)
    pack("diff", "image", "appended")
    entries = listing("image")
    assert entries["/lib"]["type"] == "dir" and "/lib/modules/999/hv_storvsc.ko" in entries
    assert [entries[path]["target"] for path in ("/bin", "/var/run", "/dev/console")] == \
        ["usr/bin", "../run", "/dev/ttyprintk"]
    assert entries["/root"]["mode"] == "0750"
    pack("extract", "image", "root")
    assert Path("root/usr/bin/sh").samefile("root/usr/sbin/busybox")
    assert verify("image", "--init", "/underhill-init")["unpack"]["status"] == "pass"
    assert verify("appended", "--init", "/underhill-init")["unpack"]["status"] == "warn"


def test_the_gate_passes_the_script_s_image() -> None:
    update_rootfs()
    write("appended", Path("image").read_bytes() + Path("deps/shell.cpio.gz").read_bytes())
    checks = verify("appended", "--without-perf-tools", status=0)
    assert "skips the symlink ./lib -> usr/lib" in checks["unpack"]["message"]


def test_a_layer_that_overwrites_a_hard_link_changes_all_its_names() -> None:
    errors = update_rootfs("--min-interactive", *a_layer(newc.program("bin/less", b"#!/x")))
    assert errors.count("overwrites a file that has hard links") == 1
    assert read("image", "/bin/sh") == b"#!/x"
    assert "hard links" not in update_rootfs("--min-interactive", "--interactive")
    update_rootfs("--min-interactive", *a_layer(newc.symlink("bin/less", "more")))
    assert read("image", "/bin/sh").startswith(b"\x7fELF")


@pytest.mark.parametrize("directory", [
    lambda name: a_list(f"dir /{name} 0755 0 0", f"pipe /{name}/new 0600 0 0"),
    lambda name: a_layer(newc.dirs(name), newc.file(f"{name}/new"))], ids=["list", "layer"])
def test_a_directory_replaces_a_symlink_unless_init_needs_it(
        directory: Callable[[str], list[Word]]) -> None:
    update_rootfs(*directory("sbin"))
    assert "/sbin/new" in listing("image")
    assert "path to init" in update_rootfs(*directory("bin"))
    assert "/usr/bin/new" in listing("image") and read("image", "/underhill-init")


def test_lists_follow_the_script_and_the_kernel() -> None:
    errors = update_rootfs(*a_list("slink /lib usr/lib 0755 0 0", "slink /tmp /run 0755 0 0",
                                   "slink /literal ${HOME} 0o755 0 0", '#[cfg($A == "a")]'))
    assert "more.config:1: the symlink /lib is skipped" in errors
    entries = listing("image")
    assert [entries[path].get("target") for path in ("/lib", "/tmp", "/literal")] == \
        [None, "/run", "${HOME}"]
    assert "would drop this file" in update_rootfs(*a_list("file /etc /dev/null 0644 0 0"),
                                                   status=2)
    assert "does not unpack whole" in update_rootfs(*a_layer(newc.file("etc")), status=2)


def test_the_manual_s_line_adds_perf_only_with_flowey_s_list() -> None:
    flags = re.findall(r'^\+"pack update-rootfs(.*)', (ROOT / "docs/openhcl.md").read_text(),
                       re.M)[0].split()
    update_rootfs("--min-interactive")
    shutil.move("image", "plain")
    update_rootfs(*flags, "--min-interactive")
    assert Path("image").read_bytes() == Path("plain").read_bytes()
    verify("image", "--init", "/underhill-init", "--without-perf-tools", status=0)

    assert "pack supplies perf" in update_rootfs(*flags, "--min-interactive", "--rootfs-config",
                                                 "openhcl/perftoolsfs.config")
    assert PERF_TOOLS < set(listing("image"))
    bundle = f"openvmm/{flags[flags.index('--symbols') + 1]}"
    checks = verify("image", "--init", "/underhill-init", "--with-perf-tools", "--symbols", bundle,
                    status=0)
    assert {checks[name]["status"] for name in ("perf", "index", "bundle")} == {"pass"}
    assert "hv_storvsc_poll" in pack("symbols", "lookup", bundle,
                                     build_id(f"package/modules/{MODULES[2][0]}"), "1").stdout


@pytest.mark.parametrize("lines, switches_on", [
    (["file /bin/perf PERF 0755 0 0"], True),
    (["file /opt/perf PERF 0755 0 0"], True),
    (["file /usr/bin/trace PERF 0755 0 0"], True),
    (['#[cfg($OPENHCL_KERNEL_ARCH == "arm64")]', "file /usr/bin/perf PERF 0755 0 0"], False),
    (["# file /usr/bin/perf PERF 0755 0 0", "dir /etc/perf 0755 0 0"], False),
    (["file /usr/bin/trace ${OPENHCL_OPENVMM_PATH} 0755 0 0"], False)])
def test_what_counts_as_naming_perf(lines: list[str], switches_on: bool, perf: Path) -> None:
    update_rootfs(*a_list(*(line.replace(" PERF ", f" {perf} ") for line in lines)))
    found = set(listing("image"))
    assert PERF_TOOLS < found if switches_on else PERF_TOOLS & found <= {"/usr/bin/trace"}


def test_a_perf_that_will_not_work_is_replaced_or_refused() -> None:
    write("deps/dbgrd.cpio.gz", newc.archive(newc.program("usr/bin/perf", b"#!/bin/sh\n")))
    listed = ["--rootfs-config", "openhcl/perftoolsfs.config"]
    for flags in (["--with-perf-tools"], listed):
        assert "it is replaced" in update_rootfs(*flags, "--interactive")
        assert verify("image", "--with-perf-tools")["perf"]["status"] == "pass"

    before = Path("image").read_bytes()
    write("package/tools/perf/bin/perf", Path("/usr/bin/perf").read_bytes())
    assert "is dynamic" in update_rootfs(*listed, status=2)
    assert Path("image").read_bytes() == before


def test_debug_files_matter_only_where_symbols_are_wanted() -> None:
    static_program("openvmm_hcl.dbg", "-g", status=3)
    write("package/vmlinux", "no kernel")
    assert "not checked against" in update_rootfs()
    Path("package/vmlinux").unlink()
    assert "is not the debug file" in update_rootfs("--symbols", "../symbols", status=2)


@pytest.mark.parametrize("program, words", [
    (lambda good: b"", "neither ELF"), (lambda good: good[:9000], "cut short"),
    (lambda good: good[:18] + b"\xb7\0" + good[20:], "is for aarch64"),
    (lambda good: Path("/bin/true").read_bytes(), "ld-linux")])
def test_it_fails_if_init_will_not_start(program: Callable[[bytes], bytes], words: str) -> None:
    write("openvmm_hcl", program(Path("openvmm_hcl").read_bytes()), 0o755)
    assert words in update_rootfs("--min-interactive", status=1)
    assert not Path("image").exists()


@pytest.mark.parametrize("dropped, words", [
    ("nod /dev/null", "device /dev/null"), ("nod /dev/kmsg", "device /dev/kmsg"),
    ("nod /dev/ttyprintk", "device /dev/ttyprintk"), (r"\w+ /lib/modules", "dir /lib/modules"),
    ("slink /underhill-init", "there is no /underhill-init")])
def test_it_fails_without_what_openhcl_s_init_opens(dropped: str, words: str) -> None:
    cc("openvmm_hcl", '#include <stdio.h>\nint main(void) { puts("failed to open /dev/kmsg"); '
       'puts("failed to load modules: "); }', "-static")
    update_rootfs()
    whole = Path("openvmm/openhcl/rootfs.config").read_text()
    write("openvmm/short", re.sub(f"(?m)^{dropped}.*", "", whole))
    assert words in update_rootfs(first_list="short", status=1)


def module(release: str = RELEASE, depends: str = "", name: str = "extra") -> bytes:
    return make_module("extra.ko", release, depends, name).read_bytes()


def without_symbols(data: bytes) -> bytes:
    run("strip", write("stripped.ko", data))
    return Path("stripped.ko").read_bytes()


PANICS: dict[str, Callable[[], bytes]] = {
    "is not a kernel module": lambda: newc.file("lib/modules/modules.dep"),
    "is compressed": lambda: newc.file("lib/modules/x.ko.xz", newc.compressed("xz", module())),
    f"is for kernel 5.0, not {RELEASE}": lambda: newc.file("lib/modules/x.ko", module("5.0")),
    "another architecture": lambda: newc.file(
        "lib/modules/x.ko", module()[:18] + b"\xb7\0" + module()[20:]),
    "no symbol table": lambda: newc.file("lib/modules/x.ko", without_symbols(module())),
    "needs the module gone": lambda: newc.file("lib/modules/x.ko", module(depends="gone")) +
    newc.file("gone.ko", module(name="gone")) + newc.symlink("lib/modules/000/gone.ko", "/gone.ko"),
    "hv_storvsc.ko, which is loaded after it": lambda: newc.file(
        "lib/modules/001/x.ko", module(depends="hv_storvsc")),
    "the module hv_storvsc again": lambda: newc.file("lib/modules/x.ko", module(name="hv_storvsc")),
    "not UTF-8": lambda: newc.file("lib/modules/\udcff.ko", module()),
}


@pytest.mark.parametrize("words", PANICS)
def test_it_fails_if_init_will_panic_on_a_module(words: str) -> None:
    errors = update_rootfs(*a_layer(PANICS[words]()), status=1)
    assert "init will panic" in errors and words in errors
    assert not Path("image").exists()


def test_what_init_tolerates_is_no_failure() -> None:
    # Init sorts the names in each directory, so 999/ comes before 999-late, unlike whole paths.
    errors = update_rootfs(*a_layer(
        newc.file("lib/modules/999-late", module(depends="hv_storvsc")),
        newc.symlink("lib/modules/build", "/nowhere"), newc.dirs("lib/modules/6.0"),
        newc.file("lib/modules/6.0/x.ko", module(name="other")), newc.file("etc/damaged.ko")))
    assert "/etc/damaged.ko is not a kernel module" in errors and "panic" not in errors


def test_modules_are_compared_with_the_package_s_kernel(plain: Path) -> None:
    config = (plain / "kernel.config").read_text()
    for text, words in [(config + "CONFIG_MODULE_SIG_FORCE=y\n", "is not signed"),
                        (config.replace("CONFIG_MODULES=y\n", ""), "cannot load any"),
                        (config.replace("CONFIG_RD_GZIP=y\n", ""), "cannot unpack gzip"),
                        (config.replace("CONFIG_BINFMT_ELF=y\n", ""), "this kernel cannot run")]:
        write("package/kernel_config", text)
        assert words in update_rootfs(status=1)
    write("package/kernel_config", config)
    update_rootfs()
    shutil.copy(plain / "kernel", "package/vmlinux")
    assert f"is for kernel {RELEASE}, not " in update_rootfs(status=1)
