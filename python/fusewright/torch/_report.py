"""What the backend has done in this process."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import fx

from fusewright._core import Kernel

_TORCH_FOLDER = str(Path(torch.__file__).parent) + "/"


@dataclass(frozen=True)
class Fallback:
    """An operator that PyTorch runs because fusewright cannot."""

    operator: str
    reason: str
    location: str

    def __str__(self) -> str:
        return f"{self.location}: {self.operator}: {self.reason}"


@dataclass
class Report:
    """Each list has an entry for each place in each graph, however often that runs."""

    kernels: list[Kernel] = field(default_factory=list)
    library_calls: list[str] = field(default_factory=list)
    fallbacks: list[Fallback] = field(default_factory=list)

    def __str__(self) -> str:
        lines = []
        for title, entries in [
            ("kernels", [kernel.name for kernel in self.kernels]),
            ("library calls", self.library_calls),
            ("fallbacks", list(map(str, self.fallbacks))),
        ]:
            lines.append(f"{title}: {len(entries)}")
            lines += [f"{count:>6}  {entry}" for entry, count in Counter(entries).most_common()]
        return "\n".join(lines)


recorded = Report()


def report(*, clear: bool = False) -> Report:
    """All that has been compiled so far. A graph's kernels count once it has run.

    With `clear`, the next report starts from nothing.
    """
    lists = (recorded.kernels, recorded.library_calls, recorded.fallbacks)
    result = Report(lists[0].copy(), lists[1].copy(), lists[2].copy())
    if clear:
        for entries in lists:
            entries.clear()
    return result


def location_of(node: fx.Node) -> str:
    """The innermost line of the user's code that made the node."""
    frames = re.findall(r'File "(.+)", line (\d+)', node.meta.get("stack_trace") or "")
    own = [frame for frame in frames if not frame[0].startswith(_TORCH_FOLDER)] or frames
    return f"{Path(own[-1][0]).name}:{own[-1][1]}" if own else node.name
