"""Single passes of pooling on one thread and in cache, against a copy of as many bytes."""

from collections.abc import Iterator
from functools import partial
from types import ModuleType

import numpy as np

import blockops as bo
from blockops import reference

from .arrays import check_close, random_array
from .timing import OURS, Call, Case, Contenders

COPY = "copy"
PASSES = "max", "max with argmax", "max backward", "average", "average backward"
# The shape, then kernel size, stride and padding.
LAYERS = {
    "ResNet stem, small images": ((1, 64, 56, 56), (3, 2, 1)),
    "ResNet stem, CIFAR": ((2, 64, 16, 16), (3, 2, 1)),
    "ResNet-D shortcut": ((1, 256, 14, 14), (2, 2, 0)),
    "ResNet head": ((2, 512, 7, 7), (7, 1, 0)),
    "ResNet head, CIFAR": ((8, 512, 4, 4), (4, 4, 0)),
    "Inception 3": ((1, 128, 28, 28), (3, 1, 1)),
    "Inception 4": ((1, 480, 14, 14), (3, 1, 1)),
    "Inception 5": ((2, 832, 7, 7), (3, 1, 1)),
    "Inception reduction": ((1, 288, 17, 17), (3, 2, 0)),
    "Inception auxiliary": ((1, 512, 14, 14), (5, 3, 0)),
    "DenseNet transition 1": ((1, 32, 56, 56), (2, 2, 0)),
    "DenseNet transition, CIFAR": ((4, 256, 8, 8), (2, 2, 0)),
    "DenseNet last transition, small images": ((8, 512, 4, 4), (2, 2, 0)),
    "YOLO SPP 5": ((1, 128, 20, 20), (5, 1, 2)),
    "YOLO SPP 9": ((1, 128, 20, 20), (9, 1, 4)),
    "YOLO SPP 13": ((1, 256, 13, 13), (13, 1, 6)),
    "PoolFormer 1": ((1, 32, 56, 56), (3, 1, 1)),
    "PoolFormer 4": ((1, 512, 7, 7), (3, 1, 1)),
    "text CNN 8": ((4, 128, 192), (8, 8, 0)),
    "text CNN 12": ((4, 128, 192), (12, 12, 0)),
    "text CNN 24": ((4, 128, 192), (24, 24, 0)),
}


def calls_of(
    library: ModuleType, x: np.ndarray, grad: np.ndarray, window: tuple[int, ...]
) -> dict[str, Call]:
    argmax = library.max_pool(x, *window, return_argmax=True)[1]
    # A gradient of one position has no layout of its own, so `out` must give it.
    needs_out = library is bo and grad[0, 0].size == 1
    options = {"out": random_array(x.shape, x.dtype.name, not x.flags.c_contiguous)} if needs_out else {}
    calls = [
        partial(library.max_pool, x, *window),
        partial(library.max_pool, x, *window, return_argmax=True),
        partial(library.max_pool_backward, grad, argmax),
        partial(library.avg_pool, x, *window),
        partial(library.avg_pool_backward, grad, x.shape, *window, **options),
    ]
    return dict(zip(PASSES, calls, strict=True))


def contenders(name: str, shape: tuple[int, ...], window: tuple[int, ...], channels_last: bool) -> Contenders:
    x = random_array(shape, channels_last=channels_last)
    grad = random_array(bo.max_pool(x, *window).shape, channels_last=channels_last)
    call = calls_of(bo, x, grad, window)[name]
    result, expected = call(), calls_of(reference, x[:1, :20], grad[:1, :20], window)[name]()
    if name == "max with argmax":
        result, expected = result[1].flat_indices(), expected[1].flat_indices()
    check_close(OURS, result[:1, :20], expected)
    moved = x.nbytes + grad.nbytes + grad.size * (name in ("max with argmax", "max backward"))
    # A copy moves each byte twice. Where its arrays lie can double its time, so the faster of two counts.
    copies = [partial(np.copyto, *(random_array((moved // 2 // x.itemsize,)) for _ in "ab")) for _ in "ab"]
    return {OURS: call, COPY: copies[0], f"{COPY}, elsewhere": copies[1]}


def cases() -> Iterator[Case]:
    for layer, (shape, window) in LAYERS.items():
        for layout in ("channels-first", "channels-last"):
            for name in PASSES:
                prepare = partial(contenders, name, shape, window, layout == "channels-last")
                yield Case("single passes", f"{layer}, {layout}: {name}", prepare, threads=1)
