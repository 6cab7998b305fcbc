import numpy as np
import pytest
import scipy.io
import scipy.linalg

from tests.http.checks import COMPUTING_TYPES, EPSILON, assert_problem, random
from tests.http.data import public_data
from tests.service import decode, encode


def assert_solves(a, b, tensor):
    """LAPACK's scaled residual, for each column."""
    x = decode(tensor).astype(np.result_type(a, b, np.longdouble))
    if b.ndim == 1:
        x, b = x[..., None], b[:, None]
    residual = abs(b - a @ x).sum(-2)
    norm = abs(a).sum(-2).max(-1, initial=0)[..., None]
    assert np.all(residual <= 30 * norm * abs(x).sum(-2) * EPSILON[tensor["dtype"]] / 2)


def test_the_first_call(server, backend):
    reply = server.call("solve", a=[[2, 1], [0, 4]], b=[4, 8])
    assert reply["result"] == {"dtype": "float64", "shape": [2], "data": [1, 2]}
    timing = reply["meta"].pop("timing_ms")
    assert reply["meta"] == {"backend": backend, "device": 0, "rcond": 0.4, "warnings": []}
    assert list(timing) == ["receive", "queue", "to_device", "compute", "to_host"]
    assert timing["compute"] > 0


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", COMPUTING_TYPES)
@pytest.mark.parametrize(
    ("a_shape", "b_shape", "x_shape"),
    [
        ((5, 5), (5,), (5,)),
        ((3, 3, 3), (3,), (3, 3)),
        ((3, 3, 3), (3, 3), (3, 3, 3)),
        ((70, 70), (6, 70, 2), (6, 70, 2)),
        ((2, 1, 3, 4, 4), (5, 1, 4, 2), (2, 5, 3, 4, 2)),
        ((2, 1, 2, 1, 2, 1, 3, 3), (3,), (2, 1, 2, 1, 2, 1, 3)),
        ((0, 0), (0,), (0,)),
        ((3, 3), (3, 0), (3, 0)),
        ((0, 3, 3), (3, 1), (0, 3, 1)),
        ((3, 3), (0, 3, 1), (0, 3, 1)),
    ],
)
@pytest.mark.judges("solve")
def test_shapes_and_types(server, rng, dtype, order, a_shape, b_shape, x_shape):
    a, b = random(rng, dtype, *a_shape), random(rng, dtype, *b_shape)
    reply = server.call("solve", a=encode(a, dtype, order), b=encode(b, dtype, order), order=order)
    assert reply["result"]["dtype"] == ("float32" if dtype.endswith("float16") else dtype)
    assert tuple(reply["result"]["shape"]) == x_shape
    assert_solves(a, b, reply["result"])


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("assume", ["general", "positive_definite", "lower", "upper"])
@pytest.mark.parametrize("n", [7, 300, 1100])
def test_structures_and_their_condition(server, rng, n, assume, transpose):
    sent = rng.standard_normal((n, n)) + 1j * rng.standard_normal((n, n))
    if assume != "general":
        sent += np.diag(np.linspace(4, 400, n) * np.sqrt(n))
    strict = np.tril(sent, -1)
    meant = {
        "general": sent,
        "positive_definite": strict + strict.conj().T + np.diag(sent.diagonal().real),
        "lower": np.tril(sent),
        "upper": np.triu(sent),
    }[assume]
    meant = meant.T if transpose else meant
    b = random(rng, "complex128", n, 2)
    reply = server.call(
        "solve", a=sent, b=encode(b, "complex128"), assume=assume, transpose_a=transpose
    )
    assert_solves(meant, b, reply["result"])
    assert 0.999 < reply["meta"]["rcond"] * np.linalg.cond(meant, 1) < 3


@pytest.mark.parametrize("name", ["west0479", "494_bus", "young1c"])
def test_matrices_from_applications(server, name):
    a = scipy.io.mmread(public_data("matrices") / f"{name}.mtx", spmatrix=False).toarray()
    b = a @ np.ones(len(a))
    reply = server.call("solve", a=a, b=b)
    assert_solves(a, b, reply["result"])
    assert 0.99 < reply["meta"]["rcond"] * np.linalg.cond(a, 1) < 3


@pytest.mark.parametrize("n", [13, 100])
def test_an_ill_conditioned_matrix_gets_a_warning(server, n):
    a = np.stack([np.eye(n), scipy.linalg.hilbert(n), np.eye(n)])
    meta = server.call("solve", a=a, b=np.ones(n))["meta"]
    assert meta["rcond"] < EPSILON["float64"]
    [warning] = meta["warnings"]
    assert warning["code"] == "ill_conditioned"
    assert "batch index 1 " in warning["detail"]

    meta = server.call("solve", a=a, b=np.ones(n), check=False)["meta"]
    assert "rcond" not in meta
    assert meta["warnings"] == []


@pytest.mark.parametrize("n", [60, 100])
def test_pivot_growth_gets_a_warning(server, n):
    wilkinson = np.eye(n) - np.tri(n, k=-1)
    wilkinson[:, -1] = 1
    meta = server.call("solve", a=np.stack([np.eye(n), wilkinson]), b=np.ones(n))["meta"]
    assert "batch index 1 " in meta["warnings"][-1]["detail"]
    assert meta["warnings"][-1]["code"] == "inaccurate"


def test_ordinary_growth_gets_none(server, rng):
    a = rng.standard_normal((3000, 3000), np.float32)
    warnings = server.call("solve", a=a, b=np.ones(3000, np.float32))["meta"]["warnings"]
    assert "inaccurate" not in [warning["code"] for warning in warnings]


def test_the_warning_depends_on_the_type(server):
    a = np.diag([1, 1e-9])
    assert not server.call("solve", a=a, b=[1, 1])["meta"]["warnings"]
    assert server.call("solve", a=encode(a, "float32"), b=[1, 1])["meta"]["warnings"]


def test_a_condition_number_that_overflows_is_rcond_0(server):
    a = np.eye(200) - 1e3 * np.eye(200, k=1)
    meta = server.call("solve", a=a, b=np.ones(200))["meta"]
    assert meta["rcond"] == 0
    assert meta["warnings"]


@pytest.mark.parametrize("copies", [1, 5])
@pytest.mark.parametrize("dtype", COMPUTING_TYPES)
def test_singular(server, dtype, copies):
    a = encode(np.array([[[2.0, 6], [1, 3]]] * copies), dtype)
    assert_problem(server.post("solve", a=a, b=[1, 1]), 422, "singular_matrix", "/a", "index 0")


STACK = np.tile(np.eye(2), (2, 3, 1, 1))
STACK[1, 2, 1, 1] = 0


@pytest.mark.parametrize(
    ("fields", "code", "pointer", "says"),
    [
        ({"a": [[2, 6], [1, 3]]}, "singular_matrix", "/a", "pivot 1"),
        ({"a": [[2, 6], [1, 3]], "check": False}, "singular_matrix", "/a", "pivot 1"),
        ({"a": STACK}, "singular_matrix", "/a", "batch index [1, 2]"),
        ({"a": [[1, 3], [3, 2]], "assume": "positive_definite"}, "not_positive_definite", "/a", ""),
        ({"a": [[1, "NaN"], [0, 1]]}, "non_finite_input", "/a", "a[0, 1]"),
        ({"a": np.eye(2), "b": [1, "-Infinity"]}, "non_finite_input", "/b", "b[1]"),
        ({"a": np.float32(np.eye(2)), "b": [1, 1e300]}, "non_finite_input", "/b", "float32"),
        ({"a": np.float32([[3e38, 3e38], [-3e38, 3e38]])}, "non_finite_input", "/a", "overflows"),
    ],
)
def test_refusals(server, fields, code, pointer, says):
    assert_problem(server.post("solve", **{"b": [1, 1]} | fields), 422, code, pointer, says)


@pytest.mark.parametrize(
    ("a", "b", "pointer", "says"),
    [
        ([[1, 2, 2]], [9], "/a", "lstsq"),
        ([1, 2], [1, 2], "/a", "square"),
        ([[1]], 1, "/b", "vector [1]"),
        ([[1, 0], [0, 1]], [1, 2, 3], "/b", "vector [2]"),
        (np.ones((2, 1, 1)), np.ones((3, 1, 1)), "/b", "broadcast"),
    ],
)
def test_shape_errors(cpu_server, a, b, pointer, says):
    assert_problem(cpu_server.post("solve", a=a, b=b), 400, "shape_mismatch", pointer, says)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_many_small_systems(server, rng, dtype):
    for n, transposed in zip([1, 2, 3, 4, 5, 8, 9, 16], [False, True] * 4, strict=True):
        a = rng.permuted(np.tile(np.arange(n), (67, 1)), axis=1)
        a = (np.eye(n)[a] * n + rng.uniform(-0.9, 0.9, (67, n, n))).astype(dtype)
        b = rng.standard_normal((2, 1, n, 3)).astype(dtype)
        meant = a.astype(float).swapaxes(1, 2) if transposed else a.astype(float)
        reply = server.call("solve", a=a, b=b, transpose_a=transposed)
        x = decode(reply["result"])
        error, size = abs(b - meant @ x).sum(-2), abs(x).sum(-2)
        assert np.all(error < 15 * EPSILON[dtype] * abs(meant).sum(1).max(1)[:, None] * size)
        assert reply["meta"]["rcond"] == pytest.approx(1 / np.linalg.cond(meant, 1).max(), 1e-4)
        assert np.all(server.result("solve", a=a, b=b, transpose_a=transposed, check=False) == x)
        for value, code in [(0, "singular_matrix"), (np.nan, "non_finite_input")]:
            a[66, :, -1] = value
            reply = server.post("solve", a=a, b=b, check=False)
            assert_problem(reply, 422, code, "/a", "batch index 66")
