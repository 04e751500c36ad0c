"""Every kind of image opens, and what pack writes is what other tools and the kernel read."""

import json
import os
import random
import re
import shutil
import time
from pathlib import Path
from typing import Callable

import pytest
from images import (ACCESS_LIST, IS_ROOT, NET_RAW, TIME, assert_sound_ext4, container_of, disk_of,
                    ext4_of, facts_of, image_in, squashfs_of, tar_of, uki_of, unpack)
from newc import archive, file, program
from support import boot, build, listing, pack, parse_json, read, record, run, verify, write

MAKERS: dict[str, Callable[[Path], Path]] = {
    "directory": lambda tree: tree,
    "tar": lambda tree: tar_of(tree, "a.tar.zst"),
    "ext4": lambda tree: ext4_of(tree, "a", "-b", "4096"),
    "ext2": lambda tree: ext4_of(tree, "a", "-t", "ext2", "-I", "128"),
    "inline": lambda tree: ext4_of(tree, "a", "-O", "inline_data,^metadata_csum"),
    "ext4.xz": lambda tree: Path(run("xz", "-0", ext4_of(tree, "a")).stdout + "a.xz"),
    "gzip": lambda tree: squashfs_of(tree, "a"),
    "xz": lambda tree: squashfs_of(tree, "a", "-comp", "xz", "-Xbcj", "x86", "-b", "1M"),
    "lz4": lambda tree: squashfs_of(tree, "a", "-comp", "lz4", "-always-use-fragments"),
    "zstd": lambda tree: squashfs_of(tree, "a", "-comp", "zstd", "-no-fragments", "-noI"),
    "gpt": lambda tree: disk_of("a", "gpt", write("boot", "x"), ext4_of(tree, "b")),
    "dos": lambda tree: disk_of("a", "dos", squashfs_of(tree, "b")),
    "oci": lambda tree: container_of("a", tree),
}


@pytest.mark.parametrize("kind", MAKERS)
def test_each_kind_gives_the_tree_that_it_was_made_of(kind: str, tree: Path) -> None:
    image = MAKERS[kind](tree)
    pack("inject", image, "--format", "tar", "--compression", "none", "-o", "out")
    found = facts_of(unpack("out/rootfs.tar", "back"))
    expected = facts_of(tree)
    # mke2fs cuts off the hole at the end of a file where it may keep data in the inode.
    for name in expected.keys() - ({"/etc/holes"} if kind == "inline" else set()):
        assert found[name] == expected[name], name
    assert listing(image).keys() - {"/lost+found"} == {
        name.encode(errors="surrogateescape").decode(errors="replace") for name in expected}
    assert read(image, "/etc/far") == (tree / "etc/noise").read_bytes()
    assert read(image, "/etc/holes")[:4 << 20].rstrip(b"\0") == \
        (tree / "etc/holes").read_bytes().rstrip(b"\0")


def test_the_other_commands_and_manifests_take_them_too(tree: Path) -> None:
    ext4, squashfs = ext4_of(tree, "a.ext4"), squashfs_of(tree, "a.squashfs")
    assert pack("diff", squashfs, ext4,
                status=1).stdout.startswith("added    /lost+found  (dir)\n1 diff")
    pack("diff", tree, squashfs)
    pack("extract", squashfs, "extracted")
    assert facts_of("extracted") == facts_of(tree)
    size = parse_json(pack("size", squashfs, "--json").stdout)
    assert size["ram_to_boot"] is None and size["image"] == squashfs.stat().st_size
    assert verify(ext4, status=0)["init"]["message"].startswith("/sbin/init is a static")
    for key in ("overlay", "layer"):
        for image in (ext4, squashfs, f"{container_of(key, tree)}:v1")[key == "layer":]:
            build(f"contents: [{{{key}: '{image}'}}, {{remove: /lost*}}]\nsymbols: {{guest: keep}}",
                  "--format", "tar")
            pack("diff", tree, "out")
    build("contents: [{program: /init, from: a.ext4, path: /sbin/init}]")


def test_an_rpm_with_hard_links(init: bytes) -> None:
    write("init", init)
    write("a.spec", "Name: a\nVersion: 1\nRelease: 1\nSummary: a\nLicense: MIT\n%description\n"
                    f"%install\ninstall -D {Path('init').resolve()} %buildroot/sbin/init\n"
                    "ln %buildroot/sbin/init %buildroot/sbin/again\n"
                    "ln -s init %buildroot/sbin/link\n%files\n/sbin/*\n")
    for payload in ("w3.zstdio", "w9.gzdio", "w0.ufdio"):
        run("rpmbuild", "-bb", "--define", f"_topdir {Path.cwd()}", "--define",
            "__os_install_post %{nil}",
            "--define", f"_binary_payload {payload}", "--define", "_build_id_links none", "a.spec")
        package = next(Path("RPMS").rglob("*.rpm"))
        assert [read(package, f"/sbin/{name}") for name in ("init", "again", "link")] == [init] * 3
        cut = write("cut.rpm", package.read_bytes()[:-50_000])
        assert "cut.rpm" in pack("ls", cut, status=2).stderr


def test_layers_delete_as_in_umoci(tree: Path, perf: Path) -> None:
    run("cp", "-a", tree, "one")
    shutil.copy(perf, "one/usr/bin/tool")
    run("cp", "-a", "one", "two")
    os.remove("two/usr/bin/tool")
    shutil.rmtree("two/many")
    os.remove("two/bin")
    write("two/bin/now-a-directory", "x")
    shutil.rmtree("two/sbin")
    os.symlink("usr/bin", "two/sbin")
    container_of("oci", "one", "two")
    write("opaque/only", "x")
    run("umoci", "insert", "--image", "oci:v1", "--opaque", "opaque", "/etc")
    run("umoci", "unpack", *([] if IS_ROOT else ["--rootless"]), "--image", "oci:v1", "bundle")
    run("skopeo", "copy", "--tmpdir", ".", "oci:oci:v1", "docker-archive:saved.tar:app:v1")
    run("skopeo", "copy", "--tmpdir", ".", "oci:oci:v1", "oci-archive:layout.tar")
    for image in ("oci", "saved.tar", "saved.tar:app:v1", "layout.tar"):
        assert listing(image).keys() == facts_of("bundle/rootfs").keys()
        assert "/usr/bin/tool is perf; it is not in the final tree" in \
            verify(image, "--without-perf-tools", status=1)["no-profiler"]["message"]
    pack("diff", "oci", "bundle/rootfs")
    layer = max(Path("oci/blobs/sha256").iterdir(), key=lambda blob: blob.stat().st_size)
    write(layer, layer.read_bytes()[:-1])
    assert f"{layer.name} has the wrong hash" in pack("ls", "oci", status=2).stderr


def test_the_right_platform_and_tag(perf: Path) -> None:
    for arch in ("arm64", "amd64"):
        container_of("oci",
                     write(f"{arch}/{arch}", perf.read_bytes() if arch == "arm64" else "").parent,
                     arch=arch, tag=arch)
    assert [*listing("oci")] == ["/amd64"] and [*listing("oci:arm64")] == ["/arm64"]
    assert pack("ls", "oci", "--platform", "linux/arm64").stdout == "/arm64\n"
    assert "it has linux/arm64, linux/amd64" in \
        pack("ls", "oci", "--platform", "riscv64", status=2).stderr
    assert "arm64 for linux/arm64: /arm64 is perf" in \
        verify("oci", "--without-perf-tools", status=1)["no-profiler"]["message"]
    build("arch: aarch64\ncontents: [{overlay: oci}]", "--format", "tar")
    assert [*listing("out")] == ["/arm64"]
    container_of("oci", write("other/other", "").parent, tag="other")
    assert "oci:amd64 for linux/amd64, oci:other for" in pack("ls", "oci", status=2).stderr


@pytest.mark.parametrize("kind", ["ext4", "gzip", "gpt", "uki"])
def test_the_gate_looks_inside(kind: str, perf: Path, init: bytes, plain: Path) -> None:
    for name, tool, status in (("clean", init, 0), ("dirty", perf.read_bytes(), 1)):
        os.mkdir(name)
        os.chdir(name)
        # Compressed, so that only a reader finds it.
        run("xz", "-0", write("inner/tool", tool))
        inner = uki_of("a", linux=plain / "kernel", initrd=write(
            "initrd", archive(file("tool.xz", Path("inner/tool.xz").read_bytes())))) \
            if kind == "uki" else MAKERS[kind](Path("inner"))
        outer = write("outer", archive(program("init", init), file("inner", inner.read_bytes())))
        said = verify(outer, "--without-perf-tools", status=status)["no-profiler"]["message"]
        assert ("/inner holds perf" in said) == bool(status)
        os.chdir("..")


def test_what_cannot_be_opened_is_named_with_a_way_in(tree: Path) -> None:
    def refusal(image: str) -> str:
        return pack("ls", image, status=2).stderr

    run("mkfs.erofs", "--quiet", "a.erofs", tree / "usr")
    assert re.search("is an EROFS image.*\n.*fsck.erofs --extract", refusal("a.erofs"))
    assert "partition 1 of erofs.img is an EROFS" in \
        refusal(str(disk_of("erofs.img", "gpt", Path("a.erofs"))))
    ext4 = ext4_of(tree, "a.ext4", "-b", "4096")
    run("veritysetup", "format", ext4, "hashes")
    assert "is a dm-verity hash tree" in refusal("hashes")
    for image in (write("both", ext4.read_bytes() + Path("hashes").read_bytes()),
                  disk_of("disk", "gpt", ext4, Path("hashes"))):
        assert "dm-verity" in pack("ls", image).stderr
        assert "--format ext4" in pack("inject", image, "-o", "out", status=2).stderr
        assert "veritysetup format" in pack("inject", image, "-o", "out", "--format", "ext4").stderr
    two = disk_of("two", "gpt", ext4, squashfs_of(tree, "b"))
    assert "pick one, as in two:1" in refusal(str(two)) and "/lost+found" not in listing("two:2")
    assert "lzo" in refusal(str(squashfs_of(tree, "lzo", "-comp", "lzo")))
    run("debugfs", "-w", "-R", "feature needs_recovery", ext4)
    assert "replay the journal with `e2fsck -p" in refusal("a.ext4")
    run("e2fsck", "-p", ext4)
    pack("ls", ext4)


@pytest.mark.parametrize("kind", ["ext2", "ext4", "gzip", "zstd", "gpt", "dos"])
def test_a_cut_or_damaged_image_gets_an_error(kind: str, tree: Path) -> None:
    whole = MAKERS[kind](tree).read_bytes()
    for size in (2000, len(whole) // 3):
        said = pack("ls", write("cut", whole[:size]), status=2).stderr
        assert said.startswith("error: cut ") and "cut short" in said
    chance = random.Random(2)
    used = [offset for offset in range(0, len(whole), 512) if any(whole[offset:offset + 512])]
    for _ in range(12):
        damaged = bytearray(whole)
        for offset in chance.sample(used[:200] + used[-30:], 12):
            damaged[offset + chance.randrange(256)] ^= 1 << chance.randrange(8)
        result = pack("size", write("damaged", bytes(damaged)), "--json", "--max-unpacked", "50MiB",
                      status=None)
        assert result.returncode in (0, 2) and "unexpected" not in result.stdout


def written(tree: Path, *flags: str, out: str = "out") -> Path:
    build(f"contents: [{{overlay: '{tar_of(tree, 'in.tar')}'}}]\nsymbols: {{guest: keep}}", *flags,
          out=out)
    return image_in(out)


@pytest.mark.parametrize("codec", ["gzip", "zstd:3", "xz", "lz4", "none"])
def test_unsquashfs_reads_ours(codec: str, tree: Path) -> None:
    image = written(tree, "--format", "squashfs", "--compression", codec)
    assert image.name == "rootfs.squashfs" and image.stat().st_size % 4096 == 0
    run("unsquashfs", "-quiet", "-d", "back", image)
    assert facts_of("back") == facts_of(tree)
    verify("out", status=0)
    # The two files of noise are stored once.
    assert codec == "none" or image.stat().st_size < 1_200_000


def test_the_kernel_reads_our_ext4(tree: Path, plain: Path) -> None:
    image = written(tree, "--format", "ext4")
    assert_sound_ext4(image)
    verify("out", status=0)
    fields = dict(line.split(":", 1) for line in run("dumpe2fs", "-h", image).stdout.splitlines()
                  if ":" in line)
    assert 64 << 20 <= int(fields["Free blocks"]) * 4096 <= 80 << 20
    assert not IS_ROOT or NET_RAW.hex(" ") in \
        run("debugfs", "-R", "ea_list /usr/bin/ping", image).stdout
    script = ("mkdir /mnt; mount -t ext4 /dev/vdb /mnt; cd /mnt; rmdir lost+found; "
              "tar cf /dev/vda *; "
              "dd if=/dev/zero of=recording bs=1M count=60 && echo fits-$?; cd /; umount /mnt")
    os.truncate(write("out.tar", ""), 50 << 20)
    console = boot(plain / "kernel", image_in(plain), f'-- "{script}; sync"',
                   [word for disk in ("out.tar", image)
                    for word in ("-drive", f"file={disk},format=raw,if=virtio")])
    assert "fits-0" in console
    assert facts_of(unpack("out.tar", "back"), "attributes", "time") == \
        facts_of(tree, "attributes", "time")
    assert Path("back/etc/noise").stat().st_mtime == (tree / "etc/noise").stat().st_mtime
    assert_sound_ext4(image)


@pytest.mark.parametrize("format", ["ext4", "squashfs"])
def test_the_same_tree_gives_the_same_bytes(format: str, tree: Path) -> None:
    first = written(tree, "--format", format).read_bytes()
    time.sleep(1.1)
    assert written(tree, "--format", format, "-j", "1", out="elsewhere").read_bytes() == first


def test_access_lists_and_fine_times_survive_where_they_can(init: bytes) -> None:
    os.setxattr(write("tree/file", "x", 0o640), "system.posix_acl_access", ACCESS_LIST)
    os.utime("tree/file", ns=(0, (TIME * 3) * 10**9 + 123))
    run("tar", "--acls", "--numeric-owner", "-C", "tree", "-cf", "acls.tar", ".")
    build("contents: [{overlay: acls.tar}]", "--format", "ext4", out="first")
    assert_sound_ext4("first/rootfs.ext4")
    build("contents: [{overlay: first/rootfs.ext4}]", "--format", "tar")
    assert facts_of(unpack(image_in("out"), "back"))["/file"] == facts_of("tree")["/file"]
    assert "SquashFS cannot hold the attribute system.posix_acl_access of /file" in \
        build("contents: [{overlay: acls.tar}]", "--format", "squashfs").stderr


def test_gnu_tar_and_pack_agree_on_the_name_of_an_attribute() -> None:
    os.setxattr(write("tree/file", "x"), "user.a=b%c", b"x")
    pack("diff", tar_of("tree", "a.tar"), "tree")
    build("contents: [{overlay: a.tar}]", "--format", "tar")
    assert os.listxattr(unpack(image_in("out"), "back") / "file") == ["user.a=b%c"]
    assert run("tar", "-tf", image_in("out")).stderr == ""


def test_python_keeps_its_bytecode() -> None:
    os.utime(write("tree/app/module.py", "x = 1"), (TIME, TIME))
    run("/usr/bin/python3", "-m", "compileall", "-q", "tree/app")
    os.utime(write("tree/app/other.py", ""), (TIME, TIME))
    for number, (source, env) in enumerate(((tar_of("tree", "a.tar"), {}), ("tree", {}),
                                            ("a.tar", {"SOURCE_DATE_EPOCH": "5"}))):
        build(f"contents: [{{overlay: {source}}}]", "--format", "tar", env=env)
        back = unpack(image_in("out"), f"back{number}") / "app"
        said = run("/usr/bin/python3", "-B", "-v", "-c", "import module", cwd=back).stderr
        assert re.search(r"module\.cpython\S+ matches ", said)
        assert (back / "other.py").stat().st_mtime == (TIME, 0, 5)[number]


def test_a_uki_supplies_its_kernel_and_command_line(plain: Path, init: bytes) -> None:
    uki = uki_of("a.efi", cmdline=write("cmdline", "quiet rdinit=/start\n"), linux=plain / "kernel",
                 initrd=write("initrd", archive(program("start", init))))
    assert read(uki, "/start") == init
    assert verify(uki, status=0)["init"]["message"].startswith("/start is")
    said = pack("inject", uki, "--kernel-config", plain / "kernel.config", "-o", "out")
    assert "signature cannot survive, so the output is an initrd" in said.stderr
    assert Path("out/kernel").read_bytes() == (plain / "kernel").read_bytes()
    assert Path("out/cmdline").read_text() == "quiet rdinit=/start\n" and record()["init"] == \
        "/start"
    assert verify("out", status=0)["kernel-symbols"]["status"] == "pass"
    assert "cut short" in pack("ls", write("cut", uki.read_bytes()[:1 << 20]), status=2).stderr
    assert json.loads(pack("ls", uki_of("bare", linux=plain / "kernel"), "--json",
                           status=2).stdout)[
        "diagnostics"][0]["cure"].endswith("give this file to --kernel")
