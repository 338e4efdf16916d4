"""NumPy's products and `linalg`, with its names for their arguments."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy

from fusewright import linalg, ops
from fusewright._dispatch import VERSIONS, stands_for
from fusewright._dtypes import bool_, i64
from fusewright._tracing import fail
from fusewright._value import Value, as_view_of, to_value


class SlogdetResult(NamedTuple):
    sign: Value
    logabsdet: Value


@stands_for("convolve")
def _convolve(a: Any, v: Any, mode: str = "full") -> Value:
    short, long = sorted(map(to_value, (a, v)), key=len)
    reach = len(short) - 1
    widths = {"full": (reach, reach), "same": (reach - reach // 2, reach // 2), "valid": (0, 0)}
    if mode not in widths or short.ndim != 1 or long.ndim != 1:
        fail("np.convolve takes two vectors, and the mode full, same or valid")
    windows = ops.sliding_windows(ops.pad(long, widths[mode]), 0, len(short))
    return _product(windows, short[::-1], ops.matmul)


def _product(a: Any, b: Any, multiply: Callable[[Value, Value], Value]) -> Value:
    x, y = to_value(a), to_value(b)
    if x.ndim == 0 or y.ndim == 0:
        return x * y
    if x.dtype == bool_ and y.dtype == bool_:
        return multiply(ops.cast(x, i64), ops.cast(y, i64)) > 0
    return multiply(x, y)


@stands_for("einsum")
def _einsum(subscripts: str, *operands: Any, optimize: Any = False) -> Value:
    result = ops.einsum(subscripts, *operands)
    is_view = len(operands) == 1 and set(subscripts.partition("->")[0]) <= set(
        subscripts.rpartition("->")[2]
    )
    return as_view_of(operands[0], result) if is_view else result


@stands_for("dot")
def _dot(a: Any, b: Any) -> Value:
    return _product(a, b, lambda x, y: ops.tensordot(x, ops.moveaxis(y, max(y.ndim - 2, 0), 0), 1))


@stands_for("inner")
def _inner(a: Any, b: Any) -> Value:
    return _product(a, b, lambda x, y: ops.tensordot(x, ops.moveaxis(y, -1, 0), 1))


@stands_for("linalg.matrix_norm")
def _matrix_norm(x: Any, *, keepdims: bool = False, ord: Any = "fro") -> Value:
    return _norm(x, ord, (-2, -1), keepdims)


@stands_for("linalg.norm")
def _norm(x: Value, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Value:
    if ord in (None, "fro"):
        return ops.norm(x, axis, keepdims)
    axes = list(range(x.ndim)) if axis is None else numpy.atleast_1d(axis).tolist()
    if len(axes) == 1:
        return ops.norm(x, axis, keepdims, ord=ord)
    if axes[2:] or ord not in (1, -1, math.inf, -math.inf):
        fail("np.linalg.norm of a matrix needs singular values for this ord; use 'fro', 1 or inf")
    sums = ops.sum(abs(x), axes[abs(ord) != 1], keepdims=True)
    return (ops.max if ord > 0 else ops.min)(sums, axes, keepdims)


@stands_for("linalg.matrix_power")
def _matrix_power(a: Value, n: int) -> Value:
    if n == 0:
        return +ops.broadcast_to(ops.eye(a.shape[-1], dtype=a.dtype), a.shape)
    squares = [a if n > 0 else linalg.inv(a)]
    while abs(n) >> len(squares):
        squares.append(squares[-1] @ squares[-1])
    return functools.reduce(ops.matmul, [x for i, x in enumerate(squares) if abs(n) >> i & 1])


@stands_for("linalg.cholesky")
def _cholesky(a: Value, *, upper: bool = False) -> Value:
    return linalg.cholesky(a.mT).mT if upper else linalg.cholesky(a)


def _trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Value:
    return ops.diagonal(a, offset, axis1, axis2).sum(-1, dtype=dtype)


_IN_BOTH: dict[str, Callable[..., Any]] = {
    "tensordot": ops.tensordot,
    "outer": ops.outer,
    "cross": lambda a, b, *, axis=-1: ops.cross(a, b, axis),
    "vecdot": lambda a, b, *, axis=-1: ops.sum(ops.multiply(a, b), axis),
}
for _name, _version in _IN_BOTH.items():
    stands_for(_name, f"linalg.{_name}")(_version)

VERSIONS.update(
    {
        "vdot": lambda a, b: ops.flatten(a) @ ops.flatten(b),
        "trace": _trace,
        **{f"linalg.{name}": getattr(linalg, name) for name in ("solve", "inv", "det")},
        "linalg.matmul": ops.matmul,
        "linalg.multi_dot": lambda arrays: functools.reduce(_dot, arrays),
        "linalg.matrix_transpose": lambda x: ops.swapaxes(x, -1, -2),
        "linalg.trace": lambda x, *, offset=0, dtype=None: _trace(x, offset, -2, -1, dtype),
        "linalg.diagonal": lambda x, *, offset=0: as_view_of(x, ops.diagonal(x, offset, -2, -1)),
        "linalg.slogdet": lambda a: SlogdetResult(*linalg.slogdet(a)),
        "linalg.vector_norm": lambda x, *, axis=None, keepdims=False, ord=2: ops.norm(
            x, axis, keepdims, ord=ord
        ),
    }
)
