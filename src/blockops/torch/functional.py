"""The dropout, pooling and attention of `torch.nn.functional`, with the same arguments and results.

The dropout functions take three more keywords, which mean what they do in `blockops.dropout`:
`seed` (by default one draw from PyTorch's CPU generator), `shard` and `sample_ids`.
Those of single elements take `noise_shape` too. `padding` may be anything that `blockops.max_pool` takes.

Contiguous and channels-last tensors are read without a copy, and results have the strides of PyTorch's. The
kernels keep within both `torch.set_num_threads` and `blockops.set_num_threads`. For backward, max and min
pooling save one byte for each output, two if a window has over 256 elements, and four over 65,536.

Where a call falls back to PyTorch, Gaussian noise and DropBlock have other draws of the same distribution,
and min pooling has the error messages of max pooling. The signatures in `torch.ops.blockops` are internal.
"""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike
from torch import Tensor

from .._core.keys import NoiseShape, Seed, Shard
from .._operations.front_ends import variant
from .._operations.sequences import Reduction
from . import _stock as stock
from ._arguments import check_flag, check_number
from ._attention import route_attention
from ._dropout import route_dropout
from ._noise import route_drop_block, route_gaussian
from ._operators import ALPHA, GAUSSIAN, GAUSSIAN_NOISE, SCALE
from ._pooling import route_average, route_extremum
from ._sequences import route_sequences
from ._windows import adaptive_windows, average_windows, max_windows

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "alpha_dropout",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "drop_block",
    "dropout",
    "dropout1d",
    "dropout2d",
    "dropout3d",
    "feature_alpha_dropout",
    "gaussian_dropout",
    "gaussian_noise",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "min_pool1d",
    "min_pool2d",
    "min_pool3d",
    "scaled_dot_product_attention",
    "sequence_pool",
]

_Sizes = int | Sequence[int]
_Padding = int | str | Sequence[int | Sequence[int]]
_OutputSize = int | Sequence[int | None] | None


def dropout(
    input: Tensor,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
    *,
    seed: Seed | None = None,
    shard: Shard | None = None,
    sample_ids: Tensor | ArrayLike | None = None,
    noise_shape: NoiseShape = None,
) -> Tensor:
    """Zeroes each element with probability `p`, and scales the rest by `1 / (1 - p)`.

    Parameters
    ----------
    input, p, training, inplace
        As in `torch.nn.functional.dropout`.
    seed : int or Key, optional
        It gives the mask of `blockops.dropout`, and PyTorch's generator does not move. The default is one
        draw from that generator.
    shard : Shard, optional
        Where the input lies in a larger tensor, whose mask it shares.
    sample_ids : Tensor or array_like, optional
        One id for each row of axis 0. A row's mask then depends on its id, and not on its position.
    noise_shape : sequence, optional
        The shape of the mask, which broadcasts to the input. None stands for the size of that axis.

    Raises
    ------
    TypeError
        If one of the last four is given, and the input is not a dense CPU tensor of floats.
    NotImplementedError
        If one of the last four is given under a `torch.func` transform.

    Notes
    -----
    A CPU `DTensor` gets the mask of the whole tensor, which the keywords then describe. The result keeps
    `Shard` and `Replicate` placements. Any other placement is first made `Replicate`.
    """
    where = seed, shard, sample_ids, noise_shape
    return route_dropout(stock.dropout, SCALE, input, p, training, inplace, *where)


def _drop_channels(
    name: str,
    input: Tensor,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
    *,
    seed: Seed | None = None,
    shard: Shard | None = None,
    sample_ids: Tensor | ArrayLike | None = None,
) -> Tensor:
    return route_dropout(getattr(stock, name), SCALE, input, p, training, inplace, seed, shard, sample_ids)


dropout1d = variant(_drop_channels, "dropout1d", "Drops whole channels of `(N, C, L)` or `(C, L)`.")
dropout2d = variant(_drop_channels, "dropout2d", "Drops whole channels of `(N, C, H, W)`.")
dropout3d = variant(
    _drop_channels, "dropout3d", "Drops whole channels of `(N, C, D, H, W)` or `(C, D, H, W)`."
)


def alpha_dropout(
    input: Tensor,
    p: float = 0.5,
    training: bool = False,
    inplace: bool = False,
    *,
    seed: Seed | None = None,
    shard: Shard | None = None,
    sample_ids: Tensor | ArrayLike | None = None,
    noise_shape: NoiseShape = None,
) -> Tensor:
    """Dropout that keeps the mean and variance of a SELU network."""
    where = seed, shard, sample_ids, noise_shape
    return route_dropout(stock.alpha_dropout, ALPHA, input, p, training, inplace, *where)


def feature_alpha_dropout(
    input: Tensor,
    p: float = 0.5,
    training: bool = False,
    inplace: bool = False,
    *,
    seed: Seed | None = None,
    shard: Shard | None = None,
    sample_ids: Tensor | ArrayLike | None = None,
) -> Tensor:
    """Alpha dropout of whole channels of `(N, C, ...)`."""
    return route_dropout(
        stock.feature_alpha_dropout, ALPHA, input, p, training, inplace, seed, shard, sample_ids
    )


def gaussian_dropout(
    input: Tensor,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
    *,
    seed: Seed | None = None,
    shard: Shard | None = None,
    sample_ids: Tensor | ArrayLike | None = None,
    noise_shape: NoiseShape = None,
) -> Tensor:
    """Multiplies each element by a normal draw of mean 1 and variance `p / (1 - p)`."""
    return route_gaussian(GAUSSIAN, input, p, training, inplace, seed, shard, sample_ids, noise_shape)


def gaussian_noise(
    input: Tensor,
    stddev: float,
    training: bool = True,
    inplace: bool = False,
    *,
    seed: Seed | None = None,
    shard: Shard | None = None,
    sample_ids: Tensor | ArrayLike | None = None,
    noise_shape: NoiseShape = None,
) -> Tensor:
    """Adds to each element a normal draw of mean 0."""
    return route_gaussian(
        GAUSSIAN_NOISE, input, stddev, training, inplace, seed, shard, sample_ids, noise_shape
    )


def drop_block(
    input: Tensor,
    p: float,
    block_size: _Sizes,
    training: bool = True,
    inplace: bool = False,
    *,
    seed: Seed | None = None,
    sample_ids: Tensor | ArrayLike | None = None,
) -> Tensor:
    """`blockops.drop_block` over the 1 to 3 last axes of `(N, C, ...)`.

    A `DTensor` whose placement cuts through its samples is first made `Replicate`.
    """
    return route_drop_block(input, p, block_size, training, inplace, seed, sample_ids)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    seed: Seed | None = None,
    sample_ids: Tensor | ArrayLike | None = None,
) -> Tensor:
    """PyTorch's attention, a tile at a time. The mask is `dropout`'s on the whole array of weights.

    Parameters
    ----------
    query, key, value : Tensor
        float16, bfloat16, float32 or float64, with any strides. Leading axes broadcast.
    attn_mask : Tensor, optional
        Bools that are true where a key is seen, or numbers to add, which may need a gradient. It broadcasts
        to the weights.
    dropout_p : float
        The probability that a weight is dropped.
    is_causal : bool
        Whether query `i` sees only the keys up to `i`.
    scale : float, optional
        The factor of the scores. The default is one over the square root of the query's width.
    enable_gqa : bool
        Whether keys and values may have fewer heads than the query. They are not repeated in memory.
    seed, sample_ids : optional
        As in `dropout`. Here they also work under `torch.func`.

    Returns
    -------
    Tensor
        It has the dtype and strides of PyTorch's result.

    Notes
    -----
    Backward keeps the inputs, the unrounded result, one number for each row, and the seed. They are copies
    wherever PyTorch would let you change the originals after the call. `FlopCounterMode` gives the count of
    the unfused form.
    """
    check_number("dropout_p", dropout_p)
    check_number("scale", 1.0 if scale is None else scale)
    check_flag("is_causal", is_causal)
    check_flag("enable_gqa", enable_gqa)
    tensors = query, key, value, attn_mask
    out = route_attention(tensors, dropout_p, is_causal, scale, enable_gqa, seed, sample_ids)
    if out is None:
        return stock.scaled_dot_product_attention(
            *tensors, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
        )
    return out


def _extremum(
    name: str,
    input: Tensor,
    kernel_size: _Sizes,
    stride: _Sizes | None = None,
    padding: _Padding = 0,
    dilation: _Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    return route_extremum(
        name, max_windows, return_indices, input, kernel_size, stride, padding, dilation, ceil_mode
    )


max_pool1d = variant(
    _extremum, "max_pool1d", "The maximum of each window over the last axis, or `(maxima, indices)`."
)
max_pool2d = variant(
    _extremum, "max_pool2d", "The maximum of each window over the last two axes, or `(maxima, indices)`."
)
max_pool3d = variant(
    _extremum, "max_pool3d", "The maximum of each window over the last three axes, or `(maxima, indices)`."
)
min_pool1d = variant(
    _extremum, "min_pool1d", "The minimum of each window over the last axis, or `(minima, indices)`."
)
min_pool2d = variant(
    _extremum, "min_pool2d", "The minimum of each window over the last two axes, or `(minima, indices)`."
)
min_pool3d = variant(
    _extremum, "min_pool3d", "The minimum of each window over the last three axes, or `(minima, indices)`."
)


def avg_pool1d(
    input: Tensor,
    kernel_size: _Sizes,
    stride: _Sizes | None = None,
    padding: _Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window over the last axis."""
    window = kernel_size, () if stride is None else stride, padding, ceil_mode
    return route_average("avg_pool1d", average_windows, input, *window, count_include_pad)


def _average(
    name: str,
    input: Tensor,
    kernel_size: _Sizes,
    stride: _Sizes | None = None,
    padding: _Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    window = kernel_size, () if stride is None else stride, padding, ceil_mode
    return route_average(name, average_windows, input, *window, count_include_pad, divisor_override)


avg_pool2d = variant(_average, "avg_pool2d", "The mean of each window over the last two axes.")
avg_pool3d = variant(_average, "avg_pool3d", "The mean of each window over the last three axes.")


def adaptive_max_pool1d(input: Tensor, output_size: _OutputSize, return_indices: bool = False) -> Any:
    """Max pooling of the last axis to `output_size`, or `(maxima, indices)`."""
    return route_extremum("adaptive_max_pool1d", adaptive_windows, return_indices, input, output_size)


def adaptive_max_pool2d(input: Tensor, output_size: _OutputSize, return_indices: bool = False) -> Any:
    """Max pooling of the last two axes to `output_size`, or `(maxima, indices)`."""
    return route_extremum("adaptive_max_pool2d", adaptive_windows, return_indices, input, output_size)


def adaptive_max_pool3d(input: Tensor, output_size: _OutputSize, return_indices: bool = False) -> Any:
    """Max pooling of the last three axes to `output_size`, or `(maxima, indices)`."""
    return route_extremum("adaptive_max_pool3d", adaptive_windows, return_indices, input, output_size)


def adaptive_avg_pool1d(input: Tensor, output_size: _OutputSize) -> Tensor:
    """Average pooling of the last axis to `output_size`."""
    return route_average("adaptive_avg_pool1d", adaptive_windows, input, output_size)


def adaptive_avg_pool2d(input: Tensor, output_size: _OutputSize) -> Tensor:
    """Average pooling of the last two axes to `output_size`."""
    return route_average("adaptive_avg_pool2d", adaptive_windows, input, output_size)


def adaptive_avg_pool3d(input: Tensor, output_size: _OutputSize) -> Tensor:
    """Average pooling of the last three axes to `output_size`."""
    return route_average("adaptive_avg_pool3d", adaptive_windows, input, output_size)


def sequence_pool(
    input: Tensor,
    reduction: Reduction = "mean",
    *,
    lengths: Tensor | ArrayLike | None = None,
    mask: Tensor | ArrayLike | None = None,
    offsets: Tensor | ArrayLike | None = None,
) -> Tensor:
    """`blockops.sequence_pool` of floats, with autograd. PyTorch has no namesake.

    >>> import torch
    >>> sequence_pool(torch.tensor([[[1.0], [3.0], [9.0]]]), lengths=[2])
    tensor([[2.]])
    """
    return route_sequences(input, reduction, {"lengths": lengths, "mask": mask, "offsets": offsets})
