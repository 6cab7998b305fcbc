"""Loading a CSV file, beside pandas, and a JSON list of many short rows."""

import http.client
import io
import tempfile
import time
from pathlib import Path

import numpy as np

from bench import checks
from bench.report import figure
from bench.run import Run
from tests.service import Array, Server

COLUMNS, BLOCK_ROWS = 20, 5000
STYLES = {"17 digits": "%.17g", "4 decimals": "%.4f"}


def write_table(path: Path, size: int, style: str) -> Array:
    """Repeats a block of rows. Gives the block."""
    text = io.BytesIO()
    np.savetxt(text, np.random.default_rng(8).normal(0, 100, (BLOCK_ROWS, COLUMNS)), style, ",")
    block, count = text.getvalue(), max(1, round(size / text.tell()))
    with path.open("wb") as file:
        file.write(",".join(f"x{i}" for i in range(COLUMNS)).encode() + b"\n")
        file.writelines([block] * count)
    return np.loadtxt(io.BytesIO(block), delimiter=",")


def put(server: Server, path: Path) -> float:
    server.send("DELETE", "table")
    start = time.perf_counter()
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    connection.putrequest("PUT", "/v1/tensors/table")
    connection.putheader("Content-Length", str(path.stat().st_size))
    connection.endheaders()
    with path.open("rb") as file:
        connection.sock.sendfile(file)
    checks.require(connection.getresponse().status == 201, "storing the file")
    connection.close()
    return time.perf_counter() - start


def read_with_pandas(path: Path) -> float:
    import pandas

    start = time.perf_counter()
    pandas.read_csv(path)
    return time.perf_counter() - start


def load(run: Run, what: str, path: Path, last_rows: Array) -> tuple[float, float]:
    """Gives the time that a PUT takes, and the MiB that the first adds to a new server."""
    with Server("--backend", "cuda" if run.gpu else "cpu", "--log", "none") as server:
        Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")
        before = server.memory("VmHWM")
        put(server, path)
        growth = (server.memory("VmHWM") - before) / 2**20
        times = [put(server, path) for _ in range(min(run.repeats, 3))]
        got = server.fetch(f"table?slice=-{len(last_rows)}:")
        checks.require(np.array_equal(got, last_rows), what)
    seconds = run.table.times(f"{figure(path.stat().st_size / 1e6)} MB of {what}", times)
    return seconds, run.table.values("  growth of resident memory", [growth], "MiB")


def measure(run: Run) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table"
        for name, style in STYLES.items():
            figures = []
            for size in run.scaled(10**8), run.scaled(10**9):
                block = write_table(path, size, style)
                figures.append(load(run, f"CSV with {name}", path, block))
            theirs = run.table.times("  pandas.read_csv", [read_with_pandas(path)])
            run.table.judge("time over pandas's", figures[1][0] / theirs, "<=", 1)
            for i, what in enumerate(["time", "memory"]):
                ratio = figures[1][i] / max(figures[0][i], 1e-3)
                run.table.judge(f"the larger's {what} over the smaller's", ratio, "<=", 10)
        rows = run.scaled(3_900_000)
        path.write_bytes(b"[" + b"[1]," * (rows - 1) + b"[1]]")
        load(run, f"JSON, as {rows:,} rows of one number", path, np.ones((9, 1)))
