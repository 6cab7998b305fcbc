"""Converts Python values to the server's JSON, and arrays to and from the binary frame."""

import base64
import functools
import io
import json
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Download = Callable[[dict[str, int]], dict[str, Array]]  # From blobs' sizes to their bytes.
FRAME = "application/x-linalgd"


def _from_pandas(frame: Any) -> Array:
    """Converts columns that NumPy cannot join by itself, such as bools and nullable numbers."""
    if others := [name for name, dtype in frame.dtypes.items() if dtype.kind not in "biufc"]:
        raise TypeError(f"the columns {others} do not hold numbers; convert or leave them out")
    dtype = np.result_type(*(getattr(each, "numpy_dtype", each) for each in frame.dtypes))
    if frame.isna().any(axis=None):
        return np.asarray(frame.to_numpy(np.result_type(dtype, np.float32), na_value=np.nan))
    return np.asarray(frame.to_numpy(dtype))


def as_tensor(x: Any) -> Any:
    """Converts an input to JSON that may contain arrays. A Python number is left untyped."""
    if type(x) in (bool, int, float):
        return as_parameter(x)
    if type(x) is np.ndarray:
        return x
    if type(x).__module__ == "linalgd.xp.arrays":
        raise TypeError("that would download an array of linalgd.xp; pass its store(name)")
    if hasattr(x, "tocsr"):
        x = x if x.format in ("csr", "csc", "coo") else x.tocsr()
        names = ["row", "col"] if x.format == "coo" else ["indptr", "indices"]
        parts = {name: getattr(x, name) for name in names}
        return {"format": x.format, "shape": x.shape, "values": x.data} | parts
    if isinstance(x, dict):
        return x
    if np.ma.is_masked(x):
        raise TypeError("a masked array would lose its mask; use its filled()")
    array = np.asarray(x)
    if array.dtype == object and hasattr(x, "infer_objects"):
        frame = x.to_frame() if array.ndim == 1 else x
        return _from_pandas(frame.infer_objects()).reshape(array.shape)
    # NumPy rounds a list of integers to floats if only some of them need uint64.
    if isinstance(x, list | tuple) and array.dtype == float and (array >= 2**63).any():
        items = np.array(x, object)
        if all(isinstance(item, int | np.integer) for item in items.flat):
            if (array < 0).any():  # NumPy 1 would wrap these.
                raise OverflowError("no integer type holds all the numbers of the list")
            return np.array([int(item) for item in items.flat], np.uint64).reshape(array.shape)
    return array


def as_parameter(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return [as_parameter(item) for item in value]
    if isinstance(value, complex):
        return as_parameter([value.real, value.imag])
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if isinstance(value, type | np.dtype):
        return np.dtype(value).name
    return value


def slice_text(index: Any) -> str:
    """Converts a NumPy index to the server's slice syntax, such as "0:10,::-2"."""
    if isinstance(index, str):
        return index
    if isinstance(index, tuple):
        return ",".join(map(slice_text, index))
    if isinstance(index, slice):
        ends = index.start, index.stop, index.step
        return ":".join("" if end is None else slice_text(end) for end in ends)
    if isinstance(index, int | np.integer) and not isinstance(index, bool):
        return str(index)
    raise TypeError(
        f"the server takes integers and slices as indices, not {index!r}; "
        "use take() for a tensor of indices, nonzero() for a mask, and reshape() for a new axis"
    )


@functools.cache
def _name_of(dtype: np.dtype[Any]) -> str:
    if dtype.kind not in "biufc" and dtype.name != "bfloat16":
        raise TypeError(f"an array of {dtype} cannot be sent; it must hold numbers")
    return dtype.name


def _head(document: Any, default: Callable[[Any], Any]) -> memoryview:
    text = json.dumps(document, default=default, allow_nan=False).encode()
    return memoryview(len(text).to_bytes(8, "little") + text)


class Frame:
    """A request's body. Contiguous little-endian arrays are not copied.

    `convert` turns a tensor that is not a plain NumPy array into JSON or a plain array.
    """

    def __init__(self, document: Any, convert: Callable[[Any], Any]) -> None:
        self.raw: list[memoryview] = []
        self.raw_bytes = 0
        self._document, self._convert = document, convert
        self._stand_ins: list[Any] = []  # These replace what JSON cannot hold, in order.
        self.head = _head(document, self._replace)

    def head_for(self, blob: str) -> memoryview:
        """Returns a frame with the same JSON, whose raw bytes are in a blob."""
        stand_ins = iter(self._stand_ins)

        def replace(x: Any) -> Any:
            return next(stand_ins) | {"blob": blob} if type(x) is np.ndarray else next(stand_ins)

        return _head(self._document, replace)

    def _replace(self, x: Any) -> Any:
        if type(x) is np.ndarray:
            stand_in = self._attach(x)
        else:
            stand_in = as_parameter(x) if isinstance(x, np.generic) else self._convert(x)
        self._stand_ins.append(stand_in)
        return stand_in

    def _attach(self, x: Array) -> dict[str, Any]:
        name, flags = _name_of(x.dtype), x.flags
        if x.dtype.str[0] == ">":
            return self._attach(x.astype(x.dtype.newbyteorder("<")))
        by_columns = flags.f_contiguous and not flags.c_contiguous
        self.raw.append((x.T if by_columns else x).ravel().view(np.uint8).data)
        start, self.raw_bytes = self.raw_bytes, self.raw_bytes + x.nbytes
        return {
            "dtype": name,
            "shape": x.shape,
            "order": "F" if by_columns else "C",
            "offset": start,
        }


@functools.cache
def _little_endian(name: str) -> np.dtype[Any]:
    return np.dtype(name).newbyteorder("<")


def _byte_count(tensor: dict[str, Any]) -> int:
    count: int = math.prod(tensor["shape"])
    return count * (2 if tensor["dtype"] == "bfloat16" else np.dtype(tensor["dtype"]).itemsize)


def _array_in(data: Array, tensor: dict[str, Any]) -> Array:
    """Returns a view of a tensor's bytes."""
    name, shape, order = tensor["dtype"], tensor["shape"], tensor.get("order", "C")
    widens = name == "bfloat16" and name not in np.sctypeDict  # Importing ml_dtypes adds this type.
    array: Array = data.view(_little_endian("uint16" if widens else name))
    if widens:
        array = (array.astype(np.uint32) << 16).view(np.float32)
    return array.reshape(shape, order=order)


def _is_in_blob(item: dict[str, Any]) -> bool:
    return isinstance(item.get("blob"), str) and isinstance(item.get("shape"), list)


def _blob_sizes(text: str) -> dict[str, int]:
    sizes = {}

    def note(item: dict[str, Any]) -> None:
        if _is_in_blob(item):
            sizes[item["blob"]] = _byte_count(item)

    json.loads(text, object_hook=note)
    return sizes


def _sparse_or_same(item: dict[str, Any]) -> Any:
    if not (isinstance(item.get("format"), str) and "values" in item):
        return item
    from scipy.sparse import csr_array

    return csr_array((item["values"], item["indices"], item["indptr"]), item["shape"])


def _from_json(item: dict[str, Any]) -> Any:
    if not (isinstance(dtype := item.get("dtype"), str) and "data" in item):
        return _sparse_or_same(item)
    data, shape = item["data"], item["shape"]
    if isinstance(data, str) and (shape or data not in ("NaN", "Infinity", "-Infinity")):
        return _array_in(np.frombuffer(bytearray(base64.b64decode(data)), np.uint8), item)
    if dtype.startswith("complex"):
        return (
            np.array(data, np.float64).reshape(-1).view(np.complex128).astype(dtype).reshape(shape)
        )
    return np.array(data, "float32" if dtype == "bfloat16" else dtype).reshape(shape)


def outputs_from_reply(headers: dict[str, str], body: Array) -> dict[str, Any]:
    """Parses a job's result, which is in whatever form the job's submitter asked for."""
    media_type = headers.get("content-type")
    if media_type == "application/x-npy":
        return {"result": np.load(io.BytesIO(body.data))}
    if media_type == "text/x-matrix-market":
        from scipy.io import mmread

        return {"result": mmread(io.BytesIO(body.data))}
    if media_type == "application/x-npz":
        members = np.load(io.BytesIO(body.data))
        if "format" not in members or members["format"].dtype.kind != "S":
            return dict(members)
        from scipy.sparse import load_npz

        return {"result": load_npz(io.BytesIO(body.data))}
    if media_type in ("text/csv", "text/tab-separated-values"):
        separator = "," if media_type == "text/csv" else "\t"
        return {"result": np.loadtxt(io.BytesIO(body.data), delimiter=separator)}
    if media_type == FRAME:
        return dict(from_reply(headers, body, lambda _: {}))
    return dict(json.loads(body.tobytes(), object_hook=_from_json))


def from_reply(headers: dict[str, str], body: Array, download: Download) -> Any:
    """Parses a reply. A frame's tensors become views of `body`, or are downloaded from blobs."""
    if headers.get("content-type") != FRAME:
        return json.loads(body.tobytes() or b"null")
    start = 8 + int.from_bytes(body.data[:8], "little")
    text = str(body.data[8:start], "utf-8")
    blobs = download(sizes) if '"blob"' in text and (sizes := _blob_sizes(text)) else {}

    # A program may name an output "offset" or "format", so the value's type is checked too.
    def detach(item: dict[str, Any]) -> Any:
        if isinstance(offset := item.get("offset"), int):
            return _array_in(body[start + offset : start + offset + _byte_count(item)], item)
        if blobs and _is_in_blob(item):
            return _array_in(blobs[item["blob"]], item)
        return _sparse_or_same(item)

    return json.JSONDecoder(object_hook=detach).decode(text)
