"""Dtypes, and the other ways in which users name them."""

import contextlib
from typing import Any

import numpy

from fusewright._core import DType

bool_, u8 = DType.bool_, DType.u8
i8, i16, i32, i64 = DType.i8, DType.i16, DType.i32, DType.i64
f16, bf16, f32, f64 = DType.f16, DType.bf16, DType.f32, DType.f64

_BY_NAME = {
    **{dtype.name: dtype for dtype in DType},
    **{"bool": bool_, "uint8": u8, "int8": i8, "int16": i16, "int32": i32, "int64": i64},
    **{"float16": f16, "bfloat16": bf16, "float32": f32, "float64": f64, "int": i64, "float": f64},
}
# NumPy's other types, such as longlong.
_BY_NAME |= {
    kind.__name__: _BY_NAME[numpy.dtype(kind).name]
    for kind in (numpy.dtype(code).type for code in "?Bbhilqefd")
}


def dtype_named(given: object) -> DType | None:
    """Takes ours, NumPy's, PyTorch's, or the name of one."""
    if isinstance(given, DType):
        return given
    return _BY_NAME.get(str(getattr(given, "__name__", given)).removeprefix("torch."))


def _is_named_by(dtype: DType, other: object) -> bool:
    named = dtype_named(other)
    # NumPy's codes are only compared, since "i8" means i64 there and i8 here.
    if named is None and isinstance(other, str):
        with contextlib.suppress(TypeError, ValueError, SyntaxError):
            named = dtype_named(numpy.dtype(other))
    return named is dtype


# So that `x.dtype == np.float64` means what it says. The hash stays the enum's.
DType.__eq__ = _is_named_by  # type: ignore[method-assign, assignment]


def in_numpy(dtype: DType) -> numpy.dtype[Any]:
    if dtype is bf16:
        raise AttributeError("NumPy has no bf16")
    return numpy.dtype(next(x for x, own in _BY_NAME.items() if own is dtype and x != dtype.name))


# NumPy looks for this, so `np.zeros(3, x.dtype)` and `np.finfo(x.dtype)` work.
DType.dtype = property(in_numpy)  # type: ignore[attr-defined]


def to_dtype(given: object) -> DType:
    dtype = dtype_named(given)
    if dtype is None:
        raise TypeError(f"{given!r} is not one of the dtypes {' '.join(DType.__members__)}")
    return dtype
