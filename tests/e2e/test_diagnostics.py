"""What is printed besides a result, and what --json carries of it."""

from typing import Any

import pytest
from newc import archive, file
from support import Result, build, pack, parse_json, write

REMOVALS = "contents:\n" + "".join(f"  - remove: /gone{n}\n" for n in range(10))
SCRIPTS = "contents:\n" + "".join(
    f"  - {{file: /bin/s{n}, text: '#!/bin/missing{n}', mode: '0755'}}\n" for n in range(20))


def of_kind(result: Result, kind: str) -> list[Any]:
    return [found for found in parse_json(result.stdout)["diagnostics"] if found["id"] == kind]


def test_warnings_of_one_kind_are_counted_after_the_first_few() -> None:
    result = build(REMOVALS, "--json")
    assert result.stderr.count("nothing matches") == 3
    assert "7 more of the kind `nothing-removed`; -v shows them all" in result.stderr
    assert build(REMOVALS, "-v").stderr.count("nothing matches") == 10
    found = of_kind(result, "nothing-removed")
    assert len(found) == 10
    assert found[9] == {"id": "nothing-removed", "severity": "warning", "place": "m.yaml:12",
                        "cause": "nothing matches `remove: /gone9`", "cure": None}


def test_json_has_every_finding_of_a_check() -> None:
    result = build(SCRIPTS, "--json", status=1)
    assert result.stderr.count("/bin/missing") == 3 and "and 17 more" in result.stderr
    assert [found["severity"] for found in of_kind(result, "check-scripts")] == ["error"] * 20

    allowed = build(SCRIPTS + "checks: {allow: [scripts]}\n", "--json")
    assert [found["severity"] for found in of_kind(allowed, "check-scripts")] == ["warning"] * 20
    assert pack("verify", "out", status=None).stdout.count("/bin/missing") == 12
    assert pack("verify", "out", "-v", status=None).stdout.count("/bin/missing") == 20
    assert len(of_kind(pack("verify", "out", "--json", status=None), "check-scripts")) == 20


def test_an_error_comes_as_json_after_the_warnings_before_it() -> None:
    result = build("contents:\n  - remove: /gone\n  - {file: /a, from: absent}\n", "--json",
                   status=2)
    report = parse_json(result.stdout)
    assert report["ok"] is False
    assert [(found["severity"], found["place"]) for found in report["diagnostics"]] == [
        ("warning", "m.yaml:3"), ("error", "m.yaml:4")]
    assert report["diagnostics"][1]["cause"] in result.stderr
    assert of_kind(pack("verify", "--json", "--no-such-flag", status=2), "usage")


@pytest.mark.parametrize("command", [["ls"], ["size"], ["diff", "image"]])
def test_a_damaged_image_is_told_of_in_json(command: list[str]) -> None:
    write("image", archive(file("a")) + b"junk")
    [found, *_] = of_kind(pack(*command, "image", "--json", status=1), "unpacking-stops")
    assert found["place"] == "image" and found["cure"]


def test_a_fragment_that_cannot_be_had_still_gives_json() -> None:
    result = pack("kconfig", "fragment", write("config", "CONFIG_SMP=y\n"), "--arch", "x86_64",
                  "--kernel-version", "3.0", "--require", "bpf-tools", "--json", "-o", "more",
                  status=1)
    assert of_kind(result, "option-out-of-reach")
