"""Each static check fails when it should, and other tools' images pass."""

import json
import os
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from images import initramfs_of
from newc import archive, char, compressed, dirs, file, filtered, pad, program, symlink
from support import (BUILT_IN, LLVM, OTHER_SUITE, ROOT, SUITE, Word, build, cc, listing, manifest,
                     pack, read, record, run, static_program, verify, write)

USR = dirs("usr", "usr/bin")


def finding(check: str, image: bytes, *flags: Word, status: str = "fail") -> str:
    result = verify(write("image", image), *flags)[check]
    assert result["status"] == status, result
    return result["message"]


def config_without(plain: Path, option: str) -> list[Word]:
    text = (plain / "kernel.config").read_text().replace(f"CONFIG_{option}=y\n", "")
    return ["--kernel-config", write("config", text)]


def test_a_minimal_image_passes_and_says_what_it_skipped(init: bytes) -> None:
    checks = verify(write("image", archive(program("init", init))), "--strict", status=0)
    assert {name for name, check in checks.items() if check["status"] == "skip"} == {
        "decompressors", "console", "modules", "kernel-config", "perf", "no-profiler", "index",
        "bundle", "kernel-symbols", "contents", "limits", "igvm", "boot", "boot-stacks",
        "boot-tools", "boot-init", "root", "attributes"}
    table = (ROOT / "docs/checks.md").read_text().partition("| Id |")[2].partition("\n\n")[0]
    documented = re.findall(r"^\| `([a-z][a-z-]+)` \|", table, re.M)
    assert documented == list(checks)


def test_unpack_and_decompressors(init: bytes, plain: Path) -> None:
    good = archive(program("init", init))
    assert "lost/file" in finding("unpack", good + archive(file("lost/file")))
    packed = compressed("gzip", good)
    assert "checksum" in finding("unpack", packed[:-8] + bytes(4) + packed[-4:])
    late = archive(dirs("kernel", "kernel/x86", "kernel/x86/microcode"),
                   file("kernel/x86/microcode/GenuineIntel.bin"))
    assert "microcode" in finding("unpack", pad(packed) + late, status="warn")
    assert "CONFIG_RD_ZSTD=y" in finding("decompressors", packed + compressed("zstd", good),
                                         *config_without(plain, "RD_ZSTD"))
    finding("decompressors", packed, "--kernel-config", write("part", "CONFIG_BPF=y"),
            status="warn")
    assert "not a kernel config" in pack("verify", "image", "--kernel-config", "/etc/passwd",
                                         status=2).stderr


def test_a_malformed_header_fails_unless_the_kernel_is_known_to_take_it(init: bytes,
                                                                        plain: Path) -> None:
    image = archive(program("init", init))
    image = image[:46] + b"0       " + image[54:]
    assert "`mtime` is not eight" in finding("unpack", image)
    finding("unpack", image, "--kernel", plain / "kernel", status="warn")
    assert "/init" in pack("ls", "image", status=1).stdout
    build("contents: [{layer: image}]")
    assert verify("out")["unpack"]["status"] == "pass"


def with_names(data: bytes, mode: int = 0o755, suffix: str = "") -> bytes:
    """One file under twenty names, with the data on the last, as cpio writes it."""
    return b"".join(file(f"usr/bin/n{i:02}{suffix}", data if i == 19 else b"", mode, links=20,
                         inode=9) for i in range(20))


def test_one_file_gives_one_finding(init: bytes, perf: Path, demo: Path) -> None:
    dynamic = Path("/bin/true").read_bytes()
    library = cc("lib", "int puts(const char*); int f(void) { return puts(0); }", "-shared")
    indexed = (demo / "initrd.cpio.gz").read_bytes()
    cases: list[tuple[str, bytes, list[Word]]] = [
        ("unwind", with_names(cc("app", "int main(void) {}", "-static").read_bytes()), []),
        ("programs", with_names(init[:9000]), []),
        ("libraries", with_names(library.read_bytes()), []),
        ("scripts", with_names(b"#!/bin/gone\n"), []),
        ("scripts", with_names(b"#!/usr/bin/env gone\n") + program("usr/bin/env", init), []),
        ("permissions", with_names(init, 0o4755), []),
        ("modules", with_names(b"junk", suffix=".ko"), []),
        ("no-profiler", with_names(perf.read_bytes()), ["--without-perf-tools"]),
        ("index", indexed + with_names(init), []),
        ("bundle", with_names(init), ["--symbols", demo / "symbols"])]
    for check, members, flags in cases:
        message = verify(write("image", USR + members), *flags)[check]["message"]
        found = [line for line in message.splitlines() if not line.startswith((" ", "no shell"))]
        assert len(found) == 1 and "/usr/bin/n00" in found[0], (check, message)

    checks = verify(write("image", USR + with_names(dynamic)))
    assert checks["libraries"]["message"].count("needs the interpreter") == 1
    assert "also named /usr/bin/n01, /usr/bin/n02 and 17 more" in checks["libraries"]["message"]
    assert checks["programs"]["message"].startswith("1 program ")


def test_one_file_gives_one_warning_in_a_build() -> None:
    static_program("tree/a", "-Wl,--build-id=none")
    write("tree/a.dbg", "stale")
    for name in ("b", "c"):
        os.link("tree/a", f"tree/{name}")
        os.link("tree/a.dbg", f"tree/{name}.dbg")
    errors = build("contents: [{overlay: tree}]").stderr
    assert errors.count("is not used for") == errors.count("has no build id") == 1
    assert pack("symbols", "add", "bundle", "tree").stderr.count("has no build id") == 1


def test_init(init: bytes, plain: Path) -> None:
    shell = USR + program("usr/bin/sh", init)
    foreign = init[:18] + b"\xb7\0" + init[20:]
    for members, words in [
            (program("linuxrc", init), "if /linuxrc is the init"), (file("init", init), "0644"),
            (dirs("init"), "is a dir"), (symlink("init", "gone"), "/gone does not exist"),
            (program("init", b"echo"), "neither ELF"), (program("init", init[:9000]), "cut short"),
            (program("init", b"#!/bin/sh\n"), "/bin does not exist"),
            (program("init", b"#!/init\n"), "without end"),
            (shell + program("init", b"#!/usr/bin/sh\r\n"), "carriage return"),
            (shell + program("init", b"\xef\xbb\xbf#!/usr/bin/sh\n"), "byte-order mark"),
            (program("init", cc("lib", "int f;", "-shared").read_bytes()), "shared library"),
            (program("init", Path("/bin/true").read_bytes()), "ld-linux")]:
        assert words in finding("init", archive(members))
    assert "is for aarch64" in finding("init", archive(program("init", foreign)),
                                       "--kernel", plain / "kernel")
    script = archive(shell, program("init", b"#! /usr/bin/sh -e\n"))
    finding("init", script, status="pass")
    assert "BINFMT_SCRIPT" in finding("init", script, *config_without(plain, "BINFMT_SCRIPT"))
    finding("init", archive(shell), "--init", "/usr/bin/sh", status="pass")


def test_scripts_console_programs_and_permissions(init: bytes, plain: Path) -> None:
    base = program("init", init) + USR
    assert "/bin/bash" in finding("scripts", archive(base, program("x", b"#!/bin/bash\n")))
    assert "python3" in finding("scripts", archive(base, program("usr/bin/env", init),
                                                   program("x", b"#!/usr/bin/env python3\n")))
    finding("scripts", archive(base, program("x", b"#!/init")),
            *config_without(plain, "BINFMT_SCRIPT"), status="warn")

    finding("console", archive(base, symlink("dev/console", "ttyS0")))
    finding("console", archive(base, file("dev/console")))
    assert "5,1" in build("contents: [{node: /dev/console, device: c 4 64}]", status=1).stderr
    finding("console", archive(base, symlink("dev/console", "t"), char("dev/t", 4, 64)),
            status="pass")

    assert "riscv64" in finding("programs", archive(base, program("x", init[:18] + b"\xf3\0" +
                                                                  init[20:])))
    assert "cut short" in finding("programs", archive(base, program("x", init[:40])))

    odd = archive(base, file("s", mode=0o4755), file("w", mode=0o666), dirs("tmp", mode=0o1777))
    message = finding("permissions", odd, status="warn")
    assert "/s is setuid" in message and "/w is world" in message and "/tmp" not in message
    verify("image", status=0)
    verify("image", "--strict", status=1)


def test_libraries_and_links() -> None:
    cc("app", "int main(void) {}")
    build("contents: [{program: /init, from: app}]")
    good = Path("out/initrd.cpio.gz").read_bytes()
    libc = next(path for path in listing("out") if path.endswith("libc.so.6"))
    dangling = good + archive(symlink(libc, "libc-gone.so"))
    assert "needs libc.so.6" in finding("libraries", dangling)
    assert "/init needs it" in finding("links", dangling)
    verify("image", "--allow", "libraries", "--allow", "links", "--allow", "init", status=0)
    finding("links", good + archive(symlink("mtab", "/proc/mounts")), status="pass")

    # The loader reads ld.so.cache, and never ld.so.conf.
    pack("extract", "out", "root")
    write("root/opt/libc.so.6", read("out", libc))
    write("root/etc/ld.so.conf", "/opt\n")
    moved = dangling + archive(dirs("opt", "etc"), file("opt/libc.so.6", read("out", libc)),
                               file("etc/ld.so.conf", b"/opt\n"))
    finding("libraries", moved)
    os.remove("root" + libc)
    run("/sbin/ldconfig", "-X", "-r", "root")
    finding("libraries", moved + archive(file("etc/ld.so.cache",
                                              Path("root/etc/ld.so.cache").read_bytes())),
            status="pass")


def test_modules(plain: Path) -> None:
    release = record(plain)["kernel"]["release"]
    build("contents: []\nkernel: {from: apt:linux-image-cloud-amd64, modules: [vfat]}")
    vfat = read("out", f"/lib/modules/{release}/kernel/fs/fat/vfat.ko")
    assert "needs the module fat" in finding(
        "modules", archive(file("vfat.ko.xz", compressed("xz", vfat))))
    stale = vfat.replace(b"vermagic=" + release[:1].encode(), b"vermagic=2")
    assert f"not {release}" in finding("modules", archive(file("a.ko", stale)),
                                       "--kernel", plain / "kernel")
    assert "not a kernel module" in finding("modules", archive(file("a.ko")))


def test_perf_and_kernel_config(perf: Path, plain: Path) -> None:
    good, flag = perf.read_bytes(), "--with-perf-tools"
    lean = good.replace(b"perf trace [", b"perf xxxxx [")
    for members, words in [
            (b"", "no perf"), (file("usr/bin/perf", good), "not executable"),
            (program("usr/bin/perf", Path("/usr/bin/perf").read_bytes()), "dynamic"),
            (program("usr/bin/perf", lean) + symlink("usr/bin/trace", "perf"), "without `trace`")]:
        assert words in finding("perf", archive(USR, members), flag)
    image = archive(USR, program("usr/bin/perf", good))
    assert "another architecture" in finding("perf", image, flag, "--arch", "arm64")
    assert "CONFIG_KALLSYMS=y" in finding("kernel-config", image, flag,
                                          *config_without(plain, "KALLSYMS"))


def test_profilers_are_found_by_content(perf: Path, init: bytes, plain: Path, demo: Path) -> None:
    flag, data = "--without-perf-tools", perf.read_bytes()
    finding("no-profiler", (plain / "initrd.cpio.gz").read_bytes(), flag, status="pass")
    assert "pack-record" in verify(demo, flag, status=1)["no-profiler"]["message"]
    assert "/notes.txt is perf" in finding("no-profiler", archive(file("notes.txt", data)), flag)
    assert "overwritten" in finding("no-profiler", compressed("zstd", archive(file("a", data))) +
                                    compressed("gzip", archive(file("a"))), flag)
    nested = compressed("gzip", archive(file("a", data)))
    for inner in (nested, archive(file("early")) + nested, filtered(["lz4"], data)):
        assert "holds perf" in finding("no-profiler", archive(file("inner", inner)), flag)
    finding("no-profiler", archive(program("init", init)) + b"junk" + nested, flag)
    finding("no-profiler", archive(USR, program("usr/bin/perf", init)), flag, status="pass")


@pytest.mark.parametrize("tool, package, path", [
    ("strace", "strace", "usr/bin/strace"), ("ltrace", "ltrace", "usr/bin/ltrace"),
    ("gdb", "gdb-minimal" if SUITE == "bookworm" else "gdb", "usr/bin/gdb"),
    ("gdbserver", "gdbserver", "usr/bin/gdbserver"),
    ("trace-cmd", "trace-cmd", "usr/bin/trace-cmd"), ("bpftrace", "bpftrace", "usr/bin/bpftrace"),
    ("bpftool", "bpftool", "usr/sbin/bpftool"), ("uftrace", "uftrace", "usr/bin/uftrace"),
    ("valgrind", "valgrind", "usr/bin/valgrind.bin"),
    ("lldb-server", f"lldb-{LLVM}", f"usr/lib/llvm-{LLVM}/bin/lldb-server")])
def test_each_signature_matches_debian_s_binary(tool: str, package: str, path: str) -> None:
    build(f"contents: [{{file: /x, from: 'apt:{package}', path: {path}, mode: 644}}]")
    assert f"/x is {tool}\n" in verify("out", "--without-perf-tools")["no-profiler"]["message"]


def test_unwind_index_bundle_and_kernel_symbols(demo: Path, init: bytes) -> None:
    no_header = cc("app", "int main(void) {}", "-static").read_bytes()
    assert "--eh-frame-hdr" in finding("unwind", archive(program("init", no_header)), status="warn")

    image, symbols = (demo / "initrd.cpio.gz").read_bytes(), demo / "symbols"
    swapped = image + archive(program("usr/bin/workload", init))
    assert "the index says" in finding("index", swapped)
    assert "not in the index" in finding("index", image + archive(program("new", init)))
    assert "nothing for /usr/bin/workload" in finding("bundle", swapped, "--symbols", symbols)

    shutil.copytree(demo, "out", symlinks=True)
    os.truncate(next(Path("out/symbols/objects").glob("*/elf")), 2000)
    assert "damaged" in verify("out", status=1)["bundle"]["message"]
    shutil.rmtree(next(Path("out/symbols").rglob("kallsyms")).parent)
    assert "no names for this kernel" in verify("out")["kernel-symbols"]["message"]
    assert "not a symbol bundle" in pack("verify", demo, "--symbols", ".", status=2).stderr


def test_another_kernel_is_noticed(demo: Path, plain: Path) -> None:
    build(f"contents: []\napt: {{suite: {OTHER_SUITE}}}\n"
          "kernel: {from: apt:linux-image-cloud-amd64}")
    assert verify("out")["kernel-symbols"]["status"] == "pass"
    assert "was built for" in verify(demo, "--kernel", "out/kernel")["kernel-symbols"]["message"]
    assert verify(plain, "--kernel", "out/kernel")["kernel-symbols"]["status"] == "fail"


@pytest.mark.slow
def test_a_running_kernel_agrees_with_the_newer_layout_of_kallsyms() -> None:
    build("extends: [demo]\napt: {suite: trixie}", "--with-perf-tools")
    assert verify("out", "--boot", status=0)["boot-stacks"]["status"] == "pass"


def test_contents_and_limits() -> None:
    static_program("app", "-g")
    body = ("vars: {N: a}\ncontents: [{file: '/${N}', text: x}, {program: /init, from: app}]\n"
            "features: {more: {contents: [{dir: /more}]}, tight: {limits: {unpacked: 1KiB}},"
            " perf-tools: {contents: [{dir: /dev-only}]}}")
    build(body)
    image = Path("out/initrd.cpio.gz").read_bytes()
    flags: list[Word] = ["--manifest", manifest(body)]
    finding("contents", image, *flags, status="pass")
    finding("contents", archive(file("a", b"x"), program("init", Path("app").read_bytes())), *flags,
            status="pass")
    assert "/b is in m.yaml" in finding("contents", image, *flags, "-D", "N=b")
    assert "/more" in finding("contents", image, *flags, "--with", "more")
    assert "/dev-only" in finding("contents", image, *flags, "--with-perf-tools")
    assert "limits.unpacked" in finding("limits", image, *flags, "--with", "tight")
    for extra, words in [(file("a", b"y"), "content"), (file("a", b"x", 0o600), "mode"),
                         (file("z"), "not in build.json: /z")]:
        write("out/initrd.cpio.gz", image + archive(extra))
        assert words in verify("out", status=1)["contents"]["message"]


def test_reports_keep_names_as_text(init: bytes) -> None:
    name = "<b>&\"\x1b[31m\udcff"
    image = write("a&b", archive(program("init", init), file(f"{name}/x")))
    result = pack("verify", image, "--junit", "report.xml", status=1)
    assert "\x1b" not in result.stdout
    suite = ElementTree.parse("report.xml").find("testsuite")
    assert suite is not None and suite.get("failures") == "1"
    failure = suite.find("testcase[@name='unpack']/failure")
    assert failure is not None and '<b>&"' in failure.get("message", "")
    assert json.loads(pack("verify", image, "--json", status=1).stdout)["ok"] is False


@pytest.mark.parametrize("tool", ["mkinitramfs", "dracut"])
def test_other_tools_images_have_no_false_failure(tool: str, plain: Path) -> None:
    checks = verify(initramfs_of(tool, plain), "--kernel", plain / "kernel", "--kernel-config",
                    plain / "kernel.config", "--boot", "--without-perf-tools", status=0)
    assert checks["boot"]["status"] == checks["init"]["status"] == "pass"
    theirs = {"/" + name for name in run("lsinitramfs", "image").stdout.splitlines() if name != "."}
    assert set(listing("image")) == theirs | BUILT_IN and len(theirs) > 100
