"""Sizes that vary between calls."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable
from typing import Any, SupportsIndex

from fusewright._core import Size


def _on_value(operation: Callable[[Any, Any], Any], swap: bool = False) -> Callable[..., Any]:
    def method(self: Dim, other: Any) -> Any:
        if not isinstance(other, Dim | numbers.Real):
            return NotImplemented
        other = int(other) if isinstance(other, Dim) else other
        return operation(other, int(self)) if swap else operation(int(self), other)

    return method


class Dim:
    """A polynomial in named sizes, which stands in a shape where an integer would.

    Adding, subtracting, multiplying, `==` and a `//` that is always exact keep it general. Anything
    else uses its present value, and `jit` then compiles for each value.
    """

    __slots__ = ("_size",)
    __array_ufunc__ = None

    def __init__(self, size: Size) -> None:
        self._size = size

    def __add__(self, other: Any) -> Any:
        if isinstance(other, Dim | numbers.Integral):
            return from_size(self._size.add(to_size(other)))
        return _on_value(operator.add)(self, other)

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, Dim | numbers.Integral):
            return from_size(self._size.multiply(to_size(other)))
        return _on_value(operator.mul)(self, other)

    def __floordiv__(self, other: Any) -> Any:
        if isinstance(other, Dim | numbers.Integral) and other != 0:
            return from_size(self._size.divide(to_size(other)))
        return _on_value(operator.floordiv)(self, other)

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other if isinstance(other, Dim | numbers.Real) else NotImplemented

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __eq__(self, other: object) -> Any:
        if isinstance(other, Dim | numbers.Integral):
            return self._size.equals(to_size(other))
        return _on_value(operator.eq)(self, other)

    def __index__(self) -> int:
        return self._size.value()

    def __hash__(self) -> int:
        return hash(int(self))

    def __bool__(self) -> bool:
        return self != 0

    def __repr__(self) -> str:
        return str(self._size)

    __radd__, __rmul__ = __add__, __mul__
    __lt__, __le__ = _on_value(operator.lt), _on_value(operator.le)
    __gt__, __ge__ = _on_value(operator.gt), _on_value(operator.ge)
    __truediv__, __rtruediv__ = _on_value(operator.truediv), _on_value(operator.truediv, True)
    __rfloordiv__ = _on_value(operator.floordiv, True)
    __mod__, __rmod__ = _on_value(operator.mod), _on_value(operator.mod, True)
    __pow__, __rpow__ = _on_value(operator.pow), _on_value(operator.pow, True)


def from_size(size: Size) -> int | Dim:
    return size.value() if size.is_constant else Dim(size)


def to_size(size: SupportsIndex) -> Size:
    return size._size if isinstance(size, Dim) else Size(to_i64(size))


def to_i64(integer: SupportsIndex) -> int:
    value = operator.index(integer)
    if not -(2**63) <= value < 2**63:
        raise OverflowError(f"{value} is outside the range of i64")
    return value
