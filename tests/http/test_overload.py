"""More clients than the server takes, and clients that are slow or gone."""

import contextlib
import re
import socket
import time

import numpy as np
import pytest

from tests.http.checks import (
    assert_nothing_left,
    assert_problem,
    eventually,
    read_reply,
    run_command,
    samples,
    send_head,
)
from tests.service import Caller, Server, to_json

MIB = 1 << 20


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), 30)


def probe_port(server):
    return int(re.findall(r"probes and metrics on http://\S+:(\d+)", server.log)[0])


def test_past_the_connections_work_is_refused_and_probes_answered():
    with Server("--backend", "cpu", "--max-connections", "4") as server:
        with contextlib.ExitStack() as held:
            for _ in range(4):
                held.enter_context(connect(server))
            reply = server.post("negative", x=1)
            assert_problem(reply, 503, "overloaded", None, "--max-connections")
            assert reply.headers["Retry-After"] == "1"
            assert server.request("GET", "/healthz").status == 200
        eventually(lambda: server.post("negative", x=1).status == 200)


def test_a_flood_does_not_reach_the_probe_port():
    flags = ["--max-connections", "4", "--probe-listen", "127.0.0.1:0"]
    with Server("--backend", "cpu", *flags) as server, contextlib.ExitStack() as held:
        probes = Caller(probe_port(server))
        assert_problem(server.request("GET", "/metrics"), 404, "not_found", None, "--probe-listen")
        for reply in [probes.post("negative", x=1), probes.request("GET", "/v1/stats")]:
            assert_problem(reply, 404, "not_found", None, "--probe-listen")
        for _ in range(200):
            held.enter_context(connect(server))
        for path in ["/healthz", "/readyz", "/metrics"]:
            assert probes.request("GET", path).status == 200
        assert (
            run_command("--probe", LINALGD_PROBE_LISTEN=f"127.0.0.1:{probes.port}").returncode == 0
        )


def test_the_probe_follows_readiness():
    with Server("--backend", "cpu", "--drain-delay", "2") as server:
        flags = ["--probe", "--listen", f"127.0.0.1:{server.port}"]
        assert run_command(*flags).returncode == 0
        server.process.terminate()
        eventually(lambda: server.request("GET", "/readyz").status == 503)
        draining = run_command(*flags)
        assert server.process.wait(30) == 0
    assert (draining.returncode, "503" in draining.stderr) == (1, True)
    gone = run_command(*flags)
    assert (gone.returncode, "cannot reach" in gone.stderr) == (1, True)


@pytest.mark.parametrize(
    "start",
    [
        b"",
        b"GET /healthz HTTP/1.1\r\nX: ",
        b"POST /v1/gemm HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999999\r\n\r\n{",
    ],
    ids=["first line", "headers", "body"],
)
def test_a_client_that_trickles_is_ended(start):
    def trickle(sock):
        sock.sendall(start)
        while True:
            assert time.monotonic() < began + 5
            assert server.get("/v1/stats")["devices"][0]["contexts"]["busy"] == 0
            sock.sendall(b"a" if not start.endswith(b"{") else b" ")
            sock.settimeout(0.05)
            with contextlib.suppress(TimeoutError):
                return sock.recv(12)

    with Server("--backend", "cpu", "--timeout", "1") as server, connect(server) as sock:
        began, answer = time.monotonic(), b""
        with contextlib.suppress(ConnectionError):
            answer = trickle(sock)
        assert answer == (b"HTTP/1.1 504" if start.endswith(b"{") else b"")
        assert time.monotonic() > began + 0.9
        assert_nothing_left(server)


def test_a_client_that_does_not_read_is_ended():
    body = to_json({"a": np.ones((2000, 1)), "b": np.ones((1, 2000))})
    with (
        Server("--backend", "cpu", "--timeout", "2") as server,
        send_head(server, "/v1/gemm", len(body)) as sock,
    ):
        sock.sendall(body)
        assert sock.recv(12) == b"HTTP/1.1 200"
        assert_nothing_left(server)
        assert samples(server)["connections_cut_total",] == 1


def test_a_connection_in_use_outlives_the_timeout():
    with Server("--backend", "cpu", "--timeout", "1") as server, connect(server) as sock:
        for _ in range(8):
            sock.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert read_reply(sock).status == 200
            time.sleep(0.3)


def test_refusals_leave_memory_flat():
    def refuse_all():
        for body in [
            bytes(128 * MIB),
            iter([b'{"x": {"data": "', *[b"A" * MIB] * 128]),
            b"[" * 4 * MIB,
            to_json({"a": np.zeros((10**6, 0)), "b": np.zeros((0, 10**6))}),
        ]:
            assert_problem(server.request("POST", "/v1/gemm", body), 413, "too_large")

    with Server("--backend", "cpu", "--max-body", "4M") as server:
        started = server.memory("VmHWM")
        for _ in range(3):
            refuse_all()
        assert server.memory("VmHWM") < started + 64 * MIB
        assert_nothing_left(server)


def test_a_chunked_body_is_refused_before_it_ends():
    with Server("--backend", "cpu", "--max-body", "1K") as server, connect(server) as sock:
        sock.sendall(
            b"POST /v1/gemm HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"
        )
        sock.sendall(b"800\r\n" + b" " * 0x800 + b"\r\n")
        assert_problem(read_reply(sock), 413, "too_large", None, "--max-body")


@pytest.mark.parametrize(
    ("headers", "says"),
    [
        ("Content-Length: 8\r\nTransfer-Encoding: chunked", "more than one"),
        ("Content-Length: 8\r\ncontent-length: 40", "more than one"),
        ("Content-Length: 8\r\nTransfer-Encoding : chunked", "space"),
        ("Transfer-Encoding: gzip, chunked", "chunked"),
    ],
)
def test_a_body_whose_end_is_in_doubt_ends_the_connection(cpu_server, headers, says):
    with connect(cpu_server) as sock:
        body = '{"x": 1}GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n'
        sock.sendall(
            f"POST /v1/abs HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n\r\n{body}".encode()
        )
        received = sock.makefile("rb").read()
    assert re.findall(rb"HTTP/1.1 (\d+)", received) == [b"400"]
    assert says.encode() in received


def test_the_deadline_holds_while_a_long_list_is_parsed(cpu_server):
    body = b'{"x": [' + b"0.123456789," * 7_000_000 + b"0]}"
    began = time.monotonic()
    reply = cpu_server.request("POST", "/v1/sum?timeout_ms=700", body)
    assert_problem(reply, 504, "deadline_exceeded")
    assert time.monotonic() < began + 2
