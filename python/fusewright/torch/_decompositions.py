"""The operators that PyTorch rewrites in terms of simpler ones before we see a graph."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import _core_aten_decompositions_post_autograd, get_decompositions
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing
from torch.utils._pytree import tree_leaves, tree_map_only

from fusewright.torch._lowering import find_lowering, is_library_call
from fusewright.torch._products import REWRITES
from fusewright.torch._tensors import example, memory_order, why_foreign

# Beyond PyTorch's core set. Decomposed, the norms let AOTAutograd choose what to save of them.
_ADDED = """
    _batch_norm_no_update _batch_norm_with_update_functional _log_softmax
    _native_batch_norm_legit _native_batch_norm_legit_functional _softmax
    _native_batch_norm_legit_no_training batch_norm_backward dist elu hardtanh leaky_relu
    native_batch_norm native_layer_norm narrow_copy permute_copy unbind_copy
    view_copy linalg_vector_norm softshrink_backward
"""
# Their pieces would be slower than PyTorch's kernels, or would fall back themselves.
_KEPT_WHOLE = """
    _chunk_cat _euclidean_dist _trilinear affine_grid_generator col2im im2col isin max_unpool2d
    max_unpool3d multilabel_margin_loss_forward mvlgamma resize_as  special_log_ndtr
"""
_HALVES = (torch.float16, torch.bfloat16)
_NO_REDUCTION, _MEAN = 0, 1
# In half precision their pieces would each round, and could overflow. The others widen themselves.
_WIDENED = """
    _batch_norm_with_update_functional _native_batch_norm_legit_functional _weight_norm_interface
    binary_cross_entropy_with_logits dist index_add native_dropout_backward native_group_norm
    native_layer_norm_backward nll_loss2d_backward nll_loss_backward renorm softshrink
"""


# Optimisers use these. One call for each tensor lets a whole step fuse.
_FOR_EACH = """
    abs add addcdiv addcmul clamp_max clamp_min copy div exp lerp log maximum minimum mul neg pow
    reciprocal rsqrt sign sqrt sub
"""


def _for_each(name: str) -> Callable[..., Any]:
    operator = getattr(torch.ops.aten, name)

    def decompose(*args: Any, **kwargs: Any) -> Any:
        count = len(next(given for given in args if isinstance(given, list | tuple)))
        rows = zip(*(x if isinstance(x, list | tuple) else [x] * count for x in args), strict=True)
        if name.startswith("addc"):
            return [operator(a, b, c, value=value[0] if value else 1) for a, b, c, *value in rows]
        return [operator(*row, **kwargs) for row in rows]

    return decompose


def _widened(x: torch.Tensor) -> torch.Tensor:
    return x.float() if x.dtype in _HALVES else x


def _nll_loss(decomposition: Callable[..., Any]) -> Callable[..., Any]:
    """Widens only the picked elements. Widening all would store every log-probability."""

    def decompose(x: torch.Tensor, target: torch.Tensor, *settings: Any) -> Any:
        weight, reduction, ignored = settings
        if x.dtype not in _HALVES or reduction == _NO_REDUCTION:
            return decomposition(x, target, *settings)
        losses, _ = decomposition(x, target, None, _NO_REDUCTION, ignored)
        counts = target != ignored
        weights = counts
        if weight is not None:
            classes = target.where(counts, 0).long().flatten()
            weights = weight[classes].view_as(counts).float().where(counts, 0)
        total, total_weight = (losses.float() * weights).sum(), weights.sum()
        loss = total / total_weight if reduction == _MEAN else total
        return loss.to(x.dtype), total_weight.to(x.dtype)

    return decompose


def _group_norm(x: torch.Tensor, weight: Any, bias: Any, *settings: Any) -> Any:
    """PyTorch's folds the weights into each group's statistics, which takes a second kernel."""
    batch, channels, plane, groups, epsilon = settings
    grouped = _widened(x).reshape(batch, groups, channels // groups, plane)
    variance, mean = torch.var_mean(grouped, (2, 3), correction=0, keepdim=True)
    scale = torch.rsqrt(variance + epsilon)
    y = (grouped - mean) * scale
    for given, combine in (weight, torch.mul), (bias, torch.add):
        y = y if given is None else combine(y, given.reshape(groups, channels // groups, 1))
    return y.reshape(x.shape), mean.reshape(batch, groups), scale.reshape(batch, groups)


def _fitted(result: Any, expected: Any, is_widened: bool) -> Any:
    """With the strides that the operator gives it, and its dtype again."""
    if not isinstance(result, torch.Tensor) or not isinstance(expected, torch.Tensor):
        return result
    if is_widened:
        result = result.to(expected.dtype)
    order = memory_order(expected)
    is_alike = list(map(example, result.shape)) == list(map(example, expected.shape))
    if order is None or not is_alike or memory_order(result) == order:
        return result
    inverse = sorted(range(len(order)), key=order.__getitem__)
    return result.permute(order).clone(memory_format=torch.contiguous_format).permute(inverse)


def _guarded(operator: Any, decomposition: Callable[..., Any]) -> Callable[..., Any]:
    """Leaves the operator alone on tensors that we cannot read, and keeps its results' strides."""
    widens = operator._opname in _WIDENED.split()

    def decompose(*args: Any, **kwargs: Any) -> Any:
        given = tree_leaves((args, kwargs))
        if any(isinstance(x, torch.Tensor) and why_foreign(x) for x in given):
            return NotImplemented
        # The pieces of linspace would round its ends to integers at another step.
        if (
            operator._opname.endswith("space")
            and not (kwargs.get("dtype") or torch.float).is_floating_point
        ):
            return NotImplemented
        wide = tree_map_only(torch.Tensor, _widened, (args, kwargs)) if widens else (args, kwargs)
        result = decomposition(*wide[0], **wide[1])
        if result is NotImplemented or operator.is_view:
            return result
        with disable_proxy_modes_tracing():
            expected = operator(*args, **kwargs)
        if isinstance(result, tuple | list):
            fitted = [_fitted(x, like, widens) for x, like in zip(result, expected, strict=False)]
            return fitted if isinstance(result, list) else tuple(fitted)
        return _fitted(result, expected, widens)

    return decompose


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    table: dict[Any, Callable[..., Any]] = {
        **_core_aten_decompositions_post_autograd(),
        **get_decompositions([getattr(torch.ops.aten, name) for name in _ADDED.split()]),
    }
    for loss in torch.ops.aten.nll_loss_forward, torch.ops.aten.nll_loss2d_forward:
        table[loss.default] = _nll_loss(table[loss.default])
    table[torch.ops.aten.native_group_norm.default] = _group_norm
    for name in _FOR_EACH.split():
        packet = getattr(torch.ops.aten, f"_foreach_{name}")
        for overload in packet.overloads():
            # The last of addcmul's forms packs its scalars into one tensor.
            if "out" not in overload and not (name.startswith("addc") and overload == "Tensor"):
                table[getattr(packet, overload)] = _for_each(name)
    table = {
        operator: decomposition
        for operator, decomposition in table.items()
        if not (find_lowering(operator) or is_library_call(operator))
        and operator._opname not in _KEPT_WHOLE.split()
    }
    return {operator: _guarded(operator, rule) for operator, rule in (table | REWRITES).items()}
