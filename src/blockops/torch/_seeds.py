"""The seeds and sample ids of explicit calls, as our operators take them."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.utils.checkpoint import checkpoint

from .._api.arguments import STREAM_LENGTH, Seed, as_column, as_indices, key_words
from ._operators import define
from ._private import as_if_checkpointed, is_transformed

_WORD = 2**32

in_our_backend = ContextVar("in_our_backend", default=False)

# To save memory a compiler may draw a seed again in backward. It rewinds the generator first only in a
# checkpoint, and only for an operator that Inductor does not replace, as it does `randint`.
_seed_operator = define(
    "draw_seed(Tensor token) -> Tensor",
    lambda token: token.new_empty((), dtype=torch.int64),
    torch.Tag.nondeterministic_seeded,
)


def _compiled_seed() -> Tensor:
    """Calls with equal arguments are merged, but calls of `empty` never are."""
    return _seed_operator(torch.empty((), device="cpu"))


def draw_seed() -> Tensor:
    """One draw whatever the input's size, so that ranks with uneven shards stay in step."""
    if is_dynamo_compiling():
        if not torch.compiler.is_exporting() and not is_transformed():
            return checkpoint(_compiled_seed, use_reentrant=False)
    elif in_our_backend.get() and not is_transformed():
        with as_if_checkpointed():
            return _compiled_seed()
    return torch.randint(2**63 - 1, (), device="cpu")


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


def with_seed(run: Callable[[Tensor | None], Tensor], key: list[int], may_fail: bool) -> Tensor:
    """Gives `run` a drawn seed, unless there is a key. A call that is refused leaves the generator alone."""
    if key:
        return run(None)
    if not may_fail or is_dynamo_compiling():
        return run(draw_seed())
    before = torch.get_rng_state()
    try:
        return run(draw_seed())
    except ValueError:
        torch.set_rng_state(before)
        raise
