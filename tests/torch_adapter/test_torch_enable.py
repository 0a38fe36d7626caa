"""enable() and disable(): what is replaced, what is not, and what is left behind."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

pytest.importorskip("torch")

import torch
from torch import nn
from torch.autograd import forward_ad
from torch.nn import functional as stock
from torch_support import (
    FLOATS,
    LAYOUTS,
    assert_equal,
    assert_near,
    drawn_masks,
    operators_run,
    pooled_on_blockops,
    randn,
    run_script,
    saved_bytes,
    seeded,
    steps,
)

import blockops.torch as bt
from blockops.torch import _native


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


def dispatch_tables():
    names = [name for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::")]
    names = [name for name in names if "dropout" in name or "pool" in name or "attention" in name]
    return [torch._C._dispatch_dump_table(name) for name in names], dict(
        torch.ops.aten.alpha_dropout.default.py_kernels
    )


def test_calls_switch_for_good():
    bt.enable()
    bt.enable()
    assert replaced() == ALL
    bt.disable()
    assert not replaced()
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


def test_nothing_is_left_behind_even_by_an_error():
    bt.enable(), bt.disable()
    before = dispatch_tables()
    with pytest.raises(ZeroDivisionError), bt.enable():
        assert dispatch_tables() != before
        raise ZeroDivisionError
    assert dispatch_tables() == before


@pytest.mark.parametrize(
    "last",
    [
        "aten::native_dropout_backward",
        "aten::_adaptive_avg_pool3d_backward",
        "aten::_scaled_dot_product_attention_math",
    ],
)
def test_a_failure_half_way_changes_nothing(last, monkeypatch):
    def register(name, key, register=_native.register):
        if name == last:
            raise RuntimeError("refused")
        return register(name, key)

    bt.enable(), bt.disable()
    before = dispatch_tables()
    monkeypatch.setattr(_native, "register", register)
    with pytest.raises(RuntimeError, match="refused"):
        bt.enable()
    assert dispatch_tables() == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("damage", "named"),
    [
        ("del torch._C._AutoDispatchBelowAutograd", "_AutoDispatchBelowAutograd"),
        (
            "find = ctypes.CDLL.__getitem__\n"
            "ctypes.CDLL.__getitem__ = lambda self, name: find(self, name.replace('_parallel', '_absent'))",
            "torch_absent_for",
        ),
        ("torch.ops.aten.avg_pool3d = torch.ops.aten.max_pool3d", "aten::avg_pool3d"),
    ],
)
def test_a_pytorch_that_lacks_something_is_refused(damage, named):
    run_script(f"""
import ctypes, pytest, torch
{damage}
before = torch._C._dispatch_dump_table("aten::dropout")
import blockops.torch as bt
for call in (bt.enable, lambda: bt.functional.dropout(torch.ones(3))):
    with pytest.raises(RuntimeError, match="lacks: .*{named}"):
        call()
assert torch._C._dispatch_dump_table("aten::dropout") == before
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
            assert name != "dropout" or torch.equal(y, expected)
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
        for model in (layer, recurrent):
            run = operators_run(model, randn(5, 2, 16))
            assert "aten::native_dropout" in run
            assert "aten::bernoulli_" not in run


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
    "bernoulli": lambda x: x.bernoulli_(0.3),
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
        (lambda: stock.avg_pool2d(torch.ones(4, 4), 2), IndexError),
        (lambda: stock.avg_pool2d(torch.ones(1, 4, 4, dtype=torch.int32), 2), NotImplementedError),
        (lambda: stock.adaptive_max_pool2d(torch.ones(1, 4, 4, dtype=torch.int32), 2), NotImplementedError),
        (lambda: stock.max_pool2d(torch.ones(1, 4, 4, dtype=torch.bool), 2), NotImplementedError),
    ],
)
def test_pytorchs_errors_remain(call, error, capfd):
    with pytest.raises(error) as expected:
        call()
    with bt.enable(), pytest.raises(error) as actual:
        call()
    assert (actual.type, str(actual.value)) == (expected.type, str(expected.value))
    assert capfd.readouterr() == ("", "")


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
