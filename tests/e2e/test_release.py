"""The package and the tarball of a release, on hosts that have nothing else."""

import json
import os
import re
import shutil
from pathlib import Path
from typing import Any

import pytest
from images import ext4_of
from support import (PACK, ROOT, Result, Word, cc, leave_to_plain_build, manifest, pack, read, run,
                     sections, write)
from workloads import count, parse_folded

BUSY = """#include <time.h>
#include <unistd.h>
int main(void) { for (time_t end = time(0) + 2; time(0) < end;) getppid(); }"""


def release_for(folder: Path, *architectures: str) -> Path:
    leave_to_plain_build("packages the build")
    run("cmake", "--build", PACK.parent, "--target", "pack-static")
    run("/usr/bin/python3", "-B", ROOT / "release/assemble.py", PACK.parent, "-o", folder,
        *architectures)
    return folder


@pytest.fixture(scope="module")
def release(shared: Path) -> Path:
    return release_for(shared / "release", "x86_64")


def unpack_tarball(release: Path, folder: str) -> Path:
    os.makedirs(folder)
    run("tar", "-C", folder, "--strip-components=1", "-xf", next(release.glob("*.tar.gz")))
    return Path(folder).absolute() / "bin/pack"


def test_the_tarball_needs_nothing_of_its_host(release: Path, unprivileged: dict[str, Any],
                                               plain: Path) -> None:
    user = {key: value for key, value in unprivileged.items() if key != "env"}

    def alone(*argv: Word) -> Result:
        """With no network, in a root that has only the release and the user's files."""
        return run("unshare", "--map-root-user", "--net", "--mount", "sh", "-c",
                   'mount --rbind /dev host/dev && mount --rbind /proc host/proc && '
                   'exec unshare --root=host --wd=/work "$@"', "sh", "/a b:c/bin/pack", *argv,
                   env={"PACK_CACHE_DIR": "/work/cache", "TMPDIR": "/work"}, **user)

    program = unpack_tarball(release, "host/a b:c")
    for name in ("dev", "proc", "work"):
        os.mkdir(f"host/{name}")
    os.chmod("host/work", 0o777)
    pack("extract", plain, "host/work/package")
    for name in ("kernel", "kernel.config"):
        shutil.copy(plain / name, "host/work")
    cc("host/work/app", BUSY, "-g", "-static", "-Wl,--eh-frame-hdr")
    write("host/work/m.yaml",
          "version: 1\nextends: [base]\ncontents: [{program: /bin/app, from: app}]\n"
          "kernel: {from: package, image: kernel, config: kernel.config, modules: [virtio_blk]}\n")
    assert "perf: from pack's release" in alone("build", "m.yaml", "--with-perf-tools").stderr
    built = Path("host/work/out/m/initrd.cpio.gz").read_bytes()
    alone("build", "m.yaml", "--with-perf-tools", "--locked", "--no-cache")
    assert Path("host/work/out/m/initrd.cpio.gz").read_bytes() == built
    assert "modules.dep.bin" in alone("ls", "out/m").stdout
    assert ".debug_info" not in sections(read("host/work/out/m", "/bin/app"))
    alone("verify", "out/m")
    write("root/sbin/init", Path("host/work/app").read_bytes(), 0o755)
    ext4_of("root", "host/work/root.ext4").chmod(0o644)
    assert "names: 1 of 1 program" in alone("inject", "root.ext4").stdout

    # QEMU is the host's, so this part has its files.
    os.mkdir("bin")
    os.symlink(shutil.which("qemu-system-x86_64") or "", "bin/qemu-system-x86_64")
    run(program, "profile", "host/work/out/m", "-o", "host/work/result", "--", "app",
        env={**unprivileged["env"], "PATH": os.path.abspath("bin")}, **user)
    stacks = parse_folded(alone("report", "result/perf.data", "--symbols", "out/m", "--format",
                                "folded").stdout)
    assert count(stacks, lambda stack: {"main", "do_syscall_64"} < {*stack}) > 10


def test_the_package_has_perf_and_takes_other_packages_from_apt(release: Path) -> None:
    deb = next(release.glob("*.deb"))
    run("dpkg-deb", "-x", deb, "root")
    assert "bison" not in run("dpkg-deb", "-f", deb, "Depends", "Recommends").stdout
    assert not Path("root/usr/lib/pack/host").exists()
    offline: list[Word] = ["root/usr/bin/pack", "build", "m.yaml", "--offline", "--with-perf-tools"]
    manifest("extends: [base]\ncontents: []")
    run(*offline, env={"PACK_CACHE_DIR": "cache"})
    sbom = json.loads(Path("out/m/sbom.spdx.json").read_text())
    assert {"busybox-static", "linux-source"} < {package["name"] for package in sbom["packages"]}
    manifest("extends: [base]\ncontents: []\ntools: {busybox: 'apt:busybox-static'}")
    assert "apt has no package" in run(*offline, env={"PACK_CACHE_DIR": "cache"}, status=2).stderr
    manifest("extends: [base]\ncontents: []")
    write("root/usr/lib/pack/x86_64/perf", "other")
    assert "is not the perf that came with pack" in run(*offline, status=2).stderr


def test_the_notices_name_the_source_of_each_part(release: Path) -> None:
    top = unpack_tarball(release, "top").parents[1]
    assert (top / "share/doc/pack/LICENSE").read_text().startswith("MIT License")
    text = (top / "share/doc/pack/NOTICES").read_text()
    versions = dict(re.findall(r"^(\S+) (\S+), in .*\n  https://", text, re.M))
    assert {"linux", "busybox", "glibc", "elfutils", "kmod", "e2fsprogs", "patchelf", "libarchive",
            "squashfs-tools-ng", "openssl"} < versions.keys()
    linux = json.loads((top / "lib/pack/x86_64/perf.json").read_text())["from"].split()[1]
    assert f"linux {linux}, in x86_64/perf\n" in text
    for source in versions:
        assert f"The terms of {source}\n" in text
    assert "GNU GENERAL PUBLIC LICENSE\n                       Version 2" in text


@pytest.mark.slow
def test_a_whole_release_has_the_tools_of_each_guest() -> None:
    program = unpack_tarball(release_for(Path("release")), "top")
    manifest("extends: [base]\ncontents: []")
    for arch in ("x86_64", "aarch64", "riscv64"):
        run(program, "build", "m.yaml", "--arch", arch, "--with-perf-tools", "--offline",
            "--no-cache")
        run(program, "verify", "out/m")
