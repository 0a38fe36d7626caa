"""Every operation runs through every front end that the manual lists, with one result and one error text."""

import importlib
import re
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from support import assert_close, assert_same, sample

import blockops as bo
from blockops import reference
from blockops._operations.operation import describe

X = sample((3, 4, 10))


class Case(NamedTuple):
    arguments: dict
    mistake: dict
    layer: str | None = None
    in_torch: str | None = None


SEEDED, WINDOW = {"p": 0.3, "seed": 5}, {"kernel_size": 3, "stride": 2, "padding": "same"}
CASES = {
    "dropout": Case(SEEDED, {"p": 2}, "Dropout", "dropout"),
    "alpha_dropout": Case(SEEDED, {"p": -1}, "AlphaDropout", "alpha_dropout"),
    "dropout_add": Case(SEEDED | {"residual": np.float32(3)}, {"residual": X.T}),
    "gaussian_dropout": Case(SEEDED, {"p": 1}, "GaussianDropout", "gaussian_dropout"),
    "gaussian_noise": Case({"stddev": 2, "seed": 5}, {"stddev": -1}, "GaussianNoise", "gaussian_noise"),
    "drop_block": Case(SEEDED | {"block_size": 3}, {"block_size": 0}, "DropBlock", "drop_block"),
    "max_pool": Case(WINDOW, {"padding": "full"}, "MaxPool", "max_pool1d"),
    "min_pool": Case(WINDOW, {"stride": 0}, "MinPool", "min_pool1d"),
    "avg_pool": Case(WINDOW, {"kernel_size": 2.5}, "AvgPool", "avg_pool1d"),
    "lp_pool": Case(WINDOW | {"p": 3}, {"p": 0}, "LpPool"),
    "adaptive_max_pool": Case(
        {"output_size": 4}, {"output_size": -1}, "AdaptiveMaxPool", "adaptive_max_pool1d"
    ),
    "adaptive_avg_pool": Case(
        {"output_size": 4}, {"output_size": -1}, "AdaptiveAvgPool", "adaptive_avg_pool1d"
    ),
    "global_max_pool": Case({}, {"axes": 7}, "GlobalMaxPool"),
    "global_avg_pool": Case({}, {"skip_nan": 2}, "GlobalAvgPool"),
    "temporal_max_pool": Case({"kernel_size": 2}, {"kernel_size": 9}, "TemporalMaxPooling"),
    "block_reduce": Case({"block_size": (1, 3, 4)}, {"block_size": (1, 2)}),
    "moving_reduce": Case({"window": {2: 4}, "reduction": "std"}, {"window": (1, 2)}),
    "sequence_pool": Case({"lengths": [4, 0, 2]}, {"lengths": [5, 0, 2]}, "SequencePool", "sequence_pool"),
}


def backward(module, name, x, grad, arguments):
    """The gradient by the backward functions of NumPy, Dask or the reference."""
    if name.endswith("_reduce"):
        return None
    if name == "gaussian_noise":
        return grad
    if "max" in name or "min" in name:
        return module.max_pool_backward(grad, getattr(module, name)(x, return_argmax=True, **arguments)[1])
    arguments = {key: value for key, value in arguments.items() if key != "residual"}
    saved = [x] if name == "lp_pool" else [x.shape] * ("pool" in name)
    return getattr(module, f"{name.removesuffix('_add')}_backward")(grad, *saved, **arguments)


# Each gives the result, and a function from its gradient to that of X, or None if it lacks the operation.


def in_numpy(name, arguments):
    return getattr(bo, name)(X, **arguments), partial(backward, bo, name, X, arguments=arguments)


def in_layers(name, arguments):
    if CASES[name].layer is None:
        return None
    kind = getattr(bo, CASES[name].layer)
    layer, keywords = (kind(), arguments) if name == "sequence_pool" else (kind(**arguments), {})
    return layer(X, **keywords), layer.backward


def in_dask(name, arguments):
    x = pytest.importorskip("dask.array").from_array(X, (2, 3, 4))
    module = importlib.import_module("blockops.dask")
    if not hasattr(module, name):
        return None
    return getattr(module, name)(x, **arguments), partial(backward, module, name, x, arguments=arguments)


def in_jax(name, arguments):
    jax, module = pytest.importorskip("jax"), importlib.import_module("blockops.jax")
    if not hasattr(module, name):
        return None
    y, pull_back = jax.vjp(partial(getattr(module, name), **arguments), X)
    return y, lambda grad: pull_back(grad)[0]


def in_torch(name, arguments):
    torch = pytest.importorskip("torch")
    if CASES[name].in_torch is None:
        return None
    function = getattr(importlib.import_module("blockops.torch.functional"), CASES[name].in_torch)
    x = torch.tensor(X, requires_grad=True)
    y = function(x, **arguments, **{"training": True} if "seed" in arguments else {})
    return y.detach().numpy(), lambda grad: torch.autograd.grad(y, x, torch.tensor(grad))[0].numpy()


# In the order of the manual's columns.
FRONT_ENDS = {"numpy": in_numpy, "layers": in_layers, "torch": in_torch, "jax": in_jax, "dask": in_dask}


def manual():
    """For each operation, the front ends that docs/api.md says have it."""
    section = (
        (Path(__file__).parents[1] / "docs/api.md").read_text().split("## Front ends")[1].split("\n## ")[0]
    )
    return {
        name: {
            end for end, cell in zip(FRONT_ENDS, ["Yes", *cells.split(" | ")], strict=True) if cell != "No"
        }
        for name, cells in re.findall(r"^\| `(\w+)` \| (.*) \|$", section, re.MULTILINE)
    }


def test_every_operation_has_a_case_and_a_row():
    functions = {name for name in bo.__all__ if name.islower() and hasattr(reference, name)}
    operations = {name for name in functions if not name.endswith("_backward")}
    assert set(manual()) == operations
    # These take a mask, a shape or an argmax, and have tests of their own.
    assert operations - set(CASES) == {"apply_mask", "dropout_mask", "max_unpool"}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("front_end", FRONT_ENDS)
def test_results_gradients_and_errors(front_end, name):
    call, (arguments, mistake, *_) = partial(FRONT_ENDS[front_end], name), CASES[name]
    found = call(arguments)
    assert (found is not None) == (front_end in manual()[name])
    if found is None:
        return
    expected = getattr(reference, name)(X, **arguments)
    grad = sample(expected.shape, seed=1)
    assert_close(np.asarray(found[0]), expected, 3)
    if (dx := backward(reference, name, X, grad, arguments)) is not None:
        assert_close(np.asarray(found[1](grad)), dx, 3)
    if front_end == "torch" and "adaptive" in name:
        return  # A call that PyTorch's namesake refuses has PyTorch's error.
    with pytest.raises((TypeError, ValueError)) as refusal:
        in_numpy(name, arguments | mistake)
    with pytest.raises(refusal.type) as caught:
        call(arguments | mistake)
    assert str(caught.value) == str(refusal.value)


@pytest.mark.parametrize("name", CASES)
def test_a_description_is_true(name):
    function = partial(getattr(bo, name), **CASES[name].arguments)
    operation, y = describe(function, X.shape), function(X)
    assert (operation.result_shape(X.shape), operation.result_dtype(X.dtype)) == (y.shape, y.dtype)
    # Along an axis that may be cut, a change of the first slice leaves the results of the others alone.
    for axis in set(range(X.ndim)) - set(operation.joined_axes(X.shape)):
        changed = X.copy()
        np.moveaxis(changed, axis, 0)[0] += 100
        own = min(axis, y.ndim - 1)
        assert_same(np.delete(function(changed), 0, own), np.delete(y, 0, own))


@pytest.mark.parametrize("reduction", ["first", "last"])
@pytest.mark.parametrize("front_end", ["numpy", "layers", "torch", "jax"])
def test_the_ends_of_sequences(front_end, reduction):
    mask = np.array([[0, 1, 1, 0], [0, 0, 0, 0], [1, 0, 1, 1]])
    arguments = {"reduction": reduction, "mask": mask}
    expected, argmax = reference.sequence_pool(X, return_argmax=True, **arguments)
    grad = sample(expected.shape, seed=1)
    if front_end == "numpy":
        y, own = bo.sequence_pool(X, return_argmax=True, **arguments)
        dx = bo.max_pool_backward(grad, own)
    elif front_end == "layers":
        layer = bo.SequencePool(reduction)
        y, dx = layer(X, mask=mask), layer.backward(grad)
    else:
        y, backward = FRONT_ENDS[front_end]("sequence_pool", arguments)
        dx = backward(grad)
    assert_same((np.asarray(y), np.asarray(dx)), (expected, reference.max_pool_backward(grad, argmax)))
