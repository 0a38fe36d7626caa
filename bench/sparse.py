"""Sparse blocks with the spread of sizes of DeepPep's Sigma49 data."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

import blockops as bo

from .arrays import check_close
from .timing import OURS, Case, Contenders

BATCH, BLOCKS, FEATURES, WINDOW, P = 337, 101, 5, 3, 0.2


def _pairs(rng: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
    """Mostly one row of a few hundred steps, and one block a hundred times as long."""
    lengths = [34_350, *np.clip(rng.lognormal(6.25, 0.7, BLOCKS - 1), 76, 6000).astype(int)]
    counts = [1, *np.where(rng.random(BLOCKS - 1) < 0.55, 1, rng.geometric(0.15, BLOCKS - 1))]
    return [
        (rng.choice(BATCH, count, replace=False), rng.standard_normal((count, length, FEATURES), np.float32))
        for count, length in zip(counts, lengths, strict=True)
    ]


def _pool_and_drop() -> Contenders:
    rng = np.random.default_rng(0)
    x = bo.SparseBlocks.from_blocks(BATCH, _pairs(rng))
    pooled = bo.temporal_max_pool(x, WINDOW, relax=True)
    grad = pooled.with_values([rng.standard_normal(block.values.shape, np.float32) for block in pooled])

    def ours(p: float = P) -> Any:
        y, argmax = bo.temporal_max_pool(x, WINDOW, relax=True, return_argmax=True)
        bo.dropout(y, p, seed=1)
        return bo.max_pool_backward(bo.dropout_backward(grad, p, seed=1), argmax)

    # PyTorch gets its own layout beforehand, and one backward call for all the blocks.
    inputs = [torch.from_numpy(block.values).mT.contiguous().requires_grad_() for block in x]
    grads = [torch.from_numpy(block.values).mT.contiguous() for block in grad]

    def loop(p: float = P) -> Any:
        outputs = [F.dropout(F.max_pool1d(block, WINDOW), p) for block in inputs]
        return torch.autograd.grad(outputs, inputs, grads)

    for block, expected in zip(loop(0), ours(0), strict=True):
        check_close("the PyTorch loop", block.mT, expected.values)
    return {OURS: ours, "PyTorch loop": loop}


def _pack() -> Contenders:
    pairs = _pairs(np.random.default_rng(0))
    x = bo.SparseBlocks.from_blocks(BATCH, pairs)
    check_close("from_blocks", x.values, np.concatenate([values.ravel() for _, values in pairs]))
    return {
        OURS: lambda: bo.SparseBlocks.from_blocks(BATCH, pairs),
        "pooling": lambda: bo.temporal_max_pool(x, WINDOW, relax=True),
    }


def cases() -> Iterator[Case]:
    yield Case("sparse blocks", "pooling and dropout, forward and backward", _pool_and_drop)
    yield Case("packing sparse blocks", "from_blocks", _pack)
