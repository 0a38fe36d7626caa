"""enable() against stock PyTorch: on its own operator samples, and on real models."""

import itertools
from functools import partial

import pytest

pytest.importorskip("torch")

import torch
from torch import nn
from torch_models import MODELS, first_tensor
from torch_support import LAYOUTS, seeded, steps

import blockops.torch as bt

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

KINDS = "max_pool", "avg_pool", "adaptive_max_pool", "adaptive_avg_pool"
POOLS = [f"nn.functional.{kind}{rank}d" for kind in KINDS for rank in (1, 2, 3)]
POOLS += ["max_pool2d_with_indices_backward", "native_dropout_backward"]
DROPOUTS = ["dropout", "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout"]


def operators_named(name):
    from torch.testing._internal.common_methods_invocations import op_db

    found = [info for info in op_db if info.name == name]
    assert found
    return found


def outcome(info, sample):
    """The results and the gradient."""
    x = sample.input.detach().clone().requires_grad_()
    results = info.op(x, *sample.args, **sample.kwargs)
    results = list(results) if isinstance(results, tuple) else [results]
    grad = torch.linspace(1, 2, results[0].numel(), dtype=x.dtype).view(results[0].shape)
    return *results, *torch.autograd.grad(results[0], x, grad)


@pytest.mark.parametrize("name", POOLS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_samples_of_exact_operators(name, dtype):
    (info,) = operators_named(name)
    samples = list(info.sample_inputs("cpu", dtype))
    samples += [sample.noncontiguous() for sample in samples[::5]]
    expected = [outcome(info, sample) for sample in samples]
    with bt.enable():
        for sample, wanted in zip(samples, expected, strict=True):
            actual = outcome(info, sample)
            torch.testing.assert_close(actual, wanted, msg=sample.summary())
            assert list(map(steps, actual)) == list(map(steps, wanted)), sample.summary()


def afterwards(function, tensors):
    """The strides of the results, and which changes after the call leave backward possible."""

    def run():
        inputs = [torch.empty_strided(x.shape, x.stride(), dtype=x.dtype).copy_(x) for x in leaves]
        results = function(*inputs)
        results = results if isinstance(results, tuple) else (results,)
        return inputs, results, results[0].sum()

    leaves = [x.detach().requires_grad_(x.is_floating_point()) for x in tensors]
    strides, allowed = [steps(y) for y in run()[1]], set()
    for change in (*range(len(tensors)), "result", "resize"):
        inputs, results, loss = run()
        try:
            if change == "resize":
                results[0].detach().resize_(2 * results[0].numel() + 99).zero_()
            else:
                (results[0] if change == "result" else inputs[change]).detach().zero_()
            loss.backward()
        except RuntimeError:
            continue
        allowed.add(change)
    with torch.no_grad():
        return [strides, [steps(y) for y in run()[1]]], allowed


def assert_like_stock_afterwards(name, call, tensors, note):
    """`call` takes the function, and then the tensors."""
    theirs, ours = (partial(call, getattr(library, name)) for library in (nn.functional, bt.functional))
    strides, allowed = afterwards(theirs, tensors)
    for function in (bt.enable()(theirs), ours):
        actual_strides, actually_allowed = afterwards(function, tensors)
        assert actual_strides == strides, (function, note)
        assert actually_allowed >= allowed, (function, note)


@pytest.mark.parametrize("name", [name.removeprefix("nn.functional.") for name in POOLS[:12]] + DROPOUTS)
def test_strides_and_later_changes_are_as_in_stock(name):
    for info in operators_named(f"nn.functional.{name}"):
        samples = list(info.sample_inputs("cpu", torch.float32))
        for sample in samples[:: len(samples) // 40 + 1]:

            def call(function, x, sample=sample):
                return function(x, *sample.args, **sample.kwargs)

            for layout in LAYOUTS.keys() - {"expanded"} if sample.input.dim() > 1 else ["contiguous"]:
                x = LAYOUTS[layout](sample.input)
                if name == "max_pool3d" and x.dim() == 4 and "channels_last" in layout:
                    continue  # stock refuses it
                assert_like_stock_afterwards(name, call, [x], (layout, sample.summary()))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_attentions_strides_and_later_changes_are_as_in_stock(dtype):
    name = "scaled_dot_product_attention"
    (info,) = operators_named(f"nn.functional.{name}")
    layouts = [
        lambda x: x,
        lambda x: x.transpose(-2, -3).contiguous().transpose(-2, -3),
        LAYOUTS["transposed"],
    ]
    for sample, layout in itertools.product(info.sample_inputs("cpu", dtype), layouts):
        keywords = dict(sample.kwargs)
        mask = keywords.pop("attn_mask", None)
        tensors = [*map(layout, (sample.input, *sample.args)), *([] if mask is None else [mask])]

        def call(function, *tensors, keywords=keywords):
            return function(*tensors, **keywords)

        assert_like_stock_afterwards(name, call, tensors, sample.summary())


@pytest.mark.parametrize("name", DROPOUTS)
def test_samples_of_dropout(name):
    """Each element must be what stock gives it under some mask."""
    for info in operators_named(f"nn.functional.{name}"):
        for sample in info.sample_inputs("cpu", torch.float64):
            run = getattr(nn.functional, name)
            possible = torch.stack([run(sample.input, *sample.args, **sample.kwargs) for _ in range(60)])
            with bt.enable():
                actual = run(sample.input, *sample.args, **sample.kwargs)
            assert torch.isclose(actual, possible).any(0).all(), sample.summary()


@pytest.mark.parametrize("name", [*POOLS, *(f"nn.functional.{name}" for name in DROPOUTS)])
def test_samples_of_errors(name):
    def error_of(info, sample):
        with pytest.raises((RuntimeError, ValueError, TypeError, IndexError)) as caught:
            info.op(sample.input, *sample.args, **sample.kwargs)
        return caught.type, str(caught.value)

    for info in operators_named(name):
        for case in info.error_inputs("cpu") if info.error_inputs_func else ():
            expected = error_of(info, case.sample_input)
            with bt.enable():
                assert error_of(info, case.sample_input) == expected


each_model = pytest.mark.parametrize("name", MODELS)


def step(model, x):
    model.zero_grad()
    y = first_tensor(model(x))
    (y.float() * torch.linspace(-1, 1, y.numel()).view(y.shape)).mean().backward()
    return y, [parameter.grad for parameter in model.parameters() if parameter.grad is not None]


@each_model
@pytest.mark.parametrize("autocast", [False, True])
def test_training_and_inference(name, autocast):
    """Dropout is on, but so rare that the two masks agree."""
    model, x = seeded(MODELS[name], 1e-12)
    tolerance = {"rtol": 0.05, "atol": 0.03} if autocast else {"rtol": 1e-4, "atol": 1e-5}

    def run():
        # oneDNN has no LSTM in bfloat16 on some CPUs.
        with torch.autocast("cpu", enabled=autocast), torch.backends.mkldnn.flags(enabled=not autocast):
            with torch.inference_mode():
                inferred = first_tensor(model.eval()(x))
            state = {key: value.clone() for key, value in model.state_dict().items()}
            trained = step(model.train(), x)
            model.load_state_dict(state)
            return inferred, trained

    expected = run()
    with bt.enable():
        torch.testing.assert_close(run(), expected, **tolerance)


@each_model
def test_the_gradient_with_dropout_is_that_of_the_result(name):
    model, x = seeded(MODELS[name], 0.3)
    model, x = model.double(), x.double() if x.is_floating_point() else x
    first = next(model.parameters())
    direction = seeded(torch.randn_like, first)

    def loss():
        return first_tensor(seeded(model, x)).sin().sum()

    with bt.enable():
        slope, losses = (torch.autograd.grad(loss(), first)[0] * direction).sum(), []
        for change in (1e-8, -2e-8):
            first.data += change * direction
            losses.append(loss())
    torch.testing.assert_close((losses[0] - losses[1]) / 2e-8, slope, rtol=1e-4, atol=1e-4)


@each_model
@pytest.mark.parametrize("training", [False, True])
def test_export_gives_stocks_graphs(name, training):
    model, x = seeded(MODELS[name], 0.1)

    def graphs():
        program = torch.export.export(
            model.train(training), (x[:1],)
        )  # stock fails on GPT-2's larger batches
        return [
            [node.target for node in each.graph.nodes] for each in (program, program.run_decompositions())
        ]

    expected = graphs()
    with bt.enable():
        assert graphs() == expected
