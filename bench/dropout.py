"""The dropout cases."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch.nn.functional as F

import blockops as bo
from blockops import _kernels, reference

from . import floor, onnx_peer
from .arrays import as_tensor, check_close, random_array
from .timing import FLOOR, NUMPY, OURS, PYTORCH, Case, Contenders

P, SEED = 0.1, 7
IMAGES, ROWS = (16, 64, 32, 32), (2048, 512)
PLAIN = "plain float32"

VARIANTS: dict[str, tuple[str, tuple[int, ...], dict[str, Any]]] = {
    "alpha": ("alpha_dropout", ROWS, {}),
    "noise shape, a channel": ("dropout", IMAGES, {"noise_shape": (None, None, 1, 1)}),
    "noise shape, shared by rows": ("dropout", ROWS, {"noise_shape": (1, None)}),
    "shard": ("dropout", ROWS, {"shard": bo.Shard((8192, 2048), (1024, 512))}),
    "shard, odd origin": ("dropout", ROWS, {"shard": bo.Shard((8192, 2051), (1001, 3))}),
    "sample ids": ("dropout", ROWS, {"sample_ids": np.arange(ROWS[0])[::-1] * 37}),
}


def _check_random_mask(name: str, result: Any, x: np.ndarray) -> None:
    """A peer draws its own mask, so it is held to the rate and to the values that it keeps."""
    kept = np.asarray((result != 0) | (result != result))
    check_close(name, result, (x.astype(np.float64) * kept / (1 - P)).astype(x.dtype))
    if abs(kept.mean() - (1 - P)) > 6 * (P * (1 - P) / x.size) ** 0.5:
        raise AssertionError(f"{name} keeps {kept.mean()} of its input")


def checked(function: str, *arrays: np.ndarray, **options: Any) -> partial[np.ndarray]:
    call = partial(getattr(bo, function), *arrays, P, seed=SEED, **options)
    if not np.array_equal(call(), getattr(reference, function)(*arrays, P, seed=SEED, **options)):
        raise AssertionError(f"{function} differs from its reference")
    return call


def against_peers(x: np.ndarray, with_onnx: bool = True) -> Contenders:
    generator, scale = np.random.default_rng(SEED), x.dtype.type(1 / (1 - P))
    peers: Contenders = {
        NUMPY: lambda: x * (generator.random(x.shape, dtype=np.float32) >= P) * scale,
        PYTORCH: partial(F.dropout, as_tensor(x), P),
    }
    if with_onnx:
        peers |= onnx_peer.sessions("Dropout", x, {"ratio": np.float32(P), "training": True})
    for name, call in peers.items():
        _check_random_mask(name, call(), x)
    ours = checked("dropout", x)
    return {OURS: ours, **peers, FLOOR: floor.stream((x, ours()))}


def _allocating(size: int) -> Contenders:
    x = random_array((size,))
    return against_peers(x) | {FLOOR: floor.multiply(x, random_array(x.shape))}


def _into_out(size: int) -> Contenders:
    x, out = random_array((size,)), random_array((size,))
    return {OURS: partial(checked("dropout", x), out=out), FLOOR: floor.multiply(x, out)}


def _against_plain(function: str, x: np.ndarray, **options: Any) -> Contenders:
    return {OURS: checked(function, x, **options), PLAIN: checked("dropout", random_array(x.shape))}


def _avx2_against_sse2(size: int) -> Contenders:
    x, out, usual = random_array((size,)), random_array((size,)), bo.isa()
    call = partial(checked("dropout", x), out=out)

    def on(isa: str) -> None:
        _kernels.select_isa(isa)
        call()
        _kernels.select_isa(usual)

    return {OURS: partial(on, "avx2"), "SSE2": partial(on, "portable")}


def _fused() -> Contenders:
    x, residual, bias = random_array(ROWS), random_array(ROWS), random_array(ROWS[1:])
    ours = checked("dropout_add", x, residual, bias=bias)

    def unfused() -> np.ndarray:
        return residual + bo.dropout(x + bias, P, seed=SEED)

    check_close("unfused", unfused(), ours())
    return {OURS: ours, "unfused": unfused}


def cases() -> Iterator[Case]:
    for size in (100, 1000, 10_000, 2**17, 2**20, 2**24):
        yield Case("dropout", f"{size:,} elements", partial(_allocating, size))
    for size in (2**20, 2**24):
        yield Case("dropout with out=", f"{size:,} elements", partial(_into_out, size))
    for size in (2**15, 2**16) if "avx2" in bo.available_isas() else ():
        yield Case("dropout on AVX2", f"{size:,} elements", partial(_avx2_against_sse2, size), threads=1)
    for dtype, size in product(("float16", "bfloat16"), (2**20, 2**24)):
        yield Case(
            "16-bit dropout",
            f"{dtype}, {size:,} elements",
            lambda d=dtype, n=size: _against_plain("dropout", random_array((n,), d)),
        )
    for name, (function, shape, options) in VARIANTS.items():
        yield Case(
            "dropout variants",
            name,
            lambda f=function, s=shape, o=options: _against_plain(f, random_array(s), **o),
        )
    permuted = {
        "channels-last": lambda: random_array(IMAGES, channels_last=True),
        "channels-last, 3 channels": lambda: random_array((8, 3, 224, 224), channels_last=True),
        "channels-last, 16 channels": lambda: random_array((16, 16, 64, 64), channels_last=True),
        "transposed": lambda: random_array(ROWS).T,
    }
    for name, make in permuted.items():
        yield Case("permuted dropout", name, lambda make=make: _against_plain("dropout", make()))
    yield Case("dropout_add", "2048x512 with a bias", _fused)
