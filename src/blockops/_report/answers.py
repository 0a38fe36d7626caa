"""Calls whose results are known to the bit. The tests get the same checksums from the reference."""

import hashlib
import math
import zlib
from collections.abc import Callable
from functools import cache
from types import ModuleType

import numpy as np

import blockops

from .. import _kernels


@cache
def _sample(dtype: str) -> np.ndarray:
    """Small whole numbers, so that sums are exact in any order. There are enough for several threads."""
    shape = (4, 19, 75, 131)
    random_bytes = np.frombuffer(hashlib.shake_128(b"blockops").digest(math.prod(shape)), np.uint8)
    return random_bytes.reshape(shape).astype(dtype)


def _max_gradient(library: ModuleType) -> np.ndarray:
    return library.max_pool_backward(*library.max_pool(_sample("f4"), 3, 2, 1, return_argmax=True))


def _average_gradient(library: ModuleType) -> np.ndarray:
    return library.avg_pool_backward(_sample("f4"), (4, 19, 76, 132), 2, 1)


ANSWERS: dict[str, tuple[int, Callable[[ModuleType], np.ndarray]]] = {
    "dropout_mask": (0xEBFCCF47, lambda library: library.dropout_mask(10**6, 0.1, seed=42)),
    "dropout": (0xF259C223, lambda library: library.dropout(_sample("f4"), 0.3, seed=1)),
    "float16 dropout": (0x130FC296, lambda library: library.dropout(_sample("f2"), 0.5, seed=2)),
    "max_pool": (0x7DA255DD, lambda library: library.max_pool(_sample("f4"), 2)),
    "wide min_pool": (0x8895002D, lambda library: library.min_pool(_sample("i2"), 7, 3)),
    "max_pool_backward": (0x92FCA403, _max_gradient),
    "avg_pool": (0xD5BFDFB7, lambda library: library.avg_pool(_sample("f8"), 2, channels_last=True)),
    "avg_pool_backward": (0x7C06CF0C, _average_gradient),
    "block_reduce": (0xE6666CC4, lambda library: library.block_reduce(_sample("u1"), (1, 1, 2, 3))),
    "sequence_pool": (
        0x935E3146,
        lambda library: library.sequence_pool(_sample("f4").reshape(76, 75, 131), "sum", lengths=range(76)),
    ),
}


def checksum(array: np.ndarray) -> int:
    return zlib.crc32(f"{array.dtype} {array.shape}".encode() + array.tobytes())


def _wrong_answers(threads: int) -> list[str]:
    blockops.set_num_threads(threads)
    return [name for name, (known, call) in ANSWERS.items() if checksum(call(blockops)) != known]


def show() -> bool:
    """Checks every instruction set that this CPU has, and returns whether all is right."""
    chosen, request, are_right = blockops.isa(), _kernels.thread_request(), True
    most_threads = blockops.get_num_threads()
    print(f"{len(ANSWERS)} known answers")
    for isa in blockops.available_isas():
        _kernels.select_isa(isa)
        for threads in sorted({1, most_threads}):
            wrong = _wrong_answers(threads)
            verdict = f"WRONG: {', '.join(wrong)}" if wrong else "right"
            print(f"{isa} on {threads} thread{'s' * (threads > 1)}: {verdict}")
            are_right &= not wrong
    _kernels.select_isa(chosen)
    _kernels.request_threads(request)
    return are_right
