"""Makes what OpenHCL's recipes and its update-rootfs.py start from, as OpenHCL's own builds do."""

import json
import lzma
import os
import re
import shutil
from pathlib import Path
from typing import Sequence

from support import SHARED, Word, run, shared_file, write

# The stand-in for openvmm_hcl. It works for two seconds, much of that in the kernel. As init, it
# records itself doing so onto the NVMe disk.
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
    Command::new("/bin/sh").args(["-c", script]).status().unwrap();
}
"""

# Where OpenHCL's list finds each module, where it puts it, and what that module needs.
MODULES = [("kernel/drivers/pci/controller/pci-hyperv-intf.ko", "000", ""),
           ("kernel/drivers/pci/controller/pci-hyperv.ko", "001", "pci-hyperv-intf"),
           ("kernel/drivers/scsi/hv_storvsc.ko", "999", "")]

# It has the shape of OpenHCL's list, for where the real one is not at hand.
OWN_LIST = "".join([
    "slink /bin /usr/bin 0755 0 0\nslink /sbin /usr/sbin 0755 0 0\ndir /tmp 1777 0 0\n",
    *(f"dir /{name} 0755 0 0\n" for name in
      "dev etc proc root run sys var var/run usr usr/bin usr/sbin lib lib/modules".split()),
    *(f"dir /lib/modules/{folder} 0755 0 0\nfile /lib/modules/{folder}/{Path(path).name} "
      f"${{OPENHCL_MODULES_PATH}}/{path} 0644 0 0\n" for path, folder, _ in MODULES), """\
nod /dev/null 0666 0 0 c 1 3
nod /dev/kmsg 0600 0 0 c 1 11
nod /dev/ttyprintk 0600 0 0 c 5 3
slink /dev/console /dev/ttyprintk 0600 0 0
file /bin/openvmm_hcl ${OPENHCL_OPENVMM_PATH} 0755 0 0
slink /underhill-init /bin/openvmm_hcl 0755 0 0
file /etc/underhill-build-info.json ${OPENHCL_BUILD_INFO} 0644 0 0
file /etc/kernel-build-info.json ${OPENHCL_KERNEL_METADATA} 0644 0 0
"""])
# What flowey's --with-perf-tools adds.
PERF_LIST = "".join(
    f"file /usr/bin/{name} ${{OPENHCL_KERNEL_PATH}}/tools/perf/bin/{name} 0755 0 0\n"
    for name in ("perf", "trace"))


def own_igvm_manifest(recipe: str, profile: str) -> str:
    image: dict[str, object] = {"command_line": "", "memory_page_count": 16384}
    if recipe == "x64-direct":
        image["linux"] = {"command_line": "console=ttyS0", "use_initrd": True}
    if recipe == "x64-cvm" and profile == "dev":
        image["command_line"] = "OPENHCL_CONFIDENTIAL_DEBUG=1"
    isolation = {"tdx": {"enable_debug": False, "sept_ve_disable": True}}
    return json.dumps({"guest_arch": "x64", "guest_configs": [{
        "guest_svn": 1, "max_vtl": 2, "image": {"openhcl": image},
        "isolation_type": isolation if recipe == "x64-cvm" else "none"}]})


def make_checkout(top: Path) -> None:
    """With OpenHCL's real lists and manifests where they are at hand."""
    files = {"openhcl/rootfs.config": OWN_LIST, "openhcl/perftoolsfs.config": PERF_LIST}
    for recipe in ("x64", "x64-cvm", "x64-direct"):
        for profile in ("dev", "release"):
            files[f"vm/loader/manifests/openhcl-{recipe}-{profile}.json"] = \
                own_igvm_manifest(recipe, profile)
    for name, own in files.items():
        real = SHARED / "openhcl" / Path(name).name
        write(top / name, real.read_text() if real.exists() else own)
    for command in (["init", "-b", "topic"], ["add", "."], ["commit", "-m", "start"]):
        run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *command,
            cwd=top)


def make_module(path: Word, release: str, depends: str = "", name: str = "",
                features: str = "SMP preempt mod_unload modversions") -> Path:
    """It passes for a module until a kernel loads it. NAME_poll is static, and NAME_start not."""
    name = name or Path(path).stem.replace("-", "_")
    info = f"name={name}\\0vermagic={release} {features} \\0depends={depends}"
    source = write(f"{path}.c", f"""
        static const char info[] __attribute__((section(".modinfo"), used)) = "{info}";
        static __attribute__((noipa)) int {name}_poll(int n) {{ return 3 * n; }}
        int {name}_start(int n) {{ return {name}_poll(n) + 1; }}
        """)
    run("gcc", "-O1", "-g", "-r", "-nostdlib", "-Wl,--build-id", "-o", path, source)
    source.unlink()
    return Path(path)


def split_debug_file(file: Path, debug: Path, *strip: str) -> None:
    debug.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", file, debug)
    run("objcopy", *strip, f"--add-gnu-debuglink={debug}", file)


def make_kernel_package(top: Path, vmlinux: bytes, config: str) -> None:
    """Laid out as OpenHCL's. Its modules are stand-ins, with that kernel's release."""
    write(top / "vmlinux", vmlinux)
    if ".symtab" in run("readelf", "-SW", top / "vmlinux").stdout:
        split_debug_file(top / "vmlinux", top / "vmlinux.dbg", "--strip-all")
    write(top / "kernel_config", config)
    write(top / "kernel_build_metadata.json", "{}")
    release = re.findall(rb"Linux version (\d\S+)", vmlinux)[0].decode()
    features = " ".join(word for option, word in [
        ("SMP", "SMP"), ("PREEMPT_BUILD", "preempt"), ("MODULE_UNLOAD", "mod_unload"),
        ("MODVERSIONS", "modversions")] if f"CONFIG_{option}=y" in config)
    for path, _, depends in MODULES:
        split_debug_file(make_module(top / "modules" / path, release, depends, features=features),
                         top / "modules/debug-files" / f"{path}.dbg", "--strip-unneeded")


def make_sysroot(root: Path, busybox: bytes) -> None:
    """What openvmm-deps makes its layers of: a merged /usr, and busybox under hundreds of names."""
    for name in "dev etc proc root run/lock sys tmp usr/bin usr/lib usr/sbin var/tmp".split():
        (root / name).mkdir(parents=True)
    for directory in (root, *root.rglob("*")):
        directory.chmod({"root": 0o750, "tmp": 0o1777}.get(directory.name, 0o755))
    for name, target in {"bin": "usr/bin", "sbin": "usr/sbin", "lib": "usr/lib", "lib64": "usr/lib",
                         "usr/lib64": "lib", "var/run": "../run", "var/lock": "../run/lock",
                         "etc/mtab": "/proc/self/mounts"}.items():
        (root / name).symlink_to(target)
    write(root / "etc/passwd", "root:x:0:0:root:/root:/bin/sh\n")
    program = write(root / "usr/sbin/busybox", busybox, 0o755)
    for applet in {"busybox", *run(program, "--list").stdout.split()}:
        os.link(program, root / "usr/bin" / applet)


def archive_sysroot(root: Path, layer: Path) -> None:
    layer.parent.mkdir(parents=True, exist_ok=True)
    run("bsdtar", "-zcf", layer, "-C", root, "--format", "newc", "--uid", "0", "--gid", "0", ".")


def make_layers(deps: Path, busybox: bytes) -> None:
    """shell.cpio.gz, and dbgrd.cpio.gz, which adds a dynamic program and some loose ends."""
    root = deps / "sysroot"
    make_sysroot(root, busybox)
    archive_sysroot(root, deps / "shell.cpio.gz")
    write(root / "usr/bin/ethtool", Path("/bin/true").read_bytes(), 0o755)
    for library in re.findall(r"/\S+", run("ldd", "/bin/true").stdout):
        write(root / "usr/lib" / Path(library).name, Path(library).read_bytes(), 0o755)
    write(root / "usr/bin/mtrace", "#!/usr/bin/perl\n", 0o755)
    archive_sysroot(root, deps / "dbgrd.cpio.gz")
    shutil.rmtree(root)


def make_program(path: Path, source: str = PROGRAM) -> None:
    """Static, with frame pointers and v0 names, and split from PATH.dbg as flowey does it."""
    run("rustc", "-O", "-g", "-C", "target-feature=+crt-static", "-C", "force-frame-pointers=yes",
        "-C", "symbol-mangling-version=v0", "-o", path, write(f"{path}.rs", source))
    split_debug_file(path, Path(f"{path}.dbg"), "--strip-all", "--keep-section=.build_info")


def shared_kernel() -> tuple[bytes, str]:
    """A vmlinux like OpenHCL's, with no PVH and no ACPI, and its config. Without it, tests skip."""
    return (lzma.decompress(shared_file("igvm-boot/vmlinux.xz").read_bytes()),
            shared_file("igvm-boot/kernel.config").read_text())


def make_inputs(top: Path, vmlinux: bytes, config: str, busybox: bytes) -> None:
    """Makes openvmm/, package/, deps/ and openvmm_hcl. `busybox` is a static one."""
    make_checkout(top / "openvmm")
    make_kernel_package(top / "package", vmlinux, config)
    make_layers(top / "deps", busybox)
    make_program(top / "openvmm_hcl")


def recipe_flags(top: Path = Path(".")) -> Sequence[str]:
    """The -D flags that point a recipe at what `make_inputs` made."""
    places = {"OPENVMM": "openvmm", "OPENHCL_KERNEL_PATH": "package",
              "OPENHCL_OPENVMM_PATH": "openvmm_hcl", "OPENVMM_DEPS_X64": "deps"}
    return [word for name, path in places.items() for word in ("-D", f"{name}={top / path}")]
