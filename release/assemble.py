"""Puts a release together from a build directory that has pack and pack-static."""

import argparse
import hashlib
import json
import os
import platform
import re
import shutil
import tempfile
from pathlib import Path
from urllib.request import urlopen

from notices import Notices, output_of

ARCHITECTURES = ["x86_64", "aarch64", "riscv64"]
# What a build runs. The Debian package depends on them instead.
HOST_PROGRAMS = ["eu-strip", "depmod", "resize2fs", "e2fsck", "patchelf"]
PERF_LIBRARIES = ["libelf-dev", "libdw-dev", "zlib1g-dev", "liblzma-dev", "libbz2-dev",
                  "libzstd-dev", "libtraceevent-dev"]
COMPILED_INTO_PACK = ["libcli11-dev", "nlohmann-json3-dev", "libutfcpp-dev", "libprotozero-dev",
                      "libfmt-dev", "libdeflate-dev", "libiberty-dev"]


def add_runtime(notices: Notices, part: str, arch: str) -> None:
    """What the compiler links into every static program."""
    for name in ("libc.a", "libgcc.a"):
        found = output_of(f"{arch}-linux-gnu-gcc", f"-print-file-name={name}")
        notices.add_files(part, [Path(found.strip())])


def add_perf(pack: Path, arch: str, folder: Path, notices: Notices) -> None:
    # In a directory of its own, since pack would make it the perf of the current one.
    record = output_of(pack, "tools", "build", "perf", "--arch", arch, "-o", "perf", "--json",
                       cwd=folder)
    (folder / "perf.json").write_text(record)
    part = f"{arch}/perf"
    versions = {remote["package"]: remote["version"] for remote in json.loads(record)["remotes"]}
    # Both come from the source package `linux`.
    notices.add_package(part, "linux-libc-dev", versions["linux-source"])
    for name in PERF_LIBRARIES:
        if name in versions or arch == platform.machine():
            notices.add_package(part, name, versions.get(name, ""))
    add_runtime(notices, part, arch)


def add_busybox(pack: Path, arch: str, folder: Path, notices: Notices) -> None:
    deb = folder / "busybox-static.deb"
    with tempfile.TemporaryDirectory() as scratch:
        # Debian has riscv64 from trixie on.
        Path(scratch, "m.yaml").write_text("version: 1\nextends: [base]\n" +
                                           "apt: {suite: trixie}\n" * (arch == "riscv64"))
        output_of(pack, "build", "m.yaml", "--arch", arch, "-o", "out", cwd=Path(scratch))
        inputs = json.loads(Path(scratch, "out/build.json").read_text())["inputs"]
    found = next(one for one in inputs if one["source"] == "apt:busybox-static")
    with urlopen(found["url"]) as answer:
        deb.write_bytes(answer.read())
    if hashlib.sha256(deb.read_bytes()).hexdigest() != found["sha256"]:
        raise SystemExit(f"{found['url']} is not the package that apt has checked")
    notices.add_control(f"{arch}/{deb.name}", output_of("dpkg-deb", "--field", deb),
                        output_of(pack, "cat", deb, "/usr/share/doc/busybox-static/copyright"))


def add_host_programs(folder: Path, notices: Notices) -> None:
    """With their libraries and their loader, so that they run on any distribution."""
    folder.mkdir()
    for name in HOST_PROGRAMS:
        program = shutil.which(name, path="/usr/bin:/usr/sbin:/sbin") or name
        for path in map(Path, [program, *re.findall(r"/\S+(?= \()", output_of("ldd", program))]):
            copy = folder / ("ld.so" if path.name.startswith("ld-linux") else path.name)
            shutil.copy(path, copy)
            notices.add_files("host", [path])


def write_notices(prefix: Path, notices: Notices) -> None:
    (prefix / "share/doc/pack").mkdir(parents=True, exist_ok=True)
    (prefix / "share/doc/pack/NOTICES").write_text(notices.text())


def make_deb(build: Path, prefix: Path, output: Path) -> Path:
    scratch = prefix.with_name("deb")
    # With perf inside, it needs no compiler.
    output_of("cpack", "--config", build / "CPackConfig.cmake", "-B", scratch,
              "-D", f"CPACK_INSTALLED_DIRECTORIES={prefix};usr",
              "-D", "CPACK_DEBIAN_PACKAGE_RECOMMENDS=qemu-system-x86, debian-archive-keyring")
    return Path(shutil.copy(next(scratch.glob("*.deb")), output))


def make_tarball(build: Path, prefix: Path, notices: Notices, output: Path) -> Path:
    output_of("cmake", "--install", build, "--prefix", prefix)
    shutil.copy(build / "pack-static", prefix / "bin/pack")
    linked = re.findall(r"^(/usr/\S+\.[ao]):", (build / "pack-static.inputs").read_text(), re.M)
    notices.add_files("pack", (Path(file) for file in linked if Path(file).exists()))
    add_host_programs(prefix / "lib/pack/host", notices)
    write_notices(prefix, notices)
    tarball = output / f"{prefix.name}.tar.gz"
    output_of("tar", "--owner=0", "--group=0", "--numeric-owner", "--sort=name", "-C",
              prefix.parent,
              "-czf", tarball, prefix.name)
    return tarball


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("-o", "--output", type=Path, default=Path("out/release"))
    parser.add_argument("arch", nargs="*", default=ARCHITECTURES)
    arguments = parser.parse_intermixed_args()
    build, output = arguments.build.resolve(), arguments.output
    pack = build / "pack"
    os.umask(0o022)
    output.mkdir(parents=True, exist_ok=True)
    notices = Notices()
    for name in COMPILED_INTO_PACK:
        notices.add_package("pack", name)
    for arch in ARCHITECTURES:
        add_runtime(notices, "pack-record", arch)
    with tempfile.TemporaryDirectory() as scratch:
        version = output_of(pack, "--version").split()[1]
        prefix = Path(scratch, f"pack-{version}-linux-{platform.machine()}")
        for arch in arguments.arch:
            folder = prefix / "lib/pack" / arch
            folder.mkdir(parents=True)
            add_perf(pack, arch, folder, notices)
            add_busybox(pack, arch, folder, notices)
        write_notices(prefix, notices)
        print(make_deb(build, prefix, output))
        print(make_tarball(build, prefix, notices, output))


if __name__ == "__main__":
    main()
