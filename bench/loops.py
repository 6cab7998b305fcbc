"""Whole jobs as loops on stored data, beside the same loops in PyTorch and CuPy."""

import statistics
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bench import checks
from bench.client import Client
from bench.run import Run, ref
from tests.service import Array, to_json

CAPTURED_PASSES = 2


@dataclass
class Job:
    name: str
    target: float
    passes: int
    data: dict[str, Array]  # "x" is the value that the loop carries
    steps: list[dict[str, Any]]
    one_pass: Callable[..., Any]  # takes an array library, and the data by name
    tolerance: float = 1e-9


def step(op: str, name: str, /, **fields: Any) -> dict[str, Any]:
    return {"op": op, "as": name} | fields


def stencil(run: Run, rng: np.random.Generator) -> Job:
    def one_pass(xp: Any, x: Any) -> Any:
        inner = (x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:]) * 0.25
        return xp.pad(inner, 1) if hasattr(xp, "pad") else xp.nn.functional.pad(inner, (1,) * 4)

    tiles = {"n": ":-2,1:-1", "s": "2:,1:-1", "w": "1:-1,:-2", "e": "1:-1,2:"}
    steps = [step("slice", name, x="$x", slice=tile) for name, tile in tiles.items()]
    steps += [step("add", "n", a="$n", b=f"${name}") for name in "swe"]
    steps += [step("multiply", "n", a="$n", b=0.25), step("pad", "x", x="$n", width=1)]
    side = run.size // 2
    data = {"x": rng.random((side, side))}
    return Job(f"five-point stencil, float64 {side}²", 0.4, 1000, data, steps, one_pass)


def kalman(_: Run, rng: np.random.Generator) -> Job:
    def one_pass(xp: Any, x: Any, f: Any, h: Any, q: Any) -> Any:
        p = f @ x @ f.T + q
        hp = h @ p
        if hasattr(xp.linalg, "solve_ex"):  # this does not wait to see whether it worked
            return p - hp.T @ xp.linalg.solve_ex(hp @ h.T + q, hp).result
        return p - hp.T @ xp.linalg.solve(hp @ h.T + q, hp)

    steps = [
        step("gemm", "p", a="$f", b="$x"),
        step("gemm", "p", a="$p", b="$f", transpose_b=True),
        step("add", "p", a="$p", b="$q"),
        step("gemm", "hp", a="$h", b="$p"),
        step("gemm", "s", a="$hp", b="$h", transpose_b=True),
        step("add", "s", a="$s", b="$q"),
        step("solve", "k", a="$s", b="$hp"),
        step("gemm", "k", a="$hp", b="$k", transpose_a=True),
        step("subtract", "x", a="$p", b="$k"),
    ]
    f, h = rng.standard_normal((2, 6, 6)) / 4
    data = {"x": np.eye(6), "f": f, "h": h, "q": np.eye(6) / 10}
    return Job("Kalman covariance update, float64 6×6", 0.25, 1400, data, steps, one_pass)


def regression(run: Run, rng: np.random.Generator) -> Job:
    rows = run.scaled(20_000)

    def one_pass(xp: Any, x: Any, a: Any, y: Any) -> Any:
        z = a @ x
        chance = xp.sigmoid(z) if hasattr(xp, "sigmoid") else 1 / (1 + xp.exp(-z))
        return x - (chance - y) @ a * (1 / rows)

    steps = [
        step("gemm", "z", a="$a", b="$x"),
        step("sigmoid", "z", x="$z"),
        step("subtract", "z", a="$z", b="$y"),
        step("gemm", "g", a="$z", b="$a"),
        step("multiply", "g", a="$g", b=1 / rows),
        step("subtract", "x", a="$x", b="$g"),
    ]
    a = rng.standard_normal((rows, 100), np.float32)
    y = (a[:, 0] + rng.standard_normal(rows) > 0).astype(np.float32)
    data = {"x": np.zeros(100, np.float32), "a": a, "y": y}
    return Job(f"logistic regression, float32 {rows:,}×100", 0.5, 1500, data, steps, one_pass, 1e-3)


def k_means(run: Run, rng: np.random.Generator) -> Job:
    rows, count = run.scaled(1_000_000), 256

    def one_pass(xp: Any, x: Any, a: Any) -> Any:
        sums, sizes = xp.zeros_like(x), (x * x).sum(1)
        if hasattr(xp, "addmm"):
            labels = xp.addmm(sizes, a, x.T, alpha=-2).argmin(1)
            sums.index_add_(0, labels, a)
            if xp.cuda.is_current_stream_capturing() or xp.cuda.get_sync_debug_mode():
                # bincount is quicker, but waits
                return (
                    sums
                    / xp.zeros_like(sizes).index_add_(0, labels, xp.ones_like(a[:, 0]))[:, None]
                )
        else:
            labels = (sizes - 2 * (a @ x.T)).argmin(1)
            xp.add.at(sums, labels, a)
        sums /= xp.bincount(labels, minlength=count)[:, None]
        return sums

    steps = [
        step("square", "sizes", x="$x"),
        step("sum", "sizes", x="$sizes", axis=1),
        step("gemm", "d", a="$a", b="$x", transpose_b=True, alpha=-2),
        step("add", "d", a="$d", b="$sizes"),
        step("argmin", "labels", x="$d", axis=1),
        step("full", "sums", shape=[count, 64], dtype="float32"),
        step("scatter", "sums", x="$sums", indices="$labels", values="$a", mode="add"),
        step("full", "n", shape=[count, 1], dtype="float32"),
        step("scatter", "n", x="$n", indices="$labels", values=1, mode="add"),
        step("divide", "x", a="$sums", b="$n"),
    ]
    centres = 3 * rng.standard_normal((count, 64), np.float32)
    a = centres[np.arange(rows) % count] + rng.standard_normal((rows, 64), np.float32)
    data = {"x": a[:count], "a": a[rng.permutation(rows)]}
    return Job(f"k-means, float32 {rows:,}×64 into {count}", 0.8, 10, data, steps, one_pass, 1e-3)


def looped(job: Job, xp: Any, data: dict[str, Any], passes: int) -> Any:
    x = data["x"]
    for _ in range(passes):
        x = job.one_pass(xp, **data | {"x": x})
    return x


def captured(job: Job, torch: Any, data: dict[str, Any]) -> Callable[[], Any]:
    """The loop as a graph that is captured by hand. Raises RuntimeError if a step waits."""
    graph, x = torch.cuda.CUDAGraph(), data["x"].clone()
    with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        job.one_pass(torch, **data)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    with torch.cuda.graph(graph):
        x.copy_(looped(job, torch, data | {"x": x}, CAPTURED_PASSES))
    return lambda: [graph.replay() for _ in range(job.passes // CAPTURED_PASSES)]


def measure_job(run: Run, job: Job) -> None:
    passes = job.passes if run.gpu else min(job.passes, 50)
    for name, array in job.data.items():
        run.server.put(name, array)
    loop = {"op": "repeat", "count": passes, "carry": ["x"], "steps": job.steps, "as": "loop"}
    parts = {"inputs": {name: ref(name) for name in job.data}, "steps": [loop]}
    body = to_json(parts | {"outputs": {"x": "$loop.x"}, "store": {"x": "result"}})
    with Client(run.server.port) as client:
        first = client.post("/v1/program", body)
        run.wait_for_kernels()
        times = run.repeat(lambda: client.post("/v1/program", body), 5)
    seconds = run.table.times(f"{job.name}, {passes:,} passes", times)
    run.table.times("  its first run", [first])

    data = {name: run.peer.place(array, array.dtype.name) for name, array in job.data.items()}
    peers = {run.peer.name: partial(looped, job, run.peer.library, data, passes)}
    if run.gpu:
        import cupy

        copies = {name: cupy.asarray(array) for name, array in job.data.items()}
        peers["CuPy"] = partial(looped, job, cupy, copies, passes)
    wanted = peers[run.peer.name]()
    error = abs(run.fetch("result") - wanted).max() / abs(wanted).max()
    checks.require(bool(error <= job.tolerance), job.name)

    def timed(name: str, work: Callable[[], Any]) -> float:
        work()
        each = [run.peer.wall_time(work) for _ in range(min(run.repeats, 3))]
        run.table.times(f"  {name}", each)
        return statistics.median(each)

    best = min(timed(f"{name}, in process", work) for name, work in peers.items())
    run.table.judge("linalgd's time over the faster", seconds / best, "<=", job.target)
    if run.gpu:
        try:
            timed("PyTorch's graph, captured by hand", captured(job, run.peer.library, data))
        except RuntimeError:
            run.table.note("  PyTorch's graph, captured by hand", "none, because a step waits")


def measure(run: Run) -> None:
    for make in stencil, kalman, regression, k_means:
        measure_job(run, make(run, np.random.default_rng(6)))
