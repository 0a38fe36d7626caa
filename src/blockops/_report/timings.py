"""A few calls, timed beside NumPy and whichever peers are installed."""

import importlib
import importlib.util
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import blockops

Calls = dict[str, Callable[[], Any]]

DROPOUT, MAXIMUM, AVERAGE, HALVING = CASES = "dropout", "max 2x2", "mean 3x3/2", "halve image"
SHAPE, IMAGE_SHAPE, P = (8, 32, 64, 64), (1080, 1920, 3), 0.1
SECONDS_A_CASE = 0.1


def _ours(bo: Any, x: np.ndarray, image: np.ndarray) -> Calls:
    return {
        DROPOUT: lambda: bo.dropout(x, P, seed=1),
        MAXIMUM: lambda: bo.max_pool(x, 2),
        AVERAGE: lambda: bo.avg_pool(x, 3, 2),
        HALVING: lambda: bo.block_reduce(image, (2, 2, 1)),
    }


def _numpy(_: Any, x: np.ndarray, image: np.ndarray) -> Calls:
    rng = np.random.default_rng(1)

    def maximum() -> np.ndarray:
        rows = np.maximum(x[:, :, ::2], x[:, :, 1::2])
        return np.maximum(rows[..., ::2], rows[..., 1::2])

    def average() -> np.ndarray:
        rows = x[:, :, :-2:2] + x[:, :, 1:-1:2] + x[:, :, 2::2]
        return (rows[..., :-2:2] + rows[..., 1:-1:2] + rows[..., 2::2]) / 9

    def halve() -> np.ndarray:
        rows = np.add(image[::2], image[1::2], dtype=np.uint16)
        return ((rows[:, ::2] + rows[:, 1::2] + 2) >> 2).astype(np.uint8)

    return {
        DROPOUT: lambda: x * (rng.random(x.shape, np.float32) >= P) / (1 - P),
        MAXIMUM: maximum,
        AVERAGE: average,
        HALVING: halve,
    }


def _torch(torch: Any, x: np.ndarray, _: np.ndarray) -> Calls:
    tensor, functional = torch.from_numpy(x), torch.nn.functional
    return {
        DROPOUT: lambda: functional.dropout(tensor, P),
        MAXIMUM: lambda: functional.max_pool2d(tensor, 2),
        AVERAGE: lambda: functional.avg_pool2d(tensor, 3, 2),
    }


def _jax(jax: Any, x: np.ndarray, _: np.ndarray) -> Calls:
    jax.config.update("jax_platforms", "cpu")
    array, key, lax, steps = jax.device_put(x), jax.random.key(1), jax.lax, (1, 1, 2, 2)

    def compiled(function: Callable[[Any, Any], Any]) -> Callable[[], Any]:
        jitted = jax.jit(function)
        return lambda: jitted(array, key).block_until_ready()

    return {
        DROPOUT: compiled(lambda x, key: x * jax.random.bernoulli(key, 1 - P, x.shape) / (1 - P)),
        MAXIMUM: compiled(lambda x, _: lax.reduce_window(x, -np.inf, lax.max, steps, steps, "VALID")),
        AVERAGE: compiled(lambda x, _: lax.reduce_window(x, 0.0, lax.add, (1, 1, 3, 3), steps, "VALID") / 9),
    }


def _opencv(cv2: Any, _: np.ndarray, image: np.ndarray) -> Calls:
    return {HALVING: lambda: cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)}


LIBRARIES = {"blockops": _ours, "numpy": _numpy, "torch": _torch, "jax": _jax, "cv2": _opencv}


def calls_of(name: str) -> Calls:
    rng = np.random.default_rng(0)
    x, image = rng.random(SHAPE, np.float32), rng.integers(0, 256, IMAGE_SHAPE, np.uint8)
    return LIBRARIES[name](importlib.import_module(name), x, image)


def _milliseconds(call: Callable[[], Any]) -> float:
    call()
    durations: list[float] = []
    end = time.perf_counter() + SECONDS_A_CASE
    while (start := time.perf_counter()) < end or len(durations) < 3:
        call()
        durations.append(time.perf_counter() - start)
    return 1e3 * statistics.median(durations)


def _row(name: str) -> str:
    calls = calls_of(name)
    # The threads of the library before may still spin.
    time.sleep(SECONDS_A_CASE)
    cells = [f"{_milliseconds(calls[case]):.3f}" if case in calls else "-" for case in CASES]
    version = "" if name == blockops.__name__ else importlib.import_module(name).__version__
    return _line(f"{name} {version}", *cells)


def _line(label: str, *cells: str) -> str:
    return f"{label:22}" + "".join(f"{cell:>13}" for cell in cells)


def show() -> None:
    print(f"Median milliseconds, for float32 {SHAPE} and a uint8 image {IMAGE_SHAPE}")
    print(_line("", *CASES))
    for name in filter(importlib.util.find_spec, LIBRARIES):
        try:
            print(_row(name))
        except Exception as error:  # A broken peer belongs in the report, and must not end it.
            print(f"{name} failed: {error!r}")
