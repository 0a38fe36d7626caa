"""Statistics of blocks and of moving windows, along any axes and with gaps."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from .. import _kernels
from .._core.arguments import Ints, Shape, finite, flag, frozen, integer, show
from .._core.arrays import Array, as_maskable, is_float, native
from .._core.lazy import check_out, is_lazy
from .._kernels import COUNT, MAX, MEAN, MEDIAN, MIN, MODE, STD, SUM, VAR
from .gaps import held_as, kernel_nodata, masked_like, read_nodata
from .operation import Operation, Placeholder
from .pooling import as_dtype, float_result, reduction_code

Sizes = Ints | Mapping[int, int]
MovingReduction = Literal["mean", "sum", "max", "min", "var", "std", "count"] | Callable[..., Any]
BlockReduction = MovingReduction | Literal["median", "mode"]
Options = tuple[int, bool, float | None, int | None, float, np.dtype[Any] | None]

MOVING_CODES = {"mean": MEAN, "sum": SUM, "max": MAX, "min": MIN, "var": VAR, "std": STD, "count": COUNT}
BLOCK_CODES = MOVING_CODES | {"median": MEDIAN, "mode": MODE}

# NumPy's functions, each with its reduction and whether it skips NaN.
_FUNCTIONS: dict[Any, tuple[str, bool]] = {
    getattr(module, prefix + name): (name, prefix == "nan")
    for name in ("mean", "sum", "max", "min", "var", "std", "median")
    for module, prefix in ((np, ""), (np, "nan"), (np.ma, ""))
} | {np.amax: ("max", False), np.amin: ("min", False), np.ma.count: ("count", False)}
# More than any window has elements.
_MOST = 2**60


def read_sizes(name: str, value: Any, shape: Shape) -> Shape:
    """One for each axis, from an int for all, an int for each, or `{axis: size}`."""
    if type(value) is not tuple and isinstance(value, Mapping):
        sizes = [1] * len(shape)
        axes = [integer(f"each axis of {name}", axis, -len(shape), len(shape)) % len(shape) for axis in value]
        if len(set(axes)) < len(axes):
            raise ValueError(f"{name} gives an axis of shape {shape} twice: {show(value)}")
        for axis, size in zip(axes, value.values(), strict=True):
            sizes[axis] = integer(name, size, 1)
        return tuple(sizes)
    given = frozen(value)
    if not isinstance(given, tuple):
        return (integer(name, given, 1),) * len(shape)
    if len(given) != len(shape):
        raise ValueError(f"{name} must have one entry for each axis of shape {shape}, got {show(value)}")
    return tuple([integer(name, size, 1) for size in given])


def read_options(
    codes: dict[str, int], reduction: Any, skip_nan: Any, nodata: Any, min_count: Any, ddof: Any, dtype: Any
) -> Options:
    """The first fields of a Statistic."""
    skips_nan = flag("skip_nan", skip_nan)
    if type(reduction) is not str and any(reduction is function for function in _FUNCTIONS):
        reduction, is_nan_function = _FUNCTIONS[reduction]
        skips_nan |= is_nan_function
    code = reduction_code(reduction, codes)
    if nodata is not None:
        nodata = read_nodata(nodata)
        skips_nan |= nodata != nodata
    if min_count is not None:
        min_count = min(integer("min_count", min_count, 0), _MOST)
    if type(ddof) is not int or ddof:
        ddof = finite("ddof", ddof)
        if ddof < 0 or (ddof and code not in (VAR, STD)):
            raise ValueError(
                f"ddof is for 'var' and 'std', and must not be negative, got {ddof:g} for {reduction!r}"
            )
    return code, skips_nan, nodata, min_count, min(ddof, _MOST), as_dtype(dtype)


@dataclass(slots=True)
class Statistic(Operation):
    reduction: int
    skips_nan: bool
    nodata: float | None
    min_count: int | None
    ddof: float
    dtype: np.dtype[Any] | None
    sizes: Shape  # of a block, or how far a moving window reaches back
    after: Shape | None = None  # how far a moving window reaches forward

    def read(self, name: str, x: Any) -> Array:
        return as_maskable(name, x)

    def fewest_elements(self, shape: Shape) -> int:
        """Those of the smallest block or window."""
        raise NotImplementedError

    def result_dtype(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        # The kernel checks that the arguments suit the dtype, even on an empty array.
        trial = replace(self, sizes=(1,), after=None)
        return Statistic.run(trial, self.read("x", np.empty(0, dtype)), None, checks_missing=False).dtype

    def least_count(self, is_masked: bool) -> int:
        if self.min_count is not None:
            return self.min_count
        sums_nans_to_zero = self.reduction == SUM and self.nodata is None and not is_masked
        return 0 if self.reduction == COUNT or sums_nans_to_zero else 1

    def check_missing(self, shape: Shape, dtype: np.dtype[Any]) -> None:
        """For an input without a mask: raises if a result may be missing, and cannot show it."""
        least, nodata = max(self.least_count(False), int(self.reduction not in (SUM, COUNT))), self.nodata
        has_invalid = nodata is not None or (self.skips_nan and is_float(dtype))
        if least <= (0 if has_invalid else self.fewest_elements(shape)) or 0 in shape:
            return
        result = self.dtype or _kernels.pooled_dtype(self.reduction, native(dtype))
        if nodata is None and not is_float(result):
            raise TypeError(
                f"with min_count={least} a result may be missing, and {result} has no NaN for that; "
                "give nodata=, or a masked array"
            )
        if nodata is not None and held_as(nodata, result) is None:
            raise TypeError(f"a result may be missing, and {result} cannot hold nodata {show(nodata)}")

    def apply(self, x: Any, out: Any = None, name: str = "x") -> Any:
        if type(x) is not np.ndarray and is_lazy(x):
            check_out(
                np.ma.getdata(out) if isinstance(out, np.ma.MaskedArray) else out, self.result_shape(x.shape)
            )
            if type(x) is Placeholder:
                return self
            x = self.read(name, x)
        return self.run(x, out)

    def run(self, x: Array, out: Any, checks_missing: bool = True) -> Array:
        dtype, is_masked = float_result(self.dtype, self.reduction, x.dtype), type(x) is not np.ndarray
        nodata = None
        if self.nodata is not None:
            own = native(x.dtype)
            nodata = kernel_nodata(self.nodata, own, dtype or _kernels.pooled_dtype(self.reduction, own))
        options = self.skips_nan, dtype, self.ddof, self.least_count(is_masked), nodata
        if not is_masked:
            if checks_missing and (nodata or self.min_count):
                self.check_missing(x.shape, x.dtype)
            return _kernels.reduce_windows(self.sizes, self.after, self.reduction, x, out, *options)
        if out is not None and not isinstance(out, np.ma.MaskedArray):
            raise TypeError(f"x is a masked array, so out must be one too, got {type(out).__name__}")
        if (
            out is not None
            and out.mask is not np.ma.nomask
            and (out.hardmask or not out.mask.flags.writeable)
        ):
            raise ValueError(f"the mask of out is hard or read-only (shape {out.shape})")
        mask: Any = None if np.ma.getmask(x) is np.ma.nomask else np.ma.getmask(x)
        values, into = np.asarray(x), None if out is None else np.asarray(out)
        y, is_missing = _kernels.reduce_windows(
            self.sizes, self.after, self.reduction, values, into, *options, mask, True
        )
        return masked_like(x, y, is_missing, out)


@dataclass(slots=True)
class Blocks(Statistic):
    kept: tuple[slice, ...] | None = None  # the whole blocks, if there are others to drop

    def result_shape(self, shape: Shape) -> Shape:
        pairs = zip(shape, self.sizes, strict=True)
        return tuple(length // size if self.kept else -(-length // size) for length, size in pairs)

    def joined_axes(self, shape: Shape) -> tuple[int, ...]:
        return tuple(axis for axis, size in enumerate(self.sizes) if size > 1)

    def fewest_elements(self, shape: Shape) -> int:
        return math.prod(length % size or size for length, size in zip(shape, self.sizes, strict=True))

    def run(self, x: Array, out: Any, checks_missing: bool = True) -> Array:
        return Statistic.run(self, x[self.kept] if self.kept else x, out, checks_missing)


class MovingWindows(Statistic):
    __slots__ = ()
    after: Shape

    def result_shape(self, shape: Shape) -> Shape:
        return shape

    def joined_axes(self, shape: Shape) -> tuple[int, ...]:
        return tuple(axis for axis, reach in enumerate(self.sizes) if reach)

    def fewest_elements(self, shape: Shape) -> int:
        return math.prod(reach + 1 for reach in self.after)


def blocks_of(options: Options, shape: Shape, block_size: Any, edge: Any) -> Blocks:
    sizes = read_sizes("block_size", block_size, shape)
    if not isinstance(edge, str) or edge not in ("partial", "trim", "exact"):
        raise ValueError(f"edge must be 'partial', 'trim' or 'exact', got {show(edge)}")
    pairs = list(zip(shape, sizes, strict=True))
    if edge == "partial" or not any(length % size for length, size in pairs):
        return Blocks(*options, tuple([min(size, length or 1) for length, size in pairs]))
    if edge == "exact":
        raise ValueError(f"with edge='exact', block_size {show(block_size)} must divide shape {shape}")
    kept = tuple(slice(length - length % size) for length, size in pairs)
    return Blocks(*options, tuple(min(size, length + 1) for length, size in pairs), kept=kept)


def windows_of(options: Options, shape: Shape, window: Any, center: Any) -> MovingWindows:
    is_centered, before, after = flag("center", center), [], []
    for length, size in zip(shape, read_sizes("window", window, shape), strict=True):
        back, most = size // 2 if is_centered else size - 1, max(0, length - 1)
        before.append(min(back, most))
        after.append(min(size - 1 - back, most))
    return MovingWindows(*options, tuple(before), tuple(after))
