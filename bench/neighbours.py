"""Looks for cliffs: times seeded random poolings beside neighbours that differ by a small step."""

import argparse
import math
import timeit
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import blockops as bo

from .arrays import random_array
from .passes import PASSES, calls_of

ITEMS = 200_000
CLIFF = 4


class Problem(NamedTuple):
    channels: int
    sizes: tuple[int, ...]
    kernel: int
    stride: int
    is_padded: bool
    channels_last: bool

    def neighbours(self) -> Iterator["Problem"]:
        yield self._replace(channels=self.channels + 1)
        yield self._replace(sizes=(*self.sizes[:-1], self.sizes[-1] + 1))
        yield self._replace(kernel=self.kernel + 1, stride=self.stride + (self.stride == self.kernel))
        yield self._replace(is_padded=not self.is_padded)

    @property
    def window(self) -> tuple[int, int, int]:
        return self.kernel, self.stride, self.kernel // 2 * self.is_padded

    def shape(self, items: int) -> tuple[int, ...]:
        return max(1, items // (self.channels * math.prod(self.sizes))), self.channels, *self.sizes

    def nanoseconds(self) -> list[float]:
        """For each pass, and each element of the input and the output."""
        x = random_array(self.shape(ITEMS), channels_last=self.channels_last)
        grad = random_array(bo.max_pool(x, *self.window).shape, channels_last=self.channels_last)
        calls = calls_of(bo, x, grad, self.window).values()
        return [min(timeit.repeat(call, number=1, repeat=5)) * 1e9 / (x.size + grad.size) for call in calls]


def problem(seed: int) -> Problem:
    rng = np.random.default_rng(seed)
    rank = rng.choice([1, 2, 2, 2, 3])
    kernel = int(
        rng.choice([[2, 3, 4, 5, 7, 8, 15, 16, 31, 64], [2, 3, 4, 5, 7, 8, 12, 16], [2, 3, 4]][rank - 1])
    )
    sizes = [
        kernel + round(math.exp(rng.uniform(0, math.log([4000, 150, 20][rank - 1])))) for _ in range(rank)
    ]
    channels = int(rng.choice([1, 3, 4, 7, 8, 15, 16, 31, 32, 64]))
    stride = int(rng.choice([1, 2, kernel]))
    return Problem(channels, tuple(sizes), kernel, stride, rng.random() < 0.5, rng.random() < 0.5)


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.neighbours", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first case")
    parser.add_argument("--cases", type=int, default=300)
    options = parser.parse_args()
    bo.set_num_threads(1)
    pairs = cliffs = 0
    for base in map(problem, range(options.first, options.first + options.cases)):
        times = base.nanoseconds()
        for other in base.neighbours():
            for name, own, theirs in zip(PASSES, times, other.nanoseconds(), strict=True):
                pairs += 1
                if max(own, theirs) > CLIFF * min(own, theirs):
                    cliffs += 1
                    print(f"{name}: {own:.2f} ns at {tuple(base)}, {theirs:.2f} at {tuple(other)}")
    print(f"{cliffs} of {pairs} pairs are over {CLIFF} times apart")


if __name__ == "__main__":
    main()
