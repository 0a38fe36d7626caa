import os

import pytest
from hypothesis import HealthCheck, settings

import blockops as bo
from blockops import _kernels

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
_kernels.set_backing_off(False)

# What every test module in each of these folders needs.
FRAMEWORKS = {
    "torch_adapter": "torch",
    "jax_adapter": "jax",
    "dask_adapter": "dask.array",
    "xarray_adapter": "xarray",
    "keras_adapter": "keras",
}
# Keras's own default is TensorFlow. test_keras_backends.py starts processes for the other back ends.
os.environ.setdefault("KERAS_BACKEND", "jax")


class AdapterModule(pytest.Module):
    """Is skipped, before it is imported, if its framework is not installed."""

    def collect(self):
        pytest.importorskip(FRAMEWORKS[self.path.parent.name])
        return super().collect()


def pytest_pycollect_makemodule(module_path, parent):
    if module_path.parent.name in FRAMEWORKS:
        return AdapterModule.from_parent(parent, path=module_path)
    return None


def pytest_addoption(parser):
    parser.addoption("--seeds", type=int, help="of each seeded test, run only the seeds below this")


def pytest_collection_modifyitems(config, items):
    if limit := config.getoption("--seeds"):
        items[:] = [
            item
            for item in items
            if not hasattr(item, "callspec") or item.callspec.params.get("seed", 0) < limit
        ]


@pytest.fixture(params=bo.available_isas())
def isa(request):
    """Runs a test once on each instruction set."""
    before = bo.isa()
    _kernels.select_isa(request.param)
    yield request.param
    _kernels.select_isa(before)


@pytest.fixture(autouse=True)
def default_threads():
    yield
    bo.set_num_threads(None)


def fail_if_skipped(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("BLOCKOPS_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"BLOCKOPS_NO_SKIPS is set, but this was skipped: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped((yield))
