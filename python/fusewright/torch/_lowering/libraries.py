"""The operators that stay with PyTorch's kernels by design, unless ours are faster."""

import re
from typing import Any

import torch
from torch import fx
from torch._ops import OpOverload

from fusewright import info
from fusewright.torch._tensors import described, tensors_of

_ALWAYS = re.compile(
    r"mm|bmm|addmm|addbmm|baddbmm|mv|addmv|v?dot|_(int|scaled|grouped)_mm|_addmm_activation"
    r"|_?convolution(_backward)?|_.*attention.*|sort|topk"
    r"|_?upsample_.*|(reflection|replication)_pad.*|(_adaptive_)?avg_pool[23]d.*"
)
_AVX_512 = 512
# Ours apply their updates in order, which is slow on a GPU.
_ON_GPUS = re.compile(r"scatter(_add)?|(_unsafe_)?index_put|embedding_dense_backward")


def is_faster_fused(node: fx.Node) -> bool:
    """For a library call. A GPU's would come to cuBLAS anyway, and PyTorch's attention is quicker
    there. With AVX-512, a CPU may have instructions for half precision that we do not use."""
    results = tensors_of(node)
    if re.search("_pad|_pool", str(node.target)):
        return True
    if "upsample_" in str(node.target):  # Its tables are the CPU's.
        return results[0].is_cpu
    if not results[0].is_cpu or results[0].dtype not in (torch.float16, torch.bfloat16):
        return results[0].is_cpu
    return "attention" not in str(node.target) and info().vector_bits < _AVX_512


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
