"""Cuts an operation along its labelled axes, so that each device works on what it holds."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import Array, ShapeDtypeStruct, lax
from jax.experimental.custom_partitioning import ArrayMapping, SdyShardingRule, custom_partitioning
from jax.experimental.xla_metadata import set_xla_metadata
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec, use_abstract_mesh

from .._core.arguments import Shape
from ._operation import Labels, Layout, Levels, Operation, batched_layout, over_levels

MeshAxes = tuple[str, ...]
Cuts = dict[int | None, MeshAxes]
# Takes the operands, the results' types, and whether a bad value may reach only some of the devices.
Call = Callable[[Sequence[Array], Sequence[Any], bool], Sequence[Array]]


def _mesh_axes(entry: Any) -> MeshAxes:
    return () if entry is None else entry if isinstance(entry, tuple) else (entry,)


def cuts_of(arrays: Sequence[Any], labels: Sequence[Labels]) -> Cuts:
    """The first array with a label says how that is cut. A mesh axis cuts one label, into equal parts."""
    cuts: Cuts = {None: ()}
    # Axes with one label may differ in size, as the heads of queries and of grouped keys do.
    sizes = [
        pair for array, own in zip(arrays, labels, strict=True) for pair in zip(own, array.shape, strict=True)
    ]
    for array, own in zip(arrays, labels, strict=True):
        if array.sharding is None:
            continue
        spec = itertools.chain(array.sharding.spec, itertools.repeat(None))
        for label, entry in zip(own, spec, strict=False):
            axes = _mesh_axes(entry)
            devices = math.prod(array.sharding.mesh.shape[axis] for axis in axes)
            is_even = all(size % devices == 0 for other, size in sizes if other == label)
            is_free = set(axes).isdisjoint(itertools.chain(*cuts.values()))
            cuts.setdefault(label, axes if is_even and is_free else ())
    return cuts


def sharding_for(mesh: Any, cuts: Cuts, labels: Labels) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(*(cuts.get(label) or None for label in labels)))


def cut_alike(arrays: Sequence[Array], labels: Sequence[Labels]) -> Sequence[Array]:
    """On explicit mesh axes, moves the operands to where the operation takes them."""
    types = list(map(jax.typeof, arrays))
    mesh = next((each.sharding.mesh for each in types if any(each.sharding.spec)), None)
    if mesh is None:
        return arrays
    cuts = cuts_of(types, labels)
    return jax.sharding.reshard(list(arrays), [sharding_for(mesh, cuts, own) for own in labels])


def place_of_part(spec: PartitionSpec, shape: Shape) -> tuple[Shape, list[Any]]:
    """Among manual mesh axes: the shape of the whole array, and where this device's part of it starts."""
    cut = [_mesh_axes(entry) for entry in spec] + [()] * (len(shape) - len(spec))
    whole = tuple(size * lax.axis_size(axes) if axes else size for size, axes in zip(shape, cut, strict=True))
    return whole, [size * lax.axis_index(axes) if axes else 0 for size, axes in zip(shape, cut, strict=True)]


def _rule(layout: Layout, operands: Sequence[Any], results: Sequence[Any]) -> SdyShardingRule:
    whole = (f"whole{number}" for number in itertools.count())

    def mapping(labels: Labels, array: Any) -> ArrayMapping:
        axes = zip(labels, array.shape, strict=True)
        return ArrayMapping(*(next(whole) if label is None else _factor(label, size) for label, size in axes))

    taken, made = tuple(map(mapping, layout[0], operands)), tuple(map(mapping, layout[1], results))
    kept_whole = tuple(factor for own in taken + made for factor in own if factor.startswith("whole"))
    return SdyShardingRule(taken, made, need_replication_factors=kept_whole)


def _factor(label: int, size: int) -> str:
    """XLA allows a factor only one size."""
    return f"axis{label}_of{size}" if label >= 0 else f"batch{-label}"


def _summed(result: Array, labels: Labels, cuts: Cuts) -> Array:
    """A result that lacks a label is a sum along it, such as a shared bias's gradient over the batch."""
    axes = tuple(axis for label, cut in cuts.items() if label not in labels for axis in cut)
    return lax.psum(result, axes) if axes else result


def partitioned(
    call: Call, operation: Operation, levels: Levels, operands: Sequence[Array], results: Sequence[Any]
) -> Sequence[Array]:
    """`call`, in a form that XLA can spread over the devices of a mesh."""
    layout = batched_layout(operation, [operand.shape for operand in operands], levels)

    def whole(*arrays: Array) -> list[Array]:
        return list(call(arrays, results, False))

    def partition(mesh: Mesh, given: Sequence[Any], wanted: Sequence[Any]) -> tuple[Any, ...]:
        cuts = cuts_of([*given, *wanted], [*layout[0], *layout[1]])
        taken, made = ([sharding_for(mesh, cuts, labels) for labels in side] for side in layout)
        parts = [
            ShapeDtypeStruct(sharding.shard_shape(result.shape), result.dtype)
            for sharding, result in zip(made, results, strict=True)
        ]

        checked = operation.checked_operands()
        may_fail_alone = not all(sharding.is_fully_replicated for sharding in taken[checked])

        def part(*arrays: Array) -> list[Array]:
            # XLA asks for this while it compiles, under the caller's mesh. A part lies on one device.
            with use_abstract_mesh(AbstractMesh((), ())):
                spec, shape, depth = made[0].spec, parts[0].shape, len(levels)
                if operation.is_placed_by_input:
                    spec, shape, depth = taken[0].spec, arrays[0].shape, sum(level[0] for level in levels)
                starts = place_of_part(spec, shape)[1][depth:]
                if function := operation.for_part(parts[0].shape[len(levels) :], starts):
                    return over_levels(function, levels)(*arrays)
                found = call(operation.shift(arrays, starts), parts, may_fail_alone)
                return [_summed(each, labels, cuts) for each, labels in zip(found, layout[1], strict=True)]

        return mesh, part, made, tuple(taken)

    def infer(mesh: Mesh, given: Sequence[Any], _: Any) -> list[NamedSharding]:
        """For XLA's older partitioner, which takes no rule."""
        return [sharding_for(mesh, cuts_of(given, layout[0]), labels) for labels in layout[1]]

    spread = custom_partitioning(whole)
    spread.def_partition(partition, infer, sharding_rule=_rule(layout, operands, results))
    # JAX's compilation cache goes by the module, which would otherwise hold only the address of a callback.
    with set_xla_metadata(blockops=f"{operation} under vmap {levels}"):
        return spread(*operands)
