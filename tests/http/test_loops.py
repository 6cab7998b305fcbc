"""`repeat`. On the CPU these run in linalgd_faulty, which gives that backend graphs."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse

from tests.http.checks import (
    assert_nothing_left,
    assert_problem,
    device_stats,
    eventually,
    read_reply,
    ref,
    send_head,
    sparse,
    step,
)
from tests.service import Caller, Server, decode, to_json

ENDLESS = 2**31 - 1


@pytest.fixture(scope="module")
def server(backend):
    with Server("--backend", backend, program="linalgd_faulty") as running:
        yield running


def loop(count, *steps, name="loop", **fields):
    return {"op": "repeat", "count": count, "steps": steps, "as": name} | fields


def program(inputs, *steps, outputs="x"):
    names = {name: f"$loop.{name}" for name in outputs.split()}
    return {"inputs": inputs, "steps": steps, "outputs": names}


def run(caller, *parts, **fields):
    reply = caller.call("program", **program(*parts, **fields))
    return {key: value if key == "meta" else decode(value) for key, value in reply.items()}


def counting(count, **fields):
    return program({"x": 0}, loop(count, step("add", "x", a="$x", b=1), carry=["x"], **fields))


@pytest.mark.parametrize("count", [0, 1, 2, 3, 49, 50, 1001])
def test_it_gives_the_bits_of_the_unrolled_program(client, rng, count):
    inputs = {"x": rng.standard_normal(7), "y": np.ones(7), "m": rng.standard_normal((7, 7)) / 3}
    body = [
        step("gemm", "t", a="$m", b="$x"),
        step("add", "t", a="$t", b="$y"),
        step("slice", "y", x="$x", slice="::-1"),
        step("tanh", "x", x="$t"),
    ]
    got = run(client, inputs, loop(count, *body, carry=["x", "y"]), outputs="x y iterations")
    flat = client.call("program", inputs=inputs, steps=body * count, outputs={"x": "$x", "y": "$y"})
    assert got["iterations"] == count
    assert all(np.array_equal(got[name], decode(flat[name])) for name in "xy")
    assert count < 1000 or got["meta"]["graph_passes"] > 0.9 * count


def test_the_body_changes_no_outer_name_and_no_stored_tensor(client):
    client.put("x", [1, 2])
    body = step("add", "x", a="$x", b="$y"), step("add", "y", a="$y", b=1)
    fields = program({"x": ref("x"), "y": 10}, loop(300, *body, carry="x"))
    reply = client.call("program", **fields | {"outputs": {"x": "$x", "y": "$y", "z": "$loop.x"}})
    assert [decode(reply[name]).tolist() for name in "xyz"] == [[1, 2], 10, [3001, 3002]]
    assert client.fetch("x").tolist() == [1, 2]


def test_carried_values_may_swap_share_or_stay(client):
    carry = {"a": [1, "$b"], "b": [2, "$a"], "c": [0, "$n"], "d": [0, "$n"], "e": [[7], "$e"]}
    got = run(
        client, {}, loop(501, step("add", "n", a="$c", b="$a"), carry=carry), outputs="a b c d e"
    )
    assert [got[name].tolist() for name in "abcde"] == [2, 1, 751, 751, [7]]


@pytest.mark.parametrize("every", [1, 3, 64, 5000])
@pytest.mark.parametrize("dtype", ["int8", "float32", "complex128"])
def test_collected_rows(client, every, dtype):
    table = np.arange(3000).reshape(1000, 3).astype(dtype)
    body = (
        step("take", "row", x="$table", indices="$i"),
        step("slice", "back", x="$row", slice="::-1"),
    )
    fields = {"index": "i", "collect": ["i", "row", "back"], "collect_every": every}
    got = run(client, {"table": table}, loop(1000, *body, **fields), outputs="i row back")
    assert got["i"].dtype == np.int64
    assert np.array_equal(got["i"], np.arange(1000)[::every])
    assert np.array_equal(got["row"], table[::every])
    assert np.array_equal(got["back"], table[::every, ::-1])


@pytest.mark.parametrize("last", [0, 1, 2, 23, 24, 25, 100, 777, 20_001])
def test_until_ends_at_the_very_pass(client, last):
    body = step("add", "x", a="$x", b=1), step("equal", "done", a="$i", b=last)
    fields = {"carry": ["x"], "index": "i", "until": "$done", "collect": {"seen": "$x"}}
    got = run(client, {"x": [0, 10]}, loop(ENDLESS, *body, **fields), outputs="x seen iterations")
    assert got["iterations"] == last + 1
    assert got["x"].tolist() == [last + 1, last + 11]
    assert np.array_equal(got["seen"], np.arange(1, last + 2)[:, None] + [0, 10])
    assert last < 500 or got["meta"]["graph_passes"] > 0.9 * last


def test_rows_of_a_loop_that_ends_early_feed_later_steps_and_can_be_stored(client):
    body = loop(100, step("equal", "done", a="$i", b=4), index="i", until="$done", collect=["i"])
    steps = [body, step("sum", "total", x="$loop.i")]
    outputs = {"total": "$total", "rows": "$loop.i"}
    reply = client.call("program", steps=steps, outputs=outputs, store={"rows": "rows"})
    assert decode(reply["total"]) == 10
    assert client.fetch("rows").tolist() == [0, 1, 2, 3, 4]


def test_a_loop_of_no_passes_is_checked_and_runs_nothing(client):
    singular = step("solve", "y", a=np.zeros((2, 2)), b=np.ones(2))
    got = run(client, {"x": 5}, loop(0, singular, carry=["x"], collect=["y"]), outputs="x y")
    assert (got["x"], got["y"].shape) == (5, (0, 2))
    reply = client.post("program", **program({"x": 5}, loop(0, singular | {"b": [1]}, carry=["x"])))
    assert_problem(reply, 400, "shape_mismatch", "/steps/0/steps/0/b", "solve: ")


def test_loops_nest_four_deep(client):
    def nest(depth):
        if depth == 0:
            return [step("add", "x", a="$x", b="$i1"), step("add", "x", a="$x", b="$i4")]
        inner = loop(3 if depth < 4 else 50, *nest(depth - 1), carry=["x"], index=f"i{depth}")
        return [inner, step("positive", "x", x="$loop.x")]

    assert run(client, {"x": 0}, *nest(4))["x"] == 50 * 9 * 3 + 27 * sum(range(50))
    reply = client.post("program", **program({"x": 0}, *nest(5)))
    assert_problem(reply, 400, "invalid_argument", "/steps/0" * 5, "4 deep")


def test_an_inner_loop_ends_early_and_collects(client):
    inner = loop(
        ENDLESS, step("equal", "done", a="$i", b="$j"), index="j", until="$done", collect=["j"]
    )
    body = inner, step("sum", "total", x="$loop.j")
    got = run(client, {}, loop(150, *body, index="i", collect=["total"]), outputs="total")
    assert np.array_equal(got["total"], np.cumsum(np.arange(150)))


@pytest.mark.parametrize("bad", [0, 1, 30, 700])
def test_an_error_names_its_pass_and_stores_nothing(client, bad):
    body = step("take", "y", x=np.ones(bad), indices="$i"), step("add", "x", a="$x", b="$y")
    fields = program({"x": 0}, step("abs", "x", x="$x"), loop(5000, *body, carry=["x"], index="i"))
    reply = client.post("program", **fields, store={"x": "x"})
    says = f"take in pass {bad}: indices is {bad}"
    assert_problem(reply, 422, "index_out_of_range", "/steps/1/steps/0/indices", says)
    assert reply.json["step"] == 1
    assert client.locations() == {}


def test_an_error_after_the_end_is_none(client):
    body = step("take", "y", x=np.arange(400.0), indices="$i"), step("equal", "done", a="$y", b=399)
    got = run(client, {}, loop(5000, *body, index="i", until="$done"), outputs="iterations")
    assert got["iterations"] == 400


def scaled_solves(scales):
    """Each pass solves with diag(1, scale)."""
    matrices = np.eye(2) * np.stack([np.ones(len(scales)), scales], 1)[:, None]
    body = step("take", "a", x="$all", indices="$i"), step("solve", "x", a="$a", b=[1, 1])
    return {"all": matrices}, loop(len(scales), *body, index="i", collect=["x"])


def test_a_solve_warns_fails_and_reports_its_condition_to_the_pass(client):
    scales = np.ones(900)
    scales[555] = 2.0**-20
    got = run(client, *scaled_solves(scales))
    assert got["meta"]["rcond"] == pytest.approx(2.0**-20, rel=1e-5)
    assert got["meta"]["warnings"] == []
    scales[[600, 601, 800]] = 2.0**-60
    got = run(client, *scaled_solves(scales))
    assert np.array_equal(got["x"][:, 1], 1 / scales)
    [warning] = got["meta"]["warnings"]
    assert (warning["code"], warning["step"]) == ("ill_conditioned", 0)
    assert warning["detail"].startswith("solve in pass 600: ")
    scales[850] = 0
    reply = client.post("program", **program(*scaled_solves(scales)))
    assert_problem(reply, 422, "singular_matrix", "/steps/0/steps/1/a", "solve in pass 850: ")


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_single_precision_has_its_own_limit_in_a_graph(client, dtype):
    inputs, steps = scaled_solves(np.where(np.arange(300) == 250, 1e-10, 1))
    [warning] = run(client, {"all": inputs["all"].astype(dtype)}, steps)["meta"]["warnings"]
    assert warning["detail"].startswith("solve in pass 250: ")


def test_a_warning_in_every_pass_comes_once(client):
    big = np.full(2000, 2**60 + 1)
    body = step("take", "n", x=big, indices="$i"), step("add", "x", a="$x", b="$n")
    got = run(client, {"x": np.zeros(1)}, loop(2000, *body, index="i", carry=["x"]))
    assert got["x"] == 2000 * 2.0**60
    assert [warning["code"] for warning in got["meta"]["warnings"]] == ["precision_lost"]


@pytest.mark.parametrize("source", ["stored", "inline", "computed"])
def test_a_matrix_that_does_not_change_is_factored_once(client, rng, source):
    """A body that factors cannot be a graph."""
    a = np.linalg.qr(rng.standard_normal((40, 40)))[0]
    client.put("a", a)
    matrix = {"stored": ref("a"), "inline": a, "computed": "$a"}[source]
    body = step("positive", "a", x=a), step("solve", "x", a=matrix, b="$x")
    got = run(client, {"x": np.ones(40)}, loop(300, *body, carry=["x"]))
    np.testing.assert_allclose(got["x"], np.linalg.matrix_power(a.T, 300).sum(1), atol=1e-10)
    assert got["meta"]["graph_passes"] > 250
    assert got["meta"].get("factorization") == ("computed" if source == "stored" else None)


@pytest.mark.parametrize("kind", ["tall", "refined", "deficient", "wide", "mixed", "rtol"])
def test_least_squares_factor_a_fixed_matrix_once(client, rng, kind):
    a = rng.standard_normal((2, 6, 9) if kind == "wide" else (2, 30, 9)).astype(np.float32)
    a[{"deficient": np.s_[:], "mixed": np.s_[:1]}.get(kind, np.s_[:0]), :, 3] = 0
    if kind == "refined":
        a[..., 1] = a[..., 0] + a[..., 1] / 30_000
    client.put("a", a)
    fit = step("lstsq", "fit", a=ref("a"), b="$x", **{"rtol": 0.5} if kind == "rtol" else {})
    body = [fit, step("gemm", "y", a=ref("a"), b="$fit.result"), step("cos", "x", x="$y")]
    inputs = {"x": np.ones((*a.shape[:2], 2), np.float32)}
    flat = client.call("program", inputs=inputs, steps=body * 100, outputs={"x": "$x"})
    # A fused kernel that is ready late in a loop ends its graph, so they are all compiled first.
    run(client, inputs, loop(100, *body, carry=["x"]))
    eventually(lambda: client.get("/v1/stats")["fused_kernels"]["pending"] == 0)
    client.put("a", a)
    for _ in range(2):  # the second finds the factors in the cache
        got = run(client, inputs, loop(100, *body, carry=["x"]))
        assert np.array_equal(got["x"], decode(flat["x"]))
        assert got["meta"]["graph_passes"] > 80


@pytest.mark.parametrize("kind", ["int16", "float32", "sparse", "made dense"])
def test_a_fixed_input_is_converted_once(backend, rng, kind):
    a = rng.integers(-1, 2, (300, 300))
    narrow = a.astype("int16" if kind == "int16" else "float32")
    body = step("take", "y", x=ref("a"), indices="$i")
    if kind != "made dense":
        body = step("gemm", "y", a=ref("a"), b="$x")
    x = wanted = np.ones(300, "float32" if kind == "made dense" else "float64")
    for i in range(60):
        wanted = np.sign(a[i] if kind == "made dense" else a @ wanted)
    with Server("--backend", backend, "--devices", "0") as server:
        server.put("a", narrow if kind == narrow.dtype else sparse(scipy.sparse.csr_array(narrow)))
        before = device_stats(server)["used_bytes"]
        steps = loop(60, body, step("sign", "x", x="$y"), carry=["x"], index="i")
        assert np.array_equal(run(server, {"x": x}, steps)["x"], wanted)
        assert device_stats(server)["used_bytes"] - before >= 4 * a.size  # the copy is cached
        server.request("DELETE", "/v1/tensors/a")
        assert_nothing_left(server)


def test_a_loop_that_has_no_room_for_its_copies_still_fuses(backend):
    body = [step("gemm", "x", a=ref(name), b="$x") for name in "abcd"]
    body += [
        step("subtract", "d", a="$x", b=np.zeros((3000, 1))),
        step("max", "x", x="$d", axis=0),
    ]
    with Server("--backend", backend, "--devices", "0", "--device-memory", "5M") as server:
        for name in "abcd":
            server.put(name, np.eye(400, dtype=np.int8))
        got = run(server, {"x": np.arange(400.0)}, loop(3, *body, carry=["x"]))
    assert np.array_equal(got["x"], np.arange(400))


def test_an_inner_loop_factors_anew_what_an_outer_one_changes(client):
    inner = loop(3, step("lstsq", "fit", a="$a", b="$x"), carry={"x": [[8], "$fit.result"]})
    body = step("add", "a", a=[[1]], b="$i"), inner
    got = run(client, {}, loop(60, *body, index="i", collect={"x": "$loop.x"}))
    np.testing.assert_allclose(got["x"][:, 0], 8 / np.arange(1, 61) ** 3)


def test_a_value_that_only_an_inner_loop_leaves_alone_is_checked_in_each_pass(client):
    big = np.ones(300, np.int64)
    big[200] = 2**60 + 1
    inner = loop(2, step("add", "x", a="$x", b="$n", promotion="standard"), carry={"x": [0, "$x"]})
    body = step("take", "n", x=big, indices="$i"), inner, step("add", "x", a="$x", b="$n")
    got = run(client, {"x": np.zeros(1)}, loop(300, *body, index="i", carry=["x"]))
    [warning] = got["meta"]["warnings"]
    assert warning["detail"].startswith("add in pass 200: ")


def test_generalised_eigenvalues_keep_the_factor_of_a_fixed_b(client, rng):
    a, b = (m @ m.T + np.eye(5) for m in rng.standard_normal((2, 5, 5)))
    client.put("b", b)
    body = step("multiply", "a", a=a, b="$i"), step("eigh", "e", a="$a", b=ref("b"))
    fields = loop(4, *body, index="i", collect={"x": "$e.eigenvalues"})
    for factorization in "computed", "reused":
        got = run(client, {}, fields)
        np.testing.assert_allclose(got["x"], np.outer(range(4), scipy.linalg.eigvalsh(a, b)))
        assert got["meta"]["factorization"] == factorization


def test_what_does_not_change_counts_once_toward_the_limit_on_work(backend):
    square = np.eye(100)
    with Server("--backend", backend, "--max-work", "3e8") as server:

        def reply(b, count, **fields):
            body = step("gemm", "y", a=square, b=b), step("less", "done", a="$i", b=0)
            fields = program({"x": square}, loop(count, *body, carry=["x"], index="i", **fields))
            return server.post("program", **fields)

        assert reply(square, 1000).status == 200
        assert reply("$x", 100).status == 200
        assert_problem(reply("$x", 200), 413, "too_large", None, "--max-work")
        assert reply("$x", 200, until="$done").status == 200


def test_a_body_that_cannot_be_a_graph_still_runs(client, rng):
    a = rng.standard_normal((70, 70)) + 70 * np.eye(70)
    body = step("add", "b", a=a, b="$i"), step("solve", "x", a="$b", b=np.ones(70))
    got = run(client, {}, loop(200, *body, index="i", collect=["x"]))
    np.testing.assert_allclose(got["x"], [np.linalg.solve(a + i, np.ones(70)) for i in range(200)])


def test_sizes_may_depend_on_the_data_in_a_pass(client):
    body = [
        step("less", "mask", a=np.arange(300), b="$i"),
        step("nonzero", "found", x="$mask"),
        step("sum", "x", x="$found"),
    ]
    got = run(client, {}, loop(200, *body, index="i", collect=["x"]))
    assert np.array_equal(got["x"], [i * (i - 1) / 2 for i in range(200)])
    reply = client.post("program", **program({}, loop(0, *body, index="i", collect=["x"])))
    assert_problem(reply, 400, "shape_mismatch", "/steps/0/count", "no shape without a pass")
    fields = program({}, loop(9, *body, index="i", collect=["found"]), outputs="found")
    assert_problem(
        client.post("program", **fields), 400, "shape_mismatch", "/steps/0/collect/0", "pass 1"
    )


def test_seeded_numbers_depend_only_on_the_seed_and_the_passes(client, cpu_server):
    def draws(caller, outer, inner, **seed):
        drawing = step("random", "x", shape=[5], distribution="uniform", **seed)
        steps = loop(outer, loop(inner, drawing, collect=["x"]), collect={"x": "$loop.x"})
        return run(caller, {}, steps)["x"]

    many = draws(client, 200, 3, seed=1)
    assert len(np.unique(many)) == many.size
    assert abs(many.mean() - 0.5) < 0.03
    assert np.array_equal(many, draws(cpu_server, 200, 3, seed=1))
    assert np.array_equal(many[:2], draws(client, 2, 300, seed=1)[:, :3])
    others = [many, draws(client, 200, 3, seed=2), draws(client, 200, 3), draws(client, 200, 3)]
    assert len(np.unique(others)) == 4 * many.size


@pytest.mark.parametrize("level", range(3))
def test_promotion_reaches_into_the_bodies_below_it(client, level):
    inner = loop(100, step("add", "x", a="$x", b=1), carry=["x"], name="inner")
    outer = loop(3, inner, carry={"x": ["$x", "$inner.x"]})
    fields = program({"x": np.array(2**60)}, outer, step("add", "after", a="$loop.iterations", b=1))
    fields["outputs"]["after"] = "$after"
    [fields, outer, inner][level]["promotion"] = "standard"
    reply = client.call("program", **fields)
    assert decode(reply["x"]).item() == 2**60 + 300
    assert reply["after"]["dtype"] == ("float64" if level else "int64")


def test_an_untyped_integer_is_carried_exactly_or_with_a_warning(client):
    fields = counting(2, promotion="standard") | {"inputs": {"x": 2**60 + 1}}
    assert decode(client.call("program", **fields)["x"]).item() == 2**60 + 3
    reply = client.call("program", **counting(2) | {"inputs": {"x": 2**60 + 1}})
    assert [(w["code"], w["step"]) for w in reply["meta"]["warnings"]] == [("precision_lost", 0)]


def test_work_that_depends_on_the_data_is_limited_in_every_pass():
    body = [
        step("multiply", "mask", a=np.ones(600), b="$i"),
        step("nonzero", "found", x="$mask"),
        step("gemm", "m", a="$found", b="$found", transpose_b=True),
        step("gemm", "m", a="$m", b="$m"),
    ]
    with Server("--backend", "cpu", "--max-work", "1e8") as server:
        reply = server.post(
            "program", **program({}, loop(2, *body, index="i"), outputs="iterations")
        )
        assert_problem(reply, 413, "too_large", "/steps/0/steps/3", "--max-work")


def test_a_huge_value_that_does_not_change_stays_fused(backend, rng):
    p, q = rng.integers(-3, 4, (2, 1000)).astype(float)
    body = [
        step("subtract", "d", a=p[:, None], b=q),
        step("multiply", "d", a="$d", b="$x"),
        step("max", "x", x="$d", axis=1),
        step("remainder", "x", a="$x", b=7),
    ]
    with Server("--backend", backend, "--device-memory", "4M", program="linalgd_faulty") as server:
        got = run(server, {"x": q}, loop(30, *body, carry=["x"]))["x"]
    x = q
    for _ in range(30):
        x = ((p[:, None] - q) * x).max(1) % 7
    assert np.array_equal(got, x)


ADD = step("add", "x", a="$x", b=1)


@pytest.mark.parametrize(
    ("fields", "code", "pointer", "says"),
    [
        ({"count": None}, "invalid_argument", "/count", "needs"),
        ({"count": -1}, "invalid_argument", "/count", "2147483647"),
        ({"count": "$x"}, "invalid_argument", "/count", "not one number"),
        ({"steps": None}, "invalid_argument", "/steps", "needs steps"),
        ({"steps": [ADD | {"c": 1}]}, "invalid_argument", "/steps/0/c", "add: "),
        ({"steps": [ADD | {"b": "$z"}]}, "invalid_argument", "/steps/0/b", "add: "),
        ({"steps": [ADD | {"b": ref("no")}]}, "tensor_not_found", "/steps/0/b", "no"),
        ({"steps": [step("sum", "x", x="$x")]}, "shape_mismatch", "/carry/0", "[2] and ends"),
        ({"steps": [step("less", "x", a="$x", b=1)]}, "invalid_argument", "/carry/0", "bool"),
        ({"steps": [ADD | {"b": "x"}]}, "invalid_argument", "/steps/0/b", 'write "$x"'),
        ({"carry": 3}, "invalid_argument", "/carry", "list"),
        ({"carry": ["x", "z"]}, "invalid_argument", "/carry/1", "first value"),
        ({"carry": ["$x"]}, "invalid_argument", "/carry/0", "without its $"),
        ({"carry": {"x": 1}}, "invalid_argument", "/carry/x", "pair"),
        ({"carry": ["x", "s"]}, "invalid_argument", "/carry/1", "sparse"),
        ({"carry": {"x": [1, "$x"], "y": [1, "$s"]}}, "invalid_argument", "/carry/y", "sparse"),
        ({"collect": {"rows": "$s"}}, "invalid_argument", "/collect/rows", "sparse"),
        ({"collect": ["x"]}, "invalid_argument", "/collect/0", "twice"),
        ({"collect": {"iterations": "$x"}}, "invalid_argument", "/collect/iterations", "own"),
        ({"collect_every": 0}, "invalid_argument", "/collect_every", "1"),
        ({"index": "x"}, "invalid_argument", "/index", "twice"),
        ({"until": "$x"}, "invalid_argument", "/until", "bool of one element"),
        ({"untill": "$x"}, "invalid_argument", "/untill", "until"),
    ],
)
def test_mistakes(cpu_server, fields, code, pointer, says):
    inputs = {"x": [1, 2], "s": sparse(scipy.sparse.eye_array(2, format="csr"))}
    reply = cpu_server.post("program", **program(inputs, loop(3, ADD, carry=["x"]) | fields))
    assert_problem(reply, 404 if "not_found" in code else 400, code, f"/steps/0{pointer}", says)


def test_the_limit_on_steps_counts_them_as_written(cpu_server):
    assert run(cpu_server, {"x": 0}, loop(2, *[ADD] * 9999, carry=["x"]))["x"] == 19998
    reply = cpu_server.post("program", **program({"x": 0}, loop(2, *[ADD] * 10000, carry=["x"])))
    assert_problem(reply, 413, "too_large", "/steps", "10000")


def test_memory_is_that_of_one_pass(backend):
    x = np.zeros(1 << 16)
    body = (
        step("concat", "y", tensors=["$x"] * 4),
        step("slice", "y", x="$y", slice="::4"),
        ADD | {"a": "$y"},
    )
    flags = "--backend", backend, "--devices", "0", "--device-memory", "4M", "--host-memory", "16M"
    with Server(*flags, program="linalgd_faulty") as server:
        assert np.all(run(server, {"x": x}, loop(300, *body, carry=["x"]))["x"] == 300)
        assert run(server, {"x": [0]}, loop(20_000, *body, carry=["x"]))["x"] == 20_000
        assert_nothing_left(server)


def test_a_deadline_or_a_client_that_leaves_stops_it(server):
    def seconds_to_stop():
        began = time.monotonic()
        eventually(lambda: device_stats(server, "contexts")["busy"] == 0)
        return time.monotonic() - began

    def after_leaving():
        body = to_json(counting(ENDLESS))
        with send_head(server, "/v1/program", len(body)) as sock:
            sock.sendall(body)
            eventually(lambda: device_stats(server, "contexts")["busy"] == 1)
        return seconds_to_stop()

    def after_the_deadline():
        reply = server.post("program", **counting(ENDLESS), timeout_ms=100)
        assert_problem(reply, 504, "deadline_exceeded")
        return seconds_to_stop()

    for stop in after_leaving, after_the_deadline:
        assert np.median([stop() for _ in range(5)]) < 0.1
    assert_nothing_left(server)


def test_long_loops_take_turns_with_each_other_and_with_short_work(backend):
    flags = "--backend", backend, "--devices", "0", "--contexts", "1"
    with Server(*flags, program="linalgd_faulty") as server, ThreadPoolExecutor(3) as threads:
        body = to_json(counting(ENDLESS))
        inner = loop(700, step("solve", "x", a=np.eye(20), b="$x"), ADD, carry=["x"], name="inner")
        nested = loop(10, inner, carry={"x": ["$x", "$inner.x"]}, collect={"seen": "$inner.x"})
        with send_head(server, "/v1/program", len(body)) as sock:
            sock.sendall(body)
            eventually(lambda: device_stats(server, "contexts")["busy"] == 1)
            for got in threads.map(
                lambda i: run(
                    Caller(server.port), {"x": np.full(20, i, float)}, nested, outputs="seen"
                ),
                [0, 0, 0],
            ):
                assert np.array_equal(got["seen"][:, 7], 700 * np.arange(1, 11))
            assert server.result("add", a=1, b=2, timeout_ms=1000) == 3
        assert_nothing_left(server)


def test_a_suspended_loop_holds_up_no_short_work_and_no_memory_after_its_deadline(backend):
    def start(fields):
        sock = send_head(server, "/v1/program", len(body := to_json(fields)))
        sock.sendall(body)
        return sock

    def filling(count):
        return step("full", "x", shape=[count // 8])

    flags = "--backend", backend, "--devices", "0", "--contexts", "1", "--device-memory", "4M"
    holding = program({}, filling(1 << 20), loop(10**8, ADD, carry=["x"]), outputs="iterations")
    with Server(*flags) as server, start(holding | {"timeout_ms": 1500}) as first:
        eventually(lambda: device_stats(server)["used_bytes"] >= 2 << 20)
        with start({"steps": [filling(3 << 20), step("sum", "x", x="$x")], "outputs": {"x": "$x"}}):
            eventually(lambda: server.get("/v1/stats")["queue"]["depth"] > 0)
            assert server.result("add", a=np.ones(9999), b=2, timeout_ms=700)[0] == 3
        with start(counting(ENDLESS) | {"priority": "high"}):
            assert read_reply(first).status == 504
            eventually(lambda: device_stats(server)["used_bytes"] < 1 << 20)


BODIES = {
    "fft": [step("fft", "y", x="$x"), step("ifft", "y", x="$y"), step("real", "y", x="$y")],
    "sort": [step("sort", "y", x="$x")],
    "topk": [step("topk", "t", x="$x", k=12), step("positive", "y", x="$t.values")],
    "scan": [step("cumulative_sum", "y", x="$x", axis=1)],
    "softmax": [step("softmax", "y", x="$x")],
    "inv": [step("add", "y", a="$x", b=30 * np.eye(12)), step("inv", "y", a="$y")],
    "cholesky": [
        step("gemm", "y", a="$x", b="$x", c=np.eye(12), beta=1, transpose_a=True),
        step("cholesky", "y", a="$y"),
    ],
    "definite": [
        step("concat", "y", tensors=["$x"] * 4, axis=1),
        step("gemm", "a", a="$y", b="$y", c=np.eye(48), beta=1, transpose_a=True),
        step("transpose", "b", x="$y"),
        step("solve", "y", a="$a", b="$b", assume="positive_definite"),
        step("slice", "y", x="$y", slice=":12"),
    ],
    "complex determinant": [
        step("fft", "y", x="$x"),
        step("add", "y", a="$y", b=30 * np.eye(12)),
        step("slogdet", "d", a="$y"),
        step("positive", "y", x="$d.logabsdet"),
    ],
    "convolve": [step("convolve", "y", x="$x", w=np.ones((3, 3)) / 9, mode="same")],
    "conv": [
        step("reshape", "y", x="$x", shape=[1, 4, 6, 6]),
        step("conv", "y", x="$y", w=np.ones((4, 4, 3, 3)) / 9, padding=1),
        step("reshape", "y", x="$y", shape=[12, 12]),
    ],
    "pad": [step("slice", "y", x="$x", slice="2:,:-2"), step("pad", "y", x="$y", width=1, value=2)],
    "scatter": [step("scatter", "y", x="$x", indices=[3, 1, 3], values=0.5)],
    "sparse": [
        step(
            "gemm",
            "y",
            b="$x",
            a={"format": "coo", "shape": [12, 12], "row": [0, 5], "col": [3, 5], "values": [2, 3]},
        )
    ],
    "half": [
        step("astype", "y", x="$x", dtype="float16"),
        step("gemm", "y", a="$y", b="$y", dtype="float32"),
    ],
}


@pytest.mark.parametrize("kind", BODIES)
def test_each_kind_of_step_gives_in_a_loop_what_it_gives_unrolled(backend, rng, kind):
    body = [*BODIES[kind], step("add", "y", a="$y", b="$x"), step("sin", "x", x="$y")]
    inputs = {"x": rng.standard_normal((12, 12))}
    with Server("--backend", backend, "--contexts", "1") as server:
        got = run(server, inputs, loop(150, *body, carry=["x"]))
        flat = server.call("program", inputs=inputs, steps=body * 150, outputs={"x": "$x"})
    assert np.array_equal(got["x"], decode(flat["x"]))
    assert ("graph_passes" in got["meta"]) == (backend == "cuda")


def test_captures_disturb_no_other_work(backend, rng):
    a = rng.standard_normal((60, 60))

    def work(number):
        for i in range(12):
            if number % 2:
                assert decode(server.call("program", **counting(500))["x"]) == 500
            else:
                op = ["svd", "eig", "qr", "fft"][i % 4]
                server.call(op, **({"x": a[: 7 + i + number]} if op == "fft" else {"a": a}))

    with Server("--backend", backend) as server, ThreadPoolExecutor(6) as threads:
        list(threads.map(work, range(6)))
