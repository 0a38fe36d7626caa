"""Every name of JAX's that we use and that it does not promise to keep, with the reason."""

from typing import Any

# In shard_map, makes all operands vary over the same mesh axes, so that a shared one's gradient is summed.
from jax._src.core import auto_insert_reshard

# A primitive that lowers to custom_partitioning must be listed in the first. The second runs one eagerly.
from jax._src.dispatch import prim_requires_devices_during_lowering, simple_impl

__all__ = ["auto_insert_reshard", "is_exporting", "prim_requires_devices_during_lowering", "simple_impl"]


def is_exporting(context: Any) -> bool:
    """Whether a lowering is for `jax.export`, which refuses custom calls that are not JAX's own."""
    return context.module_context.lowering_parameters.for_export
