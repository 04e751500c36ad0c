"""The main job: a real guest records, and Debian's own perf names the stacks from the bundle."""

import json
import shutil
from pathlib import Path

import newc
import pytest
from support import (ROOT, build, build_id, cc, listing, pack, parse_json, perf_stacks, read,
                     record, run, run_in_guest, sections, verify, write)

GUEST = ROOT / "packager/vm/guest"
WORKLOAD = (GUEST / "demo/workload.c").read_text().replace("../alarm.h", str(GUEST / "alarm.h"))
CHAIN = ["main", "serve", "handle_request"]


def assert_named(bundle: Path, recording: str) -> None:
    stacks = perf_stacks(bundle, recording)
    whole = []
    for stack in stacks:
        names = [name for name, _ in stack]
        below = names[names.index("main"):] if "main" in names else []
        if below[:3] == CHAIN and below[3:4] in (["read_block"], ["checksum_block"]) \
                and "[unknown]" not in below:
            whole.append(below)
    print(f"{recording}: {len(whole)} of {len(stacks)} samples named from main through the leaf")
    assert len(stacks) > 200
    assert len(whole) >= 0.9 * len(stacks), stacks[len(stacks) // 2]
    in_kernel = [names for names in whole if "do_syscall_64" in names]
    assert len(in_kernel) > len(whole) / 2
    assert all("read_block" in names for names in in_kernel)
    assert sum("vfs_read" in names for names in in_kernel) > 0.9 * len(in_kernel)


def test_demo_gives_named_user_and_kernel_stacks(demo: Path) -> None:
    console = run_in_guest(demo, "pack-record workload 3; pack-record -o - -a -d 1 > all; "
                                 "perf record -F 199 --call-graph dwarf -o own workload; "
                                 "ls -a / /root > ls; trace -e openat -o trace workload 1")
    assert "cpu-clock" in console
    assert_named(demo / "symbols", "guest/perf.data")
    assert_named(demo / "symbols", "guest/own")
    assert " T _stext\n" in Path("guest/perf.data.kallsyms").read_text()
    assert "virtio_blk" in Path("guest/perf.data.modules").read_text()
    assert ".debug" not in Path("guest/ls").read_text()
    assert "openat(" in Path("guest/trace").read_text()
    assert len(perf_stacks(demo / "symbols", "guest/all")) > 20


@pytest.mark.slow
def test_the_duration_starts_when_perf_samples() -> None:
    # This perf takes longer to get ready than any of the recordings lasts.
    write("slow-perf", '#!/bin/sh\nsleep 2\nexec /usr/bin/perf.real "$@"\n')
    write("script", """\
        mv /usr/bin/perf /usr/bin/perf.real; cp /slow-perf /usr/bin/perf; chmod +x /usr/bin/perf
        try() { name=$1; shift; pack-record -g fp -o $name "$@"; echo $name $? >> statuses; }
        try all -a -d 1
        try command -d 1 workload 600
        try short -d 600 workload 1
        try missing -d 600 no-such-program
        workload 600 & try process -p $! -d 1; kill $!
        workload 12 & try ended -p $! -d 600
        """)
    build("extends: [demo]\ncontents: [{file: /slow-perf, from: slow-perf}, "
          "{file: /script, from: script}]", "--with-perf-tools")
    console = run_in_guest(Path("out"), "sh /script")
    assert Path("guest/statuses").read_text().splitlines() == \
        ["all 0", "command 0", "short 0", "missing 127", "process 0", "ended 0"]
    assert "cannot run no-such-program" in console
    for name in ("all", "command", "short", "process", "ended"):
        assert len(perf_stacks(Path("out/symbols"), f"guest/{name}")) > 20, name


def test_every_way_of_splitting_a_program_gives_right_names() -> None:
    static = ["-g", "-fno-optimize-sibling-calls", "-static", "-no-pie", "-Wl,--eh-frame-hdr"]
    # Each gets its own build id, so that none can borrow the names of another.
    for number, name in enumerate(["whole", "objcopy", "eu", "dynamic"]):
        cc(name, f"int variant = {number};\n{WORKLOAD}", *(static[:2] if number == 3 else static))
    for name in ("objcopy", "dynamic"):
        run("objcopy", "--only-keep-debug", name, f"{name}.symbols")
        run("objcopy", "--strip-all", name)
    run("objcopy", "--add-gnu-debuglink=dynamic.symbols", "dynamic")
    run("eu-strip", "-f", "eu.debug", "eu")
    build("""
        extends: [demo]
        contents:
          - {program: /usr/bin/whole, from: whole}
          - {program: /usr/bin/objcopy, from: objcopy, debug: objcopy.symbols}
          - {program: /usr/bin/eu, from: eu}
          - {program: /usr/bin/dynamic, from: dynamic}
        symbols: {guest: none}
        """, "--with-perf-tools")
    run_in_guest(Path("out"), "for p in whole objcopy eu dynamic; do pack-record -o $p $p; done; "
                              "pack-record -o - -- sh -c 'exec workload >&2' > piped")
    for name in ("whole", "objcopy", "eu", "dynamic"):
        assert ".symtab" not in sections(read("out", f"/usr/bin/{name}"))
        assert_named(Path("out/symbols"), f"guest/{name}")
    assert_named(Path("out/symbols"), "guest/piped")


def test_verify_boots_the_demo(demo: Path) -> None:
    # QEMU is all that it may need.
    Path("qemu-system-x86_64").symlink_to("/usr/bin/qemu-system-x86_64")
    report = json.loads(pack("verify", demo, "--boot", "--strict", "--json",
                             env={"PACK_ACCEL": "auto", "PATH": str(Path.cwd())}).stdout)
    statuses = {check["id"]: check["status"] for check in report["checks"]}
    assert {name for name, status in statuses.items() if status != "pass"} == \
        {"attributes", "boot-init", "root", "no-profiler", "limits", "igvm"}


def test_verify_fails_without_the_flag(plain: Path) -> None:
    assert verify(plain, status=0)["perf"]["status"] == "skip"
    assert verify(plain, "--with-perf-tools", status=1)["perf"]["status"] == "fail"
    checks = verify(plain, "--boot", status=1)
    assert (checks["boot"]["status"], checks["boot-stacks"]["status"]) == ("pass", "fail")


def test_boot_needs_no_init_shell_recorder_or_bundle(plain: Path, perf: Path) -> None:
    image = write("bare", newc.archive(newc.dirs("usr", "usr/bin"),
                                       newc.program("usr/bin/perf", perf.read_bytes())))
    checks = verify(image, "--boot", "--kernel", plain / "kernel")
    assert checks["boot-stacks"]["status"] == "pass"
    assert checks["init"]["status"] == "fail"


def test_boot_fails_when_the_bundle_lacks_the_probe(demo: Path) -> None:
    shutil.copytree(demo, "out", symlinks=True)
    recorder = build_id(write("recorder", read(demo, "/usr/bin/pack-record")))
    shutil.rmtree(f"out/symbols/objects/{recorder}")
    assert "call chain" in verify("out", "--boot", status=1)["boot-stacks"]["message"]


def test_boot_catches_wrong_kernel_names(demo: Path) -> None:
    shutil.copytree(demo, "out", symlinks=True)
    names = next(Path("out/symbols").rglob("kallsyms"))
    names.write_text(names.read_text().replace(" do_syscall_64\n", " do_something_else\n"))
    check = verify("out", "--boot", status=1)["boot-stacks"]
    assert "do_something_else" in check["message"] and "do_syscall_64" in check["message"]


def test_boot_catches_a_perf_that_only_looks_right(plain: Path) -> None:
    cc("fake", '#include <stdio.h>\nint main(void) { puts("perf record [<options>] [<command>] '
       '[ perf record: Captured and wrote PERF_EXEC_PATH"); return 3; }', "-static")
    image = write("image", newc.archive(newc.dirs("usr", "usr/bin"),
                                        newc.program("usr/bin/perf", Path("fake").read_bytes())))
    check = verify(image, "--boot", "--kernel", plain / "kernel")["boot-stacks"]
    assert check["status"] == "fail" and "status 3" in check["message"]


def test_boot_has_a_time_limit_and_sees_a_broken_archive(plain: Path, init: bytes) -> None:
    assert "within 1 s" in verify(plain, "--boot", "--timeout", "1", status=1)["boot"]["message"]
    image = write("junk", newc.archive(newc.program("init", init)) + b"junk")
    check = verify(image, "--boot", "--kernel", plain / "kernel", status=1)["boot"]
    assert check["status"] == "fail" and "unpacking failed" in check["message"]


@pytest.mark.parametrize("codec", ["gzip", "zstd", "xz", "lz4", "none"])
def test_each_codec_boots_and_can_be_appended_to(codec: str) -> None:
    write("big", bytes(range(256)) * 40000)
    build("extends: [demo]\ncontents: [{file: /big, from: big}]", "--compression", codec)
    image = next(Path("out").glob("initrd.*"))
    assert "usr/bin/workload" in run("bsdtar", "-tf", image).stdout.split()
    write("more", image.read_bytes() + newc.archive(newc.file("appended")))
    checks = verify("more", "--boot", "--without-perf-tools", "--kernel", "out/kernel", status=0)
    assert checks["boot"]["status"] == "pass"
    assert "/appended" in listing("more")


def test_decoded_kernel_names_are_the_running_kernel_s(demo: Path) -> None:
    run_in_guest(demo, "grep -v '\\[' /proc/kallsyms > kallsyms")

    def offsets(path: Path) -> list[tuple[int, str, str]]:
        rows = [line.split() for line in path.read_text().splitlines()]
        start = next(int(address, 16) for address, _, name in rows if name == "_stext")
        return [(int(address, 16) - start, kind, name) for address, kind, name in rows
                if kind != "A"]
    ours = offsets(next((demo / "symbols").rglob("kallsyms")))
    assert len(ours) > 50000
    assert ours == offsets(Path("guest/kallsyms"))


def test_gdb_and_debuginfod_paths_lead_to_the_dwarf(demo: Path) -> None:
    program = write("workload", read(demo, "/usr/bin/workload"))
    assert ".debug_info" not in sections(program.read_bytes())
    assert "workload.c" in run("gdb", "-batch", "-iex", f"set debug-file-directory {demo}/symbols",
                               "-ex", "info line serve", program).stdout
    # Only the client is taken: installing its package would start the server.
    build("contents: [{file: /c, from: 'apt:debuginfod', path: usr/bin/debuginfod-find, mode: 644}]"
          "\nsymbols: {guest: keep}")
    client = write("client", read("out", "/c"), 0o755).resolve()
    env = {"DEBUGINFOD_URLS": f"file://{demo}/symbols", "DEBUGINFOD_CACHE_PATH": f"{Path.cwd()}/c"}
    for kind in ("debuginfo", "executable"):
        found = Path(run(client, kind, build_id(program), env=env).stdout.strip())
        assert ".debug_info" in sections(found.read_bytes())


def test_index_lists_every_elf_file_and_the_kernel(demo: Path) -> None:
    index = parse_json(read(demo, "/usr/share/pack/debuginfo-index.json"))
    pack("extract", demo, "root")
    elves = {f"/{path.relative_to('root')}": build_id(path) for path in Path("root").rglob("*")
             if path.is_file() and not path.is_symlink() and path.read_bytes()[:4] == b"\x7fELF"}
    assert {file["path"]: file["build_id"] for file in index["files"]} == elves
    assert index["kernel"]["build_id"] == record(demo)["kernel"]["build_id"]
    assert index["kernel"]["bundle"] == "names"
