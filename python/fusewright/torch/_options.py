"""The options of `torch.compile(model, backend="fusewright", options=...)`."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import torch
from torch._ops import OpOverload

from fusewright._core import Error

# What ATen adds to a name for an operator's variants and its gradient.
_AFFIXES = re.compile(
    r"^_*(native_|safe_)?|_(with_indices|dense|forward|backward(_data)?|legit|functional)(?=_|$)"
    r"|_(no_training|no_update|with_update)"
)


def _family_of(qualified: str) -> str:
    """`aten::_softmax_backward_data.default` belongs to `aten::softmax`."""
    space, name = qualified.partition(".")[0].split("::")
    return f"{space}::{_AFFIXES.sub('', name)}"


@functools.cache
def _is_expanded(name: str) -> bool:
    return torch._C._dispatch_has_kernel_for_dispatch_key(name, "CompositeImplicitAutograd")


def _families_named(names: Any) -> frozenset[str]:
    families = set()
    for given in names if isinstance(names, list | tuple | set | frozenset) else [names]:
        parts = str(given).removeprefix("torch.ops.").replace("::", ".").split(".")
        space, name = parts[:2] if len(parts) > 1 else ("aten", parts[0])
        family = _family_of(f"{space}::{name}")
        members = [x for x in torch._C._dispatch_get_all_op_names() if _family_of(x) == family]
        if not members:
            raise Error(
                f"leave_to_pytorch: {given!r} names no operator of torch.ops; use names such as "
                f'"embedding" or "upsample_bilinear2d", which torch.profiler lists for eager mode'
            )
        if all(map(_is_expanded, members)):
            raise Error(
                f"leave_to_pytorch: PyTorch replaces {given!r} with other operators before a "
                f"backend sees it; name those, which torch.profiler lists for eager mode"
            )
        families.add(family)
    return frozenset(families)


@dataclass(frozen=True)
class Options:
    strict: bool = False
    leave_to_pytorch: frozenset[str] = frozenset()

    @staticmethod
    def of(given: Mapping[str, Any]) -> "Options":
        names = [field.name for field in fields(Options)]
        if unknown := given.keys() - names:
            raise Error(f"unknown option {min(unknown)!r}; the options are: {', '.join(names)}")
        return Options(bool(given.get("strict")), _families_named(given.get(names[1], ())))

    def leaves(self, operator: Any) -> bool:
        is_named = self.leave_to_pytorch and isinstance(operator, OpOverload)
        return bool(is_named) and _family_of(operator.name()) in self.leave_to_pytorch
