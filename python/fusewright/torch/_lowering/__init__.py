"""ATen's operators in terms of fusewright's. Each module fills the table for one family."""

from fusewright.torch._lowering import (  # noqa: F401
    creation,
    elementwise,
    indexing,
    layout,
    pooling,
    products,
    reductions,
)
from fusewright.torch._lowering.elementwise import DIVISOR_CHECK
from fusewright.torch._lowering.libraries import is_faster_fused, is_library_call
from fusewright.torch._lowering.table import (
    Unsupported,
    find_lowering,
    lower,
    operands_of,
    sizes_in,
)

__all__ = [
    "DIVISOR_CHECK",
    "Unsupported",
    "find_lowering",
    "is_faster_fused",
    "is_library_call",
    "lower",
    "operands_of",
    "sizes_in",
]
