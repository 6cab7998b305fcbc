"""A float32 32² gemm in base64 JSON: its latency alone, and its rate on many connections."""

import subprocess
from dataclasses import dataclass

import numpy as np

from bench.client import JSON, Client, request_head
from bench.run import Run
from bench.services import python_service, wire_floor
from bench.wire import Product
from tests.service import BUILD, Array

CONNECTIONS, PROCESSES, ROUNDS = 64, 8, 5
ROUND_SECONDS = 0.3


@dataclass
class Target:
    """A server, with a request for it and the start of the reply's body."""

    port: int
    path: str
    body: bytes
    answer: bytes
    key: str | None = None

    def latencies(self, connections: int) -> Array:
        request = request_head(f"POST {self.path}", len(self.body), JSON, self.key) + self.body
        command = [BUILD / "load", self.port, connections, ROUND_SECONDS, len(request)]
        written = subprocess.check_output([str(c) for c in command], input=request + self.answer)
        return np.frombuffer(written)

    def rounds(self, run: Run, connections: int) -> list[Array]:
        """After one that warms up."""
        return [self.latencies(connections) for _ in range(1 + min(ROUNDS, run.repeats))][1:]


def target_at(port: int) -> Target:
    product = Product(*np.random.default_rng(2).standard_normal((2, 32, 32), np.float32))
    with Client(port, product.a.nbytes) as client:
        product.send(client)
        product.check(client)
    return Target(port, "/v1/gemm", product.body, product.answer)


def latency(run: Run, what: str, target: Target) -> float:
    return run.table.times(what, [float(np.median(each)) for each in target.rounds(run, 1)])


def rate(run: Run, what: str, target: Target) -> tuple[float, float]:
    """Gives the rate and the 99th percentile. Requests still in flight at the end do not count."""
    rounds = target.rounds(run, CONNECTIONS)
    rates = [(len(each) - CONNECTIONS) / ROUND_SECONDS for each in rounds]
    slow = [float(np.percentile(each, 99)) for each in rounds]
    return run.table.values(what, rates, "/s"), run.table.times("    99th percentile", slow)


def measure(run: Run) -> None:
    table, us = run.table, target_at(run.server.port)
    with wire_floor(4096) as floor_port, python_service(run.gpu) as port:
        floor, python = Target(floor_port, f"/{len(us.answer)}", us.body, b""), target_at(port)

        ours = latency(run, "float32 gemm 32², one client, median latency", us)
        latency(run, "  the wire floor", floor)
        theirs = latency(run, "  the Python service", python)
        table.judge("linalgd's latency over that", ours / theirs, "<=", 1 / 3)

        ours, slow = rate(run, f"The same on {CONNECTIONS} connections", us)
        table.judge("linalgd's 99th percentile", slow * 1e3, "<", 5, "ms")
        theirs, _ = rate(run, "  the wire floor", floor)
        table.judge("linalgd's rate over that", ours / theirs, ">=", 0.5)
        theirs, _ = rate(run, "  the Python service", python)
        table.judge("linalgd's rate over that", ours / theirs, ">=", 10)
        with python_service(run.gpu, PROCESSES - 1, port):
            rate(run, f"  the Python service in {PROCESSES} processes", python)
