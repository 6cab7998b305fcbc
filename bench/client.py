"""An HTTP client that does as little as it can, so that it is the server that gets timed."""

from __future__ import annotations

import json
import re
import socket
import time
from typing import Any

import numpy as np

from tests.service import FRAME, from_frame

JSON = "application/json"


class Client:
    """One kept-alive connection. Replies land in a buffer that is already paged in."""

    def __init__(self, port: int, tensor_bytes: int = 0) -> None:
        """A reply may hold that many bytes of tensors, in base64."""
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._buffer = np.ones(tensor_bytes * 4 // 3 + 8192, np.uint8).data
        self._framed = False
        self.reply = self._buffer[:0]

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    def _receive(self, start: int, end: int) -> int:
        count = self._socket.recv_into(self._buffer[start:end])
        if count == 0:
            raise ConnectionError("the server closed the connection, or the reply is too large")
        return start + count

    def send(self, line: str, body: bytes, media_type: str) -> float:
        """Gives the seconds from the first byte sent to the last received, and sets `reply`."""
        head = request_head(line, len(body), media_type)
        parts = [head + body] if len(body) < 65536 else [head, body]

        start = time.perf_counter()
        for part in parts:
            self._socket.sendall(part)
        have = 0
        while b"\r\n\r\n" not in (seen := bytes(self._buffer[:have])):
            have = self._receive(have, 4096)
        body_start = seen.index(b"\r\n\r\n") + 4
        end = body_start + int(re.findall(rb"Content-Length: (\d+)", seen)[0])
        while have < end:
            have = self._receive(have, end)
        seconds = time.perf_counter() - start

        self.reply = self._buffer[body_start:end]
        self._framed = media_type == FRAME
        if not seen.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(bytes(self.reply).decode())
        return seconds

    def post(self, path: str, body: bytes, media_type: str = JSON) -> float:
        return self.send(f"POST {path}", body, media_type)

    def parsed(self) -> Any:
        """A frame's arrays are views, which the next reply overwrites."""
        return from_frame(self.reply) if self._framed else json.loads(bytes(self.reply))

    def split(self) -> tuple[memoryview, Any]:
        """The part of the reply that is the same whenever the answer is, and its meta."""
        if self._framed:
            return self.reply[8 + int.from_bytes(self.reply[:8], "little") :], self.parsed()["meta"]
        tail = bytes(self.reply[-2048:])
        meta = tail[tail.rindex(b'"meta"') :]
        return self.reply[: -len(meta)], json.loads(b"{" + meta)["meta"]


def request_head(line: str, length: int, media_type: str, key: str | None = None) -> bytes:
    authorization = f"Authorization: Bearer {key}\r\n" if key else ""
    return (
        f"{line} HTTP/1.1\r\nHost: localhost\r\n{authorization}Content-Type: {media_type}\r\n"
        f"Accept: {media_type}\r\nContent-Length: {length}\r\n\r\n"
    ).encode()
