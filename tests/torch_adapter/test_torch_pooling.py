"""Pooling, explicit and under enable(), against PyTorch's own."""

import inspect
import io
import random

import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from support import backend
from torch.nn import functional as stock
from torch_support import (
    FLOATS,
    LAYOUTS,
    assert_equal,
    assert_near,
    channels_last,
    operators_run,
    pooled_on_blockops,
    randn,
    saved_bytes,
    steps,
    unaligned,
)

import blockops.torch as bt
from blockops import reference
from blockops.torch import functional as ours

KINDS = ["max_pool", "avg_pool", "adaptive_max_pool", "adaptive_avg_pool"]
POOLS = [f"{kind}{rank}d" for kind in KINDS for rank in (1, 2, 3)]


class Subclass(torch.Tensor):
    pass


def rank_of(name):
    return int(name[-2])


def input_for(name, dtype=torch.float32):
    return randn(2, 3, *(5, 6, 7)[-rank_of(name) :], dtype=dtype)


def arguments_for(name):
    return (3,) if "adaptive" in name else (3, 2, 1)


def explicit(name):
    return getattr(ours, name)


def enabled(name):
    def call(*arguments, **keywords):
        with bt.enable():
            return getattr(stock, name)(*arguments, **keywords)

    return call


both_ways = pytest.mark.parametrize("way", [explicit, enabled])
each_pool = pytest.mark.parametrize("name", POOLS)


def random_call(name, rng):
    """Mostly valid, but with a share of what PyTorch refuses."""
    rank = rank_of(name)

    def sizes(*choices):
        form = rng.choice([int, tuple, list])
        return rng.choice(choices) if form is int else form(rng.choice(choices) for _ in range(rank))

    shape = [rng.choice([1, 2, 3]) for _ in range(rng.choice([1, 2, 2]))]
    shape += [rng.choice([1, 2, 5, 6, 9, 9]) for _ in range(rank)]
    keywords = {"return_indices": rng.random() < 0.5} if "max" in name else {}
    if "adaptive" in name:
        return shape, keywords | {"output_size": sizes(1, 1, 2, 3, 7)}
    keywords |= {
        "kernel_size": sizes(1, 2, 2, 3, 3),
        "padding": sizes(0, 0, 1),
        "ceil_mode": rng.random() < 0.5,
    }
    if rng.random() < 0.7:
        keywords["stride"] = sizes(1, 2, 3)
    if "max" in name:
        return shape, keywords | {"dilation": sizes(1, 1, 1, 2)}
    if rank > 1:
        keywords["divisor_override"] = rng.choice([None, None, 3, -2])
    return shape, keywords | {"count_include_pad": rng.random() < 0.5}


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


@both_ways
@each_pool
def test_random_calls_match_pytorch(way, name):
    rng, on_blockops = random.Random(name), 0
    for trial in range(150):
        shape, keywords = random_call(name, rng)
        x = rng.choice(list(LAYOUTS.values()))(randn(*shape, dtype=torch.float64, seed=trial))
        x = x.detach().requires_grad_(rng.random() < 0.7)
        note = f"{shape}, strides {x.stride()}, {keywords}"
        try:
            expected = as_tuple(getattr(stock, name)(x, **keywords))
        except RuntimeError as refusal:
            if "Unsupported memory format" in str(refusal):  # max_pool3d, on some unbatched views
                continue
            with pytest.raises(RuntimeError) as caught:
                way(name)(x, **keywords)
            assert str(caught.value) == str(refusal), note
            continue
        pooled_on_blockops()
        actual = as_tuple(way(name)(x, **keywords))
        torch.testing.assert_close(actual, expected, msg=note)
        assert [steps(one) for one in actual] == [steps(one) for one in expected], note
        if pooled_on_blockops() and x.requires_grad:
            on_blockops += 1
            grad = rng.choice(list(LAYOUTS.values()))(randn(*actual[0].shape, dtype=x.dtype))
            # PyTorch's max_pool3d backward refuses some unbatched views.
            stock_y = as_tuple(getattr(stock, name)(x.contiguous(), **keywords))[0]
            wanted = torch.autograd.grad(stock_y, x, grad.contiguous())
            with bt.enable(pooling=way is enabled):
                torch.testing.assert_close(torch.autograd.grad(actual[0], x, grad), wanted, msg=note)
    assert on_blockops >= 15


@both_ways
@each_pool
@pytest.mark.parametrize("dtype", FLOATS)
def test_every_float_type(way, name, dtype):
    x = channels_last(input_for(name, dtype)).requires_grad_()
    exact = x.detach().double().requires_grad_()
    y, expected = way(name)(x, *arguments_for(name)), getattr(stock, name)(exact, *arguments_for(name))
    grad = randn(*y.shape, dtype=dtype)
    assert pooled_on_blockops()
    assert_near(y, expected, dtype)
    (wanted,) = torch.autograd.grad(expected, exact, grad.double())
    with bt.enable(pooling=way is enabled):
        assert_near(*torch.autograd.grad(y, x, grad), wanted, dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("threads", [1, 2])
def test_the_gradient_from_any_indices(isa, dtype, layout, threads):
    x, grad = LAYOUTS[layout](torch.empty(3, 5, 70, 60, dtype=dtype)), randn(3, 5, 35, 30).round().to(dtype)
    indices = torch.randint(-2, 4202, grad.shape, generator=torch.Generator().manual_seed(0))
    sums = torch.zeros(3, 5, 4204).scatter_add_(2, indices.flatten(2) + 2, grad.flatten(2).float())
    with bt.enable(), backend(isa, threads):
        actual = torch.ops.aten.max_pool2d_with_indices_backward(grad, x, [2], [], [0], [1], False, indices)
    assert_equal(actual, sums[..., 2:-2].view(x.shape).to(dtype))
    assert steps(actual) == steps(x)


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("padding", ["same", "same_lower", "valid", (0, 2), (2, 1)])
@pytest.mark.parametrize("ceil_mode", [False, True])
@pytest.mark.parametrize("kind", [torch.Tensor, Subclass])
def test_uneven_padding(rank, padding, ceil_mode, kind):
    """A subclass goes to PyTorch's operators, which know no such padding."""
    x = randn(2, 3, *(5, 6, 8)[-rank:], dtype=torch.float64)
    window = {
        "stride": 2,
        "padding": padding if isinstance(padding, str) else [padding] * rank,
        "ceil_mode": ceil_mode,
    }
    y, argmax = reference.max_pool(x.numpy(), 3, return_argmax=True, **window)
    leaf, grad = x.as_subclass(kind).requires_grad_(), randn(*y.shape, dtype=x.dtype)
    values, indices = explicit(f"max_pool{rank}d")(leaf, 3, return_indices=True, **window)
    assert (values.tolist(), indices.tolist()) == (y.tolist(), argmax.flat_indices().tolist())
    np.testing.assert_allclose(
        *torch.autograd.grad(values, leaf, grad), reference.max_pool_backward(grad.numpy(), argmax)
    )
    for counted in (False, True):
        means = explicit(f"avg_pool{rank}d")(leaf, 3, count_include_pad=counted, **window).detach()
        np.testing.assert_allclose(
            means, reference.avg_pool(x.numpy(), 3, count_include_pad=counted, **window)
        )


@pytest.mark.parametrize("padding", ["full", ((0, 1),), ((0, -1), 0), ((0, 1, 2), 0), ((5, 0), 0)])
def test_bad_uneven_padding(padding):
    with pytest.raises(ValueError, match="padding"):
        ours.max_pool2d(torch.ones(1, 4, 4), 2, padding=padding)


@each_pool
@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
def test_dense_tensors_are_not_copied(name, layout):
    x = LAYOUTS[layout](input_for(name, torch.bfloat16)).requires_grad_()
    y = explicit(name)(x, *arguments_for(name))
    assert steps(y) == steps(getattr(stock, name)(x.float(), *arguments_for(name)))
    grad = torch.ones_like(y)
    run = operators_run(lambda: torch.autograd.grad(explicit(name)(x, *arguments_for(name)), x, grad))
    assert "aten::copy_" not in run


@each_pool
def test_second_derivatives(name):
    x = channels_last(randn(1, 2, *(3, 3, 4)[-rank_of(name) :], dtype=torch.float64)).requires_grad_()

    def squared(x):
        return explicit(name)(x, *arguments_for(name)) ** 2

    assert torch.autograd.gradcheck(
        squared, x, fast_mode=True, check_batched_grad=True, check_forward_ad=True
    )
    assert torch.autograd.gradgradcheck(squared, x, fast_mode=True)


@pytest.mark.parametrize(("kernel", "width"), [(2, 1), (16, 1), (17, 2), (257, 4)])
def test_max_pooling_saves_only_a_compact_argmax(kernel, width):
    x = randn(1, 2, kernel, 2 * kernel)
    x[..., -1, -1] = 9  # the last tap needs the top bit
    x.requires_grad_()
    assert saved_bytes(lambda x: ours.max_pool2d(x, kernel), x) == 4 * width
    gradients = [
        torch.autograd.grad(pool(x, kernel).sum(), x) for pool in (ours.max_pool2d, stock.max_pool2d)
    ]
    assert_equal(*gradients)


def test_average_pooling_saves_nothing():
    assert saved_bytes(lambda x: ours.avg_pool2d(x, 2), randn(1, 2, 4, 4).requires_grad_()) == 0


def test_indices_are_made_only_on_request():
    for wanted in (False, True):
        run = operators_run(ours.max_pool2d, randn(1, 2, 4, 4).requires_grad_(), 2, 2, 0, 1, False, wanted)
        assert ("blockops::max_pool_indices" in run) == wanted


def test_editing_the_indices_leaves_the_gradient_alone():
    x = torch.tensor([[1.0, 5.0, 3.0, 2.0]], requires_grad=True)
    y, indices = ours.max_pool1d(x, 2, return_indices=True)
    assert stock.max_unpool1d(y, indices, 2).tolist() == [[0, 5, 3, 0]]
    indices.zero_()
    y.sum().backward()
    assert x.grad.tolist() == [[0, 1, 1, 0]]


@both_ways
def test_the_first_nan_wins(way):
    y, indices = way("max_pool1d")(torch.full((1, 2), torch.nan), 2, return_indices=True)
    assert y.isnan().all()
    assert indices.tolist() == [[0]]


@both_ways
@pytest.mark.parametrize("name", ["max_pool2d", "avg_pool2d"])
def test_results_are_ordinary_tensors(way, name):
    x = channels_last(input_for(name)).requires_grad_()
    gradients = [torch.autograd.grad(f(x, 2).relu_().sum(), x) for f in (way(name), getattr(stock, name))]
    assert_equal(*gradients)
    y, file = way(name)(x.detach(), 2), io.BytesIO()
    torch.save(y, file)
    assert_equal(torch.load(io.BytesIO(file.getvalue())), y)
    assert y.resize_(10_000).share_memory_().is_shared()


@both_ways
@each_pool
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
def test_autocast_gives_pytorchs_dtype(way, name, dtype):
    x = input_for(name, dtype).requires_grad_()
    for keywords in [{}, {"return_indices": True}] if "max" in name else [{}]:
        with torch.autocast("cpu"):
            y, expected = (as_tuple(f(x, 2, **keywords))[0] for f in (way(name), getattr(stock, name)))
        assert pooled_on_blockops()
        assert_near(y, expected, expected.dtype)


@both_ways
@each_pool
def test_inference_mode_runs_the_kernels(way, name):
    expected = getattr(stock, name)(input_for(name), 2)
    with torch.inference_mode():
        pooled_on_blockops()
        torch.testing.assert_close(way(name)(input_for(name), 2), expected)
    assert pooled_on_blockops() == (way is explicit or name != "max_pool1d")


@both_ways
@pytest.mark.parametrize(
    ("name", "x", "arguments"),
    [
        ("max_pool2d", torch.arange(32).reshape(2, 4, 4), (2,)),
        ("max_pool2d", torch.ones(0, 2, 4, 4), (2,)),
        ("max_pool2d", unaligned(randn(2, 4, 4)), (2,)),
        ("max_pool2d", torch._neg_view(randn(2, 4, 4)), (2,)),
        ("max_pool2d", randn(2, 4, 4), (np.int64(2), [1])),
        ("max_pool2d", randn(2, 2, 2), (3, 2, 0, 1, True)),
        ("avg_pool2d", randn(2, 2, 2), (3, 2, 0, True)),
        ("adaptive_avg_pool2d", randn(2, 4, 5), ((None, 2),)),
        ("adaptive_max_pool3d", randn(2, 3, 4, 5), ((2, None, None),)),
        ("adaptive_avg_pool2d", randn(2, 4, 5), (0,)),
    ],
)
def test_unusual_calls_match_pytorch(way, name, x, arguments):
    torch.testing.assert_close(way(name)(x, *arguments), getattr(stock, name)(x, *arguments))


@both_ways
@pytest.mark.parametrize(
    ("name", "shape", "arguments"),
    [
        ("max_pool2d", (4, 4), (2,)),
        ("max_pool2d", (1, 0, 4, 4), (2,)),
        ("max_pool2d", (1, 4, 4), (0,)),
        ("max_pool2d", (1, 4, 4), (2.0,)),
        ("max_pool2d", (1, 4, 4), ((2, 2, 2),)),
        ("max_pool2d", (1, 4, 4), (2, 2**31)),
        ("max_pool2d", (1, 4, 4), (2, 2, -1)),
        ("max_pool1d", (1, 5), (3, 1, 2, 2)),
        ("avg_pool2d", (1, 4, 4), (2, 2, 0, False, True, 0)),
        ("adaptive_avg_pool1d", (1, 4), ((None,),)),
        ("adaptive_max_pool2d", (1, 4, 4), ((2,),)),
        ("adaptive_max_pool2d", (1, 4, 4), (-1,)),
    ],
)
def test_bad_calls_raise_as_in_pytorch(way, name, shape, arguments):
    with pytest.raises((RuntimeError, TypeError)) as refusal:
        getattr(stock, name)(torch.ones(shape), *arguments)
    with pytest.raises(refusal.type) as caught:
        way(name)(torch.ones(shape), *arguments)
    assert str(caught.value) == str(refusal.value)


@each_pool
def test_modules_pass_on_their_settings(name):
    title = name.title().replace("_", "").replace("D", "d")
    rng, x = random.Random(0), randn(2, 3, *[9] * rank_of(name)).requires_grad_()
    for _ in range(10):
        _, settings = random_call(name, rng)
        if "kernel_size" in settings:
            settings["kernel_size"] = 3
        module, original = getattr(bt, title)(**settings), getattr(torch.nn, title)(**settings)
        assert isinstance(module, type(original))
        assert inspect.signature(type(module)) == inspect.signature(type(original))
        pooled_on_blockops()
        torch.testing.assert_close(module(x), original(x))
        assert pooled_on_blockops()


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("padding", [1, "same"])
@pytest.mark.parametrize("kind", [torch.Tensor, Subclass])
@pytest.mark.parametrize("dtype", [torch.float64, torch.uint8, torch.int8], ids=str)
def test_min_pooling(rank, padding, kind, dtype):
    """A subclass, like an integer, goes to PyTorch's max pooling. The least integer has no negative."""
    x = (randn(2, 3, *(5, 6, 8)[-rank:]).round().long() * 64).to(dtype)
    y, argmax = reference.min_pool(x.numpy(), 3, 2, padding, return_argmax=True)
    leaf = x.as_subclass(kind).requires_grad_(dtype.is_floating_point)
    module = getattr(bt, f"MinPool{rank}d")(3, 2, padding, return_indices=True)
    pooled_on_blockops()
    values, indices = module(leaf)
    assert pooled_on_blockops() == (leaf.requires_grad and kind is torch.Tensor)
    assert values.tolist() == y.tolist()
    if leaf.requires_grad:
        grad = randn(*y.shape, dtype=dtype)
        assert indices.tolist() == argmax.flat_indices().tolist()
        np.testing.assert_allclose(
            *torch.autograd.grad(values, leaf, grad), reference.max_pool_backward(grad.numpy(), argmax)
        )


def test_min_pooling_in_every_mode():
    x, module = randn(2, 3, 6, 7, dtype=torch.float64).requires_grad_(), bt.MinPool2d(3, 2, 1)
    expected = -stock.max_pool2d(-x, 3, 2, 1)
    assert torch.autograd.gradcheck(module, x, fast_mode=True, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(lambda x: module(x) ** 2, x, fast_mode=True)
    gradient = torch.autograd.grad(expected.sum(), x)
    assert saved_bytes(module, x) == expected.numel()
    program = torch.export.export(module, (x,))
    assert "blockops.min_pool" in str(program.graph)
    compiled = torch.compile(module, fullgraph=True, dynamic=True, backend="aot_eager")
    for function in (compiled, program.module(), torch.fx.symbolic_trace(module), torch.vmap(module)):
        y = function(x)
        assert_equal(y, expected)
        assert_equal(torch.autograd.grad(y.sum(), x), gradient)
