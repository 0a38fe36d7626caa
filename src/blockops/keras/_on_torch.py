"""The layers' kernels on Keras's PyTorch back end."""

from typing import Any

import torch
from torch import Tensor
from torch.utils.module_tracker import ModuleTracker

from .._core.keys import Key
from ..torch import functional

_FLOATS = torch.float16, torch.bfloat16, torch.float32, torch.float64
_PASSES = ModuleTracker()  # PyTorch's public way to ask whether a backward pass is running


def takes(x: Any) -> bool:
    return isinstance(x, Tensor) and x.is_cpu and x.layout == torch.strided and x.dtype in _FLOATS


def key_of(layer: Any) -> Key | None:
    """As Keras's Dropout does without a seed, it uses PyTorch's generator, which a checkpoint restores."""
    if layer.seed is None:
        return None
    if _PASSES.is_bw:
        raise RuntimeError(
            f"a checkpoint runs {layer.name} again in backward, where its seed would give another mask; "
            "leave out its seed, and call keras.utils.set_random_seed"
        )
    seed, count = layer.seed_generator.state.value.tolist()
    return Key(seed % 2**32, step=count % 2**32)  # this back end keeps them signed


def perturb(name: str, x: Tensor, rate: float, key: Key | None, noise_shape: Any) -> Tensor:
    return getattr(functional, name)(x, rate, training=True, seed=key, noise_shape=noise_shape)


def pool(name: str, x: Tensor, channels_last: bool, *arguments: Any, **options: Any) -> Tensor:
    function = getattr(functional, f"{name}{x.dim() - 2}d")
    if channels_last:
        return function(x.movedim(-1, 1), *arguments, **options).movedim(1, -1)
    return function(x, *arguments, **options)


def attend(
    query: Tensor, key: Tensor, value: Tensor, mask: Any, is_causal: bool, rate: float, seed: Any
) -> Tensor:
    query, key, value = (x.transpose(1, 2) for x in (query, key, value))
    out = functional.scaled_dot_product_attention(query, key, value, mask, rate, is_causal, seed=seed)
    return out.transpose(1, 2)
