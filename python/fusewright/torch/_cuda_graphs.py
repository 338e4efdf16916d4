"""Replays a compiled graph through PyTorch's own trees of CUDA graphs, as Inductor does."""

from typing import Any

import torch
from torch import fx
from torch._dynamo.backends import cudagraphs
from torch._inductor import compile_fx, cudagraph_trees, cudagraph_utils
from torch._inductor.utils import count_tangents

from fusewright.torch._assembly import boxed
from fusewright.torch._branches import is_branch
from fusewright.torch._caching import Run, Stage
from fusewright.torch._tensors import described


def _why_not(module: fx.GraphModule) -> str | None:
    inputs = module.graph.find_nodes(op="placeholder")
    # PyTorch records a graph for each set of integers, and would repeat any other number.
    if any(isinstance(described(node), torch.SymFloat | torch.SymBool) for node in inputs):
        return "an input is a number that is no integer"
    if any(map(is_branch, module.graph.nodes)):
        return "the host must read the condition of torch.cond"
    # Whether an input may be written is decided at each call.
    return cudagraphs.check_for_skip(module, num_fixed=len(inputs))


class CudaGraphs:
    """For one graph of Dynamo's: its backward is replayed only if its forward is."""

    def __init__(self) -> None:
        self._forward_gpu: int | None = None

    def wrap(self, run: Run, module: fx.GraphModule, stage: Stage) -> Run:
        gpus = [x.index for x in cudagraphs.get_device_node_mapping(module) if x.type == "cuda"]
        if not gpus or (stage == "backward" and self._forward_gpu is None):
            return run
        if reason := _why_not(module):
            cudagraph_utils.log_cudagraph_skip_and_bump_counter(reason)
            return self._announced(run) if stage == "backward" else run
        self._forward_gpu = gpus[0]
        # These keep their addresses, and are not copied: weights, and what the forward saved.
        if stage == "backward":
            static = list(range(count_tangents(module)))
        else:
            static = compile_fx.get_static_input_idxs(0)
        replay = compile_fx.cudagraphify(
            run,
            static,
            device_index=gpus[0],
            stack_traces=cudagraphs.get_stack_traces(module),
            is_backward=stage == "backward",
            is_inference=stage == "inference",
            placeholders=tuple(cudagraph_utils.get_placeholder_info(module.graph)),
            mutated_input_idxs=tuple(cudagraphs.find_input_mutations(module.graph)),
        )
        return boxed(replay)

    def _announced(self, backward: Run) -> Run:
        """The trees keep a forward's results until they hear that its backward has started."""

        def run(arguments: list[Any]) -> Any:
            assert self._forward_gpu is not None
            if manager := cudagraph_trees.get_manager(self._forward_gpu, False):
                manager.set_to_running_backward()
            return backward(arguments)

        return boxed(run)
