"""pack away from its checkout: the package, the static binary, and a fresh clone."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

import pytest
from support import (LLVM, PACK, ROOT, Word, cc, leave_to_plain_build, manifest, pack, run,
                     snapshot, write)

BUILD = PACK.parent


@pytest.fixture(scope="session")
def static() -> Path:
    leave_to_plain_build("links statically")
    run("cmake", "--build", BUILD, "--target", "pack-static")
    return BUILD / "pack-static"


def do_the_main_job(program: Word, user: dict[str, Any], plain: Path, perf: Path,
                    boot: bool = False) -> None:
    """The kernel and perf are handed over, since this user's cache is empty."""
    for file in (plain / "kernel", plain / "kernel.config", perf):
        shutil.copy(file, ".")
    cc("app", "int main(void) { return 0; }", "-g")
    manifest("kernel: {image: kernel, config: kernel.config}\n"
             "contents: [{program: /init, from: app}]")
    run(program, "build", "m.yaml", "--with-perf-tools", "--tool", "perf=perf", **user)
    verified = run(program, "verify", "out/m", "--json", *["--boot"] * boot, **user)
    report = json.loads(verified.stdout)
    passed = {check["id"] for check in report["checks"] if check["status"] == "pass"}
    assert {"perf", "bundle", "kernel-config", *["boot-stacks"] * boot} <= passed
    assert Path("out/m/initrd.cpio.gz").stat().st_uid != 0


def test_the_package_does_the_main_job_without_root(deb: Path, unprivileged: dict[str, Any],
                                                    plain: Path, perf: Path) -> None:
    run("dpkg-deb", "-x", deb, "root")
    for name in ("man/man1/pack.1.gz", "bash-completion/completions/pack",
                 "zsh/vendor-completions/_pack", "doc/pack/kernel-configs/x86_64/tracing.config"):
        assert Path("root/usr/share", name).stat().st_size > 100
    assert str(ROOT).encode() not in Path("root/usr/bin/pack").read_bytes()
    do_the_main_job("root/usr/bin/pack", unprivileged, plain, perf, boot=True)


def test_the_package_and_setup_name_all_that_pack_uses(deb: Path) -> None:
    def named(*fields: str) -> set[str]:
        return {relation.split()[0] for field in fields
                for relation in run("dpkg-deb", "-f", deb, field).stdout.split(",")}

    needs = json.loads(pack("doctor", "--json").stdout)["needs"]
    assert {need["name"] for need in needs if not need["found"]} <= {"igvmfilegen"}
    assert {need["package"] for need in needs} - {""} <= named("Depends", "Recommends", "Suggests")
    assert {need["package"] for need in needs if need["required"]} - {""} <= named("Depends")
    libraries = re.findall(r"NEEDED.*\[(lib.*)\]", run("readelf", "-d", PACK).stdout)
    owners = run("dpkg-query", "-S", *(f"*-linux-gnu/{library}" for library in libraries)).stdout
    assert {line.partition(":")[0] for line in owners.splitlines()
            if not line.startswith("diversion ")} <= named("Depends")

    code = "".join(file.read_text() for file in (ROOT / "packager").rglob("*.cc"))
    programs = set(re.findall(r'(?:\.argv = \{|(?:require|find)_program\()"([\w-]*\w)"', code))
    assert {"depmod", "make"} < programs <= {need["name"] for need in needs}


def test_doctor_says_what_is_missing_and_what_for() -> None:
    Path("bin").mkdir()
    text = pack("doctor", env={"PATH": "bin"}, status=1).stdout
    assert re.search(r"missing eu-strip +splitting symbols", text)
    assert re.search(r"apt-get install elfutils .*qemu-system-x86 .*libdw-dev", text)
    Path("bin/eu-strip").symlink_to("/usr/bin/eu-strip")
    assert "missing qemu-system-x86_64" in pack("doctor", env={"PATH": "bin"}, status=0).stdout
    assert "set PACK_CACHE_DIR" in pack("doctor", env={"PACK_CACHE_DIR": "/dev/null/a"},
                                        status=1).stdout


def test_the_static_pack_gives_the_same_bytes_and_says_what_it_lacks(static: Path,
                                                                     plain: Path) -> None:
    assert "no HTTPS" in run(static, "--version").stdout
    run(static, "build", "demo", "-o", "out")
    assert snapshot("out/symbols") == snapshot(plain / "symbols")
    image = (plain / "initrd.cpio.gz").read_bytes()
    assert Path("out/initrd.cpio.gz").read_bytes() == image

    # In a root with nothing else in it.
    write("empty/pack", static.read_bytes(), 0o755)
    write("empty/config", "CONFIG_PERF_EVENTS=y\n# \u00e9\U0001F600\n".encode("utf-16"))
    alone = ["unshare", "--map-root-user", "--root=empty", "/pack"]
    run(*alone, "kconfig", "check", "config", "--require", "sampling")
    for content in (image, image[:-9000], image[:5000] + bytes(64) + image[5064:]):
        write("empty/image", content)
        ours = run(*alone, "ls", "image", status=None)
        usual = pack("ls", "empty/image", status=None)
        assert ours.returncode == usual.returncode == (content != image)
        assert ours.stdout == usual.stdout or content != image

    manifest(f"contents: [{{file: /a, from: 'https://127.0.0.1:1/a', sha256: '{'0' * 64}'}}]")
    assert "this static pack has no HTTPS" in run(static, "build", "m.yaml", status=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize("c, cxx", [("cc", "c++"), (f"clang-{LLVM}", f"clang++-{LLVM}")])
def test_a_fresh_clone_builds_installs_and_works(c: str, cxx: str, clone: Path, plain: Path,
                                                 perf: Path, unprivileged: dict[str, Any]) -> None:
    # clang is there for its opinion of the code, which takes half the time unoptimised.
    flags = ["-DCMAKE_BUILD_TYPE=None"] if c != "cc" else []
    run("cmake", "-S", ".", "-B", "build", "-G", "Ninja", "-DPACK_WERROR=ON", *flags, cwd=clone,
        env={"CC": c, "CXX": cxx})
    run("cmake", "--build", clone / "build", "--parallel", "2")
    run("cmake", "--install", clone / "build", "--prefix", Path("prefix").absolute())
    shutil.rmtree(clone)
    assert Path("prefix/share/zsh/site-functions/_pack").exists()
    do_the_main_job("prefix/bin/pack", unprivileged, plain, perf)
