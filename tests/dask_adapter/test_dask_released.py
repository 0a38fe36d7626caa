"""The lazy results that earlier releases pickled still compute, and the same calls give them today.

Dask does not promise to open another version's pickles. So the file holds our task functions and
their arguments, with plain tuples where Dask's classes were.
"""

import functools
import io
import pickle

import dask.array as da
import numpy as np
import pytest
import released
from dask.task_spec import Alias, DataNode, Task, TaskRef
from saved.release_0_1.program import values
from saved.release_0_1_d9aced6.program import integers, with_gaps
from support import assert_close, assert_same

import blockops as bo
import blockops.dask as bd

FILE = "dask.pickle"


class PicklerWithoutDask(pickle.Pickler):
    def persistent_id(self, value):
        if isinstance(value, da.Array):
            return "array", dict(value.dask), value.name, value.chunks, value.dtype
        if isinstance(value, TaskRef | Alias):
            return "reference", getattr(value, "target", value.key)
        if isinstance(value, DataNode):
            return "data", value.value
        if isinstance(value, Task):
            function, arguments, keywords = value.func, value.args, value.kwargs
            if getattr(function, "__name__", "") == "_pass_extra_kwargs":
                # This is how map_blocks hands a function its block_id.
                function, names, *rest = arguments
                function, names = (getattr(part, "value", part) for part in (function, names))
                arguments, keywords = rest[len(names) :], keywords | dict(zip(names, rest, strict=False))
            return "task", value.key, function, tuple(arguments), keywords
        return None


class UnpicklerWithoutDask(pickle.Unpickler):
    def find_class(self, module, name):
        assert module.partition(".")[0] != "dask", name
        return super().find_class(module, name)

    def persistent_load(self, saved):
        match saved:
            case "array", graph, name, chunks, dtype:
                return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype))
            case "reference", key:
                return TaskRef(key)
            case "data", value:
                return value
            case "task", key, function, arguments, keywords:
                return Task(key, function, *arguments, **keywords)
        raise pickle.UnpicklingError(saved[0])


def dumps(value, protocol):
    file = io.BytesIO()
    PicklerWithoutDask(file, protocol).dump(value)
    return file.getvalue()


def loads(pickled):
    return UnpicklerWithoutDask(io.BytesIO(pickled)).load()


def lazy(make):
    return da.from_array(make(1, 2, 12, 6), chunks=(1, 2, 4, 3))


def wide_integers(*shape):
    return integers(*shape).astype(np.int64) * (2**48 + 1)


def use(value):
    if not isinstance(value, bd.LazyArgmax):
        return (value.compute(scheduler="sync"),)
    grad, computed = values(*value.shape), value.compute(scheduler="sync")
    assert type(computed) is bo.Argmax
    gradients = bd.max_pool_backward(grad, value).compute(), bo.max_pool_backward(grad, computed)
    return np.array([*value.input_shape, value.nbytes]), value.flat_indices().compute(), *gradients


@functools.cache
def lazy_results():
    x, gaps, image = lazy(values), lazy(with_gaps), lazy(integers)
    results = {
        "dropout": bd.dropout(
            x, 0.3, seed=bo.Key(1, 2, 3), noise_shape=(None, 1), shard=bo.Shard((20,) * 4, (1,) * 4)
        ),
        "alpha_dropout": bd.alpha_dropout(x, 0.3, seed=1),
        "dropout_add": bd.dropout_add(x, x, 0.3, seed=1),
        "dropout_backward": bd.dropout_backward(x, 0.3, seed=1, scale=False),
        "alpha_dropout_backward": bd.alpha_dropout_backward(x, 0.3, seed=1),
        "dropout_mask": bd.dropout_mask(x.shape, 0.3, seed=1, chunks=x.chunks),
        "gaussian_dropout": bd.gaussian_dropout(x, 0.3, seed=1),
        "gaussian_dropout_backward": bd.gaussian_dropout_backward(x, 0.3, seed=1),
        "gaussian_noise": bd.gaussian_noise(x, 0.7, seed=1),
        "temporal_max_pool": bd.temporal_max_pool(da.from_array(values(12, 6), chunks=4), 3, 2),
        "global_max_pool": bd.global_max_pool(x),
        "adaptive_avg_pool": bd.adaptive_avg_pool(x, (5, 4)),
        "global_avg_pool_backward": bd.global_avg_pool_backward(
            bd.global_avg_pool(x), x.shape, chunks=x.chunks
        ),
    }
    for kind, size in {"aligned": (1, 1, 2, 3), "across": (1, 2, 5, 2), "merged": (1, 1, 12, 6)}.items():
        results |= {
            f"block_reduce, avg of gaps, {kind}": bd.block_reduce(gaps, size, skip_nan=True),
            f"block_reduce, mean of integers, {kind}": bd.block_reduce(image, size),
            f"block_reduce, sum of int64, {kind}": bd.block_reduce(lazy(wide_integers), size, "sum"),
            f"block_reduce, min, {kind}": bd.block_reduce(x, size, "min"),
        }
    # Windows of 6 tile an axis and are longer than a chunk, so their parts are merged.
    for kind, window in {"halos": (3, 2, 1), "merged": (6,)}.items():
        y, argmax = bd.max_pool(x, *window, return_argmax=True)
        _, argmin = bd.min_pool(gaps, *window, skip_nan=True, return_argmax=True)
        mean = bd.avg_pool(x, *window)
        results |= {
            f"max_pool, {kind}": bd.max_pool(x, *window),
            f"max_pool with argmax, {kind}": y,
            f"LazyArgmax, {kind}": argmax,
            f"max_pool_backward, {kind}": bd.max_pool_backward(y, argmax),
            f"avg_pool, {kind}": mean,
            f"avg_pool_backward, {kind}": bd.avg_pool_backward(mean, x.shape, *window, chunks=x.chunks),
            f"LazyArgmax of min_pool, {kind}": argmin,
            f"avg_pool of gaps, {kind}": bd.avg_pool(gaps, *window, skip_nan=True),
            f"avg_pool of integers, {kind}": bd.avg_pool(image, *window),
        }
    return results | {"LazyArgmax, adaptive": bd.adaptive_max_pool(x, (5, 4), return_argmax=True)[1]}


def pytest_generate_tests(metafunc):
    released.parametrize_cases(metafunc, FILE)


def test_lazy_results(case, pickled, results):
    for value in (loads(pickled), lazy_results()[case]):
        for actual, expected in zip(use(value), results, strict=True):
            (assert_close if "avg" in case else assert_same)(actual, expected)


@pytest.mark.parametrize("release", released.RELEASES)
def test_functions(release):
    released.assert_functions_open(release, FILE)


if __name__ == "__main__":
    released.record_cases(FILE, [(case, value, use) for case, value in lazy_results().items()], [bd], dumps)
