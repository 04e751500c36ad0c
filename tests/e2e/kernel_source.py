"""Debian's kernel sources, kept beside the pack under test so that a second run finds them."""

import fcntl
import shutil
import subprocess
import tempfile
from pathlib import Path

from support import PACK, Word, build, run

KERNEL_ARCH = {"x86_64": "x86_64", "aarch64": "arm64", "riscv64": "riscv"}
KEPT = PACK.parent / "kernel-sources"
ENOUGH_FOR_KCONFIG = ["*/Kconfig*", "*/Makefile*", "*/scripts/*", "*/configs/*"]


def kernel_tarball(version: str) -> Path:
    """pack fetches it, since it has the package in its cache for perf."""
    tarball = KEPT / f"linux-source-{version}.tar.xz"
    KEPT.mkdir(exist_ok=True)
    with open(KEPT / "tarball.lock", "w") as lock, tempfile.TemporaryDirectory() as scratch:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not tarball.exists():
            build(f"contents: [{{file: /it, from: 'apt:linux-source-{version}',"
                  f" path: /usr/src/{tarball.name}}}]", "--compression", "none", out=scratch)
            with open(KEPT / "draft", "wb") as draft:
                subprocess.run([str(PACK), "cat", scratch, "/it"], stdout=draft, check=True)
            (KEPT / "draft").rename(tarball)
    return tarball


def kernel_tree(version: str, whole: bool = False) -> Path:
    """Shared by all tests, so they build with O=."""
    tarball = kernel_tarball(version)
    tree = KEPT / (f"linux-{version}" if whole else f"kconfig-{version}")
    with open(f"{tree}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not tree.exists():
            draft = Path(f"{tree}.draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            run("tar", "xf", tarball, "-C", draft, "--strip-components=1", "--wildcards",
                *([] if whole else ENOUGH_FOR_KCONFIG))
            draft.rename(tree)
    return tree


def make(tree: Path, output: Word, arch: str, *targets: str) -> None:
    run("make", "-s", "-j2", "-C", tree, f"O={Path(output).absolute()}",
        f"ARCH={KERNEL_ARCH[arch]}",
        *([] if arch == "x86_64" else [f"CROSS_COMPILE={arch}-linux-gnu-"]), *targets)


def options(config: Word) -> dict[str, str]:
    """The options that are on, read with no help from pack."""
    return dict(line.removeprefix("CONFIG_").split("=", 1)
                for line in Path(config).read_text().splitlines() if line.startswith("CONFIG_"))
