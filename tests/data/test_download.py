"""Downloads from a real server on loopback, which can be told to misbehave."""

import base64
import os
import re
import shutil
import socket
import ssl
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support import run
from support.servers import program
from wasp_pose.core.cache import cache_folder
from wasp_pose.core.errors import UserError
from wasp_pose.data import download
from wasp_pose.data.sources import fetch

CHUNK = download.CHUNK_BYTES


class Files(BaseHTTPRequestHandler):
    """Each GET takes the next of the server's `faults`: a status, `cut`, `stall` or `slow`."""

    def do_HEAD(self):
        if self.server.refuses_head:
            return self.send_error(403)
        self.describe(200, len(self.server.body))

    def do_GET(self):
        server, body = self.server, self.server.body
        fault = server.faults.pop(0) if server.faults else None
        server.requests.append(self.headers)
        if isinstance(fault, int):
            return self.send_error(fault)
        if fault == "change":
            server.body, server.etag = (body := body[::-1]), '"changed"'
        start = int(re.search(r"\d+", self.headers.get("Range", "0"))[0])
        if not server.has_ranges or self.headers["If-Range"] != server.etag:
            start = 0
        self.describe(206 if start else 200, len(body) - start)
        end = start + CHUNK if fault in ("cut", "stall") else len(body)
        with suppress(ConnectionError):
            for at in range(start, end, CHUNK):
                self.wfile.write(body[at : at + CHUNK])
                time.sleep({"slow": 0.3, "stall": 2}.get(fault, 0))

    def describe(self, status, length):
        self.send_response(status)
        self.send_header("Content-Length", length)
        if self.server.etag:
            self.send_header("ETag", self.server.etag)
        self.end_headers()

    def log_message(self, *message):
        pass


@contextmanager
def serving(handler, tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.body, server.etag, server.requests = os.urandom(5 * CHUNK), '"first"', []
        server.faults, server.has_ranges, server.refuses_head = [], True, False
        server.url = f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}/coco.zip"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def _own_cache_and_no_pauses(tmp_path, monkeypatch):
    monkeypatch.setenv("WASP_POSE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(download, "PAUSES", (0, 0))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def server():
    with serving(Files) as running:
        yield running


def fetched(url):
    return (fetch(url) / "coco.zip").read_bytes()


def starts(server):
    return [int(re.search(r"\d+", each.get("Range", "0"))[0]) // CHUNK for each in server.requests]


def test_a_download_resumes_as_often_as_it_gets_further(server):
    server.faults = ["cut", 503, "cut", "cut", 429, "cut"]
    assert fetched(server.url) == server.body
    assert starts(server) == [0, 1, 1, 2, 3, 3, 4]
    assert not list(cache_folder().glob("*.part"))


def test_only_silence_has_a_time_limit_and_a_log_shows_progress(server, monkeypatch, capsys):
    monkeypatch.setattr(download, "SILENT_SECONDS", 1)
    monkeypatch.setattr(download, "SECONDS_BETWEEN_LINES", 0.4)
    monkeypatch.setattr(download, "MB", CHUNK)
    server.body, server.faults = os.urandom(7 * CHUNK), ["stall", "slow"]
    assert fetched(server.url) == server.body
    assert starts(server) == [0, 1]
    assert re.search(r"resuming from 1 MB\n  \d of 7 MB", capsys.readouterr().err)


def test_the_next_command_resumes_and_no_message_shows_the_login(server, capsys):
    url = server.url.replace("//", "//me:hunter2@") + "?signature=hunter2"
    server.faults = ["cut", 500, 500]
    with pytest.raises(UserError, match=r"\(HTTP 500\). The same command resumes") as failure:
        fetch(url)
    assert fetched(url) == server.body
    assert starts(server) == [0, 1, 1, 1]
    assert base64.b64decode(server.requests[-1]["Authorization"].split()[1]) == b"me:hunter2"
    assert "hunter2" not in str(failure.value) + capsys.readouterr().err


@pytest.mark.parametrize(
    "quirk",
    [
        {"has_ranges": False},
        {"etag": None},
        {"etag": 'W/"weak"'},
        {"faults": ["cut", "change"]},
        {"refuses_head": True, "faults": [None, "cut"]},
    ],
    ids=str,
)
def test_parts_are_joined_only_if_they_belong_together(server, quirk):
    vars(server).update({"faults": ["cut"]} | quirk)
    assert fetched(server.url) == server.body


def test_a_part_of_an_older_version_is_not_resumed(server):
    server.faults = ["cut", 404]
    with pytest.raises(UserError, match="HTTP 404"):
        fetch(server.url)
    server.body, server.etag = server.body[::-1], '"second"'
    assert fetched(server.url) == server.body
    assert starts(server) == [0, 1, 0]


class Proxy(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        def copy(source, target):
            with suppress(OSError):
                while data := source.recv(CHUNK):
                    target.sendall(data)

        self.server.requests.append(self.path)
        with socket.create_connection(("127.0.0.1", int(self.path.split(":")[1]))) as target:
            self.send_response(200)
            self.end_headers()
            threading.Thread(target=copy, args=[self.connection, target], daemon=True).start()
            copy(target, self.connection)


def test_https_goes_through_the_proxy_of_the_environment(monkeypatch):
    run(
        program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "key.pem",
        "-out", "cert.pem", "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1",
    )  # fmt: skip
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "cert.pem")
    with serving(Files, tls) as server, serving(Proxy) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{proxy.server_port}")
        assert fetched(server.url) == server.body
        assert proxy.requests == [f"127.0.0.1:{server.server_port}"] * 2  # HEAD, then GET
        shutil.rmtree(cache_folder())
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert fetched(server.url) == server.body
        assert len(proxy.requests) == 2
