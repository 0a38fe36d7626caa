"""Dropout as a registered operator, which PyTorch can trace, batch and differentiate."""

from typing import Any

import torch
from torch import Tensor

from .._api.arguments import Key, Seed, Shard, key_words
from ._masks import GRADIENT_RULE, Mask, draw_seed, drop
from ._registration import define_operator

_WORD = 2**32


def _kernel(
    x: Tensor,
    drawn_seed: Tensor | None,
    sample_ids: Tensor | None,
    rule: str,
    p: float,
    noise_axes: int,
    key: list[int],
    shard_shape: list[int] | None,
    shard_origin: list[int],
) -> Tensor:
    seed = Key(key[0] * _WORD + key[1], *key[2:]) if drawn_seed is None else int(drawn_seed)
    shard = None if shard_shape is None else Shard(shard_shape, shard_origin)
    return drop(x, rule, Mask(p, noise_axes, seed, shard, sample_ids))


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, drawn_seed, sample_ids, ctx.rule, *ctx.settings = inputs
    ctx.save_for_backward(drawn_seed, sample_ids)


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return _dropout(grad, *ctx.saved_tensors, GRADIENT_RULE[ctx.rule], *ctx.settings), *(None,) * 8


_dropout = define_operator(
    "dropout(Tensor x, Tensor? drawn_seed, Tensor? sample_ids, str rule, float p, int noise_axes, "
    "SymInt[] key, SymInt[]? shard_shape, SymInt[] shard_origin) -> Tensor",
    _kernel,
    lambda x, *settings: torch.empty_like(x),
)
torch.library.register_autograd(_dropout, _backward, setup_context=_save)


def dropout_by_operator(
    x: Tensor,
    rule: str,
    p: float,
    noise_axes: int,
    seed: Seed | None,
    shard: Shard | None,
    sample_ids: Tensor | None,
) -> Tensor:
    # The operator is pure: if it drew its own seed, the compiler would merge two calls into one.
    drawn_seed, key = None, []
    if seed is None:
        drawn_seed = draw_seed()
    else:
        run, stream, step = key_words(seed)
        key = [run // _WORD, run % _WORD, stream, step]  # halves, as an operator's integers are signed
    place = (None, ()) if shard is None else (shard.shape, shard.origin)
    return _dropout(x, drawn_seed, sample_ids, rule, p, noise_axes, key, *place)
