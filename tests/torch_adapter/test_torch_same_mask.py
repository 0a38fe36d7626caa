"""Backward uses the mask that forward used, or the call raises.

Every call here multiplies its input by a random factor. So on an input of ones the gradient must equal the
result, and the tests need to know nothing of how the mask was drawn.
"""

import contextlib
import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
from torch import nn
from torch.nn import functional as stock
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts
from torch_support import drawn_masks, run_script, seeded

import blockops.torch as bt
from blockops.torch import functional as ours

pytestmark = pytest.mark.filterwarnings("ignore")

aten = torch.ops.aten
SHAPE = 2, 12, 16
REFUSAL = "random mask of its forward pass"


def attention(attend, query_shape=(2, 12, 16, 4)):
    """The values are a diagonal matrix, so each element is scaled by a column of the dropped weights."""
    return lambda a: attend(
        torch.zeros(query_shape), torch.zeros(2, 12, 16, 4), a.diag_embed(), None, 0.5
    ).sum(-2)


def alpha(a):
    """Its mask, as it also shifts."""
    y = stock.alpha_dropout(a, 0.5, True)
    return a * (y.detach() > 0)


CALLS = {
    "dropout": stock.dropout,
    "in place": lambda a: stock.dropout(a.clone(), 0.3, inplace=True),
    "channels": stock.dropout1d,
    "alpha": alpha,
    "native_dropout": lambda a: torch.native_dropout(a, 0.4, True)[0],
    "stochastic depth": lambda a: a * a.new_empty(2, 12, 1).bernoulli_(0.6),
    "a tensor of probabilities": lambda a: a * torch.bernoulli(torch.full(SHAPE, 0.7)),
    "attention": attention(stock.scaled_dot_product_attention),
    "a broadcast query": attention(stock.scaled_dot_product_attention, (16, 4)),
    "explicit": ours.dropout,
    "explicit attention": attention(ours.scaled_dot_product_attention),
    "other numbers": lambda a: a * torch.rand(SHAPE),
}
# A checkpoint that is not reentrant cannot hold a transform, and a compiled graph cannot hold a switch.
EAGER_CALLS = {
    "its own block": lambda a: bt.enable()(stock.dropout)(a),
    "vmap with one mask": torch.vmap(stock.dropout, randomness="same"),
    "vmap": torch.vmap(stock.dropout, randomness="different"),
}


def block_of(calls):
    return lambda x: torch.stack([call(a) for call, a in zip(calls, x, strict=True)])


class Library(torch.autograd.Function):
    """Recomputes as DeepSpeed and reversible networks do."""

    @staticmethod
    def forward(ctx, block, builds_graph, x):
        ctx.block, ctx.builds_graph, ctx.state = block, builds_graph, torch.get_rng_state()
        ctx.save_for_backward(x)
        return block(x)

    @staticmethod
    def backward(ctx, grad):
        with torch.random.fork_rng(), torch.set_grad_enabled(ctx.builds_graph):
            torch.set_rng_state(ctx.state)
            x = ctx.saved_tensors[0].detach().requires_grad_()
            y = ctx.block(x)
        return None, None, torch.autograd.grad(y, x, grad)[0] if ctx.builds_graph else y * grad


def selective(policy):
    contexts = partial(create_selective_checkpoint_contexts, policy)
    return partial(checkpoint, use_reentrant=False, context_fn=contexts)


def costly_operators():
    from torch._functorch.partitioners import get_default_op_list

    return [packet.default for packet in get_default_op_list().compute_intensive_ops]


def through_vjp(block, x):
    y, pullback = torch.func.vjp(block, x)
    return y.detach() + (x - x.detach()) * pullback(torch.ones_like(y))[0].detach()


RUNS = {
    "plain": lambda block, x: block(x),
    "reentrant": partial(checkpoint, use_reentrant=True),
    "not reentrant": partial(checkpoint, use_reentrant=False),
    "nested": lambda block, x: checkpoint(
        partial(checkpoint, block, use_reentrant=False), x, use_reentrant=True
    ),
    "selective": selective([]),
    "saving attention": selective(
        [aten._scaled_dot_product_efficient_attention.default, torch.ops.blockops.attention.default]
    ),
    "saving the costly": selective(costly_operators()),
    "saving explicit dropout": selective([torch.ops.blockops.dropout.default]),
    "a library": lambda block, x: Library.apply(block, True, x),
    "a library without a graph": lambda block, x: Library.apply(block, False, x),
    "vjp": through_vjp,
}
SETTINGS = [bt.disable, bt.enable, partial(bt.enable, dropout=False), partial(bt.enable, attention=False)]


def forward(run, calls):
    x = torch.ones(len(calls), *SHAPE, requires_grad=True)
    return x, run(block_of(calls), x)


def assert_agrees(x, y):
    y.backward(torch.ones_like(y))
    assert y.count_nonzero() > 0
    torch.testing.assert_close(x.grad, y.detach())


def agrees_or_raises(x, y):
    try:
        assert_agrees(x, y)
    except RuntimeError as error:
        assert REFUSAL in str(error)
        return False
    return True


def some_calls(choices, run):
    pool = CALLS | (EAGER_CALLS if run in ("plain", "reentrant") or "library" in run else {})
    return [pool[name] for name in choices.choices(sorted(pool), k=5)]


@contextlib.contextmanager
def beside(work):
    """Another thread repeats `work` meanwhile."""
    done = threading.Event()

    def repeat():
        while not done.is_set():
            work()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@pytest.fixture(autouse=True)
def installed():
    bt.enable(), bt.disable()
    torch.compiler.reset()


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize("seed", range(2))
def test_under_any_two_settings(run, seed):
    choices = random.Random(f"{run} {seed}")
    for first, second in itertools.product(SETTINGS, repeat=2):
        torch.manual_seed(choices.getrandbits(32))
        with first():
            passed = forward(RUNS[run], some_calls(choices, run))
        with second():
            assert_agrees(*passed)


@pytest.mark.parametrize("run", RUNS)
def test_one_seed_serves_each_setting_in_turn(run):
    for first, second in itertools.product(SETTINGS, repeat=2):
        with first():
            passed = seeded(forward, RUNS[run], list(CALLS.values()))
        with second():
            assert_agrees(*passed)


@pytest.mark.parametrize("run", RUNS)
def test_two_waiting_graphs_of_one_seed(run):
    calls = [CALLS["dropout"], CALLS["attention"]]
    for first, second in itertools.product(SETTINGS, repeat=2):
        with first():
            older = seeded(forward, RUNS[run], calls)
        with second():
            newer = seeded(forward, RUNS[run], calls)
        agrees_or_raises(*older)
        assert_agrees(*newer)


@pytest.mark.parametrize("run", RUNS)
def test_beside_a_thread_that_switches(run):
    choices, settings = random.Random(run), itertools.cycle(SETTINGS)
    torch.manual_seed(choices.getrandbits(32))
    with beside(lambda: next(settings)()(torch.zeros)(1)):
        for _ in range(5):
            assert_agrees(*forward(RUNS[run], some_calls(choices, run)))


@pytest.mark.parametrize("run", ["reentrant", "not reentrant", "saving the costly", "a library"])
@pytest.mark.parametrize("call", ["dropout", "attention", "explicit"])
def test_another_thread_draws_within_a_checkpoint(run, call):
    """PyTorch's own gradient is silently wrong here."""
    interruptions = [threading.Thread(target=torch.rand, args=[3])]

    def interrupted(a):
        while interruptions:
            interruptions[0].start(), interruptions.pop().join()
        return CALLS[call](a)

    torch.manual_seed(random.Random(run + call).getrandbits(32))
    with bt.enable():
        assert not agrees_or_raises(*forward(RUNS[run], [CALLS["channels"], interrupted, CALLS["dropout"]]))


@pytest.mark.parametrize("call", ["dropout", "attention", "explicit"])
@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_that_does_not_restore_the_generator_is_refused(call, reentrant):
    run = partial(checkpoint, use_reentrant=reentrant, preserve_rng_state=False)
    torch.manual_seed(random.Random(f"{call} {reentrant}").getrandbits(32))
    with bt.enable():
        assert not agrees_or_raises(*forward(run, [CALLS[call]]))


@pytest.mark.parametrize("call", ["dropout", "explicit"])
def test_a_checkpoint_beside_a_thread_that_keeps_drawing(call):
    torch.manual_seed(random.Random(f"drawing {call}").getrandbits(32))
    with bt.enable(), beside(partial(torch.rand, 2000)):
        for _ in range(100):
            agrees_or_raises(*forward(RUNS["not reentrant"], [CALLS[call]]))


def test_a_policy_that_skips_some_draws():
    run = selective([aten.native_dropout.default, torch.ops.blockops.draw_seed.default])
    calls = [CALLS[name] for name in ("explicit", "attention", "dropout")]
    torch.manual_seed(456)
    with bt.enable():
        for order in itertools.permutations([*calls, lambda a: torch.native_dropout(a, 0.5, True)[0]]):
            agrees_or_raises(*forward(run, order))


@pytest.mark.parametrize(
    "saved", [[aten._scaled_dot_product_efficient_attention.default], [aten.native_dropout.default], "costly"]
)
def test_a_transformer_layer_under_a_selective_checkpoint(saved):
    layer, x = seeded(nn.TransformerEncoderLayer, 16, 2, 32, 0.3), torch.randn(9, 2, 16, requires_grad=True)
    runs = layer, partial(selective(costly_operators() if saved == "costly" else saved), layer)
    with bt.enable():
        gradients = [torch.autograd.grad(seeded(run, x).sin().sum(), x) for run in runs]
    torch.testing.assert_close(*gradients, rtol=0, atol=0)


def test_another_thread_drops_within_a_checkpoint():
    """Its draw is in the log, at the very state that the recomputation starts from."""
    interruptions = [threading.Thread(target=stock.dropout, args=[torch.ones(SHAPE)])]

    def interrupted(a):
        while interruptions:
            interruptions[0].start(), interruptions.pop().join()
        return stock.dropout(a)

    with bt.enable():
        assert not agrees_or_raises(*seeded(forward, RUNS["reentrant"], [interrupted]))


@pytest.mark.parametrize("run", ["reentrant", "not reentrant"])
def test_backward_in_another_thread(run):
    torch.manual_seed(random.Random(f"elsewhere {run}").getrandbits(32))
    with bt.enable():
        passed = forward(RUNS[run], list(CALLS.values()))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(assert_agrees, *passed).result()


def test_one_seed_serves_switches_inside_the_checkpoint():
    for setting in SETTINGS * 2:
        torch.manual_seed(123)
        assert_agrees(*forward(RUNS["reentrant"], [setting()(stock.dropout)]))


@pytest.mark.parametrize("run", ["reentrant", "not reentrant"])
def test_compiled_autograd_after_the_block(run):
    torch.manual_seed(random.Random(f"compiled autograd {run}").getrandbits(32))
    with bt.enable():
        x, y = forward(RUNS[run], [stock.dropout, stock.dropout1d])
    with torch._dynamo.config.patch(compiled_autograd=True):
        torch.compile(lambda: y.sum().backward(), backend="aot_eager")()
    torch.testing.assert_close(x.grad, y.detach())


def test_switched_off_nothing_is_refused():
    x = torch.ones(1000, requires_grad=True)
    y = x * x
    y.register_hook(stock.dropout)
    torch.manual_seed(321)
    assert 400 < torch.autograd.grad(y.sum(), x, create_graph=True)[0].count_nonzero() < 600


def test_a_generator_of_ones_own():
    def as_keras_does(a):
        return a * torch.bernoulli(torch.full(SHAPE, 0.5), generator=torch.Generator().manual_seed(77))

    for first, second in itertools.product(SETTINGS, repeat=2):
        with first():
            passed = forward(RUNS["reentrant"], [as_keras_does, stock.dropout])
        with second():
            assert_agrees(*passed)


def test_a_new_mask_may_be_drawn_during_backward():
    """No other test drops this size, so the log holds no forward pass that these calls could repeat."""
    x = torch.ones(1013, requires_grad=True)
    x.register_hook(lambda grad: ours.dropout(stock.dropout(grad)))
    with bt.enable():
        seeded(x.sum().backward)
    first, second = drawn_masks(1013, 1013)
    assert torch.equal(x.grad != 0, first & second)


@pytest.mark.slow
def test_a_forward_pass_from_before_the_first_enable():
    run_script("""
import pytest, torch, blockops.torch
from torch.nn.functional import dropout
from torch.utils.checkpoint import checkpoint

class Again(torch.autograd.Function):
    def forward(ctx, x):
        ctx.state = torch.get_rng_state()
        return dropout(x)

    def backward(ctx, grad):
        torch.set_rng_state(ctx.state)
        return dropout(grad)

x = torch.ones(999, requires_grad=True)
again, checkpointed = Again.apply(x), checkpoint(dropout, x, use_reentrant=True)
blockops.torch.enable()
again.sum().backward()
assert torch.equal(x.grad, again)
with pytest.raises(RuntimeError, match="before the first enable"):
    checkpointed.sum().backward()
""")


# ---- Compiled ----

COMPILED = {
    "blockops": [CALLS[name] for name in ("dropout", "attention", "channels", "explicit", "dropout")],
    "inductor": [CALLS[name] for name in ("explicit", "explicit attention", "explicit")],
}
each_backend = pytest.mark.parametrize("backend", COMPILED)


@pytest.mark.slow
@each_backend
@pytest.mark.parametrize("budget", [0.0, 0.3, 1.0])
@pytest.mark.parametrize("run", ["plain", "not reentrant", "selective"])
def test_compiled_beside_a_thread_that_draws(backend, budget, run):
    calls, numbers = COMPILED[backend], []
    compiled = torch.compile(lambda x: RUNS[run](block_of(calls), x), backend=backend, fullgraph=True)
    step = partial(forward, lambda _, x: compiled(x), calls)
    with torch._functorch.config.patch(activation_memory_budget=budget):
        x, y = step()
        before = torch.get_rng_state()
        assert_agrees(x, y)
    assert torch.equal(torch.get_rng_state(), before)
    with beside(lambda: numbers.append(torch.randint(2**62, ()).item())):
        for _ in range(30):
            assert_agrees(*step())
    assert len(set(numbers)) == len(numbers) > 0


@pytest.mark.slow
@each_backend
@pytest.mark.parametrize("run", ["reentrant", "not reentrant", "a library"])
def test_a_compiled_block_in_a_checkpoint(backend, run):
    calls = COMPILED[backend]
    compiled = torch.compile(block_of(calls), backend=backend, fullgraph=True)
    assert_agrees(*forward(lambda _, x: RUNS[run](compiled, x), calls))


@pytest.mark.slow
@each_backend
def test_a_compiled_graph_with_no_gradient(backend):
    calls = COMPILED[backend]
    compiled, x = torch.compile(block_of(calls), backend=backend), torch.ones(len(calls), *SHAPE)
    with bt.enable():
        expected = seeded(block_of(calls), x)
    for mode in (torch.no_grad, torch.inference_mode, contextlib.nullcontext):
        with mode():
            torch.testing.assert_close(seeded(compiled, x), expected)
            assert not torch.equal(compiled(x), compiled(x))
    assert torch.compile(bt.Dropout(), backend=backend)(x).unique().tolist() == [0, 2]


@pytest.mark.slow
def test_a_frozen_part_and_a_graph_break():
    def model(x):
        noise = stock.dropout(torch.ones(SHAPE))
        torch._dynamo.graph_break()
        return stock.dropout(x) * noise * stock.dropout(torch.ones(SHAPE))

    x = torch.ones(SHAPE, requires_grad=True)
    assert_agrees(x, torch.compile(model, backend="blockops")(x))
