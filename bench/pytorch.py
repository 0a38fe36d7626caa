"""Unmodified PyTorch models and single operations, under `enable()` and without it."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import blockops.torch as bt

from .arrays import check_close
from .timing import OURS, PYTORCH, Call, Case, Contenders

Forward = Callable[[Tensor], Tensor]


class _Switched:
    """Flips the switch on the first call of a turn, which is a warm-up."""

    is_enabled = False

    def __init__(self, enabled: bool, call: Call) -> None:
        self.enabled, self.call = enabled, call

    def __call__(self) -> object:
        if _Switched.is_enabled != self.enabled:
            _Switched.is_enabled = self.enabled
            (bt.enable if self.enabled else bt.disable)()
        return self.call()


def _contenders(call: Call) -> Contenders:
    """PyTorch goes last, which leaves the switch off for the next case."""
    return {OURS: _Switched(True, call), PYTORCH: _Switched(False, call)}


def _transformer() -> tuple[nn.Module, Tensor]:
    layer = nn.TransformerEncoderLayer(256, 4, 1024, 0.1, batch_first=True)
    return nn.TransformerEncoder(layer, 2), torch.randn(8, 128, 256)


def _cnn() -> tuple[nn.Module, Tensor]:
    def stage(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(0.25)]

    head = nn.Flatten(), nn.Linear(64 * 8 * 8, 128), nn.ReLU(), nn.Linear(128, 10)
    return nn.Sequential(*stage(3, 32), *stage(32, 64), *head), torch.randn(64, 3, 32, 32)


MODELS = {"TransformerEncoder": _transformer, "CNN": _cnn}
OPERATIONS: dict[str, Forward] = {
    "dropout": lambda x: F.dropout(x, 0.1),
    "dropout2d": lambda x: F.dropout2d(x, 0.1),
    "alpha_dropout": lambda x: F.alpha_dropout(x, 0.1, True),
    "max_pool2d": lambda x: F.max_pool2d(x, 2),
    "avg_pool2d": lambda x: F.avg_pool2d(x, 2),
    "adaptive_max_pool2d": lambda x: F.adaptive_max_pool2d(x, 4),
    "adaptive_avg_pool2d": lambda x: F.adaptive_avg_pool2d(x, 4),
}


def _check_unchanged(forward: Forward, x: Tensor) -> None:
    with bt.enable():
        result = forward(x)
    check_close(OURS, result, forward(x).detach().numpy())


def _step(name: str) -> Contenders:
    torch.manual_seed(0)
    model, x = MODELS[name]()
    _check_unchanged(model.eval(), x)
    model.train()

    def step() -> None:
        model.zero_grad()
        model(x).square().mean().backward()

    return _contenders(step)


def _operation(name: str, shape: tuple[int, ...], training: bool) -> Contenders:
    forward, x = OPERATIONS[name], torch.randn(shape, requires_grad=training)
    if "pool" in name:
        _check_unchanged(forward, x)
    grad = torch.randn_like(forward(x))
    return _contenders(
        (lambda: torch.autograd.grad(forward(x), x, grad)) if training else partial(forward, x)
    )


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
    for name in MODELS:
        yield Case("PyTorch models", name, partial(_step, name))
    for training, group in ((False, "adapter forward"), (True, "adapter training")):
        for name in OPERATIONS:
            for shape in ((1, 4, 16, 16), (4, 32, 16, 16), (16, 64, 16, 16)):
                described = f"{name} {'x'.join(map(str, shape))}"
                yield Case(group, described, partial(_operation, name, shape, training))
