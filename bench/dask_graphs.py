"""Times building Dask graphs on 131,072 aligned chunks, beside `map_blocks` and `map_overlap`."""

import timeit
import tracemalloc
from collections.abc import Callable
from functools import partial

import dask.array as da
import numpy as np

import blockops.dask as bd

LAYOUTS = {
    "64 x 64 x 32 chunks": ((4096, 4096, 2048), 64),
    "131,072 in a row": ((131_072 * 64,), 64),
}


def halved(x: da.Array) -> da.Array:
    chunks = tuple(tuple(size // 2 for size in sizes) for sizes in x.chunks)
    return x.map_blocks(np.asarray, chunks=chunks, meta=x._meta)


CALLS: dict[str, Callable[[da.Array], object]] = {
    "map_blocks": halved,
    "block_reduce": lambda x: bd.block_reduce(x, 2),
    "avg_pool": lambda x: bd.avg_pool(x, 2, axes=range(x.ndim)),
    "max_pool and its gradient": lambda x: bd.max_pool_backward(
        *bd.max_pool(x, 2, axes=range(x.ndim), return_argmax=True)
    ),
    "block_reduce, mode": lambda x: bd.block_reduce(x, 2, "mode", nodata=0),
    "map_overlap": lambda x: x.map_overlap(np.asarray, {0: (6, 0)}, "none", meta=x._meta),
    "moving_reduce": lambda x: bd.moving_reduce(x, {0: 7}),
    "dropout": lambda x: bd.dropout(x, seed=1),
}


def peak_mebibytes(call: Callable[[], object]) -> float:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def main() -> None:
    for layout, (shape, chunks) in LAYOUTS.items():
        x = da.zeros(shape, chunks=chunks, dtype=np.float32)
        for name, build in CALLS.items():
            call = partial(build, x)
            seconds = min(timeit.repeat(call, number=1, repeat=3))
            print(
                f"{layout:20} {name:26} {seconds * 1e3:9.1f} ms {peak_mebibytes(call):7.1f} MiB", flush=True
            )


if __name__ == "__main__":
    main()
