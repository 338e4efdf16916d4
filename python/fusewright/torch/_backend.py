"""Hands Dynamo's graph to AOTAutograd, and compiles the graphs that come back."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition

from fusewright._core import Error
from fusewright.torch._assembly import assemble
from fusewright.torch._decompositions import decompositions
from fusewright.torch._report import recorded
from fusewright.torch._survey import Survey

_OPTIONS = ("strict",)


def _compile(module: fx.GraphModule, inputs: Sequence[Any], strict: bool) -> Callable[..., Any]:
    survey = Survey(module)
    recorded.library_calls += survey.library_calls
    recorded.fallbacks += survey.fallbacks
    if strict and survey.fallbacks:
        raise Error(
            "\n  ".join(["strict is set, but these fall back:", *map(str, survey.fallbacks)])
        )
    return assemble(module, survey)


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """`options={"strict": True}` makes a fallback an error. Inductor's modes change nothing."""
    options = options or {}
    if unknown := options.keys() - _OPTIONS:
        raise Error(f"unknown option {min(unknown)!r}; the options are: {', '.join(_OPTIONS)}")
    return aot_autograd(
        fw_compiler=functools.partial(_compile, strict=bool(options.get("strict"))),
        partition_fn=min_cut_rematerialization_partition,
        decompositions=decompositions(),
        keep_inference_input_mutations=True,
    )(module, example_inputs)
