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
