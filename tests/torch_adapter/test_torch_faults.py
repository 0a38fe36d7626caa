"""The adapter has the core's care for long sums, and its refusals."""

import sys

import pytest

pytest.importorskip("torch")

import numpy as np
import torch
from support import OnlyDLPack
from torch.nn import functional as stock
from wrong_arguments import assert_all_are_refused

import blockops.torch as bt
from blockops.torch import functional as ours


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("library", [stock, ours], ids=["enabled", "explicit"])
def test_many_windows_share_one_maximum(library, memory_format, dtype):
    x = torch.zeros(1, 3, 1, 2, dtype=dtype).to(memory_format=memory_format).requires_grad_()
    with bt.enable():
        y = library.adaptive_max_pool2d(x, (256, 512))
        y.backward(torch.full_like(y, 0.1))
    torch.testing.assert_close(x.grad, torch.full_like(x, 0.1) * 2**16, rtol=1e-6, atol=0)


def test_a_right_window_does_not_vouch_for_an_equal_wrong_one():
    x = torch.ones(1, 1, 4, 4)
    for _ in range(2):
        ours.max_pool2d(x, (1, 2), padding="same")
        with pytest.raises(TypeError, match="kernel_size must be an integer, got True"):
            ours.max_pool2d(x, (True, 2), padding="same")


def test_steps_are_read_as_the_core_reads_them():
    x = torch.ones(2, 3, 1)
    assert ours.sequence_pool(x, "sum", lengths=OnlyDLPack([3, 1])).tolist() == [[3], [1]]
    assert ours.sequence_pool(x, "sum", lengths=np.array([3, 1], ">i4")).tolist() == [[3], [1]]
    with pytest.raises(ValueError, match="lengths"):
        ours.sequence_pool(x, lengths=range(10**10))


def test_sample_ids_and_seeds_are_read_as_the_core_reads_them():
    x, seed = torch.ones(2, 50), np.random.SeedSequence(1)
    expected = ours.dropout(x, seed=int(seed.generate_state(1, np.uint64)[0]), sample_ids=[5, 1])
    assert torch.equal(ours.dropout(x, seed=seed, sample_ids=OnlyDLPack([5, 1])), expected)
    for endless in (np.broadcast_to(1, 2**40), range(10**10)):
        with pytest.raises(ValueError, match="sample_ids"):
            ours.dropout(x, seed=0, sample_ids=endless)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and sets a Linux limit")
def test_wrong_arguments():
    assert_all_are_refused("wrong_torch_arguments", 0, least_calls=23)


@pytest.mark.parametrize("p", [np.float32(0.5), np.array(0.5), torch.tensor(0.5)], ids=repr)
def test_any_single_number_is_a_rate_or_a_flag(p):
    x = torch.ones(2, 50)
    assert torch.equal(ours.dropout(x, p, np.True_, None, seed=1), ours.dropout(x, seed=1))
