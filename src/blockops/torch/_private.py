"""Every name of PyTorch's that we use and that it does not promise to keep, with the reason."""

import math
import pkgutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch.utils.checkpoint import CheckpointPolicy

Function = TypeVar("Function", bound=Callable[..., Any])

MISSING: list[str] = []


def _find(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        MISSING.append(name.replace(":", "."))
        return None


# An operator's own autograd kernel must call the operator without coming back to itself.
below_autograd = _find("torch:_C._AutoDispatchBelowAutograd")
# torch.func cannot enter an operator whose derivative is written in Python.
is_transformed = _find("torch:_C._are_functorch_transforms_active")
# The tensors that torch.export traces with. The public test for tracing is true in every thread at once.
TRACED_TYPES = (
    _find("torch:_subclasses.FakeTensor"),
    _find("torch._subclasses.functional_tensor:FunctionalTensor"),
)
# Autograd refuses to overwrite some views, but only after a Function has written to them.
is_view = _find("torch:Tensor._is_view")
# It holds the function that a non-reentrant checkpoint runs again, and sets this attribute after forward.
CheckpointFrame = _find("torch.utils.checkpoint:_CheckpointFrame")
FORWARD_HAS_ENDED = "forward_completed"
# The stable C interface cannot give an operator a derivative. This one has attention's, and no CPU kernel.
FUSED_ATTENTION = _find("torch:ops.aten._scaled_dot_product_efficient_attention")
# Attention saves its result, which a caller may overwrite, as with PyTorch's. This copies it only then.
lazy_clone = _find("torch:_lazy_clone")
# Under `vmap(randomness="same")` PyTorch draws dropout's mask by another operator. This tells the randomness.
current_transform = _find("torch._functorch.pyfunctorch:retrieve_current_functorch_interpreter")
# The public way to give an operator a formula for its flops refuses to replace one.
flop_formulas = _find("torch.utils.flop_counter:flop_registry")
# The stable C interface turns every exception into a status, and can throw only a RuntimeError. This C++
# function throws the pending Python exception when it is given (-1,). Checkpointing relies on its type.
if sys.platform == "win32":
    THROWER = "?THPUtils_unpackLongs@@YA?AV?$vector@_JV?$allocator@_J@std@@@std@@PEAU_object@@@Z"
else:
    THROWER = "_Z20THPUtils_unpackLongsP7_object"

# `torch.compiler.disable` takes over a second to import.
_eval_frame = _find("torch:_C._dynamo.eval_frame")
_skip = _find("torch:_C._dynamo.eval_frame._FrameAction.SKIP")


def untraced(kernel: Function) -> Function:
    """Keeps torch.compile out of a kernel."""
    if not MISSING:
        _eval_frame.set_code_exec_strategy(kernel.__code__, _eval_frame._FrameExecStrategy(_skip, _skip))
    return kernel


_find("torch:ops.aten.dropout.default.py_kernels")
_find("torch:ops.aten.dropout.default._dispatch_cache")


def set_tracing_kernel(operator: Any, key: str, kernel: Callable[..., Any] | None) -> None:
    """Tracing has a dispatch table of its own, where a kernel of ours would displace a decomposition."""
    dispatch_key = getattr(torch.DispatchKey, key)
    if kernel is None:
        operator.py_kernels.pop(dispatch_key, None)
    else:
        operator.py_kernels[dispatch_key] = kernel
    operator._dispatch_cache.clear()


_find("torch:ops.aten.dropout.default._schema")


def schema_of(name: str) -> Any:
    """Our kernels must agree with an operator's arguments. None if there is no such operator."""
    operator = getattr(torch.ops.aten, name, None)
    return None if operator is None else operator.default._schema


_current_meta = _find("torch.fx.traceback:get_current_meta")


@contextmanager
def as_if_checkpointed() -> Iterator[None]:
    """Marks what is traced meanwhile. A back end comes too late to call `checkpoint` itself."""
    meta = _current_meta()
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
    from torch._inductor import compile_fx, decomposition, list_mode_options

    settings = list_mode_options(mode or "default") | (options or {})
    table = decomposition.select_decomp_table() | decompositions
    return compile_fx.compile_fx(graph, inputs, config_patches=settings, decompositions=table)
