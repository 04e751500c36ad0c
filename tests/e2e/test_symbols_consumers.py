"""Stock perf, gdb and debuginfod clients read a bundle, on this host and through a web server."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Iterator

import pytest
from bundles import gdb, holdings, items, named_from, program, symbols
from support import (PACK, SUITE, Word, build, build_id, cc, perf_stacks, read, record, run,
                     run_in_guest, sections, snapshot, write)

BUSY_IN_BRD = "brd_do_bvec" if SUITE == "bookworm" else "brd_submit_bio"
CLOCK = """\
#include <time.h>
__attribute__((noinline)) void watch_clock(void) { for (time_t end = time(0) + 2; time(0) < end;); }
__attribute__((noinline)) void fall_over(int* nowhere, int answer) { *nowhere = answer; }
int main(int count, char** words) {
  if (count > 1) fall_over((int*)words[count], 40 + count); else watch_clock();
  return 0;
}
"""


@pytest.fixture(scope="module")
def guest(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """One boot: a build in out/, and its recordings, core file and kallsyms in guest/."""
    folder = tmp_path_factory.mktemp("guest")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        cc("clock", CLOCK, "-g")
        # The page cache is dropped at each close, so that every round reaches the driver.
        write("read-disk", "for i in $(seq 40); do dd if=/dev/ram0 of=/dev/null bs=1M; done\n")
        build("extends: [demo]\nkernel: {modules: [brd]}\nsymbols: {guest: none}\ncontents: "
              "[{program: /usr/bin/clock, from: clock}, {file: /read-disk, from: read-disk}]",
              "--with-perf-tools")
        Path("clock").unlink()
        run_in_guest(Path("out"), "pack-record -o vdso clock; ulimit -c unlimited; clock crash; "
                                  "pack-record -o module -g fp -- sh /read-disk")
    return folder


def test_report_script_and_annotate_on_what_was_collected(guest: Path) -> None:
    recordings = [guest / "guest/vdso", guest / "guest/module"]
    symbols("collect", *recordings, "--symbols", guest / "out", "-o", "c.tar.zst")
    names = [item["name"] for item in items("c.tar.zst").values()]
    assert "/usr/bin/clock" in names and "/usr/bin/workload" not in names
    assert [Path(name).name for name in names if name.endswith(".ko")] == ["brd.ko"]
    flags = json.loads(symbols("perf-args", "c.tar.zst", "--json", "-o", "un").stdout)["args"]
    bundle = Path(flags[1])

    stacks = perf_stacks(bundle, recordings[0])
    in_vdso = [stack for stack in stacks if stack and stack[-1][1] == "[vdso]"
               and "__libc_early_init" not in dict(stack)]
    assert len(in_vdso) > 20
    assert {tuple(name for name, _ in stack[-3:]) for stack in in_vdso} <= \
        {("main", "watch_clock", "__vdso_time"), ("main", "watch_clock", "time")}
    in_module = {name for stack in perf_stacks(bundle, recordings[1]) for name, file in stack
                 if "brd" in file}
    assert BUSY_IN_BRD in in_module
    assert in_module <= {line.split()[2] for line in (guest / "guest/module.kallsyms").open()
                         if line.endswith("[brd]\n")}
    assert "watch_clock" in named_from(bundle, recordings[0])
    # Debian 13's perf crashes on this function, also in a recording of its own with no bundle.
    if SUITE == "bookworm":
        annotated = run("perf", *flags, "annotate", "--stdio", "--force", "-l", "-i", recordings[0],
                        "-s", "watch_clock", env={"HOME": "/nonexistent"}).stdout
        assert "<time@plt>" in annotated and "clock.c:2" in annotated


def kernel_frames(folder: Word, recording: Word) -> tuple[str, list[str]]:
    """The name of the file from which perf takes the kernel's names, and those that it prints."""
    shown = run("perf", "--buildid-dir", Path(folder).resolve(), "script", "-v", "-f",
                "--no-inline", "-F", "ip,sym", "-i", recording, env={"HOME": "/nonexistent"})
    rows = [line.split() for line in shown.stdout.splitlines() if line.strip()]
    return (Path(shown.stderr.partition("Using ")[2].partition(" for symbols")[0]).name,
            [row[1] for row in rows if int(row[0], 16) >> 63])


def folder_for_perf(bundle: Word) -> str:
    return symbols("perf-args", bundle, "-o", "files").stdout.split()[1]


def test_perf_needs_no_kallsyms_for_the_kernel(guest: Path) -> None:
    """perf 7 reads none, so this perf must get the same names from the file beside it."""
    recording = guest / "guest/module"
    shutil.copytree(guest / "out/symbols", "old", symlinks=True)
    next(Path("old").glob("[[]kernel.kallsyms]/*/elf")).unlink()
    before = snapshot("old")
    file, names = kernel_frames("old", recording)
    assert file == "kallsyms" and {"vfs_read", BUSY_IN_BRD} < set(names)
    for folder in (str(guest / "out/symbols"), folder_for_perf("old")):
        assert kernel_frames(folder, recording) == ("elf", names)
    assert folder_for_perf(guest / "out") == str(guest / "out/symbols")
    assert snapshot("old") == before


def test_a_kernel_that_is_missing_still_gets_a_file_for_perf(guest: Path) -> None:
    recording, key = guest / "guest/module", record(guest / "out")["kernel"]["build_id"]
    symbols("add", "b", program("app"))
    assert "has no kernel" in symbols("perf-args", "b").stderr
    symbols("collect", recording, "-o", "b", "--strict", status=1)
    symbols("prune", "b")
    symbols("export", "b", "-o", "b.tar.zst")
    assert holdings("b.tar.zst")[key] == "nothing"
    file, names = kernel_frames(folder_for_perf("b.tar.zst"), recording)
    assert (file, set(names)) == ("elf", {"[unknown]"})
    symbols("add", "b", guest / "out/kernel")
    assert "vfs_read" in kernel_frames("b", recording)[1]


def test_gdb_reads_a_core_file_from_the_guest(guest: Path) -> None:
    stripped = write("clock", read(guest / "out", "/usr/bin/clock"))
    assert ".symtab" not in sections(stripped.read_bytes())
    symbols("export", guest / "out", "-o", "b.tar.zst")
    Path("b").mkdir()
    run("tar", "-xf", "b.tar.zst", "-C", "b")
    trace = gdb("b", "-ex", "bt", stripped, guest / "guest/core")
    assert "fall_over (" in trace and "=42)" in trace and "clock.c:5" in trace


def guest_flags(bundle: Path, *argv: Word) -> dict[str, str]:
    flags = symbols("perf-args", bundle, "--guest", "-o", "files", *argv).stdout.split()
    return {flag: Path(file).read_text() for flag, file in zip(flags[::2], flags[1::2])}


def test_guest_flags_take_one_boot_s_addresses(guest: Path) -> None:
    out, kallsyms, modules = (guest / name for name in
                              ("out", "guest/module.kallsyms", "guest/module.modules"))
    booted = kallsyms.read_text()
    wanted = {line for line in booted.splitlines()
              if line.endswith((" vfs_read", " brd_submit_bio\t[brd]"))}
    assert len(wanted) == 2
    for given in ([f"--modules={modules}"], [f"--kernel={record(out)['kernel']['release']}"]):
        files = guest_flags(out, "--kallsyms", kallsyms, *given)
        assert set(files) == {"--guestkallsyms", "--guestmodules"}
        assert wanted < set(files["--guestkallsyms"].splitlines())
        assert "__per_cpu_end" not in files["--guestkallsyms"]
        assert next(line.split()[5] for line in modules.read_text().splitlines()
                    if line.startswith("brd ")) in files["--guestmodules"]
    # The bundle's own copy of a module gives the addresses that the kernel gave it.
    derived = guest_flags(out, "--no-kaslr", "--modules", modules)["--guestkallsyms"]
    in_modules = {line.lower() for line in derived.splitlines() if line.endswith("]")}
    assert len(in_modules) > 50 and in_modules <= set(booted.lower().splitlines())
    assert "ffffffff81000000 T _stext\n" in derived

    write("zeros", "".join(f"{0:016x}{line[16:]}\n" for line in booted.splitlines()))
    write("cut", booted[:len(booted) // 3])
    write("moved", modules.read_text().replace("0xffffffffc", "0xffffffffd"))
    refusals: list[tuple[list[Word], str]] = [
        ([], "has KASLR"), (["--modules", modules], "has KASLR"),
        (["--kallsyms", "zeros"], "all zeros"),
        (["--kallsyms", "cut"], "cut short"),
        (["--kallsyms", kallsyms, "--modules", "moved"], "one boot"),
        (["--kallsyms", kallsyms, "--modules", kallsyms], "kallsyms:1")]
    for argv, cause in refusals:
        assert cause in symbols("perf-args", out, "--guest", *argv, status=2).stderr


def test_a_kernel_without_kaslr_needs_no_boot(guest: Path) -> None:
    config = (guest / "out/kernel.config").read_text()
    write("config", config.replace("CONFIG_RANDOMIZE_BASE=y", "# CONFIG_RANDOMIZE_BASE is not set"))
    build(f"contents: []\nkernel: {{image: {guest}/out/kernel, config: config}}", "--format", "tar")
    assert "ffffffff81000000 T _stext\n" in guest_flags(Path("out"))["--guestkallsyms"]


@pytest.fixture(scope="module")
def tools(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Only the programs are taken: installing their packages would start the servers."""
    folder = tmp_path_factory.mktemp("tools")
    members = {"nginx": ("nginx", "sbin"), "debuginfod": ("debuginfod", "bin"),
               "debuginfod-find": ("debuginfod", "bin")}
    write(folder / "m.yaml", json.dumps({"version": 1, "symbols": {"guest": "keep"}, "contents": [
        {"file": f"/{name}", "from": f"apt:{package}", "path": f"usr/{place}/{name}",
         "mode": "0644"}
        for name, (package, place) in members.items()]}))
    run(PACK, "build", "m.yaml", "-o", "out", "--compression", "none", cwd=folder)
    for name in members:
        write(folder / name, read(folder / "out", f"/{name}"), 0o755)
    return folder


def wait_for(port: int, server: subprocess.Popen[bytes]) -> None:
    while server.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    raise AssertionError(f"{server.args!r} ended with {server.returncode}")


def nginx_command(tools: Path, port: int) -> list[str]:
    """Serves ./fleet with the `server` block of the manual."""
    manual = (Path(__file__).parents[2] / "docs/symbols.md").read_text()
    server = manual.split("```nginx\n")[1].split("```")[0]
    server = server.replace("listen 8002", f"listen 127.0.0.1:{port}")
    assert f"127.0.0.1:{port}" in server
    folders = "".join(f"{kind}_temp_path tmp;" for kind in
                      ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    write("nginx.conf", f"daemon off; master_process off; pid pid; events {{}} http {{ access_log "
                        f"access.log; {folders} {server.replace('/srv/fleet', 'fleet')} }}")
    return [f"{tools}/nginx", "-p", str(Path.cwd()), "-c", "nginx.conf", "-e", "error.log"]


@pytest.fixture
def served(tools: Path) -> Iterator[dict[str, str]]:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    with subprocess.Popen(nginx_command(tools, port)) as nginx:
        try:
            wait_for(port, nginx)
            yield {"DEBUGINFOD_URLS": f"http://127.0.0.1:{port}", "no_proxy": "127.0.0.1",
                   "DEBUGINFOD_CACHE_PATH": str(Path("client").resolve())}
        finally:
            nginx.terminate()


def test_a_web_server_makes_a_bundle_a_debuginfod_server(tools: Path,
                                                         served: dict[str, str]) -> None:
    key = build_id(program("app"))
    symbols("add", "fleet", "app")
    for kind in ("debuginfo", "executable"):
        found = run(tools / "debuginfod-find", kind, key, env=served).stdout.strip()
        assert Path(found).read_bytes() == Path("app").read_bytes()
    run(tools / "debuginfod-find", "debuginfo", "0123456789abcdef", env=served, status=1)
    run("strip", "app")
    assert "app.c" in run("gdb", "-nx", "-batch", "-iex", "set debuginfod enabled on", "-ex",
                          "info line main", "app",
                          env={**served, "DEBUGINFOD_CACHE_PATH": "gdb"}).stdout
    symbols("add", "b", "app", env={**served, "DEBUGINFOD_CACHE_PATH": "pack"})
    assert holdings("b") == {key: "full"}
    assert Path("access.log").read_text().count(f"/buildid/{key}/debuginfo HTTP/1.1\" 200") == 3


IN_NAMESPACE = """
import json, subprocess, sys, time
nginx, tools, keys = json.loads(sys.argv[1])
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
servers = [subprocess.Popen(nginx), subprocess.Popen(
    [tools + "/debuginfod", "-p", "8003", "-d", ":memory:", "-F", "indexed"],
    env={"DEBUGINFOD_URLS": "http://127.0.0.1:8002", "DEBUGINFOD_CACHE_PATH": "upstream"})]
try:
    for key in keys:
        for attempt in range(300):
            if subprocess.run([tools + "/debuginfod-find", "debuginfo", key], env={
                    "DEBUGINFOD_URLS": "http://127.0.0.1:8003",
                    "DEBUGINFOD_CACHE_PATH": f"client{attempt}"}).returncode == 0:
                break
            subprocess.run(["rm", "-rf", "upstream/" + key])
            time.sleep(0.1)
finally:
    for server in servers:
        server.kill()
"""


def test_debian_s_debuginfod_indexes_and_federates_bundles(tools: Path) -> None:
    keys = [build_id(program(name, number)) for number, name in enumerate(["near", "far"])]
    symbols("add", "indexed", "near")
    symbols("add", "fleet", "far")
    # It listens on every interface, so it gets a network that has only loopback.
    result = run("unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"]),
                 sys.executable, "-c", IN_NAMESPACE,
                 json.dumps([nginx_command(tools, 8002), str(tools), keys]))
    found = [Path(line).read_bytes() for line in result.stdout.splitlines()
             if line.endswith("/debuginfo") and " " not in line]
    assert found == [Path(name).read_bytes() for name in ("near", "far")], result.stderr
