"""The keep rate, and independence between masks. The seeds are fixed, so no test is flaky."""

import math

import numpy as np
import pytest

import blockops as bo

SIZE = 1 << 20
# A sound generator passes 5 standard deviations once in 1.7 million tries.
LIMIT = 5
_BIT_COUNTS = np.array([byte.bit_count() for byte in range(256)], np.uint8)


def correlation_score(first, second, p):
    """In standard deviations of the covariance of independent masks."""
    both = np.count_nonzero(first & second)
    covariance = both - np.count_nonzero(first) * np.count_nonzero(second) / first.size
    return abs(covariance) / (p * (1 - p) * math.sqrt(first.size))


def mask(p, key, start=0):
    return bo.dropout_mask(SIZE, p, seed=key, shard=bo.Shard((start + SIZE,), (start,)))


@pytest.mark.parametrize("p", [1e-6, 1e-5, 1e-3, 0.1, 1 / 3, 0.5, 0.9, 0.999, 1 - 1e-5, 1 - 1e-6])
def test_the_keep_rate(p):
    # At least 67 of the rarer outcome are expected, so none at all would fail.
    size = 1 << 26
    kept = _BIT_COUNTS[bo.dropout_mask(size, p, seed=11, packed=True)].sum(dtype=np.int64)
    assert abs(kept - size * (1 - p)) < LIMIT * math.sqrt(size * p * (1 - p))


@pytest.mark.parametrize("p", [0.1, 0.5])
@pytest.mark.parametrize(("field", "bits"), [("seed", 64), ("stream", 32), ("step", 32)])
def test_neighbouring_keys_are_uncorrelated(p, field, bits):
    pairs = [(n, n + 1) for n in range(16)] + [(0, 1 << bit) for bit in range(1, bits)]
    for pair in pairs:
        first, second = (mask(p, bo.Key(**{"seed": 0, field: value})) for value in pair)
        assert correlation_score(first, second, p) < LIMIT, pair


def test_seed_stream_and_step_are_not_interchangeable():
    masks = [mask(0.5, bo.Key(*words)) for words in [(1, 0, 0), (0, 1, 0), (0, 0, 1), (2**32, 0, 0)]]
    for at, first in enumerate(masks):
        assert all(correlation_score(first, second, 0.5) < LIMIT for second in masks[:at])


@pytest.mark.parametrize("p", [0.1, 0.5])
@pytest.mark.parametrize("seed", [0, 42])
def test_no_correlation_at_power_of_two_lags(p, seed):
    first = mask(p, seed)
    for power in range(63):
        assert correlation_score(first, mask(p, seed, 1 << power), p) < LIMIT, power


def test_the_score_sees_masks_that_share_one_element_in_a_hundred():
    first, second = mask(0.5, 0), mask(0.5, 1)
    second[::100] = first[::100]
    assert correlation_score(first, second, 0.5) > LIMIT
