"""Max pools, which also say where each maximum lies."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from fusewright import ops
from fusewright._autodiff import vjp
from fusewright._dtypes import i32, i64
from fusewright._value import Operand, Value
from fusewright.torch._lowering.table import (
    Call,
    Size,
    Unsupported,
    is_floating,
    lowers,
    per_axis,
    with_defaults,
)


class _Windows:
    """Those over the last `rank` axes of `shape`, for a result of the shape `pooled`. The arrays
    that its methods take and return have their axes in the `order` of memory."""

    def __init__(
        self, call: Call, rank: int, shapes: tuple[Sequence[Size], ...], geometry: Sequence[Any]
    ) -> None:
        self._shape, pooled = shapes
        self._first = len(pooled) - rank
        self.order = call.memory_order()
        size, stride, padding, dilation = with_defaults(geometry[:4], [None, [], 0, 1])
        settings = (per_axis(given, rank) for given in (size, stride or size, padding, dilation))
        self._widths: list[tuple[Size, Size]] = [(0, 0)] * len(pooled)
        self._steps: dict[int, tuple[int, int, int]] = {}
        for axis, (size, step, before, gap) in enumerate(zip(*settings, strict=True), self._first):
            reach = (pooled[axis] - 1) * step + (size - 1) * gap + 1
            place = self.order.index(axis)
            self._widths[place] = (before, max(0, reach - before - self._shape[axis]))
            self._steps[place] = (size, step, gap)
        self.axes = sorted(self._steps)
        self.are_tiles = not any(map(any, self._widths)) and all(
            size == step and gap == 1 for size, step, gap in self._steps.values()
        )
        self.plane = math.prod(map(int, self._shape[self._first :]))
        self.index_dtype = i32 if self.plane < 2**31 - 1 else i64

    def padded(self, x: Value, fill: Operand) -> Value:
        return ops.pad(x, self._widths, "constant", fill)

    def along(self, x: Value, axes: list[int]) -> Value:
        for axis in reversed(axes):
            x = ops.sliding_windows(x, axis, *self._steps[axis])
        return x

    @staticmethod
    def within(axes: list[int]) -> list[int]:
        """The axes of the result of `along` that run within a window."""
        return [axis + i + 1 for i, axis in enumerate(axes)]

    def positions(self) -> Value:
        """Where each element lies in its plane."""
        flat = ops.iota(self.plane, 0, self.index_dtype)
        lined_up = flat.reshape((1,) * self._first, self._shape[self._first :])
        return ops.transpose(lined_up, self.order)


def _max_pool(rank: int, call: Call, x: Value, *geometry: Any) -> list[Value]:
    if not is_floating(x.dtype):
        raise Unsupported("the tensor is not floating-point")
    pool = _Windows(call, rank, (x.shape, call.shape), geometry)
    # PyTorch picks the last NaN, or else the first of the largest. That one has the least rank.
    never = 2 ** (31 if pool.index_dtype == i32 else 63) - 1
    largest = pool.padded(ops.transpose(x, pool.order), -math.inf)
    positions = pool.padded(pool.positions(), never)
    ranks = ops.where(ops.isnan(largest), ~positions, positions)
    # Axis by axis, overlapping windows share their work, and only the first pass tests for padding.
    by_axis = call.is_cpu and not pool.are_tiles
    for axes in [[axis] for axis in pool.axes] if by_axis else [pool.axes]:
        windows, within = pool.along(largest, axes), pool.within(axes)
        largest = ops.max(windows, within)
        is_largest = (windows == ops.expand_dims(largest, within)) | ops.isnan(windows)
        ranks = ops.min(ops.where(is_largest, pool.along(ranks, axes), never), within)
    return [call.from_memory_order(y) for y in (largest, ops.where(ranks < 0, ~ranks, ranks))]


def _scattered(call: Call, pool: _Windows, cotangent: Value, chosen: Value) -> Value:
    """One update for each window, where a gather would look at every window of every element."""
    first, last = pool.axes[0], pool.axes[-1]
    shape = [call.shape[axis] for axis in pool.order]
    zeros = ops.flatten(ops.full(shape, 0, cotangent.dtype), first, last)
    index = ops.wrap_index(ops.flatten(chosen, first, last), pool.plane, call.check_name, False)
    return ops.scatter_add(zeros, index, ops.flatten(cotangent, first, last), first).reshape(shape)


def _max_pool_backward(rank: int, call: Call, cotangent: Value, x: Value, *rest: Any) -> Value:
    *geometry, chosen = rest
    pool = _Windows(call, rank, (x.shape, cotangent.shape), geometry)
    cotangent, x = (ops.transpose(ops.at_least_f32(y), pool.order) for y in (cotangent, x))
    chosen = ops.transpose(chosen, pool.order)
    planes_are_whole = pool.order[pool.axes[0] :][:rank] == list(range(x.ndim - rank, x.ndim))
    if call.is_cpu and planes_are_whole and not pool.are_tiles:
        return call.from_memory_order(_scattered(call, pool, cotangent, chosen))
    within = pool.within(pool.axes)
    positions = pool.along(pool.padded(pool.positions(), -1), pool.axes)
    is_chosen = positions == ops.expand_dims(chosen.astype(positions.dtype), within)
    _, pull_back = vjp(lambda y: pool.along(pool.padded(y, 0), pool.axes), x)
    (result,) = pull_back(ops.where(is_chosen, ops.expand_dims(cotangent, within), 0))
    return call.from_memory_order(result)


for _rank in (2, 3):
    lowers(f"max_pool{_rank}d_with_indices")(functools.partial(_max_pool, _rank))
    lowers(f"max_pool{_rank}d_with_indices_backward")(functools.partial(_max_pool_backward, _rank))
