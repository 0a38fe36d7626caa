"""Random operations on a DTensor. Each rank draws its own part of the whole tensor's mask."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._core.keys import Shard, whole_of
from .._kernels import Mask


def is_distributed(x: Any) -> bool:
    """DTensor's module takes a second to import, and a program that has one has paid for that."""
    return type(x) is not Tensor and isinstance(x, Tensor) and hasattr(x, "device_mesh")


def on_own_part(
    drop: Callable[..., Tensor], x: Any, shard: Shard | None, ids: Any, joins_samples: bool
) -> Any:
    """`drop` takes this rank's part, with its `shard` and `sample_ids`. Those given describe all of `x`."""
    from torch.distributed import tensor as distributed

    mesh, coordinates = x.device_mesh, x.device_mesh.get_coordinate()
    whole = whole_of(shard, tuple(x.shape))
    if coordinates is None:  # this rank holds nothing, but its generator must keep in step with the others
        nothing = torch.empty((0,) * x.dim(), dtype=x.dtype, device="cpu")
        drop(nothing, shard=None if joins_samples else whole, sample_ids=None)
        return x.clone()
    # A sum that is still pending, or a part that is not a box, is gathered first.
    placements = [
        each
        if type(each) is distributed.Shard and not (joins_samples and each.dim)
        else distributed.Replicate()
        for each in x.placements
    ]
    sizes, origin = list(x.shape), [0] * x.dim()
    for mesh_dim, (each, place) in enumerate(zip(placements, coordinates, strict=True)):
        if isinstance(each, distributed.Shard):  # it cuts as torch.chunk does
            step = -(-sizes[each.dim] // mesh.size(mesh_dim))
            start = min(place * step, sizes[each.dim])
            origin[each.dim] += start
            sizes[each.dim] = min(step, sizes[each.dim] - start)
    if shard is not None:  # or only the ranks whose parts lie outside it would refuse it
        Mask(0, 0, None, shard).check(tuple(x.shape))
    if ids is not None:
        if ids.shape != x.shape[:1]:
            raise ValueError(
                f"sample_ids must have one id for each row of {tuple(x.shape)}, got shape {tuple(ids.shape)}"
            )
        ids = (ids.full_tensor() if is_distributed(ids) else ids)[origin[0] : origin[0] + sizes[0]]
    elif joins_samples:
        ids = torch.arange(origin[0], origin[0] + sizes[0], device="cpu")
    shard = Shard(whole.shape, tuple(map(operator.add, whole.origin, origin)))
    part = x.redistribute(mesh, placements).to_local()
    y = drop(part, shard=None if joins_samples else shard, sample_ids=ids)
    return distributed.DTensor.from_local(y, mesh, placements, shape=x.shape, stride=x.stride())
