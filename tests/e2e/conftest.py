import os
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Iterator

import pytest

from images import odd_tree
from support import PACK, ROOT, leave_to_plain_build, pack, run, static_program

# One test lets pack try KVM. The others need not wait where it does not work.
os.environ["PACK_ACCEL"] = "tcg"
os.environ.pop("SOURCE_DATE_EPOCH", None)
os.environ.pop("DEBUGINFOD_URLS", None)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    monkeypatch.chdir(tmp_path)
    yield
    shutil.rmtree(tmp_path, ignore_errors=True)


@pytest.fixture(scope="session")
def shared(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("shared")


@pytest.fixture(scope="session")
def plain(shared: Path) -> Path:
    """The demo without perf. It has Debian's cloud kernel and that kernel's config."""
    pack("build", "demo", "-o", shared / "plain")
    return shared / "plain"


@pytest.fixture(scope="session")
def demo(shared: Path) -> Path:
    pack("build", "demo", "--with-perf-tools", "-o", shared / "demo")
    return shared / "demo"


@pytest.fixture(scope="session")
def vmlinux(shared: Path, plain: Path) -> Path:
    """The ELF file inside that kernel's bzImage."""
    bzimage = (plain / "kernel").read_bytes()
    offset, size = struct.unpack_from("<II", bzimage, 0x248)
    start = (bzimage[0x1f1] + 1) * 512 + offset
    # The last four bytes are its size, which a decompressor would take for another stream.
    with open(shared / "vmlinux", "wb") as unpacked:
        subprocess.run(["bsdcat"], input=bzimage[start:start + size - 4], stdout=unpacked,
                       check=True)
    return shared / "vmlinux"


@pytest.fixture(scope="session")
def perf(shared: Path) -> Path:
    pack("tools", "build", "perf", "-o", shared / "perf")
    return shared / "perf"


@pytest.fixture(scope="session")
def init(shared: Path) -> bytes:
    return static_program(shared / "init").read_bytes()


@pytest.fixture(scope="session")
def tree(shared: Path, init: bytes) -> Path:
    return odd_tree(shared / "odd", init)


@pytest.fixture
def unprivileged(monkeypatch: pytest.MonkeyPatch) -> Iterator[dict[str, Any]]:
    """Moves to a folder with ./pack in it, and gives the options that run it without root."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        shutil.copy(PACK, f"{folder}/pack")
        monkeypatch.chdir(folder)
        user = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
        yield {**user, "env": {"PACK_CACHE_DIR": f"{folder}/cache", "HOME": ""}}


@pytest.fixture
def signer(monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    """Makes two keys to sign apt archives with, and exports them as ours.gpg and theirs.gpg."""
    os.mkdir("g", 0o700)
    monkeypatch.setenv("GNUPGHOME", os.path.abspath("g"))
    for name in ("ours", "theirs"):
        run("gpg", "--batch", "--passphrase", "", "--quick-generate-key", name, "ed25519")
        run("gpg", "--output", f"{name}.gpg", "--export", name)
    yield
    run("gpgconf", "--kill", "gpg-agent")


@pytest.fixture(scope="session")
def deb(shared: Path) -> Path:
    leave_to_plain_build("packages the build")
    run("cpack", "--config", PACK.parent / "CPackConfig.cmake", "-B", shared / "deb")
    return next((shared / "deb").glob("pack_*.deb"))


@pytest.fixture
def clone() -> Iterator[Path]:
    """The last commit, by URL."""
    with tempfile.TemporaryDirectory() as folder:
        run("git", "clone", "-q", "--depth=1", f"file://{ROOT}", f"{folder}/pack")
        yield Path(folder) / "pack"
