"""The notices of a release: whose code it holds, under what terms, and where its source is."""

import re
import subprocess
from collections import defaultdict
from email.parser import HeaderParser
from pathlib import Path
from typing import Iterable
from urllib.parse import quote

HEAD = """\
pack itself is under the MIT licence; see LICENSE. This release also holds the work of others,
unchanged, as Debian's packages have it. perf was built by pack, with the options that are in
packager/tools/perf_build.cc of pack's source.

Each link below leads to the exact source of one package, with Debian's patches. That is the source
of the GPL programs too, such as perf and BusyBox. To link pack or pack-record with another copy of
a library, build it from pack's source.
"""
COMMON_LICENCES = Path("/usr/share/common-licenses")


def output_of(*argv: object, cwd: Path | None = None) -> str:
    return subprocess.check_output([*map(str, argv)], text=True, cwd=cwd)


def owner_of(file: Path) -> str:
    """With a merged /usr, dpkg may know a file under either of its paths."""
    real = str(file.resolve())
    said = subprocess.run(["dpkg-query", "--search", real, real.removeprefix("/usr")],
                          capture_output=True, text=True).stdout
    owners = re.findall(r"^([\w.+-]+)(?::\w+)?: /", said, re.M)
    if not owners:
        raise SystemExit(f"{file} would be in the release, and no package says under what terms")
    return str(owners[0])


class Notices:
    def __init__(self) -> None:
        self.parts: dict[tuple[str, str], set[str]] = defaultdict(set)
        self.terms: dict[str, str] = {}

    def add_control(self, part: str, control: str, terms: str, version: str = "") -> None:
        fields = HeaderParser().parsestr(control)
        # It is "NAME (VERSION)" where the source has another version than the package.
        source, *other = re.findall(r"[^ ()]+", fields["Source"] or fields["Package"])
        version = re.sub(r"\+b\d+$", "", version) or [*other, fields["Version"]][0]
        self.parts[source, version].add(part)
        self.terms.setdefault(source, terms)
        # A static program or a cross compiler's library has the code of these inside.
        for used in re.findall(r"\b(glibc|gcc-\d+) \(= (\S+)\)", fields["Built-Using"] or ""):
            self.parts[used].add(part)

    def add_package(self, part: str, name: str, version: str = "") -> None:
        """One that the host has, perhaps in another version or for another architecture."""
        terms = Path("/usr/share/doc", name, "copyright").read_text(errors="replace")
        self.add_control(part, output_of("dpkg-query", "--status", name), terms, version)

    def add_files(self, part: str, files: Iterable[Path]) -> None:
        for name in {owner_of(file) for file in files}:
            self.add_package(part, name)

    def text(self) -> str:
        sections = [HEAD]
        for (source, version), parts in sorted(self.parts.items()):
            sections.append(f"{source} {version}, in {', '.join(sorted(parts))}\n"
                            f"  https://snapshot.debian.org/package/{source}/{quote(version)}/")
        for source, terms in sorted(self.terms.items()):
            sections.append(f"\n======== The terms of {source}\n\n{terms}")
        named = re.findall(rf"{COMMON_LICENCES}/([\w.-]*\w)", "".join(self.terms.values()))
        for licence in sorted({(COMMON_LICENCES / name).resolve() for name in named}):
            if licence.exists():
                sections.append(f"\n======== {licence}\n\n{licence.read_text()}")
        return "\n".join(sections)
