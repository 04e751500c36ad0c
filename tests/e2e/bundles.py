"""What the tests of symbol bundles share."""

import json
import os
from pathlib import Path
from typing import Any, Optional

from support import Result, Word, cc, pack, run

SOURCE = """\
struct shared_by_all { long counted_so_far; char padding[40]; };
static inline __attribute__((always_inline)) long inlined_step(long n) { return n * 7 + VARIANT; }
__attribute__((noinline)) static long hidden_leaf(long rounds) {
  volatile struct shared_by_all state = {0};
  for (long i = 0; i < rounds; ++i) state.counted_so_far = inlined_step(state.counted_so_far);
  return state.counted_so_far;
}
int main(int count, char** words) { return hidden_leaf(count * 40000000L) == 1 && words; }
"""


def symbols(*argv: Word, status: Optional[int] = 0, **options: Any) -> Result:
    return pack("symbols", *argv, status=status, **options)


def items(bundle: Word, status: int = 0) -> dict[str, dict[str, Any]]:
    listed = json.loads(symbols("ls", bundle, "--json", status=status).stdout)["items"]
    return {item["key"]: item for item in listed}


def holdings(bundle: Word) -> dict[str, str]:
    return {key: item["holds"] for key, item in items(bundle).items()}


def program(output: Word, variant: int = 0, *flags: Word, compiler: str = "gcc") -> Path:
    """Each variant has other code, and so another build id."""
    return cc(output, SOURCE, "-g", f"-DVARIANT={variant}", *flags, compiler=compiler)


def split(file: Word, debug: Word, link: bool = False) -> None:
    Path(debug).parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", file, debug)
    run("objcopy", "--strip-all", *([f"--add-gnu-debuglink={debug}"] if link else []), file)


def by_build_id(folder: Word, build_id: str) -> Path:
    return Path(folder, ".build-id", build_id[:2], f"{build_id[2:]}.debug")


def gdb(bundle: Word, *argv: Word) -> str:
    result = run("gdb", "-nx", "-batch", "-iex",
                 f"set debug-file-directory {Path(bundle).resolve()}",
                 *argv, status=None)
    return result.stdout + result.stderr


def record_here(output: str, *argv: Word, cache: Optional[Word] = None) -> None:
    """Records on this host. perf copies files only into a cache that the test names."""
    where = ["--buildid-dir", os.path.abspath(cache), "record"] if cache else ["record", "-N"]
    run("perf", *where, "-e", "cpu-clock", "-F", "2000", "-o", output, *argv)


def perf_report(recording: Word, *flags: Word, before: tuple[Word, ...] = (),
                home: Word = "/nonexistent") -> str:
    return run("perf", *before, "report", "--stdio", "--force", "--no-children", "-g", "none",
               "-i", recording, *flags, env={"HOME": str(home)}).stdout


def named_from(bundle: Word, recording: Word) -> str:
    return perf_report(recording, before=("--buildid-dir", Path(bundle).resolve()))


def identities(folder: Word) -> dict[Path, tuple[int, int]]:
    """The inode and time of each file and link, which a copy would change."""
    return {path: (os.lstat(path).st_ino, os.lstat(path).st_mtime_ns)
            for path in Path(folder).rglob("*") if path.is_symlink() or path.is_file()}
