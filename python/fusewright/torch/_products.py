"""Rewrites that hand the copying in PyTorch's CPU convolutions to the regions around them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from fusewright.torch._tensors import example, example_count

aten = torch.ops.aten
# oneDNN pads channels to a multiple of this, unless they come last.
_CHANNEL_BLOCK = 16
# With fewer input channels, its gradient of the weights is three times as quick if they come last.
_COLOURS = 3
# From there up to this many, channels that come last gain little or lose.
_LEAST_CHANNELS = 8
# With more, they save up to a quarter, which repays the copies from this many multiplications on.
_LEAST_WORK_PER_COPY = 100
_CHANNELS_LAST = (0, 2, 3, 1)


def _channels_last(x: Tensor) -> Tensor:
    return (
        x.permute(_CHANNELS_LAST).clone(memory_format=torch.contiguous_format).permute(0, 3, 1, 2)
    )


def _repays_the_copies(cotangent: Tensor, x: Tensor, weight: Tensor) -> bool:
    outputs, inputs, *window = map(example, weight.shape)
    if inputs < _COLOURS:
        return bool(max(window) > 1)
    is_padded = outputs % _CHANNEL_BLOCK != 0 or inputs % _CHANNEL_BLOCK != 0
    multiplications = example_count(cotangent) * example_count(weight) // max(outputs, 1)
    least_work = _LEAST_WORK_PER_COPY * (example_count(cotangent) + example_count(x))
    return bool(
        is_padded and min(outputs, inputs) >= _LEAST_CHANNELS and multiplications >= least_work
    )


def _convolution_backward(cotangent: Tensor, x: Tensor, weight: Tensor, *settings: Any) -> Any:
    *_, is_transposed, _, groups, _ = settings
    is_plain = x.is_cpu and x.dtype == torch.float32 and x.ndim == len(_CHANNELS_LAST)
    if not is_plain or is_transposed or example(groups) != 1 or example(cotangent.stride(1)) == 1:
        return NotImplemented
    if example_count(x) == 0:
        return NotImplemented
    if not _repays_the_copies(cotangent, x, weight):
        return NotImplemented
    return aten.convolution_backward(*map(_channels_last, (cotangent, x, weight)), *settings)


REWRITES: dict[Any, Callable[..., Any]] = {
    aten.convolution_backward.default: _convolution_backward,
}
