"""Workloads whose chains pass through matrix products, written once for every engine.

`m` has an engine's functions. `m.t` swaps the last two axes, `m.sum` keeps its axis, `m.softmax`
and `m.log_softmax` take the last axis, and `m.pick(x, i)` takes element `i[row]` of each row.
"""

import functools
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import fusewright as fw
import torch
from torch import Tensor, randn
from torch.nn import functional
from torch_workloads import Workload

WINDOW = 256


def _gap(m: Any, q: Any, k: Any) -> Any:
    """How far each key lies before each query."""
    return m.arange(q.shape[-2], q)[:, None] - m.arange(k.shape[-2], k)[None, :]


def _squared_distances(m: Any, x: Any, y: Any) -> Any:
    return m.sum(x * x, -1) - 2 * (x @ m.t(y)) + m.t(m.sum(y * y, -1))


def causal_attention(m: Any, q: Any, k: Any, v: Any) -> Any:
    return m.softmax(m.where(_gap(m, q, k) >= 0, q @ m.t(k) * 0.125, -math.inf)) @ v


def windowed_attention(m: Any, q: Any, k: Any, v: Any, slope: Any) -> Any:
    back = _gap(m, q, k)
    scores = 30 * m.tanh(q @ m.t(k) * (0.125 / 30)) - slope * back
    return m.softmax(m.where((back >= 0) & (back < WINDOW), scores, -math.inf)) @ v


def linear_cross_entropy(m: Any, x: Any, w: Any, labels: Any) -> Any:
    return -m.pick(m.log_softmax(x @ m.t(w)), labels).mean()


def gated_mlp(m: Any, x: Any, gate: Any, up: Any, down: Any) -> Any:
    return (m.silu(x @ m.t(gate)) * (x @ m.t(up))) @ m.t(down)


def narrow_mlp(m: Any, x: Any, a: Any, b: Any, c: Any) -> Any:
    return m.tanh(m.tanh(x @ m.t(a)) @ m.t(b)) @ m.t(c)


def gaussian_sum(m: Any, x: Any, y: Any, b: Any) -> Any:
    return m.exp(-0.5 * _squared_distances(m, x, y)) @ b


def contrastive(m: Any, a: Any, b: Any) -> Any:
    scores = a @ m.t(b) * 10
    spread = (m.logsumexp(scores, 0).mean() + m.logsumexp(scores, 1).mean()) / 2
    return spread - 10 * m.sum(a * b, -1).mean()


def nearest(m: Any, x: Any, centres: Any) -> Any:
    return m.min(_squared_distances(m, x, centres), -1)


def document_attention(m: Any, q: Any, k: Any, v: Any, document: Any) -> Any:
    is_same = document[:, None] == document[None, :]
    return m.softmax(m.where(is_same, q @ m.t(k) * 0.15, -math.inf)) @ v


def sigmoid_attention(m: Any, q: Any, k: Any, v: Any) -> Any:
    return m.where(_gap(m, q, k) >= 0, m.sigmoid(q @ m.t(k) * 0.2), 0.0) @ v


def cross_attention(m: Any, q: Any, k: Any, v: Any) -> Any:
    return m.softmax(q @ m.t(k) * 0.16) @ v


def soft_assignment(m: Any, x: Any, centres: Any) -> Any:
    return m.logsumexp(-_squared_distances(m, x, centres), 1).mean()


def _shared(library: Any) -> dict[str, Any]:
    return {name: getattr(library, name) for name in ("where", "tanh", "exp")}


TORCH = SimpleNamespace(
    **_shared(torch),
    t=lambda x: x.mT,
    arange=lambda count, like: torch.arange(count, device=like.device),
    sum=lambda x, axis: x.sum(axis, keepdim=True),
    min=torch.amin,
    softmax=lambda x: x.softmax(-1),
    log_softmax=lambda x: x.log_softmax(-1),
    logsumexp=torch.logsumexp,
    pick=lambda x, i: x.gather(-1, i[:, None]),
    silu=functional.silu,
    sigmoid=torch.sigmoid,
)


def like_numpy(arrays: Any, networks: Any) -> SimpleNamespace:
    """For fusewright and JAX, which name their functions alike."""
    activations = ("softmax", "log_softmax", "logsumexp", "silu", "sigmoid")
    return SimpleNamespace(
        **_shared(arrays),
        **{name: getattr(networks, name) for name in activations},
        t=lambda x: arrays.swapaxes(x, -1, -2),
        arange=lambda count, like: arrays.arange(count),
        sum=lambda x, axis: arrays.sum(x, axis, keepdims=True),
        min=arrays.min,
        pick=lambda x, i: arrays.take_along_axis(x, i[:, None], -1),
    )


FUSEWRIGHT = like_numpy(fw, fw)


def _small(*shape: int) -> Tensor:
    return randn(shape) / math.sqrt(shape[-1])


def _heads(*shape: int) -> list[Tensor]:
    return [randn(shape) for _ in range(3)]


@dataclass(frozen=True)
class Sample:
    formula: Callable[..., Any]
    differentiated: int
    rows: int
    # From the number of rows.
    arguments: Callable[[int], list[Tensor]]
    # Those that are needed, forward and backward, with nothing masked and nothing repeated.
    multiplications: int
    # PyTorch's own kernel for it.
    by_hand: Callable[..., Tensor] | None = None

    def workload(self, function: Callable[..., Any] | None = None) -> Workload:
        """For PyTorch, with this function in place of the formula."""
        bound = functools.partial(self.formula, TORCH)

        def call(*arguments: Tensor) -> Any:
            return (function or bound)(*arguments)

        call.__name__ = self.formula.__name__
        call.__signature__ = inspect.signature(bound)  # type: ignore[attr-defined]
        return Workload(call, self.differentiated)


def _triangle(side: int) -> int:
    return side * (side + 1) // 2


def _attend(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
    return functional.scaled_dot_product_attention(q, k, v, **options)


PRODUCTS = [
    Sample(
        causal_attention,
        3,
        2048,
        lambda n: _heads(1, 8, n, 64),
        6 * 8 * 64 * _triangle(2048),
        functools.partial(_attend, is_causal=True),
    ),
    Sample(
        windowed_attention,
        4,
        2048,
        lambda n: [*_heads(8, n, 64), torch.full((8, 1, 1), 0.01)],
        6 * 8 * 64 * (_triangle(2048) - _triangle(2048 - WINDOW)),
    ),
    Sample(
        linear_cross_entropy,
        2,
        1024,
        lambda n: [randn(n, 256), _small(32000, 256), torch.randint(32000, [n])],
        3 * 1024 * 256 * 32000,
    ),
    Sample(
        gated_mlp,
        4,
        2048,
        lambda n: [randn(n, 256), _small(704, 256), _small(704, 256), _small(256, 704)],
        9 * 2048 * 256 * 704,
    ),
    Sample(
        narrow_mlp,
        4,
        131072,
        lambda n: [randn(n, 16), _small(64, 16), _small(64, 64), _small(4, 64)],
        3 * 131072 * 64 * (16 + 64 + 4),
    ),
    Sample(
        gaussian_sum,
        3,
        6000,
        lambda n: [randn(n, 3), randn(n, 3), randn(n, 4)],
        3 * 6000**2 * (3 + 4),
    ),
    Sample(contrastive, 2, 4096, lambda n: [_small(n, 128), _small(n, 128)], 3 * 4096**2 * 128),
    Sample(nearest, 0, 100000, lambda n: [randn(n, 32), randn(256, 32)], 100000 * 256 * 32),
]

# Other formulas, with odd sizes.
OTHER_PRODUCTS = [
    Sample(
        document_attention,
        3,
        1511,
        lambda n: [*_heads(1, 5, n, 40), torch.arange(n) // 300],
        6 * 5 * 40 * (5 * 300**2 + 11**2),
        lambda q, k, v, document: _attend(
            q, k, v, attn_mask=document[:, None] == document, scale=0.15
        ),
    ),
    Sample(sigmoid_attention, 3, 1333, lambda n: _heads(6, n, 24), 6 * 6 * 24 * _triangle(1333)),
    Sample(
        cross_attention,
        3,
        2501,
        lambda n: [randn(3, 3, n, 40), *_heads(3, 3, 333, 40)[:2]],
        6 * 9 * 40 * 2501 * 333,
        functools.partial(_attend, scale=0.16),
    ),
    Sample(
        soft_assignment, 2, 30011, lambda n: [_small(n, 19), _small(501, 19)], 3 * 30011 * 501 * 19
    ),
]

SAMPLES = {sample.formula.__name__: sample for sample in PRODUCTS + OTHER_PRODUCTS}
