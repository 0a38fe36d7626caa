"""The pooling layers. A call that blockops refuses, such as one on integers, goes to Keras's own code."""

import contextlib
from typing import Any

import keras

from ._backend import backend, replacement


class _Pooling(keras.layers.Layer):
    def call(self, inputs: Any) -> Any:
        if backend.takes(inputs):
            with contextlib.suppress(TypeError, ValueError):
                return self._pool(inputs, self.data_format == "channels_last")
        return super().call(inputs)

    def _pool(self, x: Any, channels_last: bool) -> Any:
        raise NotImplementedError


class _Windows(_Pooling):
    def _pool(self, x: Any, channels_last: bool) -> Any:
        window = self.pool_size, self.strides, self.padding.lower()
        if self.pool_mode == "max":
            return backend.pool("max_pool", x, channels_last, *window)
        return backend.pool("avg_pool", x, channels_last, *window, count_include_pad=False)


class _Adaptive(_Pooling):
    _function: str

    def _pool(self, x: Any, channels_last: bool) -> Any:
        return backend.pool(self._function, x, channels_last, self.output_size)


class _Global(_Pooling):
    _function: str

    def _pool(self, x: Any, channels_last: bool) -> Any:
        y = backend.pool(self._function, x, channels_last, 1)
        return y if self.keepdims else y.reshape(x.shape[0], x.shape[-1 if channels_last else 1])


@replacement
class MaxPooling1D(_Windows, keras.layers.MaxPooling1D):
    """The maximum of each window over one axis."""


@replacement
class MaxPooling2D(_Windows, keras.layers.MaxPooling2D):
    """The maximum of each window over two axes."""


@replacement
class MaxPooling3D(_Windows, keras.layers.MaxPooling3D):
    """The maximum of each window over three axes."""


@replacement
class AveragePooling1D(_Windows, keras.layers.AveragePooling1D):
    """The mean of each window over one axis."""


@replacement
class AveragePooling2D(_Windows, keras.layers.AveragePooling2D):
    """The mean of each window over two axes."""


@replacement
class AveragePooling3D(_Windows, keras.layers.AveragePooling3D):
    """The mean of each window over three axes."""


@replacement
class AdaptiveMaxPooling1D(_Adaptive, keras.layers.AdaptiveMaxPooling1D):
    """The maximum of windows that bring one axis to `output_size`."""

    _function = "adaptive_max_pool"


@replacement
class AdaptiveMaxPooling2D(_Adaptive, keras.layers.AdaptiveMaxPooling2D):
    """The maximum of windows that bring two axes to `output_size`."""

    _function = "adaptive_max_pool"


@replacement
class AdaptiveMaxPooling3D(_Adaptive, keras.layers.AdaptiveMaxPooling3D):
    """The maximum of windows that bring three axes to `output_size`."""

    _function = "adaptive_max_pool"


@replacement
class AdaptiveAveragePooling1D(_Adaptive, keras.layers.AdaptiveAveragePooling1D):
    """The mean of windows that bring one axis to `output_size`."""

    _function = "adaptive_avg_pool"


@replacement
class AdaptiveAveragePooling2D(_Adaptive, keras.layers.AdaptiveAveragePooling2D):
    """The mean of windows that bring two axes to `output_size`."""

    _function = "adaptive_avg_pool"


@replacement
class AdaptiveAveragePooling3D(_Adaptive, keras.layers.AdaptiveAveragePooling3D):
    """The mean of windows that bring three axes to `output_size`."""

    _function = "adaptive_avg_pool"


@replacement
class GlobalMaxPooling1D(_Global, keras.layers.GlobalMaxPooling1D):
    """The maximum of each channel over one axis."""

    _function = "adaptive_max_pool"


@replacement
class GlobalMaxPooling2D(_Global, keras.layers.GlobalMaxPooling2D):
    """The maximum of each channel over two axes."""

    _function = "adaptive_max_pool"


@replacement
class GlobalMaxPooling3D(_Global, keras.layers.GlobalMaxPooling3D):
    """The maximum of each channel over three axes."""

    _function = "adaptive_max_pool"


@replacement
class GlobalAveragePooling1D(_Global, keras.layers.GlobalAveragePooling1D):
    """The mean of each channel over one axis."""

    _function = "adaptive_avg_pool"

    def call(self, inputs: Any, mask: Any = None) -> Any:
        return super().call(inputs) if mask is None else super(_Pooling, self).call(inputs, mask)


@replacement
class GlobalAveragePooling2D(_Global, keras.layers.GlobalAveragePooling2D):
    """The mean of each channel over two axes."""

    _function = "adaptive_avg_pool"


@replacement
class GlobalAveragePooling3D(_Global, keras.layers.GlobalAveragePooling3D):
    """The mean of each channel over three axes."""

    _function = "adaptive_avg_pool"
