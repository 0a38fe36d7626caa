"""Explicit dropout: its masks are those of the NumPy functions, and its manners are PyTorch's."""

import inspect
import pickle

import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from torch.nn import functional as stock
from torch.utils.checkpoint import checkpoint
from torch_support import (
    FLOATS,
    LAYOUTS,
    assert_equal,
    assert_near,
    channels_last,
    operators_run,
    randn,
    saved_bytes,
    steps,
    unaligned,
    with_gaps,
)

import blockops as bo
import blockops.torch as bt
from blockops import reference
from blockops.torch import functional as ours

# A function, an input shape and the shape of its mask.
CASES = [
    ("dropout", (4, 5, 6), (4, 5, 6)),
    ("dropout1d", (4, 5, 6), (4, 5, 1)),
    ("dropout1d", (20, 6), (20, 1)),
    ("dropout2d", (4, 5, 3, 2), (4, 5, 1, 1)),
    ("dropout3d", (4, 5, 2, 3, 2), (4, 5, 1, 1, 1)),
    ("dropout3d", (20, 2, 3, 2), (20, 1, 1, 1)),
    ("alpha_dropout", (4, 5, 6), (4, 5, 6)),
    ("feature_alpha_dropout", (4, 5, 6), (4, 5, 1)),
]
NAMES = sorted({name for name, _, _ in CASES})
KEY = bo.Key(2**63 + 5, 3, 1000)
each_case = pytest.mark.parametrize(("name", "shape", "noise_shape"), CASES)


@each_case
@pytest.mark.parametrize("dtype", FLOATS)
def test_values_and_gradients_follow_the_reference(name, shape, noise_shape, dtype):
    family = "alpha_dropout" if "alpha" in name else "dropout"

    def expected(function, tensor):
        values = tensor.detach().double().numpy()
        return torch.from_numpy(getattr(reference, function)(values, 0.3, seed=KEY, noise_shape=noise_shape))

    for layout, grad_layout in zip(LAYOUTS.values(), reversed(LAYOUTS.values()), strict=True):
        x = layout(randn(*shape, dtype=dtype)).requires_grad_()
        grad = grad_layout(randn(*shape, dtype=dtype, seed=1))
        y = getattr(ours, name)(x, 0.3, True, seed=KEY)
        assert_near(y, expected(family, x), dtype)
        assert_near(*torch.autograd.grad(y, x, grad), expected(f"{family}_backward", grad), dtype)
        assert steps(y) == steps(torch.empty_like(x))


@each_case
@pytest.mark.parametrize("p", [0.3, 1])
def test_the_values_are_those_that_pytorch_can_give(name, shape, noise_shape, p):
    torch.manual_seed(0)
    x = torch.full(shape, 1.5, dtype=torch.float64)
    actual, expected = (getattr(module, name)(x, p, True) for module in (ours, stock))
    torch.testing.assert_close(actual.unique(), expected.unique())
    for y in (actual, expected):
        assert_equal(y, y[tuple(slice(size) for size in noise_shape)].expand(shape))


@pytest.mark.parametrize("name", NAMES)
def test_signatures_extend_pytorchs(name):
    def defaults(function):
        return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]

    added = [("seed", None), ("shard", None), ("sample_ids", None)]
    added += [("noise_shape", None)] * (name in ("dropout", "alpha_dropout"))
    assert defaults(getattr(ours, name)) == defaults(getattr(stock, name)) + added


@each_case
def test_second_derivatives(name, shape, noise_shape):
    x = randn(*shape, dtype=torch.float64).requires_grad_()

    def squared(x):
        return getattr(ours, name)(x, 0.3, True, seed=1) ** 2

    assert torch.autograd.gradcheck(
        squared, x, fast_mode=True, check_batched_grad=True, check_forward_ad=True
    )
    assert torch.autograd.gradgradcheck(squared, x, fast_mode=True)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("inplace", [False, True])
def test_nothing_is_copied_and_only_the_seed_is_saved(dtype, layout, inplace):
    x = LAYOUTS[layout](randn(2, 3, 4, 5, dtype=dtype)).requires_grad_()
    hidden, grad = -x, torch.ones_like(x)
    run = operators_run(lambda: torch.autograd.grad(ours.dropout(hidden, inplace=inplace), x, grad))
    assert ("blockops::dropout_" if inplace else "blockops_native::dropout") in run
    assert "aten::copy_" not in run
    assert saved_bytes(lambda x: ours.dropout(x, inplace=inplace), -x) <= 8


@pytest.mark.parametrize("x", [torch.tensor(3.0), torch.ones(0, 3), unaligned(randn(40))])
def test_unusual_tensors(x):
    expected = torch.from_numpy(bo.dropout(x.numpy(), seed=42))
    assert_equal(ours.dropout(x, seed=42), expected)
    assert_equal(ours.dropout(x, inplace=True, seed=42), expected)


def test_a_dropped_infinity_is_zero():
    assert ours.dropout(torch.full((4,), torch.inf), seed=42).tolist() == [torch.inf, torch.inf, 0, 0]


def test_a_sparse_gradient():
    table = torch.ones(6, 8, requires_grad=True)
    dropped = ours.dropout(table)
    stock.embedding(torch.arange(6), dropped, sparse=True).sum().backward()
    assert table.grad.is_sparse
    assert_equal(table.grad.to_dense(), dropped.detach())


def test_seeds_come_from_pytorchs_generator():
    x = torch.ones(200)
    torch.manual_seed(5)
    with torch.random.fork_rng():
        first, second = ours.dropout(x), ours.dropout(x)
    assert not torch.equal(first, second)
    assert_equal(ours.dropout(x), first)
    torch.manual_seed(6)
    assert not torch.equal(ours.dropout(x), first)


def test_only_a_drawn_seed_moves_the_generator():
    x, before = torch.ones(8), torch.get_rng_state()
    ours.dropout(x, seed=1)
    assert ours.dropout(x, training=False) is x
    assert ours.dropout(x, 0) is x
    assert_equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_draws_the_same_mask_again(reentrant):
    x = torch.ones(200, requires_grad=True)
    y = checkpoint(lambda x: ours.dropout(x) * x, x, use_reentrant=reentrant)
    y.sum().backward()
    assert_equal(x.grad, 2 * y.detach())


@each_case
def test_shards_join_to_the_whole(name, shape, noise_shape):
    def two_passes(x, **where):
        torch.manual_seed(0)
        return sum(getattr(ours, name)(x, 0.5, True, **where) for _ in range(2))

    x, rest = randn(*shape), (0,) * (len(shape) - 1)
    bounds = [(0, 1), (1, 1), (1, len(x))]
    parts = [two_passes(x[start:stop], shard=bo.Shard(shape, (start, *rest))) for start, stop in bounds]
    assert_equal(torch.cat(parts), two_passes(x))


@pytest.mark.parametrize("name", ["dropout", "alpha_dropout"])
@pytest.mark.parametrize("noise_shape", [(4, 1, 6), (None, 1, 1), (6,), ()])
def test_noise_shape(name, noise_shape):
    x, grad = randn(4, 5, 6).requires_grad_(), randn(4, 5, 6, seed=1)
    module = bt.Dropout(0.3) if name == "dropout" else bt.AlphaDropout(0.3)
    y = module(x, seed=KEY, noise_shape=noise_shape)
    for actual, twin, given in [(y, name, x), (*torch.autograd.grad(y, x, grad), f"{name}_backward", grad)]:
        expected = getattr(reference, twin)(given.detach().numpy(), 0.3, seed=KEY, noise_shape=noise_shape)
        assert_near(actual, torch.from_numpy(expected), torch.float32)


@pytest.mark.parametrize("form", [list, np.array, torch.tensor])
def test_sample_ids_are_read_once(form):
    x, ids = torch.ones(3, 50, requires_grad=True), form([7, 0, 2])
    y = ours.dropout(x, seed=1, sample_ids=ids)
    assert_equal(y.detach(), ours.dropout(torch.ones(8, 50), seed=1)[[7, 0, 2]])
    ids[0] = 1
    y.sum().backward()
    assert_equal(x.grad, y.detach())


@pytest.mark.parametrize("view", [lambda x: x, channels_last, with_gaps, lambda x: x[1:]])
@pytest.mark.parametrize("requires_grad", [False, True])
def test_in_place(view, requires_grad):
    x = randn(3, 4, 5).requires_grad_(requires_grad)
    target, expected = view(x * 2), ours.dropout(view(x * 2), seed=1)
    assert ours.dropout(target, inplace=True, seed=1) is target
    assert_equal(target, expected)
    if requires_grad:
        assert_equal(*(torch.autograd.grad(y.relu_().sum(), x) for y in (target, expected)))


@pytest.mark.parametrize("requires_grad", [False, True])
def test_autograd_notices_an_overwritten_tensor(requires_grad):
    hidden = -torch.ones(8, requires_grad=requires_grad)
    loss = (hidden * torch.ones(8, requires_grad=True)).sum()
    ours.dropout(hidden, inplace=True)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: torch.ones(8, requires_grad=True), "leaf Variable"),
        (lambda: torch.ones(9, requires_grad=True)[1:], "view of a leaf"),
        (lambda: torch.ones(1).expand(8), "single memory location"),
    ],
)
def test_a_refused_overwrite_leaves_the_input(make, message):
    x = make()
    with pytest.raises(RuntimeError, match=message):
        ours.dropout(x, inplace=True)
    assert x.tolist() == [1] * 8


def test_inference_mode_and_autocast():
    expected = ours.dropout(torch.ones(50), seed=1)
    with torch.inference_mode(), torch.autocast("cpu"):
        x = torch.ones(50)
        assert_equal(ours.dropout(x, seed=1), expected)
        assert_equal(ours.dropout(x, inplace=True, seed=1), expected)
    with pytest.raises(RuntimeError, match="inference tensor"):
        ours.dropout(x, inplace=True, seed=2)
    assert_equal(x, expected)


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"p": 1.1}, ValueError, "between 0 and 1"),
        ({"p": float("nan")}, ValueError, "between 0 and 1"),
        ({"seed": 0.5}, TypeError, "seed"),
        ({"shard": (4, 3)}, TypeError, "must be a Shard"),
        ({"shard": bo.Shard((4, 3), (3, 0))}, ValueError, "outside"),
        ({"noise_shape": (2, 2)}, ValueError, "does not broadcast"),
        ({"noise_shape": (-1, 1)}, ValueError, "noise_shape"),
        ({"noise_shape": (1.5, 1)}, TypeError, "noise_shape"),
        ({"sample_ids": [1]}, ValueError, "one id for each"),
        ({"sample_ids": torch.tensor([0, -1])}, ValueError, "out of range"),
        ({"sample_ids": torch.ones(2)}, TypeError, "must hold integers"),
    ],
)
def test_a_bad_argument_changes_nothing(keywords, error, message):
    x, before = torch.ones(2, 3), torch.get_rng_state()
    with pytest.raises(error, match=message):
        ours.dropout(x, inplace=True, **keywords)
    assert (x.tolist(), x._version) == ([[1] * 3] * 2, 0)
    assert_equal(torch.get_rng_state(), before)


def test_other_tensors_go_to_pytorch_unless_a_seed_would_be_lost():
    x = torch.ones(4, device="meta")
    assert ours.dropout(x).is_meta
    with pytest.raises(TypeError, match=r"dense CPU tensor.*meta"):
        ours.dropout(x, seed=1)


def test_transforms_go_to_pytorch_unless_a_seed_would_be_lost():
    x = torch.ones(50)
    assert_equal(*torch.func.jvp(ours.dropout, (x,), (x,)))
    with pytest.raises(NotImplementedError, match=r"torch\.func"):
        torch.func.grad(lambda x: ours.dropout(x, seed=1).sum())(x)


def test_a_subclass_keeps_its_type_and_its_seed():
    class Tagged(torch.Tensor):
        pass

    y = ours.dropout(torch.ones(50).as_subclass(Tagged), seed=KEY)
    assert type(y) is Tagged
    assert y.tolist() == ours.dropout(torch.ones(50), seed=KEY).tolist()


def test_unusual_ranks_get_pytorchs_warnings_and_errors():
    x = randn(4, 5, 6)
    with pytest.warns(UserWarning, match="Received a 3D input"):
        assert_equal(ours.dropout2d(x, seed=1), ours.dropout1d(x, seed=1))
    with pytest.raises(RuntimeError, match="Expected 2D or 3D"):
        ours.dropout1d(x[None])
    with pytest.raises(RuntimeError, match="at least 2 dimensions"):
        ours.feature_alpha_dropout(x[0, 0], training=True)


@each_case
@pytest.mark.parametrize("inplace", [False, True])
def test_modules(name, shape, noise_shape, inplace):
    title = name.title().replace("_", "").replace("1D", "1d").replace("2D", "2d").replace("3D", "3d")
    module = pickle.loads(pickle.dumps(getattr(bt, title)(0.3, inplace)))
    original = getattr(torch.nn, title)(0.3, inplace)
    assert isinstance(module, type(original))
    assert repr(module) == repr(original)
    x = randn(*shape)
    for where in [{"sample_ids": range(9, 9 + len(x))}, {"shard": bo.Shard([30] * x.dim(), [1] * x.dim())}]:
        assert_equal(module(x.clone(), seed=1, **where), getattr(ours, name)(x, 0.3, True, seed=1, **where))
    assert (module(x) is x) == (original(x) is x)
    assert_equal(module.eval()(x.clone()), x)


@pytest.mark.parametrize("x", [torch.ones(3, requires_grad=True), torch.ones(3, dtype=torch.bfloat16)])
def test_the_numpy_functions_name_a_tensor_that_they_cannot_read(x):
    with pytest.raises(TypeError, match="x, a Tensor, cannot be read as an array"):
        bo.dropout(x, seed=1)
