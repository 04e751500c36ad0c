"""`pack inject` on images that other tools made."""

import hashlib
import json
import os
import re
import shutil
import tarfile
from pathlib import Path
from typing import Any, Callable

import pytest
from igvm_writer import Guest, igvm
from images import (NO_DBGSYM, assert_sound_ext4, container_of, debian_root, disk_of, ext4_of,
                    facts_of,
                    image_in, initramfs_of, squashfs_of, tar_of, unpack)
from newc import archive, bootconfig, compressed, dirs, program
from support import (ROOT, SUITE, Word, build, build_id, cc, listing, pack, parse_json, read,
                     record, run, verify, write)
from workloads import count, parse_folded

ADDED = {"/etc/perfconfig", "/usr/bin/perf", "/usr/bin/trace", "/usr/bin/pack-record",
         "/usr/share/pack/debuginfo-index.json"}
KERNEL = ("--kernel", "apt:linux-image-cloud-amd64")


def assert_only_adds(image: Word, *flags: Word, added: set[str] = ADDED) -> Path:
    """Injects into out/, and then into that. Returns the first new image."""
    before = facts_of(image) if Path(image).is_dir() else Path(image).read_bytes()
    pack("inject", image, "-o", "out", *flags)
    assert before == (facts_of(image) if Path(image).is_dir() else Path(image).read_bytes())
    changes = parse_json(pack("diff", image, "out", "--json", status=1).stdout)
    assert changes["removed"] == changes["changed"] == []
    assert {entry["path"] for entry in changes["added"] if entry["type"] != "dir"} == added
    verify("out", "--with-perf-tools", status=0)
    pack("inject", image_in("out"), "-o", "twice", *flags)
    assert image_in("twice").read_bytes() == image_in("out").read_bytes()
    return image_in("out")


def inode_table(image: Word, paths: list[str]) -> list[str]:
    """All four times, the number and the mode of each."""
    write("commands", "".join(f"stat {path}\n" for path in paths))
    return re.findall(r"(?:Inode: .*Mode: +\d+|.*time: .*)",
                      run("debugfs", "-f", "commands", image).stdout)


@pytest.mark.parametrize("flags, size", [
    ((), "16M"), (("-b", "4096"), "200M"), (("-N", "720"), "100M"),
    (("-t", "ext2", "-I", "128"), "8M"), (("-O", "inline_data,bigalloc"), "32M"),
    (("-O", "quota"), "16M")])
def test_ext4_is_added_to_in_place(tree: Path, flags: tuple[str, ...], size: str) -> None:
    image = ext4_of(tree, "a.ext4", "-L", "mine", *flags, size=size)
    # It indexes the large directories.
    run("e2fsck", "-fyD", image, status=None)
    made = assert_only_adds(image)
    assert_sound_ext4(made)
    paths = ["/", "/etc", "/usr/bin", "/usr/bin/ping", "/etc/noise"]
    assert inode_table(made, paths) == inode_table(image, paths)
    header = [dict(line.split(":", 1) for line in run("dumpe2fs", "-h", one).stdout.splitlines()
                   if ":" in line)
              for one in (image, made)]
    for key in ("Filesystem UUID", "Filesystem volume name", "Filesystem features", "Block size"):
        assert header[0][key] == header[1][key]
    assert int(header[1]["Free blocks"]) * int(header[1]["Block size"]) >= 64 << 20
    assert made.stat().st_size < image.stat().st_size + (100 << 20)
    assert size != "200M" or made.stat().st_size == image.stat().st_size
    pack("inject", image, "-o", "again?")
    assert image_in("again?").read_bytes() == made.read_bytes()


def test_resize2fs_is_not_trusted(init: bytes) -> None:
    """In this layout it frees the first block of the journal."""
    write("root/sbin/init", init, 0o755)
    assert_sound_ext4(assert_only_adds(ext4_of("root", "a", "-O", "sparse_super2")))


def test_a_later_run_replaces_only_what_is_packs_own(tree: Path) -> None:
    pack("inject", ext4_of(tree, "a.ext4"), "-o", "first")
    pack("inject", "first", "--tool", "strace", *KERNEL, "-o", "second")
    changes = parse_json(pack("diff", "first", "second", "--json", status=1).stdout)
    assert [entry["path"] for entry in changes["changed"]] == \
        ["/usr/share/pack/debuginfo-index.json"]
    assert_sound_ext4(image_in("second"))
    assert "keeps it" in pack("inject", "second", "--tool", "strace", "-o", "third").stderr
    assert image_in("third").read_bytes() == image_in("second").read_bytes()
    assert sorted(os.listdir("third")) == sorted(os.listdir("second"))
    assert verify("third", status=0)["kernel-symbols"]["status"] == "pass"
    assert "never written to" in pack("inject", "first", "-o", "first", status=2).stderr


@pytest.mark.parametrize("label", ["gpt", "dos"])
def test_a_disk_keeps_its_other_partitions(tree: Path, label: str) -> None:
    ends = [write(name, name.encode() * 100_000) for name in ("before", "after")]
    disk = disk_of("a.img", label, ends[0], ext4_of(tree, "root"), ends[1])
    made = assert_only_adds(disk)
    checked = run("sfdisk", "--verify", made)
    assert "No errors detected" in checked.stdout and not checked.stderr
    old, new = (json.loads(run("sfdisk", "--json", one).stdout)["partitiontable"]
                for one in (disk, made))
    assert made.name == "disk.img" and old["id"] == new["id"]
    parts = [made.read_bytes()[one["start"] * 512:][:one["size"] * 512]
             for one in new["partitions"]]
    assert [parts[0].rstrip(b"\0"), parts[2].rstrip(b"\0")] == [end.read_bytes() for end in ends]
    assert_sound_ext4(write("grown", parts[1]))
    pack("inject", disk, "--format", "ext4", "-o", "bare")
    assert_sound_ext4("bare/rootfs.ext4")


UNPACKED: dict[str, tuple[Callable[[Path], Path], str]] = {
    "squashfs": (lambda tree: squashfs_of(tree, "a", "-comp", "zstd", "-Xcompression-level", "2",
                                          "-b", "64K"),
                 "rootfs.squashfs"),
    "tar": (lambda tree: tar_of(tree, "a.tar"), "rootfs.tar"),
    "tar.zst": (lambda tree: tar_of(tree, "a.tar.zst"), "rootfs.tar.zst"),
    "directory": (lambda tree: tree, "rootfs.tar.gz"),
    "oci": (lambda tree: container_of("a", tree), "rootfs.tar.gz"),
}


@pytest.mark.parametrize("kind", UNPACKED)
def test_all_of_the_original_stays(tree: Path, kind: str) -> None:
    make, name = UNPACKED[kind]
    made = assert_only_adds(make(tree))
    assert made.name == name
    if kind == "squashfs":
        run("unsquashfs", "-quiet", "-d", "back", made)
        assert re.search(r"zstd\s+compression-level 2\s+Block size 65536",
                         run("unsquashfs", "-s", made).stdout)
    else:
        unpack(made, "back")
    found = facts_of("back")
    assert {path: found[path] for path in facts_of(tree)} == facts_of(tree)


@pytest.mark.parametrize("codec", ["none", "gzip", "zstd", "xz", "lz4", "bzip2"])
def test_an_initrd_gets_one_more_segment(codec: str, init: bytes) -> None:
    own = archive(dirs("usr", "usr/bin"), program("init", init))
    start = own if codec == "none" else compressed(codec, own)
    config = bootconfig(b"kernel.quiet\n")
    made = assert_only_adds(write("initrd", start + config)).read_bytes()
    assert made.startswith(start) and made.endswith(config)
    segments = parse_json(pack("ls", "out", "--json").stdout)["segments"]
    assert [one["kind"] for one in segments] == \
        [codec, codec.replace("bzip2", "none"), "bootconfig"]
    cut = write("cut", start[:len(start) // 2])
    assert "would never get to what is added" in pack("inject", cut, status=2).stderr


@pytest.mark.parametrize("tool", ["mkinitramfs", "dracut"])
def test_debians_initrds_then_record(tool: str, plain: Path) -> None:
    made = assert_only_adds(initramfs_of(tool, plain), *KERNEL)
    # It stops at the first trailer, where the kernel goes on. Debian 13's then fails.
    listed = run("lsinitramfs", made, status=0 if SUITE == "bookworm" else 1).stdout
    assert listed == run("lsinitramfs", "image").stdout
    assert verify("out", "--boot", status=0)["boot-stacks"]["status"] == "pass"


def test_an_igvm_file_gives_an_initrd(init: bytes) -> None:
    initrd = compressed("gzip",
                        archive(dirs("lib", "lib/modules"), program("underhill-init", init)))
    said = pack("inject", write("a.bin", igvm(Guest("snp", initrd))), "--allow", "kernel-symbols",
                "-o", "out").stderr
    assert "measurement cannot survive, so the output is an initrd" in said
    assert image_in("out").read_bytes().startswith(initrd) and record()["init"] == "/underhill-init"


def test_the_images_own_perf_and_faults_stay(init: bytes, plain: Path) -> None:
    write("root/sbin/init", init, 0o755)
    write("root/usr/bin/trace", "#!/bin/missing\n", 0o755)
    write("root/etc/perfconfig", "mine")
    shutil.copy(shutil.which("perf") or "", "root/usr/bin/perf")
    assert_only_adds("root", added={"/usr/lib/pack/perf", "/usr/bin/pack-record",
                                    "/usr/share/pack/debuginfo-index.json"})
    assert verify("out", status=0)["scripts"]["status"] == "warn"
    assert verify("root", status=1)["scripts"]["status"] == "fail"
    checks = verify("out", "--boot", "--kernel", plain / "kernel", status=None)
    assert "virtio" in checks["boot"]["message"]
    pack("inject", "root", *KERNEL, "-o", "out")
    assert verify("out", "--boot", status=0)["boot-stacks"]["status"] == "pass"


def test_a_capability_is_not_dropped_unasked() -> None:
    with tarfile.open("a.tar", "w", format=tarfile.PAX_FORMAT) as tarball:
        for name, label in (("usr/bin", "bin_t"), ("usr/bin/ping", "ping_t")):
            member = tarfile.TarInfo(name)
            member.pax_headers = {"SCHILY.xattr.security.selinux": label}
            if name == "usr/bin":
                member.type, member.mode = tarfile.DIRTYPE, 0o755
            else:
                member.pax_headers = {**member.pax_headers,
                                      "SCHILY.xattr.security.capability": "\1"}
            tarball.addfile(member)
    assert "/usr/bin/ping would lose its file capabilities" in \
        pack("inject", "a.tar", "--format", "cpio", "-o", "out", status=1).stderr
    assert "security.selinux" in pack("inject", "a.tar", "--format", "cpio", "--allow",
                                      "attributes:ping", "-o", "out").stderr
    pack("inject", "a.tar", "-o", "out")
    with tarfile.open(image_in("out")) as tarball:
        assert tarball.getmember("usr/bin/perf").pax_headers["SCHILY.xattr.security.selinux"] == \
            "bin_t"


def names(*argv: Word, **options: Any) -> Any:
    return parse_json(pack("inject", *argv, "-o", "out", "--json", **options).stdout)["names"]


def publish(suite: str, package: Word) -> None:
    index = Path(f"repo/dists/{suite}")
    run("dpkg-deb", "--root-owner-group", "--build", package, write("repo/a.deb", ""))
    write(index / "main/binary-amd64/Packages",
          run("apt-ftparchive", "packages", ".", cwd="repo").stdout)
    write(index / "Release", run("apt-ftparchive", "-o", f"APT::FTPArchive::Release::Suite={suite}",
                                 "release", index).stdout)
    run("gpg", "--local-user", "ours", "--clearsign", "-o", index / "InRelease", index / "Release")


def test_symbols_come_from_each_place(signer: None) -> None:
    places = {"inside": "root/usr/lib/debug", "searched": "search", "packaged": "deb/usr/lib/debug"}
    for number, name in enumerate([*places, "served", "nowhere", "stale"]):
        made = cc(f"root/usr/bin/{name}", f"int main(void) {{ return {number}; }}", "-g", "-static",
                  "-Wl,--eh-frame-hdr")
        os.remove(f"{made}.c")
        key = build_id(made)
        debug = write(f"server/buildid/{key}/debuginfo" if name == "served" else
                      f"{places.get(name, 'lost')}/.build-id/{key[:2]}/{key[2:]}.debug", "")
        run("objcopy", "--only-keep-debug", made, debug)
        run("strip", made)
        if name == "stale":
            shutil.copy(next(Path("search").rglob("*.debug")), f"{made}.debug")
    control = "Version: 1:2+b1\nArchitecture: amd64\nMaintainer: pack\nDescription: a test\n"
    write("root/var/lib/dpkg/status", f"Package: app\nStatus: install ok installed\n{control}")
    write("root/etc/os-release", "ID=vendor\nVERSION_CODENAME=bookworm\n")
    write("deb/DEBIAN/control",
          f"Package: app-dbgsym\nBuild-Ids: {build_id('root/usr/bin/packaged')}\n{control}")
    publish("bookworm-debug", "deb")
    flags: list[Word] = ["root", "--search", "search", "--debug-mirror", "repo", "--debug-keyring",
                         "ours.gpg",
                         "--lock-file", "a.lock"]
    env = {"DEBUGINFOD_URLS": f"file://{Path('server').resolve()}",
           "DEBUGINFOD_CACHE_PATH": os.path.abspath("c")}
    found = names(*flags, env=env)
    assert (found["named_programs"], found["unnamed"]) == \
        (4, ["/usr/bin/nowhere", "/usr/bin/stale"])
    shutil.rmtree("repo")
    assert names(*flags, "--locked") == found
    said = pack("inject", "root", "--no-debug-packages", "-o", "out").stdout
    # The file that is wrong for `stale` is right for `searched`.
    assert "names: 2 of 6 programs" in said and "--search" in said and "pass --kernel" in said


def test_a_stock_debian_root_in_two_commands() -> None:
    image = ext4_of(unpack(debian_root(), "root"), "root.ext4", size="256M")
    verify(image, "--without-perf-tools", status=0)
    said = pack("inject", image, *KERNEL, *NO_DBGSYM, "-o", "out")
    assert len((said.stdout + said.stderr).splitlines()) < 16, said
    assert_sound_ext4("out/rootfs.ext4")
    built = hashlib.sha256(Path("out/rootfs.ext4").read_bytes()).hexdigest()
    # Sorting spends its time in a function of the C library that only libc6-dbg names.
    pack("profile", "out", "-o", "result", "--", "/usr/bin/bash", "-c",
         "while ((SECONDS < 3)); do LC_ALL=C.UTF-8 ls -R /usr/share /usr/lib > /tmp/list; done")
    stacks = parse_folded(Path("result/stacks.folded").read_text())
    of_ls = count(stacks, lambda stack: stack[0] == "ls")
    assert count(stacks, lambda stack: stack[0] == "ls" and "__libc_start_call_main" in stack) > \
        0.7 * of_ls > 100
    assert count(stacks, lambda stack: {"__libc_start_call_main", "do_syscall_64", "ext4_readdir"} <
                 {*stack}) > 5
    assert hashlib.sha256(Path("out/rootfs.ext4").read_bytes()).hexdigest() == built


def assert_valid_spdx(sbom: Path) -> dict[str, Any]:
    """Returns the packages that the image contains, by name."""
    if "CI" not in os.environ and not shutil.which("micromamba"):
        pytest.skip("SPDX's validator is installed with micromamba, which is not on the PATH")
    run(ROOT / "scripts/spdx-tools", "--infile", sbom)
    document = parse_json(sbom.read_text())
    inside = {link["relatedSpdxElement"] for link in document["relationships"]
              if link["relationshipType"] == "CONTAINS"}
    return {package["name"]: package for package in document["packages"]
            if package["SPDXID"] in inside}


def test_the_sbom_of_a_debian_root_agrees_with_dpkg() -> None:
    pack("inject", debian_root(), "--no-debug-packages", "-o", "out")
    packages = assert_valid_spdx(Path("out/sbom.spdx.json"))
    write("dpkg/status", read(debian_root(), "/var/lib/dpkg/status"))
    installed = run("dpkg-query", "--admindir", "dpkg", "-W", "-f",
                    "${Package} ${Version}\n").stdout
    assert sorted(f"{name} {package['versionInfo']}" for name, package in packages.items()) == \
        sorted(installed.splitlines())
    assert packages["zlib1g"]["licenseDeclared"] == "Zlib"
    assert packages["grep"]["licenseDeclared"] == "GPL-3.0-or-later"


def test_the_sbom_has_the_c_library_that_ships() -> None:
    cc("app", "int main(void) { return 0; }")
    build("contents: [{program: /init, from: app}]\ntools: {strace: auto}")
    packages = assert_valid_spdx(Path("out/sbom.spdx.json"))
    everything = parse_json(Path("out/sbom.spdx.json").read_text())["packages"]
    shipped = {re.findall(rb"Debian GLIBC ([^)]*)", read("out", path))[0].decode()
               for path in listing("out") if path.endswith("/libc.so.6")}
    assert {one["versionInfo"] for one in everything if one["name"] == "libc6"} == shipped
    assert {"libc6", "strace", "libunwind8"} <= packages.keys()
