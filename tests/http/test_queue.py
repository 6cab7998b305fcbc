"""Handing jobs between threads, while their requests give up at any moment."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tests.http.checks import assert_nothing_left, assert_problem
from tests.service import Server, decode, to_json


def test_every_request_gets_its_own_answer_or_its_deadline(backend):
    def client(seed):
        rng, answered = np.random.default_rng(seed), 0
        for _ in range(60):
            a = rng.integers(-9, 9, (rng.choice([2, 32, 200]),) * 2).astype("float32")
            hurried = rng.random() < 0.4
            reply = server.post(
                "gemm", a=a, b=a, timeout_ms=int(rng.integers(1, 4)) if hurried else None
            )
            if reply.status != 504 or not hurried:
                assert np.array_equal(decode(reply.success()["result"]), a @ a)
                answered += 1
        return answered

    with Server("--backend", backend, "--contexts", "2") as server:
        for clients in (1, 2, 8):
            with ThreadPoolExecutor(clients) as threads:
                assert min(threads.map(client, range(clients))) > 20
        assert_nothing_left(server)


def test_many_tiny_requests_at_once_are_each_answered_and_counted(backend):
    """Some can run on their own threads, and others find that they need a whole context."""
    clients, rounds = 24, 6

    def client(seed):
        rng = np.random.default_rng(seed)
        for _ in range(rounds):
            n = rng.choice([1, 7, 33, 70])
            a = rng.integers(-9, 9, (n, n)).astype(rng.choice(["float32", "int32", "complex64"]))
            x, twice = a[0].real.astype("float32"), 2 * np.eye(n, dtype="float32")
            assert np.array_equal(server.result("gemm", a=a, b=a), a @ a)
            assert np.array_equal(server.result("add", a=a, b=a[0]), a + a[0])
            assert np.array_equal(server.result("solve", a=twice, b=x), x / 2)
            assert_problem(server.post("solve", a=0 * twice, b=x), 422, "singular_matrix", "/a")

    with Server("--backend", backend) as server:
        with ThreadPoolExecutor(clients) as threads:
            list(threads.map(client, range(clients)))
        counts, each = server.get("/v1/stats")["operations"], clients * rounds
        assert (counts["gemm"]["count"], counts["add"]["count"]) == (each, each)
        assert (counts["solve"]["count"], counts["solve"]["errors"]) == (2 * each, each)
        assert_nothing_left(server)


def test_requests_sent_without_waiting_are_answered_in_order(server):
    bodies = [to_json({"a": [[n]], "b": [[n]]}) for n in range(50)]
    head = b"POST /v1/gemm HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    with socket.create_connection(("127.0.0.1", server.port), 30) as sock:
        sock.sendall(b"".join(head % len(body) + body for body in bodies))
        replies = (json.loads(line) for line in sock.makefile("rb") if line.startswith(b"{"))
        for n in range(50):
            assert next(replies)["result"]["data"] == [[n * n]]
