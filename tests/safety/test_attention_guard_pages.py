"""Attention touches no byte outside its arrays, whatever their lengths and widths leave of a vector."""

import numpy as np
import pytest
from guarded_memory import Guard
from support import FLOATS, sample

from blockops import _kernels


@pytest.mark.parametrize("side", ["start", "end"])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("order", ["C", "F"])
def test_arrays_that_meet_a_guard_page(isa, side, dtype, order):
    guard, sums = Guard(side), np.float64 if dtype == np.float64 else np.float32
    for size, mask_dtype in zip((1, 3, 7, 17, 33, 259), [dtype, bool, np.float32] * 2, strict=True):
        kinds = dtype, dtype, dtype, mask_dtype, dtype
        *inputs, grad = (guard.copy(np.asarray(sample((size, size), kind), order=order)) for kind in kinds)
        out, log_sums = guard.empty((size, size), sums), guard.empty((size, 1), sums)
        gradients = tuple(None if x.dtype == bool else guard.copy(np.zeros_like(x, sums)) for x in inputs)
        call = _kernels.Attention(*inputs, _kernels.Mask(0.1, 1), 0.1, False)
        call.forward(out, log_sums)
        call.backward(guard.copy(out.astype(dtype)), log_sums, grad, gradients)
        assert np.isfinite(gradients[0]).all()
