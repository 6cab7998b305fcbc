"""The same NumPy script with and without the preload library, with its default settings."""

import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from bench import checks
from bench.run import Run
from tests.service import BUILD, ROOT, Array, without_proxy

GAINS = {"matmul": None, "solve": 4, "eigh": 10, "svd": 10}  # the targets at the largest size
ROUTINES = {"matmul": "dgemm", "solve": "dgesv", "eigh": "dsyevd", "svd": "dgesdd"}
MOST_TURNS, TURN_SECONDS, ROW_SECONDS = 21, 0.015, 3


def prepare(work: str, n: int) -> tuple[Callable[[], Any], Callable[[Any], bool]]:
    """Gives the call, and a quick check of its result on a random vector."""
    rng = np.random.default_rng(n)
    a, b, x = rng.standard_normal((n, n)), rng.standard_normal((n, n)), rng.standard_normal(n)

    def near(got: Array, wanted: Array) -> bool:
        return bool(abs(got - wanted).max() <= 60 * n * checks.EPS64 * abs(wanted).max())

    if work == "matmul":
        return partial(np.matmul, a, b), lambda c: near(c @ x, a @ (b @ x))
    if work == "solve":
        return partial(np.linalg.solve, a, a @ x), lambda y: near(a @ y, a @ x)
    if work == "eigh":
        a = a + a.T
        return partial(np.linalg.eigh, a), lambda r: near(r[1] @ (r[0] * (x @ r[1])), a @ x)
    return partial(np.linalg.svd, a), lambda r: near(r[0] @ (r[1] * (r[2] @ x)), a @ x)


def script() -> None:
    """For each line "WORK SIDE", prints the median time of the calls of one turn."""
    last, padding = None, []
    for line in sys.stdin:
        work, side = line.split()
        # A small call's time depends on its arrays' alignment, so each turn moves them.
        if line != last or int(side) <= 256:
            padding.append(bytearray(random.randrange(1024, 4096)))
            call, is_right = prepare(work, int(side))
        batch, end = max(1, 2000 // int(side) ** 2), time.perf_counter() + TURN_SECONDS
        times: list[float] = []
        while not times or time.perf_counter() < end:
            start = time.perf_counter()
            for _ in range(batch):
                result = call()
            times.append((time.perf_counter() - start) / batch)
        checks.require(is_right(result), line)
        print(statistics.median(times), flush=True)
        last = line


def start(errors: IO[str] | None = None, **variables: str) -> subprocess.Popen[str]:
    """OpenBLAS's idle threads would otherwise spin while the other process is timed."""
    return subprocess.Popen(
        [sys.executable, "-m", "bench.preload"],
        env=without_proxy(OPENBLAS_THREAD_TIMEOUT="20", **variables),
        cwd=ROOT,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=errors,
        text=True,
    )


def ask(process: subprocess.Popen[str], work: str, side: int) -> float:
    assert process.stdin
    assert process.stdout
    print(work, side, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def take_turns(run: Run, *calls: Callable[[], float]) -> list[list[float]]:
    """Gives each one's times. One that has had some seconds since its first gets no more turns."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(min(MOST_TURNS, run.repeats)):
        for call, own in zip(calls, times, strict=True):
            if sum(own[1:]) < ROW_SECONDS:
                own.append(call())
    return times


def sent_seconds(trace: IO[str], routine: str) -> list[float]:
    """Reads the new lines, and passes on those that are not about a call that was sent."""
    seconds = []
    for line in trace:
        found = re.match(r"linalgd: (\w+) .* took (\S+) ms on the server$", line)
        if not found:
            sys.stderr.write(line)
        elif found[1] == routine:
            seconds.append(float(found[2]) / 1e3)
    return seconds


def report(
    run: Run, what: str, gain: int | None, theirs: list[float], own: list[float], sent: list[float]
) -> None:
    table = run.table
    before, after = table.times(f"numpy {what}", theirs), table.times("  with the library", own)
    inside = table.times(f"  in the routine, for the {len(sent)} calls sent", sent) if sent else 0
    if not gain:
        # A host's speed drifts by more than 5%, so each turn is compared with the one beside it.
        ratios = [ours / plain for plain, ours in zip(theirs, own, strict=False)]
        table.judge("time over NumPy's own", statistics.median(ratios), "<=", 1.05)
        return
    table.judge("times faster", before / after, ">=", gain)
    if 0 < inside < after:
        copying = after - inside
        table.values("  the most that NumPy's copying allows", [before / copying], "x")
        table.values("  the routine alone", [(before - copying) / inside], "x")


def measure(run: Run) -> None:
    library = str((BUILD / "liblinalgd-preload.so").resolve())
    preloaded = {"LD_PRELOAD": library, "LINALGD_URL": run.server.url, "LINALGD_TRACE": "1"}
    with (
        tempfile.NamedTemporaryFile("w") as errors,
        Path(errors.name).open() as trace,
        start() as plain,
        start(errors, **preloaded) as ours,
    ):
        for work, gain in GAINS.items():
            largest = run.size * (2 if work == "solve" else 1)
            for side in (2**i for i in range(3, largest.bit_length())):
                try:
                    theirs, own = take_turns(
                        run, partial(ask, plain, work, side), partial(ask, ours, work, side)
                    )
                finally:
                    sent = sent_seconds(trace, ROUTINES[work])
                report(
                    run, f"{work}, {side}²", gain if side == largest else None, theirs, own, sent
                )


if __name__ == "__main__":
    script()
