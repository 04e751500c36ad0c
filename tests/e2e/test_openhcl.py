"""OpenHCL's recipes, on a stand-in checkout and kernel package."""

import json
import re
import shutil
import tarfile
from pathlib import Path

import pytest
from openhcl_inputs import (MODULES, make_inputs, make_kernel_package, make_module,
                            own_igvm_manifest, recipe_flags, shared_kernel)
from support import (SUITE, boot, build, build_id, listing, pack, parse_json, perf_stacks, read,
                     record, run, sections, verify, write)
from workloads import count, parse_folded

INPUTS = recipe_flags()


@pytest.fixture(scope="module")
def workspace(shared: Path, plain: Path, vmlinux: Path) -> Path:
    """Around Debian's kernel, with a config that lacks what OpenHCL's does."""
    config = re.sub(r"CONFIG_(FTRACE\w*|EVENT_TRACING|KPROBE\w+|BPF_SYSCALL|BINFMT_SCRIPT)=y\n",
                    "", (plain / "kernel.config").read_text())
    make_inputs(shared / "openhcl", vmlinux.read_bytes(), config, read(plain, "/usr/bin/busybox"))
    return shared / "openhcl"


@pytest.fixture(autouse=True)
def in_workspace(in_scratch: None, workspace: Path) -> None:
    shutil.copytree(workspace, ".", dirs_exist_ok=True)


def test_the_user_s_own_command_gives_named_rust_stacks(plain: Path) -> None:
    errors = pack("build", "x64-cvm-devkern", "--release", "--with-perf-tools",
                  "--override-manifest=openhcl-x64-cvm-dev.json", *INPUTS).stderr
    for words in ("lacks tracepoints", "lacks scripts", "ohcldiag-dev", "PERFMON",
                  "--resource openhcl_boot="):
        assert words in errors
    out = Path("out/x64-cvm-devkern")
    assert ".build_info" in sections(read(out, "/underhill-init"))
    assert all(path.endswith(".ko") for path, entry in listing(out).items()
               if path.startswith("/lib/modules") and entry["type"] != "dir")
    revision = run("git", "-C", "openvmm", "rev-parse", "HEAD").stdout.strip()
    assert read(out, "/etc/underhill-build-info.json").decode() == \
        json.dumps({"git_branch": "topic", "git_revision": revision}, indent=4)
    verify(out, "--boot", status=0)

    with open("disk", "wb") as disk:
        disk.truncate(64 << 20)
    console = boot(plain / "kernel", out / "initrd.cpio.gz", "rdinit=/underhill-init",
                   ["-drive", "file=disk,format=raw,if=none,id=d",
                    "-device", "nvme,drive=d,serial=1"])
    with tarfile.open("disk") as archive:
        assert archive.getnames(), console
        archive.extractall("guest")
    stacks = [" ".join(name for name, _ in stack)
              for stack in perf_stacks(out / "symbols", "guest/perf.data")]
    named = [stack for stack in stacks if re.search("main.*run_partition.*emulate_device", stack)]
    print(f"{len(named)} of {len(stacks)} samples named from main to emulate_device")
    assert len(named) > 0.9 * len(stacks) > 200
    assert sum("do_syscall_64" in stack for stack in named) > len(named) / 2


def test_the_release_manifest_keeps_perf_out_until_asked() -> None:
    command = ["build", "x64-cvm", "--release", "-o", "out", *INPUTS]
    assert "--confidential-debug" in pack(*command, "--with-perf-tools", status=1).stderr
    assert "OPENVMM_DEPS_X64 is not set" in pack(*command, "-D", "OPENVMM_DEPS_X64=").stderr
    # Debian's kernel stands in for OpenHCL's. It has SNP, and since Debian 13 also TDX.
    said = verify("out", "--without-perf-tools", status=0)["igvm"]["message"]
    assert re.findall("the guest with .*", said) == [
        "the guest with isolation tdx cannot start: its kernel has no TDX support"
    ] * (SUITE == "bookworm")
    assert "the variable OPENVMM is not set" in pack("build", "aarch64-devkern", status=2).stderr


def test_the_kernel_package_may_be_a_tarball() -> None:
    pack("build", "x64-cvm", "-o", "a", *INPUTS)
    for members in (["package"], ["-C", "package", "."]):
        run("tar", "cf", "package.tar", *members)
        pack("build", "x64-cvm", "-o", "b", *INPUTS, "-D", "OPENHCL_KERNEL_PATH=package.tar")
        pack("diff", "a", "b")
        assert record("b")["kernel"] == record("a")["kernel"]


def test_a_nix_build_s_debug_file_is_found() -> None:
    for name in ("openvmm_hcl", "openvmm_hcl.dbg"):
        run("objcopy", "--rename-section", ".note.gnu.build-id=.note.gone",
            "--remove-section", ".gnu_debuglink", name)
        data = Path(name).read_bytes()
        write(name, data.replace(b"\x03\0\0\0GNU\0", b"\x7f\0\0\0GNU\0", 1))
    assert "only the layout" in pack("build", "x64-cvm", "--with-perf-tools", "-o", "out",
                                     *INPUTS).stderr
    assert ".symtab" in sections(read("out", "/bin/openvmm_hcl"))


def test_the_user_s_own_command_on_a_kernel_like_openhcl_s() -> None:
    shutil.rmtree("package")
    make_kernel_package(Path("package"), *shared_kernel())
    pack("build", "x64-cvm-devkern", "--release", "--with-perf-tools",
         "--override-manifest=openhcl-x64-cvm-dev.json", "-o", "out", *INPUTS)
    checks = verify("out", "--boot", status=0)
    for name in "init modules perf index bundle kernel-symbols boot-stacks".split():
        assert checks[name]["status"] == "pass", checks[name]
    # The stand-ins only look like modules, which a real kernel notices.
    assert "refused the module pci_hyperv_intf: it is not for this kernel" in \
        checks["boot"]["message"]
    assert "not run: the image's own init, the boot shim, Hyper-V, memory encryption" in \
        checks["boot"]["message"]

    pack("profile", "out", "--", "openvmm_hcl")
    stacks = parse_folded(Path("out-profile/stacks.folded").read_text())
    chain = re.compile(r"openvmm_hcl::main;.*openvmm_hcl::run_partition")
    named = count(stacks, lambda stack: bool(chain.search(";".join(stack))))
    in_kernel = count(stacks,
                      lambda stack: {"openvmm_hcl::emulate_device", "do_syscall_64"} < {*stack})
    total = sum(stacks.values())
    print(f"{named} of {total} samples named from main, {in_kernel} on into the kernel")
    assert named >= 0.9 * total > 100 and in_kernel > named / 2


@pytest.mark.parametrize("flags, layer", [([], "--min-interactive"),
                                          (["--with", "interactive"], "--interactive")])
def test_a_recipe_gives_the_tree_of_update_rootfs(flags: list[str], layer: str) -> None:
    pack("build", "x64", "-o", "out", *flags, *INPUTS)
    pack("update-rootfs", "../openvmm_hcl", "../image", "--arch", "x86_64", "--package-root",
         "../package", "--kernel-modules", "../package/modules", "--kernel-metadata",
         "../package/kernel_build_metadata.json", layer, cwd="openvmm",
         env={"OPENVMM_DEPS_X64": "../deps"})
    pack("diff", "out", "image")
    entries = listing("out")
    assert entries["/lib"]["type"] == "dir" and entries["/var/run"]["target"] == "../run"
    assert ("/usr/bin/ethtool" in entries) == bool(flags)
    verify("out", status=0)


def test_a_recipe_fails_where_init_would_panic() -> None:
    make_module(f"package/modules/{MODULES[2][0]}", "5.0.0")
    errors = pack("build", "x64", "-o", "out", *INPUTS, status=1).stderr
    assert "init will panic: /lib/modules/999/hv_storvsc.ko" in errors
    assert not Path("out").exists()


@pytest.mark.parametrize("flags, profile, compression", [
    ([], "dev", "gzip:5"), (["--release-cfg"], "release", "gzip:5"),
    (["--release"], "release", "gzip:12")])
def test_which_flag_picks_the_release_manifest(flags: list[str], profile: str,
                                               compression: str) -> None:
    for name in ("dev", "release"):
        write(f"openvmm/vm/loader/manifests/openhcl-x64-{name}.json", own_igvm_manifest(
            "x64", name).replace('"command_line": ""', f'"command_line": "PROFILE={name}"'))
    pack("build", "x64", "-o", "out", *flags, *INPUTS)
    assert f"PROFILE={profile}" in Path("out/igvm/manifest.json").read_text()
    assert f'"{compression}"' in json.dumps(record())


@pytest.mark.parametrize("recipe", ["x64-test-linux-direct", "x64-test-linux-direct-devkern"])
def test_the_linux_direct_recipes_take_the_inner_guest_as_resources(recipe: str) -> None:
    errors = pack("build", recipe, "-o", "out", *INPUTS).stderr
    assert set(re.findall(r"--resource (\w+)=", errors)) == \
        {"openhcl_boot", "linux_kernel", "linux_initrd"}
    pack("build", recipe, "--release-cfg", "-o", "out", *INPUTS,
         "--resource", "linux_kernel=package/vmlinux",
         "--resource", "linux_initrd=deps/shell.cpio.gz")
    resources = parse_json(Path("out/igvm/resources.json").read_text())["resources"]
    assert resources["linux_initrd"] == str(Path("deps/shell.cpio.gz").resolve())
    assert resources["underhill_initrd"] == str(Path("out/initrd.cpio.gz").resolve())


def static_function_is_named(bundle: str) -> bool:
    """--strip-unneeded has taken hv_storvsc_poll, at the start of its code, out of the module."""
    module = f"package/modules/{MODULES[2][0]}"
    assert "hv_storvsc_poll" not in run("nm", module).stdout
    return "hv_storvsc_poll" in pack("symbols", "lookup", bundle, build_id(module), "1",
                                     status=None).stdout


def test_modules_get_their_names_from_debug_files() -> None:
    module = f"package/modules/{MODULES[2][0]}"
    pack("build", "x64", "-o", "out", *INPUTS)
    assert static_function_is_named("out/symbols")
    assert read("out", "/lib/modules/999/hv_storvsc.ko") == Path(module).read_bytes()

    run("tar", "cf", "package.tar", "package")
    for name, body in {
            "layer": "kernel: {from: package}\ncontents: [{layer: out/initrd.cpio.gz}]",
            "chosen": "kernel: {from: package.tar, modules: [hv_storvsc], module-layout: ordered}\n"
                      "contents: []",
            "no-kernel": f"contents: [{{file: /renamed.ko, from: {module}}}]"}.items():
        build(body, out=name)
        assert static_function_is_named(f"{name}/symbols"), name
    for name, words in {"one": [module], "all": ["package/modules"],
                        "names": [module, "--level", "names"]}.items():
        pack("symbols", "add", name, *words)
        assert static_function_is_named(name), name


def test_a_module_s_stale_debug_file_gives_no_names() -> None:
    make_module(f"package/modules/debug-files/{MODULES[2][0]}.dbg", "0.0", name="hv_storvsc")
    errors = pack("build", "x64", "-o", "out", *INPUTS).stderr
    assert errors.count("hv_storvsc.ko.dbg is not used") == 1
    assert not static_function_is_named("out/symbols")
