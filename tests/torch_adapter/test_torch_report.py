"""report(step): the calls that it lists, and what it leaves alone."""

import dataclasses
import mmap
import sys
from functools import partial
from itertools import count

import pytest

pytest.importorskip("torch")

import torch
from torch import nn
from torch.nn import functional as stock
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint
from torch_support import assert_equal, randn, seeded

import blockops.torch as bt
from blockops.torch import _report, _tiled_attention

report = partial(bt.report, repeats=1)
attend = stock.scaled_dot_product_attention
needs_wide_vectors = pytest.mark.skipif(
    not _tiled_attention.HAS_WIDE_VECTORS, reason="PyTorch keeps the call"
)


def listed(calls):
    return {(each.operation, each.shape, each.times) for each in calls}


def test_calls_that_are_taken_are_counted_by_shape():
    x = randn(2, 3, 8, 8).requires_grad_()

    def step():
        y = stock.dropout(stock.dropout(stock.dropout(x), training=False))
        y = bt.functional.dropout(stock.max_pool2d(y, 2))
        attend(y, y, y, dropout_p=0.1).sum().backward()

    found, large, small = report(step), (2, 3, 8, 8), (2, 3, 4, 4)
    assert listed(found.taken) == {
        ("dropout", large, 2),
        ("max_pool2d", large, 1),
        ("max_pool2d backward", small, 1),
        ("dropout", small, 2),
        ("attention", small, 1),
        ("attention backward", small, 1),
    }
    assert not found.missed
    rows = [line.split() for line in str(found).splitlines() if line.startswith("max_pool2d  ")]
    assert [(" ".join(row[1:-2]), row[-1]) for row in rows] == [("2 x 3 x 8 x 8 1", "taken")]


X, WIDE = randn(2, 40, 16), randn(1, 1, 2, 256, 4)
LAYER = seeded(nn.MultiheadAttention, 16, 4, batch_first=True)
ENCODER = seeded(nn.TransformerEncoderLayer, 16, 4, 8, batch_first=True).eval()
MISSES = {
    "need_weights=False": lambda: LAYER(X, X, X),
    "need_weights=True": lambda: LAYER(X, X, X, attn_mask=randn(40, 40), average_attn_weights=False),
    "set_fastpath_enabled": lambda: torch.no_grad()(ENCODER)(X),
    "written out": lambda: stock.linear((X @ X.mT).softmax(-1) @ X, X[0]),
    "attn_implementation": lambda: torch.einsum("bqk,bkd->bqd", (X @ X.mT).softmax(-1), X),
    "few queries": lambda: attend(X[None, :, :1], X[None], X[None]),
    "without the pooling kernel": lambda: stock.adaptive_avg_pool2d(X, 1),
    "no kernel for these": lambda: stock.avg_pool2d(X.long(), 2),
    "not dense CPU": lambda: stock.dropout(X.to("meta")),
    "sdpa_kernel": lambda: sdpa_kernel(SDPBackend.MATH)(attend)(WIDE, WIDE, WIDE),
    "use_reentrant=True": lambda: checkpoint(attend, WIDE, WIDE, WIDE, use_reentrant=False),
}


@pytest.mark.parametrize("words", MISSES)
def test_a_miss_has_its_reason_and_remedy(words):
    if words in ("sdpa_kernel", "use_reentrant=True") and not _tiled_attention.HAS_WIDE_VECTORS:
        pytest.skip("the CPU is the first reason")
    found = report(MISSES[words])
    (missed,) = found.missed
    assert words in missed.reason + missed.remedy and missed.times == 1 and not found.taken
    assert words in " ".join(str(found).split()) and "missed [1]" in str(found)


@needs_wide_vectors
def test_the_remedies_work():
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        for step in (lambda: LAYER(X, X, X, need_weights=False), MISSES["set_fastpath_enabled"]):
            found = report(step)
            assert listed(found.taken) == {("attention", (2, 4, 40, 4), 1)} and not found.missed
    finally:
        torch.backends.mha.set_fastpath_enabled(True)


def test_a_softmax_that_is_no_attention_is_not_listed():
    found = report(lambda: ((X @ X.mT)[:, :3].softmax(-1), X @ X.mT))
    assert not found.missed and "no dropout, pooling or attention" in str(found)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_inductors_dropout_is_a_miss():
    torch.compiler.reset()
    (missed,) = report(partial(torch.compile(lambda x: stock.dropout(x)), X)).missed
    assert 'backend="blockops"' in missed.remedy


def test_each_side_gets_its_own_median(monkeypatch):
    now, calls = [0.0], count()

    def step():
        now[0] += (2 if bt.is_enabled() else 6) + 100 * (next(calls) in (0, 1, 6, 7))

    monkeypatch.setattr(_report.time, "perf_counter", lambda: now[0])
    found = bt.report(step, repeats=3)
    assert (found.stock_seconds, found.blockops_seconds, found.speedup, next(calls)) == (6, 2, 3, 10)


@pytest.mark.parametrize("switch", [bt.disable, bt.enable, partial(bt.enable, pooling=False)])
@pytest.mark.parametrize("fails_at", [None, 0, 3, 5])
def test_the_switch_and_the_generator_are_left_alone(switch, fails_at):
    x, calls = torch.ones(99, requires_grad=True), count()

    def step():
        x.grad = None
        y = checkpoint(stock.dropout, x, use_reentrant=True)
        y.sum().backward()
        assert_equal(x.grad, y)
        if next(calls) == fails_at:
            raise KeyError

    switch()
    before = bt._glue.get_switch(), torch.get_rng_state()
    if fails_at is None:
        report(step)
    else:
        with pytest.raises(KeyError):
            report(step)
    assert_equal((bt._glue.get_switch(), torch.get_rng_state()), before)
    step()  # it meets the states that the report's own calls have logged


@pytest.mark.skipif(sys.platform != "linux", reason="faults are counted on Linux alone")
def test_page_faults_are_counted_and_shown_if_they_matter():
    def touch():
        for _ in range(4):
            with mmap.mmap(-1, 256 * mmap.PAGESIZE) as memory:
                memory[:: mmap.PAGESIZE] = bytes(256)

    found = report(touch)
    assert found.page_faults >= 1024 > report(int).page_faults and found.page_fault_share > 0
    for share in (0.04, 0.06):
        assert ("MALLOC_MMAP_MAX_" in str(dataclasses.replace(found, page_fault_share=share))) == (
            share > 0.05
        )


def test_refusals():
    with pytest.raises(TypeError, match="step must be a function"):
        report(X)
    with pytest.raises(ValueError, match="repeats must be at least 1"):
        bt.report(int, repeats=0)
    with pytest.raises(ValueError, match="turns blockops on itself"):
        report(bt.enable(lambda: stock.dropout(X)))
    with torch.autograd.profiler.profile(), pytest.raises(RuntimeError, match="another profile"):
        report(int)
    assert not bt.is_enabled()
