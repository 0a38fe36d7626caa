"""torch.compile, torch.export and the registered operators."""

import pytest

pytest.importorskip("torch")

import torch
from torch import nn
from torch.nn import functional as stock
from torch_support import LAYOUTS, assert_equal, channels_last, operators_run, randn, saved_bytes

import blockops as bo
import blockops.torch as bt
from blockops.torch import _operators as operators
from blockops.torch import functional as ours
from blockops.torch._windows import adaptive_windows, max_windows

each_backend = pytest.mark.parametrize(
    "backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)]
)


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def results_and_gradient(function, x):
    x = x.detach().requires_grad_()
    torch.manual_seed(0)
    results = function(x)
    loss = sum((y * y).sum() for y in results if y.is_floating_point())
    return results, torch.autograd.grad(loss, x)


def poolings(f, x):
    return (
        *f.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True),
        f.max_pool1d(x[0], [2], dilation=2).relu_(),
        f.avg_pool2d(x, (2, 3), padding=1, count_include_pad=False),
        f.avg_pool3d(x, 2, divisor_override=3),
        ours.min_pool2d(x, 2) if f is ours else -stock.max_pool2d(-x, 2),
        *f.adaptive_max_pool2d(x, (3, None), True),
        f.adaptive_avg_pool2d(x, 2),
    )


@each_backend
@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
def test_pooling_compiles_whole(backend, layout):
    compiled = torch.compile(lambda x: poolings(ours, x), fullgraph=True, backend=backend)
    x = LAYOUTS[layout](randn(2, 3, 8, 9))
    torch.testing.assert_close(
        results_and_gradient(compiled, x), results_and_gradient(lambda x: poolings(stock, x), x)
    )
    run = operators_run(results_and_gradient, compiled, x)
    assert {"blockops::max_pool", "blockops::max_pool_backward", "blockops::avg_pool_backward"} <= run
    assert not [name for name in run if name.startswith("aten::") and "pool" in name]


@each_backend
def test_one_graph_serves_many_sizes(backend):
    model = nn.Sequential(
        bt.Dropout(1e-12), bt.MaxPool2d(3, 2, 1), bt.AvgPool2d(2, 1, "same"), bt.AdaptiveMaxPool2d(2)
    )
    compiled = torch.compile(lambda x: [model(x)], fullgraph=True, dynamic=True, backend=backend)
    for index, shape in enumerate([(4, 3, 16, 20), (5, 3, 23, 18), (2, 3, 31, 33)]):
        with torch.compiler.set_stance("fail_on_recompile" if index else "default"):
            actual = results_and_gradient(compiled, randn(*shape))
        torch.testing.assert_close(actual, results_and_gradient(lambda x: [model(x)], randn(*shape)))


@each_backend
def test_an_adaptive_argmax_survives_being_widened(backend):
    x = randn(1, 2, 16, 16)
    x[..., -1, -1] = 9
    torch.library.opcheck(
        operators.max_pool, (x, *adaptive_windows(x.shape, x.stride(), 2, 1)), test_utils="test_faketensor"
    )
    compiled = torch.compile(lambda x: ours.adaptive_max_pool2d(x, 1, True), fullgraph=True, backend=backend)
    expected = results_and_gradient(lambda x: stock.adaptive_max_pool2d(x, 1, True), x)
    assert_equal(results_and_gradient(compiled, x), expected)


@each_backend
def test_explicit_seeds_give_the_eager_masks(backend):
    key, shard, ids = bo.Key(2**64 - 3, 1, 2), bo.Shard((9, 6, 5, 4), (2, 0, 0, 0)), torch.tensor([5, 1, 8])
    module = bt.Dropout2d(0.4)

    def dropouts(x):
        return (
            ours.dropout(x, 0.3, seed=key, shard=shard),
            ours.dropout(x * 2, inplace=True, seed=-1, sample_ids=[4, 2, 0]),
            ours.alpha_dropout(
                x, 0.3, True, seed=bo.Key(1, step=4), shard=bo.Shard((9, 6, 5, 4), (1, 0, 0, 0))
            ),
            module(x, seed=7, sample_ids=ids),
            ours.scaled_dot_product_attention(
                x, x[:, :2], x[:, :2], x[0, 0, :, :1], 0.3, enable_gqa=True, seed=key, sample_ids=ids
            ),
            ours.dropout(x, seed=2, noise_shape=(x.shape[0], 1, None, 1)),
        )

    x = channels_last(randn(3, 6, 5, 4))
    compiled = torch.compile(dropouts, fullgraph=True, backend=backend)
    torch.testing.assert_close(results_and_gradient(compiled, x), results_and_gradient(dropouts, x))


@each_backend
def test_a_changing_seed_does_not_recompile_for_ever(backend):
    compiled = torch.compile(lambda x, seed: ours.dropout(x, seed=seed), fullgraph=True, backend=backend)
    x = torch.ones(100)
    for step in range(12):
        assert_equal(compiled(x, bo.Key(3, step=step)), ours.dropout(x, seed=bo.Key(3, step=step)))
        assert_equal(compiled(x, 2**40 + step), ours.dropout(x, seed=2**40 + step))


@each_backend
def test_drawn_masks_are_fresh_repeatable_and_used_in_backward(backend):
    compiled = torch.compile(lambda x: (ours.dropout(x), ours.dropout(x)), fullgraph=True, backend=backend)
    x = torch.ones(1000, requires_grad=True)
    (first, second), (gradient,) = results_and_gradient(compiled, x)
    assert not torch.equal(first, second)
    assert not torch.equal(compiled(x)[0], first)
    assert_equal(gradient, 2 * (first**2 + second**2).detach())
    assert_equal(results_and_gradient(compiled, x)[0], (first, second))
    assert saved_bytes(compiled, torch.ones(10**5, requires_grad=True)) == 16


@each_backend
@pytest.mark.parametrize("budget", [0.0, 0.3])
def test_a_drawn_seed_survives_any_memory_budget(backend, budget):
    compiled = torch.compile(
        lambda x: ours.dropout(ours.dropout(x).tanh() * x), fullgraph=True, backend=backend
    )
    x = torch.ones(1000, requires_grad=True)
    with torch._functorch.config.patch(activation_memory_budget=budget):
        y = compiled(x)
        y.sum().backward()
    assert 150 < y.count_nonzero() < 350
    assert_equal(x.grad != 0, y != 0)


@pytest.mark.parametrize(
    ("backend", "dynamic"),
    [("aot_eager", False), ("aot_eager", True), pytest.param("inductor", False, marks=pytest.mark.slow)],
)
def test_a_model_compiled_under_enable_is_right(backend, dynamic):
    x = channels_last(randn(2, 3, 8, 9))
    expected = results_and_gradient(lambda x: poolings(stock, x), x)
    with bt.enable():
        compiled = torch.compile(
            lambda x: poolings(stock, x), fullgraph=True, dynamic=dynamic, backend=backend
        )
        torch.testing.assert_close(results_and_gradient(compiled, x), expected)
        drop = torch.compile(lambda x: [stock.dropout(x)], fullgraph=True, dynamic=dynamic, backend=backend)
        (y,), (gradient,) = results_and_gradient(drop, torch.ones(1000))
    assert 400 < y.count_nonzero() < 600
    assert_equal(gradient, 4 * y.detach())
    torch.testing.assert_close(results_and_gradient(compiled, x), expected)


def test_the_compiler_stays_out_of_the_overrides():
    graphs = []

    @torch.compiler.disable(recursive=False)
    def eager_part(x):
        return torch.max_pool2d(torch.dropout(x, 0.5, True), [2])

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    x = randn(2, 4, 4)
    with bt.enable():
        compiled = torch.compile(lambda x: [eager_part(x)], backend=backend)
        assert_equal(*(results_and_gradient(f, x) for f in (compiled, lambda x: [eager_part(x)])))
    assert not graphs


def test_backward_inside_a_compiled_step():
    def step(y):
        y.sum().backward()

    gradients = []
    for run in (step, torch.compile(step, backend="aot_eager")):
        x = randn(2, 8, 8).requires_grad_()
        run(ours.avg_pool2d(ours.max_pool2d(ours.dropout(x, seed=1), 2), 2))
        gradients.append(x.grad)
    assert_equal(*gradients)


def test_a_compiled_transform_goes_to_pytorch():
    def derivatives(f, x):
        def pool(x):
            return f.avg_pool2d(f.max_pool2d(x, 2), 2)

        return torch.func.jvp(pool, (x,), (x,)), torch.func.grad(lambda x: pool(x).sum())(x)

    x = randn(2, 4, 4)
    compiled = torch.compile(lambda x: derivatives(ours, x), fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(x), derivatives(stock, x))


@pytest.mark.parametrize(("describe", "layout"), [(max_windows, "channels_last"), (adaptive_windows, "gaps")])
def test_pooling_operators_pass_opcheck(describe, layout):
    x = LAYOUTS[layout](randn(2, 3, 5, 7)).requires_grad_()
    windows = describe(tuple(x.shape), x.stride(), 2, 2)
    y, argmax = operators.max_pool(x, *windows)
    grad = y.detach().requires_grad_()
    for operator, tensors in [
        (operators.avg_pool, [x]),
        (operators.avg_pool_backward, [grad]),
        (operators.max_pool, [x]),
        (operators.min_pool, [x]),
        (operators.max_pool_backward, [grad, argmax]),
        (operators.max_pool_indices, [argmax]),
    ]:
        torch.library.opcheck(operator, (*tensors, *windows))


@pytest.mark.parametrize(
    "settings",
    [
        (torch.tensor(5), None, "scale", 0.3, 0, [], None, []),
        (None, torch.tensor([4, 1]), "alpha", 0.3, 2, [1, 2, 3, 4], [5, 3, 4], [1, 0, 0]),
    ],
)
def test_the_dropout_operator_passes_opcheck(settings):
    x = channels_last(randn(2, 3, 4)).requires_grad_()
    torch.library.opcheck(torch.ops.blockops.dropout.default, (x, *settings))


def test_an_operator_refuses_a_tensor_of_another_shape():
    windows = max_windows((1, 8, 8), (64, 8, 1), 2, 2)
    with pytest.raises(ValueError, match=r"\(1, 8, 8\).*\(1, 4, 4\)"):
        operators.max_pool(torch.ones(1, 4, 4), *windows)
