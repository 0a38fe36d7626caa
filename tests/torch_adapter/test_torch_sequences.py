import numpy as np
import pytest

import blockops as bo
from blockops import reference

torch = pytest.importorskip("torch")

from torch_support import FLOATS, assert_equal, assert_near, operators_run, randn, with_gaps  # noqa: E402

from blockops.torch.functional import sequence_pool  # noqa: E402

REDUCTIONS = "mean", "sum", "max", "min"
MASK = torch.tensor([[0, 1, 1, 0, 1], [0, 0, 0, 0, 0], [1, 1, 1, 1, 1]])
FORMS = {
    "lengths": ((3, 5, 4), torch.tensor([2, 0, 5], dtype=torch.int32)),
    "mask": ((3, 5, 4), MASK),
    "offsets": ((7, 4), [0, 0, 3, 3, 7]),
}
each_form = pytest.mark.parametrize("form", FORMS)
each_reduction = pytest.mark.parametrize("reduction", REDUCTIONS)


def expected_pair(x, grad, reduction, given):
    x, grad = x.detach().double().numpy(), grad.double().numpy()
    given = {form: np.asarray(steps) for form, steps in given.items()}
    if reduction in ("mean", "sum"):
        y = reference.sequence_pool(x, reduction, **given)
        dx = reference.sequence_pool_backward(grad, x.shape, reduction, **given)
    else:
        y, argmax = reference.sequence_pool(x, reduction, return_argmax=True, **given)
        dx = reference.max_pool_backward(grad, argmax)
    return torch.from_numpy(y), torch.from_numpy(dx)


@each_form
@each_reduction
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_values_and_gradients_eagerly_and_under_torch_func(form, reduction, dtype):
    shape, steps = FORMS[form]
    x = with_gaps(randn(*shape, dtype=dtype).round())
    if form != "offsets":
        x[1] = torch.nan
    if form == "mask" and reduction == "max":
        x[0, :, 0] = -torch.inf
    x.requires_grad_()

    def pool(x):
        return sequence_pool(x, reduction, **{form: steps})

    y, pull_back = torch.func.vjp(pool, x)
    grad = randn(*y.shape, dtype=dtype, seed=1)
    expected = expected_pair(x, grad, reduction, {form: steps})
    for results in [(y, *pull_back(grad)), (own := pool(x), *torch.autograd.grad(own, x, grad))]:
        for result, wanted in zip(results, expected, strict=True):
            assert_near(result, wanted, dtype)
    assert any(name.startswith("blockops_native::sequence") for name in operators_run(pool, x))


@each_form
@each_reduction
def test_forward_mode_and_second_derivatives(form, reduction):
    shape, steps = FORMS[form]
    x = randn(*shape, dtype=torch.float64).requires_grad_()

    def pool(x):
        return sequence_pool(x, reduction, **{form: steps}) ** 2

    assert torch.autograd.gradcheck(pool, x, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(pool, x, fast_mode=True)


@pytest.mark.parametrize("reduction", ["mean", "max"])
def test_it_compiles_whole_with_dynamic_shapes(reduction):
    def pool(x, mask):
        return sequence_pool(x, reduction, mask=mask)

    compiled = torch.compile(pool, backend="aot_eager", fullgraph=True, dynamic=True)
    for time in (5, 3):
        x, mask = randn(3, time, 6).requires_grad_(), MASK[:, :time]
        ours, eager = compiled(x, mask), pool(x, mask)
        assert_equal(ours, eager)
        assert_equal(*(torch.autograd.grad(y.sum(), x) for y in (ours, eager)))


def test_it_has_the_bits_of_the_numpy_function():
    x = randn(3, 900, 20)
    expected = bo.sequence_pool(x.numpy(), lengths=[900, 70, 1])
    assert_equal(sequence_pool(x, lengths=[900, 70, 1]), torch.from_numpy(expected))


@each_reduction
@pytest.mark.parametrize("shape", [(0, 3, 2), (2, 0, 2), (2, 3, 0)])
def test_empty_tensors(reduction, shape):
    x = torch.ones(shape, requires_grad=True)
    y = sequence_pool(x, reduction, mask=torch.ones(shape[:2]))
    assert_equal(y, torch.zeros(shape[0], shape[2]))
    assert torch.autograd.grad(y.sum(), x)[0].shape == shape


def test_refusals():
    x = randn(3, 5, 4)
    with pytest.raises(ValueError, match=r"lengths\[1\] is 6"):
        sequence_pool(x, lengths=torch.tensor([1, 6, 1]))
    with pytest.raises(ValueError, match=r"mask\[0, 1\] is 2"):
        sequence_pool(x, mask=2 * MASK)
    with pytest.raises(ValueError, match="reduction"):
        sequence_pool(x, "avg", mask=MASK)
    with pytest.raises(TypeError, match="got none"):
        sequence_pool(x)
    with pytest.raises(TypeError, match="floats"):
        sequence_pool(x.long(), mask=MASK)
    with pytest.raises(ValueError, match=r"lengths\[0\] is 9"):
        torch.ops.blockops.sequence_sum(x, torch.tensor([9, 1, 1]), x.shape, True)
