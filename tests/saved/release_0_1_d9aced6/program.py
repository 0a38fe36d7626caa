"""A program written against the release d9aced6. It uses what that release's docs added to `blockops`.

Never edit it: program.json holds what that release gave. `run` yields (label, result, is a sum).
"""

import json

import numpy as np
from saved.release_0_1.program import AXES, KEY, SHAPE, WINDOW, both, call, call_with_out, plain, step, values

import blockops as bo

STEPS = [
    ((3, 4, 2), {"lengths": [4, 0, 2]}),
    ((3, 4, 2), {"mask": [[0, 1, 0, 1], [0, 0, 0, 0], [1, 1, 1, 0]]}),
    ((7, 2), {"offsets": [0, 4, 4, 7]}),
]


@bo.register_layer("WeightOfTheSecondRelease")
class Weight(bo.Layer):
    """A user's own layer, with a weight in its state."""

    def __init__(self, start):
        self.start = self.weight = start

    def forward(self, x):
        return x * self.weight

    backward = forward

    def output_shape(self, shape):
        return tuple(shape)

    def state_dict(self):
        return super().state_dict() | {"weight": self.weight}

    def load_state_dict(self, state):
        super().load_state_dict(state)
        self.weight = state["weight"]


def with_gaps(*shape):
    x = values(*shape)
    x.flat[::7] = np.nan
    return x


def integers(*shape):
    return (values(*shape) * 40 + 110).astype(np.uint8)


def noises():
    x, key = values(2, 3, 4), bo.Key(**KEY)
    places = {
        "noise_shape": (None, 1, None),
        "shard": bo.Shard((9, 8, 7), (4, 1, 2)),
        "sample_ids": [5, 2**40],
    }
    for where in ({"seed": np.random.SeedSequence(7)}, {"seed": key, **places}):
        for function, leading in [
            (bo.gaussian_dropout, {"x": x, "p": 0.3}),
            (bo.gaussian_dropout_backward, {"grad": x}),
            (bo.gaussian_noise, {"x": x, "stddev": 0.7}),
        ]:
            yield function.__name__, call_with_out(function, leading, **where), False
    for axes, (function, name) in zip(
        AXES, [(bo.drop_block, "x"), (bo.drop_block_backward, "grad")], strict=True
    ):
        leading = {name: values(*SHAPE), "p": 0.4, "block_size": (2, 3)}
        yield function.__name__, call_with_out(function, leading, seed=key, sample_ids=[5, 1], **axes), False
    mask = np.uint8([1, 0, 0, 1, 1, 1, 0, 1])
    yield "apply_mask, zeros and ones", bo.apply_mask(values(8, 8), mask, packed=False), False
    yield "apply_mask, bits", bo.apply_mask(values(8, 8), mask, packed=True), False


def windows():
    x, image = with_gaps(*SHAPE), integers(*SHAPE)
    for axes in AXES:
        for function, window in [
            (bo.min_pool, WINDOW),
            (bo.max_pool, WINDOW),
            (bo.adaptive_max_pool, {"output_size": (2, 3)}),
            (bo.global_max_pool, {}),
        ]:
            y, argmax = call_with_out(function, {"x": x, **window}, return_argmax=True, skip_nan=True, **axes)
            yield function.__name__, (y, argmax), False
        y, argmax = bo.min_pool(values(*SHAPE), 2, return_argmax=True, **axes)
        yield "gradient of min_pool", bo.max_pool_backward(y, argmax), False
        leading = {"grad": values(*SHAPE), "argmax": argmax}
        yield "max_unpool_backward", call_with_out(bo.max_unpool_backward, leading), False
        for function, window in [
            (bo.avg_pool, WINDOW),
            (bo.adaptive_avg_pool, {"output_size": (2, 4)}),
            (bo.global_avg_pool, {}),
        ]:
            name = function.__name__
            yield f"{name} of gaps", call_with_out(function, {"x": x, **window}, skip_nan=True, **axes), True
            yield f"{name} of integers", call_with_out(function, {"x": image, **window}, **axes), False
            yield f"{name} to floats", function(image, **window, dtype=np.float32, **axes), True


def blocks():
    image = integers(5, 7, 3)
    yield "block_reduce", bo.block_reduce(image, 2), False
    yield "block_reduce of bools", bo.block_reduce(image > 99, 3, dtype=np.float64), True
    for reduction in ("mean", "sum", "max", "min"):
        leading, label = {"block_size": (2, 3, 1), "reduction": reduction}, f"block_reduce, {reduction}"
        yield label, call_with_out(bo.block_reduce, {"x": image, **leading}), False
        yield label, bo.block_reduce(with_gaps(5, 8, 3), **leading, skip_nan=True), reduction == "mean"


def sequences():
    for shape, steps in STEPS:
        x, grad = values(*shape), values(3, 2)
        yield "sequence_pool of integers", bo.sequence_pool(integers(*shape), **steps), False
        for reduction in ("mean", "sum"):
            yield reduction, call(bo.sequence_pool, {"x": x, "reduction": reduction}, **steps), True
            leading = {"grad": grad, "input_shape": shape, "reduction": reduction}
            yield "sequence_pool_backward", call_with_out(bo.sequence_pool_backward, leading, **steps), True
        for reduction in ("max", "min"):
            y, argmax = bo.sequence_pool(x, reduction, return_argmax=True, **steps)
            assert isinstance(argmax, bo.SequenceArgmax)
            facts = [argmax.shape, argmax.input_shape, argmax.flat_indices()]
            yield reduction, (y, facts, bo.max_pool_backward(grad, argmax)), False
        layer = bo.SequencePool(reduction="sum")
        yield "SequencePool", (layer(x, **steps), layer.backward(grad)), False


def layers():
    shared = {"seed": bo.Key(**KEY), "inplace": True, "resample": False}
    sequence, image = (lambda: values(2, 3, 4)), (lambda: values(*SHAPE))
    for kind, leading, options, make_input in [
        (bo.GaussianDropout, {"p": 0.3}, shared | {"noise_shape": (None, 1)}, sequence),
        (bo.GaussianNoise, {"stddev": 0.7}, shared | {"noise_shape": (4,)}, sequence),
        (bo.DropBlock, {"p": 0.4, "block_size": 2}, shared | AXES[1], image),
        (bo.MinPool, WINDOW, AXES[0] | {"skip_nan": True}, lambda: with_gaps(*SHAPE)),
        (bo.AvgPool, WINDOW, AXES[1] | {"skip_nan": True}, lambda: with_gaps(*SHAPE)),
    ]:
        results, same = (step(layer, make_input) for layer in both(kind, leading, **options))
        assert plain(results) == plain(same)
        yield kind.__name__, results[0], kind is bo.AvgPool
        yield f"{kind.__name__} backward", results[1], True
    bo.manual_seed(np.random.SeedSequence(7))
    noise, drop, grad = bo.GaussianNoise(1), bo.Dropout(), sequence()
    noise.stddev = 0.25
    yield "stddev", noise(sequence()), False
    first = drop(sequence())
    drop.resample = False
    kept = drop(sequence())
    drop.resample = True
    yield "resample", (first, kept, drop(sequence())), False
    assert drop.backward(grad, out=grad) is grad
    yield "backward into out", grad, False


def networks():
    bo.manual_seed(7)
    x, twice = values(2, 2, 4, 6), bo.Dropout(0.25)
    network = bo.Sequential(twice, bo.Sequential(bo.MaxPool(2), Weight(3)), bo.DropBlock(0.3, 2), twice)
    assert network[0] is network[-1] is twice and list(network[2:]) == [network[2], twice]
    y = network(x, shard=bo.Shard((5, 2, 4, 6), (3, 0, 0, 0)))
    assert network.output_shape(x.shape) == y.shape
    yield "Sequential", (y, network.backward(y)), False
    network[1][1].weight = 2
    config, state = json.loads(json.dumps([network.get_config(), network.state_dict()]))
    resumed = bo.create_layer(config)
    resumed.load_state_dict(state)
    assert resumed[0] is resumed[-1]
    yield "resumed Sequential", resumed(x, sample_ids=[8, 1]), False
    with bo.no_grad():
        facts = [bo.is_grad_enabled(), network.eval()(x), network.last_call]
    yield "no_grad", [*facts, bo.is_grad_enabled(), bo.no_grad()(bo.is_grad_enabled)()], False
    text = bo.Sequential(bo.Dropout(), bo.SequencePool("sum")).train().clear_state()
    yield "Sequential with lengths", text(values(3, 4, 2), lengths=[4, 0, 2]), False


def run():
    for part in (noises, windows, blocks, sequences, layers, networks):
        for label, result, is_sum in part():
            yield label, plain(result), is_sum
