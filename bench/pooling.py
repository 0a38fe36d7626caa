"""The pooling cases."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import blockops as bo
from blockops import reference

from .arrays import check_close, random_array
from .pooling_problem import Pooling
from .timing import FLOOR, OURS, PYTORCH, Case, Contenders

WINDOWS = [
    ((16, 64, 112, 112), (3, 2, 1)),
    ((16, 128, 56, 56), (2, 2, 0)),
    ((64, 32, 28, 28), (2, 2, 0)),
    ((16, 192, 28, 28), (3, 1, 1)),
    ((8, 256, 20, 20), (13, 1, 6)),
    ((1, 64, 112, 112), (3, 2, 1)),
    ((8, 3, 224, 224), (2, 2, 0)),
    ((32, 512, 14, 14), (2, 2, 0)),
    ((64, 128, 1024), (4, 4, 0)),
    ((2, 32, 32, 56, 56), (2, 2, 0)),
]
PROBLEMS = [(kind, *window) for window in WINDOWS for kind in ("max", "avg")]
PROBLEMS.append(("avg", (32, 2048, 7, 7), (1,)))


def _temporal(features: int, training: bool) -> Contenders:
    """PyTorch is also given the sequence already transposed, in case that suits it better."""
    problem = Pooling("max", (64, features, 1024), (4, 4, 0), True, training)
    contenders = problem.contenders()
    for name, call in problem._replace(channels_last=False).contenders(with_numpy=False).items():
        if name.startswith("PyTorch"):
            contenders[f"{name}, transposed"] = call
    x, grad = random_array((64, 1024, features)), random_array((64, 256, features))
    ours = partial(bo.temporal_max_pool, x, 4)
    contenders[OURS] = (lambda: bo.max_pool_backward(grad, ours(return_argmax=True)[1])) if training else ours
    check_close(OURS, contenders[OURS](), np.swapaxes(contenders[PYTORCH]().numpy(), 1, 2))
    return contenders


def _wide_window(kind: str, channels_last: bool) -> Contenders:
    x, contenders = random_array((4, 16, 50_000), channels_last=channels_last), {}
    for name, kernel in ((OURS, 1501), ("window of 15", 15)):
        problem = Pooling(kind, x.shape, (kernel, 1, 0))
        contenders[name] = problem.forward(bo, x)
        check_close(
            name, contenders[name]()[:1, :2, :100], problem.forward(reference, x[:1, :2, : 99 + kernel])()
        )
    return contenders


def _ten_times(problem: Pooling) -> Contenders:
    """Ten times the batch should take ten times as long. Its results are too large to be reused."""
    small, large = problem, problem._replace(shape=(10 * problem.shape[0], *problem.shape[1:]))
    contenders, tenth = large.contenders(with_numpy=False), small.contenders(with_numpy=False)[OURS]

    def tenth_on_fresh_pages() -> object:
        bo.limit_spare_memory(bo.limit_spare_memory(0))
        return tenth()

    return {OURS: contenders[OURS], "a tenth on fresh pages": tenth_on_fresh_pages, FLOOR: contenders[FLOOR]}


def cases() -> Iterator[Case]:
    for training, group in ((False, "inference"), (True, "training")):
        for features in (1, 5, 20, 128):
            yield Case(f"temporal {group}", f"64x1024x{features}", partial(_temporal, features, training))
    for training, group in ((False, "inference"), (True, "training")):
        for channels_last in (False, True):
            for described in PROBLEMS:
                problem = Pooling(*described, channels_last, training)
                yield Case(f"pooling {group}", problem.name, problem.contenders)
    for kind in ("max", "avg"):
        for channels_last in (False, True):
            name = Pooling(kind, (4, 16, 50_000), (1501, 1, 0), channels_last).name
            yield Case("wide window", name, partial(_wide_window, kind, channels_last))
    for channels_last in (False, True):
        problem = Pooling("max", *WINDOWS[0], channels_last, True)
        yield Case("ten times the batch", problem.name, partial(_ten_times, problem))
