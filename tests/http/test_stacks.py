"""Stacks of matrices, on both sides of each size at which a GPU changes its method."""

import numpy as np
import pytest

from tests.http.checks import (
    LAPACK_TYPES,
    adjoint,
    assert_orthonormal,
    assert_ratio,
    assert_same,
    norm1,
    sample,
    wide,
)
from tests.service import decode

pytestmark = pytest.mark.parametrize("dtype", LAPACK_TYPES)


@pytest.fixture
def sizes(backend):
    """Counts and sides. The CPU has one method for them all."""
    small = [(3001, 2), (701, 3), (130, 7), (257, 15), (35, 17), (9, 63), (4, 64), (5, 65)]
    large = [
        (300, 67),
        (7, 97),
        (4, 127),
        (5, 129),
        (3, 160),
        (3, 161),
        (2, 255),
        (4, 301),
        (4, 511),
        (3, 515),
        (4, 777),
    ]
    return small + large if backend == "cuda" else [(5, 3), (4, 65)]


def assert_rebuilds(a, product, limit):
    assert_ratio(norm1(wide(a) - product), norm1(wide(a)) * a.shape[-1], a.dtype.name, limit)


def units(rng, dtype, *shape):
    return rng.choice([1, -1, 1j, -1j][: 4 if "complex" in dtype else 2], shape).astype(dtype)


def test_triangular_factors_of_whole_numbers(server, rng, dtype, sizes):
    for count, n in sizes:
        # Each pivot is a power of two that outweighs its column, so every step is exact.
        near = np.tri(n, k=-1, dtype=bool) & (rng.random((count, n, n)) < 2 / n)
        lower = units(rng, dtype, count, n, n) * near + 16 * np.eye(n, dtype=dtype)
        a, x = lower @ adjoint(lower), units(rng, dtype, count, n, 2)
        assert_same(server.result("cholesky", a=a), lower)
        rows = rng.permutation(n)
        perm, _, upper = server.outputs("lu", a=a[:, rows])
        assert np.all(rows[perm] == np.arange(n))
        assert_same(upper, 16 * adjoint(lower))
        for fields in {"a": a[:, rows], "b": (a @ x)[:, rows]}, {"a": a, "b": a @ x}:
            assume = "positive_definite" if fields["a"] is a else "general"
            assert_ratio(abs(server.result("solve", **fields, assume=assume) - x), 1, dtype, 30)


def test_inverses_determinants_and_conditions_beyond_a_warp(server, rng, dtype):
    for count, n in (150, 65), (3, 95), (2, 113), (3, 128), (2, 159):
        a = sample(rng, dtype, count, n, n) + 3 * n**0.5 * np.eye(n, dtype=dtype)
        a = a[:, rng.permutation(n)]
        reply, wanted = server.call("inv", a=a), np.linalg.inv(wide(a))
        assert_ratio(norm1(decode(reply["result"]) - wanted), norm1(wanted) * n, dtype, 3)
        assert 0.99 < reply["meta"]["rcond"] * (norm1(wide(a)) * norm1(wanted)).max() < 5
        (sign, size), wanted = server.outputs("slogdet", a=a), np.linalg.slogdet(wide(a))
        assert_ratio(abs(sign - wanted.sign), n, dtype, 3)
        assert_ratio(abs(size - wanted.logabsdet), abs(wanted.logabsdet), dtype, 30)
        a[-1, 3] = a[-1, n - 2]
        reply = server.post("inv", a=a)
        assert reply.status == 422 or reply.json["meta"]["warnings"][0]["code"] == "ill_conditioned"


@pytest.mark.parametrize("assume", ["general", "upper"])
def test_rows_of_very_unequal_size_lose_no_term(server, dtype, assume):
    a, small = np.eye(65, dtype=dtype), np.finfo(dtype).tiny ** 0.66
    a[0, :2], a[1, 1] = small, 1 / small
    x = server.result("solve", a=a, b=a.sum(1), assume=assume, check=False)
    assert_ratio(abs(x - 1), 1, dtype, 30)


@pytest.mark.parametrize("transposed", [False, True])
def test_large_triangles_with_few_columns(server, backend, rng, dtype, transposed):
    shapes = [(1, 257, 2), (2, 513, 5), (1, 767, 64), (3, 600, 9), (1, 1031, 17), (1, 512, 65)]
    for count, n, columns in shapes if backend == "cuda" else shapes[:1]:
        near = np.tri(n, k=-1, dtype=bool) & (rng.random((count, n, n)) < 8 / n)
        lower = units(rng, dtype, count, n, n) * near + 16 * np.eye(n, dtype=dtype)
        x = units(rng, dtype, count, n, columns)
        for a, assume in (lower, "lower"), (adjoint(lower), "upper"):
            b = (a.swapaxes(-1, -2) if transposed else a) @ x
            got = server.result("solve", a=a, b=b, assume=assume, transpose_a=transposed)
            assert np.array_equal(got, x), (n, columns, assume)


def test_eigenvalues_that_are_whole_numbers(server, rng, dtype, sizes):
    for count, n in sizes[:-2]:
        wanted = np.sort(rng.integers(-n, n, (count, n)))
        v = units(rng, dtype, count, n, 1)
        q = n * np.eye(n) - 2 * wide(v) @ adjoint(v)  # n times a reflection
        a = (q * wanted[:, None, :] @ q).astype(dtype)
        values, vectors = server.outputs("eigh", a=a)
        assert_ratio(abs(values - n * n * wanted), norm1(wide(a))[:, None], dtype, 60)
        assert_orthonormal(vectors, 60)
        assert_rebuilds(a, wide(vectors) * values[:, None, :] @ adjoint(vectors), 60)


def awkward(rng, dtype, n):
    """Matrices on which iterations stall, cancel or lose orthogonality, beside an ordinary one."""
    a, eye, steps = wide(sample(rng, dtype, n, n)), np.eye(n), np.arange(n)
    grades = np.geomspace(1, np.finfo(dtype).eps ** 2, n)
    wilkinson = np.diag(abs(steps - n // 2)) + np.eye(n, k=1) + np.eye(n, k=-1)
    cycle, jordan = np.roll(eye, 1, 0), eye + np.eye(n, k=1)
    kinds = [a, 0 * a, eye, cycle, eye[::-1], jordan, jordan.T, np.eye(n, k=-1), wilkinson]
    kinds += [a - a.T, np.outer(a[0], a[-1]), np.ones((n, n)), 1 / (1 + steps + steps[:, None])]
    kinds += [a * grades, a * grades[:, None], a * grades * grades[::-1, None], np.linalg.qr(a)[0]]
    return np.stack(kinds).astype(dtype)


def test_awkward_matrices_side_by_side(server, backend, rng, dtype):
    for n in [2, 3, 4, 6, 9, 16, 31, 33, 64, 71] if backend == "cuda" else [3, 16]:
        a = awkward(rng, dtype, n)
        q, r = server.outputs("qr", a=a)
        assert_orthonormal(q, 30)
        assert_rebuilds(a, wide(q) @ r, 30)
        u, s, vh = server.outputs("svd", a=a)
        assert_orthonormal(u, 50)
        assert_orthonormal(adjoint(vh), 50)
        assert_rebuilds(a, wide(u) * s[:, None, :] @ vh, 50)
        w, v = server.outputs("eig", a=a)
        error = norm1(wide(a) @ v - wide(v) * w[:, None, :])
        assert_ratio(error, norm1(wide(a)) * n, dtype, 30)
        hermitian = a + adjoint(a)
        w, v = server.outputs("eigh", a=hermitian)
        assert_orthonormal(v, 60)
        assert_rebuilds(hermitian, wide(v) * w[:, None, :] @ adjoint(v), 60)


def test_elements_whose_squares_underflow_beside_ones(server, rng, dtype):
    sizes = [0, 1, 1, *np.finfo(dtype).tiny ** np.array([0.13, 0.26, 0.51, 0.65, 1])]
    for n in [2, 3, 5]:
        a = (units(rng, dtype, 1500, n, n) * rng.choice(sizes, (1500, n, n))).astype(dtype)
        a[:, 0, -1] = a[:, -1, 0] = 1
        q, r = server.outputs("qr", a=a)
        assert_rebuilds(a, wide(q) @ r, 30)
        u, s, vh = server.outputs("svd", a=a)
        assert_rebuilds(a, wide(u) * s[:, None, :] @ vh, 50)
        hermitian = a + adjoint(a)
        w, v = server.outputs("eigh", a=hermitian)
        assert_rebuilds(hermitian, wide(v) * w[:, None, :] @ adjoint(v), 60)
        for vectors, limit in (q, 30), (u, 50), (vh, 50), (v, 60):
            assert_orthonormal(vectors, limit)


def test_long_dot_products_keep_every_term(server, backend, rng, dtype):
    lengths = [2**16 - 1, 2**16, 2**16 + 1, *rng.integers(2**16, 2**20, 12)]
    for k in lengths if backend == "cuda" else lengths[2:3]:
        a, b = units(rng, dtype, k), units(rng, dtype, k)
        assert server.result("gemm", a=a, b=b) == (wide(a) * b).sum(), k
