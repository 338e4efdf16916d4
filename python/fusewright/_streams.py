"""CUDA streams."""

from collections.abc import Iterator
from contextlib import contextmanager

from fusewright._core import Device, OpenStream


@contextmanager
def stream(handle: int, device: Device | str = "cuda") -> Iterator[None]:
    """Queues this thread's work on a `cudaStream_t`, such as a PyTorch stream's `cuda_stream`."""
    scope = OpenStream(handle, Device(str(device)))
    try:
        yield
    finally:
        scope.close()
