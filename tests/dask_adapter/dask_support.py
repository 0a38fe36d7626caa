"""Awkward chunkings, and a way to compute that trusts none of an array's claims."""

import itertools

import dask
import dask.array as da
import numpy as np
from hypothesis import strategies as st


@st.composite
def chunkings(draw, shape):
    """Uneven chunks, some of them empty, and few enough to keep the graph small."""
    most_cuts = {1: 6, 2: 4, 3: 2}.get(len(shape), 2)
    chunks = []
    for size in shape:
        cuts = draw(st.lists(st.integers(0, size), max_size=most_cuts if size > 3 else 1))
        chunks.append(tuple(np.diff([0, *sorted(cuts), size]).tolist()))
    return tuple(chunks)


def random_chunks(rng, shape):
    """The same from a NumPy generator."""
    cuts = [np.sort(rng.integers(0, size + 1, rng.integers(4))) for size in shape]
    return tuple(tuple(np.diff([0, *own, size]).tolist()) for own, size in zip(cuts, shape, strict=True))


def chunked(draw, array):
    return da.from_array(array, chunks=draw(chunkings(array.shape)))


def computed(array):
    """The values, after checking that each chunk has the shape and dtype that the array declares.

    The graph is optimised as in `compute`, and with a step after it for Dask to fuse it with.
    """
    (optimised,) = dask.optimize(array.map_blocks(np.asarray, meta=array._meta))
    chunks = dask.get(dict(optimised.dask), list(dask.core.flatten(optimised.__dask_keys__())))
    result = np.empty(array.shape, array.dtype)
    places = da.core.slices_from_chunks(array.chunks)
    for chunk, shape, place in zip(chunks, itertools.product(*array.chunks), places, strict=True):
        assert (chunk.shape, chunk.dtype) == (shape, array.dtype)
        result[place] = chunk
    return result
