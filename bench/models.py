"""Times the training steps of LeNet and a transformer block, interleaved with PyTorch eager's."""

import argparse
import ctypes
import statistics
import subprocess
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

MODELS = ("lenet", "transformer")
WARM_UP_ROUNDS = 5
ROUNDS = 15
STEPS = 10
# Idle OpenMP threads spin for a while, which would slow whichever process runs next.
PAUSE_SECONDS = 0.2


class TransformerBlock(nn.Module):
    def __init__(self, width: int = 128, heads: int = 4) -> None:
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.is_future = torch.ones(128, 128, dtype=torch.bool).triu(1)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.qkv(self.norm1(x)).chunk(3, -1)
        q, k, v = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        scores = q @ k.transpose(2, 3) * q.shape[-1] ** -0.5
        weights = scores.masked_fill(self.is_future, -torch.inf).softmax(-1)
        x = x + self.out((weights @ v).transpose(1, 2).flatten(2))
        result: Tensor = x + self.down(functional.gelu(self.up(self.norm2(x))))
        return result


def lenet() -> nn.Module:
    features = [nn.Conv2d(1, 20, 5), nn.ReLU(), nn.MaxPool2d(2)]
    features += [nn.Conv2d(20, 50, 5), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(
        *features, nn.Flatten(), nn.Linear(800, 500), nn.ReLU(), nn.Linear(500, 10)
    )


class WithLoss(nn.Module):
    def __init__(self, net: nn.Module, loss: nn.Module) -> None:
        super().__init__()
        self.net, self.loss = net, loss

    def forward(self, x: Tensor, target: Tensor) -> Any:
        return self.loss(self.net(x), target)


def model_and_batch(name: str) -> tuple[nn.Module, Tensor, Tensor]:
    if name == "lenet":
        images, labels = torch.randn(64, 1, 28, 28), torch.arange(64) % 10
        return WithLoss(lenet(), nn.CrossEntropyLoss()), images, labels
    tokens, targets = torch.randn(2, 16, 128, 128)
    return WithLoss(TransformerBlock(), nn.MSELoss()), tokens, targets


def training_step(model: nn.Module, x: Tensor, target: Tensor) -> Callable[[], None]:
    adam = torch.optim.Adam(model.parameters(), fused=True)

    def step() -> None:
        adam.zero_grad()
        model(x, target).backward()
        adam.step()

    return step


def keep_freed_memory() -> None:
    """Otherwise the peers would be timed on page faults. With one arena and no `mmap`, that also
    holds for blocks above 32 MiB, the highest `MALLOC_MMAP_THRESHOLD_`."""
    trim_threshold, most_mappings, most_arenas = -1, -4, -8
    for setting, value in {trim_threshold: -1, most_mappings: 0, most_arenas: 1}.items():
        ctypes.CDLL(None).mallopt(setting, value)


def time_pytorch(step: Callable[[], None]) -> float:
    time.sleep(PAUSE_SECONDS)
    step()
    start = time.perf_counter()
    for _ in range(STEPS):
        step()
    return (time.perf_counter() - start) / STEPS


def time_ours(process: subprocess.Popen[str], name: str) -> list[float]:
    assert process.stdin and process.stdout
    time.sleep(PAUSE_SECONDS)
    print(name, 1, name, STEPS, file=process.stdin, flush=True)
    process.stdout.readline()
    return [float(word) for word in process.stdout.readline().split()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the built fusewright_models")
    program = parser.parse_args().program
    keep_freed_memory()
    steps = {name: training_step(*model_and_batch(name)) for name in MODELS}
    threads = torch.get_num_threads()
    command = ["env", f"FUSEWRIGHT_NUM_THREADS={threads}", program]
    print(f"PyTorch {torch.__version__}, {threads} threads")
    print("model        ours, ms  PyTorch, ms  speedup  new bytes  page faults per step")
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as ours:
        for name, step in steps.items():
            rounds = [
                (*time_ours(ours, name), time_pytorch(step)) for _ in range(WARM_UP_ROUNDS + ROUNDS)
            ]
            seconds, allocated, faults, eager = zip(*rounds[WARM_UP_ROUNDS:], strict=True)
            own, theirs = statistics.median(seconds), statistics.median(eager)
            print(
                f"{name:<12}{1e3 * own:>9.2f}{1e3 * theirs:>13.2f}{theirs / own:>9.2f}"
                f"{sum(allocated):>11.0f}{sum(faults) / ROUNDS / STEPS:>22.2f}"
            )


if __name__ == "__main__":
    main()
