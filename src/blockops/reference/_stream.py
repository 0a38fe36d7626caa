"""The mask stream and the normal stream, version 1."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ._arguments import Array, Seed, read_key

_LOW = np.uint64(0xFFFFFFFF)
_HALF = np.uint64(32)

# Numerators and denominators, from the highest power.
_MIDDLE = (
    (1.0123856, 1.7402804, 0.2669998, 0.007222295, 3.6686728e-05, 2.445844e-08),
    (1.0, 0.70491266, 0.07224861, 0.0015024148, 6.1938053e-06, 3.3187473e-09),
)
_TAIL = (
    (-3.823024, 8.919381, -2.2425325, -2.75228, 0.03171419),
    (1.0, -0.96191907, -0.27178964, 0.0045684422),
)


def philox(counter: Sequence[ArrayLike], key: Sequence[int]) -> Array:
    """Philox4x32-10 of four counter words, which broadcast, and two key words. Words come last."""
    c0, c1, c2, c3 = (np.asarray(word, np.uint64) for word in counter)
    for step in range(10):
        k0 = np.uint64((key[0] + step * 0x9E3779B9) % 2**32)
        k1 = np.uint64((key[1] + step * 0xBB67AE85) % 2**32)
        p0, p1 = c0 * np.uint64(0xD2511F53), c2 * np.uint64(0xCD9E8D57)
        c0, c1, c2, c3 = (p1 >> _HALF) ^ c1 ^ k0, p1 & _LOW, (p0 >> _HALF) ^ c3 ^ k1, p0 & _LOW
    return np.stack(np.broadcast_arrays(c0, c1, c2, c3), axis=-1).astype("<u4")


def _joined_halves(indices: ArrayLike, seed: Seed, upper_plane: int) -> Array:
    run, stream, step = read_key(seed)
    flat = np.asarray(indices, np.int64).ravel()
    is_new = np.diff(flat >> 3, prepend=-1) != 0
    blocks, places = (flat[is_new] >> 3).astype(np.uint64), (np.cumsum(is_new) - 1) * 8 + (flat & 7)

    def half(plane: int) -> Array:
        counter = blocks & _LOW, blocks >> _HALF | np.uint64(plane << 28), stream, step
        return philox(counter, (run % 2**32, run >> 32)).view("<u2").ravel()[places].astype(np.uint32)

    return (half(upper_plane) << np.uint32(16) | half(upper_plane + 1)).reshape(np.shape(indices))


def draws(indices: ArrayLike, seed: Seed) -> Array:
    """The uint32 draw of each stream index. An element is dropped if it is below `round(p * 2**32)`."""
    return _joined_halves(indices, seed, 0)


def _polynomials(coefficients: Sequence[Sequence[float]], t: Array) -> list[Array]:
    return [np.polyval(np.array(terms, np.float32), t) for terms in coefficients]


def normal_quantile(bits: ArrayLike) -> Array:
    """The float32 that stands for the inverse normal CDF of `(bits + 0.5) / 2**32`. Each step rounds."""
    v, one, half = np.asarray(bits, np.int64).ravel(), np.float32(1), np.float32(0.5)
    from_end = np.minimum(v, 2**32 - 1 - v)
    q = (from_end.astype(np.float32) + half) * np.float32(2**-32)
    above, below = _polynomials(_MIDDLE, q * (one - q))
    size, is_tail = (half - q) * above / below, from_end < 2**23
    above, below = _polynomials(_TAIL, np.sqrt(np.sqrt(np.sqrt(np.sqrt(q[is_tail])))))
    size[is_tail] = above / below
    return np.where(v < 2**31, -size, size).reshape(np.shape(bits))


def normals(indices: ArrayLike, seed: Seed) -> Array:
    """The float32 normal draw of each stream index."""
    return normal_quantile(_joined_halves(indices, seed, 2))
