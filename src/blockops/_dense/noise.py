"""The strength of Gaussian noise, from users' arguments."""

from typing import Any

from .._core.arguments import finite, probability


def gaussian_rate(value: Any) -> float:
    p = probability(value)
    if p == 1:
        raise ValueError("p must be below 1, where Gaussian dropout's variance is infinite, got 1.0")
    return p


def deviation(value: Any) -> float:
    stddev = finite("stddev", value)
    if stddev < 0:
        raise ValueError(f"stddev must be at least 0, got {stddev}")
    return stddev
