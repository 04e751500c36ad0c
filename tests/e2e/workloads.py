"""Programs with known stacks, and the reading of folded stacks, for the tests of `pack report`."""

import re
from collections import Counter
from typing import Any, Callable

from support import Word, pack

Stacks = Counter[tuple[str, ...]]

# main -> outer -> middle -> one of the leaves, which pass through the vDSO, the kernel, a callback
# from the C library, a large frame, a frame of unknown size, a switch and a signal handler.
CHAIN = r"""
#include <alloca.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif
volatile unsigned long sink;
static inline __attribute__((always_inline)) void stir(int rounds) {
  for (int i = 0; i < rounds; ++i) sink = sink * 31 + i;
}
FRAME double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + t.tv_nsec / 1e9;
}
FRAME void spin(int rounds) { stir(rounds); }
FRAME void ask_time(void) { for (int i = 0; i < 300; ++i) sink += now(); }
FRAME void call_kernel(void) { for (int i = 0; i < 100; ++i) sink += getppid(); }
FRAME int compare(const void* a, const void* b) { return *(int*)a - *(int*)b; }
FRAME void sort(void) {
  static int numbers[60];
  for (int i = 0; i < 60; ++i) numbers[i] = i * 7919 % 61;
  qsort(numbers, 60, sizeof *numbers, compare);
  ++sink;
}
FRAME void large(void) { volatile char room[4400]; room[sink % 99] = 1; spin(9000); ++room[7]; }
FRAME void variable(int n) { volatile char* room = alloca(n); *room = 1; spin(9000); ++*room; }
FRAME void handler(int number) { spin(20000); sink += number; }
FRAME void interrupt(void) { kill(getpid(), SIGUSR1); ++sink; }
FRAME void middle(unsigned turn) {
  switch (turn % 7) {
    case 0: spin(9000); break;
    case 1: ask_time(); break;
    case 2: call_kernel(); break;
    case 3: sort(); break;
    case 4: large(); break;
    case 5: variable(turn % 200 + 1); break;
    case 6: interrupt(); break;
  }
  ++sink;
}
// A busy host stretches the guest's time, so there is a least amount of work too.
FRAME void outer(double seconds) {
  const double end = now() + seconds;
  for (unsigned i = 0; i < seconds * 16000 || i % 64 || now() < end; ++i) middle(i);
}
int main(int argc, char** argv) {
  signal(SIGUSR1, handler);
  outer(atof(argv[1]));
  return argc - 2;
}
"""

# Who may call each of CHAIN's functions, leaving out those of the C library.
CALLERS = {"outer": {"main"}, "middle": {"outer"}, "now": {"main", "outer", "ask_time"},
           "spin": {"middle", "large", "variable", "handler"}, "compare": {"sort"},
           "handler": {"interrupt"},
           **{leaf: {"middle"} for leaf in ["ask_time", "call_kernel", "sort", "large",
                                            "variable", "interrupt"]}}

RUST = """
use std::time::Instant;
#[inline(never)] fn middle(n: u64) -> u64 {
    let mut v: Vec<u64> = (0..n).map(|x| x.wrapping_mul(2654435761) % 1009).collect();
    v.sort();
    v[0] + std::process::id() as u64
}
#[inline(never)] fn outer(seconds: f64) -> u64 {
    let (start, mut sum) = (Instant::now(), 0);
    for _ in (0..).take_while(|&i| i < 1500 || start.elapsed().as_secs_f64() < seconds) {
        sum += middle(500 + sum % 2);
    }
    sum
}
fn main() { println!("{}", outer(std::env::args().nth(1).unwrap().parse().unwrap())); }
"""


def parse_folded(text: str) -> Stacks:
    lines = [line.rpartition(" ") for line in text.splitlines()]
    return Counter({tuple(stack.split(";")): int(count) for stack, _, count in lines})


def folded(recording: Word, *flags: Word, **options: Any) -> Stacks:
    return parse_folded(pack("report", recording, "--format", "folded", *flags, **options).stdout)


def count(stacks: Stacks, matches: Callable[[tuple[str, ...]], Any]) -> int:
    return sum(samples for stack, samples in stacks.items() if matches(stack))


def account(recording: Word, *flags: Word) -> str:
    return pack("report", recording, "--format", "folded", *flags).stderr


def whole_shares(text: str) -> tuple[float, float]:
    """Of the samples in an account: those that are fully unwound, and those that are named too."""
    shares = [float(share) for share in re.findall(r"([\d.]+)%(?: by weight)?\)? are fully", text)]
    return shares[-1], shares[0]


def assert_cause_goes(before: str, cause: str, cure: str, after: str) -> None:
    """`before` is an account with that cause and cure, and `after` one that followed the cure."""
    def share_of_cause(text: str) -> float:
        return sum(map(float, re.findall(rf"([\d.]+)%  .*{re.escape(cause)}", text)))

    assert re.search(rf"%  .*{re.escape(cause)}.*\n +.*{re.escape(cure)}", before), before
    assert share_of_cause(after) < share_of_cause(before) / 10, before + after


def assert_cured(before: str, cause: str, cure: str, after: str) -> None:
    """The same, where nothing else keeps those stacks from being whole."""
    assert_cause_goes(before, cause, cure, after)
    assert sum(whole_shares(after)) > sum(whole_shares(before)), before + after


def assert_starts_at_main(stacks: Stacks, label: str) -> None:
    total = sum(stacks.values())
    whole = count(stacks, lambda stack: "main" in stack)
    # Loading and ending a program is slow under emulation, and main does not call it.
    outside = count(stacks, lambda stack: "main" not in stack and (
        stack[1] in ["_start", "_dl_start_user"] or {"load_elf_binary", "do_exit"} & {*stack}))
    print(f"{label}: of {total} samples, {whole} are unwound from main, and {outside} load or end "
          "the program")
    assert whole > 100 and whole >= 0.96 * (total - outside), \
        [stack[:4] for stack in stacks if "main" not in stack]


def assert_follows_chain(stacks: Stacks, label: str) -> None:
    """Nearly all samples start at main, and no stack has a call that the source does not."""
    assert_starts_at_main(stacks, label)
    for stack in stacks:
        ours = [name for name in stack[1:] if name in CALLERS or name == "main"]
        for caller, callee in zip(ours, ours[1:]):
            assert caller in CALLERS[callee], stack
    for leaf in ["ask_time", "call_kernel", "sort", "large", "variable", "handler"]:
        assert count(stacks, lambda stack: "main" in stack and leaf in stack), leaf
