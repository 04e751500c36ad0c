"""`pack kconfig check` and `fragment`, on real configs in every wrapping."""

import gzip
import json
import lzma
import re
import shutil
from pathlib import Path
from typing import Any, Optional

import pytest
from support import PACK, ROOT, Word, cc, pack, run, shared_file, write


def check(*arguments: Word, status: Optional[int] = None) -> dict[str, Any]:
    result = pack("kconfig", "check", "--json", *arguments, status=status)
    assert result.stdout, result.stderr
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["ok"] else 1)
    return dict(report["capabilities"])


def statuses(*arguments: Word) -> dict[str, str]:
    return {name: verdict["status"] for name, verdict in check(*arguments).items()}


def settings(*arguments: Word) -> list[str]:
    text = pack("kconfig", "fragment", *arguments).stdout
    return [line for line in text.splitlines() if "CONFIG_" in line]


def real(name: str) -> Path:
    return shared_file(f"kernel-configs/{name}.config")


@pytest.fixture
def debian(plain: Path) -> Path:
    return plain / "kernel.config"


@pytest.fixture
def production(debian: Path) -> Path:
    """Debian's config as kconfig writes it with tracing and BPF switched off."""
    text = re.sub(r"(?m)^.*CONFIG_(?!HAVE_|ARCH_|TRACING_SUPPORT)"
                  r"\w*(TRAC|PROBE|BPF|BTF|HIST_|SYNTH_).*\n", "", debian.read_text())
    return write("production", text + "".join(
        f"# CONFIG_{option} is not set\n" for option in ("FTRACE", "KPROBES", "BPF_SYSCALL")))


def test_real_configs_get_the_expected_verdicts() -> None:
    table = shared_file("kernel-configs/expected.tsv")
    header, *rows = [line.split("\t") for line in table.read_text().splitlines()]
    assert len(rows) > 20
    for name, *expected in rows:
        found = statuses(real(name))
        assert [found[capability] for capability in header[1:]] == expected, name


def test_a_lack_says_what_is_lost_and_what_to_set(production: Path) -> None:
    assert "has all that is required" in pack("kconfig", "check", production).stdout
    text = pack("kconfig", "check", production, "--require", "sampling,syscall-tracing",
                status=1).stdout
    assert re.search(r"no +syscall-tracing +`perf trace`.*\n"
                     r" +set CONFIG_FTRACE=y CONFIG_FTRACE_SYSCALLS=y\n", text)
    assert "Required, but missing: syscall-tracing." in text
    assert "`tracing`?" in pack("kconfig", "check", production, "--require", "tracin",
                                status=2).stderr


def test_every_wrapping_gives_the_same_verdicts(debian: Path, plain: Path) -> None:
    text = debian.read_bytes()
    inside = write("inside", b"IKCFG_ST" + gzip.compress(text) + b"IKCFG_ED")
    cc("configs.ko", f'asm(".section .rodata\\n.incbin \\"{inside}\\"");', "-c")
    write("modules/lib/modules/6.1.0/kernel/kernel/configs.ko.xz",
          lzma.compress(Path("configs.ko").read_bytes()))
    write("Image.gz", gzip.compress(bytes(0x38) + b"ARM\x64" + inside.read_bytes()))
    write("package/boot/config-6.1.0", text)
    run("tar", "caf", "kernel.tar.zst", "package")
    expected = statuses(debian)
    assert expected["kprobes"] == "yes"
    sources: list[Word] = [
        write("config.gz", gzip.compress(text)), write("config.xz", lzma.compress(text)),
        write("windows", text.decode().replace("\n", "\r\n").encode("utf-16")),
        "configs.ko", "modules", "Image.gz", "kernel.tar.zst", plain,
        "kernel.tar.zst/boot/config-6.1.0", "apt:linux-image-cloud-amd64"]
    for source in sources:
        assert statuses(source) == expected, source


def test_a_config_that_cannot_be_mapped_is_read(debian: Path) -> None:
    assert run("sh", "-c", 'gzip < "$1" | "$0" kconfig check -', PACK,
               debian).stdout.endswith("all that is required.\n")
    if Path("/proc/config.gz").exists():
        shutil.copyfile("/proc/config.gz", "copy")
        assert statuses("/proc/config.gz") == statuses("--host") == statuses("copy")


def test_what_is_no_kernel_config_is_refused(plain: Path) -> None:
    Path("folder").mkdir()
    files: list[Word] = [
        "/etc/passwd", "/bin/true", plain / "kernel", plain / "initrd.cpio.gz", "folder",
        write("empty", ""), write("comments", "# CONFIG_A=y\n"),
        write("noise", bytes(range(256))), write("buildroot", "BR2_x86_64=y\n"),
        write("script", "set -e\ncd a\nmake\nCONFIG_PERF_EVENTS=y\nexport A\nmake\n"),
        write("busybox", "#\n# Busybox version: 1.36.1\n#\nCONFIG_DESKTOP=y\n"),
        write("boot", "#\n# U-Boot 2024.01 Configuration\n#\nCONFIG_ARM64=y\n")]
    for file in files:
        for command in ("check", "fragment"):
            assert "is not a kernel config" in pack("kconfig", command, file, status=2).stderr


def test_doubtful_input_gets_a_warning(debian: Path) -> None:
    typo = write("typo", "CONFIG_FTRACE=y\nPERF_EVENTS=y\n")
    assert "typo:2: `PERF_EVENTS=y` is ignored" in pack("kconfig", "check", debian, typo).stderr
    cut = write("cut", debian.read_text().replace("CONFIG_DEBUG_KERNEL=y", ""))
    assert "cut short" in pack("kconfig", "check", cut).stderr
    assert "another architecture" in pack("kconfig", "check", debian, "--arch", "arm64",
                                          status=2).stderr


def test_a_fragments_silence_is_unknown_and_is_no_success() -> None:
    found = statuses(write("part", "CONFIG_PERF_EVENTS=y\n# CONFIG_RD_XZ is not set\n"))
    assert {name: status for name, status in found.items() if status != "unknown"} == {
        "sampling": "yes", "user-stacks": "yes", "initrd-xz": "no"}
    check("part", status=1)
    check("part", "--require", "sampling", status=0)
    check("part", "--require", "kernel-stacks", "--arch", "arm64", status=0)


@pytest.mark.parametrize("lines, capability, status", [
    ("FTRACE_SYSCALLS=y", "syscall-tracing", "no"),
    ("FTRACE_SYSCALLS=y FTRACE=y", "syscall-tracing", "yes"),
    ("FTRACE_SYSCALLS=y FTRACE=y", "tracepoints", "yes"),
    ("FTRACE=y", "uprobes", "yes"), ("FTRACE=y", "kprobes", "no"),
    ("FTRACE=y EVENT_TRACING=y UPROBE_EVENTS=n", "tracepoints", "no"),
    ("UNWINDER_GUESS=y", "kernel-stacks", "no"),
    ("UNWINDER_GUESS=y UNWINDER_FRAME_POINTER=y", "kernel-stacks", "yes"),
    ("BLK_DEV_INITRD=n", "initrd-gzip", "no"), ("DEBUG_INFO_NONE=y", "debug-info", "no"),
    ("BINFMT_SCRIPT=m", "scripts", "module")])
def test_fragments_count_as_kconfig_would(lines: str, capability: str, status: str,
                                          production: Path) -> None:
    fragment = write("fragment", "".join(f"CONFIG_{line}\n" for line in lines.split()))
    assert statuses(production, fragment)[capability] == status


def test_the_fragment_is_the_smallest_that_closes_the_gap(production: Path) -> None:
    assert settings(production) == []
    check(production, write("nothing", ""), status=0)
    assert settings(production, "--require", "tracepoints,syscall-tracing") == [
        "CONFIG_FTRACE=y", "CONFIG_FTRACE_SYSCALLS=y"]
    pack("kconfig", "fragment", production, "--require", "tracing,bpf-tools", "-o", "dev")
    check(production, "dev", "--require", "tracing,bpf-tools", status=0)
    both = write("appended", production.read_text() + Path("dev").read_text())
    check(both, "--require", "tracing,bpf-tools", status=0)
    assert settings(production, "dev", "--require", "tracing") == []


def test_the_fragment_suits_the_version(production: Path) -> None:
    def for_version(version: str, capability: str) -> list[str]:
        return settings(bare, "--kernel-version", version, "--require", capability)

    bare = write("bare", re.sub(r"(?m)^.*CONFIG_(MODULES|DEBUG_INFO|RD_ZSTD|UNWINDER).*\n", "",
                                production.read_text()))
    assert for_version("6.12", "kprobes") == [
        "CONFIG_FTRACE=y", "CONFIG_KPROBES=y", "CONFIG_KPROBE_EVENTS=y"]
    assert for_version("4.9", "kprobes") == [
        "CONFIG_FTRACE=y", "CONFIG_MODULES=y", "CONFIG_KPROBES=y", "CONFIG_KPROBE_EVENT=y"]
    assert for_version("5.10", "debug-info") == ["CONFIG_DEBUG_INFO=y"]
    assert for_version("6.1", "debug-info") == ["CONFIG_DEBUG_INFO_DWARF_TOOLCHAIN_DEFAULT=y"]
    assert for_version("4.9", "kernel-stacks") == ["CONFIG_FRAME_POINTER=y"]
    assert "CONFIG_RD_ZSTD came with Linux 5.9" in pack(
        "kconfig", "fragment", bare, "--kernel-version", "5.4", "--require", "initrd-zstd",
        "-o", "never", status=1).stderr
    assert not Path("never").exists()


def test_a_host_needs_kvm_and_the_link_from_it_to_perf(debian: Path) -> None:
    assert check(debian, "--host", status=0)["guest-sampling"]["status"] == "module"
    no_kvm = write("no-kvm", "# CONFIG_KVM is not set\n")
    check(debian, no_kvm, status=0)
    assert "CONFIG_KVM=y" in check(debian, no_kvm, "--host", status=1)["guest-sampling"]["set"]
    riscv = write("riscv", re.sub(r"(?m)^CONFIG_(X86_64|GUEST_PERF_EVENTS)=y\n", "",
                                  debian.read_text()) + "CONFIG_RISCV=y\nCONFIG_RISCV_SBI=y\n")
    assert "only from Linux 6.13" in pack("kconfig", "check", riscv, "--host", status=1).stdout


def test_the_ready_fragments_are_what_the_rules_give() -> None:
    ready = sorted((ROOT / "kernel-configs").glob("*/*.config"))
    assert len(ready) == 12
    for file in ready:
        flags = ["--arch", file.parent.name, "--require", file.stem]
        assert file.read_text() == pack("kconfig", "fragment", *flags).stdout, flags
        check(f"pack:{file.relative_to(ROOT)}", *flags, status=0)
        assert ("BPF" in file.read_text()) == (file.stem == "bpf-tools")


def test_a_config_that_is_cut_short_rules_nothing_out(debian: Path) -> None:
    cut = write("cut", debian.read_text().partition("CONFIG_DEBUG_KERNEL")[0])
    assert "rules nothing out" in pack("kconfig", "check", cut, "--forbid", "tracing",
                                       status=2).stderr
