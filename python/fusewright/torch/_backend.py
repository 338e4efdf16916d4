"""Hands Dynamo's graph to AOTAutograd, and compiles the graphs that come back."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch import config

from fusewright._core import Error
from fusewright.torch._aliasing import for_any_aliasing
from fusewright.torch._assembly import assemble
from fusewright.torch._branches import compile_branches
from fusewright.torch._decompositions import decompositions
from fusewright.torch._flex import write_out_flex_attention
from fusewright.torch._pieces import round_once
from fusewright.torch._report import recorded
from fusewright.torch._saving import split_joint_graph
from fusewright.torch._survey import Survey
from fusewright.torch._windows import keep_gaps

if TYPE_CHECKING:
    from fusewright.torch._cuda_graphs import Stage

_OPTIONS = ("strict",)
# Those of Inductor's modes that use CUDA graphs.
_REPLAYING_MODES = ("reduce-overhead", "max-autotune")


def _compile(module: fx.GraphModule, strict: bool) -> Callable[..., Any]:
    survey = Survey(module)
    recorded.library_calls += survey.library_calls
    recorded.fallbacks += survey.fallbacks
    if strict and survey.fallbacks:
        raise Error(
            "\n  ".join(["strict is set, but these fall back:", *map(str, survey.fallbacks)])
        )
    return assemble(module, survey, compile_branches(module, lambda x: _compile(x, strict)))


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


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """`options={"strict": True}` makes a fallback an error.

    `mode="reduce-overhead"` replays a GPU's work as CUDA graphs, and so does "max-autotune".
    """
    options = options or {}
    if unknown := options.keys() - _OPTIONS:
        raise Error(f"unknown option {min(unknown)!r}; the options are: {', '.join(_OPTIONS)}")
    graphs = None
    if mode in _REPLAYING_MODES:
        # It imports all of Inductor, which takes a second or more.
        from fusewright.torch._cuda_graphs import CudaGraphs

        graphs = CudaGraphs()

    def compiler_for(stage: "Stage") -> Callable[..., Any]:
        def compile_graph(graph: fx.GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
            run = _compile(graph, strict=bool(options.get("strict")))
            return graphs.wrap(run, graph, stage) if graphs else run

        return compile_graph

    table = decompositions() | _repair(module)

    def compile_module() -> Callable[..., Any]:
        with _backward_outside_autocast():
            return aot_autograd(
                fw_compiler=compiler_for("forward"),
                bw_compiler=compiler_for("backward"),
                inference_compiler=compiler_for("inference"),
                partition_fn=split_joint_graph,
                decompositions=table,
                keep_inference_input_mutations=True,
            )(module, example_inputs)

    return for_any_aliasing(compile_module, module, example_inputs)
