"""Moves large tensors in parts over several connections, by way of the server's blobs."""

import contextlib
import secrets
import threading
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from queue import SimpleQueue
from typing import Any

import numpy as np

from .connection import Progress, Request, Response
from .errors import Error
from .transport import Transport
from .wire import Array, Frame, from_reply

LEAST_BYTES = 16 << 20  # For less, the extra requests would cost what the connections save.
LARGEST_PART = 4 << 20
NAMESPACE = "Linalgd-Namespace"
ASKS_FOR_BLOBS = {"Linalgd-Blob-Bytes": str(LEAST_BYTES)}


class _DeclinedError(Exception):
    """A blob could not be made, filled or read, and the request can safely be sent in one piece."""


def _slice(pieces: list[memoryview], start: int, end: int) -> list[memoryview]:
    found = []
    for piece in pieces:
        if start < len(piece) and end > 0:
            found.append(piece[max(start, 0) : end])
        start, end = start - len(piece), end - len(piece)
    return found


def _in_parallel(move: Callable[[int, int], object], total: int, threads: int) -> Iterator[int]:
    """Calls `move(start, end)` for each part, and yields the bytes done so far."""
    size = min(LARGEST_PART, -(-total // threads))
    starts = deque(range(0, total, size))
    outcomes: SimpleQueue[int | Exception] = SimpleQueue()

    def work() -> None:
        with contextlib.suppress(IndexError):
            while True:
                end = min((start := starts.popleft()) + size, total)
                try:
                    move(start, end)
                    outcomes.put(end - start)
                except Exception as error:
                    outcomes.put(error)

    # An executor would refuse work once the program's main thread has ended.
    for _ in range(threads):
        threading.Thread(target=work, daemon=True).start()
    done = 0
    try:
        while done < total:
            if isinstance(outcome := outcomes.get(), Exception):
                raise outcome
            yield (done := done + outcome)
    finally:
        starts.clear()


class Transfer:
    """One request with its reply. Whatever cannot go in parts goes in one piece."""

    def __init__(self, transport: Transport, request: Request) -> None:
        self.transport, self.request = transport, request
        self.headers, self.received = request.headers, 0

    def run(self, frame: Frame | None) -> tuple[Response, Any]:
        """Returns the reply and its JSON, in which tensors are arrays."""
        if self.transport.connections > 1:
            try:
                return self._run_in_parts(frame)
            except _DeclinedError:
                pass
        return self._read(self.transport.send(self.request))

    def _run_in_parts(self, frame: Frame | None) -> tuple[Response, Any]:
        request = self.request
        # A blob can be lost, so only a reply that can be had again is left in one.
        if not request.changes:
            self.headers = self.headers | ASKS_FOR_BLOBS
        if not frame or frame.raw_bytes < LEAST_BYTES:
            asking = Request(
                request.method,
                request.path,
                self.headers,
                request.pieces,
                request.changes,
                request.progress,
            )
            return self._read(self.transport.send(asking))
        # A namespace keeps the parts on one replica, and a random one still spreads the load.
        self.headers = {NAMESPACE: secrets.token_hex(8)} | self.headers
        created = self._ask("POST", f"?bytes={frame.raw_bytes}")
        blob = from_reply(created.headers, created.body, self._download)["blob"]
        try:
            response = self._upload_and_send(frame, blob)
        finally:
            self._delete(blob)
        return self._read(response)

    def _upload_and_send(self, frame: Frame, blob: str) -> Response:
        head, raw, progress = frame.head_for(blob), frame.raw_bytes, self.request.progress

        def put(start: int, end: int) -> None:
            self._ask("PUT", f"/{blob}?offset={start}", _slice(frame.raw, start, end))

        def continued(direction: str, done: int, total: int) -> None:
            if progress and direction == "receive":
                progress(direction, done, total)
            elif progress and done:
                progress(direction, raw + done, raw + total)

        if progress:
            progress("send", 0, raw + len(head))
        for done in _in_parallel(put, raw, self.transport.connections):
            if progress:
                progress("send", done, raw + len(head))
        request = replace(self.request, headers=self.headers, pieces=[head], progress=continued)
        try:
            return self.transport.send(request, retries=0)
        except Error as error:
            is_refused = error.status == 503 and not (
                request.changes and error.code == "http_error"
            )
            if is_refused or (error.pointer or "").endswith("/blob"):
                raise self._declined(error) from error
            raise

    def _read(self, response: Response) -> tuple[Response, Any]:
        if "linalgd-instance" not in response.headers:
            raise ConnectionError(f"what answers at {self.transport.url.geturl()} is not linalgd")
        self.received = len(response.body)
        return response, from_reply(response.headers, response.body, self._download)

    def _download(self, blob: str, size: int) -> Array:
        body, before = np.empty(size, np.uint8), self.received
        progress: Progress | None = self.request.progress

        def get(start: int, end: int) -> None:
            place = body[start:end]
            found = self._ask("GET", f"/{blob}?offset={start}&length={end - start}", into=place)
            if found.body is not place:
                place[:] = found.body.reshape(place.shape)

        self.received += size
        try:
            for done in _in_parallel(get, size, self.transport.connections):
                if progress:
                    progress("receive", before + done, self.received)
        finally:
            self._delete(blob)
        return body

    def _ask(
        self,
        method: str,
        target: str,
        pieces: list[memoryview] | None = None,
        into: Array | None = None,
    ) -> Response:
        headers = {NAMESPACE: "default"} | self.headers
        request = Request(method, "/v1/blobs" + target, headers, pieces or [], False, into=into)
        try:
            return self.transport.send(request, retries=0)
        except (Error, ConnectionError) as error:
            raise self._declined(error) from error

    def _delete(self, blob: str) -> None:
        request = Request(
            "DELETE", f"/v1/blobs/{blob}", {NAMESPACE: "default"} | self.headers, [], False
        )
        with contextlib.suppress(Error, OSError):  # It expires anyway.
            self.transport.send(request, retries=0)

    def _declined(self, error: Exception) -> _DeclinedError:
        """After a 404, the server has no blobs, or a balancer spreads a namespace's requests."""
        if isinstance(error, Error) and error.status == 404:
            self.transport.connections = 1
        return _DeclinedError()
