"""The normal stream is promised for ever, so these answers never change."""

import math
from statistics import NormalDist

import numpy as np
import pytest
from support import assert_same_bits, everywhere

import blockops as bo
from blockops import reference

# The key, the first index, each element's 32 random bits, and the bits of its float32.
DRAWS = [
    (bo.Key(0), 0, "c734e838 2a241f9e 2818c147 bad13414", "3f441634 bf79c5b5 bf8113c8 3f1cb098"),
    (bo.Key(42), 0, "42e7dd21 802992a8 22d32dac 49b4983f", "bf23a1b5 3ad069fd bf8c9566 bf0f3af7"),
    (
        bo.Key(2**63 + 5, 3, 1000),
        2**40 + 6,
        "6700a3c9 1ebde04c 8fdd7e6c e2132c5a",
        "be7d31d9 bf96580f 3e1fb803 3f98674a",
    ),
]
# The most extreme of the first 2**31 draws of Key(42): the index, its random bits and its float32.
EXTREMES = [
    (163_284_777, 1, -6.1664286),
    (483_195_117, 2, -6.0851045),
    (262_604_519, 0xFFFFFFFC, 6.030967),
    (1_381_451_262, 0xFFFFFFFD, 6.0851045),
]
STATED_ERROR = 3e-6


def normals(count, key, first=0, module=bo):
    return module.gaussian_noise(np.zeros(count, np.float32), 1, seed=key, shard=bo.Shard([2**63], [first]))


def quantile(bits):
    return NormalDist().inv_cdf((int(bits) + 0.5) / 2**32)


def random_bits(key, index):
    """As docs/masks.md has them."""
    block, lane = divmod(index, 8)

    def half(plane):
        counter = block % 2**32, block >> 32 | plane << 28, key.stream, key.step
        words = reference.philox(counter, (key.seed % 2**32, key.seed >> 32))
        return int(words[lane // 2]) >> 16 * (lane % 2) & 0xFFFF

    return half(2) << 16 | half(3)


@pytest.mark.parametrize(("key", "first", "bits", "floats"), DRAWS)
def test_known_draws(isa, key, first, bits, floats):
    bits = [int(word, 16) for word in bits.split()]
    assert [random_bits(key, first + i) for i in range(4)] == bits
    for module in (bo, reference):
        z = normals(4, key, first, module)
        assert " ".join(f"{word:08x}" for word in z.view(np.uint32)) == floats
        assert z.tolist() == pytest.approx([quantile(word) for word in bits], abs=STATED_ERROR)


@pytest.mark.parametrize(("index", "bits", "z"), EXTREMES)
def test_known_draws_past_six_deviations(isa, index, bits, z):
    assert random_bits(bo.Key(42), index) == bits
    assert normals(40, 42, index - 21)[21] == np.float32(z)
    assert z == pytest.approx(quantile(bits), abs=STATED_ERROR)


def test_a_million_known_draws(isa):
    z = normals(10**6, 42)
    assert z.view(np.uint32).sum(dtype=np.uint64) == 2_130_358_535_836_249
    assert (z.argmin(), z.argmax()) == (525_344, 715_739)


def test_the_quantile_is_accurate_from_the_middle_to_both_ends():
    seam = 2**23 + np.arange(-50, 50)
    lower = np.concatenate(
        [range(100), seam, np.geomspace(100, 2**31 - 1, 3000), np.linspace(0, 2**31 - 1, 1000)]
    )
    bits = np.concatenate([lower, 2**32 - 1 - lower]).astype(np.int64)
    assert (
        np.abs(reference.normal_quantile(bits) - np.array([quantile(v) for v in bits])).max() < STATED_ERROR
    )


@pytest.mark.parametrize("first", [2**32 - 2048, 2**35 - 1003, 2**63 - 5000])
def test_the_counter_carries_into_its_second_word(first):
    assert_same_bits(everywhere(normals, 5000, 3, first), normals(5000, 3, first, reference))


@pytest.fixture(scope="module")
def many():
    return normals(2**20, bo.Key(7, 1, 2)).astype(np.float64)


def is_near_zero(terms):
    """Whether their mean is within five standard errors of 0."""
    return abs(terms.mean()) < 5 * terms.std() / math.sqrt(terms.size)


def test_moments(many):
    power = np.ones_like(many)
    for expected in (0, 1, 0, 3, 0, 15):
        power *= many
        assert is_near_zero(power - expected)


@pytest.mark.parametrize("limit", [0, 0.5, 1, 2, 2.9, 3.5, 4])
def test_each_tail_has_its_share(many, limit):
    expected = many.size * NormalDist().cdf(-limit)
    for count in ((many < -limit).sum(), (many > limit).sum()):
        assert abs(count - expected) < 5 * math.sqrt(expected)


@pytest.mark.parametrize("p", [0.01, 0.5, 0.99])
def test_draws_are_independent_of_the_mask_of_the_same_key(many, p):
    kept = bo.dropout_mask(many.size, p, seed=bo.Key(7, 1, 2)) - (1 - p)
    assert is_near_zero(many * kept)
    assert is_near_zero((many * many - 1) * kept)


def test_draws_are_independent_of_their_neighbours(many):
    count = 2**17
    others = [normals(count, bo.Key(*key)) for key in [(8, 1, 2), (7, 2, 2), (7, 1, 3)]]
    others += [normals(count, bo.Key(7, 1, 2), lag) for lag in (1, 2, 4, 8, 2**35, 2**62)]
    for other in others:
        assert is_near_zero(many[:count] * other)
        assert is_near_zero((many[:count] ** 2 - 1) * (other**2 - 1))
