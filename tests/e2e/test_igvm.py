"""igvmfilegen's inputs, and the files that it writes."""

import hashlib
import json
import os
import random
import sys
from pathlib import Path
from typing import Any

import igvm_writer
import pytest
from igvm_writer import Guest, igvm
from newc import archive, file, program
from support import boot, build, listing, pack, read, shared_file, verify, write

DEBUG = "OPENHCL_CONFIDENTIAL_DEBUG=1"


def guest(isolation: str = "none", pages: int = 512, **openhcl: Any) -> dict[str, Any]:
    return {"guest_svn": 1, "max_vtl": 2,
            "isolation_type": isolation if isolation == "none" else {isolation: {}},
            "image": {"openhcl": {"command_line": "", "memory_page_count": pages, **openhcl}}}


def plan(*guests: dict[str, Any], more: str = "") -> str:
    write("igvm.json", json.dumps({"guest_arch": "x64", "guest_configs": guests}))
    return f"igvm: {{manifest: igvm.json, {more}}}\n"


def planned() -> list[dict[str, Any]]:
    return [config["image"]["openhcl"]
            for config in json.loads(Path("out/igvm/manifest.json").read_text())["guest_configs"]]


@pytest.mark.parametrize("name", ["aarch64-none", "x64-cvm", "x64-linux", "x64-none"])
def test_igvmfilegen_s_files_read_as_expected(name: str) -> None:
    path = shared_file(f"igvm/{name}.igvm")
    expected = json.loads(shared_file("igvm/expected.json").read_text())[path.name]
    shown = json.loads(pack("igvm", "show", path, "--json").stdout)
    assert shown["format_version"] == expected["format_version"]
    assert shown["arch"] == expected["arch"]
    for ours, theirs in zip(shown["platforms"], expected["platforms"], strict=True):
        for key in ("platform", "mask", "relocatable", "initrd", "command_line",
                    "static_command_line"):
            assert ours.get(key) == theirs.get(key), key
        if theirs["initrd"] is None:
            assert "no initrd can be found" in pack("ls", path, status=2).stderr
            continue
        for key in ("memory_base", "memory_size"):
            assert ours[key] == theirs[key]
        for key in ("address", "entry", "version", "build_id"):
            assert ours["kernel"][key] == theirs["kernel"][key]
        pack("igvm", "extract", path, "--initrd", "out", "--platform", theirs["platform"])
        assert hashlib.sha256(Path("out").read_bytes()).hexdigest() == theirs["initrd"]["sha256"]
        assert theirs["kernel"]["build_id"] in pack("igvm", "show", path).stdout
        pack("diff", path, shared_file("igvm/initrd.img"))


def test_every_reader_takes_a_file_whose_platforms_differ(init: bytes, perf: Path) -> None:
    clean = archive(program("underhill-init", init), file("zeros", bytes(20000)))
    image = write("image", igvm(Guest("snp", clean), Guest("vbs", clean),
                                Guest("tdx", clean + archive(file("p", perf.read_bytes())))))
    assert "--platform" in pack("ls", image).stderr and "/p" not in listing(image)
    assert "/p\n" in pack("ls", image, "--platform", "tdx").stdout
    assert read(image, "/zeros") == bytes(20000)
    assert "/underhill-init" in pack("size", image).stdout
    checks = verify(image, "--without-perf-tools", status=1)
    assert "tdx: /p is perf" in checks["no-profiler"]["message"]
    assert checks["init"]["status"] == "pass"
    verify(image, "--without-perf-tools", "--platform", "snp", status=0)


def test_the_kernel_inside_is_the_one_that_is_checked(demo: Path) -> None:
    build(plan(guest()) + f"contents: []\nkernel: {{image: {demo}/kernel}}")
    kernel = Path(json.loads(Path("out/igvm/resources.json").read_text())
                  ["resources"]["underhill_kernel"]).read_bytes()
    assert kernel.startswith(b"\x7fELF")
    image = write("image", igvm(Guest("none", (demo / "initrd.cpio.gz").read_bytes(),
                                      "rdinit=/init", kernel=kernel)))
    checks = verify(image, "--with-perf-tools", "--symbols", demo / "symbols", status=0)
    assert checks["kernel-symbols"]["status"] == checks["igvm"]["status"] == "pass"


def test_damaged_files_get_a_clear_message() -> None:
    good = igvm(Guest("none", archive(file("a", b"marker"))))
    for data, words in [(good[:len(good) // 2], "cut short"), (good[:10], "cut short"),
                        (good[:40] + b"\xff" + good[41:], "headers fail their checksum"),
                        (good.replace(b"marker", b"broken"), "initrd of platform vsm fails"),
                        (good[:4] + b"\3" + good[5:], "version 3")]:
        assert words in pack("verify", write("image", data), status=2).stderr
        assert words in pack("igvm", "show", "image", status=2).stderr
    assert "not an IGVM file" in pack("igvm", "show", "/bin/true", status=2).stderr
    chance = random.Random(1)
    for _ in range(60):
        mutant = bytearray(good)
        mutant[-4096 * chance.randint(1, 4) + chance.randrange(56)] = chance.randrange(256)
        assert pack("verify", write("image", bytes(mutant)), status=None).returncode in (0, 1, 2)


def test_confidential_debugging_is_never_implied(init: bytes) -> None:
    body = plan(guest("snp"), guest("tdx", command_line="a=1")) + "contents: []"
    errors = build(body, "--with-perf-tools", status=1).stderr
    assert "--confidential-debug" in errors and "secrets" in errors
    assert "PERFMON" in errors and "cpu-clock" in errors and not Path("out").exists()
    build(body)
    assert [config["command_line"] for config in planned()] == ["", "a=1"]
    build(body, "--with-perf-tools", "--confidential-debug")
    assert [config["command_line"] for config in planned()] == [DEBUG, f"a=1 {DEBUG}"]
    build(plan(guest()) + "contents: []", "--with-perf-tools")
    assert "no OpenHCL guest" in build("contents: []", "--confidential-debug", status=2).stderr

    initrd = archive(program("underhill-init", init))
    for line, flag, memory, status in [(DEBUG, "--without-perf-tools", 64, "warn"),
                                       (f"{DEBUG} {DEBUG[:-1]}0", "--without-perf-tools", 64,
                                        "warn"),
                                       ("UNDERHILL" + DEBUG[7:], "--with-perf-tools", 64, "pass"),
                                       ("", "--without-perf-tools", 64, "pass"),
                                       (DEBUG[:-1] + "0", "--with-perf-tools", 64, "fail")]:
        image = write("image", igvm(Guest("tdx", initrd, line, memory << 20)))
        assert verify(image, flag)["igvm"]["status"] == status
    big = igvm(Guest("none", initrd + archive(file("big", bytes(6 << 20))), memory=16 << 20))
    assert "unpacking alone" in verify(write("image", big))["igvm"]["message"]


def test_memory_is_raised_but_never_lowered(plain: Path) -> None:
    rest = f"contents: []\nkernel: {{image: {plain}/kernel}}"
    guests = [guest(), guest("snp"), guest("tdx", 262144), guest("vbs", 262145)]
    errors = build(plan(*guests) + rest).stderr
    none, snp, tdx, vbs = [config["memory_page_count"] for config in planned()]
    assert 512 < none < snp - 2048 and snp % 512 == 0 and (tdx, vbs) == (262144, 262656)
    assert f"from 512 to {snp}" in errors and "bounce buffers" in errors
    build(plan(guest()) + rest, "--with-perf-tools")
    assert planned()[0]["memory_page_count"] > none + 128 * 256
    assert f"needs {none}" in build(plan(guest(), more="memory: fixed") + rest, status=2).stderr
    build(plan(guest(pages=none), more="memory: fixed") + rest)

    write("noise", os.urandom(1 << 20) * 90)
    assert "allows on snp" in build(plan(guest("snp")) + "contents: [{file: /n, from: noise}]",
                                    "--compression", "none", status=2).stderr
    assert "4092" in build(plan(guest(command_line="x" * 4093)) + rest, status=2).stderr


def test_the_estimate_is_close_to_the_least_ram_that_boots() -> None:
    write("big", os.urandom(1 << 20) * 10 + bytes(50 << 20))
    build(plan(guest()) + "extends: [demo]\ncontents: [{file: /big, from: big}]")
    estimate = planned()[0]["memory_page_count"] // 256
    fails, boots = estimate * 3 // 4, estimate

    def unpacks(mebibytes: int) -> bool:
        return "init: the command ended" in boot("out/kernel", "out/initrd.cpio.gz", "-- true",
                                                 ["-m", str(mebibytes)])
    assert unpacks(boots) and not unpacks(fails)
    while boots - fails > 4:
        middle = (boots + fails) // 2
        fails, boots = (fails, middle) if unpacks(middle) else (middle, boots)
    print(f"estimated {estimate} MiB; boots in {boots} MiB, not in {fails} MiB")


def test_resources_and_misspelt_keys() -> None:
    body = plan(guest(uefi=True, memory_page_cuont=1, novel={"a": 1})) + "contents: []"
    errors = build(body, "--resource", f"openhcl_boot={write('boot', '')}").stderr
    assert "--resource uefi=" in errors and "--resource underhill_kernel=" in errors
    assert "--resource openhcl_boot" not in errors
    assert "`memory_page_count`?" in errors and planned()[0]["novel"] == {"a": 1}
    assert json.loads(Path("out/igvm/resources.json").read_text())["resources"] == {
        "openhcl_boot": f"{Path.cwd()}/boot",
        "underhill_initrd": f"{Path.cwd()}/out/initrd.cpio.gz"}
    assert "`uefi`?" in build(body, "--resource", "ufei=boot", status=2).stderr
    assert "aarch64" in build(body, "--arch", "arm64", status=2).stderr


def test_what_igvmfilegen_would_refuse_or_leave_out(plain: Path) -> None:
    for key, value, words in [("image", {"openhlc": ""}, "`openhcl`?"),
                              ("guest_svn", None, "no `guest_svn`"),
                              ("isolation_type", "SNP", "`snp`?")]:
        assert words in build(plan({**guest(), key: value}) + "contents: []", status=2).stderr
    assert "will not hold this image" in build(plan({**guest(), "image": {"uefi": {}}}) +
                                               "contents: []").stderr
    assert "only gzip" in build(plan(guest()) + "contents: []\ncompression: zstd").stderr
    direct = {"snp_linux_direct": {"memory_page_count": 512, "linux": {"use_initrd": True}}}
    assert "raised" in build(plan({**guest("snp"), "image": direct}) + "contents: []").stderr

    body = plan(guest()) + f"contents: []\nkernel: {{image: {plain}/kernel}}"
    build(body, "--resource", f"underhill_kernel={plain}/kernel", out="same")
    build(body)
    write("other", Path("out/igvm/kernel").read_bytes().replace(b"version 6.", b"version 7."))
    assert "not the kernel" in build(body, "--resource", "underhill_kernel=other", status=2).stderr


def test_igvmfilegen_is_run_and_its_file_verified(plain: Path) -> None:
    source = Path(igvm_writer.__file__).read_text()
    body = plan(guest("snp", command_line="a"), guest(), more="igvmfilegen: gen") + \
        f"contents: [{{dir: /x}}]\nkernel: {{image: {plain}/kernel}}"
    flags = ["--igvm", "--resource", "openhcl_boot=igvm.json"]
    assert "cannot run gen" in build(body, *flags, status=2).stderr
    for old, new, words in [("", "", ""),
                            ('initrd"]).read_bytes()', 'initrd"]).read_bytes()[4:]', "not hold"),
                            ('count"] * 4096', 'count"] * 8192', "lacks the guest"),
                            ("generate(sys.argv[1:])", "sys.exit('no luck')", "no luck")]:
        write("gen", f"#!{sys.executable}\n" + source.replace(old, new), 0o755)
        assert words in build(body, *flags, status=2 if words else 0).stderr
        pack("diff", "out", "out/igvm/m.igvm")
    assert "--resource openhcl_boot=" in build(body, "--igvm", status=2).stderr
