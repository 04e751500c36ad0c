"""Whatever goes wrong, a directory with a build.json is one whole build; no foreign file is lost;
the message names the cause; and the next build succeeds."""

import collections
import hashlib
import http.server
import itertools
import os
import random
import re
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path
from typing import Any, Iterator, Optional

import pytest
from support import (PACK, Result, Word, build, cc, leave_to_plain_build, manifest, pack, read, run,
                     write)

Outputs = dict[str, bytes]
FOREIGN = {"notes", "igvm/mine", "symbols/objects/mine"}
CALLS_THAT_WRITE = "mkdir,mkdirat,write,symlink,symlinkat,link,linkat,rename,renameat,renameat2"
CALLS_THAT_CHANGE = CALLS_THAT_WRITE + ",unlink,unlinkat,rmdir"


@pytest.fixture(autouse=True)
def own_folders(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setenv("PACK_CACHE_DIR", str(tmp_path / "cache"))


def outputs(directory: Word = "out") -> Outputs:
    """What a reader finds there, who follows symlinks."""
    found = {}
    for folder, folders, names in os.walk(directory, followlinks=True):
        folders[:] = [name for name in folders if name != ".pack-draft"]
        for path in (Path(folder, name) for name in names):
            if path.exists() and path.name != ".pack-journal":
                found[str(path.relative_to(directory))] = path.read_bytes()
    return found


def assert_no_litter() -> None:
    assert not [*Path().glob("**/*.pack-draft"), *Path().glob("tmp/*"),
                *Path().glob("cache/staging/*"), *Path().glob("**/*.tmp"),
                *Path().glob("out/.pack-journal")]
    assert not [path for path in Path("out").iterdir() if path.is_symlink()]


class Rebuild:
    """A build over an older one, which strace can disturb at any system call."""

    def __init__(self) -> None:
        cc("same", "int main(void) { return 2; }", "-static", "-nostdlib", "-emain")
        for name, status in (("old", 0), ("new", 1)):
            cc(name, f"int main(void) {{ return {status}; }}", "-static", "-nostdlib", "-emain")
            manifest(f"contents: [{{file: /p, from: {name}}}, {{file: /v, text: {name}}},\n"
                     "  {file: /same, from: same}]\nsymbols: {guest: keep}", f"{name}.yaml")
        pack("build", "old.yaml", "-o", "out", "--compression", "zstd")
        for name in FOREIGN:
            write(f"out/{name}", name)
        shutil.copytree("out", "saved", symlinks=True)
        self.old = outputs()
        assert self.run().returncode == 0
        self.new = outputs()
        self.names = sorted(Path("out").rglob("*"))
        pack("build", "new.yaml", "-o", "fresh")
        assert {str(path.relative_to("out")) for path in self.names} == \
            {str(path.relative_to("fresh")) for path in Path("fresh").rglob("*")} | FOREIGN

    def reset(self) -> None:
        for folder in ("out", "cache"):
            shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree("saved", "out", symlinks=True)

    def run(self, *strace: str) -> Result:
        return run(*(["strace", "-o", "trace", *strace] if strace else []),
                   PACK, "build", "new.yaml", "-o", "out", "-j", "1", status=None)

    def disturbed(self, calls: str, fault: str, step: int = 1) -> Iterator[Result]:
        """One build for each of these calls that a build makes, with the fault at that call."""
        self.reset()
        self.run("-e", f"trace={calls}")
        made = re.findall(r"^(\w+)\(", Path("trace").read_text(), re.M)
        assert len(made) > 25
        counts: collections.Counter[str] = collections.Counter()
        for number, call in enumerate(made):
            counts[call] += 1
            if number % step == 0:
                self.reset()
                yield self.run("-e", f"trace={call}",
                               "-e", f"inject={call}:{fault}:when={counts[call]}")

    def which(self) -> str:
        found = outputs()
        if "build.json" not in found:
            assert found.items() <= self.old.items() or found.items() <= self.new.items()
            assert "not a finished build" in pack("verify", "out", status=2).stderr
            return "unfinished"
        assert found in (self.old, self.new), Path("trace").read_text()
        return "old" if found == self.old else "new"

    def assert_recovers(self) -> None:
        assert self.run().returncode == 0 and self.which() == "new"
        assert sorted(Path("out").rglob("*")) == self.names
        # What a killed build was about to cache is swept a day later.
        shutil.rmtree("cache")
        assert_no_litter()


def test_killed_at_every_call_that_changes_a_file() -> None:
    rebuild = Rebuild()
    seen = []
    for result in rebuild.disturbed(CALLS_THAT_CHANGE, "signal=KILL"):
        assert result.returncode == -signal.SIGKILL
        seen.append(rebuild.which())
        rebuild.assert_recovers()
    assert [state for state, _ in itertools.groupby(seen)] == ["old", "unfinished", "new"]


def test_no_space_at_every_call_that_writes() -> None:
    leave_to_plain_build("UBSan probes memory with writes of its own, which would fail too")
    rebuild = Rebuild()
    seen = set()
    for result in rebuild.disturbed(CALLS_THAT_WRITE, "error=ENOSPC"):
        seen.add((result.returncode, rebuild.which()))
        if result.returncode != 0:
            assert re.search(r"error: cannot .*: No space left on device", result.stderr)
        rebuild.assert_recovers()
    assert {(2, "old"), (0, "new")} <= seen <= {(2, "old"), (0, "new"), (2, "new")}


def test_interrupted_at_many_calls() -> None:
    rebuild = Rebuild()
    for result in rebuild.disturbed(CALLS_THAT_CHANGE, "signal=TERM", 3):
        assert result.returncode == -signal.SIGTERM and rebuild.which() in ("old", "new")
        assert_no_litter()


def test_a_disk_that_fails_for_good_between_two_renames() -> None:
    rebuild = Rebuild()
    seen = set()
    for count in range(1, 30):
        rebuild.reset()
        result = rebuild.run("-e", f"inject=?rename,?renameat,renameat2:error=EIO:when={count}+")
        seen.add((result.returncode, rebuild.which()))
        rebuild.assert_recovers()
    assert seen == {(2, "old"), (2, "unfinished"), (0, "new")}


def test_what_a_killed_pack_0_1_left_is_not_removed() -> None:
    build("contents: []")
    write(".out.pack-draft/old/igvm/mine", "precious")
    Path(".out.pack-draft/current").symlink_to("old")
    assert "pack 0.1 was killed" in build("contents: []", status=2).stderr
    assert Path(".out.pack-draft/old/igvm/mine").read_text() == "precious"


def make_big() -> None:
    for number in range(12):
        write(f"big/{number}", random.Random(number).randbytes(1 << 19).hex())
    manifest("contents: [{overlay: big}]", "big.yaml")


def start_slow_build(*flags: str) -> subprocess.Popen[str]:
    """Returns when it has found its inputs and starts to write."""
    process = subprocess.Popen(
        [str(PACK), "build", "big.yaml", "-o", "out", "--compression", "gzip:9", *flags], text=True,
        stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    while not list(Path().glob(".out.pack-draft/new/initrd*")) and process.poll() is None:
        time.sleep(0.002)
    return process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_leaves_nothing(number: int) -> None:
    make_big()
    process = start_slow_build("--no-cache", "-j", "4")
    assert os.listdir("tmp")
    process.send_signal(number)
    assert process.wait() == -number
    assert sorted(os.listdir()) == ["big", "big.yaml", "tmp"] and not os.listdir("tmp")


@pytest.mark.parametrize("shrinks", [False, True])
def test_an_input_that_changes_is_an_error_and_is_not_cached(shrinks: bool) -> None:
    make_big()
    build("contents: [{dir: /old}]")
    before, original = outputs(), Path("big/9").read_bytes()
    process = start_slow_build("-j", "1")
    with open("big/9", "r+b") as file:
        file.write(b"changed")
        if shrinks:
            file.truncate()
    assert "big/9 changed while" in process.communicate()[1]
    assert process.returncode == 2 and outputs() == before
    assert_no_litter()
    assert len(os.listdir("cache/pieces")) == 1
    write("big/9", original)
    pack("build", "big.yaml", "-o", "out")
    assert read("out", "/9") == original


def test_a_new_link_to_an_input_is_no_change() -> None:
    make_big()
    process = start_slow_build("-j", "1")
    os.link("big/9", "link")
    assert process.poll() is None and process.wait() == 0


def on_small_disk(script: str) -> Result:
    """Runs a script that has a filesystem of 3 MiB at disk/, and copies that to after/."""
    Path("disk").mkdir()
    return run("unshare", "--map-root-user", "--mount", "sh", "-ec",
               f"mount -t tmpfs -o size=3m none disk; {script}; cp -a disk after", PACK)


@pytest.mark.parametrize("out", ["disk/out", "disk"])
def test_a_full_disk(out: str) -> None:
    make_big()
    manifest("contents: [{dir: /old}]")
    result = on_small_disk(f"""$0 build m.yaml -o {out}; cp -a disk before
        $0 build big.yaml -o {out} || echo status $?; diff -r disk before
        $0 build m.yaml -o {out} --compression xz""")
    assert f"cannot write {out}/initrd.cpio.gz: No space left" in result.stderr
    assert "status 2" in result.stdout
    pack("verify", out.replace("disk", "after"), "--allow", "init")


def test_a_full_cache_does_not_stop_a_build() -> None:
    make_big()
    result = on_small_disk("PACK_CACHE_DIR=disk $0 build big.yaml -o out")
    assert "pieces are not cached" in result.stderr and "No space left" in result.stderr
    assert {Path(name).parts[0] for name in outputs("after")} <= {"pack-tally"}
    assert read("out", "/9") == Path("big/9").read_bytes()


def test_a_read_only_disk() -> None:
    manifest("contents: [{dir: /old}]")
    result = on_small_disk("""$0 build m.yaml -o disk/out; cp -a disk before
        mount -o remount,ro disk; $0 build m.yaml -o disk/out --compression xz || echo status $?
        diff -r disk before""")
    assert "disk/out: Read-only file system" in result.stderr and "status 2" in result.stdout


def test_a_read_only_output_or_parent(unprivileged: dict[str, Any]) -> None:
    def attempt(name: str, status: int) -> Result:
        manifest(f"contents: [{{file: /v, text: {name}}}]")
        return run("./pack", "build", "m.yaml", "-o", "parent/out", status=status, **unprivileged)

    attempt("old", 0)
    before = outputs("parent")
    os.chmod("parent/out", 0o555)
    assert "parent/out: Permission denied" in attempt("new", 2).stderr
    assert outputs("parent") == before
    os.chmod("parent/out", 0o755)
    os.chmod("parent", 0o555)
    attempt("new", 0)
    assert read("parent/out", "/v") == b"new" and not Path("parent/out/.pack-draft").exists()
    os.chmod("parent", 0o755)


def test_a_download_that_is_cut_short() -> None:
    body = random.Random(0).randbytes(300000)
    # The length that each answer promises, and what it sends.
    answers: list[tuple[Optional[int], int]] = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            promised, sent = answers.pop(0)
            self.send_response(200)
            if promised:
                self.send_header("Content-Length", str(promised))
            self.end_headers()
            self.wfile.write(body[:sent])

    build("contents: [{dir: /old}]")
    before = outputs()
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        text = (f"contents: [{{file: /f, from: 'http://127.0.0.1:{server.server_port}/f', "
                f"sha256: '{hashlib.sha256(body).hexdigest()}'}}]")
        answers[:] = [(len(body), 1000)] * 4
        assert re.search("cannot download .*/f: .*299000 bytes", build(text, status=2).stderr)
        answers[:] = [(None, 1000)]
        assert "wrong SHA-256" in build(text, status=2).stderr
        assert outputs() == before and not list(Path().glob("cache/sha256/*"))
        answers[:] = [(len(body), 1000), (len(body), len(body))]
        build(text)
        write(next(Path().glob("cache/sha256/*")), body[:1000])
        assert "not in the cache" in build(text, "--offline", status=2).stderr
        answers[:] = [(len(body), len(body))]
        build(text)
        server.shutdown()
    assert read("out", "/f") == body and not answers


def test_closed_pipes() -> None:
    make_big()
    manifest("contents: [{overlay: big}, {remove: /warns}]")
    gone, pipe = os.pipe()
    os.close(gone)
    command = [str(PACK), "build", "m.yaml", "-o", "out"]
    assert subprocess.run(command, stderr=pipe).returncode == 0
    whole = outputs()
    result = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 2 and "standard output: Broken pipe" in result.stderr
    run("sh", "-c", '"$@" --compression gzip >&- 2>&-', "sh", *command, status=2)
    assert outputs() == whole
    # Like any filter, a command that only prints ends quietly.
    result = subprocess.run([str(PACK), "cat", "out", "/9"], stdout=pipe, stderr=subprocess.PIPE,
                            text=True)
    assert (result.returncode, result.stderr) == (-signal.SIGPIPE, "")
    os.close(pipe)
    assert_no_litter()


def test_many_builds_into_one_directory_leave_one_of_them(init: bytes) -> None:
    make_big()
    wholes = []
    for number in range(4):
        write(f"{number}/program", init + bytes(number))
        manifest("contents: [{overlay: ../big}, {file: /p, from: program}]\n"
                 "symbols: {guest: keep}\ncompression: gzip:1", f"{number}/m.yaml")
        pack("build", f"{number}/m.yaml", "-o", "out")
        wholes.append(outputs())
    for _ in range(2):
        shutil.rmtree("cache")
        processes = [subprocess.Popen([str(PACK), "build", f"{number}/m.yaml", "-o", "out"])
                     for number in range(4)]
        assert [process.wait() for process in processes] == [0] * 4 and outputs() in wholes
        assert_no_litter()
        shutil.rmtree("out")
