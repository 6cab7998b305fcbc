"""What the examples share: a few calls on the standard library, and their command line."""

import argparse
import base64
import io
import json
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def to_tensor(x: Array) -> dict[str, Any]:
    return {"dtype": x.dtype.name, "shape": x.shape, "data": base64.b64encode(x.tobytes()).decode()}


def to_array(item: dict[str, Any]) -> Any:
    if "data" not in item:
        return item
    return np.frombuffer(base64.b64decode(item["data"]), item["dtype"]).reshape(item["shape"])


class Service:
    def __init__(self, url: str) -> None:
        self.url = url
        self.stored: list[str] = []

    def send(self, method: str, path: str, body: bytes | memoryview | None = None) -> Any:
        request = urllib.request.Request(f"{self.url}/v1/{path}", body, method=method)
        try:
            with urllib.request.urlopen(request) as reply:
                return json.loads(reply.read() or "null", object_hook=to_array)
        except urllib.error.HTTPError as error:
            raise SystemExit(error.read().decode()) from None

    def put(self, name: str, tensor: Array | dict[str, Any]) -> dict[str, str]:
        """Stores an array as .npy, or a sparse matrix as JSON, and gives its reference."""
        body = io.BytesIO()
        if isinstance(tensor, dict):
            body.write(json.dumps(tensor, default=to_tensor).encode())
        else:
            np.save(body, tensor)
        self.send("PUT", f"tensors/{name}", body.getbuffer())
        self.stored.append(name)
        return {"ref": name}

    def call(self, op: str, **fields: Any) -> Any:
        """Runs an operation or a program, with arrays going both ways as base64."""
        body = json.dumps(fields | {"encoding": "base64"}, default=to_tensor).encode()
        started = time.perf_counter()
        reply = self.send("POST", op, body)
        print(f"{op}: {1e3 * (time.perf_counter() - started):.1f} ms on {reply['meta']['backend']}")
        return reply


@contextmanager
def example(about: str | None, size: int) -> Iterator[tuple[Service, int]]:
    """Gives the service and the problem's size, and afterwards deletes what was stored."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("--url", default="http://127.0.0.1:8080")
    parser.add_argument("--size", type=int, default=size, help="default: %(default)s")
    arguments = parser.parse_args()
    service = Service(arguments.url)
    try:
        yield service, arguments.size
    finally:
        for name in service.stored:
            service.send("DELETE", f"tensors/{name}")


def check(what: str, got: Array, wanted: Array, tolerance: float) -> None:
    error = np.abs(got - wanted).max() / np.abs(wanted).max()
    print(f"{what}: relative difference {error:.1e}")
    if not error <= tolerance:
        raise SystemExit(f"that is more than {tolerance}")
