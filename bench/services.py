"""The other servers that are timed: the wire floor and the Python service. Each gives its port."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tests.service import BUILD, ROOT


def start(stack: ExitStack, *command: object) -> subprocess.Popen[bytes]:
    """Such a server prints its port when it is ready, and stops when its input closes."""
    arguments = [str(part) for part in command]
    return stack.enter_context(
        subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=ROOT)
    )


def port_of(process: subprocess.Popen[bytes]) -> int:
    if not process.stdout or not (line := process.stdout.readline()):
        raise RuntimeError(f"{process.args!r} did not start")
    return int(line)


@contextmanager
def wire_floor(tensor_bytes: int) -> Iterator[int]:
    with ExitStack() as stack:
        yield port_of(start(stack, BUILD / "wire_floor", tensor_bytes * 4 // 3 + 8192))


@contextmanager
def python_service(gpu: bool, processes: int = 1, port: int = 0) -> Iterator[int]:
    """Given the port of one that runs, the new processes share its connections."""
    command = [sys.executable, "-m", "bench.python_service", "cupy" if gpu else "numpy", port]
    with ExitStack() as stack:
        started = [start(stack, *command) for _ in range(processes)]
        (shared,) = {port_of(process) for process in started}
        yield shared
