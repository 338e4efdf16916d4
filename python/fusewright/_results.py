"""Lets a tensor act as an array: as a value inside a trace, and as NumPy's array outside one."""

import operator
from collections.abc import Callable
from typing import Any

import numpy

from fusewright._core import Tensor, contents_of
from fusewright._dtypes import bf16, f32
from fusewright._tracing import state
from fusewright._value import Value, to_value

_OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()
_ATTRIBUTES = """T all any argmax argmin argsort astype clip copy cumprod cumsum diagonal dot
    flatten max mean min prod ravel repeat reshape round squeeze std sum swapaxes take trace
    transpose var"""


def _as_array(tensor: Tensor, *others: Any) -> Any:
    if state.captured is not None or any(isinstance(x, Value) for x in others):
        return to_value(tensor)
    return contents_of(tensor)


def _method(operation: Callable[..., Any], is_reflected: bool = False) -> Callable[..., Any]:
    def method(tensor: Tensor, *others: Any) -> Any:
        operands = [
            _as_array(x, *others) if isinstance(x, Tensor) else x for x in (tensor, *others)
        ]
        return operation(*(operands[::-1] if is_reflected else operands))

    return method


def _length(tensor: Tensor) -> int:
    if tensor.ndim == 0:
        raise TypeError("a tensor with no axes has no length")
    return tensor.shape[0]


def _formatted(tensor: Tensor, specification: str) -> str:
    return format(contents_of(tensor), specification) if specification else str(tensor)


def _unpickled(contents: Any, dtype: str, device: str) -> Tensor:
    return Tensor(numpy.array(contents)).to(dtype).to(device)


def _pickled(tensor: Tensor) -> tuple[Any, ...]:
    plain = tensor.to(f32) if tensor.dtype == bf16 else tensor
    return _unpickled, (contents_of(plain), tensor.dtype.name, str(tensor.device))


def _attribute(name: str) -> property:
    """Also inside a trace, since `np.mean(tensor)` calls these and must give a number."""
    return property(lambda tensor: getattr(contents_of(tensor), name))


for _name, _member in {
    **{f"__{x}__": _method(getattr(operator, f"__{x}__")) for x in _OPERATORS},
    **{f"__r{x}__": _method(getattr(operator, f"__{x}__"), True) for x in _OPERATORS},
    **{
        f"__{x}__": _method(getattr(operator, f"__{x}__"))
        for x in "lt le gt ge neg pos abs invert getitem".split()
    },
    **{name: _attribute(name) for name in _ATTRIBUTES.split()},
    "__iter__": _method(iter),
    "__contains__": _method(operator.contains),
    "__divmod__": _method(divmod),
    "__len__": _length,
    "__format__": _formatted,
    "__reduce__": _pickled,
}.items():
    setattr(Tensor, _name, _member)
