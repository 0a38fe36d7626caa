"""Arrays and arguments as users bring them give the clean result, or an error that names the cause."""

import numpy as np
import pytest
from support import assert_close, assert_same, sample

import blockops as bo

SHAPE = 2, 3, 6, 8
ARGMAX = bo.max_pool(sample(SHAPE), 3, 1, 1, return_argmax=True)[1]
# Each keeps the shape, so that one list serves for `out` too.
OPERATIONS = {
    "dropout": lambda x, **out: bo.dropout(x, seed=1, **out),
    "dropout_backward": lambda x, **out: bo.dropout_backward(x, seed=1, noise_shape=(6, 1), **out),
    "alpha_dropout": lambda x, **out: bo.alpha_dropout(x, seed=1, **out),
    "dropout_add": lambda x, **out: bo.dropout_add(x, x, seed=1, bias=x, **out),
    "apply_mask": lambda x, **out: bo.apply_mask(x, sample(SHAPE, bool), **out),
    "max_pool": lambda x, **out: bo.max_pool(x, 3, 1, 1, **out),
    "max_pool_backward": lambda x, **out: bo.max_pool_backward(x, ARGMAX, **out),
    "avg_pool": lambda x, **out: bo.avg_pool(x, 3, 1, 1, **out),
    "avg_pool_backward": lambda x, **out: bo.avg_pool_backward(x, SHAPE, 3, 1, 1, **out),
    "lp_pool": lambda x, **out: bo.lp_pool(x, 2, 3, 1, 1, **out),
    "lp_pool_backward": lambda x, **out: bo.lp_pool_backward(x, x, 2, 3, 1, 1, **out),
}


class Wrapper:
    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


def filled(target, x):
    target[...] = x
    return target


def writable_forms(x, folder):
    yield np.asfortranarray(x)
    yield x.swapaxes(1, 3).copy().swapaxes(1, 3)
    yield np.repeat(x, 2, axis=-1)[..., ::2]
    yield x[::-1, :, ::-1].copy()[::-1, :, ::-1]
    yield x.astype(x.dtype.newbyteorder())
    yield filled(np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape), x)
    yield filled(np.memmap(folder / "x", x.dtype, "w+", shape=x.shape), x)


@pytest.mark.parametrize("name", OPERATIONS)
def test_awkward_inputs(name, tmp_path):
    operation, x = OPERATIONS[name], np.repeat(sample((1, *SHAPE[1:]), np.float64), 2, axis=0)
    read_only = np.frombuffer(x.tobytes()).reshape(SHAPE)
    for form in [
        x.tolist(),
        np.broadcast_to(x[0], SHAPE),
        read_only,
        Wrapper(x),
        *writable_forms(x, tmp_path),
    ]:
        assert_close(operation(form), operation(x))
        assert_same(np.asarray(form).astype(float), x)


@pytest.mark.parametrize("name", OPERATIONS)
def test_awkward_outs(name, tmp_path):
    operation, x = OPERATIONS[name], sample(SHAPE)
    for out in writable_forms(np.zeros_like(x), tmp_path):
        assert operation(x, out=out) is out
        assert_close(np.asarray(out).astype(x.dtype), operation(x))


def test_swapped_bytes_mix_with_native_ones_and_give_them():
    x = sample((2, 3, 4))
    swapped = x.astype(x.dtype.newbyteorder())
    assert_same(bo.Dropout().eval()(swapped), x)
    blocks = bo.SparseBlocks.from_blocks(2, [([0, 1], swapped), ([0, 1], x)], defaults=[x[0], swapped[0]])
    assert_same(blocks, bo.SparseBlocks.from_blocks(2, [([0, 1], x)] * 2, defaults=[x[0]] * 2))
    blocks.values = blocks.values.astype(swapped.dtype)
    assert_same(blocks[0].values, x)


def test_scalars_and_empty_arrays():
    for x in (1.5, np.float64(1.5), np.array(1.5)):
        assert_same(bo.dropout(x, seed=42), np.array(3.0))
        assert_same(bo.dropout_add(x, x, seed=42, bias=1), np.array(6.5))
        assert_same(bo.apply_mask(x, False), np.array(0.0))
    x = np.empty((3, 0, 2), np.float32)
    for where in [
        {},
        {"noise_shape": (1, 1, 2)},
        {"sample_ids": [1, 2, 3]},
        {"shard": bo.Shard((5, 5, 5), (0, 5, 0))},
    ]:
        assert_same(bo.dropout(x, seed=1, **where), x)
    assert_same(bo.dropout(np.empty((0, 4)), seed=1, sample_ids=[]), np.empty((0, 4)))


def test_arguments_may_be_numpy_values_or_lists():
    x = sample(SHAPE)
    assert_same(bo.dropout(x, np.float32(0.5), seed=np.uint8(3), scale=np.True_), bo.dropout(x, 0.5, seed=3))
    assert_same(
        bo.dropout(x, np.array(0.5), seed=3, noise_shape=np.array([6, 1])),
        bo.dropout(x, seed=3, noise_shape=(6, 1)),
    )
    expected = bo.max_pool(x, (3, 2), 2, 1)
    assert_same(bo.max_pool(x, np.array([3, 2]), np.int8(2), [[1, 1], 1], [1, 1], np.False_), expected)
    assert_same(bo.max_pool(x, [3.0, np.int64(2)], np.array(2), np.ones((2, 2), int), axes=[2, -1]), expected)


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (np.ma.zeros(SHAPE), "masked"),
        (np.zeros(SHAPE, complex), "complex128"),
        (np.zeros(SHAPE, object), "object"),
        (np.zeros(SHAPE, "U1"), "U1"),
        ([[1.0], [1.0, 2.0]], "not an array"),
        (None, "object"),
    ],
    ids=range(6),
)
def test_unusable_inputs(name, x, cause):
    with pytest.raises((TypeError, ValueError), match=f"^(x|grad) .*{cause}"):
        OPERATIONS[name](x)


@pytest.mark.parametrize("name", sorted(set(OPERATIONS) - {"max_pool", "avg_pool"}))
def test_integers_are_told_what_to_cast_to(name):
    with pytest.raises(TypeError, match=r"int64.*astype\('float32'\)"):
        OPERATIONS[name](np.zeros(SHAPE, np.int64))


@pytest.mark.parametrize("name", OPERATIONS)
def test_unusable_outs(name):
    x = sample(SHAPE)
    for out, cause in [
        (x[:1], "shape"),
        (x.astype(float), "dtype"),
        (x.astype(complex), "dtype"),
        (np.broadcast_to(x, SHAPE), "read-only"),
        ([], "list"),
    ]:
        with pytest.raises((TypeError, ValueError), match=f"^out .*{cause}"):
            OPERATIONS[name](x, out=out)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"p": float("nan")}, "p must.*nan"),
        ({"p": -0.1}, "p must.*-0.1"),
        ({"p": 1.1}, "p must.*1.1"),
        ({"p": "0.5"}, "p must.*'0.5'"),
        ({"p": [0.1, 0.2]}, "p must.*0.1"),
        ({"seed": None}, "seed must.*None"),
        ({"seed": 1.5}, "seed must.*1.5"),
        ({"seed": 2**64}, "seed must.*18446744073709551616"),
        ({"scale": "no"}, "scale must.*'no'"),
        ({"noise_shape": (2, 2, 1, 1)}, r"noise_shape \(2, 2, 1, 1\) does not broadcast"),
        ({"noise_shape": (-1, 1)}, r"noise_shape \(-1, 1\) does not broadcast"),
        ({"noise_shape": (1,) * 5}, "does not broadcast"),
        ({"shard": bo.Shard(SHAPE, (1, 0, 0, 0))}, "shard.*outside"),
        ({"shard": bo.Shard([9], [0])}, "shard.*1 axes"),
        ({"shard": (SHAPE, 0)}, "shard must be a Shard"),
        ({"sample_ids": [1]}, "sample_ids.*2 rows"),
        ({"sample_ids": [1, -1]}, "sample_ids holds -1"),
        ({"sample_ids": [1, 2**62]}, "sample_ids holds 4611686018427387904"),
        ({"sample_ids": [0.5, 1]}, "sample_ids must hold integers"),
    ],
    ids=str,
)
def test_bad_dropout_arguments_write_nothing(options, message):
    x = np.ones(SHAPE)
    with pytest.raises((TypeError, ValueError), match=message):
        bo.dropout(x, **{"seed": 1} | options, out=x)
    assert (x == 1).all()


@pytest.mark.parametrize("function", [bo.max_pool, bo.avg_pool])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel_size": 0}, "kernel_size.*0"),
        ({"kernel_size": 2.5}, "kernel_size.*2.5"),
        ({"kernel_size": (2, 2, 2)}, r"kernel_size.*\(2, 2, 2\)"),
        ({"kernel_size": 7}, "spans 7.*axis 2"),
        ({"kernel_size": 2**64}, "kernel_size"),
        ({"stride": -1}, "stride.*-1"),
        ({"dilation": 0}, "dilation.*0"),
        ({"padding": -1}, "padding.*-1"),
        ({"padding": "full"}, "padding.*'full'"),
        ({"padding": 2}, "only padding"),
        ({"kernel_size": 2**40, "padding": 2**39}, "too large"),
        ({"ceil_mode": "yes"}, "ceil_mode.*'yes'"),
        ({"axes": (1, 3)}, r"axes.*\(1, 3\)"),
        ({"axes": 4}, "axes.*4"),
        ({"axes": 1, "channels_last": True}, "either axes or channels_last"),
    ],
    ids=str,
)
def test_bad_geometry_writes_nothing(function, options, message):
    out = np.zeros((2, 3, 3, 4))
    with pytest.raises((TypeError, ValueError), match=message):
        function(np.ones(SHAPE), **{"kernel_size": 2} | options, out=out)
    assert not out.any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: bo.max_pool(x[0, 0], 2), r"shape \(6, 8\)"),
        (lambda x: bo.max_pool_backward(x[:1], ARGMAX), "grad has shape.*but pooling"),
        (lambda x: bo.max_pool_backward(x, ARGMAX.flat_indices()), "argmax must be the Argmax"),
        (lambda x: bo.avg_pool_backward(x, SHAPE, 2), "grad has shape"),
        (lambda x: bo.avg_pool(x, 2, divisor_override=0), "divisor_override.*0"),
        (lambda x: bo.lp_pool(x, 0, 2), "p must.*0"),
        (lambda x: bo.adaptive_avg_pool(x, 0), "output_size.*0"),
        (lambda x: bo.global_max_pool(x[..., :0]), "axis 3.*empty"),
        (lambda x: bo.temporal_max_pool(x[0], 7), "kernel_size 7.*relax"),
        (
            lambda x: bo.max_unpool(x, np.full(SHAPE, 48), output_shape=(6, 8)),
            "argmax holds 48.*out of range",
        ),
        (lambda x: bo.max_unpool(x, np.full(SHAPE, -1), output_shape=(6, 8)), "argmax holds -1"),
        (lambda x: bo.max_unpool(x, np.zeros(SHAPE, int)), "output_shape is needed"),
        (lambda x: bo.apply_mask(x, np.ones(SHAPE)), "mask must hold bool"),
        (lambda x: bo.apply_mask(x, np.ones(5, bool)), "mask of shape.*broadcast"),
        (lambda x: bo.dropout_add(x, x.astype(np.float32), seed=1), "residual.*float32"),
        (lambda x: bo.dropout_add(x, x, seed=1, bias=np.ones(5)), "bias of shape"),
        (lambda x: bo.alpha_dropout(x, seed=1, coefficients=(1, 2)), r"coefficients.*\(1, 2\)"),
        (lambda x: bo.dropout_mask((2, -1), seed=1), "shape.*-1"),
        (lambda x: bo.Key(1, 2**32), "stream.*4294967296"),
        (lambda x: bo.set_num_threads(0), "n must.*0"),
    ],
)
def test_other_mistakes(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(np.ones(SHAPE))
