"""The dropout family. Each chunk is a Shard of the whole array, so chunks need nothing from each other."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.base import is_dask_collection, tokenize
from numpy.typing import ArrayLike

from .._api import dropout as functions
from .._api import noise
from .._core.arguments import Ints, as_shape, frozen
from .._core.arrays import Array, as_array, as_floats
from .._core.keys import Key, NoiseShape, Seed, Shard, as_noise_shape, key_words, whole_of
from .._kernels import Mask
from .._operations.front_ends import NumPyFunction, offer
from .._operations.operation import describe
from .._operations.random import Random, on_samples, typed_addend
from .boxes import Grid, Index
from .chunking import joined_chunks
from .graph import meta_of, rechunked
from .inputs import as_chunks, as_lazy
from .tasks import run_task


def _drop_chunk(
    function: Callable[..., Array],
    grid: Grid,
    whole: Shard,
    names: list[str],
    x: Array,
    *operands: Array,
    block_id: Index,
) -> Array:
    origin = [start + span.start for start, span in zip(whole.origin, grid.box(block_id), strict=True)]
    keywords = dict(zip(names, operands, strict=True))
    if "sample_ids" in keywords:
        keywords["sample_ids"] = keywords["sample_ids"].ravel()
    return run_task(function, x, shard=Shard(whole.shape, origin), **keywords)


def _lazy_ids(x: da.Array, operation: Random, arguments: dict[str, Any], sample_ids: Any) -> da.Array:
    """The ids, chunked to go with the rows of `x`. Only the values of lazy ids are left unchecked."""
    if is_dask_collection(sample_ids):
        ids = as_lazy("sample_ids", sample_ids, as_array)
        if ids.dtype.kind not in "iu":
            raise TypeError(f"sample_ids must hold integers, got {ids.dtype}")
        if not x.ndim or ids.shape != x.shape[:1]:
            raise ValueError(f"sample_ids must have one id for each row of {x.shape}, got shape {ids.shape}")
        whole = whole_of(arguments["shard"], x.shape) if "shard" in arguments else None
        no_rows = Mask(0, 0, arguments.get("noise_shape"), whole, [])
        replace(operation, mask=no_rows).check_mask((0, *x.shape[1:]))
    else:
        ids = da.from_array(operation.mask.sample_ids, chunks=-1)
    # Not map_blocks with new_axis: Dask loses chunks when it fuses that with a step that broadcasts it.
    return rechunked(ids, x.chunks[:1])[(slice(None), *[None] * (x.ndim - 1))]


def _addend(name: str, value: Any, x: da.Array) -> da.Array:
    """An addend whose chunks broadcast to those of `x`."""
    addend = as_lazy(name, typed_addend(name, value, x.dtype), as_floats)
    trailing = zip(addend.shape, x.chunks[x.ndim - addend.ndim :], strict=True)
    return rechunked(addend, tuple((1,) if size == 1 else chunks for size, chunks in trailing))


def _map_chunks(
    function: NumPyFunction, operation: Random, x: da.Array, sample_ids: Any, arguments: dict[str, Any]
) -> da.Array:
    addends = {name: arguments.pop(name, None) for name in ("residual", "bias")}
    operands = {name: _addend(name, value, x) for name, value in addends.items() if value is not None}
    if sample_ids is not None:
        operands["sample_ids"] = _lazy_ids(x, operation, arguments, sample_ids)
    drop = function if "shard" in arguments else partial(on_samples, function)
    whole, label = whole_of(arguments.pop("shard", None), x.shape), function.__name__.lstrip("_")
    options = {name: frozen(value) for name, value in arguments.items()}
    options |= {
        "seed": Key(*key_words(arguments["seed"])),
        "noise_shape": as_noise_shape(arguments.get("noise_shape")),
    }
    return da.map_blocks(
        partial(_drop_chunk, partial(drop, **options), Grid(x.chunks), whole, list(operands)),
        x,
        *operands.values(),
        name=f"{label}-{tokenize(label, x, operands, whole.shape, whole.origin, options)}",
        chunks=x.chunks,
        meta=meta_of(x.ndim, x.dtype),
    )


def _describe(function: NumPyFunction, x: da.Array, sample_ids: Any, arguments: dict[str, Any]) -> Random:
    known_ids = None if is_dask_collection(sample_ids) else sample_ids
    return describe(function, x.shape, sample_ids=known_ids, **arguments)


def _drop(function: NumPyFunction, sample_ids: Any, **arguments: Any) -> da.Array:
    name = next(iter(arguments))
    x = as_lazy(name, arguments.pop(name), as_floats)
    for name in {"residual", "bias"} & arguments.keys():
        if is_dask_collection(arguments[name]):  # with unknown chunks, its shape would have to be computed
            arguments[name] = as_lazy(name, arguments[name], as_floats)
    operation = _describe(function, x, sample_ids, arguments)
    operation.result_dtype(x.dtype)
    joined = rechunked(x, joined_chunks(x.chunks, operation.joined_axes(x.shape)))
    return rechunked(_map_chunks(function, operation, joined, sample_ids, arguments), x.chunks)


dropout = offer(
    functions.dropout,
    _drop,
    """`blockops.dropout` with the chunks of `x`. `sample_ids` may be a Dask array too.

    >>> dropout(da.ones(8, chunks=3), 0.5, seed=42).compute()
    array([2., 2., 0., 0., 0., 0., 2., 0.])
    """,
)
dropout_backward = offer(
    functions.dropout_backward,
    _drop,
    "The gradient of `dropout` with the same arguments. `grad` need not be chunked as `x` was.",
)
alpha_dropout = offer(functions.alpha_dropout, _drop, "`blockops.alpha_dropout` with the chunks of `x`.")
alpha_dropout_backward = offer(
    functions.alpha_dropout_backward, _drop, "The gradient of `alpha_dropout` with the same arguments."
)
dropout_add = offer(
    functions.dropout_add,
    _drop,
    "`residual + dropout(x + bias)` with the chunks of `x`. The addends may have any chunks.",
)
gaussian_dropout = offer(noise.gaussian_dropout, _drop, "`blockops.gaussian_dropout` with the chunks of `x`.")
gaussian_dropout_backward = offer(
    noise.gaussian_dropout_backward, _drop, "The gradient of `gaussian_dropout` with the same arguments."
)
gaussian_noise = offer(noise.gaussian_noise, _drop, "`blockops.gaussian_noise` with the chunks of `x`.")
drop_block = offer(
    noise.drop_block,
    _drop,
    "`blockops.drop_block` with the chunks of `x`. Each sample must fit in a worker's memory.",
)
drop_block_backward = offer(
    noise.drop_block_backward, _drop, "The gradient of `drop_block` with the same arguments."
)


def _dropout_mask(template: Array, **options: Any) -> Array:
    return functions.dropout_mask(template.shape, **options)


def dropout_mask(
    shape: Ints,
    p: float = 0.5,
    *,
    seed: Seed,
    noise_shape: NoiseShape = None,
    shard: Shard | None = None,
    sample_ids: ArrayLike | None = None,
    chunks: Any = "auto",
) -> da.Array:
    """The mask that `dropout` applies to an array of `shape`, in `chunks`. True means kept."""
    shape, dtype = as_shape("shape", shape), np.dtype(np.bool_)
    template = da.zeros(shape, dtype=dtype, chunks=as_chunks(chunks, shape, dtype))
    arguments = {"p": p, "seed": seed, "noise_shape": noise_shape, "shard": shard}
    operation = _describe(functions.dropout, template, sample_ids, arguments)
    return _map_chunks(_dropout_mask, operation, template, sample_ids, arguments)
