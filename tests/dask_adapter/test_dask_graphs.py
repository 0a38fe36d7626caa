"""What holds for every function: laziness, keys, early errors, memory and threads."""

import inspect
import subprocess
import sys
import threading

import numpy as np
import pytest
from support import assert_close, assert_same, sample

import blockops as bo

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

from dask.callbacks import Callback  # noqa: E402
from dask.sizeof import sizeof  # noqa: E402

import blockops.dask as bd  # noqa: E402
from blockops._dask import halos  # noqa: E402

SHAPE = 2, 3, 8, 8


def never_computed(shape=SHAPE, dtype=np.float32):
    def fail(chunk):
        raise AssertionError("a chunk was computed")

    return da.zeros(shape, chunks=3).map_blocks(fail, meta=np.empty((0,) * len(shape), dtype))


def variants(api, x):
    """Calls that each differ from another in one argument."""
    y, argmax = api.max_pool(x, 2, return_argmax=True)
    return [
        api.dropout(x, seed=1),
        api.dropout(x + 1, seed=1),
        api.dropout(x, seed=2),
        api.dropout(x, seed=bo.Key(1, step=1)),
        api.dropout(x, 0.4, seed=1),
        api.dropout(x, seed=1, scale=False),
        api.dropout(x, seed=1, noise_shape=(8,)),
        api.dropout(x, seed=1, shard=bo.Shard((4, 3, 8, 8), (1, 0, 0, 0))),
        api.dropout(x, seed=1, shard=bo.Shard((4, 3, 8, 8), (2, 0, 0, 0))),
        api.dropout(x, seed=1, sample_ids=[4, 5]),
        api.dropout(x, seed=1, sample_ids=[5, 4]),
        api.alpha_dropout(x, seed=1),
        api.alpha_dropout(x, seed=1, coefficients=(1, 2, 3)),
        api.alpha_dropout_backward(x, seed=1),
        api.dropout_add(x, x, seed=1),
        api.dropout_add(x, x, seed=1, bias=1),
        y,
        argmax.flat_indices(),
        api.max_pool_backward(y, argmax),
        api.max_pool(x, 2),
        api.max_pool(x, 2, 1),
        api.max_pool(x, 2, channels_last=True),
        api.global_max_pool(x),
        api.avg_pool(x, 2),
        api.avg_pool(x, 2, padding=1),
        api.avg_pool(x, 2, padding=1, count_include_pad=False),
        api.avg_pool(x, 2, divisor_override=3),
        api.avg_pool_backward(y, SHAPE, 2),
        api.avg_pool_backward(y, SHAPE, 2, divisor_override=3),
        api.lp_pool(x, 2, 2),
        api.lp_pool(x, 3, 2),
        api.lp_pool_backward(y, x, 2, 2),
        api.lp_pool_backward(y, x + 1, 2, 2),
        api.drop_block(x, 0.3, 2, seed=1),
        api.drop_block(x, 0.3, 3, seed=1),
        api.adaptive_avg_pool(x, 3),
        api.adaptive_avg_pool_backward(y, (2, 3, 7, 7)),
    ]


def test_nothing_is_computed_and_each_call_has_its_own_keys():
    names = [result.name for result in variants(bd, never_computed())]
    assert len(set(names)) == len(names)


def test_keys_are_the_same_in_another_process():
    script = f"""
import dask, dask.array as da, blockops as bo, blockops.dask as bd
dask.config.set({{"tokenize.ensure-deterministic": True}})
SHAPE = {SHAPE}
{inspect.getsource(variants)}
print([result.name for result in variants(bd, da.ones(SHAPE, chunks=3))])
"""
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert printed.strip() == str([result.name for result in variants(bd, da.ones(SHAPE, chunks=3))])


def test_many_results_computed_together_on_threads():
    x = sample(SHAPE)
    results = dask.compute(*variants(bd, da.from_array(x, (2, 3, 5, 3))), scheduler="threads")
    for result, expected in zip(results, variants(bo, x), strict=True):
        assert_close(result.astype(np.float32), expected.astype(np.float32))


@pytest.mark.parametrize("name", sorted(set(bd.__all__) - {"LazyArgmax"}))
def test_arguments_are_those_of_the_core(name):
    def parameters(api, without):
        listed = inspect.signature(getattr(api, name)).parameters.values()
        return [(p.name, p.kind, p.default) for p in listed if p.name not in without]

    assert parameters(bd, {"chunks"}) == parameters(bo, {"out", "packed"})


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: bd.dropout(x, 1.5, seed=1), ValueError, "p must .* 1.5"),
        (lambda x: bd.dropout(x, seed=0.5), TypeError, "seed"),
        (lambda x: bd.dropout(x, seed=1, scale="yes"), TypeError, "scale"),
        (lambda x: bd.dropout(x, seed=1, noise_shape=(3,)), ValueError, "noise_shape"),
        (lambda x: bd.dropout(x, seed=1, shard=bo.Shard(SHAPE, (1, 0, 0, 0))), ValueError, "outside"),
        (lambda x: bd.dropout(x, seed=1, sample_ids=[1, 2, 3]), ValueError, "sample_ids"),
        (lambda x: bd.dropout(x, seed=1, sample_ids=[1, -2]), ValueError, "sample_ids holds -2"),
        (lambda x: bd.dropout(x, seed=1, sample_ids=never_computed((3,), int)), ValueError, "sample_ids"),
        (lambda x: bd.dropout(x, seed=1, sample_ids=never_computed((2,))), TypeError, "sample_ids"),
        (lambda x: bd.dropout(x, seed=1, sample_ids=da.arange(2), noise_shape=(8,)), ValueError, "shares"),
        (lambda x: bd.dropout(x.astype(int), seed=1), TypeError, "x must hold.*astype"),
        (lambda x: bd.dropout(x[x > 0], seed=1), ValueError, "x has unknown chunk sizes"),
        (lambda x: bd.dropout(da.ma.masked_less(x, 0), seed=1), TypeError, "masked"),
        (lambda x: bd.dropout(bo.SparseBlocks.from_blocks(1, []), seed=1), TypeError, "dense"),
        (lambda x: bd.alpha_dropout(x, seed=1, coefficients=(1, 2)), ValueError, "coefficients"),
        (lambda x: bd.dropout_add(x, x[..., :3], seed=1), ValueError, "residual of shape"),
        (lambda x: bd.dropout_add(x, x, seed=1, bias=np.ones(8)), TypeError, "bias must have dtype"),
        (lambda x: bd.dropout_mask(8, seed=1, chunks=((3, 3),)), ValueError, "chunks"),
        (lambda x: bd.max_pool(x, 9), ValueError, "axis 2"),
        (lambda x: bd.max_pool(x, 2.5), TypeError, "kernel_size"),
        (lambda x: bd.max_pool(x, 2, padding=2), ValueError, "only padding"),
        (lambda x: bd.max_pool(x.astype(complex), 2), TypeError, "complex"),
        (lambda x: bd.max_pool(x, 2, return_argmax="yes"), TypeError, "return_argmax"),
        (lambda x: bd.max_pool_backward(x, x), TypeError, "LazyArgmax"),
        (lambda x: bd.max_pool_backward(x, bd.max_pool(x, 2, return_argmax=True)[1]), ValueError, "grad has"),
        (lambda x: bd.avg_pool(x, 2, divisor_override=0), ValueError, "divisor_override"),
        (lambda x: bd.avg_pool(x, 2, count_include_pad=None), TypeError, "count_include_pad"),
        (lambda x: bd.avg_pool_backward(x, SHAPE, 2), ValueError, "grad has shape"),
        (lambda x: bd.avg_pool_backward(x, SHAPE, 1, chunks=(2, 2)), ValueError, "chunks"),
        (lambda x: bd.lp_pool_backward(x, x.astype(float), 2, 1), TypeError, "dtype"),
        (lambda x: bd.drop_block(x, 0.1, 2, seed=1, sample_ids=da.arange(2), axes=0), ValueError, "axis 0"),
        (lambda x: bd.dropout(x, seed=1, out=x), TypeError, "dropout.. got an unexpected keyword .*out"),
        (lambda x: bd.adaptive_avg_pool(x, 0), ValueError, "output_size"),
        (lambda x: bd.adaptive_avg_pool_backward(x[0], SHAPE), ValueError, "rank"),
    ],
)
def test_errors_come_when_the_graph_is_built(call, error, message):
    with pytest.raises(error, match=message):
        call(never_computed())


@pytest.mark.parametrize(
    "bring", [np.asarray, np.ndarray.tolist, lambda x: da.from_array(x.astype(x.dtype.newbyteorder()), 3)]
)
def test_arrays_as_users_bring_them(bring):
    x = sample(SHAPE, np.float64)
    assert_same(bd.max_pool(bring(x), 3, 2).compute(), bo.max_pool(x, 3, 2))
    assert_same(bd.dropout(bring(x), seed=1).compute(), bo.dropout(x, seed=1))


class InputMeter(Callback):
    """The most bytes that any task takes from other tasks."""

    most = 0

    def _pretask(self, key, graph, state):
        self.most = max(self.most, sum(sizeof(state["cache"][k]) for k in state["dependencies"][key]))


@pytest.mark.parametrize(("shape", "chunks"), [((512, 512, 4), (64, 64, 4)), ((64, 512, 32), (1, 512, 32))])
@pytest.mark.parametrize(
    "operation",
    [
        lambda x: bd.max_pool_backward(*bd.max_pool(x, (2, 3), 2, axes=(0, 1), return_argmax=True)),
        lambda x: bd.max_pool_backward(*bd.global_max_pool(x, axes=0, return_argmax=True)),
        lambda x: bd.adaptive_avg_pool(x, (3, 2), axes=(0, 1)),
        lambda x: bd.avg_pool(x, x.shape[0], axes=0),
        lambda x: bd.drop_block(x, 0.1, 2, seed=1, axes=1),
    ],
)
def test_no_task_takes_more_than_a_few_chunks(operation, shape, chunks):
    x = da.from_array(sample(shape), chunks)
    with InputMeter() as meter:
        operation(x).persist(optimize_graph=False)
    assert x.nbytes / 64 <= meter.most < x.nbytes / 5


def test_values_and_argmax_computed_together_pool_once(monkeypatch):
    calls, pool = [], halos.maximum
    monkeypatch.setattr(halos, "maximum", lambda *arguments: calls.append(1) or pool(*arguments))
    y, argmax = bd.max_pool(da.ones(SHAPE, chunks=(2, 3, 4, 4)), 2, return_argmax=True)
    dask.compute(y, argmax)
    assert len(calls) == 4


@pytest.mark.parametrize("scheduler", ["synchronous", "threads"])
def test_tasks_use_one_thread_and_limit_no_one_else(monkeypatch, scheduler):
    def count_on_new_thread():
        counts = []
        thread = threading.Thread(target=lambda: counts.append(bo.get_num_threads()))
        thread.start()
        thread.join()
        return counts[0]

    def pool_and_note_threads(*arguments):
        seen.add((bo.get_num_threads(), count_on_new_thread()))
        return pool(*arguments)

    seen, pool, before = set(), halos.maximum, (bo.get_num_threads(), count_on_new_thread())
    monkeypatch.setattr(halos, "maximum", pool_and_note_threads)
    bd.max_pool(da.ones(SHAPE, chunks=4), 2).compute(scheduler=scheduler)
    assert seen == {(1, before[1])}
    assert (bo.get_num_threads(), count_on_new_thread()) == before

    seen.clear()
    bo.set_num_threads(3)
    bd.max_pool(da.ones(SHAPE, chunks=4), 2).compute(scheduler=scheduler)
    assert seen == {(3, 3)}
