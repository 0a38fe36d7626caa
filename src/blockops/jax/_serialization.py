"""Lets `jax.export` store a program that takes or returns a Key or an Argmax."""

import dataclasses
import json
from typing import Any

from jax import export

from .._core.keys import Key
from .._core.windows import Axis
from ._reductions import Argmax
from ._sequences import Sequences
from ._windows import Windows


def _write_groups(static: Any) -> bytes:
    (groups,) = static
    # A symbolic size is written as its expression.
    return json.dumps(dataclasses.asdict(groups), default=str).encode()


def _read_groups(stored: bytes) -> Any:
    fields, scope = json.loads(stored), export.SymbolicScope()

    def read_sizes(sizes: list[Any]) -> Any:
        return export.symbolic_shape(",".join(map(str, sizes)), scope=scope)

    shape = read_sizes(fields["input_shape"])
    if "form" in fields:
        return (Sequences(shape, read_sizes([fields["count"]])[0], fields["form"]),)
    return (Windows(shape, fields["first_axis"], tuple(Axis(*axis) for axis in fields["axes"])),)


export.register_pytree_node_serialization(
    Key, serialized_name="blockops.Key", serialize_auxdata=lambda _: b"", deserialize_auxdata=lambda _: None
)
export.register_pytree_node_serialization(
    Argmax,
    serialized_name="blockops.jax.Argmax",
    serialize_auxdata=_write_groups,
    deserialize_auxdata=_read_groups,
    from_children=lambda static, children: Argmax(*children, *static),
)
