"""The operators that stay with PyTorch's kernels by design."""

import re
from typing import Any

from torch import fx
from torch._ops import OpOverload

from fusewright.torch._tensors import described, tensors_of

_ALWAYS = re.compile(
    r"mm|bmm|addmm|addbmm|baddbmm|mv|addmv|v?dot|_(int|scaled|grouped)_mm|_addmm_activation"
    r"|_?convolution(_backward)?|_.*attention.*|sort|topk"
)
# Ours apply their updates in order, which is slow on a GPU.
_ON_GPUS = re.compile(r"scatter(_add)?|(_unsafe_)?index_put|embedding_dense_backward")


def is_library_call(operator: Any, node: fx.Node | None = None) -> bool:
    if not isinstance(operator, OpOverload):
        return False
    if "c10d" in operator.namespace:
        return True
    if operator.namespace != "aten":
        return False
    if node is not None and operator._opname == "_to_copy":
        return bool(described(node).device != described(node.all_input_nodes[0]).device)
    if node is not None and _ON_GPUS.fullmatch(operator._opname):
        # The gradient of a pick from each row is a comparison, and no scatter.
        return tensors_of(node)[0].is_cuda and operator._overloadname != "value"
    return bool(_ALWAYS.fullmatch(operator._opname))
