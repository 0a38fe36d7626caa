"""Sends an array larger than a cluster's memory through dropout and max pooling, forward and backward.

It runs twice on two local worker processes. The second time one of them is killed midway, which
changes no bit: a lost chunk is computed again, and its mask depends only on the seed and its place.

    python examples/dask_cluster.py
"""

import argparse
import hashlib
import os
import signal
import time
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.utils import format_bytes
from distributed import Client, LocalCluster, as_completed

import blockops as bo
import blockops.dask as bd

WORKERS = 2
WORKER_MEMORY = 384 << 20
IMAGE = 4, 2048, 2048
# Both pooled axes are cut, unevenly and out of step with the stride.
IMAGE_CHUNKS = (4,), (701, 650, 697), (1025, 1023)


def local_cluster() -> LocalCluster:
    return LocalCluster(
        n_workers=WORKERS,
        threads_per_worker=1,
        memory_limit=WORKER_MEMORY,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        silence_logs="CRITICAL",
    )


def random_images(count: int) -> da.Array:
    return da.random.default_rng(0).random((count, *IMAGE), np.float32, chunks=(1, *IMAGE_CHUNKS))


def forward_and_backward(api: Any, x: Any) -> tuple[Any, Any]:
    """The output, and the gradient of half its sum of squares. `api` is blockops or blockops.dask."""
    dropped = api.dropout(x, 0.1, seed=42)
    y, argmax = api.max_pool(dropped, 3, 2, "same", return_argmax=True)
    return y, api.dropout_backward(api.max_pool_backward(y, argmax), 0.1, seed=42)


def digest(chunk: np.ndarray) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(chunk).data).digest()


def fingerprint(client: Client, arrays: tuple[da.Array, ...], kill_a_worker: bool) -> str:
    """A hash of every bit of `arrays`. Only the chunks' digests leave the workers."""
    chunks = [chunk for array in arrays for chunk in array.to_delayed(optimize_graph=False).ravel()]
    victim = min(client.run(os.getpid).values())
    futures = client.compute([dask.delayed(digest)(chunk) for chunk in chunks])
    for done, _ in enumerate(as_completed(futures)):
        if kill_a_worker and done == len(futures) // 2:
            os.kill(victim, signal.SIGKILL)
    return hashlib.sha256(b"".join(client.gather(futures))).hexdigest()[:16]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--images", type=int, default=48, help="how many, of 64 MiB each (default: 48)")
    images = parser.parse_args().images
    if images < 1:
        parser.error(f"--images must be at least 1, got {images}")

    x = random_images(images)
    y, gradient = forward_and_backward(bd, x)
    print(f"{format_bytes(int(x.nbytes))} in {x.npartitions} chunks", end=", ")
    print(f"on {WORKERS} workers of {format_bytes(WORKER_MEMORY)} each")
    with local_cluster() as cluster, Client(cluster) as client:
        expected, _ = forward_and_backward(bo, x[:1].compute())
        matches = digest(y[:1].compute()) == digest(expected)
        print(f"First image's output has the bits of one process: {matches}")
        fingerprints = set()
        for label, kills in [("undisturbed", False), ("a worker killed", True)]:
            start = time.perf_counter()
            fingerprints.add(found := fingerprint(client, (y, gradient), kills))
            print(f"{label:<16} {found}  {time.perf_counter() - start:.1f} s")
    print(f"Same bits with a worker killed: {len(fingerprints) == 1}")
    if not matches or len(fingerprints) > 1:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
