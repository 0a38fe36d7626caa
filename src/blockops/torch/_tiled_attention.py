"""PyTorch's tiled attention, which has no dropout: where ours is faster, and its twins for the compiler.

The kernels, and the rule for shapes, are in native/aten_attention.h.
"""

from collections.abc import Callable, Mapping
from typing import Any, cast

import torch

from .. import _kernels
from . import _glue, _native
from ._operators import declare, library
from ._private import TILED_ATTENTION, schema_of

# Without wide vectors, our matrix products are not known to beat those of PyTorch's libraries.
HAS_WIDE_VECTORS = _kernels.isa() != "portable"


def choose_dtypes(has_wide_vectors: bool, capabilities: Mapping[str, Any]) -> None:
    """Tells the kernels in which types ours is faster, on a CPU with these capabilities of `torch.cpu`."""
    # Ours works in float32, and loses where PyTorch multiplies 16-bit types as they are. Its library uses
    # AVX-512's bfloat16 products only on Intel's CPUs, which lack AMD's SSE4a.
    has_products = capabilities.get("avx512_bf16") and not capabilities.get("sse4a")
    # In the order of the C library's types: float16, bfloat16, float32 and float64.
    loses = capabilities.get("amx_fp16"), capabilities.get("amx_bf16") or has_products, False, False
    _glue.set_faster_dtypes(sum(1 << i for i, does in enumerate(loses) if has_wide_vectors and not does))


def _twin(name: str, operator: Any) -> Callable[..., Any]:
    """The same operator, but on our kernel whatever the switch says. The compiler puts it below autograd."""
    twin = declare(
        name + schema_of(operator), lambda *arguments, **keywords: operator(*arguments, **keywords)
    )
    library.impl(twin, torch.library.fallthrough_kernel, "Autograd")
    _native.register(f"blockops::{name}")
    return cast(Callable[..., Any], twin)


choose_dtypes(HAS_WIDE_VECTORS, torch.cpu.get_capabilities())
# The kernel chooses at run time, so a graph with dynamic shapes needs no guard.
DECOMPOSITIONS = {
    operator: _twin(name, operator)
    for name, operator in zip(("tiled_attention", "tiled_attention_backward"), TILED_ATTENTION, strict=True)
}
