"""Operations that give sparse matrices, or read them without making them dense."""

import numpy as np
import pytest
import scipy.sparse

from tests.http.checks import (
    assert_only_stored_is_used,
    assert_problem,
    assert_same,
    ref,
    sparse,
    to_scipy,
)
from tests.service import Server, decode

TYPES = ["bool", "int16", "uint64", "float16", "float32", "complex128"]
SHAPES = [(1, 1), (1, 9), (8, 1), (0, 4), (3, 0), (23, 31)]
THIN = 0.04  # A dense result of a much fuller matrix is computed from the dense matrix.
HUGE = 3_000_000  # No memory holds such a square dense.


class Given:
    """A sparse matrix of small whole numbers, some of which are stored zeros."""

    def __init__(self, rng, shape, dtype="float64", density=0.3):
        self.mask = rng.random(shape) < density
        values = rng.integers(0, 4, shape)
        if "complex" in dtype:
            values = values + 1j * rng.integers(-2, 3, shape)
        self.dense = (values * self.mask).astype(dtype)
        row, col = self.mask.nonzero()
        parts = {"row": row, "col": col, "values": self.dense[row, col]}
        self.json = {"format": "coo", "shape": shape} | parts


def assert_sparse(tensor, dense, mask):
    """It has exactly the entries of the mask, in order."""
    assert (tensor["format"], tuple(tensor["shape"])) == ("csr", dense.shape)
    assert decode(tensor["indptr"]).tolist() == [0, *mask.sum(1).cumsum()]
    assert decode(tensor["indices"]).tolist() == mask.nonzero()[1].tolist()
    assert_same(decode(tensor["values"]), dense[mask])


def assert_kept(server, op, mask, **fields):
    """The sparse result has the type and the values that the dense one has."""
    tensor = server.call(op, **fields, keep_sparse=True)["result"]
    assert_sparse(tensor, server.result(op, **fields), mask)


@pytest.mark.parametrize("dtype", TYPES)
def test_one_matrix_keeps_its_pattern_or_a_part_of_it(server, rng, dtype):
    for shape in SHAPES:
        a = Given(rng, shape, dtype)
        for op in "negative", "abs", "conj":
            assert_kept(server, op, a.mask, x=a.json)
        assert_kept(server, "astype", a.mask, x=a.json, dtype="complex64")
        assert_kept(server, "transpose", a.mask.T, x=a.json)
        assert_kept(server, "transpose", a.mask, x=a.json, axes=[0, 1])
        assert_kept(server, "eye", np.eye(*shape, dtype=bool), shape=shape, dtype=dtype)
        for k in -2, 0, 40:
            assert_kept(server, "tril", np.tril(a.mask, k), x=a.json, k=k)
            assert_kept(server, "triu", np.triu(a.mask, k), x=a.json, k=k)
    for shape, k in ((300, 200), -2), ((200, 300), 0), ((1, 900), 40), ((900, 1), 1):
        a = Given(rng, shape, dtype, THIN)
        assert_same(server.result("diagonal", x=a.json, offset=k), a.dense.diagonal(k))


def test_slices(server, rng):
    def index(length):
        if length and rng.random() < 0.2:
            at = int(rng.integers(-length, length))
            return at, str(at)
        ends = [None if rng.random() < 0.4 else int(rng.integers(-9, 25)) for _ in range(2)]
        parts = [*ends, int(rng.choice([1, 1, 2, 7, 30, 31, -1, -3]))]
        return slice(*parts), ":".join("" if part is None else str(part) for part in parts)

    for shape, density in *((shape, 0.6) for shape in SHAPES), ((200, 31), THIN), ((400, 1), THIN):
        a = Given(rng, shape, "float32", density)
        for _ in range(80 if min(shape) > 1 else 8):
            where, text = zip(*map(index, shape), strict=True)
            got = server.call("slice", x=a.json, slice=",".join(text), keep_sparse=True)["result"]
            if a.dense[where].ndim == 2:
                assert_sparse(got, a.dense[where], a.mask[where])
                assert_same(server.result("slice", x=a.json, slice=",".join(text)), a.dense[where])
            else:
                assert_same(decode(got), np.asarray(a.dense[where]))


@pytest.mark.parametrize("axis", [0, -1])
def test_take(server, rng, axis):
    a = Given(rng, (23, 31), "complex64")
    for count in 0, 1, 50:
        indices = rng.integers(-23, 23, count).astype("int8")
        mask = a.mask.take(indices, axis)
        assert_kept(server, "take", mask, x=a.json, indices=indices, axis=axis)
    thin = Given(rng, (230, 310), "complex64", THIN)
    for indices in -2, [5, 0, 5]:
        got = server.result("take", x=thin.json, indices=indices, axis=axis)
        assert_same(got, thin.dense.take(indices, axis))
    reply = server.post("take", x=a.json, indices=[0, 31], axis=axis, keep_sparse=True)
    assert_problem(reply, 422, "index_out_of_range", "/indices", "indices[1] is 31")


@pytest.mark.parametrize("promotion", ["floating", "standard"])
@pytest.mark.parametrize("dtypes", [("int16", "uint8"), ("float16", "float32"), TYPES[-2:]])
def test_arithmetic_on_two_matrices_with_broadcasting(server, rng, dtypes, promotion):
    shapes = [(7, 9), (1, 9), (7, 1), (1, 1)]
    for first, second in [(x, y) for x in shapes for y in shapes] + [((0, 9), (1, 9))]:
        a, b = Given(rng, first, dtypes[0], 0.5), Given(rng, second, dtypes[1], 0.5)
        both = {"a": a.json, "b": b.json, "promotion": promotion}
        assert_kept(server, "add", a.mask | b.mask, **both)
        assert_kept(server, "subtract", a.mask | b.mask, **both)
        assert_kept(server, "multiply", a.mask & b.mask, **both)
        assert_kept(server, "multiply", (a.mask | True) & b.mask, **both | {"a": a.dense})
        assert_kept(server, "divide", a.mask & (b.mask | True), **both | {"b": b.dense + 1})


def test_an_absent_entry_is_never_multiplied_or_divided(server, rng):
    a = Given(rng, (6, 5), "float32")
    infinite, zeros = np.full(5, np.inf, "float32"), np.zeros((5, 6), "float32").T
    with np.errstate(all="ignore"):
        for op, b in ("multiply", infinite), ("divide", zeros), ("multiply", 2.5), ("divide", 0):
            tensor = server.call(op, a=a.json, b=b, keep_sparse=True)["result"]
            assert_sparse(tensor, getattr(np, op)(a.dense, b), a.mask)


def test_what_cannot_stay_sparse_is_dense(server, rng):
    a = Given(rng, (4, 4))
    for op, b in ("add", 1), ("divide", a.json), ("gemm", a.dense), ("multiply", [a.dense] * 2):
        fields = {"a": a.json, "b": np.array(b) if isinstance(b, list) else b}
        assert_same(server.result(op, **fields, keep_sparse=True), server.result(op, **fields))
    assert_same(server.result("negative", x=a.dense, keep_sparse=True), -a.dense)


@pytest.mark.parametrize("dtype", ["int16", "float32", "complex128"])
def test_products(server, rng, dtype):
    for m, k, n in (1, 1, 1), (5, 0, 3), (0, 3, 2), (17, 23, 9), (1, 30, 30):
        a, b, c = (Given(rng, shape, dtype, 0.2) for shape in [(m, k), (k, n), (m, n)])
        mask, fields = a.mask @ b.mask, {"promotion": "standard", "alpha": 2}
        assert_kept(server, "gemm", mask, a=a.json, b=b.json, **fields)
        assert_kept(server, "gemm", mask | c.mask, a=a.json, b=b.json, c=c.json, beta=-3, **fields)
        turned = {"transpose_a": True, "transpose_b": True, "conjugate_a": True}
        assert_kept(server, "gemm", mask.T, a=b.json, b=a.json, **turned)


def test_a_product_with_more_terms_than_fit_goes_in_parts(backend, rng):
    a = Given(rng, (150, 150), density=0.4)  # 540,000 terms
    with Server("--backend", backend, "--device-memory", "12M", "--max-work", "1e9") as server:
        tensor = server.call("gemm", a=a.json, b=a.json, keep_sparse=True)["result"]
        assert_sparse(tensor, a.dense @ a.dense, a.mask @ a.mask)
        full = Given(rng, (150, 150), density=1).json
        reply = server.post("gemm", a=full, b=full, keep_sparse=True)
        assert_problem(reply, 413, "too_large", None, "3375000 terms")
        steps = [{"op": "gemm", "a": a.json, "b": a.json, "as": "y"}] * 2
        reply = server.post("program", steps=steps, outputs={"y": "$y"}, keep_sparse=True)
        assert (reply.status, reply.json["step"]) == (413, 1)
        index = np.arange(4000)
        reply = server.post("sparse", row=index[:, None], col=index, values=1, shape=[4000, 4000])
        assert (reply.status, "at least" in reply.json["detail"]) == (413, True)
        assert_only_stored_is_used(server)


@pytest.mark.parametrize("dtype", TYPES)
def test_sums_and_norms_are_those_of_the_dense_matrix(server, rng, dtype):
    norms = [{"ord": order} for order in [None, "fro", 1, "Infinity"]]
    norms += [{"ord": order, "axis": axis} for order in [1, 2, "Infinity"] for axis in [0, -1]]
    sums = [{"axis": axis, "promotion": "standard"} for axis in [0, 1, [1, 0]]]
    for shape in (123, 231), (1, 900), (0, 4):
        a = Given(rng, shape, dtype, THIN)
        for fields in *sums, {}, {"axis": 0, "keepdims": True}:
            assert_same(*(server.result("sum", x=x, **fields) for x in [a.json, a.dense]))
        for fields in *norms, {"ord": 1, "axis": [1, 0], "keepdims": True}:
            got, wanted = (server.result("norm", x=x, **fields) for x in [a.json, a.dense])
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
            np.testing.assert_allclose(got, wanted, 8 * np.finfo(got.dtype).eps, err_msg=fields)


def test_sums_and_norms_do_not_overflow_on_the_way(server):
    rows = [[1e308, 1e308, -1e308], [1e-310, 0, 0], [np.inf, 1, 0], [np.inf, np.nan, 0]]
    x = sparse(scipy.sparse.csr_array(np.pad(rows, [(0, 0), (0, 99)])))
    np.testing.assert_equal(server.result("sum", x=x, axis=1), [1e308, 1e-310, np.inf, np.nan])
    wanted = [3**0.5 * 1e308, 1e-310, np.inf, np.nan]
    np.testing.assert_allclose(server.result("norm", x=x, axis=1), wanted)


@pytest.mark.judges("sparse")
@pytest.mark.parametrize("count", [0, 1, 2, 300, 70_001])
def test_assembly_sums_duplicates(server, rng, count):
    row, col = rng.integers(0, 40, count), rng.integers(0, 3, count).astype("uint8")
    values, mask = rng.integers(-9, 9, count).astype("float32"), np.zeros((41, 5), bool)
    dense = np.zeros(mask.shape, "float32")
    np.add.at(dense, (row, col), values)
    mask[row, col] = True
    tensor = server.call("sparse", row=row, col=col, values=values, shape=mask.shape)["result"]
    assert_sparse(tensor, dense, mask)


def test_elements_assemble_by_broadcasting_into_an_exactly_symmetric_matrix(
    server, cpu_server, rng
):
    nodes, element = np.argsort(rng.random((500, 30)))[:, :4], rng.standard_normal((4, 4))
    fields = {"row": nodes[:, :, None], "col": nodes[:, None], "values": element + element.T}
    got, on_cpu = (
        to_scipy(each.call("sparse", **fields, shape=[30, 30])["result"]).toarray()
        for each in [server, cpu_server]
    )
    wanted = np.zeros((30, 30))
    np.add.at(wanted, (fields["row"], fields["col"]), fields["values"])
    np.testing.assert_allclose(got, wanted, atol=1e-12)
    assert np.array_equal(got, got.T)
    assert np.array_equal(got, on_cpu)


@pytest.mark.parametrize(
    ("fields", "code", "pointer", "says"),
    [
        ({"row": [0, -1]}, "index_out_of_range", "/row", "row[1] is -1"),
        ({"col": [3, 0]}, "index_out_of_range", "/col", "has 3 columns"),
        ({"col": np.array([2**63, 0], "uint64")}, "index_out_of_range", "/col", str(2**63)),
        ({"row": [0.5, 1]}, "invalid_argument", "/row", "whole"),
        ({"row": np.ones(2)}, "invalid_argument", "/row", "astype"),
        ({"values": [1, 2, 3]}, "shape_mismatch", "/values", "broadcast"),
        ({"shape": [2]}, "invalid_argument", "/shape", "[rows, columns]"),
    ],
)
def test_bad_triplets_store_nothing(client, fields, code, pointer, says):
    good = {"row": [0, 1], "col": [2, 0], "values": [5, 7], "shape": [2, 3], "store": "a"}
    reply = client.post("sparse", **good | fields)
    assert_problem(reply, 422 if code == "index_out_of_range" else 400, code, pointer, says)
    assert client.locations() == {}


def test_triplets_may_themselves_be_sparse(server, rng):
    a = Given(rng, (4, 6))
    fields = {"row": np.arange(4)[:, None], "col": np.arange(6), "values": a.json, "shape": [4, 6]}
    assert_sparse(server.call("sparse", **fields)["result"], a.dense, a.mask | True)


@pytest.mark.judges("with_values")
def test_with_values(server, rng):
    a = Given(rng, (9, 7), "int64")
    dense = (rng.standard_normal((9, 7)) * a.mask).astype("float32")
    assert_sparse(
        server.call("with_values", a=a.json, values=dense[a.mask])["result"], dense, a.mask
    )
    assert_sparse(server.call("with_values", a=a.json, values=1)["result"], 1.0 * a.mask, a.mask)
    reply = server.post("with_values", a=a.json, values=[1, 2])
    assert_problem(reply, 400, "shape_mismatch", "/values", f"{a.mask.sum()} entries")
    reply = server.post("with_values", a=a.dense, values=1)
    assert_problem(reply, 400, "invalid_argument", "/a", "keep_sparse")


def test_a_huge_matrix_is_built_changed_and_measured_in_one_program(client):
    steps = [
        {"op": "arange", "stop": HUGE, "step": 1000, "as": "i"},
        {"op": "sparse", "row": "$i", "col": 7, "values": 2, "shape": [HUGE, HUGE], "as": "k"},
        {"op": "transpose", "x": "$k", "as": "t"},
        {"op": "gemm", "a": "$t", "b": "$k", "as": "g"},
        {"op": "multiply", "a": 0.5, "b": "$t", "as": "t"},
        {"op": "add", "a": "$g", "b": "$t", "as": "a"},
        {"op": "triu", "x": "$a", "as": "a"},
        {"op": "slice", "x": "$a", "slice": "1:,1:", "as": "a"},
        {"op": "norm", "x": "$a", "ord": "Infinity", "as": "norm"},
        {"op": "diagonal", "x": "$a", "as": "d"},
        {"op": "sum", "x": "$d", "as": "trace"},
    ]
    outputs = {name: f"${name}" for name in ["a", "norm", "trace"]}
    reply = client.call("program", steps=steps, outputs=outputs, store={"a": "a"}, keep_sparse=True)
    assert (reply["a"]["format"], reply["meta"]["warnings"]) == ("csr", [])
    assert (decode(reply["trace"]), decode(reply["norm"])) == (12_000, 14_999)
    assert client.result("sum", x=ref("a")) == 14_999
    assert client.fetch("a?slice=6:8,6").tolist() == [12_000, 0]
    assert client.fetch("a?slice=6:8,6:8").tolist() == [[12_000, 0], [0, 0]]
    assert to_scipy(client.send("GET", "a?slice=:9&keep_sparse=true").success()).nnz == 3000
    assert_problem(client.post("transpose", x=ref("a")), 413, "too_large", None, "keep_sparse")


def test_a_loop_reads_sparse_results_but_carries_none(client, rng):
    a = Given(rng, (90, 90), density=THIN)
    client.put("a", a.json)
    body = [
        {"op": "add", "a": ref("a"), "b": ref("a"), "as": "twice"},
        {"op": "multiply", "a": "$twice", "b": "$x", "as": "scaled"},
        {"op": "sum", "x": "$scaled", "axis": 1, "as": "x"},
    ]

    def run(carry):
        loop = {"op": "repeat", "count": 5, "carry": {"x": carry}, "steps": body, "as": "loop"}
        return client.post("program", steps=[loop], outputs={"x": "$loop.x"}, keep_sparse=True)

    wanted = np.linalg.matrix_power(2 * a.dense, 5).sum(1)
    assert_same(decode(run([np.ones(90), "$x"]).success()["x"]), wanted)
    reply = run([np.ones((90, 90)), "$scaled"])
    assert (reply.status, "is sparse" in reply.json["detail"]) == (400, True)


def test_making_a_large_matrix_dense_is_warned_of(server):
    for side, codes in (2047, []), (2048, ["made_dense"]):
        x = sparse(scipy.sparse.eye_array(side, dtype="float32"))
        warnings = server.call("max", x=x)["meta"]["warnings"]
        assert [warning["code"] for warning in warnings] == codes
    assert "keep_sparse" in warnings[0]["detail"]


def test_a_sparse_result_is_persisted_and_sent_as_a_file(backend, rng, tmp_path):
    a, flags = Given(rng, (7, 5), "float32"), ["--backend", backend, "--data-dir", str(tmp_path)]
    with Server(*flags) as server:
        server.put("a", a.json)
        server.call("transpose", x=ref("a"), keep_sparse=True, store="t")
        server.put("kept?persist=true", ref("t"))
    with Server(*flags) as server:
        assert_sparse(server.send("GET", "kept").success(), a.dense.T, a.mask.T)
        body = b'{"x": {"ref": "kept"}, "keep_sparse": true}'
        reply = server.request("POST", "/v1/tril", body, {"Accept": "text/x-matrix-market"})
        assert reply.body.startswith(b"%%MatrixMarket matrix coordinate")
        reply = server.request("POST", "/v1/tril", body, {"Accept": "application/x-npy"})
        assert reply.status == 406
