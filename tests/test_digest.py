"""The digest that compares builds and CPUs leaves no function or method of pooling out."""

from unittest import mock

import digest
import numpy as np

import blockops as bo
from blockops import _kernels, reference


@np.errstate(invalid="ignore")
def test_it_reaches_every_function_and_method():
    # The functions that compute are those with a twin in the reference.
    names = [name for name in bo.__all__ if name.islower() and hasattr(reference, name)]
    spies = {name: mock.Mock(wraps=getattr(bo, name)) for name in names}
    methods = set()
    _kernels.take_trace()
    with mock.patch.multiple(bo, **spies):
        for dtype in (np.float32, np.uint8):
            methods |= {_kernels.take_trace()["method"] for _ in digest.everything(np.dtype(dtype))}
    assert methods - {None} == set(_kernels.METHODS)
    assert {name for name, spy in spies.items() if spy.called} == set(names)
