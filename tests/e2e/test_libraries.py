"""Libraries and modules. The proof of a closure is that the real loader accepts it."""

import shutil
from pathlib import Path

import pytest
from support import (SUITE, Word, boot, build, cc, listing, read, record, run, run_in_guest, verify,
                     write)

MAIN = '#include <stdio.h>\nint mid(void);\nint main(void) { printf("got %d\\n", mid()); }'


def library(path: str, source: str, *flags: Word, compiler: str = "gcc") -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    cc(path, source, "-shared", "-fPIC", f"-Wl,-soname,{Path(path).name}", *flags,
       compiler=compiler)


def chain(folder: str, *flags: Word, compiler: str = "gcc", app: str = "bin/app") -> None:
    """app needs libmid, which needs libleaf."""
    library(f"{folder}/libleaf.so", "int leaf(void) { return 42; }", compiler=compiler)
    library(f"{folder}/libmid.so", "int leaf(void); int mid(void) { return leaf(); }",
            f"-L{folder}", "-lleaf", compiler=compiler)
    cc(app, MAIN, f"-L{folder}", "-lmid", f"-Wl,-rpath-link,{folder}", *flags, compiler=compiler)


def test_the_real_loaders_start_what_pack_collected() -> None:
    chain("tree/lib", "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../lib", app="tree/bin/rpath")
    Path("alias").symlink_to("tree/bin/rpath")
    chain("musl/lib", "-Wl,-rpath,$ORIGIN/../lib", compiler="musl-gcc", app="musl/bin/app")
    chain("sysroot/opt/vendor", app="conf")
    Path("sysroot/opt/vendor/libmid.so").rename("sysroot/opt/vendor/libmid.so.1.2")
    Path("sysroot/opt/vendor/libmid.so.1").symlink_to("/opt/vendor/libmid.so.1.2")
    Path("sysroot/opt/vendor/libmid.so").symlink_to("libmid.so.1")
    library("sysroot/opt/arm/libleaf.so", "int leaf;", compiler="aarch64-linux-gnu-gcc")
    write("sysroot/etc/ld.so.conf", "include ld.so.conf.d/*.conf\n")
    write("sysroot/etc/ld.so.conf.d/a.conf", "/opt/arm\n/opt/vendor # here\n")
    build("""
        extends: [demo]
        sysroot: [sysroot, /]
        tools: {strace: auto}
        contents:
          - {program: /opt/a/bin/app, from: alias}
          - {program: /opt/m/bin/app, from: musl/bin/app}
          - {program: /usr/bin/conf, from: conf}
          - {program: /usr/bin/jq, from: "apt:jq"}
        """)
    assert {"/opt/a/lib/libleaf.so", "/opt/m/lib/libleaf.so"} <= set(listing("out"))
    run_in_guest(Path("out"), "for p in /opt/*/bin/app conf; do $p >> said; done; "
                              "strace -o traced jq -n 6*7 >> said")
    assert Path("guest/said").read_text() == "got 42\n" * 3 + "42\n"
    assert "execve" in Path("guest/traced").read_text()


def test_runpath_is_not_inherited() -> None:
    chain("lib", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/../lib")
    assert "libleaf.so" in run("bin/app", status=127).stderr
    errors = build("contents: [{program: /bin/app, from: bin/app}]", status=2).stderr
    assert "m.yaml:2: /lib/libmid.so needs libleaf.so" in errors and "looked in: " in errors


def test_origin_does_not_work_for_init(plain: Path) -> None:
    chain("lib", "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../lib")
    body = "init: /opt/bin/app\ncontents: [{program: /opt/bin/app, from: bin/app}]\n"
    assert "needs /proc" in build(body, status=1).stderr
    build(body + "checks: {allow: init}")
    assert "libmid.so: cannot open" in boot(plain / "kernel", "out/initrd.cpio.gz",
                                            "rdinit=/opt/bin/app")


def test_the_image_s_own_library_stays_and_its_versions_count() -> None:
    for version in ("V1", "V2"):
        write("map", version + " { global: mid; };")
        library(f"{version}/lib/libmid.so", "int mid(void) { return 1; }",
                "-Wl,--version-script=map")
    cc("app", MAIN, "-LV2/lib", "-lmid")
    body = "sysroot: [V2, /]\ncontents: [{overlay: %s}, {program: /init, from: app}]\n"
    assert "needs version V2 of libmid.so" in build(body % "V1", status=1).stderr
    shutil.copytree("V2", "own")
    write("own/lib/libmid.so", Path("V2/lib/libmid.so").read_bytes() + b"own")
    build(body % "own")
    assert read("out", "/lib/libmid.so").endswith(b"own")


def test_private_libraries_of_one_name_do_not_mix() -> None:
    for number in (1, 2):
        library(f"p{number}/libmid.so", f"int mid(void) {{ return {number}; }}")
        cc(f"p{number}/app", MAIN, f"-Lp{number}", "-lmid", "-Wl,-rpath,$ORIGIN")
    assert "separate directories" in build(
        "contents: [{program: /a, from: p1/app}, {program: /b, from: p2/app}]", status=2).stderr


def test_what_the_c_library_opens_by_itself_comes_too() -> None:
    cc("app", "#include <pthread.h>\nint main(void) { pthread_exit(0); }")
    library("plugin.so", '#include <stdio.h>\nvoid f(void) { puts(""); }', compiler="musl-gcc")
    build("contents: [{program: /init, from: app}, {program: /plugin.so, from: plugin.so},"
          " {program: /usr/bin/dash, from: 'apt:dash'}]")
    assert any(path.endswith("/libgcc_s.so.1") for path in listing("out"))


def test_dlopen_notes() -> None:
    for name in ("required", "recommended", "suggested"):
        library(f"sysroot/lib/lib{name}.so", "int x;")
    needs = ",".join(f'{{"soname":["libgone.so","lib{name}.so"],"priority":"{name}"}}'
                     for name in ("required", "recommended", "suggested")).replace('"', '\\"')
    cc("app", f"""
        #define TEXT "[{needs}]"
        __attribute__((used, section(".note.dlopen"), aligned(4))) static const struct {{
          unsigned name_size, size, type; char name[4], text[sizeof TEXT];
        }} note = {{4, sizeof TEXT, 0x407c0c0a, "FDO", TEXT}};
        int main(void) {{}}""")
    body = "sysroot: [sysroot, /]\ncontents: [{program: /init, from: app}]"
    build(body)
    assert {Path(path).name for path in listing("out") if path.endswith(".so")} == \
        {"librequired.so", "librecommended.so"}
    Path("sysroot/lib/librecommended.so").unlink()
    build(body)
    Path("sysroot/lib/librequired.so").unlink()
    assert "libgone.so" in build(body, status=2).stderr


@pytest.mark.parametrize("arch", ["aarch64", "riscv64"])
def test_other_architectures_get_their_own_libraries(arch: str) -> None:
    cc("app", "int main(void) {}", compiler=f"{arch}-linux-gnu-gcc")
    body = "contents: [{program: /init, from: app}]\n"
    assert f"is for {arch}" in build(body, status=2).stderr
    build(body + f"sysroot: /usr/{arch}-linux-gnu", "--arch", arch)
    assert verify("out", status=0)["libraries"]["message"].startswith("1 dynamic program and 2")


def modules(image: str = "out") -> list[str]:
    return [Path(path).name for path in listing(image) if path.endswith(".ko")]


def test_modules_load_in_the_guest_with_busybox_and_kmod() -> None:
    build("""
        extends: [demo]
        kernel: {modules: [fs-vfat, "nls-cp43?", ext4, libcrc32c]}
        contents: [{program: /usr/local/bin/modprobe, from: /bin/kmod}]
        """)
    virtio = "virtio_ring.ko" if SUITE == "bookworm" else "virtio_blk.ko"
    assert {"vfat.ko", "fat.ko", "nls_cp437.ko", virtio} <= set(modules())
    assert "ext4.ko" not in modules()
    # libcrc32c has a soft dependency on whatever offers crc32c.
    assert "crc32c-intel.ko" in modules()
    home = f"/lib/modules/{record()['kernel']['release']}"
    assert len(read("out", f"{home}/modules.dep").splitlines()) == len(modules())
    assert read("out", f"{home}/kernel/fs/fat/fat.ko").endswith(b"~Module signature appended~\n")
    run_in_guest(Path("out"), "rmmod vfat fat; /usr/local/bin/modprobe fs-vfat; "
                              "cp /proc/modules /proc/sys/kernel/tainted .")
    assert "vfat" in Path("guest/modules").read_text()
    assert Path("guest/tainted").read_text() == "0\n"


def test_ordered_layout_has_only_modules_in_load_order() -> None:
    body = "contents: []\nkernel: {from: apt:linux-image-cloud-amd64, %s}"
    build(body % "modules: [vfat], module-layout: ordered")
    assert [path for path, entry in listing("out").items() if entry["type"] == "file"] == \
        ["/lib/modules/000/fat.ko", "/lib/modules/001/vfat.ko"]
    assert "`virtio_blk`?" in build(body % "modules: [virtio_bkl]", status=2).stderr


def test_compressed_modules_and_firmware(plain: Path) -> None:
    release = record(plain)["kernel"]["release"]
    cc("card.ko", '__attribute__((used, section(".modinfo"))) static const char info[] = '
       f'"vermagic={release} SMP preempt mod_unload modversions \\0"'
       '"depends=\\0firmware=a/have.bin\\0firmware=lack.bin";', "-c")
    module = Path("card.ko").read_bytes() + b"signature"
    run("xz", write(f"tree/lib/modules/{release}/card.ko", module))
    write("firmware/lib/firmware/a/have.bin", "blob")
    errors = build(f"contents: []\nkernel: {{image: {plain}/kernel, module-tree: tree, "
                   "modules: card, firmware: firmware}").stderr
    assert "lack.bin" in errors and "have.bin" not in errors
    assert read("out", f"/lib/modules/{release}/card.ko") == module
    assert read("out", "/lib/firmware/a/have.bin") == b"blob"
