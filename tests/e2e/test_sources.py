"""URLs, packages, the lock file and the SBOM, against servers and repositories on this machine."""

import base64
import hashlib
import http.server
import json
import os
import re
import shutil
import ssl
import threading
from pathlib import Path
from typing import Iterator

import pytest
from support import SUITE, build, parse_json, read, record, run, write

BODY = b"payload" * 1000
HASH = hashlib.sha256(BODY).hexdigest()


class Handler(http.server.BaseHTTPRequestHandler):
    requests: list[str] = []

    def do_GET(self) -> None:
        self.requests.append(self.path)
        tries = self.requests.count(self.path)
        if self.path == "/gone" or (self.path == "/flaky" and tries == 1):
            self.send_error(404 if self.path == "/gone" else 503)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(BODY)))
        self.end_headers()
        self.wfile.write(BODY[:100] if self.path == "/flaky" and tries == 2 else BODY)

    def do_CONNECT(self) -> None:
        self.requests.append("CONNECT " + self.path)
        self.send_error(403)

    def log_message(self, format: str, *args: object) -> None:
        pass


def serve(tls: bool) -> Iterator[str]:
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    if tls:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain("cert.pem", "key.pem")
        server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
    server.shutdown()


@pytest.fixture(autouse=True)
def own_cache(in_scratch: None, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PACK_CACHE_DIR", os.path.abspath("my cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    Handler.requests.clear()


@pytest.fixture
def site(monkeypatch: pytest.MonkeyPatch) -> Iterator[str]:
    run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "key.pem", "-out",
        "cert.pem", "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1")
    monkeypatch.setenv("CURL_CA_BUNDLE", os.path.abspath("cert.pem"))
    yield from serve(tls=True)


@pytest.fixture
def proxy() -> Iterator[str]:
    yield from serve(tls=False)


def from_url(url: str, sha256: str = HASH) -> str:
    return f"contents: [{{file: /f, from: '{url}', sha256: '{sha256}'}}]"


def test_downloads_retry_and_are_cached_by_content(site: str) -> None:
    assert "offline" in build(from_url(f"{site}/flaky"), "--offline", status=2).stderr
    assert Handler.requests == []
    assert "trying again" in build(from_url(f"{site}/flaky")).stderr
    assert read("out", "/f") == BODY and len(Handler.requests) == 3
    build(from_url(f"{site}/elsewhere"), "--offline")
    assert len(Handler.requests) == 3
    write(f"my cache/sha256/{HASH}", "damaged")
    build(from_url(f"{site}/again"))
    assert read("out", "/f") == BODY and len(Handler.requests) == 4
    build(from_url(f"{site}/again"), "--no-cache")
    assert len(Handler.requests) == 5


def test_bad_downloads(site: str, proxy: str, monkeypatch: pytest.MonkeyPatch) -> None:
    assert "404" in build(from_url(f"{site}/gone"), status=2).stderr
    assert Handler.requests == ["/gone"]
    assert HASH in build(from_url(f"{site}/a", "1" * 64), status=2).stderr
    assert "sha256" in build(f"contents: [{{file: /f, from: '{site}/a'}}]", status=2).stderr
    assert "https" in build(from_url(site.replace("https", "ftp") + "/a"), status=2).stderr
    build(from_url(f"{site}/a"), status=2,
          env={"https_proxy": proxy, "no_proxy": "", "NO_PROXY": ""})
    assert Handler.requests[-1] == "CONNECT " + site.removeprefix("https://")
    monkeypatch.delenv("CURL_CA_BUNDLE")
    assert "certificate" in build(from_url(f"{site}/a"), status=2).stderr


def test_passwords_are_not_recorded(site: str) -> None:
    errors = build(from_url(site.replace("//", "//user:hunter2@") + "/a")).stderr
    assert "hunter2" not in errors + "".join(
        Path(name).read_text() for name in ("m.lock", "out/build.json", "out/sbom.spdx.json"))


def publish(version: str) -> None:
    """Makes a signed repository that has only this version of the package `hello`."""
    shutil.rmtree("repo", ignore_errors=True)
    write("deb/DEBIAN/control", f"Package: hello\nVersion: {version}\nArchitecture: riscv64\n"
                                "Maintainer: pack\nDescription: a test\n")
    write("deb/usr/share/hello", version)
    os.mkdir("repo")
    run("dpkg-deb", "--root-owner-group", "--build", "deb", "repo/hello.deb")
    write("repo/Packages", run("apt-ftparchive", "packages", ".", cwd="repo").stdout)
    write("repo/Release", run("apt-ftparchive", "release", "repo").stdout)
    run("gpg", "--local-user", "ours", "--clearsign", "-o", "repo/InRelease", "repo/Release")


def from_repo(request: str = "hello", keyring: str = "ours.gpg") -> str:
    return (f"arch: riscv64\napt: {{mirror: repo, suite: ./, keyring: {keyring}}}\n"
            f"contents: [{{overlay: 'apt:{request}'}}]")


def test_apt_checks_signatures_and_names(signer: None) -> None:
    publish("1.0")
    words = "NO_PUBKEY" if SUITE == "bookworm" else "Missing key"
    assert words in build(from_repo(keyring="theirs.gpg"), status=2).stderr
    assert "`hello`?" in build(from_repo("helo"), status=2).stderr
    assert "no package hell." in build(from_repo("hell."), status=2).stderr
    assert "has version 1.0" in build(from_repo("hello=9"), status=2).stderr
    build(from_repo("hello=1.0"))
    build("contents: [{file: /f, from: repo/hello.deb, path: usr/share/hello}]")
    assert read("out", "/f") == b"1.0"


def test_the_lock_file_pins_and_notices_drift(signer: None) -> None:
    publish("1.0")
    assert "does not exist" in build(from_repo(), "--locked", status=2).stderr
    build(from_repo())
    pin, = json.loads(Path("m.lock").read_text())["sources"]
    assert (pin["version"], pin["sha256"]) == \
        ("1.0", hashlib.sha256(Path("repo/hello.deb").read_bytes()).hexdigest())
    locked = Path("m.lock").read_text()

    publish("2.0")
    build(from_repo(), "--locked")
    assert read("out", "/usr/share/hello") == b"1.0"
    assert "neither in the cache" in build(from_repo(), "--locked", "--no-cache", status=2).stderr
    assert "does not pin" in build(from_repo("hello=2.0"), "--locked", status=2).stderr
    write("other.lock", locked.replace('"1.0"', '"2.0"'))
    for flag in ("--offline", "--no-cache"):
        assert "drifted" in build(from_repo(), "--locked", "--lock-file", "other.lock", flag,
                                  status=2).stderr
    assert Path("m.lock").read_text() == locked

    assert "is now 2.0" in build(from_repo()).stderr
    assert read("out", "/usr/share/hello") == b"2.0" and '"2.0"' in Path("m.lock").read_text()
    write("m.lock", '{"version": 2}')
    assert "newer pack" in build(from_repo(), status=2).stderr


def test_sbom_is_spdx_and_names_every_source(signer: None, site: str) -> None:
    publish("1:1.0+b1")
    build(from_repo()[:-1] + f", {{file: /f, from: '{site}/a', sha256: {HASH}}}]")
    sbom = parse_json(Path("out/sbom.spdx.json").read_text())
    assert (sbom["spdxVersion"], sbom["dataLicense"], sbom["SPDXID"]) == \
        ("SPDX-2.3", "CC0-1.0", "SPDXRef-DOCUMENT")
    assert re.fullmatch(r"https://[^# ]+", sbom["documentNamespace"])
    ids = [package["SPDXID"] for package in sbom["packages"]]
    assert len(set(ids)) == len(ids) and all(re.fullmatch(r"SPDXRef-[\w.-]+", id) for id in ids)
    assert {link["relatedSpdxElement"] for link in sbom["relationships"]} == set(ids)
    packages = {package["name"]: package for package in sbom["packages"]}
    assert {package["checksums"][0]["checksumValue"] for package in packages.values()} == \
        {item["sha256"] for item in [*record()["inputs"], record()["image"]]}
    assert packages["hello"]["externalRefs"][0]["referenceLocator"] == \
        "pkg:deb/debian/hello@1%3A1.0%2Bb1?arch=riscv64"
    assert packages[f"{site}/a"]["downloadLocation"] == f"{site}/a"


class PrivateMirror(http.server.SimpleHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.headers["Authorization"] == "Basic " + base64.b64encode(b"ci:made/up@1").decode():
            self.path = "/repo" + self.path.removeprefix("/made-up-token")
            return super().do_GET()
        self.send_error(401)

    def log_message(self, format: str, *args: object) -> None:
        pass


@pytest.mark.parametrize("path", ["", "/${CI_TOKEN}"])
def test_no_secret_of_a_url_or_mirror_is_kept_or_shown(signer: None, site: str, path: str) -> None:
    publish("1.0")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), PrivateMirror) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        mirror = f"http://ci:made%2Fup%401@127.0.0.1:{server.server_port}{path}"
        body = (f"arch: riscv64\napt: [{{mirror: '{mirror}', suite: ./, keyring: ours.gpg}}]\n"
                f"contents: [{{overlay: 'apt:%s'}}, {{file: /f, sha256: {HASH}, "
                f"from: '{site}/f?sig=${{CI_TOKEN}}'}}]")
        results = [build(body.replace("%s", package), "--depfile", "deps",
                         "--json", status=status, env={"CI_TOKEN": "made-up-token"})
                   for package, status in [("helo", 2), ("hello", 0)]]
        server.shutdown()
    assert read("out", "/usr/share/hello") == b"1.0"
    assert not [result for result in results if "made" in result.stdout + result.stderr]
    assert run("grep", "-rlE", "made(-up|%2[Ff]up|/up)", ".").stdout == "./m.yaml\n"
