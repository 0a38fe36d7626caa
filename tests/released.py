"""Reads and records what the releases left in tests/saved/. Recording never replaces a file."""

import gzip
import json
import pickle
import pkgutil
from pathlib import Path

import numpy as np
import pytest

# Each release's commit and its folder, from the oldest. Recording goes to the last.
RELEASES = {"fdb6e9d": "release_0_1", "d9aced6": "release_0_1_d9aced6"}
LATEST = list(RELEASES)[-1]
# NumPy 1.26 cannot open the arrays that NumPy 2 writes with protocol 5.
PROTOCOL = 4


def path(release, name):
    return Path(__file__).parent / "saved" / RELEASES[release] / name


def read_json(release, name):
    return json.loads(path(release, name).read_text())


def record_json(name, entries):
    """A dict, with one line an entry."""
    lines = [
        f"{json.dumps(key)}: {json.dumps(value, separators=(',', ':'))}" for key, value in entries.items()
    ]
    with open(path(LATEST, name), "x") as file:
        file.write("{\n" + ",\n".join(lines) + "\n}\n")


def read_cases(release, name):
    """Each object's pickle and its results. Each is its own pickle, so that one fault hides no other."""
    if release == "fdb6e9d":
        return pickle.loads(path(release, name).read_bytes())
    return pickle.loads(gzip.decompress(path(release, f"{name}.gz").read_bytes()))


def record_cases(name, cases, modules, dumps=pickle.dumps):
    """`cases` yields a name, an object, and a function that gets results from it.

    The public functions of `modules` are stored too, under their full names.
    """
    functions = [
        (f"{module.__name__}.{member}", getattr(module, member), callable)
        for module in modules
        for member in module.__all__
        if member.islower() and callable(getattr(module, member))
    ]
    entries = {case: (dumps(value, PROTOCOL), use(value)) for case, value, use in [*cases, *functions]}
    with open(path(LATEST, f"{name}.gz"), "xb") as file:
        file.write(gzip.compress(pickle.dumps(entries, PROTOCOL), mtime=0))


def is_function(case):
    return case.startswith("blockops.")


def parametrize_cases(metafunc, name, releases=RELEASES):
    """Runs a test that takes `case, pickled, results` on each object that the releases stored as `name`."""
    if "pickled" in metafunc.fixturenames:
        stored = [
            pytest.param(case, *entry, id=f"{release} {case}")
            for release in releases
            for case, entry in read_cases(release, name).items()
            if not is_function(case)
        ]
        metafunc.parametrize(("case", "pickled", "results"), stored)


def assert_functions_open(release, name):
    functions = {case: entry[0] for case, entry in read_cases(release, name).items() if is_function(case)}
    assert functions
    for case, pickled in functions.items():
        assert pickle.loads(pickled) is pkgutil.resolve_name(case), case


def assert_matches(actual, expected, is_sum, label):
    """Compares results of `program.plain`. Only sums of floats may differ between releases, by rounding."""
    if isinstance(expected, list):
        for one, other in zip(actual, expected, strict=True):
            assert_matches(one, other, is_sum, label)
    elif isinstance(expected, dict) and is_sum:
        assert (actual["dtype"], actual["shape"]) == (expected["dtype"], expected["shape"]), label
        np.testing.assert_allclose(actual["values"], expected["values"], 1e-5, 1e-6, err_msg=label)
    elif "max" in label.lower():
        assert actual == expected, label
    else:
        # Unlike ==, this tells the zeros apart.
        assert repr(actual) == repr(expected), label
