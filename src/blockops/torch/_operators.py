"""The operators in `torch.ops.blockops`, with their shapes and derivatives. Their kernels are in native/.

Exported programs hold them, so a schema may only gain arguments that have defaults.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual
from torch.compiler import is_dynamo_compiling
from torch.overrides import has_torch_function_unary

from . import _native
from ._glue import raise_cause
from ._private import (
    TRACED_TYPES,
    below_autograd,
    count_dispatch_modes,
    has_storage,
    is_transformed,
    untraced,
)
from ._windows import Windows, dense_strides

FLOATS = torch.float32, torch.float64, torch.float16, torch.bfloat16
PLAIN_TYPES = Tensor, torch.nn.Parameter

library = torch.library.Library("blockops", "DEF")
# Each operator has a twin here, which holds its C kernel.
_twins = torch.library.Library("blockops_native", "DEF")


def suits_operators(x: Any) -> bool:
    """Whether `x` is, or stands for, a dense CPU tensor of floats."""
    return (
        isinstance(x, Tensor)
        and x.is_cpu
        and x.layout == torch.strided
        and not x.is_nested
        and x.dtype in FLOATS
    )


def is_plain(x: Any) -> bool:
    """Whether a call with `x` may use our operators. Nothing that another thread does changes the answer."""
    # A subclass may know only PyTorch's operators, as ONNX does.
    is_ours = type(x) in PLAIN_TYPES or (type(x) in TRACED_TYPES and not torch.onnx.is_in_onnx_export())
    return is_ours and not torch.jit.is_tracing()


def prefers_operators(x: Any) -> bool:
    return is_plain(x) and suits_operators(x) and not is_transformed()


def as_autocast_would(x: Any, dtype: torch.dtype) -> Any:
    is_cast = torch.is_autocast_enabled("cpu") and suits_operators(x) and x.dtype != torch.float64
    return x.to(dtype) if is_cast else x


@untraced
def _run_native(kernel: Callable[..., Any], /, *arguments: Any) -> Any:
    """A C kernel can raise only a RuntimeError. This makes it a ValueError, or Ctrl-C's exception."""
    try:
        return kernel(*arguments)
    except RuntimeError as error:
        raise_cause(error)
        raise


def declare(schema: str, fake: Callable[..., Any], *tags: torch.Tag) -> Any:
    """An operator that still lacks its CPU kernel. `fake` gives results of the right shape and strides."""
    name = library.define(schema, tags=(torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides, *tags))
    operator = getattr(torch.ops.blockops, name).default
    torch.library.register_fake(operator, fake, lib=library)
    return operator


def define(schema: str, fake: Callable[..., Any]) -> Any:
    # The twin never meets a symbolic size, and plain integers are read faster.
    operator, name = declare(schema, fake), _twins.define(schema.replace("SymInt", "int"))
    _twins.impl(name, torch.library.fallthrough_kernel, "Autograd")
    _native.register(f"blockops_native::{name}")
    kernel = partial(_run_native, torch.library.get_kernel(f"blockops_native::{name}", "CPU").call_boxed)
    library.impl(operator, kernel, "CPU", with_keyset=True)
    return operator


def has_tangent(x: Tensor | None) -> bool:
    return x is not None and x.layout == torch.strided and unpack_dual(x).tangent is not None


def is_watched(x: Tensor) -> bool:
    """Whether a subclass, device, mode or transform must see a call with `x` pass the dispatcher."""
    if type(x) not in PLAIN_TYPES or not x.is_cpu or not has_storage(x):
        return True
    return bool(count_dispatch_modes() or has_torch_function_unary(x) or is_transformed())


def without_autograd(operator: Any) -> Callable[..., Any]:
    """A trip from Python through the dispatcher costs more than a small kernel, so this makes only one."""
    twin = getattr(torch.ops.blockops_native, operator.name().partition("::")[2]).default.op

    @untraced
    def run(*arguments: Any) -> Any:
        if not is_watched(arguments[0]):
            return _run_native(twin, *arguments)
        with below_autograd():
            return operator(*arguments)

    return run


def set_autograd(operator: Any, record: Callable[..., Any], inputs: int) -> Callable[..., Any]:
    """The first `inputs` arguments have derivatives. A call that needs none skips the costly `record`.

    Returns a function that does what the operator does, and is faster in eager mode.
    """
    run = without_autograd(operator)

    @untraced
    def kernel(*arguments: Any) -> Any:
        for x in arguments[:inputs]:
            if x is not None and ((x.requires_grad and torch.is_grad_enabled()) or has_tangent(x)):
                return record(*arguments)
        return run(*arguments)

    def call(*arguments: Any) -> Any:
        return (
            operator(*arguments) if is_dynamo_compiling() or is_watched(arguments[0]) else kernel(*arguments)
        )

    library.impl(operator, kernel, "Autograd")
    return call


def differentiate(
    operator: Any, tensors: int, derivative: Callable[..., Tensor], adjoint: Any
) -> Callable[..., Any]:
    """For an operator that is linear in its first argument once its other tensors and results are known.

    `derivative` and `adjoint` take a tangent or gradient, those tensors, and the other arguments.
    """
    run = without_autograd(operator)

    # A Function pays for each argument, so those without a derivative come as one.
    def forward(ctx: Any, x: Tensor, rest: tuple[Any, ...]) -> Any:
        result, known = run(x, *rest), rest[:tensors]
        ctx.settings, ctx.has_argmax = rest[tensors:], isinstance(result, tuple)
        known += result[1:] if ctx.has_argmax else ()
        ctx.save_for_backward(*known)
        ctx.save_for_forward(*known)
        ctx.set_materialize_grads(False)
        return result

    def jvp(ctx: Any, tangent: Tensor, _: None) -> Any:
        result = derivative(tangent, *ctx.saved_tensors, *ctx.settings)
        return (result, None) if ctx.has_argmax else result

    def backward(ctx: Any, grad: Tensor | None, *_: Any) -> tuple[Tensor | None, None]:
        return None if grad is None else adjoint(grad, *ctx.saved_tensors, *ctx.settings), None

    methods = {method.__name__: staticmethod(untraced(method)) for method in (forward, jvp, backward)}
    title = operator.name().replace("::", "_").title().replace("_", "")
    function: Any = type(title, (torch.autograd.Function,), methods)
    return set_autograd(operator, lambda x, *rest: function.apply(x, rest), 1)


# What is done with the kept and the dropped elements.
SCALE, ALPHA, ALPHA_GRADIENT = "scale", "alpha", "alpha_gradient"
# The rest of the family. For GAUSSIAN_NOISE, `p` is the stddev.
GAUSSIAN, GAUSSIAN_NOISE, BLOCK = "gaussian", "gaussian_noise", "block"

_MASK = (
    "Tensor? drawn_seed, Tensor? sample_ids, str rule, float p, int noise_axes, SymInt[] key, "
    "SymInt[]? shard_shape, SymInt[] shard_origin, SymInt[]? noise_shape=None, SymInt[]? block_size=None"
)
dropout = define(f"dropout(Tensor x, {_MASK}) -> Tensor", lambda x, *mask: torch.empty_like(x))
dropout_ = define(f"dropout_(Tensor(a!) x, {_MASK}) -> Tensor(a!)", lambda x, *mask: x)

SEED_SCHEMA = "Tensor? drawn_seed, Tensor? sample_ids, float p, SymInt[] key_words"
# It has no derivative, so torch.func can enter it.
keep_mask = define(
    f"keep_mask(Tensor like, {SEED_SCHEMA}) -> Tensor",
    lambda like, *seed: like.new_empty(like.shape, dtype=torch.bool),
)


@torch.library.register_vmap(keep_mask)
def _keep_masks(info: Any, axes: Sequence[Any], like: Tensor, *rest: Any) -> tuple[Tensor, int]:
    def sample(x: Any, axis: Any, index: int) -> Any:
        return x.select(axis, index) if isinstance(axis, int) else x

    pairs = list(zip((like, *rest), axes, strict=True))
    return torch.stack([keep_mask(*[sample(*pair, i) for pair in pairs]) for i in range(info.batch_size)]), 0


def dropout_gradient(grad: Tensor, seed: Tensor | None, ids: Tensor | None, rule: str, *mask: Any) -> Tensor:
    if rule == GAUSSIAN_NOISE:
        return grad
    if grad.is_sparse:  # it stays sparse, as in PyTorch: SparseAdam takes nothing else
        ones = torch.ones(grad.shape, dtype=grad.dtype, device=grad.device)
        return grad * dropout_gradient(ones, seed, ids, rule, *mask)
    return run_dropout(grad, seed, ids, ALPHA_GRADIENT if rule == ALPHA else rule, *mask)


def _dropout_tangent(tangent: Tensor, *mask: Any) -> Tensor:
    """It must not be the input's own, which a step in place on the result would then change."""
    result = dropout_gradient(tangent, *mask)
    return result.clone() if result is tangent else result


run_dropout = differentiate(dropout, 2, _dropout_tangent, dropout_gradient)


def _fake_input(grad: Tensor, *fields: Any) -> Tensor:
    shape, channels_last = fields[0], fields[2]
    return grad.new_empty_strided(shape, dense_strides(shape, channels_last))


def _fake_output(x: Tensor, *fields: Any, dtype: torch.dtype | None = None) -> Tensor:
    windows = Windows(*fields)
    shape = windows.output_shape
    return x.new_empty_strided(shape, dense_strides(shape, windows.channels_last), dtype=dtype)


def _fake_maximum(x: Tensor, *fields: Any) -> tuple[Tensor, Tensor]:
    """Goes by a bound on adaptive windows, as their exact length would pin symbolic sizes."""
    y, windows = _fake_output(x, *fields), Windows(*fields)
    sizes = zip(windows.input_shape[-len(windows.outputs) :], windows.outputs, strict=True)
    taps = math.prod(windows.kernel or [size // count + 2 for size, count in sizes])
    dtype = torch.uint8 if taps <= 2**8 else torch.int16 if taps <= 2**16 else torch.int32
    return y, x.new_empty(y.numel(), dtype=dtype)


_WINDOWS = (
    "SymInt[] input_shape, SymInt[] outputs, bool channels_last, SymInt[] kernel, SymInt[] stride, "
    "SymInt[] padding, SymInt[] dilation, bool ceil_mode, bool counts_padding, SymInt divisor"
)
avg_pool = define(f"avg_pool(Tensor x, {_WINDOWS}) -> Tensor", _fake_output)
avg_pool_backward = define(f"avg_pool_backward(Tensor grad, {_WINDOWS}) -> Tensor", _fake_input)
max_pool = define(f"max_pool(Tensor x, {_WINDOWS}) -> (Tensor, Tensor)", _fake_maximum)
min_pool = define(f"min_pool(Tensor x, {_WINDOWS}) -> (Tensor, Tensor)", _fake_maximum)
max_pool_backward = define(
    f"max_pool_backward(Tensor grad, Tensor argmax, {_WINDOWS}) -> Tensor",
    lambda grad, argmax, *fields: _fake_input(grad, *fields),
)
max_pool_indices = define(
    f"max_pool_indices(Tensor argmax, {_WINDOWS}) -> Tensor",
    lambda argmax, *fields: _fake_output(argmax, *fields, dtype=torch.int64),
)


def _gather_maxima(x: Tensor, argmax: Tensor, *fields: Any) -> Tensor:
    indices = max_pool_indices(argmax, *fields)
    planes = indices.shape[: -len(Windows(*fields).outputs)]
    return x.reshape(*planes, -1).gather(-1, indices.reshape(*planes, -1)).reshape(indices.shape)


def _densely(operator: Any) -> Callable[..., Tensor]:
    return lambda grad, *rest: operator(grad if grad.layout == torch.strided else grad.to_dense(), *rest)


_spread = differentiate(avg_pool_backward, 0, avg_pool_backward, avg_pool)
_route = differentiate(max_pool_backward, 1, max_pool_backward, _gather_maxima)
run_avg_pool = differentiate(avg_pool, 0, avg_pool, _densely(_spread))
run_max_pool = differentiate(max_pool, 0, _gather_maxima, _densely(_route))
run_min_pool = differentiate(min_pool, 0, _gather_maxima, _densely(_route))
