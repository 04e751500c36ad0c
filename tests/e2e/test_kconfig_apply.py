"""The rules against the kernel's own kconfig, and `pack kconfig apply`."""

import json
import shutil
from pathlib import Path

import pytest
from kernel_source import KEPT, KERNEL_ARCH, kernel_tree, make, options
from support import KERNEL_SERIES, ROOT, Result, Word, boot, build, pack, run, verify, write

KERNELS = [pytest.param(version, arch, marks=[pytest.mark.slow] * (index > 0))
           for index, (version, arch) in enumerate(
               (version, arch) for version in sorted({KERNEL_SERIES, "6.12"})
               for arch in KERNEL_ARCH)]


def verdicts(*configs: Word) -> dict[str, str]:
    report = json.loads(pack("kconfig", "check", "--json", *configs, status=None).stdout)
    return {name: verdict["status"] for name, verdict in report["capabilities"].items()}


def tiny(version: str, arch: str, shared: Path) -> Path:
    """Makes o/ a build directory with a tinyconfig, and returns the source."""
    tree = kernel_tree(version)
    original = shared / f"tiny-{version}-{arch}"
    if not original.exists():
        make(tree, original, arch, "tinyconfig")
    shutil.copytree(original, "o", symlinks=True)
    return tree


def merge(tree: Path, arch: str, base: Word, *fragments: Word) -> Path:
    run(tree / "scripts/kconfig/merge_config.sh", "-m", "-O", "o", base, *fragments)
    make(tree, "o", arch, "olddefconfig")
    return Path("o/.config")


def apply(tree: Word, *arguments: Word, status: int = 0) -> Result:
    return pack("kconfig", "apply", tree, "O=o", *arguments, status=status)


@pytest.mark.parametrize("wanted", ["tracing", *(
    pytest.param(name, marks=pytest.mark.slow)
    for name in ("profiling", "bpf-tools", "qemu-guest"))])
@pytest.mark.parametrize("version, arch", KERNELS)
def test_tinyconfig_and_our_fragments_satisfy_check(version: str, arch: str, wanted: str,
                                                    shared: Path) -> None:
    tree = tiny(version, arch, shared)
    base = shutil.copy("o/.config", "tiny")
    pack("kconfig", "check", base, status=1)
    pack("kconfig", "fragment", base, "--require", wanted, "-o", "ours")
    for fragment in (ROOT / f"kernel-configs/{arch}/{wanted}.config", Path("ours")):
        result = merge(tree, arch, base, fragment)
        pack("kconfig", "check", result, "--require", wanted)
    assert options("ours").items() <= options(result).items()
    # What pack foresaw is what kconfig did, for the capabilities not asked for as well.
    assert verdicts(base, "ours") == verdicts(result)
    assert ("BPF_SYSCALL" in options(result)) == (wanted == "bpf-tools")


@pytest.mark.slow
@pytest.mark.parametrize("version, arch", KERNELS)
def test_each_capability_alone_survives_kconfig(version: str, arch: str, shared: Path) -> None:
    tree = tiny(version, arch, shared)
    base = shutil.copy("o/.config", "tiny")
    for capability, status in verdicts(base).items():
        if status == "yes" or capability.startswith("initrd-"):
            continue
        planned = pack("kconfig", "fragment", base, "--require", capability, status=None)
        assert planned.returncode == int((capability, arch) == ("guest-sampling", "riscv64"))
        if planned.returncode == 0:
            result = merge(tree, arch, base, write("ours", planned.stdout))
            assert options("ours").items() <= options(result).items(), capability
            assert verdicts(result)[capability] == "yes"


@pytest.mark.parametrize("version, arch", KERNELS)
def test_apply_prints_all_that_changed(version: str, arch: str, shared: Path) -> None:
    tree = tiny(version, arch, shared)
    base = shutil.copy("o/.config", "tiny")
    report = json.loads(apply(tree, "--require", "tracing", "--json").stdout)
    pack("kconfig", "check", "o/.config", "--require", "tracing")
    before, after = options(base), options("o/.config")
    assert {change["option"]: change["after"] for change in report["changes"]} == {
        f"CONFIG_{name}": after.get(name, "n") for name in {*before, *after}
        if before.get(name) != after.get(name)}
    causes = {change["option"]: change["cause"] for change in report["changes"]}
    assert (causes["CONFIG_FTRACE"], causes["CONFIG_TRACEPOINTS"]) == ("asked", "followed")
    assert "drifted" not in causes.values()
    assert Path("o/.config.old").read_bytes() == Path(base).read_bytes()
    # The build directory serves as the tree, and a second run has nothing to do.
    assert "left as it is" in pack("kconfig", "apply", "o", f"ARCH={KERNEL_ARCH[arch]}",
                                   "--require", "tracing").stderr


def test_an_option_that_is_lost_is_explained_and_nothing_changes(shared: Path) -> None:
    tree = tiny(KERNEL_SERIES, "x86_64", shared)
    shutil.rmtree("o/include", ignore_errors=True)
    before = Path("o/.config").read_bytes()
    write("more", "CONFIG_VIRTIO_NET=y\nCONFIG_PERF_EVENTZ=y\nCONFIG_TRACEPOINTS=y\n"
          "# CONFIG_IRQ_WORK is not set\nCONFIG_LOG_BUF_SHIFT=99\nCONFIG_PRINTK=y\n"
          "CONFIG_HZ_100=y\nCONFIG_HZ_1000=y\n")
    errors = apply(tree, "--fragment", "more", "-v", status=1).stderr
    for expected in ("more:1: `CONFIG_VIRTIO_NET=y` did not survive",
                     "VIRTIO_NET depends on VIRTIO (drivers/net/Kconfig:",
                     "NETDEVICES depends on NET (", "did you mean CONFIG_PERF_EVENTS?",
                     "it has no prompt (init/Kconfig:", "CONFIG_PERF_EVENTS selects it",
                     "99 is not a value that it takes", "CONFIG_HZ_1000 is chosen"):
        assert expected in errors
    assert "stands against kernel-symbols" in apply(
        tree, "--fragment", write("against", "CONFIG_KALLSYMS=n\n"), status=1).stderr
    assert "is for x86_64, but ARCH is arm64" in apply(tree, "ARCH=arm64", status=2).stderr
    assert "CONFIG_KALLSYMS n -> y" in apply(tree, "--dry-run").stdout
    assert Path("o/.config").read_bytes() == before
    assert not Path("o/include/config/auto.conf").exists()


@pytest.mark.slow
def test_apply_works_in_the_tree_itself_and_tells_drift_apart(plain: Path) -> None:
    run("cp", "-a", kernel_tree(KERNEL_SERIES), "linux")
    assert "copy the production config" in pack("kconfig", "apply", "linux", status=2).stderr
    assert "not a kernel source tree" in pack("kconfig", "apply", ".", status=2).stderr
    text = (plain / "kernel.config").read_text() + "CONFIG_UPROBE_EVENTS=n\nCONFIG_GONE=y\n"
    Path("linux/.config").symlink_to(write("production", text).absolute())
    asked, _, drift = pack("kconfig", "apply", "linux", "--require",
                           "uprobes").stdout.partition("in any case")
    assert "CONFIG_UPROBE_EVENTS n -> y" in asked and "CONFIG_GONE y -> n" in drift
    assert options("production")["UPROBE_EVENTS"] == "y"


@pytest.mark.slow
def test_a_tiny_kernel_samples_without_bpf_and_then_traces() -> None:
    tree = kernel_tree(KERNEL_SERIES, whole=True)
    for wanted in ("profiling", "tracing"):
        # The objects are kept, so that only the first run takes minutes.
        output = KEPT / f"tiny-{wanted}"
        make(tree, output, "x86_64", "tinyconfig")
        pack("kconfig", "apply", tree, f"O={output}", "--require", f"qemu-guest,{wanted}",
             "--fragment", write("more", "CONFIG_IKCONFIG=y\n"))
        assert not {"BPF", "BPF_SYSCALL"} & options(output / ".config").keys()
        assert ("FTRACE" in options(output / ".config")) == (wanted == "tracing")
        make(tree, output, "x86_64", "bzImage")
        assert verdicts(output / "arch/x86/boot/bzImage") == verdicts(output / ".config")

        build(f"extends: [base]\nkernel: {{from: {output}}}", "--with-perf-tools",
              "--tool", "trace-cmd", "--tool", "strace")
        checks = verify("out", "--boot", "--timeout", "300", status=0)
        assert checks["boot-stacks"]["status"] == "pass"
        tools = checks["boot-tools"]
        if wanted == "tracing":
            assert tools["status"] == "pass" and "trace saw a system call" in tools["message"]
        else:
            assert tools["status"] == "warn" and "does not work on this kernel" in tools["message"]
        console = boot("out/kernel", "out/initrd.cpio.gz",
                       '-- "perf record -g -e cpu-clock -o /tmp/p -- pack-record --probe 2>/said &&'
                       ' pack-record -a -d 1 -o /tmp/q && echo === && cat /said; echo ===;'
                       ' reboot -f"')
        said = console.split("===\n")[1].splitlines()
        assert said and all(line.startswith("[ perf record: ") for line in said), console


def test_a_dev_kernel_has_its_own_name_and_keeps_its_protections(shared: Path) -> None:
    tree = tiny(KERNEL_SERIES, "x86_64", shared)
    merge(tree, "x86_64", shutil.copy("o/.config", "tiny"), write(
        "fips", 'CONFIG_CRYPTO=y\nCONFIG_CRYPTO_MANAGER=y\nCONFIG_CRYPTO_DRBG_MENU=y\n'
        '# CONFIG_CRYPTO_MANAGER_DISABLE_TESTS is not set\nCONFIG_CRYPTO_FIPS=y\n'
        'CONFIG_LOCALVERSION="-acme"\n'))
    production = options("o/.config")
    assert production["CRYPTO_FIPS"] == "y"
    # In 6.1 probes need modules, and FIPS mode allows only signed ones.
    if KERNEL_SERIES == "6.1":
        assert "turn off CONFIG_CRYPTO_FIPS" in apply(tree, "--require", "kprobes", status=1).stderr
        assert options("o/.config") == production
    accepted = write("accepted", "# CONFIG_CRYPTO_FIPS is not set\n")
    assert "Turned off: CONFIG_CRYPTO_FIPS" in apply(tree, "--require", "kprobes", "--fragment",
                                                     accepted).stdout
    apply(tree, "--require", "tracing")
    assert options("o/.config")["LOCALVERSION"] == '"-acme-pack"'


def test_forbidding_capabilities(plain: Path, shared: Path) -> None:
    tiny(KERNEL_SERIES, "x86_64", shared)
    pack("kconfig", "check", "o/.config", "--forbid", "tracing,bpf")
    pack("kconfig", "check", "o/.config", "--forbid", "bpf", "--require", "profiling", status=1)
    assert "kprobes is forbidden" in pack("kconfig", "check", plain / "kernel.config", "--forbid",
                                          "kprobes", status=1).stderr
    assert "does not rule it out" in pack("kconfig", "check", write("part", "CONFIG_SMP=y\n"),
                                          "--forbid", "bpf", status=1).stderr
    lockdown = write("lockdown", "CONFIG_LOCK_DOWN_KERNEL_FORCE_CONFIDENTIALITY=y\n")
    assert verdicts(plain / "kernel.config", lockdown)["tracepoints"] == "no"
