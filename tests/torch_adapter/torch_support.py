"""Inputs and probes that the adapter's tests share. Import it after `importorskip("torch")`."""

import subprocess
import sys

import torch

import blockops as bo
from blockops import _kernels

FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
TOLERANCES = {torch.float64: 1e-12, torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}


def randn(*shape, dtype=torch.float32, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


def with_gaps(x):
    return x.repeat_interleave(2, -1)[..., ::2]


def unaligned(x):
    memory = bytearray(x.nbytes + 1)
    return torch.frombuffer(memory, dtype=x.dtype, offset=1).view(x.shape).copy_(x)


LAYOUTS = {
    "contiguous": lambda x: x,
    "channels_last": channels_last,
    "gaps": with_gaps,
    "channels_last_gaps": lambda x: channels_last(x.repeat_interleave(2, -1))[..., ::2],
    "transposed": lambda x: x.mT.contiguous().mT,
    "expanded": lambda x: x[:1].expand(x.shape),
}


def steps(x):
    """The strides that matter."""
    return [stride for size, stride in zip(x.shape, x.stride(), strict=True) if size > 1]


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def assert_near(actual, expected, dtype):
    """`actual` is of `dtype`, and within its rounding of `expected`."""
    assert actual.dtype == dtype
    tolerance = TOLERANCES[dtype]
    torch.testing.assert_close(actual.double(), expected.double(), rtol=tolerance, atol=tolerance)


def nodes(y):
    """The names of the backward nodes under a tensor."""
    found, waiting = set(), [y.grad_fn]
    while waiting:
        node = waiting.pop()
        if node is not None and node not in found:
            found.add(node)
            waiting += [parent for parent, _ in node.next_functions]
    return [node.name() for node in found]


def seeded(function, *arguments, **keywords):
    torch.manual_seed(0)
    return function(*arguments, **keywords)


def drawn_masks(*shapes, p=0.5):
    """The masks of the dropout calls that follow `torch.manual_seed(0)`."""
    generator = torch.Generator().manual_seed(0)
    seeds = [int(torch.randint(2**63 - 1, (), generator=generator)) for _ in shapes]
    return [
        torch.from_numpy(bo.dropout_mask(shape, p, seed=seed))
        for shape, seed in zip(shapes, seeds, strict=True)
    ]


def run_script(script):
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", ""), done.stdout + done.stderr


def pooled_on_blockops():
    """Whether this thread has run a pooling kernel since it last asked."""
    return _kernels.take_trace()["method"] is not None


def saved_bytes(function, x):
    sizes = []

    def pack(tensor):
        sizes.append(tensor.nbytes)
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor):
        function(x)
    return sum(sizes)


def operators_run(function, *arguments):
    with torch.autograd.profiler.profile() as profile:
        function(*arguments)
    return {event.name for event in profile.function_events}
