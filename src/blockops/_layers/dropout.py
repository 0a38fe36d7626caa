"""The dropout layers."""

import copy
import dataclasses
from collections.abc import Mapping
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .. import _kernels
from .._api import dropout as functions
from .._core.arguments import Ints, Shape, as_shape, flag, frozen, integer, probability
from .._core.arrays import Array, as_array, as_floats
from .._core.keys import CheckedWords, Key, NoiseShape, Seed, Shard, as_noise_shape, key_words
from .._core.lazy import is_lazy
from .._operations.operation import describe
from .._operations.random import Coefficients, alpha_rule
from .._sparse.blocks import SparseBlocks, require_blocks
from .._sparse.dropout import scale_either
from . import streams
from .calls import RECORD_BYTES, lock
from .context import context
from .recording import RecordingLayer
from .registry import built_in
from .signatures import DropsArrays, DropsEither

_NoiseLayer = TypeVar("_NoiseLayer", bound="_Noise")
_STEPS = 2**32
_WHERE = "seed", "noise_shape", "shard", "sample_ids"


class _Noise(RecordingLayer):
    """A layer that draws masks from a stream of its own, one step after another."""

    #: The step of the latest mask, until the key is set. The next pass repeats it, or takes the next.
    _last_step: int | None = None
    #: Whether the user has assigned `key`, so that the stream is no longer of the layer's own choice.
    _was_given_key = False
    _takes_blocks = False

    def __init__(
        self, p: float, seed: Seed | None, inplace: bool, noise_shape: NoiseShape, resample: bool
    ) -> None:
        super().__init__()
        self.p, self.noise_shape = p, as_noise_shape(noise_shape)
        self.inplace, self.resample = flag("inplace", inplace), flag("resample", resample)
        self._start_at(streams.unused_key() if seed is None else seed)
        self.seed = seed if seed is None or isinstance(seed, Key) else self._words[0]

    @property
    def p(self) -> float:
        """The probability of dropping. It can be set between steps."""
        return self._p

    @p.setter
    def p(self, value: float) -> None:
        self._p = probability(value)

    @property
    def key(self) -> Key:
        """The key of the next forward pass."""
        return Key(*self._next_words())

    @key.setter
    def key(self, value: Seed) -> None:
        self._start_at(value)
        self._was_given_key = True

    def _start_at(self, key: Seed) -> None:
        self._words, self._last_step = key_words(key), None
        streams.claim(self.key)

    def _next_step(self) -> int:
        if self._last_step is None:
            return self._words[2]
        return self._last_step + 1 if self.resample else self._last_step

    def _next_words(self) -> CheckedWords:
        (seed, stream, _), step = self._words, self._next_step()
        if step == _STEPS:
            raise OverflowError(f"{self} has used all 2**32 steps of its stream; give it a new key")
        return CheckedWords((seed, stream, step))

    def next_mask(self) -> None:
        """Moves on one step. With `resample=False`, call it between two sequences."""
        key = self.key
        self._words, self._last_step = (key.seed, key.stream, key.step + 1), None

    def last_mask(self, *, packed: bool = False) -> Array:
        """The mask of the latest forward call, drawn again. In evaluation everything is kept."""
        shape, saved, _ = self._latest_call("mask")
        where: dict[str, Any] = {"seed": 0} | {name: saved[name] for name in _WHERE if name in saved}
        return functions.dropout_mask(shape, saved.get("p", 0), packed=packed, **where)

    def _check_call(self, shape: Shape, shard: Shard | None, sample_ids: ArrayLike | None) -> None:
        where = {"noise_shape": self._noise_shape(len(shape)), "shard": shard, "sample_ids": sample_ids}
        describe(self._drop, shape, p=self._p, seed=0, **where, **self._options())

    def output_shape(self, shape: Ints) -> Shape:
        shape = as_shape("shape", shape)
        self._check_call(shape, None, None)
        return shape

    def forward(self, x: Any, *, shard: Shard | None = None, sample_ids: ArrayLike | None = None) -> Any:
        """`shard` and `sample_ids` are those of `dropout`. Evaluation may return `x` itself."""
        out = self._overwritten(x) if self.inplace else None
        if type(x) is not np.ndarray and self.training and is_lazy(x):
            self._check_call(x.shape, shard, sample_ids)
        x = self._checked(x)
        if not self.training:
            factor = self._evaluation_factor()
            is_result = factor == 1 and x.dtype.isnative
            return self._record(
                x if is_result else scale_either("x", x, factor, out if factor != 1 else None), factor=factor
            )
        shape, nbytes, saved = x.shape, RECORD_BYTES, self._options()
        # The step is taken before the kernel runs, or a call in another thread would get the same mask.
        with lock:
            key, step_before = self._next_words(), self._last_step
            self._last_step = key[2]
        try:
            saved["p"], saved["seed"], saved["noise_shape"] = self._p, key, self._noise_shape(len(shape))
            saved["shard"], saved["sample_ids"] = shard, sample_ids
            y = self._forward(x, saved, out)
            if sample_ids is not None:
                ids = saved["sample_ids"] = as_array("sample_ids", sample_ids).copy()
                nbytes += ids.nbytes
            self._keep_call(shape, saved, nbytes)
        except BaseException:
            self._give_back(key[2], step_before)
            raise
        if context.undoings is not None:
            context.undoings.append(partial(self._give_back, key[2], step_before))
        return y

    def _give_back(self, step: int, step_before: int | None) -> None:
        """Returns the step of a failed call, unless another thread has taken a later one."""
        with lock:
            if self._last_step == step:
                self._last_step = step_before

    def _overwritten(self, x: Any) -> Any:
        if not isinstance(x, np.ndarray):
            return x if type(x) is SparseBlocks else None
        if not x.flags.writeable and (self.training or self._evaluation_factor() != 1):
            raise ValueError(f"x is read-only, so {self} cannot overwrite it")
        return x

    def _forward(self, x: Any, saved: dict[str, Any], out: Any) -> Any:
        return self._drop(x, out=out, **saved)

    def _backward(self, grad: Any, saved: dict[str, Any], out: Any) -> Any:
        if "factor" not in saved:
            return self._drop_backward(grad, out=out, **saved)
        return scale_either("grad", grad, saved["factor"], out)

    def _checked(self, x: Any) -> Any:
        return x if self._takes_blocks and isinstance(x, SparseBlocks) else as_floats("x", x)

    def _noise_shape(self, ndim: int) -> tuple[int | None, ...] | None:
        return None if self.noise_shape is None else as_noise_shape(self.noise_shape)

    def _evaluation_factor(self) -> float:
        return 1

    def _options(self) -> dict[str, Any]:
        return {}

    _drop: Any = staticmethod(functions.dropout)
    _drop_backward: Any = staticmethod(functions.dropout_backward)

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        if isinstance(config.get("seed"), Key):
            config["seed"] = dataclasses.asdict(config["seed"])
        return config

    def state_dict(self) -> dict[str, Any]:
        seed, stream, _ = self._words
        steps = {"step": self._next_step(), "last_step": self._last_step}
        return super().state_dict() | {"p": self.p, "seed": seed, "stream": stream} | steps

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._check_state(state, "p", "seed", "stream", "step")
        p, step = probability(state["p"]), integer("step", state["step"], 0, _STEPS + 1)
        last_step = state.get("last_step")
        if last_step is not None:
            last_step = integer("last_step", last_step, 0, _STEPS)
        self._start_at(Key(state["seed"], state["stream"]))
        self._p, self._words = p, (*self._words[:2], step)
        # A step that was edited to lie elsewhere holds.
        self._last_step = last_step if last_step in (step - 1, step) else None
        super().load_state_dict(state)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state["attributes"]["_words"] = (*self._words[:2], self._next_step())
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        streams.claim(Key(*self._words[:2]))

    def __copy__(self: _NoiseLayer) -> _NoiseLayer:
        return object.__new__(type(self))._become_copy(self.__getstate__())

    def __deepcopy__(self: _NoiseLayer, memo: dict[int, Any]) -> _NoiseLayer:
        twin = memo[id(self)] = object.__new__(type(self))
        return twin._become_copy(copy.deepcopy(self.__getstate__(), memo))

    def _become_copy(self: _NoiseLayer, state: dict[str, Any]) -> _NoiseLayer:
        """Networks are built from copies of one block, and those must not drop the same elements."""
        self.__setstate__(state)
        if self.seed is None and not self._was_given_key:
            self._start_at(streams.unused_key())
        return self


@built_in
class Dropout(DropsEither, _Noise):
    """Applies `dropout` in training, with a new mask at each call unless `resample` is False.

    With `scale=False` training does not scale, and evaluation multiplies by `1 - p`. With `inplace`,
    forward overwrites its input. `backward(grad, out=grad)` overwrites the gradient.

    >>> layer = Dropout(0.5, seed=42)
    >>> layer(np.ones(4)), layer.backward(np.full(4, 3.0)), layer.key.step
    (array([2., 2., 0., 0.]), array([6., 6., 0., 0.]), 1)
    """

    _takes_blocks = True

    def __init__(
        self,
        p: float = 0.5,
        *,
        seed: Seed | None = None,
        scale: bool = True,
        inplace: bool = False,
        noise_shape: NoiseShape = None,
        resample: bool = True,
    ) -> None:
        self.scale = flag("scale", scale)
        super().__init__(p, seed, inplace, noise_shape, resample)

    def _options(self) -> dict[str, Any]:
        return {"scale": self.scale}

    def _forward(self, x: Any, saved: dict[str, Any], out: Any) -> Any:
        if type(x) is not np.ndarray:
            return super()._forward(x, saved, out)
        return _kernels.recorded_dropout(saved, x, out)

    def _backward(self, grad: Any, saved: dict[str, Any], out: Any) -> Any:
        if "factor" in saved or type(grad) is not np.ndarray:
            return super()._backward(grad, saved, out)
        return _kernels.recorded_dropout(saved, as_floats("grad", grad), out)

    def _evaluation_factor(self) -> float:
        return 1 if self.scale else 1 - self.p


@built_in
class SpatialDropout(Dropout):
    """Drops whole channels of `(N, C, ...)`, or with `channels_last` of `(N, ..., C)`."""

    def __init__(
        self,
        p: float = 0.5,
        *,
        channels_last: bool = False,
        seed: Seed | None = None,
        scale: bool = True,
        inplace: bool = False,
        resample: bool = True,
    ) -> None:
        self.channels_last = flag("channels_last", channels_last)
        super().__init__(p, seed=seed, scale=scale, inplace=inplace, resample=resample)

    def _noise_shape(self, ndim: int) -> tuple[int | None, ...]:
        if ndim < 2:
            raise ValueError(f"SpatialDropout needs a batch axis and a channel axis, got {ndim} axes")
        shared = (1,) * (ndim - 2)
        return (None, *shared, None) if self.channels_last else (None, None, *shared)


@built_in
class SparseBlockDropout(Dropout):
    """`Dropout` for SparseBlocks, whose structure may change from one batch to the next."""

    def __init__(
        self,
        p: float = 0.5,
        *,
        seed: Seed | None = None,
        scale: bool = True,
        inplace: bool = False,
        resample: bool = True,
    ) -> None:
        super().__init__(p, seed=seed, scale=scale, inplace=inplace, resample=resample)

    def _checked(self, x: Any) -> SparseBlocks:
        return require_blocks("x", x)


@built_in
class AlphaDropout(DropsArrays, _Noise):
    """Applies `alpha_dropout` in training, and nothing in evaluation."""

    def __init__(
        self,
        p: float = 0.5,
        *,
        seed: Seed | None = None,
        coefficients: Coefficients | None = None,
        inplace: bool = False,
        noise_shape: NoiseShape = None,
        resample: bool = True,
    ) -> None:
        alpha_rule(p, coefficients)
        self.coefficients = frozen(coefficients)
        super().__init__(p, seed, inplace, noise_shape, resample)

    def _options(self) -> dict[str, Any]:
        return {"coefficients": self.coefficients}

    _drop = staticmethod(functions.alpha_dropout)
    _drop_backward = staticmethod(functions.alpha_dropout_backward)
