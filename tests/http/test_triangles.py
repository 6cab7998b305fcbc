"""A matrix that was sent as the triangle that is not read."""

import numpy as np
import pytest
import scipy.sparse

from tests.http.checks import assert_problem, ref, sparse

FULL = np.array([[4.0, 0, 1], [0, 3, 0], [1, 0, 5]])
READERS = [
    ("solve", {"b": [1, 2, 3], "assume": "positive_definite"}),
    ("det", {"assume": "positive_definite"}),
    ("slogdet", {"assume": "positive_definite"}),
    ("cholesky", {}),
    ("cholesky", {"upper": True}),
    ("eigh", {}),
    ("solve", {"b": [1, 2, 3], "assume": "lower"}),
]


@pytest.mark.parametrize(("op", "fields"), READERS)
def test_the_upper_triangle_alone_is_refused(client, op, fields):
    upper = np.triu(FULL)
    client.put("a", upper)
    for a in upper, upper * (1 + 0j), sparse(scipy.sparse.coo_array(upper)), ref("a"), ref("a"):
        reply = client.post(op, a=a, **fields)
        assert_problem(reply, 400, "invalid_argument", "/a", "only zeros in its lower triangle")
        assert "upper triangle" in reply.json["detail"]
    reply = client.post(op, a=np.array([FULL, np.tril(FULL), upper]), **fields)
    assert_problem(reply, 400, "invalid_argument", "/a", "batch index 2")


@pytest.mark.parametrize(("op", "fields"), READERS)
def test_the_lower_triangle_and_a_diagonal_are_taken(server, op, fields):
    diagonal = np.diag(FULL.diagonal())
    marked = np.where(np.tri(3), diagonal, np.nan)
    noisy = diagonal + 1e-17 * np.eye(3, k=1)
    for a, same in [(np.tril(FULL), FULL), (marked, diagonal), (noisy, diagonal)]:
        got, wanted = (server.outputs(op, a=matrix, **fields)[0] for matrix in (a, same))
        np.testing.assert_array_equal(got, wanted)


def test_a_triangular_matrix_must_be_the_one_that_is_named(client):
    client.put("a", np.tril(FULL))
    assert client.result("det", a=ref("a"), assume="upper") == 60
    reply = client.post("solve", a=ref("a"), b=[1, 2, 3], assume="upper")
    assert_problem(reply, 400, "invalid_argument", "/a", "only zeros in its upper triangle")
