"""A kernel in the four packages of Debian's Linux 6.19 and later, from a repository made here."""

import os
import shutil
from pathlib import Path

import pytest
from bundles import items, symbols
from support import build, cc, listing, pack, parse_json, record, run, write

METAPACKAGE = "linux-image-test"


def package(name: str, version: str, depends: str, files: dict[str, bytes]) -> None:
    shutil.rmtree("deb", ignore_errors=True)
    write("deb/DEBIAN/control", f"Package: {name}\nVersion: {version}\nArchitecture: amd64\n"
          + (f"Depends: {depends}\n" if depends else "") + "Maintainer: pack\nDescription: test\n")
    for path, data in files.items():
        write(f"deb/{path}", data)
    run("dpkg-deb", "-Znone", "--root-owner-group", "--build", "deb", f"repo/{name}_{version}.deb")


@pytest.fixture
def release(in_scratch: None, plain: Path, monkeypatch: pytest.MonkeyPatch) -> str:
    """Publishes the packages, and makes that repository the only one that this host has."""
    name: str = record(plain)["kernel"]["release"]
    folder = f"usr/lib/modules/{name}"
    module = cc("mine.ko", f'const char info[] __attribute__((section(".modinfo"))) = '
                           f'"name=mine\\0depends=\\0vermagic={name} "'
                           '"SMP preempt mod_unload modversions ";', "-c")
    os.mkdir("repo")
    package(f"linux-base-{name}", "1", "", {
        f"{folder}/config": (plain / "kernel.config").read_bytes(),
        f"{folder}/modules.builtin": b"kernel/fs/ext4/ext4.ko\n",
        f"{folder}/modules.builtin.modinfo": b"", f"{folder}/modules.order": b"kernel/mine.ko\n",
        f"{folder}/System.map": b"ffffffffffffffff B The real System.map is elsewhere\n"})
    # A signed image reaches the archive later than the other parts of its version.
    package(f"linux-base-{name}", "2", "", {f"{folder}/config": b"CONFIG_NEWER=y\n"})
    base = f"linux-base-{name} (= 1)"
    package(f"linux-binary-{name}", "1", base,
            {f"{folder}/vmlinuz": (plain / "kernel").read_bytes()})
    package(f"linux-modules-{name}", "1", f"kmod, {base}",
            {f"{folder}/kernel/mine.ko": module.read_bytes()})
    package(f"linux-image-{name}", "1", f"dracut | initramfs-tools (>= 0.120), {base}, "
            f"linux-binary-{name} (= 1), linux-modules-{name} (= 1)", {"usr/share/doc/it": b""})
    package(METAPACKAGE, "1", f"linux-base-test (= 1), linux-image-{name} (= 1)", {})
    write("repo/Packages", run("apt-ftparchive", "packages", ".", cwd="repo").stdout)
    here = Path.cwd()
    write("sources.list", f"deb [trusted=yes] file:{here}/repo ./\n")
    write("apt.conf", f'Dir::Etc::SourceList "{here}/sources.list";\n'
                      'Dir::Etc::SourceParts "/dev/null";\n')
    monkeypatch.setenv("APT_CONFIG", f"{here}/apt.conf")
    monkeypatch.setenv("PACK_CACHE_DIR", f"{here}/cache")
    return name


def test_one_name_gives_the_image_its_config_and_its_modules(release: str, plain: Path) -> None:
    for name in (METAPACKAGE, f"{METAPACKAGE}=1", f"linux-image-{release}"):
        build(f"contents: []\nkernel: {{from: 'apt:{name}', modules: [mine, ext4]}}")
        for part in ("kernel", "kernel.config"):
            assert Path("out", part).read_bytes() == (plain / part).read_bytes()
        assert f"/lib/modules/{release}/kernel/mine.ko" in listing("out")
    build(f"contents: []\nkernel: {{image: {plain}/kernel, module-tree: 'apt:{METAPACKAGE}', "
          "modules: [mine]}")
    assert f"/lib/modules/{release}/kernel/mine.ko" in listing("out")


def test_the_lock_file_pins_every_part(release: str) -> None:
    body = f"contents: []\nkernel: {{from: 'apt:{METAPACKAGE}', modules: [mine]}}"
    build(body)
    pins = parse_json(Path("m.lock").read_text())["sources"]
    assert {(pin["package"], pin["version"]) for pin in pins} == {(METAPACKAGE, "1")} | {
        (f"linux-{part}-{release}", "1") for part in ("image", "base", "binary", "modules")}
    shutil.rmtree("repo")
    shutil.rmtree("cache/apt")
    build(body, "--locked", "--offline", out="again")
    assert record("again")["image"] == record()["image"]


def test_other_commands_take_that_name_too(release: str, plain: Path) -> None:
    def verdicts(source: str) -> object:
        return parse_json(pack("kconfig", "check", source, "--json").stdout)["capabilities"]

    assert verdicts(f"apt:{METAPACKAGE}") == verdicts(f"{plain}/kernel.config")
    symbols("add", "b", f"apt:{METAPACKAGE}")
    kernel = items("b")[record(plain)["kernel"]["build_id"]]
    assert (kernel["holds"], kernel["kaslr"]) == ("names", True)


def test_the_empty_package_alone_names_the_others(release: str) -> None:
    errors = build(f"contents: []\nkernel: {{from: repo/linux-image-{release}_1.deb}}",
                   status=2).stderr
    assert "is empty" in errors and f"linux-binary-{release}" in errors
