"""Attention, explicit and under enable(), against the unfused form written out on PyTorch's operators."""

import contextlib
import math
from functools import partial

import pytest

pytest.importorskip("torch")

import torch
from torch import nn
from torch.autograd import forward_ad
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.bias import causal_upper_left
from torch.nn.functional import scaled_dot_product_attention as stock
from torch.utils.flop_counter import FlopCounterMode
from torch_support import (
    FLOATS,
    assert_equal,
    assert_near,
    drawn_masks,
    operators_run,
    randn,
    run_script,
    saved_bytes,
    seeded,
)

import blockops as bo
import blockops.torch as bt
from blockops.torch.functional import scaled_dot_product_attention as ours

P = 0.3
WAYS = {"explicit": ours, "enabled": bt.enable()(stock), "attention alone": bt.enable(dropout=False)(stock)}
each_way = pytest.mark.parametrize("attend", WAYS.values(), ids=WAYS)


def unfused(query, key, value, attn_mask=None, dropout_p=P, enable_gqa=False, **settings):
    """PyTorch gives the weights without dropout, as its attention over an identity."""
    if enable_gqa:
        key, value = (x.repeat_interleave(query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    if attn_mask is not None and attn_mask.is_floating_point():
        attn_mask = attn_mask.double()
    with sdpa_kernel(SDPBackend.MATH):
        weights = stock(
            query.double(), key.double(), torch.eye(key.shape[-2]).double(), attn_mask, **settings
        )
    (kept,) = drawn_masks(weights.shape, p=dropout_p)
    return weights * kept / (1 - dropout_p) @ value.double()


def tensors(*shapes, dtype=torch.float32):
    return [randn(*shape, dtype=dtype, seed=seed).requires_grad_() for seed, shape in enumerate(shapes)]


def outcome(attend, inputs, **settings):
    out = seeded(attend, *inputs, **{"dropout_p": P} | settings)
    grad = randn(*out.shape, dtype=inputs[0].dtype, seed=9).to(out.dtype)
    return out, *torch.autograd.grad(out, [x for x in inputs if x.requires_grad], grad)


USUAL = (2, 4, 9, 8), (2, 4, 11, 8), (2, 4, 11, 5)
CASES = {
    "plain": (USUAL, {}),
    "causal": (USUAL, {"is_causal": True}),
    "causal, with more queries": (((2, 11, 8), (2, 9, 8), (2, 9, 5)), {"is_causal": True}),
    "negative scale": (USUAL, {"scale": -0.7}),
    "no batch": (((9, 8), (11, 8), (11, 5)), {}),
    "five axes": (((2, 2, 3, 9, 8), (2, 1, 3, 11, 8), (3, 11, 5)), {}),
    "a bias": ((*USUAL, (2, 4, 9, 11)), {}),
    "a bias for each head": ((*USUAL, (4, 9, 11)), {}),
    "a bias for each key": ((*USUAL, (2, 1, 1, 11)), {}),
    "groups": (((2, 6, 9, 8), (2, 2, 11, 8), (2, 3, 11, 5), (9, 11)), {"enable_gqa": True}),
    "one head of keys": (((2, 4, 9, 8), (2, 1, 11, 8), (2, 1, 11, 5)), {}),
    "a shared query": (((4, 9, 8), *USUAL[1:]), {}),
    "shared weights": (((1, 9, 8), (1, 11, 8), (3, 11, 5)), {}),
    "several tiles": (((1, 2, 200, 8), (1, 2, 300, 8), (1, 2, 300, 5)), {"is_causal": True}),
}


@each_way
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("dtype", FLOATS)
def test_results_and_gradients(attend, case, dtype):
    shapes, settings = CASES[case]
    inputs = tensors(*shapes, dtype=dtype)
    actual, expected = (outcome(each, inputs, **settings) for each in (attend, unfused))
    assert actual[0].is_contiguous()
    for found, wanted in zip(actual, expected, strict=True):
        size = max(1, wanted.abs().max().item())
        assert_near(found / size, wanted.double() / size, dtype)


@each_way
@pytest.mark.parametrize("filler", [False, -math.inf, torch.finfo().min])
def test_a_row_that_is_wholly_masked(attend, filler):
    seen = randn(2, 1, 9, 11) > 0
    seen[0, :, 3] = False
    inputs = [*tensors(*USUAL), seen if filler is False else torch.where(seen, 0, filler)]
    actual = outcome(attend, inputs)
    torch.testing.assert_close(actual, outcome(unfused, inputs), check_dtype=False, rtol=1e-5, atol=1e-5)
    assert actual[0][0, :, 3].any() == (filler == torch.finfo().min)


@each_way
def test_gradients_lie_as_strided_inputs_do(attend):
    query, key, value = tensors((2, 9, 4, 8), (2, 4, 8, 11), (1, 4, 11, 10))
    inputs = query.transpose(1, 2), key.mT, value[..., ::2].expand(2, -1, -1, -1)
    actual = outcome(attend, inputs)
    assert_equal(actual, outcome(attend, [x.contiguous() for x in inputs]))
    assert [x.stride() for x in actual[1:3]] == [x.stride() for x in inputs[:2]]
    assert "aten::bmm" not in operators_run(outcome, attend, inputs)


@each_way
def test_only_the_inputs_the_result_and_a_number_a_row_are_saved(attend):
    query, key, value = tensors(*[(2, 3, 64, 8)] * 3)
    assert (
        saved_bytes(partial(attend, key=key, value=value, dropout_p=P), query)
        == 4 * query.nbytes + 384 * 4 + 8
    )


@pytest.mark.slow
def test_a_length_of_16384_trains_in_under_a_gibibyte():
    run_script("""
import torch, blockops.torch
blockops.torch.enable()
inputs = [torch.randn(1, 4, 16384, 64, requires_grad=True) for _ in range(3)]
torch.nn.functional.scaled_dot_product_attention(*inputs, dropout_p=0.1, is_causal=True).sum().backward()
assert all(x.grad.isfinite().all() and x.grad.any() for x in inputs)
peak = next(line for line in open('/proc/self/status') if line.startswith('VmHWM'))
assert int(peak.split()[1]) < 2**20, peak
""")


@each_way
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast(attend, dtype):
    inputs = tensors(*USUAL, (9, 11))
    with torch.autocast("cpu", dtype):
        actual = seeded(attend, *inputs, P)
        assert attend(*[x.double() for x in inputs], P).dtype == torch.float64
    assert_equal(actual, seeded(attend, *[x.to(dtype) for x in inputs], P))


@pytest.mark.filterwarnings("ignore")
@each_way
@pytest.mark.parametrize("case", ["causal", "groups", "a bias for each key"])
def test_derivatives_of_every_kind(attend, case, capfd):
    shapes, settings = CASES[case]
    inputs = tensors(*shapes, dtype=torch.float64)
    function = partial(seeded, attend, dropout_p=P, **settings)
    assert torch.autograd.gradcheck(
        function, inputs, fast_mode=True, check_batched_grad=True, check_forward_ad=True
    )
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True, check_fwd_over_rev=True)
    assert capfd.readouterr() == ("", "")


@each_way
def test_the_result_may_be_overwritten(attend):
    def doubled(*arguments, **keywords):
        return attend(*arguments, **keywords).mul_(2)

    inputs = tensors(*USUAL)
    assert_equal(outcome(doubled, inputs), tuple(2 * x for x in outcome(attend, inputs)))


@each_way
def test_a_gradient_that_keeps_its_graph_is_the_same(attend):
    (x,) = tensors(USUAL[0])
    out = attend(x, x, x, dropout_p=P).sin().sum()
    torch.testing.assert_close(*(torch.autograd.grad(out, x, None, True, keeps) for keeps in (True, False)))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("attend", [stock, ours])
def test_batched_and_dual_gradients(attend):
    (x,), grads = tensors((2, 5, 4)), randn(3, 2, 5, 4)

    def gradient(grad):
        return torch.autograd.grad(out, x, grad, retain_graph=True)[0]

    with bt.enable():
        out = attend(x, x, x, dropout_p=P)
        torch.testing.assert_close(
            torch.vmap(gradient)(grads), torch.stack([gradient(grad) for grad in grads])
        )
        with forward_ad.dual_level():
            tangent = forward_ad.unpack_dual(gradient(forward_ad.make_dual(grads[0], grads[1]))).tangent
    torch.testing.assert_close(tangent, gradient(grads[1]))


@pytest.mark.parametrize("attend", [stock, ours])
def test_vmap_follows_its_randomness(attend):
    x = randn(1, 9, 4).expand(2, -1, -1)
    with bt.enable():
        # PyTorch's own refuses to give unbatched inputs different masks.
        for function in (lambda a: attend(a, a, a, dropout_p=P), lambda _: ours(*[x[0]] * 3, dropout_p=P)):
            assert torch.equal(*torch.vmap(function, randomness="same")(x))
            assert not torch.equal(*torch.vmap(function, randomness="different")(x))
            with pytest.raises(RuntimeError, match="randomness"):
                torch.vmap(function)(x)


@each_way
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_result_does_not_depend_on_autograd(attend, mode):
    expected = seeded(attend, *tensors(*USUAL), dropout_p=P)
    with mode():
        assert_equal(seeded(attend, *[x.detach().clone() for x in tensors(*USUAL)], dropout_p=P), expected)


def test_seeds_and_sample_ids():
    query, key = tensors(*USUAL[:2])
    identity, seed, before = torch.eye(11), bo.Key(2**64 - 1, 2, 3), torch.get_rng_state()
    whole = ours(query, key, identity, dropout_p=P, seed=seed)
    assert ((whole != 0).numpy() == bo.dropout_mask(whole.shape, P, seed=seed)).all()
    assert_equal(ours(query[1:], key[1:], identity, dropout_p=P, seed=seed, sample_ids=[1]), whole[1:])
    transformed = torch.func.vjp(lambda x: ours(x, key, identity, dropout_p=P, seed=seed), query)[0]
    torch.testing.assert_close(transformed, whole)
    torch.testing.assert_close(ours(query, key, identity), stock(query, key, identity))
    with pytest.raises(ValueError, match="one id for each"):
        ours(query, key, identity, dropout_p=P, sample_ids=[1])
    with pytest.raises(TypeError, match="dense CPU tensor"):
        ours(*[query.to("meta")] * 3, dropout_p=P, seed=1)
    with pytest.raises(TypeError, match="CausalBias"):
        ours(query, key, identity, causal_upper_left(9, 11), P, seed=1)
    with pytest.raises(TypeError, match="seed"):
        ours(query, key, identity, dropout_p=P, seed=0.5)
    assert_equal(torch.get_rng_state(), before)


@each_way
def test_everything_dropped_and_nothing_to_drop(attend):
    assert not any(x.any() for x in outcome(attend, tensors(*USUAL), dropout_p=1.0))
    for shapes in [((0, 9, 8), (0, 11, 8), (0, 11, 5)), ((9, 8), (0, 8), (0, 5)), ((0, 8), (3, 8), (3, 5))]:
        assert_equal(outcome(attend, tensors(*shapes)), outcome(stock, tensors(*shapes)))


@each_way
@pytest.mark.parametrize(
    "change",
    [
        {"dropout_p": 1.5},
        {"key": randn(2, 4, 11, 7)},
        {"key": randn(2, 2, 11, 8)},
        {"key": randn(2, 3, 11, 8), "enable_gqa": True},
        {"key": randn(11, 8), "enable_gqa": True},
        {"key": randn(2, 4, 11, 8).double()},
        {"value": randn(2, 4, 10, 5)},
        {"query": randn(8)},
        {"attn_mask": randn(9, 10)},
        {"attn_mask": randn(3, 2, 4, 9, 11)},
        {"attn_mask": randn(9, 11).double()},
        {"attn_mask": randn(9, 11), "is_causal": True},
    ],
)
def test_pytorchs_errors_remain(attend, change, capfd):
    call = dict(zip(("query", "key", "value"), tensors(*USUAL), strict=True)) | {"dropout_p": P} | change
    with pytest.raises((RuntimeError, IndexError)) as expected:
        stock(**call)
    with pytest.raises(expected.type) as actual:
        attend(**call)
    assert str(actual.value) == str(expected.value)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("shapes", [[(2, 4, 9, 8)] * 3, USUAL])
def test_a_short_call_without_dropout_stays_pytorchs(shapes):
    inputs = tensors(*shapes)
    assert_equal(outcome(WAYS["enabled"], inputs, dropout_p=0), outcome(stock, inputs, dropout_p=0))


@each_way
@pytest.mark.parametrize("case", ["plain", "no batch", "groups"])
@pytest.mark.parametrize("frozen", [(), (0, 1), (2,)])
def test_flops_are_counted_as_pytorch_counts_them(attend, case, frozen):
    shapes, settings = CASES[case]
    inputs = [x.requires_grad_(i not in frozen) for i, x in enumerate(tensors(*shapes))]
    counts = []
    for each in (attend, stock):
        with FlopCounterMode(display=False) as counter:
            outcome(each, inputs, **settings)
        counts.append(counter.get_total_flops())
    assert counts[0] == counts[1] > 0


@pytest.mark.parametrize("context", [contextlib.nullcontext, torch.inference_mode])
def test_multi_head_attention_gains_with_no_edit(context):
    layer, x = seeded(nn.MultiheadAttention, 16, 2, P), randn(7, 3, 16)

    def step():
        with context():
            out, _ = seeded(layer, x, x, x, randn(3, 7) > 1, need_weights=False)
        return out, out.requires_grad and torch.autograd.grad(out.sin().sum(), layer.in_proj_weight)

    with bt.enable(attention=False):
        expected = step()
    with bt.enable():
        torch.testing.assert_close(step(), expected)
        assert "aten::_safe_softmax" not in operators_run(step)


@each_way
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_offsets_cost_a_16_bit_gradient_no_accuracy(attend, dtype):
    offsets = enumerate([0, 10, 3])
    inputs = [(randn(1, 1, 128, 64, seed=seed) + x).to(dtype).requires_grad_() for seed, x in offsets]
    actual, expected = (outcome(each, inputs, dropout_p=0.1)[1].double() for each in (attend, unfused))
    assert (actual - expected).norm() < 0.005 * expected.norm()


@each_way
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_inputs_and_the_result_may_be_changed_afterwards(attend, dtype):
    leaves = tensors(*USUAL, dtype=dtype)
    with torch.inference_mode():
        mask = randn(9, 11, dtype=dtype).expand(2, 4, 9, 11)
    expected = outcome(attend, [*leaves, mask.clone()])[1:]
    inputs = [x.clone() for x in leaves]
    out = seeded(attend, *inputs, mask, P)
    loss = (out * randn(*out.shape, dtype=dtype, seed=9)).sum()
    for x in (*inputs, out.detach().resize_(10_000)):
        x.detach().zero_()
    with torch.inference_mode():
        mask[0, 0].zero_()
    assert_equal(torch.autograd.grad(loss, leaves), expected)


def test_our_functions_may_stand_in_pytorchs_place(monkeypatch):
    """Each of these calls is one that we leave to PyTorch."""

    class Tagged(torch.Tensor):
        pass

    x = randn(2, 4, 9, 8)
    calls = {
        "scaled_dot_product_attention": (x.as_subclass(Tagged), x, x),
        "dropout": (x, 0.5, False),
        "avg_pool2d": (x.long(), 2),
    }
    for name, arguments in calls.items():
        expected = getattr(nn.functional, name)(*arguments)
        monkeypatch.setattr(nn.functional, name, getattr(bt.functional, name))
        assert_equal(getattr(nn.functional, name)(*arguments), expected)


def test_scratch_is_a_few_times_the_input():
    inputs = tensors(*[(1, 1, 4, 100_000)] * 3)
    bo._kernels.take_trace()
    outcome(ours, inputs)
    assert 0 < bo._kernels.take_trace()["temporary_bytes"] <= 6 * sum(x.nbytes for x in inputs)


def test_calls_keep_no_tensor_alive():
    inputs = tensors(*USUAL, (9, 11))
    for attend in WAYS.values():
        assert [x._use_count() for x in outcome(attend, inputs)] == [1] * 5
    assert [x._use_count() for x in inputs] == [1] * 4


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_operator_passes_opcheck(dtype):
    query, key, value, bias = tensors((2, 9, 4, 8), USUAL[1], (2, 11, 5, 4), (11,), dtype=dtype)
    call = (
        query.transpose(1, 2),
        key,
        value.movedim(-1, 1),
        bias,
        torch.tensor(5),
        torch.tensor([4, 1]),
        P,
        [],
        False,
        None,
    )
    torch.library.opcheck(torch.ops.blockops.attention.default, call)
    out, log_sums = torch.ops.blockops.attention(*call)
    arguments = [
        x.detach() if isinstance(x, torch.Tensor) else x for x in (out, out, log_sums, 0b1101, *call)
    ]
    torch.library.opcheck(torch.ops.blockops.attention_backward.default, arguments)
