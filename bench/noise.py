"""Gaussian noise and DropBlock. A peer draws its own noise, so it is held to the distribution."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

import blockops as bo
from blockops import reference

from . import floor
from .arrays import as_tensor, random_array
from .timing import FLOOR, NUMPY, OURS, PYTORCH, Case, Contenders

P, STDDEV, SEED = 0.2, 0.5, 7  # Gaussian dropout at this p has this stddev
SIZE = 2**20


def _checked(function: str, x: np.ndarray, *arguments: Any) -> Contenders:
    call = partial(getattr(bo, function), x, *arguments, seed=SEED)
    if not np.array_equal(call(), getattr(reference, function)(x, *arguments, seed=SEED)):
        raise AssertionError(f"{function} differs from its reference")
    return {OURS: call, FLOOR: floor.stream((x, call()))}


def _gaussian(multiplies: bool) -> Contenders:
    """The peers work in place on their draws, which is their fastest form."""
    x, generator = random_array((SIZE,)), np.random.default_rng(SEED)
    tensor = as_tensor(x)

    def in_numpy() -> np.ndarray:
        y = generator.standard_normal(SIZE, dtype=np.float32)
        y *= np.float32(STDDEV)
        if multiplies:
            y *= x
        y += x
        return y

    def in_pytorch() -> torch.Tensor:
        y = torch.empty_like(tensor).normal_(float(multiplies), STDDEV)
        return y.mul_(tensor) if multiplies else y.add_(tensor)

    peers: Contenders = {NUMPY: in_numpy, PYTORCH: in_pytorch}
    for name, call in peers.items():
        spread = np.sqrt(np.mean((np.asarray(call()) - x) ** 2) / (np.mean(x**2) if multiplies else 1))
        if abs(spread / STDDEV - 1) > 0.02:
            raise AssertionError(f"{name} has noise of stddev {spread}")
    ours = _checked("gaussian_dropout", x, P) if multiplies else _checked("gaussian_noise", x, STDDEV)
    return ours | peers


def _drop_block(shape: tuple[int, ...], block: int, channels_last: bool) -> Contenders:
    x = random_array(shape, channels_last=channels_last)
    tensor, places = as_tensor(x), [size - block + 1 for size in shape[2:]]
    rate = P * shape[2] * shape[3] / (block**2 * places[0] * places[1])
    layout = torch.channels_last if channels_last else torch.contiguous_format

    def in_pytorch() -> torch.Tensor:
        starts = torch.empty(*shape[:2], *places, memory_format=layout).bernoulli_(rate)
        kept = 1 - F.max_pool2d(F.pad(starts, [block - 1] * 4), block, 1)
        return tensor * kept.mul_(kept[0].numel() / kept.sum((1, 2, 3), keepdim=True))

    ours = _checked("drop_block", x, P, block)
    shares = [np.mean(np.asarray(call()) == 0) for call in (ours[OURS], in_pytorch)]
    if abs(shares[0] - shares[1]) > 0.02:
        raise AssertionError(f"blockops and PyTorch drop {shares}")
    return ours | {PYTORCH: in_pytorch}


def cases() -> Iterator[Case]:
    yield Case("Gaussian noise", f"added, {SIZE:,} elements", partial(_gaussian, False))
    yield Case("Gaussian noise", f"as dropout, {SIZE:,} elements", partial(_gaussian, True))
    for shape, block in (((16, 64, 32, 32), 7), ((16, 64, 32, 32), 3), ((16, 256, 16, 16), 7)):
        for layout, channels_last in (("channels-first", False), ("channels-last", True)):
            name = f"{'x'.join(map(str, shape))}, blocks of {block}, {layout}"
            yield Case("DropBlock", name, partial(_drop_block, shape, block, channels_last))
