"""The forms of tensors and parameters. Multiplying by [[1]] gives a column back as it was read."""

import base64
import json
import time

import numpy as np
import pytest

from tests.http.checks import (
    COMPUTING_TYPES,
    assert_nothing_left,
    assert_problem,
    read_reply,
    send_head,
)
from tests.service import decode, encode, to_frame, to_json


def echo(server, tensor, **fields):
    return server.call("gemm", a=tensor, b=[[1]], **fields)["result"]


def post_text(server, text, path="/v1/gemm", headers=None):
    return server.request("POST", path, text.encode() if isinstance(text, str) else text, headers)


def test_url_safe_base64(cpu_server):
    tensor = {"dtype": "float32", "shape": [3], "data": "SOH6PlK4_j-28_09"}
    result = cpu_server.result("gemm", a=tensor, b=np.eye(3, dtype=np.float32))
    assert np.array_equal(result, np.float32([0.49, 1.99, 0.124]))


SPELLINGS = {
    "plain": lambda text: text,
    "url_safe": lambda text: text.replace("+", "-").replace("/", "_"),
    "unpadded": lambda text: text.rstrip("="),
    "mime": lambda text: "".join(text[i : i + 76] + "\\r\\n" for i in range(0, len(text), 76)),
    "shell": lambda text: "\n".join(text[i : i + 76] for i in range(0, len(text), 76)),
    "php": lambda text: text.replace("/", "\\/"),
    "dotnet_and_gson": lambda text: text.replace("+", "\\u002B").replace("=", "\\u003d"),
}


@pytest.mark.parametrize("count", [1, 2, 23, 47, 48, 49, 400_001])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_base64_as_libraries_spell_it(cpu_server, rng, spelling, count):
    a = rng.standard_normal((count, 1), np.float32)
    data = SPELLINGS[spelling](base64.b64encode(a).decode())
    body = f'{{"b": [[1]], "a": {{"data": "{data}", "shape": [{count}, 1], "dtype": "float32"}}}}'
    assert np.array_equal(decode(post_text(cpu_server, body).json["result"]), a)


@pytest.mark.parametrize(
    "body",
    [
        '\ufeff{"a": [[1, 2], [3, 4]], "b": [1, 0], "c": null, "alpha": null}',
        '{"a": {"data": [1, 3, 2, 4], "shape": [2.0, 2], "order": "F"}, "b": [true, false]}',
        '{"a": [[1, 3], [2, 4]], "b": {"data": [1, 0], "shape": 2}, "transpose_a": [true]}',
        '{"a": {"dtype": ["int8"], "shape": [2, 2], "data": ["AQIDBA=="]}, "b": [1, 0]}',
        '{"a": {"dtype": "uint16", "data": [[1, 2.0], [3, 4e0]], "shape": [2, 2]}, "b": [1, 0]}',
        '{"a": [[0.5, 2], [1.5, 4]], "b": [1, 0], "alpha": [2], "device": 0.0, "priority": "high"}',
    ],
)
def test_json_as_libraries_spell_it(cpu_server, body):
    assert decode(post_text(cpu_server, body).json["result"]).tolist() == [1, 3]


def test_chunked_and_trickled_bodies(cpu_server, rng):
    a = rng.standard_normal((40, 1))
    body = to_json({"a": a, "b": [[1]]})
    chunks = (body[i : i + 7] for i in range(0, len(body), 7))
    assert np.array_equal(decode(cpu_server.request("POST", "/v1/gemm", chunks).json["result"]), a)

    with send_head(cpu_server, "/v1/gemm", len(body)) as sock:
        for i in range(len(body)):
            sock.sendall(body[i : i + 1])
            time.sleep(0.0002)
        assert np.array_equal(decode(read_reply(sock).json["result"]), a)


@pytest.mark.parametrize("order", ["C", "F"])
def test_tensors_that_span_many_buffers(server, rng, order):
    a = rng.standard_normal((1_000_003, 3), np.float32)
    result = server.result("gemm", a=encode(a, order=order), b=np.eye(3).tolist(), order=order)
    assert np.array_equal(result, a)
    assert_nothing_left(server)


@pytest.mark.parametrize("dtype", COMPUTING_TYPES)
def test_lists_read_back_to_the_same_bits(cpu_server, rng, dtype):
    reach = {"float16": 4, "float64": 300, "complex128": 300}.get(dtype, 37)
    values = rng.standard_normal((500, 1)) * 10 ** rng.uniform(-reach, reach, (500, 1))
    sent = encode(values * (1 - 2j) if dtype.startswith("complex") else values, dtype)
    as_list = echo(cpu_server, sent, encoding="list")
    assert isinstance(as_list["data"], list)
    assert np.array_equal(decode(echo(cpu_server, as_list, encoding="base64")), decode(sent))


def test_the_reply_is_a_list_only_if_every_input_was(cpu_server):
    assert echo(cpu_server, {"dtype": "float32", "data": [[2]]})["data"] == [[2]]
    assert echo(cpu_server, np.float32([[2]]))["data"] == "AAAAQA=="
    assert "order" not in echo(cpu_server, [[1], [2]], order="F")


@pytest.mark.parametrize("word", ["NaN", "Infinity", "-Infinity"])
def test_a_non_finite_scalar_is_a_valid_input(cpu_server, word):
    scalar = cpu_server.call("gemm", a=[word], b=[1])["result"]
    assert scalar == {"dtype": "float64", "shape": [], "data": word}
    assert cpu_server.call("gemm", a=[0], b=[0], c=scalar)["result"] == scalar


def test_an_empty_reply_is_a_valid_input(cpu_server):
    empty = echo(cpu_server, np.zeros((2, 0, 1)), encoding="list")
    assert empty == {"dtype": "float64", "shape": [2, 0, 1], "data": [[], []]}
    assert echo(cpu_server, empty) == empty


def test_integers_beyond_int64(cpu_server):
    assert echo(cpu_server, [[10**20], [-(10**30)]])["data"] == [[1e20], [-1e30]]
    assert echo(cpu_server, {"dtype": "uint64", "data": [[2**64 - 1]]})["data"] == [[2.0**64]]


def test_the_query_string_gives_parameters(cpu_server):
    body = '{"a": [[1, 2], [3, 4]], "b": [1, 0]}'
    reply = post_text(cpu_server, body, "/v1/gemm?transpose_a=True&alpha=2,0&dtype=float32")
    assert reply.json["result"] == {"dtype": "float32", "shape": [2], "data": [2, 4]}

    body = '{"x": [[[1, 2, 3, 4]]], "w": [[[1, 10]]]}'
    for query in ["padding=same&stride=3", "padding=[[0,1]]&stride=[3]"]:
        reply = post_text(cpu_server, body, f"/v1/conv?{query}")
        assert reply.json["result"]["data"] == [[[21, 4]]]


@pytest.mark.parametrize(
    ("query", "pointer", "says"),
    [
        ("beta=2", "/beta", "both"),
        ("alpha=1&alpha=2", None, "twice"),
        ("alfa=2", None, "did you mean 'alpha'"),
        ("a=1", None, "unknown query parameter"),
        ("transpose_a=yes", None, "true or false"),
        ("transpose_a", None, "true or false"),
        ("order=F%00x", None, "C, F"),
        ("order=%ff%fe", None, "C, F"),
    ],
)
def test_bad_query_strings(cpu_server, query, pointer, says):
    reply = post_text(cpu_server, '{"a": [1], "b": [1], "beta": 1}', f"/v1/gemm?{query}")
    assert_problem(reply, 400, "invalid_argument", pointer, says)


def dense(data, shape=(1,), dtype="float32", **more):
    return {"dtype": dtype, "shape": shape, "data": data} | more


@pytest.mark.parametrize(
    ("a", "code", "pointer", "says"),
    [
        (dense("AAAAAA==", [2]), "shape_mismatch", "/a/data", "holds 4 bytes"),
        (dense("A" * 400), "shape_mismatch", "/a/data", "holds 300 bytes"),
        (dense([1, 2, 3], [2, 2]), "shape_mismatch", "/a/data", "flat list of 4"),
        (dense([[1, 2]], [2, 1]), "shape_mismatch", "/a/data", "nested"),
        ([[1, 2], [3]], "shape_mismatch", "/a/1", "ragged"),
        ([1, [2]], "shape_mismatch", "/a/1", "ragged"),
        ([[1, None]], "invalid_argument", "/a/0/1", "null"),
        ([[1], None], "invalid_argument", "/a/1", "null"),
        (["1"], "invalid_argument", "/a/0", '"1"'),
        ("AAAA", "invalid_argument", "/a", "tensor"),
        (dense("AA*AAA=="), "invalid_argument", "/a/data", "'*' at offset 2"),
        (dense("A" * 999 + "é"), "invalid_argument", "/a/data", "offset 999"),
        (dense("AAAAA"), "invalid_argument", "/a/data", "cut short"),
        (dense("AAAA", dtype=None), "invalid_argument", "/a/dtype", "needs"),
        (dense("AAAA", shape=None), "invalid_argument", "/a/shape", "needs"),
        (dense(None), "invalid_argument", "/a/data", "needs"),
        (dense([1], dtype="float"), "invalid_argument", "/a/dtype", "float32"),
        (dense([1], [-1]), "invalid_argument", "/a/shape/0", "-1"),
        (dense([1], [1.5]), "invalid_argument", "/a/shape/0", "integer"),
        (dense([1], [1] * 9), "invalid_argument", "/a/shape", "at most 8"),
        (np.ones([1] * 9).tolist(), "invalid_argument", "/a", "8 axes"),
        (dense([1], shpae=1), "invalid_argument", "/a/shpae", "did you mean 'shape'"),
        (dense([300], dtype="int8"), "invalid_argument", "/a/data/0", "-128 to 127"),
        (dense([0.5], dtype="int8"), "invalid_argument", "/a/data/0", "integers"),
        (dense([2**64], dtype="uint64"), "invalid_argument", "/a/data/0", "integers"),
        (dense([1e39]), "invalid_argument", "/a/data/0", "too large for float32"),
        (dense([1, 2, 3], dtype="complex64"), "invalid_argument", "/a/data", "[re, im]"),
        (dense([[1]], [1, 1], order="F"), "invalid_argument", "/a/data", "flat list"),
    ],
)
def test_bad_tensors(cpu_server, a, code, pointer, says):
    assert_problem(cpu_server.post("gemm", a=a, b=[1]), 400, code, pointer, says)


@pytest.mark.parametrize(
    ("fields", "pointer", "says"),
    [
        ({"transposeA": True}, "/transposeA", "did you mean 'transpose_a'"),
        ({"x/~é": 1}, "/x~1~0é", "unknown field"),
        ({"transpose_a": 1}, "/transpose_a", "true or false"),
        ({"encoding": "hex"}, "/encoding", "base64, list"),
        ({"device": 7}, "/device", "0 to 0"),
        ({"timeout_ms": 0}, "/timeout_ms", "from 1"),
    ],
)
def test_bad_fields(cpu_server, fields, pointer, says):
    reply = cpu_server.post("gemm", a=[1], b=[1], **fields)
    assert_problem(reply, 400, "invalid_argument", pointer, says)


@pytest.mark.parametrize(
    ("body", "says"),
    [
        ("", "empty"),
        ("[1]", "must be an object"),
        ('{"a": [1], "a": [1], "b": [1]}', "duplicate"),
        ('{"a": [NaN], "b": [1]}', "in quotes"),
        ('{"a": [1], "b": [1]} x', "at byte 22"),
        ('{"a": {"data": "' + "A" * 1000, "inside a string"),
        ('{"a": {"data": "' + "A" * 1000 + '\\x"}}', "bad escape at byte 1017"),
        ('{"a": [1e999]}', "overflow"),
        (b'{"\xff": 1}', "cannot read"),
        ("]]]}", "cannot read"),
        (to_frame({"a": np.ones(1)}), "needs Content-Type"),
    ],
)
def test_malformed_bodies(cpu_server, body, says):
    assert_problem(post_text(cpu_server, body), 400, "malformed_body", None, says)


def test_damaged_bodies_get_an_answer_and_leave_nothing(cpu_server, rng):
    body = to_json({"a": np.ones((6, 6)), "b": {"data": [[-0.0, 10**20]] * 6}, "alpha": [1, 0]})
    damage = [b"", b"\\", b'"', b"[", b"]", b"{", b"}", b",", b"\x00", b"\xc3", b"-0", b"9" * 20]
    for _ in range(600):
        at = rng.integers(len(body))
        damaged = body[:at] + damage[rng.integers(len(damage))] + body[at + rng.integers(3) :]
        reply = post_text(cpu_server, damaged)
        assert reply.status in (200, 400, 413), (damaged, reply.body)
        assert json.loads(reply.body)
    assert_nothing_left(cpu_server)


BODY = '{"a": [1], "b": [1]}'


@pytest.mark.parametrize(
    "headers",
    [
        {"Content-Type": "application/x-www-form-urlencoded"},
        {"Content-Type": "text/plain; charset=UTF-8", "Content-Encoding": "identity"},
        {"Accept": "text/html, image/gif, *; q=.2, */*; q=.2"},
        {"Accept": "Application/JSON;charset=utf-8"},
    ],
)
def test_headers_that_mean_json(cpu_server, headers):
    reply = post_text(cpu_server, BODY, headers=headers)
    assert (reply.status, reply.headers["Content-Type"]) == (200, "application/json")


@pytest.mark.parametrize(
    ("headers", "status", "code"),
    [
        ({"Content-Encoding": "br"}, 415, "unsupported_media_type"),
        ({"Content-Type": "application/x-npy"}, 415, "unsupported_media_type"),
        ({"Accept": "text/html"}, 406, "not_acceptable"),
        ({"Accept": "application/json;q=0, image/*"}, 406, "not_acceptable"),
    ],
)
def test_headers_that_are_refused(cpu_server, headers, status, code):
    assert_problem(post_text(cpu_server, BODY, headers=headers), status, code)
