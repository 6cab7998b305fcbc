"""The Python client, from array to array: beside the raw request, PyTorch and local NumPy."""

import time
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import linalgd
import numpy as np

from bench import checks
from bench.client import Client
from bench.run import Run
from bench.wire import Product
from tests.service import FRAME


def seconds(work: Callable[..., Any], *arguments: Any) -> float:
    return timeit.timeit(partial(work, *arguments), number=1)


def beside_raw(run: Run, c: linalgd.Client) -> None:
    a, b = np.random.default_rng(1).standard_normal((2, run.size, run.size), np.float32)
    product = Product(a, b, FRAME)
    checks.sent_product(c.gemm(a, b), a, b)
    with Client(run.server.port, a.nbytes) as raw:
        ours, raws = zip(
            *run.repeat(lambda: (seconds(c.gemm, a, b), product.send(raw))), strict=True
        )
    median = run.table.times(f"float32 gemm {run.size}², by one connection", ours)
    raw_median = run.table.times("  the raw framed request", raws)
    run.table.judge("the client's time over that", median / raw_median, "<=", 1.3)


def beside_pytorch(run: Run, c: linalgd.Client, side: int, target: float) -> None:
    import torch

    a, b = np.random.default_rng(side).standard_normal((2, side, side), np.float32)
    calls = max(1, 2**18 // side**2)

    def local() -> Any:
        return (torch.from_numpy(a).cuda() @ torch.from_numpy(b).cuda()).cpu().numpy()

    def median(work: Callable[[], Any]) -> float:
        return float(np.median([seconds(work) for _ in range(calls)]))

    checks.sent_product(c.gemm(a, b), a, b)
    ours, theirs = run.in_turns(lambda: median(lambda: c.gemm(a, b)), lambda: median(local))
    ratio = run.table.times(f"float32 gemm {side}², from array to array", ours)
    ratio /= run.table.times(f"  {run.peer.name}, in process from host to host", theirs)
    run.table.judge("the client's time over that", ratio, "<=", target)


def beside_numpy(run: Run, c: linalgd.Client, side: int) -> None:
    rng = np.random.default_rng(side)
    a, v = rng.standard_normal((side, side)), rng.standard_normal(side)
    a += a.T
    single, stored = a.astype(np.float32), c.put("a", a)
    rows: list[tuple[str, Callable[[], Any], Callable[[], Any]]] = [
        ("float32 add", lambda: c.add(single, single), lambda: single + single),
        ("float32 gemm", lambda: c.gemm(single, single), lambda: single @ single),
        ("float64 solve", lambda: c.solve(a, v), lambda: np.linalg.solve(a, v)),
        ("float64 solve, stored", lambda: c.solve(stored, v), lambda: np.linalg.solve(a, v)),
        ("float64 eigh", lambda: c.eigh(a)[0], lambda: np.linalg.eigh(a)[0]),
    ]
    for what, remote, local in rows:
        wanted = local()
        if not np.abs(remote() - wanted).max() <= 1e-4 * np.abs(wanted).max():
            raise RuntimeError(f"{what} differs from NumPy's")
        time.sleep(0.2)  # for NumPy's threads to stop spinning
        run.table.times(f"{what} {side}²", run.repeat(partial(seconds, remote), 5))
        run.table.times("  NumPy, in process", run.repeat(partial(seconds, local), 3))


def measure(run: Run) -> None:
    with linalgd.Client(run.server.url, connections=1) as c:
        beside_raw(run, c)
    with linalgd.Client(run.server.url) as c:
        if run.gpu:
            beside_pytorch(run, c, run.size, 0.7)
            beside_pytorch(run, c, 32, 3)
        for side in [run.size // 64, run.size // 16, run.size // 4, run.size]:
            beside_numpy(run, c, side)
