"""Keeps the graphs that AOTAutograd derives in PyTorch's own disk cache, as Inductor does."""

import contextlib
import contextvars
import functools
import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from unittest import mock

import torch
import torch.nn.attention
from torch import fx
from torch._functorch import config
from torch._functorch._aot_autograd import graph_compile
from torch._functorch._aot_autograd.autograd_cache import BypassAOTAutogradCache
from torch._guards import detect_fake_mode
from torch._inductor import codecache
from torch._inductor.output_code import OutputCode
from torch.fx._graph_pickler import GraphPickler
from torch.fx._graph_pickler import Options as PicklerOptions

from fusewright import info
from fusewright.torch._options import Options
from fusewright.torch._tensors import Symbolic

Run = Callable[..., Any]
Stage = Literal["inference", "forward", "backward"]


@dataclass(frozen=True)
class Compilation:
    compile_graph: Callable[[Stage, fx.GraphModule], Run]
    # For each input. Tracing fills it in, and so must the cache in its place.
    is_written: list[bool]


_loading: contextvars.ContextVar[Compilation] = contextvars.ContextVar("loading")


class StoredGraph(OutputCode):
    """A graph that can be saved. A backward graph is still compiled only when it first runs."""

    def __init__(self, compilation: Compilation, stage: Stage, graph: fx.GraphModule, _: Any):
        super().__init__()
        self._boxed_call = True
        self._stage, self._graph, self._is_written = stage, graph, compilation.is_written
        self._prepare(compilation, lambda: graph)

    def _prepare(self, compilation: Compilation, graph: Callable[[], Any]) -> None:
        self._compiled = functools.cache(lambda: compilation.compile_graph(self._stage, graph()))
        if self._stage != "backward":
            self._compiled()

    def __call__(self, inputs: Sequence[Any]) -> Any:
        return self._compiled()(inputs)

    def prepare_for_serialization(self) -> None:
        """PyTorch calls this on a copy."""
        options = PicklerOptions(node_metadata_key_filter=("val", "stack_trace").__contains__)
        graph = self._graph
        del self._graph, self._compiled
        try:
            self._pickled = GraphPickler.dumps(graph, options)
        except Exception as error:  # The next process then traces again.
            raise BypassAOTAutogradCache(str(error)) from error

    def post_compile(self, example_inputs: Sequence[Any], *_: Any) -> None:
        compilation, mode = _loading.get(), detect_fake_mode(example_inputs)
        assert mode is not None
        compilation.is_written[:] = self._is_written
        self._prepare(compilation, functools.partial(GraphPickler.loads, self._pickled, mode))


def may_be_stored(module: fx.GraphModule) -> bool:
    """Loading a symbolic size would overwrite what Dynamo knows of all the others."""
    for node in module.graph.nodes:
        for x in torch.utils._pytree.tree_leaves(node.meta.get("example_value")):
            is_tensor = isinstance(x, torch.Tensor)
            if isinstance(x, Symbolic) or (is_tensor and x._has_symbolic_sizes_strides):
                return False
    return os.environ.get("FUSEWRIGHT_CACHE_MIB") != "0"


@functools.cache
def _backend_digest() -> str:
    paths = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, paths))).hexdigest()


def _describe(options: Options, key: Any, module: fx.GraphModule, inputs: Any, *_: Any) -> None:
    """Stands in for Inductor's part of the key, whose imports and hashes of files would take as
    long as the cache saves. AOTAutograd adds its own settings."""
    key.gm, key.example_inputs = module, inputs
    # Reports and errors quote the user's lines.
    key.lines = [node.meta.get("stack_trace") for node in module.graph.nodes]
    key.backend = _backend_digest(), sorted(options.leave_to_pytorch), info().vector_bits
    key.pytorch = str(torch.__version__), torch.version.git_version
    attention = torch.nn.attention._cur_sdpa_kernel_backends(with_priority=True)
    key.settings = [
        torch.compiler.config.cache_key_tag,
        str(torch.get_default_dtype()),
        torch.cuda._initialized and torch.cuda.current_device(),
        torch._C._get_mkldnn_enabled(),
        torch._C._get_cudnn_enabled(),
        list(map(str, attention)),
        # PyTorch 2.11 leaves these out of its own key.
        [(torch.is_autocast_enabled(x), str(torch.get_autocast_dtype(x))) for x in ("cpu", "cuda")],
    ]


@contextlib.contextmanager
def using_cache(compilation: Compilation, options: Options) -> Iterator[None]:
    token = _loading.set(compilation)
    with (
        config.patch(
            force_autograd_cache=True,
            bundled_autograd_cache=True,
            force_non_lazy_backward_lowering=True,
        ),
        mock.patch.object(
            codecache.FxGraphHashDetails, "__init__", lambda *given: _describe(options, *given)
        ),
        # Regions never write over what was saved, so `retain_graph` must stay allowed.
        mock.patch.object(graph_compile, "collect_bw_donated_buffer_idxs", lambda *_: []),
    ):
        try:
            yield
        finally:
            _loading.reset(token)
