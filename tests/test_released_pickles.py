"""What else than layers a user may have pickled with release 0.1.0 opens whole."""

import functools

import numpy as np
import pytest
import released
from saved.release_0_1.program import blocks, plain, values
from support import channels_last_view

import blockops as bo
from blockops import reference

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


def graded_block():
    x = blocks()
    return x.with_values([block.values for block in x], defaults=[1, None], grad_sums=[values(5, 2), None])[0]


# Each has a function that makes the object, and one that gets exact results from it.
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
    "Block": (graded_block, use_block),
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
    "call of SparseBlockDropout": (
        lambda: with_first_call(bo.SparseBlockDropout(seed=1), blocks()),
        use_call,
    ),
}
FUNCTIONS = [
    (module, name) for module in (bo, reference) for name in released.released_functions(module.__name__)
]


@pytest.mark.parametrize("case", CASES)
def test_objects(case):
    value, results = released.read_case(FILE, case)
    assert CASES[case][1](value) == results


def test_functions():
    assert len(FUNCTIONS) == 55
    for module, name in FUNCTIONS:
        assert released.read_case(FILE, f"{module.__name__}.{name}")[0] is getattr(module, name)


if __name__ == "__main__":
    objects = [(case, make(), use) for case, (make, use) in CASES.items()]
    functions = [(f"{module.__name__}.{name}", getattr(module, name), callable) for module, name in FUNCTIONS]
    released.record_cases(FILE, objects + functions)
