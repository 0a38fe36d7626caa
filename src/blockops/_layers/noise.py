"""The layers of Gaussian dropout, Gaussian noise and DropBlock."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from .. import _kernels
from .._api import noise as functions
from .._core.arguments import Ints, flag, frozen, show
from .._core.arrays import Array
from .._core.keys import NoiseShape, Seed
from .._operations.random import deviation, gaussian_rate, on_samples
from .._sparse.dropout import scale_either
from .dropout import _Noise
from .registry import built_in
from .signatures import DropsArrays


class _Gaussian(DropsArrays, _Noise):
    def last_mask(self, *, packed: bool = False) -> Array:
        raise TypeError(f"{self} drops nothing, so it has no mask")


@built_in
class GaussianDropout(_Gaussian):
    """Applies `gaussian_dropout` in training, and nothing in evaluation.

    >>> layer = GaussianDropout(0.2, seed=42)
    >>> layer(np.ones(2)).round(3), layer.backward(np.ones(2)).round(3)
    (array([0.68 , 1.001]), array([0.68 , 1.001]))
    """

    def __init__(
        self,
        p: float = 0.5,
        *,
        seed: Seed | None = None,
        inplace: bool = False,
        noise_shape: NoiseShape = None,
        resample: bool = True,
    ) -> None:
        super().__init__(p, seed, inplace, noise_shape, resample)

    @property
    def p(self) -> float:
        """The factor's variance is `p / (1 - p)`. It can be set between steps."""
        return self._p

    @p.setter
    def p(self, value: float) -> None:
        self._p = gaussian_rate(value)

    def _check_state(self, state: Any, *names: str) -> None:
        super()._check_state(state, "p", *names)
        gaussian_rate(state["p"])

    _drop = staticmethod(functions.gaussian_dropout)
    _drop_backward = staticmethod(functions.gaussian_dropout_backward)


@built_in
class GaussianNoise(_Gaussian):
    """Applies `gaussian_noise` in training, and nothing in evaluation."""

    def __init__(
        self,
        stddev: float,
        *,
        seed: Seed | None = None,
        inplace: bool = False,
        noise_shape: NoiseShape = None,
        resample: bool = True,
    ) -> None:
        self.stddev = stddev
        super().__init__(0, seed, inplace, noise_shape, resample)

    @property
    def stddev(self) -> float:
        """The noise's standard deviation. It can be set between steps."""
        return self._stddev

    @stddev.setter
    def stddev(self, value: float) -> None:
        self._stddev = deviation(value)

    @property
    def p(self) -> float:
        """Always 0, as nothing is dropped."""
        return self._p

    @p.setter
    def p(self, value: float) -> None:
        if value != 0:
            raise ValueError(f"GaussianNoise has a stddev to set, and no p, got {show(value)}")
        self._p = 0.0

    def _drop(self, x: Array, p: float, **where: Any) -> Array:
        return functions.gaussian_noise(x, self._stddev, **where)

    def _backward(self, grad: Any, saved: dict[str, Any], out: Any) -> Any:
        return scale_either("grad", grad, 1, out)

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict() | {"stddev": self._stddev}
        del state["p"]
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._check_state(state, "stddev")
        stddev = deviation(state["stddev"])
        super().load_state_dict({**state, "p": 0})
        self._stddev = stddev


@built_in
class DropBlock(DropsArrays, _Noise):
    """Applies `drop_block` in training, and nothing in evaluation. A `shard` must hold whole samples.

    >>> layer = DropBlock(0.4, 3, seed=42)
    >>> layer(np.ones((1, 1, 8)))
    array([[[1.6, 1.6, 1.6, 1.6, 1.6, 0. , 0. , 0. ]]])
    """

    def __init__(
        self,
        p: float,
        block_size: Ints,
        *,
        axes: Ints | None = None,
        channels_last: bool = False,
        seed: Seed | None = None,
        inplace: bool = False,
        resample: bool = True,
    ) -> None:
        _kernels.check_axes(axes, channels_last)
        _kernels.check_block_size(axes, block_size)
        self.block_size, self.axes = frozen(block_size), frozen(axes)
        self.channels_last = flag("channels_last", channels_last)
        super().__init__(p, seed, inplace, None, resample)

    def _options(self) -> dict[str, Any]:
        return {"block_size": self.block_size, "axes": self.axes, "channels_last": self.channels_last}

    def last_mask(self, *, packed: bool = False) -> Array:
        """The blocks of the latest forward call, drawn again. True means kept."""
        shape, saved, _ = self._latest_call("mask")
        if "factor" in saved:
            return super().last_mask(packed=packed)
        kept = self._drop(np.broadcast_to(np.float32(1), shape), **saved) != 0
        return np.packbits(kept.ravel(), bitorder="little") if flag("packed", packed) else kept

    _drop = staticmethod(partial(on_samples, functions.drop_block))
    _drop_backward = staticmethod(partial(on_samples, functions.drop_block_backward))
