"""Our stand-ins for PyTorch's own operators. Each returns None for a call that it leaves to PyTorch."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, is_grad_enabled

from ._dropout import dropout
from ._masks import ALPHA, SCALE, Mask, draw_seed
from ._pooler import Describe, Pooler, pooler_for
from ._pooling import average, maximum, maximum_and_indices
from ._tensors import FLOATS
from ._windows import adaptive_windows, average_windows, max_windows

Override = Callable[..., Any]
Pool = Callable[[Tensor, Pooler], Any]

# In elements. PyTorch's channel dropout is one multiplication, which the kernels beat only out of cache.
LEAST_FOR_CHANNEL_DROPOUT = 2**23
# A backward pass through Python, or int64 indices, cost more than the kernels save on less.
LEAST_FOR_RECORDED_POOLING, LEAST_FOR_ADAPTIVE_MAXIMUM = 2**15, 2**16


def _dropout_override(rule: str, noise_axes: int, inplace: bool) -> Override:
    def override(x: Tensor, p: float, train: bool) -> Tensor | None:
        if not 0 <= p <= 1 or x.dtype not in FLOATS:
            return None
        if not train or p == 0:
            return x
        least = LEAST_FOR_CHANNEL_DROPOUT if noise_axes and rule == SCALE else 1
        if x.numel() < least or x.dim() < noise_axes:
            return None
        return dropout(x, rule, Mask(p, noise_axes, int(draw_seed())), inplace)

    return override


def _pooling_override(pool: Pool, describe: Describe, rank: int) -> Override:
    is_adaptive_maximum = describe is adaptive_windows and pool not in (average, _contiguous_average)

    def override(x: Tensor, *arguments: Any) -> Any:
        size, is_recorded = x.numel(), x.requires_grad and is_grad_enabled()
        if (is_recorded and size < LEAST_FOR_RECORDED_POOLING) or (
            is_adaptive_maximum and size < LEAST_FOR_ADAPTIVE_MAXIMUM
        ):
            return None
        hashable = [tuple(value) if type(value) is list else value for value in arguments]
        pooler = pooler_for(describe, x.dtype, x.shape, x.stride(), rank, *hashable)
        return None if pooler is None else pool(x, pooler)

    return override


def _unless_global(adaptive_average: Override) -> Override:
    """PyTorch turns a global average into `mean`, which is as fast as the kernels."""

    def override(x: Tensor, output_size: list[int]) -> Tensor | None:
        return None if output_size.count(1) == len(output_size) else adaptive_average(x, output_size)

    return override


# A model may `view` a result, so where PyTorch leaves channels-last, we do too.
def _contiguous_average(x: Tensor, pooler: Pooler) -> Tensor:
    return average(x, pooler).contiguous()


def _contiguous_maximum_and_indices(x: Tensor, pooler: Pooler) -> tuple[Tensor, Tensor]:
    y, indices = maximum_and_indices(x, pooler)
    return y.contiguous(), indices.contiguous()


def _maximum_1d(x: Tensor, pooler: Pooler) -> Tensor:
    y = maximum(x, pooler)
    return y if y.requires_grad else y.contiguous()


def _overrides() -> dict[str, Override]:
    table = {}
    for name, rule in [("dropout", SCALE), ("alpha_dropout", ALPHA)]:
        for prefix, noise_axes in [("", 0), ("feature_", 2)]:
            table[f"{prefix}{name}"] = _dropout_override(rule, noise_axes, False)
            table[f"{prefix}{name}_"] = _dropout_override(rule, noise_axes, True)
    for rank in (1, 2, 3):
        mean = _contiguous_average if rank == 3 else average
        adaptive_maximum = _contiguous_maximum_and_indices if rank == 3 else maximum_and_indices
        poolings: list[tuple[str, Pool, Describe]] = [
            (f"max_pool{rank}d", _maximum_1d if rank == 1 else maximum, max_windows),
            (f"max_pool{rank}d_with_indices", maximum_and_indices, max_windows),
            (f"avg_pool{rank}d", mean, average_windows),
            (f"adaptive_max_pool{rank}d", adaptive_maximum, adaptive_windows),
        ]
        for name, pool, describe in poolings:
            table[name] = _pooling_override(pool, describe, rank)
        table[f"adaptive_avg_pool{rank}d"] = _unless_global(_pooling_override(mean, adaptive_windows, rank))
    return table


OVERRIDES = _overrides()
