"""Where perf comes from, what is refused, and what the kernel must be able to do."""

import re
import shutil
from pathlib import Path

import pytest
from support import (build, cc, listing, pack, read, record, run, sections,
                     static_program, verify, write)

EMPTY = "contents: []\n"


def without(plain: Path, *options: str) -> Path:
    text = (plain / "kernel.config").read_text()
    for option in options:
        text, count = re.subn(f"^CONFIG_{option}=.*", f"# CONFIG_{option} is not set", text,
                              flags=re.M)
        assert count == 1
    return write("config", text)


def test_perf_is_complete(perf: Path) -> None:
    options = run(perf, "version", "--build-options").stdout
    for feature in ("libdw-dwarf-unwind", "zstd", "syscall_table"):
        assert re.search(feature + r": \[ on", options)


def test_order_of_sources(perf: Path, plain: Path) -> None:
    for name in ("flag", "manifest", "package/tools/perf/bin/perf"):
        write(name, perf.read_bytes() + name.encode(), 0o755)
    shutil.copy(plain / "kernel", "package/bzImage")
    shutil.copy(plain / "kernel.config", "package/kernel_config")
    kernel = EMPTY + "kernel: {from: package}\n"
    named = kernel + "tools: {perf: manifest}\n"
    for body, flags, tail, said in [(named, "--tool perf=flag", b"flag", "--tool perf"),
                                    (named, "", b"manifest", "m.yaml:4"),
                                    (kernel, "", b"bin/perf", "kernel package")]:
        assert said in build(body, "--with-perf-tools", *flags.split()).stderr
        assert read("out", "/usr/bin/perf").endswith(tail)
    assert "from the cache" in build(EMPTY, "--with-perf-tools", "--offline").stderr
    assert listing("out")["/usr/bin/trace"]["target"] == "perf"
    assert b"no-cache" in read("out", "/etc/perfconfig")


@pytest.mark.parametrize("kind, reason", [
    ("dynamic", "is dynamic"), ("foreign", "another architecture"), ("other", "is not perf"),
    ("script", "script"), ("cut", "cut short"), ("empty", "empty"), ("absent", "does not exist")])
def test_a_perf_that_will_not_work_is_refused(kind: str, reason: str, perf: Path) -> None:
    good = perf.read_bytes()
    if kind != "absent":
        write("bad", {"dynamic": Path("/usr/bin/perf").read_bytes(),
                      "foreign": good[:18] + b"\xb7\0" + good[20:],
                      "other": static_program("other").read_bytes(),
                      "script": b"#!/bin/sh\n", "cut": good[:3000000], "empty": b""}[kind], 0o755)
    assert reason in build(EMPTY, "--with-perf-tools", "--tool", "perf=bad", status=2).stderr
    assert not Path("out").exists()


def test_nothing_in_a_manifest_can_lose_perf(perf: Path) -> None:
    for body in ["contents: [{remove: /usr/**}]", EMPTY + "tools: {perf: none}",
                 "contents: [{symlink: /usr/bin, to: /bin}]",
                 "contents: [{symlink: /usr/bin/perf, to: nowhere}]"]:
        build(body, "--with-perf-tools")
        assert verify("out")["perf"]["status"] == "pass"
    assert "not perf" in build("contents: [{file: /usr/bin/perf, text: x}]", "--with-perf-tools",
                               status=2).stderr
    assert "cannot be allowed" in build(EMPTY + "checks: {allow: perf}", status=2).stderr
    assert "offline" in build(EMPTY, "--with-perf-tools", "--offline", "--no-cache", "--lock-file",
                              "none", status=2).stderr


def test_a_perf_without_trace_gets_no_trace_link(perf: Path) -> None:
    write("lean", perf.read_bytes().replace(b"perf trace [", b"perf xxxxx ["), 0o755)
    assert "no `trace`" in build(EMPTY, "--with-perf-tools", "--tool", "perf=lean").stderr
    assert "/usr/bin/trace" not in listing("out")


@pytest.mark.parametrize("options, cure", [
    (["PERF_EVENTS"], "PERF_EVENTS"), (["KALLSYMS"], "KALLSYMS"),
    (["UNWINDER_ORC"], "UNWINDER_ORC"), (["RD_GZIP"], "RD_GZIP"), (["PROC_FS"], "PROC_FS"),
    (["BINFMT_SCRIPT"], "BINFMT_SCRIPT"), (["BLK_DEV_INITRD"], "BLK_DEV_INITRD")])
def test_a_lack_that_breaks_the_job_fails(options: list[str], cure: str, plain: Path) -> None:
    without(plain, *options)
    result = build("extends: [base]\nkernel: {config: config}", "--with-perf-tools", status=1)
    assert f"CONFIG_{cure}=y" in result.stderr
    assert not Path("out").exists()


def test_a_lack_that_only_limits_warns_and_bpf_is_never_needed(plain: Path) -> None:
    without(plain, "BPF_SYSCALL", "FTRACE", "EVENT_TRACING", "FTRACE_SYSCALLS")
    body = "extends: [base]\nkernel: {config: config%s}"
    errors = build(body % "", "--with-perf-tools").stderr
    assert "lacks tracepoints" in errors and "CONFIG_FTRACE=y" in errors and "BPF" not in errors
    assert "lacks tracepoints" in build(body % ", require: [tracepoints]", status=1).stderr
    assert "`tracepoints`?" in build(body % ", require: [tracepoint]", status=2).stderr


@pytest.mark.parametrize("flags, cure", [
    (["-static"], "-Wl,--eh-frame-hdr"),
    (["-fno-asynchronous-unwind-tables"], "-fasynchronous-unwind-tables"),
    (["-Wl,--build-id=none"], "-Wl,--build-id"), ([], ""), (["-static-pie"], ""),
    (["-fuse-ld=lld"], "")])
def test_programs_that_will_not_unwind_get_their_cure(flags: list[str], cure: str) -> None:
    cc("app", "int main(void) { return 0; }", *flags)
    errors = build("contents: [{program: /init, from: app}]").stderr
    assert cure in errors if cure else errors == ""


@pytest.mark.parametrize("flags", [["-static", "-Wl,--eh-frame-hdr"], []])
def test_musl_without_unwind_tables_is_pointed_out(flags: list[str]) -> None:
    cc("app", "int main(void) { return 0; }", "-Wl,--build-id", *flags, compiler="musl-gcc")
    assert "no unwind tables" in build("contents: [{program: /init, from: app}]").stderr


def test_names_that_could_be_another_build_s_are_not_used() -> None:
    for name in ("leaf", "twig"):
        cc("app", f"__attribute__((noipa)) int {name}(void) {{ return 1; }}"
                  f"int main(void) {{ return {name}(); }}").rename(name)
    both = "contents: [{program: /a, from: leaf}, {program: /b, from: twig}]"
    assert "one build id" in build(both, status=2).stderr

    static_program("app", "-g", "-Wl,--build-id=none")
    run("objcopy", "--only-keep-debug", "app", "app.dbg")
    run("strip", "app")
    body = "symbols: {guest: names}\ncontents: [{program: /init, from: app%s}]"
    assert "name it with `debug:`" in build(body % "").stderr
    assert ".symtab" not in sections(read("out", "/init"))
    assert "only the layout" in build(body % ", debug: app.dbg").stderr
    assert ".symtab" in sections(read("out", "/init"))


def test_riscv_mapping_symbols_do_not_reach_perf() -> None:
    cc("app", "int main(void) {}", "-static", compiler="riscv64-linux-gnu-gcc")
    build("arch: riscv64\ncontents: [{program: /init, from: app}]")
    before, after = (run("readelf", "-sW", file).stdout
                     for file in (Path("app"), next(Path("out/symbols").rglob("elf"))))
    assert " $x" in before and " $x" not in after and " main\n" in after


def test_an_image_with_perf_can_be_a_layer(demo: Path) -> None:
    build(f"contents: [{{layer: {demo}/initrd.cpio.gz}}, {{program: /more, from: /bin/true}}]")
    assert verify("out", "--with-perf-tools", status=0)["index"]["status"] == "pass"


@pytest.mark.parametrize("stripped", [False, True])
@pytest.mark.parametrize("flags, level, names, dwarf", [
    ([], "", False, False), (["--with-perf-tools"], "", True, False),
    (["--with-debuginfo", "--with-perf-tools"], "", True, True), ([], "full", True, True)])
def test_symbol_levels(stripped: bool, flags: list[str], level: str, names: bool,
                       dwarf: bool) -> None:
    static_program("app", "-g")
    run("objcopy", "--add-section", ".build_info=app.c", "app")
    if stripped:
        run("objcopy", "--only-keep-debug", "app", "app.dbg")
        run("objcopy", "--strip-all", "--keep-section=.build_info", "app")
    build("contents: [{program: /init, from: app}]\n" + (level and f"symbols: {{guest: {level}}}"),
          *flags)
    found = sections(read("out", "/init"))
    assert (".symtab" in found, ".debug_info" in found) == (names, dwarf)
    assert ".eh_frame_hdr" in found and ".build_info" in found
    run(write("runs", read("out", "/init"), 0o755).resolve())


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
@pytest.mark.parametrize("kind", ["-pie", "-no-pie", "-static"])
@pytest.mark.parametrize("split", ["--strip-all", "--strip-debug", "eu-strip"])
def test_any_ordinary_pair_joins(linker: str, kind: str, split: str) -> None:
    cc("app", '#include <pwd.h>\nint main(int n, char** v) { return n > 1 && getpwnam(v[1]); }',
       "-g", f"-fuse-ld={linker}", kind)
    address = [line for line in run("nm", "app").stdout.splitlines() if line.endswith(" main")]
    if split == "eu-strip":
        run("eu-strip", "-f", "app.dbg", "app")
    else:
        run("objcopy", "--only-keep-debug", "app", "app.dbg")
        run("objcopy", split, "app")
    build("contents: [{program: /init, from: app}]\nsymbols: {guest: full}")
    joined = write("joined", read("out", "/init"), 0o755)
    run(joined.resolve())
    assert address[0] in run("nm", joined).stdout
    assert "app.c:2" in run("addr2line", "-e", joined, address[0].split()[0]).stdout


def test_keep_and_trailers_leave_bytes_untouched() -> None:
    app = static_program("app", "-g").read_bytes()
    build("contents: [{program: /init, from: app}]\nsymbols: {guest: keep}")
    assert read("out", "/init") == app
    write("app", app + b"payload")
    build("contents: [{program: /init, from: app}]")
    assert read("out", "/init") == app + b"payload"


def test_symbols_of_another_build_are_refused(plain: Path) -> None:
    static_program("app", "-g")
    static_program("other", "-g", status=1)
    assert "build id" in build("contents: [{program: /a, from: app, debug: other}]",
                               status=2).stderr
    for name, status in (("one", 1), ("two", 2)):
        static_program(name, "-Wl,--build-id=0x12345678", status=status)
    assert "one build id" in build("contents: [{program: /a, from: one}, {program: /b, from: two}]",
                                   status=2).stderr

    names = next((plain / "symbols").rglob("kallsyms")).read_text()
    body = EMPTY + f"kernel: {{image: {plain}/kernel, debug: map}}"
    write("map", names)
    build(body)
    write("map", re.sub(r"^\w+ T vfs_read$", "ffffffff81000010 T vfs_read", names, flags=re.M))
    assert "vfs_read" in build(body, status=2).stderr
    write("map", names[:len(names) // 10])
    assert "not of this kernel" in build(body, status=2).stderr
    write("map", re.sub(r"^\w+", "0" * 16, names, flags=re.M))
    assert "no usable names" in build(body).stderr
    assert next(Path("out/symbols").rglob("kallsyms")).read_text() == names


def test_a_source_that_is_no_kernel_says_so() -> None:
    write("tree/README", "")
    assert "tools/perf" in pack("tools", "build", "perf", "--from", "tree", status=2).stderr


@pytest.mark.slow
def test_debug_package_gives_the_kernel_s_dwarf() -> None:
    build("extends: [demo]\nkernel: {debug: apt:linux-image-cloud-amd64-dbg}", "--with-perf-tools",
          "--with-debuginfo")
    vmlinux = Path("out/symbols/buildid") / record()["kernel"]["build_id"] / "debuginfo"
    assert ".debug_info" in run("readelf", "-SW", vmlinux).stdout
    verify("out", "--boot", status=0)

    # OpenHCL's packages have the same, split in two.
    run("objcopy", "--only-keep-debug", vmlinux, write("package/vmlinux.dbg", ""))
    run("objcopy", "--strip-all", vmlinux, "package/vmlinux")
    build(EMPTY + "kernel: {from: package}", "--with-debuginfo", out="split")
    joined = Path("split/symbols/buildid") / vmlinux.parent.name
    assert "read_write.c" in run("gdb", "-batch", "-ex", "info line vfs_read",
                                 joined / "executable").stdout


@pytest.mark.slow
@pytest.mark.parametrize("arch", ["aarch64", "riscv64"])
def test_other_architectures_boot_and_profile(arch: str) -> None:
    errors = pack("build", f"demo-{arch}", "--with-perf-tools", "-o", "out").stderr
    assert ("no `trace`" in errors) == (arch == "riscv64")
    assert verify("out", "--boot", status=0)["boot-stacks"]["status"] == "pass"
