"""The dropout family. Each chunk is a Shard of the whole array, so chunks need nothing from each other."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.base import is_dask_collection, tokenize
from numpy.typing import ArrayLike

from .._api import dropout as functions
from .._api import noise
from .._api.arguments import (
    Array,
    Coefficients,
    Ints,
    Key,
    NoiseShape,
    Seed,
    Shard,
    as_array,
    as_floats,
    as_noise_shape,
    as_shape,
    frozen,
    key_words,
    whole_of,
)
from .._kernels import Mask
from .boxes import Grid, Index
from .graph import meta_of, rechunked
from .inputs import as_checked, as_chunks, as_lazy
from .tasks import run_task

_Where = tuple[Any, Any, Any, Any]  # seed, noise_shape, shard, sample_ids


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


def _lazy_ids(x: da.Array, noise_shape: Any, whole: Shard, sample_ids: Any) -> da.Array:
    """The ids, chunked to go with the rows of `x`. Only the values of lazy ids are left unchecked."""
    if is_dask_collection(sample_ids):
        ids = as_lazy("sample_ids", sample_ids, as_array)
        if ids.dtype.kind not in "iu":
            raise TypeError(f"sample_ids must hold integers, got {ids.dtype}")
        if not x.ndim or ids.shape != x.shape[:1]:
            raise ValueError(f"sample_ids must have one id for each row of {x.shape}, got shape {ids.shape}")
        Mask(0, 0, noise_shape, whole, []).check((0, *x.shape[1:]))
    else:
        mask = Mask(0, 0, noise_shape, whole, sample_ids)
        mask.check(x.shape)
        ids = da.from_array(mask.sample_ids, chunks=-1)
    # Not map_blocks with new_axis: Dask loses chunks when it fuses that with a step that broadcasts it.
    return rechunked(ids, x.chunks[:1])[(slice(None), *[None] * (x.ndim - 1))]


def _drop(
    function: Callable[..., Array],
    x: da.Array,
    where: _Where,
    operands: dict[str, da.Array],
    **options: Any,
) -> da.Array:
    seed, noise_shape, shard, sample_ids = where
    # On no elements the core checks the options and dtypes, and does nothing else.
    function(
        meta_of(1, x.dtype),
        seed=seed,
        **{name: meta_of(1, a.dtype) for name, a in operands.items()},
        **options,
    )
    Mask(0, 0, noise_shape, shard).check(x.shape)
    whole, noise_shape = whole_of(shard, x.shape), as_noise_shape(noise_shape)
    if sample_ids is not None:
        operands = operands | {"sample_ids": _lazy_ids(x, noise_shape, whole, sample_ids)}
    options = {name: frozen(value) for name, value in options.items()}
    options |= {"seed": Key(*key_words(seed)), "noise_shape": noise_shape}
    label = function.__name__.lstrip("_")
    return da.map_blocks(
        partial(_drop_chunk, partial(function, **options), Grid(x.chunks), whole, list(operands)),
        x,
        *operands.values(),
        name=f"{label}-{tokenize(label, x, operands, whole.shape, whole.origin, options)}",
        chunks=x.chunks,
        meta=meta_of(x.ndim, x.dtype),
    )


def dropout(
    x: ArrayLike,
    p: float = 0.5,
    *,
    seed: Seed,
    noise_shape: NoiseShape = None,
    shard: Shard | None = None,
    sample_ids: ArrayLike | None = None,
    scale: bool = True,
) -> da.Array:
    """`blockops.dropout` with the chunks of `x`. `sample_ids` may be a Dask array too.

    >>> dropout(da.ones(8, chunks=3), 0.5, seed=42).compute()
    array([2., 2., 0., 0., 0., 0., 2., 0.])
    """
    where = seed, noise_shape, shard, sample_ids
    return _drop(functions.dropout, as_lazy("x", x, as_floats), where, {}, p=p, scale=scale)


def dropout_backward(
    grad: ArrayLike,
    p: float = 0.5,
    *,
    seed: Seed,
    noise_shape: NoiseShape = None,
    shard: Shard | None = None,
    sample_ids: ArrayLike | None = None,
    scale: bool = True,
) -> da.Array:
    """The gradient of `dropout` with the same arguments. `grad` need not be chunked as `x` was."""
    where = seed, noise_shape, shard, sample_ids
    return _drop(functions.dropout_backward, as_lazy("grad", grad, as_floats), where, {}, p=p, scale=scale)


def alpha_dropout(
    x: ArrayLike,
    p: float = 0.5,
    *,
    seed: Seed,
    noise_shape: NoiseShape = None,
    shard: Shard | None = None,
    sample_ids: ArrayLike | None = None,
    coefficients: Coefficients | None = None,
) -> da.Array:
    """`blockops.alpha_dropout` with the chunks of `x`."""
    where, lazy = (seed, noise_shape, shard, sample_ids), as_lazy("x", x, as_floats)
    return _drop(functions.alpha_dropout, lazy, where, {}, p=p, coefficients=coefficients)


def alpha_dropout_backward(
    grad: ArrayLike,
    p: float = 0.5,
    *,
    seed: Seed,
    noise_shape: NoiseShape = None,
    shard: Shard | None = None,
    sample_ids: ArrayLike | None = None,
    coefficients: Coefficients | None = None,
) -> da.Array:
    """The gradient of `alpha_dropout` with the same arguments."""
    where, lazy = (seed, noise_shape, shard, sample_ids), as_lazy("grad", grad, as_floats)
    return _drop(functions.alpha_dropout_backward, lazy, where, {}, p=p, coefficients=coefficients)


def gaussian_dropout(
    x: ArrayLike,
    p: float = 0.5,
    *,
    seed: Seed,
    noise_shape: NoiseShape = None,
    shard: Shard | None = None,
    sample_ids: ArrayLike | None = None,
) -> da.Array:
    """`blockops.gaussian_dropout` with the chunks of `x`."""
    where, lazy = (seed, noise_shape, shard, sample_ids), as_lazy("x", x, as_floats)
    return _drop(noise.gaussian_dropout, lazy, where, {}, p=p)


def gaussian_dropout_backward(
    grad: ArrayLike,
    p: float = 0.5,
    *,
    seed: Seed,
    noise_shape: NoiseShape = None,
    shard: Shard | None = None,
    sample_ids: ArrayLike | None = None,
) -> da.Array:
    """The gradient of `gaussian_dropout` with the same arguments."""
    where, lazy = (seed, noise_shape, shard, sample_ids), as_lazy("grad", grad, as_floats)
    return _drop(noise.gaussian_dropout_backward, lazy, where, {}, p=p)


def gaussian_noise(
    x: ArrayLike,
    stddev: float,
    *,
    seed: Seed,
    noise_shape: NoiseShape = None,
    shard: Shard | None = None,
    sample_ids: ArrayLike | None = None,
) -> da.Array:
    """`blockops.gaussian_noise` with the chunks of `x`."""
    where, lazy = (seed, noise_shape, shard, sample_ids), as_lazy("x", x, as_floats)
    return _drop(noise.gaussian_noise, lazy, where, {}, stddev=stddev)


def _addend(name: str, value: Any, x: da.Array) -> da.Array:
    """An addend whose chunks broadcast to those of `x`."""
    is_untyped = type(value) in (int, float, list, tuple) and as_array(name, value).dtype.kind in "iuf"
    addend = as_checked(name, np.asarray(value).astype(x.dtype) if is_untyped else value, as_floats)
    sizes = list(zip(addend.shape[::-1], x.shape[::-1], strict=False))
    if len(addend.shape) > x.ndim or any(size == size and size not in (1, full) for size, full in sizes):
        raise ValueError(f"{name} of shape {addend.shape} does not broadcast to x's shape {x.shape}")
    addend = as_lazy(name, addend, as_floats)
    trailing = zip(addend.shape, x.chunks[x.ndim - addend.ndim :], strict=True)
    return rechunked(addend, tuple((1,) if size == 1 else chunks for size, chunks in trailing))


def dropout_add(
    x: ArrayLike,
    residual: ArrayLike,
    p: float = 0.5,
    *,
    seed: Seed,
    noise_shape: NoiseShape = None,
    shard: Shard | None = None,
    sample_ids: ArrayLike | None = None,
    bias: ArrayLike | None = None,
) -> da.Array:
    """`residual + dropout(x + bias)` with the chunks of `x`. The addends may have any chunks."""
    lazy = as_lazy("x", x, as_floats)
    addends = {"residual": _addend("residual", residual, lazy)}
    if bias is not None:
        addends["bias"] = _addend("bias", bias, lazy)
    return _drop(functions.dropout_add, lazy, (seed, noise_shape, shard, sample_ids), addends, p=p)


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
    return _drop(_dropout_mask, template, (seed, noise_shape, shard, sample_ids), {}, p=p)
