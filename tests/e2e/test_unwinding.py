"""A real guest records programs that were built in many ways, and `pack report` unwinds them."""

import os
import re
from collections import Counter
from pathlib import Path
from typing import Sequence

import pytest
from bundles import items
from support import LLVM, build, cc, pack, perf_stacks, run, write
from workloads import (CHAIN, RUST, assert_follows_chain, assert_starts_at_main, count, folded,
                       parse_folded)

NO_TABLES = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-fomit-frame-pointer"]
FRAME_POINTERS = ["-fno-omit-frame-pointer", "-O0"]
BUILDS = {
    "static": ["gcc", "-g", "-static"],
    "static-hdr": ["gcc", "-static", "-Wl,--eh-frame-hdr"],
    "dynamic": ["gcc", "-g"],
    "static-pie": ["gcc", "-static-pie"],
    "lld": ["gcc", "-fuse-ld=lld"],
    "gold-lto": ["gcc", "-fuse-ld=gold", "-flto", "-Os", "-no-pie"],
    "clang": [f"clang-{LLVM}", "-g", "-static", "-fuse-ld=lld"],
    "musl": ["musl-gcc", "-static"],
    "debug-frame": ["gcc", "-g", "-gz", *NO_TABLES],
    "no-tables": ["musl-gcc", "-static", *NO_TABLES, "-fstack-clash-protection"],
    "no-build-id": ["gcc", "-Wl,--build-id=none,-z,noseparate-code"],
}
RUST_BUILDS = {"rust": ["-C", "target-feature=+crt-static"],
               "rust-v0": ["-C", "symbol-mangling-version=v0", "-C", "panic=abort"]}


def profile(programs: Sequence[str], base: str = "demo", *flags: str) -> Path:
    """Runs each program in turn in one guest, and gives the recording."""
    build(f"extends: [{base}]\ncontents:\n" + "".join(
        f"  - {{program: /usr/bin/{name}, from: {name}}}\n" for name in programs),
        "--with-perf-tools")
    pack("profile", "out", "-F", "499", *flags, "--", "sh", "-c",
         "; ".join(f"{name} 0.7" for name in programs))
    return Path("out-profile/perf.data").resolve()


@pytest.fixture(scope="module")
def recording(tmp_path_factory: pytest.TempPathFactory) -> Path:
    os.chdir(tmp_path_factory.mktemp("builds"))
    for name, (compiler, *flags) in BUILDS.items():
        cc(name, CHAIN, *flags, compiler=compiler)
    for name, flags in RUST_BUILDS.items():
        run("rustc", "-O", "-g", *flags, "--crate-name", "app", "-o", name, write("app.rs", RUST))
    return profile([*BUILDS, *RUST_BUILDS])


def from_bundle(recording: Path, *flags: str) -> list[str]:
    return ["--symbols", str(recording.parent.parent / "out"), "--no-host", *flags]


@pytest.mark.parametrize("name", BUILDS)
def test_c_programs_unwind_from_main(recording: Path, name: str) -> None:
    assert_follows_chain(folded(recording, *from_bundle(recording, "--comm", name)), name)


@pytest.mark.parametrize("name", RUST_BUILDS)
def test_rust_unwinds_and_is_demangled(recording: Path, name: str) -> None:
    stacks = folded(recording, *from_bundle(recording, "--comm", name))
    assert_starts_at_main(stacks, name)
    assert count(stacks, lambda stack: "app::main;app::outer;app::middle;" in ";".join(stack)) > 80
    assert not count(stacks, lambda stack: any(re.match(r"_ZN|_R[A-Z]", name) for name in stack))


def shortest_aliases(bundle: Path) -> dict[str, str]:
    """One name for all those that share an address in the C library of the bundle."""
    [libc] = [key for key, item in items(bundle).items() if "libc.so.6" in item["name"]]
    at: dict[str, list[str]] = {}
    for address, name in re.findall(r"^(\w+) [tTwW] ([^@\s]+)",
                                    run("nm", bundle / "objects" / libc / "elf").stdout, re.M):
        at.setdefault(address, []).append(name)
    return {name: min(names, key=len) for names in at.values() for name in names}


def test_stacks_equal_those_of_stock_perf(recording: Path) -> None:
    aliases = shortest_aliases(recording.parent.parent / "out/symbols")

    def from_main(names: Sequence[str]) -> tuple[str, ...]:
        # Where we give the file, perf says [unknown]. It has no name for the signal trampoline
        # either, nor for many linkage stubs.
        return tuple("?" if re.search(r"^\[|^__restore_rt$|@plt$", name)
                     else aliases.get(name.partition("@")[0], name)
                     for name in names[names.index("main"):])

    for name in ["static-hdr", "dynamic", "static-pie", "lld"]:
        theirs = Counter(from_main(names) for stack in perf_stacks(
            recording.parent.parent / "out/symbols", recording, "--comm", name)
            for names in [[function for function, _ in stack]] if "main" in names)
        ours: Counter[tuple[str, ...]] = Counter()
        for stack, samples in folded(recording, *from_bundle(recording, "--comm", name,
                                                             "--no-inline")).items():
            if "main" in stack:
                ours[from_main(stack)] += samples
        equal, total = sum((theirs & ours).values()), sum(theirs.values())
        print(f"{name}: {equal} of perf's {total} whole stacks are equal")
        assert total > 100 and equal >= 0.99 * total, (theirs - ours, ours - theirs)


def test_inlined_functions_can_be_left_out(recording: Path) -> None:
    for name in ["static", "clang", "debug-frame"]:
        stacks = folded(recording, *from_bundle(recording, "--comm", name))
        assert count(stacks, lambda stack: stack[-2:] == ("spin", "stir")) > 20
        assert not count(stacks, lambda stack: "stir" in stack and "spin" not in stack)
    plain = folded(recording, *from_bundle(recording, "--no-inline"))
    assert not count(plain, lambda stack: "stir" in stack)


def test_the_vdso_and_the_kernel_are_named(recording: Path) -> None:
    stacks = folded(recording, *from_bundle(recording, "--comm", "dynamic"))
    assert count(stacks, lambda stack: "now" in stack and "__vdso_clock_gettime" in stack)
    assert count(stacks, lambda stack: "call_kernel" in stack and "do_syscall_64" in stack) > 10
    assert not count(stacks, lambda stack: "[kernel]" in stack)


def test_the_account_says_what_was_inferred(recording: Path) -> None:
    def share_inferred(name: str) -> float:
        text = pack("report", recording, *from_bundle(recording, "--comm", name)).stdout
        return sum(map(float, re.findall(r"([\d.]+)% of the samples were inferred", text)))

    # A static program's linkage stubs have no tables either.
    assert share_inferred("musl") > 15 > share_inferred("static-hdr")


def test_the_result_does_not_depend_on_the_threads(recording: Path) -> None:
    for form in ["folded", "html", "text"]:
        flags = from_bundle(recording, "--format", form)
        one, many = (pack("report", recording, *flags, "-j", jobs) for jobs in "15")
        assert one.stdout == many.stdout


def test_a_scan_crosses_code_with_neither_tables_nor_symbols() -> None:
    cc("hidden", CHAIN, "-static", *NO_TABLES, compiler="musl-gcc")
    run("objcopy", *[f"--strip-symbol={name}" for name in ["spin", "large", "middle"]], "hidden")
    stacks = folded(profile(["hidden"]), "--symbols", "out", "--comm", "hidden")
    chains = Counter({stack[stack.index("main"):]: samples for stack, samples in stacks.items()
                      if "main" in stack})
    assert sum(chains.values()) > 0.85 * sum(stacks.values())
    assert chains["main", "outer", "[hidden]", "[hidden]", "[hidden]"] > 5
    assert chains["main", "outer", "[hidden]", "variable", "[hidden]"] > 5


def test_frame_pointer_recordings() -> None:
    cc("kept", CHAIN, *FRAME_POINTERS)
    cc("omitted", CHAIN)
    recording = profile(["kept", "omitted"], "demo", "--call-graph", "fp")
    stacks = parse_folded(Path("out-profile/stacks.folded").read_text())
    assert count(stacks, lambda s: s[-5:] == ("main", "outer", "middle", "large", "spin")) > 5
    report = pack("report", recording, "--symbols", "out", "--comm", "omitted").stdout
    assert "no frame pointers in /usr/bin/omitted" in report and "--call-graph dwarf" in report


@pytest.mark.slow
@pytest.mark.parametrize("arch", ["aarch64", "riscv64"])
def test_other_architectures(arch: str) -> None:
    builds = {"static": ["-static", "-fasynchronous-unwind-tables"],
              "debug-frame": ["-static", "-g", *NO_TABLES], "no-tables": ["-static", *NO_TABLES]}
    if arch == "aarch64":
        builds["signed"] = ["-static", "-mbranch-protection=standard"]
    builds["pointers"] = ["-static", *FRAME_POINTERS]
    for name, flags in builds.items():
        cc(name, CHAIN, *flags, compiler=f"{arch}-linux-gnu-gcc")
    recording = profile(list(builds), f"demo-{arch}")
    for name in builds:
        assert_follows_chain(folded(recording, "--symbols", "out", "--comm", name), name)
    stacks = folded(profile(["pointers"], f"demo-{arch}", "-g", "fp"), "--symbols", "out")
    # RISC-V's kernel cannot walk on from a function of gcc 12 that calls nothing.
    chain = ("main", "outer", "middle", "large", "spin")[3 if arch == "riscv64" else 0:]
    assert count(stacks, lambda stack: stack[-len(chain):] == chain) > 5
