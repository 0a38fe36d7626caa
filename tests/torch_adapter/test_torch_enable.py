"""enable() and disable(): what is rerouted, what is not, and what is left behind."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

pytest.importorskip("torch")

import torch
from torch import nn
from torch.autograd import forward_ad
from torch.nn import functional as stock
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode
from torch_support import assert_equal, nodes, ran_on_blockops, randn

import blockops.torch as bt
from blockops.torch._overrides import OVERRIDES


@pytest.fixture(autouse=True)
def restore_pytorch():
    yield
    bt.disable()


def is_enabled():
    return ran_on_blockops(stock.dropout(torch.ones(4, requires_grad=True)))


def seeded(function, *arguments):
    torch.manual_seed(0)
    return function(*arguments)


def test_calls_switch_for_good():
    bt.enable()
    bt.enable()
    assert is_enabled()
    bt.disable()
    assert not is_enabled()
    bt.disable()
    assert not is_enabled()


def test_blocks_nest():
    with bt.enable():
        with bt.enable():
            with bt.disable():
                assert not is_enabled()
            assert is_enabled()
        assert is_enabled()
    assert not is_enabled()


def test_nothing_is_left_behind_even_by_an_error():
    def tables():
        return [torch._C._dispatch_dump_table(f"aten::{name}") for name in OVERRIDES]

    before = tables()
    with pytest.raises(ZeroDivisionError), bt.enable():
        assert tables() != before
        raise ZeroDivisionError
    assert tables() == before


def test_every_thread_is_switched():
    with bt.enable(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(is_enabled).result()


def test_backward_may_come_after_the_block():
    x = torch.ones(100, requires_grad=True)
    with bt.enable():
        y = stock.dropout(x)
    y.sum().backward()
    assert_equal(x.grad, y.detach())


def test_a_process_that_stays_enabled_is_quiet_and_follows_pytorchs_threads():
    script = (
        "import sys, blockops; assert 'torch' not in sys.modules\n"
        "import torch, blockops.torch; blockops.torch.enable()\n"
        "torch.nn.functional.avg_pool2d(torch.ones(1, 4, 4, requires_grad=True), 2).sum().backward()\n"
        "assert 'torch._dynamo' not in sys.modules\n"
        "torch.set_num_threads(1); assert blockops.get_num_threads() == 1"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("name", ["dropout", "dropout1d", "alpha_dropout", "feature_alpha_dropout"])
@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_dropout_is_that_of_the_explicit_functions(name, inplace, mode):
    x = randn(8, 8, 64).requires_grad_()
    expected = seeded(getattr(bt.functional, name), -x, 0.3, True)
    with bt.enable(), mode():
        hidden = -x
        y = seeded(getattr(stock, name), hidden, 0.3, True, inplace)
        assert getattr(stock, name)(hidden, 0.3, False) is hidden
    assert (y is hidden) == inplace
    assert torch.equal(y, expected)
    if mode is torch.enable_grad:
        assert torch.equal(*(torch.autograd.grad(result.sum(), x)[0] for result in (y, expected)))


@pytest.mark.real_size_limits
@pytest.mark.parametrize(
    ("function", "argument", "least"),
    [(stock.max_pool2d, 2, 2**15), (stock.adaptive_max_pool2d, 4, 2**16), (stock.dropout2d, 0.5, 2**23)],
)
def test_small_tensors_stay_with_pytorch_where_it_is_faster(function, argument, least):
    with bt.enable():
        for channels, expected in [(least // 64 - 1, False), (least // 64, True)]:
            x = torch.ones(1, channels, 8, 8, requires_grad=True)
            assert ran_on_blockops(function(x, argument)) == expected


def test_dropout_inside_attention_is_reached():
    layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0.1)
    with bt.enable():
        y = layer(randn(5, 2, 16))
    assert nodes(y).count("BlockopsDropoutBackward") == 4  # three are modules


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_changes_no_gradient(reentrant):
    model = nn.Sequential(nn.Conv2d(2, 4, 3), nn.Dropout(), nn.MaxPool2d(2), nn.AvgPool2d(2), nn.Tanh())

    def gradient(run):
        x = randn(2, 2, 10, 10).requires_grad_()
        seeded(run, x).sum().backward()
        return x.grad

    with bt.enable():
        assert_equal(gradient(lambda x: checkpoint(model, x, use_reentrant=reentrant)), gradient(model))


def network(x):
    return stock.avg_pool1d(stock.max_pool2d(stock.dropout(x), 2).flatten(-2), 2)


def with_tangent(x):
    with forward_ad.dual_level():
        return tuple(forward_ad.unpack_dual(network(forward_ad.make_dual(x, x + 1))))


def counting_flops(x):
    with FlopCounterMode(display=False):
        return network(x)


class Tagged(torch.Tensor):
    pass


LEFT_TO_PYTORCH = {
    "vmap": torch.vmap(network, randomness="different"),
    "vmap of the same mask": torch.vmap(network, randomness="same"),
    "vmap of an outer tensor": lambda x: torch.vmap(lambda _: network(x), randomness="different")(x),
    "grad": torch.func.grad(lambda x: network(x).sum()),
    "jvp": lambda x: torch.func.jvp(network, (x,), (x,)),
    "functionalize": torch.func.functionalize(network),
    "forward mode": with_tangent,
    "dispatch mode": counting_flops,
    "subclass": lambda x: network(x.as_subclass(Tagged)),
    "meta": lambda x: network(x.to("meta")).shape,
    "complex": lambda x: stock.dropout(x.to(torch.complex64), 1),
    "integers": lambda x: stock.avg_pool2d((9 * x).long(), 2),
    "nested": lambda x: stock.dropout(torch.nested.nested_tensor([x[0], x[1, :1]])).unbind(),
    "jagged": lambda x: stock.dropout(
        torch.nested.nested_tensor([x[0], x[1, :1]], layout=torch.jagged)
    ).values(),
    "sparse": lambda x: stock.dropout(x.to_sparse(), training=False).to_dense(),
    "small channel dropout": stock.dropout2d,
    "global average": lambda x: [ran_on_blockops(stock.adaptive_avg_pool2d(x.requires_grad_(), 1))],
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.real_size_limits
@pytest.mark.parametrize("case", LEFT_TO_PYTORCH)
def test_the_rest_behaves_as_before(case):
    expected = seeded(LEFT_TO_PYTORCH[case], randn(2, 3, 4, 4))
    with bt.enable():
        assert_equal(seeded(LEFT_TO_PYTORCH[case], randn(2, 3, 4, 4)), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: torch.dropout(torch.ones(4), 1.5, False), "between 0 and 1"),
        (lambda: torch.feature_alpha_dropout(torch.ones(4), 0.5, True), "at least 2 dimensions"),
        (lambda: stock.dropout(torch.ones(4, dtype=torch.int64)), "can't be cast"),
        (lambda: torch.vmap(stock.dropout)(torch.ones(2, 4)), "randomness"),
    ],
)
def test_pytorchs_errors_remain(call, message):
    with bt.enable(), pytest.raises(RuntimeError, match=message):
        call()


@pytest.mark.filterwarnings("ignore")
def test_batched_and_dual_gradients_of_a_rerouted_graph():
    x, grads = randn(1, 2, 4, 4).requires_grad_(), randn(3, 1, 2, 2)
    with bt.enable():
        y = network(x)

    def gradient(grad):
        return torch.autograd.grad(y, x, grad, retain_graph=True)[0]

    assert_equal(torch.vmap(gradient)(grads), torch.stack([gradient(grad) for grad in grads]))
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(gradient(forward_ad.make_dual(grads[0], grads[1]))).tangent
    assert_equal(tangent, gradient(grads[1]))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("pool", [stock.max_pool2d, bt.functional.max_pool2d])
def test_a_torchscript_trace_holds_pytorchs_operators(pool):
    with bt.enable():
        traced = torch.jit.trace(lambda x: pool(x, 2), randn(1, 4, 4))
    x = randn(1, 4, 4, seed=1)
    assert_equal(traced(x), stock.max_pool2d(x, 2))


def test_an_fx_trace_follows_train_and_eval():
    traced = torch.fx.symbolic_trace(nn.Sequential(bt.Dropout2d(), bt.MaxPool2d(2), bt.AvgPool3d(1)))
    x = randn(2, 3, 4, 4)
    assert_equal(traced.eval()(x), stock.max_pool2d(x, 2))
    assert_equal(seeded(traced.train(), x), stock.max_pool2d(seeded(bt.functional.dropout2d, x), 2))
