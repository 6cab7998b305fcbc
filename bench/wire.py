"""A large float32 gemm end to end on loopback, beside the wire floor."""

import json
import statistics
import subprocess
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.client import Client
from bench.report import Table
from tests.service import BUILD, FRAME, Array, Server, decode, from_frame, to_frame, to_json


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


@dataclass
class Form:
    """A way to send tensors."""

    name: str
    media_type: str
    write: Callable[[Any], bytes]
    read: Callable[[bytes], tuple[Array, Any]]  # the result and the meta
    target: float


def read_json(body: bytes) -> tuple[Array, Any]:
    reply = json.loads(body)
    return decode(reply["result"]), reply["meta"]


def read_frame(body: bytes) -> tuple[Array, Any]:
    reply = from_frame(body)
    return reply["result"], reply["meta"]


BASE64 = Form("base64 JSON", "application/json", to_json, read_json, 1.6)
FRAMED = Form("framed", FRAME, to_frame, read_frame, 1.4)


def measure_form(
    server: Server, table: Table, form: Form, a: Array, b: Array, repeats: int
) -> None:
    body = form.write({"a": a, "b": b})
    largest_reply = a.nbytes * 4 // 3 + 4096
    ours, floors, timings = [], [], []

    with Client(server.port, largest_reply) as client, wire_floor(largest_reply) as floor:
        resident = server.memory("VmRSS")
        first = client.post("/v1/gemm", body, form.media_type)
        growth = server.memory("VmHWM") - resident
        result, _ = form.read(bytes(client.reply))
        floor_path = f"/{len(client.reply)}"
        floor.post(floor_path, body)
        # In turns, so that a noisy host slows both alike.
        for _ in range(repeats):
            floors.append(floor.post(floor_path, body))
            ours.append(client.post("/v1/gemm", body, form.media_type))
            again, meta = form.read(bytes(client.reply))
            timings.append(meta["timing_ms"])
            if not np.array_equal(again, result):
                raise RuntimeError("the product changed between requests")
    check_product(result, a, b)

    ours_median = table.times(f"float32 gemm {len(a)}², {form.name}, end to end", ours)
    phases = (f"{name} {statistics.median(t[name] for t in timings):.1f}" for name in timings[0])
    table.note("  of which, in ms", ", ".join(phases))
    floor_median = table.times("  the wire floor for bodies of those sizes", floors)
    table.ratio("linalgd over the floor", ours_median / floor_median, "<=", form.target)
    if form is BASE64:  # it goes first, and leaves its buffers to the rest
        table.times("  the first request, which allocates its buffers", [first])
        table.ratio(
            "its growth of resident memory over inputs + output", growth / 3 / a.nbytes, "<=", 1.25
        )


def measure(server: Server, table: Table, size: int, repeats: int) -> None:
    a, b = np.random.default_rng(1).standard_normal((2, size, size), np.float32)
    for form in (BASE64, FRAMED):
        measure_form(server, table, form, a, b, repeats)
    table.times(
        "the same product by NumPy, in process", timeit.repeat(lambda: a @ b, repeat=5, number=1)
    )
