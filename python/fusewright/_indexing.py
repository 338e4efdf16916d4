"""NumPy's subscripts."""

import numbers
from collections.abc import Sequence
from typing import Any

from fusewright import ops
from fusewright._dim import Dim
from fusewright._dtypes import bool_
from fusewright._value import Value, fail, to_value


def select(x: Value, axis: int, index: int | Dim) -> Value:
    picked = ops.slice(x, axis, index, None if index == -1 else index + 1)
    if picked.shape[axis] != 1:
        fail(f"index {index} is out of range for axis {axis} of {x}")
    return ops.squeeze(picked, axis)


def joined_index(x: Value, indices: dict[int, Value], operation: str) -> Value:
    """Row-major positions among the axes that are indexed."""
    position: Value | None = None
    for axis, index in indices.items():
        wrapped = ops.wrap_index(index, x.shape[axis], operation)
        position = wrapped if position is None else position * x.shape[axis] + wrapped
    assert position is not None
    return position


def gathering_order(ndim: int, axes: Sequence[int], is_apart: bool = False) -> list[int]:
    """Indexed axes stay where they are if they are neighbours, and otherwise come first."""
    if not is_apart and axes[-1] - axes[0] == len(axes) - 1:
        return list(range(ndim))
    return [*axes, *(axis for axis in range(ndim) if axis not in axes)]


def pick(x: Value, indices: dict[int, Value], operation: str, is_apart: bool = False) -> Value:
    """Pairs the index arrays, which are by axis, element by element."""
    axes = list(indices)
    order = gathering_order(x.ndim, axes, is_apart)
    first = order.index(axes[0])
    merged = ops.flatten(ops.transpose(x, order), first, first + len(axes) - 1)
    return ops.take(merged, joined_index(x, indices, operation), first)


def _to_index(item: Any) -> Value:
    if isinstance(item, list | tuple):
        return ops.stack(list(map(_to_index, item))) if item else ops.arange(0)
    index = to_value(item)
    if index.dtype == bool_:
        fail("a mask cannot index, since the result's shape would depend on data; use where")
    return index


def subscript(x: Value, items: tuple[Any, ...]) -> Value:
    ellipses = sum(item is Ellipsis for item in items)
    indexed = sum(item is not None for item in items) - ellipses
    if indexed > x.ndim:
        fail(f"{indexed} indices are too many for {x}")
    if ellipses > 1:
        fail("an index may have only one '...'")
    skipped = x.ndim - indexed
    arrays: dict[int, Value] = {}
    # Beside an array, NumPy counts an integer as one too.
    picking: list[int] = []
    axis = 0
    for position, item in enumerate(items):
        if item is Ellipsis:
            axis += skipped
            continue
        if item is None:
            x = ops.expand_dims(x, axis)
        elif isinstance(item, slice):
            if any(part is not None for part in (item.start, item.stop, item.step)):
                x = ops.slice(x, axis, item.start, item.stop, 1 if item.step is None else item.step)
        else:
            picking.append(position)
            if isinstance(item, Dim | numbers.Integral) and not isinstance(item, bool):
                x = select(x, axis, item if isinstance(item, Dim) else int(item))
                continue
            arrays[axis] = _to_index(item)
        axis += 1
    if not arrays:
        return x
    return pick(x, arrays, "index", is_apart=picking[-1] - picking[0] >= len(picking))
