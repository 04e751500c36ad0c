"""What the tests of running guests share."""

import contextlib
import socket
import subprocess
import time
from pathlib import Path
from typing import Any, Callable, Iterator

from support import PACK, Word, leave_to_plain_build
from workloads import parse_folded


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def wait_until(condition: Callable[[], object], seconds: float = 200) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextlib.contextmanager
def started(*argv: Word, **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    """pack in the background. It is killed if it outlasts the block."""
    leave_to_plain_build("boots a guest")
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE,
               **options}
    with subprocess.Popen([PACK, *argv], **options) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(stream: Any, words: bytes) -> bytes:
    text = b""
    while words not in text:
        line = stream.readline()
        assert line, text
        text += line
    return text


def children(pid: int) -> list[str]:
    return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()


def is_gone(pid: str) -> bool:
    try:
        return ("zombie" in Path(f"/proc/{pid}/status").read_text() and
                len(list(Path(f"/proc/{pid}/task").iterdir())) == 1)
    except OSError:
        return True


def stacks_in(folder: Word) -> Any:
    return parse_folded((Path(folder) / "stacks.folded").read_text())
