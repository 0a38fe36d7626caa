"""The pooling layers."""

from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from .._api import averages, extrema, lp, unpool
from .._core.arguments import Ints, Shape, as_shape, flag, frozen, show
from .._core.arrays import Array, as_array, as_comparables, as_floats
from .._core.lazy import unread
from .._core.windows import OutputSize, Padding, fixed_divisor, lp_power, temporal_window
from .._kernels import check_axes, check_output_size, check_window
from .._operations.argmax import Argmax
from .._operations.operation import describe
from .._sparse.blocks import SparseBlocks, require_blocks
from .context import context
from .gaps import mean_backward
from .recording import RecordingLayer
from .registry import built_in
from .signatures import PoolsArrays, PoolsEither


class _Pooling(PoolsArrays, RecordingLayer):
    _function: Any
    #: The attributes that `_function` and its gradient take as keywords.
    _arguments: tuple[str, ...] = ("axes", "channels_last")
    # Pickles of the first release lack it.
    skip_nan = False

    def __init__(self, axes: Ints | None, channels_last: bool, skip_nan: bool = False) -> None:
        super().__init__()
        self.skip_nan = flag("skip_nan", skip_nan)
        self.axes, self.channels_last = frozen(axes), flag("channels_last", channels_last)
        check_axes(axes, channels_last)

    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._arguments}

    def output_shape(self, shape: Ints) -> Shape:
        shape = as_shape("shape", shape)
        return describe(self._function, shape, **self._options()).result_shape(shape)

    def _read_floats(self, x: Any) -> Array:
        """A lazy input is read only if its shape suits the layer."""
        x = unread("x", x, as_floats)
        if type(x) is np.ndarray:
            return x
        self.output_shape(x.shape)
        return as_floats("x", x)


class _Windowed(_Pooling):
    _arguments = (*_Pooling._arguments, "kernel_size", "stride", "padding", "dilation", "ceil_mode")

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        dilation: Ints = 1,
        ceil_mode: bool = False,
        *,
        axes: Ints | None = None,
        channels_last: bool = False,
        skip_nan: bool = False,
    ) -> None:
        super().__init__(axes, channels_last, skip_nan)
        check_window(axes, kernel_size, stride, padding, dilation)
        self.kernel_size, self.stride, self.padding, self.dilation = frozen(
            (kernel_size, stride, padding, dilation)
        )
        self.ceil_mode = flag("ceil_mode", ceil_mode)


class _Adaptive(_Pooling):
    _arguments = (*_Pooling._arguments, "output_size")

    def __init__(
        self,
        output_size: OutputSize,
        *,
        axes: Ints | None = None,
        channels_last: bool = False,
        skip_nan: bool = False,
    ) -> None:
        super().__init__(axes, channels_last, skip_nan)
        check_output_size(axes, output_size)
        self.output_size = frozen(output_size)


class _KeepsArgmax(RecordingLayer):
    @property
    def argmax(self) -> Argmax:
        """The `Argmax` of the latest forward call. Only max and min pooling layers have one."""
        return self._latest_call("argmax").saved["argmax"]

    def _backward(self, grad: Any, saved: dict[str, Any], out: Any) -> Any:
        return extrema.max_pool_backward(grad, out=out, **saved)


class _Extremum(_Pooling, _KeepsArgmax):
    def forward(self, x: ArrayLike) -> Array:
        return self._record_extrema(self._function, x, skip_nan=self.skip_nan, **self._options())


class _Mean(_Pooling):
    _spread: Any

    def forward(self, x: ArrayLike) -> Array:
        x, options = self._read_floats(x), self._options()
        y = self._function(x, skip_nan=self.skip_nan, **options)
        if self.skip_nan and context.records:
            options["is_number"] = x == x
        return self._record(y, input_shape=x.shape, **options)

    def _backward(self, grad: Any, saved: dict[str, Any], out: Any) -> Any:
        if "is_number" in saved:
            return mean_backward(self._function, self._spread, grad, out=out, **saved)
        return self._spread(grad, out=out, **saved)


@built_in
class MaxPool(_Windowed, _Extremum):
    """`max_pool` as a layer. It keeps the Argmax for backward, and not the input.

    >>> layer = MaxPool(2)
    >>> layer([[[1.0, 5.0, 3.0, 2.0]]]), layer.backward([[[1.0, 2.0]]])
    (array([[[5., 3.]]]), array([[[0., 1., 2., 0.]]]))
    """

    _function = staticmethod(extrema.max_pool)


@built_in
class MinPool(_Windowed, _Extremum):
    """`min_pool` as a layer."""

    _function = staticmethod(extrema.min_pool)


@built_in
class AdaptiveMaxPool(_Adaptive, _Extremum):
    """`adaptive_max_pool` as a layer."""

    _function = staticmethod(extrema.adaptive_max_pool)


@built_in
class GlobalMaxPool(AdaptiveMaxPool):
    """`global_max_pool` as a layer."""

    def __init__(
        self, *, axes: Ints | None = None, channels_last: bool = False, skip_nan: bool = False
    ) -> None:
        super().__init__(1, axes=axes, channels_last=channels_last, skip_nan=skip_nan)


@built_in
class TemporalMaxPooling(PoolsEither, _KeepsArgmax):
    """`temporal_max_pool` as a layer."""

    def __init__(self, kernel_size: int, stride: int | None = None, *, relax: bool = False) -> None:
        super().__init__()
        temporal_window(kernel_size, stride)
        self.kernel_size, self.stride, self.relax = frozen(kernel_size), frozen(stride), flag("relax", relax)

    @overload
    def forward(self, x: SparseBlocks) -> SparseBlocks: ...
    @overload
    def forward(self, x: ArrayLike) -> Array: ...
    def forward(self, x: Any) -> Any:
        window = {"kernel_size": self.kernel_size, "stride": self.stride, "relax": self.relax}
        return self._record_extrema(extrema.temporal_max_pool, x, **window)

    def output_shape(self, shape: Ints) -> Shape:
        shape, window = as_shape("shape", shape), (self.kernel_size, self.stride)
        return describe(extrema.temporal_max_pool, shape, *window, relax=self.relax).result_shape(shape)


@built_in
class SparseBlockTemporalMaxPooling(TemporalMaxPooling):
    """`TemporalMaxPooling` of each block of a SparseBlocks. `output_shape` takes one block's shape."""

    def forward(self, x: SparseBlocks) -> SparseBlocks:  # type: ignore[override]
        return super().forward(require_blocks("x", x))


@built_in
class AvgPool(_Windowed, _Mean):
    """`avg_pool` as a layer."""

    _function = staticmethod(averages.avg_pool)
    _spread = staticmethod(averages.avg_pool_backward)
    _arguments = (*_Windowed._arguments, "count_include_pad", "divisor_override")

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        dilation: Ints = 1,
        ceil_mode: bool = False,
        *,
        axes: Ints | None = None,
        channels_last: bool = False,
        count_include_pad: bool = True,
        divisor_override: float | None = None,
        skip_nan: bool = False,
    ) -> None:
        window = kernel_size, stride, padding, dilation, ceil_mode
        super().__init__(*window, axes=axes, channels_last=channels_last, skip_nan=skip_nan)
        fixed_divisor(divisor_override)
        self.count_include_pad = flag("count_include_pad", count_include_pad)
        self.divisor_override = frozen(divisor_override)


@built_in
class AdaptiveAvgPool(_Adaptive, _Mean):
    """`adaptive_avg_pool` as a layer."""

    _function = staticmethod(averages.adaptive_avg_pool)
    _spread = staticmethod(averages.adaptive_avg_pool_backward)


@built_in
class GlobalAvgPool(AdaptiveAvgPool):
    """`global_avg_pool` as a layer."""

    def __init__(
        self, *, axes: Ints | None = None, channels_last: bool = False, skip_nan: bool = False
    ) -> None:
        super().__init__(1, axes=axes, channels_last=channels_last, skip_nan=skip_nan)


@built_in
class LpPool(_Windowed):
    """`lp_pool` as a layer. It keeps a copy of the input for backward."""

    _function = staticmethod(lp.lp_pool)
    _arguments = (*_Windowed._arguments, "p")

    def __init__(
        self,
        p: float,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        dilation: Ints = 1,
        ceil_mode: bool = False,
        *,
        axes: Ints | None = None,
        channels_last: bool = False,
    ) -> None:
        super().__init__(
            kernel_size, stride, padding, dilation, ceil_mode, axes=axes, channels_last=channels_last
        )
        self.p = lp_power(p)

    def forward(self, x: ArrayLike) -> Array:
        x, options = self._read_floats(x), self._options()
        y = lp.lp_pool(x, **options)
        return self._record(y, x=x.copy("K") if context.records else x, **options)

    def _backward(self, grad: Any, saved: dict[str, Any], out: Any) -> Any:
        return lp.lp_pool_backward(grad, out=out, **saved)


@built_in
class MaxUnpool(_Pooling):
    """`max_unpool` as a layer: `layer(y, pool.argmax)`."""

    def __init__(self, *, axes: Ints | None = None, channels_last: bool = False) -> None:
        super().__init__(axes, channels_last)

    def forward(
        self, x: ArrayLike, argmax: Argmax | ArrayLike | None = None, *, output_shape: Ints | None = None
    ) -> Array:
        if argmax is None:
            raise TypeError("MaxUnpool needs the argmax of the pooling that it undoes: layer(y, argmax)")
        y = unpool.max_unpool(
            unread("x", x, as_comparables), argmax, output_shape=output_shape, **self._options()
        )
        if context.records and not isinstance(argmax, Argmax):
            argmax = as_array("argmax", argmax).copy("K")
        return self._record(y, argmax=argmax, **self._options())

    def output_shape(self, shape: Ints, argmax: Argmax | None = None) -> Shape:
        if not isinstance(argmax, Argmax) or argmax.shape != as_shape("shape", shape):
            raise ValueError(f"argmax must be an Argmax of shape {show(shape)}, got {show(argmax)}")
        return argmax.input_shape

    def _backward(self, grad: Any, saved: dict[str, Any], out: Any) -> Any:
        return unpool.max_unpool_backward(grad, out=out, **saved)
