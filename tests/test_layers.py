import copy
import json
import pickle

import numpy as np
import pytest
from support import assert_same, sample

import blockops as bo

X = sample((2, 3, 6, 8))
CONFIGS = [
    {"type": "Dropout", "p": 0.3, "seed": {"seed": 2**63, "stream": 4, "step": 5}, "noise_shape": [None, 1]},
    {"type": "Dropout", "seed": 1, "scale": False, "resample": False},
    {"type": "AlphaDropout", "seed": 2, "coefficients": [2, 1, -1]},
    {"type": "SpatialDropout", "seed": 3, "channels_last": True},
    {"type": "MaxPool", "kernel_size": [3, 2], "padding": [[1, 0], 1], "ceil_mode": True},
    {"type": "AvgPool", "kernel_size": 3, "stride": 1, "padding": "same", "count_include_pad": False},
    {"type": "LpPool", "p": 3, "kernel_size": 2, "axes": [1, 2]},
    {"type": "AdaptiveMaxPool", "output_size": [None, 3]},
    {"type": "AdaptiveAvgPool", "output_size": 2, "channels_last": True},
    {"type": "GlobalMaxPool"},
    {"type": "GlobalAvgPool"},
]


@pytest.fixture(params=CONFIGS, ids=lambda config: config["type"])
def layer(request):
    return bo.create_layer(request.param)


def through_json(value):
    return json.loads(json.dumps(value))


def test_a_config_makes_the_same_layer(layer):
    twin = bo.create_layer(through_json(layer.get_config()))
    assert repr(twin) == repr(layer) == repr(eval(repr(layer), vars(bo)))
    y = layer(X)
    assert_same(twin(X), y)
    assert layer.output_shape(X.shape) == y.shape


def test_a_run_resumes_to_the_bit(layer):
    layer.backward(layer(X))
    loaded = bo.create_layer(layer.get_config()).eval()
    loaded.load_state_dict(through_json(layer.state_dict()))
    twins = [loaded, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))]
    for _ in range(2):
        y = layer(X)
        for twin in twins:
            assert_same(twin(X), y)


def test_a_copy_made_before_backward_can_finish_the_step(layer):
    y = layer(X)
    twin = pickle.loads(pickle.dumps(layer))
    assert_same(twin.backward(y, twin.last_call), layer.backward(y))
    with pytest.raises(RuntimeError, match="backward before forward"):
        twin.backward(y)


@pytest.mark.parametrize("training", [True, False])
def test_each_of_several_calls_is_differentiated(layer, training):
    twin, inputs = copy.deepcopy(layer.train(training)), [sample(X.shape, seed=seed) for seed in range(3)]
    expected = [twin.backward(twin(x)) for x in inputs]
    outputs, calls = zip(*[(layer(x), layer.last_call) for x in inputs], strict=True)
    assert_same(layer.backward(outputs[1], calls[1]), expected[1])
    assert_same(layer.backward(outputs[2]), expected[2])
    assert_same(layer.backward(outputs[0]), expected[0])


def test_backward_needs_a_forward(layer):
    with pytest.raises(RuntimeError, match="backward before forward"):
        layer.backward(X)
    y = layer(X)
    with pytest.raises(RuntimeError, match="backward before forward"):
        layer.clear_state().backward(y)


def test_a_failed_call_changes_nothing(layer):
    y, state = layer(X), layer.state_dict()
    expected = copy.deepcopy(layer).backward(y)
    with pytest.raises(TypeError, match="complex"):
        layer(X.astype(complex))
    with pytest.raises(ValueError, match="grad has shape"):
        layer.backward(y[0])
    with pytest.raises(TypeError, match="int"):
        layer.backward(y.astype(int))
    with pytest.raises(ValueError, match="newer format_version 2"):
        layer.load_state_dict(state | {"format_version": 2, "training": False})
    with pytest.raises(ValueError, match="'Other' layer"):
        layer.load_state_dict(state | {"type": "Other"})
    assert layer.state_dict() == state
    assert_same(layer.backward(y), expected)


def test_calls_without_backward_do_not_pile_up():
    layer = bo.MaxPool(2)
    layer.pending_limit = 3000
    for _ in range(50):
        y = layer(X)
    layer.backward(y), layer.backward(y)
    with pytest.raises(RuntimeError, match="pending_limit"):
        layer.backward(y)


def test_each_training_pass_takes_the_next_step():
    layer = bo.Dropout(0.3, seed=bo.Key(1, 2, 3))
    for step, p in [(3, 0.3), (4, 0.6)]:
        layer.p = p
        assert layer.eval()(X) is X
        assert layer.last_mask().all()
        assert layer.train().key == bo.Key(1, 2, step)
        y = layer(X)
        layer.p = 0.9
        assert_same(y, bo.dropout(X, p, seed=bo.Key(1, 2, step)))
        assert_same(layer.last_mask(), y != 0)
        assert_same(layer.backward(X), y)
    with pytest.raises(ValueError, match="p must"):
        layer.p = 2


def test_running_out_of_steps_is_an_error():
    layer = bo.Dropout(seed=bo.Key(1, 0, 2**32 - 1))
    layer(X)
    layer.load_state_dict(layer.state_dict())
    with pytest.raises(OverflowError, match="steps"):
        layer(X)


def test_without_resampling_the_mask_stays_until_asked():
    layer = bo.Dropout(seed=1, resample=False)
    assert_same(layer(X), layer(X))
    layer.next_mask()
    assert_same(layer(X), bo.dropout(X, seed=bo.Key(1, 0, 1)))


def test_without_scaling_evaluation_multiplies():
    layer = bo.Dropout(0.75, scale=False).eval()
    assert_same(layer(X), X / 4)
    assert_same(layer.backward(X), X / 4)


def test_in_place():
    layer, x, grad = bo.Dropout(seed=1, inplace=True), X.copy(), X.copy()
    assert layer(x) is x
    assert_same(layer.backward(grad), x)
    assert_same(grad, X)
    x.flags.writeable = False
    with pytest.raises(ValueError, match="x is read-only"):
        layer(x)
    assert layer.eval()(x) is x


def test_forward_takes_shards_and_sample_ids():
    layer, ids = bo.Dropout(seed=1), np.array([5, 9])
    y = layer(X, sample_ids=ids)
    assert_same(y, bo.dropout(X, seed=1, sample_ids=ids))
    ids[:] = 0
    assert_same(layer.backward(X), y)
    part = layer(X[1:], shard=bo.Shard(X.shape, (1, 0, 0, 0)))
    assert_same(part, bo.dropout(X, seed=bo.Key(1, 0, 1))[1:])


def test_spatial_dropout_drops_the_same_channels_in_both_layouts():
    first = bo.SpatialDropout(seed=1)(X)
    assert_same(first, 2 * X * bo.dropout_mask((2, 3, 1, 1), seed=1))
    assert_same(
        bo.SpatialDropout(seed=1, channels_last=True)(np.moveaxis(X, 1, -1).copy()), np.moveaxis(first, 1, -1)
    )


def test_layers_never_share_an_automatic_stream():
    bo.manual_seed(11)
    given = bo.Dropout(seed=bo.Key(11, 1))
    keys = [bo.Dropout().key, given.key, bo.AlphaDropout().key]
    assert keys == [bo.Key(11, stream) for stream in range(3)]
    bo.manual_seed(11)
    with pytest.raises(ValueError, match="p must"):
        bo.Dropout(2)
    assert bo.Dropout().key == keys[0]


def test_users_can_register_layers():
    @bo.register_layer("test.Scale")
    class Scale(bo.Layer):
        def __init__(self, factor):
            self.factor = factor

        def forward(self, x):
            return x * self.factor

    assert bo.create_layer(Scale(3).get_config())(2) == 6
    with pytest.raises(ValueError, match="'Dropout' is taken"):
        bo.register_layer("Dropout")(Scale)
    with pytest.raises(ValueError, match=r"unknown layer type 'Dropuot'.*Dropout"):
        bo.create_layer({"type": "Dropuot"})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bo.MaxPool(0), "at least 1, got 0"),
        (lambda: bo.AvgPool(2, 0), "at least 1, got 0"),
        (lambda: bo.AdaptiveAvgPool(0), "at least 1, got 0"),
        (lambda: bo.MaxPool(2, axes="ab"), "axes 'ab'"),
        (lambda: bo.MaxPool((2, 2), (1, 1, 1)), "one entry for each of 3"),
        (lambda: bo.AdaptiveMaxPool((2, 2), axes=1), "one entry for each of 1"),
        (lambda: bo.GlobalAvgPool(axes=1, channels_last=True), "got both"),
    ],
)
def test_bad_arguments_are_refused_when_the_layer_is_made(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


@pytest.mark.parametrize("padding", [(0, 1), [(0, 1)], (0, 1, 1), [(0, 1), (1, 0), 1]])
def test_padding_may_be_what_first_gives_the_rank(padding):
    x = sample((1, 1, 4, 4, 4) if len(padding) == 3 else (1, 1, 4))
    assert_same(bo.MaxPool(2, padding=padding)(x), bo.max_pool(x, 2, padding=padding))


def test_another_kind_of_layers_call_is_refused():
    pool = bo.MaxPool(1)
    y = pool(X)
    with pytest.raises(ValueError, match="that of a MaxPool layer, not of Dropout"):
        bo.Dropout().backward(y, pool.last_call)
