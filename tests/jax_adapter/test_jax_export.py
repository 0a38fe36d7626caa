"""`jax.export` takes every operation with its default arguments, for a fixed and a symbolic batch."""

from functools import partial

import numpy as np
import pytest
from jax_support import bj, jax, jnp, with_gradient
from support import assert_close, assert_same, sample

import blockops as bo

export = jax.export
ITEM = 6, 4
# Each takes an input of shape (batch, 6, 4), and a number from 0 to 6 for each sample.
CALLS = {
    "dropout": lambda m, x, n: m.dropout(x, 0.3, seed=1),
    "dropout by row": lambda m, x, n: m.dropout(x, seed=1, noise_shape=(x.shape[0], 1, None)),
    "dropout shared": lambda m, x, n: m.dropout(x, seed=1, noise_shape=ITEM),
    "dropout with ids": lambda m, x, n: m.dropout(x, seed=1, sample_ids=n),
    "dropout with time first": lambda m, x, n: m.dropout(x.swapaxes(0, 1), seed=1),
    "dropout_mask": lambda m, x, n: x * m.dropout_mask(x.shape, seed=1),
    "alpha_dropout": lambda m, x, n: m.alpha_dropout(x, seed=1),
    "dropout_add": lambda m, x, n: m.dropout_add(x, x[:, :1], seed=1, bias=x[0, 0]),
    "gaussian_dropout": lambda m, x, n: m.gaussian_dropout(x, seed=1),
    "gaussian_noise": lambda m, x, n: m.gaussian_noise(x, 0.5, seed=1),
    "drop_block": lambda m, x, n: m.drop_block(x, 0.3, 2, seed=1),
    "drop_block with ids": lambda m, x, n: m.drop_block(x, 0.3, 2, seed=1, sample_ids=n, channels_last=True),
    "max_pool": lambda m, x, n: m.max_pool(x, 2),
    "min_pool": lambda m, x, n: m.min_pool(x, 3, 1, 1, axes=(1, 2)),
    "adaptive_max_pool": lambda m, x, n: m.adaptive_max_pool(x, 3),
    "global_max_pool": lambda m, x, n: m.global_max_pool(x, channels_last=True),
    "temporal_max_pool": lambda m, x, n: m.temporal_max_pool(x, 2),
    "avg_pool": lambda m, x, n: m.avg_pool(x, 3, 2, 1),
    "adaptive_avg_pool": lambda m, x, n: m.adaptive_avg_pool(x, 3),
    "global_avg_pool": lambda m, x, n: m.global_avg_pool(x),
    "lp_pool": lambda m, x, n: m.lp_pool(x, 3, 3, 2, 1),
    "sequence_pool": lambda m, x, n: m.sequence_pool(x, lengths=n),
    "sequence_pool with a mask": lambda m, x, n: m.sequence_pool(x, "max", mask=n[:, None] > np.arange(6)),
}


def inputs(batch):
    return sample((batch, *ITEM), seed=batch), np.int32([4, 0, 6, 1, 3][:batch])


def specs_of(arrays, *shapes):
    return export.symbolic_args_specs(arrays, shapes)


def stored(exported, **options):
    pytest.importorskip("flatbuffers")
    return export.deserialize(exported.serialize(**options))


def test_every_function_is_listed():
    """Attention has no NumPy function, so test_jax_attention.py exports it."""
    assert set(bj.__all__) - set(CALLS) == {"Argmax", "dot_product_attention"}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("batch", ["3", "b"])
def test_results_and_gradients(name, batch):
    """The gradient is that of the stored program. Other tests compare the native one with the reference."""
    function = jax.jit(partial(CALLS[name], bj))
    exported = export.export(function)(*specs_of(inputs(3), f"{batch}, ...", batch))
    program = jax.jit(with_gradient(stored(exported, vjp_order=1).call))
    for x, counts in map(inputs, [3] if batch == "3" else [1, 5] if "drop" in name else [5]):
        expected = CALLS[name](bo, x, counts)
        grad = sample(expected.shape, seed=9)
        y, dx = jax.device_get(program(x, grad, counts))
        assert_close(y, expected)
        assert_close(dx, np.asarray(jax.jit(with_gradient(function))(x, grad, counts)[1]))


def test_a_training_step_with_vmap_over_a_symbolic_batch_for_a_cpu_and_a_gpu():
    def loss(x, key, p):
        return (bj.max_pool(bj.dropout(x, p, seed=key), 2, axes=0) ** 2).sum()

    def arguments(batch):
        return inputs(batch)[0], jax.random.split(jax.random.key(0), batch), np.float32(0.25)

    step = jax.jit(jax.vmap(jax.grad(loss), (0, 0, None)))
    exported = export.export(step, platforms=("cpu", "cuda"))(*specs_of(arguments(3), "b, ...", "b", None))
    assert_same(np.asarray(exported.call(*arguments(5))), np.asarray(step(*arguments(5))))


@pytest.mark.parametrize("reduction", ["mean", "max"])
def test_sequences_whose_number_and_length_are_symbolic(reduction):
    def calls(module, x, lengths, flat, offsets):
        pool = partial(module.sequence_pool, reduction=reduction)
        return pool(x, lengths=lengths), pool(flat, offsets=offsets), module.dropout(x, seed=1)

    arguments = *inputs(3), sample((9, 4)), np.int32([0, 0, 5, 5, 9, 9])
    specs = specs_of(arguments, "b, t, 4", "b", "total, 4", "n + 1")
    exported = export.export(jax.jit(partial(calls, bj)))(*specs)
    jax.tree.map(assert_close, jax.device_get(exported.call(*arguments)), calls(bo, *arguments))


def test_ids_of_64_bits_for_rows_of_a_symbolic_size():
    x, ids = inputs(3)[0], np.int64([2**63 // 24 - 1, 2**32 - 1, 2**63 // 24])
    with jax.enable_x64():
        drop = jax.jit(lambda x, ids: bj.dropout(x, seed=1, sample_ids=ids))
        y = export.export(drop)(*specs_of((x, ids), "b, t, 4", "b")).call(x, ids)
    assert_same(np.asarray(y)[:2], bo.dropout(x[:2], seed=1, sample_ids=ids[:2]))
    assert np.isnan(y[2]).all()


def test_a_key_an_argmax_and_a_packed_mask_of_a_stored_program():
    def calls(module, x, lengths, key):
        packed = module.dropout_mask((x.shape[0], 3), seed=key, packed=True)
        _, of_windows = module.max_pool(x, 2, return_argmax=True)
        return packed, of_windows, module.sequence_pool(x, "min", lengths=lengths, return_argmax=True)[1]

    key = bo.Key(2**40, 1, 2)
    exported = export.export(jax.jit(partial(calls, bj)))(*specs_of(inputs(3), "b, ...", "b"), key)
    (packed, *found), (bits, *expected) = stored(exported).call(*inputs(5), key), calls(bo, *inputs(5), key)
    assert_same(np.asarray(packed), bits)
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.shape, ours.input_shape) == (theirs.shape, theirs.input_shape)
        assert ours.flat_indices().tolist() == theirs.flat_indices().tolist()


@pytest.mark.parametrize("mode", ["Auto", "Explicit", "Manual"])
def test_a_sharded_batch(mode):
    """JAX 0.10 cannot run a shard_map of symbolic shapes, whatever is in it."""
    kind = jax.sharding.AxisType.Explicit if mode == "Explicit" else jax.sharding.AxisType.Auto
    rows = jax.NamedSharding(jax.make_mesh((2,), ("rows",), (kind,)), jax.P("rows"))

    def layers(module, x, shard=None):
        return module.max_pool(module.dropout(x, seed=1, shard=shard), 2)

    function, x = partial(layers, bj), inputs(4)[0]
    if mode == "Manual":
        by_hand = partial(function, shard=rows.spec)
        function = jax.shard_map(by_hand, mesh=rows.mesh, in_specs=rows.spec, out_specs=rows.spec)
    spec = jax.ShapeDtypeStruct(
        export.symbolic_shape(
            "4, 6, 4" if mode == "Manual" and jax.__version_info__ < (0, 12) else "2 * b, 6, 4"
        ),
        x.dtype,
        sharding=rows,
    )
    exported = export.export(jax.jit(function))(spec)
    assert_same(np.asarray(exported.call(jax.device_put(x, rows))), layers(bo, x))


@pytest.mark.parametrize("batch", ["3", "b"])
def test_a_flax_model(batch):
    pytest.importorskip("flax")
    from blockops.jax import flax as ours

    def model(x, key):
        x = ours.Dropout(0.25, broadcast_dims=(1,), deterministic=False).apply({}, x, rngs={"dropout": key})
        return ours.avg_pool(ours.min_pool(ours.max_pool(x, (2,)), (2,)), (3,), padding="SAME")

    x, key = inputs(3)[0], jax.random.key(0)
    step = jax.jit(with_gradient(model))
    exported = export.export(step)(*specs_of((x, x[:, :4]), f"{batch}, ...", f"{batch}, ..."), key)
    jax.tree.map(assert_close, *jax.device_get([f(x, x[:, :4], key) for f in (exported.call, step)]))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, n: bj.max_pool(x, 2, axes=0), r"fixed sizes on their axes \(0,\), got shape \(b, 6, 4\)"),
        (lambda x, n: bj.drop_block(x, 0.1, 2, seed=0, axes=(0, 1)), "fixed sizes on their axes"),
        (lambda x, n: bj.dropout(x, seed=0, shard=bo.Shard((10**6, 6, 4), (0, 0, 0))), "may not fit"),
        (lambda x, n: bj.dropout(x, seed=0, noise_shape=(2 * x.shape[0], 1, 1)), "does not broadcast"),
        (lambda x, n: bj.dropout_mask(x.shape, x[0, 0, 0], seed=0), "cannot raise.*p must be between"),
        (lambda x, n: bj.dropout_mask((n.size,) * 2, seed=0, sample_ids=n), "cannot raise.*sample_ids"),
        (lambda x, n: bj.sequence_pool(jnp.int8(x), "max", lengths=n), "cannot raise.*lengths must be"),
    ],
)
def test_what_cannot_be_exported_says_why(function, message):
    with pytest.raises((TypeError, ValueError), match=message):
        export.export(jax.jit(function))(*specs_of(inputs(3), "b, ...", "b"))


@pytest.mark.parametrize(
    ("shape", "spec", "steps"),
    [((1, 2000, 2), "1, t, 2", {"lengths": [1500]}), ((5, 2), "t, 2", {"offsets": [0, 2, 5]})],
)
def test_fixed_steps_of_a_symbolic_time_axis(shape, spec, steps):
    x = sample(shape)
    exported = export.export(jax.jit(partial(bj.sequence_pool, **steps)))(*specs_of((x,), spec))
    np.testing.assert_allclose(exported.call(x), bo.sequence_pool(x, **steps), atol=1e-5)
    assert np.isnan(exported.call(x[..., :4, :])).all()
