"""What is printed besides a result, and what --json carries of it."""

import shutil
from typing import Any

import pytest
from newc import archive, file
from perf_data import USER, with_stacks
from support import Result, build, manifest, pack, parse_json, run, write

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


@pytest.mark.parametrize("command, cure", [
    ("record", "`pack profile` boots a guest"),
    ("flamegraph", "`pack report` draw"),
    ("symbols add", "see `pack symbols add --help`"),
    ("profile", "for example: pack profile "),
    ("inject initrd vmlinux", "for example: pack inject "),
    ("inject initrd --without-perf-tools", "`pack verify IMAGE --without-perf-tools`"),
    ("inject intird", "did you mean `initrd`?"),
    ("inject docker://app", "`skopeo copy "),
    ("inject oci:layout:v1", "leave out `oci:`"),
    ("inject debian:bookworm", "`docker save "),
    ("inject program", "a program into a manifest"),
    ("inject initrd --kernel made", "--kernel the file itself"),
    ("inject initrd --kernel linux-image-amd64", "`apt:NAME` for a package"),
    ("build m.yaml --with-perf", "did you mean `--with-perf-tools`?"),
    ("build m.yaml --kernel vmlinux", "`kernel: {from: SOURCE}`"),
    ("build m.yaml --compression gz", "did you mean `gzip`?"),
    ("build m.yaml -o program/out", "a file is in the way"),
    ("build m.yml", "did you mean `m.yaml`?"),
    ("build program", "a `program:` entry"),
    ("run absent", "the directory that `pack build` or `pack inject` wrote"),
    ("run m.yaml", "run `pack build` on this manifest"),
    ("run made/initrd", "name its build directory, made,"),
    ("run initrd --kernel apt:linux", "name the kernel's file"),
    ("verify initrd --kernel apt:linux", "name the kernel's file"),
    ("report perf.data", "IMAGE-profile/perf.data"),
    ("report recorded", "itself: recorded/perf.data"),
    ("report made", "goes after --symbols"),
    ("report recorded/perf.data --symbols mad", "did you mean `made`?"),
    ("report recorded/perf.data --symbols program", "`pack symbols add DIR FILE...`")])
def test_each_slip_of_a_first_hour_has_its_cure(command: str, cure: str) -> None:
    manifest("contents: []")
    shutil.copy("/bin/true", "program")
    for name in ("initrd", "made/initrd"):
        write(name, archive(file("init")))
    for name in ("made/build.json", "recorded/perf.data"):
        write(name, "")
    assert cure in pack(*command.split(), status=2).stderr.partition("error: ")[2]


@pytest.mark.parametrize("body, cure", [
    ("extends: [bsae]", "write `base`"),
    ("kernel: vmlinux", "`kernel: {from: SOURCE}`"),
    ("kernel: {from:vmlinux}", "put a space after the colon"),
    ("kernel: {path: vmlinux}\ncontents: []", "name the kernel with `from`"),
    ("contents: [app]", "{program: /usr/bin/app, from: app}"),
    ("contents:\n  - program: /app\n  - from: app", "leave out its `- `"),
    ("contents: [{program: /app, from: m.yaml}]", "the compiled and linked program"),
    ("contents: [{program: /app, from: $HOME/app}]", "with braces")])
def test_each_slip_of_a_first_manifest_has_its_cure(body: str, cure: str) -> None:
    assert cure in parse_json(build(body, "--json", status=2).stdout)["diagnostics"][-1]["cure"]


def test_a_flag_that_will_not_do_what_it_seems_to_is_warned_of() -> None:
    flags = ["--format", "ext4", "--compression", "zstd"]
    errors = build("contents: []", *flags, out="root.ext4").stderr
    assert "--compression does nothing" in errors and "a file in root.ext4/" in errors
    recording, _ = with_stacks({})
    recording.sample(7, (USER, [0x10008]))
    errors = pack("report", write("perf.data", recording.file()), "-o", "graph.png").stderr
    assert "end it with .html or .svg" in errors
    assert "will be graph.html/flamegraph.html" in pack("profile", "absent", "-o", "graph.html",
                                                        "--", "app", status=2).stderr


def test_perf_tools_without_a_kernel_are_noted() -> None:
    assert of_kind(build("contents: []", "--with-perf-tools", "--json"), "no-kernel")
    assert not of_kind(build("contents: []", "--json"), "no-kernel")


def test_what_a_host_lacks_or_forbids_has_its_cure(unprivileged: dict[str, Any]) -> None:
    def refusal(*argv: str) -> str:
        return run("./pack", *argv, status=2, **unprivileged).stderr

    assert "with chown or chmod" in refusal("report", str(write("perf.data", "x", 0)))
    write("locked/kept", "").parent.chmod(0o555)
    assert "you may write to" in refusal("build", str(manifest("contents: []")), "-o", "locked/out")
    unprivileged["env"]["PATH"] = "/nonexistent"
    manifest("kernel: {from: 'apt:linux'}\ncontents: []")
    assert "on a host without apt" in refusal("build", "m.yaml")


def test_a_fragment_that_cannot_be_had_still_gives_json() -> None:
    result = pack("kconfig", "fragment", write("config", "CONFIG_SMP=y\n"), "--arch", "x86_64",
                  "--kernel-version", "3.0", "--require", "bpf-tools", "--json", "-o", "more",
                  status=1)
    assert of_kind(result, "option-out-of-reach")
