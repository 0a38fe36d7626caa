"""Pooling in plain NumPy, written for speed: whole-array operations on strided slices, in place, with no
padded copy. Which way is fastest depends on the window and the layout, so each is a contender."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from .timing import NUMPY, Contenders

Index = tuple[slice, ...]
Axes = tuple[int, ...]
COMBINE = {"max": np.maximum, "avg": np.add}


class Window(NamedTuple):
    kernel: int
    stride: int
    padding: int

    def outputs(self, size: int) -> int:
        return (size + 2 * self.padding - self.kernel) // self.stride + 1

    def _taps_along(self, size: int) -> Iterator[tuple[slice, slice]]:
        for offset in range(-self.padding, self.kernel - self.padding):
            first = max(0, -(offset // self.stride))
            end = min(self.outputs(size), (size - 1 - offset) // self.stride + 1)
            if first < end:
                inputs = first * self.stride + offset, (end - 1) * self.stride + offset + 1
                yield slice(first, end), slice(*inputs, self.stride)

    def taps(self, shape: tuple[int, ...], axes: Axes) -> list[tuple[Index, Index]]:
        """For each tap, the outputs for which it is not padding, and the inputs that they read."""
        whole = [(slice(None), slice(None))]
        along = [self._taps_along(size) if axis in axes else whole for axis, size in enumerate(shape)]
        return [tuple(zip(*pairs, strict=True)) for pairs in product(*along)]


def _pool(kind: str, x: np.ndarray, window: Window, axes: Axes) -> np.ndarray:
    shape = tuple(window.outputs(size) if axis in axes else size for axis, size in enumerate(x.shape))
    # The taps that every output has come first, and save filling the result.
    taps = sorted(window.taps(x.shape, axes), key=lambda tap: -x[tap[1]].size)
    y = np.empty_like(x, shape=shape)
    if len(taps) > 1 and x[taps[1][1]].shape == shape:
        COMBINE[kind](x[taps.pop(0)[1]], x[taps.pop(0)[1]], out=y)
    elif x[taps[0][1]].shape == shape:
        y[...] = x[taps.pop(0)[1]]
    else:
        y.fill(-np.inf if kind == "max" else 0)
    for outputs, inputs in taps:
        COMBINE[kind](y[outputs], x[inputs], out=y[outputs])
    return y


def _unpool(
    kind: str, x: np.ndarray, y: np.ndarray, window: Window, axes: Axes, grad: np.ndarray
) -> np.ndarray:
    result = np.zeros_like(x)
    is_unclaimed = np.ones_like(y, bool) if kind == "max" else None
    for outputs, inputs in window.taps(x.shape, axes):
        share = grad[outputs]
        if is_unclaimed is not None:
            wins = x[inputs] == y[outputs]
            wins &= is_unclaimed[outputs]
            is_unclaimed[outputs] ^= wins
            share = share * wins
        if window.kernel > window.stride:
            result[inputs] += share
        else:
            result[inputs] = share
    return result


def _by_slices(
    kind: str, x: np.ndarray, window: Window, stages: Sequence[Axes], grad: np.ndarray | None
) -> np.ndarray:
    """Pools the axes of each stage together. Returns the result, or with `grad` the gradient."""
    levels = [x]
    for axes in stages:
        levels.append(_pool(kind, levels[-1], window, axes))
    if kind == "avg":
        scale = 1 / window.kernel ** (x.ndim - 2)
        levels[-1] *= scale
        grad = None if grad is None else grad * scale
    if grad is None:
        return levels[-1]
    for axes in reversed(stages):
        y = levels.pop()
        grad = _unpool(kind, levels[-1], y, window, axes, grad)
    return grad


def _global_average(x: np.ndarray, by_product: bool, grad: np.ndarray | None) -> np.ndarray:
    planes = x.reshape(*x.shape[:2], -1)
    scale = 1 / planes.shape[2]
    y = planes @ np.full(planes.shape[2], scale, x.dtype) if by_product else planes.mean(2)
    if grad is None:
        return y.reshape(y.shape + (1,) * (x.ndim - 2))
    result = np.empty_like(x)
    result[...] = grad * scale
    return result


def contenders(kind: str, x: np.ndarray, window: tuple[int, ...], grad: np.ndarray | None) -> Contenders:
    """For `window` as in `Pooling`. Of the adaptive poolings it has only the global average."""
    if (kind, window) == ("avg", (1,)):
        ways = {"mean": False, "matrix product": True}
        return {f"{NUMPY}, {name}": partial(_global_average, x, way, grad) for name, way in ways.items()}
    axes = tuple(range(2, x.ndim))
    apart = tuple((axis,) for axis in axes)
    plans = {apart[::-1]: "last axis first"}
    # Any other order would give a tie to another tap.
    if kind == "avg" or grad is None:
        plans[apart] = "first axis first"
    if window[0] <= 3:
        plans[axes,] = "tap by tap"
    return {
        f"{NUMPY}, {name}": partial(_by_slices, kind, x, Window(*window), stages, grad)
        for stages, name in plans.items()
    }
