"""A long JSON list is packed as it arrives, and must read as a short one does."""

import json

import numpy as np
import pytest

from tests.http.checks import assert_problem, assert_same, peak_growth
from tests.service import Server, decode

SHAPES = [(513,), (1500,), (700, 1), (3, 2000), (40, 41), (2, 600, 2), (9, 9, 9, 2), (2,) * 8]


def echo(caller, x, **fields):
    return caller.post("program", inputs={"x": x}, outputs={"x": "$x"}, **fields)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_types_and_shapes(caller, rng, shape):
    whole = rng.integers(-100, 100, shape)
    for values in [whole, whole > 0, whole / 7, whole * 1e300, whole + 2**53 - 50]:
        reply = echo(caller, values.tolist(), promotion="standard", encoding="base64")
        assert_same(decode(reply.success()["x"]), values)
    for dtype in ["int8", "float16", "float32", "complex64"]:
        is_complex = dtype == "complex64"
        data = np.stack([whole, -whole], -1) if is_complex else whole
        reply = echo(caller, {"data": data.tolist(), "dtype": dtype}, encoding="base64")
        assert_same(
            decode(reply.success()["x"]),
            (whole - 1j * whole if is_complex else whole).astype(dtype),
        )


@pytest.mark.parametrize(
    "item",
    ["1.0", "-0", "true", '"NaN"', '"-Infinity"', "1E2", "1e-400", str(2**63), str(2**53 + 1),
     "1e30", "null", '"x"', '"7"', "[1]", "[]", "{}", "300", "0.5", "1e999", "01", "1 2",
     "1.", "", "tru"],
)  # fmt: skip
def test_one_odd_item_counts_as_it_does_in_a_short_list(caller, item):
    def outcome(form, row, count, dtype):
        rows = ",\n ".join([row % "1"] * count + [row % item] + [row % "2"] * count)
        text = f'{{"inputs": {{"x": {{"dtype": {dtype}, "data": [{rows}]}}}}, {form}}}'
        reply = caller.request("POST", "/v1/program", text.encode()).json
        if "x" in reply:
            return reply["x"]["dtype"], repr(reply["x"]["data"][count - 1 : count + 2])
        detail, _, place = reply["detail"].partition(", at byte ")
        before = text[: int(place.split(";")[0])][-4:] if place else ""
        return detail, before, reply.get("pointer", "").replace(f"/{count}", "/N", 1)

    form = '"outputs": {"x": "$x"}, "promotion": "standard"'
    for row in ["%s", "[3, %s]"]:
        for dtype in ["null", '"int8"', '"float16"']:
            assert outcome(form, row, 777, dtype) == outcome(form, row, 5, dtype)


def test_lists_that_are_no_tensor(caller):
    pieces = [[i] * (1 + i % 2) for i in range(600)]
    assert_same(caller.result("concat", tensors=pieces), np.concatenate(pieces).astype(float))
    assert caller.result("stack", tensors=[[1] * 600] * 3).shape == (3, 600)
    reply = caller.post("reshape", x=[1], shape=[1] * 600)
    assert_problem(reply, 400, "invalid_argument", "/shape/1", "hundreds of numbers")
    loop = {"op": "repeat", "count": 1, "carry": {"v": [[1] * 600, "$v"]}, "steps": [], "as": "l"}
    assert caller.result("program", steps=[loop], outputs={"result": "$l.v"}).sum() == 600


def test_a_saved_program_keeps_them(caller, rng):
    inputs = {"w": rng.random((300, 3)).tolist(), "n": list(range(900)), "b": [True] * 900}
    definition = {"inputs": inputs, "outputs": {"w": "$w"}}
    caller.request("PUT", "/v1/programs/p", json.dumps(definition).encode()).success()
    assert json.dumps(caller.get("/v1/programs/p")) == json.dumps(definition)
    assert caller.outputs("programs/p")[0].tolist() == inputs["w"]
    assert caller.request("DELETE", "/v1/programs/p").status == 204


def test_the_budget_needs_only_twice_the_tensor():
    rows = 3_900_000
    body = b"[" + b"[1]," * (rows - 1) + b"[1]]"
    with Server("--backend", "cpu", "--host-memory", "80M") as server:
        reply, growth = peak_growth(server, lambda: server.request("PUT", "/v1/tensors/x", body))
        assert reply.success()["shape"] == [rows, 1]
        assert growth < 5 * 8 * rows  # the CPU backend's device is in the process too
