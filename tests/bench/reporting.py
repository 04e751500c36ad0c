"""`pack report` beside `perf script` and samply, on a DWARF recording of a C++ program."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

from peers import PACK, Job, median_seconds, shell

PROGRAM = r"""
#include <algorithm>
#include <chrono>
#include <map>
#include <random>
#include <regex>
#include <sstream>
#include <unordered_map>

std::string sentence(std::mt19937& random) {
  std::ostringstream out;
  for (int i = 0; i < 200; ++i)
    out << "word" << random() % 500 << ' ' << random() % 97 * 0.5 << ' ';
  return out.str();
}
size_t tally(const std::string& text) {
  static const std::regex word("[a-z]+[0-9]{1,3}");
  std::map<std::string, int> ordered;
  std::unordered_map<std::string, std::vector<size_t>> places;
  for (std::sregex_iterator it(text.begin(), text.end(), word), end; it != end; ++it) {
    ++ordered[it->str()];
    places[it->str()].push_back(it->position());
  }
  std::vector<std::pair<std::string, int>> sorted(ordered.begin(), ordered.end());
  std::stable_sort(sorted.begin(), sorted.end(),
                   [](auto& a, auto& b) { return a.second > b.second; });
  return sorted.size() + places.size();
}
int main() {
  std::mt19937 random;
  size_t sum = 0;
  while (std::clock() < 6.5 * CLOCKS_PER_SEC) sum += tally(sentence(random));
  return sum == 0;
}
"""


def installed_samply() -> Path:
    """Debian does not have it."""
    prefix = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "pack-tests/samply"
    if not prefix.exists():
        shell(f"micromamba create --quiet --yes --prefix {prefix} --channel conda-forge samply")
    return prefix / "bin/samply"


def main() -> None:
    samply = installed_samply()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "app.cc").write_text(PROGRAM)
        inside = f"cd {folder} && export HOME={folder} DEBUGINFOD_URLS= && "
        shell(inside + "g++ -O2 -g -o app app.cc && "
              "perf record -e cpu-clock -F 4000 -m 4096 --call-graph dwarf -o perf.data ./app && "
              f"{PACK} symbols collect perf.data -o symbols")
        report = f"{PACK} report perf.data --symbols symbols --format folded"
        seconds = median_seconds({
            "perf": Job(inside + "perf script -i perf.data --inline > /dev/null"),
            "pack": Job(inside + report + " > /dev/null"),
            "samply": Job(inside + f"{samply} import --save-only -o samply.json perf.data"),
            "perf --no-inline": Job(inside + "perf script -i perf.data --no-inline > /dev/null"),
            "pack --no-inline": Job(inside + report + " --no-inline > /dev/null")}, rounds=3)
        account = subprocess.run(["time", "-f", "%M KiB", *report.split()], cwd=folder, check=True,
                                 capture_output=True, text=True).stderr
        size = Path(folder, "perf.data").stat().st_size

    print(f"A DWARF recording of {size / 1e6:.0f} MB: " + re.findall(r"\d+ of .*named", account)[0])
    for flag, goal in [("", 8), (" --no-inline", 3)]:
        ours, theirs = seconds["pack" + flag], seconds["perf" + flag]
        print(f"  report{flag:12} {ours:5.2f} s, perf script {theirs:5.2f} s: "
              f"{theirs / ours:.1f} times as fast (goal {goal})")
    print(f"  samply import {seconds['samply']:5.2f} s: report is "
          f"{seconds['samply'] / seconds['pack']:.1f} times as fast")
    print(f"  peak memory, with mapped files: {int(account.split()[-2]) / 1024:.0f} MiB")


if __name__ == "__main__":
    main()
