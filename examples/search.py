"""The ten best matches for a query among --size stored float16 vectors of length 768."""

import numpy as np
from service import check, example

LENGTH, BEST, CHUNK = 768, 10, 50_000

with example(__doc__, 1_000_000) as (service, rows):
    rng = np.random.default_rng(0)
    vectors = np.empty((rows, LENGTH), np.float16)
    chunks = np.split(vectors, range(CHUNK, rows, CHUNK))
    for chunk in chunks:
        chunk[:] = rng.random(chunk.shape, np.float32) - 0.5
    index = service.put("vectors", vectors)

    query = (rng.random(LENGTH) - 0.5).astype(np.float16)
    for _ in range(2):  # the first search also loads the kernels
        found = service.call(
            "program",
            steps=[
                {"op": "gemm", "a": index, "b": query, "dtype": "float32", "as": "scores"},
                {"op": "topk", "x": "$scores", "k": BEST, "as": "best"},
            ],
            outputs={"rows": "$best.indices", "scores": "$best.values"},
        )

    scores = np.concatenate(
        [chunk.astype(np.float32) @ query.astype(np.float32) for chunk in chunks]
    )
    best = np.argsort(-scores)[:BEST]
    check("rows", found["rows"], best, 0)
    check("scores", found["scores"], scores[best], 1e-5)
