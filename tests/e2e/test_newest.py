"""The main job on the newest kernel in Debian's unstable suite, with that suite's perf as oracle.

When these fail and pack has not changed, Linux or perf has."""

import re
import shutil
from collections import Counter
from pathlib import Path
from typing import Iterator

import pytest
from bundles import items, symbols
from support import (PACK, Word, build, cc, pack, parse_json, read, record, run, run_in_guest,
                     shared_file, verify, write)
from workloads import CHAIN, assert_follows_chain, count, folded, parse_folded

pytestmark = pytest.mark.slow

APP = """\
extends: [base]
apt: {suite: sid}
kernel: {from: "apt:linux-image-cloud-amd64"%s}
contents:
  - program: /usr/bin/app
    from: app
"""


@pytest.fixture(scope="module")
def work(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    """The README's steps, in out/ and profile/, and the suite's perf with its libraries."""
    folder = tmp_path_factory.mktemp("newest")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        build("apt: {suite: sid}\nsymbols: {guest: keep}\n"
              "contents: [{program: /usr/bin/perf, from: 'apt:linux-perf'}]",
              "--compression", "none", out="perf-image")
        pack("extract", "perf-image", "perf")
        cc("app", CHAIN, "-g")
        build(APP % "", "--with-perf-tools")
        pack("profile", "out", "-o", "profile", "--", "app", "3")
    yield folder
    shutil.rmtree(folder)


def newest_perf(work: Path, bundle: Word, *argv: Word) -> str:
    libraries = sorted({str(file.parent) for file in (work / "perf").rglob("*.so*")})
    return run(next((work / "perf").rglob("ld-linux*")), "--library-path", ":".join(libraries),
               work / "perf/usr/bin/perf", *symbols("perf-args", bundle).stdout.split(), *argv,
               env={"HOME": "/nonexistent"}).stdout


def kernel_leaves(work: Path, bundle: Word, recording: Word) -> Counter[str]:
    """The function of each sample that fell in the kernel or a module, as that perf names it."""
    rows = map(str.split, newest_perf(work, bundle, "script", "-f", "-G", "-F", "ip,sym", "-i",
                                      recording).splitlines())
    return Counter(row[1] for row in rows if int(row[0], 16) >> 63)


def assert_agrees_on_the_kernel(work: Path, bundle: Word, recording: Word) -> Counter[str]:
    theirs = kernel_leaves(work, bundle, recording)
    ours: Counter[str] = Counter()
    for stack, samples in folded(recording, "--symbols", bundle, "--no-host").items():
        ours[stack[-1]] += samples
    assert theirs.total() > 10 and theirs["[unknown]"] <= theirs.total() / 100
    del theirs["[unknown]"]
    assert theirs == {name: ours[name] for name in theirs}
    return theirs


def test_the_image_boots_and_its_profile_is_named(work: Path) -> None:
    assert int(record(work / "out")["kernel"]["release"].split(".")[0]) >= 7
    checks = verify(work / "out", "--boot", "--timeout", "600", status=0)
    for name in ("kernel-symbols", "boot", "boot-stacks"):
        assert checks[name]["status"] == "pass"
    stacks = parse_folded((work / "profile/stacks.folded").read_text())
    assert_follows_chain(stacks, "the newest kernel")
    named = count(stacks, lambda stack: "main" in stack and not any(
        name.startswith("[") and name not in ("[libc.so.6]", "[vdso]") for name in stack))
    assert named >= 0.9 * stacks.total()
    assert count(stacks, lambda stack: "call_kernel" in stack and "do_syscall_64" in stack)
    assert count(stacks, lambda stack: "main" in stack and "__vdso_clock_gettime" in stack)


def test_the_newest_perf_reads_each_form_of_the_bundle(work: Path) -> None:
    recording = work / "profile/perf.data"
    expected = assert_agrees_on_the_kernel(work, work / "out", recording)
    symbols("export", work / "out", "-o", "exported.tar.zst")
    symbols("collect", recording, "--symbols", work / "out", "-o", "collected")
    symbols("add", "added", work / "out/kernel")
    for bundle in ("exported.tar.zst", "collected", "added"):
        assert kernel_leaves(work, bundle, recording) >= expected, bundle
    stacks = newest_perf(work, work / "out", "script", "-f", "-F", "ip,sym", "--no-inline", "-i",
                         recording).strip().split("\n\n")
    assert sum(" main\n" in stack for stack in stacks) > len(stacks) / 2


def test_it_gives_a_kernel_with_no_names_none_of_the_host_s(work: Path) -> None:
    symbols("collect", work / "profile/perf.data", "-o", "collected")
    assert set(kernel_leaves(work, "collected", work / "profile/perf.data")) == {"[unknown]"}


def test_it_reads_the_bundles_of_the_released_pack(work: Path) -> None:
    run("tar", "xf", shared_file("released-1/files.tar.zst"))
    for bundle in ("out", "symbols.tar.zst"):
        assert_agrees_on_the_kernel(work, bundle, "perf.data")


@pytest.mark.parametrize("arch, flavour", [("x86_64", "cloud-amd64"), ("aarch64", "cloud-arm64")])
def test_names_in_the_image_are_those_of_the_real_system_map(arch: str, flavour: str) -> None:
    def names(debug: str) -> set[str]:
        build(f"arch: {arch}\napt: {{suite: sid}}\ncontents: []\n"
              f"kernel: {{from: 'apt:linux-image-{flavour}'{debug}}}")
        text = next(Path("out/symbols").glob("*/*/kallsyms")).read_text()
        return set(re.sub(r" \w ", " ", text).splitlines())

    ours = names("")
    assert len(ours) > 30000 and ours < names(f", debug: 'apt:linux-image-{flavour}-dbg'")
    assert {item["holds"] for item in items("out").values() if item["kind"] == "vdso"} == {"full"}


def test_its_perf_builds_and_what_that_records_is_named(work: Path,
                                                        monkeypatch: pytest.MonkeyPatch) -> None:
    # The perf that was built last is the one that other builds get.
    monkeypatch.setenv("PACK_CACHE_DIR", str(PACK.parent / "newest-cache"))
    cc("app", CHAIN, "-g", "-O1", "-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer")
    write("read-disk", "for i in $(seq 40); do dd if=/dev/ram0 of=/dev/null bs=1M; done\n")
    build(APP % ", modules: [virtio_pci, virtio_blk, brd]"
          + "  - {file: /read-disk, from: read-disk}\ntools: {perf: 'apt:linux-source'}",
          "--with-perf-tools")
    facts = parse_json(pack("tools", "show", write("built", read("out", "/usr/bin/perf")),
                            "--json").stdout)
    assert record()["kernel"]["release"].startswith(facts["version"].rpartition(".")[0])
    verify("out", "--boot", "--timeout", "600", status=0)

    plain = "perf record -N -e cpu-clock -F 199"
    run_in_guest(Path("out"), f"pack-record -o ours app 1; pack-record -o module sh /read-disk; "
                              f"{plain} --call-graph dwarf -o default app 1; "
                              f"{plain} --call-graph fp,defer -o deferred app 1")
    assert "[vdso]" in newest_perf(work, "out", "buildid-list", "-f", "-i", "guest/ours")
    for name in ("ours", "default"):
        stacks = folded(f"guest/{name}", "--symbols", "out", "--no-host")
        assert_follows_chain(stacks, name)
        assert count(stacks, lambda stack: "main" in stack and "__vdso_clock_gettime" in stack)
        assert_agrees_on_the_kernel(work, "out", f"guest/{name}")
    assert any(name.startswith("brd_")
               for name in assert_agrees_on_the_kernel(work, "out", "guest/module"))

    assert "CALLCHAIN_DEFERRED" in newest_perf(work, "out", "report", "-f", "--stats", "-i",
                                               "guest/deferred")
    theirs = newest_perf(work, "out", "script", "-f", "-F", "ip,sym", "--no-inline", "-i",
                         "guest/deferred").strip().split("\n\n")
    stacks = folded("guest/deferred", "--symbols", "out", "--no-host")
    joined = count(stacks, lambda stack: "middle" in stack and "do_syscall_64" in stack)
    assert joined == sum(" middle\n" in stack and " do_syscall_64\n" in stack for stack in theirs)
    assert joined > 10
