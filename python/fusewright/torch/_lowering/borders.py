"""Padding with an array's own elements. Both directions are slices, with no gather or scatter."""

import functools
from collections.abc import Sequence

from fusewright import ops
from fusewright._value import Value
from fusewright.torch._lowering.table import Call, Size, Unsupported, lowers

Widths = dict[int, tuple[int, int]]


def _widths_of(call: Call, padding: Sequence[Size]) -> Widths:
    """By the place of each axis in memory."""
    if not all(isinstance(width, int) and width >= 0 for width in padding):
        raise Unsupported("a width is negative, or varies")
    order, pairs = call.memory_order(), zip(padding[::2], padding[1::2], strict=True)
    return {
        order.index(len(order) - 1 - i): (int(before), int(after))
        for i, (before, after) in enumerate(pairs)
    }


def _padded(mode: str, x: Value, widths: Widths) -> Value:
    """Each piece is a view of `x`, so that all are stored straight to their places."""
    if not widths:
        return x
    axis = min(widths)
    (before, after), rest = widths[axis], {a: w for a, w in widths.items() if a != axis}
    length = x.shape[axis]
    if mode == "reflect":
        head = ops.flip(ops.slice(x, axis, 1, 1 + before), axis)
        tail = ops.flip(ops.slice(x, axis, length - 1 - after, length - 1), axis)
    else:
        head = ops.repeat(ops.slice(x, axis, 0, 1), before, axis)
        tail = ops.repeat(ops.slice(x, axis, length - 1, length), after, axis)
    return ops.concat([_padded(mode, piece, rest) for piece in (head, x, tail)], axis)


def _folded(mode: str, g: Value, widths: Widths) -> Value:
    """The gradient. Only the elements that a border copied are sums."""
    if not widths:
        return g
    axis = min(widths)
    (before, after), rest = widths[axis], {a: w for a, w in widths.items() if a != axis}
    length = g.shape[axis] - before - after
    head, middle, tail = ops.split(g, [before, before + length], axis)
    if mode == "reflect":
        head, tail = ops.flip(head, axis), ops.flip(tail, axis)
        skipped = 1
    else:
        head, tail = (ops.sum(border, axis, keepdims=True) for border in (head, tail))
        skipped = 0
    near, far = skipped + head.shape[axis], skipped + tail.shape[axis]
    start, end = ops.unslice(head, axis, near, skipped), ops.unslice(tail, axis, far, 0)
    if near + far > length:
        whole = middle + ops.unslice(start, axis, length, 0)
        return _folded(mode, whole + ops.unslice(end, axis, length, length - far), rest)
    first, inner, last = ops.split(middle, [near, length - far], axis)
    return ops.concat([_folded(mode, y, rest) for y in (first + start, inner, last + end)], axis)


def _pad(mode: str, call: Call, x: Value, padding: Sequence[Size]) -> Value:
    moved = ops.transpose(x, call.memory_order())
    return call.from_memory_order(_padded(mode, moved, _widths_of(call, padding)))


def _pad_backward(mode: str, call: Call, g: Value, x: Value, padding: Sequence[Size]) -> Value:
    moved = ops.transpose(ops.at_least_f32(g), call.memory_order())
    return call.from_memory_order(_folded(mode, moved, _widths_of(call, padding)))


for _name, _mode in ("reflection", "reflect"), ("replication", "edge"):
    for _rank in (1, 2, 3):
        lowers(f"{_name}_pad{_rank}d")(functools.partial(_pad, _mode))
        lowers(f"{_name}_pad{_rank}d_backward")(functools.partial(_pad_backward, _mode))
