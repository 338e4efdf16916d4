"""The workloads of the graph files in this folder, as a PyTorch user would write them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def pow_where(x: Tensor, e: Tensor) -> Tensor:
    return torch.where(x > 1 / 2, x.pow(e) * x, x * 0.1)


def bias_gelu(x: Tensor, b: Tensor) -> Tensor:
    return functional.gelu(x + b)


def swiglu(a: Tensor, b: Tensor) -> Tensor:
    return functional.silu(a) * b


def lstm_cell(gates: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    i, f, g, o = gates.chunk(4, 1)
    next_c = f.sigmoid() * c + i.sigmoid() * g.tanh()
    return o.sigmoid() * next_c.tanh(), next_c


def masked_softmax(s: Tensor, keep: Tensor) -> Tensor:
    return torch.where(keep, s * 0.125, -1e9).softmax(-1)


def add_layer_norm(x: Tensor, r: Tensor, w: Tensor, b: Tensor) -> Tensor:
    return functional.layer_norm(x + r, w.shape, w, b)


def rms_norm(x: Tensor, w: Tensor) -> Tensor:
    return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-6) * w


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(logits, labels)


def batch_norm_relu(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
    return functional.batch_norm(x, None, None, w, b, training=True).relu()


def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return x * cos + torch.cat([-x[..., 32:], x[..., :32]], -1) * sin


def box_iou(a: Tensor, b: Tensor) -> Tensor:
    width, height = (
        (a[:, None, i + 2].minimum(b[:, i + 2]) - a[:, None, i].maximum(b[:, i])).relu()
        for i in (0, 1)
    )
    area_a, area_b = (((x[:, 2] - x[:, 0]) * (x[:, 3] - x[:, 1])).abs() for x in (a, b))
    return width * height / (area_a[:, None] + area_b - width * height)


def adam(p: Tensor, g: Tensor, m: Tensor, v: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
    return p - 0.001 / (1 - 0.9**10) * m / ((v / (1 - 0.999**10)).sqrt() + 1e-8), m, v


@dataclass(frozen=True)
class Workload:
    function: Callable[..., Any]
    # How many of the first arguments get gradients.
    differentiated: int

    @property
    def name(self) -> str:
        return self.function.__name__

    def run(self, function: Callable[..., Any], inputs: list[Tensor]) -> list[Tensor]:
        """Runs this function, or a compiled one. As in the graph file, the cotangents follow the
        arguments, and the gradients follow the results."""
        count = self.function.__code__.co_argcount
        wanted = [x.detach().requires_grad_() for x in inputs[: self.differentiated]]
        results = function(*wanted, *inputs[self.differentiated : count])
        outputs = list(results) if isinstance(results, tuple) else [results]
        return [*outputs, *(torch.autograd.grad(outputs, wanted, inputs[count:]) if wanted else [])]


WORKLOADS = [
    Workload(pow_where, 2),
    Workload(bias_gelu, 2),
    Workload(swiglu, 2),
    Workload(lstm_cell, 2),
    Workload(masked_softmax, 1),
    Workload(add_layer_norm, 4),
    Workload(rms_norm, 2),
    Workload(cross_entropy, 1),
    Workload(batch_norm_relu, 3),
    Workload(rope, 1),
    Workload(box_iou, 0),
    Workload(adam, 0),
]
