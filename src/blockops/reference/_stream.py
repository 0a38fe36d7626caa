"""The mask stream, version 1."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ._arguments import Array, Seed, read_key

_LOW = np.uint64(0xFFFFFFFF)
_HALF = np.uint64(32)


def philox(counter: Sequence[ArrayLike], key: Sequence[int]) -> Array:
    """Philox4x32-10 of four counter words, which broadcast, and two key words. Words come last."""
    c0, c1, c2, c3 = (np.asarray(word, np.uint64) for word in counter)
    for step in range(10):
        k0 = np.uint64((key[0] + step * 0x9E3779B9) % 2**32)
        k1 = np.uint64((key[1] + step * 0xBB67AE85) % 2**32)
        p0, p1 = c0 * np.uint64(0xD2511F53), c2 * np.uint64(0xCD9E8D57)
        c0, c1, c2, c3 = (p1 >> _HALF) ^ c1 ^ k0, p1 & _LOW, (p0 >> _HALF) ^ c3 ^ k1, p0 & _LOW
    return np.stack(np.broadcast_arrays(c0, c1, c2, c3), axis=-1).astype("<u4")


def draws(indices: ArrayLike, seed: Seed) -> Array:
    """The uint32 draw of each stream index. An element is dropped if it is below `round(p * 2**32)`."""
    run, stream, step = read_key(seed)
    flat = np.asarray(indices, np.int64).ravel()
    is_new = np.diff(flat >> 3, prepend=-1) != 0
    blocks, places = (flat[is_new] >> 3).astype(np.uint64), (np.cumsum(is_new) - 1) * 8 + (flat & 7)

    def half(plane: int) -> Array:
        counter = blocks & _LOW, blocks >> _HALF | np.uint64(plane << 28), stream, step
        return philox(counter, (run % 2**32, run >> 32)).view("<u2").ravel()[places].astype(np.uint32)

    return (half(0) << np.uint32(16) | half(1)).reshape(np.shape(indices))
