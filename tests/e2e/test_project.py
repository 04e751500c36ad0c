"""The project's own promises about its structure and its manual."""

import re

from support import ROOT, pack


def test_includes_go_one_way() -> None:
    layers = re.findall(r"^pack_layer\((\w+)", (ROOT / "packager/CMakeLists.txt").read_text(), re.M)
    layers.append("cli")
    for rank, layer in enumerate(layers):
        for source in (ROOT / "packager" / layer).iterdir():
            text = source.read_text()
            if layer == "vm":
                text = text.replace('#include "guest/protocol.h"', "")
            used = re.findall(r'^#include "(\w+)/', text, re.M)
            assert set(used) <= set(layers[:rank + 1]), source
            prints = re.search(r"[ (:](stdout|stderr|cout|cerr)\b", text)
            assert layer == "cli" or not prints, source


def test_no_two_headers_define_one_type() -> None:
    """Neither the compiler nor the linker says so, but one would get the other's destructor."""
    names = [name for header in (ROOT / "packager").rglob("*.h") for name in
             re.findall(r"^(?:struct|class|enum class) (\w+)[^;\n]*{", header.read_text(), re.M)]
    assert len(names) > 100
    assert sorted({name for name in names if names.count(name) > 1}) == []


def commands(*group: str) -> list[str]:
    listed = pack(*group, "--help").stdout.partition("Subcommands:\n")[2].split("\n\n")[0]
    names = re.findall(r"^  ([\w-]+)", listed, re.M)
    return [found for name in names for found in commands(*group, name)] or [" ".join(group)]


def test_every_flag_is_in_the_manual() -> None:
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    assert {"build", "igvm show"} < set(commands())
    for command in commands():
        text = pack(*command.split(), "--help").stdout
        assert f"Example:\n  pack {command}" in text
        for short, long in re.findall(r"^  (?:(-\w),)?(--[\w-]+)", text, re.M):
            documented = f"`{short or long}" in manual or f" {long} " in manual
            assert documented or long == "--help", (command, long)
