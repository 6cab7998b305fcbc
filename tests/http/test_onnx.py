"""ONNX's conformance cases, made by the ONNX contributors."""

import json

import numpy as np
import pytest

from tests.http.data import public_data
from tests.service import decode


def window_fields(attributes, x, kernel):
    axes = len(x["shape"]) - 2
    stride = attributes.get("strides", [1] * axes)
    pads = attributes.get("pads", [0] * 2 * axes)
    padding = [[pads[i], pads[axes + i]] for i in range(axes)]
    if attributes.get("auto_pad") == "SAME_UPPER":
        padding = "same"
    if attributes.get("auto_pad") == "SAME_LOWER":
        sizes = zip(x["shape"][2:], kernel, stride, strict=True)
        totals = [max(0, (-(-n // step) - 1) * step + k - n) for n, k, step in sizes]
        padding = [[total - total // 2, total // 2] for total in totals]
    return {"x": x, "stride": stride, "padding": padding, "dilation": attributes.get("dilations")}


def conv_fields(attributes, x, w):
    return window_fields(attributes, x, w["shape"][2:]) | {"w": w}


def pool_fields(attributes, x):
    flags = {name: bool(attributes.get(name)) for name in ["ceil_mode", "count_include_pad"]}
    kernel = attributes["kernel_shape"]
    return window_fields(attributes, x, kernel) | flags | {"kernel": kernel}


def gemm_fields(attributes, a, b, c=None):
    return {
        "a": a,
        "b": b,
        "c": c,
        "alpha": attributes.get("alpha"),
        "beta": attributes.get("beta"),
        "transpose_a": bool(attributes.get("transA")),
        "transpose_b": bool(attributes.get("transB")),
    }


@pytest.mark.parametrize(
    ("onnx_op", "op", "fields", "count"),
    [
        ("Conv", "conv", conv_fields, 6),
        ("Gemm", "gemm", gemm_fields, 11),
        ("MatMul", "gemm", gemm_fields, 7),
        ("AveragePool", "avg_pool", pool_fields, 19),
        ("MaxPool", "max_pool", pool_fields, 15),
        ("Softmax", "softmax", lambda attributes, x: {"x": x, "axis": attributes.get("axis")}, 7),
        ("Det", "det", lambda _, a: {"a": a}, 2),
    ],
)
def test_conformance(server, onnx_op, op, fields, count):
    cases = {path.name: json.loads(path.read_text()) for path in public_data("onnx").glob("*.json")}
    cases = {name: case for name, case in cases.items() if case["op"] == onnx_op}
    assert len(cases) >= count
    for name, case in cases.items():
        inputs = [case["inputs"][key] for key in case["input_order"]]
        [wanted] = case["outputs"].values()
        result = server.result(op, **fields(case["attributes"], *inputs))
        assert (result.dtype, list(result.shape)) == (wanted["dtype"], wanted["shape"]), name
        # This one's inputs and results are written to four decimals.
        atol = 1e-4 if name == "averagepool_2d_ceil_last_window_starts_on_pad.json" else 1e-6
        np.testing.assert_allclose(result, decode(wanted), rtol=1e-5, atol=atol, err_msg=name)
