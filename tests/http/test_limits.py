"""Budgets, limits and deadlines, and that every request gives back what it held."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.http.checks import (
    assert_nothing_left,
    assert_problem,
    eventually,
    read_reply,
    send_head,
)
from tests.service import Server, to_json

MIB = 1 << 20


@pytest.fixture(scope="module")
def small(backend):
    budgets = ["--device-memory", "4M", "--host-memory", "48M", "--pinned-memory", "2M"]
    with Server("--backend", backend, *budgets, "--devices", "0,0", "--max-work", "1e9") as server:
        yield server
        assert_nothing_left(server)


def test_max_body():
    with Server("--backend", "cpu", "--max-body", "1K") as server:
        body = b'{"a": [1], "b": [1]}'
        assert server.request("POST", "/v1/gemm", body.ljust(1024)).status == 200
        for oversized in [body.ljust(1025), body.ljust(32 * MIB), iter([body, b" " * 4 * MIB])]:
            reply = server.request("POST", "/v1/gemm", oversized)
            assert_problem(reply, 413, "too_large", None, "--max-body")
        with send_head(server, "/v1/gemm", 1 << 40, "Expect: 100-continue\r\n") as sock:
            assert sock.recv(12) == b"HTTP/1.1 413"
        assert_nothing_left(server)


def test_expect_continue(cpu_server):
    body = b'{"a": [1], "b": [1]}'
    with send_head(cpu_server, "/v1/gemm", len(body), "Expect: 100-continue\r\n") as sock:
        assert sock.recv(100).startswith(b"HTTP/1.1 100")
        sock.sendall(body)
        assert read_reply(sock).status == 200


@pytest.mark.parametrize(
    ("body", "pointer", "says"),
    [
        (b'{"a": ' + b"[" * 32, None, "nests"),
        (b'{"a": [' + b"0," * 8_000_000, None, "8000000 JSON values"),
        (b'{"a": {"shape": [4294967296, 4294967296], "data": []}}', "/a/shape", "too large"),
        (b'{"a": {"shape": [1e30], "data": []}}', "/a/shape/0", "too large"),
        (to_json({"a": np.zeros((10**9, 0)), "b": np.zeros((0, 10**9))}), None, "too large"),
        (to_json({"a": np.zeros((10**7, 0)), "b": np.zeros((0, 10**7))}), None, "--device-memory"),
        (to_json({"a": [[1]] * 3000, "b": [[1] * 3000]}), None, "base64"),
        (to_json({"a": np.zeros((10**12, 0, 1)), "b": [1], "encoding": "list"}), None, "base64"),
    ],
    ids=range(8),
)
def test_fixed_limits(cpu_server, body, pointer, says):
    assert_problem(cpu_server.request("POST", "/v1/gemm", body), 413, "too_large", pointer, says)


def test_a_vast_empty_batch_is_quick(server):
    empty = np.zeros((10**12, 0, 0))
    assert server.call("solve", a=empty, b=empty)["result"]["shape"] == [10**12, 0, 0]
    assert server.call("gemm", a=empty, b=empty)["result"]["shape"] == [10**12, 0, 0]


def test_what_can_never_fit_is_too_large(small):
    reply = small.post("gemm", a=np.ones((1000, 1)), b=np.ones((1, 1000)))
    assert_problem(reply, 413, "too_large", None, "inputs and outputs of gemm")
    reply = small.post("solve", a=np.eye(600), b=np.ones(600))
    assert_problem(reply, 413, "too_large", None, "workspace")
    reply = small.post("gemm", a=np.ones(7_000_000), b=[1])
    assert_problem(reply, 413, "too_large", None, "--host-memory")
    reply = small.post("conv", x=np.ones((1, 1, 100_000)), w=np.ones((1, 1, 50_000)))
    assert_problem(reply, 413, "too_large", None, "--max-work")


def test_clients_that_each_need_most_of_a_device_all_succeed(small):
    def multiply(seed):
        a = np.random.default_rng(seed).integers(-9, 9, (340, 340)).astype(float)
        reply = small.call("gemm", a=a, b=a, order="F" if seed % 2 else "C", device=seed % 4 // 2)
        assert reply["meta"]["device"] == seed % 4 // 2
        assert np.array_equal(small.result("gemm", a=reply["result"], b=np.eye(340)), a @ a)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(multiply, range(36)))
    for device in small.get("/v1/stats")["devices"]:
        assert 2 * MIB < device["memory"]["peak_bytes"] <= 4 * MIB


def test_host_memory_held_by_another_request_is_overloaded(small):
    fits_alone = {"inputs": {"unused": np.ones(2 * MIB), "b": [1]}, "outputs": {"b": "$b"}}
    with send_head(small, "/v1/gemm", 100 * MIB) as hog:
        hog.sendall(b'{"a": {"data": "' + b"A" * (54 * MIB))
        eventually(lambda: small.get("/v1/stats")["host"]["used_bytes"] > 40 * MIB)
        reply = small.post("program", **fits_alone)
        assert_problem(reply, 503, "overloaded", None, "--host-memory")
        assert reply.headers["Retry-After"] == "1"
    assert_nothing_left(small)
    assert small.post("program", **fits_alone).status == 200


def test_a_client_that_does_not_read_holds_no_context(server):
    body = to_json({"a": np.ones((2000, 1)), "b": np.ones((1, 2000))})
    with send_head(server, "/v1/gemm", len(body)) as sock:
        sock.sendall(body)
        assert sock.recv(12) == b"HTTP/1.1 200"
        stats = server.get("/v1/stats")
        assert stats["host"]["used_bytes"] >= 32_000_000
        assert stats["devices"][0]["contexts"]["busy"] == 0
        assert stats["devices"][0]["memory"]["used_bytes"] == 0
    assert_nothing_left(server)


def test_deadline(server):
    a = np.ones((1500, 1500), np.complex128)
    reply = server.post("gemm", a=a, b=a, timeout_ms=1)
    assert_problem(reply, 504, "deadline_exceeded")
    assert_nothing_left(server)
