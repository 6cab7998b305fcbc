"""The binary frame."""

import json
import time

import numpy as np
import pytest

from tests.http.checks import assert_nothing_left, assert_problem, read_reply, ref, send_head
from tests.service import FRAME, decode, from_frame, to_frame, to_json

FRAMED = {"Content-Type": FRAME}


def framed(caller, method, path, value):
    reply = caller.request(method, path, to_frame(value), FRAMED)
    assert reply.headers["Content-Type"] == FRAME, reply.body
    return from_frame(reply.body)


def by_hand(fields, raw):
    text = json.dumps(fields).encode()
    return len(text).to_bytes(8, "little") + text + raw


def raw_tensor(offset, shape=(1,), dtype="float32", **more):
    return {"dtype": dtype, "shape": shape, "offset": offset} | more


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("rows", [0, 1, 33, 900_001])
def test_an_operation(server, rng, rows, order):
    a, b = rng.integers(-9, 9, (rows, 3)).astype(np.int8), rng.integers(-9, 9, (3, 2)) / 1
    reply = framed(server, "POST", "/v1/gemm", {"a": a, "b": b, "c": [1, 2], "order": order})
    assert np.array_equal(reply["result"], a @ b + [1, 2])
    assert reply["meta"]["warnings"] == []
    assert_nothing_left(server)


def test_every_route_of_stored_tensors(client, rng):
    x = rng.standard_normal((2000, 700), np.float32)
    described = {"ref": "x", "dtype": "float32", "shape": [2000, 700]}
    assert framed(client, "PUT", "/v1/tensors/x", x) == described
    assert framed(client, "PATCH", "/v1/tensors/x?at=1,1", np.ones((2, 2))) == described
    assert framed(client, "POST", "/v1/tensors/x?append=true", x[:1])["shape"] == [2001, 700]
    x[1:3, 1:3] = 1
    for query, wanted in [("", np.vstack([x, x[:1]])), ("slice=:3,:3&order=F", x[:3, :3])]:
        reply = client.request("GET", f"/v1/tensors/x?{query}", None, {"Accept": FRAME})
        assert np.array_equal(from_frame(reply.body), wanted)
    reply = framed(client, "POST", "/v1/gemm", {"a": ref("x"), "b": x[0], "store": "y"})
    assert reply["result"]["ref"] == "y"


def test_every_tensor_of_a_reply_is_aligned_and_the_padding_is_clean(server):
    inputs = {f"t{n}": np.full(n, 7, np.uint8) for n in (1, 0, 64, 65, 70_001, 3)}
    program = {"inputs": inputs, "outputs": {name: f"${name}" for name in inputs}}
    body = server.request("POST", "/v1/program", to_frame(program), FRAMED).body
    start = 8 + int.from_bytes(body[:8], "little")
    described = json.loads(body[8:start])
    assert body[8:start].rstrip(b" ").endswith(b"}")
    assert all((start + described[name]["offset"]) % 64 == 0 for name in inputs)
    assert all(np.array_equal(from_frame(body)[name], x) for name, x in inputs.items())
    assert sum(body[start:]) == sum(int(x.sum()) for x in inputs.values())
    assert len(body) == start + described["t3"]["offset"] + 3


def test_offsets_may_be_in_any_order_with_gaps(server):
    raw = b"x" + np.float32([1, 2]).tobytes() + b"gap" + np.float64([1, 3, 2, 4]).tobytes()
    fields = {"a": raw_tensor(12, [2, 2], "float64", order="F"), "b": raw_tensor(1, [2])}
    reply = server.request("POST", "/v1/gemm", by_hand(fields, raw), FRAMED)
    assert from_frame(reply.body)["result"].tolist() == [5, 11]


def test_chunked_and_trickled_frames(cpu_server):
    a = np.arange(300.0)
    body = to_frame({"a": a, "b": json.loads(to_json(a))})
    chunks = (body[i : i + 5] for i in range(0, len(body), 5))
    assert (
        from_frame(cpu_server.request("POST", "/v1/gemm", chunks, FRAMED).body)["result"] == a @ a
    )

    body = to_frame({"a": a[:9], "b": a[:9]})
    with send_head(cpu_server, "/v1/gemm", len(body), f"Content-Type: {FRAME}\r\n") as sock:
        for i in range(len(body)):
            sock.sendall(body[i : i + 1])
            time.sleep(0.0002)
        assert from_frame(read_reply(sock).body)["result"] == a[:9] @ a[:9]


@pytest.mark.parametrize(
    ("sends_frame", "accept", "gets_frame"),
    [
        (False, FRAME, True),
        (False, f"{FRAME}, */*", True),
        (False, f"{FRAME};q=0.5, application/json", False),
        (False, "*/*", False),
        (True, "*/*", True),
        (True, "application/*;q=0.1", True),
        (True, "application/json", False),
        (True, "application/json, text/plain, */*", False),
    ],
)
def test_accept_picks_the_reply(cpu_server, sends_frame, accept, gets_frame):
    fields = {"a": np.float32([2]), "b": [3]}
    body, headers = (to_frame(fields), FRAMED) if sends_frame else (to_json(fields), {})
    reply = cpu_server.request("POST", "/v1/gemm", body, headers | {"Accept": accept})
    assert reply.headers["Content-Type"] == (FRAME if gets_frame else "application/json")
    assert (from_frame(reply.body)["result"] if gets_frame else decode(reply.json["result"])) == 6


@pytest.mark.parametrize(
    ("body", "code", "pointer", "says"),
    [
        (b"", "malformed_body", None, "8-byte length"),
        (b"\x05\x00\x00", "malformed_body", None, "after 3 bytes"),
        (b'{"a": [1], "b": [1]}', "malformed_body", None, "little-endian"),
        (b"\xff" * 8 + b"{}", "malformed_body", None, "more than the body"),
        (bytes(16), "malformed_body", None, "empty"),
        (by_hand({"a": raw_tensor(1)}, bytes(4)), "shape_mismatch", "/a/offset", "has 4"),
        (by_hand({"a": raw_tensor(2**63 - 1)}, b""), "shape_mismatch", "/a/offset", "has 0"),
        (by_hand({"a": raw_tensor(-1)}, bytes(4)), "invalid_argument", "/a/offset", "from 0"),
        (by_hand({"a": raw_tensor(0, None)}, bytes(4)), "invalid_argument", "/a/shape", "needs"),
        (by_hand({"a": raw_tensor(0, data=[1])}, b""), "invalid_argument", "/a/offset", "not both"),
        (
            by_hand({"a": raw_tensor(3), "b": raw_tensor(0)}, bytes(8)),
            "invalid_argument",
            None,
            "overlap",
        ),
    ],
    ids=range(11),
)
def test_bad_frames_get_json_errors(cpu_server, body, code, pointer, says):
    assert_problem(cpu_server.request("POST", "/v1/gemm", body, FRAMED), 400, code, pointer, says)


def test_a_chunked_frame_that_ends_inside_its_json(cpu_server):
    reply = cpu_server.request("POST", "/v1/gemm", iter([by_hand({"a": [1]}, b"")[:-1]]), FRAMED)
    assert_problem(reply, 400, "malformed_body", None, "that much JSON")


def test_offset_needs_a_frame(cpu_server):
    assert_problem(
        cpu_server.post("gemm", a=raw_tensor(0), b=[1]), 400, "invalid_argument", "/a/offset", FRAME
    )
