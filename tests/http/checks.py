"""Assertions and inputs that several test files use."""

import http.client
import io
import os
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import scipy.sparse
from prometheus_client.parser import text_string_to_metric_families

from tests.service import BUILD, Reply, decode, encode

INTEGER_TYPES = [f"{sign}int{bits}" for sign in ["", "u"] for bits in [8, 16, 32, 64]]
REAL_TYPES = ["float16", "bfloat16", "float32", "float64"]
COMPUTING_TYPES = [*REAL_TYPES, "complex64", "complex128"]
LAPACK_TYPES = COMPUTING_TYPES[2:]
EPSILON = {
    "float16": 2.0**-10,
    "bfloat16": 2.0**-7,
    "float32": 2.0**-23,
    "complex64": 2.0**-23,
    "float64": 2.0**-52,
    "complex128": 2.0**-52,
}


def random(rng, dtype, *shape):
    """Values that `dtype` holds exactly, in extended precision for the reference."""
    values = rng.standard_normal(shape)
    if dtype.startswith("complex"):
        values = values + 1j * rng.standard_normal(shape)
    rounded = decode(encode(np.asarray(values), dtype))
    return rounded.astype(np.result_type(rounded, np.longdouble))


def assert_product(tensor, wanted, scale):
    """`scale` is the sum of the terms' magnitudes. A half result may be rounded once."""
    got, dtype = decode(tensor), tensor["dtype"]
    assert got.shape == np.shape(wanted)
    allowed = 16 * min(EPSILON[dtype], EPSILON["float32"]) * scale
    if dtype in ("float16", "bfloat16"):
        allowed = allowed + EPSILON[dtype] / 2 * np.maximum(abs(wanted), 2.0**-14)
    assert np.all(abs(got - wanted) <= allowed)


def assert_problem(reply, status, code, pointer=None, says=""):
    assert reply.headers["Content-Type"] == "application/problem+json", reply.body[:300]
    problem = reply.json
    assert (reply.status, problem["status"], problem["code"]) == (status, status, code), problem
    assert problem.get("pointer") == pointer, problem
    assert problem["title"]
    assert problem["detail"]
    assert says in problem["detail"], problem


def eventually(condition):
    deadline, pause = time.monotonic() + 30, 0.0002
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(pause := min(2 * pause, 0.01))


def assert_nothing_left(server):
    def is_clear():
        stats = server.get("/v1/stats")
        used = [device["memory"]["used_bytes"] for device in stats["devices"]]
        return stats["host"]["used_bytes"] == 0 and not any(used)

    eventually(is_clear)


def assert_only_stored_is_used(server):
    def is_settled():
        stats = server.get("/v1/stats")
        return stats["host"]["used_bytes"] == stats["host"]["stored_bytes"] and all(
            memory["used_bytes"] == memory["stored_bytes"] + memory["factorization_bytes"]
            for memory in (device["memory"] for device in stats["devices"])
        )

    eventually(is_settled)


def device_stats(server, part="memory", device=0):
    return server.get("/v1/stats")["devices"][device][part]


def ref(name):
    return {"ref": name}


def step(op, name, /, **fields):
    return {"op": op, "as": name} | fields


def run_command(*flags, **env):
    command = [BUILD / "linalgd", *flags]
    return subprocess.run(
        command, env=os.environ | env, capture_output=True, text=True, timeout=60, check=False
    )


def send_head(server, path, length, extra="", method="POST"):
    """A socket on which the headers of a request have been sent."""
    sock = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n{extra}\r\n"
    sock.sendall(head.encode())
    return sock


def read_reply(sock):
    with http.client.HTTPResponse(sock) as response:
        response.begin()
        return Reply(response.status, response.headers, response.read())


def samples(server):
    reply = server.request("GET", "/metrics")
    assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    families = list(text_string_to_metric_families(reply.body.decode()))
    assert all(f.name.startswith("linalgd_") and f.type != "unknown" for f in families)
    return {(s.name[8:], *s.labels.values()): s.value for f in families for s in f.samples}


def sample(rng, dtype, *shape):
    """Normal values in a type that NumPy has."""
    return random(rng, dtype, *shape).astype(dtype)


def wide(values):
    return np.asarray(values, np.result_type(values, np.float64))


def adjoint(a):
    return np.conj(a).swapaxes(-1, -2)


def norm1(a):
    return abs(a).sum(-2).max(-1, initial=0)


def assert_ratio(error, scale, dtype, limit):
    """LAPACK's test, for each matrix. As there, ε is the unit of the last place."""
    assert np.all(error <= limit * EPSILON[dtype] * scale), np.max(error / scale) / EPSILON[dtype]


def assert_orthonormal(q, limit):
    error = norm1(adjoint(wide(q)) @ wide(q) - np.eye(q.shape[-1]))
    assert_ratio(error, q.shape[-2], q.dtype.name, limit)


def assert_same(got, wanted):
    np.testing.assert_array_equal(got, wanted, strict=True)


def warning_codes(reply):
    return [warning["code"] for warning in reply["meta"]["warnings"]]


def sparse(matrix, form="csr"):
    """A SciPy matrix in one of the three JSON forms."""
    matrix = matrix.asformat(form)
    names = ["row", "col"] if form == "coo" else ["indptr", "indices"]
    parts = {name: getattr(matrix, name) for name in names}
    return {"format": form, "shape": matrix.shape, "values": matrix.data} | parts


def to_scipy(tensor):
    parts = tuple(decode(tensor[name]) for name in ["values", "indices", "indptr"])
    assert tensor["format"] == "csr"
    return scipy.sparse.csr_array(parts, tensor["shape"])


def npy(values):
    file = io.BytesIO()
    np.save(file, values)
    return file.getvalue()


def peak_growth(server, action):
    """What the action gives, and how far it raised the server's resident memory at most."""
    server.request("POST", "/v1/memory/trim")
    Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")
    before = server.memory("VmHWM")
    result = action()
    return result, server.memory("VmHWM") - before


def saved(save, *values, **options):
    """The bytes of the file that a function writes."""
    save(file := io.BytesIO(), *values, **options)
    return file.getvalue()


def multipart(parts, boundary="b0undary"):
    """The body and headers of a form."""
    body = b"".join(
        f'--{boundary}\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n'.encode()
        + (content if isinstance(content, bytes) else content.encode())
        + b"\r\n"
        for name, content in parts.items()
    )
    headers = {"Content-Type": f"multipart/form-data; boundary={boundary}"}
    return body + f"--{boundary}--\r\n".encode(), headers


def anything(rng, dtype, *shape):
    """Integers use all their bits, so that a trip through float64 would show."""
    if np.dtype(dtype).kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
    return np.asarray(rng.standard_normal(shape) * (rng.random(shape) < 0.7)).astype(dtype)


def assert_same_bits(got, wanted, about):
    """The sign and payload of a NaN may differ."""
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), about
    assert (
        np.where(got != got, 7, got).tobytes() == np.where(wanted != wanted, 7, wanted).tobytes()
    ), about
