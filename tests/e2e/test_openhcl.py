"""OpenHCL's recipes and its update-rootfs.py, on a stand-in checkout and kernel package."""

import json
import re
import shutil
import tarfile
from pathlib import Path

import newc
import pytest
from support import (BUILT_IN, SHARED, Word, boot, listing, pack, perf_stacks, read, record, run,
                     sections, verify, write)

# The stand-in for openvmm_hcl. As init, it records itself onto the NVMe disk.
PROGRAM = """
use std::{fs, process::Command, time::Instant};
#[link_section = ".build_info"] #[used] static INFO: [u8; 4] = *b"info";
#[inline(never)] fn emulate_device() -> usize { fs::read("/proc/self/stat").unwrap().len() }
#[inline(never)] fn run_partition() -> usize {
    let (start, mut total) = (Instant::now(), unsafe { std::ptr::read_volatile(&INFO) }.len());
    while start.elapsed().as_secs() < 2 { for _ in 0..200 { total += emulate_device(); } }
    total
}
fn main() {
    if std::process::id() != 1 { return println!("{}", run_partition()); }
    Command::new("/usr/bin/pack-record").args(["-o", "/tmp/perf.data", "/bin/openvmm_hcl"])
        .status().unwrap();
    let script = "mknod /disk b 259 0; cd /tmp; tar cf /disk perf.data; sync";
    Command::new("/usr/bin/busybox").args(["sh", "-c", script]).status().unwrap();
}
"""
OWN_LIST = """\
slink /bin /usr/bin 0755 0 0
dir /usr 0755 0 0
dir /usr/bin 0755 0 0
dir /etc 0755 0 0
dir /tmp 1777 0 0
nod /dev/null 0666 0 0 c 1 3
file /lib/modules/000/pci-hyperv-intf.ko \
${OPENHCL_MODULES_PATH}/kernel/drivers/pci/controller/pci-hyperv-intf.ko 0644 0 0
file /bin/openvmm_hcl ${OPENHCL_OPENVMM_PATH} 0755 0 0
slink /underhill-init /bin/openvmm_hcl 0755 0 0
file /etc/underhill-build-info.json ${OPENHCL_BUILD_INFO} 0644 0 0
file /etc/kernel-build-info.json ${OPENHCL_KERNEL_METADATA} 0644 0 0
"""
INPUTS = ["-D", "OPENVMM=openvmm", "-D", "OPENHCL_KERNEL_PATH=package",
          "-D", "OPENHCL_OPENVMM_PATH=openvmm_hcl"]


def make_checkout(top: Path) -> None:
    """With OpenHCL's real list and manifests where they are at hand."""
    real = SHARED / "openhcl"
    write(top / "openhcl/rootfs.config",
          (real / "rootfs.config").read_text() if real.exists() else OWN_LIST)
    for name, line in (("dev", "OPENHCL_CONFIDENTIAL_DEBUG=1"), ("release", "")):
        file = real / f"openhcl-x64-cvm-{name}.json"
        guest = {"guest_svn": 1, "max_vtl": 2, "isolation_type": {"tdx": {}},
                 "image": {"openhcl": {"command_line": line, "memory_page_count": 16384}}}
        write(top / "vm/loader/manifests" / file.name, file.read_text() if real.exists()
              else json.dumps({"guest_arch": "x64", "guest_configs": [guest]}))
    for command in (["init", "-b", "topic"], ["add", "."], ["commit", "-m", "start"]):
        run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *command,
            cwd=top)


@pytest.fixture(scope="module")
def workspace(shared: Path, plain: Path) -> Path:
    top = shared / "openhcl"
    make_checkout(top / "openvmm")
    write(top / "kernel.yaml", "version: 1\ncontents: []\nigvm: {manifest: openvmm/vm/loader/"
          "manifests/openhcl-x64-cvm-dev.json}\nkernel: {from: 'apt:linux-image-cloud-amd64', "
          "modules: [pci-hyperv, hv_storvsc]}")
    pack("build", "kernel.yaml", "-o", "debian", cwd=top)
    pack("extract", "debian", "debian-root", cwd=top)
    shutil.copytree(next((top / "debian-root/lib/modules").iterdir()), top / "package/modules")
    shutil.copy(top / "debian/igvm/kernel", top / "package/vmlinux")
    write(top / "package/kernel_build_metadata.json", "{}")
    write(top / "package/kernel_config",
          re.sub(r"CONFIG_(FTRACE\w*|EVENT_TRACING|KPROBE\w+|BPF_SYSCALL|BINFMT_SCRIPT)=y\n",
                 "", (plain / "kernel.config").read_text()))
    write(top / "deps/shell.cpio.gz", newc.compressed("gzip", newc.archive(
        newc.program("bin/busybox", read(plain, "/usr/bin/busybox")))))
    run("rustc", "-O", "-g", "-C", "target-feature=+crt-static", "-C", "force-frame-pointers=yes",
        "-C", "symbol-mangling-version=v0", write(top / "openvmm_hcl.rs", PROGRAM), cwd=top)
    run("objcopy", "--only-keep-debug", "openvmm_hcl", "openvmm_hcl.dbg", cwd=top)
    run("objcopy", "--strip-all", "--keep-section=.build_info", "openvmm_hcl", cwd=top)
    return top


@pytest.fixture(autouse=True)
def in_workspace(in_scratch: None, workspace: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    shutil.copytree(workspace, ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns("debian*"))
    monkeypatch.setenv("OPENVMM_DEPS_X64", "deps")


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
    assert "OPENVMM_DEPS_X64 is not set" in pack(*command, env={"OPENVMM_DEPS_X64": ""}).stderr
    assert verify("out", "--without-perf-tools", status=0)["igvm"]["status"] == "pass"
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
        run("objcopy", "--rename-section", ".note.gnu.build-id=.note.gone", name)
        data = Path(name).read_bytes()
        write(name, data.replace(b"\x03\0\0\0GNU\0", b"\x7f\0\0\0GNU\0", 1))
    assert "only the layout" in pack("build", "x64-cvm", "--with-perf-tools", "-o", "out",
                                     *INPUTS).stderr
    assert ".symtab" in sections(read("out", "/bin/openvmm_hcl"))


def update_rootfs(*flags: Word, status: int = 0) -> str:
    return pack("update-rootfs", "../openvmm_hcl", "../image", "--arch", "x86_64",
                "--package-root", "../package", "--kernel-modules", "../package/modules",
                "--kernel-metadata", "../package/kernel_build_metadata.json",
                "--rootfs-config", "openhcl/rootfs.config", *flags, cwd="openvmm", status=status,
                env={"OPENVMM_DEPS_X64": "../deps"}).stderr


def test_update_rootfs_gives_the_list_s_tree_with_bytes_untouched() -> None:
    write("extra/etc/added", "added")
    write("layer", newc.archive(newc.file("bin/busybox", b"first")))
    update_rootfs("--add-dir", "../extra", "--layer", "../layer", "--min-interactive",
                  "--build_info", "../extra/etc/added")
    names = {line.split()[1].replace("/bin/", "/usr/bin/")
             for line in Path("openvmm/openhcl/rootfs.config").read_text().splitlines()
             if line.strip() and not line.startswith("#")}
    found = set(listing("image")) - {"/lib", "/lib/modules", "/lib/modules/000"}
    assert found - names - BUILT_IN == {"/etc/added", "/usr/bin/busybox"}
    assert names <= set(listing("image"))
    assert read("image", "/underhill-init") == Path("openvmm_hcl").read_bytes()
    assert read("image", "/bin/busybox").startswith(b"\x7fELF")
    assert read("image", "/etc/underhill-build-info.json") == b"added"
    write("openvmm/openhcl/more", "file /list openhcl/more 0644 0 0")
    update_rootfs("--rootfs-config", "openhcl/more")
    assert read("image", "/list").startswith(b"file /list")
    assert "dbgrd.cpio.gz does not exist" in update_rootfs("--interactive", status=2)


def test_update_rootfs_supplies_a_listed_perf_or_fails() -> None:
    write("perf.config", "".join(
        f"file /usr/bin/{name} ${{OPENHCL_KERNEL_PATH}}/tools/perf/bin/{name} 0755 0 0\n"
        for name in ("perf", "trace")))
    assert "pack supplies perf" in update_rootfs("--rootfs-config", "../perf.config")
    assert "with trace" in verify("image", "--with-perf-tools")["perf"]["message"]
    update_rootfs("--with-perf-tools", "--symbols", "../symbols")
    checks = verify("image", "--symbols", "symbols", "--kernel", "package/vmlinux")
    assert {checks[name]["status"] for name in ("index", "bundle", "kernel-symbols")} == {"pass"}

    write("deps/dbgrd.cpio.gz", newc.archive(newc.program("usr/bin/perf", b"#!/bin/sh\n")))
    assert "it is replaced" in update_rootfs("--with-perf-tools", "--interactive")
    assert verify("image", "--with-perf-tools")["perf"]["status"] == "pass"

    before = Path("image").read_bytes()
    write("package/tools/perf/bin/perf", Path("/usr/bin/perf").read_bytes())
    assert "is dynamic" in update_rootfs("--rootfs-config", "../perf.config", status=2)
    assert Path("image").read_bytes() == before
