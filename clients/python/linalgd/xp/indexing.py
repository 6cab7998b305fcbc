"""Reads and writes elements by NumPy's kinds of index."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array
from .casting import broadcast
from .creation import arange, as_arrays, asarray, dtype_of, empty
from .device import tape_of
from .dtypes import INT64, NUMBERS, promote, require_kind
from .elementwise import where
from .errors import IndexingError, KindError, ShapeError
from .graph import Node, host_node
from .recording import record
from .searching import nonzero
from .shapes import Shape, as_axis, broadcast_shapes, check_rank, require_broadcast, with_length
from .views import BasicIndex, reshaped, transposed


def _check_indices(indices: Array, length: int) -> Node:
    """Only the server can check those that the host does not have."""
    node = indices._node
    require_kind("indexing", node.dtype, "iu")
    host = node.host  # Another thread's evaluation may drop it.
    known = [host.min(), host.max()] if host is not None and indices.size else []
    for index in known or [0] * (length == 0 < indices.size):
        _check_index(int(index), length)
    return node


def _check_index(index: int, length: int) -> int:
    if not -length <= index < length:
        raise IndexingError(f"the index {index} is out of range for an axis of length {length}")
    return index


def _take(x: Node, indices: Array, axis: int) -> Node:
    fields = {"x": x, "indices": _check_indices(indices, x.shape[axis]), "axis": axis}
    return record("take", fields, x.dtype, check_rank(with_length(x.shape, axis, *indices.shape)))


def take(x: Array, indices: Array, /, *, axis: int | None = None) -> Array:
    x, indices = as_arrays(x, indices)
    node = reshaped(x._node, (x.size,)) if axis is None else x._node
    indices = indices if indices.size else asarray(indices, dtype=INT64)
    return Array(_take(node, indices, as_axis(axis or 0, len(node.shape))))


def take_along_axis(x: Array, indices: Array, /, *, axis: int = -1) -> Array:
    x, indices = as_arrays(x, indices)
    axis = as_axis(axis, x.ndim)
    if indices.ndim != x.ndim:
        raise ShapeError(f"indices of shape {indices.shape} need {x.ndim} axes")
    shape = broadcast_shapes(with_length(x.shape, axis, 1), indices.shape)
    fields = {"x": x._node, "indices": _check_indices(indices, x.shape[axis]), "axis": axis}
    return Array(record("take_along_axis", fields, x.dtype, shape))


class _Index(NamedTuple):
    basic: list[BasicIndex]  # This has a whole slice for each axis that an array indexes.
    arrays: dict[int, Array]  # By the axis, after `basic`, where each begins. A mask spans several.
    is_together: bool  # The arrays and integers stand side by side.
    is_scalar: bool


def _item(x: Array, item: Any) -> Any:
    if item is None or item is ... or type(item) in (int, slice):
        return item
    if isinstance(item, np.integer):
        return int(item)
    if not isinstance(item, Array | np.ndarray | np.bool_ | bool | list | tuple | range):
        if hasattr(item, "__index__"):
            return operator.index(item)
        raise IndexingError(f"{item!r} is not an integer, a slice, None, ... or an array")
    array = asarray(item, device=None if isinstance(item, Array) else x.device)
    array = array if array.size or array.dtype.kind == "b" else asarray(array, dtype=INT64)
    if array.dtype.kind not in "biu":
        raise IndexingError(f"an array of {array.dtype} is no index; it needs integers or bools")
    return array


def _span(item: Any) -> int:
    if type(item) is Array and item.dtype.kind == "b":
        return item.ndim
    return item is not None and item is not ...


def _parse(x: Array, key: Any) -> _Index:
    shape, items = x.shape, [_item(x, item) for item in (key if type(key) is tuple else (key,))]
    spare, ellipses = len(shape) - sum(map(_span, items)), sum(item is ... for item in items)
    if spare < 0 or ellipses > 1:
        raise IndexingError(f"there are too many indices for the shape {shape}")
    basic: list[BasicIndex] = []
    arrays, axis = {}, 0
    for item in items if ellipses else [*items, ...]:
        count = spare if item is ... else _span(item)
        if type(item) is Array:
            if item.dtype.kind == "b" and item.size and item.shape != shape[axis : axis + count]:
                raise IndexingError(f"a mask of shape {item.shape} does not fit {shape}")
            arrays[sum(type(each) is not int for each in basic)] = item if count else item[None]
            basic += [slice(None) if count else None] * (count or 1)
        elif item is ...:
            basic += [slice(None)] * count
        else:
            basic.append(_check_index(item, shape[axis]) if type(item) is int else item)
        axis += count
    places = [i for i, item in enumerate(items) if type(item) in (int, Array)]
    is_together = not places or places[-1] - places[0] < len(places)
    return _Index(basic, arrays, is_together, len(places) == len(items) == len(shape) > 0)


def _basic(x: Array, index: list[BasicIndex], is_written: bool = False) -> Array:
    lengths = iter(x.shape)
    parts = [range(1) if item is None else range(next(lengths))[item] for item in index]
    shape = check_rank(tuple(len(part) for part in parts if isinstance(part, range)))
    if 0 in shape:
        return empty(shape, dtype=x.dtype, device=x.device)
    view = x._window.indexed(index)
    # Only a write takes a view of a sparse matrix, which it makes dense.
    return Array._unlisted(None, x._root, view) if is_written else x._viewed(view)


def _element(view: Array) -> Array:
    """NumPy gives one element as a copy."""
    window, known = view._view, view._root._own.host
    if window is None or known is None:
        return Array(view._node)
    run = known.reshape(-1)[window.start : window.start + math.prod(window.frame)]
    return Array(host_node(view.device, np.array(run.reshape(window.frame)[window.parts])))


def _places(index: Array) -> tuple[Array, ...]:
    if index.dtype.kind != "b":
        return (index,)
    if (known := index._node.host) is not None:
        return tuple(as_arrays(*np.nonzero(known), device=index.device))
    return nonzero(index)


class _Gather(NamedTuple):
    """Several arrays of indices, as one along the axis into which their axes have been merged."""

    node: Node
    indices: Array
    axis: int
    order: list[int]  # The order that the axes were put in before that.


def _gather(x: Array, index: _Index) -> _Gather:
    arrays = {
        first + i: each
        for first, array in index.arrays.items()
        for i, each in enumerate(_places(array))
    }
    shape, others = x.shape, [axis for axis in range(x.ndim) if axis not in arrays]
    at = min(arrays) if index.is_together else 0
    order = [*others[:at], *arrays, *others[at:]]
    if len(arrays) == 1:
        (indices,) = arrays.values()
    else:
        try:
            broadcast_shapes(*(each.shape for each in arrays.values()))
        except ShapeError as error:
            raise IndexingError(f"among the indices, {error.detail}") from None
        indices = asarray(0, device=x.device)
        for axis, each in arrays.items():  # Taking checks each index, and makes it positive.
            indices = indices * shape[axis] + take(arange(shape[axis], device=x.device), each)
    merged = [shape[axis] for axis in others]
    merged.insert(at, math.prod(shape[axis] for axis in arrays))
    return _Gather(reshaped(transposed(x._node, order), tuple(merged)), indices, at, order)


def get_item(x: Array, key: Any) -> Array:
    index = _parse(x, key)
    view = _basic(x, index.basic)
    if not index.arrays:
        return _element(view) if index.is_scalar else view

    def read(index: _Index = index) -> Node:
        node, indices, axis, _ = _gather(view, index)
        return _take(node, indices, axis)

    def write(node: Node) -> None:
        _scatter(x, fixed, Array._unlisted(node), "set")

    is_like_integers = all(i._is_scalar and i.dtype.kind != "b" for i in index.arrays.values())
    if not is_like_integers or view.ndim == len(index.arrays):
        return Array(read())
    # In NumPy these are integers, such as argmax gives, and so they select a view.
    fixed = index._replace(arrays={axis: i.copy() for axis, i in index.arrays.items()})
    return view._linked(lambda: read(fixed), write)


def _fitted(x: Array, value: Any, shape: Shape) -> Node:
    node = asarray(value, dtype=x.dtype, device=None if type(value) is Array else x.device)._node
    extra = max(len(node.shape) - len(shape), 0)
    node = reshaped(node, node.shape[extra:]) if set(node.shape[:extra]) == {1} else node
    require_broadcast(node.shape, shape)
    return node


def scatter(x: Array, key: Any, value: Any, mode: str) -> None:
    """`mode` is that of the server's operation."""
    given = type(value) if type(value) in NUMBERS else dtype_of(value, x.device)
    if not np.can_cast(promote(x.dtype, given), x.dtype, "same_kind"):
        raise KindError(f"the values would be truncated to {x.dtype} before they are combined")
    with tape_of(x.device).writing:
        _scatter(x, _parse(x, key), value, mode)


def _scatter(x: Array, index: _Index, value: Any, mode: str) -> None:
    view = _basic(x, index.basic, is_written=True)
    node, indices, axis, order = _gather(view, index)
    shape = with_length(node.shape, axis, *indices.shape)
    fields = {"x": node, "indices": _check_indices(indices, node.shape[axis]), "axis": axis}
    fields |= {"values": _fitted(x, value, shape), "mode": mode}
    if 0 not in shape:
        node = record("scatter", fields, node.dtype, node.shape)
        node = reshaped(node, tuple(view.shape[i] for i in order))
        view._write(transposed(node, [order.index(i) for i in range(len(order))]))


def set_item(x: Array, key: Any, value: Any) -> None:
    index = _parse(x, key)
    view = _basic(x, index.basic, is_written=True)
    if not index.arrays:
        # `x[i] += 1` has written through the view by now, and then assigns it to itself.
        if type(value) is Array and value._root is view._root and value._view == view._view:
            return
        node = _fitted(x, value, view.shape)
        if view.size:
            view._write(broadcast(node, view.shape))
        return
    (axis, mask), *others = index.arrays.items()
    is_one_value = not isinstance(value, list | tuple) and not np.ndim(value)
    with tape_of(x.device).writing:
        if others or mask.dtype.kind != "b" or not (is_one_value and view.size and mask.size):
            return _scatter(x, index, value, "set")
        mask = mask[(..., *[None] * (view.ndim - axis - mask.ndim))]
        view._write(where(mask, Array(_fitted(x, value, ())), view)._node)
