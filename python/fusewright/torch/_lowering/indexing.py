"""Operators that read or write at computed positions."""

from collections.abc import Callable, Sequence

from fusewright import ops
from fusewright._dtypes import bool_, u8
from fusewright._indexing import gathering_order
from fusewright._value import Operand, Value, joined_index, pick
from fusewright.torch._lowering.layout import overwritten
from fusewright.torch._lowering.table import (
    Call,
    Size,
    Unsupported,
    at_least_1d,
    converted,
    lowers,
    resolved,
    widened,
)


def _checked(call: Call, index: Value, size: Size) -> Value:
    """Only subscripts count from the end."""
    return ops.wrap_index(index, size, call.check_name, from_end=False)


def _cropped(x: Value, shape: Sequence[Size], spared: int | None = None) -> Value:
    for axis, size in enumerate(shape):
        if axis != spared and x.shape[axis] != size:
            x = ops.slice(x, axis, 0, size)
    return x


def _by_axis(indices: Sequence[Value | None]) -> dict[int, Value]:
    listed = {axis: index for axis, index in enumerate(indices) if index is not None}
    if any(index.dtype in (bool_, u8) for index in listed.values()):
        raise Unsupported("a mask picks a number of elements that depends on data")
    return listed


@lowers("index.Tensor _unsafe_index")
def _index(call: Call, x: Value, indices: Sequence[Value | None]) -> Operand:
    return 0 if 0 in call.shape else pick(x, _by_axis(indices), call.check_name)


@lowers("index_select")
def _index_select(call: Call, x: Value, dim: int, index: Value) -> Value:
    x = at_least_1d(x)
    return ops.reshape(ops.take(x, _checked(call, index, x.shape[dim]), dim), call.shape)


@lowers("embedding")
def _embedding(call: Call, weight: Value, index: Value, *for_backward: int) -> Value:
    return _index_select(call, weight, 0, index)


@lowers("gather")
def _gather(call: Call, x: Value, dim: int, index: Value, sparse_grad: bool = False) -> Operand:
    if 0 in call.shape:
        return 0
    x, index = at_least_1d(x), at_least_1d(index)
    axis = resolved(dim, x)
    picked = ops.gather(_cropped(x, index.shape, axis), _checked(call, index, x.shape[axis]), axis)
    return ops.reshape(picked, call.shape)


def _scattering(
    write: Callable[..., Value], combine: Callable[[Value, Value], Value]
) -> Callable[..., Value]:
    def lowering(call: Call, x: Value, dim: int, index: Value, source: Operand) -> Value:
        if 0 in index.shape:
            return x
        x, index = at_least_1d(x), at_least_1d(index)
        axis = resolved(dim, x)
        index = _checked(call, index, x.shape[axis])
        updates = converted(source, x.dtype)
        if updates.ndim:
            updates = _cropped(updates, index.shape)
        # The index may cover only a corner of the other axes.
        corners = [x]
        for other in range(x.ndim):
            corners.append(_cropped(corners[-1], index.shape[: other + 1], axis))
        part = corners.pop()
        if index.shape[axis] == 1:
            part = ops.where(ops.iota(part.shape, axis) == index, combine(part, updates), part)
        else:
            part = write(part, index, updates, axis)
        for other, whole in reversed(list(enumerate(corners))):
            if whole.shape[other] != part.shape[other]:
                part = overwritten(whole, part, other, 0)
        return ops.reshape(part, call.shape)

    return lowering


def _scatter_add(x: Value, index: Value, updates: Value, axis: int) -> Value:
    if x.dtype == bool_:
        return ops.scatter_add(x.astype(int), index, updates.astype(int), axis) != 0
    return ops.scatter_add(widened(x, x.dtype), index, widened(updates, x.dtype), axis).astype(
        x.dtype
    )


lowers("scatter.src scatter.value")(_scattering(ops.scatter, lambda old, new: new))
lowers("scatter_add")(_scattering(_scatter_add, ops.add))


@lowers("index_put.default _unsafe_index_put")
def _index_put(
    call: Call, x: Value, indices: Sequence[Value | None], values: Value, accumulate: bool = False
) -> Value:
    values = converted(values, x.dtype)
    mask = indices[-1]
    is_one_mask = (
        mask is not None and mask.dtype == bool_ and all(index is None for index in indices[:-1])
    )
    if mask is not None and is_one_mask and values.size == 1:
        lined_up = ops.reshape(mask, mask.shape + (1,) * (x.ndim - len(indices) + 1 - mask.ndim))
        return ops.where(lined_up, x + values.reshape() if accumulate else values.reshape(), x)
    listed = _by_axis(indices)
    if 0 in x.shape:
        return x
    order = gathering_order(x.ndim, list(listed))
    first = order.index(min(listed))
    moved = ops.transpose(x, order)
    before, after = moved.shape[:first], moved.shape[first + len(listed) :]
    position = joined_index(x, listed, call.check_name)
    # Leading axes of one element may outnumber those of what is written.
    shape = before + position.shape + after
    values = ops.broadcast_to(
        values.reshape(values.shape[max(0, values.ndim - len(shape)) :]), shape
    )
    written = (_scatter_add if accumulate else ops.scatter)(
        ops.flatten(moved, first, first + len(listed) - 1),
        position.reshape((1,) * len(before), position.size, (1,) * len(after)),
        values.reshape(before, position.size, after),
        first,
    )
    return ops.transpose(written.reshape(moved.shape), sorted(range(x.ndim), key=order.__getitem__))


@lowers("embedding_dense_backward")
def _embedding_backward(
    call: Call, cotangent: Value, index: Value, rows: Size, padding: Size, by_frequency: bool
) -> Value:
    count, width = index.size, call.shape[1]
    index = _checked(call, index, rows).reshape(count, 1)
    terms = ops.at_least_f32(cotangent).reshape(count, width)
    if padding != -1:
        terms = ops.where(index == padding, 0, terms)
    total = ops.scatter_add(ops.full(call.shape, 0, terms.dtype), index, terms)
    if by_frequency:
        return total / ops.maximum(ops.scatter_add(ops.full((rows, 1), 0), index, 1), 1)
    return total
