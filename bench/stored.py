"""Operations on stored tensors, timed at the client, beside the same work in process."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bench.client import Client
from bench.report import Table
from bench.wire import check_product
from tests.service import FRAME, Array, Server, decode, to_frame, to_json


@dataclass
class Peer:
    """A library that does the work in this process."""

    name: str
    place: Callable[[Array], Any]
    solve: Callable[[Any, Any], Any]
    wait: Callable[[], None]

    def time(self, work: Callable[[], Any]) -> float:
        self.wait()
        start = time.perf_counter()
        work()
        self.wait()
        return time.perf_counter() - start


def peer_for(backend: str) -> Peer:
    if backend == "cpu":
        return Peer("NumPy", np.asarray, np.linalg.solve, lambda: None)

    import torch  # only a GPU host needs it

    torch.set_float32_matmul_precision("highest")
    return Peer(
        f"PyTorch {torch.__version__}",
        lambda x: torch.from_numpy(x).cuda(),
        torch.linalg.solve,
        torch.cuda.synchronize,
    )


def put(server: Server, name: str, x: Array) -> dict[str, str]:
    server.request(
        "PUT",
        f"/v1/tensors/{name}",
        to_frame(x),
        {"Content-Type": FRAME, "Accept": "application/json"},
    ).success()
    return {"ref": name}


def measure_gemm(server: Server, table: Table, peer: Peer, size: int, repeats: int) -> None:
    a, b = np.random.default_rng(2).standard_normal((2, size, size), np.float32)
    body = to_json({"a": put(server, "a", a), "b": put(server, "b", b), "store": "c"})
    left, right = peer.place(a), peer.place(b)
    with Client(server.port, 4096) as client:
        pairs = [
            (client.post("/v1/gemm", body), peer.time(lambda: left @ right))
            for _ in range(2 + repeats)
        ]
    check_product(server.fetch("c?slice=::61"), a[::61], b)

    ours, theirs = zip(*pairs[2:], strict=True)
    ours_median = table.times(f"float32 gemm {size}², stored into stored, at the client", ours)
    their_median = table.times(f"  {peer.name}, in process", theirs)
    table.ratio("linalgd's speed over that", their_median / ours_median, ">=", 0.95)


def check_solution(x: Array, a: Array, b: Array) -> None:
    """LAPACK's scaled residual, with the tests' limit."""
    scale = np.linalg.norm(a, 1) * abs(x).sum() * np.finfo(a.dtype).eps / 2
    if not abs(b - a @ x).sum() < 30 * scale:
        raise RuntimeError("the solution is wrong")


def measure_solve(server: Server, table: Table, peer: Peer, size: int, repeats: int) -> None:
    rng = np.random.default_rng(3)
    a = rng.standard_normal((size, size)) + 3 * np.sqrt(size) * np.eye(size)
    rng.shuffle(a)
    stored, placed = put(server, "a", a), peer.place(a)
    ours, theirs, answers = [], [], []
    with Client(server.port, 16 * size + 4096) as client:
        for b in rng.standard_normal((2 + repeats, size)):
            ours.append(client.post("/v1/solve", to_json({"a": stored, "b": b})))
            answers.append((json.loads(bytes(client.reply)), b))
            theirs.append(peer.time(partial(peer.solve, placed, peer.place(b))))
    for reply, b in answers:
        check_solution(decode(reply["result"]), a, b)

    ours_median = table.times(
        f"float64 solve {size}², stored a, a new vector b each time", ours[2:]
    )
    table.times("  the first, which factors a and estimates its condition", ours[:1])
    their_median = table.times(f"  {peer.name}, in process", theirs[2:])
    table.ratio("linalgd's speed over that", their_median / ours_median, ">=", 10)


def measure(server: Server, table: Table, size: int, repeats: int) -> None:
    peer = peer_for(server.get("/v1/devices")["backend"])
    measure_gemm(server, table, peer, size, repeats)
    measure_solve(server, table, peer, size, repeats)
