"""A program written against blockops 0.1.0. It uses every public name with every argument.

Never edit it: program.json holds what that release gave. `run` yields (label, result, is a sum).
"""

import contextlib
import io

import numpy as np

import blockops as bo

SHAPE = 2, 5, 6, 2
KEY = {"seed": 2**63 + 5, "stream": 3, "step": 1000}
WINDOW = {
    "kernel_size": (2, 3),
    "stride": (3, 2),
    "padding": [(1, 0), 1],
    "dilation": (2, 1),
    "ceil_mode": True,
}
AXES = [{"axes": (1, 2), "channels_last": False}, {"axes": None, "channels_last": True}]
DIVISORS = [{"count_include_pad": False, "divisor_override": None}, {"divisor_override": 5}]


def values(*shape):
    return ((np.arange(np.prod(shape), dtype=np.float32) * 37 % 23 - 11) / 4).reshape(shape)


def blocks():
    return bo.SparseBlocks.from_blocks(
        3, [([2, 0], values(2, 5, 2)), ([1], values(1, 1, 2))], defaults=[1, None]
    )


def plain(result):
    """A result as JSON holds it."""
    if isinstance(result, np.ndarray):
        return {"dtype": result.dtype.name, "shape": list(result.shape), "values": result.ravel().tolist()}
    if isinstance(result, bo.Argmax | bo.SparseArgmax):
        return plain([result.shape, result.input_shape, result.nbytes, result.flat_indices()])
    if isinstance(result, bo.SparseBlocks):
        parts = [[block.rows.tolist(), block.values, block.default, block.grad_sum] for block in result]
        return plain([result.batch_size, result.shape, result.dtype.name, len(result), parts])
    if isinstance(result, list | tuple):
        return [plain(item) for item in result]
    return result


def both(function, leading, **keywords):
    """Calls with `leading` by position, and then by keyword."""
    return function(*leading.values(), **keywords), function(**leading, **keywords)


def call(function, leading, **keywords):
    by_position, by_keyword = both(function, leading, **keywords)
    assert plain(by_position) == plain(by_keyword)
    return by_position


def call_with_out(function, leading, **keywords):
    result = call(function, leading, **keywords)
    first = result[0] if isinstance(result, tuple) else result
    out = np.full_like(first, 99)
    returned = function(**leading, **keywords, out=out)
    assert (returned[0] if isinstance(result, tuple) else returned) is out
    assert plain(out) == plain(first)
    return result


def dropouts():
    key, same_key = both(bo.Key, KEY)
    shard, same_shard = both(bo.Shard, {"shape": (9, 8, 7), "origin": (4, 1, 2)})
    assert (key, shard) == (same_key, same_shard)
    yield "Key and Shard", [key.seed, key.stream, key.step, shard.shape, shard.origin], False
    x = values(2, 3, 4)
    places = {"noise_shape": (None, 1, None), "shard": shard, "sample_ids": [5, 2**40]}
    for where in ({"seed": 7}, {"seed": key, **places}):
        for function, leading, options in [
            (bo.dropout, {"x": x}, {"scale": False}),
            (bo.dropout_backward, {"grad": x}, {"scale": False}),
            (bo.alpha_dropout, {"x": x}, {"coefficients": (2, 1, -3)}),
            (bo.alpha_dropout_backward, {"grad": x}, {"coefficients": (2, 1, -3)}),
            (bo.dropout_add, {"x": x, "residual": x[::-1]}, {"bias": x[0, 0]}),
        ]:
            yield function.__name__, call(function, leading, **where), False
            yield function.__name__, call_with_out(function, leading | {"p": 0.3}, **where, **options), False
        for packed in (False, True):
            mask = call(bo.dropout_mask, {"shape": x.shape, "p": 0.3}, packed=packed, **where)
            yield "dropout_mask", mask, False
            yield "apply_mask", call_with_out(bo.apply_mask, {"x": x, "mask": mask, "scale": 1.7}), False


def maxima():
    x = values(*SHAPE)
    for axes in AXES:
        for function, window in [
            (bo.max_pool, WINDOW),
            (bo.adaptive_max_pool, {"output_size": (2, None)}),
            (bo.global_max_pool, {}),
        ]:
            y, argmax = call_with_out(function, {"x": x, **window}, return_argmax=True, **axes)
            yield function.__name__, (y, argmax), False
        y, argmax = bo.max_pool(x, 2, return_argmax=True, **axes)
        yield "max_pool_backward", call_with_out(bo.max_pool_backward, {"grad": y, "argmax": argmax}), False
        yield "max_unpool", call(bo.max_unpool, {"y": y, "argmax": argmax}), False
        flat = {"argmax": argmax.flat_indices()}
        yield "max_unpool", call(bo.max_unpool, {"y": y, **flat}, output_shape=(5, 6), **axes), False
        yield "max_unpool_backward", call(bo.max_unpool_backward, {"grad": x, **flat}, **axes), False
    for padding in ("valid", "same", "same_lower"):
        yield f"max_pool {padding}", bo.max_pool(values(1, 1, 7), 2, padding=padding), False
    for sequence in (x[0], x[0, 0, :2], blocks()):
        leading = {"x": sequence, "kernel_size": 3, "stride": 2}
        y, argmax = call(bo.temporal_max_pool, leading, relax=True, return_argmax=True)
        yield "temporal_max_pool", (y, argmax), False
        yield "max_pool_backward", bo.max_pool_backward(y, argmax), True


def sums():
    x = values(*SHAPE)
    for axes, divisor in zip(AXES, DIVISORS, strict=True):
        for name, window, options, source in [
            ("avg_pool", WINDOW, divisor, {"input_shape": SHAPE}),
            ("adaptive_avg_pool", {"output_size": (2, 4)}, {}, {"input_shape": SHAPE}),
            ("global_avg_pool", {}, {}, {"input_shape": SHAPE}),
            ("lp_pool", {"p": 3, **WINDOW}, {}, {"x": x}),
        ]:
            y = call_with_out(getattr(bo, name), {"x": x, **window}, **axes, **options)
            yield name, y, True
            leading = {"grad": values(*y.shape), **source, **window}
            dx = call_with_out(getattr(bo, f"{name}_backward"), leading, **axes, **options)
            yield f"{name}_backward", dx, True


def sparse():
    pairs = [([2, 0], values(2, 3)), ([1], values(1, 2))]
    extras = {"defaults": [0.5, None], "grad_sums": [values(3), values(2)]}
    x = call(bo.SparseBlocks.from_blocks, {"batch_size": 3, "blocks": pairs}, **extras)
    yield "from_blocks", (x, x.to_dense(), x.values, x[1].values), False
    yield "with_values", call(x.with_values, {"values": [2 * part for _, part in pairs]}, **extras), False
    x.values = np.maximum(x.values, 0)
    yield "sparse dropout", bo.dropout(x, 0.3, seed=1, sample_ids=[4, 9, 2]).to_dense(), False
    yield "sparse dropout_backward", bo.dropout_backward(x, 0.3, seed=1), True


def step(layer, make_input):
    """A training step with every method that all layers have. Gives the output and the gradient."""
    assert isinstance(layer, bo.Layer)
    assert layer.training
    twin = bo.create_layer(config=layer.get_config())
    twin.load_state_dict(layer.state_dict())
    twin.load_state_dict(state=layer.state_dict())
    y, first = layer(make_input()), layer.last_call
    assert plain(twin.forward(x=make_input())) == plain(y)
    dx = layer.backward(y, first)
    assert plain(twin.backward(grad=y, call=twin.last_call)) == plain(dx)
    if isinstance(y, np.ndarray):
        assert call(layer.output_shape, {"shape": dx.shape}) == y.shape
    layer.eval()
    layer.train(False)
    evaluated = layer.forward(make_input())
    layer.train(mode=True)
    layer.clear_state()
    return [y, evaluated], dx


def layers():
    shared = {"seed": bo.Key(**KEY), "inplace": True, "resample": False}
    sequence, image = (lambda: values(2, 3, 4)), (lambda: values(*SHAPE))
    temporal = {"kernel_size": 4, "stride": 2}
    cases = [
        (bo.Dropout, {"p": 0.3}, shared | {"scale": False, "noise_shape": (None, 1)}, sequence),
        (bo.SpatialDropout, {"p": 0.3}, shared | {"scale": False, "channels_last": True}, sequence),
        (bo.AlphaDropout, {"p": 0.3}, shared | {"coefficients": (2, 1, -3), "noise_shape": (4,)}, sequence),
        (bo.SparseBlockDropout, {"p": 0.3}, shared | {"scale": False}, blocks),
        (bo.TemporalMaxPooling, temporal, {"relax": True}, sequence),
        (bo.SparseBlockTemporalMaxPooling, temporal, {"relax": True}, blocks),
    ]
    for axes, divisor in zip(AXES, DIVISORS, strict=True):
        cases += [
            (bo.MaxPool, WINDOW, axes, image),
            (bo.AvgPool, WINDOW, axes | divisor, image),
            (bo.LpPool, {"p": 3, **WINDOW}, axes, image),
            (bo.AdaptiveMaxPool, {"output_size": (2, 1)}, axes, image),
            (bo.AdaptiveAvgPool, {"output_size": (2, 1)}, axes, image),
            (bo.GlobalMaxPool, {}, axes, image),
            (bo.GlobalAvgPool, {}, axes, image),
        ]
    for kind, leading, options, make_input in cases:
        results, same = (step(layer, make_input) for layer in both(kind, leading, **options))
        assert plain(results) == plain(same)
        yield kind.__name__, results[0], kind in (bo.AvgPool, bo.LpPool, bo.AdaptiveAvgPool, bo.GlobalAvgPool)
        yield f"{kind.__name__} backward", results[1], True


def layer_members():
    x = values(2, 3, 4)
    bo.manual_seed(7)
    first, second = bo.Dropout(), bo.Dropout(resample=False)
    bo.manual_seed(seed=7)
    assert bo.Dropout().key == first.key
    first.p, first.pending_limit = 0.25, 10**6
    yield "placed layer", first(x, shard=bo.Shard((4, 4, 4), (1, 1, 0)), sample_ids=[8, 1]), False
    yield "last_mask", (first.last_mask(), first.last_mask(packed=True), first.key.step), False
    before = second(x), second(x)
    second.next_mask()
    yield "next_mask", (before, second(x)), False
    for axes in AXES:
        pool, unpool = bo.MaxPool(2, **axes), bo.MaxUnpool(**axes)
        y = pool(values(*SHAPE))
        assert call(unpool.output_shape, {"shape": y.shape, "argmax": pool.argmax}) == SHAPE
        spread = call(unpool.forward, {"x": y, "argmax": pool.argmax.flat_indices()}, output_shape=SHAPE)
        yield "MaxUnpool", (spread, unpool.backward(spread)), False

    class Scale(bo.Layer):
        def __init__(self, factor):
            self.factor = factor

        def forward(self, x):
            return x * self.factor

    for register in both(bo.register_layer, {"name": "ScaleOfTheFirstRelease"}):
        assert register(Scale) is Scale
    yield "own layer", bo.create_layer(Scale(3).get_config())(x), False


def runtime():
    bo.set_num_threads(1)
    bo.set_num_threads(n=1)
    threads = bo.get_num_threads()
    bo.set_num_threads(None)
    limit = bo.limit_spare_memory(4096)
    with contextlib.redirect_stdout(io.StringIO()) as text:
        bo.show_config()
    facts = [bo.isa() in bo.available_isas(), bo.isa() in text.getvalue()]
    yield "runtime", [threads, bo.limit_spare_memory(nbytes=limit), *facts], False


def run():
    for part in (dropouts, maxima, sums, sparse, layers, layer_members, runtime):
        for label, result, is_sum in part():
            yield label, plain(result), is_sum
