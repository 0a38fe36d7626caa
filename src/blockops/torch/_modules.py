"""PyTorch's dropout and pooling modules, with their forward passes on our kernels."""

from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import ArrayLike
from torch import Tensor, fx, nn

from .._core.arguments import as_tuple, frozen
from .._core.keys import NoiseShape, Seed, Shard
from . import functional
from ._noise import block_sizes, check_gaussian_rate, check_stddev


class _Dropout(nn.Module):
    """The seed belongs to a call: a module that counted its calls would break recomputation."""

    inplace: bool
    _function: Callable[..., Tensor]
    _settings: tuple[str, ...] = ("p",)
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


class Dropout(_Dropout, nn.Dropout):
    """`torch.nn.Dropout`. A call also takes `seed`, `shard`, `sample_ids` and `noise_shape`."""

    _function = staticmethod(functional.dropout)


class Dropout1d(_Dropout, nn.Dropout1d):
    """`torch.nn.Dropout1d`. A call also takes `seed`, `shard` and `sample_ids`."""

    _function = staticmethod(functional.dropout1d)


class Dropout2d(_Dropout, nn.Dropout2d):
    """`torch.nn.Dropout2d`. A call also takes `seed`, `shard` and `sample_ids`."""

    _function = staticmethod(functional.dropout2d)


class Dropout3d(_Dropout, nn.Dropout3d):
    """`torch.nn.Dropout3d`. A call also takes `seed`, `shard` and `sample_ids`."""

    _function = staticmethod(functional.dropout3d)


class AlphaDropout(_Dropout, nn.AlphaDropout):
    """`torch.nn.AlphaDropout`. A call also takes `seed`, `shard`, `sample_ids` and `noise_shape`."""

    _function = staticmethod(functional.alpha_dropout)
    _can_overwrite = False  # PyTorch's module ignores `inplace`


class FeatureAlphaDropout(_Dropout, nn.FeatureAlphaDropout):
    """`torch.nn.FeatureAlphaDropout`. A call also takes `seed`, `shard` and `sample_ids`."""

    _function = staticmethod(functional.feature_alpha_dropout)
    _can_overwrite = False  # PyTorch's module ignores `inplace`


class _Noise(_Dropout):
    """One that PyTorch lacks."""

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)}" for name in (*self._settings, "inplace"))


class GaussianDropout(_Noise):
    """`gaussian_dropout` in training. A call also takes `seed`, `shard`, `sample_ids` and `noise_shape`."""

    _function = staticmethod(functional.gaussian_dropout)

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        check_gaussian_rate(p)
        self.p, self.inplace = p, inplace


class GaussianNoise(_Noise):
    """`gaussian_noise` in training. A call also takes `seed`, `shard`, `sample_ids` and `noise_shape`."""

    _function, _settings = staticmethod(functional.gaussian_noise), ("stddev",)

    def __init__(self, stddev: float, inplace: bool = False) -> None:
        super().__init__()
        check_stddev(stddev)
        self.stddev, self.inplace = stddev, inplace


class DropBlock(_Noise):
    """`drop_block` in training. A call also takes `seed` and `sample_ids`."""

    _function, _settings = staticmethod(functional.drop_block), ("p", "block_size")

    def __init__(self, p: float, block_size: int | Sequence[int], inplace: bool = False) -> None:
        super().__init__()
        block_sizes(p, block_size, 2 if len(as_tuple(block_size)) == 2 else 3)
        self.p, self.block_size, self.inplace = p, frozen(block_size), inplace


class _Pool(nn.Module):
    _function: Callable[..., Any]
    _settings: tuple[str, ...]

    def forward(self, input: Tensor) -> Any:
        return self._function(input, *[getattr(self, name) for name in self._settings])


_MAXIMUM = "kernel_size", "stride", "padding", "dilation", "ceil_mode", "return_indices"
_AVERAGE = "kernel_size", "stride", "padding", "ceil_mode", "count_include_pad", "divisor_override"


class MaxPool1d(_Pool, nn.MaxPool1d):
    """`torch.nn.MaxPool1d` on blockops' kernels."""

    _function, _settings = staticmethod(functional.max_pool1d), _MAXIMUM


class MaxPool2d(_Pool, nn.MaxPool2d):
    """`torch.nn.MaxPool2d` on blockops' kernels."""

    _function, _settings = staticmethod(functional.max_pool2d), _MAXIMUM


class MaxPool3d(_Pool, nn.MaxPool3d):
    """`torch.nn.MaxPool3d` on blockops' kernels."""

    _function, _settings = staticmethod(functional.max_pool3d), _MAXIMUM


class AvgPool1d(_Pool, nn.AvgPool1d):
    """`torch.nn.AvgPool1d` on blockops' kernels."""

    _function, _settings = staticmethod(functional.avg_pool1d), _AVERAGE[:-1]


class AvgPool2d(_Pool, nn.AvgPool2d):
    """`torch.nn.AvgPool2d` on blockops' kernels."""

    _function, _settings = staticmethod(functional.avg_pool2d), _AVERAGE


class AvgPool3d(_Pool, nn.AvgPool3d):
    """`torch.nn.AvgPool3d` on blockops' kernels."""

    _function, _settings = staticmethod(functional.avg_pool3d), _AVERAGE


class AdaptiveMaxPool1d(_Pool, nn.AdaptiveMaxPool1d):
    """`torch.nn.AdaptiveMaxPool1d` on blockops' kernels."""

    _function, _settings = staticmethod(functional.adaptive_max_pool1d), ("output_size", "return_indices")


class AdaptiveMaxPool2d(_Pool, nn.AdaptiveMaxPool2d):
    """`torch.nn.AdaptiveMaxPool2d` on blockops' kernels."""

    _function, _settings = staticmethod(functional.adaptive_max_pool2d), ("output_size", "return_indices")


class AdaptiveMaxPool3d(_Pool, nn.AdaptiveMaxPool3d):
    """`torch.nn.AdaptiveMaxPool3d` on blockops' kernels."""

    _function, _settings = staticmethod(functional.adaptive_max_pool3d), ("output_size", "return_indices")


class AdaptiveAvgPool1d(_Pool, nn.AdaptiveAvgPool1d):
    """`torch.nn.AdaptiveAvgPool1d` on blockops' kernels."""

    _function, _settings = staticmethod(functional.adaptive_avg_pool1d), ("output_size",)


class AdaptiveAvgPool2d(_Pool, nn.AdaptiveAvgPool2d):
    """`torch.nn.AdaptiveAvgPool2d` on blockops' kernels."""

    _function, _settings = staticmethod(functional.adaptive_avg_pool2d), ("output_size",)


class AdaptiveAvgPool3d(_Pool, nn.AdaptiveAvgPool3d):
    """`torch.nn.AdaptiveAvgPool3d` on blockops' kernels."""

    _function, _settings = staticmethod(functional.adaptive_avg_pool3d), ("output_size",)
