"""Inputs that every contender reads from the same memory, and the check of their results."""

from typing import Any

import ml_dtypes
import numpy as np
import torch

from blockops import _kernels

DTYPES = {"bfloat16": ml_dtypes.bfloat16}
TOLERANCES = {"float16": 1e-2, "bfloat16": 6e-2, "float32": 1e-4, "float64": 1e-10}


def random_array(shape: tuple[int, ...], dtype: str = "float32", channels_last: bool = False) -> np.ndarray:
    """`shape` is (N, C, ...) in either memory layout. The memory is aligned as PyTorch's own is."""
    stored = (shape[0], *shape[2:], shape[1]) if channels_last else shape
    values = np.random.default_rng(0).standard_normal(stored, np.float32)
    array = _kernels.empty(stored, np.dtype(DTYPES.get(dtype, dtype)))
    array[...] = values if "float" in dtype else np.abs(values) * 20
    return np.moveaxis(array, -1, 1) if channels_last else array


def as_tensor(array: np.ndarray) -> torch.Tensor:
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _as_doubles(value: Any) -> np.ndarray:
    if isinstance(value, torch.Tensor):
        return value.detach().to_dense().double().numpy()
    return np.asarray(value, np.float64)


def check_close(name: str, result: Any, expected: np.ndarray) -> None:
    values, wanted = _as_doubles(result).reshape(expected.shape), _as_doubles(expected)
    allowed = TOLERANCES.get(expected.dtype.name, 0) * max(1, np.abs(wanted).max())
    if not np.abs(values - wanted).max() <= allowed:
        raise AssertionError(f"the result of {name} differs by {np.abs(values - wanted).max()}")
