"""A mask depends on the generator and the shape, whatever checkpoints, modes, transforms or threads do."""

import contextlib
import threading
from functools import partial

import pytest

pytest.importorskip("torch")

import torch
from torch import nn
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional as stock
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts
from torch.utils.flop_counter import FlopCounterMode
from torch_support import assert_equal, drawn_masks, pooled_on_blockops, randn, seeded

import blockops.torch as bt

SHAPE = 6, 8, 5
DROPOUTS = {
    "plain": lambda a: stock.dropout(a),
    "in place": lambda a: stock.dropout(a.clone(), inplace=True),
    "channels": lambda a: stock.dropout1d(a),
    "alpha": lambda a: stock.alpha_dropout(a, training=True),
    "attention": lambda a: stock.scaled_dot_product_attention(a, a, a, dropout_p=0.5),
    "explicit attention": lambda a: bt.functional.scaled_dot_product_attention(a, a, a, dropout_p=0.5),
    "explicit": lambda a: bt.functional.dropout(a),
    "explicit in place": lambda a: bt.functional.dropout(a.clone(), inplace=True),
}
each_dropout = pytest.mark.parametrize("kind", DROPOUTS)


def squared(kind):
    return lambda a: DROPOUTS[kind](a) * a


def result_and_gradient(function, forward=contextlib.nullcontext, backward=contextlib.nullcontext):
    x = randn(*SHAPE).requires_grad_()
    with forward():
        y = seeded(function, x)
    with backward():
        y.sum().backward()
    return y.detach(), x.grad


@contextlib.contextmanager
def in_another_thread(hold):
    """`hold` calls its argument at the point where it is to wait."""
    arrived, released = threading.Event(), threading.Event()
    thread = threading.Thread(target=hold, args=[lambda: (arrived.set(), released.wait(120))])
    thread.start()
    try:
        assert arrived.wait(120)
        yield
    finally:
        released.set()
        thread.join()


def hold_a_dual_level(wait):
    with forward_ad.dual_level():
        wait()


def hold_a_compilation(wait):
    torch.compiler.reset()
    torch.compile(lambda x: x + 1, backend=lambda graph, inputs: (wait(), graph)[1])(torch.ones(1))


CONTEXTS = {
    "counting flops": partial(FlopCounterMode, display=False),
    "a dual level": forward_ad.dual_level,
    "another thread's dual level": partial(in_another_thread, hold_a_dual_level),
    "another thread's compilation": partial(in_another_thread, hold_a_compilation),
}


@each_dropout
@pytest.mark.parametrize("context", CONTEXTS)
@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("during", ["forward", "backward"])
def test_recomputing_in_another_context(kind, context, reentrant, during):
    with bt.enable():
        expected = result_and_gradient(squared(kind))
        checkpointed = partial(checkpoint, squared(kind), use_reentrant=reentrant)
        assert_equal(result_and_gradient(checkpointed, **{during: CONTEXTS[context]}), expected)


@pytest.mark.parametrize(
    "how",
    [
        {"use_reentrant": True},
        {"use_reentrant": False},
        {"use_reentrant": False, "context_fn": partial(create_selective_checkpoint_contexts, [])},
    ],
)
def test_a_checkpointed_network_has_the_same_bits(how):
    layers = nn.Conv1d(8, 4, 1), nn.Dropout(), nn.MaxPool1d(3, 1, 1), nn.AvgPool1d(3, 1), nn.Tanh()
    model = nn.Sequential(*layers)
    with bt.enable():
        expected = result_and_gradient(model)
        pooled_on_blockops()
        assert_equal(result_and_gradient(partial(checkpoint, model, **how)), expected)
    assert pooled_on_blockops()


@pytest.mark.parametrize("reentrant", [False, True])
def test_recomputing_what_the_switch_does_not_change_is_allowed(reentrant):
    def pooled(a):
        return stock.max_pool2d(bt.functional.dropout(a) * torch.rand(()), 2) ** 2

    actual = result_and_gradient(partial(checkpoint, pooled, use_reentrant=reentrant), forward=bt.enable)
    assert_equal(actual, result_and_gradient(pooled))


@each_dropout
def test_backward_may_come_after_the_block(kind):
    actual = result_and_gradient(squared(kind), forward=bt.enable)
    with bt.enable():
        torch.testing.assert_close(actual, result_and_gradient(squared(kind)))


def with_tangent(function, x):
    with forward_ad.dual_level():
        return tuple(forward_ad.unpack_dual(function(forward_ad.make_dual(x, torch.ones_like(x)))))


def with_pullback(function, x):
    y, pullback = torch.func.vjp(function, x)
    return y, *pullback(torch.ones_like(x))


# Each gives a result and its derivative, which for an elementwise function is the gradient of its sum.
TRANSFORMS = {
    "vjp": with_pullback,
    "jvp": lambda function, x: torch.func.jvp(function, (x,), (torch.ones_like(x),)),
    "forward mode": with_tangent,
    "functionalize": lambda function, x: with_pullback(torch.func.functionalize(function), x),
    "vmap with one mask": lambda function, x: [
        part[1]
        for part in torch.vmap(partial(with_pullback, function), randomness="same")(torch.stack([x, x]))
    ],
    "vmap": lambda function, x: [
        part[0] for part in torch.vmap(partial(with_pullback, function), randomness="different")(x[None])
    ],
}


@pytest.mark.filterwarnings("ignore")
@each_dropout
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_transforms_draw_the_same_mask(kind, transform):
    with bt.enable():
        actual = seeded(TRANSFORMS[transform], squared(kind), randn(*SHAPE))
        expected = result_and_gradient(squared(kind))
    # Attention mixes elements, so its tangent is not that gradient.
    count = 1 if "attention" in kind and transform in ("jvp", "forward mode") else 2
    torch.testing.assert_close(tuple(actual)[:count], expected[:count])


def drop_and_pool(x):
    return bt.functional.avg_pool1d(bt.functional.max_pool1d(bt.functional.dropout(x, seed=1), 2), 2)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("batching", ["is_grads_batched", "vmap"])
def test_a_batch_of_gradients_can_be_differentiated(batching):
    """A batched tensor hides that it needs a gradient, so an eager call must not skip autograd for it."""
    x, grads = randn(2, 3, 8).requires_grad_(), randn(4, 2, 3, 2).requires_grad_()
    pull_back = partial(torch.autograd.grad, drop_and_pool(x), x, create_graph=True)
    (batched,) = (
        torch.vmap(pull_back)(grads) if batching == "vmap" else pull_back(grads, is_grads_batched=True)
    )
    one_by_one = torch.stack([pull_back(grad)[0] for grad in grads])
    assert_equal(*(torch.autograd.grad(dx.square().sum(), grads) for dx in (batched, one_by_one)))


@pytest.mark.parametrize("pre_dispatch", [False, True])
def test_a_trace_of_real_tensors_holds_the_operators(pre_dispatch):
    graph = str(make_fx(drop_and_pool, pre_dispatch=pre_dispatch)(randn(2, 3, 8)).graph)
    assert "blockops.dropout" in graph and "blockops.max_pool" in graph and "native" not in graph


def test_vmap_follows_its_randomness():
    x = torch.ones(2, 200)
    with bt.enable():
        assert torch.equal(*torch.vmap(stock.dropout, randomness="same")(x))
        assert not torch.equal(*torch.vmap(stock.dropout, randomness="different")(x))
        assert not torch.equal(*torch.vmap(lambda _: stock.dropout(x[0]), randomness="different")(x))


def test_a_subclass_keeps_its_type_and_gets_the_same_mask():
    class Tagged(torch.Tensor):
        pass

    with bt.enable():
        y = seeded(stock.dropout, torch.ones(SHAPE).as_subclass(Tagged))
    assert type(y) is Tagged
    assert torch.equal(y != 0, *drawn_masks(SHAPE))


def test_a_seeded_run_keeps_the_masks_of_the_first_release():
    with bt.enable():
        torch.manual_seed(0)
        masks = [stock.dropout(torch.ones(32)) != 0, stock.alpha_dropout(torch.ones(32), 0.5, True) > 0]
    assert ["".join(str(int(kept)) for kept in mask) for mask in masks] == [
        "11101101101011001010000000111111",
        "10011111100111000100011010101110",
    ]
