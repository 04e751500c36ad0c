"""With pack-record's defaults, the stacks of ordinary programs reach the start of their thread."""

import os
from pathlib import Path

import pytest
from support import build, run, run_in_guest, write
from workloads import account, folded, whole_shares

PYTHON = """
import time
def descend(depth):
    return sorted(range(300), key=str) if depth == 0 else list(map(descend, [depth - 1]))
end = time.monotonic() + 2
while time.monotonic() < end:
    descend(25)
    eval(compile("[" * 20 + "1 + 2" + "]" * 20, "nested", "eval"))
"""
ASIO = r"""
#include <boost/asio.hpp>
#include <thread>
using namespace boost::asio;
using ip::tcp;
awaitable<void> echo(tcp::socket peer) {
  char text[512];
  for (;;) {
    const size_t size = co_await peer.async_read_some(buffer(text), use_awaitable);
    co_await async_write(peer, buffer(text, size), use_awaitable);
  }
}
int main() {
  io_context server, client;
  tcp::acceptor door(server, {ip::address_v4::loopback(), 0});
  tcp::socket caller(client);
  caller.connect(door.local_endpoint());
  co_spawn(server, echo(door.accept()), detached);
  std::thread serving([&] { server.run(); });
  char text[512] = {};
  for (const time_t end = time(0) + 3; time(0) < end;) {
    write(caller, buffer(text));
    read(caller, buffer(text));
  }
  caller.close();
  serving.join();
}
"""
SCRIPT = """
ip link set lo up
pack-record -o python3 python3 -S /work.py
pack-record -o asio asio
redis-server --save '' > log & server=$!
until grep -q 'Ready to accept' log; do kill -0 $server || exit; sleep 0.2; done
redis-benchmark -l -q -c 5 -t set,get,lpush,lrange_100,zadd > /dev/null & client=$!
pack-record -o redis-server -p $server -d 4
kill $client $server
"""


@pytest.fixture(scope="module")
def guest(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The recordings of SCRIPT. The build is in ../out."""
    os.chdir(tmp_path_factory.mktemp("servers"))
    run("g++", "-std=c++20", "-O2", "-o", "asio", write("asio.cc", "#include <utility>" + ASIO))
    write("work.py", PYTHON)
    write("script", SCRIPT)
    build("""
        extends: [demo]
        contents:
          - {program: /usr/bin/asio, from: asio}
          - {program: /usr/bin/python3, from: /usr/bin/python3}
          - {tree: LIBRARY/encodings, from: LIBRARY/encodings}
          - {file: LIBRARY/os.py, from: LIBRARY/os.py}
          - {program: /usr/bin/redis-server, from: /usr/bin/redis-check-rdb}
          - {program: /usr/bin/redis-benchmark, from: /usr/bin/redis-benchmark}
          - {file: /work.py, from: work.py}
          - {file: /script, from: script}
        """.replace("LIBRARY", os.path.dirname(os.__file__)), "--with-perf-tools")
    run_in_guest(Path("out"), "sh /script")
    return Path("guest").resolve()


@pytest.mark.parametrize("name", ["python3", "redis-server", "asio"])
def test_stacks_are_whole_and_small(guest: Path, name: str) -> None:
    text = account(guest / name, "--symbols", guest.parent / "out", "--no-host")
    samples, size = folded(guest / name).total(), (guest / name).stat().st_size
    print(f"{name}: {whole_shares(text)[0]}% of {samples} samples are whole, in {size // samples} "
          "bytes each")
    assert samples > 200 and whole_shares(text)[0] >= 95, text
    assert size / samples < 8192 / 4
