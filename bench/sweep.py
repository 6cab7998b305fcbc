"""Compute time over many shapes of every kind of operation, beside the faster peer."""

import statistics
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bench import checks
from bench.client import Client
from bench.run import Run, ref
from bench.shapes import Input, Row, rows
from tests.service import to_json

MEAN_TARGET, ROW_TARGET, LSTSQ_TARGET = 0.75, 1.5, 3
MOST_RUNS, SLOW_SECONDS = 5, 0.05
# The largest error, over the largest element, by the least precise input's type.
TOLERANCES = {"float16": 2e-2, "float32": 2e-3, "complex64": 2e-3}


def store(run: Run, name: str, given: Input, seed: int) -> Any:
    """Stores an input, and gives the peer's copy of it."""
    fields = {"shape": given.shape, "seed": seed, "distribution": "normal"}
    wide = "complex128" if "complex" in given.dtype else "float64"
    steps: list[dict[str, Any]] = [{"op": "random", "dtype": wide} | fields]
    if given.below:
        steps[0]["distribution"] = "uniform"
        steps.append({"op": "multiply", "a": "$x", "b": given.below})
        steps.append({"op": "floor", "x": "$x"})
    if given.kind == "definite":
        steps.append({"op": "gemm", "a": "$x", "b": "$x", "transpose_b": True, "conjugate_b": True})
    if given.kind == "sorted":
        steps.append({"op": "sort", "x": "$x"})
    elif given.kind:  # well conditioned, so that two answers can be compared
        side = given.shape[-1]
        steps.append({"op": "eye", "shape": given.shape[-2:], "as": "unit"})
        steps.append({"op": "multiply", "a": "$unit", "b": 4 * side**0.5 + 4, "as": "unit"})
        steps.append({"op": "add", "a": "$x", "b": "$unit"})
    steps.append({"op": "astype", "x": "$x", "dtype": given.dtype})
    named = [{"as": "x"} | each for each in steps]
    run.server.call("program", steps=named, outputs={"x": "$x"}, store={"x": name})
    return run.fetch(name)


def viewed(x: Any, given: Input) -> Any:
    x = x.swapaxes(-1, -2) if given.is_transposed else x
    return x[..., ::2] if given.is_stepped else x


def program_of(row: Row) -> bytes:
    """Each input is a view of a stored tensor, so no factors are kept between requests."""
    steps: list[dict[str, Any]] = []
    for name, given in row.inputs.items():
        axes = list(range(len(given.shape)))
        axes = [*axes[:-2], *axes[:-3:-1]] if given.is_transposed else axes
        tile = ",".join([":"] * (len(axes) - 1) + ["::2" if given.is_stepped else ":"])
        steps.append({"op": "transpose", "x": ref(name), "axes": axes, "as": name})
        steps.append({"op": "slice", "x": f"${name}", "slice": tile, "as": name})
    inputs = {} if "tensors" in row.fields else {name: f"${name}" for name in row.inputs}
    steps.append({"op": row.op, "as": "y"} | inputs | row.fields)
    outputs = {f"y{i}": f"$y.{name}" for i, name in enumerate(row.outputs)}
    return to_json({"steps": steps, "outputs": outputs, "store": {y: y for y in outputs}})


def median_time(run: Run, timed: Callable[[], float]) -> float:
    """Slow work runs only once after its warm-up."""
    timed()
    run.wait_for_kernels()
    times = [timed()]
    if times[0] < SLOW_SECONDS:
        times = [timed() for _ in range(min(run.repeats, MOST_RUNS))]
    return statistics.median(times)


def our_time(run: Run, row: Row) -> float:
    def timed() -> float:
        client.post("/v1/program", body)
        return float(client.parsed()["meta"]["timing_ms"]["compute"]) / 1e3

    body = program_of(row)
    with Client(run.server.port) as client:
        return median_time(run, timed)


def peers_of(run: Run, row: Row, inputs: list[Any]) -> dict[str, Callable[[], Any]]:
    """The first of them gives the answer to compare with."""

    def bound(work: Callable[..., Any], xp: Any, arrays: list[Any]) -> Callable[[], Any]:
        return partial(work, xp, *map(viewed, arrays, row.inputs.values()))

    if not run.gpu:
        return {"NumPy": bound(row.work, np, inputs)} if row.work else {}
    import cupy

    peers = {}
    if row.in_torch and (by_torch := row.by_torch or row.work):
        peers["PyTorch"] = bound(by_torch, run.peer.library, inputs)
    if row.work and all(given.dtype != "bfloat16" for given in row.inputs.values()):
        peers["CuPy"] = bound(row.work, cupy, [cupy.asarray(x) for x in inputs])
    return peers


def check(run: Run, row: Row, answer: Any) -> None:
    got = [run.fetch(f"y{i}") for i in range(len(row.outputs))]
    wanted = list(answer) if isinstance(answer, tuple | list) else [answer]
    dtypes = [given.dtype.removeprefix("b") for given in row.inputs.values()]
    tolerance = row.tolerance or max(
        (TOLERANCES.get(dtype, 1e-9) for dtype in dtypes), default=1e-6
    )
    for ours, theirs in zip(row.judged(*got), row.judged(*wanted[: len(got)]), strict=True):
        ours, theirs = run.peer.wide(ours), run.peer.wide(theirs)
        error = abs(ours - theirs).max() if ours.shape == theirs.shape else np.inf
        checks.require(bool(error <= tolerance * abs(theirs).max()), row.name)


def measure_row(run: Run, row: Row) -> float | None:
    """Gives linalgd's time over the faster peer's, or None if there is no peer."""
    inputs = [store(run, name, given, i) for i, (name, given) in enumerate(row.inputs.items())]
    peers = peers_of(run, row, inputs)
    if not peers:
        return None
    ours = our_time(run, row)
    check(run, row, next(iter(peers.values()))())
    best, name = min(
        (median_time(run, partial(run.peer.compute_time, work)), name)
        for name, work in peers.items()
    )
    run.table.note(row.name, f"{ours * 1e3:9.3f} ms  {name} {best * 1e3:.3f}")
    target = LSTSQ_TARGET if row.op == "lstsq" else ROW_TARGET
    run.table.judge("linalgd's time over that", ours / best, "<=", target)
    return ours / best


def measure(run: Run) -> None:
    with warnings.catch_warnings(action="ignore"):  # about the peers' own internals
        ratios = [ratio for row in rows(run) if (ratio := measure_row(run, row))]
    mean = statistics.geometric_mean(ratios)
    run.table.judge(f"the geometric mean of {len(ratios)} rows", mean, "<=", MEAN_TARGET)
