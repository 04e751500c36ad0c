"""Adds up `llvm-cov export` by group, and fails below a floor: `line_coverage.py PERCENT`."""

import json
import sys
from collections import Counter
from pathlib import Path

# These talk to the terminal and to QEMU, so the end-to-end tests are the ones that check them.
LEFT_OUT = {"cli", "vm"}


def main() -> int:
    lines: Counter[str] = Counter()
    covered: Counter[str] = Counter()
    for file in json.load(sys.stdin)["data"][0]["files"]:
        parts = Path(file["filename"]).parts
        group = next((after for before, after in zip(parts, parts[1:]) if before == "packager"), "")
        if (Path("packager") / group).is_dir() and group not in {"", *LEFT_OUT}:
            lines[group] += file["summary"]["lines"]["count"]
            covered[group] += file["summary"]["lines"]["covered"]
    for group in sorted(lines):
        print(f"{group:10} {covered[group]:6} of {lines[group]:6} lines"
              f" {covered[group] / lines[group]:7.1%}")
    percent = 100 * covered.total() / lines.total()
    print(f"The unit tests cover {percent:.1f}% of the lines outside cli/ and vm/.")
    return 0 if percent >= float(sys.argv[1]) else 1


if __name__ == "__main__":
    sys.exit(main())
