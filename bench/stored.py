"""Operations on stored tensors, timed at the client, in turns with the same work in process."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from bench import checks
from bench.client import Client
from bench.run import Run, ref
from tests.service import decode, to_json

BEST, VECTOR_LENGTH = 10, 768


def report(run: Run, what: str, pairs: Sequence[tuple[float, float]]) -> float:
    """Gives linalgd's speed over the peer's."""
    ours, theirs = zip(*pairs, strict=True)
    median = run.table.times(what, ours)
    return run.table.times(f"  {run.peer.name}, in process", theirs) / median


def measure_gemm(run: Run, dtype: str, target: float, eps: float, rounding: float = 0) -> None:
    peer, n = run.peer, 2 * run.size
    a, b = run.random("a", dtype, n, n), run.random("b", dtype, n, n)
    body = to_json({"a": ref("a"), "b": ref("b"), "store": "c"})
    with Client(run.server.port) as client:
        pairs = run.repeat(lambda: (client.post("/v1/gemm", body), peer.wall_time(lambda: a @ b)))
    checks.product(peer.wide(run.fetch("c")), peer.wide(a), peer.wide(b), eps, rounding)
    speed = report(run, f"{dtype} gemm {n}², stored into stored", pairs)
    run.table.judge("linalgd's speed over that", speed, ">=", target)


def measure_solves(run: Run) -> None:
    peer, n, rng = run.peer, 2 * run.size, np.random.default_rng(3)
    a = run.random("a", "float64", n, n)

    def in_turns(first_time: bool, check: bool) -> tuple[float, float]:
        if first_time:
            run.server.call("reshape", x=ref("a"), shape=[n, n], store="a")
        b = rng.standard_normal((n, 1))
        placed = peer.place(b, "float64")
        ours = client.post("/v1/solve", to_json({"a": ref("a"), "b": b, "check": check}))
        reply = client.parsed()
        theirs = peer.wall_time(lambda: peer.library.linalg.solve(a, placed))
        checks.solution(peer.place(decode(reply["result"]), "float64"), a, placed)
        checks.require((reply["meta"]["factorization"] == "computed") == first_time, "solve")
        return ours, theirs

    with Client(run.server.port, 8 * n) as client:
        for what, first_time, check, target in [
            ("first time, without check", True, False, 0.9),
            ("first time, with check", True, True, 0.7),
            ("again with a new b", False, True, 10),
        ]:
            pairs = run.repeat(partial(in_turns, first_time, check), 11)
            speed = report(run, f"float64 solve {n}², {what}", pairs)
            run.table.judge("linalgd's speed over that", speed, ">=", target)


def measure_search(run: Run) -> None:
    peer, rows, rng = run.peer, run.scaled(1_000_000), np.random.default_rng(4)
    vectors = run.random("a", "float16", rows, VECTOR_LENGTH)
    answers: list[tuple[Any, Any]] = []

    def in_turns() -> tuple[float, float]:
        query = rng.standard_normal(VECTOR_LENGTH).astype(np.float16)
        placed = peer.place(query, "float16")
        steps = [
            {"op": "gemm", "a": ref("a"), "b": query, "dtype": "float32", "as": "scores"},
            {"op": "topk", "x": "$scores", "k": BEST, "as": "best"},
        ]
        body = to_json({"steps": steps, "outputs": {"rows": "$best.indices"}})
        ours = client.post("/v1/program", body)
        answers.append((placed, decode(client.parsed()["rows"])))
        return ours, peer.wall_time(lambda: peer.top(vectors @ placed, BEST))

    with Client(run.server.port) as client:
        pairs = run.repeat(in_turns)
    wide = peer.wide(vectors)
    for query, found in answers:
        checks.require(peer.top(wide @ peer.wide(query), BEST).tolist() == found.tolist(), "topk")
    speed = report(run, f"top-{BEST} of {rows:,}×{VECTOR_LENGTH} float16, one query", pairs)
    run.table.judge("linalgd's time over that", 1 / speed, "<=", 1.5)


def measure(run: Run) -> None:
    measure_gemm(run, "float64", 0.95, checks.EPS64)
    measure_gemm(run, "float32", 0.95, checks.EPS32)
    measure_gemm(run, "bfloat16", 0.85, checks.EPS32, 2.0**-8)
    measure_solves(run)
    measure_search(run)
