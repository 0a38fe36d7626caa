"""The seeds and sample ids of explicit calls, as our operators take them."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._core.arrays import as_column, as_indices
from .._core.keys import STREAM_LENGTH, Seed, key_words
from . import _native
from ._operators import declare, is_watched, library
from ._private import is_transformed, save_for_backward, untraced

_WORD = 2**32
_TOKEN = torch.empty((), device="cpu")

# It draws what `torch.randint` would, and logs that for a checkpoint. See native/draws.h.
_draw_seed = declare(
    "draw_seed(Tensor token, SymInt mask_size, bool is_compiled) -> Tensor",
    lambda token, *_: token.new_empty((), dtype=torch.int64),
    torch.Tag.nondeterministic_seeded,
)
_native.register("blockops::draw_seed")
library.impl(_draw_seed, torch.library.fallthrough_kernel, "Autograd")


@untraced
def _draw_saved_seed(token: Tensor, mask_size: int) -> Tensor:
    """Runs while a compiler traces. Backward must get the 8 bytes from forward, and not draw them again."""
    from torch.fx.experimental.proxy_tensor import get_proxy_mode  # slow to import

    mode = get_proxy_mode()
    seed = _draw_seed(token, mask_size, mode is not None)
    if mode is not None:
        nodes = mode.tracer.graph.find_nodes(op="call_function", target=_draw_seed)
        for node in nodes:
            save_for_backward(node)
        # Each draw waits for the one before. A reentrant checkpoint compiles its block with and without
        # gradients, and both graphs must draw in one order.
        for earlier, later in pairwise(nodes):
            later.update_arg(0, earlier)
    return seed


library.define("saved_seed(Tensor token, SymInt mask_size) -> Tensor", tags=torch.Tag.nondeterministic_seeded)
library.impl("saved_seed", _draw_saved_seed, "CompositeImplicitAutograd")
_saved_seed = torch.ops.blockops.saved_seed.default


def draw_seed(mask_size: int) -> Tensor:
    """One draw whatever the mask's size, so that ranks with uneven shards stay in step."""
    if not is_dynamo_compiling() and not is_watched(_TOKEN):
        return _draw_seed.op(_TOKEN, mask_size, False)
    if is_transformed():  # vmap has rules for the randomness of PyTorch's operators alone
        return torch.randint(2**63 - 1, (), device="cpu")
    # A compiler merges calls with equal arguments, but never calls of `empty`.
    token = torch.empty((), device="cpu")
    if is_dynamo_compiling() or type(token) is not Tensor:
        return _saved_seed(token, mask_size)
    return _draw_seed(token, mask_size, False)


def split_key(seed: Seed | None) -> list[int]:
    """The seed comes in halves, as an operator's integers are signed."""
    if seed is None:
        return []
    run, stream, step = key_words(seed)
    return [run // _WORD, run % _WORD, stream, step]


def own_ids(sample_ids: Any) -> Tensor | None:
    """A copy, as the caller may refill its own before the backward pass."""
    if sample_ids is None:
        return None
    if not isinstance(sample_ids, Tensor) and not is_dynamo_compiling():
        sample_ids = np.array(as_indices("sample_ids", as_column("sample_ids", sample_ids), STREAM_LENGTH))
    ids = torch.as_tensor(sample_ids, device="cpu")
    if not is_dynamo_compiling() and type(ids) is Tensor and 0 in ids.stride():
        as_column("sample_ids", np.broadcast_to(0, ids.shape))  # an expanded tensor may be endless
    if ids.numel() and (ids.is_floating_point() or ids.is_complex() or ids.dtype == torch.bool):
        raise TypeError(f"sample_ids must hold integers, got {ids.dtype}")
    return ids.to(torch.int64, copy=True)


def with_seed(
    run: Callable[[Tensor | None], Tensor], key: list[int], mask_size: int, may_fail: bool
) -> Tensor:
    """Gives `run` a drawn seed, unless there is a key. A call that is refused leaves the generator alone."""
    if key:
        return run(None)
    if not may_fail or is_dynamo_compiling():
        return run(draw_seed(mask_size))
    before = torch.get_rng_state()
    try:
        return run(draw_seed(mask_size))
    except ValueError:
        torch.set_rng_state(before)
        raise
