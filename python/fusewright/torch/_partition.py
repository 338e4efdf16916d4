"""Orders a graph as regions of fused nodes, between the nodes that PyTorch runs."""

import itertools
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator

from torch import fx

from fusewright.torch._lowering import operands_of
from fusewright.torch._survey import Role, Survey, is_write
from fusewright.torch._tensors import example_count, tensors_of


def _count(node: fx.Node) -> int:
    return sum(map(example_count, tensors_of(node)))


class Partition:
    """PyTorch's nodes keep their order. A fused node waits, once its operands exist, until one of
    them needs it or it can share a region that is being made anyway."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._placed = [node for node in survey.nodes if self._is_placed(node)]
        self.readers: dict[fx.Node, list[fx.Node]] = defaultdict(list)
        self._needs: dict[fx.Node, set[fx.Node]] = {}
        self._followers: dict[fx.Node, list[fx.Node]] = defaultdict(list)
        last_write: list[fx.Node] = []
        for node in self._placed:
            operands = self._operands_of(node)
            for operand in operands:
                self.readers[operand].append(node)
            self._needs[node] = {*operands, *last_write, *self._earlier_readers(node)}
            for earlier in self._needs[node]:
                self._followers[earlier].append(node)
            if is_write(node) and not self._is_fused(node):
                last_write = [node]
        self._missing = {node: len(needs) for node, needs in self._needs.items()}
        self._waiting: set[fx.Node] = set()

    def steps(self) -> Iterator[fx.Node | list[fx.Node]]:
        self._admit(
            [node for node in self._placed if self._is_fused(node) and not self._needs[node]]
        )
        for node in itertools.filterfalse(self._is_fused, self._placed):
            if node.op == "output" or is_write(node):
                yield from self._regions_of(set(self._waiting))
            elif needed := self._needs[node] & self._waiting:
                yield from self._regions_of(self._grown(needed))
            yield node
            self._admit(self._freed_by(node))

    def _is_fused(self, node: fx.Node) -> bool:
        return self._survey.roles[node] is Role.FUSED

    def _is_placed(self, node: fx.Node) -> bool:
        return self._survey.roles[node] in (Role.FUSED, Role.EXTERNAL)

    def _operands_of(self, node: fx.Node) -> set[fx.Node]:
        survey = self._survey
        if not self._is_fused(node):
            return set(filter(self._is_placed, map(survey.base_of, node.all_input_nodes)))
        bases = filter(self._is_placed, map(survey.base_of, operands_of(node)))
        return {base for base in bases if not survey.is_constant(base, tensors_of(node)[0].device)}

    def _earlier_readers(self, node: fx.Node) -> list[fx.Node]:
        if not (is_write(node) and self._is_fused(node)):
            return []
        positions = self._survey.positions
        readers = self._survey.readers_of(node.all_input_nodes[0])
        return [reader for reader in readers if positions[reader] < positions[node]]

    def _freed_by(self, node: fx.Node) -> list[fx.Node]:
        for follower in self._followers[node]:
            self._missing[follower] -= 1
        return [x for x in self._followers[node] if self._missing[x] == 0 and self._is_fused(x)]

    def _admit(self, nodes: list[fx.Node]) -> None:
        while nodes:
            node = nodes.pop()
            self._waiting.add(node)
            nodes += self._freed_by(node)

    def _is_exported(self, node: fx.Node) -> bool:
        return is_write(node) or not all(map(self._is_fused, self.readers[node]))

    def _grown(self, needed: Iterable[fx.Node]) -> set[fx.Node]:
        # Finishing the graph's outputs early lets their operands go.
        final = [
            x
            for x in self._waiting
            if is_write(x) or any(r.op == "output" for r in self.readers[x])
        ]
        chosen: set[fx.Node] = set()
        pending = [*needed, *final]
        while pending:
            node = pending.pop()
            if node in chosen or node not in self._waiting:
                continue
            chosen.add(node)
            pending += self._needs[node]
            is_stored = self._is_exported(node) or not self._waiting.issuperset(self.readers[node])
            pending += [
                reader
                for reader in self.readers[node]
                if not is_stored
                or reader.target is operator.getitem
                or self._is_exported(reader)
                or _count(reader) < _count(node)
            ]
        return chosen

    def _regions_of(self, nodes: set[fx.Node]) -> Iterator[list[fx.Node]]:
        self._waiting -= nodes
        # A node's turn counts the changes of device on the way to it.
        turns: dict[fx.Node, tuple[int, str]] = {}
        for node in sorted(nodes, key=self._survey.positions.__getitem__):
            device = str(tensors_of(node)[0].device)
            earlier = [turns[x] for x in self._needs[node] & nodes]
            turns[node] = max((turn + (on != device) for turn, on in earlier), default=0), device
        for _, region in itertools.groupby(sorted(turns, key=turns.__getitem__), turns.__getitem__):
            yield list(region)
