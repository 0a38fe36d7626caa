"""A program written against an earlier release still runs, and gives what it gave."""

import importlib
import inspect

import digest
import pytest
import released
from support import FLOATS, backend

import blockops as bo

EXTREMA_OF_FLOATS = "skip_nan max_pool", "block_reduce min", "sequence_pool indices"


def promised_by_d9aced6(dtype):
    """Minima, the Gaussian and DropBlock streams, and the reductions that are not sums of floats."""
    yield from digest.minima(dtype)
    for name, result in digest.any_reductions(dtype):
        if dtype not in FLOATS or name in EXTREMA_OF_FLOATS:
            yield name, result
    if dtype in FLOATS:
        yield from digest.noises(dtype)


# The calls whose bits each release was the first to promise.
PROMISED = {"fdb6e9d": digest.promised, "d9aced6": promised_by_d9aced6}


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("isa", bo.available_isas())
@pytest.mark.parametrize("release", released.RELEASES)
def test_the_promised_bits(release, isa, threads):
    with backend(isa, threads):
        actual = digest.digests(PROMISED[release])
    assert digest.differences(actual, released.read_json(release, "digest.json")) == []


def parameters(function):
    return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]


def test_documented_parameters_keep_their_names_places_and_defaults():
    for line in released.path(released.LATEST, "signatures.txt").read_text().splitlines():
        name, _, listed = line.removesuffix(")").partition("(")
        documented, actual = parameters(eval(f"lambda {listed}: None")), parameters(getattr(bo, name))
        by_position = [entry for entry in documented if entry[1] != inspect.Parameter.KEYWORD_ONLY]
        assert actual[: len(by_position)] == by_position, name
        assert [entry for entry in documented if entry not in actual] == [], name


def program_results(release):
    program = importlib.import_module(f"saved.{released.RELEASES[release]}.program")
    return {f"{n} {label}": (result, is_sum) for n, (label, result, is_sum) in enumerate(program.run())}


@pytest.mark.parametrize("release", released.RELEASES)
def test_the_program(release, isa):
    actual, expected = program_results(release), released.read_json(release, "program.json")
    assert list(actual) == list(expected)
    for label, (result, is_sum) in actual.items():
        released.assert_matches(result, expected[label], is_sum, label)


if __name__ == "__main__":
    results = program_results(released.LATEST)
    released.record_json("program.json", {label: result for label, (result, _) in results.items()})
    released.record_json("digest.json", digest.digests(PROMISED[released.LATEST]))
