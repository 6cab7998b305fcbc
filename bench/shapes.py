"""The rows of the sweep: an operation with its inputs, and the same work for the peers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from typing import Any

from bench.run import FULL_SIZE, Run

Work = Callable[..., Any]  # takes an array library, and the inputs
H, B, S, D, C, Z = "float16", "bfloat16", "float32", "float64", "complex64", "complex128"


@dataclass(frozen=True)
class Input:
    dtype: str
    shape: Sequence[int]
    kind: str = ""  # or "regular" or "definite", for matrices; or "sorted"
    below: int = 0  # if this is given, the elements are whole numbers from 0 up to it
    is_transposed: bool = False
    is_stepped: bool = False  # it is every other element along the last axis

    def __str__(self) -> str:
        return "×".join(map(str, self.shape)) + "ᵀ" * self.is_transposed + "[::2]" * self.is_stepped


@dataclass
class Row:
    op: str
    inputs: dict[str, Input]
    work: Work | None  # for NumPy and CuPy, and unless the next is given, for PyTorch
    by_torch: Work | None = None
    fields: dict[str, Any] = field(default_factory=dict)
    outputs: Sequence[str] = ("result",)
    judged: Callable[..., Sequence[Any]] = lambda *outputs: outputs  # what is not arbitrary in them
    tolerance: float | None = None  # by default it follows the inputs' types
    in_torch: bool = True

    @property
    def name(self) -> str:
        dtypes = [given.dtype for given in self.inputs.values()][:1]
        fields = [f"{name}={value}" for name, value in self.fields.items()]
        return " ".join([self.op, *dtypes, *map(str, self.inputs.values()), *fields])


def scipy_of(xp: Any, module: str) -> Any:
    return import_module(("cupyx." if xp.__name__ == "cupy" else "") + f"scipy.{module}")


def named(path: str, *more: Any, **fields: Any) -> Work:
    """Calls the library's function of that name."""

    def work(xp: Any, *inputs: Any) -> Any:
        for name in path.split("."):
            xp = getattr(xp, name)
        return xp(*inputs, *more, **fields)

    return work


def adjoint(x: Any) -> Any:
    return x.conj().swapaxes(-1, -2)


@dataclass
class Sizes:
    """Shrinks the full size's counts and sides to the run's."""

    run: Run

    def count(self, full: float) -> int:
        return max(4, self.run.scaled(int(full)))

    def side(self, full: int) -> int:
        return max(8, full * self.run.size // FULL_SIZE)


def products(n: Callable[[float], int], s: Callable[[int], int]) -> Iterator[Row]:
    for dtype, a, b in [
        (S, [n(1e6), 3, 3], [n(1e6), 3, 3]),
        (D, [n(1e6), 4, 4], [n(1e6), 4, 1]),
        (C, [n(2e5), 2, 2], [n(2e5), 2, 2]),
        (H, [n(2e5), 8, 8], [n(2e5), 8, 8]),
        (S, [n(5e4), 16, 16], [n(5e4), 16, 16]),
        (D, [n(4e3), 64, 64], [n(4e3), 64, 64]),
        (B, [n(256), 512, 64], [n(256), 64, 512]),
        (S, [n(1e7), 3], [3, 3]),
        (S, [n(5e3), 20, 64], [64, 64]),
        (D, [16, n(1e6)], [n(1e6), 16]),
        (S, [s(8192), s(8192)], [s(8192)]),
        (S, [n(3e7)], [n(3e7)]),
        (S, [s(4096), 1], [1, s(4096)]),
        (H, [s(4097), s(4097)], [s(4097), s(4097)]),
        (Z, [s(2048), s(2048)], [s(2048), s(2048)]),
    ]:
        yield Row("gemm", {"a": Input(dtype, a), "b": Input(dtype, b)}, named("matmul"))
    stepped = Input(S, [s(2048), s(2048) * 2], is_stepped=True)
    turned = Input(S, [s(1024), s(2048)], is_transposed=True)
    yield Row("gemm", {"a": stepped, "b": turned}, named("matmul"))


def solves(n: Callable[[float], int], s: Callable[[int], int]) -> Iterator[Row]:
    for dtype, batch, side, columns in [
        (S, n(1e6), 3, 1),
        (Z, n(1e5), 8, 1),
        (D, n(1e4), 32, 4),
        (S, n(2e3), 64, 1),
        (D, n(500), 128, 8),
        (C, n(64), 256, 1),
        (D, 16, s(1024), 1),
        (D, 1, s(256), 1),
        (S, 1, s(2048), s(2048)),
    ]:
        a, b = Input(dtype, [batch, side, side], "regular"), Input(dtype, [batch, side, columns])
        yield Row("solve", {"a": a, "b": b}, named("linalg.solve"))
    a, b = Input(D, [s(4096), s(4096)], "definite"), Input(D, [s(4096), 16])
    yield Row(
        "solve",
        {"a": a, "b": b},
        named("linalg.solve"),
        lambda xp, a, b: xp.cholesky_solve(b, xp.linalg.cholesky(a)),
        {"assume": "positive_definite"},
    )
    kinds: list[tuple[str, str, list[tuple[str, float, int]]]] = [
        ("inv", "regular", [(S, 1e6, 3), (D, 2e4, 24), (C, 300, 100), (D, 1, 2048)]),
        ("det", "regular", [(D, 1e6, 4), (D, 5e3, 48)]),
        ("cholesky", "definite", [(S, 1e5, 16), (Z, 4e3, 40), (D, 200, 200), (D, 8, 1024)]),
        ("cholesky", "definite", [(S, 1, 4096)]),
    ]
    for op, kind, stacks in kinds:
        for dtype, count, side in stacks:
            shape = [n(count), side, side] if side < 256 else [int(count), s(side), s(side)]
            yield Row(op, {"a": Input(dtype, shape, kind)}, named(f"linalg.{op}"))
    for shape in [n(1e3), 96, 96], [s(2048), s(2048)]:
        a = Input(D, shape, "regular")
        yield Row("slogdet", {"a": a}, named("linalg.slogdet"), outputs=["sign", "logabsdet"])
    for shape in [n(1e5), 8, 8], [s(4096), s(1024)]:
        yield Row(
            "lu",
            {"a": Input(D, shape)},
            None,
            lambda xp, a: xp.linalg.lu(a)[1:],
            outputs=["l", "u"],
        )


def fits(n: Callable[[float], int], s: Callable[[int], int]) -> Iterator[Row]:
    for dtype, shape, columns in [
        (S, [n(1e4), 50, 5], 1),
        (D, [n(200), 400, 40], 2),
        (D, [n(1e6), 16], 1),
        (S, [s(8192), s(2048)], 1),
    ]:
        inputs = {"a": Input(dtype, shape), "b": Input(dtype, [*shape[:-1], columns])}
        yield Row(
            "lstsq",
            inputs,
            named("linalg.lstsq") if len(shape) == 2 else None,
            named("linalg.lstsq"),
        )
    yield Row("pinv", {"a": Input(S, [n(2e4), 6, 7], "regular")}, named("linalg.pinv"))
    yield Row("pinv", {"a": Input(D, [s(2048), s(512)])}, named("linalg.pinv"))
    a = Input(D, [n(2e4), 8, 8], "regular")
    yield Row("matrix_rank", {"a": a}, None, named("linalg.matrix_rank"))
    for shape in [n(1e4), 6, 6], [s(128), s(128)]:
        yield Row("expm", {"a": Input(D, shape)}, None, named("linalg.matrix_exp"))


def iterations(_: Callable[[float], int], s: Callable[[int], int]) -> Iterator[Row]:
    for op, kind, dtype in ("cg", "definite", D), ("gmres", "regular", Z):

        def work(xp: Any, a: Any, b: Any, op: str = op) -> Any:
            return getattr(scipy_of(xp, "sparse.linalg"), op)(a, b, rtol=1e-8)[0]

        inputs = {"a": Input(dtype, [s(2048), s(2048)], kind), "b": Input(dtype, [s(2048)])}
        yield Row(op, inputs, work, tolerance=1e-5, in_torch=False)


def decompositions(n: Callable[[float], int], s: Callable[[int], int]) -> Iterator[Row]:
    for dtype, shape in [
        (S, [n(2e5), 3, 3]),
        (D, [n(1e3), 100, 10]),
        (C, [n(2e3), 16, 16]),
        (S, [n(200), 64, 64]),
        (D, [32, 32]),
        (S, [n(2e5), 64]),
        (D, [s(512), s(2048)]),
    ]:
        yield Row(
            "svd",
            {"a": Input(dtype, shape)},
            named("linalg.svd", full_matrices=False),
            outputs=["u", "s", "vh"],
            judged=lambda u, s, vh: [s, u * s[..., None, :] @ vh],
        )
    for dtype, shape in [
        (S, [n(5e4), 3, 3]),
        (Z, [n(2e3), 16, 16]),
        (D, [n(500), 64, 64]),
        (D, [16, s(256), s(256)]),
        (S, [s(2048), s(2048)]),
    ]:
        yield Row(
            "eigh",
            {"a": Input(dtype, shape, "definite")},
            named("linalg.eigh"),
            outputs=["eigenvalues", "eigenvectors"],
            judged=lambda w, v: [w, v * w[..., None, :] @ adjoint(v)],
        )
    for dtype, shape in [(D, [n(500), 6, 6]), (Z, [n(50), 32, 32]), (D, [s(512), s(512)])]:
        yield Row(
            "eig",
            {"a": Input(dtype, shape)},
            named("linalg.eig"),
            outputs=["eigenvalues", "eigenvectors"],
            judged=lambda w, v: [(abs(w) * abs(v[..., 0, :])).sum(-1), (w**3).sum(-1)],
        )
    for dtype, shape in [
        (S, [n(5e3), 8, 8]),
        (D, [n(200), 128, 32]),
        (S, [n(1e6), 32]),
        (Z, [s(1024), s(1024)]),
        (D, [s(256), s(8192)]),
    ]:
        yield Row(
            "qr",
            {"a": Input(dtype, shape)},
            named("linalg.qr"),
            outputs=["q", "r"],
            judged=lambda q, r: [q @ r, abs(r)],
        )


def reductions(n: Callable[[float], int], s: Callable[[int], int]) -> Iterator[Row]:
    for op, dtype, shape, axis in [
        ("sum", S, [n(2e7), 3], 1),
        ("sum", S, [n(2e7), 3], 0),
        ("sum", C, [n(256), 256, 256], 1),
        ("mean", H, [n(1e5), 768], 1),
        ("prod", D, [n(2e6), 8], 1),
        ("argmax", S, [n(5e6), 10], 1),
        ("argmin", H, [s(8192), s(8192)], 0),
        ("count_nonzero", S, [s(8192), s(4096)], 1),
    ]:
        yield Row(op, {"x": Input(dtype, shape)}, named(op, axis), fields={"axis": axis})
    for op, axis in ("all", 1), ("any", 0):
        x = Input("bool", [n(2e7), 4], below=2)
        yield Row(op, {"x": x}, named(op, axis), fields={"axis": axis})
    x = Input(H, [n(2e4), 4096], is_stepped=True)
    yield Row("min", {"x": x}, named("amin", 1), fields={"axis": 1})
    x = Input(C, [n(1e6), 12])
    yield Row("cumulative_prod", {"x": x}, named("cumprod", 1), fields={"axis": 1})
    x = Input(S, [n(5e5), 64])
    yield Row("max", {"x": x}, named("amax", 1), fields={"axis": 1})
    yield Row("var", {"x": x}, named("var", 0), named("var", 0, correction=0), {"axis": 0})
    x = Input(D, [n(2e5), 128])
    yield Row("std", {"x": x}, named("std", 1), named("std", 1, correction=0), {"axis": 1})
    for dtype, shape, order in [(S, [n(2e5), 384], 2), (D, [n(1e7), 3], 2), (H, [n(1e5), 512], 1)]:
        fields = {"axis": 1, "ord": order}
        yield Row("norm", {"x": Input(dtype, shape)}, named("linalg.norm", order, 1), fields=fields)
    for op, dtype, shape, axis in [
        ("softmax", S, [n(5e5), 128], 1),
        ("softmax", S, [n(4e6), 10], 1),
        ("softmax", B, [n(65536), 1024], 1),
        ("softmax", H, [n(1024), 50257], 1),
        ("softmax", S, [n(32), 21, 256, 256], 1),
        ("logsumexp", S, [n(2e5), 200], 1),
    ]:
        yield Row(
            op,
            {"x": Input(dtype, shape)},
            lambda xp, x, op=op, axis=axis: getattr(scipy_of(xp, "special"), op)(x, axis),
            named(op, axis),
            {"axis": axis},
        )
    for dtype, shape, axis in [(S, [n(2e6), 16], 1), (D, [n(2e5), 100], 0)]:
        yield Row(
            "cumulative_sum",
            {"x": Input(dtype, shape)},
            named("cumsum", axis),
            fields={"axis": axis},
        )


def orderings(n: Callable[[float], int], s: Callable[[int], int]) -> Iterator[Row]:
    for dtype, shape, k in [
        (S, [n(256), s(1000) ** 2], min(100, s(1000))),
        (S, [n(1e6), 64], 4),
        (H, [n(1024), 50257], 50),
        (D, [n(2e4), 1000], 10),
        (S, [n(3e7)], n(5000)),
    ]:
        yield Row(
            "topk",
            {"x": Input(dtype, shape)},
            None,
            named("topk", k),
            {"k": k},
            ["values"],
        )
    for dtype, shape, axis in [
        (S, [n(1e6), 9], 1),
        (H, [n(2e3), 8000], 1),
        (S, [s(2048), s(4096)], 0),
    ]:
        yield Row(
            "sort",
            {"x": Input(dtype, shape)},
            named("sort", axis),
            named("sort", axis),
            {"axis": axis},
        )
    x = Input("int32", [n(2e4), 500], below=1000)
    yield Row("argsort", {"x": x}, named("argsort", kind="stable"), named("argsort", stable=True))
    x = Input("int64", [n(1e7)], below=10**5)
    every = {"return_inverse": True, "return_counts": True}
    yield Row("unique", {"x": x}, named("unique", **every), outputs=["values"])
    yield Row("isin", {"a": x, "b": replace(x, shape=[n(1e4)])}, named("isin"))
    edges, values = Input(S, [n(1e5)], "sorted"), Input(S, [n(2e7)])
    yield Row("searchsorted", {"a": edges, "b": values}, named("searchsorted"))
    yield Row("nonzero", {"x": Input("int8", [s(4096), s(4096)], below=2)}, named("argwhere"))


def copied(op: str, x: Input, view: Work, fields: dict[str, Any]) -> Row:
    """A view is stored packed, so the peers copy theirs."""
    return Row(
        op,
        {"x": x},
        lambda xp, x: xp.ascontiguousarray(view(xp, x)),
        lambda xp, x: view(xp, x).contiguous(),
        fields,
    )


def permuted(_: Any, x: Any, axes: list[int]) -> Any:
    return x.permute(axes) if hasattr(x, "permute") else x.transpose(axes)


def movements(n: Callable[[float], int], s: Callable[[int], int]) -> Iterator[Row]:
    for dtype, shape, axes in [
        (S, [n(64), 3, 512, 512], [0, 2, 3, 1]),
        ("uint8", [n(128), 512, 512, 3], [0, 3, 1, 2]),
        (H, [n(64), 1024, 16, 64], [0, 2, 1, 3]),
        (D, [n(1e6), 4, 4], [0, 2, 1]),
        (C, [s(4099), s(4099)], [1, 0]),
    ]:
        x = Input(dtype, shape, below=200 * (dtype == "uint8"))
        yield copied("transpose", x, partial(permuted, axes=axes), {"axes": axes})
    narrow, square = Input(S, [n(1e7), 3]), Input(S, [s(6000), s(6000)])
    yield Row(
        "concat",
        {"a": narrow, "b": replace(narrow, shape=[n(1e7), 1])},
        lambda xp, a, b: xp.concatenate([a, b], 1),
        fields={"axis": 1},
    )
    yield Row(
        "pad", {"x": square}, named("pad", 3), named("nn.functional.pad", [3] * 4), {"width": 3}
    )
    yield Row("tril", {"x": square}, named("tril"))
    columns = Input("int64", [s(1000)], below=s(6000))
    yield Row(
        "take",
        {"x": square, "indices": columns},
        named("take", 1),
        lambda _, x, indices: x.index_select(1, indices),
        {"axis": 1},
    )
    yield Row(
        "take_along_axis",
        {"x": Input(S, [n(2e5), 100]), "indices": Input("int64", [n(2e5), 100], below=100)},
        named("take_along_axis", 1),
        lambda _, x, indices: x.gather(1, indices),
    )
    yield Row("add", {"a": square, "b": replace(square, is_transposed=True)}, named("add"))
    yield Row("subtract", {"a": narrow, "b": Input(S, [3])}, named("subtract"))
    yield Row("multiply", {"a": Input(C, [n(2e7)]), "b": Input(C, [n(2e7)])}, named("multiply"))
    yield Row("exp", {"x": Input(C, [n(2e7)])}, named("exp"))
    yield Row("tanh", {"x": Input(B, [n(6e7)])}, named("tanh"))
    yield Row("sin", {"x": Input(D, [n(3e7)], is_stepped=True)}, named("sin"))
    yield Row(
        "astype",
        {"x": replace(square, is_transposed=True)},
        lambda _, x: x.astype(H, order="C"),
        lambda xp, x: x.to(xp.float16, memory_format=xp.contiguous_format),
        {"dtype": H},
    )


def selections(n: Callable[[float], int], s: Callable[[int], int]) -> Iterator[Row]:
    square, wide = Input(S, [s(6000), s(6000)]), [n(2e4), 2048]

    def windows(xp: Any, x: Any) -> Any:
        if hasattr(x, "unfold"):
            return x.unfold(-1, 400, 160)
        return xp.lib.stride_tricks.sliding_window_view(x, 400, -1)[:, ::160]

    def assigned(xp: Any, x: Any, values: Any) -> Any:
        (x := xp.asarray(x, copy=True))[:, ::3] = values
        return x

    def scattered(xp: Any, x: Any, indices: Any, values: Any) -> Any:
        xp.add.at(x := x.copy(), indices, values)
        return x

    yield copied("slice", Input(H, [n(2e7), 4]), lambda _, x: x[:, :3], {"slice": ":,:3"})
    yield copied("diagonal", Input(D, [n(1e6), 6, 6]), lambda _, x: x.diagonal(0, 1, 2), {})
    turned = replace(square, is_transposed=True)
    yield copied("reshape", turned, lambda _, x: x.reshape(-1), {"shape": [-1]})
    yield copied("broadcast_to", Input(S, [2048]), named("broadcast_to", wide), {"shape": wide})
    yield copied("windows", Input(S, [n(64), 160_000]), windows, {"length": 400, "step": 160})
    yield Row("triu", {"x": Input(C, [n(1e5), 16, 16])}, named("triu"))
    yield Row(
        "stack",
        dict.fromkeys("abc", Input(S, [n(1e7)])),
        lambda xp, *parts: xp.stack(parts, 1),
        fields={"tensors": ["$a", "$b", "$c"], "axis": 1},
    )
    inputs = {"x": square, "values": Input(S, [s(6000), 1])}
    yield Row("assign", inputs, assigned, fields={"slice": ":,::3"})
    yield Row(
        "scatter",
        {
            "x": Input(S, [100, 32]),
            "indices": Input("int64", [n(1e6)], below=100),
            "values": Input(S, [n(1e6), 32]),
        },
        scattered,
        lambda _, x, indices, values: x.index_add(0, indices, values),
        {"mode": "add"},
    )
    mask, row = Input("bool", [wide[0], 1], below=2), Input(H, [2048])
    yield Row("where", {"condition": mask, "a": Input(H, wide), "b": row}, named("where"))
    yield Row("clip", {"x": Input(D, wide)}, named("clip", -1, 1), fields={"min": -1, "max": 1})


def creations(n: Callable[[float], int], s: Callable[[int], int]) -> Iterator[Row]:
    def made(op: str, fields: dict[str, Any], *arguments: Any) -> Row:
        return Row(
            op,
            {},
            named(op, *arguments, dtype=fields["dtype"]),
            lambda xp: named(op, *arguments, dtype=getattr(xp, fields["dtype"]), device="cuda")(xp),
            fields,
        )

    count = n(1e8)
    yield made("full", {"shape": [count], "value": 3, "dtype": H}, [count], 3)
    yield made("arange", {"stop": count, "dtype": "int32"}, count)
    yield made("eye", {"shape": s(8192), "dtype": S}, s(8192))
    yield Row(
        "random",
        {},
        lambda xp: xp.random.default_rng(1).standard_normal(count, dtype=S),
        lambda xp: xp.randn(count, device="cuda"),
        {"shape": [count], "dtype": S},
        judged=lambda x: [abs(x).mean(), (x * x).mean()],
        tolerance=2e-2,  # Two samples share only their moments.
    )


def convolved(xp: Any, x: Any, w: Any) -> Any:
    """The mode `same`, for a kernel of odd sides."""
    return scipy_of(xp, "ndimage").convolve(x, w[(None,) * (x.ndim - w.ndim)], mode="constant")


def convolved_by_torch(xp: Any, x: Any, w: Any) -> Any:
    layer = getattr(xp.nn.functional, f"conv{w.ndim}d")
    flipped = w.flip(list(range(w.ndim)))[None, None]
    return layer(x.reshape(-1, 1, *x.shape[-w.ndim :]), flipped, padding="same").reshape(x.shape)


def signals(n: Callable[[float], int], s: Callable[[int], int]) -> Iterator[Row]:
    for dtype, shape, kernel in [
        (S, [n(1e8)], [31]),
        (D, [n(2e3), 4000], [101]),
        (S, [n(3e5), 40], [5]),
        (C, [n(4e6)], [15]),
        (S, [s(256), 256, 256], [3, 3, 3]),
        (S, [n(2e4), 28, 28], [3, 3]),
    ]:
        inputs = {"x": Input(dtype, shape), "w": Input(dtype, kernel)}
        yield Row("convolve", inputs, convolved, convolved_by_torch, {"mode": "same"})
    for dtype, shape, kernel, fields in [
        (S, [n(32), 3, 224, 224], [64, 3, 7, 7], {"stride": 2, "padding": 3}),
        (H, [n(64), 128, 28, 28], [128, 128, 3, 3], {"padding": 1}),
        (S, [n(32), 128, 56, 56], [128, 1, 3, 3], {"padding": 1, "groups": 128}),
        (S, [n(16), 64, 8000], [64, 64, 9], {"dilation": 2}),
        (B, [n(4), 16, 32, 64, 64], [32, 16, 3, 3, 3], {"padding": 1}),
    ]:
        layer = named(f"nn.functional.conv{len(shape) - 2}d", **fields)
        yield Row(
            "conv", {"x": Input(dtype, shape), "w": Input(dtype, kernel)}, None, layer, fields
        )
    for op, dtype, shape, side, fields in [
        ("max_pool", S, [n(64), 64, 112, 112], 3, {"stride": 2, "padding": 1}),
        ("max_pool", H, [n(8), 16, 64, 64, 64], 2, {}),
        ("avg_pool", S, [n(64), 64, 112, 112], 2, {}),
        ("avg_pool", S, [n(256), 2048, 7, 7], 7, {}),
        ("avg_pool", D, [n(32), 32, 16000], 25, {"stride": 1}),
    ]:
        layer = named(f"nn.functional.{op}{len(shape) - 2}d", side, **fields)
        yield Row(op, {"x": Input(dtype, shape)}, None, layer, {"kernel": side} | fields)
    for op, dtype, shape, axes in [
        ("fft", C, [n(5e5), 64], [1]),
        ("fft", Z, [s(4096), s(2048)], [0]),
        ("ifft", C, [s(256), 256, 256], [0, 1, 2]),
        ("fft", C, [n(16), 100003], [1]),
        ("rfft", S, [n(6e4), 400], [1]),
        ("irfft", C, [n(64), 512, 257], [1, 2]),
    ]:
        yield Row(
            op, {"x": Input(dtype, shape)}, named(f"fft.{op}n", None, axes), fields={"axes": axes}
        )


def rows(run: Run) -> Iterator[Row]:
    sizes = Sizes(run)
    algebra = products, solves, fits, iterations, decompositions
    for group in *algebra, reductions, orderings, movements, selections, creations, signals:
        yield from group(sizes.count, sizes.side)
