"""Files that others have made: the Harwell-Boeing and SuiteSparse matrices, and .npy files."""

import hashlib
import json

import numpy as np
import scipy.io
import scipy.sparse

from tests.http.checks import assert_problem, assert_ratio, assert_same, multipart, ref, to_scipy
from tests.http.data import public_data
from tests.service import decode


def listed(folder):
    path = public_data(folder)
    index = json.loads((path / "index.json").read_text())
    assert len(index) > 10
    return [(path / name, about) for name, about in index.items()]


def test_npy_files(client):
    for path, about in listed("npy"):
        reply = client.request("PUT", "/v1/tensors/f", path.read_bytes())
        if not about["numeric"]:
            assert_problem(reply, 400, "invalid_argument", says="structured")
            continue
        assert reply.success() == {"ref": "f", "dtype": about["dtype"], "shape": about["shape"]}
        digest = hashlib.sha256(client.fetch("f").tobytes()).hexdigest()
        assert digest == about["sha256_little_endian_row_major"], path.name


def check_solvers(client, a, about, rng):
    b = a @ rng.standard_normal(a.shape[1])
    ops = ["lstsq"] if max(a.shape) < 1100 else []
    if a.shape[0] == a.shape[1] and about["full_rank"]:
        ops.append("solve")
        sign, logarithm = client.outputs("slogdet", a=ref("a"))
        np.testing.assert_allclose([sign, logarithm], np.linalg.slogdet(a), 1e-8, 1e-10)
    for op in ops:
        x = client.result(op, a=ref("a"), b=b)
        scale = np.linalg.norm(a, 1) * abs(x).sum() * (max(a.shape) if op == "lstsq" else 1)
        assert_ratio(abs(b - a @ x).sum(), scale, "float64", 30)
    if about.get("positive_definite") or (ops[-1:] == ["solve"] and about["cond2"] < 1e3):
        x = client.result("cg" if about.get("positive_definite") else "gmres", a=ref("a"), b=b)
        assert np.linalg.norm(b - a @ x) < 1.1e-8 * np.linalg.norm(b)


def test_matrices(client, rng):
    for path, about in listed("matrices"):
        a = scipy.io.mmread(path)
        client.request("PUT", "/v1/tensors/a", path.read_bytes()).success()
        stored = client.send("GET", "a").json
        is_sparse = scipy.sparse.issparse(a)
        a = a.toarray() if is_sparse else a
        a = a.astype(np.result_type(a, float))
        assert_same(to_scipy(stored).toarray() if is_sparse else decode(stored), a)
        if "norm2" not in about:
            continue
        [largest] = client.outputs("svd", a=ref("a"), k=1, vectors=False)
        np.testing.assert_allclose(largest, about["norm2"], 1e-2, err_msg=path.name)
        if max(a.shape) < 1100:
            assert client.result("matrix_rank", a=ref("a")) == about["numerical_rank"], path.name
        check_solvers(client, a, about, rng)


def test_a_least_squares_problem_straight_from_its_files(server):
    files = [public_data("matrices") / name for name in ["illc1033.mtx", "illc1033_rhs1.mtx"]]
    form = multipart({"a": files[0].read_bytes(), "b": files[1].read_bytes()})
    x = decode(server.request("POST", "/v1/lstsq", *form).success()["result"])
    a, b = map(scipy.io.mmread, files)
    np.testing.assert_allclose(x, np.linalg.lstsq(a.toarray(), b)[0], atol=1e-7)
