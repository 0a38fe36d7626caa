"""Unmodified PyTorch models and single operations, under `enable()` and without it."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import blockops.torch as bt

from .arrays import check_close
from .models import MODELS, Model, cnn, transformer
from .timing import OURS, PYTORCH, Call, Case, Contenders

Forward = Callable[[Tensor], Tensor]

INDUCTOR = "Inductor"
COMPILED = {"TransformerEncoder at length 320": partial(transformer, length=320), "CNN": cnn}


class Switched:
    """Flips the switch on the first call of a turn, which is a warm-up."""

    latest: object = None

    def __init__(self, switch: Call, call: Call) -> None:
        self.switch, self.call = switch, call

    def __call__(self) -> object:
        if Switched.latest is not self:
            Switched.latest = self
            self.switch()
        return self.call()


def contenders(call: Call) -> Contenders:
    """PyTorch goes last, which leaves the switch off for the next case."""
    return {OURS: Switched(bt.enable, call), PYTORCH: Switched(bt.disable, call)}


OPERATIONS: dict[str, Forward] = {
    "dropout": lambda x: F.dropout(x, 0.1),
    "idle dropout": lambda x: F.dropout(x, 0.1, training=False),
    "dropout2d": lambda x: F.dropout2d(x, 0.1),
    "alpha_dropout": lambda x: F.alpha_dropout(x, 0.1, True),
    "dropout in place": lambda x: F.dropout(x.clone(), 0.1, inplace=True),
    "attention": lambda x: F.scaled_dot_product_attention(x, x, x, dropout_p=0.1),
    "attention without dropout": lambda x: F.scaled_dot_product_attention(x, x, x),
    "unfused attention without dropout": lambda x: F.scaled_dot_product_attention(x, x, x[..., :4]),
    "max_pool2d": lambda x: F.max_pool2d(x, 2),
    "overlapping max_pool2d": lambda x: F.max_pool2d(x, 3, 2, 1),
    "avg_pool2d": lambda x: F.avg_pool2d(x, 2),
    "adaptive_max_pool2d": lambda x: F.adaptive_max_pool2d(x, 4),
    "adaptive_avg_pool2d": lambda x: F.adaptive_avg_pool2d(x, 4),
    "global average pool": lambda x: F.adaptive_avg_pool2d(x, 1),
}
INPUTS = [
    ((1, 4, 8, 8), torch.contiguous_format),
    ((1, 32, 8, 8), torch.channels_last),
    ((4, 32, 16, 16), torch.contiguous_format),
    ((16, 64, 16, 16), torch.contiguous_format),
    ((16, 64, 16, 16), torch.channels_last),
]


def _result(model: Forward, x: Tensor) -> Tensor:
    output = model(x)
    return output if isinstance(output, Tensor) else output[0]


def _check_unchanged(forward: Forward, x: Tensor) -> None:
    with bt.enable():
        result = _result(forward, x)
    check_close(OURS, result, _result(forward, x).detach().numpy())


def step(model: nn.Module, x: Tensor) -> None:
    model.zero_grad()
    _result(model, x).square().mean().backward()


def whole_model(build: Callable[[], Model], training: bool = True) -> Contenders:
    torch.manual_seed(0)
    model, x = build()
    _check_unchanged(model.eval(), x)
    model.train(training)
    return contenders(partial(step, model, x) if training else partial(torch.inference_mode()(model), x))


def compiled_model(build: Callable[[], Model]) -> Contenders:
    torch.compiler.reset()
    torch.manual_seed(0)
    model, x = build()
    backends = {OURS: "blockops", INDUCTOR: "inductor"}
    compiled = {
        name: torch.compile(model, backend=backend, fullgraph=True) for name, backend in backends.items()
    }
    steps: Contenders = {
        name: Switched(bt.disable, partial(step, each, x)) for name, each in compiled.items()
    }
    for first_step in steps.values():
        first_step()
    return {
        **steps,
        "eager on blockops": Switched(bt.enable, partial(step, model, x)),
        PYTORCH: Switched(bt.disable, partial(step, model, x)),
    }


def _operation(name: str, shape: tuple[int, ...], layout: torch.memory_format, training: bool) -> Contenders:
    forward, x = OPERATIONS[name], torch.randn(shape).to(memory_format=layout).requires_grad_(training)
    if "pool" in name:
        _check_unchanged(forward, x)
    grad = torch.randn_like(forward(x))
    return contenders((lambda: torch.autograd.grad(forward(x), x, grad)) if training else partial(forward, x))


def saved_bytes(name: str, enabled: bool) -> int:
    """What autograd keeps for one backward pass of a model, each storage counted once."""
    model, x = MODELS[name]()
    storages = {}

    def note(tensor: Tensor) -> Tensor:
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with (
        bt.enable() if enabled else bt.disable(),
        torch.autograd.graph.saved_tensors_hooks(note, lambda t: t),
    ):
        model(x)
    return sum(storages.values())


def cases() -> Iterator[Case]:
    for name, build in MODELS.items():
        yield Case("PyTorch models", name, partial(whole_model, build))
    for name, build in MODELS.items():
        for training, mode in ((False, "inference"), (True, "training")):
            yield Case("batch 1", f"{name}, {mode}", partial(whole_model, partial(build, batch=1), training))
    for name, build in COMPILED.items():
        yield Case("compiled models", name, partial(compiled_model, build))
    for training, group in ((False, "adapter forward"), (True, "adapter training")):
        for name in OPERATIONS:
            for shape, layout in INPUTS:
                described = (
                    f"{name} {'x'.join(map(str, shape))}{' channels-last' * (layout == torch.channels_last)}"
                )
                yield Case(group, described, partial(_operation, name, shape, layout, training))
