"""The build directory: the same bytes every time, and whole or not at all."""

import hashlib
import json
import os
import random
import shutil
import struct
import subprocess
import tarfile
import time
from pathlib import Path
from typing import Any, Optional

import pytest
from igvm_writer import Guest, igvm
from support import (PACK, build, cc, listing, manifest, pack, read, record, run, sections,
                     snapshot, static_program, write)


def project(folder: str) -> Path:
    for number in range(8):
        write(f"{folder}/data/{number}", random.Random(number).randbytes(200000) * 3)
    return manifest("contents: [{overlay: ../data}, {program: /init, from: ../app}]",
                    f"{folder}/conf/m.yaml")


@pytest.mark.parametrize("codec", ["gzip", "zstd", "xz:1", "lz4", "none"])
def test_same_inputs_give_the_same_bytes(codec: str, unprivileged: dict[str, Any]) -> None:
    first, second = project("one"), project("else/where")
    shutil.copy(cc("one/app", "int main(void) { return 0; }", "-g"), "else/where/app")
    os.utime("else/where/data/1", (1, 1))
    os.chmod("else/where/data/2", 0o664)
    pack("build", first.resolve(), "-o", "a", "-j", "1", "--compression", codec)
    run("../../pack", "build", second.relative_to("else/where"), "-o", "../../b", "-j", "5",
        "--compression", codec, cwd="else/where", umask=0o077, **unprivileged)
    a, b = snapshot("a"), snapshot("b")
    # igvmfilegen wants absolute paths.
    assert a.pop("igvm/resources.json") != b.pop("igvm/resources.json")
    assert a == b


def test_apt_and_perf_tools_need_no_root_or_home(perf: Path, unprivileged: dict[str, Any]) -> None:
    shutil.copy(perf, "perf")
    flags = ["build", "base", "--with-perf-tools", "--tool", "perf=perf", "-o"]
    run("./pack", *flags, "a", **unprivileged)
    pack(*flags, "b")
    assert Path("a/initrd.cpio.gz").read_bytes() == Path("b/initrd.cpio.gz").read_bytes()


def test_time_stamps() -> None:
    for epoch, year in (("", "1970"), ("1700000000", "2023")):
        build("contents: [{dir: /a}]", env={"SOURCE_DATE_EPOCH": epoch})
        assert year in run("bsdtar", "-tvf", "out/initrd.cpio.gz", env={"TZ": "UTC"}).stdout
        assert f'"created": "{year}' in Path("out/sbom.spdx.json").read_text()
    build("contents: []", env={"SOURCE_DATE_EPOCH": "soon"}, status=2)


def test_the_record_has_every_input_and_origin(plain: Path) -> None:
    write("note", "text")
    build(f"contents:\n  - {{file: /a/b, from: note}}\nkernel: {{image: {plain}/kernel}}")
    hashes = {item["source"]: item["sha256"] for item in record()["inputs"]}
    assert hashes == {name: hashlib.sha256(Path(name).read_bytes()).hexdigest()
                      for name in ("m.yaml", "note", f"{plain}/kernel")}
    assert [(entry["path"], entry["origin"]) for entry in record()["entries"]] == \
        [("/a", "m.yaml:3"), ("/a/b", "m.yaml:3")]
    assert json.loads(Path("out/igvm/resources.json").read_text())["resources"] == {
        "linux_initrd": f"{Path.cwd()}/out/initrd.cpio.gz",
        "linux_kernel": f"{Path.cwd()}/out/kernel"}
    write("out/build.json", json.dumps({**record(), "version": 2}))
    assert "newer pack" in pack("verify", "out", status=2).stderr


def start_build(text: str) -> subprocess.Popen[str]:
    file = manifest(f"contents: [{{overlay: big}}, {{file: /v, text: {text}}}]", f"{text}.yaml")
    return subprocess.Popen([str(PACK), "build", str(file), "-o", "out", "--no-cache"],
                            text=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)


def make_big() -> None:
    for number in range(12):
        write(f"big/{number}", random.Random(number).randbytes(1 << 19).hex())


def test_a_killed_build_leaves_whole_outputs() -> None:
    make_big()
    wholes = []
    for text in ("new", "old"):
        started = time.monotonic()
        assert start_build(text).wait() == 0
        duration = time.monotonic() - started
        wholes.append(snapshot("out"))
    killed = 0
    for step in range(15):
        process = start_build("new")
        time.sleep(duration * step / 14)
        process.kill()
        killed += process.wait() == -9
        found = {name: data for name, data in snapshot("out").items() if name != ".pack-journal"}
        assert found in wholes or "build.json" not in found
    assert killed > 0
    assert start_build("new").wait() == 0
    assert sorted(os.listdir()) == ["big", "new.yaml", "old.yaml", "out"]


def test_a_failed_check_or_write_leaves_the_outputs() -> None:
    make_big()
    build("contents: [{dir: /old}]")
    before = snapshot("out")
    assert "limits.image" in build("contents: [{overlay: big}]\nlimits: {image: 1MiB}",
                                   status=1).stderr
    assert "cannot write" in run("prlimit", "--fsize=100000", PACK, "build", "m.yaml", "-o", "out",
                                 status=2).stderr
    assert snapshot("out") == before


@pytest.mark.parametrize("out", ["out", "."])
def test_what_pack_did_not_write_stays(out: str, plain: Path) -> None:
    build("contents: []", out=out)
    for name in ("notes", "igvm/made.igvm", "symbols/mine/file"):
        write(f"{out}/{name}", name)
    build("contents: [{dir: /new}]", "--compression", "zstd", out=out)
    assert "/new" in listing(out) and not Path(out, "initrd.cpio.gz").exists()
    for name in ("notes", "igvm/made.igvm", "symbols/mine/file"):
        assert Path(out, name).read_text() == name
    write(f"{out}/kernel", "precious")
    assert "not written by pack" in build(f"contents: []\nkernel: {{image: {plain}/kernel}}",
                                          out=out, status=2).stderr
    assert Path(out, "kernel").read_text() == "precious"


@pytest.mark.parametrize("indent", [None, 2, 4])
def test_a_record_that_was_reformatted_still_says_what_is_ours(indent: Optional[int]) -> None:
    static_program("app", "-Wl,--build-id=none")
    build(r'''contents: [{program: '/a "quoted\ name', from: app}]''')
    assert Path('out/symbols/symfs/a "quoted\\ name').exists()
    write("out/build.json", json.dumps(record(), indent=indent) + "\n")
    build("contents: []")
    build("contents: []", out="fresh")
    assert snapshot("out/symbols") == snapshot("fresh/symbols")


def test_outputs_do_not_become_inputs() -> None:
    for _ in range(2):
        build("extends: [base]\ncontents: [{tree: /src, from: .}]", out="out/deep")
    assert [path for path in listing("out/deep") if path.startswith("/src/")] == ["/src/m.yaml"]


def test_no_output_replaces_an_input() -> None:
    write("note", "text")
    body = "contents: [{file: /note, from: note}, {file: /initrd.cpio.gz, text: inner}]"
    build(body)
    os.symlink("note", "link")
    write("config", "CONFIG_SMP=y\n")
    manifest("contents: [{layer: out/initrd.cpio.gz}, {dir: /more}]", "layered.yaml")
    before = snapshot(".")
    for command in ("build m.yaml -o out --depfile note", "build m.yaml -o out --depfile link",
                    "build m.yaml -o out --depfile m.yaml", "build layered.yaml -o out",
                    "build layered.yaml -o out --compression xz",
                    "verify out --junit out/initrd.cpio.gz", "verify out --junit out/build.json",
                    "report perf.data --kallsyms note -o ./note", "extract out out",
                    "kconfig fragment config --arch x86_64 --require kernel-stacks -o config"):
        assert "is an input of this command" in pack(*command.split(), status=2).stderr, command
        assert snapshot(".") == before, command


def test_a_named_file_replaces_only_its_own_kind() -> None:
    build("contents: []")
    write("config", "CONFIG_SMP=y\n")
    write("image", igvm(Guest("none", Path("out/initrd.cpio.gz").read_bytes())))
    for command in ("build m.yaml -o out --depfile", "verify out --junit",
                    "igvm extract image --initrd",
                    "kconfig fragment config --arch x86_64 --require kernel-stacks -o"):
        notes = write("notes", "todo: all\n")
        assert "would replace it" in pack(*command.split(), notes, status=2).stderr, command
        assert notes.read_text() == "todo: all\n"
        write(notes, "")
        for _ in range(2):
            assert pack(*command.split(), notes, status=None).returncode < 2, command
            assert notes.read_bytes()


def test_an_input_may_come_out_as_it_went_in(plain: Path) -> None:
    build(f"contents: []\nkernel: {{image: {plain}/kernel}}")
    build("contents: []\nkernel: {image: out/kernel}")
    assert Path("out/kernel").read_bytes() == (plain / "kernel").read_bytes()


def test_a_file_behind_a_symlink_is_replaced_whole_or_not_at_all() -> None:
    build("contents: []")
    os.symlink(write("real.xml", "<testsuites/>"), "link.xml")
    command = (PACK, "verify", "out", "--junit", "link.xml")
    assert "cannot write" in run("prlimit", "--fsize=100", *command, status=2).stderr
    assert Path("real.xml").read_text() == "<testsuites/>"
    run(*command, status=None)
    assert Path("link.xml").is_symlink() and "<testsuites>" in Path("real.xml").read_text()


def test_each_path_of_one_host_file_gets_its_own_treatment() -> None:
    whole = static_program("app", "-g").read_bytes()
    for firmware in ("/lib/firmware/app", "/usr/lib/firmware/app"):
        build(f"contents: [{{program: /usr/bin/app, from: app}}, {{file: {firmware}, from: app}}]")
        assert ".debug_info" not in sections(read("out", "/usr/bin/app"))
        assert read("out", firmware) == whole


def test_hard_links_are_stripped_together_or_not_at_all() -> None:
    whole = static_program("root/bin/a", "-g").read_bytes()
    os.link("root/bin/a", "root/bin/b")
    build("contents: [{overlay: root}]")
    assert read("out", "/bin/a") == read("out", "/bin/b") != whole
    os.makedirs("root/lib/firmware")
    os.link("root/bin/a", "root/lib/firmware/c")
    build("contents: [{overlay: root}]")
    assert read("out", "/bin/a") == read("out", "/lib/firmware/c") == whole


def attributes_in(tarball: str) -> dict[str, dict[str, str]]:
    with tarfile.open(tarball) as archive:
        return {member.name: {key.removeprefix("SCHILY.xattr."): value
                              for key, value in member.pax_headers.items() if "xattr" in key}
                for member in archive}


def test_extended_attributes_go_from_a_tarball_into_a_tarball() -> None:
    capability = "\1\0\0\2\0 " + "\0" * 14
    with tarfile.open("in.tar", "w", format=tarfile.PAX_FORMAT) as archive:
        for name in ("bin/pïng", "bin/replaced"):
            member = tarfile.TarInfo(name)
            member.pax_headers = {"SCHILY.xattr.security.capability": capability}
            archive.addfile(member)
    body = "contents: [{overlay: in.tar}, {file: /bin/replaced, text: new}, {symlink: /bin, to: u}]"
    build(body, "--format", "tar")
    assert attributes_in("out/rootfs.tar.gz") == {
        "bin": {}, "u": {}, "u/pïng": {"security.capability": capability}, "u/replaced": {}}
    assert "u/replaced" in run("tar", "tf", "out/rootfs.tar.gz").stdout
    # An initrd cannot hold them. Once that is allowed, it is not blamed for it.
    build(body, status=1)
    build(body, "--allow", "attributes")
    pack("verify", "out", "--manifest", "m.yaml", "--allow", "init")


def test_only_a_file_s_own_attributes_come_from_the_host() -> None:
    write("root/file", "text")
    os.setxattr("root/file", "user.mine", b"value")
    build("contents: [{overlay: root}]", "--format", "tar")
    assert attributes_in("out/rootfs.tar.gz") == {"file": {"user.mine": "value"}}
    before = Path("out/rootfs.tar.gz").read_bytes()
    os.setxattr("root/file", "user.xdg.origin.url", b"https://example.org/file")
    # An access list that lets user 7 read, and leaves the mode as it is.
    rules = ((1, 6, -1), (2, 4, 7), (4, 4, -1), (16, 4, -1), (32, 4, -1))
    os.setxattr("root/file", "system.posix_acl_access",
                struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *rule) for rule in rules))
    build("contents: [{overlay: root}]", "--format", "tar")
    assert Path("out/rootfs.tar.gz").read_bytes() == before


def test_root_filesystem_formats(unprivileged: dict[str, Any]) -> None:
    write("list", "file /é/a m.yaml 4750 5 6 /b\nnod /null 0666 0 0 c 1 3\nslink /l é/a 0777 0 0")
    body = "contents: [{rootfs-config: list}]"
    build(body, "--format", "tar", "--compression", "xz")
    with tarfile.open("out/rootfs.tar.xz") as archive:
        assert [(m.name, m.type, m.mode, m.uid, m.linkname) for m in archive] == [
            ("b", tarfile.REGTYPE, 0o4750, 5, ""), ("l", tarfile.SYMTYPE, 0o777, 0, "é/a"),
            ("null", tarfile.CHRTYPE, 0o666, 0, ""), ("é", tarfile.DIRTYPE, 0o755, 0, ""),
            ("é/a", tarfile.LNKTYPE, 0o4750, 5, "b")]
    for _ in range(2):
        result = run("./pack", "build", "m.yaml", "-o", "d", "--format", "dir", **unprivileged)
    assert "/null" in result.stderr and os.path.samefile("d/rootfs/l", "d/rootfs/b")
