"""The server as a process: how it scales with the payload, its first requests, and its rest."""

import os
import statistics
import time
from pathlib import Path

import numpy as np

from bench import checks
from bench.client import Client
from bench.peers import Host
from bench.run import Run
from bench.services import wire_floor
from tests.service import Array, decode, to_json

IDLE_SECONDS = 2


def echo(run: Run, x: Array) -> tuple[float, float]:
    """Gives the time that `negative` takes, and the floor's."""
    body, size = to_json({"x": x}), x.nbytes
    with wire_floor(size) as port, Client(port, size) as floor, Client(run.server.port, size) as us:
        us.post("/v1/negative", body)
        checks.require(np.array_equal(decode(us.parsed()["result"]), -x), "negative")
        answer = bytes(us.split()[0])

        def in_turns() -> tuple[float, float]:
            seconds = us.post("/v1/negative", body)
            checks.same_bytes(us.split()[0], answer)
            return seconds, floor.post(f"/{len(us.reply)}", body)

        ours, floors = zip(*run.repeat(in_turns, 5), strict=True)
    return (
        run.table.times(f"{size / 2**20:.3g} MiB each way in base64 JSON, end to end", ours),
        run.table.times("  the wire floor", floors),
    )


def measure_scaling(run: Run) -> None:
    x = np.random.default_rng(6).random(run.scaled(8 << 20), np.float32)
    run.server.call("negative", x=x[:1024])
    resident, figures = run.server.memory("VmRSS"), []
    for payload in (x, np.tile(x, 10)):
        times = echo(run, payload)
        growth = (run.server.memory("VmHWM") - resident) / 2**20
        figures.append([*times, run.table.values("  growth of resident memory", [growth], "MiB")])
    ours, floor, memory = np.divide(figures[1], figures[0])
    run.table.judge("the larger's time over the smaller's", ours, "<=", 10)
    run.table.values("  the same for the floor", [floor], "x")
    run.table.judge("the larger's memory over the smaller's", memory, "<=", 10)


def first_request(run: Run, what: str, op: str, **fields: object) -> Array:
    body = to_json(fields)
    with Client(run.server.port, len(body)) as client:
        first = client.post(f"/v1/{op}", body)
        result, answer = decode(client.parsed()["result"]), bytes(client.split()[0])

        def again() -> float:
            seconds = client.post(f"/v1/{op}", body)
            checks.same_bytes(client.split()[0], answer)
            return seconds

        later = run.repeat(again, 5)
    run.table.times(f"The first {what}", [first])
    run.table.times("  a later one", later)
    run.table.judge("the difference", (first - statistics.median(later)) * 1e3, "<=", 100, "ms")
    return result


def cpu_ticks(pid: int) -> int:
    after_name = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return int(after_name[11]) + int(after_name[12])


def measure_start(run: Run) -> None:
    n, rng, host = run.size // 4, np.random.default_rng(7), Host()
    a, b = rng.standard_normal((2, n, n), np.float32)
    checks.sent_product(first_request(run, f"float32 gemm {n}²", "gemm", a=a, b=b), a, b)

    a, b = rng.standard_normal((n, n)), rng.standard_normal((n, 1))
    checks.solution(first_request(run, f"float64 solve {n}²", "solve", a=a, b=b), a, b)

    x = rng.standard_normal((run.scaled(8), 64, 56, 56), np.float32)
    w = rng.standard_normal((64, 64, 3, 3), np.float32)
    got = first_request(run, f"float32 conv {len(x)}×64×56×56", "conv", x=x, w=w, padding=1)
    checks.sums(got, host.conv(host.wide(x), host.wide(w)), host.conv(abs(x), abs(w)), "conv")

    time.sleep(0.5)  # OpenBLAS's threads spin for a moment after their last work
    before = cpu_ticks(run.server.process.pid)
    time.sleep(IDLE_SECONDS)
    tick = 1e3 / os.sysconf("SC_CLK_TCK")
    used = (cpu_ticks(run.server.process.pid) - before) * tick
    run.table.note(f"Idle for {IDLE_SECONDS} s", "")
    run.table.judge("CPU time, which the kernel counts in ticks", used, "<=", tick, "ms")
