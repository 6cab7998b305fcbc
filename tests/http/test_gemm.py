import numpy as np
import pytest

from tests.http.checks import COMPUTING_TYPES, assert_problem, assert_product, random
from tests.service import decode, encode

SHAPES = [
    ((3,), (3,)),
    ((3,), (3, 4)),
    ((2, 3), (3,)),
    ((3,), (2, 5, 3, 4)),
    ((2, 5, 4, 3), (3,)),
    ((33, 70), (70, 31)),
    ((2, 1, 4, 3), (5, 3, 2)),
    ((2, 1, 2, 1, 2, 1, 2, 3), (3, 1, 3, 1, 3, 3, 2)),
    ((0, 3), (3, 2)),
    ((2, 0), (0, 3)),
    ((0,), (0,)),
    ((0, 2, 3), (3, 4)),
]


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", COMPUTING_TYPES)
@pytest.mark.judges("gemm")
def test_agrees_with_matmul(server, backend, rng, dtype, order):
    for a_shape, b_shape in SHAPES:
        a, b = random(rng, dtype, *a_shape), random(rng, dtype, *b_shape)
        reply = server.call("gemm", a=encode(a, dtype, order), b=encode(b, dtype), order=order)
        assert reply["meta"]["backend"] == backend
        assert reply["result"]["dtype"] == dtype
        assert reply["result"].get("order", "C") == order
        assert_product(reply["result"], a @ b, abs(a) @ abs(b))


@pytest.mark.parametrize("c_shape", [(), (4,), (3, 1), (2, 3, 4)])
def test_every_parameter(server, rng, c_shape):
    a, b, c = (random(rng, "complex128", *shape) for shape in [(2, 5, 3), (4, 5), c_shape])
    reply = server.call(
        "gemm",
        **{name: encode(x, "complex128") for name, x in {"a": a, "b": b, "c": c}.items()},
        alpha=[0.5, 2],
        beta=-3,
        transpose_a=True,
        conjugate_a=True,
        transpose_b=True,
    )
    left = a.conj().swapaxes(1, 2)
    wanted = (0.5 + 2j) * left @ b.T - 3 * c
    assert_product(reply["result"], wanted, abs(0.5 + 2j) * abs(left) @ abs(b.T) + 3 * abs(c))


def test_c_broadcasts_to_the_product_of_a_vector(server):
    result = server.result("gemm", a=[[1, 2], [3, 4]], b=[1, 1], c=[10, 20])
    assert result.tolist() == [13, 27]


def test_float32_is_not_tf32(server):
    a = np.tile(np.float32([[4097, 1.000244140625], [3, 8193]]), (64, 64))
    assert server.result("gemm", a=a, b=np.eye(128, dtype=np.float32)).tobytes() == a.tobytes()


def test_tf32_is_used_when_asked_for(server, backend, rng):
    a = rng.standard_normal((512, 512), np.float32)
    result = server.result("gemm", a=a, b=np.eye(512, dtype=np.float32), precision="tf32")
    assert np.all(abs(result - a) <= abs(a) * 2.0**-10)
    device = server.get("/v1/devices")["devices"][0]
    has_tf32 = backend == "cuda" and float(device["compute_capability"]) >= 8
    assert np.array_equal(result, a) != has_tf32


@pytest.mark.parametrize("dtype", COMPUTING_TYPES)
def test_c_is_not_read_when_beta_is_0(server, dtype):
    ones = encode(np.ones((2, 2)), dtype)
    result = server.result("gemm", a=ones, b=ones, c=encode(np.full((2, 2), np.nan), dtype), beta=0)
    assert np.array_equal(result, np.full((2, 2), 2))


def test_alpha_0_still_spreads_nan(server):
    reply = server.call("gemm", a=[["NaN", 1], [1, 1]], b=[[1, 1], [1, "Infinity"]], c=5, alpha=0)
    assert reply["result"]["data"] == [["NaN", "NaN"], [5, "NaN"]]


def test_an_empty_sum_leaves_beta_c(server):
    result = server.result("gemm", a=np.zeros((2, 0)), b=np.zeros((0, 2)), c=[1, 2], beta=3)
    assert result.tolist() == [[3, 6], [3, 6]]


def test_overflow_is_infinity_in_valid_json(server):
    big = {"dtype": "float32", "data": [[1e30]]}
    assert server.call("gemm", a=big, b=big)["result"]["data"] == [["Infinity"]]


@pytest.mark.parametrize(
    ("a", "b", "wanted"),
    [
        ("float16", "bfloat16", "float32"),
        ("float16", "float64", "float64"),
        ("bfloat16", "complex64", "complex64"),
        ("float64", "complex64", "complex128"),
        ("int64", "float16", "float16"),
        ("bool", "uint8", "float64"),
        (None, "bfloat16", "bfloat16"),
        ("complex64", None, "complex64"),
        (None, "int8", "float64"),
    ],
)
def test_promotion(server, a, b, wanted):
    a, b = (encode(np.ones(3), dtype) if dtype else [1, 1, 1] for dtype in (a, b))
    result = server.call("gemm", a=a, b=b)["result"]
    assert result["dtype"] == wanted
    assert decode(result) == 3


def test_a_complex_alpha_makes_the_product_complex(server):
    result = server.result("gemm", a=np.float32([1, 2]), b=[3, 4], alpha=[0, 1])
    assert (result.dtype, result) == (np.complex64, 11j)


@pytest.mark.parametrize(
    ("inputs", "output", "wanted"),
    [
        ("float16", None, 2048),
        ("float16", "float32", 2049),
        ("bfloat16", "float64", 2049),
        ("float64", "bfloat16", 2048),
        ("float32", "complex64", 2049),
    ],
)
def test_dtype_is_the_outputs(server, inputs, output, wanted):
    a, b = encode(np.array([2048.0, 1]), inputs), encode(np.ones(2), inputs)
    result = server.call("gemm", a=a, b=b, dtype=output)["result"]
    assert (result["dtype"], decode(result)) == (output or inputs, wanted)


@pytest.mark.parametrize(
    ("fields", "code", "pointer", "says"),
    [
        ({"a": [[1, 2]], "b": [[1, 2]]}, "shape_mismatch", "/b", "2 columns"),
        ({"a": 2, "b": [1]}, "shape_mismatch", "/a", "alpha"),
        ({"a": np.ones((2, 1, 1)), "b": np.ones((3, 1, 1))}, "shape_mismatch", "/b", "broadcast"),
        ({"a": [[1]], "b": [[1]], "c": [1, 2]}, "shape_mismatch", "/c", "[1, 1]"),
        ({"a": [1]}, "invalid_argument", "/b", "needs"),
        ({"a": [1], "b": [1], "dtype": "int8"}, "invalid_argument", "/dtype", "float16"),
        ({"a": np.array([1j]), "b": [1], "dtype": "float64"}, "invalid_argument", "/dtype", "imag"),
        ({"a": [1], "b": [1], "alpha": "NaN"}, "invalid_argument", "/alpha", "finite"),
        ({"a": np.float32([1]), "b": [1], "alpha": 1e40}, "invalid_argument", "/alpha", "range"),
        ({"a": np.float16([1]), "b": [1], "beta": 1e-50}, "invalid_argument", "/beta", "range"),
    ],
)
def test_errors(cpu_server, fields, code, pointer, says):
    assert_problem(cpu_server.post("gemm", **fields), 400, code, pointer, says)
