"""The manual, followed word for word."""

import os
import re
from pathlib import Path

from support import PACK, ROOT, run, write
from workloads import count, parse_folded


def test_getting_started() -> None:
    page = (ROOT / "docs/getting-started.md").read_text().partition("## 1.")[2]
    for name, text in re.findall(r"`(app\.\w+)`:\n\n```\w+\n(.*?)```", page, re.S):
        write(name, text)
    for line in "".join(re.findall(r"```sh\n(.*?)```", page, re.S)).splitlines():
        run(*line.split(), status=1 if line.startswith("pack diff") else 0,
            env={"PATH": f"{PACK.parent}:{os.environ['PATH']}"})
    stacks = parse_folded(Path("out/app-profile/stacks.folded").read_text())
    assert count(stacks, lambda stack: {"main", "ask_kernel", "do_syscall_64"} < {*stack}) > 20


def test_links_lead_somewhere() -> None:
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    for page in pages:
        assert page.name == "README.md" or f"(docs/{page.name})" in pages[0].read_text()
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
                for heading in re.findall(r"^#+ (.*)", target.read_text(), re.M)], (page, anchor)
