"""Numbers on their way into another type are rounded once, and never changed beyond that."""

import numpy as np
import pytest
import scipy.sparse

from tests.http.checks import assert_problem, assert_same, ref, sparse, warning_codes
from tests.service import decode, encode

BIG = 2**53 + 1


@pytest.mark.parametrize(("dtype", "digits"), [("float32", 24), ("complex64", 24), ("bfloat16", 8)])
def test_an_integer_is_rounded_once(server, dtype, digits):
    for top, source in [(60, "int64"), (53, "int64"), (63, "uint64")]:
        unit = 2 ** (top - digits + 1)
        cases = {2**top + unit // 2 + 1: 2**top + unit, 2**top + unit // 2: 2**top}
        cases |= {2**top + unit + unit // 2 - 1: 2**top + unit}
        cases |= {-given: -wanted for given, wanted in cases.items() if source == "int64"}
        given, wanted = list(cases), [float(value) for value in cases.values()]
        listed = {"dtype": dtype, "data": [[v, 0] if "complex" in dtype else v for v in given]}
        for x in np.array(given, source), given, listed:
            assert server.result("astype", x=x, dtype=dtype).tolist() == wanted
        assert server.result("full", shape=[], value=given[0], dtype=dtype) == wanted[0]


def test_astype_keeps_an_untyped_integer(server):
    assert server.result("astype", x=[BIG, True], dtype="int64").tolist() == [BIG, 1]
    assert np.signbit(server.result("astype", x=[-0.0], dtype="float32"))


def test_an_operand_out_of_the_types_range_is_used_as_it_is(server):
    for op, a, b, dtype in [
        ("multiply", 0.001, 100_000, "float16"),
        ("multiply", 1000, 1e-8, "float16"),
        ("divide", 1e-4, 1e-8, "float16"),
        ("subtract", 60_000, 100_000, "float16"),
        ("multiply", 1e-30, 1e50, "float32"),
        ("multiply", 1e-30j, 1e50, "complex64"),
    ]:
        x = np.full(100, a, dtype)
        wanted = getattr(np, op)(x.astype(np.result_type(x, float)), b).astype(dtype)
        for form in [b, [b] * 100] + ([np.full(100, b, "int32")] if isinstance(b, int) else []):
            assert_same(server.result(op, a=x, b=form), wanted)
    x = np.float32([3, 7, 9])
    assert_same(server.result("multiply", a=x, b=0.1), x * np.float32(0.1))


HALVES = np.full((1, 1, 2), 0.001, "float16")


@pytest.mark.parametrize(
    ("op", "fields", "name"),
    [
        ("gemm", {"a": HALVES, "b": [1, 100_000]}, "b"),
        ("gemm", {"a": np.int32([[1], [100_000]]), "b": HALVES}, "a"),
        ("gemm", {"a": np.float32([1, 1]), "b": [1, -1e39]}, "b"),
        ("convolve", {"x": HALVES, "w": [1, 100_000]}, "w"),
        ("conv", {"x": HALVES, "w": HALVES, "bias": [1e5]}, "bias"),
        ("concat", {"a": HALVES[0, 0], "b": [1, 100_000]}, "b"),
        ("concat", {"a": np.uint16([65_535]), "b": HALVES[0, 0]}, "a"),
    ],
)
def test_no_finite_input_becomes_infinite(server, op, fields, name):
    reply = server.post(op, **fields)
    assert_problem(reply, 422, "non_finite_input", f"/{name}", "would be infinite as float")


def test_inputs_that_fit_or_were_infinite_are_taken(server):
    ones = np.ones(2, "float16")
    assert server.result("gemm", a=ones, b=np.int64([65_519, 0])) == 65_504
    assert server.result("gemm", a=ones, b=[1, "Infinity"]) == np.inf
    assert server.result("gemm", a=ones, b=ones, c=100_000, beta=0) == 2
    large = sparse(scipy.sparse.coo_array(np.int32([[100_000, 0]])))
    assert server.result("gemm", a=large, b=ones / 1024) == np.float16(100_000 / 1024)


def test_the_words_that_r_writes(server):
    words, wanted = ["Inf", "-Inf", "NA"], [np.inf, -np.inf, np.nan]
    for x in words, {"dtype": "float32", "data": words}:
        np.testing.assert_array_equal(server.result("real", x=x), wanted)
    for word, value in zip(words, wanted, strict=True):
        for x in word, {"dtype": "float16", "shape": [], "data": [word]}:
            np.testing.assert_array_equal(server.result("real", x=x), value)
    assert server.result("norm", x=[3, -4], ord="Inf") == 4
    assert server.result("real", x={"dtype": "uint8", "shape": [1], "data": "NA"}) == 52
    assert server.post("real", x={"dtype": "int32", "data": [1, "NA"]}).status == 400


@pytest.mark.parametrize(
    ("dtype", "body", "says"),
    [
        ("int32", [1, 3_000_000_000], "[1] is 3000000000"),
        ("int32", [0.4, 1], "[0] is 0.4"),
        ("int32", [1, "NaN"], "[1] is nan"),
        ("int32", np.float32([1, -np.inf]), "[1] is -inf"),
        ("int32", sparse(scipy.sparse.coo_array([[0, 0.5]])), "entry 0 is 0.5"),
        ("uint8", np.int8([1, -1]), "[1] is -1"),
        ("int64", [1, 2**63], "[1] is 9223372036854775808"),
        ("int64", np.array([1, 2.0**63]), "[1] is 9.2233720368547758e+18"),
        ("uint64", [1, 2**64], "[1] is 1.8446744073709552e+19"),
        ("bool", [1, 2], "[1] is 2"),
        ("float16", [1, 100_000], "[1] is 100000"),
        ("float32", np.array([1, 1e39]), "[1] is 9.9999999999999994e+38"),
        ("complex64", np.array([1, 1e39j]), "[1] is [0, 1e+39]"),
    ],
)
def test_a_patch_refuses_what_the_type_cannot_hold(client, dtype, body, says):
    stored = np.zeros((1, 2), dtype)
    client.put("x", stored)
    for target in ["x", "x?append=true"]:
        reply = client.send("PATCH", target, body)
        assert_problem(reply, 400, "invalid_argument", says=says)
        assert "astype" in reply.json["detail"]
        assert_same(client.fetch("x"), stored)
    client.patch("x", [1, True])
    assert client.fetch("x").all()


def test_a_patch_takes_what_the_type_holds(client):
    client.put("i", np.zeros(0, "int64"))
    parts = [[BIG, -(2.0**63)], [BIG, -0.0, True], np.uint64([2**63 - 1]), np.float16([3])]
    for rows in parts:
        client.patch("i?append=true", rows)
    assert client.fetch("i").tolist() == [int(value) for rows in parts for value in rows]
    client.put("f", np.zeros(4, "float16"))
    client.patch("f", [0.1, 1e-30, "NaN", "-Inf"])
    assert_same(client.fetch("f"), np.float16([0.1, 0, np.nan, -np.inf]))


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_concat_keeps_ids_beside_untyped_whole_numbers(client, dtype):
    ids, more = np.array([BIG], dtype), [5, BIG + 2]
    assert_same(client.result("concat", a=more, b=ids), np.array([*more, BIG], dtype))
    client.put("ids", ids)
    steps = [{"op": "concat", "a": ref("ids"), "b": "$more", "as": "once"}]
    steps += [{"op": "concat", "a": "$once", "b": "$more", "as": "twice"}]
    steps += [{"op": "concat", "a": "$twice", "b": [7.0], "as": "all"}]
    outputs = {"all": "$all", "more": "$more"}
    reply = client.call(
        "program", inputs={"more": more}, steps=steps, outputs=outputs, store={"all": "ids"}
    )
    assert_same(client.fetch("ids"), np.array([BIG, *more, *more, 7], dtype))
    assert reply["more"]["dtype"] == "float64"


def test_concat_says_what_it_cannot_keep(server):
    for dtype, number in [("uint64", -1), ("int64", 2**63)]:
        reply = server.post("concat", a=np.ones(1, dtype), b=[number])
        assert_problem(reply, 400, "invalid_argument", "/b", f"b[0] is {number}")
    for b in [0.5], np.ones(1, "uint64"), np.ones(1, "float32"):
        assert warning_codes(server.call("concat", a=np.array([BIG]), b=b)) == ["precision_lost"]
        assert warning_codes(server.call("concat", a=np.array([2**60]), b=b)) == []
    for a, wanted in [
        (np.int32([1]), "float64"),
        ([1], "float64"),
        (encode(np.ones(1), "bfloat16"), "bfloat16"),
    ]:
        reply = server.call("concat", a=a, b=[1001])
        assert warning_codes(reply) == []
        assert reply["result"]["dtype"] == wanted
        assert decode(reply["result"])[0] == 1
