"""The accessor gives what xarray's own `coarsen` and `rolling` give."""

from unittest import mock

import numpy as np
import pytest
import xarray as xr
from support import pick, sample

import blockops as bo
import blockops.xarray
from blockops import _kernels

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
NAMES = "mean", "sum", "max", "min", "var", "std", "count", "median"


@pytest.fixture(autouse=True)
def without_compiling():
    """numbagg, if it is installed, would compile for seconds."""
    with xr.set_options(use_numbagg=False):
        yield


def random_array(rng, sizes, dims):
    shape, dtype = [sizes[dim] for dim in dims], pick(rng, "f4", "f4", "f8", "f8", "i2", "u1", "i8")
    values = sample(shape, dtype, rng)
    if "f" in dtype:
        values[rng.random(shape) < pick(rng, 0, 0.2, 0.8)] = np.nan
    else:
        values %= 100
    return xr.DataArray(values, dims=dims, attrs={"units": dtype}, name=pick(rng, None, "rain"))


def random_data(rng):
    sizes = {dim: int(rng.integers(6, 13)) for dim in ("time", "y", "x")}
    data = random_array(rng, sizes, rng.permutation(list(sizes)).tolist())
    if rng.random() < 0.4:
        others = {"plane": random_array(rng, sizes, ["y", "x"]), "series": random_array(rng, sizes, ["time"])}
        data = xr.Dataset(
            others | {"cube": data, "crs": ((), 4326, {"kind": "code"})}, attrs={"title": "weather"}
        )
    coords = {
        "time": np.datetime64("2020-01-01", "ns") + np.arange(sizes["time"]) * np.timedelta64(1, "D"),
        "x": ("x", np.arange(sizes["x"]), {"units": "m"}),
        "latitude": (("y", "x"), rng.random((sizes["y"], sizes["x"]))),
        "height": 2.0,
    }
    data = data.assign_coords({key: value for key, value in coords.items() if rng.random() < 0.7})
    windows = {
        dim: int(rng.integers(1, 5)) for dim in rng.permutation(list(sizes))[: rng.integers(1, 4)].tolist()
    }
    return (data.chunk({"x": 5, "time": 6}) if rng.random() < 0.25 else data), windows


def described(data):
    def each(variables):
        return [(key, v.dims, v.dtype, v.attrs, v.chunks is None) for key, v in variables]

    own = data.data_vars.items() if isinstance(data, xr.Dataset) else [(data.name, data)]
    return data.attrs, each(own), sorted(each(data.coords.items()))


def assert_as_xarray(actual, expected):
    # Some of xarray's paths name a nameless array after its Dask graph.
    if isinstance(expected, xr.DataArray) and expected.name != "rain":
        expected.name = None
    assert described(actual) == described(expected)
    xr.testing.assert_allclose(
        actual.compute(scheduler="sync"), expected.compute(scheduler="sync"), rtol=1e-4, atol=2e-3
    )


@pytest.mark.parametrize("seed", range(120))
def test_coarsen(seed):
    pytest.importorskip("dask")
    rng = np.random.default_rng([24, seed])
    (data, windows), name = random_data(rng), pick(rng, *NAMES)
    settings = {
        "boundary": pick(rng, "trim", "pad", {dim: pick(rng, "trim", "pad") for dim in windows}),
        "side": pick(rng, "left", "right", {dim: pick(rng, "left", "right") for dim in windows}),
    }
    keeps = pick(rng, None, True, False)
    expected = getattr(data.coarsen(windows, **settings), name)(keeps)
    assert_as_xarray(getattr(data.blockops.coarsen(windows, **settings), name)(keeps), expected)


@pytest.mark.parametrize("dtype", ["f4", "i2", "?"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("mean", {"skipna": False}),
        ("max", {"skipna": False}),
        ("std", {"ddof": 1}),
        ("sum", {"min_count": 5}),
        ("sum", {}),
    ],
)
def test_options_of_coarsen(name, options, dtype):
    """Some releases of xarray refuse these, so the windows are constructed and then reduced."""
    data = xr.DataArray(sample((8, 11), dtype), dims=("y", "x"))
    data = data.where(sample(data.shape, seed=1) < 1.3) if dtype == "f4" else data
    options = {key: value for key, value in options.items() if key != "min_count" or dtype == "f4"}
    settings = {"y": 2, "x": 3, "boundary": "trim" if dtype == "?" else "pad"}
    windows = data.coarsen(**settings).construct(y=("y", "i"), x=("x", "j"))
    actual = getattr(data.blockops.coarsen(**settings), name)(**options)
    assert_as_xarray(actual, getattr(windows, name)(["i", "j"], **options))


@pytest.mark.parametrize("seed", range(80))
def test_rolling(seed):
    pytest.importorskip("dask")
    rng = np.random.default_rng([25, seed])
    (data, windows), name = random_data(rng), pick(rng, *NAMES)
    center = pick(rng, False, True, {dim: bool(rng.integers(2)) for dim in windows})
    settings, keeps = (
        {"center": center, "min_periods": pick(rng, None, 1, min(windows.values()))},
        pick(rng, None, True, False),
    )
    with xr.set_options(use_bottleneck=seed % 2 == 0):
        expected = getattr(data.rolling(windows, **settings), name)(keeps)
        # A few of xarray's paths lose the attributes of the coordinates.
        expected = expected.assign_coords(data.coords)
        assert_as_xarray(getattr(data.blockops.rolling(windows, **settings), name)(keeps), expected)


def test_the_kernels_do_the_work():
    data = xr.DataArray(sample((8, 12)), dims=("y", "x"))
    with mock.patch.object(_kernels, "reduce_windows", wraps=_kernels.reduce_windows) as kernel:
        data.blockops.coarsen(y=3, x=4, boundary="pad").mean()
        data.blockops.rolling(x=7, center=True, min_periods=3).max()
    assert [np.shares_memory(call.args[3], data.values) for call in kernel.call_args_list] == [True, True]


def test_the_mode_keeps_the_type_of_labels():
    labels = xr.DataArray(sample((9, 10), "u8") % 3 + 2**63, {"x": np.arange(10)}, ("y", "x"), attrs={"a": 1})
    modes = labels.blockops.coarsen(y=2, x=4, boundary="pad").mode()
    assert modes.values.tobytes() == bo.block_reduce(labels.values, (2, 4), "mode").tobytes()
    assert (modes.x.values.tolist(), modes.attrs) == ([1.5, 5.5, 8.5], {"a": 1})
    with pytest.raises(TypeError, match="'names' lacks"):
        xr.Dataset({"names": ("x", ["a", "b"])}).blockops.coarsen(x=2).mode()


def test_the_rest_is_left_to_xarray():
    data = xr.Dataset(
        {
            "z": ("x", np.arange(6) * 1j),
            "when": ("x", np.arange(6).astype("M8[ns]")),
            "r": ("x", np.arange(6.0)),
        }
    )
    xr.testing.assert_identical(data.blockops.coarsen(x=2).mean(), data.coarsen(x=2).mean())
    xr.testing.assert_identical(
        data.r.blockops.rolling(x=2).construct("w"), data.r.rolling(x=2).construct("w")
    )
    xr.testing.assert_identical(data.r.blockops.coarsen(x=2).prod(), data.r.coarsen(x=2).prod())
    assert isinstance(data.blockops, blockops.xarray.Accessor)
    with pytest.raises(ValueError, match="Could not coarsen"):
        data.r.blockops.coarsen(x=4).mean()


def test_awkward_calls_of_coarsen():
    data = xr.DataArray(np.arange(24).reshape(4, 6), dims=("y", "x"))
    xr.testing.assert_identical(data.blockops.coarsen(y=2, x=2).median(), data.coarsen(y=2, x=2).median())
    settings = {"x": 2, "side": {"y": "left"}}
    xr.testing.assert_identical(data.blockops.coarsen(**settings).max(), data.coarsen(**settings).max())
    zones = data.assign_coords(zone=data).zone.blockops.coarsen(x=2).mode()
    assert (zones.name, zones.values.tolist()) == ("zone", data.values[:, ::2].tolist())
