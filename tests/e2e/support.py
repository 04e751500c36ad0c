"""Runs pack, compilers and QEMU for the end-to-end tests."""

import json
import os
import platform
import re
import subprocess
import tarfile
import textwrap
from pathlib import Path
from typing import Any, Optional, Sequence, Union

import pytest

ROOT = Path(__file__).resolve().parents[2]
PACK = Path(os.environ.get("PACK", ROOT / "build/pack"))
SHARED = ROOT.parent / "shared/data"
LLVM = subprocess.check_output([ROOT / "scripts/llvm-version"], text=True).strip()
SUITE = platform.freedesktop_os_release()["VERSION_CODENAME"]
KERNEL_SERIES, OTHER_SUITE = {"bookworm": ("6.1", "trixie"), "trixie": ("6.12", "bookworm")}[SUITE]
SANITIZED = "PACK_SANITIZED" in os.environ
BUILT_IN = {"/dev", "/dev/console", "/root"}

Word = Union[str, Path]
Result = subprocess.CompletedProcess[str]


def leave_to_plain_build(reason: str) -> None:
    """The run under sanitizers repeats the plain one, less the tests that call this."""
    if SANITIZED:
        pytest.skip(reason)


def boots(argv: Sequence[Word]) -> bool:
    return ("--boot" in argv or argv[:2] in [(PACK, "profile"), (PACK, "run")] or
            any(str(word).startswith("qemu-system-") for word in argv))


def run(*argv: Word, status: Optional[int] = 0, env: Optional[dict[str, str]] = None,
        timeout: int = 1500, **options: Any) -> Result:
    """Runs a program, and asserts its exit status unless that is None."""
    if boots(argv):
        leave_to_plain_build("boots a guest")
    if "strace" in argv and PACK in argv[1:]:
        # LeakSanitizer traces the process itself, and a process has only one tracer.
        env = {"ASAN_OPTIONS": "exitcode=99:detect_leaks=0", **(env or {})}
    result = subprocess.run([str(word) for word in argv], capture_output=True, text=True,
                            errors="replace", stdin=subprocess.DEVNULL, timeout=timeout,
                            env={**os.environ, **(env or {})}, **options)
    assert status in (None, result.returncode) and "Sanitizer: " not in result.stderr, \
        f"{argv} gave {result.returncode}\n{result.stdout[-3000:]}\n{result.stderr[-3000:]}"
    return result


def pack(*argv: Word, status: Optional[int] = 0, **options: Any) -> Result:
    return run(PACK, *argv, status=status, **options)


def write(path: Word, content: Union[str, bytes], mode: int = 0o644) -> Path:
    file = Path(path)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    file.chmod(mode)
    return file


def shared_file(name: str) -> Path:
    """Real data that is kept beside the checkout. Without it, the test skips."""
    if not (SHARED / name).exists():
        pytest.skip(f"{SHARED / name} is not here")
    return SHARED / name


def manifest(body: str, path: Word = "m.yaml") -> Path:
    """Writes a manifest. `body` starts on line 2."""
    return write(path, "version: 1\n" + textwrap.dedent(body).lstrip("\n"))


def build(body: str, *flags: Word, status: int = 0, out: str = "out", **options: Any) -> Result:
    return pack("build", manifest(body), "-o", out, *flags, status=status, **options)


def parse_json(text: Union[str, bytes]) -> Any:
    """Refuses a key that comes twice: readers differ on which one counts."""
    def members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        assert len(dict(pairs)) == len(pairs), pairs
        return dict(pairs)
    return json.loads(text, object_pairs_hook=members)


def listing(image: Word) -> dict[str, dict[str, Any]]:
    entries = parse_json(pack("ls", image, "--json", status=None).stdout)["entries"]
    return {entry["path"]: entry for entry in entries}


def read(image: Word, path: str) -> bytes:
    return subprocess.run([str(PACK), "cat", str(image), path], capture_output=True,
                          check=True).stdout


def record(directory: Word = "out") -> Any:
    return parse_json((Path(directory) / "build.json").read_text())


def verify(image: Word, *flags: Word, status: Optional[int] = None) -> dict[str, dict[str, str]]:
    result = pack("verify", image, "--json", *flags, status=status)
    report = parse_json(result.stdout or "null")
    assert report is not None, result.stderr
    assert result.returncode == (0 if report["ok"] else 1)
    return {check["id"]: check for check in report["checks"]}


def cc(output: Word, source: str, *flags: Word, compiler: str = "gcc") -> Path:
    file = write(f"{output}.c", source)
    run(compiler, "-O2", "-o", output, file, *flags)
    return Path(output)


def static_program(output: Word, *flags: Word, status: int = 0) -> Path:
    return cc(output, f"int main(void) {{ return {status}; }}", "-static",
              "-Wl,--eh-frame-hdr", *flags)


def firmware_dll(igvm: Word, machine: str = "x64") -> Path:
    """Links an IGVM file into a DLL as OpenHCL's build does, among other resources."""
    write("firmware.rc", f'1 OTHER {{"x"}}\n1 VMFW "{igvm}"\n1 RCDATA {{"y"}}\n')
    run(f"llvm-rc-{LLVM}", "/no-preprocess", "firmware.rc")
    run("lld-link", "/dll", "/noentry", f"/machine:{machine}", "/out:firmware.dll", "firmware.res")
    return Path("firmware.dll")


def build_id(file: Word) -> str:
    return run("readelf", "-n", file).stdout.split("Build ID: ")[1].split()[0]


def sections(data: bytes) -> str:
    return run("readelf", "-SW", write("sections.tmp", data)).stdout


def snapshot(directory: Word) -> dict[str, Union[bytes, str]]:
    """Every file's bytes and every link's target."""
    return {str(path.relative_to(directory)): os.readlink(path) if path.is_symlink()
            else path.read_bytes()
            for path in Path(directory).rglob("*") if path.is_symlink() or path.is_file()}


def boot(kernel: Word, initrd: Word, command_line: str, extra: Sequence[str] = ()) -> str:
    """Boots a real kernel with no help from pack, and returns its console."""
    return run("timeout", "300", "qemu-system-x86_64", "-accel", "tcg", "-m", "512",
               "-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot",
               "-kernel", kernel, "-initrd", initrd,
               "-append", f"console=ttyS0 quiet panic=-1 {command_line}", *extra).stdout


def run_in_guest(directory: Path, script: str, extra: Sequence[str] = ()) -> str:
    """Runs `script` in /tmp under the image's own init, and brings /tmp back to guest/."""
    with open("disk", "wb") as disk:
        disk.truncate(200 << 20)
    console = boot(directory / "kernel", next(directory.glob("initrd.*")),
                   f'-- "cd /tmp; {script}; tar cf /dev/vda .; sync"',
                   ["-drive", "file=disk,format=raw,if=virtio", *extra])
    with tarfile.open("disk") as archive:
        assert archive.getnames(), console
        archive.extractall("guest")
    return console


def perf_stacks(bundle: Path, recording: Word, *flags: Word) -> list[list[tuple[str, str]]]:
    """What the host's stock perf makes of a recording: (name, file) frames, outermost first."""
    script = run("perf", "--buildid-dir", bundle.resolve(), "script", "--force", "--no-inline",
                 "-F", "tid,ip,sym,dso", "-i", recording, *flags,
                 env={"HOME": "/nonexistent"}).stdout
    # Each starts with its thread. One whose stack could not be copied has nothing after that.
    return [[(line.split()[1], line.split()[-1].strip("()"))
             for line in reversed(sample.strip().splitlines())]
            for sample in re.split(r"^ *-?\d+ ", script, flags=re.M)[1:]]
