"""Sparse matrices: their forms, storing them, and their products."""

import itertools
import shutil

import numpy as np
import pytest
import scipy.sparse

from tests.http.checks import (
    COMPUTING_TYPES,
    LAPACK_TYPES,
    assert_orthonormal,
    assert_problem,
    assert_product,
    assert_same,
    random,
    ref,
    sample,
    sparse,
    to_scipy,
    warning_codes,
    wide,
)
from tests.service import FRAME, ROOT, Server, decode, encode, from_frame, to_frame, to_json

CSR = {"format": "csr", "shape": [2, 3], "indptr": [0, 1, 2], "indices": [2, 0], "values": [5, 7]}
COO = {"format": "coo", "shape": [2, 3], "row": [0, 1], "col": [2, 0], "values": [5, 7]}
DENSE = np.array([[0.0, 0, 5], [7, 0, 0]])


def thinned(rng, values, density=0.2):
    return values * (rng.random(values.shape) < density)


def typed(rng, values, dtype):
    """In one of the forms, also for the half types, which SciPy lacks."""
    double = values.astype(complex if np.iscomplexobj(values) else float)
    form = sparse(scipy.sparse.coo_array(double), rng.choice(["csr", "csc", "coo"]))
    return form | {"values": encode(form["values"], dtype)}


@pytest.mark.parametrize("dtype", ["bool", "int64", "float32", "complex128"])
def test_unsorted_entries_with_duplicates_come_back_canonical(client, rng, dtype):
    rows, columns = np.sort(rng.integers(40, size=3000)), rng.integers(50, size=3000)
    values = (rng.integers(1, 9, 3000) * (2**53 + 1 if dtype == "int64" else 1)).astype(dtype)
    wanted = scipy.sparse.coo_array((values, (rows, columns)), (40, 50)).tocsr()
    compressed = {
        "indptr": np.searchsorted(rows, np.arange(41)),
        "indices": columns.astype("int16"),
    }
    for form, meant in [
        ({"format": "coo", "row": rows.astype(float), "col": columns.tolist()}, wanted),
        ({"format": "csr"} | compressed, wanted),
        ({"format": "csc"} | compressed, wanted.T),
    ]:
        stored = client.put("m", form | {"shape": meant.shape, "values": values})
        assert stored == {"ref": "m", "dtype": dtype, "shape": list(meant.shape), "format": "csr"}
        for query in "", "?encoding=list", "?order=F":
            reply = client.send("GET", "m" + query).json
            assert to_scipy(reply).has_canonical_format
            assert_same(to_scipy(reply).toarray(), meant.toarray())
            assert_same(client.result("astype", x=reply, dtype=dtype), meant.toarray())
        assert_same(client.result("transpose", x=stored), meant.toarray().T)


@pytest.mark.parametrize("shape", [(0, 0), (3, 0), (0, 3), (3, 4)])
def test_a_matrix_without_entries(client, shape):
    client.put("m", {"format": "coo", "shape": shape, "row": [], "col": [], "values": []})
    assert to_scipy(client.send("GET", "m").json).shape == shape
    assert_same(client.result("gemm", a=ref("m"), b=np.ones(shape[1])), np.zeros(shape[0]))
    assert_same(client.result("astype", x=ref("m"), dtype="float64"), np.zeros(shape))


def test_frames_carry_sparse_matrices(client):
    body = to_frame(sparse(scipy.sparse.csr_array(DENSE)))
    assert client.request("PUT", "/v1/tensors/m", body, {"Content-Type": FRAME}).status == 201
    reply = from_frame(client.request("GET", "/v1/tensors/m", None, {"Accept": FRAME}).body)
    assert [reply[part].tolist() for part in ["indptr", "indices", "values"]] == [
        [0, 1, 2],
        [2, 0],
        [5, 7],
    ]


@pytest.mark.parametrize(
    ("change", "code", "pointer", "says"),
    [
        (CSR | {"indices": [3, 0]}, "invalid_argument", "indices", "indices[0] is 3"),
        (CSR | {"indices": [0, -1]}, "invalid_argument", "indices", "from 0 to 2"),
        (CSR | {"indices": [0.5, 0]}, "invalid_argument", "indices", "integer"),
        (CSR | {"indices": ["NaN", 0]}, "invalid_argument", "indices", "nan"),
        (CSR | {"indices": np.uint64([2**63, 0])}, "invalid_argument", "indices", "from 0 to 2"),
        (CSR | {"indices": np.array([0j, 0])}, "invalid_argument", "indices", "complex128"),
        (CSR | {"indices": [0]}, "shape_mismatch", "indices", "must be equal"),
        (CSR | {"indices": ref("x")}, "invalid_argument", "indices", "stored whole"),
        (CSR | {"indptr": [0, 2]}, "shape_mismatch", "indptr", "needs 3"),
        (CSR | {"indptr": [1, 1, 2]}, "invalid_argument", "indptr", "from 0"),
        (CSR | {"indptr": [0, 1, 1]}, "invalid_argument", "indptr", "number of values"),
        (CSR | {"indptr": [0, 9, 2]}, "invalid_argument", "indptr", "indptr[1] is 9"),
        (CSR | {"format": "csc", "indptr": [0, 2, 1, 2]}, "invalid_argument", "indptr", "falls"),
        (CSR | {"values": None}, "invalid_argument", "values", "needs values"),
        (CSR | {"values": [[5, 7]]}, "shape_mismatch", "values", "vector"),
        (CSR | {"values": np.ones(2), "dtype": "int8"}, "invalid_argument", "values", "int8"),
        (CSR | {"shape": [2]}, "invalid_argument", "shape", "two lengths"),
        (CSR | {"format": "bsr"}, "invalid_argument", "format", "csr, csc, coo"),
        (CSR | {"format": None}, "invalid_argument", "format", "csr, csc or coo"),
        (CSR | {"data": [5, 7]}, "invalid_argument", "data", "values"),
        (CSR | {"row": [0, 1]}, "invalid_argument", "row", "indptr"),
        (COO | {"row": [2, 0]}, "invalid_argument", "row", "from 0 to 1"),
        (
            COO | {"row": [0, 0], "col": [0, 0], "values": np.int8([100, 100])},
            "invalid_argument",
            "values",
            "sum to 200",
        ),
    ],
)
def test_nothing_unchecked_gets_in(server, change, code, pointer, says):
    assert_problem(server.post("gemm", a=change, b=[1, 1, 1]), 400, code, f"/a/{pointer}", says)


@pytest.mark.parametrize("dtype", COMPUTING_TYPES)
def test_products(server, rng, dtype):
    cases = [("a", (33, 31), (31,)), ("a", (33, 31), (31, 5)), ("a", (257, 9), (2, 3, 9, 4))]
    cases += [("b", (31,), (31, 33)), ("b", (2, 5, 31), (31, 33)), ("a", (1, 1), (1, 2))]
    cases += [("ab", (9, 33), (33, 4)), ("ab", (4, 33), (33, 9))]
    for (sides, *shapes), flipped in itertools.product(cases, [False, True]):
        fields, meant = {}, []
        for name, shape in zip("ab", shapes, strict=True):
            values = random(rng, dtype, *shape)
            values = thinned(rng, values) if name in sides else values
            fields[f"transpose_{name}"] = flipped
            fields[f"conjugate_{name}"] = conjugate = bool(rng.integers(2))
            meant.append(values.conj() if conjugate else values)
            values = values.swapaxes(-1, -2) if flipped and values.ndim > 1 else values
            fields[name] = typed(rng, values, dtype) if name in sides else encode(values, dtype)
        product, scale = meant[0] @ meant[1], abs(meant[0]) @ abs(meant[1])
        assert_product(server.call("gemm", **fields)["result"], product, scale)
        c = random(rng, dtype, product.shape[-1])
        got = server.call("gemm", alpha=-2, beta=0.5, c=encode(c, dtype), **fields)["result"]
        assert got["dtype"] == dtype
        assert_product(got, c / 2 - 2 * product, 2 * scale + abs(c))


def test_untyped_and_integer_values_take_the_others_type(server):
    for a in CSR, COO | {"dtype": "int32"}:
        assert_same(server.result("gemm", a=a, b=np.ones(3, "float32")), np.float32([5, 7]))
    assert server.call("gemm", a=CSR, b=[1, 1, 1])["result"]["data"] == [5, 7]


def test_other_operations_make_it_dense_if_that_fits(client):
    square = CSR | {"shape": [2, 2], "indices": [1, 0]}
    np.testing.assert_allclose(client.result("solve", a=square, b=[5, 14]), [2, 1])
    assert_same(client.result("add", a=CSR, b=COO), 2 * DENSE)
    np.testing.assert_allclose(client.outputs("svd", a=CSR, vectors=False), [[7, 5]])
    client.put("vast", sparse(scipy.sparse.eye_array(1_000_000)))
    for op, more in [("lstsq", {"b": np.ones(1_000_000)}), ("svd", {}), ("inv", {})]:
        assert_problem(client.post(op, a=ref("vast"), **more), 413, "too_large", says="cg, gmres")
    assert client.get("/v1/tensors")["tensors"][0]["bytes"] == 24_000_008


def test_tiles(client):
    client.put("m", CSR)
    assert_same(client.fetch("m?slice=1"), DENSE[1])
    assert_problem(client.send("PATCH", "m", [[1]]), 400, "invalid_argument", says="sparse")
    client.put("d", np.ones((3, 3)))
    client.patch("d?at=1,0", CSR)
    assert_same(client.fetch("d"), np.vstack([np.ones(3), DENSE]))
    client.put("d", np.zeros((2, 3), "int64"))
    client.patch("d", CSR | {"values": [2**53 + 1, 0]})
    assert client.fetch("d")[0, 2] == 2**53 + 1


def test_the_parts_may_not_overlap_in_a_frame(cpu_server):
    part = {"dtype": "uint8", "shape": [2], "offset": 0}
    text = to_json({"x": COO | {"row": part, "col": part}})
    body = len(text).to_bytes(8, "little") + text + bytes(4)
    reply = cpu_server.request("POST", "/v1/abs", body, {"Content-Type": FRAME})
    assert_problem(reply, 400, "invalid_argument", says="overlap")


def test_sparse_matrices_survive_eviction_and_restarts(backend, tmp_path, rng):
    matrices = [thinned(rng, rng.standard_normal((300, 200))) for _ in range(6)]
    flags = ["--backend", backend, "--contexts", "1", "--device-memory", "600K"]
    for restarted in False, True:
        with Server(*flags, "--data-dir", str(tmp_path)) as server:
            for i, matrix in enumerate([] if restarted else matrices):
                server.put(f"m{i}?persist=true", sparse(scipy.sparse.coo_array(matrix)))
            assert ("disk" if restarted else "host") in server.locations().values()
            for i, matrix in enumerate(matrices):
                got = server.result("gemm", a=ref(f"m{i}"), b=np.ones(200))
                np.testing.assert_allclose(got, matrix.sum(1), atol=1e-13)
            assert_same(to_scipy(server.send("GET", "m0").json).toarray(), matrices[0])


def test_a_directory_in_format_2_opens(tmp_path):
    shutil.copytree(ROOT / "tests/fixtures/format2", tmp_path, dirs_exist_ok=True)
    with Server("--backend", "cpu", "--data-dir", str(tmp_path)) as server:
        assert_same(to_scipy(server.send("GET", "sparse").json).toarray(), np.float32(DENSE))
        assert to_scipy(server.send("GET", "no-entries").json).shape == (3, 0)


@pytest.mark.parametrize("dtype", LAPACK_TYPES)
def test_the_leading_singular_triplets(server, rng, dtype):
    for shape, is_sparse in [((300, 80), True), ((80, 300), True), ((4, 90, 60), False)]:
        a = sample(rng, dtype, *shape) * (0.9 ** np.arange(shape[-1])).astype(dtype)
        a = thinned(rng, a) if is_sparse else a
        given = typed(rng, a, dtype) if is_sparse else a
        reply = server.call("svd", a=given, k=5, seed=3)
        assert (reply["meta"]["approximate"], warning_codes(reply)) == (True, [])
        u, s, vh = (decode(reply[name]) for name in ["u", "s", "vh"])
        assert (u.shape, vh.shape) == ((*shape[:-1], 5), (*shape[:-2], 5, shape[-1]))
        assert_orthonormal(u, 50)
        assert_orthonormal(vh.swapaxes(-1, -2), 50)
        exact = np.linalg.svd(wide(a), full_matrices=False)
        tolerance = 1000 * np.finfo(dtype).eps
        np.testing.assert_allclose(s, exact.S[..., :5], tolerance)
        best = exact.U[..., :5] * exact.S[..., None, :5] @ exact.Vh[..., :5, :]
        assert abs(u * s[..., None, :] @ vh - best).max() < tolerance * s.max()


def test_leading_triplets_of_a_matrix_of_lower_rank(server):
    for a, wanted in [(np.ones((50, 32)), [40, 0, 0]), (np.zeros((50, 32)), [0, 0, 0])]:
        u, s, _ = server.outputs("svd", a=a, k=3)
        np.testing.assert_allclose(s, wanted, atol=1e-12)
        assert_orthonormal(u, 50)
    assert [x.shape for x in server.outputs("svd", a=CSR, k=0)] == [(2, 0), (0,), (0, 3)]
    assert "approximate" not in server.call("svd", a=CSR)["meta"]
    reply = server.post("svd", a=CSR | {"values": [1, "NaN"]}, k=1)
    assert_problem(reply, 422, "non_finite_input", "/a", "entry 1")


def assert_leading_vectors(server, a, k):
    exact = np.linalg.svd(a.toarray() if scipy.sparse.issparse(a) else a, full_matrices=False)
    u, s, vh = server.outputs("svd", a=sparse(a) if scipy.sparse.issparse(a) else a, k=k)
    signs = np.sign((u * exact.U[:, :k]).sum(0))
    np.testing.assert_allclose(s, exact.S[:k], atol=1e-14 * s[0])
    assert abs(u * signs - exact.U[:, :k]).max() < 1e-10
    assert abs(vh * signs[:, None] - exact.Vh[:k]).max() < 1e-10


def test_leading_vectors_converge(server, rng):
    assert_leading_vectors(server, np.diag(np.arange(24.0, 10, -1)), 1)
    assert_leading_vectors(server, scipy.sparse.diags_array(np.arange(400.0, 0, -1)), 2)
    assert_leading_vectors(server, rng.standard_normal((300, 200)), 4)
    assert_leading_vectors(server, rng.standard_normal((100, 400)) + 10, 3)


def test_leading_values_in_a_cluster(server, rng):
    left, right = (np.linalg.qr(rng.standard_normal((side, 150))).Q for side in (200, 150))
    values = np.r_[1 + np.linspace(1e-6, 0, 40), np.linspace(0.9, 0, 110)]
    [s] = server.outputs("svd", a=left * values @ right.T, k=5, vectors=False)
    np.testing.assert_allclose(s, values[:5], 1e-13)


def test_leading_values_beside_a_dominant_one(server, rng):
    a = np.float32(3e4 + rng.standard_normal((600, 200)))
    [s] = server.outputs("svd", a=a, k=5, vectors=False)
    np.testing.assert_allclose(s, np.linalg.svd(wide(a), compute_uv=False)[:5], 1e-3)


def test_rtol_ends_the_search_for_leading_vectors_sooner(server, rng):
    a = rng.standard_normal((300, 200))
    u, s, vh = server.outputs("svd", a=a, k=2, rtol=1e-3)
    assert 1e-8 < np.linalg.norm(a.T @ u - vh.T * s, axis=0).max() / s[0] <= 1e-3


def test_a_leading_vector_that_the_start_nearly_misses(server):
    a = scipy.sparse.diags_array(np.float32([1.1] + [1] * 19_999))
    [s] = server.outputs("svd", a=sparse(a), k=1, vectors=False)
    np.testing.assert_allclose(s, 1.1, 1e-3)


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_indices_may_count_from_1(client, form):
    a = scipy.sparse.coo_array(np.array([[0.0, 2, 0], [3, 0, 4]]))
    given = sparse(a, form)
    shifted = {k: given[k] + 1 for k in ["indptr", "indices", "row", "col"] if k in given}
    client.put("a", given | shifted | {"index_base": 1})
    assert_same(to_scipy(client.send("GET", "a").json).toarray(), a.toarray())
    first = "/row" if form == "coo" else "/indptr"
    for wrong, pointer, says in [
        (given | shifted, first, '"index_base": 1'),
        (given | {"index_base": 1}, first, "from 1 to"),
        (given | {"index_base": 2}, "/index_base", "from 0 to 1"),
    ]:
        assert_problem(client.send("PUT", "a", wrong), 400, "invalid_argument", pointer, says)
