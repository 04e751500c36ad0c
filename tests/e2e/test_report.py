"""`pack report` reads what perf writes, and gives a name only where it can be sure of it."""

import os
import re
import shutil
from pathlib import Path

import pytest
from perf_data import GUEST_KERNEL, GUEST_USER, KERNEL, USER, Recording, with_stacks
from support import PACK, Word, build, build_id, cc, pack, perf_stacks, run, run_in_guest, write
from workloads import CHAIN, assert_follows_chain, count, folded

THREADS = r"""
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#define BUSY(name) __attribute__((noipa)) void* name(void) { \
  volatile char deep[12000] = {0}; \
  for (clock_t end = clock() + 300000; clock() < end;) for (int i = 0; i < 9999; ++i) ++deep[0]; \
  return 0; }
BUSY(in_thread) BUSY(in_child) BUSY(after_exec)
void* work(void* name) { prctl(PR_SET_NAME, name); return in_thread(); }
int main(int argc, char** argv) {
  if (argc > 1) return after_exec() != 0;
  pthread_t thread;
  pthread_create(&thread, 0, work, "worker");
  pthread_join(thread, 0);
  if (fork() == 0) {
    prctl(PR_SET_NAME, "child");
    in_child();
    execl("/usr/bin/other", "other", "x", NULL);
  }
  return wait(0) < 0;
}
"""

SCRIPT = """
record() { out=$1; shift; pack-record -F 499 -o $out "$@"; }
record plain -X --no-compression chain 0.7
record packed chain 0.7
record - chain 0.7 > piped
record several -e cpu-clock -e page-faults/period=1/ -g fp -X --sample-cpu chain 0.3
record family -g dwarf,16384 family
record shallow -g dwarf,8192 family x
perf record -e cpu-clock -F 499 --call-graph dwarf -o - chain 0.7 > anonymous
record lossy -F 5000 -X -m8 sh -c 'kill -STOP $PPID; chain 0.3; kill -CONT $PPID; chain 0.1'
modprobe brd
reading='dd if=/dev/ram0 of=/dev/null bs=1M iflag=direct'
record module -g fp sh -c "for i in \\$(seq 40); do $reading; done"
"""


@pytest.fixture(scope="module")
def guest(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The recordings of SCRIPT. The build is in ../out."""
    os.chdir(tmp_path_factory.mktemp("recordings"))
    cc("chain", CHAIN)
    cc("family", THREADS, "-no-pie")
    cc("other", "int pad(void) { return 1; }\n" + THREADS, "-no-pie", "-O0")
    write("script", SCRIPT)
    build("""
        extends: [demo]
        kernel: {modules: [brd]}
        contents:
          - {program: /usr/bin/chain, from: chain}
          - {program: /usr/bin/family, from: family}
          - {program: /usr/bin/other, from: other}
          - {file: /script, from: script}
        """, "--with-perf-tools")
    run_in_guest(Path("out"), "sh /script")
    return Path("guest").resolve()


def symbols(guest: Path) -> list[str]:
    return ["--symbols", str(guest.parent / "out/symbols"), "--no-host"]


@pytest.mark.parametrize("name", ["plain", "packed", "piped", "anonymous"])
def test_files_pipes_and_compression(guest: Path, name: str) -> None:
    stacks = folded(guest / name, *symbols(guest), *["--by-path"] * (name == "anonymous"))
    assert_follows_chain(stacks, name)
    assert sum(stacks.values()) == len(perf_stacks(guest.parent / "out/symbols", guest / name))
    assert count(stacks, lambda stack: "do_syscall_64" in stack)
    assert count(stacks, lambda stack: "__vdso_clock_gettime" in stack)


@pytest.mark.parametrize("name", ["plain", "packed", "piped"])
def test_a_recording_that_is_cut_short_gives_its_whole_records(guest: Path, name: str) -> None:
    data = (guest / name).read_bytes()
    # A stream ends with the kernel's names, which take more room than its samples.
    end = data.index(b"pack-record kallsyms") if name == "piped" else len(data)
    write("cut", data[:end * 2 // 3 + 1])
    assert "cut short" in pack("report", "cut", *symbols(guest)).stderr
    stacks, whole = folded("cut", *symbols(guest)), folded(guest / name, *symbols(guest))
    assert count(stacks, lambda stack: "outer" in stack) > sum(whole.values()) / 5
    assert count(stacks, lambda stack: "do_syscall_64" in stack)
    assert sum(stacks.values()) < sum(whole.values())


def test_threads_forks_and_execs(guest: Path) -> None:
    stacks = folded(guest / "family", *symbols(guest))
    for thread, chain in [("worker", ("in_thread",)), ("child", ("main", "in_child")),
                          ("other", ("main", "after_exec"))]:
        assert count(stacks, lambda s: s[0] == thread and s[-len(chain):] == chain) > 30
        assert not count(stacks, lambda s: s[0] != thread and s[-1] == chain[-1])


def test_filters_agree_with_perf(guest: Path) -> None:
    rows = [line.split() for line in run("perf", "script", "-f", "-G", "-F", "comm,pid,tid,time",
                                         "--ns", "-i", guest / "family").stdout.splitlines()]
    pid, tid = next(row[1] for row in rows if row[0] == "worker").split("/")
    times = sorted((row[2].rstrip(":") for row in rows), key=float)

    def taken(*flags: str) -> int:
        return sum(folded(guest / "family", *symbols(guest), *flags).values())

    assert taken("--pid", pid) == sum(row[1].startswith(pid + "/") for row in rows) < len(rows)
    assert taken("--tid", f"9999,{tid}-{tid}") == sum(row[1].endswith("/" + tid) for row in rows)
    assert taken("--comm", "child") == sum(row[0] == "child" for row in rows)
    assert taken("--time", f"{times[10]},{times[59]}") == 50
    assert taken("--time", "+0,+0") == 1
    for flags, message in [(["--pid", "9999"], "passes the filters"),
                           (["--time", "3"], "START,END"), (["--tid", "4-2"], "not a number"),
                           (["--event", "cpu-clok"], "did you mean `cpu-clock")]:
        assert message in pack("report", guest / "family", *flags, status=2).stderr
    assert "--sample-cpu" in pack("report", guest / "anonymous", "--cpu", "0", status=2).stderr


def test_several_events_stay_apart(guest: Path) -> None:
    events = run("perf", "script", "-f", "-G", "-F", "event", "-i", guest / "several").stdout
    assert "--event picks another" in pack("report", guest / "several").stdout
    for event in ["cpu-clock", "page-faults"]:
        stacks = folded(guest / "several", "--event", event, "--cpu", "0")
        assert sum(stacks.values()) == events.count(event) > 20


def test_the_account_gives_causes_and_cures(guest: Path) -> None:
    assert re.search(r"stack copy of 8192 bytes is too small\n.*dwarf,65528",
                     pack("report", guest / "shallow", *symbols(guest)).stdout)
    assert f"no symbols for /usr/bin/chain (build id {build_id(guest.parent / 'chain')})" in \
        pack("report", guest / "plain", "--no-host").stdout
    dump = run("perf", "report", "-f", "-D", "-i", guest / "lossy").stdout
    lost = sum(map(int, re.findall(r"PERF_RECORD_LOST: id:\d+: lost:(\d+)", dump)))
    said = re.search(r"lost (\d+) samples", pack("report", guest / "lossy").stdout)
    assert said and int(said[1]) >= lost > 100


def test_module_frames_are_named_by_either_source(guest: Path) -> None:
    from_list = folded(guest / "module", "--no-host")
    assert count(from_list, lambda stack: "brd_submit_bio" in stack) > 5
    from_bundle = folded(shutil.copy(guest / "module", "alone"), *symbols(guest))
    for function in ["brd_submit_bio", "brd_do_bvec", "vfs_read"]:
        assert count(from_bundle, lambda stack: function in stack) == \
            count(from_list, lambda stack: function in stack)


def test_another_build_at_the_same_path_lends_no_names(guest: Path) -> None:
    cc("chain", CHAIN.replace("middle", "impostor"))
    build("contents: [{program: /usr/bin/chain, from: chain}]")
    stacks = folded(guest / "plain", "--symbols", "out/symbols", "--no-host")
    assert not count(stacks, lambda stack: "impostor" in stack)
    assert count(stacks, lambda stack: "[chain]" in stack) > 100

    cc("chain", CHAIN.replace("middle", "impostor"), "-static")
    build("contents: [{program: /usr/bin/chain, from: chain}]")
    text = pack("report", guest / "anonymous", "--symbols", "out/symbols", "--by-path").stdout
    assert "impostor" not in text and "is of another build" in text


def test_this_host_s_files_serve_only_with_the_right_build_id(guest: Path) -> None:
    # The image's C library is this host's.
    assert count(folded(guest / "plain"), lambda stack: "getppid" in " ".join(stack))
    alone = folded(shutil.copy(guest / "anonymous", "alone"))
    assert {name for stack in alone for name in stack[1:] if not name.startswith("[")} == set()


def shifted(kallsyms: str, distance: int) -> str:
    return re.sub(r"^ffff\w+", lambda m: f"{int(m[0], 16) + distance:x}", kallsyms, flags=re.M)


def test_the_kallsyms_of_another_boot_or_kernel_is_not_believed(guest: Path) -> None:
    kallsyms = (guest / "plain.kallsyms").read_text()
    shutil.copy(guest / "plain", "alone")
    right = folded(guest / "plain", "--no-host")
    write("moved", shifted(kallsyms, 1 << 21))
    assert folded("alone", "--no-host", "--kallsyms", "moved") == right
    first, rest = kallsyms.split(" T vfs_read\n")
    write("other", f"{first} T vfs_read\n{shifted(rest, 64)}")
    result = pack("report", "alone", "--no-host", "--kallsyms", "other", "--format", "folded")
    assert "of another kernel" in result.stderr and "do_syscall_64" not in result.stdout
    write("zeros", re.sub(r"^\w+", "0" * 16, kallsyms, flags=re.M))
    assert "as root" in pack("report", "alone", "--kallsyms", "zeros", status=2).stderr


def test_guest_samples_stay_apart_and_need_that_boot_s_names(guest: Path) -> None:
    kallsyms = (guest / "module.kallsyms").read_text()
    address = {line.split()[2]: int(line.split()[0], 16) + 5 for line in kallsyms.splitlines()}
    recording, _ = with_stacks({("main",): 1})
    recording.sample(7, (KERNEL, [address["vfs_write"]]), times=2)
    recording.sample(7, (GUEST_USER, [0x10008]), (USER, [0x10008]), times=3)
    for function in ["vfs_read", "vfs_write", "brd_submit_bio"]:
        recording.sample(7, (GUEST_KERNEL, [address[function]]), times=4)
    flags: list[Word] = [write("kvm", recording.file()), "--guest-symbols", guest.parent / "out"]
    host: dict[tuple[str, ...], int] = {("app", "[jit]"): 1, ("app", "[kernel]"): 2,
                                        ("app", "[guest user]"): 3}
    named = dict(host)
    for function in ["vfs_read", "vfs_write", "brd_submit_bio"]:
        named["app", "[guest kernel]", function] = 4

    assert folded(*flags, "--guest-kallsyms", guest / "module.kallsyms", "--guest-modules",
                  guest / "module.modules") == named
    unnamed = dict(host)
    unnamed["app", "[guest kernel]", "[unknown]"] = 12
    assert folded(*flags) == unnamed
    write("moved", shifted(kallsyms, -64 << 20))
    assert folded(*flags, "--guest-kallsyms", "moved") == unnamed
    text = pack("report", *flags).stdout
    assert "KASLR" in text and "--guest-kallsyms" in text
    assert "5.6% host user, 11.1% host kernel, 16.7% guest user, 66.7% guest kernel" in text


@pytest.mark.parametrize("kind", [0, 81, 83])
def test_old_layouts_and_both_kinds_of_compressed_record(kind: int) -> None:
    stacks: dict[tuple[str, ...], int] = {("main", f"f{size}"): size for size in range(1, 30)}
    recording, names = with_stacks(stacks)
    recording.lose(17)
    write("perf-7.map", names)
    write("perf.data", recording.pipe(kind))
    assert folded("perf.data") == {("app", *stack): samples for stack, samples in stacks.items()}
    assert "lost 17 samples" in pack("report", "perf.data").stdout


def test_records_out_of_order_are_taken_by_their_time() -> None:
    recording = Recording()
    for name in ["first", "second"]:
        recording.exec(7, name)
        recording.map(7, 0x1000, 0x1000, 0, f"/{name}")
        recording.fork(8 if name == "first" else 9, 7)
        recording.sample(7, (USER, [0x1008]))
    recording.sample(8, (USER, [0x1008]))
    recording.records.reverse()
    assert folded(write("perf.data", recording.file())) == {("first", "[first]"): 2,
                                                            ("second", "[second]"): 1}


def test_bad_input_is_named_and_nothing_is_lost() -> None:
    recording = write("perf.data", with_stacks({("main",): 1})[0].file())
    assert "is an input" in pack("report", recording, "-o", recording, status=2).stderr
    assert "did you mean `folded`" in pack("report", recording, "--format", "fold", status=2).stderr
    assert "no samples" in pack("report", write("empty", Recording().file()), status=2).stderr
    assert "text" in pack("report", write("text", "main;f 1\n" * 20), status=2).stderr
    run("gzip", "-k", recording)
    assert "is no report" in pack("report", recording, "-o", "perf.data.gz", status=2).stderr


def test_generated_code_is_named_from_its_own_process_and_recording() -> None:
    recording, names = with_stacks({("early",): 1, ("late",): 1})
    recording.fork(8, 7)
    recording.sample(8, (USER, [0x10008]), times=2)
    recording.sample(8, (USER, [0x10018]), times=4)
    write("maps/perf-7.map", names)
    write("maps/perf-8.map", "10010 10 own\n")
    flags: list[Word] = [write("after", recording.file()), "--jit-maps", "maps"]
    assert folded(*flags) == {("app", "early"): 3, ("app", "late"): 1, ("app", "own"): 4}
    before, names = with_stacks({("gone",): 5})
    write("before.jit/perf-7.map", names)
    assert "app;gone 5 0\n" in pack("report", *flags, "--format", "folded", "--diff",
                                    write("before", before.file())).stdout


def test_a_chain_that_the_kernel_cut_is_said_to_be() -> None:
    recording, _ = with_stacks({("f",) * 127: 1})
    assert "perf_event_max_stack" in pack("report", write("deep", recording.file())).stdout


def test_what_only_shares_a_name_with_the_bundle_s_gets_none(guest: Path) -> None:
    kallsyms = (guest / "module.kallsyms").read_text()
    address = {line.split()[2]: int(line.split()[0], 16) for line in kallsyms.splitlines()}
    module = int((guest / "module.modules").read_text().split()[5], 16)
    inside = address["brd_submit_bio"] + 5

    def names(growth: int, moved: int, *flags: Word) -> set[str]:
        recording = Recording()
        recording.map(-1, address["_text"], address["_etext"] - address["_text"] + growth,
                      address["_text"], "[kernel.kallsyms]_text")
        recording.map(-1, module + moved, 0x5000, 0, "[brd]")
        recording.sample(7, (KERNEL, [inside]))
        recording.map(7, 0xf7f00000, 0x2000, 0, "[vdso]")
        recording.sample(7, (USER, [0xf7f00a00]))
        return {stack[-1] for stack in folded(write("perf.data", recording.file()), *flags)}

    assert names(0, 0, *symbols(guest)) == {"brd_submit_bio", "[vdso32]"}
    assert names(64, 0, *symbols(guest)) == {"[brd]", "[vdso32]"}
    assert "brd_submit_bio" in names(0, 0, "--kallsyms", guest / "module.kallsyms")
    assert "[brd]" in names(0, -0x1000, "--kallsyms", guest / "module.kallsyms")


def test_pruning_keeps_what_a_recording_that_is_cut_short_needs(guest: Path) -> None:
    write("cut", (guest / "plain").read_bytes()[:1_000_000])
    pack("symbols", "merge", "-o", "bundle", guest.parent / "out")
    before = folded("cut", "--symbols", "bundle", "--no-host")
    pack("symbols", "prune", "bundle", "--keep", write("empty", Recording().file()), status=2)
    pack("symbols", "prune", "bundle", "--keep", "cut")
    assert folded("cut", "--symbols", "bundle", "--no-host") == before
    assert "would replace it" in pack("symbols", "export", "bundle", "-o", "cut", status=2).stderr
    run("sh", "-c", '"$0" symbols export bundle -o - >> cut', PACK)
    assert Path("cut").read_bytes()[1_000_000:].startswith(b"\x28\xb5\x2f\xfd")
