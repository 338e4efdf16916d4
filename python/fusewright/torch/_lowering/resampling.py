"""Operators that replace each axis of an image by weighted sums of neighbours along it.

Such an operator is a sparse matrix for each axis, and its gradient is their transposes. Both are
gathers from a table. The matrices are read off PyTorch's own kernel, so each mode keeps its rules.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy
import torch
from numpy.typing import NDArray
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.utils._python_dispatch import _disable_current_modes

from fusewright import ops
from fusewright._dim import Dim
from fusewright._dtypes import f64
from fusewright._value import Value
from fusewright.torch._lowering.table import Call, Size, Unsupported, is_floating, lowers

# The widest filter, Lanczos, reaches three elements to each side, and sizes round by one more.
_SUPPORT = 4
_LARGEST_PROBE = 2**24
# An operator, and its arguments after the tensor.
Form = tuple[Any, ...]


@dataclass(frozen=True)
class _Matrix:
    """Its entries that are not zero."""

    shape: tuple[int, int]
    rows: NDArray[numpy.intp]
    columns: NDArray[numpy.intp]
    weights: NDArray[Any]

    def transposed(self) -> "_Matrix":
        return _Matrix((self.shape[1], self.shape[0]), self.columns, self.rows, self.weights)

    def tables(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """The columns and weights of each row's first entry, then of its second, and so on."""
        order = numpy.lexsort((self.columns, self.rows))
        rows = self.rows[order]
        turns = numpy.arange(len(rows)) - numpy.searchsorted(rows, rows)
        shape = (int(turns.max(initial=0)) + 1, self.shape[0])
        columns, weights = numpy.zeros(shape, numpy.int64), numpy.zeros(shape, self.weights.dtype)
        columns[turns, rows], weights[turns, rows] = self.columns[order], self.weights[order]
        return columns, weights

    def band(self) -> tuple[int, NDArray[Any]]:
        """The offset of the first diagonal that has entries, and the weights from there on."""
        offsets = self.columns - self.rows
        weights = numpy.zeros((self.diagonals(), self.shape[0]), self.weights.dtype)
        weights[offsets - offsets.min(), self.rows] = self.weights
        return int(offsets.min()), weights

    def diagonals(self) -> int:
        return int(numpy.ptp(self.columns - self.rows)) + 1

    def longest_row(self) -> int:
        return int(numpy.bincount(self.rows).max())

    def is_banded(self) -> bool:
        """Whether each row is much like the one before it, one place on."""
        return self.diagonals() <= 2 * self.longest_row()

    def gathers(self) -> int:
        """The elements that it picks one by one, in each line."""
        is_quick = self.repeats() or self.transposed().repeats() or self.is_banded()
        return 0 if is_quick else self.longest_row() * self.shape[0]

    def repeats(self) -> bool:
        """Whether it only gives each element several times, equally often."""
        count, length = self.shape
        is_plain = count % length == 0 and len(self.rows) == count and (self.weights == 1).all()
        return bool(is_plain and (self.columns == self.rows * length // count).all())


@functools.lru_cache(256)
def _matrix_of(
    form: Form, rank: int, lengths: tuple[int, int], reach: int, dtype: torch.dtype
) -> _Matrix:
    """For the last axis, where the others have one element. No result reads further than `reach`
    from the middle of its share, so combs whose teeth are twice as far apart give every weight."""
    count, length = lengths
    period = min(length, 2 * (reach + _SUPPORT * -(-length // count)) + 1)
    if period * max(lengths) > _LARGEST_PROBE:
        raise Unsupported("the windows are too long")
    combs = numpy.arange(length) % period == numpy.arange(period)[:, None]
    with _disable_current_modes(), unset_fake_temporarily(), torch._C._DisableAutocast():
        probe = torch.from_numpy(combs).to(dtype).reshape(period, *[1] * rank, length)
        found = form[0](probe, *form[1:]).reshape(period, count).numpy()
    comb, rows = found.nonzero()
    middle = (2 * rows + 1) * length // (2 * count)
    first = (middle - period // 2).clip(0, length - period)
    return _Matrix(lengths, rows, first + (comb - first) % period, found[comb, rows])


def _applied(call: Call, matrix: _Matrix, x: Value, axis: int) -> Value:
    count, length = matrix.shape
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    if matrix.repeats():
        return ops.repeat(x, count // length, axis)
    if matrix.transposed().repeats():
        return ops.sum(x.reshape(before, count, length // count, after), axis + 1)
    if not after and matrix.is_banded():
        first, weights = matrix.band()
        end = first + len(weights) + count - 1
        padded = ops.pad(x, [(0, 0)] * axis + [(max(0, -first), max(0, end - length))])
        run = ops.slice(padded, axis, max(0, first), max(0, first) + end - first)
        terms = ops.sliding_windows(run, axis, count)
    else:
        columns, weights = matrix.tables()
        terms = ops.take(x, call.table(columns), axis)
    factors = call.table(weights).reshape(weights.shape, (1,) * len(after))
    if not numpy.isin(weights, (0, 1)).all():
        terms = terms * factors
    return ops.sum(terms if weights.all() else ops.where(factors == 0, 0, terms), axis)


def _is_slower_than_pytorch(matrices: dict[int, _Matrix], last: int, is_backward: bool) -> bool:
    """In units of one gather. PyTorch's kernels take each result's whole window in turn."""
    if last not in matrices:
        return False
    lines = math.prod(min(matrix.shape) for axis, matrix in matrices.items() if axis != last)
    terms = math.prod(len(matrix.rows) for matrix in matrices.values())
    windows = math.prod(matrix.shape[is_backward] for matrix in matrices.values())
    return matrices[last].gathers() * lines > terms / 2 + 4 * windows


def resampled(
    call: Call, x: Value, forms: Sequence[Form], *, is_backward: bool, reach: int = 0
) -> Value:
    """`forms` has one for each of the last axes, which would do that axis's work on the last."""
    rank = len(forms)
    dtype = torch.float64 if x.dtype == f64 else torch.float32
    matrices = {}
    for axis, form in enumerate(forms, x.ndim - rank):
        given, wanted = int(x.shape[axis]), int(call.shape[axis])
        lengths = (given, wanted) if is_backward else (wanted, given)
        matrix = _matrix_of(form, rank, lengths, reach, dtype)
        matrices[axis] = matrix.transposed() if is_backward else matrix
    order = call.memory_order()
    if _is_slower_than_pytorch(matrices, order[-1], is_backward):
        raise Unsupported("it would gather long windows along the last axis")
    # Gathering along the last axis in memory is slowest, so that is done where the array is least.
    grows = call.shape[-1] > x.shape[-1]
    result = ops.transpose(ops.at_least_f32(x), order)
    for axis in sorted(matrices, key=order.index, reverse=bool(grows)):
        result = _applied(call, matrices[axis], result, order.index(axis))
    return call.from_memory_order(result)


def _interpolation(operator: Any, is_backward: bool) -> Callable[..., Value]:
    def lowering(call: Call, x: Value, size: Sequence[Size], *rest: Any) -> Value:
        rank = x.ndim - 2
        if any(isinstance(length, Dim) for length in (*x.shape[2:], *call.shape[2:])):
            raise Unsupported("it would be compiled for each size")
        if not is_floating(x.dtype):
            raise Unsupported("the tensor is not floating-point")
        settings = rest[is_backward:]
        corners = [given for given in settings if isinstance(given, bool)]
        scales = [*settings[len(corners) :], *[None] * rank][:rank]
        if any(isinstance(scale, Value) for scale in scales):
            raise Unsupported("the scale varies")
        ones, nones = (1,) * (rank - 1), [None] * (rank - 1)
        forms = [
            (operator, (*ones, int(count)), *corners, *nones, scale)
            for count, scale in zip(
                (x.shape if is_backward else call.shape)[2:], scales, strict=True
            )
        ]
        return resampled(call, x, forms, is_backward=is_backward)

    return lowering


INTERPOLATIONS = [
    *(f"upsample_nearest{rank}d" for rank in (1, 2, 3)),
    *(f"_upsample_nearest_exact{rank}d" for rank in (1, 2, 3)),
    *(f"upsample_{mode}" for mode in ("linear1d", "bilinear2d", "trilinear3d", "bicubic2d")),
    *(f"_upsample_{mode}_aa" for mode in ("bilinear2d", "bicubic2d")),
]
for _name in INTERPOLATIONS:
    _operator = getattr(torch.ops.aten, _name).default
    lowers(f"{_name}.default")(_interpolation(_operator, False))
    lowers(f"{_name}_backward.default")(_interpolation(_operator, True))
