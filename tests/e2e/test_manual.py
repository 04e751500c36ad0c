"""The manual, followed word for word."""

import os
import re
import shutil
from pathlib import Path

import pytest
from guests import stacks_in
from images import ext4_of
from kernel_source import kernel_tree, make
from openhcl_inputs import make_inputs
from support import KERNEL_SERIES, PACK, ROOT, build, leave_to_plain_build, pack, read, run, write
from workloads import count, parse_folded


def follow(guide: str) -> str:
    """Writes the files that a guide shows, and runs its commands. Returns what they print."""
    leave_to_plain_build("boots a guest")
    page = (ROOT / "docs/guides" / guide).read_text()
    for name, text in re.findall(r"`(\w+\.\w+)`:\n\n```(?:c|yaml)\n(.*?)```", page, re.S):
        write(name, text)
    said = ""
    for line in "".join(re.findall(r"```sh\n(.*?)```", page, re.S)).replace("\\\n",
                                                                            "").splitlines():
        done = run("sh", "-c", line, status=int(line.endswith("# exits with 1")),
                   env={"PATH": f"{PACK.parent}:{Path('bin').resolve()}:{os.environ['PATH']}"})
        said += done.stdout + done.stderr
    return said


def write_first_guides_program() -> None:
    page = (ROOT / "docs/guides/program.md").read_text()
    for name, text in re.findall(r"`(app\.\w+)`:\n\n```\w+\n(.*?)```", page, re.S):
        write(name, text)
    run("gcc", "-O2", "-g", "-o", "app", "app.c")


def test_an_existing_image() -> None:
    write_first_guides_program()
    write("init", "#!/bin/sh\necho app is up\nwhile app; do :; done\n", 0o755)
    build("extends: [app.yaml]\ncontents: [{file: /sbin/init, from: init}]\nsymbols: {guest: keep}",
          "--format", "dir")
    ext4_of("out/rootfs", "rootfs.ext4")
    shutil.rmtree("out")
    follow("existing-image.md")
    for folder in ("out/dev-profile", "out/running"):
        assert count(stacks_in(folder), lambda stack: {"ask_kernel", "do_syscall_64"} <
                     {*stack}) > 20


def test_openhcl(plain: Path, vmlinux: Path) -> None:
    leave_to_plain_build("boots a guest")
    make_inputs(Path("."), vmlinux.read_bytes(), (plain / "kernel.config").read_text(),
                read(plain, "/usr/bin/busybox"))
    # It stands in for a host with Hyper-V.
    write("bin/ohcldiag-dev", """#!/bin/sh
          shift 3
          exec pack run out/x64-cvm-devkern --append 'rdinit=/bin/busybox -- sleep 999' -- \\
            /bin/sh -c 'mount -t proc proc /proc
                        while openvmm_hcl; do :; done >&2 & exec "$@"' sh "$@"
          """, 0o755)
    follow("openhcl.md")
    assert "emulate_device" in Path("flamegraph.html").read_text()


def test_production() -> None:
    write_first_guides_program()
    assert "/usr/bin/perf is perf" in follow("production.md")


def test_a_regression_gate() -> None:
    said = follow("regressions.md")
    # 60 million rounds of six instructions, at 2 ns each, on any host.
    assert re.search(r"(?s)The cost went from 7[0-4]\d ms.*The cost went.*grew by [45]\d\.", said)
    run("perf", "record", "-e", "cpu-clock", "-o", "host.data", "./work")
    assert "the other on QEMU TCG CPU" in pack("report", "host.data", "--diff", "before/perf.data",
                                               "--fail-above", "10", status=2).stderr


@pytest.mark.slow
def test_a_dev_kernel() -> None:
    write_first_guides_program()
    tree = kernel_tree(KERNEL_SERIES, whole=True)
    os.symlink(tree, "linux")
    make(tree, "tiny", "x86_64", "tinyconfig")
    pack("kconfig", "apply", tree, "O=tiny", "--require", "qemu-guest")
    shutil.copy("tiny/.config", "production.config")
    assert "trace saw a system call" in follow("dev-kernel.md")


def test_a_program() -> None:
    follow("program.md")
    stacks = parse_folded(Path("out/app-profile/stacks.folded").read_text())
    assert count(stacks, lambda stack: {"main", "ask_kernel", "do_syscall_64"} < {*stack}) > 20


def test_links_lead_somewhere() -> None:
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
    for page in pages:
        assert page.name == "README.md" or f"({page.relative_to(ROOT)})" in pages[0].read_text()
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
                for heading in re.findall(r"^#+ (.*)", target.read_text(), re.M)], (page, anchor)
