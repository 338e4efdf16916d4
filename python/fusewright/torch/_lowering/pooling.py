"""Pooling. Each backward operator is the derivative that fusewright gives its forward."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from fusewright import ops
from fusewright._autodiff import vjp
from fusewright._dtypes import i32, i64
from fusewright._value import Operand, Value
from fusewright.torch._lowering.table import Call, Size, Unsupported, is_floating, lowers

Listed = int | Sequence[int]


def _with_defaults(given: Sequence[Any], defaults: list[Any]) -> list[Any]:
    return [*given, *defaults[len(given) :]]


class _Windows:
    """Those of a max pool over the last `rank` axes of `x`, for a result of the shape `pooled`."""

    def __init__(
        self, rank: int, x: Value, pooled: Sequence[Size], geometry: Sequence[Any]
    ) -> None:
        size, stride, padding, dilation = _with_defaults(geometry[:4], [None, [], 0, 1])
        self._sizes, self._steps, self._paddings, self._gaps = (
            [given] * rank if isinstance(given, int) else list(given) * (rank // len(given))
            for given in (size, stride or size, padding, dilation)
        )
        self._axes = range(x.ndim - rank, x.ndim)
        self._shape, self._pooled = x.shape, pooled
        # The axes of `of(x)` that run within a window.
        self.within = [axis + i + 1 for i, axis in enumerate(self._axes)]

    def of(self, x: Value, fill: Operand) -> Value:
        widths: list[tuple[Size, Size]] = [(0, 0)] * x.ndim
        for i, axis in enumerate(self._axes):
            reach = (
                (self._pooled[axis] - 1) * self._steps[i] + (self._sizes[i] - 1) * self._gaps[i] + 1
            )
            widths[axis] = (self._paddings[i], max(0, reach - self._paddings[i] - x.shape[axis]))
        x = ops.pad(x, widths, "constant", fill)
        for i, axis in reversed(list(enumerate(self._axes))):
            x = ops.sliding_windows(x, axis, self._sizes[i], self._steps[i], self._gaps[i])
        return x

    def positions(self) -> Value:
        """Where each element of each window lies in its plane. Padding is at -1."""
        plane = self._shape[self._axes[0] :]
        count = math.prod(map(int, plane))
        flat = ops.iota(count, 0, i32 if count < 2**31 - 1 else i64)
        return self.of(flat.reshape((1,) * self._axes[0], plane), -1)


def _max_pool(rank: int, call: Call, x: Value, *geometry: Any) -> tuple[Value, Value]:
    if not is_floating(x.dtype):
        raise Unsupported("the tensor is not floating-point")
    pool = _Windows(rank, x, call.shape, geometry)
    windows, positions = pool.of(x, -math.inf), pool.positions()
    largest = ops.max(windows, pool.within, keepdims=True)
    # PyTorch picks the last NaN, or else the first of the largest.
    never = 2 ** (31 if positions.dtype == i32 else 63) - 1
    rank_of = ops.where(
        ops.isnan(windows),
        ~positions,
        ops.where((windows == largest) & (positions >= 0), positions, never),
    )
    best = ops.min(rank_of, pool.within)
    return ops.squeeze(largest, pool.within), ops.where(best < 0, ~best, best)


def _max_pool_backward(rank: int, call: Call, cotangent: Value, x: Value, *rest: Any) -> Value:
    *geometry, chosen = rest
    pool = _Windows(rank, x, cotangent.shape, geometry)
    positions = pool.positions()
    is_chosen = positions == ops.expand_dims(chosen.astype(positions.dtype), pool.within)
    _, pull_back = vjp(lambda y: pool.of(y, 0), ops.at_least_f32(x))
    result: Value = pull_back(
        ops.where(is_chosen, ops.expand_dims(ops.at_least_f32(cotangent), pool.within), 0)
    )[0]
    return result


def _avg_pool(rank: int, call: Call, x: Value, size: Listed, *rest: Any) -> Value:
    stride, padding, ceil_mode, counts_padding, divisor = _with_defaults(
        rest, [[], 0, False, True, None]
    )
    if divisor is not None or not is_floating(x.dtype):
        raise Unsupported("the divisor is overridden, or the tensor is not floating-point")
    pool = {2: ops.avg_pool2d, 3: ops.avg_pool3d}[rank]
    return pool(x, size, stride or None, padding, ceil_mode, counts_padding)


def _adaptive_avg_pool(rank: int, call: Call, x: Value, size: Listed) -> Value:
    if 0 in call.shape:
        raise Unsupported("the result is empty")
    result: Value = getattr(ops, f"adaptive_avg_pool{rank}d")(x, size)
    return result


def _avg_pool_backward(rank: int, call: Call, cotangent: Value, x: Value, *rest: Any) -> Any:
    return vjp(lambda y: _avg_pool(rank, call, y, *rest), x)[1](cotangent)[0]


def _adaptive_avg_pool_backward(rank: int, call: Call, cotangent: Value, x: Value) -> Any:
    size = list(map(int, cotangent.shape[-rank:]))
    return vjp(lambda y: _adaptive_avg_pool(rank, call, y, size), x)[1](cotangent)[0]


_BY_NAME: dict[str, Callable[..., Any]] = {
    "max_pool{}d_with_indices": _max_pool,
    "max_pool{}d_with_indices_backward": _max_pool_backward,
    "avg_pool{}d": _avg_pool,
    "avg_pool{}d_backward": _avg_pool_backward,
    "_adaptive_avg_pool{}d": _adaptive_avg_pool,
    "_adaptive_avg_pool{}d_backward": _adaptive_avg_pool_backward,
}
for _name, _function in _BY_NAME.items():
    for _rank in (2, 3):
        lowers(_name.format(_rank))(functools.partial(_function, _rank))
