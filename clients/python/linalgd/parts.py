"""Moves large tensors in parts over several connections, by way of the server's blobs."""

import contextlib
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import zip_longest
from queue import SimpleQueue
from typing import Any

import numpy as np

from .connection import Request, Response
from .errors import Error
from .transport import Transport
from .wire import Array, Frame, from_reply

LEAST_BYTES = 16 << 20  # For less, the extra requests would cost what the connections save.
LARGEST_PART = 4 << 20
PAUSE_SECONDS = 60.0  # After a blob was not found, parts are not tried for so long.
CLEAN_UP_SECONDS = 0.5  # A call waits so long for its blobs to be deleted.
NAMESPACE = "Linalgd-Namespace"
ASKS_FOR_BLOBS = {"Linalgd-Blob-Bytes": str(LEAST_BYTES)}

Move = Callable[[str, int, int], None]  # Takes a blob, and where a part of it starts and ends.


class _DeclinedError(Exception):
    """A blob could not be made, filled or read, and the request can safely be sent in one piece."""


def _slice(pieces: list[memoryview], start: int, end: int) -> list[memoryview]:
    found = []
    for piece in pieces:
        if start < len(piece) and end > 0:
            found.append(piece[max(start, 0) : end])
        start, end = start - len(piece), end - len(piece)
    return found


def _saves_program(request: Request) -> bool:
    """A definition cannot use a blob."""
    return request.method == "PUT" and request.path.startswith("/v1/programs/")


def _start(work: Callable[[], None]) -> threading.Thread | None:
    """An executor would refuse work once the program's main thread has ended."""
    thread = threading.Thread(target=work, daemon=True)
    try:
        thread.start()
    except RuntimeError:
        return None
    return thread


def _in_parallel(move: Move, sizes: dict[str, int], threads: int) -> Iterator[int]:
    """Moves each part of some blobs, and yields the bytes done so far."""
    done, total = 0, sum(sizes.values())
    step = min(LARGEST_PART, -(-total // threads))
    # The blobs take turns, so that none expires while it waits.
    each = [
        [(blob, at, min(at + step, n)) for at in range(0, n, step)] for blob, n in sizes.items()
    ]
    waiting = deque(part for turn in zip_longest(*each) for part in turn if part)
    outcomes: SimpleQueue[int | Exception] = SimpleQueue()

    def work() -> None:
        with contextlib.suppress(IndexError):
            while True:
                blob, start, end = waiting.popleft()
                try:
                    move(blob, start, end)
                    outcomes.put(end - start)
                except Exception as error:
                    outcomes.put(error)

    try:
        if not sum(_start(work) is not None for _ in range(threads)):
            raise _DeclinedError
        while done < total:
            if isinstance(outcome := outcomes.get(), Exception):
                raise outcome
            yield (done := done + outcome)
    finally:
        waiting.clear()


class Transfer:
    """One request with its reply. Whatever cannot go in parts goes in one piece."""

    def __init__(self, transport: Transport, request: Request) -> None:
        self.transport, self.request = transport, request
        self.headers, self.uploaded, self.received = request.headers, 0, 0

    def run(self, frame: Frame | None) -> tuple[Response, Any]:
        """Returns the reply and its JSON, in which tensors are arrays."""
        transport = self.transport
        if transport.connections > 1 and time.monotonic() >= transport.parts_resume:
            try:
                return self._run_in_parts(frame)
            except _DeclinedError as declined:
                # The server has no blobs, or a balancer spreads a namespace's requests.
                if isinstance(cause := declined.__cause__, Error) and cause.status == 404:
                    transport.parts_resume = time.monotonic() + PAUSE_SECONDS
        return self._read(transport.send(self.request))

    def _run_in_parts(self, frame: Frame | None) -> tuple[Response, Any]:
        request = self.request
        # A blob can be lost, so only a reply that can be had again is left in one.
        if not request.changes:
            self.headers = self.headers | ASKS_FOR_BLOBS
        if frame and frame.raw_bytes >= LEAST_BYTES and not _saves_program(request):
            response = self._upload_and_send(frame)
        else:
            response = self.transport.send(self._carrying(request.pieces))
        content = self._read(response)
        if request.progress and self.received:
            request.progress("receive", self.received, self.received)
        return content

    def _carrying(self, pieces: list[memoryview]) -> Request:
        given, progress = self.request, self._report if self.request.progress else None
        return Request(given.method, given.path, self.headers, pieces, given.changes, progress)

    def _report(self, direction: str, done: int, total: int) -> None:
        """Adds the parts that have gone up. Receiving ends only once no blob is left to fetch."""
        if not (progress := self.request.progress):
            return
        if direction == "send":
            progress(direction, self.uploaded + done, self.uploaded + total)
        elif done < total:
            progress(direction, done, total)

    def _upload_and_send(self, frame: Frame) -> Response:
        def put(blob: str, start: int, end: int) -> None:
            self._ask("PUT", f"/{blob}?offset={start}", _slice(frame.raw, start, end))

        # A namespace keeps the parts on one replica, and a random one still spreads the load.
        self.headers = {NAMESPACE: secrets.token_hex(8)} | self.headers
        created = self._ask("POST", f"?bytes={frame.raw_bytes}")
        blob = from_reply(created.headers, created.body, self._download)["blob"]
        head, raw = frame.head_for(blob), frame.raw_bytes
        try:
            self._report("send", 0, raw + len(head))
            for done in _in_parallel(put, {blob: raw}, self.transport.connections):
                self._report("send", done, raw + len(head))
            self.uploaded = raw
            return self._send_once(self._carrying([head]))
        finally:
            self._delete([blob])

    def _send_once(self, request: Request) -> Response:
        try:
            return self.transport.send(request, retries=0)
        except Error as error:
            is_in_doubt = request.changes and error.code == "http_error"
            if (error.status == 503 and not is_in_doubt) or (error.pointer or "").endswith("/blob"):
                raise _DeclinedError from error
            raise

    def _read(self, response: Response) -> tuple[Response, Any]:
        if "linalgd-instance" not in response.headers:
            raise ConnectionError(f"what answers at {self.transport.url.geturl()} is not linalgd")
        self.received = len(response.body)
        return response, from_reply(response.headers, response.body, self._download)

    def _download(self, sizes: dict[str, int]) -> dict[str, Array]:
        def get(blob: str, start: int, end: int) -> None:
            place = bodies[blob][start:end]
            found = self._ask("GET", f"/{blob}?offset={start}&length={end - start}", into=place)
            if found.body is not place:
                place[:] = found.body.reshape(place.shape)

        before = self.received
        self.received += sum(sizes.values())
        try:
            bodies = {blob: np.empty(size, np.uint8) for blob, size in sizes.items()}
            for done in _in_parallel(get, sizes, self.transport.connections):
                self._report("receive", before + done, self.received)
        finally:
            self._delete(sizes)
        return bodies

    def _blob_request(self, method: str, target: str) -> Request:
        headers = {NAMESPACE: "default"} | self.headers
        return Request(method, "/v1/blobs" + target, headers, [], changes=False)

    def _ask(
        self,
        method: str,
        target: str,
        pieces: list[memoryview] | None = None,
        into: Array | None = None,
    ) -> Response:
        request = replace(self._blob_request(method, target), pieces=pieces or [], into=into)
        try:
            return self.transport.send(request, retries=0)
        except TimeoutError:  # The caller has waited as long as it allows.
            raise
        except (Error, OSError) as error:
            raise _DeclinedError from error

    def _delete(self, blobs: Iterable[str]) -> None:
        """Goes on in the background if the server is busy or silent."""

        def delete() -> None:
            for blob in blobs:
                with contextlib.suppress(Error, OSError):  # It expires anyway.
                    self.transport.send(self._blob_request("DELETE", f"/{blob}"))

        if thread := _start(delete):
            thread.join(CLEAN_UP_SECONDS)
