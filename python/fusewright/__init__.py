"""An operator-fusion compiler: write tensor maths, and `jit` runs it as a few fused kernels."""

from importlib import import_module as _import_module
from types import ModuleType as _ModuleType
from typing import TYPE_CHECKING as _TYPE_CHECKING

# The first explains a missing library, and the other private ones extend the classes.
from fusewright import _libraries  # noqa: F401

# isort: split
from fusewright import (  # noqa: F401
    _array_api,
    _numpy_arrays,
    _numpy_linalg,
    _numpy_maths,
    _results,
    linalg,
    ops,
)
from fusewright._autodiff import (
    grad,
    gradcheck,
    gradients,
    hessian,
    jacfwd,
    jacrev,
    jvp,
    value_and_grad,
    vjp,
)
from fusewright._core import (
    Device,
    DType,
    Error,
    Explanation,
    Kernel,
    OutOfRange,
    Tensor,
    Variable,
    clear_caches,
    info,
    seed,
    statistics,
)
from fusewright._custom import custom_jvp, custom_vjp
from fusewright._dim import Dim
from fusewright._dtypes import bf16, bool_, f16, f32, f64, i8, i16, i32, i64, u8
from fusewright._inspect import dump, explain
from fusewright._jit import Function, jit
from fusewright._loops import checkpoint, cond, fori_loop, scan, while_loop
from fusewright._program import Program, TensorSpec, load, parse_graph, parse_onnx, trace
from fusewright._streams import stream
from fusewright._value import Value, assign
from fusewright._vmap import vmap
from fusewright.ops import *  # noqa: F403

if _TYPE_CHECKING:
    from fusewright import onnx_backend as onnx_backend  # noqa: PLC0414
    from fusewright import torch as torch  # noqa: PLC0414

__version__ = "0.1.0"

Error.__module__ = OutOfRange.__module__ = __name__

# fmt: off
__all__ = [
    "DType", "Device", "Dim", "Error", "Explanation", "Function", "Kernel", "OutOfRange", "Program",
    "Tensor", "TensorSpec", "Value", "Variable", "assign", "bf16", "bool_", "checkpoint",
    "clear_caches", "cond", "custom_jvp", "custom_vjp", "dump", "explain", "f16", "f32", "f64",
    "fori_loop", "grad", "gradcheck", "gradients", "hessian", "i8", "i16", "i32", "i64", "info",
    "jacfwd", "jacrev", "jit", "jvp", "linalg", "load", "parse_graph", "parse_onnx", "scan", "seed",
    "statistics", "stream", "trace", "u8", "value_and_grad", "vjp", "vmap", "while_loop",
]
# fmt: on
__all__ += ops.__all__

if not _TYPE_CHECKING:

    def __getattr__(name: str) -> _ModuleType:
        """Imports the modules that need other packages when they are first used."""
        if name in ("onnx_backend", "torch"):
            return _import_module(f"fusewright.{name}")
        raise AttributeError(f"module 'fusewright' has no attribute '{name}'")
