"""Finds in a profile the calls that blockops took, and those that it missed, with the reason and remedy."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import dropwhile, islice
from typing import Any, NamedTuple

from ._marks import LEFT_AS_CHOSEN, LEFT_AS_SHORT, LEFT_AS_UNUSUAL, LEFT_AS_WATCHED, LEFT_FOR_CPU, TAKEN

# One of the profiler's `FunctionEvent`s.
Event = Any


class Calls(NamedTuple):
    """The calls of one operation in one step that have the same shape and fate."""

    operation: str
    shape: tuple[int, ...]  # of the first tensor
    times: int
    seconds: float  # of all of them, under the profiler
    reason: str  # why blockops missed them; empty if it took them
    remedy: str  # empty if there is none


class _Miss(NamedTuple):
    reason: str
    remedy: str = ""


_NO_MISS = _Miss("")
_MARKS = {
    TAKEN: _NO_MISS,
    LEFT_AS_SHORT: _Miss("The call has few queries, keys or heads, so PyTorch's kernel is as fast."),
    LEFT_FOR_CPU: _Miss("On this CPU, blockops is not known to be faster for this dtype."),
    LEFT_AS_UNUSUAL: _Miss(
        "blockops has no kernel for these tensors or arguments.", "Pass dense CPU tensors of floats."
    ),
    LEFT_AS_CHOSEN: _Miss(
        "sdpa_kernel has chosen PyTorch's unfused form.", "Allow SDPBackend.FLASH_ATTENTION."
    ),
    LEFT_AS_WATCHED: _Miss(
        "PyTorch's unfused form runs under a checkpoint, a mode or a transform, which would notice a change.",
        "Call blockops.torch.functional.scaled_dot_product_attention, or checkpoint with use_reentrant=True.",
    ),
}
_UNREACHED = _Miss(
    "The call does not reach blockops. Its tensors are not dense CPU ones, or it is switched off."
)
_OTHER_KERNEL = _Miss("PyTorch answers this call without the pooling kernel that blockops replaces.")
_NEEDS_WEIGHTS = _Miss(
    "nn.MultiheadAttention has need_weights=True, its default, so it works out all the weights.",
    "Pass need_weights=False.",
)
_WRITTEN_OUT = _Miss(
    "The attention is written out as a product, a softmax and a product.",
    'Call scaled_dot_product_attention. In Hugging Face models, set attn_implementation="sdpa".',
)
_FAST_PATH = _Miss(
    "In evaluation, PyTorch's transformer layers take a fast path with attention of its own.",
    "Call torch.backends.mha.set_fastpath_enabled(False), and give nn.MultiheadAttention need_weights=False.",
)
_INDUCTOR = _Miss("Inductor generates its own random masks.", 'Pass backend="blockops" to torch.compile.')

_PRODUCTS = "aten::bmm", "aten::baddbmm"
_SOFTMAX = "aten::_softmax"
_DROPOUTS = "aten::dropout", "aten::feature_dropout", "aten::alpha_dropout", "aten::feature_alpha_dropout"

# An operation, its events, and what became of it.
_Finding = tuple[str, Sequence[Event], _Miss]


def _descendants(event: Event) -> Iterator[Event]:
    for child in event.cpu_children:
        yield child
        yield from _descendants(child)


def _operation(name: str) -> str | None:
    """What the report calls an operator, if it is one of blockops' kinds."""
    space, _, operator = name.partition("::")
    if space not in ("aten", "blockops", "blockops_native") or "seed" in operator or "choose" in operator:
        return None
    if "attention" in operator:
        return "attention backward" if "backward" in operator else "attention"
    if space == "aten" and not ("_pool" in operator or name.startswith((*_DROPOUTS, "aten::bernoulli"))):
        return None
    return operator.strip("_").replace("_with_indices", "").replace("_backward", " backward")


def _fate(event: Event) -> _Miss | None:
    """None for a call that has nothing to do, such as dropout in evaluation."""
    inner = [each.name for each in _descendants(event)]
    if marks := [name for name in inner if name in _MARKS]:
        return _MARKS[marks[0]]
    if event.name.startswith("blockops"):
        return _NO_MISS
    if event.name == "aten::_native_multi_head_attention":
        return _FAST_PATH
    if event.name.startswith(_DROPOUTS) and not inner:
        return None
    return _OTHER_KERNEL if "_pool" in event.name else _UNREACHED


def _walk(events: Sequence[Event], is_compiled: bool = False) -> Iterator[tuple[Event, bool]]:
    """Events in the order of their start, without the insides of those that the report lists."""
    for event in events:
        yield event, is_compiled
        if not _operation(event.name):
            yield from _walk(event.cpu_children, is_compiled or event.name.startswith("Torch-Compiled"))


def _returns_weights(weighing: Event, weights: Sequence[int], later: Iterable[Event]) -> bool:
    """nn.MultiheadAttention projects its result, views that, and views the weights by head to return them."""
    siblings = (event for event in later if event.cpu_parent is weighing.cpu_parent)
    from_projection = dropwhile(lambda event: event.name != "aten::linear", siblings)
    views = [event for event in islice(from_projection, 3) if event.name == "aten::view"]
    return len(views) == 2 and views[1].input_shapes[0] == weights


def _written_out(events: Sequence[Event]) -> Iterator[_Finding]:
    """Attention that no operator stands for: a softmax between two batched products."""
    places = [i for i, event in enumerate(events) if event.name in (*_PRODUCTS, _SOFTMAX)]
    for triple in zip(places, places[1:], places[2:], strict=False):
        scores, softmax, weighing = (events[i] for i in triple)
        if softmax.name != _SOFTMAX or _SOFTMAX in (scores.name, weighing.name):
            continue
        weights = softmax.input_shapes[0]
        if len(weights) < 3 or math.prod(weights) not in map(math.prod, weighing.input_shapes):
            continue
        returns_weights = _returns_weights(weighing, weights, islice(events, triple[2], None))
        yield "attention", (softmax, scores, weighing), _NEEDS_WEIGHTS if returns_weights else _WRITTEN_OUT


def has_switched(events: Sequence[Event]) -> bool:
    """Whether any of PyTorch's own operators found the switch on."""
    return any(each.name in _MARKS and each.cpu_parent.name.startswith("aten::") for each in events)


def find_calls(profile: Sequence[Event]) -> list[Calls]:
    """The longest come first."""
    roots = sorted((each for each in profile if each.cpu_parent is None), key=lambda e: e.time_range.start)
    walked = list(_walk(roots))
    findings = list(_written_out([event for event, _ in walked]))
    for event, is_compiled in walked:
        if (operation := _operation(event.name)) and (fate := _fate(event)):
            findings.append((operation, [event], fate))
        elif is_compiled and event.name == "aten::randint":
            findings.append(("compiled dropout", [event], _INDUCTOR))
    seconds = defaultdict(list)
    for operation, events, miss in findings:
        shape = tuple(events[0].input_shapes[0]) if events[0].input_shapes else ()
        seconds[operation, shape, miss].append(sum(event.cpu_time_total for event in events) / 1e6)
    calls = [Calls(name, shape, len(each), sum(each), *miss) for (name, shape, miss), each in seconds.items()]
    return sorted(calls, key=lambda each: -each.seconds)
