"""Times seeded random passes by every method that takes them, to show what the library's choices lose."""

import argparse
import math
import timeit
from collections.abc import Iterator
from statistics import geometric_mean

import numpy as np

import blockops as bo
from blockops import _kernels

from .arrays import random_array
from .neighbours import problem
from .passes import calls_of
from .timing import Call

LEAST_ITEMS, MOST_ITEMS = 30_000, 12_000_000
HOPELESS = 4  # times the chosen method's time; such a method is timed once


def passes_of(seed: int) -> Iterator[tuple[str, Call]]:
    rng, posed = np.random.default_rng([1, seed]), problem(seed)
    items = math.exp(rng.uniform(math.log(LEAST_ITEMS), math.log(MOST_ITEMS)))
    posed = posed._replace(channels=posed.channels * int(rng.choice([1, 1, 4])))
    dtype = str(rng.choice(["float32"] * 4 + ["float16", "bfloat16", "float64"]))
    shape, window = posed.shape(int(items)), posed.window
    x = random_array(shape, dtype, posed.channels_last)
    grad = random_array(bo.max_pool(x, *window).shape, dtype, posed.channels_last)
    layout = "channels-last" if posed.channels_last else "channels-first"
    for name, call in calls_of(bo, x, grad, window).items():
        yield f"{name} of {shape}, {window}, {layout}, {dtype}", call


def method_taken(call: Call, forced: str | None) -> str:
    _kernels.force_method(forced)
    call()
    return _kernels.take_trace()["method"]


def seconds_by_method(call: Call) -> dict[str, float]:
    """The chosen method comes first."""
    chosen = method_taken(call, None)
    seconds = {chosen: math.inf} | {
        name: math.inf for name in _kernels.METHODS if method_taken(call, name) == name
    }
    for turn in range(3):
        for name, least in seconds.items():
            if turn == 0 or least < HOPELESS * seconds[chosen]:
                _kernels.force_method(name)
                seconds[name] = min(least, *timeit.repeat(call, number=1, repeat=3 if turn else 1))
    _kernels.force_method(None)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.choices", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first case")
    parser.add_argument("--cases", type=int, default=200)
    options = parser.parse_args()
    bo.set_num_threads(1)
    losses = []
    for seed in range(options.first, options.first + options.cases):
        for name, call in passes_of(seed):
            seconds = seconds_by_method(call)
            chosen, fastest = next(iter(seconds)), min(seconds, key=seconds.__getitem__)
            losses.append(seconds[chosen] / seconds[fastest])
            if losses[-1] > 1.5:
                print(f"{name}: {chosen} takes {losses[-1]:.2f} times as long as {fastest}")
    print(f"Time over the fastest method's, in {len(losses)} passes: mean {geometric_mean(losses):.2f}")


if __name__ == "__main__":
    main()
