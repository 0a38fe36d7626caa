"""The mask stream is promised for ever, so these answers never change."""

import numpy as np
import pytest
from support import assert_same, everywhere

import blockops as bo
from blockops import reference


def words(text):
    return [int(word, 16) for word in text.split()]


DRAWS = [
    (bo.Key(0), 0, "e8d5281e 662711ab c58d272a e169ebb2"),
    (
        bo.Key(42),
        0,
        "f0537e7b 9cea4a46 493b72e8 77f529d7 50ad8ff0 12bff115 b3d76850 57427f39 21277869 fcdbc437",
    ),
    (bo.Key(2**63 + 5, 3, 1000), 2**40 + 6, "5537dc98 56ce4657 54865701 4472174e"),
]


@pytest.mark.parametrize(
    ("counter", "key", "expected"),
    [
        ("0 0 0 0", "0 0", "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
        ("243f6a88 85a308d3 13198a2e 03707344", "a4093822 299f31d0", "d16cfe09 94fdcceb 5001e420 24126ea1"),
    ],
)
def test_philox_gives_the_answers_of_random123(counter, key, expected):
    assert reference.philox(words(counter), words(key)).tolist() == words(expected)


@pytest.mark.parametrize(("key", "first", "draws"), DRAWS)
def test_each_draw_is_exact_to_its_last_bit(isa, key, first, draws):
    for index, draw in enumerate(words(draws), first):
        assert reference.draws(index, key) == draw
        shard = bo.Shard([2**62], [index])
        assert bo.dropout_mask(1, draw / 2**32, seed=key, shard=shard)[0]
        assert not bo.dropout_mask(1, (draw + 1) / 2**32, seed=key, shard=shard)[0]


@pytest.mark.parametrize("module", [bo, reference])
def test_known_masks(isa, module):
    mask = module.dropout_mask(10**6, 0.1, seed=42)
    assert "".join(map(str, mask[:32].astype(int))) == "11111011111111010111111101011111"
    assert mask.sum() == 899_859
    assert (mask[97709], mask[213094]) == (False, True)
    assert module.dropout_mask(10**6, 0.5, seed=42).sum() == 499_970


@pytest.mark.parametrize("p", [2**-32, 1e-6, 1e-3, 0.3, 1 - 1e-6, 1 - 2**-40])
def test_ties_go_to_plane_1_at_any_p(isa, p):
    key = bo.Key(9, 2**32 - 1, 2**32 - 1)
    assert_same(bo.dropout_mask(400_000, p, seed=key), reference.dropout_mask(400_000, p, seed=key))


@pytest.mark.parametrize("first", [2**32 - 2048, 2**35 - 2048, 2**35 - 1003, 2**63 - 5000])
def test_the_counter_carries_into_its_second_word(first):
    where = {"seed": 3, "shard": bo.Shard([2**63], [first])}
    assert_same(everywhere(bo.dropout_mask, 5000, **where), reference.dropout_mask(5000, **where))


def test_a_negative_seed_wraps():
    assert_same(bo.dropout_mask(99, seed=-2), bo.dropout_mask(99, seed=bo.Key(2**64 - 2)))


def test_a_key_is_frozen_and_hashable():
    key = bo.Key(np.int64(1), np.uint8(2), 3)
    assert {key: 1}[bo.Key(1, 2, 3)] == 1
    with pytest.raises(AttributeError):
        key.step = 4
