"""What cannot fit or is not whole is refused before memory is spent on it."""

import base64
import io
import json
import select
import socket

import numpy as np
import pytest
import scipy.sparse

from tests.http.checks import (
    assert_nothing_left,
    assert_problem,
    assert_same,
    multipart,
    peak_growth,
    read_reply,
    sparse,
    to_scipy,
)
from tests.service import FRAME, Server, to_frame, to_json

MIB = 1 << 20
HOST = 64 * MIB
PUT = "PUT /v1/tensors/x"
NPY, FORM = "application/x-npy", "multipart/form-data; boundary=b"
PART = b'--b\r\nContent-Disposition: form-data; name="x"\r\n\r\n'
COORDINATE = b"%%MatrixMarket matrix coordinate real general\n"
ARRAY = b"%%MatrixMarket matrix array real general\n"


@pytest.fixture(scope="module")
def small():
    with Server("--backend", "cpu", "--host-memory", "64M", "--device-memory", "2G") as server:
        yield server
        server.request("DELETE", "/v1/tensors?all=true")
        assert_nothing_left(server)


@pytest.fixture(scope="module")
def large():
    budgets = "--host-memory", "4G", "--device-memory", "1G", "--max-stored", "256M"
    with Server("--backend", "cpu", *budgets, "--max-body", "4G") as server:
        yield server


def npy_header(count, descr="|u1"):
    file = io.BytesIO()
    header = {"descr": descr, "fortran_order": False, "shape": (count,)}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue()


def open_request(server, line, content_type, length, extra=""):
    sock = socket.create_connection(("127.0.0.1", server.port), timeout=20)
    extra += f"Content-Length: {length}\r\n" if length else "Transfer-Encoding: chunked\r\n"
    extra += f"Content-Type: {content_type}\r\n" if content_type else ""
    sock.sendall(f"{line} HTTP/1.1\r\nHost: localhost\r\n{extra}\r\n".encode())
    return sock


def reply_to_start(server, line, content_type, length, start):
    """The reply to a request of which only the start of the body is ever sent."""
    with open_request(server, line, content_type, length) as sock:
        sock.sendall(start if length else b"%x\r\n%s\r\n" % (len(start), start))
        assert select.select([sock], [], [], 5)[0], "the server is waiting for more"
        return read_reply(sock)


@pytest.mark.parametrize(
    ("content_type", "length"),
    [
        (NPY, HOST + 1),
        ("text/x-matrix-market", HOST + 1),
        (FORM, HOST + 9 * MIB),
        (FRAME, 3 * HOST),
        ("application/json", 3 * HOST),
        (None, 3 * HOST),
    ],
)
def test_a_length_that_cannot_fit_is_refused_before_100_continue(small, content_type, length):
    with open_request(small, PUT, content_type, length, "Expect: 100-continue\r\n") as sock:
        assert sock.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 413"
        assert_problem(read_reply(sock), 413, "too_large", None, "--host-memory")


def base64_start(**members):
    return json.dumps(members | {"data": "A" * 100_000}).encode()[:-2]


SOME = 70_000  # bytes that are enough for a header to be looked at


def raw(count, offset=0):
    return {"dtype": "uint8", "shape": [count], "offset": offset}


def frame_start(body):
    text = json.dumps(body).encode()
    return len(text).to_bytes(8, "little") + text + bytes(SOME)


TOO_LARGE = {
    "chunked frame": (FRAME, 0, frame_start(raw(HOST))),
    "chunked frame with a gap": (FRAME, 0, frame_start(raw(1, HOST))),
    "npy without a type": (None, HOST + 128, npy_header(HOST)),
    "frame": (FRAME, HOST + MIB, to_frame({})),
    "chunked npy": (None, 0, npy_header(HOST) + bytes(SOME)),
    "big-endian npy": (None, 40 * MIB + 128, npy_header(20 * MIB, ">u2") + bytes(SOME)),
    "npy in a form": (FORM, HOST + MIB, PART + npy_header(HOST) + bytes(SOME)),
    "coordinates": (None, 12 * MIB, COORDINATE + b"9 9 2000000\n" + b"1 1 1\n" * SOME),
    "chunked array": (None, 0, ARRAY + b"3000 3000\n" + b"1\n" * SOME),
    "base64": (None, 2 * HOST, base64_start(dtype="float64", shape=[3000, 3000])),
    "chunked base64": (None, 0, base64_start(shape=[HOST], order="C", dtype=["uint8"])),
    "lists": (None, 2 * HOST, b"[" + b"[]," * 500_000),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_body_is_refused_as_soon_as_its_start_shows_that_it_cannot_fit(small, name):
    reply, growth = peak_growth(small, lambda: reply_to_start(small, PUT, *TOO_LARGE[name]))
    assert_problem(reply, 413, "too_large", None, "--host-memory")
    assert growth < 16 * MIB


def test_a_header_that_the_length_or_the_device_contradicts_is_refused_at_once(large):
    for start, says in [
        (npy_header(900 * MIB), "is cut short"),
        (npy_header(MIB), "more than one array"),
        (COORDINATE + b"9 9 200000000\n", "is cut short"),
    ]:
        reply = reply_to_start(large, PUT, None, 600 * MIB, start + bytes(SOME))
        assert_problem(reply, 400, "shape_mismatch", None, says)
    start = PART + npy_header(1025 * MIB) + bytes(SOME)
    reply = reply_to_start(large, "POST /v1/abs", FORM, 1026 * MIB, start)
    assert_problem(reply, 413, "too_large", "/x", "--device-memory")
    reply = reply_to_start(large, "POST /v1/abs", FORM, 600 * MIB, PART + b"BZh9" + bytes(SOME))
    assert_problem(reply, 415, "unsupported_media_type", "/x", "bzip2")


@pytest.mark.parametrize(
    ("size", "status", "code", "says"),
    [
        (256 * MIB + 1, 507, "out_of_memory", "--max-stored"),
        (1025 * MIB, 413, "too_large", "--device-memory"),
    ],
)
def test_a_put_that_could_never_be_kept_is_refused_at_once(large, size, status, code, says):
    for content_type, length, start in [
        (None, size + 128, npy_header(size) + bytes(SOME)),
        (FORM, 0, PART + npy_header(size) + bytes(SOME)),
        (None, 0, ARRAY + b"%d 1\n" % (size // 8 + 1) + b"1\n" * SOME),
        (None, 0, base64_start(dtype="uint8", shape=[size])),
        (FRAME, 0, frame_start(raw(size))),
        (FRAME, size + MIB, frame_start(raw(size))),
    ]:
        reply = reply_to_start(large, PUT, content_type, length, start)
        assert_problem(reply, status, code, None, says)


def test_a_frame_is_judged_by_the_tensors_of_an_operation_or_a_program(small, large):
    reply = reply_to_start(large, "POST /v1/abs", FRAME, 0, frame_start({"x": raw(1025 * MIB)}))
    assert_problem(reply, 413, "too_large", "/x", "--device-memory")
    start = frame_start({"inputs": {"a": raw(HOST // 2), "b": raw(HOST // 2, HOST // 2)}})
    reply = reply_to_start(small, "POST /v1/program", FRAME, 0, start)
    assert_problem(reply, 413, "too_large", "/inputs/b", "--host-memory")


def test_a_body_larger_than_max_stored_is_taken_if_what_it_stores_fits(tmp_path):
    flags = "--backend", "cpu", "--data-dir", str(tmp_path)
    framed = {"Content-Type": FRAME, "Accept": "application/json"}
    zeros = np.zeros(MIB // 4)
    repeated = {"format": "coo", "shape": [1, 1], "row": zeros, "col": zeros, "values": zeros}
    with Server(*flags) as server:
        server.put("old?persist=true", zeros)
    with Server(*flags, "--max-stored", "1M") as server:
        server.put("old", zeros + 1)
        assert server.send("DELETE", "old").status == 204
        for body, headers in [
            (to_json(repeated), {}),
            (iter([to_frame(repeated)]), framed),
            (npy_header(MIB) + bytes(MIB), {}),
        ]:
            server.request("PUT", "/v1/tensors/x", body, headers).success()
        server.request("PATCH", "/v1/tensors/x", to_frame(zeros + 1), framed).success()
        assert server.fetch("x").sum() == zeros.size


def test_bodies_that_only_just_fit_are_taken():
    size = 7 * MIB
    x = np.full(size, 255, np.uint8)
    file = npy_header(size) + x.tobytes()
    escaped = base64.encodebytes(x).replace(b"/", b"\\/").replace(b"\n", b"\\r\\n")
    commented = ARRAY + b"%\n" * MIB + b"1 1\n5\n"
    with Server("--backend", "cpu", "--host-memory", "12M") as server:
        for body, headers, shape in [
            (file, {}, [size]),
            (iter([file]), {}, [size]),
            (*multipart({"x": file}), [size]),
            (to_frame(x), {"Content-Type": FRAME, "Accept": "application/json"}, [size]),
            (iter([to_frame(x)]), {"Content-Type": FRAME, "Accept": "application/json"}, [size]),
            (b'{"dtype": "uint8", "shape": [%d], "data": "%s"}' % (size, escaped), {}, [size]),
            (commented, {}, [1, 1]),
        ]:
            assert server.request("PUT", "/v1/tensors/x", body, headers).success()["shape"] == shape


ROWS = 100_000_000
TALL = COORDINATE + b"%d 3 1\n1 1 1\n" % ROWS
TALL_COO = {"format": "coo", "shape": [ROWS, 3], "row": [0], "col": [0], "values": [1]}
TALL_CSC = {"format": "csc", "shape": [ROWS, 1], "indptr": [0, 1], "indices": [0], "values": [1]}
TWO_TALL = {"inputs": {"a": TALL_COO, "b": TALL_CSC}, "outputs": {"a": "$a", "b": "$b"}}
DECLARING = {
    "past the host": ("small", PUT, TALL, "--host-memory"),
    "coo past the host": ("small", PUT, to_json(TALL_COO), "--host-memory"),
    "csc past the host": ("small", PUT, to_json(TALL_CSC), "--host-memory"),
    "past --max-stored": ("large", PUT, TALL, "--max-stored"),
    "two past the device": ("large", "POST /v1/program", to_json(TWO_TALL), "--device-memory"),
    "wrong shape": ("large", "POST /v1/gemm", to_json({"a": TALL_COO, "b": [1, 2]}), "[2]"),
    "made dense": ("large", "POST /v1/abs", to_json({"x": TALL_COO}), "dense"),
    "no such tensor": ("large", "PATCH /v1/tensors/none", TALL, "holds no tensor"),
    "goes on": ("large", PUT, TALL + b"2 2 2\n", "goes on after"),
    "cut short": ("large", PUT, TALL[:-6], "cut short"),
    "array cut short": ("large", PUT, ARRAY + b"10000 10000\n1\n", "cut short"),
    "npy cut short": ("large", PUT, npy_header(8 * ROWS), "cut short"),
}


@pytest.mark.parametrize("name", DECLARING)
def test_a_declared_size_costs_nothing_if_the_request_fails(request, name):
    fixture, line, body, says = DECLARING[name]
    server = request.getfixturevalue(fixture)
    headers = {"Accept": FRAME}
    reply, growth = peak_growth(server, lambda: server.request(*line.split(), body, headers))
    assert says in reply.json["detail"]
    assert growth < 16 * MIB


def test_a_tall_matrix_that_fits_is_charged_for_all_that_it_takes(small):
    rows = 7_000_000
    file = COORDINATE + b"%d 3 2\n%d 3 5\n2 1 7\n" % (rows, rows)
    reply, growth = peak_growth(small, lambda: small.request("PUT", "/v1/tensors/tall", file))
    assert reply.json["shape"] == [rows, 3]
    assert small.get("/v1/stats")["devices"][0]["memory"]["stored_bytes"] >= 8 * rows
    assert growth < 2.5 * 8 * rows  # once on the host, and once on the CPU backend's device
    got = to_scipy(small.send("GET", "tall").json).tocoo()
    assert (got.row.tolist(), got.col.tolist(), got.data.tolist()) == (
        [1, rows - 1],
        [0, 2],
        [7, 5],
    )


@pytest.mark.parametrize("rows", [1, 7, 400, 2047, 2048, 5000, 100_000])
def test_entries_are_sorted_and_summed_however_many_rows_there_are(server, client, rng, rows):
    for count in [0, 1, 300]:
        row = rng.choice([0, rows - 1, *rng.integers(rows, size=60)], count)
        values = rng.integers(1, 9, count).astype(np.float32)
        a = scipy.sparse.coo_array((values, (row, rng.integers(5, size=count))), (rows, 5))
        client.put("a", sparse(a, "coo"))
        got, wanted = to_scipy(client.send("GET", "a").json), a.tocsr()
        for part in ["indptr", "indices", "data"]:
            assert np.array_equal(getattr(got, part), getattr(wanted, part)), part
        b = np.arange(5, dtype=np.float32)
        assert_same(server.result("gemm", a=sparse(a, "csc"), b=b), wanted @ b)
