"""enable() and disable(): what is replaced, what is not, and what is left behind."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

pytest.importorskip("torch")

import torch
from torch import nn
from torch.autograd import forward_ad
from torch.nn import functional as stock
from torch.utils.checkpoint import CheckpointFunction
from torch_support import (
    FLOATS,
    LAYOUTS,
    assert_equal,
    assert_near,
    drawn_masks,
    pooled_on_blockops,
    randn,
    run_script,
    saved_bytes,
    seeded,
    steps,
)

import blockops.torch as bt


def replaced():
    rows = torch.ones(99, 1, requires_grad=True)
    pooled_on_blockops()
    stock.avg_pool2d(torch.ones(1, 2, 2), 2)
    found = {
        "pooling": pooled_on_blockops(),
        "dropout": torch.equal(seeded(stock.dropout, torch.ones(99)) != 0, *drawn_masks(99)),
        "attention": saved_bytes(lambda x: stock.scaled_dot_product_attention(x, x, x, dropout_p=0.5), rows)
        < 99**2,
    }
    return {family for family, is_ours in found.items() if is_ours}


ALL = {"dropout", "pooling", "attention"}


def test_calls_switch_for_good():
    bt.enable()
    bt.enable()
    assert replaced() == ALL and bt.is_enabled()
    bt.disable()
    assert not replaced() and not bt.is_enabled()
    bt.disable()
    assert not replaced()


def test_blocks_nest_and_keywords_choose():
    with bt.enable():
        with bt.enable(dropout=False):
            with bt.disable():
                assert not replaced()
            assert replaced() == ALL - {"dropout"}
        with bt.enable(pooling=False):
            assert replaced() == ALL - {"pooling"}
        with bt.enable(attention=False):
            assert replaced() == ALL - {"attention"}
        assert replaced() == ALL
    assert not replaced()
    with pytest.raises(TypeError, match="pooling"):
        bt.enable(pooling="no")
    assert not replaced()


def test_a_decorator_holds_during_the_call_alone():
    @bt.enable()
    def inside(depth):
        return inside(depth - 1) & replaced() if depth else replaced()

    assert not replaced()
    assert inside(2) == ALL
    assert not replaced()
    bt.enable(pooling=False)
    assert not bt.disable()(replaced)()
    assert inside(0) == ALL
    assert replaced() == ALL - {"pooling"}
    assert inside.__name__ == "inside"


def test_a_bare_decorator():
    assert bt.enable(replaced)() == ALL
    assert not bt.is_enabled()
    bt.enable()
    assert not bt.disable(replaced)()
    with pytest.raises(TypeError, match="keywords"):
        bt.enable(False)


def test_a_block_ends_even_by_an_error_and_may_be_used_again():
    block = bt.enable()
    with pytest.raises(ZeroDivisionError), block:
        bt.enable(pooling=False)
        raise ZeroDivisionError
    assert not bt.is_enabled()
    with block:
        assert replaced() == ALL
    assert not bt.is_enabled()


@pytest.mark.parametrize("first_to_end", [0, 1])
def test_blocks_of_two_threads_may_overlap(first_to_end):
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        blocks = [(pool, pool.submit(bt.enable).result()) for pool in (one, other)]
        for pool, block in blocks:
            pool.submit(block.__enter__).result()
        for pool, block in (blocks.pop(first_to_end), *blocks):
            assert replaced() == ALL
            pool.submit(block.__exit__, None, None, None).result()
    assert not replaced()


def test_blocks_of_two_tasks_may_overlap():
    async def hold(turns):
        with bt.enable():
            for _ in range(turns):
                await asyncio.sleep(0)
            assert bt.is_enabled()

    async def both():
        await asyncio.gather(hold(1), hold(3))

    asyncio.run(both())
    assert not bt.is_enabled()


def test_switching_beside_running_threads():
    def steps():
        x = randn(2, 3, 8, 8).requires_grad_()
        network(stock.scaled_dot_product_attention(x, x, x, dropout_p=0.1)).sum().backward()
        return bool(x.grad.isfinite().all())

    with ThreadPoolExecutor(4) as pool:
        runs = [pool.submit(step) for step in [steps, bt.enable(steps)] * 300]
        assert all(run.result() for run in runs)
    assert not bt.is_enabled()


def test_switching_keeps_no_memory_and_touches_no_table_or_class():
    def state():
        return torch._C._dispatch_dump("aten::bernoulli_.float"), dict(vars(CheckpointFunction))

    step = bt.enable()(bt.is_enabled)
    before, blocks = state(), sys.getallocatedblocks()
    for _ in range(10_000):
        assert step()
        bt.enable(), bt.disable()
    assert sys.getallocatedblocks() - blocks < 100
    assert state() == before
    assert CheckpointFunction.forward.__module__ == CheckpointFunction.__module__


@pytest.mark.slow
@pytest.mark.parametrize(
    ("damage", "named"),
    [
        ("torch.__version__ = '2.6.0'; del torch.overrides.redispatch_function", "found PyTorch 2.6.0$"),
        ("del torch._C._current_autograd_node", "lacks: .*_current_autograd_node"),
        (
            "find = ctypes.CDLL.__getitem__\n"
            "ctypes.CDLL.__getitem__ = lambda self, name: find(self, name.replace('_parallel', '_absent'))",
            "lacks: torch_parallel_for",
        ),
        ("torch.ops.aten.avg_pool3d = torch.ops.aten.max_pool3d", "lacks: .*aten::avg_pool3d"),
    ],
)
def test_every_way_into_an_unsupported_pytorch_gives_one_error(damage, named):
    run_script(f"""
import ctypes, importlib, pickle, pytest, torch, torch._dynamo
{damage}
for way_in in (
    lambda: importlib.import_module("blockops.torch"),
    lambda: importlib.import_module("blockops.torch.functional"),
    lambda: pickle.loads(b"cblockops.torch._modules\\nDropout\\n."),
    lambda: torch.compile(torch.sin, backend="blockops")(torch.ones(1)),
):
    with pytest.raises(ImportError, match="needs PyTorch 2.13 or later.*{named}"):
        way_in()
""")


def test_every_thread_is_switched():
    with bt.enable(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(replaced).result() == ALL


def test_a_process_that_stays_enabled_is_quiet_and_keeps_to_pytorchs_threads():
    run_script("""
import os, sys, threading, blockops
assert 'torch' not in sys.modules
import torch, blockops.torch
torch.set_warn_always(True)
blockops.torch.enable()
x, tasks = torch.empty(8, 64, 64, 64), []
torch.set_num_threads(1)

def pool():
    tasks.append(set(os.listdir('/proc/self/task')))
    torch.nn.functional.avg_pool2d(x, 2), blockops.torch.functional.dropout(x)
    tasks.append(set(os.listdir('/proc/self/task')))

for limit in (1, 2):
    torch.set_num_threads(limit), blockops.set_num_threads(2)
    thread = threading.Thread(target=pool)
    thread.start(), thread.join()
    assert len(tasks[-1] - tasks[-2]) == limit - 1, tasks
try:
    torch.max_pool2d(torch.ones(1, 2, 2), 3)
except RuntimeError:
    pass
assert 'torch._dynamo' not in sys.modules
""")


def network(x):
    return stock.avg_pool1d(stock.max_pool2d(stock.dropout(x), 2).flatten(-2), 2)


def test_no_python_runs_in_a_call():
    x, calls = randn(2, 3, 8, 8).requires_grad_(), []
    with bt.enable():
        sys.setprofile(lambda frame, event, _: calls.append(frame.f_code.co_filename))
        try:
            y = torch.alpha_dropout(torch.feature_dropout(x, 0.5, True), 0.5, True)
            network(stock.adaptive_avg_pool2d(stock.adaptive_max_pool2d(y, 6), 4)).sum().backward()
        finally:
            sys.setprofile(None)
    assert [name for name in calls if "/blockops/torch/" in name] == []
    assert pooled_on_blockops()


@pytest.mark.parametrize("name", ["dropout", "dropout1d", "alpha_dropout", "feature_alpha_dropout"])
@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_dropout_is_that_of_the_explicit_functions(name, inplace, dtype, mode):
    for layout in LAYOUTS.values():
        x = randn(8, 8, 16, dtype=dtype).requires_grad_()
        if inplace and 0 in layout(x).stride():
            continue
        expected = seeded(getattr(bt.functional, name), layout(-x), 0.3, True)
        stock_steps = steps(getattr(stock, name)(layout(-x), 0.3, True, inplace))
        with bt.enable(), mode():
            hidden = layout(-x)
            y = seeded(getattr(stock, name), hidden, 0.3, True, inplace)
            assert getattr(stock, name)(hidden, 0.3, False) is hidden
            assert (y is hidden) == inplace
            assert steps(y) == stock_steps
            assert_near(y, expected, dtype)
            if mode is torch.enable_grad:
                assert_near(*(torch.autograd.grad(result.sum(), x)[0] for result in (y, expected)), dtype)


@pytest.mark.parametrize("name", ["dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout"])
def test_dropout_of_everything_and_of_nothing(name):
    x, before = randn(2, 3, 4), torch.get_rng_state()
    with bt.enable():
        assert getattr(torch, name)(x, 0, True) is x
        assert getattr(torch, name)(x[:0], 0.5, True).shape == (0, 3, 4)
        assert_equal(torch.get_rng_state(), before)
        assert_equal(getattr(torch, name)(x, 1, True), torch.zeros_like(x))


def test_native_dropout():
    x, (kept,) = randn(5, 40), drawn_masks((5, 40), p=0.25)
    with bt.enable():
        for train in (True, None):
            torch.testing.assert_close(seeded(torch.native_dropout, x, 0.25, train), (x * kept / 0.75, kept))
        assert_equal(torch.native_dropout(x, 0.25, False), (x, torch.ones_like(kept)))


@pytest.mark.parametrize("is_enabled", [False, True])
def test_a_sparse_gradient(is_enabled):
    table = torch.ones(6, 8, requires_grad=True)
    with bt.enable():
        dropped = stock.dropout(table)
    with bt.enable(dropout=is_enabled):
        stock.embedding(torch.arange(6), dropped, sparse=True).sum().backward()
    assert table.grad.is_sparse
    assert_equal(table.grad.to_dense(), dropped.detach())


def test_a_lazy_clone_stays_lazy():
    x = randn(2, 3, 4, 4)._lazy_clone()
    with bt.enable():
        for f in (stock, bt.functional):
            f.max_pool2d(x, 2), f.avg_pool2d(x, 2), f.dropout(x)
    assert torch._C._is_cow_tensor(x)


def test_dropout_inside_pytorchs_modules_is_reached():
    layer, recurrent = nn.TransformerEncoderLayer(16, 2, 32, dropout=0.1), nn.LSTM(16, 8, 2, dropout=0.1)
    with bt.enable():
        for model, masks in ((layer, 4), (recurrent, 1)):
            seeded(model, randn(5, 2, 16))
            assert (
                torch.rand(()) == seeded(lambda n: (torch.randint(2**63 - 1, (n,)), torch.rand(())), masks)[1]
            )


@pytest.mark.parametrize("dtype", [*FLOATS, torch.bool])
@pytest.mark.parametrize("layout", sorted(LAYOUTS.keys() - {"expanded"}))
def test_bernoulli_draws_our_mask(dtype, layout):
    shape = 3, 4, 5, 70
    (kept,) = drawn_masks(shape, p=0.25)
    with bt.enable():
        for keep in (0.75, torch.tensor(0.75), torch.full(shape, 0.75, dtype=torch.bfloat16)):
            mask = LAYOUTS[layout](torch.empty(shape, dtype=dtype))
            assert_equal(seeded(mask.bernoulli_, keep), kept.to(dtype))
            before = torch.get_rng_state()
            assert_equal(mask.bernoulli_(keep, generator=torch.Generator().manual_seed(0)), kept.to(dtype))
            assert_equal(torch.get_rng_state(), before)
        assert mask.bernoulli_(1).all() and not mask.bernoulli_(0).any()


@pytest.mark.slow
def test_keras_seeded_dropout_is_reached():
    run_script("""
import os
os.environ["KERAS_BACKEND"] = "torch"
import keras, torch, blockops, blockops.torch
blockops.torch.enable()
seed = int(torch.randint(2**63 - 1, (), generator=keras.src.backend.torch.random.torch_seed_generator(5)))
for noise_shape in (None, (40, 1)):
    y = keras.random.dropout(torch.ones(40, 50), 0.25, noise_shape, seed=5)
    kept = blockops.dropout_mask((40, 50), 0.25, seed=seed, noise_shape=noise_shape)
    assert ((y != 0).numpy() == kept).all()
""")


def test_alpha_dropout_in_16_bits():
    large = torch.full((200,), 7000, dtype=torch.float16)
    small = torch.linspace(-0.25, 0.25, 10_000).bfloat16()
    with bt.enable():
        assert stock.alpha_dropout(large, 0.9, True).max() == 11384
        exact, rounded = (seeded(stock.alpha_dropout, x, 0.1, True) for x in (small.double(), small))
    assert_equal(rounded > -0.5, exact > -0.5)
    assert (rounded - exact).abs().mean() < 1.5 * (exact.bfloat16() - exact).abs().mean()


LEFT_TO_PYTORCH = {
    "meta": lambda x: network(x.to("meta")).shape,
    "meta under a transform": lambda x: torch.func.grad(lambda x: network(x).sum())(x.to("meta")).shape,
    "complex": lambda x: stock.dropout(x.to(torch.complex64), 1),
    "integers": lambda x: stock.avg_pool2d((9 * x).long(), 2),
    "empty": lambda x: network(x[:0]),
    "mkldnn": lambda x: stock.avg_pool2d(x.to_mkldnn(), 2).to_dense(),
    "quantized": lambda x: stock.max_pool2d(
        torch.quantize_per_tensor(x, 0.1, 0, torch.qint8), 2
    ).dequantize(),
    "sparse": lambda x: stock.dropout(x.to_sparse(), training=False).to_dense(),
    "bernoulli of many probabilities": lambda x: torch.bernoulli(x.sigmoid()),
    "bernoulli of integers": lambda x: x.long().bernoulli_(0.3),
    "global average": lambda x: stock.adaptive_avg_pool2d(x, 1),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", LEFT_TO_PYTORCH)
def test_the_rest_behaves_as_before(case):
    expected = seeded(LEFT_TO_PYTORCH[case], randn(2, 3, 4, 4))
    with bt.enable():
        assert_equal(seeded(LEFT_TO_PYTORCH[case], randn(2, 3, 4, 4)), expected)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("layout", [torch.strided, torch.jagged])
def test_nested_tensors(layout):
    with bt.enable():
        y = stock.dropout(torch.nested.nested_tensor([torch.ones(9, 9), torch.ones(5, 9)], layout=layout))
    assert [part.unique().tolist() for part in y.unbind()] == [[0, 2]] * 2


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: torch.dropout(torch.ones(4), 1.5, False), RuntimeError),
        (lambda: torch.feature_alpha_dropout(torch.ones(4), 0.5, True), RuntimeError),
        (lambda: stock.dropout(torch.ones(4, dtype=torch.int64)), RuntimeError),
        (lambda: stock.dropout(torch.ones(4, requires_grad=True), inplace=True), RuntimeError),
        (lambda: stock.dropout(torch.ones(1).expand(4), inplace=True), RuntimeError),
        (lambda: stock.dropout(torch.ones(4).to_sparse()), NotImplementedError),
        (lambda: torch.vmap(stock.dropout)(torch.ones(2, 4)), RuntimeError),
        (lambda: stock.avg_pool2d(torch.ones(1, 4, 4), 5), RuntimeError),
        (lambda: torch.ones(3).bernoulli_(1.5), RuntimeError),
        (lambda: torch.ones(3).bernoulli_(torch.full((3,), -1.0)), RuntimeError),
        (lambda: torch.ones(1).expand(3).bernoulli_(0.5), RuntimeError),
    ],
)
def test_pytorchs_errors_remain(call, error, capfd):
    with pytest.raises(error) as expected:
        call()
    with bt.enable(), pytest.raises(error) as actual:
        call()
    assert (actual.type, str(actual.value)) == (expected.type, str(expected.value))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("switch", [bt.enable, bt.disable])
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: stock.avg_pool2d(torch.ones(4, 4), 2), "^Dimension out of range"),
        (lambda: stock.avg_pool2d(torch.ones(1, 4, 4).int(), 2), "not implemented for 'Int'$"),
        (lambda: stock.adaptive_max_pool2d(torch.ones(1, 4, 4).int(), 2), "not implemented for 'Int'$"),
        (lambda: stock.max_pool2d(torch.ones(1, 4, 4).bool(), 2), "not implemented for 'Bool'$"),
    ],
)
def test_a_pooling_kernels_error_keeps_its_message(switch, call, message):
    bt.enable()
    with switch(), pytest.raises(RuntimeError, match=message):
        call()


def test_an_exception_from_python_passes_through_a_kernel():
    def interrupt(tensor):
        raise KeyboardInterrupt

    hooks = torch.autograd.graph.saved_tensors_hooks(interrupt, interrupt)
    with bt.enable(), hooks, pytest.raises(KeyboardInterrupt):
        stock.dropout(torch.ones(4, requires_grad=True))


def test_calls_keep_no_tensor_alive():
    x = randn(2, 3, 4, 4)
    with bt.enable():
        for f in (stock, bt.functional):
            f.max_pool2d(x, 2), f.avg_pool3d(x, 2), f.dropout(x, inplace=True), f.dropout2d(x)
            f.dropout(x, training=False), f.feature_alpha_dropout(x, training=True)
            with pytest.raises(RuntimeError):
                f.max_pool2d(x, 9)
        assert [result._use_count() for result in torch.native_dropout(x, 0.5, True)] == [1, 1]
    assert x._use_count() == 1


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("f", [stock, bt.functional])
def test_batched_and_dual_gradients(f):
    x, grads = randn(1, 2, 4, 4).requires_grad_(), randn(3, 1, 2, 2)

    def gradient(grad):
        return torch.autograd.grad(y, x, grad, retain_graph=True)[0]

    with bt.enable():
        y = f.avg_pool1d(f.max_pool2d(f.dropout(x), 2).flatten(-2), 2)
        assert_equal(torch.vmap(gradient)(grads), torch.stack([gradient(grad) for grad in grads]))
        with forward_ad.dual_level():
            tangent = forward_ad.unpack_dual(gradient(forward_ad.make_dual(grads[0], grads[1]))).tangent
    assert_equal(tangent, gradient(grads[1]))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this PyTorch has no TorchScript tracer")
@pytest.mark.parametrize("pool", [stock.max_pool2d, bt.functional.max_pool2d])
def test_a_torchscript_trace_holds_pytorchs_operators(pool):
    with bt.enable():
        traced = torch.jit.trace(lambda x: pool(x, 2), randn(1, 4, 4))
        with pytest.raises(RuntimeError, match="too small"):
            traced(randn(1, 1, 1))
    assert "aten::max_pool2d" in str(traced.graph)
    x = randn(1, 4, 4, seed=1)
    assert_equal(traced(x), stock.max_pool2d(x, 2))


def test_an_fx_trace_follows_train_and_eval():
    traced = torch.fx.symbolic_trace(nn.Sequential(bt.Dropout2d(), bt.MaxPool2d(2), bt.AvgPool3d(1)))
    x = randn(2, 3, 4, 4)
    assert_equal(traced.eval()(x), stock.max_pool2d(x, 2))
    assert_equal(seeded(traced.train(), x), stock.max_pool2d(seeded(bt.functional.dropout2d, x), 2))
