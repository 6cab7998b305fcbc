"""An HTTP client that does as little as it can, so that it is the server that gets timed."""

from __future__ import annotations

import re
import socket
import time


class Client:
    """One kept-alive connection. Replies land in a buffer that is already paged in."""

    def __init__(self, port: int, largest_reply: int) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._buffer = memoryview(bytearray(b"x") * (largest_reply + 4096))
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

    def post(self, path: str, body: bytes, media_type: str = "application/json") -> float:
        """Gives the seconds from the first byte sent to the last received, and sets `reply`."""
        head = (
            f"POST {path} HTTP/1.1\r\nHost: bench\r\nContent-Type: {media_type}\r\n"
            f"Content-Length: {len(body)}\r\n\r\n"
        ).encode()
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
        if not seen.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(bytes(self.reply).decode())
        return seconds
