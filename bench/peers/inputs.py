"""Random arguments for each expression, with its rows scaled."""

from collections.abc import Callable

import torch
from torch import Tensor, rand, randn
from torch_workloads import Workload

from peers.products import SAMPLES


def _boxes(count: int) -> Tensor:
    corners = 100 * rand(count, 2)
    return torch.cat([corners, corners + 1 + 50 * rand(count, 2)], 1)


def _scaled(sizes: tuple[int, ...], scale: float) -> list[int]:
    """Scales the first size. What is left once that is 1 goes to the next, and so on."""
    scaled = []
    for size in sizes:
        scaled.append(max(1, round(size * scale)))
        scale = scale * size / scaled[-1] if size * scale < 1 else 1
    return scaled


def _arguments(name: str, scale: float) -> list[Tensor]:
    def rows(count: int) -> int:
        return _scaled((count,), scale)[0]

    def normal(copies: int, count: int, *length: int) -> list[Tensor]:
        return [randn(rows(count), *length) for _ in range(copies)]

    if name in SAMPLES:
        return SAMPLES[name].arguments(rows(SAMPLES[name].rows))
    scores, heads = _scaled((4, 12, 256), scale), _scaled((4, 16, 512), scale)
    batch, *image = _scaled((16, 56, 56), scale)
    makers: dict[str, Callable[[], list[Tensor]]] = {
        "pow_where": lambda: [0.1 + 1.9 * rand(rows(2048), 2048) for _ in range(2)],
        "bias_gelu": lambda: [*normal(1, 1024, 3072), randn(3072)],
        "swiglu": lambda: normal(2, 1024, 2816),
        "lstm_cell": lambda: normal(1, 512, 4096) + normal(1, 512, 1024),
        "masked_softmax": lambda: [randn(*scores, 256), torch.ones(scores[-1], 256).tril().bool()],
        "add_layer_norm": lambda: [*normal(2, 4096, 768), randn(768), randn(768)],
        "rms_norm": lambda: [*normal(1, 1024, 4096), randn(4096)],
        "cross_entropy": lambda: [*normal(1, 128, 32000), torch.randint(32000, [rows(128)])],
        "batch_norm_relu": lambda: [randn(batch, 64, *image), randn(64), randn(64)],
        "rope": lambda: [randn(*heads, 64), randn(heads[-1], 64), randn(heads[-1], 64)],
        "box_iou": lambda: [_boxes(rows(1500)), _boxes(1500)],
        "adam": lambda: [*normal(3, 2**21), rand(rows(2**21))],
        "mish": lambda: normal(1, 777, 3001),
        "scaled_elu": lambda: [*normal(1, 5003, 421), randn(421)],
        "logistic_loss": lambda: [*normal(1, 4099, 513), rand(rows(4099), 513)],
        "distillation": lambda: normal(2, 2050, 1003),
        "distances": lambda: [*normal(1, 1201, 3), randn(1301, 3)],
        "cosine_similarity": lambda: normal(2, 16383, 129),
        "column_scores": lambda: normal(1, 10007, 251),
        "column_range": lambda: normal(1, 3001, 999),
        "softmax_of_ten": lambda: normal(1, 200003, 10),
        "transposed_gate": lambda: [*normal(1, 1531, 1409), randn(1409, rows(1531))],
        "log_softmax": lambda: normal(1, 512, 50257),
        "take_rows": lambda: [randn(50257, 768), torch.randint(50257, [rows(1024)])],
        "add_bias": lambda: [*normal(1, 1024, 4099), randn(4099)],
        "cumsum": lambda: normal(1, 1024, 4096),
    }
    return makers[name]()


def inputs_for(
    workload: Workload, scale: float, device: str, dtype: torch.dtype = torch.float32
) -> list[Tensor]:
    """The arguments, and then a cotangent for each result if there are gradients."""
    torch.manual_seed(0)
    with torch.device(device):
        arguments = [
            x.to(dtype) if x.is_floating_point() else x for x in _arguments(workload.name, scale)
        ]
    if not workload.differentiated:
        return arguments
    results = workload.function(*arguments)
    return arguments + list(
        map(torch.randn_like, results if isinstance(results, tuple) else [results])
    )
