"""The libraries that do the same work in this process: NumPy and SciPy, or PyTorch and CuPy."""

import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from tests.service import Array

Work = Callable[[], Any]


class Host:
    name = "NumPy"
    library: Any = np

    def place(self, x: Array, dtype: str) -> Any:
        """NumPy has no bfloat16 and no quick float16, so it takes those as float32."""
        return x.astype("float32" if dtype.endswith("float16") else dtype)

    def wide(self, x: Any) -> Any:
        return x.astype(np.result_type(x, np.float64))

    def wall_time(self, work: Work) -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    def compute_time(self, work: Work) -> float:
        return self.wall_time(work)

    def copier(self, x: Any) -> Work:
        target = np.empty_like(x)
        return lambda: np.copyto(target, x)

    def conv(self, x: Any, w: Any) -> Any:
        """A layer that keeps the size of its images."""
        edge = [(0, 0)] * 2 + [(w.shape[2] // 2,) * 2] * 2
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, edge), w.shape[2:], (2, 3))
        return np.einsum("nchwij,fcij->nfhw", windows, w, optimize=True)

    def convolvers(self, x: Any, w: Any) -> dict[str, Work]:
        from scipy import signal

        return {"SciPy's convolve": lambda: signal.convolve(x, w, "same")}

    def top(self, scores: Any, k: int) -> Any:
        best = np.argpartition(-scores, k)[:k]
        return best[np.argsort(-scores[best])]


class Device(Host):
    name = "PyTorch"

    def __init__(self) -> None:
        import torch

        self.library = torch
        torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.benchmark = True

    def place(self, x: Array, dtype: str) -> Any:
        return self.library.tensor(x, device="cuda").to(getattr(self.library, dtype))

    def wide(self, x: Any) -> Any:
        x = self.library.as_tensor(x, device="cuda")  # It may be CuPy's.
        return x.cdouble() if x.is_complex() else x.double()

    def wall_time(self, work: Work) -> float:
        self.library.cuda.synchronize()
        return super().wall_time(lambda: (work(), self.library.cuda.synchronize()))

    def compute_time(self, work: Work) -> float:
        """Between two CUDA events, as linalgd's meta.timing_ms is."""
        start, end = (self.library.cuda.Event(enable_timing=True) for _ in range(2))
        self.library.cuda.synchronize()
        start.record()
        work()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3

    def copier(self, x: Any) -> Work:
        target = self.library.empty_like(x)
        return lambda: target.copy_(x)

    def conv(self, x: Any, w: Any) -> Any:
        return self.library.nn.functional.conv2d(x, w, padding=w.shape[2] // 2)

    def convolvers(self, x: Any, w: Any) -> dict[str, Work]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # about CuPy's own internals
            import cupy
            from cupyx.scipy import ndimage, signal

        image, kernel, flipped = cupy.asarray(x), cupy.asarray(w), w.flip(0, 1)[None, None]
        by_fft = {"CuPy's fftconvolve": lambda: signal.fftconvolve(image, kernel, "same")}
        direct = {
            "CuPy's ndimage.convolve": lambda: ndimage.convolve(image, kernel, mode="constant"),
            "PyTorch's conv2d": lambda: self.conv(x[None, None], flipped),
        }
        return by_fft | direct if len(w) < 32 else by_fft

    def top(self, scores: Any, k: int) -> Any:
        return scores.topk(k).indices.cpu()
