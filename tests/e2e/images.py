"""Root filesystems as other people's tools make them, and what those tools find in ours."""

import fcntl
import hashlib
import os
import random
import re
import shutil
import stat
import struct
from pathlib import Path
from typing import Any

from support import SUITE, Word, pack, record, run, write

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "pack-tests"
IS_ROOT = os.geteuid() == 0
TIME = 1_600_000_000
NET_RAW = struct.pack("<5I", 0x02000001, 1 << 13, 0, 0, 0)
# The owner, user 1234, the group, the mask and others.
ACCESS_LIST = struct.pack("<I" + "HHi" * 5, 2, 1, 6, -1, 2, 4, 1234, 4, 4, -1, 16, 4, -1, 32, 0, -1)
# Debian's archive of -dbgsym packages is large, and nothing here needs it.
NO_DBGSYM = ("--debug-mirror", "none")

Facts = dict[str, dict[str, Any]]


def debian_root() -> Path:
    """A tarball from mmdebstrap. It is made again when the archive has another C library."""
    version = re.findall(r"Candidate: (\S+)", run("apt-cache", "policy", "libc6").stdout)[0]
    tarball = CACHE / f"debian-root-{version}.tar"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "debian-root.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not tarball.exists():
            listed = run("apt-get", "indextargets", "--format", "deb $(REPO_URI) $(RELEASE) main",
                         "Origin: Debian").stdout
            draft = CACHE / "debian-root-draft.tar"
            run("mmdebstrap", "--variant=minbase",
                "--include=iputils-ping,python3-minimal,systemd-sysv",
                SUITE, draft, *sorted({*listed.splitlines()}))
            draft.rename(tarball)
    return tarball


def unpack(tarball: Word, directory: Word) -> Path:
    Path(directory).mkdir()
    run("tar", "--xattrs", "--xattrs-include=*", "--numeric-owner", "-C", directory, "-xpf",
        tarball,
        *([] if IS_ROOT else ["--exclude=./dev/*"]))
    return Path(directory)


def tar_of(directory: Word, tarball: Word, *flags: Word) -> Path:
    run("tar", "--xattrs", "--xattrs-include=*", "--format=posix", "--sort=name", *flags, "-C",
        directory, "-caf", tarball, ".")
    return Path(tarball)


def odd_tree(directory: Word, init: bytes) -> Path:
    """A small root with all that a format can get wrong. Only root can make some of it."""
    top = Path(directory)
    noise = random.Random(1).randbytes
    write(top / "sbin/init", init, 0o755)
    write(top / "usr/bin/ping", init + b"ping", 0o755)
    write(top / "etc/empty", "", 0o400)
    write(top / "etc/noise", noise(300_000))
    write(top / "etc/same", (top / "etc/noise").read_bytes())
    write(top / os.fsdecode(b"etc/caf\xe9 \n*"), "odd")
    write(top / "etc" / ("n" * 255), "long")
    os.link(top / "etc/noise", top / "usr/bin/linked")
    with open(top / "etc/holes", "wb") as holes:
        holes.write(b"start")
        holes.seek(3 << 20)
        holes.write(noise(5000))
        holes.truncate(5 << 20)
    for number in range(600):
        write(top / f"many/file-{number:03}", str(number))
    (top / "tmp").mkdir()
    (top / "tmp").chmod(0o1777)
    (top / "bin").symlink_to("usr/bin")
    (top / "etc/far").symlink_to("../" * 100 + "etc/noise")
    os.mkfifo(top / "etc/fifo")
    os.setxattr(top / "etc/noise", "user.binary", b"\0\xff" * 100)
    os.setxattr(top / "etc", "user.of-a-folder", b"x")
    if IS_ROOT:
        os.mknod(top / "etc/small", stat.S_IFCHR | 0o600, os.makedev(5, 1))
        os.mknod(top / "etc/large", stat.S_IFBLK | 0o660, os.makedev(259, 70000))
        os.chown(top / "etc/same", 100_000, 70_000)
        os.chmod(top / "etc/same", 0o6750)
        os.setxattr(top / "usr/bin/ping", "security.capability", NET_RAW)
    for number, path in enumerate(sorted(top.rglob("*"), reverse=True)):
        os.utime(path, (TIME, TIME + number), follow_symlinks=False)
    return top


def facts_of(directory: Word, *ignored: str) -> Facts:
    """All that the host says of each path."""
    facts: Facts = {}
    first_names: dict[int, str] = {}
    for path in sorted(Path(directory).rglob("*")):
        name, status = "/" + str(path.relative_to(directory)), path.lstat()
        known = {"mode": oct(status.st_mode), "owner": (status.st_uid, status.st_gid),
                 "time": status.st_mtime_ns, "device": status.st_rdev,
                 "first name": first_names.setdefault(status.st_ino, name),
                 "attributes": {key: os.getxattr(path, key, follow_symlinks=False)
                                for key in os.listxattr(path, follow_symlinks=False)},
                 "data": os.readlink(path) if path.is_symlink() else
                 hashlib.md5(path.read_bytes()).hexdigest() if path.is_file() else None}
        facts[name] = {key: value for key, value in known.items() if key not in ignored}
    return facts


def ext4_of(directory: Word, image: Word, *flags: Word, size: str = "16M") -> Path:
    run("mkfs.ext4", "-q", *flags, "-d", directory, image, size)
    return Path(image)


def squashfs_of(directory: Word, image: Word, *flags: Word) -> Path:
    run("mksquashfs", directory, image, "-quiet", "-no-progress", *flags)
    return Path(image)


def disk_of(image: Word, label: str, *contents: Path) -> Path:
    """One partition for each file, which is padded to whole mebibytes."""
    table, start = f"label: {label}\n", 1 << 20
    with open(image, "wb") as disk:
        for file in contents:
            size = (file.stat().st_size + 0xFFFFF) >> 20 << 20
            disk.seek(start)
            disk.write(file.read_bytes())
            table += f"start={start // 512}, size={size // 512}\n"
            start += size
        disk.truncate(start + (1 << 20))
    run("sh", "-c", 'sfdisk --quiet "$0" < "$1"', image, write("table.tmp", table))
    return Path(image)


def container_of(layout: str, *trees: Word, arch: str = "amd64", tag: str = "v1") -> Path:
    """An OCI layout from umoci. Each layer turns the tree before it into the next."""
    image = f"{layout}:{tag}"
    rootless = [] if IS_ROOT else ["--rootless"]
    if not Path(layout).exists():
        run("umoci", "init", "--layout", layout)
    run("umoci", "new", "--image", image)
    run("umoci", "config", "--image", image, "--architecture", arch)
    for tree in trees:
        run("umoci", "unpack", *rootless, "--image", image, "bundle.tmp")
        shutil.rmtree("bundle.tmp/rootfs")
        run("cp", "-a", tree, "bundle.tmp/rootfs")
        run("umoci", "repack", "--image", image, "bundle.tmp")
        shutil.rmtree("bundle.tmp")
    return Path(layout)


def uki_of(image: Word, **sections: Word) -> Path:
    """As systemd's manual makes one, on its own stub."""
    flags: list[Word] = []
    for number, (name, file) in enumerate(sections.items()):
        flags += ["--add-section", f".{name}={file}", "--change-section-vma",
                  f".{name}={0x100000 + (number << 26):#x}"]
    run("objcopy", *flags, "/usr/lib/systemd/boot/efi/linuxx64.efi.stub", image)
    return Path(image)


def initramfs_of(tool: str, plain: Path) -> Path:
    """What dracut or mkinitramfs makes for the kernel of that build."""
    release = record(plain)["kernel"]["release"]
    if tool == "dracut":
        pack("extract", plain, "package")
        run("dracut", "--no-hostonly", "--tmpdir", ".", "--conf", "/dev/null", "--kmoddir",
            Path(f"package/usr/lib/modules/{release}").resolve(), "--add-drivers", "virtio_blk",
            Path("image").resolve(), release)
    else:
        shutil.copytree("/etc/initramfs-tools", "conf")
        write("conf/conf.d/test", "MODULES=list\nRESUME=none\n")
        # It insists on the kernel's config under /boot, and this kernel is not installed.
        script = Path("/usr/sbin/mkinitramfs").read_text().replace("/boot/config-", "boot-config-")
        shutil.copy(plain / "kernel.config", f"boot-config-{release}")
        run("sh", write("mkinitramfs", script), "-d", Path("conf").resolve(), "-o", "image",
            release)
    return Path("image")


def image_in(build: Word) -> Path:
    name: str = record(build)["image"]["file"]
    return Path(build) / name


def assert_sound_ext4(image: Word) -> None:
    said = run("e2fsck", "-f", "-n", image).stdout
    assert "? no" not in said, said
