"""Hands Dynamo's graph to AOTAutograd, and compiles the graphs that come back."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch import config

from fusewright._core import Error
from fusewright.torch._aliasing import for_any_aliasing
from fusewright.torch._assembly import assemble
from fusewright.torch._branches import compile_branches, is_branch
from fusewright.torch._caching import (
    Compilation,
    Run,
    Stage,
    StoredGraph,
    may_be_stored,
    using_cache,
)
from fusewright.torch._decompositions import decompositions
from fusewright.torch._dispatching import quicker_expansions
from fusewright.torch._flex import write_out_flex_attention
from fusewright.torch._options import Options
from fusewright.torch._pieces import round_once
from fusewright.torch._report import recorded
from fusewright.torch._saving import split_joint_graph
from fusewright.torch._survey import Role, Survey
from fusewright.torch._windows import keep_gaps

# Those of Inductor's modes that use CUDA graphs.
_REPLAYING_MODES = ("reduce-overhead", "max-autotune")


def _surveyed(module: fx.GraphModule, options: Options) -> Survey:
    survey = Survey(module, options)
    recorded.library_calls += survey.library_calls
    recorded.fallbacks += survey.fallbacks
    if options.strict and survey.fallbacks:
        raise Error(
            "\n  ".join(["strict is set, but these fall back:", *map(str, survey.fallbacks)])
        )
    return survey


def _assembled(module: fx.GraphModule, survey: Survey, options: Options) -> Run:
    branches = compile_branches(module, lambda x: _assembled(x, _surveyed(x, options), options))
    return assemble(module, survey, branches)


def _repair(module: fx.GraphModule) -> dict[Any, Callable[..., Any]]:
    """Rewrites what PyTorch's tracing would get wrong. Returns the decompositions that it needs."""
    graphs = [x for x in module.modules() if isinstance(x, fx.GraphModule)]
    calls = [node for x in graphs for node in x.graph.nodes if node.op.startswith("call")]
    round_once(calls)
    write_out_flex_attention(calls)
    needed = keep_gaps(calls)
    for graph in graphs:
        graph.recompile()
    return needed


def _backward_outside_autocast() -> Any:
    """That is where PyTorch says to call it. By default AOTAutograd would trace it inside, and so
    in half precision even where the forward has left autocast."""
    setting = config.backward_pass_autocast
    return config.patch(backward_pass_autocast="off" if setting == "same_as_forward" else setting)


class _Compiler:
    """For one graph of Dynamo's."""

    def __init__(
        self, module: fx.GraphModule, examples: Sequence[Any], options: Options, replays: bool
    ):
        self._module, self._examples, self._options = module, examples, options
        self._graphs = None
        if replays:
            # It imports all of Inductor, which takes a second or more.
            from fusewright.torch._cuda_graphs import CudaGraphs

            self._graphs = CudaGraphs()
        table = decompositions() | _repair(module)
        self._decompositions = {x: rule for x, rule in table.items() if not options.leaves(x)}
        self.has_work = replays

    def _compile_graph(self, stage: Stage, graph: fx.GraphModule, _inputs: Any = None) -> Run:
        survey = _surveyed(graph, self._options)
        self.has_work |= any(role is Role.FUSED or is_branch(x) for x, role in survey.roles.items())
        run = _assembled(graph, survey, self._options)
        return self._graphs.wrap(run, graph, stage) if self._graphs else run

    def compile_module(self, is_written: list[bool] | None) -> Run:
        """With `is_written`, it may come from the cache, which then fills that in."""
        compile_graph: Callable[..., Run] = self._compile_graph
        with contextlib.ExitStack() as settings:
            settings.enter_context(_backward_outside_autocast())
            settings.enter_context(quicker_expansions())
            if is_written is not None and not self._graphs and may_be_stored(self._module):
                compilation = Compilation(self._compile_graph, is_written)
                settings.enter_context(using_cache(compilation, self._options))
                compile_graph = functools.partial(StoredGraph, compilation)
            return aot_autograd(
                fw_compiler=functools.partial(compile_graph, "forward"),
                bw_compiler=functools.partial(compile_graph, "backward"),
                inference_compiler=functools.partial(compile_graph, "inference"),
                partition_fn=functools.partial(split_joint_graph, self._options),
                decompositions=self._decompositions,
                keep_inference_input_mutations=True,
            )(self._module, self._examples)


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """`options={"strict": True}` makes a fallback an error, and
    `options={"leave_to_pytorch": ["embedding"]}` has PyTorch run those operators.

    `mode="reduce-overhead"` replays a GPU's work as CUDA graphs, and so does "max-autotune".
    """
    compiler = _Compiler(
        module, example_inputs, Options.of(options or {}), mode in _REPLAYING_MODES
    )
    run = for_any_aliasing(compiler.compile_module, module, example_inputs)
    # With nothing to fuse, AOTAutograd's wrappers would only add to the time of eager mode.
    return run if compiler.has_work else module.forward
