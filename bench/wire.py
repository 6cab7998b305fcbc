"""A float32 gemm of matrices that are sent, end to end on loopback, beside the wire floor."""

import statistics
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import numpy as np

from bench import checks
from bench.client import JSON, Client
from bench.run import Run
from bench.services import python_service, wire_floor
from tests.service import FRAME, Array, decode, to_frame, to_json

CLIENTS, REQUESTS_EACH = 4, 3


@dataclass
class Product:
    """A request, and once it has been made, the checked part of its reply."""

    a: Array
    b: Array
    media_type: str = JSON
    answer: bytes = b""

    def __post_init__(self) -> None:
        self.body = (to_json if self.media_type == JSON else to_frame)({"a": self.a, "b": self.b})

    def send(self, client: Client) -> float:
        return client.post("/v1/gemm", self.body, self.media_type)

    def check(self, client: Client) -> None:
        """The first reply against float64, and the others against the first."""
        if self.answer:
            return checks.same_bytes(client.split()[0], self.answer)
        result = client.parsed()["result"]
        checks.sent_product(decode(result) if self.media_type == JSON else result, self.a, self.b)
        self.answer = bytes(client.split()[0])
        return None


def beside_floor(run: Run, product: Product, form: str, target: float) -> float:
    table, size = run.table, product.a.nbytes

    with wire_floor(size) as port, Client(port, size) as floor, Client(run.server.port, size) as us:

        def in_turns() -> tuple[float, float, dict[str, float]]:
            """So that a noisy host slows both alike."""
            seconds = product.send(us)
            product.check(us)
            return (
                seconds,
                floor.post(f"/{len(us.reply)}", product.body),
                us.split()[1]["timing_ms"],
            )

        ours, floors, timings = zip(*run.repeat(in_turns), strict=True)

    median = table.times(f"float32 gemm {len(product.a)}², {form}, end to end", ours)
    phases = (f"{name} {statistics.median(t[name] for t in timings):.2f}" for name in timings[0])
    table.note("  of which, in ms", ", ".join(phases))
    floor_median = table.times("  the wire floor for bodies of those sizes", floors)
    table.judge("linalgd's time over the floor's", median / floor_median, "<=", target)
    return median


def first_request(run: Run, product: Product) -> None:
    with Client(run.server.port, product.a.nbytes) as client:
        resident = run.server.memory("VmRSS")
        run.table.times("The first large request, which pins its buffers", [product.send(client)])
        growth = (run.server.memory("VmHWM") - resident) / (3 * product.a.nbytes)
        product.check(client)
    run.table.judge("its growth of resident memory over inputs + output", growth, "<=", 1.25)


def beside_peers(run: Run, a: Array, b: Array, ours: float) -> None:
    product = Product(a, b)
    with python_service(run.gpu) as port, Client(port, a.nbytes) as client:

        def timed() -> float:
            seconds = product.send(client)
            product.check(client)
            return seconds

        theirs = run.table.times("  the Python service", run.repeat(timed, 5))
    run.table.judge("linalgd's speed over that", theirs / ours, ">=", 6)
    local = run.repeat(partial(timeit.timeit, lambda: a @ b, number=1), 5)
    theirs = run.table.times("  NumPy on the host's cores, in process", local)
    run.table.judge("linalgd's speed over that", theirs / ours, ">", 1)


def at_once(run: Run, product: Product) -> None:
    """A client takes a new connection for each request of a round, so that all replies are kept."""
    with ExitStack() as stack, ThreadPoolExecutor(CLIENTS) as threads:
        connect = partial(Client, run.server.port, product.a.nbytes)
        clients = [
            [stack.enter_context(connect()) for _ in range(REQUESTS_EACH)] for _ in range(CLIENTS)
        ]

        def throughput(count: int) -> float:
            start = time.perf_counter()
            list(threads.map(lambda own: [product.send(each) for each in own], clients[:count]))
            seconds = time.perf_counter() - start
            for own in clients[:count]:
                for each in own:
                    product.check(each)
            return count * REQUESTS_EACH / seconds

        many, one = zip(*run.repeat(lambda: (throughput(CLIENTS), throughput(1)), 5), strict=True)

    together = run.table.values(f"{CLIENTS} clients at once sending the base64 gemm", many, "/s")
    alone = run.table.values("  one client", one, "/s")
    run.table.judge("their throughput over one's", together / alone, ">=", 2.5)


def measure(run: Run) -> None:
    a, b = np.random.default_rng(1).standard_normal((2, run.size, run.size), np.float32)
    product = Product(a, b)
    first_request(run, product)
    beside_peers(run, a, b, beside_floor(run, product, "base64 JSON", 1.3))
    beside_floor(run, Product(a, b, FRAME), "framed", 1.2)
    side = run.size // 4
    beside_floor(run, Product(a[:side, :side], b[:side, :side]), "base64 JSON", 1.5)
    at_once(run, product)
