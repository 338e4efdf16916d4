"""Writes the Python function that calls a graph's regions and PyTorch's operators in turn."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import fx

from fusewright.torch._partition import Partition
from fusewright.torch._recipe import Recipe
from fusewright.torch._region import Region
from fusewright.torch._survey import Role, Survey, is_write
from fusewright.torch._symbols import Expression, Formula, expression_of
from fusewright.torch._tensors import described


class _Assembler:
    def __init__(self, survey: Survey, targets: Mapping[fx.Node, Callable[..., Any]]) -> None:
        self._targets = targets
        self.graph = fx.Graph()
        self._survey = survey
        self._partition = Partition(survey)
        self._made: dict[fx.Node, fx.Node] = {}
        self._symbols: dict[Expression, fx.Node] = {}
        for node in survey.nodes:
            if survey.roles[node] is Role.INPUT:
                self._copy(node)
        for step in self._partition.steps():
            if isinstance(step, fx.Node):
                self._copy(step)
            else:
                self._add_region(step)

    def _copy(self, node: fx.Node) -> None:
        self._made[node] = self.graph.node_copy(node, self._get)
        self._made[node].meta.clear()
        self._made[node].target = self._targets.get(node, node.target)

    def _get(self, node: fx.Node) -> fx.Node:
        """Views and sizes are made when they are first needed."""
        if node not in self._made:
            reads_tensor = any(
                isinstance(described(x), torch.Tensor) and x.op != "placeholder"
                for x in node.all_input_nodes
            )
            if self._survey.roles[node] is Role.SIZE and reads_tensor:
                # That tensor may never be stored.
                formula = Formula(expression_of(described(node)))
                self._made[node] = self.graph.call_function(
                    formula, tuple(map(self._symbol, formula.symbols))
                )
            else:
                assert self._survey.roles[node] in (Role.SIZE, Role.VIEW), node
                self._copy(node)
        return self._made[node]

    def _symbol(self, symbol: Expression) -> fx.Node:
        if symbol not in self._symbols:
            node, axis = self._survey.sources[symbol]
            source = self._made[node]
            self._symbols[symbol] = (
                source if axis is None else self.graph.call_method("size", (source, axis))
            )
        return self._symbols[symbol]

    def _add_region(self, nodes: list[fx.Node]) -> None:
        inside = set(nodes)
        outputs = [
            x for x in nodes if is_write(x) or not inside.issuperset(self._partition.readers[x])
        ]
        if not outputs:
            return
        recipe = Recipe(self._survey, nodes, outputs)
        arguments = (*map(self._get, recipe.inputs), *map(self._symbol, recipe.symbols))
        results = self.graph.call_function(Region(recipe), arguments)
        for position, output in enumerate(outputs):
            self._made[output] = self.graph.call_function(operator.getitem, (results, position))


def assemble(
    module: fx.GraphModule,
    survey: Survey,
    targets: Mapping[fx.Node, Callable[..., Any]] | None = None,
) -> Callable[..., Any]:
    """Some of the nodes that are left to PyTorch may be given other `targets`."""
    graph = _Assembler(survey, targets or {}).graph
    # Taking the arguments out of their list lets a saved tensor go after its last use.
    graph.set_codegen(fx.graph._BoxedCodeGen())
    return boxed(fx.GraphModule(module, graph).forward)


def boxed(function: Callable[..., Any]) -> Callable[..., Any]:
    """Tells AOTAutograd that it takes its arguments as one list."""

    def run(arguments: list[Any]) -> Any:
        return function(arguments)

    run._boxed_call = True  # type: ignore[attr-defined]
    return run
