"""convolve beside SciPy, and pooling beside its definition."""

import itertools

import numpy as np
import pytest
import scipy.signal

from tests.http.checks import (
    COMPUTING_TYPES,
    EPSILON,
    REAL_TYPES,
    assert_problem,
    assert_product,
    assert_same,
    random,
)
from tests.service import Server, decode, encode

SHAPES = [
    ((1,), (1,)),
    ((33,), (4,)),
    ((4,), (31,)),
    ((2, 3, 257), (5,)),
    ((9, 12), (4, 3)),
    ((2, 3, 2), (5, 6)),
    ((2, 5, 1, 7), (2, 1, 3)),
    ((0, 5), (2,)),
]


def reference(x, w, mode, flip):
    function = scipy.signal.convolve if flip else scipy.signal.correlate
    planes = x.reshape(-1, *x.shape[x.ndim - w.ndim :])
    shape = function(np.ones(planes.shape[1:]), np.ones(w.shape), mode).shape
    results = [function(plane, w, mode, "direct") for plane in planes]
    return np.reshape(results, x.shape[: x.ndim - w.ndim] + shape)


@pytest.mark.judges("convolve")
@pytest.mark.parametrize("dtype", COMPUTING_TYPES)
@pytest.mark.parametrize("method", ["direct", "fft"])
def test_convolve(server, rng, dtype, method):
    double = complex if dtype.startswith("complex") else float
    for shapes, mode, flip in itertools.product(SHAPES, ["full", "same", "valid"], [True, False]):
        x, w = (random(rng, dtype, *shape).astype(double) for shape in shapes)
        fields = {"x": encode(x, dtype, rng.choice(["C", "F"])), "w": encode(w, dtype, "F")}
        got = server.call("convolve", mode=mode, flip=flip, method=method, **fields)["result"]
        assert got["dtype"] == dtype
        scale = reference(abs(x), abs(w), mode, flip)
        if method == "fft":  # whose error is spread evenly
            scale = abs(x).max(initial=0) * abs(w).sum()
        assert_product(got, reference(x, w, mode, flip), scale)


@pytest.mark.parametrize("spoiler", [np.nan, np.inf, 1e308])
def test_auto_spreads_nothing_further_than_direct(server, rng, spoiler):
    x, w = rng.standard_normal(20_000), rng.random(1000) / 1000
    np.testing.assert_allclose(server.result("convolve", x=x, w=w), np.convolve(x, w), atol=1e-15)
    x[5000:5003] = spoiler
    assert not np.isfinite(server.result("convolve", x=x, w=w, method="fft")).any()
    np.testing.assert_allclose(server.result("convolve", x=x, w=w), np.convolve(x, w), 1e-13, 1e-15)


def convolved(server, x, w, **fields):
    reply = server.call("convolve", x=x, w=w, **fields)
    return decode(reply["result"]), reply["meta"]["method"]


def assert_no_output_is_swamped(got, x, w, mode="full"):
    exact = [np.asarray(t, np.result_type(t, float)) for t in (x, w)]
    wanted, terms = (reference(f(exact[0]), f(exact[1]), mode, True) for f in (np.asarray, abs))
    allowed = 1e-9 if got.real.dtype == "float64" else 2e-3
    assert np.all(abs(got - wanted) <= allowed * terms)


def test_an_outlier_is_summed_directly(server):
    ones = np.ones(4000)
    for x, w in itertools.permutations([ones, np.r_[1e20, ones]]):
        got, method = convolved(server, x, w)
        assert (got[-3:].tolist(), method) == ([3, 2, 1], "direct")


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
def test_no_output_is_swamped(server, rng, dtype):
    x, w = (random(rng, dtype, n).astype(dtype) for n in (15_000, 600))
    spike, fading = np.arange(15_000) == 7000, np.exp(-np.arange(15_000) / 250)
    bell = np.exp(-(np.linspace(-8, 8, 600) ** 2) / 2)
    for signal, kernel, wanted in [
        (x, w, "fft"),
        (x, bell, "fft"),
        (x + 1000, w - w.mean(), "fft"),
        (x * (np.arange(15_000) < 3000), w, "fft"),
        (x, np.r_[1e20, w], "fft"),
        (x + 1e5 * spike, w, "fft"),
        (x + 1e20 * spike, w, "direct"),
        (x * fading, w, "direct"),
        (np.stack([x * 1e-20, x * 1e20]), w, "fft"),
    ]:
        signal, kernel = signal.astype(dtype), kernel.astype(dtype)
        got, method = convolved(server, signal, kernel)
        assert_no_output_is_swamped(got, signal, kernel)
        assert method == wanted


def test_no_output_of_a_volume_is_swamped(server, rng):
    x, w = rng.random((20, 24, 26)), rng.random((9, 11, 12))
    w[0, 0, 0] = 1e18
    for mode in ["full", "same"]:
        assert_no_output_is_swamped(convolved(server, x, w, mode=mode)[0], x, w, mode)


@pytest.mark.parametrize(
    ("dtype", "x_bits", "w_bits"),
    [("int16", 15, 15), ("float32", 6, 6), ("int64", 21, 21), ("int64", 1, 41), ("float64", 38, 3)],
)
def test_whole_numbers_give_whole_numbers(server, rng, dtype, x_bits, w_bits):
    x, w = rng.integers(0, 2**x_bits, 6000), rng.integers(0, 2**w_bits, 2000)
    got, method = convolved(server, x.astype(dtype), w.astype(dtype))
    assert (got.tolist(), method) == (np.convolve(x, w).tolist(), "fft")
    got, method = convolved(server, [1, 2, 3, 0, 0, 0, -7], [1, 10, 0], method="fft")
    assert (got.tolist(), method) == ([1, 12, 23, 30, 0, 0, -7, -70, 0], "fft")


def test_auto_takes_the_transform_for_a_long_kernel(server):
    x = np.ones(1_000_000, "float32")
    got = server.result("convolve", x=x, w=x, timeout_ms=30_000)
    np.testing.assert_allclose(got[[499_999, 999_999]], [5e5, 1e6], 1e-5)


def test_falling_back_stays_within_the_limit_on_work(backend):
    x = np.ones(100_000)
    with Server("--backend", backend, "--contexts", "1", "--max-work", "1e9") as server:
        assert server.post("convolve", x=x, w=x).status == 200
        reply = server.post("convolve", x=x * np.nan, w=x)
        assert_problem(reply, 413, "too_large", says="--max-work")


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_images_of_several_tiles(server, rng, dtype):
    x = random(rng, dtype, 2, 70, 131).astype(float)
    for shape, mode in [
        ((3, 3), "same"),
        ((1, 17), "full"),
        ((13, 2), "valid"),
        ((50, 50), "same"),
    ]:
        w = random(rng, dtype, *shape).astype(float)
        fields = {"x": encode(x, dtype), "w": encode(w, dtype), "mode": mode, "method": "direct"}
        wanted, scale = (
            np.stack([scipy.signal.convolve2d(f(plane), f(w), mode) for plane in x])
            for f in (np.asarray, abs)
        )
        assert_product(server.call("convolve", **fields)["result"], wanted, scale)


def test_an_infinite_weight_does_not_meet_the_padding(server):
    got = server.result("convolve", x=np.ones((20, 20)), w=[[1, "Infinity"]])
    assert np.all(got == [1] + [np.inf] * 20)
    x, w = np.arange(70.0 * 90).reshape(70, 90) + 1, np.array([[np.inf, 2, 3], [4, 5, 6]])
    got = server.result("convolve", x=x, w=w)
    wanted = scipy.signal.convolve2d(x, np.nan_to_num(w, posinf=0))
    wanted[:70, :90] = np.inf
    assert np.array_equal(got, wanted)


def test_large_windows(server, rng):
    for shape in [(2, 2, 5000), (1, 3, 700, 5), (1, 1, 9, 20, 40)]:
        x = rng.standard_normal(shape)
        for op, fold in [("max_pool", np.max), ("avg_pool", np.mean)]:
            wanted = fold(x, tuple(range(2, x.ndim)), keepdims=True)
            np.testing.assert_allclose(server.result(op, x=x, kernel=shape[2:]), wanted, atol=1e-15)


def pooled(x, op, kernel, stride, dilation, padding, ceil_mode, count_include_pad):
    places = []
    for n, k, step, gap, (before, after) in zip(
        x.shape[2:], kernel, stride, dilation, padding, strict=True
    ):
        room = before + n + after - (k - 1) * gap - 1
        starts = range(-before, room - before + (step if ceil_mode else 1), step)
        windows = [np.arange(k) * gap + s for s in starts if s < n or not ceil_mode]
        places.append([(w[(w >= 0) & (w < n)], np.sum(w < n + after)) for w in windows])
    y = np.empty(x.shape[:2] + tuple(map(len, places)), x.dtype)
    for index in np.ndindex(y.shape[2:]):
        taps, counts = zip(*(axis[i] for axis, i in zip(places, index, strict=True)), strict=True)
        window = x[(..., *np.ix_(*taps))].reshape(*x.shape[:2], -1)
        count = np.prod(counts) if count_include_pad else window.shape[-1]
        y[(..., *index)] = window.max(-1) if op == "max_pool" else window.sum(-1) / count
    return y


@pytest.mark.judges("max_pool", "avg_pool")
@pytest.mark.parametrize("dtype", REAL_TYPES)
def test_pooling(server, rng, dtype):
    for _, op in itertools.product(range(20), ["max_pool", "avg_pool"]):
        axes = rng.integers(1, 4)
        x = random(rng, dtype, 2, 3, *rng.integers(7, 11, axes))
        x.flat[5] = np.nan
        fields = {
            "kernel": rng.integers(2, 5, axes).tolist(),
            "stride": rng.integers(1, 4, axes).tolist(),
            "dilation": rng.integers(1, 3, axes).tolist(),
            "padding": rng.integers(0, 2, (axes, 2)).tolist(),
            "ceil_mode": bool(rng.integers(2)),
            "count_include_pad": bool(rng.integers(2)),
        }
        got = server.result(op, x=encode(x, dtype, rng.choice(["C", "F"])), **fields)
        wanted = pooled(x, op, **fields).astype(float)
        np.testing.assert_allclose(
            got, wanted, EPSILON[dtype], 1e-7 if dtype == "float16" else 1e-15
        )


def test_a_vast_window_costs_only_what_it_covers(server):
    most = 2**31 - 1
    got = server.result("max_pool", x=[[[[1, 5], [2, 3]]]], kernel=most, padding="same")
    assert_same(got, np.full((1, 1, 1, 1), 5.0))


@pytest.mark.parametrize(
    ("op", "fields", "code", "pointer"),
    [
        ("convolve", {"x": [1], "w": [[1]]}, "shape_mismatch", "/w"),
        ("convolve", {"x": [], "w": [1]}, "shape_mismatch", "/x"),
        ("convolve", {"x": [[1, 2]], "w": [[1], [2]], "mode": "valid"}, "shape_mismatch", "/w"),
        ("max_pool", {"x": [[[1]]]}, "invalid_argument", "/kernel"),
        ("max_pool", {"x": [[[1]]], "kernel": 2}, "shape_mismatch", "/kernel"),
        ("avg_pool", {"x": [[[1]]], "kernel": [1, 1]}, "invalid_argument", "/kernel"),
        ("avg_pool", {"x": [1], "kernel": 1}, "shape_mismatch", "/x"),
    ],
)
def test_errors(cpu_server, op, fields, code, pointer):
    assert_problem(cpu_server.post(op, **fields), 400, code, pointer)


def test_pooling_of_an_empty_axis_sees_only_padding(server):
    for kernel, padding in (2, [0, 2]), (1, [0, 2]), (1, [1, 0]):
        for shape, rest in ((1, 1, 0), []), ((1, 2, 0, 40), [1]):
            fields = {"kernel": [kernel, *rest], "padding": [padding, *[[0, 0]] * len(rest)]}
            largest = server.result("max_pool", x=np.zeros(shape), **fields)
            assert largest.size > 0
            assert np.all(largest == -np.inf)
            assert np.isnan(server.result("avg_pool", x=np.zeros(shape), **fields)).all()
