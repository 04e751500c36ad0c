"""`pack symbols lookup` against addr2line, for each way of storing DWARF."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

import pytest
from support import LLVM, build_id, cc, pack, run, write

SOURCE = """\
namespace shapes {
template <typename T> struct Box {
  T side;
  __attribute__((always_inline)) T area(int n) const { return side * side / n + side % n; }
};
__attribute__((always_inline)) inline long total(const Box<long>& box, int n) {
  long sum = 0;
  for (int i = 1; i < n; ++i) {
    if (__builtin_expect(sum > 9999, 0)) __builtin_printf("%ld", box.area(n));
    sum += box.area(i);
  }
  return sum;
}
__attribute__((noinline)) long NAME(long side, int n) { return total({side}, n); }
}
"""
MAIN = """namespace shapes { long first(long, int); long second(long, int); }
int main(int n, char**) { return shapes::first(n, n) + shapes::second(n, n); }"""


def compile_app(*flags: str, compiler: str = "g++") -> Path:
    names = ["first", "second", "main"]
    for name in names:
        source = write(f"{name}.cc", MAIN if name == "main" else SOURCE.replace("NAME", name))
        run(compiler, "-O2", "-g", *flags, "-c", source)
    run(compiler, *flags, "-o", "app", *[f"{name}.o" for name in names])
    return Path("app")


def addresses_of(program: Path, function: str) -> list[str]:
    start, size = next(line.split()[:2] for line in run("nm", "-SC", program).stdout.splitlines()
                       if function in line and "cold" not in line)
    return [f"{int(start, 16) + offset:#x}" for offset in range(int(size, 16))]


def look_up(key: str, addresses: list[str], status: int = 0) -> list[Any]:
    answer = pack("symbols", "lookup", "bundle", key, *addresses, "--json", status=status).stdout
    return [address["frames"] for address in json.loads(answer)["addresses"]]


def places(program: Path) -> list[list[tuple[str, str]]]:
    return [[(frame["function"], f"{frame['file']}:{frame['line'] or 0}") for frame in frames]
            for frames in look_up(build_id(program), addresses_of(program, "shapes::second"))]


def addr2line(program: Path, compiler: str = "g++") -> list[list[tuple[str, str]]]:
    # GNU's misses some inlined functions in clang's DWARF 5.
    peer = "addr2line" if compiler == "g++" else f"llvm-addr2line-{LLVM}"
    text = run(peer, "-afiCe", program, *addresses_of(program, "shapes::second")).stdout
    found = [list(zip(lines[::2], [place.split(" (")[0].replace(":?", ":0")
                                   for place in lines[1::2]]))
             for block in re.split(r"^0x\w+\n", text, flags=re.M)[1:]
             for lines in [block.splitlines()]]
    assert max(map(len, found)) == 3
    return found


@pytest.mark.parametrize("compiler", ["g++", f"clang++-{LLVM}"])
@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
@pytest.mark.parametrize("storage", ["plain", "zlib", "zstd", "dwo"])
def test_answers_are_addr2line_s(compiler: str, version: str, storage: str) -> None:
    program = compile_app(version, compiler=compiler)
    expected = addr2line(program, compiler)
    if storage == "dwo":
        compile_app(version, "-gsplit-dwarf", compiler=compiler)
    elif storage != "plain":
        run("objcopy", f"--compress-debug-sections={storage}", program)
    pack("symbols", "add", "bundle", program)
    for part in Path().glob("*.dwo"):
        part.unlink()
    assert places(program) == expected


@pytest.mark.parametrize("version, packer",
                         [("-gdwarf-4", "dwp"), ("-gdwarf-5", f"llvm-dwp-{LLVM}")])
def test_packages_of_split_units(version: str, packer: str) -> None:
    expected = addr2line(compile_app(version, compiler=f"clang++-{LLVM}"), f"clang++-{LLVM}")
    program = compile_app(version, "-gsplit-dwarf", compiler=f"clang++-{LLVM}")
    run(packer, "-e", program, "-o", "app.dwp")
    for part in Path().glob("*.dwo"):
        part.unlink()
    pack("symbols", "add", "bundle", program)
    assert places(program) == expected


def test_dwz_files() -> None:
    program = compile_app()
    expected = addr2line(program)
    run("dwz", "-m", "common.debug", program, shutil.copy(program, "twin"))
    pack("symbols", "add", "bundle", program)
    Path("common.debug").unlink()
    assert places(program) == expected


def test_code_without_a_symbol_does_not_take_its_neighbour_s_name() -> None:
    library = cc("lib.so", "int shown(void); static __attribute__((noipa)) int hidden(int n) {"
                 "return n * shown(); } int shown(void) { return hidden(2) + 1; }",
                 "-shared", "-fPIC")
    hidden, shown = addresses_of(library, "hidden")[1], addresses_of(library, "shown")[1]
    stub = re.findall(r"^0*(\w+) <shown@plt>:", run("objdump", "-d", library).stdout, re.M)
    run("strip", library)
    pack("symbols", "add", "bundle", library)
    found = look_up("lib.so", [hidden, shown, *stub], status=1)
    assert [frames[0]["function"] for frames in found] == [None, "shown", "shown@plt"]


def test_the_kernel_and_mistakes(plain: Path) -> None:
    line = re.findall(r"^(\w+) T vfs_read$", next(plain.rglob("kallsyms")).read_text(), re.M)[0]
    assert pack("symbols", "lookup", plain, "kernel", line).stdout == f"0x{line} vfs_read\n"
    assert "not an address" in pack("symbols", "lookup", plain, "kernel", "main", status=2).stderr
    errors = pack("symbols", "lookup", plain, "/usr/bin/worklod", "1", status=2).stderr
    assert "did you mean `/usr/bin/workload`" in errors
