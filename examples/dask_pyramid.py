"""Builds the image pyramid of a volume that is larger than the workers' memory, in one pass over it.

Each level is half the one before along every axis. It has the means of an image, or the modes of labels.

    python examples/dask_pyramid.py                                 # of a made-up volume of 2 GiB
    python examples/dask_pyramid.py --volume scan.npy --output levels/
    python examples/dask_pyramid.py --volume cells.zarr --labels --output levels.zarr
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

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


def opened(path: Path, mode: str = "r") -> Any:
    """A .npy file, or a Zarr array, which is a folder."""
    if not path.is_dir():
        return np.load(path, mmap_mode=mode)
    import zarr

    return zarr.open_array(path, mode=mode)


def created(folder: Path, name: str, level: da.Array) -> Path:
    if folder.suffix != ".zarr":
        np.lib.format.open_memmap(folder / f"{name}.npy", "w+", level.dtype, level.shape)
        return folder / f"{name}.npy"
    import zarr

    group = zarr.open_group(folder, mode="a")
    group.create_array(name, shape=level.shape, chunks=level.chunksize, dtype=level.dtype, overwrite=True)
    return folder / name


def read_chunk(path: Path, block_info: dict) -> np.ndarray:
    place = tuple(slice(*bounds) for bounds in block_info[None]["array-location"])
    return np.array(opened(path)[place])


def write_chunk(path: Path, place: Place, chunk: np.ndarray) -> None:
    opened(path, "r+")[place] = chunk


def open_volume(path: Path | None, has_labels: bool) -> da.Array:
    if path is None:
        return da.random.default_rng(0).integers(0, 4 if has_labels else 4096, SHAPE, np.uint16, chunks=CHUNK)
    stored = opened(path)
    chunks = da.core.normalize_chunks(CHUNK, stored.shape)
    return da.map_blocks(read_chunk, path, chunks=chunks, meta=np.empty((0,) * stored.ndim, stored.dtype))


def pyramid(volume: da.Array, reduction: str) -> list[da.Array]:
    levels = [volume]
    while len(levels) == 1 or max(levels[-1].shape) >= 2 * SMALLEST_SIDE:
        level = bd.block_reduce(levels[-1], 2, reduction)
        # Zarr's chunks are all of one size, and two tasks must not write to one of them.
        levels.append(level.rechunk(level.chunksize))
    return levels[1:]


def writing(level: da.Array, path: Path) -> list:
    chunks = level.to_delayed(optimize_graph=False).ravel()
    places = da.core.slices_from_chunks(level.chunks)
    return [
        dask.delayed(write_chunk)(path, place, chunk) for place, chunk in zip(places, chunks, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--volume", type=Path, help="a .npy file or a Zarr array")
    parser.add_argument(
        "--labels", action="store_true", help="take the mode, as a mean of labels is no label"
    )
    parser.add_argument(
        "--output", type=Path, help="a folder of .npy files, or a .zarr group (default: a temporary folder)"
    )
    options = parser.parse_args()
    volume = open_volume(options.volume and options.volume.resolve(), options.labels)
    reduction = "mode" if options.labels else "mean"
    print(f"{format_bytes(volume.nbytes)} of {volume.dtype}", end=", ")
    print(f"on {WORKERS} workers of {format_bytes(WORKER_MEMORY)} each")
    with tempfile.TemporaryDirectory() as temporary, local_cluster() as cluster, Client(cluster) as client:
        folder, levels = (options.output or Path(temporary)).resolve(), pyramid(volume, reduction)
        folder.mkdir(parents=True, exist_ok=True)
        paths = [created(folder, f"level_{number}", level) for number, level in enumerate(levels, 1)]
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
            level, expected = opened(path), bo.block_reduce(above, 2, reduction)
            found = level[tuple(slice(-size, None) for size in expected.shape)]
            matches.append(np.array_equal(found, expected, equal_nan=True))
            print(f"{path.name}: {level.shape}")
            above = level[tuple(slice(max(0, size - 300) // 2 * 2, None) for size in level.shape)]
    print(f"Equal to one process: {all(matches)}")
    if not all(matches):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
