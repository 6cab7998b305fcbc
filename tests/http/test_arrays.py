"""The element-wise, reduction, shape and creation operations, beside NumPy."""

import numpy as np
import pytest
import scipy.special
import scipy.stats

from tests.http.checks import (
    COMPUTING_TYPES,
    EPSILON,
    REAL_TYPES,
    anything,
    assert_problem,
    assert_same,
    random,
    warning_codes,
)
from tests.service import decode, encode

BINARY = {name: getattr(np, name) for name in ["add", "subtract", "multiply", "divide"]}
BINARY |= {"pow": np.power, "maximum": np.maximum, "minimum": np.minimum}
UNARY = {
    name: getattr(np, name)
    for name in ["negative", "abs", "sqrt", "exp", "log", "tanh", "conj", "real", "imag"]
}
UNARY |= {"sigmoid": lambda x: 1 / (1 + np.exp(-x)), "relu": lambda x: np.maximum(x, 0)}
REDUCTIONS = ["sum", "mean", "max", "min", "argmax", "argmin"]
REAL_ONLY = {"maximum", "minimum", "relu", *REDUCTIONS[2:]}
SPECIAL = np.array([0, -0.0, 1, -1, 2.5, -3, 1e-300, 1e300, -800, np.inf, -np.inf, np.nan])
ANY_TYPES = ["bool", "int8", "uint16", "int64", "float16", "float32", "complex128"]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def each_op_and_type(ops):
    return pytest.mark.parametrize(
        ("op", "dtype"),
        [
            (op, dtype)
            for op in ops
            for dtype in (REAL_TYPES if op in REAL_ONLY else COMPUTING_TYPES)
        ],
    )


def sent(rng, values, dtype):
    return encode(np.asarray(values), dtype, rng.choice(["C", "F"]))


def assert_rounded(tensor, wanted, dtype, scale=None, op=None):
    """Within one rounding of a narrow type, and a few of float64; or as `op` is in float32."""
    got = decode(tensor)
    assert got.shape == np.shape(wanted)
    assert EPSILON[tensor["dtype"]] == EPSILON[dtype]
    assert np.iscomplexobj(got) == np.iscomplexobj(wanted)
    scale = abs(wanted) if scale is None else scale
    if dtype == "float32" and op in ("pow", "exp", "log", "tanh", "sigmoid"):
        scale = 4 * scale
    floor = 2.0**-24 if dtype == "float16" else 1e-37
    close = abs(got - wanted) <= (EPSILON[dtype] + 16 * EPSILON["float64"]) * scale + floor
    assert np.all(close | (got == np.asarray(wanted).astype(got.dtype)) | np.isnan(got + wanted))
    assert_same(np.isnan(got), np.isnan(wanted))


@pytest.mark.judges(*BINARY)
@each_op_and_type(BINARY)
def test_binary(server, rng, op, dtype):
    for shapes in [
        ((), ()),
        ((257, 33), (33,)),
        ((2, 1, 5), (3, 1)),
        ((3, 777), (3, 1)),
        ((1,), (2, 600)),
        ((0, 3), (1,)),
    ]:
        a, b = (random(rng, dtype, *shape) for shape in shapes)
        reply = server.call(op, a=sent(rng, a, dtype), b=sent(rng, b, dtype))
        assert_rounded(reply["result"], BINARY[op](a, b), dtype, op=op)


@pytest.mark.judges(*UNARY)
@each_op_and_type(UNARY)
def test_unary(server, rng, op, dtype):
    for shape in [(), (33, 31), (3, 1111), (0,)]:
        x = random(rng, dtype, *shape)
        wanted = UNARY[op](x)
        scale = abs(wanted) * (1 + abs(wanted)) if op == "sigmoid" else None
        assert_rounded(server.call(op, x=sent(rng, x, dtype))["result"], wanted, dtype, scale, op)


@pytest.mark.parametrize("dtype", REAL_TYPES)
@pytest.mark.parametrize("op", ["tanh", "sigmoid", "log"])
def test_over_the_whole_range(server, op, dtype):
    sizes = np.r_[0, np.geomspace(1e-45, 3e38, 4000), np.linspace(0, 130, 4000), np.inf, np.nan]
    x = encode(np.r_[sizes, -sizes], dtype)
    result = server.call(op, x=x)["result"]
    assert_rounded(result, UNARY[op](decode(x).astype(float)), dtype, op=op)
    assert op != "tanh" or np.signbit(decode(result)[len(sizes)])


@pytest.mark.parametrize("dtype", REAL_TYPES)
def test_searches_among_ties_infinities_and_nans(server, rng, dtype):
    for length in [1, 9, 65, 700, 40000]:
        x = rng.integers(-3, 4, (6, length)).astype(float)
        x[1], x[2] = -np.inf, np.inf
        x[3, rng.integers(length, size=3)] = np.nan
        x[4, -1], x[5, -1] = 9, -9
        for op in REDUCTIONS[2:]:
            wanted = getattr(np, op)(x, 1)
            for order in "CF":
                got = server.result(op, x=encode(x, dtype, order), axis=1)
                assert np.array_equal(got, wanted, equal_nan=True), (op, length, order)


def test_special_values_follow_numpy(server):
    for op, function in BINARY.items():
        got = server.result(op, a=SPECIAL[:, None], b=SPECIAL)
        np.testing.assert_allclose(got, function(SPECIAL[:, None], SPECIAL), 1e-14, err_msg=op)
        a, b = SPECIAL.repeat(len(SPECIAL)), np.tile(SPECIAL, len(SPECIAL))
        np.testing.assert_array_equal(server.result(op, a=a, b=b), got.ravel())
    for op, function in UNARY.items():
        np.testing.assert_allclose(
            server.result(op, x=SPECIAL), function(SPECIAL), 1e-14, 0, True, op
        )
    z = np.array([complex(-4, 0.0), complex(-4, -0.0), 0, 1e308 + 1e308j, 1e-320j, -800 + 1j])
    for op in ["sqrt", "log", "abs"]:
        np.testing.assert_allclose(server.result(op, x=z), UNARY[op](z), 1e-14, err_msg=op)
    np.testing.assert_allclose(server.result("tanh", x=z[-1:]), [-1])
    big = np.array([1e300 + 1e300j])
    assert server.result("divide", a=big, b=big) == 1
    assert_same(server.result("pow", a=np.array([1j, 0, 0]), b=[2, 0, 0.5]), np.array([-1, 1, 0j]))


def test_untyped_operands_take_the_others_type(server):
    assert server.result("add", a=np.ones(2, "float16"), b=2).dtype == "float16"
    assert_same(server.result("divide", a=np.array([1, 3]), b=np.array([2])), np.array([0.5, 1.5]))


@pytest.mark.judges("sum", "mean")
@pytest.mark.parametrize("dtype", COMPUTING_TYPES)
def test_sums(server, rng, dtype):
    check_reductions(server, rng, dtype, ["sum", "mean"])
    empty = encode(np.zeros((0, 2)), dtype)
    assert np.all(server.result("sum", x=empty, axis=0) == [0, 0])
    assert np.all(np.isnan(server.result("mean", x=empty, axis=0)))


@pytest.mark.judges("max", "min", "argmax", "argmin")
@pytest.mark.parametrize("dtype", REAL_TYPES)
def test_searches(server, rng, dtype):
    check_reductions(server, rng, dtype, REDUCTIONS[2:])
    x = rng.integers(-2, 3, (6, 5000)).astype(float)
    x[1, [4000, 77]], x[2], x[3] = np.nan, -np.inf, np.inf
    for op in REDUCTIONS[2:]:
        for axis in None, 0, 1:
            got = server.result(op, x=sent(rng, x, dtype), axis=axis)
            np.testing.assert_array_equal(got, getattr(np, op)(x, axis))


def check_reductions(server, rng, dtype, ops):
    cases = [
        ((), None),
        ((1,), 0),
        ((70_001,), None),
        ((3, 0), 0),
        ((2000, 3), 0),
        ((300, 40), 0),
        ((3, 70_001), 1),
    ]
    cases += [((3, 33, 5), axis) for axis in [None, 0, 1, -1, (0, 2), ()]]
    for shape, axis in cases:
        x = random(rng, dtype, *shape)
        for op in ops:
            if op.startswith("arg") and isinstance(axis, tuple):
                continue
            keeps = bool(rng.integers(2))
            got = server.call(op, x=sent(rng, x, dtype), axis=axis, keepdims=keeps)["result"]
            wanted = getattr(np, op)(x, axis, keepdims=keeps)
            if op.startswith("arg"):
                assert_same(decode(got), wanted)
            else:
                terms = getattr(np, op)(abs(x), axis, keepdims=keeps)
                assert_rounded(got, wanted, dtype, terms if EPSILON[dtype] < 1e-15 else None)


def test_a_long_sum_of_one_sign_keeps_its_digits(server):
    steps = [{"op": "full", "shape": [10**7], "value": 0.1, "as": "x"}]
    steps += [{"op": "sum", "x": "$x", "as": "sum"}]
    [total] = server.outputs("program", steps=steps, outputs={"sum": "$sum"})
    assert abs(total - 1e6) < 16 * EPSILON["float64"] * 1e6


@pytest.mark.judges("softmax")
@pytest.mark.parametrize("dtype", REAL_TYPES)
def test_softmax(server, rng, dtype):
    x = decode(encode(rng.standard_normal((3, 257, 4)) + 1000 * (dtype == "float64"), dtype))
    for axis, meant in [(None, -1), (1, 1), ([0, 2], (0, 2))]:
        got = server.call("softmax", x=sent(rng, x, dtype), axis=axis)["result"]
        wanted = scipy.special.softmax(x.astype(float), meant)
        assert_rounded(got, wanted, dtype, 2 * wanted)
    assert server.result("softmax", x=np.zeros((2, 0))).shape == (2, 0)


@pytest.mark.parametrize("dtype", REAL_TYPES)
def test_softmax_of_rows_that_rise_are_masked_or_hold_no_number(server, rng, dtype):
    for n in [3, 64, 65, 1031, 8193, 16384, 16385, 70_001]:
        x = rng.standard_normal((8, n))
        x[1], x[2, : n - 2], x[3] = np.linspace(-9, 9, n), -np.inf, -np.inf
        x[4, n // 2], x[5, 0], x[6, :-1], x[6, 0] = np.inf, np.nan, -np.inf, np.nan
        x = decode(encode(x, dtype))
        got = server.call("softmax", x=encode(x, dtype))["result"]
        assert np.isnan(decode(got)[3:7]).all()
        wanted = scipy.special.softmax(x[[0, 1, 2, 7]].astype(np.longdouble), 1)
        assert_rounded(encode(decode(got)[[0, 1, 2, 7]], dtype), wanted, dtype, 4 * wanted)


@pytest.mark.judges("topk")
@pytest.mark.parametrize("dtype", REAL_TYPES)
def test_topk(server, rng, dtype):
    for shape, axis in [((1,), 0), ((33,), -1), ((5, 257, 3), 1), ((100_003,), 0), ((0, 4), 1)]:
        x = decode(encode(rng.integers(-60, 60, shape) / 4, dtype)).copy()
        x[x == 3], x[x == 4] = np.nan, np.inf
        rank = np.nan_to_num(x.astype(float), nan=200, posinf=100)
        for k in {
            0,
            1,
            min(10, shape[axis]),
            min(64, shape[axis]),
            min(65, shape[axis]),
            shape[axis],
        }:
            for largest in True, False:
                fields = {"k": k, "axis": axis, "largest": largest}
                values, indices = server.outputs("topk", x=sent(rng, x, dtype), **fields)
                order = np.argsort(-rank if largest else rank, axis, kind="stable")
                assert_same(indices, order.take(np.arange(k), axis))
                assert_same(values, np.take_along_axis(x, indices, axis))


@pytest.mark.judges("transpose", "reshape", "slice", "diagonal", "concat")
@pytest.mark.parametrize("dtype", ANY_TYPES)
def test_shape_operations(server, rng, dtype):
    x = anything(rng, dtype, 3, 33, 40)
    cases = [
        ("transpose", {}, x.T),
        ("transpose", {"axes": [1, -1, 0]}, x.transpose(1, 2, 0)),
        ("reshape", {"shape": [-1, 11, 2]}, x.reshape(-1, 11, 2)),
        ("reshape", {"shape": x.size}, x.reshape(-1)),
        ("slice", {"slice": "1, ::-2, 5:"}, x[1, ::-2, 5:]),
        *[("diagonal", {"offset": k}, x.diagonal(k, 1, 2)) for k in [0, 9, -30, 40, -99]],
    ]
    for op, fields, wanted in cases:
        assert_same(server.result(op, x=sent(rng, x, dtype), **fields), wanted)
    for axis in 0, 1, -1:
        for length in 0, 2:
            b = x.take(np.arange(length), axis)
            got = server.result("concat", a=sent(rng, x, dtype), b=b, axis=axis)
            assert_same(got, np.concatenate([x, b], axis))
    assert_same(server.result("reshape", x=x[:1, 0, 0], shape=[]), x[0, 0, 0])


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("int8", "uint8"),
        ("bool", "uint8"),
        ("int32", "int64"),
        ("uint64", "int8"),
        ("bool", "bool"),
    ],
)
def test_concat_joins_integers_as_numpy_does(server, rng, a, b):
    a, b = anything(rng, a, 3), anything(rng, b, 2)
    assert_same(server.result("concat", a=a, b=b), np.concatenate([a, b]))


@pytest.mark.judges("pad")
@pytest.mark.parametrize("dtype", ["int64", "float16", "complex128"])
@pytest.mark.parametrize("mode", ["constant", "edge", "reflect"])
def test_pad(server, rng, dtype, mode):
    for shape, width in [
        ((4,), [[1, 2]]),
        ((3,), [[13, 20]]),
        ((2, 1, 5), [[3, 0], [2, 2], [0, 9]]),
        ((3, 4), 2),
        ((3, 4), [1, 2]),
        ((3, 4), [[0, 1]]),
        ((0, 2), [[0, 0], [1, 1]]),
    ]:
        x = anything(rng, dtype, *shape)
        got = server.result("pad", x=sent(rng, x, dtype), width=width, mode=mode)
        assert_same(got, np.pad(x, width, mode))


def test_values_are_exact(server):
    large = 2**64 - 1
    assert server.result("full", shape=[], dtype="uint64", value=large) == large
    assert server.result("pad", x=np.zeros(0, "int64"), width=1, value=2**62 + 1)[0] == 2**62 + 1
    assert server.result("pad", x=[1], width=1, value="-Infinity")[0] == -np.inf
    assert server.result("full", shape=1, dtype="complex64", value=[1, 2]) == 1 + 2j
    assert server.result("full", shape=1, dtype="bool", value=True)


@pytest.mark.judges("astype")
def test_astype(server, rng):
    x = [0.5, 1.5, -2.5, 300, -300, "NaN", "Infinity"]
    assert_same(server.result("astype", x=x, dtype="int8"), np.int8([0, 2, -2, 127, -128, 0, 127]))
    large = np.array([2**62 + 1, -5])
    assert_same(server.result("astype", x=large, dtype="uint64"), np.uint64([2**62 + 1, 0]))
    x = rng.standard_normal((5, 7))
    for dtype in ["bool", "float16", "float32", "complex64"]:
        got = server.result("astype", x=encode(x, order="F"), dtype=dtype)
        assert_same(got, x.astype(dtype))
    reply = server.call("astype", x=np.array([1 + 2j]), dtype="float32")
    assert (decode(reply["result"]), warning_codes(reply)) == (1, ["imaginary_discarded"])


def test_a_reply_to_no_inputs_is_base64_unless_lists_are_asked_for(cpu_server):
    assert cpu_server.call("full", shape=1, dtype="uint8", value=1)["result"]["data"] == "AQ=="
    assert cpu_server.call("full", shape=1, value=1, encoding="list")["result"]["data"] == [1]


@pytest.mark.judges("full", "eye")
@pytest.mark.parametrize("dtype", ANY_TYPES)
def test_full_and_eye(server, dtype):
    for shape in [(3, 33), (33, 3), (2, 4, 4), (0, 2)]:
        assert_same(server.result("full", shape=shape, dtype=dtype), np.zeros(shape, dtype))
        assert_same(server.result("full", shape=shape, dtype=dtype, value=1), np.ones(shape, dtype))
        wanted = np.broadcast_to(np.eye(*shape[-2:], dtype=dtype), shape)
        assert_same(server.result("eye", shape=shape, dtype=dtype), wanted)
    assert_same(server.result("eye", shape=3), np.eye(3))


@pytest.mark.judges("random")
@pytest.mark.parametrize("dtype", COMPUTING_TYPES)
def test_random(server, cpu_server, dtype):
    for distribution, law in [("normal", "norm"), ("uniform", "uniform")]:
        fields = {"shape": [100, 200], "dtype": dtype, "distribution": distribution}
        x = server.result("random", seed=5, **fields)
        on_cpu = cpu_server.result("random", seed=5, **fields)
        np.testing.assert_allclose(x, on_cpu, 8 * EPSILON[dtype], 8 * EPSILON["float64"])
        others = [server.result("random", seed=seed, **fields) for seed in [6, None, None]]
        assert not np.array_equal(others[1], others[2])
        parts = [x.real, x.imag] if np.iscomplexobj(x) else [x]
        for part in parts:
            flat = part.ravel().astype(float) * (len(parts) ** 0.5 if law == "norm" else 1)
            assert scipy.stats.kstest(flat, law).statistic < 0.015
            assert law == "norm" or 0 <= flat.min() <= flat.max() < 1
            for other in np.roll(flat, 1), others[0].real.ravel().astype(float):
                assert abs(np.corrcoef(flat, other)[0, 1]) < 0.03


def test_single_precision_normals_are_the_double_ones_within_4_units(server):
    exact = server.result("random", shape=[2_000_000], seed=9)
    x = server.result("random", shape=[2_000_000], seed=9, dtype="float32")
    assert np.all(abs(x - exact) <= 4 * np.spacing(abs(x)))


@pytest.mark.parametrize(
    ("op", "fields", "code", "pointer", "says"),
    [
        ("add", {"a": [1, 2], "b": [1, 2, 3]}, "shape_mismatch", "/b", "broadcast"),
        ("relu", {"x": np.array([1j])}, "invalid_argument", "/x", "real types"),
        ("max", {"x": np.array([1j])}, "invalid_argument", "/x", "real types"),
        ("max", {"x": []}, "shape_mismatch", "/x", "empty"),
        ("sum", {"x": [1], "axis": 1}, "invalid_argument", "/axis", "no axis 1"),
        ("sum", {"x": [[1]], "axis": [1, -1]}, "invalid_argument", "/axis", "twice"),
        ("argmax", {"x": [[1]], "axis": [0, 1]}, "invalid_argument", "/axis", "one axis"),
        ("topk", {"x": [1]}, "invalid_argument", "/k", "needs the parameter"),
        ("topk", {"x": [1], "k": 2}, "invalid_argument", "/k", "only 1"),
        ("transpose", {"x": [[1]], "axes": [0]}, "invalid_argument", "/axes", "each axis"),
        ("reshape", {"x": [1, 2, 3], "shape": [2, -1]}, "shape_mismatch", "/shape", "[2, -1]"),
        ("reshape", {"x": [], "shape": [0, -1]}, "shape_mismatch", "/shape", "0 elements"),
        ("reshape", {"x": [1], "shape": [-1, -1]}, "invalid_argument", "/shape", "only one"),
        ("slice", {"x": [1], "slice": "a"}, "invalid_argument", "/slice", "0:10"),
        ("diagonal", {"x": [1]}, "shape_mismatch", "/x", "matrix"),
        ("concat", {"a": [[1]], "b": [[1, 2]]}, "shape_mismatch", "/b", "axis 0"),
        ("pad", {"x": [1], "width": [[1, 1], [1, 1]]}, "invalid_argument", "/width", "pair"),
        ("pad", {"x": [], "width": 1, "mode": "edge"}, "shape_mismatch", "/x", "empty"),
        ("pad", {"x": [1], "width": 1, "value": [0, 1]}, "invalid_argument", "/value", "imaginary"),
        ("full", {"shape": 1, "dtype": "int8", "value": 200}, "invalid_argument", "/value", "int8"),
        ("full", {"shape": 1, "dtype": "int8", "value": 0.5}, "invalid_argument", "/value", "int8"),
        ("full", {"shape": 1, "dtype": "float16", "value": 1e5}, "invalid_argument", "/value", ""),
        ("random", {"shape": 1, "dtype": "int8"}, "invalid_argument", "/dtype", "float16"),
    ],
)
def test_errors(cpu_server, op, fields, code, pointer, says):
    assert_problem(cpu_server.post(op, **fields), 400, code, pointer, says)


def test_a_tensor_that_could_never_fit_is_refused(cpu_server):
    assert_problem(cpu_server.post("full", shape=[2**30] * 3), 413, "too_large", "/shape")
    reply = cpu_server.post("eye", shape=2**24, store="x")
    assert_problem(reply, 413, "too_large", says="--device-memory")
