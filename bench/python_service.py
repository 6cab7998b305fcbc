"""
The peer: gemm over base64 JSON, as quick as Python's best libraries make it. It keeps its buffers,
pinned on a GPU, passes no output through the JSON library, and checks nothing.

Usage: python_service cupy|numpy PORT. It prints its loopback port, and serves until stdin closes.
"""

import asyncio
import importlib
import socket
import sys
from functools import cache
from typing import Any

import numpy as np
import orjson
import pybase64
import uvloop
from aiohttp import web

xp: Any = importlib.import_module(sys.argv[1])
PIECE = 3 << 18  # of a large result, encoded and sent at a time
spare_bodies: dict[int, list[bytearray]] = {}


@cache
def buffers(_role: str, shape: tuple[int, ...], dtype: str) -> tuple[Any, Any]:
    """An array on the host, and its twin on the device."""
    if xp is np:
        return (np.empty(shape, dtype),) * 2
    return importlib.import_module("cupyx").empty_pinned(shape, dtype), xp.empty(shape, dtype)


def upload(role: str, tensor: dict[str, Any]) -> Any:
    values = np.frombuffer(pybase64.b64decode(tensor["data"], validate=True), tensor["dtype"])
    host, device = buffers(role, tuple(tensor["shape"]), tensor["dtype"])
    np.copyto(host, values.reshape(host.shape))
    if device is not host:
        device.data.copy_from_host_async(host.ctypes.data, host.nbytes)
    return device


def multiply(fields: dict[str, Any]) -> Any:
    """The result is overwritten by the next."""
    a, b = upload("a", fields["a"]), upload("b", fields["b"])
    host, device = buffers("result", (a.shape[0], b.shape[1]), fields["a"]["dtype"])
    a.dot(b, out=device)
    if device is not host:
        device.data.copy_to_host(host.ctypes.data, host.nbytes)
    return host


async def read_fields(request: web.Request) -> Any:
    length = request.content_length or 0
    if length < PIECE:
        return orjson.loads(await request.read())
    spare = spare_bodies.setdefault(length, [])
    body, have = spare.pop() if spare else bytearray(length), 0
    async for piece, _ in request.content.iter_chunks():
        body[have : have + len(piece)] = piece
        have += len(piece)
    spare.append(body)
    return orjson.loads(body)


async def gemm(request: web.Request) -> web.StreamResponse:
    fields = await read_fields(request)
    result = multiply(fields)
    dtype = fields["a"]["dtype"].encode()
    head = b'{"result": {"dtype": "%s", "shape": [%d, %d], "data": "' % (dtype, *result.shape)
    tail = b'"}, "meta": {}}'
    if result.nbytes < PIECE:
        body = b"".join([head, pybase64.b64encode(result.data), tail])
        return web.Response(body=body, content_type="application/json")

    # Other requests run while this one sends, so this way serves one large request at a time.
    raw = result.data.cast("B")
    response = web.StreamResponse(headers={"Content-Type": "application/json"})
    response.content_length = len(head) + (len(raw) + 2) // 3 * 4 + len(tail)
    await response.prepare(request)
    await response.write(head)
    for start in range(0, len(raw), PIECE):
        await response.write(pybase64.b64encode(raw[start : start + PIECE]))
    await response.write_eof(tail)
    return response


async def serve(port: int) -> None:
    app = web.Application()
    app.router.add_post("/v1/gemm", gemm)
    runner = web.AppRunner(app, access_log=None, read_bufsize=4 << 20)
    await runner.setup()
    zeros = {"dtype": "float32", "shape": [32, 32], "data": pybase64.b64encode(bytes(4096))}
    multiply({"a": zeros, "b": zeros})

    listener = socket.create_server(("127.0.0.1", port), reuse_port=True)
    await web.SockSite(runner, listener).start()
    print(listener.getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)
    await runner.cleanup()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[2])))
