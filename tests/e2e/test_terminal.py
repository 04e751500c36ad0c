"""What a person at a terminal gets: help, the man page, completion, colour and progress."""

import os
import pty
import re
import select
import shlex
import subprocess
import time
from pathlib import Path

import pytest
from support import PACK, pack, run, write
from test_project import commands


def on_terminal(*argv: str, typed: str = "", **env: str) -> str:
    """All that a program shows."""
    ours, theirs = pty.openpty()
    inherited = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    with subprocess.Popen(["setsid", "--ctty", "--wait", *argv], stdin=theirs, stdout=theirs,
                          stderr=theirs, env={**inherited, "TERM": "xterm", **env}):
        os.close(theirs)
        os.write(ours, typed.encode())
        shown = ""
        deadline = time.monotonic() + 120
        try:
            while time.monotonic() < deadline:
                if select.select([ours], [], [], 1)[0]:
                    shown += os.read(ours, 65536).decode(errors="replace")
        except OSError:
            pass  # The program has ended.
        os.close(ours)
    return shown


def test_every_help_has_an_example_with_real_flags() -> None:
    for command in {"", *commands(), *(name.split()[0] for name in commands())}:
        examples = pack(*command.split(), "--help").stdout.partition("Example")[2]
        assert f"\n  pack {command}" in examples
    for command in commands():
        text = pack(*command.split(), "--help").stdout
        example = text.partition("Example:\n")[2].replace("\\\n", "").splitlines()[0]
        for word in shlex.split(re.split(r" \| | > | -- ", example)[0]):
            assert not word.startswith("--") or word.partition("=")[0] + " " in text, example


def test_the_man_page_renders_cleanly_and_has_every_flag() -> None:
    page = write("pack.1", pack("manual").stdout)
    shown = run("man", "--warnings", "-l", page, env={"MANWIDTH": "200", "LC_ALL": "C"})
    assert shown.stderr == ""
    for command in commands():
        section = shown.stdout.partition(f"\n   pack {command}\n")[2].partition("\n   pack ")[0]
        flags = re.findall(r"^  (?:-\w,)?(--[\w-]+)", pack(*command.split(), "--help").stdout, re.M)
        assert section and all(flag in section for flag in flags if flag != "--help"), command


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_tab_completes_commands_flags_values_and_files(shell: str) -> None:
    write("production.config", "")
    Path("bin").mkdir()
    Path("bin/pack").symlink_to(PACK)
    write("functions/_pack", pack("completion", shell).stdout)
    write(".zshrc", "fpath=($PWD/functions $fpath); autoload compinit; compinit -u -D\n")
    start = ["zsh", "-d"] if shell == "zsh" else ["bash", "--rcfile", "functions/_pack"]
    lines = {"kco\tch\t--req\tsampling,traci\tprod\t": "kconfig check --require sampling,tracing "
             "production.config", "build demo-aa\t--arch=ri\t--tool gdb\t":
             "build demo-aarch64 --arch=riscv64 --tool gdbserver"}
    # Ctrl-A goes to the start of the line, to put `echo` there.
    typed = "".join(f"pack {keys}\x01echo >>said \n" for keys in lines) + "exit\n"
    shown = on_terminal(*start, typed=typed, PATH=f"{Path('bin').absolute()}:{os.environ['PATH']}",
                        ZDOTDIR=".", HOME=".", EDITOR="emacs", VISUAL="emacs")
    assert Path("said").read_text() == "".join(f"pack {line}\n" for line in lines.values()), shown


def test_colour_is_for_terminals_and_honours_no_color() -> None:
    argv = [str(PACK), "kconfig", "check", str(write("part", "CONFIG_PERF_EVENTS=y\nstray\n"))]
    shown = on_terminal(*argv)
    assert "\x1b[32myes" in shown and "\x1b[33mwarning" in shown
    assert not re.search(r"\x1b\[\d+m", on_terminal(*argv, NO_COLOR="1"))
    assert "\x1b" not in on_terminal(*argv, TERM="dumb")
    piped = run(*argv, status=1)
    assert "\x1b" not in piped.stdout + piped.stderr


def test_progress_is_one_line_on_a_terminal_and_plain_lines_elsewhere() -> None:
    write("tree/tools/perf/Makefile.perf",
          "perf:\n\t@echo a; sleep 0.7; echo b; sleep 0.7; false\n")
    argv = [str(PACK), "tools", "build", "perf", "--from", "tree"]
    shown = on_terminal(*argv, PACK_CACHE_DIR="cache")
    assert "\r\x1b[Kbuilding perf: 2 steps" in shown and not re.search(r"steps.{0,9}\r\n", shown)
    piped = run(*argv, status=2, env={"PACK_CACHE_DIR": "cache"}).stderr
    assert "building a static perf" in piped and "\x1b" not in piped and piped.count("steps") <= 1
