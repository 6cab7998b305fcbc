"""Ridge regression and principal components of a stored matrix with --size rows and 300 columns."""

import numpy as np
from service import check, example

FEATURES, COMPONENTS, PENALTY = 300, 10, 10.0

with example(__doc__, 500_000) as (service, rows):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, FEATURES))
    x *= 1 / np.arange(1, FEATURES + 1)
    x += rng.random(FEATURES)
    y = x @ rng.standard_normal(FEATURES) + rng.standard_normal(rows)
    samples = service.put("samples", x)

    ridge = service.call(
        "program",
        inputs={"x": samples, "y": y},
        steps=[
            {"op": "eye", "shape": FEATURES, "as": "eye"},
            {"op": "multiply", "a": "$eye", "b": PENALTY, "as": "penalty"},
            {"op": "gemm", "a": "$x", "b": "$x", "transpose_a": True, "c": "$penalty", "as": "g"},
            {"op": "gemm", "a": "$x", "b": "$y", "transpose_a": True, "as": "xty"},
            {"op": "solve", "a": "$g", "b": "$xty", "assume": "positive_definite", "as": "w"},
        ],
        outputs={"weights": "$w"},
    )
    pca = service.call(
        "program",
        inputs={"x": samples},
        steps=[
            {"op": "mean", "x": "$x", "axis": 0, "as": "mean"},
            {"op": "subtract", "a": "$x", "b": "$mean", "as": "centred"},
            {"op": "svd", "a": "$centred", "k": COMPONENTS, "as": "svd"},
        ],
        outputs={"spread": "$svd.s", "components": "$svd.vh"},
    )

    weights = np.linalg.solve(x.T @ x + PENALTY * np.eye(FEATURES), x.T @ y)
    check("weights", ridge["weights"], weights, 1e-7)
    x -= x.mean(0)
    squares, vectors = np.linalg.eigh(x.T @ x)
    check("singular values", pca["spread"], np.sqrt(squares[::-1][:COMPONENTS]), 1e-8)
    alignment = np.abs(pca["components"] @ vectors[:, ::-1][:, :COMPONENTS])
    check("components", alignment, np.eye(COMPONENTS), 1e-4)
