"""Runs `torch.cond`. The host reads the condition, and each branch is compiled as a graph."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import torch
from torch import fx


def is_branch(node: fx.Node) -> bool:
    return node.target is torch.ops.higher_order.cond


def compile_branches(
    module: fx.GraphModule, compile_graph: Callable[[fx.GraphModule], Callable[..., Any]]
) -> dict[fx.Node, Callable[..., Any]]:
    """What takes the place of each `cond`, with the same arguments."""

    def compiled(graph: Any) -> Callable[..., Any]:
        return compile_graph(cast(fx.GraphModule, module.get_submodule(graph.target)))

    def chooser(if_true: Callable[..., Any], if_false: Callable[..., Any]) -> Callable[..., Any]:
        def cond(condition: Any, _true: Any, _false: Any, operands: Sequence[Any]) -> Any:
            return (if_true if condition else if_false)(list(operands))

        return cond

    return {
        node: chooser(compiled(node.args[1]), compiled(node.args[2]))
        for node in filter(is_branch, module.graph.nodes)
    }
