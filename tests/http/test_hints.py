"""A mistaken name is answered with the one that was meant, and never with a far-fetched one."""

import pytest

from tests.http.checks import assert_problem


@pytest.mark.parametrize(
    ("path", "says"),
    [
        ("/v1/matmul", "POST /v1/gemm"),
        ("/v1/dot", "POST /v1/gemm"),
        ("/v1/spsolve", "POST /v1/solve"),
        ("/v1/eigvalsh", "POST /v1/eigh, with vectors false"),
        ("/v1/np.linalg.inv", "POST /v1/inv"),
        ("/v1/linalg/svds", "POST /v1/svd, with k"),
        ("/v1/cholesy", "POST /v1/cholesky"),
        ("/v1/SVD", "POST /v1/svd"),
        ("/v1/qr/", "POST /v1/qr"),
        ("/solve", "POST /v1/solve"),
        ("/v1/tensor/x", "there is /v1/tensors"),
        ("/health", "there is /healthz"),
        ("/v1/median", "POST /v1/sort"),
        ("/v1/mode", "/v1/mode; /openapi.json"),
        ("/v1/nothing-like-it", "/v1/nothing-like-it; /openapi.json"),
        ("/v1/", "/v1/; /openapi.json"),
    ],
)
def test_routes(caller, path, says):
    assert_problem(caller.request("POST", path, b"{}"), 404, "not_found", says=says)


@pytest.mark.parametrize(
    ("op", "field", "says"),
    [
        ("eigh", "k", "eigsh takes 'k', and eigh does not"),
        ("eig", "sigma", "eigsh takes 'sigma'"),
        ("solve", "x0", "cg, gmres take 'x0'"),
        ("cg", "maxiter", "did you mean 'max_iterations'"),
        ("cg", "tol", "did you mean 'rtol'"),
        ("var", "ddof", "did you mean 'correction'"),
        ("sum", "a", "did you mean 'x'"),
        ("svd", "compute_uv", "did you mean 'vectors'"),
        ("solve", "overwrite_a", "'overwrite_a'; known here: "),
    ],
)
def test_fields_in_a_body_a_query_and_a_step(caller, op, field, says):
    step = {"op": op, field: 1}
    for reply, pointer in [
        (caller.post(op, **{field: 1}), f"/{field}"),
        (caller.post("program", steps=[step], outputs={"y": "$y"}), f"/steps/0/{field}"),
        (caller.post(f"{op}?{field}=1"), None),
    ][: 2 if field == "a" else 3]:
        assert_problem(reply, 400, "invalid_argument", pointer, says)
        assert ("did you mean" in reply.json["detail"]) == ("did you mean" in says)


def test_operations_in_steps(caller):
    for op, says in ("matmul", "use gemm"), ("gemn", "did you mean 'gemm'"):
        reply = caller.post("program", steps=[{"op": op}], outputs={"y": "$y"})
        assert_problem(reply, 400, "invalid_argument", "/steps/0/op", says)


@pytest.mark.parametrize(
    ("method", "query", "says"),
    [
        ("PUT", "append=true", "belongs to PATCH"),
        ("PUT", "at=1", "belongs to PATCH"),
        ("PATCH", "persist=true", "belongs to PUT"),
        ("PUT", "prefix=p", "PUT /v1/tensors,"),
        ("PUT", "banana=1", "'banana'; known here: "),
    ],
)
def test_parameters_of_another_method(caller, method, query, says):
    assert_problem(caller.send(method, f"x?{query}", [1]), 400, "invalid_argument", says=says)


def test_scipys_values(caller):
    reply = caller.post("eigsh", a=[[1]], which="SM")
    assert_problem(reply, 400, "invalid_argument", "/which", 'give "sigma": 0')
