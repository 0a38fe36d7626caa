"""Pooling gives the reference's results, natively and in plain JAX."""

from functools import partial

import numpy as np
import pytest
from jax_support import LOWERINGS, bj, jax, run, with_gradient
from support import BFLOAT16, FLOATS, assert_close, assert_same, sample

import blockops as bo
from blockops import reference

each_lowering = pytest.mark.parametrize("lowering", LOWERINGS)
WINDOWS = [
    ((2, 9, 8, 19), {"kernel_size": 3, "stride": 2, "padding": "same", "channels_last": True}),
    ((2, 3, 12), {"kernel_size": 3, "stride": 2, "padding": [(2, 1)], "dilation": 2, "ceil_mode": True}),
    ((1, 2, 4, 5, 6), {"kernel_size": (2, 3, 2), "stride": (1, 2, 3), "padding": (1, 0, 1)}),
    ((2, 7), {"kernel_size": 3, "ceil_mode": True, "axes": (0, 1)}),
]
each_window = pytest.mark.parametrize(("shape", "window"), WINDOWS, ids=["2-D", "dilated", "3-D", "overhang"])


def check_extremum(lowering, name, x, oracle=reference, **options):
    y, argmax = getattr(oracle, name)(x, return_argmax=True, **options)
    grad, function = sample(y.shape, x.dtype, 1), partial(getattr(bj, name), **options)

    def calls(x, grad):
        with_argmax, winners = function(x, return_argmax=True)
        return function(x), with_argmax, winners.flat_indices(), with_gradient(function)(x, grad)[1]

    alone, with_argmax, indices, dx = run(lowering, calls, x, grad)
    assert_same((alone, with_argmax), (y, y))
    assert indices.tolist() == argmax.flat_indices().tolist()
    assert_close(dx, oracle.max_pool_backward(grad, argmax))


@each_lowering
@each_window
def test_extrema_with_ties_and_nans(lowering, shape, window):
    check_extremum(lowering, "max_pool", sample(shape, awkward=True), **window)


@each_lowering
@pytest.mark.parametrize("name", ["max_pool", "min_pool"])
def test_extrema_that_skip_nan(lowering, name):
    x = sample((2, 9, 8, 3), awkward=True)
    x[sample(x.shape, seed=5) > -0.5] = np.nan
    check_extremum(lowering, name, x, skip_nan=True, **WINDOWS[0][1])


@each_lowering
def test_adaptive_global_and_temporal_maxima(lowering):
    x = sample((2, 2, 17, 23), awkward=True)
    check_extremum(lowering, "adaptive_max_pool", x, output_size=(5, 30))
    check_extremum(lowering, "global_max_pool", x)
    check_extremum(lowering, "temporal_max_pool", x[0], kernel_size=20, relax=True)


def check_mean(lowering, name, x, **options):
    y = getattr(reference, name)(x, **options)
    grad = sample(y.shape, x.dtype, 1)
    result, dx = run(lowering, with_gradient(partial(getattr(bj, name), **options)), x, grad)
    assert_close(result, y)
    assert_close(dx, getattr(reference, f"{name}_backward")(grad, x.shape, **options))


@each_lowering
@each_window
def test_means(lowering, shape, window):
    check_mean(lowering, "avg_pool", sample(shape), **window, count_include_pad="ceil_mode" in window)


@each_lowering
def test_other_means(lowering):
    x = sample((2, 2, 17, 23))
    check_mean(lowering, "avg_pool", x, kernel_size=2, divisor_override=0.3)
    check_mean(lowering, "adaptive_avg_pool", x, output_size=(5, None))
    check_mean(lowering, "global_avg_pool", x, channels_last=True)


@each_lowering
def test_means_that_skip_nan_or_change_the_dtype(lowering):
    gaps, pixels, halves = sample((1, 2, 40)), sample((1, 2, 40), np.uint8), sample((1, 2, 40), np.float16)
    gaps[gaps > -0.3] = np.nan

    def calls(module):
        pool = partial(module.avg_pool, kernel_size=3, padding=1)
        return [pool(gaps, skip_nan=True), pool(pixels, dtype="float32"), pool(halves, dtype="float32")]

    jax.tree.map(assert_close, run(lowering, lambda: calls(bj)), calls(reference))
    grad = sample((1, 2, 20))
    _, dx = run(lowering, with_gradient(lambda x: bj.avg_pool(x, 2, dtype="float32")), halves, grad)
    assert_close(dx, reference.avg_pool_backward(grad, halves.shape, 2).astype(np.float16))


@each_lowering
@pytest.mark.parametrize("dtype", [*FLOATS[:2], BFLOAT16], ids=str)
def test_a_mean_of_finite_values_is_finite(lowering, dtype):
    big, x = jax.numpy.finfo(dtype).max, np.ones((5, 7, 1), dtype)
    x[0], x[1], x[2, :3], x[2, 3:], x[3, 5] = big, -big, big, 0, np.inf

    def calls(x):
        windows = [bj.global_avg_pool(x, axes=1, skip_nan=skips)[:, 0] for skips in (False, True)]
        return *windows, bj.sequence_pool(x, lengths=[7] * 5)

    with jax.enable_x64(dtype == np.float64):
        for means in run(lowering, calls, x):
            assert_close(means[:, 0], np.array([big, -big, float(big) / 7 * 3, np.inf, 1], dtype))


def check_norm(lowering, x, p, **window):
    y = reference.lp_pool(x, p, **window)
    grad = sample(y.shape, x.dtype, 1)
    result, dx = run(lowering, with_gradient(partial(bj.lp_pool, p=p, **window)), x, grad)
    assert_close(result, y)
    assert_close(dx, reference.lp_pool_backward(grad, x, p, **window))


@each_lowering
@each_window
@pytest.mark.parametrize("p", [0.7, 2])
def test_norms_with_zeros(lowering, shape, window, p):
    check_norm(lowering, sample(shape) * (sample(shape, seed=2) > 0), p, **window)


@each_lowering
@pytest.mark.parametrize("p", [1, 2, 30])
def test_norms_neither_overflow_nor_vanish(lowering, p):
    x = np.float32([[[2e38, -1e38, 3e-30, 4e-30, 1e30, -1e-30, 0, 0]]])
    check_norm(lowering, x, p, kernel_size=2)
    odd = np.float32([[[np.inf, -np.inf, 1, np.inf, np.nan, np.inf, 3e-30, 0]]])
    assert_same(
        run(lowering, lambda x: bj.lp_pool(x, p, 2), odd), np.float32([[[np.inf, np.inf, np.nan, 3e-30]]])
    )


@each_lowering
def test_higher_derivatives_of_a_norm(lowering):
    def ours(x):
        return bj.lp_pool(x, 3, 2, axes=(0, 1))

    def by_hand(x):
        return (abs(x.reshape(2, 2, 2, 2)) ** 3).sum((1, 3)) ** (1 / 3)

    def derivatives(function, x):
        def loss(x):
            return (function(x) ** 2).sum()

        orders = (jax.jacfwd, jax.jacrev), (jax.jacrev, jax.jacrev), (jax.jacrev, jax.jacfwd)
        return [outer(inner(loss))(x) for outer, inner in orders]

    x = sample((4, 4))
    x[0, 1] = x[0, 0]
    for found, expected in zip(
        run(lowering, partial(derivatives, ours), x), derivatives(by_hand, x), strict=True
    ):
        assert_close(found, np.asarray(expected), 10)


@pytest.mark.parametrize(
    ("lowering", "dtype"), [*(("native", dtype) for dtype in FLOATS[1:]), ("plain", BFLOAT16)], ids=str
)
def test_the_other_float_types(lowering, dtype):
    with jax.enable_x64(dtype == np.float64):
        check_extremum(lowering, "min_pool", sample((2, 3, 30), dtype, awkward=True), kernel_size=3, stride=1)
        check_mean(lowering, "avg_pool", sample((2, 3, 30), dtype), kernel_size=3, stride=1)
        check_mean(lowering, "sequence_pool", sample((2, 3, 30), dtype), lengths=[3, 2])


@each_lowering
def test_extrema_of_integers_and_of_an_empty_batch(lowering):
    arrays = [sample((2, 3, 9), dtype) for dtype in ("i1", "u4", "?")] + [np.ones((0, 2, 4), np.float32)]

    def calls(module):
        pooled = [module.min_pool(x, 2, padding=1) for x in arrays]
        return pooled + [module.sequence_pool(x, "max", lengths=[2, 0][: len(x)]) for x in arrays]

    jax.tree.map(assert_same, run(lowering, lambda: calls(bj)), calls(reference))


@each_lowering
@pytest.mark.parametrize("is_traced", [True, False])
def test_true_may_be_stored_as_any_byte(lowering, is_traced):
    stored = np.random.default_rng(0).choice(np.uint8([0, 0, 1, 2, 128, 255]), (4, 7, 19))
    x, grad = sample(stored.shape), sample((4, 19))

    def calls(module, bools, mask):
        windows, sequences = (
            partial(module.max_pool, bools, 3),
            partial(module.sequence_pool, bools, mask=mask),
        )
        (y, argmax), (least, argmin) = windows(return_argmax=True), sequences("min", return_argmax=True)
        exact = y, least, windows(), module.min_pool(bools, 2), sequences("max")
        means = module.avg_pool(bools, 2, dtype="float32"), module.sequence_pool(x, mask=mask)
        if module is bj:
            dx = with_gradient(partial(bj.sequence_pool, mask=mask))(x, grad)[1]
        else:
            dx = module.sequence_pool_backward(grad, x.shape, mask=mask)
        return exact, (argmax.flat_indices(), argmin.flat_indices()), (*means, dx)

    odd = stored.view(bool), stored[..., 0].copy().view(bool)
    found = run(lowering, partial(calls, bj), *odd) if is_traced else run(lowering, lambda: calls(bj, *odd))
    expected = calls(reference, stored != 0, stored[..., 0] != 0)
    assert [y.tobytes() for y in found[0]] == [y.tobytes() for y in expected[0]]
    assert [y.tolist() for y in found[1]] == [y.tolist() for y in expected[1]]
    jax.tree.map(assert_close, found[2], expected[2])


def test_an_argmax_is_a_compact_pytree():
    x = sample((3, 2, 4, 8, 8))
    _, argmax = jax.jit(jax.vmap(lambda x: bj.max_pool(x, 2, return_argmax=True)))(x)
    _, expected = bo.max_pool(x, 2, axes=(3, 4), return_argmax=True)
    assert (argmax.shape, argmax.input_shape, argmax.nbytes) == (expected.shape, x.shape, expected.nbytes)
    assert argmax.flat_indices().tolist() == expected.flat_indices().tolist()


STEPS = {
    "lengths": ((4, 7, 19), np.int32([7, 0, 2, 5])),
    "mask": ((4, 7, 19), np.float32([[0, 1, 1, 0, 0, 1, 0], [0] * 7, [1] * 7, [0] * 6 + [1]])),
    # The argmax has two bytes, though no sequence needs them.
    "offsets": ((300, 19), np.int32([0, 0, 120, 121, 121, 300])),
}


@each_lowering
@pytest.mark.parametrize("form", STEPS)
def test_sequences_with_traced_steps(lowering, form):
    shape, steps = STEPS[form]
    x, awkward, where = sample(shape), sample(shape, awkward=True), {form: steps}
    grad = sample((len(steps) - (form == "offsets"), 19), seed=1)
    x[reference.sequence_pool_backward(grad, shape, "sum", **where) == 0] = np.nan

    def calls(x, awkward, steps):
        pool = partial(bj.sequence_pool, **{form: steps})
        inputs = {"mean": x, "sum": x, "max": awkward, "min": awkward}
        results = {name: with_gradient(pool)(values, grad, name) for name, values in inputs.items()}
        return results, pool(awkward, "min", return_argmax=True)[1].flat_indices()

    results, indices = run(lowering, calls, x, awkward, steps)
    for name in ("mean", "sum"):
        assert_close(results[name][0], reference.sequence_pool(x, name, **where))
        assert_close(results[name][1], reference.sequence_pool_backward(grad, shape, name, **where))
    for name in ("max", "min"):
        y, argmax = reference.sequence_pool(awkward, name, return_argmax=True, **where)
        assert_same(results[name], (y, reference.max_pool_backward(grad, argmax)))
    assert indices.tolist() == argmax.flat_indices().tolist()


@pytest.mark.parametrize("form", STEPS)
def test_sequences_with_known_steps_have_numpys_bits(form):
    shape, steps = STEPS[form]
    x, where = sample(shape), {form: steps.tolist()}
    assert_same(np.asarray(bj.sequence_pool(x, **where)), bo.sequence_pool(x, **where))


def test_large_arrays_on_the_thread_pool_have_numpys_bits():
    """XLA's threads would flush the subnormal samples to zero."""
    x = sample((8, 56, 56, 32))
    x[::2] *= 1e-40
    window = {"kernel_size": 3, "stride": 2, "padding": 1, "channels_last": True}

    def calls(module, x):
        return module.max_pool(x, **window), module.avg_pool(x, **window), module.dropout(x, seed=1)

    assert_same(run("native", partial(calls, bj), x), calls(bo, x))
