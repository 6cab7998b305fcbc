"""An ordinary script, which knows nothing of linalgd."""

import numpy as np
import scipy.linalg

x = np.random.default_rng(1).standard_normal((60, 40))
y, gram = np.cos(x @ np.arange(80.0).reshape(40, 2)), x.T @ x

for values in [
    np.linalg.solve(gram, x.T @ y),
    np.linalg.inv(gram),
    scipy.linalg.inv(x[:40]),
    np.linalg.slogdet(gram),
    np.linalg.cholesky(gram),
    *np.linalg.lstsq(x, y),
    *scipy.linalg.lstsq(x, y),
    *np.linalg.eigh(gram),
    *scipy.linalg.eigh(gram, subset_by_index=[0, 4]),
    *scipy.linalg.eigh(gram, np.diag(np.arange(1.0, 41))),
    *np.linalg.svd(x, full_matrices=False),
]:
    print(f"{np.abs(values).sum():.6g}")
try:
    np.linalg.inv(np.ones((30, 30)))
except np.linalg.LinAlgError as error:
    print(error)
