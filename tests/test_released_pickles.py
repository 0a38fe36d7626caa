"""What a user may have pickled with an earlier release opens whole."""

import functools
import json
import pickle

import numpy as np
import pytest
import released
from saved.release_0_1.program import blocks, plain, values
from saved.release_0_1_d9aced6.program import STEPS, Weight, with_gaps
from support import channels_last_view

import blockops as bo
from blockops import _moved, reference

FILE = "objects.pickle"
X = values(2, 3, 5, 6)
LAYOUTS = {"C": np.asarray, "channels-last": channels_last_view, "Fortran": np.asfortranarray}
POOLINGS = {
    "windows": ((2, 3, 5, 6), "max_pool", (3, 2), 2, [(1, 0), 1], (1, 2), True),
    "adaptive": ((2, 3, 5, 7), "adaptive_max_pool", (3, 4)),
    "even adaptive": ((2, 3, 4, 6), "adaptive_max_pool", 2),
    "3-D": ((2, 2, 3, 4, 5), "max_pool", 2, 1),
    "one sample": ((1, 3, 4, 6), "max_pool", 2),
    "one channel": ((2, 1, 4, 6), "max_pool", 2),
    "one row": ((2, 3, 1, 7), "adaptive_max_pool", (1, 3)),
    "one output": ((2, 3, 4, 5), "global_max_pool"),
    "2-byte taps": ((2, 2, 17, 19), "max_pool", 17, 2),
}


def rising(shape):
    """Late taps win, so wide windows need both bytes. Sums of these are exact."""
    return values(*shape) + np.arange(shape[-2], dtype=np.float32)[:, None]


def argmax_of(pooling, layout):
    shape, name, *window = POOLINGS[pooling]
    return getattr(bo, name)(LAYOUTS[layout](rising(shape)), *window, return_argmax=True)[1]


def use_argmax(argmax):
    grad = values(*argmax.shape)
    dx = bo.max_pool_backward(grad, argmax)
    order = [stride for stride, size in zip(dx.strides, dx.shape, strict=True) if size > 1]
    return plain([type(argmax) is bo.Argmax, argmax, dx, order, bo.max_unpool(grad, argmax)])


def use_sparse_argmax(argmax):
    grad = bo.temporal_max_pool(blocks(), 3, 2, relax=True)
    return plain([type(argmax) is bo.SparseArgmax, argmax, bo.max_pool_backward(grad, argmax)])


def use_reference_argmax(argmax):
    dx = reference.max_pool_backward(values(*argmax.flat_indices().shape), argmax)
    return plain([type(argmax) is reference.Argmax, argmax.input_shape, argmax.flat_indices(), dx])


def use_block(block):
    return plain([type(block) is type(blocks()[0]), block.rows, block.values, block.default, block.grad_sum])


def with_first_call(layer, *inputs):
    """The layer has made another call since, so only the kept one gives this gradient."""
    y, call = layer(*inputs), layer.last_call
    layer(inputs[0] if isinstance(y, bo.SparseBlocks) else -inputs[0], *inputs[1:])
    return layer, call, y if isinstance(y, bo.SparseBlocks) else values(*y.shape)


def use_call(saved):
    layer, call, grad = saved
    return plain(layer.backward(grad, call))


def graded_blocks():
    x = blocks()
    return x.with_values([block.values for block in x], defaults=[1, None], grad_sums=[values(5, 2), None])


def sequence_argmax(shape, steps):
    return bo.sequence_pool(values(*shape), "max", return_argmax=True, **steps)[1]


def use_sequence_argmax(argmax):
    facts = [type(argmax) is bo.SequenceArgmax, argmax.shape, argmax.input_shape, argmax.flat_indices()]
    return plain([*facts, bo.max_pool_backward(values(*argmax.shape), argmax)])


def network():
    bo.manual_seed(7)
    twice, own = bo.Dropout(0.25), Weight(3)
    own.weight = 2
    return bo.Sequential(twice, bo.Sequential(bo.MaxPool(2), own), bo.GaussianNoise(0.5), twice)


KEY = bo.Key(2**63 + 5, 3, 1000)
PLACED = {"x": X, "shard": bo.Shard((9, 3, 5, 6), (4, 0, 0, 0)), "sample_ids": [5, 2**40]}
DENSE, GAPS, SPARSE = {"x": X}, {"x": with_gaps(*X.shape)}, {"x": blocks()}
POOLED, ARGMAX = bo.max_pool(X, 2, return_argmax=True)
# Each has a function that makes the layer, and the arguments of a call.
LAYERS = {
    "Dropout": (lambda: bo.Dropout(0.3, seed=KEY, noise_shape=(None, 1, 5, 1), scale=False), PLACED),
    "Dropout in evaluation": (lambda: bo.Dropout(0.25, seed=1, scale=False).eval(), DENSE),
    "SpatialDropout": (lambda: bo.SpatialDropout(seed=np.random.SeedSequence(1), channels_last=True), DENSE),
    "AlphaDropout": (lambda: bo.AlphaDropout(0.2, seed=2, coefficients=(2, 1, -1), resample=False), DENSE),
    "GaussianDropout": (lambda: bo.GaussianDropout(0.2, seed=KEY, noise_shape=(None, 1, 5, 1)), PLACED),
    "GaussianNoise": (lambda: bo.GaussianNoise(0.7, seed=3), DENSE),
    "DropBlock": (lambda: bo.DropBlock(0.4, (2, 3), axes=(2, 3), seed=KEY), PLACED),
    "SparseBlockDropout": (lambda: bo.SparseBlockDropout(seed=3), SPARSE),
    "MaxPool": (lambda: bo.MaxPool(3, 2, "same", skip_nan=True), GAPS),
    "MinPool": (lambda: bo.MinPool(2, dilation=(1, 2), ceil_mode=True, channels_last=True), DENSE),
    "AdaptiveMaxPool": (lambda: bo.AdaptiveMaxPool((None, 4)), DENSE),
    "GlobalMaxPool": (lambda: bo.GlobalMaxPool(axes=(1, 2)), DENSE),
    "AvgPool": (lambda: bo.AvgPool(2, padding=[(0, 1), 1], count_include_pad=False), DENSE),
    "AvgPool of gaps": (lambda: bo.AvgPool(3, 2, skip_nan=True), GAPS),
    "AdaptiveAvgPool": (lambda: bo.AdaptiveAvgPool(3, skip_nan=True), GAPS),
    "GlobalAvgPool": (bo.GlobalAvgPool, DENSE),
    "LpPool": (lambda: bo.LpPool(3, 2), DENSE),
    "TemporalMaxPooling": (lambda: bo.TemporalMaxPooling(2), {"x": X[0]}),
    "SparseBlockTemporalMaxPooling": (lambda: bo.SparseBlockTemporalMaxPooling(2, relax=True), SPARSE),
    "MaxUnpool": (bo.MaxUnpool, {"x": POOLED, "argmax": ARGMAX}),
    "MaxUnpool of indices": (
        bo.MaxUnpool,
        {"x": POOLED, "argmax": ARGMAX.flat_indices(), "output_shape": X.shape},
    ),
    **{
        f"SequencePool, {reduction}, {next(iter(steps))}": (
            functools.partial(bo.SequencePool, reduction),
            {"x": values(*shape), **steps},
        )
        for reduction in ("mean", "min")
        for shape, steps in STEPS
    },
    "Sequential": (network, PLACED),
}


def in_mid_step(make, arguments):
    """A layer with two calls that await backward, and its config and state as a JSON file holds them."""
    layer, x = make(), arguments["x"]
    layer(**arguments | {"x": x if isinstance(x, bo.SparseBlocks) else -x})
    y = layer(**arguments)
    grad = y if isinstance(y, bo.SparseBlocks) else values(*y.shape)
    return layer, json.dumps([layer.get_config(), layer.state_dict()]), arguments, grad


def use_layer(saved):
    layer, text, arguments, grad = saved
    config, state = json.loads(text)
    resumed = bo.create_layer(config)
    resumed.load_state_dict(state)
    gradients = [layer.backward(grad), layer.backward(grad), layer.backward(grad, layer.last_call)]
    facts = [type(layer).__name__, type(resumed) is type(layer), layer.training, resumed.training]
    return plain([*facts, gradients, layer(**arguments), resumed(**arguments)])


# Each has a function that makes the object, and one that gets results from it.
CASES = {
    **{
        f"Argmax, {pooling}, {layout}": (functools.partial(argmax_of, pooling, layout), use_argmax)
        for pooling in POOLINGS
        for layout in LAYOUTS
    },
    "Argmax, named axes": (lambda: bo.max_pool(X, 2, axes=(1, 2), return_argmax=True)[1], use_argmax),
    "SparseArgmax": (
        lambda: bo.temporal_max_pool(blocks(), 3, 2, relax=True, return_argmax=True)[1],
        use_sparse_argmax,
    ),
    "reference.Argmax": (lambda: reference.max_pool(X, 3, 2, return_argmax=True)[1], use_reference_argmax),
    "Block": (lambda: graded_blocks()[0], use_block),
    "SparseBlocks": (graded_blocks, plain),
    "Key and Shard": (
        lambda: (KEY, bo.Shard((4, 5), (1, 2))),
        lambda pair: [pair[0] == KEY, pair[1] == bo.Shard((4, 5), (1, 2))],
    ),
    **{
        f"SequenceArgmax, {next(iter(steps))}": (
            functools.partial(sequence_argmax, shape, steps),
            use_sequence_argmax,
        )
        for shape, steps in STEPS
    },
    **{f"layer {name}": (functools.partial(in_mid_step, *case), use_layer) for name, case in LAYERS.items()},
    "partial": (
        lambda: functools.partial(
            bo.dropout, p=0.3, seed=bo.Key(1, 2, 3), shard=bo.Shard((9,) * 4, (1,) * 4)
        ),
        lambda function: plain(function(X)),
    ),
    "call of Dropout": (lambda: with_first_call(bo.Dropout(0.3, seed=1, noise_shape=(5, 1)), X), use_call),
    "call of AlphaDropout": (lambda: with_first_call(bo.AlphaDropout(0.3, seed=1), X), use_call),
    "call of MaxPool": (lambda: with_first_call(bo.MaxPool(3, 2), X), use_call),
    "call of AvgPool": (lambda: with_first_call(bo.AvgPool(2), X), use_call),
    "call of LpPool": (lambda: with_first_call(bo.LpPool(1, 2), X), use_call),
    "call of MaxUnpool": (
        lambda: with_first_call(bo.MaxUnpool(), *bo.max_pool(X, 2, return_argmax=True)),
        use_call,
    ),
    "call of Sequential": (
        lambda: with_first_call(bo.Sequential(bo.DropBlock(0.3, 2, seed=1), bo.MinPool(2)), X),
        use_call,
    ),
    "call of SparseBlockDropout": (
        lambda: with_first_call(bo.SparseBlockDropout(seed=1), blocks()),
        use_call,
    ),
}
SUMS = "layer AvgPool", "layer AdaptiveAvg", "layer GlobalAvg", "layer LpPool", "layer SequencePool, mean"


def pytest_generate_tests(metafunc):
    released.parametrize_cases(metafunc, FILE)


def test_objects(case, pickled, results):
    actual = CASES[case][1](pickle.loads(pickled))
    if case.startswith(SUMS):
        released.assert_matches(actual, results, True, case)
    else:
        assert actual == results


@pytest.mark.parametrize("release", released.RELEASES)
def test_functions(release):
    released.assert_functions_open(release, FILE)


def test_each_moved_module_is_named_by_a_stored_pickle():
    files = [(release, name) for release in released.RELEASES for name in (FILE, "dask.pickle")]
    stored = b"".join(pickled for file in files for pickled, _ in released.read_cases(*file).values())
    # A pickle gives a name's length before it.
    assert [name for name in _moved.MODULES if bytes([len(name)]) + name.encode() not in stored] == []


if __name__ == "__main__":
    released.record_cases(FILE, [(case, make(), use) for case, (make, use) in CASES.items()], [bo, reference])
