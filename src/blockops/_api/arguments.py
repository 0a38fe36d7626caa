"""The types of the functions' arguments and their readers, for adapters that take the same arguments."""

from .._core.arguments import Ints, Shape, as_shape, flag, frozen, show
from .._core.arrays import Array, as_array, as_comparables, as_floats, as_indices, compute_dtype
from .._core.keys import STREAM_LENGTH, Key, NoiseShape, Seed, Shard, as_noise_shape, key_words, whole_of
from .._core.windows import Axis, OutputSize, Padding, fixed_divisor
from .._dense.argmax import Argmax
from .._dense.rules import Coefficients
from .._dense.temporal import temporal_geometry
from .._sparse.blocks import SparseBlocks

__all__ = [
    "STREAM_LENGTH", "Argmax", "Array", "Axis", "Coefficients", "Ints", "Key", "NoiseShape", "OutputSize",
    "Padding", "Seed", "Shape", "Shard", "SparseBlocks", "as_array", "as_comparables", "as_floats",
    "as_indices", "as_noise_shape", "as_shape", "compute_dtype", "fixed_divisor", "flag", "frozen",
    "key_words", "show", "temporal_geometry", "whole_of",
]  # fmt: skip
