"""Times common `torch.nn` layers and small blocks, forward with backward, against eager mode."""

import argparse
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from interleaving import interleaved
from models import TransformerBlock, keep_freed_memory
from torch import Tensor, nn

# Below this, the time is mostly that of Dynamo's guards and of autograd.
LONG_SECONDS = 1e-3
TOLERANCE = 1e-3


@dataclass(frozen=True)
class Case:
    """An operand is a shape for normal numbers, or a function that makes it."""

    name: str
    make: Callable[[], nn.Module]
    operands: tuple[tuple[int, ...] | Callable[[], Tensor], ...]

    def inputs(self) -> list[Tensor]:
        return [x() if callable(x) else torch.randn(x).requires_grad_() for x in self.operands]


def case(name: str, make: Callable[[], nn.Module], *operands: Any) -> Case:
    return Case(name, make, operands)


def layer(kind: type[nn.Module], *args: Any, on: Any, **options: Any) -> Case:
    settings = [*map(str, args), *(f"{name}={value}" for name, value in options.items())]
    operands = on if isinstance(on, list) else [on]
    return case(
        f"{kind.__name__}({', '.join(settings)})", lambda: kind(*args, **options), *operands
    )


def integers(limit: int, *shape: int) -> Callable[[], Tensor]:
    return lambda: torch.randint(limit, shape)


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(x + super().forward(x))  # type: ignore[no-untyped-call]


class Gate(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return torch.mul(x, super().forward(x))  # type: ignore[no-untyped-call]


def normalised(inputs: int, outputs: int, size: int, groups: int = 1) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, size, padding=size // 2, groups=groups, bias=False)
    return [convolution, nn.BatchNorm2d(outputs)]


def small_convolutions() -> nn.Module:
    return nn.Sequential(nn.Conv2d(3, 6, 1), nn.ReLU(), nn.Conv2d(6, 64, 3, padding=1), nn.ReLU())


def resnet_block() -> nn.Module:
    return Residual(*normalised(64, 64, 3), nn.ReLU(), *normalised(64, 64, 3))


def mobile_block() -> nn.Module:
    widen, mix = normalised(24, 144, 1), normalised(144, 144, 3, groups=144)
    return Residual(*widen, nn.ReLU6(), *mix, nn.ReLU6(), *normalised(144, 24, 1))


def squeeze_and_excite() -> nn.Module:
    squeeze = nn.AdaptiveAvgPool2d(1), nn.Conv2d(128, 32, 1), nn.SiLU()
    return Gate(*squeeze, nn.Conv2d(32, 128, 1), nn.Sigmoid())


def mlp() -> nn.Module:
    return nn.Sequential(nn.LayerNorm(256), nn.Linear(256, 1024), nn.GELU(), nn.Linear(1024, 256))


ROWS, MAPS, IMAGES = (2048, 512), (8, 64, 56, 56), (2, 32, 64, 64)
CASES = [
    layer(nn.ReLU, on=ROWS),
    layer(nn.GELU, on=ROWS),
    layer(nn.SiLU, on=ROWS),
    layer(nn.Mish, on=ROWS),
    layer(nn.PReLU, 64, on=MAPS),
    layer(nn.Softplus, on=ROWS),
    layer(nn.GLU, on=ROWS),
    layer(nn.Softmax, -1, on=ROWS),
    layer(nn.Dropout, 0.1, on=ROWS),
    layer(nn.LayerNorm, 512, on=ROWS),
    layer(nn.RMSNorm, 512, on=ROWS),
    layer(nn.BatchNorm1d, 512, on=ROWS),
    layer(nn.BatchNorm2d, 64, on=MAPS),
    layer(nn.GroupNorm, 8, 64, on=MAPS),
    layer(nn.InstanceNorm2d, 64, on=MAPS),
    layer(nn.LocalResponseNorm, 5, on=IMAGES),
    layer(nn.MaxPool2d, 2, on=MAPS),
    layer(nn.MaxPool2d, 3, 2, 1, on=(4, 64, 112, 112)),
    layer(nn.AvgPool2d, 3, 1, 1, on=MAPS),
    layer(nn.AdaptiveAvgPool2d, 7, on=(8, 64, 30, 30)),
    layer(nn.Upsample, scale_factor=2, on=IMAGES),
    layer(nn.Upsample, scale_factor=2, mode="bilinear", on=IMAGES),
    layer(nn.Upsample, (100, 90), mode="bicubic", on=IMAGES),
    layer(nn.PixelShuffle, 2, on=MAPS),
    layer(nn.ZeroPad2d, 3, on=(2, 32, 128, 128)),
    layer(nn.ReflectionPad2d, 3, on=(2, 32, 128, 128)),
    layer(nn.ReplicationPad2d, 3, on=(2, 32, 128, 128)),
    layer(nn.Embedding, 30000, 256, on=integers(30000, 32, 128)),
    layer(nn.Linear, 512, 512, on=ROWS),
    layer(nn.Conv1d, 64, 64, 5, on=(8, 64, 512)),
    layer(nn.Conv2d, 64, 64, 3, padding=1, on=(4, 64, 28, 28)),
    layer(nn.Conv2d, 3, 32, 3, 2, 1, on=(4, 3, 128, 128)),
    layer(nn.ConvTranspose2d, 64, 32, 4, 2, 1, on=(4, 64, 16, 16)),
    layer(nn.LSTMCell, 256, 256, on=(256, 256)),
    layer(nn.GRUCell, 256, 256, on=(256, 256)),
    layer(nn.CrossEntropyLoss, on=[(1024, 1000), integers(1000, 1024)]),
    layer(nn.MSELoss, on=[ROWS, ROWS]),
    layer(nn.BCEWithLogitsLoss, on=[ROWS, lambda: torch.rand(ROWS)]),
    case("small convolutions", small_convolutions, (2, 3, 224, 224)),
    case("ResNet block", resnet_block, (4, 64, 28, 28)),
    case("MobileNet block", mobile_block, (4, 24, 28, 28)),
    case("squeeze and excite", squeeze_and_excite, (8, 128, 28, 28)),
    case("MLP block", mlp, (512, 256)),
    case("transformer block", TransformerBlock, (8, 128, 128)),
]


def step_of(function: Any, model: nn.Module, inputs: list[Tensor]) -> Callable[[], list[Tensor]]:
    """A call that returns the first result and the gradients."""

    def first_result() -> Tensor:
        results = function(*inputs)
        return results if isinstance(results, Tensor) else results[0]

    wanted = [x for x in (*inputs, *model.parameters()) if x.requires_grad]
    like = first_result()
    cotangent = torch.empty_like(like).copy_(torch.arange(like.numel()).view(like.shape).sin())

    def step() -> list[Tensor]:
        result = first_result()
        return [result, *torch.autograd.grad(result, wanted, cotangent)]

    return step


def measure(case: Case) -> list[float]:
    """The seconds in eager mode, and through the backend."""
    torch.compiler.reset()
    torch.manual_seed(0)
    model, inputs = case.make(), case.inputs()
    eager = step_of(model, model, inputs)
    ours = step_of(torch.compile(model, backend="fusewright"), model, inputs)
    if not any(isinstance(x, nn.modules.dropout._DropoutNd) for x in model.modules()):
        for actual, expected in zip(ours(), eager(), strict=True):
            assert torch.dist(actual, expected) <= TOLERANCE * (1 + expected.norm()), case.name
    return interleaved(eager, ours)


def main(cases: list[Case]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="time only the layers whose names have one")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    keep_freed_memory()
    print(f"PyTorch {torch.__version__}, threads: {options.threads}")
    print(f"{'layer':<48}{'eager, ms':>10}{'ours, ms':>10}{'ratio':>7}")
    rows = []
    for case in cases:
        if not options.words or any(word in case.name for word in options.words):
            eager, ours = measure(case)
            rows.append((eager / ours, eager, case.name))
            times = f"{1e3 * eager:>10.2f}{1e3 * ours:>10.2f}{eager / ours:>7.2f}"
            print(f"{case.name:<48}{times}", flush=True)
    print(f"geometric mean: {statistics.geometric_mean(row[0] for row in rows):.2f}")
    if long := [row for row in rows if row[1] > LONG_SECONDS]:
        ratio, _, name = min(long)
        print(f"lowest where eager mode takes over a millisecond: {ratio:.2f}, {name}")


if __name__ == "__main__":
    main(CASES)
