"""Where each chunk needs only one other, a graph lists no tasks until it is computed."""

import numpy as np
import pytest
from support import assert_close, sample

import blockops as bo

da = pytest.importorskip("dask.array")

from dask_support import computed  # noqa: E402

import blockops.dask as bd  # noqa: E402


def there_and_back(m, forward, x, *window, **options):
    y, argmax = forward(x, *window, return_argmax=True, **options)
    return [y, argmax.flat_indices(), m.max_pool_backward(y, argmax)]


def means(m, name, x, *window, **options):
    y = getattr(m, name)(x, *window, **options)
    return [y, getattr(m, f"{name}_backward")(y, x.shape, *window, **options)]


# Each suits chunks of (1, 2, 10, 10), of which the last along an axis may be shorter.
CALLS = {
    "blocks": lambda m, x: [m.block_reduce(x, (1, 2, 5, 2), reduction) for reduction in ("mean", "max")],
    "tiles": lambda m, x: there_and_back(m, m.max_pool, x, 2) + means(m, "avg_pool", x, 2, ceil_mode=True),
    "gaps": lambda m, x: there_and_back(m, m.min_pool, x, 2, 5, dilation=2) + means(m, "avg_pool", x, 3, 5),
    "norms": lambda m, x: [y := m.lp_pool(x, 3, 2), m.lp_pool_backward(y, x, 3, 2)],
    "padding": lambda m, x: means(m, "avg_pool", x, 2, padding=[0, (0, 1)]),
    "temporal": lambda m, x: there_and_back(m, m.temporal_max_pool, x[0], 2),
    "adaptive": lambda m, x: (
        there_and_back(m, m.adaptive_max_pool, x, (12, 10)) + means(m, "adaptive_avg_pool", x, (45, 5))
    ),
    "dropout": lambda m, x: [m.dropout_add(x, x, seed=1), m.gaussian_noise(x, 1, seed=1)],
}
UNCUT_CALLS = {
    "overlapping": lambda m, x: there_and_back(m, m.max_pool, x, 3, 2, 1) + means(m, "avg_pool", x, 3, 1, 1),
    "global": lambda m, x: there_and_back(m, m.global_max_pool, x) + means(m, "global_avg_pool", x),
}


@pytest.mark.parametrize("name", CALLS | UNCUT_CALLS)
def test_aligned_chunks_add_no_listed_tasks(name):
    call, x = (CALLS | UNCUT_CALLS)[name], sample((2, 3, 30, 25))
    lazy = da.from_array(x, (1, 2, 10, 10) if name in CALLS else (1, 2, -1, -1))
    for result, expected in zip(call(bd, lazy), call(bo, x), strict=True):
        own = [layer for key, layer in result.dask.layers.items() if not key.startswith(("array", "getitem"))]
        assert own and not any(layer.is_materialized() for layer in own)
        assert_close(computed(result), expected)
        assert_close(result[1:, ..., -1:].compute(), expected[1:, ..., -1:])


@pytest.mark.parametrize("chunks", [(1, 2, 4, 4), (1, 2, 12, 4), (2, 3, 12, 12)])
def test_each_chunk_keeps_its_place_when_dask_fuses_steps(chunks):
    x = sample((2, 3, 12, 11))
    for call in [
        lambda m, x: x - m.global_avg_pool(x, axes=2),
        lambda m, x: m.avg_pool(x, (1, 2), ceil_mode=True)[:1, :1] + x[..., :1],
        lambda m, x: m.max_pool(m.avg_pool(x, 2, ceil_mode=True).T, 1, axes=0).T * 2,
        lambda m, x: m.block_reduce(m.block_reduce(m.dropout(x, seed=1), (1, 1, 2, 2)), (1, 1, 2, 2)),
        lambda m, x: m.max_pool(x, 2).T @ np.ones((2, 5), np.float32),
        lambda m, x: m.max_pool(x, 2)[None] + np.ones((3, 1, 1, 1, 1), np.float32),
        lambda m, x: (m.max_pool(x, 2) - m.min_pool(x, 2)).sum(axis=-1),
    ]:
        assert_close(call(bd, da.from_array(x, chunks)).compute(), call(bo, x))


def test_a_billion_chunks():
    x = da.zeros((64_000,) * 3, chunks=64, dtype=np.uint8)
    assert bd.block_reduce(x, 2).chunks == ((32,) * 1000,) * 3
