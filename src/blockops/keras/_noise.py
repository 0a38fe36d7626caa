"""The dropout and noise layers. Each takes a key where Keras's takes a seed, and draws blockops' mask."""

from typing import Any

import keras

from ._backend import backend, replacement, with_next_key


class _Random(keras.layers.Layer):
    _function = "dropout"

    def call(self, inputs: Any, training: bool = False) -> Any:
        rate = self._amount()
        if not (training and rate > 0 and backend.takes(inputs)):
            return super().call(inputs, training=training)
        noise_shape = self._noise_shape(inputs.shape)
        return with_next_key(
            self, lambda key: backend.perturb(self._function, inputs, rate, key, noise_shape)
        )

    def _amount(self) -> float:
        return self.rate

    def _noise_shape(self, shape: Any) -> list[Any] | None:
        """In Keras, a None stands for the input's size on the same axis, counted from the first."""
        sizes = getattr(self, "noise_shape", None)
        return None if sizes is None else [shape[i] if size is None else size for i, size in enumerate(sizes)]


class _Spatial(_Random):
    def _noise_shape(self, shape: Any) -> list[Any]:
        shared = [1] * (len(shape) - 2)
        is_first = getattr(self, "data_format", None) == "channels_first"
        return [None, None, *shared] if is_first else [None, *shared, None]


@replacement
class Dropout(_Random, keras.layers.Dropout):
    """In training, zeroes each element with probability `rate`, and scales the rest by `1 / (1 - rate)`."""


@replacement
class SpatialDropout1D(_Spatial, keras.layers.SpatialDropout1D):
    """Dropout of whole channels of sequences."""


@replacement
class SpatialDropout2D(_Spatial, keras.layers.SpatialDropout2D):
    """Dropout of whole channels of images."""


@replacement
class SpatialDropout3D(_Spatial, keras.layers.SpatialDropout3D):
    """Dropout of whole channels of volumes."""


@replacement
class AlphaDropout(_Random, keras.layers.AlphaDropout):
    """Dropout that keeps the mean and variance of a SELU network."""

    _function = "alpha_dropout"


@replacement
class GaussianDropout(_Random, keras.layers.GaussianDropout):
    """In training, multiplies each element by a normal draw of mean 1 and variance `rate / (1 - rate)`."""

    _function = "gaussian_dropout"


@replacement
class GaussianNoise(_Random, keras.layers.GaussianNoise):
    """In training, adds to each element a normal draw of mean 0."""

    _function = "gaussian_noise"

    def _amount(self) -> float:
        return self.stddev
