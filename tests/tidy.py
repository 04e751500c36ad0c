"""Runs clang-tidy on the given files, or rather on batches of them: `tidy.py FILE...`.

clang-tidy spends most of its time in the standard headers, once for each file. So files that are
compiled alike are joined into one. A batch that is not clean is checked again file by file, and
only that verdict counts.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

BUILD = Path("build").resolve()
LLVM = subprocess.check_output(["scripts/llvm-version"], text=True).strip()
TIDY = [f"clang-tidy-{LLVM}", "--quiet", "--config-file=.clang-tidy",
        "--extra-arg=-Wno-unknown-warning-option"]
LARGEST_BATCH = 12

# clang-format puts what a namespace declares in the first column.
FUNCTION = re.compile(r"^(?!TEST|namespace|using|template|static_assert)[\w\[][^=(\n]*?([\w:]+)\(",
                      re.M)
TYPE = re.compile(r"^(?:struct|class|enum class|enum|using) ([A-Z]\w*)\b(?!::|;)", re.M)
CONSTANT = re.compile(r"^const\w* [^=(\n]*\b(k[A-Z]\w*)", re.M)


@dataclass
class Batch:
    flags: list[str]
    files: list[Path] = field(default_factory=list)
    functions: set[str] = field(default_factory=set)

    def text(self) -> str:
        """Private types and constants get a number if a header or an earlier file has them."""
        seen = {name for header in Path("packager").rglob("*.h")
                for name in TYPE.findall(header.read_text())}
        joined = ""
        for number, file in enumerate(self.files):
            text = file.read_text()
            names = {*TYPE.findall(text), *CONSTANT.findall(text)}
            for name in names & seen:
                text = re.sub(rf"(?<!::)\b{name}\b", f"{name}{number}", text)
            seen |= names
            joined += text
        return joined


def flags_by_file() -> dict[Path, list[str]]:
    flags = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        # clang cannot read GCC's precompiled headers, and they would hide a missing include.
        words = shlex.split(re.sub(r" -include \S*cmake_pch\S*", "", entry["command"]))
        flags[Path(entry["file"]).resolve()] = words[1:words.index("-o")]
    return flags


def batches_of(files: list[Path], known: dict[Path, list[str]]) -> list[Batch]:
    batches: list[Batch] = []
    for file in files:
        text = file.read_text()
        flags = known.get(file, []) if file.suffix == ".cc" else []
        if flags and re.search(r'^#include "[^/]*"', text, re.M):
            flags = [*flags, f"-iquote{file.parent}"]
        functions = set(FUNCTION.findall(text.replace("pack::", ""))) - {*CONSTANT.findall(text)}
        fitting = (batch for batch in batches if flags and batch.flags == flags and
                   len(batch.files) < LARGEST_BATCH and not batch.functions & functions)
        batch = next(fitting, Batch(flags))
        if not batch.files:
            batches.append(batch)
        batch.files.append(file)
        batch.functions |= functions
    return sorted(batches, key=lambda batch: -len(batch.files))


def tidy(*arguments: object) -> subprocess.CompletedProcess[str]:
    return subprocess.run([*TIDY, *map(str, arguments)], stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, text=True)


def files_to_check_alone(number: int, batch: Batch) -> list[Path]:
    if len(batch.files) == 1:
        return batch.files
    joined = BUILD / f"tidy/batch-{number}.cc"
    joined.parent.mkdir(exist_ok=True)
    joined.write_text(batch.text())
    result = tidy(joined, "--", *batch.flags)
    joined.with_suffix(".log").write_text(result.stdout)
    return batch.files if result.returncode != 0 else []


def main() -> int:
    flags = flags_by_file()
    batches = batches_of([Path(name).resolve() for name in sys.argv[1:]], flags)

    def check_alone(file: Path) -> subprocess.CompletedProcess[str]:
        return tidy(file, "--", *flags[file]) if file in flags else tidy("-p", BUILD, file)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        alone = [file for files in pool.map(files_to_check_alone, range(len(batches)), batches)
                 for file in files]
        failed = [result for result in pool.map(check_alone, alone) if result.returncode != 0]
    for result in failed:
        print(result.stdout)
    print(f"clang-tidy: {len(sys.argv) - 1} files, {len(alone)} of them checked alone")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
