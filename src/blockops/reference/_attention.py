"""Attention in float64, on the whole array of weights. `kept` is dropout's mask of that array."""

import numpy as np

from ._arguments import Array


def _softmax(products: Array, scale: float, bias: Array | None, is_causal: bool) -> Array:
    """A row that is wholly masked has weights of 0."""
    scores = products.astype(np.float64) * scale
    if is_causal:
        bias = np.tri(*scores.shape[-2:], dtype=bool)
    if bias is not None:
        scores = scores + (np.where(bias, 0, -np.inf) if bias.dtype == bool else bias.astype(np.float64))
    peaks = scores.max(-1, keepdims=True)
    powers = np.exp(scores - np.where(peaks == -np.inf, 0, peaks))
    return powers / np.where(peaks == -np.inf, 1, powers.sum(-1, keepdims=True))


def _drop(x: Array, kept: Array, p: float) -> Array:
    return np.where(kept, x / (1 - p) if p < 1 else x, 0)


def softmax_rows(
    products: Array, scale: float, bias: Array | None, is_causal: bool, kept: Array, p: float
) -> Array:
    """The weights after dropout, from the dot products of queries and keys."""
    return _drop(_softmax(products, scale, bias, is_causal), kept, p)


def softmax_rows_backward(
    grad: Array, products: Array, scale: float, bias: Array | None, is_causal: bool, kept: Array, p: float
) -> Array:
    """The gradient of the scores, which is that of the bias, from the gradient of `softmax_rows`."""
    weights, grad = _softmax(products, scale, bias, is_causal), _drop(grad, kept, p)
    return weights * (grad - (weights * grad).sum(-1, keepdims=True))


def _for_each_head(x: Array, query: Array) -> Array:
    x = x.astype(np.float64)
    return x.repeat(query.shape[-3] // x.shape[-3], -3) if x.ndim > 2 else x


def _sum_to(x: Array, shape: tuple[int, ...]) -> Array:
    """Sums the runs of neighbours that shared an element."""
    x = x.sum(tuple(range(x.ndim - len(shape))))
    split = [part for size, whole in zip(shape, x.shape, strict=True) for part in (size, whole // size)]
    return x.reshape(split).sum(tuple(range(1, len(split), 2)))


def attention(
    query: Array,
    key: Array,
    value: Array,
    scale: float,
    bias: Array | None,
    is_causal: bool,
    kept: Array,
    p: float,
) -> Array:
    products = query.astype(np.float64) @ _for_each_head(key, query).swapaxes(-1, -2)
    return softmax_rows(products, scale, bias, is_causal, kept, p) @ _for_each_head(value, query)


def attention_backward(
    grad: Array,
    query: Array,
    key: Array,
    value: Array,
    scale: float,
    bias: Array | None,
    is_causal: bool,
    kept: Array,
    p: float,
) -> tuple[Array, Array, Array, Array | None]:
    """The gradients of the query, the key, the value and the bias."""
    queries, keys, values = (_for_each_head(x, query) for x in (query, key, value))
    rows = queries @ keys.swapaxes(-1, -2), scale, bias, is_causal, kept, p
    grad = grad.astype(np.float64)
    score_grads = softmax_rows_backward(grad @ values.swapaxes(-1, -2), *rows)
    return (
        scale * score_grads @ keys,
        _sum_to(scale * score_grads.swapaxes(-1, -2) @ queries, key.shape),
        _sum_to(softmax_rows(*rows).swapaxes(-1, -2) @ grad, value.shape),
        None if bias is None else _sum_to(score_grads, bias.shape),
    )
