"""Debian's kernels against their debug packages, and `perf kvm` on a nested guest."""

import re
import tarfile
from bisect import bisect
from collections import Counter
from pathlib import Path

import pytest
from bundles import gdb, holdings, items, symbols
from support import PACK, boot, build, perf_stacks, record, run, run_in_guest, write
from workloads import folded

pytestmark = pytest.mark.slow
FIRST_MODULE_ADDRESS = 0xffffffffc0000000


def functions(text: str) -> set[tuple[str, str]]:
    return set(re.findall(r"^(ffff\w+) [tTwW] (\S+)$", text, re.M))


@pytest.mark.parametrize("package, series", [("linux-image-cloud-amd64", "6.1."),
                                             ("linux-image-6.12-cloud-amd64", "6.12.")])
def test_names_in_the_image_are_those_of_the_real_system_map(package: str, series: str) -> None:
    symbols("add", "b", f"apt:{package}", "--level", "names")
    (key, kernel), = [pair for pair in items("b").items() if pair[1]["kind"] == "kernel"]
    release = kernel["name"]
    assert release.startswith(series) and kernel["kaslr"] is True
    build(f"contents: [{{file: /map, from: 'apt:linux-image-{release}-dbg', "
          f"path: usr/lib/debug/boot/System.map-{release}}}]", "--format", "tar")
    real = functions(run("tar", "-xOf", next(Path("out").glob("*.tar*")), "--wildcards",
                         "*map").stdout)
    ours = functions(Path("b/[kernel.kallsyms]", key, "kallsyms").read_text())
    assert len(ours) > 30000 and ours <= real
    # The kernel's tables leave out what lies outside its text, which is not run after boot.
    place = {name: address for address, name in real}
    assert not {name for address, name in real - ours
                if place["_stext"] <= address < place["_etext"]}


def test_debug_package_serves_modules_the_vdso_and_annotate() -> None:
    build("extends: [demo]\nkernel: {debug: apt:linux-image-cloud-amd64-dbg}\n"
          "symbols: {kernel: full}", "--with-perf-tools")
    found = {Path(item["name"]).name: key for key, item in items("out").items()}
    kernel = record()["kernel"]["build_id"]
    held = holdings("out")
    assert held[kernel] == held[found["virtio_blk.ko"]] == held[found["[vdso]"]] == "full"
    assert "virtio_blk.c" in gdb("out/symbols", "-ex", "info line virtio_queue_rq",
                                 f"out/symbols/buildid/{found['virtio_blk.ko']}/debuginfo")
    assert "--guestvmlinux" in symbols("perf-args", "out", "--guest", "--no-kaslr", "-o",
                                       "f").stdout

    run_in_guest(Path("out"), "pack-record workload 1")
    assert "--guestvmlinux" not in symbols("perf-args", "out", "--guest", "-o", "f", "--kallsyms",
                                           "guest/perf.data.kallsyms").stdout
    symbols("collect", "guest/perf.data", "--symbols", "out", "-o", "names")
    symbols("export", "out", "--level", "names", "-o", "names.tar.zst")
    assert holdings("names")[kernel] == "names"
    assert set(holdings("names.tar.zst").values()) <= {"code", "names"}
    for bundle in ("names", "out/symbols"):
        stacks = perf_stacks(Path(bundle), "guest/perf.data")
        assert any("vfs_read" in dict(stack) for stack in stacks)
    inlined = folded("guest/perf.data", "--symbols", "out")
    assert any(stack[at:at + 2] == ("do_syscall_64", "do_syscall_x64")
               for stack in inlined for at in range(len(stack)))
    line = symbols("lookup", "out", "virtio_blk.ko", *re.findall(r"^(\w+) t virtio_queue_rq$", run(
        "nm", f"out/symbols/buildid/{found['virtio_blk.ko']}/debuginfo").stdout, re.M)).stdout
    assert re.search(r"virtio_queue_rq at \S*virtio_blk.c:\d+", line)
    hottest = Counter(stack[-1][0] for stack in stacks if "vfs_read" in dict(stack)).most_common(1)
    annotated = run("perf", "--buildid-dir", Path("out/symbols").resolve(), "annotate", "--stdio",
                    "-f", "--no-source", "-i", "guest/perf.data", "-s", hottest[0][0]).stdout
    assert f"<{hottest[0][0]}>:" in annotated


# It starts the inner guest, takes that boot's files, and records it with the flags that pack gives.
OUTER = """\
cd /tmp; truncate -s 16M disk
qemu -enable-kvm -cpu host -m 256 -nodefaults -display none -L /firmware -serial file:console \\
  -kernel /inner/kernel -initrd /inner/initrd.cpio -drive file=disk,format=raw,if=virtio \\
  -append 'console=ttyS0 quiet %s -- "cd /tmp; cp /proc/kallsyms /proc/modules .;
    tar cf /dev/vda .; sync; echo busy; while :; do cat /dev/ram0 >/dev/null; done"' &
until grep -q '^busy' console 2>/dev/null; do kill -0 $! || exit; sleep 1; done
tar xf disk
perf kvm $(pack symbols perf-args /inner/symbols.tar.zst --guest %s) \\
  record -e cpu-clock -F 200 -a -o perf.data sleep 5
kill $!; tar cf /dev/vda kallsyms modules perf.data; sync
""".replace(";\n   ", ";")


def names_by_kallsyms() -> list[tuple[int, str]]:
    rows = [line.split() for line in Path("kallsyms").read_text().splitlines()]
    return sorted((int(row[0], 16), row[2]) for row in rows if row[1] in "tTwW")


def assert_guest_samples_are_named(argument: str, flags: str) -> None:
    given = symbols("perf-args", "inner", "--guest", "-o", "files", *flags.split()).stdout.split()
    dump = run("perf", "kvm", *given, "report", "--stdio", "-f", "--sort", "sym", "-n", "-i",
               "perf.data").stdout
    # Static functions of the same name have a row each.
    reported: Counter[str] = Counter()
    for row_samples, row_name in re.findall(r"% +(\d+) +\[g\] (\S+)", dump):
        reported[row_name] += int(row_samples)
    # The oracle is each raw address of a guest sample, looked up in that boot's own kallsyms.
    raw = run("perf", "report", "-D", "-f", "-i", "perf.data").stdout
    table = names_by_kallsyms()
    modules = [range(int(row[5], 16), int(row[5], 16) + int(row[1]))
               for row in map(str.split, Path("modules").read_text().splitlines())]
    expected: Counter[frozenset[str]] = Counter()
    for found in re.findall(r"PERF_RECORD_SAMPLE\(IP, 0x4\): \S+ (0x\w+)", raw):
        at = int(found, 16)
        start = table[bisect(table, (at, "~")) - 1][0]
        # Some user addresses come labelled as the kernel's, and must stay without a name.
        if table[0][0] <= at < FIRST_MODULE_ADDRESS or \
                (argument == "" and any(at in span for span in modules)):
            expected[frozenset(name for address, name in table if address == start)] += 1
    named = sum(count for name, count in reported.items() if not name.startswith("0x"))
    print(f"{named} of {reported.total()} guest kernel samples named")
    for aliases, count in expected.items():
        assert sum(reported[name] for name in aliases) == count, aliases
    assert named == expected.total() > 100
    assert all(name.startswith("0x") for name in re.findall(r"\[u\] (\S+)", dump))
    assert any(name.startswith("brd_") for name in reported) == (argument == "")

    guest_flags = flags.replace("--", "--guest-").split()
    stacks = folded("perf.data", "--guest-symbols", "inner", *guest_flags)
    ours: Counter[str] = Counter()
    for stack, samples in stacks.items():
        if "[guest kernel]" in stack and not stack[-1].startswith("["):
            ours[stack[-1]] += samples
    assert ours.total() == expected.total()
    for aliases, count in expected.items():
        assert sum(ours[name] for name in aliases) == count, aliases


@pytest.mark.parametrize("argument, flags", [("", "--kallsyms kallsyms --modules modules"),
                                             ("nokaslr", "--no-kaslr")])
def test_perf_kvm_names_a_nested_guest(argument: str, flags: str) -> None:
    build("extends: [demo]\nkernel: {modules: [brd]}", "--compression", "none", out="inner")
    symbols("export", "inner", "-o", "symbols.tar.zst")
    write("outer.sh", OUTER % (argument, flags))
    build(f"""
        extends: [demo]
        kernel: {{modules: [kvm_amd]}}
        symbols: {{guest: keep}}
        contents:
          - {{program: /usr/bin/qemu, from: /usr/bin/qemu-system-x86_64}}
          - {{program: /usr/bin/pack, from: {PACK}}}
          - {{file: /firmware/bios-256k.bin, from: /usr/share/seabios/bios-256k.bin}}
          - {{file: /firmware/linuxboot_dma.bin, from: /usr/share/qemu/linuxboot_dma.bin}}
          - {{file: /firmware/kvmvapic.bin, from: /usr/share/qemu/kvmvapic.bin}}
          - {{file: /inner/kernel, from: inner/kernel}}
          - {{file: /inner/initrd.cpio, from: inner/initrd.cpio}}
          - {{file: /inner/symbols.tar.zst, from: symbols.tar.zst}}
          - {{file: /outer.sh, from: outer.sh}}
        """, "--with-perf-tools", "--compression", "none")
    with open("disk", "wb") as disk:
        disk.truncate(64 << 20)
    console = boot("out/kernel", "out/initrd.cpio", "-- sh /outer.sh",
                   ["-m", "1500", "-cpu", "qemu64,+svm,+npt", "-drive",
                    "file=disk,format=raw,if=virtio"])
    with tarfile.open("disk") as archive:
        assert "perf.data" in archive.getnames(), console
        archive.extractall()
    assert_guest_samples_are_named(argument, flags)
