"""Forward and gradient under jit, beside plain JAX as Flax writes it, and models' training steps."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jax import Array, lax

import blockops.jax as bj
import blockops.jax.flax as bf

from .arrays import check_close, random_array
from .timing import JAX, OURS, Call, Case, Contenders

Forward = Callable[[Array, Array], Array]  # of an input and a key

P, STDDEV, BLOCK = 0.2, 0.5, 3
LARGE = 16, 56, 56, 64
SHAPES = [(1, 8, 8, 16), (2, 16, 16, 32), (8, 32, 32, 32), LARGE]


def _flax_dropout(layers: ModuleType, x: Array, key: Array) -> Array:
    return layers.Dropout(P, deterministic=False).apply({}, x, rng=key)


def _alpha_dropout(x: Array, key: Array) -> Array:
    dropped = -1.7580993
    scale = ((1 - P) * (1 + P * dropped**2)) ** -0.5
    return jnp.where(jax.random.bernoulli(key, 1 - P, x.shape), x, dropped) * scale - scale * P * dropped


def _drop_block(x: Array, key: Array) -> Array:
    places = (len(x), x.shape[1] - BLOCK + 1, x.shape[2] - BLOCK + 1, x.shape[3])
    rate = P * x.size / (BLOCK**2 * math.prod(places))
    starts = jax.random.bernoulli(key, rate, places).astype(x.dtype)
    kept = 1 - nn.max_pool(starts, (BLOCK, BLOCK), padding=[(BLOCK - 1,) * 2] * 2)
    return x * kept * (x[0].size / kept.sum((1, 2, 3), keepdims=True))


RANDOM: dict[str, tuple[Forward, Forward]] = {
    "Dropout": (partial(_flax_dropout, bf), partial(_flax_dropout, nn)),
    "alpha_dropout": (lambda x, key: bj.alpha_dropout(x, P, seed=key), _alpha_dropout),
    "dropout_add": (
        lambda x, key: bj.dropout_add(x, x, P, seed=key),
        lambda x, key: x + _flax_dropout(nn, x, key),
    ),
    "gaussian_dropout": (
        lambda x, key: bj.gaussian_dropout(x, P, seed=key),
        lambda x, key: x * (1 + math.sqrt(P / (1 - P)) * jax.random.normal(key, x.shape)),
    ),
    "gaussian_noise": (
        lambda x, key: bj.gaussian_noise(x, STDDEV, seed=key),
        lambda x, key: x + STDDEV * jax.random.normal(key, x.shape),
    ),
    "drop_block": (lambda x, key: bj.drop_block(x, P, BLOCK, seed=key, channels_last=True), _drop_block),
}


def _windows(name: str, *window: Any) -> tuple[Forward, Forward]:
    return lambda x, _: getattr(bf, name)(x, *window), lambda x, _: getattr(nn.pooling, name)(x, *window)


def _sequences(reduction: str) -> tuple[Forward, Forward]:
    """Each image is a sequence of its pixels, from half of them to all."""

    def tokens_and_lengths(x: Array) -> tuple[Array, Array]:
        steps = x.shape[1] * x.shape[2]
        return x.reshape(len(x), steps, -1), lax.optimization_barrier(
            np.linspace(steps, steps / 2, len(x), dtype=int)
        )

    def ours(x: Array, _: Array) -> Array:
        tokens, lengths = tokens_and_lengths(x)
        return bj.sequence_pool(tokens, reduction, lengths=lengths)

    def plain(x: Array, _: Array) -> Array:
        tokens, lengths = tokens_and_lengths(x)
        belongs = (jnp.arange(tokens.shape[1]) < lengths[:, None])[..., None]
        if reduction == "max":
            return jnp.where(belongs, tokens, -jnp.inf).max(1)
        return jnp.where(belongs, tokens, 0).sum(1) / lengths[:, None]

    return ours, plain


EXACT: dict[str, tuple[Forward, Forward]] = {
    "max_pool 2/2": _windows("max_pool", (2, 2), (2, 2)),
    "max_pool 3/2": _windows("max_pool", (3, 3), (2, 2), "SAME"),
    "min_pool 2/2": _windows("min_pool", (2, 2), (2, 2)),
    "avg_pool 2/2": _windows("avg_pool", (2, 2), (2, 2)),
    "avg_pool 3/2": _windows("avg_pool", (3, 3), (2, 2), "SAME"),
    "global maximum": (
        lambda x, _: bj.global_max_pool(x, channels_last=True),
        lambda x, _: x.max((1, 2), keepdims=True),
    ),
    "global mean": (
        lambda x, _: bj.global_avg_pool(x, channels_last=True),
        lambda x, _: x.mean((1, 2), keepdims=True),
    ),
    "sequence mean": _sequences("mean"),
    "sequence maximum": _sequences("max"),
}


def _compiled(function: Callable[..., Any], *arguments: Any) -> Call:
    jitted = jax.jit(function)
    return lambda: jax.block_until_ready(jitted(*arguments))


def _with_gradient(forward: Forward, x: Array, grad: Array, key: Array) -> tuple[Array, Array]:
    y, backward = jax.vjp(lambda x: forward(x, key), x)
    return y, *backward(grad)


def _operation(name: str, shape: tuple[int, ...]) -> Contenders:
    """A peer that draws its own noise is held to the spread of the change that it makes."""
    forwards, x, key = (RANDOM | EXACT)[name], jnp.array(random_array(shape)), jax.random.key(0)
    grad = jnp.array(random_array(jax.eval_shape(forwards[1], x, key).shape))
    ours, plain = (_compiled(partial(_with_gradient, forward), x, grad, key) for forward in forwards)
    tolerance = 9 * (BLOCK if name == "drop_block" else 1) / math.sqrt(x.size)
    for result, expected, given in zip(ours(), plain(), (x, grad), strict=True):
        if name in EXACT:
            check_close(OURS, result, np.asarray(expected))
        elif not np.isclose(np.std(result - given), np.std(expected - given), tolerance):
            raise AssertionError(f"blockops and JAX differ in the spread of {name}")
    return {OURS: ours, JAX: plain}


class CNN(nn.Module):
    """The model that PyTorch is timed on."""

    layers: ModuleType

    @nn.compact
    def __call__(self, x: Array) -> Array:
        for features in (32, 64):
            x = self.layers.max_pool(nn.relu(nn.Conv(features, (3, 3))(x)), (2, 2), (2, 2))
            x = self.layers.Dropout(0.25, deterministic=False)(x)
        return nn.Dense(10)(nn.relu(nn.Dense(128)(x.reshape(len(x), -1))))


class Transformer(nn.Module):
    """The encoder that PyTorch is timed on, and a head that classifies."""

    layers: ModuleType

    @nn.compact
    def __call__(self, x: Array) -> Array:
        attention = partial(nn.MultiHeadAttention, 4, attention_fn=self.layers.dot_product_attention)
        drop = self.layers.Dropout(0.1, deterministic=False)
        for _ in range(2):
            x = nn.LayerNorm()(x + drop(attention(dropout_rate=0.1, deterministic=False)(x)))
            x = nn.LayerNorm()(x + drop(nn.Dense(256)(drop(nn.relu(nn.Dense(1024)(x))))))
        return nn.Dense(10)(x.mean(1))


MODELS = {"CNN": (CNN, (64, 32, 32, 3)), "Transformer, 4x512": (Transformer, (4, 512, 256))}


@cache
def _steps(name: str) -> tuple[dict[str, Any], tuple[Any, ...]]:
    """Each contender's compiled training step, and the arguments."""
    kind, shape = MODELS[name]
    x, labels, key = jnp.array(random_array(shape)), jnp.arange(shape[0]) % 10, jax.random.key(0)
    arguments = jax.jit(kind(nn).init)(key, x), x, labels, key

    def step(model: nn.Module, weights: Any, x: Array, labels: Array, key: Array) -> Any:
        def loss(weights: Any) -> Array:
            logits = model.apply(weights, x, rngs={"dropout": key})
            return -(nn.log_softmax(logits) * nn.one_hot(labels, 10)).sum(1).mean()

        return jax.tree.map(lambda weight, slope: weight - 0.01 * slope, weights, jax.grad(loss)(weights))

    steps = {OURS: partial(step, kind(bf)), JAX: partial(step, kind(nn))}
    return {who: jax.jit(each).lower(*arguments).compile() for who, each in steps.items()}, arguments


def _training_step(name: str) -> Contenders:
    steps, arguments = _steps(name)
    return {who: lambda step=step: jax.block_until_ready(step(*arguments)) for who, step in steps.items()}


def temporary_bytes(name: str) -> list[int]:
    """What XLA sets aside for a model's step, with blockops and without. Our kernels' tiles are not in it."""
    return [step.memory_analysis().temp_size_in_bytes for step in _steps(name)[0].values()]


def cases() -> Iterator[Case]:
    for name in RANDOM | EXACT:
        for shape in SHAPES:
            group = "JAX" if shape == LARGE else "JAX, smaller arrays"
            yield Case(group, f"{name}, {'x'.join(map(str, shape))}", partial(_operation, name, shape))
    # A million elements, and so many that each result lies on fresh pages.
    for shape in (16, 32, 32, 64), (16, 128, 128, 64):
        yield Case("JAX", f"Dropout, {'x'.join(map(str, shape))}", partial(_operation, "Dropout", shape))
    for name in MODELS:
        yield Case("JAX models", name, partial(_training_step, name))
