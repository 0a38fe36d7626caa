"""PyTorch's dropout and pooling modules, with their forward passes on our kernels."""

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike
from torch import Tensor, fx, nn

from .._api.arguments import Seed, Shard
from . import functional


class _Dropout(nn.Module):
    """The seed belongs to a call: a module that counted its calls would break recomputation."""

    p: float
    inplace: bool
    _function: Callable[..., Tensor]
    _can_overwrite = True

    def forward(
        self,
        input: Tensor,
        *,
        seed: Seed | None = None,
        shard: Shard | None = None,
        sample_ids: Tensor | ArrayLike | None = None,
    ) -> Tensor:
        is_unplaced = seed is None and shard is None and sample_ids is None
        if isinstance(input, fx.Proxy) and is_unplaced and input.tracer.root is not self:
            # As a leaf of the graph, like PyTorch's own, the module still follows train() and eval().
            return input.tracer.create_proxy("call_module", input.tracer.path_of_module(self), (input,), {})
        inplace = self.inplace and self._can_overwrite
        return self._function(
            input, self.p, self.training, inplace, seed=seed, shard=shard, sample_ids=sample_ids
        )


class Dropout(_Dropout, nn.Dropout):
    """`torch.nn.Dropout`. A call also takes `seed`, `shard` and `sample_ids`."""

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
    """`torch.nn.AlphaDropout`. A call also takes `seed`, `shard` and `sample_ids`."""

    _function = staticmethod(functional.alpha_dropout)
    _can_overwrite = False  # PyTorch's module ignores `inplace`


class FeatureAlphaDropout(_Dropout, nn.FeatureAlphaDropout):
    """`torch.nn.FeatureAlphaDropout`. A call also takes `seed`, `shard` and `sample_ids`."""

    _function = staticmethod(functional.feature_alpha_dropout)
    _can_overwrite = False  # PyTorch's module ignores `inplace`


class MaxPool1d(nn.MaxPool1d):
    """`torch.nn.MaxPool1d` on blockops' kernels."""

    def forward(self, input: Tensor) -> Any:
        return functional.max_pool1d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.dilation,
            self.ceil_mode,
            self.return_indices,
        )


class MaxPool2d(nn.MaxPool2d):
    """`torch.nn.MaxPool2d` on blockops' kernels."""

    def forward(self, input: Tensor) -> Any:
        return functional.max_pool2d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.dilation,
            self.ceil_mode,
            self.return_indices,
        )


class MaxPool3d(nn.MaxPool3d):
    """`torch.nn.MaxPool3d` on blockops' kernels."""

    def forward(self, input: Tensor) -> Any:
        return functional.max_pool3d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.dilation,
            self.ceil_mode,
            self.return_indices,
        )


class AvgPool1d(nn.AvgPool1d):
    """`torch.nn.AvgPool1d` on blockops' kernels."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.avg_pool1d(
            input, self.kernel_size, self.stride, self.padding, self.ceil_mode, self.count_include_pad
        )


class AvgPool2d(nn.AvgPool2d):
    """`torch.nn.AvgPool2d` on blockops' kernels."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.avg_pool2d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.count_include_pad,
            self.divisor_override,
        )


class AvgPool3d(nn.AvgPool3d):
    """`torch.nn.AvgPool3d` on blockops' kernels."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.avg_pool3d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.count_include_pad,
            self.divisor_override,
        )


class AdaptiveMaxPool1d(nn.AdaptiveMaxPool1d):
    """`torch.nn.AdaptiveMaxPool1d` on blockops' kernels."""

    def forward(self, input: Tensor) -> Any:
        return functional.adaptive_max_pool1d(input, self.output_size, self.return_indices)


class AdaptiveMaxPool2d(nn.AdaptiveMaxPool2d):
    """`torch.nn.AdaptiveMaxPool2d` on blockops' kernels."""

    def forward(self, input: Tensor) -> Any:
        return functional.adaptive_max_pool2d(input, self.output_size, self.return_indices)


class AdaptiveMaxPool3d(nn.AdaptiveMaxPool3d):
    """`torch.nn.AdaptiveMaxPool3d` on blockops' kernels."""

    def forward(self, input: Tensor) -> Any:
        return functional.adaptive_max_pool3d(input, self.output_size, self.return_indices)


class AdaptiveAvgPool1d(nn.AdaptiveAvgPool1d):
    """`torch.nn.AdaptiveAvgPool1d` on blockops' kernels."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2d(nn.AdaptiveAvgPool2d):
    """`torch.nn.AdaptiveAvgPool2d` on blockops' kernels."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.adaptive_avg_pool2d(input, self.output_size)


class AdaptiveAvgPool3d(nn.AdaptiveAvgPool3d):
    """`torch.nn.AdaptiveAvgPool3d` on blockops' kernels."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.adaptive_avg_pool3d(input, self.output_size)
