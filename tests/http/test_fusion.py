"""Fused steps give the bits of unfused ones, by the general kernel or by a compiled one."""

import time

import numpy as np
import pytest

from tests.http.checks import (
    anything,
    assert_problem,
    assert_same,
    assert_same_bits,
    eventually,
    ref,
)
from tests.http.test_functions import BINARY, BITWISE, COMPLEX_TOO, UNARY, WHOLE, operands
from tests.http.test_views import random_view
from tests.service import Server, decode

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

TYPES = ["bool", "int8", "uint16", "int32", "int64", "float16", "float32", "float32", "float64"]
# NumPy rounds these correctly, so it gives the same bits.
EXACT = [
    "add",
    "subtract",
    "multiply",
    "divide",
    "maximum",
    "minimum",
    "less",
    "not_equal",
    "negative",
    "abs",
    "sqrt",
    "floor",
    "square",
]
REDUCTIONS = [
    "sum",
    "mean",
    "max",
    "argmin",
    "prod",
    "var",
    "norm",
    "logsumexp",
    "any",
    "count_nonzero",
    "softmax",
]
LARGE = 1 << 18  # From this many elements on, a GPU compiles a kernel.


class Generator:
    """Makes up a program. `values` has NumPy's result for each name, or a stand-in of its shape."""

    def __init__(self, rng, shape, functions):
        self.rng, self.functions, self.steps = rng, functions, []
        shapes = [shape, shape, shape[-1:], (*shape[:-1], 1), shape]
        self.values = {f"in{i}": anything(rng, rng.choice(TYPES), *s) for i, s in enumerate(shapes)}
        self.inputs = dict(self.values)

    def add(self, step, value):
        name = f"s{len(self.steps)}"
        self.steps.append(step | {"as": name})
        self.values[name] = np.asarray(value)

    def pick(self, partner=None):
        names = [n for n, x in self.values.items() if partner is None or broadcasts(x, partner)]
        name = names[-min(len(names), self.rng.geometric(0.4))]
        return f"${name}", self.values[name]

    def grow(self):
        (name, x), kind = self.pick(), self.rng.random()
        if kind < 0.15 and x.size > 1:
            step, value = random_view(self.rng, x)
            if value.size:
                self.add(step | {"x": name}, value)
        elif kind < 0.25:
            (other, y), (condition, c) = self.pick(x), self.pick(x)
            if broadcasts(y, c):
                self.add(
                    {"op": "where", "condition": condition, "a": name, "b": other},
                    np.where(c, x, y),
                )
        elif kind < 0.35 or x.dtype.kind != "f":
            dtype = str(self.rng.choice(["float16", "float32", "float64"]))
            self.add({"op": "astype", "x": name, "dtype": dtype}, x.astype(dtype))
        else:
            op, number = self.rng.choice(self.functions), round(self.rng.normal(), 2)
            other, y = self.pick(x) if self.rng.random() < 0.7 else (number, number)
            value = (UNARY | BINARY)[op](*operands(op, x, y).values())
            dtype = np.result_type(*operands(op, x, y).values())
            self.add(
                {"op": op} | operands(op, name, other),
                value if value.dtype == bool else value.astype(dtype),
            )

    def reduce(self):
        name, x = self.pick()
        axis = int(self.rng.integers(x.ndim)) if x.ndim and self.rng.random() < 0.7 else None
        if x.ndim:
            self.steps.append(
                {
                    "op": self.rng.choice(REDUCTIONS),
                    "x": name,
                    "axis": axis,
                    "as": f"s{len(self.steps)}",
                }
            )

    def run(self, server, names):
        outputs = {name: f"${name}" for name in names}
        got = server.outputs(
            "program", inputs=self.inputs, steps=self.steps, outputs=outputs, promotion="standard"
        )
        return dict(zip(names, got, strict=True))


def broadcasts(x, y):
    try:
        return np.prod(np.broadcast_shapes(x.shape, y.shape)) <= 2 * max(x.size, y.size)
    except ValueError:
        return False


def wait_for_kernels(server):
    eventually(lambda: server.get("/v1/stats")["fused_kernels"]["pending"] == 0)
    assert server.get("/v1/stats")["fused_kernels"]["failed"] == 0


def generated(seed, shape, functions, length):
    program = Generator(np.random.default_rng(seed), shape, functions)
    while len(program.steps) < length:
        program.grow()
    program.reduce()
    program.reduce()
    return program, [step["as"] for step in program.steps]


FUNCTIONS = [
    op for op in UNARY | BINARY if op not in ("signbit", "copysign")
]  # They show a NaN's sign.


def test_generated_programs_agree_with_numpy(server):
    for seed in range(100):
        program, names = generated(seed, (6, 5, 12), EXACT, 3 + seed % 40)
        for name, got in program.run(
            server, [n for n in names if n in program.values][-3:]
        ).items():
            np.testing.assert_array_equal(
                got, program.values[name], f"seed {seed}, {name}", strict=True
            )


def test_generated_programs_agree_with_their_unfused_runs(server):
    for seed in range(150):
        program, names = generated(
            seed, [(4, 6, 10), (3, 700), (130, 33)][seed % 3], FUNCTIONS, 2 + seed % 70
        )
        unfused = program.run(server, names)  # A step that is an output is computed by itself.
        for name, got in program.run(server, names[-3:]).items():
            assert_same_bits(got, unfused[name], (seed, name))


@pytest.mark.parametrize("seed", range(12))
def test_compiled_kernels_agree_with_the_general_one(server, seed):
    program, names = generated(
        seed, [(LARGE + 5,), (520, 516), (21, 129, 101)][seed % 3], FUNCTIONS, 9
    )
    before = program.run(server, names[-3:])
    wait_for_kernels(server)
    for name, got in program.run(server, names[-3:]).items():
        assert_same_bits(got, before[name], name)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "complex64"])
def test_every_function_compiles_to_the_same_bits(client, backend, rng, dtype):
    if backend == "cpu":
        pytest.skip("the CPU compiles no kernels")
    x = anything(rng, dtype, 2, LARGE // 128)
    x = x + 1j * x[::-1] if "complex" in dtype else abs(x) if dtype == "int32" else 3 * x
    ops = list({"int32": WHOLE | BITWISE, "complex64": COMPLEX_TOO}.get(dtype, UNARY | BINARY))
    for group in np.array_split(ops, len(ops) // 6):
        # Each column of the result shows one function. A few rows are too small to be compiled.
        steps = []
        for i, op in enumerate(group):
            steps += [{"op": op, "as": "y"} | operands(op, "$a", "$b")]
            steps += [
                {
                    "op": "where",
                    "condition": f"$is{i}",
                    "a": "$y",
                    "b": "$all" if i else "$a",
                    "as": "all",
                }
            ]

        def run(rows, steps=steps):
            count = len(steps) // 2
            inputs = {"a": x[0, :rows, None], "b": x[1, :rows, None]}
            inputs |= {f"is{i}": np.arange(128) % count == i for i in range(count)}
            spread = [
                {"op": "broadcast_to", "x": f"${n}", "shape": [rows, 128], "as": n} for n in "ab"
            ]
            return client.outputs(
                "program",
                inputs=inputs,
                steps=spread + steps,
                outputs={"y": "$all"},
                promotion="standard",
            )[0]

        run(LARGE // 128)
        wait_for_kernels(client)
        assert_same_bits(run(LARGE // 128)[:-1], run(LARGE // 128 - 1), group)


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float16", "float32", "complex128"])
def test_large_views_and_reductions_before_and_after_compiling(server, rng, dtype):
    a = rng.integers(0, 5, (555, 555)).astype(dtype)
    steps = [
        {"op": "transpose", "x": "$a", "as": "t"},
        {"op": "add", "a": "$a", "b": "$t", "as": "y"},
        {"op": "multiply", "a": "$a", "b": "$t", "as": "p"},
        {"op": "mean", "x": "$p", "axis": 0, "as": "mean"},
        {"op": "tril", "x": "$t", "as": "lower"},
        {"op": "real", "x": "$t", "as": "real"},
        {"op": "argmax", "x": "$real", "as": "at"},
    ]
    for _ in range(2):
        outputs = {name: f"${name}" for name in ["y", "mean", "lower", "at"]}
        y, mean, lower, at = server.outputs(
            "program", inputs={"a": a}, steps=steps, outputs=outputs, promotion="standard"
        )
        assert_same(y, a + a.T)
        np.testing.assert_allclose(
            mean, (a * a.T).astype(complex).mean(0), np.finfo(mean.dtype).eps
        )
        assert_same(lower, np.tril(a.T))
        assert at == a.T.real.argmax()
        wait_for_kernels(server)


@pytest.mark.parametrize("length", [3, 7])
def test_many_short_rows_reduce_to_the_same_bits_once_compiled(server, rng, length):
    x = rng.standard_normal((100_003, length)).astype("float32")
    x[::7, 1], x[5] = np.nan, -0.0
    for op in "sum", "argmax", "var":
        first = server.result(op, x=x, axis=1)
        np.testing.assert_allclose(first, getattr(np, op)(x.astype(float), axis=1), 1e-6)
        wait_for_kernels(server)
        assert server.result(op, x=x, axis=1).tobytes() == first.tobytes()


DISTANCES = [
    {"op": "subtract", "a": "$points", "b": "$centres", "as": "d"},
    {"op": "square", "x": "$d", "as": "d"},
    {"op": "transpose", "x": "$d", "as": "d"},
    {"op": "sum", "x": "$d", "axis": 0, "as": "d"},
    {"op": "argmin", "x": "$d", "axis": 0, "as": "labels"},
]


def test_fused_steps_need_no_memory_between_them(backend, rng):
    points, centres = (
        rng.integers(0, 9, (1000, 1, 64)).astype(float),
        rng.integers(0, 9, (100, 64)).astype(float),
    )
    with Server("--backend", backend, "--device-memory", "4M") as server:
        fields = {"inputs": {"points": points, "centres": centres}, "steps": DISTANCES}
        [labels] = server.outputs("program", outputs={"labels": "$labels"}, **fields)
        assert_same(labels, ((points - centres) ** 2).sum(2).argmin(1))


def test_work_that_no_memory_bounds_is_limited_and_can_be_stopped(cpu_server):
    steps = [
        {"op": "broadcast_to", "x": [1, 2], "shape": [2**44, 2], "as": "x"},
        {"op": "sum", "x": "$x", "as": "x"},
    ]
    assert_problem(
        cpu_server.post("program", steps=steps, outputs={"x": "$x"}),
        413,
        "too_large",
        says="--max-work",
    )
    steps[0]["shape"][0] = 2**34
    assert cpu_server.post("program", steps=steps, outputs={"x": "$x"}, timeout_ms=50).status == 504
    began = time.monotonic()
    eventually(lambda: cpu_server.get("/v1/stats")["devices"][0]["contexts"]["busy"] == 0)
    assert time.monotonic() - began < 5


def test_a_deferred_step_reads_what_was_stored_when_the_program_began(client):
    client.put("x", np.float32([1, 2]))
    steps = [
        {"op": "add", "a": ref("x"), "b": 1, "as": "y"},
        {"op": "multiply", "a": "$y", "b": "$y", "as": "z"},
        {"op": "negative", "x": "$y", "as": "w"},
    ]
    reply = client.call("program", steps=steps, outputs={"z": "$z", "w": "$w"}, store={"z": "x"})
    assert decode(reply["w"]).tolist() == [-2, -3]
    assert client.fetch("x").tolist() == [4, 9]


def test_one_sparse_input_may_be_read_in_two_types(client):
    s = {"format": "coo", "shape": [2, 2], "row": [0, 1], "col": [1, 0], "values": [5.5, 7]}
    steps = [{"op": "where", "condition": "$s", "a": "$s", "b": -1, "as": "y"}]
    reply = client.call("program", inputs={"s": s}, steps=steps, outputs={"y": "$y"})
    assert decode(reply["y"]).tolist() == [[-1, 5.5], [7, -1]]
