"""The project's own promises about its structure and its manual."""

import re
import sys
from pathlib import Path

from support import ROOT, pack, run

PACKAGER = ROOT / "packager"


def declared_uses() -> dict[str, set[str]]:
    text = (PACKAGER / "CMakeLists.txt").read_text()
    calls = re.findall(r"^pack_group\((\w+)([^)]*)", text, re.M)
    return {name: {*rest.partition("USES")[2].partition("LIBRARIES")[0].split()}
            for name, rest in calls}


def sources(group: str = "") -> dict[Path, str]:
    return {path: path.read_text() for path in (PACKAGER / group).rglob("*")
            if path.suffix in (".cc", ".h") and "guest" not in path.relative_to(PACKAGER).parts}


def test_each_group_includes_the_groups_that_it_names_and_no_others() -> None:
    uses = declared_uses()
    assert {*uses, "cmake", "static"} == {path.name for path in PACKAGER.iterdir() if path.is_dir()}
    for group, named in uses.items():
        used = set()
        for source, text in sources(group).items():
            included = {*re.findall(r'^#include "(\w+)/', text, re.M)} - {group}
            assert included <= named, source
            used |= included | {*re.findall(r"\b(\w+)::", text)} & {*uses} - {group}
            assert source.name.endswith("protocol.h") or re.search(
                rf"^namespace pack::(inline )?{group} {{", text, re.M), source
            prints = re.search(r"[ (:](stdout|stderr|cout|cerr)\b", text)
            assert group == "cli" or not prints, source
        assert used == named, group


def test_no_two_headers_of_a_group_define_one_type() -> None:
    """Neither the compiler nor the linker says so, but one would get the other's destructor."""
    names = [(header.relative_to(PACKAGER).parts[0], name) for header in PACKAGER.rglob("*.h")
             for name in
             re.findall(r"^(?:struct|class|enum class) (?:__attribute__\S+ )?(\w+)[^;\n]*{",
                        header.read_text(), re.M)]
    assert len(names) > 100
    assert sorted({name for name in names if names.count(name) > 1}) == []


def commands(*group: str) -> list[str]:
    listed = pack(*group, "--help").stdout.partition("Options:\n")[2].partition("\nExample")[0]
    names = re.findall(r"^  ([a-z][\w-]+)", listed, re.M)
    return [found for name in names for found in commands(*group, name)] or [" ".join(group)]


def test_the_help_has_each_command_under_a_job() -> None:
    text = pack("--help").stdout
    assert "Subcommands" not in text and \
        re.search(r"Profile it:\n  profile +Boot .*\n  report ", text)


def test_every_flag_is_in_the_manual() -> None:
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    assert {"build", "igvm show"} < set(commands())
    for command in commands():
        text = pack(*command.split(), "--help").stdout
        assert f"Example:\n  pack {command}" in text
        for short, long in re.findall(r"^  (?:(-\w),)?(--[\w-]+)", text, re.M):
            documented = f"`{short or long}" in manual or f" {long} " in manual
            assert documented or long == "--help", (command, long)


def diagnostic_ids() -> set[str]:
    text = "".join(sources().values())
    calls = r"(?:(?<![\w.>])(?:fail|warn|note)(?:_at)?|add_error|DiagnosticId)\("
    return {*re.findall(calls + r'[^;]*?"([a-z-]+[a-z])"[,)]', text),
            *re.findall(r'{"([a-z-]+)",\s+Severity::', text)}


def test_the_manual_lists_the_ids_of_diagnostics() -> None:
    listed = (ROOT / "docs/diagnostics.md").read_text().partition("| Subject")[2]
    assert {*re.findall(r"`([\w-]+)`", listed)} == diagnostic_ids()


def test_each_fuzzer_gets_seeds() -> None:
    for target in {path.stem for path in (ROOT / "tests/fuzz").glob("*.cc")} - {"main"}:
        Path(target).mkdir()
        run(sys.executable, "-B", ROOT / "tests/fuzz/seeds.py", target, target,
            env={"PYTHONPATH": str(ROOT / "tests/e2e")})
        assert any(seed.stat().st_size for seed in Path(target).iterdir()), target
