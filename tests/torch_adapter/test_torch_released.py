"""The modules that earlier releases pickled, and the program that d9aced6 exported, open whole."""

import pickle

import numpy as np
import pytest
import released
import torch
from saved.release_0_1.program import plain, values
from support import assert_close, assert_same

import blockops as bo
import blockops.torch as bt
from blockops.torch import functional as ours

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
    "GaussianDropout": (2, (0.3,)),
    "GaussianNoise": (1, (0.7,)),
    "DropBlock": (2, (0.4, (2, 1))),
    **{
        f"{name}{rank}d": (rank, arguments)
        for name, arguments in (POOLINGS | {"Dropout": (0.3,)}).items()
        for rank in (1, 2, 3)
    },
}


def use(module):
    """The output, any indices, and the gradient."""
    name = type(module).__name__
    x = torch.from_numpy(values(2, 3, *(4, 3, 5)[: MODULES[name][0]])).requires_grad_()
    outputs = module(x, seed=5) if "Pool" not in name else module(x)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    outputs[0].backward(torch.from_numpy(values(*outputs[0].shape)))
    return tuple(np.array(tensor.detach().numpy()) for tensor in (*outputs, x.grad))


def pytest_generate_tests(metafunc):
    released.parametrize_cases(metafunc, FILE)


def test_modules(case, pickled, results):
    module = pickle.loads(pickled)
    assert type(module) is getattr(bt, case)
    assert repr(module) == repr(getattr(bt, case)(*MODULES[case][1]))
    for actual, expected in zip(use(module), results, strict=True):
        (assert_close if "Avg" in case else assert_same)(actual, expected)


@pytest.mark.parametrize("release", released.RELEASES)
def test_functions(release):
    released.assert_functions_open(release, FILE)


class EveryOperator(torch.nn.Module):
    """Reaches each operator that an export can hold. Those of gradients and `dropout_` it cannot."""

    def forward(self, x, ids, lengths):
        key, attend = bo.Key(2**63 + 5, 3, 1000), ours.scaled_dot_product_attention
        shard = bo.Shard((9, 8, 7, 6), (4, 1, 2, 0))
        return (
            ours.dropout(x, 0.3, seed=key, shard=shard, noise_shape=(None, 1, None, None)),
            ours.dropout2d(x.clone(), 0.3, inplace=True),
            ours.alpha_dropout(x, 0.3, True, seed=5, sample_ids=ids),
            ours.gaussian_dropout(x, 0.3),
            ours.gaussian_noise(x, 0.7, seed=key),
            ours.drop_block(x, 0.4, 2, seed=key),
            *ours.max_pool2d(x, 3, 2, "same", return_indices=True),
            ours.adaptive_avg_pool2d(x, (3, 2)),
            attend(x, x, x, None, 0.3, True),
            # Values with more leading axes than the weights take the unfused form.
            attend(x[0], x[0], x, None, 0.3, seed=key),
            ours.sequence_pool(x[0], lengths=lengths),
            ours.sequence_pool(x[0], "min", lengths=lengths),
        )


def inputs():
    return torch.from_numpy(values(2, 2, 4, 3)), torch.tensor([4, 1]), torch.tensor([3, 1])


def run_seeded(module):
    """The results, and the input's gradient."""
    x, *rest = inputs()
    torch.manual_seed(7)
    outputs = module(x.requires_grad_(), *rest)
    sum(y.square().sum() for y in outputs).backward()
    return [plain(tensor.detach().numpy()) for tensor in (*outputs, x.grad)]


def test_the_exported_program():
    expected = released.read_json("d9aced6", "exported.json")
    program = torch.export.load(released.path("d9aced6", "exported.pt2"))
    for module in (program.module(), EveryOperator()):
        for actual, (label, result) in zip(run_seeded(module), expected.items(), strict=True):
            released.assert_matches(actual, result, True, label)


def record_program():
    program = torch.export.export(EveryOperator(), inputs())
    for module in program.graph_module.modules():
        for node in module.graph.nodes:
            node.meta.pop("stack_trace", None)  # it has the recording machine's paths
    with open(released.path(released.LATEST, "exported.pt2"), "xb") as file:
        torch.export.save(program, file)
    results = run_seeded(program.module())
    released.record_json("exported.json", {f"result {n}": result for n, result in enumerate(results)})


if __name__ == "__main__":
    modules = [(name, getattr(bt, name)(*arguments), use) for name, (_, arguments) in MODULES.items()]
    released.record_cases(FILE, modules, [bt, ours])
    record_program()
