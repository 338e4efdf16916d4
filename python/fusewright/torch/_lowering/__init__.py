"""ATen's operators in terms of fusewright's. Each module fills the table for one family."""

from fusewright.torch._lowering import (  # noqa: F401
    average_pooling,
    borders,
    creation,
    elementwise,
    indexing,
    layout,
    max_pooling,
    products,
    reductions,
    resampling,
)
from fusewright.torch._lowering.elementwise import DIVISOR_CHECK
from fusewright.torch._lowering.libraries import is_faster_fused, is_library_call
from fusewright.torch._lowering.resampling import INTERPOLATIONS
from fusewright.torch._lowering.table import (
    Unsupported,
    find_lowering,
    lower,
    operands_of,
    sizes_in,
)

__all__ = [
    "DIVISOR_CHECK",
    "INTERPOLATIONS",
    "Unsupported",
    "find_lowering",
    "is_faster_fused",
    "is_library_call",
    "lower",
    "operands_of",
    "sizes_in",
]
