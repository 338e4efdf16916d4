"""Changes two things that PyTorch's tracing expands before autograd sees them.

It would write an interpolation as indexing, whose gradient is a scatter for each corner, and
circular padding as a chain of copies into one array.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey
from torch._decomp.decompositions import upsample_compute_output_size
from torch._dispatch.python import no_python_dispatcher
from torch._prims_common import suggest_memory_format
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.utils._python_dispatch import _disable_current_modes

from fusewright.torch._lowering import INTERPOLATIONS
from fusewright.torch._tensors import example_count

aten = torch.ops.aten
_EXPANDING = (DispatchKey.Autograd, DispatchKey.CompositeImplicitAutograd)
Kernels = dict[DispatchKey, Callable[..., Any] | None]


def _with_sizes(operator: Any, x: Tensor, size: Sequence[int] | None, *rest: Any) -> Any:
    """The form that `interpolate` calls, which takes either sizes or scales."""
    *corners, scales = rest
    counts = upsample_compute_output_size(x.shape, size, scales)  # type: ignore[no-untyped-call]
    if example_count(x) == 0 and x.shape[0] == 0:  # PyTorch cannot describe this result.
        return x.reshape(*x.shape[:2], *counts).clone()
    return operator(x, counts, *corners, *(scales or [None] * len(counts)))


def _gradient_like(operator: Any, g: Tensor, _: Any, shape: Sequence[int], *rest: Any) -> Tensor:
    """PyTorch's own rule would fix the sizes, so it is asked only for the layout."""
    layout, small = suggest_memory_format(g), [2] * g.ndim
    corners = [given for given in rest if isinstance(given, bool)]
    with _disable_current_modes(), unset_fake_temporarily(), no_python_dispatcher():
        probe = torch.empty(small, device="meta", memory_format=layout)
        layout = suggest_memory_format(operator(probe, small[2:], small, *corners))
    return torch.empty(shape, dtype=g.dtype, device=g.device, memory_format=layout)


def _wrapped_around(x: Tensor, widths: Sequence[int]) -> Tensor:
    pairs = list(zip(widths[::2], widths[1::2], strict=True))
    lengths = x.shape[::-1]
    is_plain = all(0 <= width <= lengths[i] for i, pair in enumerate(pairs) for width in pair)
    if not is_plain or x.ndim - len(pairs) not in (1, 2):
        return aten._pad_circular.default._op_dk(_EXPANDING[1], x, widths)  # type: ignore[no-any-return]
    for i, (before, after) in enumerate(pairs):
        pieces = x.narrow(-1 - i, lengths[i] - before, before), x, x.narrow(-1 - i, 0, after)
        x = torch.cat(pieces, -1 - i)
    return x.contiguous()


def _kernels() -> Iterator[tuple[Any, Kernels]]:
    yield aten._pad_circular.default, dict.fromkeys(_EXPANDING, _wrapped_around)
    for name in INTERPOLATIONS:
        packet, backward = getattr(aten, name), getattr(aten, f"{name}_backward").default
        yield packet.default, dict.fromkeys(_EXPANDING)
        yield packet.vec, dict.fromkeys(_EXPANDING, functools.partial(_with_sizes, packet.default))
        yield backward, {DispatchKey.Meta: functools.partial(_gradient_like, backward)}


def _install(operator: Any, kernels: Kernels) -> Kernels:
    """Returns those that it replaces. None stands for PyTorch's kernel in C++."""
    replaced = {key: operator.py_kernels.pop(key, None) for key in kernels}
    operator.py_kernels.update({key: kernel for key, kernel in kernels.items() if kernel})
    operator._dispatch_cache.clear()
    return replaced


@contextlib.contextmanager
def quicker_expansions() -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        for operator, kernels in _kernels():
            undo.callback(_install, operator, _install(operator, kernels))
        yield
