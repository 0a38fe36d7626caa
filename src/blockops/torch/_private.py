"""Every name of PyTorch's that we use and that it does not promise to keep, with the reason."""

import math
import pkgutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch.fx.traceback import get_current_meta
from torch.utils.checkpoint import CheckpointPolicy

from ._support import UnsupportedPyTorchError

Function = TypeVar("Function", bound=Callable[..., Any])


def _find(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        raise UnsupportedPyTorchError(name.replace(":", ".")) from None


# Except on Windows, the stable C interface is found through the module that loaded it.
EXTENSION_FILE = _find("torch:_C.__file__")
# An operator's own autograd kernel must call the operator without coming back to itself. The public
# `register_autograd` does that, but has no forward mode.
below_autograd = _find("torch:_C._AutoDispatchBelowAutograd")
# torch.func cannot enter an operator whose derivative is written in Python.
is_transformed = _find("torch:_C._are_functorch_transforms_active")
# With no dispatch mode to see it, an eager call may go straight to its kernel.
count_dispatch_modes = _find("torch:_C._len_torch_dispatch_stack")
# The tensors of vmap have none. They hide whether the tensor inside needs a gradient.
has_storage = _find("torch:_C._has_storage")
# The tensors that torch.export traces with. The public test for tracing is true in every thread at once.
TRACED_TYPES = (
    _find("torch:_subclasses.FakeTensor"),
    _find("torch._subclasses.functional_tensor:FunctionalTensor"),
)
# Autograd refuses to overwrite some views, but only after a Function has written to them.
is_view = _find("torch:Tensor._is_view")
# These tell a recomputation from a forward pass, and which forward pass it repeats. See native/draws.h.
running_node = _find("torch:_C._current_autograd_node")
next_node_number = _find("torch:autograd._get_sequence_nr")
_find("torch:autograd.graph.Node._sequence_nr")
COMPILED_AUTOGRAD_FLAG = "torch._dynamo.compiled_autograd", "in_compiled_autograd_region"
# Our kernels read an operator's arguments by position, and would crash on others.
_find("torch:ops.aten.dropout.default._schema")
# PyTorch's attention without dropout is this operator and its backward.
TILED_ATTENTION = (
    _find("torch:ops.aten._scaled_dot_product_flash_attention_for_cpu.default"),
    _find("torch:ops.aten._scaled_dot_product_flash_attention_for_cpu_backward.default"),
)
# A checkpoint that is not reentrant works through these hooks, in forward and in its recomputation.
_saved_tensor_hooks = _find("torch:_C._autograd._top_saved_tensors_default_hooks")
# A second profiler would end the first.
is_profiling = _find("torch:autograd._profiler_enabled")
# `torch.compiler.disable` takes over a second to import.
_eval_frame = _find("torch:_C._dynamo.eval_frame")
_skip = _find("torch:_C._dynamo.eval_frame._FrameAction.SKIP")


def untraced(kernel: Function) -> Function:
    """Keeps torch.compile out of a kernel."""
    _eval_frame.set_code_exec_strategy(kernel.__code__, _eval_frame._FrameExecStrategy(_skip, _skip))
    return kernel


def has_saved_tensor_hooks() -> bool:
    return _saved_tensor_hooks(True) is not None


def schema_of(operator: Any) -> str:
    """Its arguments and results, without its name."""
    return "".join(str(operator._schema).partition("(")[1:])


def argument_types(name: str) -> list[str]:
    """Empty if PyTorch has no such operator."""
    packet, _, overload = name.partition(".")
    operator = getattr(getattr(torch.ops.aten, packet, None), overload or "default", None)
    return [] if operator is None else [str(argument.type) for argument in operator._schema.arguments]


# The compiler has no public way to say what backward saves. It reads these entries of a node's `meta`.


def save_for_backward(node: torch.fx.Node) -> None:
    node.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    # At a budget of exactly 0 the compiler ignores that mark. The least budget above saves nothing else.
    if _find("torch._functorch.config:activation_memory_budget") == 0:
        node.meta["memory_budget"] = sys.float_info.min


@contextmanager
def recomputed_in_backward() -> Iterator[None]:
    """Marks what is traced meanwhile."""
    meta = get_current_meta()
    before = dict(meta)
    meta.update({"recompute": CheckpointPolicy.PREFER_RECOMPUTE, "ac_graph_id": math.inf})
    try:
        yield
    finally:
        meta.clear()
        meta.update(before)


def run_inductor(
    graph: Any, inputs: Any, mode: str | None, options: Any, decompositions: dict[Any, Any]
) -> Any:
    """Inductor has no public entry for a back end. It takes seconds to import, so that waits until now."""
    settings = _find("torch._inductor:list_mode_options")(mode or "default") | (options or {})
    table = _find("torch._inductor.decomposition:select_decomp_table")() | decompositions
    compile_fx = _find("torch._inductor.compile_fx:compile_fx")
    return compile_fx(graph, inputs, config_patches=settings, decompositions=table)
