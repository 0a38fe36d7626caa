"""Gaussian dropout, Gaussian noise and DropBlock."""

import io

import pytest

pytest.importorskip("torch")

import torch
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint
from torch_support import FLOATS, LAYOUTS, assert_equal, channels_last, randn, saved_bytes, seeded, steps

import blockops as bo
import blockops.torch as bt
from blockops.torch import functional as ours

CALLS = {"gaussian_dropout": [0.2], "gaussian_noise": [1.5], "drop_block": [0.3, (2, 3)]}
each_name = pytest.mark.parametrize("name", CALLS)
SHAPE = 3, 4, 6, 7


def call(name, x, **keywords):
    return getattr(ours, name)(x, *CALLS[name], **keywords)


def network():
    return torch.nn.Sequential(bt.GaussianNoise(1.5), bt.GaussianDropout(0.2), bt.DropBlock(0.3, (2, 3)))


def result_and_gradient(function, x):
    x = x.detach().requires_grad_()
    y = seeded(function, x)
    return y, *torch.autograd.grad((y * y).sum(), x)


@each_name
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_values_are_those_of_the_numpy_function(name, dtype):
    where = {"seed": bo.Key(2**64 - 3, 1, 2), "sample_ids": [5, 1, 8]}
    if name != "drop_block":
        where |= {"noise_shape": (None, 1, None, None), "shard": bo.Shard((9, 4, 8, 8), (2, 0, 1, 1))}
    for layout in LAYOUTS.values():
        x = layout(randn(*SHAPE, dtype=dtype))
        wide = x.to(torch.promote_types(dtype, torch.float32)).numpy()
        y = call(name, x, **where)
        assert_equal(y, torch.from_numpy(getattr(bo, name)(wide, *CALLS[name], **where)).to(dtype))
        assert steps(y) == steps(torch.empty_like(x))


@each_name
@pytest.mark.parametrize("inplace", [False, True])
def test_derivatives(name, inplace):
    def function(x):
        return call(name, x * 1, inplace=inplace, seed=4)

    x = randn(2, 1, 3, 4, dtype=torch.float64).requires_grad_()
    assert torch.autograd.gradcheck(function, x, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, x)


@each_name
def test_in_place_and_in_evaluation(name):
    x = randn(*SHAPE)
    expected = call(name, x, seed=1)
    assert call(name, x, training=False) is x
    assert call(name, x, inplace=True, seed=1) is x
    assert_equal(x, expected)


def test_the_tangent_of_noise_is_not_that_of_its_input():
    with forward_ad.dual_level():
        x = forward_ad.make_dual(torch.ones(4), torch.ones(4))
        ours.gaussian_noise(x, 1).mul_(3)
        assert_equal(forward_ad.unpack_dual(x).tangent, torch.ones(4))


def test_a_module_draws_one_seed_and_saves_only_that():
    x, generator = randn(*SHAPE), torch.Generator().manual_seed(0)
    expected = x
    for name in ("gaussian_noise", "gaussian_dropout", "drop_block"):
        expected = call(name, expected, seed=int(torch.randint(2**63 - 1, (), generator=generator)))
    assert_equal(seeded(network(), x), expected)
    assert saved_bytes(network(), x.requires_grad_()) == 3 * 8
    assert network().eval()(x) is x
    assert repr(network()[2]) == "DropBlock(p=0.3, block_size=(2, 3), inplace=False)"


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_a_checkpoint_draws_the_same_noise_again(use_reentrant):
    x = randn(*SHAPE).requires_grad_()
    seeded(checkpoint, lambda x: network()(x) ** 2, x, use_reentrant=use_reentrant).sum().backward()
    assert_equal(x.grad, result_and_gradient(network(), x)[1])


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_they_compile_whole_for_many_sizes(backend):
    torch.compiler.reset()
    blocks, gaussian = bt.DropBlock(0.3, 3), bt.GaussianDropout(0.2)

    def function(x):
        return call("drop_block", call("gaussian_noise", gaussian(x, seed=1), inplace=True, seed=2), seed=3)

    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend=backend)
    for index, shape in enumerate([SHAPE, (5, 2, 9, 8)]):
        x = channels_last(randn(*shape))
        with torch.compiler.set_stance("fail_on_recompile" if index else "default"):
            torch.testing.assert_close(result_and_gradient(compiled, x), result_and_gradient(function, x))
    drawing = torch.compile(lambda x: gaussian(blocks(x)), fullgraph=True, backend=backend)
    y, gradient = result_and_gradient(drawing, torch.ones(SHAPE))
    torch.testing.assert_close(gradient, 2 * y * y)


def test_an_exported_program_is_saved_and_gives_the_same():
    x, file = randn(*SHAPE), io.BytesIO()
    torch.export.save(torch.export.export(network(), (x,)), file)
    file.seek(0)
    assert_equal(seeded(torch.export.load(file).module(), x), seeded(network(), x))


@each_name
def test_under_torch_func_pytorch_draws_the_same_distribution(name):
    x = torch.ones(8, 64, 9, 10)
    y = seeded(torch.func.vmap(lambda x: call(name, x), randomness="different"), x[None])[0]
    expected = call(name, x, seed=1)
    torch.testing.assert_close(torch.std_mean(y), torch.std_mean(expected), rtol=0.04, atol=0)
    drop_rates = [(result == 0).float().mean((0, 1)) for result in (y, expected)]
    torch.testing.assert_close(*drop_rates, rtol=0, atol=0.12)
    assert call(name, x.to("meta")).shape == x.shape


def test_fx_traces_modules_and_functions():
    x = randn(*SHAPE)
    assert_equal(seeded(torch.fx.symbolic_trace(network()), x), seeded(network(), x))
    traced = torch.fx.symbolic_trace(lambda x: call("drop_block", call("gaussian_noise", x)))
    assert 0 < (traced(x) == 0).sum() < x.numel()


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda x: ours.gaussian_dropout(x, 1), "p must"),
        (lambda x: ours.gaussian_noise(x, 1e39), "stddev"),
        (lambda x: ours.drop_block(x, 0.1, (2, 2, 2)), "block_size"),
        (lambda x: ours.drop_block(x[0, 0], 0.1, 2), "batch axis"),
        (lambda x: ours.drop_block(x, 0.1, 2, sample_ids=[1]), "sample_ids"),
        (lambda x: bt.GaussianNoise(-1), "stddev"),
        (lambda x: bt.DropBlock(0.1, 0), "block_size"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_the_generator(attempt, cause):
    before = torch.get_rng_state()
    with pytest.raises(ValueError, match=cause):
        attempt(randn(*SHAPE))
    assert_equal(torch.get_rng_state(), before)
