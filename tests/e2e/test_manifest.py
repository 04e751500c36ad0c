"""What a manifest means, and what its mistakes get told."""

import io
import json
import os
import tarfile
from pathlib import Path
from typing import Callable

import jsonschema
import newc
import pytest
import yaml
from support import (BUILT_IN, PACK, ROOT, build, listing, manifest, pack, read, record, run,
                     static_program, verify, write)

SCHEMA = json.loads((ROOT / "docs/manifest.schema.json").read_text())


def tarball(path: str, *members: tuple[str, bytes]) -> None:
    with tarfile.open(path, "w:gz") as archive:
        for name, data in members:
            info = tarfile.TarInfo(name)
            info.size, info.uid, info.mode = len(data), 7, 0o640
            archive.addfile(info, io.BytesIO(data))


def test_every_kind_of_entry() -> None:
    write("overlay/etc/secret", "s", 0o600)
    write("overlay/usr/share/doc/x/README", "r")
    os.link("overlay/etc/secret", "overlay/etc/twin")
    os.symlink("/nowhere", "overlay/etc/link")
    tarball("data.tgz", ("top/é x", b"accent"), ("top/other", b"o"))
    build("""
        contents:
          - {symlink: /bin, to: usr/bin}
          - overlay: overlay
          - {tree: /opt/data, from: data.tgz, path: top}
          - {file: /bin/one, from: data.tgz, path: top/other}
          - {file: /etc/motd, text: "${NOT_EXPANDED}\\n", mode: 0640, uid: 3, gid: 4}
          - {file: /etc/issue, text: no, mode: "0644"}
          - {file: /1.10, text: 1.10, mode: 755}
          - dir: /var/log
          - {node: /dev/null, device: c 1 3}
          - remove: /usr/share/doc/**
        """)
    found = listing("out")
    assert set(found) - BUILT_IN == {
        "/1.10", "/bin", "/dev/null", "/etc", "/etc/issue", "/etc/link", "/etc/motd", "/etc/secret",
        "/etc/twin", "/opt", "/opt/data", "/opt/data/other", "/opt/data/é x", "/usr", "/usr/bin",
        "/usr/bin/one", "/usr/share", "/usr/share/doc", "/var", "/var/log"}
    assert [(found[path]["mode"], found[path]["uid"], found[path]["gid"])
            for path in ("/etc/motd", "/etc/issue", "/1.10", "/etc/secret", "/opt/data/other")] == \
        [("0640", 3, 4), ("0644", 0, 0), ("0755", 0, 0), ("0600", 0, 0), ("0640", 7, 0)]
    assert [read("out", path) for path in ("/etc/motd", "/etc/issue", "/1.10", "/bin/one")] == \
        [b"${NOT_EXPANDED}\n", b"no", b"1.10", b"o"]
    assert (found["/dev/null"]["major"], found["/dev/null"]["minor"]) == (1, 3)

    os.mkdir("root")
    write("plain.cpio", newc.filtered(["gzip", "-d"], Path("out/initrd.cpio.gz").read_bytes()))
    run("cpio", "-id", "-D", "root", "-F", "plain.cpio", "etc/*")
    assert Path("root/etc/secret").read_text() == "s"
    assert os.path.samefile("root/etc/secret", "root/etc/twin")


@pytest.mark.parametrize("body, line, words", [
    ("contnets: []", 2, "did you mean `contents`"),
    ("contents:\n  - file: /a\n    txet: x", 4, "did you mean `text`"),
    ("contents:\n  - prgram: /a", 3, "did you mean `program`"),
    ("contents: []\nname: a\nname: b", 4, "repeated"),
    ("contents:\n  - dir: /a\n    dir: /b", 4, "repeated"),
    ("contents:\n  - dir: /a\n    file: /b", 3, "both"),
    ("contents: {dir: /a}", 2, "should be a list"),
    ("contents: []\nkernel: [a]", 3, "should be a map"),
    ("contents:\n  - dir: [a]", 3, "single value"),
    ("contents:\n  - dir: /a\n    mode: 0999", 4, "octal"),
    ("contents:\n  - dir: /a\n    uid: root", 4, "number"),
    ("contents:\n  - dir: /a/../b", 3, "`..`"),
    ("contents:\n  - {node: /a, device: x 1 3}", 3, "not a device"),
    ("contents:\n  - file: /a", 3, "either"),
    ("contents:\n  - symlink: /a", 3, "`to` is missing"),
    ("vars: {APP: x}\ncontents:\n  - dir: /${APPP}", 4, "did you mean `APP`"),
    ("vars: {A: '${B}', B: '${A}'}\ncontents:\n  - dir: ${A}", 2, "cycle"),
    ("contents:\n  - file: /a\n    from: m.yam", 4, "did you mean `m.yaml`"),
    ("contents:\n  - {file: /a, from: ${X}}", 3, "put quotes"),
    ("contents:\n\t- dir: /a", 3, "tabs"),
    ("contents: []\narch: x86", 3, "x86_64"),
    ("contents: []\ncompression: gzip:13", 3, "1 to 12"),
    ("contents: []\nlimits: {image: lots}", 3, "not a size"),
    ("contents: []\nsymbols: {guest: name}", 3, "did you mean `names`"),
    ("contents: []\ntools: {strce: auto}", 3, "did you mean `strace`"),
    ("contents: []\nfeatures:\n  off:\n    tols: {}", 5, "did you mean `tools`"),
    ("contents: []\n---\nname: x", 4, "second YAML document"),
    ("contents:\n  - {file: /a, text: x}\n  - dir: /a/b", 4, "m.yaml:3"),
    ("contents:\n  - {symlink: /a, to: a}\n  - dir: /a/b", 4, "loop"),
    ("contents:\n  - {program: /a, from: m.yaml}", 3, "not an ELF program"),
    ("contents:\n  - overlay: m.yaml", 3, "looks like text"),
    ("contents:\n  - {file: /a, from: /dev/zero}", 3, "not a regular file"),
    ("contents: &a [*a]", 2, "alias"),
    ("a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(12)), 8,
     "aliases expand"),
])
def test_mistakes_name_their_place_and_cure(body: str, line: int, words: str) -> None:
    errors = build(body, status=2).stderr
    assert f"m.yaml:{line}: " in errors and words in errors
    assert not Path("out").exists()


def test_attributes_reach_only_what_they_name() -> None:
    os.link(static_program(write("tree/a", "")), "tree/b")
    build("contents: [{overlay: tree}, {program: /b, mode: 4755},"
          " {dir: /x, mode: 700, uid: 5}, {tree: /x, from: tree, gid: 3}]")
    found = listing("out")
    assert [found[path]["mode"] for path in ("/a", "/b", "/x")] == ["0755", "4755", "0700"]
    assert (found["/x"]["uid"], found["/x"]["gid"]) == (5, 3)


@pytest.mark.parametrize("command", [["tar", "--format=v7", "-cf"], ["tar", "-I", "pzstd", "-cf"],
                                     ["tar", "-I", "lz4", "-cf"], ["tar", "--format=pax", "-cjf"],
                                     ["bsdtar", "--format=zip", "-cf"]])
def test_kinds_of_archive(command: list[str]) -> None:
    run(*command, "archive", write("é", "accent"), env={"LC_ALL": "C.UTF-8"})
    build("contents: [{overlay: archive}]")
    assert read("out", "/é") == b"accent"


def test_versions_and_usage() -> None:
    assert "version" in pack("build", write("a.yaml", "contents: []"), status=2).stderr
    assert "newer pack" in pack("build", write("a.yaml", "version: 2\nx: 1"), status=2).stderr
    assert "`demo`?" in pack("build", "dmeo", status=2).stderr
    assert "`--with-perf-tools`?" in pack("build", "demo", "--with-perf-tool", status=2).stderr
    assert "`verify`?" in pack("verfy", status=2).stderr
    assert "`perf-tools`?" in build("contents: []", "--with", "perf-tool", status=2).stderr
    pack(status=2)
    pack("build", manifest("name: named\ncontents: []"))
    pack("build", manifest("extends: [base]", "mine.yaml"))
    assert sorted(os.listdir("out")) == ["mine", "named"]


def test_variables_and_where_paths_start() -> None:
    for folder in (".", "sub"):
        for name in ("var", "env", "flag"):
            write(f"{folder}/{name}", f"{folder}/{name}")
    file = manifest("vars: {FILE: '${FILE:-var}'}\ncontents:\n  - file: /f\n    from: ${FILE}\n"
                    "  - dir: /${UNSET_NAME:-fallback}/$${literal}", "sub/m.yaml")
    for flags, env, expected in [("", {}, b"sub/var"), ("", {"FILE": "env"}, b"./env"),
                                 ("-D FILE=flag", {"FILE": "env"}, b"./flag")]:
        pack("build", file, "-o", "out", *flags.split(), env=env)
        assert read("out", "/f") == expected
    assert "/fallback/${literal}" in listing("out")


def test_extends_and_features() -> None:
    write("lib/note", "from lib")
    manifest("compression: xz\ncontents: [{file: /a, from: note}, {file: /b, text: base}]\n"
             "features: {extra: {contents: [{dir: /one}]}}", "lib/base.yaml")
    manifest("extends: base.yaml\ncontents: [{file: /b, text: left}]", "lib/left.yaml")
    manifest("extends: base.yaml\ncontents: []", "lib/right.yaml")
    body = """
        extends: [lib/left.yaml, lib/right.yaml]
        compression: zstd:3
        features:
          extra: {contents: [{dir: /two}]}
          release: {contents: [{remove: /a}]}
        """
    build(body)
    assert (read("out", "/a"), read("out", "/b")) == (b"from lib", b"left")
    entry = next(entry for entry in record()["entries"] if entry["path"] == "/b")
    assert (entry["origin"], entry["replaces"]) == ("lib/left.yaml:3", ["lib/base.yaml:3"])
    assert "/one" not in listing("out")
    build(body, "--with", "extra", "--release")
    assert set(listing("out")) - BUILT_IN == {"/b", "/one", "/two"}
    assert record()["image"]["compression"] == "zstd:19"

    manifest("extends: ../m.yaml", "lib/base.yaml")
    assert "m.yaml -> lib/left.yaml -> lib/base.yaml -> lib/../m.yaml" in \
        build(body, status=2).stderr


ROOTFS_LIST = """\
# A comment.
dir /usr 0755 0 0
slink /bin usr/bin 0777 0 0
file /bin/tool ${SOURCE} 0750 1 2 /bin/alias
nod /dev/null 0666 0 0 c 1 3
pipe /fifo 0600 0 0
sock /socket 0600 0 0
#[cfg(any($FLAVOUR == "dev", all($UNSET != "x", "a" == "b")))]
dir /dev-only 0755 0 0
#[cfg($FLAVOUR != "dev")]
# Not an entry, so the condition still waits for one.
file /other "$SOURCE" 0644 0 0
"""


def test_rootfs_config() -> None:
    write("rootfs.config", ROOTFS_LIST)
    write("my tool", "t")
    body = "contents: [{rootfs-config: rootfs.config}]"
    build(body, "-D", "SOURCE=my tool", "-D", "FLAVOUR=dev")
    assert {path: entry["type"] for path, entry in listing("out").items()
            if path not in BUILT_IN} == {
        "/bin": "symlink", "/dev/null": "char", "/dev-only": "dir", "/fifo": "fifo", "/usr": "dir",
        "/socket": "socket", "/usr/bin": "dir", "/usr/bin/alias": "file", "/usr/bin/tool": "file"}
    pack("extract", "out", "root")
    assert os.path.samefile("root/usr/bin/tool", "root/usr/bin/alias")
    build(body, "-D", "SOURCE=my tool")
    assert "/other" in listing("out") and "/dev-only" not in listing("out")

    assert "rootfs.config:4: the variable SOURCE" in build(body, status=2).stderr
    for text, words in [('#[cfg($A == "")]\n#[cfg($B == "")]', "all("), ("#[cfg($A = 1)]", "`==`"),
                        ("dri /a 0755 0 0", "`dir`?"), ("dir /a b 0755 0 0", "NAME MODE")]:
        write("rootfs.config", text)
        assert words in build(body, status=2).stderr


def test_layers_are_merged_and_microcode_stays_first(init: bytes) -> None:
    microcode = newc.archive(newc.dirs("kernel", "kernel/x86", "kernel/x86/microcode"),
                             newc.file("kernel/x86/microcode/GenuineIntel.bin", b"ucode"))
    write("layer", microcode + newc.compressed("xz", newc.archive(newc.program("bin/sh", init))))
    build("contents: [{symlink: /bin, to: usr/bin}, {dir: /usr/bin}, {layer: layer}]")
    image = Path("out/initrd.cpio.gz").read_bytes()
    assert image.startswith(b"070701") and b"GenuineIntel.bin\0" in image[:1024]
    assert listing("out")["/bin"]["type"] == "symlink"
    assert ".symtab" not in run("readelf", "-S", write("sh", read("out", "/usr/bin/sh"))).stdout
    assert "1 ELF file" in verify("out")["bundle"]["message"]
    assert "does not unpack whole" in build("contents: [{layer: layer}]", status=2).stderr


def test_a_layer_s_symlink_over_a_directory_under_each_rule(init: bytes) -> None:
    write("layer", newc.archive(newc.dirs("usr", "usr/lib"), newc.symlink("lib", "usr/lib"),
                                newc.program("init", init)))
    write("a", init)
    body = "contents: [{file: /lib/modules/a, from: a}, {layer: layer, merge: %s}]"
    build(body % "layering")
    assert "/usr/lib/modules/a" in listing("out") and read("out", "/init") != init
    build(body % "kernel")
    assert "/lib/modules/a" in listing("out") and read("out", "/init") == init
    assert read("out", "/lib/modules/a") != init
    assert "`kernel`?" in build(body % "kernal", status=2).stderr


SAVED_AS: dict[str, Callable[[str], bytes]] = {
    "mark": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "blanks": lambda text: text.replace("\n", " \t\n").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_as_people_save_them(form: str, plain: Path) -> None:
    files = {"m.yaml": "version: 1\nvars: {SOURCE: mé tool}\nkernel:\n  config: config\n"
                       "igvm: {manifest: igvm.json}\ncontents:\n  - rootfs-config: the list\n"
                       "  - dir: /on\n",
             "the list": ROOTFS_LIST, "config": (plain / "kernel.config").read_text(),
             "igvm.json": (plain / "igvm/manifest.json").read_text()}
    for folder in ("clean", "as savéd"):
        write(f"{folder}/mé tool", "t")
        for name, text in files.items():
            write(f"{folder}/{name}", text if folder == "clean" else SAVED_AS[form](text))
        pack("build", f"{folder}/m.yaml", "-o", f"{folder}/out")
    for output in ("initrd.cpio.gz", "kernel.config", "igvm/manifest.json"):
        assert Path("clean/out", output).read_bytes() == Path("as savéd/out", output).read_bytes()


def test_ambiguous_text_names_the_cause() -> None:
    latin1 = write("a.yaml", "version: 1\ncontents: [{dir: /é}]".encode("latin-1"))
    assert "a.yaml:2" in pack("build", latin1, status=2).stderr
    write("list", "dir /a 0755 0 0\r\ndir /é 0755 0 0".encode("latin-1"))
    assert "list:2: the byte 0xe9 is not UTF-8" in build("contents: [{rootfs-config: list}]",
                                                         status=2).stderr
    write("config", "CONFIG_SMP=y\n# é\n".encode("latin-1"))
    assert "config:2: the byte 0xe9" in pack("kconfig", "check", "config", status=2).stderr
    for text, cause in (("version: 1".encode("utf-16-le"), "UTF-16 with no byte-order mark"),
                        ("version: 1".encode("utf-16")[:-1], "its byte-order mark says")):
        assert cause in pack("build", write("a.yaml", text), status=2).stderr
    assert "no-break space" in build("contents:\n  - dir: /a\n    \u00a0mode: 1", status=2).stderr


def test_bad_inputs_are_quick_errors_that_keep_the_outputs() -> None:
    build("contents: [{dir: /kept}]")
    with open("huge", "wb") as huge:
        huge.truncate(4 << 30)
    os.symlink("loop", "loop")
    tarball("evil.tgz", ("a/../../x", b""))
    tarball("cut.tgz", ("a", os.urandom(1 << 20)))
    os.truncate("cut.tgz", 500000)
    for entry, words in [("{file: /a, from: huge}", "4 GiB"), ("{overlay: loop}", "symlink"),
                         ("{overlay: evil.tgz}", "`..`"), ("{overlay: cut.tgz}", "cut short"),
                         (f"{{overlay: evil.tgz, sha256: '{'0' * 64}'}}", "wrong SHA-256")]:
        assert words in build(f"contents: [{entry}]", status=2).stderr
        assert "/kept" in listing("out")


def test_ten_thousand_files_need_few_descriptors() -> None:
    for number in range(10000):
        write(f"tree/{number % 100}/{number}", b"x" * (20000 if number % 10 == 0 else 10))
    run("prlimit", "--nofile=256", PACK, "build",
        manifest("contents: [{overlay: tree}]"), "-o", "out")
    assert len(listing("out")) == 10100 + len(BUILT_IN)


def test_dry_run_says_why_and_writes_nothing() -> None:
    plan = build("contents:\n  - {file: /a, text: x}\n  - {program: /a, from: /bin/true}",
                 "--dry-run").stdout
    assert "m.yaml:4, replaces m.yaml:3" in plan and "needed by /a" in plan
    assert os.listdir() == ["m.yaml"]


@pytest.mark.parametrize("file", [*ROOT.glob("manifests/*.yaml"),
                                  *ROOT.glob("manifests/openhcl/*.yaml")])
def test_schema_takes_shipped_manifests(file: Path) -> None:
    jsonschema.validate(yaml.safe_load(file.read_text()), SCHEMA)


def test_schema_knows_the_keys_that_pack_knows() -> None:
    def choices(body: str) -> set[str]:
        return set(build(body, status=2).stderr.split("choices are: ")[1].strip().split(", "))
    sections = SCHEMA["properties"]
    assert choices("qqqqqqqq: 1") == set(sections)
    for key in ("apt", "kernel", "symbols", "limits", "igvm", "checks", "boot"):
        section = SCHEMA["$defs"]["archive" if key == "apt" else key]
        assert choices(f"{key}: {{qqqqqqqq: 1}}") == set(section["properties"])
    for form in SCHEMA["$defs"]["entry"]["oneOf"]:
        assert choices(f"contents: [{{{form['required'][0]}: a, qqqqqqqq: 1}}]") == \
            set(form["properties"])
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"version": 1, "contents": [{"dir": "/a", "to": "b"}]}, SCHEMA)
