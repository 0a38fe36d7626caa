"""PyTorch's dropout and pooling modules, with their forward passes on our kernels."""

import inspect
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

from numpy.typing import ArrayLike
from torch import Tensor, fx, nn

from .._core.arguments import frozen, probability
from .._core.keys import NoiseShape, Seed, Shard
from .._kernels import check_block_size
from .._operations.random import deviation, gaussian_rate
from . import functional
from ._arguments import read_rate


class _Module(nn.Module):
    """A subclass names its function, and has an attribute for each argument of that before `training`."""

    _function: Callable[..., Any]
    _settings: tuple[str, ...]

    def __init_subclass__(cls, function: Callable[..., Any] | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if function is not None:
            _, *names = inspect.signature(function).parameters
            cls._function = staticmethod(function)
            cls._settings = tuple(takewhile(lambda name: name != "training", names))


class _Dropout(_Module):
    """The seed belongs to a call: a module that counted its calls would break recomputation."""

    inplace: bool
    _can_overwrite = True

    def forward(
        self,
        input: Tensor,
        *,
        seed: Seed | None = None,
        shard: Shard | None = None,
        sample_ids: Tensor | ArrayLike | None = None,
        noise_shape: NoiseShape = None,
    ) -> Tensor:
        given = {"seed": seed, "shard": shard, "sample_ids": sample_ids, "noise_shape": noise_shape}
        where = {name: value for name, value in given.items() if value is not None}
        if isinstance(input, fx.Proxy) and not where and input.tracer.root is not self:
            # As a leaf of the graph, like PyTorch's own, the module still follows train() and eval().
            return input.tracer.create_proxy("call_module", input.tracer.path_of_module(self), (input,), {})
        settings = [getattr(self, name) for name in self._settings]
        return self._function(input, *settings, self.training, self.inplace and self._can_overwrite, **where)


class Dropout(_Dropout, nn.Dropout, function=functional.dropout):
    """`torch.nn.Dropout`. A call also takes `seed`, `shard`, `sample_ids` and `noise_shape`."""


class Dropout1d(_Dropout, nn.Dropout1d, function=functional.dropout1d):
    """`torch.nn.Dropout1d`. A call also takes `seed`, `shard` and `sample_ids`."""


class Dropout2d(_Dropout, nn.Dropout2d, function=functional.dropout2d):
    """`torch.nn.Dropout2d`. A call also takes `seed`, `shard` and `sample_ids`."""


class Dropout3d(_Dropout, nn.Dropout3d, function=functional.dropout3d):
    """`torch.nn.Dropout3d`. A call also takes `seed`, `shard` and `sample_ids`."""


class AlphaDropout(_Dropout, nn.AlphaDropout, function=functional.alpha_dropout):
    """`torch.nn.AlphaDropout`. A call also takes `seed`, `shard`, `sample_ids` and `noise_shape`."""

    _can_overwrite = False  # PyTorch's module ignores `inplace`


class FeatureAlphaDropout(_Dropout, nn.FeatureAlphaDropout, function=functional.feature_alpha_dropout):
    """`torch.nn.FeatureAlphaDropout`. A call also takes `seed`, `shard` and `sample_ids`."""

    _can_overwrite = False  # PyTorch's module ignores `inplace`


class _Noise(_Dropout):
    """One that PyTorch lacks."""

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)}" for name in (*self._settings, "inplace"))


class GaussianDropout(_Noise, function=functional.gaussian_dropout):
    """`gaussian_dropout` in training. A call also takes `seed`, `shard`, `sample_ids` and `noise_shape`."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        read_rate("p", p, gaussian_rate)
        self.p, self.inplace = p, inplace


class GaussianNoise(_Noise, function=functional.gaussian_noise):
    """`gaussian_noise` in training. A call also takes `seed`, `shard`, `sample_ids` and `noise_shape`."""

    def __init__(self, stddev: float, inplace: bool = False) -> None:
        super().__init__()
        read_rate("stddev", stddev, deviation)
        self.stddev, self.inplace = stddev, inplace


class DropBlock(_Noise, function=functional.drop_block):
    """`drop_block` in training. A call also takes `seed` and `sample_ids`."""

    def __init__(self, p: float, block_size: int | Sequence[int], inplace: bool = False) -> None:
        super().__init__()
        read_rate("p", p, probability)
        check_block_size(None, block_size)
        self.p, self.block_size, self.inplace = p, frozen(block_size), inplace


class _Pool(_Module):
    def forward(self, input: Tensor) -> Any:
        return self._function(input, *[getattr(self, name) for name in self._settings])


class MaxPool1d(_Pool, nn.MaxPool1d, function=functional.max_pool1d):
    """`torch.nn.MaxPool1d` on blockops' kernels."""


class MaxPool2d(_Pool, nn.MaxPool2d, function=functional.max_pool2d):
    """`torch.nn.MaxPool2d` on blockops' kernels."""


class MaxPool3d(_Pool, nn.MaxPool3d, function=functional.max_pool3d):
    """`torch.nn.MaxPool3d` on blockops' kernels."""


class _MinPool(_Pool):
    """It is no subclass of PyTorch's max pooling, which converters would take it for."""

    def __init__(
        self,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] | None = None,
        padding: int | str | Sequence[int | Sequence[int]] = 0,
        dilation: int | Sequence[int] = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.dilation = padding, dilation
        self.return_indices, self.ceil_mode = return_indices, ceil_mode

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)}" for name in self._settings[:-1])


class MinPool1d(_MinPool, function=functional.min_pool1d):
    """`min_pool1d`, with the arguments of `torch.nn.MaxPool1d`."""


class MinPool2d(_MinPool, function=functional.min_pool2d):
    """`min_pool2d`, with the arguments of `torch.nn.MaxPool2d`."""


class MinPool3d(_MinPool, function=functional.min_pool3d):
    """`min_pool3d`, with the arguments of `torch.nn.MaxPool3d`."""


class AvgPool1d(_Pool, nn.AvgPool1d, function=functional.avg_pool1d):
    """`torch.nn.AvgPool1d` on blockops' kernels."""


class AvgPool2d(_Pool, nn.AvgPool2d, function=functional.avg_pool2d):
    """`torch.nn.AvgPool2d` on blockops' kernels."""


class AvgPool3d(_Pool, nn.AvgPool3d, function=functional.avg_pool3d):
    """`torch.nn.AvgPool3d` on blockops' kernels."""


class AdaptiveMaxPool1d(_Pool, nn.AdaptiveMaxPool1d, function=functional.adaptive_max_pool1d):
    """`torch.nn.AdaptiveMaxPool1d` on blockops' kernels."""


class AdaptiveMaxPool2d(_Pool, nn.AdaptiveMaxPool2d, function=functional.adaptive_max_pool2d):
    """`torch.nn.AdaptiveMaxPool2d` on blockops' kernels."""


class AdaptiveMaxPool3d(_Pool, nn.AdaptiveMaxPool3d, function=functional.adaptive_max_pool3d):
    """`torch.nn.AdaptiveMaxPool3d` on blockops' kernels."""


class AdaptiveAvgPool1d(_Pool, nn.AdaptiveAvgPool1d, function=functional.adaptive_avg_pool1d):
    """`torch.nn.AdaptiveAvgPool1d` on blockops' kernels."""


class AdaptiveAvgPool2d(_Pool, nn.AdaptiveAvgPool2d, function=functional.adaptive_avg_pool2d):
    """`torch.nn.AdaptiveAvgPool2d` on blockops' kernels."""


class AdaptiveAvgPool3d(_Pool, nn.AdaptiveAvgPool3d, function=functional.adaptive_avg_pool3d):
    """`torch.nn.AdaptiveAvgPool3d` on blockops' kernels."""
