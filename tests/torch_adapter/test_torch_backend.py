"""torch.compile(backend="blockops"). It draws the masks that enable() draws, so eager mode is the oracle."""

import pytest

pytest.importorskip("torch")

import torch
from torch import nn
from torch.nn import functional as stock
from torch.utils.checkpoint import checkpoint
from torch_models import MODELS, first_tensor
from torch_support import operators_run, randn, seeded

import blockops.torch as bt

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def outcome(model, x):
    leaf = x.detach().requires_grad_() if x.is_floating_point() else next(model.parameters())
    y = first_tensor(seeded(model, leaf if x.is_floating_point() else x))
    return y, *torch.autograd.grad(y.sin().sum(), leaf)


def assert_as_in_eager_mode(compiled, model, x):
    actual = outcome(compiled, x)
    with bt.enable():
        torch.testing.assert_close(actual, outcome(model, x), rtol=1e-4, atol=1e-4)


def ours_in(compiled, x):
    return {
        name.removeprefix("blockops::")
        for name in operators_run(outcome, compiled, x)
        if "blockops::" in name
    }


def test_a_transformer_compiles_whole_for_many_sizes():
    model = seeded(nn.TransformerEncoderLayer, 16, 2, 32, 0.2, batch_first=True)
    compiled = torch.compile(model, backend="blockops", fullgraph=True, dynamic=True)
    for index, shape in enumerate([(3, 10, 16), (5, 23, 16)]):
        with torch.compiler.set_stance("fail_on_recompile" if index else "default"):
            assert_as_in_eager_mode(compiled, model, randn(*shape))
    assert {"dropout", "attention", "attention_backward"} <= ours_in(compiled, randn(*shape))


def every_dropout(x):
    x = stock.dropout(x).tanh() * x
    x = stock.scaled_dot_product_attention(x, x, x, dropout_p=0.3, is_causal=True)
    x = checkpoint(lambda a: stock.dropout2d(a, 0.2) * a, x, use_reentrant=False)
    x = torch.feature_dropout_(stock.alpha_dropout(x, 0.2, True).relu() + 1, 0.2, True)
    return torch.dropout(x, 0.2, True) + torch.dropout(x, 0.2, train=True) * x


@pytest.mark.parametrize("budget", [0.0, 0.4, 1.0])
def test_gradients_are_right_at_any_memory_budget(budget):
    with torch._functorch.config.patch(activation_memory_budget=budget):
        compiled = torch.compile(every_dropout, backend="blockops", fullgraph=True)
        assert_as_in_eager_mode(compiled, every_dropout, randn(3, 4, 6, 5))


def test_only_what_is_faster_is_replaced():
    def network(x):
        x = stock.scaled_dot_product_attention(x, x, x)
        return stock.avg_pool2d(stock.max_pool2d(stock.dropout(x, training=False), 2), kernel_size=2)

    def overlapping(x):
        return stock.avg_pool2d(x, 3, stride=1)

    x, compiled = randn(2, 3, 8, 8), torch.compile(network, backend="blockops", fullgraph=True)
    assert_as_in_eager_mode(compiled, network, x)
    assert ours_in(compiled, x) == {
        "max_pool",
        "max_pool_backward",
        "tiled_attention",
        "tiled_attention_backward",
    }
    assert "avg_pool" in ours_in(torch.compile(overlapping, backend="blockops", fullgraph=True), x)
    compiled(x)
    # Attention this short is handed on to PyTorch's kernel.
    ran = {name for name in operators_run(compiled, x) if "blockops" in name}
    assert ran == {"blockops::tiled_attention", "blockops: left, short"}


@pytest.mark.parametrize("name", ["gpt2", "squeezenet"])
def test_real_models_with_the_switch_on(name):
    model, x = seeded(MODELS[name], 0.2)
    compiled = torch.compile(model, backend="blockops", fullgraph=True)
    with bt.enable():
        assert_as_in_eager_mode(compiled, model, x)


def test_options_reach_inductor():
    with pytest.raises(RuntimeError, match="no_such_option"):
        torch.compile(every_dropout, backend="blockops", options={"no_such_option": 1})(randn(3, 4, 6, 5))
