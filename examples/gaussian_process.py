"""Gaussian-process regression on --size points, as one program: the kernel matrix never travels."""

from typing import Any

import numpy as np
import scipy.linalg
from scipy.spatial.distance import cdist
from service import check, example

NOISE = 0.01


def kernel_steps(a: str, b: str, name: str) -> list[dict[str, Any]]:
    """exp(-|a - b|²/2) for every pair of rows, as exp(a·b - |a|²/2 - |b|²/2)."""
    return [
        {"op": "multiply", "a": a, "b": a, "as": "aa"},
        {"op": "sum", "x": "$aa", "axis": 1, "keepdims": True, "as": "aa"},
        {"op": "multiply", "a": b, "b": b, "as": "bb"},
        {"op": "sum", "x": "$bb", "axis": 1, "as": "bb"},
        {"op": "add", "a": "$aa", "b": "$bb", "as": "c"},
        {"op": "gemm", "a": a, "b": b, "transpose_b": True, "c": "$c", "beta": -0.5, "as": "c"},
        {"op": "exp", "x": "$c", "as": name},
    ]


with example(__doc__, 20_000) as (service, count):
    rng = np.random.default_rng(0)
    x, new = rng.uniform(-5, 5, (count, 3)), rng.uniform(-5, 5, (200, 3))
    y = np.sin(x).sum(1) + NOISE**0.5 * rng.standard_normal(count)

    posterior = service.call(
        "program",
        inputs={"x": x, "y": y[:, None], "new": new},
        steps=[
            *kernel_steps("$x", "$new", "cross"),
            *kernel_steps("$x", "$x", "k"),
            {"op": "eye", "shape": count, "as": "noise"},
            {"op": "multiply", "a": "$noise", "b": NOISE, "as": "noise"},
            {"op": "add", "a": "$k", "b": "$noise", "as": "k"},
            {"op": "cholesky", "a": "$k", "as": "l"},
            {"op": "solve", "a": "$l", "b": "$cross", "assume": "lower", "as": "v"},
            {"op": "solve", "a": "$l", "b": "$y", "assume": "lower", "as": "z"},
            {"op": "gemm", "a": "$v", "b": "$z", "transpose_a": True, "as": "mean"},
            {"op": "multiply", "a": "$v", "b": "$v", "as": "explained"},
            {"op": "sum", "x": "$explained", "axis": 0, "as": "explained"},
            {"op": "subtract", "a": 1, "b": "$explained", "as": "variance"},
        ],
        outputs={"mean": "$mean", "variance": "$variance"},
    )

    k, cross = cdist(x, x, "sqeuclidean"), np.exp(-cdist(x, new, "sqeuclidean") / 2)
    np.exp(np.multiply(k, -0.5, out=k), out=k)
    k[np.diag_indices(count)] += NOISE
    weights = scipy.linalg.cho_solve(scipy.linalg.cho_factor(k.T, overwrite_a=True), cross)
    check("mean", posterior["mean"][:, 0], weights.T @ y, 1e-8)
    check("variance", posterior["variance"], 1 - (weights * cross).sum(0), 1e-8)
