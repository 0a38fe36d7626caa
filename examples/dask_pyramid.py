"""Builds the image pyramid of a volume that is larger than the workers' memory, in one pass over it.

Each level is half the one before along every axis, and goes to a .npy file of its own.

    python examples/dask_pyramid.py                                 # of a made-up volume of 2 GiB
    python examples/dask_pyramid.py --volume scan.npy --output levels/
"""

import argparse
import tempfile
from pathlib import Path

import dask
import dask.array as da
import numpy as np
from dask.utils import format_bytes
from dask_cluster import WORKER_MEMORY, WORKERS, local_cluster
from distributed import Client, progress

import blockops as bo
import blockops.dask as bd

SHAPE, CHUNK, SMALLEST_SIDE = (517, 1450, 1433), 192, 16
Place = tuple[slice, ...]


def read_chunk(path: Path, block_info: dict) -> np.ndarray:
    place = tuple(slice(*bounds) for bounds in block_info[None]["array-location"])
    return np.array(np.load(path, mmap_mode="r")[place])


def write_chunk(path: Path, place: Place, chunk: np.ndarray) -> None:
    np.load(path, mmap_mode="r+")[place] = chunk


def open_volume(path: Path | None) -> da.Array:
    if path is None:
        return da.random.default_rng(0).integers(0, 4096, SHAPE, np.uint16, chunks=CHUNK)
    mapped = np.load(path, mmap_mode="r")
    chunks = da.core.normalize_chunks(CHUNK, mapped.shape)
    return da.map_blocks(read_chunk, path, chunks=chunks, meta=np.empty((0,) * mapped.ndim, mapped.dtype))


def pyramid(volume: da.Array) -> list[da.Array]:
    levels = [bd.block_reduce(volume, 2)]
    while max(levels[-1].shape) >= 2 * SMALLEST_SIDE:
        levels.append(bd.block_reduce(levels[-1], 2))
    return levels


def writing(level: da.Array, path: Path) -> list:
    np.lib.format.open_memmap(path, "w+", level.dtype, level.shape)
    chunks = level.to_delayed(optimize_graph=False).ravel()
    places = da.core.slices_from_chunks(level.chunks)
    return [
        dask.delayed(write_chunk)(path, place, chunk) for place, chunk in zip(places, chunks, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--volume", type=Path, help="a .npy file")
    parser.add_argument("--output", type=Path, help="a folder for the levels (default: a temporary one)")
    options = parser.parse_args()
    volume = open_volume(options.volume)
    print(f"{format_bytes(volume.nbytes)} of {volume.dtype}", end=", ")
    print(f"on {WORKERS} workers of {format_bytes(WORKER_MEMORY)} each")
    with tempfile.TemporaryDirectory() as temporary, local_cluster() as cluster, Client(cluster) as client:
        folder, levels = (options.output or Path(temporary)).resolve(), pyramid(volume)
        folder.mkdir(parents=True, exist_ok=True)
        paths = [folder / f"level_{number}.npy" for number in range(1, len(levels) + 1)]
        futures = client.compute(
            [task for pair in zip(levels, paths, strict=True) for task in writing(*pair)]
        )
        progress(futures)
        client.gather(futures)
        print()
        # The far corner has the blocks that are cut short.
        corner = tuple(slice(max(0, size - 300) // 2 * 2, None) for size in volume.shape)
        above, matches = volume[corner].compute(), []
        for path in paths:
            level, expected = np.load(path, mmap_mode="r"), bo.block_reduce(above, 2)
            found = level[tuple(slice(-size, None) for size in expected.shape)]
            matches.append(np.array_equal(found, expected, equal_nan=True))
            print(f"{path.name}: {level.shape}")
            above = level
    print(f"Equal to one process: {all(matches)}")
    if not all(matches):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
