"""Fast `coarsen` and `rolling` for xarray, through the accessor `blockops`. Importing this adds it."""

import math
from collections.abc import Hashable, Iterator, Mapping
from types import ModuleType
from typing import Any

import numpy as np
import xarray as xr

from ._api import block_reduce as in_memory

__all__ = ["Accessor", "Coarsen", "Rolling"]

_GIVE_FLOATS = "mean", "sum", "median", "var", "std"  # they take dtype=
# The options of xarray's that we have too. Any other leaves the call to xarray.
_OPTIONS = {"var": {"ddof"}, "std": {"ddof"}}


def _front_end(variable: xr.Variable) -> ModuleType | None:
    """The module whose functions take this variable's data, if there is one."""
    if variable.dtype.kind not in "biuf" or variable.dtype.itemsize > 8 or variable.size == 0:
        return None
    if type(variable.data) is np.ndarray:
        return in_memory
    if type(getattr(variable.data, "_meta", None)) is not np.ndarray or variable.chunks is None:
        return None
    from . import dask

    return dask


def _emptied(variable: xr.Variable) -> xr.Variable:
    """With one more dimension, of length 0. On it, xarray works out everything but the values at no cost."""
    empty = np.empty((0, *variable.shape), variable.dtype)
    return xr.Variable(("blockops_empty", *variable.dims), empty, variable.attrs, variable.encoding)


def _along(setting: Any, dim: Hashable) -> Any:
    return setting[dim] if isinstance(setting, Mapping) else setting


class _Windows:
    """Stands for one of xarray's objects, to which it leaves every member that it does not have."""

    def __init__(self, data: Any, stock: Any, windows: Mapping[Any, int], **settings: Any) -> None:
        self._data, self._stock, self._windows, self._settings = data, stock, dict(windows), settings

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._stock, name)

    def __repr__(self) -> str:
        return f"blockops {self._stock!r}"

    def _sizes(self, variable: xr.Variable) -> dict[int, int]:
        return {axis: self._windows[dim] for axis, dim in enumerate(variable.dims) if dim in self._windows}

    def _reduce(self, name: str, keep_attrs: bool | None, options: dict[str, Any]) -> Any:
        raise NotImplementedError

    def mean(self, keep_attrs: bool | None = None, **options: Any) -> Any:
        """The mean of each window, with xarray's options."""
        return self._reduce("mean", keep_attrs, options)

    def sum(self, keep_attrs: bool | None = None, **options: Any) -> Any:
        """The sum of each window, with xarray's options."""
        return self._reduce("sum", keep_attrs, options)

    def max(self, keep_attrs: bool | None = None, **options: Any) -> Any:
        """The maximum of each window, with xarray's options."""
        return self._reduce("max", keep_attrs, options)

    def min(self, keep_attrs: bool | None = None, **options: Any) -> Any:
        """The minimum of each window, with xarray's options."""
        return self._reduce("min", keep_attrs, options)

    def var(self, keep_attrs: bool | None = None, **options: Any) -> Any:
        """The variance of each window, with xarray's options."""
        return self._reduce("var", keep_attrs, options)

    def std(self, keep_attrs: bool | None = None, **options: Any) -> Any:
        """The standard deviation of each window, with xarray's options."""
        return self._reduce("std", keep_attrs, options)

    def count(self, keep_attrs: bool | None = None, **options: Any) -> Any:
        """The number of valid values of each window, with xarray's options."""
        return self._reduce("count", keep_attrs, options)


class Coarsen(_Windows):
    """What `data.blockops.coarsen` returns. Members that are not listed here are xarray's own."""

    def median(self, keep_attrs: bool | None = None, **options: Any) -> Any:
        """The median of each window, with xarray's options."""
        return self._reduce("median", keep_attrs, options)

    def mode(self, keep_attrs: bool | None = None, *, skipna: bool | None = None) -> Any:
        """The smallest of each window's most frequent values, in their own type. Padding never counts."""
        return self._reduce("mode", keep_attrs, {"skipna": skipna})

    def _reduce(self, name: str, keep_attrs: bool | None, options: dict[str, Any]) -> Any:
        data = self._data
        is_array = isinstance(data, xr.DataArray)
        variables = (
            {data.name: data.variable} if is_array else {key: data.variables[key] for key in data.data_vars}
        )
        windowed = {key: variable for key, variable in variables.items() if self._sizes(variable)}
        taken = {key: variable for key, variable in windowed.items() if self._takes(name, variable, options)}
        if name == "mode" and (others := [key for key in windowed if key not in taken]):
            raise TypeError(
                f"mode needs numbers or bools in a NumPy or Dask array, which {others[0]!r} lacks"
            )
        is_coordinate, takes_all = is_array and data.name in data.coords, len(taken) == len(windowed)
        if name != "mode" and (not taken or is_coordinate or (name == "median" and not takes_all)):
            return getattr(self._stock, name)(keep_attrs, **options)
        # These stand-ins give the same types. NumPy's median refuses some empty arrays.
        stock_name = {"mode": "max", "median": "mean"}.get(name, name)
        if is_array:
            emptied = xr.DataArray(_emptied(data.variable), data.coords)
        else:
            emptied = data.assign({key: _emptied(variable) for key, variable in taken.items()})
        passed_on = {} if takes_all else options
        done = getattr(emptied.coarsen(self._windows, **self._settings), stock_name)(keep_attrs, **passed_on)
        filled = {}
        for key, variable in taken.items():
            like = done.variable if is_array else done.variables[key]
            values = self._values(name, variable, variable.dtype if name == "mode" else like.dtype, **options)
            filled[key] = xr.Variable(variable.dims, values, like.attrs, like.encoding)
        return (
            xr.DataArray(filled[data.name], done.coords, name=data.name) if is_array else done.assign(filled)
        )

    def _is_padded(self, variable: xr.Variable) -> bool:
        return any(
            _along(self._settings["boundary"], variable.dims[axis]) == "pad"
            and size > 0
            and variable.shape[axis] % size
            for axis, size in self._sizes(variable).items()
        )

    def _takes(self, name: str, variable: xr.Variable, options: dict[str, Any]) -> bool:
        # xarray pads bools as objects.
        has_objects = variable.dtype.kind == "b" and name != "mode" and self._is_padded(variable)
        known = _OPTIONS.get(name, set()) | {"skipna"}
        if name == "sum" and variable.dtype.kind == "f":
            known |= {"min_count"}
        return _front_end(variable) is not None and options.keys() <= known and not has_objects

    def _values(
        self,
        name: str,
        variable: xr.Variable,
        dtype: np.dtype[Any],
        skipna: bool | None = None,
        ddof: float = 0,
        min_count: int | None = None,
    ) -> Any:
        sizes, skips_nan = self._sizes(variable), skipna is None or bool(skipna)
        kept, flipped = [slice(None)] * variable.ndim, [slice(None)] * variable.ndim
        for axis, size in sizes.items():
            dim, length = variable.dims[axis], variable.shape[axis]
            spare = length % size
            is_left = not spare or _along(self._settings["side"], dim) == "left"
            if _along(self._settings["boundary"], dim) == "trim":
                kept[axis] = slice(length - spare) if is_left else slice(spare, None)
            elif not is_left:
                kept[axis] = flipped[axis] = slice(None, None, -1)
        values, min_count = variable.data[tuple(kept)], min_count if skips_nan else None
        if not skips_nan and name != "mode" and self._is_padded(variable):
            # xarray's padding is NaN.
            values, min_count = values.astype(dtype, copy=False), math.prod(sizes.values())
        wanted = dtype if name in _GIVE_FLOATS and dtype.kind == "f" else None
        front_end: Any = _front_end(variable)
        reduced = front_end.block_reduce(
            values, sizes, name, skip_nan=skips_nan, min_count=min_count, ddof=ddof, dtype=wanted
        )
        return reduced[tuple(flipped)].astype(dtype, copy=False)


class Rolling(_Windows):
    """What `data.blockops.rolling` returns. Members that are not listed here are xarray's own."""

    def __iter__(self) -> Iterator[Any]:
        return iter(self._stock)

    def _reduce(self, name: str, keep_attrs: bool | None, options: dict[str, Any]) -> Any:
        data = self._data
        keeps = xr.get_options()["keep_attrs"] is not False if keep_attrs is None else keep_attrs
        if isinstance(data, xr.DataArray):
            return self._reduce_array(name, data, keeps, options)
        if name == "count":  # which in a Dataset also changes the variables that have no window
            return self._stock.count(keep_attrs, **options)
        reduced = {
            key: self._reduce_array(name, array, keeps, options) for key, array in data.data_vars.items()
        }
        return xr.Dataset(reduced, data.coords, data.attrs if keeps else None)

    def _reduce_array(self, name: str, array: xr.DataArray, keeps: bool, options: dict[str, Any]) -> Any:
        windows = {dim: size for dim, size in self._windows.items() if dim in array.dims}
        if not windows:
            return array.copy() if keeps else array.drop_attrs(deep=False)
        center, front_end = self._settings["center"], _front_end(array.variable)
        centers = {bool(center.get(dim) if isinstance(center, Mapping) else center) for dim in windows}

        def by_xarray(data: xr.DataArray) -> Any:
            return getattr(data.rolling(windows, **self._settings), name)(keep_attrs=keeps, **options)

        is_known = len(centers) == 1 and options.keys() <= _OPTIONS.get(name, set())
        if front_end is None or not is_known or array.dtype.kind == "b":
            return by_xarray(array)
        values, dtype = array.data, np.dtype(np.float64) if name == "count" else array.dtype
        if dtype not in (np.float32, np.float64):
            # Which float type these give depends on xarray's optional packages, and on whether they are lazy.
            dtype = by_xarray(array if array.chunks else xr.DataArray(_emptied(array.variable))).dtype
        if name in ("max", "min"):
            values = values.astype(dtype, copy=False)
        least = self._settings["min_periods"] or math.prod(windows.values())
        own = {} if name == "count" else {"min_count": least, "dtype": dtype}
        values = front_end.moving_reduce(
            values, self._sizes(array.variable), name, center=centers.pop(), skip_nan=True, **own, **options
        )
        if name == "count":
            values = np.where(values >= least, values, np.nan)
        variable = xr.Variable(array.dims, values, array.attrs if keeps else None)
        return xr.DataArray(variable, array.coords, name=array.name)


@xr.register_dataarray_accessor("blockops")
@xr.register_dataset_accessor("blockops")
class Accessor:
    """`data.blockops`, of a DataArray or a Dataset.

    >>> xr.DataArray([1.0, 3.0, 4.0, np.nan], dims="x").blockops.coarsen(x=2).mean().values
    array([2., 4.])
    """

    def __init__(self, data: xr.DataArray | xr.Dataset) -> None:
        self._data = data

    def coarsen(
        self,
        dim: Mapping[Any, int] | None = None,
        boundary: Any = "exact",
        side: Any = "left",
        coord_func: Any = "mean",
        **windows: Any,
    ) -> Coarsen:
        """As `data.coarsen`, with the same arguments and results. It also has `mode`."""
        settings = {"boundary": boundary, "side": side, "coord_func": coord_func}
        return Coarsen(self._data, self._data.coarsen(dim, **settings, **windows), dim or windows, **settings)

    def rolling(
        self,
        dim: Mapping[Any, int] | None = None,
        min_periods: int | None = None,
        center: bool | Mapping[Any, bool] = False,
        **windows: Any,
    ) -> Rolling:
        """As `data.rolling`, with the same arguments and results."""
        settings: dict[str, Any] = {"min_periods": min_periods, "center": center}
        return Rolling(self._data, self._data.rolling(dim, **settings, **windows), dim or windows, **settings)
