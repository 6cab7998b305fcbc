"""Loops, scans and functions of linalgd.xp."""

import gc

import linalgd
import numpy as np
import pytest
from linalgd import xp

from tests.service import Caller

pytestmark = pytest.mark.usefixtures("device")


def test_a_loop_runs_its_python_once_and_stops_at_until(rng):
    a, calls = rng.random((5, 5)), []
    m = xp.asarray(a) * 1

    def body(x, _, count):
        calls.append(1)
        y = m @ x
        y /= xp.linalg.vector_norm(y)
        return y, xp.max(abs(y - x)), count + 1

    first = xp.ones(5)
    x, change, count = xp.loop(body, (first, 1.0, 0), 1000, lambda _, change, __: change < 1e-12)
    np.testing.assert_allclose(a @ np.asarray(x), max(np.linalg.eigvals(a).real) * np.asarray(x))
    assert (len(calls), count.dtype, first.tolist()) == (1, xp.int64, [1] * 5)
    assert float(change) < 1e-12
    assert 5 < int(count) < 100
    assert xp.loop(lambda a, b: (b, a), (1, 2), 3)[0].item() == 2
    assert xp.loop(lambda a: a + 1, (first,), 0)[0].tolist() == [1] * 5


def test_loops_nest_and_see_outer_values():
    def outer(total, i):
        (inner,) = xp.loop(lambda x: x + i, (total,), 3)
        (constant,) = xp.loop(lambda x: x * 2, (1,), 4)
        return inner + constant, i + 1

    assert int(xp.loop(outer, (0, 0), 5)[0]) == 3 * 10 + 5 * 16


def test_scan_is_as_in_jax():
    xs = {"a": xp.arange(4.0), "b": xp.eye(4, 2)}
    state, (ys, none) = xp.scan(lambda s, row: (s + row["a"], (s * row["b"], None)), 1.0, xs)
    assert (float(state), none) == (7, None)
    assert ys.tolist() == [[1, 0], [0, 1], [0, 0], [0, 0]]
    (a, b), ys = xp.scan(lambda s, _: ((s[1], s[0] + s[1]), s[0]), (0, 1), count=7)
    assert (int(a), int(b), ys.tolist()) == (13, 21, [0, 1, 1, 2, 3, 5, 8])
    assert xp.scan(lambda _, row: (None, row * 2), None, xp.ones((2, 1)))[1].tolist() == [[2], [2]]
    state, ys = xp.scan(lambda s, row: (s + row, row), xp.ones(2), xp.ones((0, 2)))
    assert (state.tolist(), np.asarray(ys).shape) == ([1, 1], (0, 2))


def test_only_unseeded_arrays_of_the_body_are_drawn_in_each_pass():
    outside = xp.random.normal(())

    def body(state, _):
        (inner,) = xp.loop(lambda x: x + xp.random.normal(()), (0.0,), 2)
        return state, (xp.random.normal(()), inner, xp.random.normal((), seed=1), outside)

    draws = xp.scan(body, None, count=5)[1]
    assert [len(set(x.tolist())) for x in draws] == [5, 5, 1, 1]


def test_mistakes_in_a_body():
    x, leaked = xp.ones(2), []
    for kind, says, body in [
        (TypeError, "keep its type", lambda y: y * 1j),
        (ValueError, "keep its type and shape", lambda y: y[:1]),
        (ValueError, "has 1 arrays", lambda y: (y, y)),
        (TypeError, "cannot branch", lambda y: y if y[0] > 0 else -y),
        (TypeError, "no shape can depend", lambda y: y[y > 0]),
        (ValueError, "from outside", lambda y: x.__iadd__(1)),
        (TypeError, "returned None", leaked.append),
    ]:
        with pytest.raises(kind, match=says):
            xp.loop(body, (x,), 3)
    with pytest.raises(ValueError, match="only as its result"):
        leaked[0] + 1

    def halving(a):
        a = a - 1
        return a + 0 * xp.linalg.inv(a)

    with pytest.raises(np.linalg.LinAlgError, match=f"line {halving.__code__.co_firstlineno + 2}"):
        xp.eval(*xp.loop(halving, (xp.full((1, 1), 3.0),), 5))
    assert x.tolist() == [1, 1]


def test_a_function_is_traced_once_for_each_signature(device):
    w, traces = xp.arange(2000.0) * 2, []

    def f(x, rate, axis=0):
        traces.append(x.shape)
        return {"y": (x * (1 - rate)).sum(axis), "w": w[1] + x[0, 0]}

    g = xp.function(f)
    x = xp.ones((2, 3), dtype=xp.float32)
    assert [g(x, rate)["y"].tolist() for rate in (0.5, 0.25)] == [[1] * 3, [1.5] * 3]
    assert g(x, 0.5)["y"].dtype == xp.float32
    assert g(x, 0.5, axis=1)["y"].tolist() == [1.5] * 2
    assert g(np.ones((4, 3), np.float32), 0.0)["y"].tolist() == [4] * 3
    w += 1
    gc.collect()
    for name in device.programs():  # as if they had expired
        device.delete_program(name)
    assert float(g(x[::-1] * 3, 0.5)["w"]) == 5
    assert traces == [(2, 3), (2, 3), (4, 3)]
    assert xp.loop(lambda y: g(y, 0.5)["y"] * y, (x,), 2)[0].tolist() == [[1] * 3] * 2


def test_a_function_redraws_only_its_own_unseeded_arrays():
    outside = xp.random.normal(())

    def f():
        own = xp.random.normal(())
        (walk,) = xp.loop(lambda x: x + xp.random.normal(()), (0.0,), 2)
        return own, walk, own - own, xp.random.normal((), seed=1), outside

    g = xp.function(f)
    columns = zip(*([float(x) for x in g()] for _ in range(3)), strict=True)
    assert [len(set(column)) for column in columns] == [3, 3, 1, 1, 1]


def test_a_function_may_not_change_its_argument():
    with pytest.raises(ValueError, match="changes x in place"):
        xp.function(lambda x: x[0].__iadd__(1))(xp.ones((2, 2)))


def test_a_named_function_outlives_its_arrays_and_any_language_calls_it(server, device):
    def save(scale):
        points = xp.reshape(xp.arange(3000.0), (1000, 3)) * scale

        def nearest(queries, shift):
            distances = ((queries[:, None, :] + shift - points) ** 2).sum(-1)
            return xp.argsort(distances)[:, :2]

        return xp.function(nearest, "nearest", batch=True)(np.zeros((1, 3)), 0.0).tolist()

    assert save(2) == save(1) == [[0, 1]]
    caller = Caller(server.port, "xp")
    gc.collect()
    device._tape.lease.delete_dropped()
    assert len(device.tensors()) == 1
    rows = caller.result("programs/nearest", queries=[[30, 31, 33], [0, 0, 0]], shift=0)
    assert rows.tolist() == [[10, 11], [0, 1]]
    assert "takes [-1, 3]" in caller.post("programs/nearest", queries=[[1]], shift=0).json["detail"]


def test_a_named_function_keeps_its_arrays_if_a_proxy_hides_that_it_was_saved(device, monkeypatch):
    request, weights = device.request, xp.arange(5000.0)

    def through_proxy(method, path, *rest):
        reply = request(method, path, *rest)
        if method == "PUT" and path.startswith("/v1/programs/hidden"):
            raise linalgd.Error({"status": 502, "code": "http_error"})
        return reply

    monkeypatch.setattr(device, "request", through_proxy)
    with pytest.raises(linalgd.Error, match="http_error"):
        xp.function(lambda x: xp.sum(x * weights), name="hidden")(xp.ones(5000))
    assert device.call_program("hidden", x=np.ones(5000))["result"] == np.arange(5000).sum()


def test_a_named_function_refuses_shapes_that_its_trace_does_not_suit(device):
    assert float(xp.function(lambda x: x.sum() / len(x), "mean")(xp.ones(4))) == 1
    assert device.call_program("mean", x=[1, 2, 3, 6])["result"] == 3
    for other in ([1, 2], [[1, 2], [3, 4]], 1):
        with pytest.raises(linalgd.Error, match="shape_mismatch"):
            device.call_program("mean", x=other)
    for f in (lambda x: x[:5].sum(), lambda x: x[len(x) // 2], lambda x: x / min(len(x), 2)):
        xp.function(f, "other")(xp.ones(2))
        with pytest.raises(linalgd.Error, match="shape_mismatch"):
            device.call_program("other", x=np.ones(9))


def test_a_named_function_keeps_its_types(device):
    @xp.function(name="square")
    def square(x):
        return x * x

    assert square([3]).tolist() == [9]
    assert device.call_program("square", x=np.uint8([200]))["result"].tolist() == [40000]
    with pytest.raises(linalgd.Error, match="invalid_argument"):
        device.call_program("square", x=[0.5])


def test_python_numbers_behave_in_a_trace_as_outside():
    def f(x, s):
        before = s
        s *= 2
        return x * before, x * np.sqrt(s), x * xp.asarray(s, dtype=xp.float64)

    x = xp.ones(1, dtype=xp.float32)
    got, wanted = ([(y.dtype, y.tolist()) for y in g(x, 2.0)] for g in (xp.function(f), f))
    assert got == wanted
    with pytest.raises(TypeError, match="becomes"):
        xp.scan(lambda s, _: ({"a": s["a"], "B": s["b"]}, None), {"a": 0, "b": 1}, count=2)
