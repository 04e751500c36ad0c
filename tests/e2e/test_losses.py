"""No command loses a file, or changes what a user did not ask it to."""

import gzip
import os
import shutil
import struct
from pathlib import Path
from typing import Any

import pytest
from support import (build, cc, leave_to_plain_build, listing, pack, read, run, run_in_guest,
                     verify, write)
from workloads import CHAIN, count, folded


def test_stripping_keeps_a_payload_that_was_added_after_linking() -> None:
    program = bytearray(cc("app", "int main(void) { return *(char*)0x800000; }", "-g",
                           "-no-pie").read_bytes())
    table, _, _, _, _, segments = struct.unpack_from("<QQIHHH", program, 32)
    heads = [bytes(program[table + 56 * i:][:56]) for i in range(segments)]
    # The last header makes room for one more segment, which has no section.
    program += bytes(-len(program) % 4096)
    last = max(i for i, head in enumerate(heads) if head[:4] == b"\1\0\0\0")
    heads.insert(last + 1, struct.pack("<II6Q", 1, 4, len(program), 0x800000, 0x800000, 1, 1, 4096))
    program[table:table + 56 * segments] = b"".join(heads[:-1])
    run(write("app", bytes(program) + b"\x2a", 0o755).resolve(), status=42)
    assert "ships as it is" in build("contents: [{program: /init, from: app}]").stderr
    run(write("shipped", read("out", "/init"), 0o755).resolve(), status=42)


def test_a_recording_keeps_its_names_after_a_rebuild(monkeypatch: pytest.MonkeyPatch) -> None:
    def make(source: str) -> None:
        cc("app", source)
        build("extends: [demo]\ncontents: [{program: /usr/bin/app, from: app}]",
              "--with-perf-tools")

    make(CHAIN)
    pack("profile", "out", "-o", "before", "--", "app", "0.5")
    expected = folded("before/perf.data", "--symbols", "out", "--no-host")
    assert count(expected, lambda stack: "middle" in stack and "do_syscall_64" in stack)
    make(CHAIN.replace("middle", "centre").replace("9000", "9001"))
    for ending in ["", ".kallsyms"]:
        shutil.copy(f"before/perf.data{ending}", f"alone{ending}")
    assert folded("alone", "--symbols", "out", "--no-host") == expected
    monkeypatch.setenv("PACK_CACHE_DIR", os.path.abspath("empty"))
    assert folded("before/perf.data", "--no-host") == expected
    assert folded("alone", "--symbols", "out", "--no-host") != expected

    for name in ["a.txt", "a.folded", "a.svg", "a.html", "a.pb.gz"]:
        for _ in range(2):
            pack("report", "before/perf.data", "-o", name)
        assert "is no report" in pack("report", "alone", "-o", write(name, "My notes; part 1.\n"),
                                      status=2).stderr
    of_go = write("go.pb.gz", gzip.compress(b"\x0a\x04\x08\x01\x10\x02\x32\x07samples"))
    pack("report", "alone", "-o", of_go, status=2)
    for name in ["perf.data", "flamegraph.html"]:
        write(f"{name}.d/{name}", "mine")
        assert "would replace it" in pack("profile", "out", "-o", f"{name}.d", "--", "app",
                                          status=2).stderr


def test_extract_leaves_a_folder_that_is_in_use_as_it_is() -> None:
    build("contents: [{file: /notes, text: image}, {dir: /tmp, mode: '1777'}, {file: /z, text: z}]")
    write("work/notes", "mine")
    Path("work/tmp").mkdir(0o700)
    assert "work/notes" in pack("extract", "out", "work", status=2).stderr
    assert Path("work/notes").read_text() == "mine" and not Path("work/z").exists()
    pack("extract", "out", "work", "--replace")
    pack("extract", "out", "work")
    assert Path("work/notes").read_text() == "image"
    assert Path("work/tmp").stat().st_mode & 0o7777 == 0o700
    Path("work/notes").chmod(0o600)
    assert "work/notes" in pack("extract", "out", "work", status=2).stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_file_that_is_setuid_to_another_user_stays_theirs() -> None:
    os.chown(write("tree/helper", "x"), 1, 42)
    os.chown(write("tree/plain", "x"), 1, 42)
    Path("tree/helper").chmod(0o6755)
    build("contents: [{overlay: tree}]")
    assert [(listing("out")[path]["uid"], listing("out")[path]["gid"])
            for path in ["/helper", "/plain"]] == [(1, 42), (0, 0)]


def test_a_file_that_is_setuid_to_the_builder_is_not_root_s(unprivileged: dict[str, Any]) -> None:
    run("sh", "-c", "mkdir tree; echo > tree/helper; chmod 6755 tree/helper", **unprivileged)
    write("m.yaml", "version: 1\ncontents: [{overlay: tree}]")
    assert "setgid to you" in run("./pack", "build", "m.yaml", "-o", "out", **unprivileged).stderr
    assert listing("out")["/helper"]["mode"] == "0755"


def test_the_recorder_puts_kptr_restrict_back(demo: Path) -> None:
    run_in_guest(demo, "f=/proc/sys/kernel/kptr_restrict; echo 2 > $f; pack-record -o a true; "
                       "cat $f > after; pack-record -e no-such-event true; cat $f >> after")
    assert Path("guest/after").read_text() == "2\n2\n"
    assert Path("guest/a.kallsyms").read_text().count("ffffffff") > 10000


def test_a_build_can_run_the_gate(perf: Path) -> None:
    build("extends: [base]\ncontents: []", "--without-perf-tools")
    assert "shells that ship: /" in verify("out", "--without-perf-tools")["no-profiler"]["message"]
    write("tree/opt/helper", perf.read_bytes())
    run("/sbin/mkfs.ext4", "-q", "-d", "tree", "inner.img", "32M")
    body = "extends: [base]\ncontents: [{file: /opt/inner.img, from: inner.img}]\n"
    assert "/opt/inner.img" in build(body, "--without-perf-tools", status=1, out="new").stderr
    assert not Path("new").exists()
    build(body + "checks: {allow: ['no-profiler:/opt/*.img']}", "--without-perf-tools")
    verify("out/initrd.cpio.gz", "--without-perf-tools", status=1)
    verify("out/initrd.cpio.gz", "--without-perf-tools", "--allow", "no-profiler:*.img", status=0)


def test_more_files_than_a_process_may_map() -> None:
    leave_to_plain_build("a sanitizer has mappings of its own")
    for number in range(66_000):
        with open(write(f"tree/{number // 1000}/{number}", str(number)), "r+b") as file:
            file.truncate(16384)
    build("contents: [{overlay: tree}]", "--no-cache", "--compression", "lz4:1")
    assert read("out", "/65/65999") == b"65999".ljust(16384, b"\0")
