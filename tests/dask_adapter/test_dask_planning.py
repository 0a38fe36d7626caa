"""Every function works under `array.query-planning`, which Dask reads once, when it is imported."""

import os
import subprocess
import sys

import numpy as np
import pytest

import blockops as bo

X = np.random.default_rng(0).random((2, 3, 9, 8), np.float32)
CALLS = {
    "adaptive_avg_pool": lambda m, x: m.adaptive_avg_pool(x, 4),
    "adaptive_avg_pool_backward": lambda m, x: m.adaptive_avg_pool_backward(x, (2, 3, 11, 12)),
    "adaptive_max_pool": lambda m, x: m.adaptive_max_pool(x, 4),
    "alpha_dropout": lambda m, x: m.alpha_dropout(x, seed=1),
    "alpha_dropout_backward": lambda m, x: m.alpha_dropout_backward(x, seed=1),
    "avg_pool": lambda m, x: -m.avg_pool(-m.max_pool(x, 2, 1), 3, 1, 1),
    "avg_pool_backward": lambda m, x: m.avg_pool_backward(x, (2, 3, 18, 16), 2),
    "aligned max_pool_backward": lambda m, x: m.max_pool_backward(*m.max_pool(x, 2, return_argmax=True)),
    "block_reduce": lambda m, x: m.block_reduce(x, 2),
    "drop_block": lambda m, x: m.drop_block(x, 0.3, 2, seed=1),
    "dropout": lambda m, x: m.dropout(m.max_pool(x, 2), seed=1, sample_ids=[7, 3]),
    "dropout_add": lambda m, x: m.dropout_add(x, -x, seed=1, bias=X[0, 0, 0]),
    "dropout_backward": lambda m, x: m.dropout_backward(x, seed=1, noise_shape=(2, 3, 1, 1)),
    "dropout_mask": lambda m, x: m.dropout_mask(x.shape, seed=1),
    "global_avg_pool": lambda m, x: m.global_avg_pool(x),
    "global_avg_pool_backward": lambda m, x: m.global_avg_pool_backward(m.global_avg_pool(x), x.shape),
    "global_max_pool": lambda m, x: m.global_max_pool(x, return_argmax=True)[1].flat_indices(),
    "lp_pool": lambda m, x: m.lp_pool(x, 2, 3, 2),
    "lp_pool_backward": lambda m, x: m.lp_pool_backward(m.lp_pool(x, 2, 2), x, 2, 2),
    "max_pool": lambda m, x: m.max_pool(x, 3, 2, return_argmax=True)[1].flat_indices(),
    "max_pool_backward": lambda m, x: m.max_pool_backward(*m.max_pool(x, 3, 2, return_argmax=True)),
    "min_pool": lambda m, x: m.min_pool(x, 2),
    "temporal_max_pool": lambda m, x: m.temporal_max_pool(x[0], 2),
}


def check_every_function():
    import dask
    import dask.array as da

    import blockops.dask as bd

    assert da.array_expr_enabled()
    assert {name for name in bd.__all__ if "pool" in name} <= set(CALLS)
    # Rechunking is a step that gets another name in the graph.
    for chunks in (1, 2, 4, 3), (1, 2, 9, 4):
        x = abs(da.from_array(X, chunks=5)).rechunk(chunks)
        for name, call in CALLS.items():
            lazy, expected = call(bd, x), call(bo, X)
            assert isinstance(lazy, da.Array) and lazy.dtype == expected.dtype, name
            np.testing.assert_allclose(lazy.compute(), expected, 1e-5, err_msg=name)
            np.testing.assert_allclose((lazy * 2)[1:].compute(), expected[1:] * 2, 1e-5, err_msg=name)

    y, argmax = bd.max_pool(x, 2, return_argmax=True)
    expected = bo.max_pool(X, 2, return_argmax=True)[1]
    assert argmax.nbytes == expected.nbytes
    for found in argmax.compute(), dask.compute(y, argmax)[1], argmax.persist().compute():
        assert np.array_equal(found.flat_indices(), expected.flat_indices())
    assert y.name == bd.max_pool(x, 2, return_argmax=True)[0].name


def test_every_function_under_query_planning():
    pytest.importorskip("dask.array")
    environment = os.environ | {"DASK_ARRAY__QUERY_PLANNING": "True"}
    done = subprocess.run([sys.executable, __file__], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    check_every_function()
