"""Views, integers, gaps and sequences, on one thread and on all."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import bottleneck
import cv2
import numpy as np
import skimage.measure
import torch
import xarray

import blockops as bo

from .arrays import as_tensor, check_close, random_array
from .timing import NUMPY, OURS, PYTORCH, Call, Case, Contenders

OPENCV, SKIMAGE, DENSE, PLAIN = "OpenCV", "scikit-image", "dense", "plain"
SIDE = 2048
View = Callable[[str], np.ndarray]


def _image(*shape: int, dtype: str) -> np.ndarray:
    return random_array(shape, dtype)


IN_PLACE: dict[str, View] = {
    "crop": lambda dtype: _image(SIDE + 50, SIDE + 70, dtype=dtype)[20:-30, 33:-37],
    "transpose": lambda dtype: _image(SIDE, SIDE, dtype=dtype).T,
    "Fortran order, 3 channels": lambda dtype: np.asfortranarray(_image(SIDE, SIDE, 3, dtype=dtype)),
}
STAGED: dict[str, View] = {
    "upside down": lambda dtype: _image(SIDE, SIDE, dtype=dtype)[::-1],
    "mirrored": lambda dtype: _image(SIDE, SIDE, dtype=dtype)[:, ::-1],
    "every other row and column": lambda dtype: _image(2 * SIDE, 2 * SIDE, dtype=dtype)[::2, ::2],
    "rgb[..., ::-1]": lambda dtype: _image(SIDE, SIDE, 3, dtype=dtype)[..., ::-1],
    "rgba[..., :3]": lambda dtype: _image(SIDE, SIDE, 4, dtype=dtype)[..., :3],
    "swapped bytes": lambda dtype: _image(SIDE, SIDE, dtype=dtype).astype(np.dtype(dtype).newbyteorder()),
}
OPERATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "max 2/2": partial(bo.max_pool, kernel_size=2, axes=(0, 1)),
    "mean 3/2": partial(bo.avg_pool, kernel_size=3, stride=2, axes=(0, 1)),
}


def _checked(contenders: Contenders) -> Contenders:
    expected = contenders[OURS]()
    assert isinstance(expected, np.ndarray)
    for name, call in contenders.items():
        check_close(name, call(), expected)
    return contenders


def _view(make: View, dtype: str, operation: Callable[[np.ndarray], np.ndarray]) -> Contenders:
    view = make(dtype)
    dense = _image(*view.shape, dtype=dtype)
    dense[...] = view
    return _checked({OURS: partial(operation, view), DENSE: partial(operation, dense)})


def _halving(dtype: str, channels: int) -> Contenders:
    x = _image(SIDE, SIDE, channels, dtype=dtype)
    resize = partial(cv2.resize, x, (SIDE // 2, SIDE // 2), interpolation=cv2.INTER_AREA)
    ours = partial(bo.block_reduce, x, (2, 2, 1))
    # OpenCV rounds halves up.
    if np.abs(resize().reshape(ours().shape).astype(int) - ours()).max() > 1:
        raise AssertionError("the result of OpenCV differs")
    return {
        OURS: ours,
        OPENCV: resize,
        SKIMAGE: partial(skimage.measure.block_reduce, x, (2, 2, 1), np.mean),
    }


def _dilation(kernel: int) -> Contenders:
    x = _image(SIDE, SIDE, dtype="uint8")
    ours = partial(bo.max_pool, x, kernel, 1, kernel // 2, axes=(0, 1))
    return _checked({OURS: ours, OPENCV: partial(cv2.dilate, x, np.ones((kernel, kernel), np.uint8))})


def _gaps(name: str, dtype: str, window: tuple[int, ...], axes: tuple[int, ...]) -> Contenders:
    """The plain call gets data without NaNs, on which it is fastest."""
    clean, x = _image(SIDE, SIDE, dtype=dtype), _image(SIDE, SIDE, dtype=dtype)
    x[np.random.default_rng(1).random(x.shape) < 0.1] = np.nan
    pool = partial(getattr(bo, "avg_pool" if name == "mean" else f"{name}_pool"), axes=axes)
    peers: dict[str, Call] = {}
    if window == (2,):
        peers["xarray"] = lambda: getattr(xarray.DataArray(x).coarsen(dim_0=2, dim_1=2), name)().values
    elif len(axes) == 1:
        peers["bottleneck"] = lambda: getattr(bottleneck, f"move_{name}")(x, window[0], 1)[:, window[0] - 1 :]
    ours = partial(pool, x, *window, skip_nan=True)
    for peer, call in peers.items():
        check_close(peer, np.nan_to_num(np.asarray(call())), np.nan_to_num(ours()))
    return {OURS: ours, PLAIN: partial(pool, clean, *window), **peers}


def _sequences(batch: int, longest: int, form: str, reduction: str) -> Contenders:
    lengths = np.random.default_rng(2).integers(1, longest + 1, batch)
    padded, mask = random_array((batch, longest, 384)), np.arange(longest) < lengths[:, None]
    ragged, offsets = random_array((int(lengths.sum()), 384)), np.r_[0, lengths.cumsum()]
    ragged[...] = padded[mask]
    steps = {"lengths": lengths, "mask": mask.astype(np.int64), "offsets": offsets}[form]
    ours = partial(bo.sequence_pool, ragged if form == "offsets" else padded, reduction, **{form: steps})
    reduceat = partial((np.add if reduction == "sum" else np.maximum).reduceat, ragged, offsets[:-1])
    segments = partial(torch.segment_reduce, as_tensor(ragged), reduction, lengths=torch.from_numpy(lengths))
    pool = bo.global_avg_pool if reduction == "sum" else bo.global_max_pool
    return _checked({OURS: ours, NUMPY: reduceat, PYTORCH: segments}) | {
        "global": partial(pool, padded, axes=1)
    }


def _ten_times(call: Callable[[np.ndarray], object], shape: tuple[int, ...], dtype: str) -> Contenders:
    """The tenth goes through all of the same memory in turn, so that neither finds more of it in cache."""
    x = random_array((10 * shape[0], *shape[1:]), dtype)
    return {OURS: partial(call, x), "ten tenths": lambda: [call(part) for part in np.split(x, 10)]}


def _problems() -> Iterator[Case]:
    for group, views in (("views in place", IN_PLACE), ("other views", STAGED)):
        for (name, make), dtype, label in product(views.items(), ("float32", "uint8"), OPERATIONS):
            dtype = "uint16" if name == "swapped bytes" and dtype == "uint8" else dtype
            yield Case(group, f"{name}, {dtype}, {label}", partial(_view, make, dtype, OPERATIONS[label]))
    for dtype, channels in product(("uint8", "uint16"), (1, 3)):
        yield Case("halving an image", f"{dtype}, {channels} channels", partial(_halving, dtype, channels))
    for kernel in (3, 5, 9, 15, 31, 51):
        yield Case("dilation", f"uint8, {kernel}x{kernel}", partial(_dilation, kernel))
    windows = {"2x2": ((2,), (0, 1)), "3x3/1": ((3, 1, 1), (0, 1)), "20/1": ((20, 1), (1,))}
    for name, dtype, label in product(("mean", "max"), ("float32", "float64"), windows):
        yield Case("skip_nan", f"{name} {label}, {dtype}", partial(_gaps, name, dtype, *windows[label]))
    forms = ("lengths", "sum"), ("mask", "sum"), ("offsets", "sum"), ("offsets", "max")
    for (batch, longest), (form, reduction) in product(((32, 2048), (4096, 16)), forms):
        name = f"{reduction} of {batch} up to {longest} long, by {form}"
        yield Case("sequences", name, partial(_sequences, batch, longest, form, reduction))


def cases() -> Iterator[Case]:
    for case in _problems():
        yield case._replace(name=f"{case.name}, one thread", threads=1)
        yield case._replace(name=f"{case.name}, all threads")
    scaled = {
        "block_reduce": (lambda x: bo.block_reduce(x, 2), (16, 1024, 1024), "uint16"),
        "a mirrored view": (
            lambda x: bo.block_reduce(x[..., ::-1], 2, skip_nan=True),
            (8, 1024, 1024),
            "float32",
        ),
        "mode": (lambda x: bo.block_reduce(x, 2, "mode"), (16, 1024, 1024), "uint16"),
        "median of large blocks": (
            lambda x: bo.block_reduce(x, (len(x), 256, 256), "median"),
            (4, 512, 512),
            "float32",
        ),
        "moving_reduce": (lambda x: bo.moving_reduce(x, {1: 50}, "std"), (8, 512, 1024), "float32"),
        "sequence_pool": (
            lambda x: bo.sequence_pool(x, lengths=np.arange(len(x)) % 64),
            (512, 64, 256),
            "float32",
        ),
    }
    for name, arguments in scaled.items():
        yield Case("ten times the data", name, partial(_ten_times, *arguments))
