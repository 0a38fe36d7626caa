"""The signatures of release 0.1.0 hold, and the lazy results that it pickled still compute.

Dask does not promise to open another version's pickles. So the file holds our task functions and
their arguments, with plain tuples where Dask's classes were.
"""

import io
import pickle

import numpy as np
import pytest
import released
from saved.release_0_1.program import values
from support import assert_close, assert_same

import blockops as bo

da = pytest.importorskip("dask.array")

from dask.task_spec import Alias, DataNode, Task, TaskRef  # noqa: E402

import blockops.dask as bd  # noqa: E402

FILE = "dask.pickle"
FUNCTIONS = released.released_functions("blockops.dask")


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


def lazy(*shape):
    return da.from_array(values(*shape), chunks=(1, 2, 4, 3))


def use(value):
    if not isinstance(value, bd.LazyArgmax):
        return (value.compute(scheduler="sync"),)
    grad, computed = values(*value.shape), value.compute(scheduler="sync")
    assert type(computed) is bo.Argmax
    gradients = bd.max_pool_backward(grad, value).compute(), bo.max_pool_backward(grad, computed)
    return np.array([*value.input_shape, value.nbytes]), value.flat_indices().compute(), *gradients


def lazy_results():
    x = lazy(1, 2, 12, 6)
    results = {
        "dropout": bd.dropout(
            x, 0.3, seed=bo.Key(1, 2, 3), noise_shape=(None, 1), shard=bo.Shard((20,) * 4, (1,) * 4)
        ),
        "alpha_dropout": bd.alpha_dropout(x, 0.3, seed=1),
        "dropout_add": bd.dropout_add(x, x, 0.3, seed=1),
    }
    # Windows of 6 tile an axis and are longer than a chunk, so their parts are merged.
    for kind, window in {"halos": (3, 2, 1), "merged": (6,)}.items():
        y, argmax = bd.max_pool(x, *window, return_argmax=True)
        mean = bd.avg_pool(x, *window)
        results |= {
            f"max_pool, {kind}": bd.max_pool(x, *window),
            f"max_pool with argmax, {kind}": y,
            f"LazyArgmax, {kind}": argmax,
            f"max_pool_backward, {kind}": bd.max_pool_backward(y, argmax),
            f"avg_pool, {kind}": mean,
            f"avg_pool_backward, {kind}": bd.avg_pool_backward(mean, x.shape, *window, chunks=x.chunks),
        }
    return results | {"LazyArgmax, adaptive": bd.adaptive_max_pool(x, (5, 4), return_argmax=True)[1]}


def test_signatures():
    released.assert_signatures_hold("blockops.dask", 22)


@pytest.mark.parametrize("case", list(lazy_results()))
def test_lazy_results(case):
    value, results = released.read_case(FILE, case, loads)
    for actual, expected in zip(use(value), results, strict=True):
        (assert_close if "avg" in case else assert_same)(actual, expected)


def test_functions():
    assert len(FUNCTIONS) == 17
    for name in FUNCTIONS:
        assert released.read_case(FILE, f"blockops.dask.{name}")[0] is getattr(bd, name)


if __name__ == "__main__":
    results = [(case, value, use) for case, value in lazy_results().items()]
    functions = [(f"blockops.dask.{name}", getattr(bd, name), callable) for name in FUNCTIONS]
    released.record_cases(FILE, results + functions, dumps)
