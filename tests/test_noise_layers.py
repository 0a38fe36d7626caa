"""What is particular to GaussianDropout, GaussianNoise and DropBlock. test_layers.py has what all share."""

import json

import numpy as np
import pytest
from support import assert_same, sample

import blockops as bo

X, GRAD = sample((4, 3, 6, 8)), sample((4, 3, 6, 8), seed=1)
KINDS = [
    (bo.GaussianDropout, [0.2], bo.gaussian_dropout, bo.gaussian_dropout_backward),
    (bo.GaussianNoise, [2], bo.gaussian_noise, lambda grad, *_, **where: grad),
    (bo.DropBlock, [0.3, 2], bo.drop_block, bo.drop_block_backward),
]
each_kind = pytest.mark.parametrize(
    ("kind", "args", "forward", "backward"), KINDS, ids=["dropout", "noise", "block"]
)


@each_kind
def test_each_step_is_the_function_with_the_next_key(kind, args, forward, backward):
    layer, ids = kind(*args, seed=5), [9, 2, 4, 1]
    for step in range(2):
        assert_same(layer(X, sample_ids=ids), forward(X, *args, seed=bo.Key(5, 0, step), sample_ids=ids))
    for step in (1, 0):
        out = GRAD.copy()
        assert layer.backward(out, out=out) is out
        assert_same(out, backward(GRAD, *args, seed=bo.Key(5, 0, step), sample_ids=ids))
    assert layer.eval()(X) is X
    assert_same(layer.backward(GRAD), GRAD)


@each_kind
def test_a_shard_of_samples_in_place(kind, args, forward, backward):
    layer, part = kind(*args, seed=5, inplace=True), X[1:3].copy()
    assert layer(part, shard=bo.Shard(X.shape, (1, 0, 0, 0))) is part
    assert_same(part, forward(X, *args, seed=5)[1:3])
    assert_same(layer.backward(GRAD[1:3]), backward(GRAD, *args, seed=5)[1:3])


def test_drop_block_refuses_a_shard_that_cuts_a_sample():
    layer = bo.DropBlock(0.3, 2, seed=1)
    with pytest.raises(ValueError, match="whole samples"):
        layer(X[:, 1:], shard=bo.Shard(X.shape, (0, 1, 0, 0)))
    assert layer.key == bo.Key(1)


def test_only_drop_block_has_a_mask():
    layer = bo.DropBlock(0.3, 2, seed=1)
    kept = layer(X) != 0
    assert_same(layer.last_mask(), kept)
    assert_same(layer.last_mask(packed=True), np.packbits(kept.ravel(), bitorder="little"))
    layer.eval()(X)
    assert layer.last_mask().all()
    with pytest.raises(TypeError, match="no mask"):
        bo.GaussianDropout().last_mask()


def test_a_changed_stddev_is_used_and_saved():
    layer, resumed = bo.GaussianNoise(1, seed=3), bo.GaussianNoise(1, seed=0)
    layer.stddev = 4
    resumed.load_state_dict(json.loads(json.dumps(layer.state_dict())))
    assert_same(resumed(X), bo.gaussian_noise(X, 4, seed=3))


@pytest.mark.parametrize(
    ("layer", "name", "value"),
    [(bo.GaussianNoise(1, seed=0), "stddev", -1), (bo.GaussianDropout(seed=0), "p", 1)],
)
def test_a_bad_strength_is_refused_and_changes_nothing(layer, name, value):
    state = layer.state_dict()
    for attempt in (
        lambda: type(layer)(value),
        lambda: setattr(layer, name, value),
        lambda: layer.load_state_dict(state | {name: value, "step": 9}),
    ):
        with pytest.raises(ValueError, match=f"{name} must"):
            attempt()
    assert layer.state_dict() == state


def test_drop_block_checks_its_blocks_early():
    with pytest.raises(ValueError, match="block_size"):
        bo.DropBlock(0.1, 0)
    with pytest.raises(ValueError, match="block_size"):
        bo.DropBlock(0.1, (2, 2)).output_shape((1, 1, 9))
