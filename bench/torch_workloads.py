"""The workloads of the graph files in this folder and ten others, as PyTorch users write them."""

import inspect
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


def mish(x: Tensor) -> Tensor:
    return functional.mish(x)


def scaled_elu(x: Tensor, scale: Tensor) -> Tensor:
    return functional.elu(x * scale)


def logistic_loss(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, targets)


def distillation(student: Tensor, teacher: Tensor) -> Tensor:
    log_p, log_q = (teacher / 2).log_softmax(-1), (student / 2).log_softmax(-1)
    return (log_p.exp() * (log_p - log_q)).sum(-1)


def distances(a: Tensor, b: Tensor) -> Tensor:
    return (a[:, None] - b).square().sum(-1).sqrt()


def cosine_similarity(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(-1) * torch.rsqrt((a * a).sum(-1) * (b * b).sum(-1))


def column_scores(x: Tensor) -> Tensor:
    return (x - x.mean(0)) / (x.var(0, correction=0) + 1e-5).sqrt()


def column_range(x: Tensor) -> Tensor:
    return (x - x.amin(0)) / (x.amax(0) - x.amin(0))


def softmax_of_ten(x: Tensor) -> Tensor:
    return x.softmax(-1)


def transposed_gate(x: Tensor, gate: Tensor) -> Tensor:
    return x * gate.T.tanh()


def log_softmax(x: Tensor) -> Tensor:
    return x.log_softmax(-1)


def take_rows(table: Tensor, tokens: Tensor) -> Tensor:
    return functional.embedding(tokens, table)


def add_bias(x: Tensor, b: Tensor) -> Tensor:
    return x + b


def cumsum(x: Tensor) -> Tensor:
    return x.cumsum(1)


@dataclass(frozen=True)
class Workload:
    function: Callable[..., Any]
    # How many of the first arguments get gradients.
    differentiated: int

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def argument_count(self) -> int:
        return len(inspect.signature(self.function).parameters)

    def bind(
        self, function: Callable[..., Any], inputs: list[Tensor]
    ) -> Callable[[], list[Tensor]]:
        """A call of this function, or of a compiled one. As in the graph file, the cotangents
        follow the arguments, and the gradients follow the results."""
        wanted = [x.detach().requires_grad_() for x in inputs[: self.differentiated]]
        arguments = wanted + inputs[self.differentiated : self.argument_count]
        cotangents = inputs[self.argument_count :]

        def call() -> list[Tensor]:
            results = function(*arguments)
            outputs = list(results) if isinstance(results, tuple) else [results]
            return [*outputs, *(torch.autograd.grad(outputs, wanted, cotangents) if wanted else [])]

        return call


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

# Those of shapes/. The second covers the gradient too.
SHAPES = [
    Workload(log_softmax, 0),
    Workload(take_rows, 1),
    Workload(add_bias, 0),
    Workload(cumsum, 0),
]

OTHERS = [
    Workload(mish, 1),
    Workload(scaled_elu, 2),
    Workload(logistic_loss, 1),
    Workload(distillation, 1),
    Workload(distances, 2),
    Workload(cosine_similarity, 2),
    Workload(column_scores, 1),
    Workload(column_range, 0),
    Workload(softmax_of_ten, 1),
    Workload(transposed_gate, 2),
]
