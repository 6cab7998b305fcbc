import numpy as np
import pytest

from tests.http.checks import assert_problem, device_stats, ref
from tests.service import Server, decode, encode


def gemm(a, b, name="y", **fields):
    return {"op": "gemm", "a": a, "b": b, "as": name} | fields


def test_normal_equations(server, client, rng):
    x, y = rng.standard_normal((50, 3)), rng.standard_normal(50)
    client.put("samples", x)
    before = device_stats(server, "transfers")
    reply = client.call(
        "program",
        inputs={"x": ref("samples"), "y": y.tolist()},
        steps=[
            gemm("$x", "$x", "gram", transpose_a=True),
            gemm("$x", "$y", "x.y", transpose_a=True),
            {"op": "solve", "a": "$gram.result", "b": "$x.y", "as": "w"},
        ],
        outputs={'the "weights"\n': "$w", "gram": "$gram"},
        store={"gram": "gram"},
    )
    np.testing.assert_allclose(decode(reply['the "weights"\n']), np.linalg.lstsq(x, y)[0])
    assert reply["gram"] == {"ref": "gram", "dtype": "float64", "shape": [3, 3]}
    assert reply["meta"]["rcond"] > 0.1
    after = device_stats(server, "transfers")
    assert after["to_device_bytes"] - before["to_device_bytes"] == y.nbytes
    assert after["to_host_bytes"] - before["to_host_bytes"] == 24
    np.testing.assert_allclose(client.fetch("gram"), x.T @ x)


def test_names_rebind_and_operands_may_be_inline(server):
    reply = server.call(
        "program",
        inputs={"data": [[2]], "unused": [1]},
        steps=[gemm("$data", "$data", "data"), gemm("$data", [[3]], "data"), gemm([1], [1], None)],
        outputs={"data": "$data", "again": "$data"},
    )
    assert reply["data"] == reply["again"] == {"dtype": "float64", "shape": [1, 1], "data": [[12]]}


def test_inputs_may_be_outputs_and_names_may_swap(client):
    x = np.arange(6, dtype=np.int8).reshape(2, 3)
    client.put("a", [1])
    client.put("b", [2])
    reply = client.call(
        "program",
        inputs={"a": ref("a"), "b": ref("b"), "x": encode(x, order="F")},
        outputs={"a": "$b", "b": "$a", "x1": "$x", "x2": "$x", "x": "$x", "old": "$a"},
        store={"a": "a", "b": "b", "x1": "x1", "x2": "x2"},
    )
    assert np.array_equal(decode(reply["x"]), x)
    assert [decode(reply["old"]), client.fetch("a"), client.fetch("b")] == [1, 2, 1]
    client.patch("x1", [[9]])
    assert np.array_equal(client.fetch("x2"), x)


def test_a_thousand_steps_need_the_memory_of_a_few(backend):
    # The CPU would spend a minute on the full size.
    x = np.ones((12_500_000 if backend == "cuda" else 125_000, 2), np.float32)
    x[:, 1] = np.arange(len(x)) % 1000
    with Server("--backend", backend, "--devices", "0") as server:
        reply = server.call(
            "program",
            inputs={"x": x, "shear": np.float32([[1, 1], [0, 1]])},
            steps=[gemm("$x", "$shear", "x")] * 1000,
            outputs={"x": "$x"},
        )
        assert np.array_equal(decode(reply["x"]), x + np.float32([0, 1000]))
        assert device_stats(server)["peak_bytes"] < 2.2 * x.nbytes


def test_every_step_is_checked_before_any_runs(server):
    before = device_stats(server)["allocations"]
    steps = [gemm([[1]], [[1]]), gemm("$y", "$y"), gemm("$y", [1, 2])]
    reply = server.post("program", steps=steps, outputs={"y": "$y"})
    assert_problem(reply, 400, "shape_mismatch", "/steps/2/b")
    assert reply.json["step"] == 2
    assert device_stats(server)["allocations"] == before


def test_a_failing_step_is_named_and_nothing_is_stored(client):
    client.put("kept", [5])
    steps = [gemm([[0]], [[1]]), {"op": "solve", "a": "$y", "b": [1], "as": "x"}]
    outputs = {"y": "$y", "x": "$x"}
    reply = client.post("program", steps=steps, outputs=outputs, store={"y": "kept", "x": "new"})
    assert_problem(reply, 422, "singular_matrix", "/steps/1/a")
    assert reply.json["step"] == 1
    assert (list(client.locations()), client.fetch("kept")) == (["kept"], 5)
    assert "step" not in client.post("solve", a=[[0]], b=[1]).json


def test_no_budget_refuses_a_reply_once_something_is_stored():
    with Server("--backend", "cpu", "--host-memory", "2M") as server:
        server.put("count", [[0]])
        statuses = []
        for extra in range(300, 1800, 10):
            reply = server.post(
                "program",
                steps=[gemm([[1]], [[1]], c=ref("count"))],
                outputs={str(i): "$y" for i in range(extra)},
                store={"0": "count"},
            )
            statuses.append(reply.status)
        assert 0 < statuses.count(200) == server.fetch("count") < len(statuses)


def test_warnings_carry_their_step(server):
    steps = [
        {"op": "solve", "a": a, "b": [1, 1], "as": "x"}
        for a in (np.eye(2), np.diag([1, 1e-20]), np.eye(2))
    ]
    meta = server.call("program", steps=steps, outputs={"x": "$x"})["meta"]
    assert [(w["code"], w["step"]) for w in meta["warnings"]] == [("ill_conditioned", 1)]
    assert meta["rcond"] == 1e-20


def test_a_deadline_ends_a_long_program_and_stores_nothing(client):
    client.put("x", np.eye(1000))
    steps = [gemm("$x", "$x", "x")] * 5000
    fields = {"inputs": {"x": ref("x")}, "outputs": {"x": "$x"}, "store": {"x": "y"}}
    assert_problem(
        client.post("program", steps=steps, timeout_ms=150, **fields), 504, "deadline_exceeded"
    )
    assert list(client.locations()) == ["x"]


def test_limits(cpu_server):
    fields = {"inputs": {"y": [[1]]}, "outputs": {"y": "$y"}}
    assert cpu_server.post("program", steps=[gemm("$y", "$y")] * 10_000, **fields).status == 200
    reply = cpu_server.post("program", steps=[gemm("$y", "$y")] * 10_001, **fields)
    assert_problem(reply, 413, "too_large", "/steps", "10000")

    fields["inputs"]["y"] = np.eye(1100, dtype=np.float32)
    reply = cpu_server.post("program", steps=[gemm("$y", "$y")] * 10_000, **fields)
    assert_problem(reply, 413, "too_large", None, "--max-work")


@pytest.mark.parametrize(
    ("fields", "pointer", "says"),
    [
        ({"steps": [gemm("$z", [1])]}, "/steps/0/a", "neither an input"),
        ({"steps": [gemm("$y", [1])]}, "/steps/0/a", "earlier step"),
        ({"steps": [gemm("x", [1])]}, "/steps/0/a", "tensor belongs"),
        ({"steps": [gemm("$x.q", [1])]}, "/steps/0/a", "of an input"),
        ({"steps": [gemm("$x", None)]}, "/steps/0/b", "needs"),
        ({"steps": [gemm("$x", "$x", 3)]}, "/steps/0/as", "string"),
        ({"steps": [gemm("$x", "$x", store="s")]}, "/steps/0/store", "unknown field"),
        ({"steps": [gemm("$x", "$x"), {"op": "gem"}]}, "/steps/1/op", "gemm, solve"),
        ({"steps": [[]]}, "/steps/0", "object"),
        ({"steps": {"op": "gemm"}}, "/steps", "list"),
        ({"inputs": [[1]]}, "/inputs", "object"),
        ({"inputs": {"x": [None]}}, "/inputs/x/0", "null"),
        ({"outputs": {}}, "/outputs", "needs outputs"),
        ({"outputs": {"meta": "$y"}}, "/outputs/meta", "another name"),
        ({"outputs": {"y": "y"}}, "/outputs/y", "$name"),
        ({"outputs": {"y": "$y.q"}}, "/outputs/y", "did you mean 'result'"),
        ({"store": "s"}, "/store", "unknown output 'result'"),
        ({"outputs": {"a": "$y", "b": "$x"}, "store": {"a": "s", "b": "s"}}, "/store/b", "two"),
        ({"step": []}, "/step", "did you mean 'steps'"),
    ],
)
def test_bad_programs(cpu_server, fields, pointer, says):
    good = {"inputs": {"x": [1]}, "steps": [gemm("$x", "$x")], "outputs": {"y": "$y"}}
    reply = cpu_server.post("program", **good | fields)
    assert_problem(reply, 400, "invalid_argument", pointer, says)
    assert reply.json.get("step") == (int(pointer[7]) if pointer.startswith("/steps/") else None)


def test_a_missing_tensor_is_pointed_at(cpu_server):
    steps = [gemm([1], [1]), gemm([1], ref("gone"))]
    reply = cpu_server.post("program", steps=steps, outputs={"y": "$y"})
    assert_problem(reply, 404, "tensor_not_found", "/steps/1/b")
    assert (reply.json["step"], reply.json["ref"]) == (1, "gone")
    reply = cpu_server.post("program", inputs={"x": ref("gone")}, outputs={"x": "$x"})
    assert_problem(reply, 404, "tensor_not_found", "/inputs/x")
