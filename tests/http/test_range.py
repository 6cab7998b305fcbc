"""Results that are in range are right, however near its ends the inputs or later steps lie."""

import itertools
from decimal import Decimal

import numpy as np
import pytest

from tests.http.checks import (
    EPSILON,
    LAPACK_TYPES,
    assert_same,
    ref,
    sample,
    warning_codes,
    wide,
)
from tests.service import decode, encode

each_type = pytest.mark.parametrize("dtype", LAPACK_TYPES)


def exact_norm(x, order):
    power = Decimal(order)
    return float(sum(Decimal(abs(value)) ** power for value in x) ** (1 / power))


@pytest.mark.parametrize("order", [100, 3, 1.5, 0.5, 0.01, -0.01, -1, -2, -100])
def test_norms_of_any_order(server, rng, order):
    rows = [[5000, 1], [1e-200, 3e-200], [1e200, -2e200], [1e-250, 1e250], [5e-324, 1e-320]]
    for x in [*rows, list(rng.random(300) * 1e150)]:
        got = server.result("norm", x=x, ord=order)
        np.testing.assert_allclose(got, exact_norm(x, order), 1e-14 / min(1, abs(order)), 5e-324)
    got = server.result("norm", x=np.float32(rows[:1] * 40), ord=order, axis=1)
    np.testing.assert_allclose(got, exact_norm(rows[0], order), 1e-7)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("order", [3, -3])
def test_norms_of_zeros_infinities_and_nans(server, order):
    x = np.array(list(itertools.product([0, 2, np.inf, np.nan], repeat=3)))
    got = server.result("norm", x=x, ord=order, axis=1)
    np.testing.assert_allclose(got, np.linalg.norm(x, order, 1), 1e-15)


@pytest.mark.parametrize("count", [2, 100, 70_001])
def test_means_of_huge_numbers(server, count):
    x = np.full(count, 1.5e308)
    np.testing.assert_allclose(server.result("mean", x=x), 1.5e308, 1e-14)
    np.testing.assert_allclose(server.result("mean", x=x * (1 - 1j)), 1.5e308 * (1 - 1j), 1e-14)
    np.testing.assert_allclose(server.result("mean", x=np.c_[x, -x], axis=0), [x[0], -x[0]], 1e-14)
    pooled = server.result("avg_pool", x=x[None, None], kernel=count)
    np.testing.assert_allclose(pooled, 1.5e308, 1e-12)
    assert server.result("sum", x=x) == np.inf
    assert server.result("sum", x=np.r_[x * 0 + 2.0**1023, x[1:] * 0 - 2.0**1023]) == 2.0**1023
    assert server.result("mean", x=np.full(count, 5e-324)) == 5e-324


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_sums_keep_real_infinities(server, dtype):
    x = np.array([[np.inf, 1], [-np.inf, 1], [np.inf, -np.inf], [np.nan, 1]], dtype)
    for op in ["sum", "mean"]:
        assert_same(
            server.result(op, x=x, axis=1), np.array([np.inf, -np.inf, np.nan, np.nan], dtype)
        )


SIZES = [5e-324, 1e-310, 1e-200, 1e-155, 0.75, 3, 1.5e154, 1e200, 1e308, 1.7e308]
NUMBERS = np.array([size * turn for size in SIZES for turn in [1, 1 + 1j, -0.9 + 1j, 1e-3 - 1j]])


def assert_complex(got, wanted, units):
    """`wanted` is in extended precision, whose range is far wider."""
    with np.errstate(over="ignore"):
        rounded = wanted.astype(complex)
    finite = np.isfinite(rounded)
    assert_same(np.isinf(got), ~finite)
    error = abs(got[finite] - wanted[finite])
    assert np.all(error <= units * (EPSILON["float64"] * abs(wanted[finite]) + 5e-324))


@pytest.mark.skipif(np.finfo(np.longdouble).maxexp <= 1024, reason="no extended precision")
def test_complex_arithmetic_over_the_whole_range(server):
    a, b = np.broadcast_arrays(NUMBERS[:, None], NUMBERS)
    long = a.astype(np.clongdouble)
    assert_complex(server.result("divide", a=a, b=b), long / b, 4)
    assert_complex(server.result("multiply", a=a, b=b), long * b, 4)
    for power in [2, 3, 7, -1, -2, -5]:
        assert_complex(server.result("pow", a=NUMBERS, b=power), long[:, 0] ** power, 16)
    assert server.result("divide", a=1e308, b=np.array(1e308 + 1e308j)) == 0.5 - 0.5j


PARTS = [0.0, -0.0, 1, -2.5, np.inf, -np.inf, np.nan]
SPECIAL = np.array([complex(re, im) for re in PARTS for im in PARTS])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("op", ["exp", "log", "sqrt", "tanh", "abs", "multiply", "divide", "pow"])
def test_complex_infinities_are_numpys(server, op):
    function = np.power if op == "pow" else getattr(np, op)
    others = np.r_[SPECIAL, 2, 3, 4, -1, -2, 0.5, 150]
    inputs = {"x": SPECIAL} if function.nin == 1 else {"a": SPECIAL[:, None], "b": others}
    got, wanted = server.result(op, **inputs), function(*inputs.values())
    cases = np.stack(np.broadcast_arrays(*inputs.values()), -1)
    assert not cases[np.isinf(wanted) & ~np.isinf(got)].tolist()
    assert not cases[np.isfinite(wanted) & ~np.isclose(got, wanted, 1e-12, 0)].tolist()


def subnormal(dtype):
    return float(np.finfo(dtype).tiny) / 256


@each_type
@pytest.mark.parametrize("copies", [1, 5])
def test_a_subnormal_pivot(server, dtype, copies):
    tiny = subnormal(dtype) * (1 + 1j if "complex" in dtype else 1)
    for rows in [[[tiny, 0], [0, 2]], [[tiny, 4], [tiny / 2, 4]], [[1, 3], [0, tiny]]]:
        a = np.array([rows] * copies, dtype)
        determinant = rows[0][0] * rows[1][1] - rows[0][1] * rows[1][0]
        np.testing.assert_allclose(server.result("det", a=a), determinant, 1e-4)
        _, lower, upper = server.outputs("lu", a=a)
        assert_same((wide(lower) @ upper).astype(dtype), a)
        for transposed in [False, True]:
            b = (a.swapaxes(1, 2) if transposed else a)[..., :1]
            x = server.result("solve", a=a, b=b, transpose_a=transposed)
            assert_same(x, np.array([[[1], [0]]] * copies, dtype))


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize("copies", [1, 5])
def test_a_huge_complex_pivot(server, dtype, copies):
    huge = 1.25 * 2.0 ** (np.finfo(dtype).maxexp - 1)
    a = np.array([[[huge + huge * 1j, huge / 16], [huge, huge / 8]]] * copies, dtype)
    np.testing.assert_allclose(server.outputs("lu", a=a)[1][:, 1, 0], 0.5 - 0.5j, 1e-6)
    x = server.result("solve", a=a, b=a[..., :1])
    np.testing.assert_allclose(x[..., 0], [[1, 0]] * copies, atol=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_leading_singular_values_of_subnormal_numbers(server, rng, dtype):
    plain, unit = np.round(1024 * sample(rng, dtype, 40, 40)), subnormal(dtype) / 1024
    [s] = server.outputs("svd", a=plain * unit, k=2, vectors=False)
    np.testing.assert_allclose(wide(s) / unit, np.linalg.svd(plain, compute_uv=False)[:2], 1e-3)


@each_type
@pytest.mark.parametrize("assume", ["general", "positive_definite", "lower", "upper"])
def test_a_whole_system_at_an_end_of_the_range(client, rng, dtype, assume):
    n = 70
    a = np.round(sample(rng, dtype, n, n))
    a = (a + a.conj().T + 256 * np.eye(n)).astype(dtype)
    a = {"lower": np.tril, "upper": np.triu}.get(assume, np.asarray)(a)
    b = a[:, :3]
    for scale in [subnormal(dtype) / 64, 2.0 ** (np.finfo(dtype).maxexp - 10)]:
        client.put("a", a * scale)
        for _ in range(2):
            x = client.result("solve", a=ref("a"), b=b * scale, assume=assume)
            np.testing.assert_allclose(x, np.eye(n, 3), atol=200 * EPSILON[dtype])
        wanted = np.linalg.slogdet(wide(a)).logabsdet + n * np.log(scale)
        np.testing.assert_allclose(
            client.outputs("slogdet", a=ref("a"), assume=assume)[1], wanted, 1e-6
        )


@each_type
def test_lu_pivots_among_subnormal_columns(server, rng, dtype):
    for shape in [(45, 45), (70, 37), (37, 70)]:
        plain = np.round(1024 * sample(rng, dtype, *shape))
        sizes = np.where(np.arange(shape[1]) == 0, subnormal(dtype) / 1024, 1)
        perm, lower, upper = server.outputs("lu", a=(plain * sizes).astype(dtype))
        upper = (upper / sizes.astype(np.longdouble)).astype(wide(upper).dtype)
        assert np.all(abs(lower) <= 1.42)
        np.testing.assert_allclose(lower @ upper, plain[perm], atol=1024 * 200 * EPSILON[dtype])


def test_the_determinants_report_the_condition(server):
    for op in ["det", "slogdet"]:
        for a in [[[8, 8, 2], [4, 6, 5], [12, 14, 7]], [[0, 0], [0, 0]], [[1, 2], [2, 4]]]:
            reply = server.call(op, a=a)
            assert reply["meta"]["rcond"] < 1e-16
            assert warning_codes(reply) == ["ill_conditioned"]
            meta = server.call(op, a=a, check=False)["meta"]
            assert "rcond" not in meta
            assert meta["warnings"] == []
        meta = server.call(op, a=[[2, 1], [0, 4]])["meta"]
        assert (meta["rcond"], meta["warnings"]) == (pytest.approx(0.4), [])


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_a_long_matrix_in_single_precision_keeps_its_rank(server, rng, dtype):
    columns = sample(rng, dtype, 500_000, 2) * np.float32([1, 0.05])
    for a in columns, columns.T:
        assert server.result("matrix_rank", a=a) == 2
        inverse = server.call("pinv", a=a)["result"]
        assert inverse["dtype"] == dtype
        product = wide(decode(inverse)) @ a if a is columns else wide(a) @ decode(inverse)
        np.testing.assert_allclose(product, np.eye(2), atol=1e-6)
    dependent = np.c_[columns, columns @ np.float32([0.3, 7.1])]
    assert server.result("matrix_rank", a=encode(dependent, dtype, "F")) == 2
