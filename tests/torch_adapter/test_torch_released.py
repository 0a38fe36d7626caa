"""The signatures of release 0.1.0 hold, and the modules that it pickled open whole."""

import numpy as np
import pytest
import released
from saved.release_0_1.program import values
from support import assert_close, assert_same

torch = pytest.importorskip("torch")

import blockops.torch as bt  # noqa: E402

FILE = "torch.pickle"
POOLINGS = {
    "MaxPool": (3, 2, 1, 1, True, True),
    "AvgPool": (3, 2, 1, True, False),
    "AdaptiveMaxPool": (2, True),
    "AdaptiveAvgPool": (2,),
}
# Each module's number of spatial axes, and its arguments.
MODULES = {
    **dict.fromkeys(("Dropout", "AlphaDropout", "FeatureAlphaDropout"), (2, (0.3,))),
    **{
        f"{name}{rank}d": (rank, arguments)
        for name, arguments in (POOLINGS | {"Dropout": (0.3,)}).items()
        for rank in (1, 2, 3)
    },
}
FUNCTIONS = [
    (module, name) for module in (bt, bt.functional) for name in released.released_functions(module.__name__)
]


def use(module):
    """The output, any indices, and the gradient."""
    name = type(module).__name__
    x = torch.from_numpy(values(2, 3, *(4, 3, 5)[: MODULES[name][0]])).requires_grad_()
    outputs = module(x, seed=5) if "Dropout" in name else module(x)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    outputs[0].backward(torch.from_numpy(values(*outputs[0].shape)))
    return tuple(np.array(tensor.detach().numpy()) for tensor in (*outputs, x.grad))


@pytest.mark.parametrize(("module", "count"), [("blockops.torch", 39), ("blockops.torch.functional", 18)])
def test_signatures(module, count):
    released.assert_signatures_hold(module, count)


@pytest.mark.parametrize("name", MODULES)
def test_modules(name):
    module, results = released.read_case(FILE, name)
    assert type(module) is getattr(bt, name)
    assert repr(module) == repr(getattr(bt, name)(*MODULES[name][1]))
    for actual, expected in zip(use(module), results, strict=True):
        (assert_close if "Avg" in name else assert_same)(actual, expected)


def test_functions():
    assert len(FUNCTIONS) == 20
    for module, name in FUNCTIONS:
        assert released.read_case(FILE, f"{module.__name__}.{name}")[0] is getattr(module, name)


if __name__ == "__main__":
    modules = [(name, getattr(bt, name)(*arguments), use) for name, (_, arguments) in MODULES.items()]
    functions = [(f"{module.__name__}.{name}", getattr(module, name), callable) for module, name in FUNCTIONS]
    released.record_cases(FILE, modules + functions)
