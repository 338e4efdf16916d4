"""Times a repeated call on 16 elements from Python, beside NumPy and PyTorch eager."""

import statistics
import timeit
from typing import Any

import fusewright as fw
import numpy
import torch

ROUNDS = 25
CALLS = 5000


def pow_where(library: Any, x: Any, e: Any) -> Any:
    return library.where(x > 1 / 2, x**e * x, x * 0.1)


def main() -> None:
    array, tensor = numpy.linspace(0.1, 2, 16, dtype=numpy.float32), torch.linspace(0.1, 2, 16)
    fused = fw.jit(lambda x, e: pow_where(fw, x, e))
    numpy.testing.assert_allclose(fused(array, array), pow_where(numpy, array, array), rtol=1e-6)
    calls = {
        "fusewright.jit, NumPy arrays": lambda: fused(array, array),
        "fusewright.jit, PyTorch tensors": lambda: fused(tensor, tensor),
        "NumPy": lambda: pow_where(numpy, array, array),
        "PyTorch eager": lambda: pow_where(torch, tensor, tensor),
    }
    rounds = [[timeit.timeit(call, number=CALLS) for call in calls.values()] for _ in range(ROUNDS)]
    print("pow_where on 16 elements, microseconds for each call")
    for name, seconds in zip(calls, zip(*rounds, strict=True), strict=True):
        print(f"{name:<34}{1e6 * statistics.median(seconds) / CALLS:6.2f}")


if __name__ == "__main__":
    main()
