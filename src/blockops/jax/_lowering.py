"""Lowers an operation: to its native handler on a CPU, and to plain JAX anywhere else."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct
from jax.core import ShapedArray
from jax.interpreters import mlir
from jax.sharding import AbstractMesh

from .. import _kernels
from . import _handlers, _private
from ._operands import zeros_and_ones
from ._operation import Levels, Operation, over_levels
from ._sharding import partitioned

for _name, _capsule in _handlers.connect(_kernels.FUNCTIONS).items():
    jax.ffi.register_ffi_target(f"blockops_{_name}", _capsule, platform="cpu")


def _call_handler(
    operation: Operation,
    levels: Levels,
    operands: Sequence[Array],
    results: Sequence[Any],
    may_fail_alone: bool,
) -> Sequence[Array]:
    depth = len(levels)
    operands = [
        jnp.expand_dims(operand, [axis for axis, level in enumerate(levels) if not level[i]])
        for i, operand in enumerate(operands)
    ]
    if operation.folds_batch:
        batch = results[0].shape[:depth]
        operands = [jnp.broadcast_to(operand, batch + operand.shape[depth:]) for operand in operands]
    given = {
        **operation.attributes(),
        "depth": 0 if operation.folds_batch else depth,
        "may_fail_alone": may_fail_alone,
    }
    attributes = {
        name: np.ravel(value).astype(np.float64 if name == "numbers" else np.int64)
        for name, value in given.items()
        if np.size(value)
    }
    return jax.ffi.ffi_call(f"blockops_{operation.handler}", list(results))(*operands, **attributes)


def lower_function(function: Callable[..., Any], context: Any, values: Sequence[Any]) -> Any:
    """Types are stripped of their meshes: from here on, XLA works out the shardings."""
    bare = context.replace(avals_in=[ShapedArray(aval.shape, aval.dtype) for aval in context.avals_in])
    with jax.sharding.use_abstract_mesh(AbstractMesh((), ())):
        return mlir.lower_fun(function, multiple_results=True)(bare, *values)


def _plain_results(operation: Operation, *operands: Array) -> list[Array]:
    """A bad traced value gives NaN. For results that have none, see _refusal.py."""
    operands = tuple(map(zeros_and_ones, operands))
    y, *others = operation.plain(*operands)
    validity = operation.validity(*operands)
    if validity is not None and jnp.issubdtype(y.dtype, jnp.floating):
        y = jnp.where(jnp.expand_dims(validity, range(validity.ndim, y.ndim)), y, jnp.nan)
    return [y, *others]


def lower_plainly(context: Any, *values: Any, operation: Operation, levels: Levels) -> Any:
    def plain(*operands: Array) -> list[Array]:
        wide = jax.enable_x64(operation.needs_64_bits or jax.enable_x64.value)
        with wide, jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
            return over_levels(partial(_plain_results, operation), levels)(*operands)

    return lower_function(plain, context, values)


def lower_natively(context: Any, *values: Any, operation: Operation, levels: Levels) -> Any:
    devices = context.module_context.axis_context
    is_manual = isinstance(devices, mlir.SPMDAxisContext)
    # XLA can cut a custom call only where no mesh axis is manual.
    is_partly_manual = is_manual and any(
        size > 1 for axis, size in devices.mesh.shape.items() if axis not in devices.manual_axes
    )
    if operation.handler is None or is_partly_manual or _private.is_exporting(context):
        return lower_plainly(context, *values, operation=operation, levels=levels)
    results = [ShapeDtypeStruct(aval.shape, aval.dtype) for aval in context.avals_out]
    call = partial(_call_handler, operation, levels)
    # JAX overlooks the mesh of a program whose inputs are not yet on it.
    mesh = None if is_manual else devices.abstract_mesh or jax.sharding.get_abstract_mesh()
    if mesh is None or mesh.size == 1 or mesh.size != devices.num_devices:
        may_fail_alone = is_manual and devices.mesh.size > 1
        return lower_function(lambda *operands: call(operands, results, may_fail_alone), context, values)
    module = context.module_context.replace(axis_context=dataclasses.replace(devices, abstract_mesh=mesh))
    context = context.replace(module_context=module)
    return lower_function(
        lambda *operands: partitioned(call, operation, levels, operands, results), context, values
    )
