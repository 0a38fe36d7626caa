import copy
import json
import pickle
import sys
import threading
import tracemalloc
import weakref

import numpy as np
import pytest
from support import FLOATS, assert_close, assert_same, sample

import blockops as bo
from blockops import reference

X = sample((2, 3, 6, 8))
CONFIGS = [
    {"type": "Dropout", "p": 0.3, "seed": {"seed": 2**63, "stream": 4, "step": 5}, "noise_shape": [None, 1]},
    {"type": "Dropout", "seed": 1, "scale": False, "resample": False},
    {"type": "AlphaDropout", "seed": 2, "coefficients": [2, 1, -1]},
    {"type": "SpatialDropout", "seed": 3, "channels_last": True},
    {"type": "GaussianDropout", "p": 0.2, "seed": 6, "noise_shape": [None, 1]},
    {"type": "GaussianNoise", "stddev": 2, "seed": 7},
    {"type": "DropBlock", "p": 0.3, "block_size": [2, 3], "seed": 8, "channels_last": True},
    {"type": "MaxPool", "kernel_size": [3, 2], "padding": [[1, 0], 1], "ceil_mode": True},
    {"type": "AvgPool", "kernel_size": 3, "stride": 1, "padding": "same", "count_include_pad": False},
    {"type": "LpPool", "p": 3, "kernel_size": 2, "axes": [1, 2]},
    {"type": "AdaptiveMaxPool", "output_size": [None, 3]},
    {"type": "AdaptiveAvgPool", "output_size": 2, "channels_last": True},
    {"type": "GlobalMaxPool"},
    {"type": "GlobalAvgPool"},
    {"type": "GaussianDropout", "p": 0.2, "seed": 6},
    {"type": "GaussianNoise", "stddev": 2, "seed": 7},
    {"type": "DropBlock", "p": 0.3, "block_size": 2, "seed": 8},
    {"type": "MinPool", "kernel_size": 2, "skip_nan": True},
    {"type": "AdaptiveAvgPool", "output_size": 4, "skip_nan": True},
    {
        "type": "Sequential",
        "layers": [
            {"type": "Dropout", "seed": 4},
            {
                "type": "Sequential",
                "layers": [{"type": "MaxPool", "kernel_size": 2}, {"type": "Dropout", "seed": 5}],
            },
        ],
    },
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
    layer.pending_limit = 6000
    for _ in range(50):
        y = layer(X)
    layer.backward(y), layer.backward(y)
    with pytest.raises(RuntimeError, match="pending_limit"):
        layer.backward(y)


def test_a_copied_call_is_the_copied_layers_own(layer):
    first, earlier = layer(X), layer.last_call
    second = layer(-X)
    for duplicate in (copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))):
        twin, call = duplicate((layer, layer.last_call))
        twin.backward(second, call)
        assert_same(twin.backward(first), copy.deepcopy(layer).backward(first, earlier))


@pytest.mark.parametrize("training", [True, False])
def test_backward_writes_to_out(layer, training):
    y, call = layer.train(training)(X).copy(), layer.last_call
    with pytest.raises(ValueError, match="out must have shape"):
        layer.backward(y, out=np.empty(3, np.float32))
    expected, out = layer.backward(y), np.full_like(X, np.nan, order="F")
    assert layer.backward(y, call, out=out) is out
    assert_close(out, expected)
    if y.shape == X.shape:
        assert layer.backward(y, call, out=y) is y
        assert_close(y, expected)


def test_the_other_layers_write_to_out_and_keep_nothing():
    y, argmax = bo.max_pool(X, 2, return_argmax=True)
    blocks = bo.SparseBlocks.from_blocks(3, [([2, 0], X[:, 0])])
    for layer, x, keywords in [
        (bo.MaxUnpool(), y, {"argmax": argmax}),
        (bo.SequencePool("mean"), X[0], {"lengths": [1, 6, 0]}),
        (bo.SequencePool("max"), X[0], {"lengths": [1, 6, 0]}),
        (bo.SparseBlockDropout(seed=1, resample=False), blocks, {}),
        (bo.SparseBlockDropout(scale=False).eval(), blocks, {}),
        (bo.SparseBlockTemporalMaxPooling(2), blocks, {}),
    ]:
        grad, out = layer(x, **keywords), copy.deepcopy(x)
        assert layer.backward(grad, out=out) is out
        assert_same(out, layer.backward(grad, layer.last_call))
        with bo.no_grad():
            assert_same(layer(x, **keywords), grad)
        assert layer.last_call is None


def test_no_grad_keeps_nothing_and_changes_no_result(layer):
    y = layer(X)
    twin = copy.deepcopy(layer)
    expected = twin(-X)
    with bo.no_grad():
        assert_same(layer(-X), expected)
    assert layer.last_call is None
    assert layer.state_dict() == twin.state_dict()
    twin.backward(y)
    assert_same(layer.backward(y), twin.backward(y))
    with pytest.raises(RuntimeError, match="backward before forward"):
        layer.backward(y)


def test_no_grad_leaves_no_stale_argmax_or_mask():
    pool, drop = bo.MaxPool(2), bo.Dropout()
    drop(pool(X))
    with bo.no_grad():
        drop(pool(X))
    for ask in (lambda: pool.argmax, drop.last_mask):
        with pytest.raises(RuntimeError, match="no_grad"):
            ask()


def test_no_grad_follows_a_generator_and_can_be_entered_again():
    unrecorded, seen = bo.no_grad(), []

    @unrecorded
    def batches():
        try:
            seen.append((yield bo.is_grad_enabled()))
            yield bo.is_grad_enabled()
        finally:
            seen.append(bo.is_grad_enabled())

    items = batches()
    assert [next(items), bo.is_grad_enabled(), items.send("sent")] == [False, True, False]
    items.close()
    assert seen == ["sent", False] and list(batches()) == [False, False]
    with unrecorded, unrecorded:
        assert not bo.is_grad_enabled()
    assert bo.is_grad_enabled()

    async def serve(): ...

    with pytest.raises(TypeError, match="async"):
        unrecorded(serve)


def test_no_grad_nests_decorates_and_stays_in_its_thread():
    seen = []

    @bo.no_grad()
    def fails(depth):
        thread = threading.Thread(target=lambda: seen.append(bo.is_grad_enabled()))
        thread.start(), thread.join()
        if depth:
            with pytest.raises(KeyError):
                fails(depth - 1)
        seen.append(bo.is_grad_enabled())
        raise KeyError

    with pytest.raises(KeyError):
        fails(1)
    assert (seen, bo.is_grad_enabled()) == ([True, True, False, False], True)


def test_a_slice_does_not_keep_its_batch_alive():
    layer, batch = bo.LpPool(3, 2).eval(), X.copy()
    y, alive = layer(batch[:1]), weakref.ref(batch)
    del batch
    assert alive() is None
    assert_same(layer.backward(y), bo.lp_pool_backward(y, X[:1], 3, 2))


def fresh_blocks():
    return bo.SparseBlocks.from_blocks(1, [([0], np.ones((1, 4000)))], defaults=[1])


def many_rows():
    return bo.SparseBlocks.from_blocks(500, [(range(500), np.ones((500, 2)))])


@pytest.mark.parametrize(
    ("layer", "make"),
    [
        (bo.MaxPool(2), lambda: X),
        (bo.AvgPool(2, skip_nan=True), lambda: np.ones((9, 9, 99))),
        (bo.LpPool(2, 2), lambda: np.ones((9, 9, 99))[:1]),
        (bo.SparseBlockTemporalMaxPooling(2), fresh_blocks),
        (bo.SparseBlockTemporalMaxPooling(2), many_rows),
    ],
)
def test_the_memory_that_calls_hold_is_within_the_limit(layer, make):
    layer.pending_limit = 100_000
    tracemalloc.start()
    for _ in range(100):
        layer(make())
    held = tracemalloc.get_traced_memory()[0]
    layer.clear_state()
    held -= tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    # The sizes of Python's objects are estimated, and differ between its versions.
    assert layer.pending_limit / 4 < held < 1.1 * layer.pending_limit


def test_evaluation_does_not_evict_training():
    layer, x = bo.LpPool(2, 2), sample((1, 1, 8192))
    layer.pending_limit = 8 * x.nbytes
    trained, evaluated = layer(x), layer.eval()(-x)
    for twin in (copy.deepcopy(layer), layer):
        assert_same(twin.backward(evaluated), bo.lp_pool_backward(evaluated, -x, 2, 2))
        assert_same(twin.backward(trained), bo.lp_pool_backward(trained, x, 2, 2))


@pytest.mark.parametrize("training", [True, False])
def test_a_call_in_the_other_mode_is_not_taken_for_the_one_that_waits(layer, training):
    y, call = layer.train(training)(X), layer.last_call
    expected = copy.deepcopy(layer).backward(y)
    layer.train(not training)(-X)
    with pytest.raises(RuntimeError, match=r"no_grad.*last_call"):
        layer.train(training).backward(y)
    assert_same(layer.backward(y, call), expected)


def test_a_validation_that_evicts_the_training_call_is_not_taken_for_it():
    layer = bo.Dropout(seed=1)
    layer.pending_limit = 20_000
    layer(X), layer.eval()(X), layer(X), layer.train()
    for twin in (layer, pickle.loads(pickle.dumps(layer))):
        with pytest.raises(RuntimeError, match=r"no_grad.*last_call"):
            twin.backward(X)


def test_a_change_of_mode_alone_leaves_backward_as_it_is():
    layer = bo.Dropout(seed=1)
    y = layer(X)
    assert_same(layer.eval().backward(X), y)
    layer(X)
    assert_same(layer.train().backward(X), X)
    # A validation between two steps needs no no_grad.
    layer.eval()(X)
    y = layer.train()(X)
    assert_same(layer.backward(X), y)


def test_a_reused_buffer_does_not_change_the_gradient():
    layer, buffer = bo.LpPool(2, 2), np.array([[[3.0, 4.0]]])
    layer(buffer)
    buffer[...] = 4, 3
    assert_close(layer.backward([[[1.0]]]), np.array([[[0.6, 0.8]]]))


def test_backward_never_steps_over_a_forgotten_call():
    layer = bo.Dropout(seed=1)
    layer.pending_limit = 20_000
    layer(X), layer.eval()(X), layer(X), layer.backward(X)
    with pytest.raises(RuntimeError, match="forgotten"):
        layer.backward(X)


def test_the_oldest_call_takes_no_more_steps_than_the_latest():
    layer = bo.Dropout(seed=1)
    calls = [(layer(X), layer.last_call)[1] for _ in range(200)]

    def lines_run(call):
        events, before = [], sys.gettrace()
        sys.settrace(lambda *event: (events.append(event), sys.gettrace())[1])
        layer.backward(X, call)
        sys.settrace(before)
        return len(events)

    assert 0 < lines_run(calls[0]) == lines_run(calls[-1])


@pytest.mark.parametrize("resumes", [False, True])
def test_switching_resample_keeps_the_latest_mask(resumes):
    layer, steps = bo.Dropout(seed=1), [(True, 0), (False, 0), (False, 0), (True, 1), (True, 2), (False, 2)]
    for resample, step in steps:
        if resumes:
            state, layer = through_json(layer.state_dict()), bo.Dropout()
            layer.load_state_dict(state)
        layer.resample = resample
        assert layer.key.step == step
        assert_same(layer(X), bo.dropout(X, seed=bo.Key(1, 0, step)))


def test_a_state_whose_step_was_set_goes_on_from_there():
    layer = bo.Dropout(seed=1)
    layer(X)
    layer.load_state_dict(layer.state_dict() | {"step": 70})
    assert layer.key.step == 70


def test_a_seed_sequence_stands_for_its_first_64_bits():
    sequence = np.random.SeedSequence(7).spawn(2)[1]
    seed = int(sequence.generate_state(1, np.uint64)[0])
    expected, layer = bo.dropout(X, seed=seed), bo.Dropout(seed=sequence)
    assert through_json(layer.get_config())["seed"] == seed
    for y in (layer(X), bo.dropout(X, seed=sequence), reference.dropout(X, seed=sequence)):
        assert_same(y, expected)
    bo.manual_seed(sequence)
    assert bo.Dropout().key == bo.Key(sequence) == bo.Key(seed)


GAPPED = [
    (bo.MaxPool, bo.max_pool, (3, 2, 1), {}),
    (bo.MinPool, bo.min_pool, (2,), {}),
    (bo.AdaptiveMaxPool, bo.adaptive_max_pool, (3,), {}),
    (bo.GlobalMaxPool, bo.global_max_pool, (), {}),
    (bo.AvgPool, bo.avg_pool, (2,), {}),
    (bo.AvgPool, bo.avg_pool, (3, 2, 1, 1, True), {}),
    (bo.AvgPool, bo.avg_pool, (5, 1, 2), {"count_include_pad": False}),
    (bo.AvgPool, bo.avg_pool, (3, 1), {"divisor_override": 5}),
    (bo.AdaptiveAvgPool, bo.adaptive_avg_pool, (4,), {}),
    (bo.GlobalAvgPool, bo.global_avg_pool, (), {}),
]


@pytest.mark.parametrize(("kind", "function", "window", "options"), GAPPED)
def test_skipping_nan_has_the_true_gradient(kind, function, window, options):
    x = np.where(sample((1, 2, 5, 6), seed=1) > 0, np.nan, sample((1, 2, 5, 6), float))
    x[..., :3, :3] = np.nan
    layer = kind(*window, skip_nan=True, **options)
    y = layer(x)
    assert_same(y, function(x, *window, skip_nan=True, **options))
    grad, expected, is_gap = sample(y.shape, float), np.zeros_like(x), np.isnan(x)
    for index in map(tuple, np.argwhere(~is_gap)):
        moved = x.copy()
        moved[index] += 1e-6
        expected[index] = np.nansum(grad * (function(moved, *window, skip_nan=True, **options) - y)) / 1e-6
    for dtype in FLOATS[:3]:
        dx = layer.backward(grad.astype(dtype), layer.last_call)
        # An extremum of only NaNs gives its gradient to the first.
        dx = dx if "Avg" in kind.__name__ else np.where(is_gap, 0, dx)
        assert_close(dx, expected.astype(dtype), 1e4 if dtype == np.float64 else 1)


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


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_copies_of_a_layer_drop_other_elements(duplicate):
    bo.manual_seed(11)
    layer = bo.Dropout(0.5)
    network = bo.Sequential(*(duplicate(layer) for _ in range(3)))
    assert [each.key for each in network] == [bo.Key(11, stream) for stream in (1, 2, 3)]
    assert np.mean(network(np.ones(100_000)) != 0) == pytest.approx(0.125, abs=0.005)


@pytest.mark.parametrize(
    "config", [each for each in CONFIGS if "seed" in each], ids=lambda each: each["type"]
)
def test_a_copy_takes_a_new_stream_and_keeps_its_waiting_calls(config):
    layer = bo.create_layer(config | {"seed": None})
    y = layer(X)
    first, again = copy.deepcopy(bo.Sequential(layer, layer))
    assert first is again and first.key.stream != layer.key.stream
    assert pickle.loads(pickle.dumps(layer)).key == layer.key
    assert_same(first.backward(y), layer.backward(y))


def test_a_copy_keeps_a_key_that_was_given_but_not_one_that_was_loaded():
    given, resumed = bo.Dropout(), bo.Dropout()
    given.key = bo.Key(5, 6, 7)
    resumed.load_state_dict(bo.Dropout().state_dict())
    assert copy.deepcopy(given).key == copy.deepcopy(pickle.loads(pickle.dumps(given))).key == given.key
    assert copy.deepcopy(resumed).key != resumed.key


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
