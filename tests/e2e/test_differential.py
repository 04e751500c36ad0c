"""Programs made from a seed are built in many ways and recorded. Stock perf gives the addresses of
each stack and llvm-symbolizer their names, and `pack report` must come to the same."""

import json
import random
import re
from collections import Counter
from pathlib import Path

import pytest
from support import LLVM, pack, run, write
from workloads import Stacks, folded

FUNCTIONS = 24
CHOICES = [
    ["-O1", "-O2", "-O3", "-Os"],
    ["-gdwarf-4", "-gdwarf-5", "-gdwarf-5 -gz", "-gdwarf-4 -gsplit-dwarf"],
    ["-pie", "-no-pie", "-static -Wl,--eh-frame-hdr"],
    ["", "-ffunction-sections -Wl,--gc-sections"],
    ["", "-fno-omit-frame-pointer"],
    ["", "", "-flto"],
]
# How to define a function, how to call it, and what its programmer calls it.
SCOPES = [("{0} void {1}(int n) {{ {2} }}", "{0}", "{0}"),
          ("{0} static void {1}(int n) {{ {2} }}", "{0}", "{0}"),
          ("namespace net {{ {0} static void {1}(int n) {{ {2} }} }}", "net::{0}", "net::{0}"),
          ("namespace {{ {0} void {1}(int n) {{ {2} }} }}", "{0}", "(anonymous namespace)::{0}"),
          ("template <class T> {0} void {1}(T n) {{ {2} }}", "{0}<long>", "{0}<long>")]


def generate(chance: random.Random) -> tuple[str, set[str]]:
    """Gives a program in which each function spins and calls earlier ones, and their names."""
    lines = ["volatile unsigned sink;"]
    calls: list[str] = []
    names = set()
    for number in range(FUNCTIONS):
        define, call, name = chance.choice(SCOPES)
        body = f"for (int i = 0; i < n; ++i) sink = sink * {number + 3} + i;" + "".join(
            f"\n{callee}(n); sink = sink + {number};"
            for callee in chance.sample(calls, min(len(calls), chance.choice([1, 2]))))
        kind = chance.choice(["__attribute__((noinline))", "__attribute__((always_inline))"])
        if "always" in kind:
            body = body.replace("\n", " ")
            define = define.replace("void", "inline void")
        lines += [define.format(kind, f"fn{number}x", body),
                  f"void unused{number}(int n) {{ sink = n + {number}; }}"]
        calls.append(call.format(f"fn{number}x"))
        names.add(name.format(f"fn{number}x"))
    lines.append("int main(int count, char**) { for (int i = 0; i < 60; ++i) {" +
                 "".join(f"{call}(count * 20000);" for call in calls[-8:]) + "} }")
    return "\n".join(lines) + "\n", names


def stem(name: str) -> str:
    """The two tools differ in how much of a scope, a signature and a clone's ending they show."""
    found = re.search(r"fn\d+x|unused\d+", name)
    return found[0] if found else name


def peers_stacks(program: Path, for_names: Path) -> Stacks:
    [(offset, address)] = re.findall(r"LOAD +(\w+) (\w+) .* R E", run("readelf", "-lW",
                                                                      program).stdout)
    # perf 6.1 gives a frame's offset in its file, and later versions its address in the process.
    script = run("perf", "script", "--no-inline", "-F", "ip,dso", "-i", "perf.data").stdout
    [(start, size, place)] = re.findall(rf"\[(\w+)\((\w+)\) @ (\w+) .* r-xp {program}$", run(
        "perf", "script", "--show-mmap-events", "-F", "pid", "-i", "perf.data").stdout, re.M)

    def in_file(ip: int) -> int:
        within = ip - int(start, 16)
        return within + int(place, 16) if 0 <= within < int(size, 16) else ip

    stacks = [[hex(in_file(int(line.split()[0], 16)) - int(offset, 16) + int(address, 16))
               for line in sample.splitlines() if str(program) in line]
              for sample in script.strip().split("\n\n")]
    answers = json.loads(run(f"llvm-symbolizer-{LLVM}", "--output-style=JSON", "--obj", for_names,
                             *{address for stack in stacks for address in stack}).stdout)
    names = {answer["Address"]: [stem(frame["FunctionName"]) for frame in answer["Symbol"]]
             for answer in answers}
    named = [[name for address in stack for name in names[address]][::-1] for stack in stacks]
    return Counter(tuple(stack[stack.index("main"):]) for stack in named if "main" in stack)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
@pytest.mark.parametrize("compiler", ["g++", f"clang++-{LLVM}"])
def test_every_name_is_llvm_symbolizer_s(compiler: str, linker: str, seed: int) -> None:
    chance = random.Random(f"{compiler} {linker} {seed}")
    source, names = generate(chance)
    flags = " ".join(chance.choice(choices) for choices in CHOICES).split()
    # Each compiler's plug-in is for its own linkers, and neither splits DWARF while it links.
    if (linker == "lld") == (compiler == "g++") or "-gsplit-dwarf" in flags:
        flags = [flag for flag in flags if flag != "-flto"]

    def built(name: str, *more: str) -> Path:
        run(compiler, "-g", *flags, *more, "-c", write("app.cc", source), "-o", f"{name}.o")
        run(compiler, "-g", *flags, f"-fuse-ld={linker}", "-Wl,--build-id", f"{name}.o", "-o", name)
        return Path(name).resolve()

    program = built("app")
    run("perf", "record", "-N", "-e", "cpu-clock:u", "-c", "200000", "--call-graph", "dwarf,4096",
        "-m", "8M", "-o", "perf.data", program)
    pack("symbols", "add", "bundle", program)

    # llvm-symbolizer 16 misses inlined functions in some split units, so it gets a whole twin.
    theirs = peers_stacks(program, built("whole", "-gno-split-dwarf")
                          if "-gsplit-dwarf" in flags else program)
    ours: Stacks = Counter()
    for stack, samples in folded("perf.data", "--symbols", "bundle", "--no-host").items():
        if "main" in stack:
            own = stack[stack.index("main"):]
            assert {re.sub(r" ?\[clone .*|\.\w+.*", "", name).replace("long int", "long")
                    for name in own[1:]} <= names, flags
            ours[tuple(map(stem, own))] += samples
    print(f"{flags}: {sum(theirs.values())} samples, {sum(len(s) * n for s, n in theirs.items())} "
          "frames")
    assert sum(theirs.values()) > 100 and len(theirs) > 10
    assert ours == theirs, flags
