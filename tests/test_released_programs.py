"""A program written against release 0.1.0 still runs, and gives what it gave."""

import digest
import numpy as np
import pytest
import released
from saved.release_0_1 import program
from support import backend

import blockops as bo


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("isa", bo.available_isas())
def test_the_promised_bits(isa, threads):
    with backend(isa, threads):
        actual = digest.digests(digest.promised)
    assert digest.differences(actual, released.read_json("digest.json")) == []


@pytest.mark.parametrize(("module", "count"), [("blockops", 253), ("blockops.reference", 26)])
def test_signatures(module, count):
    released.assert_signatures_hold(module, count)


def assert_matches(actual, expected, is_sum, label):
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


def program_results():
    return {f"{n} {label}": (result, is_sum) for n, (label, result, is_sum) in enumerate(program.run())}


def test_the_program(isa):
    actual, expected = program_results(), released.read_json("program.json")
    assert list(actual) == list(expected)
    for label, (result, is_sum) in actual.items():
        assert_matches(result, expected[label], is_sum, label)


if __name__ == "__main__":
    released.record_json("digest.json", digest.digests(digest.promised))
    released.record_json("program.json", {label: result for label, (result, _) in program_results().items()})
    released.record_json(
        "signatures.json",
        {
            f"{module}:{name}": value
            for module in released.MODULES
            for name, value in released.signatures(module).items()
        },
    )
