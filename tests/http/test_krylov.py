import time

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg

from tests.http.checks import (
    LAPACK_TYPES,
    adjoint,
    assert_problem,
    assert_same,
    sample,
    sparse,
    warning_codes,
    wide,
)
from tests.service import decode, encode

both = pytest.mark.parametrize("op", ["cg", "gmres"])


def poisson(side):
    line = scipy.sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(side, side))
    return scipy.sparse.kronsum(line, line).tocsr()


def well_behaved(rng, dtype, op, *shape):
    a = wide(sample(rng, dtype, *shape)) / max(shape[-1], 1) ** 0.5
    a = a @ adjoint(a) if op == "cg" else a / 4
    return (a + np.eye(shape[-1]) * rng.uniform(1, 3, shape[-1])).astype(dtype)


def relative_residual(a, x, b):
    return np.linalg.norm(b - a @ wide(x), axis=-2) / np.linalg.norm(wide(b), axis=-2)


@pytest.mark.judges("cg", "gmres")
@pytest.mark.parametrize("dtype", LAPACK_TYPES)
@pytest.mark.parametrize("preconditioner", ["jacobi", "none"])
def test_solutions(server, rng, dtype, preconditioner):
    rtol = 1e-5 if np.finfo(dtype).bits == 32 else 1e-8
    cases = [((1, 1), (1, 1)), ((33, 33), (33, 1)), ((257, 257), (257, 3)), ((31, 31), (2, 31, 2))]
    cases += [((2, 1, 9, 9), (3, 9, 2)), ((5, 9, 9), (9, 1))]
    for op, more in [("cg", {}), ("gmres", {}), ("gmres", {"restart": 3})]:
        for a_shape, b_shape in cases:
            a, b = well_behaved(rng, dtype, op, *a_shape), sample(rng, dtype, *b_shape)
            forms = [encode(a, order=rng.choice(["C", "F"]))]
            forms += [sparse(scipy.sparse.coo_array(a))] if a.ndim == 2 else []
            for form in forms:
                x, iterations, residual = server.outputs(
                    op, a=form, b=b, preconditioner=preconditioner, **more
                )
                true = relative_residual(a, x, b)
                assert (x.dtype, iterations.dtype, residual.dtype) == (dtype, "int64", a.real.dtype)
                assert iterations.shape == residual.shape == true.shape
                assert np.all(true < rtol + 8 * np.finfo(dtype).eps)
                np.testing.assert_allclose(residual, true, atol=8 * np.finfo(dtype).eps)
                np.testing.assert_allclose(x, np.linalg.solve(a, b), atol=100 * rtol)


@both
def test_takes_as_many_iterations_as_scipy(server, rng, op):
    a, b = poisson(20), rng.standard_normal(400)
    steps = []
    more = {"restart": 50, "callback_type": "pr_norm"} if op == "gmres" else {}
    getattr(scipy.sparse.linalg, op)(a, b, rtol=1e-8, callback=steps.append, **more)
    x, iterations, residual = server.outputs(op, a=sparse(a), b=b)
    assert x.shape == (400,)
    assert iterations.shape == residual.shape == ()
    assert abs(iterations - len(steps)) <= 1


@both
def test_columns_are_independent(server, rng, op):
    a, b = poisson(9), rng.standard_normal(81)
    columns = np.stack([b, 0 * b, b * 2.0**-900, b * 2.0**900, a @ np.ones(81)], 1)
    start = np.zeros((81, 5))
    start[:, [1, 4]] = 1
    x, iterations, residual = server.outputs(op, a=sparse(a), b=columns, x0=start)
    assert list(iterations) == [iterations[0], 0, iterations[0], iterations[0], 0]
    assert_same(x[:, 1], 0 * b**2)
    assert residual[1] == 0
    np.testing.assert_allclose(x[:, 2] * 2.0**900, x[:, 0], atol=1e-12)
    np.testing.assert_allclose(x[:, 3] * 2.0**-900, x[:, 0], atol=1e-12)
    assert_same(x[:, 4], np.ones(81))


@both
def test_jacobi_undoes_a_diagonal(server, op):
    a = scipy.sparse.diags_array(np.geomspace(1, 1e6, 30))
    assert server.outputs(op, a=sparse(a), b=np.ones(30))[1] == 1
    assert server.outputs(op, a=sparse(a), b=np.ones(30), preconditioner="none")[1] > 20


def test_gmres_takes_zeros_on_the_diagonal(server):
    a = np.roll(np.eye(5), 1, 0)
    for form in a, sparse(scipy.sparse.coo_array(a)):
        np.testing.assert_allclose(server.result("gmres", a=form, b=np.eye(5)[0]), a[0], atol=1e-14)


@both
def test_running_out_of_iterations(server, op):
    a, b = poisson(20), np.ones((400, 1))
    fields = {"a": sparse(a), "b": b, "max_iterations": 11}
    assert_problem(server.post(op, **fields), 422, "no_convergence", says="after 11 iterations")
    reply = server.call(op, check=False, **fields)
    assert warning_codes(reply) == ["no_convergence"]
    assert decode(reply["iterations"]) == 11
    true = relative_residual(a, decode(reply["result"]), b)
    np.testing.assert_allclose(decode(reply["residual"]), true)


@both
def test_a_system_without_a_solution_never_passes_silently(server, op):
    for a in np.zeros((3, 3)), np.diag([1.0, 1, 0]), np.ones((3, 3)):
        reply = server.post(op, a=a, b=[1, 2, 4])
        if reply.status != 422:
            assert warning_codes(reply.json) == ["inaccurate"]
            assert decode(reply.json["residual"]) <= 1


def test_a_ruinous_preconditioner_is_named(server):
    """Dividing by 1e-20 leaves rounding to decide how far gmres gets."""
    fields = {"a": [[1e-20, 1, 2], [1, 3, 1], [2, 1, 4]], "b": [1, 2, 3]}
    reply = server.post("gmres", **fields)
    if reply.status == 422:
        assert "preconditioner none" in reply.json["detail"]
    else:
        assert decode(reply.json["residual"]) < 1e-8 or warning_codes(reply.json) == ["inaccurate"]
    assert decode(server.call("gmres", preconditioner="none", **fields)["residual"]) < 1e-8


def test_gmres_goes_on_when_its_recurrence_runs_ahead(server):
    fields = {"a": [[4, 1], [1, 3]], "b": [6e-20, 7e-20], "x0": [1, 1.3]}
    np.testing.assert_allclose(server.result("gmres", **fields), [1e-20, 2e-20])


def test_a_true_residual_above_rtol_is_a_warning(server):
    a, b = poisson(30).astype("float32"), np.ones(900, "float32")
    reply = server.call("cg", a=sparse(a), b=b, rtol=1e-9)
    assert warning_codes(reply) == ["inaccurate"]
    assert decode(reply["residual"]) > 1e-7


def test_a_deadline_ends_the_iteration(server):
    a = sparse(scipy.sparse.coo_array(np.roll(np.eye(100), 1, 0)))
    fields = {"b": np.eye(100)[0], "restart": 5, "max_iterations": 2**62, "timeout_ms": 200}
    assert_problem(server.post("gmres", a=a, **fields), 504, "deadline_exceeded")
    time.sleep(0.5)
    assert server.get("/v1/stats")["devices"][0]["contexts"]["busy"] == 0


@both
def test_edges(server, op):
    shapes = [x.shape for x in server.outputs(op, a=np.zeros((0, 0)), b=np.zeros((0, 2)))]
    assert shapes == [(0, 2), (2,), (2,)]
    assert_problem(server.post(op, a=[[1]], b=[1], x0=["NaN"]), 422, "non_finite_input", "/x0")
    assert_problem(server.post(op, a=[[1]], b=[1], x0=[1, 2]), 400, "shape_mismatch", "/x0")
    assert_problem(server.post(op, a=[[1, 2]], b=[1]), 400, "shape_mismatch", "/a")


def penalised(a, b, fixed, values, penalty):
    """The system with some unknowns held at values by a penalty, and its solution."""
    free = np.setdiff1d(np.arange(len(b)), fixed)
    x = np.zeros(len(b))
    x[fixed] = values
    x[free] = np.linalg.solve(a[np.ix_(free, free)], (b - a @ x)[free])
    a, b = a.copy(), b.copy()
    a[fixed, fixed], b[fixed] = penalty, penalty * x[fixed]
    return a, b, x


def beam(elements):
    """The stiffness of an Euler-Bernoulli beam, with a deflection and a slope at each node."""
    own = np.array([[12, 6, -12, 6], [6, 4, -6, 2], [-12, -6, 12, -6], [6, 2, -6, 4]])
    a = np.zeros((2 * elements + 2,) * 2)
    for first in range(0, 2 * elements, 2):
        a[first : first + 4, first : first + 4] += 2.1e5 * own
    return a


@both
@pytest.mark.parametrize("penalty", [1e20, 1e30, 1e100])
def test_penalty_supports(server, op, penalty):
    line = 2 * np.eye(4) - np.eye(4, k=1) - np.eye(4, k=-1)
    for a, b, wanted in [
        penalised(line, np.zeros(4), [0], [1], penalty),
        penalised(beam(10), np.zeros(22), [0, 1, 20], [0, 0, 0.013], penalty),
        penalised(poisson(15).toarray(), np.full(225, 0.1), np.arange(15), 0.7, penalty),
    ]:
        sides = np.c_[b, 0 * b, a @ np.where(a.diagonal() < penalty, wanted, 0)]
        for form in a, sparse(scipy.sparse.coo_array(a)):
            reply = server.call(op, a=form, b=sides)
            assert warning_codes(reply) == []
            x = decode(reply["result"])
            np.testing.assert_allclose(x[:, 0], wanted, atol=1e-5 * abs(wanted).max())
            assert not x[:, 1].any()
        reply = server.post(op, a=a, b=b, preconditioner="none")
        if op == "cg" and reply.status != 200:  # which has no way to scale the rows
            assert_problem(reply, 422, "no_convergence")
        else:
            got = decode(reply.success()["result"])
            np.testing.assert_allclose(got, wanted, atol=1e-5 * abs(wanted).max())


@both
@pytest.mark.parametrize("dtype", ["float32", "complex64", "complex128"])
def test_penalty_supports_in_other_types(server, op, dtype):
    a, b, wanted = penalised(poisson(6).toarray(), np.zeros(36), [0, 35], [1.1, -0.3], 1e30)
    x = server.result(op, a=np.array([a, 2 * a], dtype), b=b.astype(dtype))
    np.testing.assert_allclose(x, [wanted, wanted / 2], atol=1e-4)


@both
@pytest.mark.parametrize(
    ("dtype", "penalty", "size"),
    [("float32", 1e30, 1e-16), ("float32", 1e38, 1e-8), ("float64", 1e300, 1e-30)],
)
def test_rows_whose_ratio_is_out_of_range(server, op, dtype, penalty, size):
    line = size * (2 * np.eye(4) - np.eye(4, k=1) - np.eye(4, k=-1))
    a, b, wanted = penalised(line, np.array([0, 0, size, 0]), [0], [1], penalty)
    x = server.result(op, a=a.astype(dtype), b=b.astype(dtype))
    np.testing.assert_allclose(x, wanted, 1e-5)


@both
def test_running_out_of_iterations_with_a_small_plain_residual(server, op):
    a, b, _ = penalised(poisson(15).toarray(), np.zeros(225), [0], [1], 1e30)
    reply = server.post(op, a=a, b=b, max_iterations=5)
    assert_problem(reply, 422, "no_convergence", says="with the rows of a scaled alike")


@both
def test_a_singular_matrix_is_named(server, op):
    free = poisson(6) - scipy.sparse.diags_array(poisson(6).sum(1))
    reply = server.post(op, a=sparse(free), b=np.eye(36)[0])
    # Rounding decides whether the last x is better than none, which makes this only a warning.
    problem = reply.json if reply.status == 422 else reply.json["meta"]["warnings"][0]
    assert "a may be singular" in problem["detail"]
    assert "max_iterations" not in problem["detail"]


@both
@pytest.mark.parametrize(("dtype", "rtol"), [("float64", 1e-14), ("float32", 5e-6)])
def test_a_true_residual_just_above_rtol_gets_more_iterations(server, rng, op, dtype, rtol):
    """Of so many columns, some recurrences end within rounding of rtol."""
    a = poisson(20).astype(dtype)
    b = rng.standard_normal((400, 300 if op == "cg" else 20)).astype(dtype)
    reply = server.call(op, a=sparse(a), b=b, rtol=rtol)
    assert warning_codes(reply) == []
    assert decode(reply["residual"]).max() <= rtol
