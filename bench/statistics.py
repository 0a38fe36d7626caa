"""Modes, medians, variances and gaps, in blocks and in moving windows, and from xarray."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import bottleneck
import numba
import numbagg
import numpy as np
import skimage.measure
import tinybrain
import xarray

import blockops as bo
import blockops.xarray

from .arrays import check_close, random_array
from .timing import OURS, Case, Contenders

MEAN, TINYBRAIN = "mean", "tinybrain"
VOLUME, RASTER, GRID = (128, 512, 512), (4096, 4096), (48, 720, 1440)
MOVING = {
    "a series": ((10_000_000,), 0, 100),
    "rows": ((2000, 4000), 1, 20),
    "rows, wide": ((2000, 4000), 1, 1000),
    "columns": ((2000, 4000), 0, 20),
}


def _with_nans(shape: tuple[int, ...], dtype: str) -> np.ndarray:
    x = random_array(shape, dtype)
    x[np.random.default_rng(1).random(shape, np.float32) < 0.1] = np.nan
    return x


def _labels(dtype: str) -> np.ndarray:
    """Cells of about 5 x 5 x 5, in Fortran order, which tinybrain is made for."""
    cells = np.random.default_rng(0).integers(1, 250, [size // 5 + 1 for size in VOLUME], dtype)
    return cells[np.ix_(*(np.arange(size) // 5 for size in VOLUME))].T


def _mode(dtype: str, sizes: tuple[int, ...], order: str) -> Contenders:
    x = _labels(dtype).copy(order)
    peer = partial(tinybrain.downsample_segmentation, x, sizes)
    ours = partial(bo.block_reduce, x, sizes, "mode")
    # In C order its 2x2x2 gives other labels, so it is given Fortran order there too.
    if order == "C" and sizes == (2, 2, 2):
        peer = partial(tinybrain.downsample_segmentation, x.copy("F"), sizes)
    # It has another rule for ties.
    if np.mean(peer()[0].reshape(ours().shape) == ours()) < 0.5:
        raise AssertionError("the result of tinybrain differs")
    return {OURS: ours, MEAN: partial(bo.block_reduce, x, sizes), TINYBRAIN: peer}


def _block(function: Callable[..., np.ndarray], dtype: str, size: int) -> Contenders:
    x = random_array(RASTER, dtype)
    contenders: Contenders = {
        OURS: partial(bo.block_reduce, x, size, function),
        MEAN: partial(bo.block_reduce, x, size),
    }
    if dtype == "float32" and size == 4:
        contenders["scikit-image"] = partial(skimage.measure.block_reduce, x, size, function)
        check_close("scikit-image", contenders["scikit-image"](), contenders[OURS]())
    return contenders


def _gaps(kind: str, dtype: str, size: int) -> Contenders:
    clean, x = random_array(RASTER, dtype), random_array(RASTER, dtype)
    is_gap = np.random.default_rng(1).random(RASTER, np.float32) < 0.1
    x[is_gap] = np.nan if kind == "skip_nan" else 0
    given = np.ma.MaskedArray(x, is_gap) if kind == "mask" else x
    ours = partial(
        bo.block_reduce, given, size, skip_nan=kind == "skip_nan", nodata=0 if kind == "nodata" else None
    )
    return {OURS: ours, MEAN: partial(bo.block_reduce, clean, size)}


def _moving(name: str, dtype: str, shape: tuple[int, ...], axis: int, window: int) -> Contenders:
    numba.set_num_threads(bo.get_num_threads())
    x, ddof = _with_nans(shape, dtype), int(name == "std")
    contenders: Contenders = {
        OURS: partial(bo.moving_reduce, x, {axis: window}, name, skip_nan=True, min_count=2, ddof=ddof),
        "bottleneck": partial(getattr(bottleneck, f"move_{name}"), x, window, 2, axis, *[ddof][:ddof]),
    }
    if hasattr(numbagg, f"move_{name}"):
        contenders["numbagg"] = partial(
            getattr(numbagg, f"move_{name}"), x, window=window, min_count=2, axis=axis
        )
    # Their running sums drift.
    expected = contenders[OURS]()
    for peer, call in contenders.items():
        if not np.allclose(call(), expected, atol=0.05, equal_nan=True):
            raise AssertionError(f"the result of {peer} differs")
    return contenders


def _accessor(call: Callable[[object], xarray.DataArray]) -> Contenders:
    """Beside xarray as it is installed by default, and with its optional accelerators."""
    numba.set_num_threads(bo.get_num_threads())
    dims = "time", "y", "x"
    data = xarray.DataArray(
        _with_nans(GRID, "float32"), dict(zip(dims, map(np.arange, GRID), strict=True)), dims
    )

    def plain() -> xarray.DataArray:
        with xarray.set_options(use_bottleneck=False, use_numbagg=False):
            return call(data)

    def accelerated() -> xarray.DataArray:
        with xarray.set_options(use_bottleneck=True, use_numbagg=True):
            return call(data)

    ours = partial(call, blockops.xarray.Accessor(data))
    xarray.testing.assert_allclose(ours(), accelerated(), atol=1e-5)
    return {OURS: ours, "xarray": plain, "accelerated xarray": accelerated}


def _problems() -> Iterator[Case]:
    for dtype, sizes, order in product(("uint8", "uint32", "uint64"), ((2, 2, 1), (2, 2, 2)), "FC"):
        yield Case(
            "mode",
            f"{'x'.join(map(str, sizes))}, {dtype}, {order} order",
            partial(_mode, dtype, sizes, order),
        )
    for dtype, size in product(("float32", "uint16"), (2, 3, 4)):
        yield Case("median", f"{size}x{size}, {dtype}", partial(_block, np.median, dtype, size))
    for dtype, size in product(("float32", "float64", "uint16"), (2, 4)):
        yield Case("standard deviation", f"{size}x{size}, {dtype}", partial(_block, np.std, dtype, size))
    for kind, dtype, size in product(("nodata", "mask", "skip_nan"), ("float32", "int16"), (2, 4)):
        if kind != "skip_nan" or dtype == "float32":
            yield Case("gaps", f"{kind}, {size}x{size}, {dtype}", partial(_gaps, kind, dtype, size))
    for name, dtype, label in product(("mean", "max", "std"), ("float32", "float64"), MOVING):
        yield Case(
            "moving windows", f"{name} of {label}, {dtype}", partial(_moving, name, dtype, *MOVING[label])
        )


def cases() -> Iterator[Case]:
    for case in _problems():
        yield case._replace(name=f"{case.name}, one thread", threads=1)
        yield case._replace(name=f"{case.name}, all threads")
    yield Case("xarray", "coarsen 4x4, mean", partial(_accessor, lambda data: data.coarsen(y=4, x=4).mean()))
    yield Case("xarray", "rolling 7, max", partial(_accessor, lambda data: data.rolling(time=7).max()))
