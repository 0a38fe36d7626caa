"""The one JAX primitive, whose parameter is the operation, and its rules for every transformation."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from . import _private
from ._lowering import lower_natively, lower_plainly
from ._operation import Levels, Operation, batch_shape, batched_layout, over_levels
from ._sharding import cuts_of, sharding_for

primitive = Primitive("blockops")
primitive.multiple_results = True


def run(operation: Operation, *operands: Any) -> list[Array]:
    return primitive.bind(*_private.auto_insert_reshard(*operands), operation=operation, levels=())


def _result_types(*operands: ShapedArray, operation: Operation, levels: Levels) -> list[ShapedArray]:
    shapes = [operand.shape for operand in operands]
    batch, (taken, made) = batch_shape(shapes, levels), batched_layout(operation, shapes, levels)
    first = next((operand for operand in operands if not operand.sharding.mesh.empty), operands[0])
    cuts = cuts_of(operands, taken)
    return [
        first.update(
            batch + result.shape,
            result.dtype,
            False,
            sharding=sharding_for(first.sharding.mesh, cuts, labels),
        )
        for result, labels in zip(operation.results(), made, strict=True)
    ]


def _batch(operands: Sequence[Array], axes: Sequence[Any], *, operation: Operation, levels: Levels) -> Any:
    moved = [
        operand if axis is None else jnp.moveaxis(operand, axis, 0)
        for operand, axis in zip(operands, axes, strict=True)
    ]
    level = tuple(axis is not None for axis in axes)
    results = primitive.bind(*moved, operation=operation, levels=(level, *levels))
    return results, [0] * len(results)


def _jvp(operands: Sequence[Array], tangents: Sequence[Any], *, operation: Operation, levels: Levels) -> Any:
    live = [i for i, tangent in enumerate(tangents) if type(tangent) is not ad.Zero]

    def of_item(*arrays: Array) -> tuple[list[Array], Any]:
        return operation.jvp(arrays[: len(operands)], dict(zip(live, arrays[len(operands) :], strict=True)))

    with_tangents = tuple((*level, *(level[i] for i in live)) for level in levels)
    results, found = over_levels(of_item, with_tangents)(*operands, *(tangents[i] for i in live))
    found = jax.tree.leaves(found)
    return results, found + [ad.Zero(jax.typeof(each).to_tangent_aval()) for each in results[len(found) :]]


def _transpose(cotangents: Sequence[Any], *operands: Any, operation: Operation, levels: Levels) -> Any:
    given = {i: cotangent for i, cotangent in enumerate(cotangents) if type(cotangent) is not ad.Zero}
    known = [i for i, operand in enumerate(operands) if not ad.is_undefined_primal(operand)]
    gradients: list[Array | None] = [None] * len(operands)
    if not given:
        return gradients

    def of_item(given: dict[int, Array], *arrays: Array) -> dict[int, Array]:
        return operation.pull_back(given, dict(zip(known, arrays, strict=True)))

    of_cotangents = tuple((True, *(level[i] for i in known)) for level in levels)
    found = over_levels(of_item, of_cotangents)(given, *(operands[i] for i in known))
    if len(found) + len(known) != len(operands):
        raise NotImplementedError(f"{operation} is not linear in all of the operands that are transposed")
    for i, dx in found.items():
        if shared := [axis for axis, level in enumerate(levels) if not level[i]]:
            dx = dx.sum(shared)
        sharding = operands[i].aval.sharding
        gradients[i] = (
            dx if jax.typeof(dx).sharding.spec == sharding.spec else jax.sharding.reshard(dx, sharding)
        )
    return gradients


_private.simple_impl(primitive)
_private.prim_requires_devices_during_lowering.add(primitive)
primitive.def_abstract_eval(_result_types)
batching.primitive_batchers[primitive] = _batch
ad.primitive_jvps[primitive] = _jvp
ad.primitive_transposes[primitive] = _transpose
mlir.register_lowering(primitive, lower_plainly)
mlir.register_lowering(primitive, lower_natively, platform="cpu")
