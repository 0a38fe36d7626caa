"""Hashes the results of seeded calls, to compare builds, CPUs and releases bit for bit.

Digests are written on one thread, and checked on three with every available instruction set,
or only the one that BLOCKOPS_ISA names. It needs neither pytest nor hypothesis.

The digests of `promised`, `minima`, `noises` and `any_reductions` are stored in tests/saved/, so their
calls and inputs never change. Add other calls to `everything`.
"""

import argparse
import hashlib
import json
import math
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from support import FLOATS, INTEGERS, MOVING, STATISTICS, backend

import blockops as bo
from blockops import _kernels

# The shape as (N, C, ...), then kernel size, stride, padding, dilation and ceil mode.
WINDOWS = [
    ((2, 3, 12, 70), 2, 2, 0, 1, False),
    ((1, 19, 9, 37), 3, 2, 1, 1, True),
    ((3, 5, 7, 7), 3, 1, "same", 1, False),
    ((1, 2, 13, 50), (2, 3), 3, 1, 2, True),
    ((1, 4, 5, 6, 18), 2, (1, 2, 1), 0, 1, False),
    ((1, 40, 21), 4, 3, 2, 1, False),
    # Heavy overlap: pooled one axis at a time, with a scattered gradient.
    ((1, 2, 30, 41), 9, 1, 4, 1, False),
    ((1, 33, 14, 14), 7, 1, 3, 1, False),
    ((1, 1, 900), 300, 1, 0, 1, False),
    # Long windows of few channels, with long sums and an argmax of two bytes.
    ((2, 3, 700), 100, 60, 0, 1, True),
    ((1, 3, 24, 90), (20, 40), (4, 25), 0, 1, False),
]
ADAPTIVE = [((2, 3, 11, 45), (4, 7)), ((1, 18, 5, 4), (7, 3)), ((2, 20, 7, 7), 1), ((1, 2, 500), 3)]

Results = Iterator[tuple[str, Any]]


def sample(shape: tuple[int, ...], dtype: np.dtype, awkward: bool = False) -> np.ndarray:
    """Made from hashed bytes by exact steps, so no NumPy release or CPU changes it."""
    size = math.prod(shape)
    words = np.frombuffer(hashlib.shake_128(repr(shape).encode()).digest(8 * size), np.int64).reshape(shape)
    if dtype.kind in "biu":
        return words % 5 == 0 if dtype.kind == "b" else words.astype(dtype)
    values = (words >> 11) * 2.0**-50
    if awkward:
        values = np.round(values)
        for residue, value in enumerate([np.nan, np.inf, -np.inf, 2.0**-20, 2.0**-130, 60000.0]):
            values[words % 199 == residue] = value
    return values if dtype.itemsize == 8 else values.astype(np.float32).astype(dtype)


def layouts(x: np.ndarray) -> list[np.ndarray]:
    return [x, np.moveaxis(np.ascontiguousarray(np.moveaxis(x, 1, -1)), -1, 1)]


def dropouts(dtype: np.dtype) -> Results:
    shape, key = (3, 19, 67), bo.Key(2**63 + 5, 3, 1000)
    places = [
        {},
        {"noise_shape": (None, None, 1)},
        {"noise_shape": (1, None, None)},
        {"shard": bo.Shard((2**30, 40, 101), (2**29, 7, 5))},
        {"sample_ids": [5, 2**40, 0]},
    ]
    for x in layouts(sample(shape, dtype)) + layouts(sample(shape, dtype, awkward=True)):
        for place in places:
            where = {"seed": key, **place}
            yield "dropout", bo.dropout(x, 0.1, **where)
            yield "dropout_backward", bo.dropout_backward(x, 0.7, scale=False, **where)
            yield "alpha_dropout", bo.alpha_dropout(x, 0.2, **where)
            yield "alpha_dropout_backward", bo.alpha_dropout_backward(x, 0.2, **where)
            yield "dropout_add", bo.dropout_add(x, x[::-1], 0.3, bias=x[0, 0], **where)
            for packed in (False, True):
                mask = bo.dropout_mask(shape, 0.4, packed=packed, **where)
                yield "dropout_mask", mask
                yield "apply_mask", bo.apply_mask(x, mask, 1.7)
    # Long enough for draws that tie with the threshold's upper half.
    yield "dropout_mask", bo.dropout_mask(250_000, 0.1, seed=42, packed=True)


def noises(dtype: np.dtype) -> Results:
    shape, key = (3, 19, 11, 23), bo.Key(2**63 + 5, 3, 1000)
    for x in [*layouts(sample(shape, dtype)), sample(shape, dtype, awkward=True)]:
        for place in ({}, {"noise_shape": (None, 1, None, None)}, {"sample_ids": [5, 2**40, 0]}):
            yield "gaussian_dropout", bo.gaussian_dropout(x, 0.1, seed=key, **place)
            yield "gaussian_noise", bo.gaussian_noise(x, 0.7, seed=key, **place)
        yield "gaussian_dropout_backward", bo.gaussian_dropout_backward(x, 0.6, seed=key)
        yield "drop_block", bo.drop_block(x, 0.2, (3, 5), seed=key)
        yield "drop_block_backward", bo.drop_block_backward(x, 0.4, 2, seed=key, sample_ids=[5, 2**40, 0])


def unsigned_zeros(maxima: np.ndarray) -> np.ndarray:
    """The sign of a zero maximum may differ between CPUs. That of any other zero may not."""
    result = maxima.copy(order="K")
    result[maxima == 0] = 0
    return result


def max_poolings(dtype: np.dtype) -> Iterator[tuple[str, np.ndarray, list[Any]]]:
    for shape, *window in WINDOWS:
        for x in layouts(sample(shape, dtype, awkward=True)):
            yield "max_pool", x, window
    for shape, size in ADAPTIVE:
        for x in layouts(sample(shape, dtype)):
            yield "adaptive_max_pool", x, [size]
    # An argmax of four bytes.
    yield "global_max_pool", sample((1, 1, 66_000), dtype), []
    yield "temporal_max_pool", sample((3, 50, 21), dtype, awkward=True), [4, 3]


def maxima(dtype: np.dtype) -> Results:
    for name, x, window in max_poolings(dtype):
        pool = getattr(bo, name)
        y, argmax = pool(x, *window, return_argmax=True)
        yield name, unsigned_zeros(pool(x, *window))
        yield name, unsigned_zeros(y)
        yield f"{name} indices", argmax.flat_indices()


def argmax_uses(dtype: np.dtype) -> Results:
    for name, x, window in max_poolings(dtype):
        y, argmax = getattr(bo, name)(x, *window, return_argmax=True)
        yield "max_unpool", bo.max_unpool(unsigned_zeros(y), argmax)
        yield "max_unpool_backward", bo.max_unpool_backward(x, argmax)
        if dtype in FLOATS:
            yield "max_pool_backward", bo.max_pool_backward(sample(y.shape, dtype), argmax)


def minima(dtype: np.dtype) -> Results:
    for shape, *window in WINDOWS:
        for x in layouts(sample(shape, dtype, awkward=True)):
            yield "min_pool", unsigned_zeros(bo.min_pool(x, *window))
            yield "min_pool indices", bo.min_pool(x, *window, return_argmax=True)[1].flat_indices()


def any_reductions(dtype: np.dtype) -> Results:
    """Integers, gaps, blocks, views and sequences."""
    wanted = [np.float32] if dtype.kind == "b" else [None, np.float64]
    for shape, *window in WINDOWS[:8]:
        for x in layouts(sample(shape, dtype, awkward=True)):
            yield "skip_nan max_pool", unsigned_zeros(bo.max_pool(x, *window, skip_nan=True))
            for result in wanted:
                yield "any avg_pool", bo.avg_pool(x, *window, skip_nan=True, dtype=result)
    image = sample((19, 700, 3), dtype)
    for x in (image, image[:, :, 1], image[::-1, ::2, ::-1], image.T, image.reshape(19, 7, 10, 10, 3)):
        for size in (2, 3, 40):
            yield "block_reduce mean", bo.block_reduce(x, size, dtype=wanted[0])
            yield "block_reduce sum", bo.block_reduce(x, size, "sum")
            yield "block_reduce min", unsigned_zeros(bo.block_reduce(x, size, "min"))
    for x in (sample((3, 700, 3), dtype), sample((3, 700, 101), dtype)):
        for steps in ({"lengths": [700, 0, 65]}, {"mask": ~sample((3, 700), np.dtype(bool))}):
            yield "sequence_pool sum", (y := bo.sequence_pool(x, "sum", **steps))
            yield (
                "sequence_pool indices",
                bo.sequence_pool(x, "max", return_argmax=True, **steps)[1].flat_indices(),
            )
            if dtype in FLOATS:
                yield "sequence_pool_backward", bo.sequence_pool_backward(y, x.shape, **steps)


def sums(x: np.ndarray, *window: Any) -> Results:
    for counts_padding in (True, False):
        y = bo.avg_pool(x, *window, count_include_pad=counts_padding)
        yield "avg_pool", y
        yield "avg_pool_backward", bo.avg_pool_backward(y, x.shape, *window, count_include_pad=counts_padding)
    # A general power of every tap of overlapping windows would take minutes under qemu.
    for power in (2,) if window[1] == 1 else (1, 2, 2.5):
        yield "lp_pool", bo.lp_pool(x, power, *window)
        yield "lp_pool_backward", bo.lp_pool_backward(y, x, power, *window)


def summed_poolings(dtype: np.dtype) -> Results:
    for shape, *window in WINDOWS:
        for x in [*layouts(sample(shape, dtype)), sample(shape, dtype, awkward=True)]:
            yield from sums(x, *window)
    for shape, size in ADAPTIVE:
        for x in layouts(sample(shape, dtype)):
            y = bo.adaptive_avg_pool(x, size)
            yield "adaptive_avg_pool", y
            yield "adaptive_avg_pool_backward", bo.adaptive_avg_pool_backward(y, shape, size)


def large_windows(dtype: np.dtype) -> Results:
    """Wide extrema of a few planes, and global windows that are long or have many channels."""
    x = sample((1, 2, 37, 70), dtype, awkward=True)
    yield "wide max_pool", unsigned_zeros(bo.max_pool(x, (3, 20), 1))
    yield "wide max_pool indices", bo.max_pool(x, (3, 20), 1, return_argmax=True)[1].flat_indices()
    for x in (sample((1, 1, 300_007), dtype), layouts(sample((1, 70, 300), dtype))[1]):
        yield "large global_max_pool indices", bo.global_max_pool(x, return_argmax=True)[1].flat_indices()
        yield "global_avg_pool", (y := bo.global_avg_pool(x, dtype=np.float32))
    yield "global_avg_pool_backward", bo.global_avg_pool_backward(y, x.shape)


def sparse_sample(dtype: np.dtype) -> bo.SparseBlocks:
    shapes = [(2, 3, 8), (1, 70, 5), (3, 11, 33), (2, 40)]
    blocks = [(range(shape[0]), sample(shape, dtype)) for shape in shapes]
    return bo.SparseBlocks.from_blocks(4, blocks, defaults=[values[0] for _, values in blocks])


def sparse_forward(dtype: np.dtype) -> Results:
    x = sparse_sample(dtype)
    yield "sparse dropout", bo.dropout(x, 0.3, seed=1).to_dense()
    y, argmax = bo.temporal_max_pool(x, 4, 2, relax=True, return_argmax=True)
    yield "sparse pooling", unsigned_zeros(y.to_dense())
    yield "sparse pooling indices", argmax.flat_indices().values


def sparse_backward(dtype: np.dtype) -> Results:
    y, argmax = bo.temporal_max_pool(sparse_sample(dtype), 4, 2, relax=True, return_argmax=True)
    y.values = unsigned_zeros(y.values)
    grad = y.with_values([block.values for block in y], grad_sums=[block.values[0] for block in y])
    for block in bo.dropout_backward(bo.max_pool_backward(grad, argmax), 0.3, seed=1):
        yield "sparse backward", block.values
        yield "sparse backward", block.grad_sum


def promised(dtype: np.dtype) -> Results:
    """What docs/masks.md promises to the bit across releases."""
    yield from maxima(dtype)
    if dtype in FLOATS:
        yield from dropouts(dtype)
        yield from sparse_forward(dtype)


def statistics(dtype: np.dtype) -> Results:
    x = sample((9, 20, 70), dtype)
    masked = np.ma.MaskedArray(x, sample(x.shape, np.dtype("u1")) % 3 == 0)
    for reduction in STATISTICS:
        options = {"dtype": np.float32} if dtype.kind == "b" and reduction == "mean" else {}
        for sizes in (2, (1, 4, 4), (3, 5, 1), (9, 9, 9)):
            yield f"block {reduction}", bo.block_reduce(x, sizes, reduction, nodata=0, **options)
            yield f"masked {reduction}", np.asarray(bo.block_reduce(masked, sizes, reduction, **options))
            if reduction in MOVING:
                yield f"moving {reduction}", bo.moving_reduce(x, sizes, reduction, **options)


def everything(dtype: np.dtype) -> Results:
    """What every build of one commit gives to the bit."""
    yield from promised(dtype)
    yield from argmax_uses(dtype)
    yield from minima(dtype)
    yield from any_reductions(dtype)
    yield from large_windows(dtype)
    yield from statistics(dtype)
    if dtype in FLOATS:
        yield from noises(dtype)
        yield from summed_poolings(dtype)
        yield from sparse_backward(dtype)


def canonical_bytes(array: np.ndarray) -> bytes:
    """The dtype, shape and values, without the sign and payload of a NaN."""
    header = f"{array.dtype} {array.shape}".encode()
    if array.dtype in FLOATS:
        array = array.astype(np.float64)
        array[np.isnan(array)] = np.nan
    return header + array.tobytes()


@np.errstate(invalid="ignore")
def digests(calls: Callable[[np.dtype], Results]) -> dict[str, str]:
    hashes: dict[str, Any] = {}
    for dtype in FLOATS + INTEGERS:
        for name, result in calls(dtype):
            hashes.setdefault(f"{name} {dtype}", hashlib.sha256()).update(canonical_bytes(result))
    return {name: value.hexdigest() for name, value in hashes.items()}


def differences(actual: dict[str, str], expected: dict[str, str]) -> list[str]:
    """A digest that only one side has is a difference too."""
    return [name for name in actual | expected if actual.get(name) != expected.get(name)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--write", type=Path, help="save the digests of this build")
    action.add_argument("--check", type=Path, help="compare with saved digests")
    parser.add_argument("--promised", action="store_true", help="only what holds across releases")
    arguments = parser.parse_args()
    calls = promised if arguments.promised else everything
    if arguments.write:
        arguments.write.parent.mkdir(parents=True, exist_ok=True)
        with backend(bo.isa(), 1):
            arguments.write.write_text(json.dumps(digests(calls), indent=1) + "\n")
        return
    expected = json.loads(arguments.check.read_text())
    _kernels.set_backing_off(False)  # or a busy machine would check on one thread
    for isa in [bo.isa()] if os.environ.get("BLOCKOPS_ISA") else bo.available_isas():
        with backend(isa, 3):
            actual = digests(calls)
        if different := differences(actual, expected):
            sys.exit(f"{isa} gives other bits: {', '.join(different)}")
        print(f"{isa}: all {len(expected)} digests match")


if __name__ == "__main__":
    main()
