import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from tests.http.checks import REAL_TYPES, assert_problem, assert_product, random
from tests.service import decode, encode


def reference(x, w, pads, stride, dilation, groups):
    axes = x.ndim - 2
    spans = [(k - 1) * d + 1 for k, d in zip(w.shape[2:], dilation, strict=True)]
    windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), *pads]), spans, range(2, x.ndim))
    windows = windows[(..., *(slice(None, None, step) for step in [*stride, *dilation]))]
    places, taps = "xyz"[:axes], "ijk"[:axes]
    parts = zip(np.split(windows, groups, 1), np.split(w, groups), strict=True)
    rule = f"nc{places}{taps},mc{taps}->nm{places}"
    return np.concatenate([np.einsum(rule, *part, optimize=True) for part in parts], 1)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", REAL_TYPES)
@pytest.mark.parametrize(
    ("x_shape", "w_shape", "fields", "pads"),
    [
        ((2, 3, 17), (4, 3, 5), {}, [(0, 0)]),
        ((2, 3, 17), (4, 3, 4), {"padding": "same", "dilation": 3}, [(4, 5)]),
        ((1, 4, 9, 8), (6, 2, 3, 2), {"padding": [1, 2], "groups": 2}, [(1, 1), (2, 2)]),
        ((1, 2, 9, 8), (2, 2, 4, 3), {"padding": "same", "stride": [2, 3]}, [(1, 2), (0, 1)]),
        ((1, 2, 9, 8), (2, 2, 3, 3), {"padding": [[3, 0], [0, 1]]}, [(3, 0), (0, 1)]),
        ((1, 2, 9, 8), (2, 2, 3, 3), {"padding": "valid", "stride": 2}, [(0, 0)] * 2),
        ((2, 2, 5, 6, 7), (3, 2, 2, 3, 2), {"padding": 1, "dilation": [2, 1, 3]}, [(1, 1)] * 3),
        ((0, 2, 5), (3, 2, 2), {}, [(0, 0)]),
        ((2, 0, 5), (3, 0, 2), {}, [(0, 0)]),
    ],
)
@pytest.mark.judges("conv")
def test_agrees_with_numpy(server, rng, dtype, order, x_shape, w_shape, fields, pads):
    x, w, bias = (random(rng, dtype, *shape) for shape in (x_shape, w_shape, w_shape[:1]))
    tensors = {name: encode(t, dtype, order) for name, t in {"x": x, "w": w, "bias": bias}.items()}
    result = server.call("conv", **tensors, **fields, order=order)["result"]

    steps = (np.broadcast_to(fields.get(name, 1), len(pads)) for name in ("stride", "dilation"))
    layer = (pads, *steps, fields.get("groups", 1))
    bias = bias.reshape(-1, *[1] * len(pads))
    assert result["dtype"] == dtype
    assert_product(
        result, reference(x, w, *layer) + bias, reference(abs(x), abs(w), *layer) + abs(bias)
    )


@pytest.mark.parametrize("dtype", REAL_TYPES)
@pytest.mark.parametrize(
    ("channels", "kernel", "groups"), [(64, 3, 1), (3, 7, 1), (32, 3, 32), (64, 1, 1)]
)
def test_layers_of_a_networks_size(server, rng, dtype, channels, kernel, groups):
    """cuDNN picks other engines for these than for small ones."""
    x = random(rng, dtype, 4, channels, 28, 28).astype(float)
    w = random(rng, dtype, 64, channels // groups, kernel, kernel).astype(float)
    x[1, 1, 0, 9] = np.nan
    fields = {"x": encode(x, dtype), "w": encode(w, dtype), "padding": "same", "groups": groups}
    result = server.call("conv", **fields)["result"]

    layer = ([(kernel // 2,) * 2] * 2, (1, 1), (1, 1), groups)
    got, wanted = decode(result), reference(x, w, *layer)
    assert np.array_equal(np.isnan(got), np.isnan(wanted))
    scale = np.nan_to_num(reference(abs(x), abs(w), *layer), nan=1)
    assert_product(encode(np.nan_to_num(got), dtype), np.nan_to_num(wanted), scale)


def test_more_layers_than_plans_are_kept(server):
    lengths = [*range(2, 80), 79, 40, 2]
    steps = [
        {
            "op": "conv",
            "x": np.arange(n, dtype="float32")[None, None],
            "w": [[[1, 2]]],
            "as": f"y{i}",
        }
        for i, n in enumerate(lengths)
    ]
    reply = server.call("program", steps=steps, outputs={s["as"]: f"${s['as']}" for s in steps})
    for i, n in enumerate(lengths):
        assert np.array_equal(decode(reply[f"y{i}"])[0, 0], 3 * np.arange(n - 1) + 2)


def test_same_pads_at_the_end_and_does_not_flip(server):
    result = server.result("conv", x=[[[1, 2, 3, 4]]], w=[[[1, 10]]], padding="same")
    assert result.tolist() == [[[21, 32, 43, 4]]]


@pytest.mark.parametrize("kernel", [1, 3])
def test_float32_is_not_tf32(server, kernel):
    x = np.tile(np.float32([[4097, 1.000244140625], [3, 8193]]), (64, 64))
    w = np.zeros((128, 128, kernel, kernel), np.float32)
    w[:, :, kernel // 2, kernel // 2] = np.eye(128)
    layers = [(x.reshape(1, 128, 8, 16), w), (x.reshape(1, 1, 128, 128), w[:1, :1])]
    for image, filters in layers:
        assert server.result("conv", x=image, w=filters, padding="same").tobytes() == x.tobytes()


def test_tf32_is_used_when_asked_for(server, rng):
    x = rng.standard_normal((8, 128, 32, 32), np.float32)
    w = np.zeros((128, 128, 3, 3), np.float32)
    w[:, :, 1, 1] = np.eye(128)
    result = server.result("conv", x=x, w=w, padding=1, precision="tf32")
    assert np.all(abs(result - x) <= abs(x) * 2.0**-10)
    about = server.get("/v1/devices")
    has_tf32 = (
        "cudnn" in about["versions"] and float(about["devices"][0]["compute_capability"]) >= 8
    )
    assert np.array_equal(result, x) != has_tf32


@pytest.mark.parametrize("dtype", REAL_TYPES)
@pytest.mark.parametrize("groups", [1, 4, 16])
@pytest.mark.parametrize("bias", [None, [0] * 16])
def test_a_nan_reaches_only_the_outputs_that_read_it(server, dtype, groups, bias):
    x, w = np.ones((2, 16, 20, 20)), np.ones((16, 16 // groups, 3, 3))
    x[1, 5, 7, 9] = np.nan
    result = server.result(
        "conv", x=encode(x, dtype), w=encode(w, dtype), bias=bias, padding=1, groups=groups
    )
    wanted = reference(x, w, [(1, 1)] * 2, [1, 1], [1, 1], groups)
    assert np.array_equal(result, wanted, equal_nan=True)


@pytest.mark.parametrize(
    ("fields", "code", "pointer", "says"),
    [
        ({"x": [1, 2, 3]}, "shape_mismatch", "/x", "[1, 1, length]"),
        ({"w": [[[[1]]]]}, "shape_mismatch", "/w", "3 axes"),
        ({"w": np.ones((1, 3, 1))}, "shape_mismatch", "/w", "3 channels"),
        ({"w": np.ones((1, 2, 5))}, "shape_mismatch", "/w", "spans 5"),
        ({"w": np.ones((1, 2, 0))}, "shape_mismatch", "/w", "length 0"),
        ({"groups": 2}, "shape_mismatch", "/groups", "divide"),
        ({"bias": [1, 2]}, "shape_mismatch", "/bias", "[1]"),
        ({"w": np.ones((1, 2, 2), complex)}, "invalid_argument", "/w", "real"),
        ({"stride": 0}, "invalid_argument", "/stride", "from 1"),
        ({"dilation": [1, 1]}, "invalid_argument", "/dilation", "1 spatial"),
        ({"padding": [1, 2]}, "invalid_argument", "/padding", "pair"),
        ({"padding": [[0, -1]]}, "invalid_argument", "/padding/0", "from 0"),
        ({"padding": "full"}, "invalid_argument", "/padding", "valid, same"),
    ],
)
def test_errors(cpu_server, fields, code, pointer, says):
    fields = {"x": np.ones((1, 2, 4)), "w": np.ones((1, 2, 2))} | fields
    assert_problem(cpu_server.post("conv", **fields), 400, code, pointer, says)
