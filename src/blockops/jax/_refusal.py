"""Fails a program on all its devices at once, for a bad traced value whose result has no NaN to show it."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct, lax
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from . import _private
from ._lowering import lower_function

_FLAG = ShapeDtypeStruct((), bool)

# Returns its operand, one bool, or else fails with the rule that was broken.
_require = Primitive("blockops_require")


def refused_unless(validity: Array, rule: str, *values: Any) -> list[Array]:
    """Returns the values, which then wait for the check: no handler meets a bad one on its own."""
    has_passed = _require.bind(_on_every_device(validity.all()), rule=rule)
    return [jnp.where(has_passed, value, np.zeros((), value.dtype)) for value in values]


def _on_every_device(holds: Array) -> Array:
    """Outside shard_map, XLA has already given every device the same flag."""
    axes = jax.sharding.get_abstract_mesh().manual_axes
    # An axis index always varies, so its type shows whether this shard_map keeps track of what does.
    if axes and jax.typeof(lax.axis_index(axes)).manual_axis_type.varying:
        axes = tuple(axis for axis in axes if axis in jax.typeof(holds).manual_axis_type.varying)
    return lax.pmin(holds.astype(jnp.int32), axes) > 0 if axes else holds


def _refuse_export(context: Any, rule: str) -> None:
    if _private.is_exporting(context):
        raise ValueError(
            f"an exported program cannot raise an error, and integers and bools have no NaN, so nothing "
            f"could enforce that {rule}; use floats, or values that are not traced"
        )


def _lower_natively(context: Any, holds: Any, *, rule: str) -> Any:
    _refuse_export(context, rule)
    devices = context.module_context.axis_context
    if isinstance(devices, mlir.ShardingContext) and devices.num_devices == 1:
        # The operation's own handler then fails, and names the value.
        return lower_function(lambda _: [jnp.ones((), bool)], context, [holds])
    message = np.frombuffer(f"{rule}\0".encode(), np.uint8)
    return lower_function(
        lambda holds: jax.ffi.ffi_call("blockops_require", [_FLAG])(holds, message), context, [holds]
    )


def _lower_plainly(context: Any, holds: Any, *, rule: str) -> Any:
    _refuse_export(context, rule)

    def fail() -> None:
        raise ValueError(rule)

    def require(holds: Array) -> list[Array]:
        return [lax.cond(holds, lambda: holds, lambda: jax.pure_callback(fail, _FLAG))]

    return lower_function(require, context, [holds])


def _batch(operands: Any, _: Any, *, rule: str) -> tuple[Array, None]:
    return _require.bind(operands[0].all(), rule=rule), None


_private.simple_impl(_require)
_require.def_abstract_eval(lambda holds, rule: holds)
batching.primitive_batchers[_require] = _batch
mlir.register_lowering(_require, _lower_plainly)
mlir.register_lowering(_require, _lower_natively, platform="cpu")
