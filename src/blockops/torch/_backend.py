"""`torch.compile(backend="blockops")`: our functions in the place of PyTorch's, and Inductor for the rest."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.overrides import TorchFunctionMode, redispatch_function

from . import _stock as stock
from . import functional
from ._attention import why_leave_unfused
from ._private import recomputed_in_backward, run_inductor
from ._tiled_attention import DECOMPOSITIONS
from ._windows import average_windows


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    *rest: Any,
    **keywords: Any,
) -> Tensor:
    """Without dropout this replaces only the unfused form. `DECOMPOSITIONS` sees to the tiled one."""
    tensors, has_groups = (query, key, value, attn_mask), keywords.get("enable_gqa", False)
    is_ours = dropout_p > 0 or not why_leave_unfused(tensors, has_groups, statically_known_true)
    attend: Any = (functional if is_ours else stock).scaled_dot_product_attention
    return attend(query, key, value, attn_mask, dropout_p, *rest, **keywords)


class _Replacing(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        return _REPLACEMENTS.get(function, function)(*arguments, **keywords or {})


def _multi_head_attention(*arguments: Any, **keywords: Any) -> Any:
    """The graph holds this as one call, with the dropout or attention inside it."""
    with _Replacing():
        return redispatch_function(stock.multi_head_attention_forward, (), arguments, keywords)


def _like_torch(function: Callable[..., Tensor], inplace: bool) -> Callable[..., Tensor]:
    def dropout(input: Tensor, p: float, train: bool) -> Tensor:
        return function(input, p, train, inplace)

    return dropout


def _feature_dropout(input: Tensor, p: float, training: bool, inplace: bool) -> Tensor:
    return functional.dropout(input, p, training, inplace, noise_shape=(None, None, *[1] * (input.dim() - 2)))


def _overlaps(rank: int, input: Tensor, *arguments: Any, **keywords: Any) -> bool:
    windows = average_windows(tuple(input.shape), input.stride(), rank, *arguments, **keywords)
    return windows is not None and any(map(operator.gt, windows.kernel, windows.stride))


def _in_training(name: str, rank: int) -> Callable[..., Any]:
    """Inductor fuses a forward pass with its neighbours, and wins. It loses where a gradient is scattered."""

    def pool(input: Tensor, *arguments: Any, **keywords: Any) -> Any:
        trains = input.requires_grad and torch.is_grad_enabled()
        is_faster = trains and ("max" in name or _overlaps(rank, input, *arguments, **keywords))
        return getattr(functional if is_faster else stock, name)(input, *arguments, **keywords)

    return pool


_DROPOUTS = ["dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout"]
_REPLACEMENTS: dict[Any, Callable[..., Any]] = {
    stock.scaled_dot_product_attention: _attention,
    stock.multi_head_attention_forward: _multi_head_attention,
    **{getattr(stock, name): getattr(functional, name) for name in _DROPOUTS},
    **{
        getattr(stock, name): _in_training(name, rank)
        for rank in (1, 2, 3)
        for name in (f"max_pool{rank}d", f"adaptive_max_pool{rank}d", f"avg_pool{rank}d")
    },
    **{
        getattr(torch, name + "_" * inplace): _like_torch(
            getattr(functional, name, _feature_dropout), inplace
        )
        for name in ("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout")
        for inplace in (False, True)
    },
}


def _relu_gradient(grad: Tensor, y: Tensor, threshold: float) -> Tensor:
    """Our operators save no input. Inductor would then save a ReLU before one as bools, and its CPU code for
    those takes longer than everything that we replace."""
    with recomputed_in_backward():
        is_off = y <= threshold
    return torch.where(is_off, 0, grad)


def _is_on_cpu(node: fx.Node) -> bool:
    examples = [source.meta.get("example_value") for source in node.all_input_nodes]
    return all(example.is_cpu for example in examples if isinstance(example, Tensor))


def compile_graph(
    graph: fx.GraphModule,
    inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
) -> Any:
    decompositions = {}
    for module in graph.modules():  # a checkpoint or a branch is a graph of its own
        if isinstance(module, fx.GraphModule):
            for node in module.graph.nodes:
                if node.op == "call_function" and node.target in _REPLACEMENTS and _is_on_cpu(node):
                    node.target = _REPLACEMENTS[node.target]
                    decompositions = {
                        **DECOMPOSITIONS,
                        torch.ops.aten.threshold_backward.default: _relu_gradient,
                    }
            module.recompile()
    return run_inductor(graph, inputs, mode, options, decompositions)
