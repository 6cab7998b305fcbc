"""The client, and its handles of stored tensors."""

from __future__ import annotations

import json
import ssl
import threading
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NoReturn
from urllib.parse import quote, urlencode

from .effects import effects_of
from .errors import warn
from .operations import Operations
from .program import Program, Value, recording
from .remote import Remote
from .transport import Progress, Request, Transport
from .wire import FRAME, Array, as_tensor, from_frame, to_frame


def _tensor_path(name: str, **query: Any) -> str:
    given = {key: str(value).lower() for key, value in query.items() if value is not None}
    return f"/v1/tensors/{quote(name, safe='')}?{urlencode(given)}"


@dataclass(eq=False)
class Handle(Remote):
    """A stored tensor's name, with its type and shape as they were last seen through this."""

    client: Client = field(repr=False)
    name: str
    dtype: str
    shape: tuple[int, ...]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def numpy(self) -> Any:
        """Downloads it."""
        return self.client.get(self.name)

    def _refuse_in_place(self, other: Any) -> NoReturn:
        raise TypeError("that would not change the stored tensor; use an operation with store=")

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = __imatmul__ = _refuse_in_place

    def _patch(self, tile: Any, **query: Any) -> None:
        path = _tensor_path(self.name, **query)
        self.shape = tuple(
            self.client.request("PATCH", path, self.client.tensor_json(tile))["shape"]
        )

    def write(self, tile: Any, at: tuple[int, ...] | None = None) -> None:
        """Overwrites the elements from that corner on."""
        self._patch(tile, at=",".join(map(str, at)) if at else None)

    def append(self, rows: Any) -> None:
        self._patch(rows, append=True)

    def delete(self) -> None:
        self.client.delete(self.name)


class Client(Operations[Array]):
    """A server's operations, as methods. Threads may share one.

    `retries` is how often a 503 is tried again, where that cannot make a change twice. `timeout` is
    the seconds that the network may be silent. `progress` is a function, or True for a line on
    standard error during long transfers.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8080",
        api_key: str | None = None,
        namespace: str | None = None,
        *,
        retries: int = 5,
        timeout: float | None = None,
        progress: Progress | bool = False,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self._transport = Transport(url, tls, timeout, retries, progress)
        self._headers = {"Accept": FRAME, "Content-Type": FRAME}
        if api_key:
            self._headers["Authorization"] = f"Bearer {api_key.strip()}"
        self.url, self.namespace = url.rstrip("/"), namespace
        self.instance: str | None = None  # of the server that last answered about stored things
        self._thread = threading.local()
        options = {"retries": retries, "timeout": timeout, "progress": progress, "tls": tls}
        self._again = partial(Client, url, api_key, namespace, **options)  # type: ignore[arg-type]

    def __reduce__(self) -> tuple[Any, ...]:
        return self._again, ()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the idle connections."""
        self._transport.close()

    @property
    def meta(self) -> dict[str, Any]:
        """That of the last operation in this thread."""
        return getattr(self._thread, "meta", {})

    def request(self, method: str, path: str, body: Any = None) -> Any:
        """Any JSON route. Arrays may stand anywhere in the body, and come back as arrays."""
        if method != "GET" and self._program():
            raise RuntimeError("a program only records operations; do this outside its block")
        effects = effects_of(method, path, body)
        headers = dict(self._headers)
        # A load balancer spreads the requests that have no namespace.
        if self.namespace or effects.uses_stored:
            headers["Linalgd-Namespace"] = self.namespace or "default"
        pieces = [] if body is None else to_frame(body, self.tensor_json)
        request = Request(method, path, headers, pieces, effects.changes)
        reply, content = self._transport.send(request)
        if "Linalgd-Instance" not in reply:
            raise ConnectionError(f"what answers at {self.url} is not linalgd")
        if effects.uses_stored:
            self.instance = reply["Linalgd-Instance"]
        if reply["Content-Type"] == FRAME:
            return from_frame(content)
        return json.loads(content.tobytes() or b"null")

    def call(self, op: str, /, **fields: Any) -> dict[str, Any]:
        """Any operation by its name, with fields as the server takes them. Gives every output."""
        outputs = self.request("POST", f"/v1/{op}", fields)
        self._thread.meta = outputs.pop("meta")
        for warning in self.meta["warnings"]:
            warn(warning)
        return {k: self._handle(v) if isinstance(v, dict) else v for k, v in outputs.items()}

    def program(self, **common: Any) -> Program:
        """In its with block, this client's operations and the operators of its handles are
        recorded, and at the end they are sent as one request."""
        return Program(self, common)

    def put(
        self, name: str, x: Any, *, ttl_s: float | None = None, persist: bool | None = None
    ) -> Handle:
        """Stores a tensor, or with a handle copies one shallowly."""
        path = _tensor_path(name, ttl_s=ttl_s, persist=persist)
        return self._handle(self.request("PUT", path, self.tensor_json(x)))

    def get(self, name: str) -> Any:
        return self.request("GET", _tensor_path(name))

    def delete(self, name: str) -> None:
        self.request("DELETE", _tensor_path(name))

    def tensors(self) -> dict[str, Handle]:
        """A handle for each stored tensor of the namespace."""
        pages = [self.request("GET", "/v1/tensors")]
        while "next" in pages[-1]:
            pages.append(self.request("GET", f"/v1/tensors?after={pages[-1]['next']}"))
        return {each["ref"]: self._handle(each) for page in pages for each in page["tensors"]}

    def tensor_json(self, x: Any) -> Any:
        """Any input as `request` takes it."""
        if isinstance(x, Value):
            return self.tensor_json(x.numpy() if x.key in x.program.results() else x.handle)
        if not isinstance(x, Handle):
            return as_tensor(x)
        if x.client._scope() != self._scope():
            raise ValueError(f"{x} is of another server, key or namespace than this client")
        return {"ref": x.name}

    def _scope(self) -> tuple[str, str, str | None]:
        return self.url, self.namespace or "default", self._headers.get("Authorization")

    def _handle(self, reference: dict[str, Any]) -> Handle:
        return Handle(self, reference["ref"], reference["dtype"], tuple(reference["shape"]))

    def _program(self) -> Program | None:
        program = recording.get()
        return (
            program
            if program and program.is_open and program.client._scope() == self._scope()
            else None
        )

    def _apply(
        self, op: str, inputs: dict[str, Any], parameters: dict[str, Any], outputs: tuple[str, ...]
    ) -> list[Any]:
        if program := self._program():
            return program._apply(op, inputs, parameters, outputs)
        results = self.call(op, **{k: self.tensor_json(x) for k, x in inputs.items()}, **parameters)
        return [results.get(name) for name in outputs]
