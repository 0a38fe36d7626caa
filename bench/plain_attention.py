"""Attention without dropout under `enable()`, beside stock PyTorch and ONNX Runtime."""

from collections.abc import Iterator
from functools import partial

import onnx
import onnxruntime as ort
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

import blockops as bo

from .arrays import DTYPES, check_close
from .pytorch import contenders
from .timing import PYTORCH, Case, Contenders

# Batch, heads, queries, keys and width.
Sizes = tuple[int, int, int, int, int]

USUAL: list[Sizes] = [
    (1, 12, 128, 128, 64),
    (8, 12, 128, 128, 64),
    (2, 12, 512, 512, 64),
    (1, 8, 1024, 1024, 128),
    (1, 4, 2048, 2048, 64),
]
# Both sides of each limit of the rule that chooses a kernel, and shapes that are far from the usual.
UNUSUAL: list[Sizes] = [
    (1, 1, 4, 4, 16),
    (1, 12, 1, 512, 64),
    (8, 12, 4, 128, 64),
    (1, 12, 16, 16, 64),
    (1, 12, 31, 31, 64),
    (1, 6, 32, 32, 64),
    (1, 1, 192, 32, 8),
    (64, 3, 49, 49, 32),
    (1, 12, 32, 2048, 64),
    (1, 8, 1024, 8, 40),
    (1, 8, 1024, 77, 40),
    (1, 12, 197, 197, 64),
    (1, 1, 192, 1024, 64),
    (1, 1, 512, 512, 512),
    (1, 2, 512, 512, 512),
]
# The least that is taken from PyTorch's tiled kernel, and from its unfused form.
BOTH_LIMITS: list[Sizes] = [(1, 6, 32, 32, 64), (1, 8, 128, 128, 64)]
FORMS = "plain", "causal", "masked", "grouped", "bfloat16", "float16", "float64", "three axes"


def _inputs(sizes: Sizes) -> list[Tensor]:
    """They lie as a model's projections leave them, with the heads of a token side by side."""
    batch, heads, queries, keys, width = sizes
    return [torch.randn(batch, length, heads, width).transpose(1, 2) for length in (queries, keys, keys)]


def _onnx_sessions(inputs: list[Tensor]) -> Contenders:
    """ONNX Runtime has the standard operator and one of its own. Both read the same memory as PyTorch."""
    helper, (batch, heads, queries, width) = onnx.helper, inputs[0].shape
    feeds = {name: x.transpose(1, 2).flatten(2).numpy() for name, x in zip("qkv", inputs, strict=True)}
    nodes = [
        helper.make_node("Attention", [*feeds], ["y"], q_num_heads=heads, kv_num_heads=heads),
        helper.make_node("MultiHeadAttention", [*feeds], ["y"], domain="com.microsoft", num_heads=heads),
    ]
    *given, result = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in "qkvy")
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
    options = ort.SessionOptions()
    options.intra_op_num_threads = bo.get_num_threads()

    def run(session: ort.InferenceSession) -> object:
        return session.run(None, feeds)[0].reshape(batch, queries, heads, width).swapaxes(1, 2)

    calls: Contenders = {}
    for node in nodes:
        graph = helper.make_graph([node], "peer", given, [result])
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()
        calls[f"ONNX Runtime, {node.op_type}"] = partial(run, ort.InferenceSession(model, options))
    return calls


def _contenders(sizes: Sizes, form: str, training: bool, has_peers: bool = False) -> Contenders:
    dtype = form if "float" in form else "float32"
    query, key, value = (x.to(getattr(torch, dtype)) for x in _inputs(sizes))
    if form == "grouped":
        key, value = key[:, :1], value[:, :1]
    inputs = [x.flatten(0, 1) if form == "three axes" else x for x in (query, key, value)]
    mask = torch.randn(sizes[0], 1, *sizes[2:4]) if form == "masked" else None
    options = {"is_causal": form == "causal", "enable_gqa": form == "grouped"}
    forward = partial(scaled_dot_product_attention, *inputs, mask, **options)
    grad = torch.randn_like(forward())
    for x in inputs:
        x.requires_grad_(training)
    calls = contenders((lambda: torch.autograd.grad(forward(), inputs, grad)[0]) if training else forward)
    calls = (_onnx_sessions(inputs) if has_peers else {}) | calls
    expected = calls[PYTORCH]()
    expected = expected.double().numpy().astype(DTYPES.get(dtype, dtype))
    for name, call in calls.items():
        check_close(name, call(), expected)
    return calls


def _name(sizes: Sizes) -> str:
    return "{}x{}, {} by {}, width {}".format(*sizes)


def cases() -> Iterator[Case]:
    for sizes in USUAL:
        yield Case(
            "plain attention inference", _name(sizes), partial(_contenders, sizes, "plain", False, True)
        )
        yield Case("plain attention training", _name(sizes), partial(_contenders, sizes, "plain", True))
    others = [(sizes, form) for sizes in UNUSUAL for form in ("plain", "bfloat16")]
    others += [(sizes, form) for sizes in BOTH_LIMITS for form in FORMS[1:]]
    for sizes, form in dict.fromkeys(others):
        for training, mode in ((False, "inference"), (True, "training")):
            name = f"{_name(sizes)}, {form}, {mode}"
            yield Case("plain attention shapes", name, partial(_contenders, sizes, form, training))
