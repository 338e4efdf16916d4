"""CUDA streams."""

from collections.abc import Iterator
from contextlib import contextmanager

from fusewright._core import Device, OpenStream


@contextmanager
def stream(handle: int, device: Device | str = "cuda", *, ordered: bool = True) -> Iterator[None]:
    """Queues this thread's work on a `cudaStream_t`, such as a PyTorch stream's `cuda_stream`.

    That work follows what the enclosing stream has queued, and precedes what it queues next, unless
    `ordered` is false.
    """
    scope = OpenStream(handle, Device(str(device)), ordered)
    try:
        yield
    finally:
        scope.close()
