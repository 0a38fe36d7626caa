"""Attention without dropout, under enable() and the compile back end, against stock PyTorch."""

import contextlib
import itertools
import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

pytest.importorskip("torch")

import torch
from torch.autograd import forward_ad
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as attend
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts
from torch_support import FLOATS, assert_equal, assert_near, operators_run, randn, run_script, steps

import blockops.torch as bt
from blockops import _kernels
from blockops.torch import _attention, _tiled_attention

aten = torch.ops.aten
tiled = aten._scaled_dot_product_flash_attention_for_cpu.default
SWITCHES = bt.enable, bt.disable


@pytest.fixture(autouse=True)
def a_cpu_on_which_ours_is_faster(monkeypatch):
    monkeypatch.setattr(_attention, "HAS_WIDE_VECTORS", True)
    _tiled_attention.choose_dtypes(True, {})
    yield
    _tiled_attention.choose_dtypes(_tiled_attention.HAS_WIDE_VECTORS, torch.cpu.get_capabilities())


def on_blockops(function, *arguments, **keywords):
    """The result, and whether our attention kernel ran, which alone here allocates scratch."""
    _kernels.take_trace()
    return function(*arguments, **keywords), _kernels.take_trace()["temporary_bytes"] > 0


def tensors(shapes, dtype=torch.float32):
    return [randn(*shape, dtype=dtype, seed=seed).requires_grad_() for seed, shape in enumerate(shapes)]


def gradients(out, inputs, **keywords):
    grad = randn(*out.shape, dtype=torch.bfloat16, seed=9).to(out.dtype)
    return torch.autograd.grad(out, [x for x in inputs if x.requires_grad], grad, **keywords)


def outcome(function, inputs, **settings):
    out = function(*inputs, **settings)
    return out, *gradients(out, inputs)


def assert_exact_to_rounding(actual, inputs, attn_mask=None, **settings):
    """PyTorch's unfused form in float64 is the oracle."""
    if attn_mask is not None:
        settings["attn_mask"] = attn_mask.double() if attn_mask.is_floating_point() else attn_mask
    with bt.disable(), sdpa_kernel(SDPBackend.MATH):
        expected = outcome(attend, [x.detach().double().requires_grad_() for x in inputs], **settings)
    for found, wanted in zip(actual, expected, strict=True):
        size = max(1, wanted.abs().max().item())
        assert_near(found / size, wanted / size, inputs[0].dtype)


def padding(filler, dtype):
    """One row is wholly masked."""
    seen = randn(2, 1, 40, 50) > 0
    seen[0, :, 3] = False
    return seen if filler is False else torch.where(seen, 0, filler).to(dtype)


TILED = (2, 4, 40, 16), (2, 4, 50, 16), (2, 4, 50, 16)
UNFUSED = (8, 130, 8), (8, 140, 8), (8, 140, 8)
TILED_CASES = {
    "plain": (TILED, lambda dtype: {}),
    "causal": (TILED, lambda dtype: {"is_causal": True}),
    "causal, in several tiles": (
        ((1, 2, 400, 16), *[(1, 2, 270, 16)] * 2),
        lambda dtype: {"is_causal": True},
    ),
    "a scale": (((2, 3, 33, 5), *[(2, 3, 70, 5)] * 2), lambda dtype: {"scale": 0.7}),
    "groups": ((TILED[0], *[(2, 2, 50, 16)] * 2), lambda dtype: {"enable_gqa": True}),
    "bools": (TILED, lambda dtype: {"attn_mask": padding(False, dtype)}),
    "infinities": (TILED, lambda dtype: {"attn_mask": padding(-math.inf, dtype)}),
    "a bias of two axes": (TILED, lambda dtype: {"attn_mask": randn(50, 40, dtype=dtype).mT}),
    "a bias for each key": (TILED, lambda dtype: {"attn_mask": randn(2, 1, 1, 50, dtype=dtype)}),
}
UNFUSED_CASES = {
    "five axes": ([(1, 1, *shape) for shape in UNFUSED], {"is_causal": True}),
    "narrow values": (((2, 4, 130, 8), (2, 2, 140, 8), (2, 2, 140, 5)), {"enable_gqa": True}),
    "a bias that is learned": ([*((1, *shape) for shape in UNFUSED), (1, 8, 130, 140)], {}),
    "shared keys": (((2, 4, 130, 8), (1, 4, 140, 8), (1, 4, 140, 8)), {}),
}
SHAPES = {"tiled": TILED, "unfused": UNFUSED_CASES["five axes"][0]}
each_form = pytest.mark.parametrize("shapes", SHAPES.values(), ids=SHAPES)


@pytest.mark.parametrize("case", TILED_CASES)
@pytest.mark.parametrize("dtype", FLOATS)
def test_either_backward_may_follow_either_forward(case, dtype):
    shapes, make_settings = TILED_CASES[case]
    inputs, settings = tensors(shapes, dtype), make_settings(dtype)
    for first, second in [(bt.enable, bt.enable), SWITCHES, SWITCHES[::-1]]:
        out, took_forward = on_blockops(first(attend), *inputs, **settings)
        found, took_backward = on_blockops(second(gradients), out, inputs)
        assert (took_forward, took_backward) == (first is bt.enable, second is bt.enable)
        assert_exact_to_rounding((out, *found), inputs, **settings)


@pytest.mark.parametrize("case", UNFUSED_CASES)
@pytest.mark.parametrize("dtype", FLOATS)
def test_the_unfused_form_is_replaced(case, dtype):
    shapes, settings = UNFUSED_CASES[case]
    inputs = tensors(shapes, dtype)
    out, took = on_blockops(bt.enable(attend), *inputs, **settings)
    assert took and out.is_contiguous()
    assert_exact_to_rounding((out, *gradients(out, inputs)), inputs, **settings)


def test_a_row_under_a_huge_finite_mask_has_the_right_gradient():
    """PyTorch's own backward is wrong here, as the row's log-sum has lost the number of keys."""
    inputs, mask = tensors(TILED, torch.float64), padding(torch.finfo().min, torch.float64)
    assert_exact_to_rounding(bt.enable(outcome)(attend, inputs, attn_mask=mask), inputs, mask)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 1, 3), (2, 0, 1, 3), "packed", "expanded"], ids=str)
def test_strides_and_log_sums_are_pytorchs(order, dtype):
    if order == "packed":
        inputs = randn(2, 40, 3, 4, 16, dtype=dtype).requires_grad_().permute(2, 0, 3, 1, 4).unbind()
    elif order == "expanded":
        inputs = [x[:1].expand(x.shape) for x in tensors(TILED, dtype)]
    else:
        inputs = [torch.empty_permuted(x.shape, order, dtype=dtype).copy_(x) for x in tensors(TILED, dtype)]

    def results():
        mask = padding(-math.inf, torch.float32)[..., : inputs[1].shape[2]]
        out, log_sums = tiled(*inputs, attn_mask=mask)
        return out, log_sums, *torch.autograd.grad(out.sum(), inputs)

    (actual, took), expected = on_blockops(bt.enable(results)), results()
    assert took and list(map(steps, actual)) == list(map(steps, expected))
    torch.testing.assert_close(
        actual, expected, **dict.fromkeys(("rtol", "atol"), 1e-5 + 8 * torch.finfo(dtype).eps)
    )


@pytest.mark.parametrize(
    ("query", "keys", "is_taken"),
    [
        ((1, 6, 32), 32, True),
        ((1, 12, 31), 99, False),
        ((1, 12, 99), 31, False),
        ((1, 1, 191), 99, False),
        ((64, 12, 1), 99, False),
        ((1, 1, 2, 256), 256, True),
        ((1, 1, 2, 256), 255, False),
        ((1, 1, 99, 31), 99, False),
    ],
)
def test_the_rule_for_shapes(query, keys, is_taken):
    inputs = tensors([(*query, 4), *[(*query[:-1], keys, 4)] * 2])
    actual, took = on_blockops(bt.enable(outcome), attend, inputs)
    assert took == is_taken
    if not is_taken:
        assert_equal(actual, outcome(attend, inputs))


@pytest.mark.parametrize(("heads", "width", "is_taken"), [(1, 64, True), (1, 65, False), (2, 65, True)])
def test_a_lone_wide_head_stays_pytorchs(heads, width, is_taken):
    assert on_blockops(bt.enable(attend), *tensors([(1, heads, 192, width)] * 3))[1] == is_taken


@pytest.mark.parametrize(
    ("has_wide_vectors", "capabilities", "left"),
    [
        (False, "", FLOATS),
        (True, "avx512_bf16 sse4a", []),
        (True, "avx512_bf16", [torch.bfloat16]),
        (True, "amx_bf16", [torch.bfloat16]),
        (True, "amx_bf16 amx_fp16", [torch.float16, torch.bfloat16]),
    ],
)
def test_the_rule_for_cpus(has_wide_vectors, capabilities, left):
    _tiled_attention.choose_dtypes(has_wide_vectors, dict.fromkeys(capabilities.split(), True))
    assert [
        dtype for dtype in FLOATS if not on_blockops(bt.enable(attend), *tensors(TILED, dtype))[1]
    ] == left


@each_form
def test_what_leaves_it_to_pytorch(shapes):
    bt.enable()
    for context in (bt.disable, partial(bt.enable, attention=False), partial(sdpa_kernel, SDPBackend.MATH)):
        with context():
            assert not on_blockops(outcome, attend, tensors(shapes))[1]


def test_switched_off_it_gives_the_bits_of_untouched_pytorch():
    run_script("""
import torch, blockops.torch as bt
x, mask = torch.randn(2, 4, 40, 16, requires_grad=True), torch.randn(40, 40)
def run():
    outs = [torch.nn.functional.scaled_dot_product_attention(x, x, x, *rest, scale=0.3)
            for rest in ([], [mask], [None, 0.0, True])]
    return torch.stack([*outs, *(torch.autograd.grad(out.sin().sum(), x)[0] for out in outs)])
expected = run()
bt.enable(), bt.disable()
assert torch.equal(run(), expected)
""")


@each_form
def test_modes_autocast_and_threads_change_no_bit(shapes):
    inputs, state = tensors(shapes), torch.get_rng_state()
    bt.enable()
    expected = outcome(attend, inputs)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert_equal(attend(*[x.clone() for x in inputs]), expected[0])
    with torch.autocast("cpu"):
        actual, took = on_blockops(attend, *inputs)
    assert took
    assert_equal(actual, attend(*[x.bfloat16() for x in inputs]))
    with ThreadPoolExecutor(3) as pool:
        for actual in pool.map(lambda _: outcome(attend, inputs), range(6)):
            assert_equal(actual, expected)
    assert_equal(torch.get_rng_state(), state)


@each_form
@pytest.mark.parametrize("switch", SWITCHES)
def test_calls_keep_no_tensor_alive(shapes, switch):
    inputs = [*tensors(shapes, torch.bfloat16), randn(shapes[0][-2], shapes[1][-2])]
    assert [x._use_count() for x in switch(outcome)(attend, inputs)] == [1] * 4
    assert [x._use_count() for x in inputs] == [1] * 4


CHECKPOINTS = {
    "reentrant": {"use_reentrant": True},
    "not reentrant": {"use_reentrant": False},
    "unchecked": {"use_reentrant": False, "preserve_rng_state": False, "determinism_check": "none"},
    "selective": {
        "use_reentrant": False,
        "context_fn": partial(create_selective_checkpoint_contexts, [aten.bmm.default, tiled]),
    },
}


@each_form
@pytest.mark.parametrize("kind", CHECKPOINTS)
def test_the_switch_may_flip_inside_a_checkpoint(shapes, kind):
    def block(query, key, value):
        frozen = attend(query.detach(), key.detach(), value.detach())
        return (attend(query.sin(), key, value) * frozen).cos() @ key.mT

    def run(forward, backward):
        inputs = tensors(shapes, torch.float64)
        backward(forward(*inputs).square().sum().backward)()
        return [x.grad for x in inputs]

    expected = run(block, bt.disable)
    for first, second in itertools.product(SWITCHES, repeat=2):
        torch.testing.assert_close(
            run(first(partial(checkpoint, block, **CHECKPOINTS[kind])), second), expected
        )


@pytest.mark.filterwarnings("ignore")
def test_other_derivatives_are_as_in_stock():
    def derivatives():
        inputs = tensors(SHAPES["unfused"], torch.float64)
        first = gradients(attend(*inputs), inputs, create_graph=True)
        second = torch.autograd.grad(sum(x.square().sum() for x in first), inputs)
        with forward_ad.dual_level():
            tangent = forward_ad.unpack_dual(
                attend(forward_ad.make_dual(*[inputs[0]] * 2), *inputs[1:])
            ).tangent
        per_sample = torch.vmap(torch.func.grad(lambda x: attend(x, x, x).sin().sum()))
        return second, tangent, per_sample(randn(2, *TILED[0]).double()), per_sample(inputs[0])

    torch.testing.assert_close(bt.enable(derivatives)(), derivatives())
    inputs = tensors(TILED)
    with bt.enable(), pytest.raises(RuntimeError, match=r"derivative for .* is not implemented"):
        gradients(attend(*inputs), inputs, create_graph=True)[0].sum().backward()


@pytest.mark.parametrize(
    "change",
    [
        {"dropout_p": 0.5},
        {"value": randn(2, 4, 50, 5)},
        {"value": randn(4, 50, 16)},
        {"attn_mask": randn(40, 50) > 0},
        {"attn_mask": randn(4, 40, 50)},
        {"attn_mask": randn(40, 49)},
        {"attn_mask": randn(40, 50).double()},
    ],
)
def test_the_errors_of_the_tiled_operator_remain(change):
    call = dict(zip(("query", "key", "value"), tensors(TILED), strict=True)) | change
    with pytest.raises(RuntimeError) as expected:
        tiled(**call)
    with bt.enable(), pytest.raises(RuntimeError) as actual:
        tiled(**call)
    assert str(actual.value) == str(expected.value)


def test_a_mask_beside_a_causal_one_stays_pytorchs():
    call = partial(tiled, *tensors(TILED), is_causal=True, attn_mask=randn(40, 50))
    assert_equal(bt.enable(call)(), call())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_the_compile_back_end_needs_no_switch():
    def both_forms(query, key, value, other_key, narrow_value, mask):
        out = attend(query, key, value, mask, scale=0.3, enable_gqa=True)
        return attend(out, other_key, narrow_value, is_causal=True, enable_gqa=True)

    torch.compiler.reset()
    compiled = torch.compile(both_forms, backend="blockops", fullgraph=True, dynamic=True)
    # The first sizes are too short for our tiled kernel, and the others are not.
    for index, (queries, keys) in enumerate([(9, 11), (40, 50)]):
        inputs = [
            *tensors([(3, 4, queries, 16), *[(3, 2, keys, 16)] * 3, (3, 2, keys, 5)]),
            randn(queries, keys),
        ]
        with torch.compiler.set_stance("fail_on_recompile") if index else contextlib.nullcontext():
            torch.testing.assert_close(outcome(compiled, inputs), outcome(both_forms, inputs))
            ran = operators_run(outcome, compiled, inputs)
        assert ("blockops: taken" in ran) == bool(index)
        assert {"blockops::tiled_attention_backward", "blockops::attention_backward"} <= ran
