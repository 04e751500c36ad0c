"""The catalogue's tools: what they bring, and that they do their work in a real guest."""

import json
import shutil
from pathlib import Path
from typing import Any

import pytest
from support import SUITE, build, cc, listing, pack, read, run, run_in_guest, verify, write

CATALOGUE = ["perf", "trace", "trace-cmd", "strace", "bpftrace", "gdbserver", "busybox"]
KERNEL = "kernel: {from: 'apt:linux-image-cloud-amd64'}\n"


def catalogue() -> dict[str, Any]:
    tools = json.loads(pack("tools", "list", "--json").stdout)["tools"]
    return {tool["name"]: tool for tool in tools}


def try_tools(status: int = 0, *flags: str) -> dict[str, str]:
    """An image with no perf fails `boot-stacks`, so this looks at the one check."""
    checks = verify("out", "--boot", *flags)
    assert checks["boot"]["status"] == "pass", checks["boot"]
    assert (checks["boot-tools"]["status"] == "fail") == bool(status), checks["boot-tools"]
    return checks["boot-tools"]


def test_the_list_has_sources_and_needs() -> None:
    tools = catalogue()
    assert list(tools) == CATALOGUE
    assert (tools["trace-cmd"]["source"], tools["trace-cmd"]["needs"]) == \
        ("apt:trace-cmd", ["tracepoints"])
    row = next(line for line in pack("tools", "list").stdout.splitlines() if "apt:strace" in line)
    assert row.startswith("strace") and "MiB" in row


@pytest.mark.skipif(SUITE != "bookworm", reason="the list gives the sizes on Debian 12")
@pytest.mark.parametrize("name", [
    pytest.param(name, marks=[pytest.mark.slow] * (name == "bpftrace")) for name in CATALOGUE])
def test_the_listed_size_is_what_the_tool_adds(name: str) -> None:
    build("contents: []", "--tool", name, "--compression", "none")
    added = sum(entry["size"] for entry in listing("out").values() if entry["type"] == "file")
    assert catalogue()[name]["size"] == pytest.approx(added, rel=0.1)


def test_every_tool_of_the_demo_does_its_work() -> None:
    errors = pack("build", "demo", "--with-perf-tools", "--tool", "gdbserver", "-o", "out").stderr
    assert "libraries of its own" not in errors and "warning" not in errors
    assert try_tools() == {"id": "boot-tools", "status": "pass", "verdict": "yes", "message": (
        "trace saw a system call; trace-cmd recorded an event; strace saw a system call; "
        "gdbserver ran a program to its end; busybox ran a shell command")}


@pytest.mark.slow
def test_tools_that_only_start_or_hang_fail() -> None:
    for name, body in (("idle", "return 0;"), ("hangs", "for (;;) pause();"),
                       ("fails", 'puts("no luck"); return 3;')):
        cc(name, f"#include <stdio.h>\n#include <unistd.h>\nint main(void) {{ {body} }}", "-static")
    build(KERNEL + "contents: [{program: /usr/bin/trace, from: fails}]\n"
          "tools: {strace: idle, trace-cmd: fails, gdbserver: hangs, busybox: auto}")
    message = try_tools(1, "--timeout", "60")["message"]
    assert "/usr/bin/strace ran, but never saw a system call" in message
    assert "/usr/bin/trace-cmd ended with status 3" in message and "no luck" in message
    assert "/usr/bin/gdbserver did not finish in time" in message
    assert "busybox" not in message and "/usr/bin/trace " not in message


@pytest.mark.slow
def test_glibc_tools_work_in_a_musl_image_that_has_libraries_of_the_same_names() -> None:
    cc("root/usr/lib/libzstd.so.1", '#include <stdio.h>\nvoid greet(void) { puts("musl zstd"); }',
       "-shared", "-fPIC", "-Wl,-soname,libzstd.so.1", compiler="musl-gcc")
    cc("root/usr/bin/app", "void greet(void); int main(void) { greet(); }",
       "root/usr/lib/libzstd.so.1", compiler="musl-gcc")
    write("root/usr/lib/ld-musl-x86_64.so.1", Path("/lib/ld-musl-x86_64.so.1").read_bytes(), 0o755)
    body = ("extends: [base]\nkernel: {from: 'apt:linux-image-cloud-amd64',"
            " modules: [virtio_pci, virtio_blk]}\ncontents: [{overlay: root}]")
    build(body, out="before")
    errors = build(body, "--tool", "trace-cmd", "--tool", "strace").stderr
    assert "trace-cmd gets libraries of its own" in errors and "libzstd.so.1 is for musl" in errors
    changes = pack("diff", "before", "out", status=1).stdout
    assert all(line.startswith("added") for line in changes.splitlines() if "/" in line), changes
    assert try_tools()["status"] == "pass"
    run_in_guest(Path("out"), "strace -o traced app > said")
    assert Path("guest/said").read_text() == "musl zstd\n"


@pytest.mark.slow
def test_a_tool_does_not_mix_two_releases_of_glibc() -> None:
    # The image's libc is newer, which suits the tool, but not the libm that the tool brings.
    build("apt: {suite: trixie}\nsysroot: apt:libc6\ncontents: [{program: /a, from: /bin/true}]",
          out="newer")
    errors = build(KERNEL + "contents: [{layer: newer/initrd.cpio.gz}]", "--tool", "gdbserver",
                   "--tool", "strace").stderr
    assert "gdbserver gets libraries of its own" in errors and "another release of glibc" in errors
    assert "strace gets" not in errors
    libc = next(path for path in listing("newer") if path.endswith("/libc.so.6"))
    assert read("out", libc) == read("newer", libc)
    assert try_tools()["status"] == "pass"


def test_a_tool_that_needs_a_newer_library_gets_its_own() -> None:
    for folder, version in (("old", "V1"), ("new", "V2")):
        script = write(f"{folder}.map", f"{version} {{ global: answer; }};")
        cc(f"{folder}/libanswer.so", "int answer(void) { return 42; }", "-shared",
           "-Wl,-soname,libanswer.so", f"-Wl,--version-script={script}")
    # With a RUNPATH, a library does not look where its program does.
    cc("new/libmid.so", "int answer(void); int mid(void) { return answer(); }", "-shared", "-Lnew",
       "-lanswer", "-Wl,-soname,libmid.so,--enable-new-dtags,-rpath,/nowhere")
    cc("tool", "int mid(void); int main(void) { return mid(); }", "-g", "-Lnew", "-lmid",
       "-Wl,-rpath-link,new")
    shutil.copytree("new", "sysroot/usr/lib")
    errors = build("sysroot: [sysroot, /]\ntools: {mine: tool}\n"
                   "contents: [{file: /usr/lib/libanswer.so, from: old/libanswer.so}]").stderr
    assert "needs version V2" in errors
    pack("extract", "out", "root")
    run("unshare", "--map-root-user", "--root=root", "/usr/bin/mine", status=42)


def test_a_tool_that_the_kernel_cannot_support_gets_a_warning(plain: Path) -> None:
    write("config", (plain / "kernel.config").read_text() + "# CONFIG_EVENT_TRACING is not set\n")
    errors = build("contents: []\nkernel: {config: config}", "--tool", "trace-cmd", "--tool",
                   "strace").stderr
    assert "lacks tracepoints, which trace-cmd needs" in errors and "strace needs" not in errors


@pytest.mark.slow
def test_bpftrace_runs_a_probe() -> None:
    build(KERNEL + "contents: []", "--tool", "bpftrace", "--compression", "zstd:1")
    assert try_tools(0, "--timeout", "600")["message"] == "bpftrace ran a probe"


@pytest.mark.slow
def test_the_trial_s_program_outlives_the_start_of_trace_cmd_s_reader() -> None:
    write("script", """ln -s /usr/bin/pack-record /.pack-boot/caller
        for i in $(seq 20); do
            trace-cmd record -e sched:sched_process_exec /.pack-boot/caller
            trace-cmd report >> reports
        done""")
    build("extends: [demo]\ncontents: [{file: /.pack-boot/script, from: script}]",
          "--with-perf-tools")
    run_in_guest(Path("out"), ". /.pack-boot/script")
    assert Path("guest/reports").read_text().count("filename=/.pack-boot/caller") == 20
