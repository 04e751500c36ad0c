"""The inputs that a build writes for igvmfilegen, and `--igvm`."""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any

import igvm_writer
import pytest
from support import boot, build, listing, pack, parse_json, shared_file, verify, write

DEBUG = "OPENHCL_CONFIDENTIAL_DEBUG=1"
ISOLATIONS = {"none": "none", "vbs": {"vbs": {"enable_debug": False}},
              "tdx": {"tdx": {"enable_debug": False, "sept_ve_disable": True}},
              "snp": {"snp": {"shared_gpa_boundary_bits": 46, "policy": 0x3001f,
                              "enable_debug": False, "injection_type": "restricted"}}}


def guest(isolation: str = "none", pages: int = 512, **openhcl: Any) -> dict[str, Any]:
    return {"guest_svn": 1, "max_vtl": 2, "isolation_type": ISOLATIONS[isolation],
            "image": {"openhcl": {"command_line": "", "memory_page_count": pages, **openhcl}}}


def stand_in(old: str = "", new: str = "") -> str:
    """Makes an igvmfilegen, with one change to its source, and gives the line that names it."""
    source = Path(igvm_writer.__file__).read_text()
    assert old in source
    write("gen", f"#!{sys.executable}\n" + source.replace(old, new), 0o755)
    return "igvmfilegen: gen"


def written_guest() -> Any:
    [config] = parse_json(Path("out/igvm/manifest.json").read_text())["guest_configs"]
    return config


def plan(*guests: dict[str, Any], more: str = "") -> str:
    write("igvm.json", json.dumps({"guest_arch": "x64", "guest_configs": guests}))
    return f"igvm: {{manifest: igvm.json, {more}}}\n"


def planned() -> list[dict[str, Any]]:
    return [config["image"]["openhcl"]
            for config in json.loads(Path("out/igvm/manifest.json").read_text())["guest_configs"]]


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


def test_memory_is_raised_but_never_lowered(plain: Path) -> None:
    rest = f"contents: []\nkernel: {{image: {plain}/kernel}}"
    build(plan(guest("vbs", 262145)) + rest)
    assert planned()[0]["memory_page_count"] == 262656
    errors = build(plan(guest(), guest("snp"), guest("tdx", 262144)) + rest).stderr
    none, snp, tdx = [config["memory_page_count"] for config in planned()]
    assert 512 < none < snp - 2048 and snp % 512 == 0 and tdx == 262144
    assert f"from 512 to {snp}" in errors and "bounce buffers" in errors
    build(plan(guest()) + rest, "--with-perf-tools")
    files = sum(entry.get("size", 0) for entry in listing("out").values())
    assert 8 << 20 < (planned()[0]["memory_page_count"] - none) * 4096 - files <= 32 << 20
    assert f"needs {none}" in build(plan(guest(), more="memory: fixed") + rest, status=2).stderr
    build(plan(guest(pages=none), more="memory: fixed") + rest)

    write("noise", os.urandom(1 << 20) * 90)
    assert "allows on snp" in build(plan(guest("snp")) + "contents: [{file: /n, from: noise}]",
                                    "--compression", "none", status=2).stderr
    build("contents: [{file: /n, from: noise}]", "--compression", "none")
    build("contents: [{file: /n, from: noise}]", "--compression", "none", "--override-manifest",
          "out/igvm/manifest.json", out="direct")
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
    assert "--resource openhcl_boot" not in errors and "boot is not one" in errors
    assert "`memory_page_count`?" in errors and planned()[0]["novel"] == {"a": 1}
    assert json.loads(Path("out/igvm/resources.json").read_text())["resources"] == {
        "openhcl_boot": f"{Path.cwd()}/boot",
        "underhill_initrd": f"{Path.cwd()}/out/initrd.cpio.gz"}
    assert "`uefi`?" in build(body, "--resource", "ufei=boot", status=2).stderr
    assert "aarch64" in build(body, "--arch", "arm64", status=2).stderr


def test_what_igvmfilegen_would_refuse_or_leave_out(plain: Path) -> None:
    errors = build(plan(guest(), {**guest("snp"), "max_vtl": 1}) + "contents: []", status=2).stderr
    assert "igvm.json: guest_configs[1]: igvmfilegen refuses a `max_vtl` of 1" in errors
    uefi = {**guest(), "image": {"uefi": {"config_type": "igvm"}}}
    assert "will not hold this image" in build(plan(uefi) + "contents: []").stderr
    assert "only gzip" in build(plan(guest()) + "contents: []\ncompression: zstd").stderr

    body = plan(guest()) + f"contents: []\nkernel: {{image: {plain}/kernel}}"
    build(body, "--resource", f"underhill_kernel={plain}/kernel")
    resources = json.loads(Path("out/igvm/resources.json").read_text())["resources"]
    vmlinux = Path(resources["underhill_kernel"]).read_bytes()
    assert vmlinux.startswith(b"\x7fELF")
    write("other", vmlinux.replace(b"version 6.", b"version 7."))
    assert "not the kernel" in build(body, "--resource", "underhill_kernel=other", status=2).stderr

    inner = {"use_initrd": True, "command_line": ""}
    flags = ["--resource", f"linux_kernel={write('vmlinux', vmlinux)}", "--resource",
             f"linux_initrd={write('initrd', b'')}"]
    body = plan(guest(linux=inner)) + "contents: []"
    build(body, *flags)
    assert "bzImage" in build(body, "--resource", f"linux_kernel={plain}/kernel", status=2).stderr
    os.truncate("initrd", 100 << 20)
    errors = build(body, *flags, status=2).stderr
    assert "overlaps OpenHCL" in errors
    base = int(errors.partition("`memory_page_base` to ")[2].partition(",")[0])
    build(plan(guest(linux=inner, memory_page_base=base)) + "contents: []", *flags)


@pytest.mark.parametrize("name", [
    "openhcl/openhcl-aarch64-release.json", "openhcl/openhcl-x64-cvm-dev.json",
    "openhcl/openhcl-x64-cvm-release.json", "openhcl/openhcl-x64-direct-dev.json",
    "igvm/x64-cvm.manifest.json", "igvm/x64-linux.manifest.json",
    "igvm-boot/snp-linux-direct.manifest.json"])
def test_manifests_that_igvmfilegen_takes_are_taken(name: str) -> None:
    errors = build("contents: []", "--override-manifest", shared_file(name), "--arch",
                   "aarch64" if "aarch64" in name else "x64").stderr
    assert "would ignore" not in errors


def test_the_default_guest_is_one_that_starts(plain: Path, init: bytes) -> None:
    write("program", init, 0o755)
    body = f"init: /my init\ncontents: [{{file: /my init, from: program}}]\n" \
           f"kernel: {{image: {plain}/kernel}}\n"
    assert "IGVM" not in build(body).stderr and verify("out")["igvm"]["status"] == "skip"
    snp = written_guest()["isolation_type"]["snp"]
    assert (snp["enable_debug"], snp["policy"]) == (False, 0x30000)
    # What pack writes by default, it must also take as a manifest that igvmfilegen accepts.
    assert "raised" not in build(body, "--override-manifest", "out/igvm/manifest.json",
                                 out="again").stderr

    build(body + f"igvm: {{{stand_in()}}}", "--igvm")
    [shown] = parse_json(pack("igvm", "show", "out/igvm/m.igvm", "--json").stdout)["platforms"]
    pages = written_guest()["image"]["snp_linux_direct"]["memory_page_count"]
    assert (shown["image"], shown["debug"], shown["memory_size"]) == \
        ("snp_linux_direct", False, pages * 4096)
    checks = verify("out/igvm/m.igvm", "--without-perf-tools", status=0)
    assert checks["igvm"]["status"] == "pass" and "/my init is" in checks["init"]["message"]


def test_the_default_memory_has_room_for_bounce_buffers(plain: Path) -> None:
    [config] = parse_json((plain / "igvm/manifest.json").read_text())["guest_configs"]
    mebibytes = config["image"]["snp_linux_direct"]["memory_page_count"] // 256
    # Under SNP the kernel sets these 64 MiB aside unasked, beside more than 32 for itself.
    console = boot(plain / "kernel", plain / "initrd.cpio.gz", "swiotlb=force loglevel=7 -- true",
                   ["-m", str(mebibytes)])
    [reserved] = re.findall(r"(\d+)K reserved, 0K cma", console)
    assert int(reserved) > 96 << 10 and "init: the command ended" in console


def test_aarch64_has_no_default_guest() -> None:
    assert "igvm.manifest" in build("contents: []", "--arch", "aarch64").stderr
    assert not Path("out/igvm").exists()
    assert "igvm.manifest" in build("contents: []", "--arch", "aarch64", "--igvm", status=2).stderr


def test_a_guest_that_cannot_start_is_refused(plain: Path, vmlinux: Path) -> None:
    # With the digits of its table of names gone, only the config tells what this kernel supports.
    write("vmlinux", vmlinux.read_bytes().replace(b"0\x001\x002\x003\x00", bytes(8)))
    write("config", (plain / "kernel.config").read_text().replace("CONFIG_AMD_MEM_ENCRYPT=y", ""))
    rest = "contents: []\nkernel: {image: vmlinux, config: config}\n"
    errors = build(rest + f"igvm: {{{stand_in()}}}", "--igvm", status=2).stderr
    assert "no SNP support" in errors and "CONFIG_AMD_MEM_ENCRYPT=y" in errors
    assert "SNP" not in build(rest).stderr
    assert "no SNP support" in build(plan(guest("snp")) + rest).stderr

    bare = {**guest(), "max_vtl": 0, "image": {"linux": {"use_initrd": True, "command_line": ""}}}
    assert "no registers" in build(plan(bare, more=stand_in()) + rest).stderr
    assert "no registers" in build(plan(bare, more=stand_in()) + rest, "--igvm", status=2).stderr


def test_igvmfilegen_is_run_and_its_file_verified(plain: Path) -> None:
    body = plan(guest("snp", command_line="a rdinit=/init"), guest(command_line="rdinit=/init"),
                more="igvmfilegen: gen") + "extends: [base]"
    flags = ["--igvm", "--resource", "openhcl_boot=/bin/true", "--resource",
             f"underhill_kernel={plain}/kernel"]
    assert "cannot run gen" in build(body, *flags, status=2).stderr
    for old, new, words in [("", "", ""),
                            ('initrd"]).read_bytes()', 'initrd"]).read_bytes()[4:]', "not hold"),
                            ('count"] * 4096', 'count"] * 8192', "lacks the guest"),
                            ('["enable_debug"]', " is not None", "lacks the guest"),
                            ("has_registers=True)", "has_registers=False)", "no registers"),
                            ("generate(sys.argv[1:])", "sys.exit('no luck')", "no luck")]:
        stand_in(old, new)
        assert words in build(body, *flags, status=2 if words else 0).stderr
        pack("diff", "out", "out/igvm/m.igvm")
    assert "--resource openhcl_boot=" in build(body, *flags[:1], *flags[3:], status=2).stderr
    errors = build(plan(guest(), more=stand_in()) + "extends: [base]", *flags, status=2).stderr
    assert "it runs /underhill-init, which is no program in the image" in errors
