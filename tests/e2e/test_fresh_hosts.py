"""The README's commands and the Debian package, on a Debian that has nothing else."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from support import ROOT, SUITE, Word, pack, read, run, write

pytestmark = pytest.mark.slow

# In a chroot, the tests could make no user namespace.
ENTER = """mount --bind debian debian && cd debian && mount -t proc proc proc &&
           mount --rbind /dev dev && mount --rbind /sys sys && pivot_root . mnt &&
           umount -l /mnt && exec "$@" """
LOCAL_AUTHORITIES = Path("/usr/local/share/ca-certificates")


def inside(*argv: Word) -> str:
    """What it mounts and starts is gone when it ends."""
    return run("unshare", "--mount", "--pid", "--fork", "sh", "-c", ENTER, "sh", "env", "-i",
               "HOME=/root", "PATH=/usr/sbin:/usr/bin", "DEBIAN_FRONTEND=noninteractive",
               "NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt", *argv,
               timeout=7200).stdout


def make_debian(suite: str) -> None:
    if os.geteuid() != 0:
        pytest.skip("entering another root needs root")
    run("unshare", "--mount", "mmdebstrap", "--variant=minbase", suite, "debian")
    write("debian/usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n", 0o755)
    write("debian/etc/dpkg/dpkg.cfg.d/quick", "force-unsafe-io\n")
    # It reaches the network as this host does.
    shutil.copy("/etc/hosts", "debian/etc")
    if LOCAL_AUTHORITIES.exists():
        shutil.copytree(LOCAL_AUTHORITIES, f"debian{LOCAL_AUTHORITIES}")


def test_the_package_brings_what_it_needs(deb: Path) -> None:
    make_debian(SUITE)
    shutil.copy(deb, "debian/pack.deb")
    inside("apt-get", "update")
    inside("apt-get", "install", "-y", "--no-install-recommends", "/pack.deb")
    inside("pack", "build", "demo", "--tool", "strace", "-o", "/out")
    inside("pack", "verify", "/out")


@pytest.mark.parametrize("suite", ["bookworm", "trixie"])
def test_the_readme_s_commands_work(suite: str, clone: Path) -> None:
    """The tests that this runs follow each guide in turn."""
    make_debian(suite)
    shutil.move(clone, "debian/checkout")
    # Objects that are the same as the host's need not be compiled again.
    run("cp", "-aT", run("ccache", "-k", "cache_dir").stdout.strip(), "debian/root/.ccache")
    demo, tests = re.findall(r"^scripts/\w+", (ROOT / "README.md").read_text(), re.M)

    inside(f"/checkout/{demo}")
    stacks = Path("debian/checkout/out/demo-profile/stacks.folded").read_text()
    assert re.search(r";main;.*;do_syscall_64", stacks)
    needs = json.loads(inside("/checkout/build/pack", "doctor", "--json"))["needs"]
    missing = {need["name"] for need in needs if not need["found"]}
    assert {name for name in missing if not re.search("aarch64|riscv64", name)} == \
        {"igvmfilegen", "pahole", "perf"}

    assert "100% tests passed" in inside(f"/checkout/{tests}")


def test_a_host_with_another_archive_can_take_debian_s_packages(demo: Path) -> None:
    perf = write("perf", read(demo, "/usr/bin/perf"), 0o755)
    write("other.list", "deb [trusted=yes] file:/nowhere noble main\n")
    write("apt.conf", f'Dir::Etc::SourceList "{Path("other.list").absolute()}";\n'
                      'Dir::Etc::SourceParts "/nowhere";\n')
    host = {"APT_CONFIG": os.path.abspath("apt.conf"), "PACK_CACHE_DIR": "cache"}
    pack("build", "demo", "--with", "debian-packages", env=host)
    assert "deb12" in Path("out/demo/sbom.spdx.json").read_text()
    assert "and the kernel 6.1" in pack(
        "inject", "out/demo/initrd.cpio.gz", "--kernel", "apt:linux-image-cloud-amd64", "--with",
        "debian-packages", "--tool", f"perf={perf}", "-o", "dev", env=host).stdout
