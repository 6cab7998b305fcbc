import json

import numpy as np
import pytest

from tests.http.checks import (
    EPSILON,
    LAPACK_TYPES,
    adjoint,
    assert_problem,
    assert_ratio,
    assert_same,
    norm1,
    sample,
    wide,
)
from tests.http.data import public_data
from tests.http.test_factorizations import laid_out, with_spectrum


@pytest.mark.judges("lstsq")
@pytest.mark.parametrize("dtype", LAPACK_TYPES)
def test_agrees_with_numpy(server, rng, dtype):
    for m, n in [(1, 1), (2, 2), (31, 2), (2, 33), (257, 33), (33, 33), (0, 3), (3, 0)]:
        for rank in {min(m, n), min(m, n) // 2}:
            left = with_spectrum(rng, dtype, (m, rank), 3)
            a = (wide(left) @ with_spectrum(rng, dtype, (rank, n), 3)).astype(dtype)
            for sides in [(), (3,), (0,)]:
                b = sample(rng, dtype, m, *sides)
                x, found, residual = server.outputs("lstsq", a=laid_out(rng, a), b=laid_out(rng, b))
                wanted = np.linalg.pinv(wide(a), rcond=1e-3) @ b
                assert (x.dtype, x.shape, residual.dtype) == (dtype, wanted.shape, a.real.dtype)
                assert_same(found, np.int64(rank))
                tolerance = 1e3 * EPSILON[dtype] * max(1, abs(wanted).max(initial=0))
                np.testing.assert_allclose(x, wanted, atol=tolerance)
                squares = (abs(b - a @ wanted) ** 2).sum(0)
                np.testing.assert_allclose(residual, squares, tolerance, tolerance, strict=False)
                assert residual.shape == sides


@pytest.mark.parametrize("dtype", LAPACK_TYPES)
@pytest.mark.parametrize("columns", [2, 20])
def test_the_residual_is_orthogonal_to_hard_matrices(server, rng, dtype, columns):
    info = np.finfo(dtype)
    small = float(info.tiny / info.eps)
    for condition, scale in [(1e-3 / info.eps, 1), (info.eps**-0.5, 1), (2, small), (2, 1 / small)]:
        a = with_spectrum(rng, dtype, (40, 9), condition)
        b = sample(rng, dtype, 40, columns)
        x, rank, _ = server.outputs("lstsq", a=a * scale, b=b * scale)
        assert rank == 9
        error = norm1(adjoint(wide(a)) @ (b - wide(a) @ x))
        assert_ratio(error, norm1(a) * (norm1(a) * norm1(x) + norm1(b)) * 40, dtype, 30)


@pytest.mark.parametrize(
    ("a_batch", "b_batch"), [((5,), (5,)), ((), (2, 3)), ((2, 1), (3,)), ((6,), ()), ((0,), ())]
)
def test_batches_broadcast_and_each_matrix_has_its_own_rank(server, rng, a_batch, b_batch):
    a, b = rng.standard_normal((*a_batch, 7, 3)), rng.standard_normal((*b_batch, 7, 2))
    a.reshape(-1, 7, 3)[1::2, :, 2] = 0
    x, rank, residual = server.outputs("lstsq", a=a, b=b)
    np.testing.assert_allclose(x, np.linalg.pinv(a) @ b, atol=1e-12, strict=True)
    assert_same(rank, np.broadcast_to(np.linalg.matrix_rank(a), x.shape[:-2]))
    np.testing.assert_allclose(residual, ((b - a @ x) ** 2).sum(-2), strict=True)


@pytest.mark.parametrize(
    ("a", "b", "x"),
    [([[1, 2], [2, 4], [2, 4]], [5, 10, 10], [1, 2]), ([[1, 2, 2]], [9], [1, 2, 2])],
)
def test_the_solution_has_minimum_norm(server, a, b, x):
    got, rank, residual = server.outputs("lstsq", a=a, b=b)
    np.testing.assert_allclose(got, x, rtol=1e-14)
    assert rank == 1
    assert residual < 1e-26


def test_scale_alone_costs_no_rank_unless_rtol_says_so(server, rng):
    scales = np.array([1, 1e-100, 1e100])
    a, x = rng.standard_normal((9, 3)), rng.standard_normal(3)
    deficient = np.ones((9, 3))
    got, rank, _ = server.outputs("lstsq", a=np.stack([a * scales, deficient]), b=a @ x)
    np.testing.assert_allclose(got[0] * scales, x, rtol=1e-12)
    assert list(rank) == [3, 1]
    assert server.outputs("lstsq", a=a * scales, b=a @ x, rtol=1e-15)[1] == 1


def test_a_long_float32_fit_tells_dependence_from_ill_conditioning(server, rng):
    t = np.linspace(0, 1, 200_000)
    dummies = np.eye(3)[rng.integers(3, size=len(t))]
    for a, rank in [(np.vander(t, 7), 7), (np.column_stack([dummies, t**0, 50 * t]), 4)]:
        a, b = a.astype("float32"), np.sin(6 * t).astype("float32")
        _, found, residual = server.outputs("lstsq", a=a, b=b)
        assert found == rank
        np.testing.assert_allclose(residual, ((b - a @ np.linalg.lstsq(a, b)[0]) ** 2).sum(), 1e-3)


@pytest.mark.parametrize(
    ("a", "b", "x"),
    [
        ([[1e-200, 0], [0, 1]], [0, 1e200], [0, 1e200]),
        ([[1e-160, 0], [0, 1]], [1e140, 1e150], [1e300, 1e150]),
        ([[1e10, 1e10]] * 2, [1.5e308] * 2, [7.5e297] * 2),
    ],
)
def test_nothing_overflows_on_the_way(server, a, b, x):
    np.testing.assert_allclose(server.result("lstsq", a=a, b=b), x)


@pytest.mark.parametrize(
    ("name", "digits"), [("Filip", 7), ("Longley", 10), ("Norris", 12), ("Wampler1", 9)]
)
def test_certified_digits(server, name, digits):
    """NIST's Statistical Reference Datasets."""
    case = json.loads((public_data("nist") / f"{name}.json").read_text())
    a = np.array(case["a"])
    for sent in a, np.stack([a] * 4):
        x, rank, residual = server.outputs("lstsq", a=sent, b=case["b"])
        error = abs(x / case["certified"] - 1).max()
        print(f"{name}: {-np.log10(max(error, 1e-16)):.2f} digits")
        assert error < 10.0**-digits
        assert np.all(rank == a.shape[1])
        deviation = np.sqrt(residual / (a.shape[0] - a.shape[1]))
        np.testing.assert_allclose(deviation, case["certified_residual_sd"], 1e-6, 1e-8)


def test_errors(server):
    assert_problem(server.post("lstsq", a=[[1, 2]], b=[1, 2]), 400, "shape_mismatch", "/b")
    assert_problem(server.post("lstsq", a=[[1]], b=["NaN"]), 422, "non_finite_input", "/b")
    assert_problem(server.post("lstsq", a=[["Infinity"]], b=[1]), 422, "non_finite_input", "/a")
