"""The types of the functions' arguments and their readers, for adapters that take the same arguments."""

from .._core.arguments import Ints, Shape, as_shape, as_tuple, flag, frozen, probability, show
from .._core.arrays import (
    Array,
    as_array,
    as_column,
    as_comparables,
    as_floats,
    as_indices,
    compute_dtype,
    is_float,
    native,
)
from .._core.keys import STREAM_LENGTH, Key, NoiseShape, Seed, Shard, as_noise_shape, key_words, whole_of
from .._core.windows import Axis, OutputSize, Padding, fixed_divisor
from .._dense.argmax import Argmax
from .._dense.reductions import EXTREMA, Reduction, block_sizes, float_result, reduction_code
from .._dense.rules import Coefficients, adding, alpha
from .._dense.sequences import given_form, read_sequences
from .._dense.temporal import temporal_geometry
from .._sparse.blocks import SparseBlocks

__all__ = [
    "EXTREMA",
    "STREAM_LENGTH",
    "Argmax",
    "Array",
    "Axis",
    "Coefficients",
    "Ints",
    "Key",
    "NoiseShape",
    "OutputSize",
    "Padding",
    "Reduction",
    "Seed",
    "Shape",
    "Shard",
    "SparseBlocks",
    "adding",
    "alpha",
    "as_array",
    "as_column",
    "as_comparables",
    "as_floats",
    "as_indices",
    "as_noise_shape",
    "as_shape",
    "as_tuple",
    "block_sizes",
    "compute_dtype",
    "fixed_divisor",
    "flag",
    "float_result",
    "frozen",
    "given_form",
    "is_float",
    "key_words",
    "native",
    "probability",
    "read_sequences",
    "reduction_code",
    "show",
    "temporal_geometry",
    "whole_of",
]  # fmt: skip
