"""Good images are damaged in seeded ways, and pack's verdict must be that of the real thing."""

import random
import re
import shutil
import struct
from pathlib import Path
from typing import Callable

import pytest
from support import boot, build, cc, listing, pack, parse_json, read, run, run_in_guest, write

ROUNDS = 60
MAIN = "extern int size; int mid(void); int main(void) { return mid() + size - 49; }"
MID = "int leaf(void); int mid(void) { return leaf(); }"
LEAF = "int size = 7; int leaf(void) { return 42; }"
Damage = Callable[[Path], object]


def library(path: str, source: str, *flags: str, compiler: str = "gcc") -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    cc("made", source, "-shared", "-fPIC", f"-Wl,-soname,{Path(path).name}", *flags,
       compiler=compiler).rename(path)


def make_parts() -> None:
    write("v2", "V1 { global: size; }; V2 { global: leaf; };")
    write("v1", "V1 { global: size; leaf; };")
    library("good/lib/libleaf.so", LEAF, "-Wl,--version-script=v2")
    library("good/lib/libmid.so", MID, "-Lgood/lib", "-lleaf")
    Path("good/bin").mkdir()
    cc("app", MAIN, "-Lgood/lib", "-lmid", "-lleaf",
       "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../first:$ORIGIN/../lib").rename("good/bin/app")
    library("older/libleaf.so", LEAF, "-Wl,--version-script=v1")
    write("moved", "V1 { global: size; leaf; }; V2 { global: other; };")
    library("elsewhere/libleaf.so", LEAF + "int other;", "-Wl,--version-script=moved")
    library("poorer/libleaf.so", "int size = 7;", "-Wl,--version-script=v2")
    library("no-data/libleaf.so", "int leaf(void) { return 42; }", "-Wl,--version-script=v2")
    library("foreign/libleaf.so", LEAF, compiler="aarch64-linux-gnu-gcc")
    library("poorer/libmid.so", "int other;")
    write("text/libleaf.so", "INPUT(libleaf.so.1)\n" * 9)


def damages(chance: random.Random) -> list[Damage]:
    victim = chance.choice(["bin/app", "lib/libmid.so", "lib/libleaf.so"])
    stand_in = Path(chance.choice(["older/libleaf.so", "poorer/libleaf.so", "no-data/libleaf.so",
                                   "foreign/libleaf.so", "poorer/libmid.so", "text/libleaf.so",
                                   "good/lib/libleaf.so", "elsewhere/libleaf.so"]))
    folder = chance.choice(["lib", "first", "unused", "lib/glibc-hwcaps/x86-64-v2"])

    def swap(top: Path) -> None:
        write(top / folder / stand_in.name, stand_in.read_bytes(), 0o755)

    def truncate(top: Path) -> None:
        whole = (Path("good") / victim).read_bytes()
        write(top / victim, whole[:chance.randrange(64, 9000)], 0o755)

    def move(top: Path) -> None:
        (top / "first").mkdir(exist_ok=True)
        if (top / "lib/libmid.so").exists():
            (top / "lib/libmid.so").rename(top / "first/libmid.so")

    return [swap, swap, swap, swap, truncate, move,
            lambda top: (top / "lib" / stand_in.name).unlink(missing_ok=True)]


def drop_section_table(file: Path) -> None:
    data = file.read_bytes()
    if data.startswith(b"\x7fELF"):
        file.write_bytes(data[:40] + bytes(8) + data[48:60] + bytes(4) + data[64:])


def blamed(report: str, pattern: str, *checks: str) -> set[str]:
    return {name for found in parse_json(report)["diagnostics"] if found["severity"] == "error" and
            found["id"].removeprefix("check-") in checks
            for name in re.findall(pattern, found["cause"])[:1]}


def test_a_program_passes_if_and_only_if_the_real_loader_runs_it() -> None:
    make_parts()
    for seed in range(ROUNDS):
        chance = random.Random(seed)
        top = Path(shutil.copytree("good", f"tree/opt/{seed}"))
        for _ in range(chance.choice([1, 1, 2])):
            chance.choice(damages(chance))(top)
        for file in top.glob("**/lib*.so") if seed % 3 == 0 else []:
            drop_section_table(file)
    write("tree/try", "for top in /opt/*; do $top/bin/app; echo $top $?; done > said 2> /dev/null")
    build("extends: [demo]\nsymbols: {guest: keep}\nchecks: {allow: [programs, libraries]}\n"
          "contents: [{program: /bin/true, from: /bin/true}, {overlay: tree}]")
    run_in_guest(Path("out"), "sh /try", ["-cpu", "max"])
    said = dict(line.split() for line in Path("guest/said").read_text().splitlines())
    failing = {top for top, status in said.items() if status != "0"}
    report = pack("verify", "out/initrd.cpio.gz", "--json", status=1).stdout
    print(f"{len(failing)} of {len(said)} damaged programs do not run")
    assert len(said) == ROUNDS and ROUNDS / 4 < len(failing) < ROUNDS * 3 / 4
    assert blamed(report, r"/opt/\d+", "programs", "libraries") == failing


def unsigned(module: bytes) -> bytes:
    return module[:-struct.unpack(">I", module[-32:-28])[0] - 40]


def other_version(module: bytes, chance: random.Random) -> bytes:
    rows = run("readelf", "-SW", write("module.ko", module)).stdout
    [(offset, size)] = re.findall(r"__versions +\w+ +\w+ (\w+) (\w+)", rows)
    at = int(offset, 16) + 64 * chance.randrange(int(size, 16) // 64)
    return module[:at] + bytes([module[at] ^ 1]) + module[at + 1:]


def test_a_module_passes_if_and_only_if_the_real_kernel_loads_it() -> None:
    kernel = "kernel: {from: 'apt:linux-image-cloud-amd64'"
    build(f"extends: [base]\n{kernel}, modules: ['nls_*']}}\ncontents: []", out="good")
    paths = [path for path in listing("good") if path.endswith(".ko")]
    changes: list[Callable[[bytes, random.Random], bytes]] = [
        lambda module, _: module, lambda module, _: module, other_version,
        lambda module, chance: module[:chance.randrange(len(module) - 99)],
        lambda module, _: module.replace(b"SMP preempt mod", b"SMP preempx mod"),
        lambda module, _: module.replace(b"register_nls\0", b"register_nlz\0")]
    for seed, path in enumerate(paths):
        chance = random.Random(seed)
        write("tree" + path, chance.choice(changes)(unsigned(read("good", path)), chance))
    build(f"{kernel}}}\nchecks: {{allow: [modules]}}\n"
          "contents: [{layer: good/initrd.cpio.gz}, {overlay: tree}]")
    console = boot("out/kernel", "out/initrd.cpio.gz", "-- cat /proc/modules")
    names = {Path(path).stem: Path(path).stem.replace("-", "_") for path in paths}
    refused = {file for file, name in names.items() if not re.search(rf"\b{name} \d+ \d", console)}
    report = pack("verify", "out/initrd.cpio.gz", "--kernel", "out/kernel", "--json", status=1)
    print(f"the kernel refuses {len(refused)} of {len(names)} modules")
    assert len(names) / 4 < len(refused) < len(names) * 9 / 10
    assert blamed(report.stdout, r"([\w-]+)\.ko", "modules") == refused


def test_every_module_of_debian_s_kernel_comes_with_what_modprobe_loads() -> None:
    kernel = "kernel: {from: 'apt:linux-image-cloud-amd64', modules: [%s]}\ncontents: []"
    whole = build(kernel % "'*'", "--format", "dir", "--json", out="all")
    assert {check["id"]: check["status"] for check in parse_json(whole.stdout)["checks"]}[
        "modules"] == "pass"
    [folder] = Path("all/rootfs/lib/modules").iterdir()
    files = sorted(folder.rglob("*.ko"))
    assert len(files) > 800
    for seed in range(4):
        asked = [file.stem for file in random.Random(seed).sample(files, 25)]
        theirs = run("/sbin/modprobe", "-C", "/dev/null", "-d", "all/rootfs", "-S", folder.name,
                     "--show-depends", "-a", *asked).stdout
        plan = parse_json(build(kernel % ", ".join(asked), "--dry-run", "--json").stdout)["entries"]
        ours = {Path(entry["path"]).name: entry.get("reason", "") for entry in plan
                if entry["path"].endswith(".ko")}
        loaded = set(re.findall(r"([^/]+\.ko)\b", theirs))
        # kmod reads only a module's first `softdep`, and leaves the rest for the kernel to ask for.
        assert loaded <= set(ours)
        assert all(ours[name].startswith(("wanted by", "needed by")) for name in set(ours) - loaded)


@pytest.mark.parametrize("flags, unpacks", [
    (["--x86"], True), (["--arm"], False), (["--delta"], False), (["--x86=start=16"], False)])
def test_the_kernel_knows_only_some_filters_of_xz(plain: Path, flags: list[str],
                                                  unpacks: bool) -> None:
    run("sh", "-c", 'gzip -dc "$0" | xz --check=crc32 "$@" --lzma2=preset=0 > image',
        plain / "initrd.cpio.gz", *flags)
    assert ("it works" in boot(plain / "kernel", "image", "-- echo it works")) == unpacks
    pack("verify", "image", "--kernel-config", plain / "kernel.config", status=int(not unpacks))
