"""ONNX's own node tests, loaded from the installed package."""

import importlib
import math

import numpy as np
import pytest

import blockops as bo

onnx = pytest.importorskip("onnx")
OPERATORS = ["MaxPool", "AveragePool", "LpPool", "GlobalMaxPool", "GlobalAveragePool", "MaxUnpool"]
COUNTS_OVERHANG = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


def load_cases():
    state = np.random.get_state()  # noqa: NPY002
    for operator in OPERATORS:
        importlib.import_module(f"onnx.backend.test.case.node.{operator.lower()}")
    np.random.set_state(state)  # noqa: NPY002
    cases = importlib.import_module("onnx.backend.test.case.node")._NodeTestCases
    return {case.name: case for case in cases if case.model.graph.node[0].op_type in OPERATORS}


CASES = load_cases()


def attributes_of(case):
    return {a.name: onnx.helper.get_attribute_value(a) for a in case.model.graph.node[0].attribute}


def window_of(attributes):
    rank = len(attributes["kernel_shape"])
    pads = attributes.get("pads", [0] * 2 * rank)
    named = {b"SAME_UPPER": "same", b"SAME_LOWER": "same_lower", b"VALID": "valid"}
    return {
        "kernel_size": attributes["kernel_shape"],
        "stride": attributes.get("strides", 1),
        "padding": named.get(attributes.get("auto_pad"), list(zip(pads[:rank], pads[rank:], strict=True))),
        "dilation": attributes.get("dilations", 1),
        "ceil_mode": attributes.get("ceil_mode", 0),
    }


def plane_starts(shape):
    """ONNX counts indices over the whole array, and we over the pooled axes."""
    return (np.arange(shape[0] * shape[1]) * math.prod(shape[2:])).reshape(*shape[:2], *[1] * len(shape[2:]))


def max_pool(attributes, x):
    y, argmax = bo.max_pool(x, **window_of(attributes), return_argmax=True)
    indices = argmax.flat_indices()
    if attributes.get("storage_order"):
        indices = np.ravel_multi_index(np.unravel_index(indices, x.shape[2:]), x.shape[2:], order="F")
    return y, indices + plane_starts(x.shape)


def max_unpool(attributes, y, indices, output_shape=None):
    sizes = (np.array(y.shape[2:]) - 1) * attributes["strides"] + attributes["kernel_shape"]
    shape = (*y.shape[:2], *sizes) if output_shape is None else tuple(output_shape)
    flat_y, places = (a.reshape(*y.shape[:2], -1) for a in (y, indices - plane_starts(shape)))
    return bo.max_unpool(flat_y, places, output_shape=math.prod(shape[2:])).reshape(shape)


RUNNERS = {
    "MaxPool": max_pool,
    "AveragePool": lambda a, x: [
        bo.avg_pool(x, **window_of(a), count_include_pad=a.get("count_include_pad", 0))
    ],
    "LpPool": lambda a, x: [bo.lp_pool(x, a.get("p", 2), **window_of(a))],
    "GlobalMaxPool": lambda a, x: [bo.global_max_pool(x)],
    "GlobalAveragePool": lambda a, x: [bo.global_avg_pool(x)],
    "MaxUnpool": lambda a, *inputs: [max_unpool(a, *inputs)],
}


def check(case, attributes):
    ((inputs, outputs),) = case.data_sets
    results = RUNNERS[case.model.graph.node[0].op_type](attributes, *inputs)
    for result, expected in zip(results, outputs, strict=False):
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(result, expected, case.rtol, case.atol)


def test_all_cases_are_found():
    assert len(CASES) == 60


@pytest.mark.parametrize("name", sorted(set(CASES) - {COUNTS_OVERHANG}))
def test_case(isa, name):
    check(CASES[name], attributes_of(CASES[name]))


def test_the_case_that_counts_its_overhang_matches_once_that_is_padding():
    case = CASES[COUNTS_OVERHANG]
    attributes = attributes_of(case)
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        check(case, attributes)
    (((x,), (y,)),) = case.data_sets
    extents = (np.array(attributes["kernel_shape"]) - 1) * attributes["dilations"] + 1
    overhang = (np.array(y.shape[2:]) - 1) * attributes["strides"] + extents - x.shape[2:]
    check(case, attributes | {"pads": [0, 0, 0, *overhang], "ceil_mode": 0})
