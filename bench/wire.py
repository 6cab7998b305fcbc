"""A large float32 gemm end to end on loopback, beside the wire floor."""

import json
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from bench.client import Client
from bench.report import Table
from tests.service import BUILD, Array, Server, decode, to_json


@contextmanager
def wire_floor(largest_reply: int) -> Iterator[Client]:
    command = [str(BUILD / "wire_floor"), str(largest_reply)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        with Client(int(process.stdout.readline()), largest_reply) as client:
            yield client


def check_product(got: Array, a: Array, b: Array) -> None:
    """Every element, against float64, within the bound that the tests use."""
    wanted = a.astype(np.float64) @ b.astype(np.float64)
    if not np.all(abs(got - wanted) < 16 * np.finfo(np.float32).eps * (abs(a) @ abs(b))):
        raise RuntimeError("the product is wrong")


def measure(server: Server, table: Table, size: int, repeats: int) -> None:
    a, b = np.random.default_rng(1).standard_normal((2, size, size), np.float32)
    body = to_json({"a": a, "b": b})
    largest_reply = a.nbytes * 4 // 3 + 4096
    ours, floors, metas = [], [], []

    with Client(server.port, largest_reply) as client, wire_floor(largest_reply) as floor:
        resident = server.memory("VmRSS")
        first = client.post("/v1/gemm", body)
        growth = server.memory("VmHWM") - resident
        result = json.loads(bytes(client.reply))["result"]
        floor_path = f"/{len(client.reply)}"
        floor.post(floor_path, body)
        # In turns, so that a noisy host slows both alike.
        for _ in range(repeats):
            floors.append(floor.post(floor_path, body))
            ours.append(client.post("/v1/gemm", body))
            reply = json.loads(bytes(client.reply))
            metas.append(reply["meta"]["timing_ms"])
            if reply["result"] != result:
                raise RuntimeError("the product changed between requests")
    check_product(decode(result), a, b)

    local = []
    for _ in range(5):
        start = time.perf_counter()
        a @ b
        local.append(time.perf_counter() - start)

    ours_median = table.times(f"float32 gemm {size}², base64 JSON, end to end", ours)
    phases = (f"{name} {statistics.median(m[name] for m in metas):.1f}" for name in metas[0])
    table.note("  of which, in ms", ", ".join(phases))
    table.times("  the first request, which allocates its buffers", [first])
    floor_median = table.times("the wire floor for bodies of those sizes", floors)
    table.times("NumPy in process", local)
    table.ratio("linalgd over the floor", ours_median / floor_median, "<=", 1.6)
    table.ratio("growth of resident memory over inputs + output", growth / 3 / a.nbytes, "<=", 1.25)
