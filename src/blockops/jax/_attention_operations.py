"""The operations of attention: itself, its tangent, and the transpose of that, which is its gradient."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct, lax

from .._core.arguments import Shape
from ._draws import Random
from ._dropout import Dropout
from ._operands import added
from ._operation import Labels, Layout, Operation
from ._primitive import run
from ._sharding import cut_alike

_CHOOSERS, _RATE, _BIAS = slice(3, 7), 4, 7  # their places among the operands
_INPUTS = 0, 1, 2, _BIAS  # of the query, the key, the value and the bias


def _varying(
    function: Callable[..., Any], operands: Sequence[Array], places: Sequence[int]
) -> tuple[Callable[..., Any], list[Array]]:
    """`function` of only the operands at `places`, and their values."""

    def of_some(*values: Array) -> Any:
        given = dict(zip(places, values, strict=True))
        return function(*(given.get(place, operand) for place, operand in enumerate(operands)))

    return of_some, [operands[place] for place in places]


def _for_each_head(x: Array, heads: int) -> Array:
    """Repeats the keys or values that a group of heads shares."""
    *leading, groups, width = x.shape
    if groups == heads:
        return x
    grouped = jnp.broadcast_to(x[..., None, :], (*leading, groups, heads // groups, width))
    return grouped.reshape(*leading, heads, width)


@dataclass(frozen=True)
class Attention(Random):
    """(query, key, value, the four of `read_draws`, [bias]) -> out, log_sums

    `draws` are those of the weights, and `dtype` is the results'. The bias has every axis of the weights. It
    may be of bools, which are set where a key is seen. A row that sees no key gives zeros.
    """

    shapes: tuple[Shape, ...]  # of the inputs
    scale: float
    is_causal: bool  # only without a bias
    may_drop: bool

    key_place: ClassVar[int] = _CHOOSERS.start
    needs_64_bits: ClassVar[bool] = False
    is_placed_by_input: ClassVar[bool] = True

    @property
    def handler(self) -> str | None:
        """The library takes nothing empty."""
        return None if any(0 in shape for shape in self.shapes) else "attend"

    def attributes(self) -> dict[str, Any]:
        return super().attributes() | {"numbers": self.scale, "is_causal": self.is_causal}

    def results(self) -> list[ShapeDtypeStruct]:
        out, log_sums = (*self.shapes[0][:-1], self.shapes[2][-1]), (*self.draws.shape[:-1], 1)
        return [ShapeDtypeStruct(shape, self.dtype) for shape in (out, log_sums)]

    def layout(self, shapes: Sequence[Shape]) -> Layout:
        """The batch and the heads may be cut. Their labels are their axes among the weights."""
        *batch, heads = range(len(self.draws.shape) - 2)

        def of_weights(shape: Shape) -> Labels:
            cut = (axis if shape[axis] == self.draws.shape[axis] else None for axis in (*batch, heads))
            return *cut, None, None

        def of_tokens(shape: Shape) -> Labels:
            return *batch, None, None if shape[-2] == 1 else heads, None

        ids = None if shapes[_CHOOSERS][-1][0] == 0 else 0
        choosers: list[Labels] = [(None,), (None,), (None,), (ids, None)]
        operands = [*map(of_tokens, self.shapes[:3]), *choosers, *map(of_weights, self.shapes[3:])]
        log_sums = *operands[0][:-3], operands[0][-2], None, None
        return operands, [operands[0], log_sums]

    def shift(self, operands: Sequence[Array], starts: Sequence[Any]) -> Sequence[Array]:
        return super().shift(operands, [*starts[:-3], starts[-2], 0, 0])

    def validity(self, *operands: Array) -> Any:
        """The dropout inside `plain` makes the NaN."""
        return None

    def plain(self, *operands: Array) -> list[Array]:
        heads, queries, keys = self.draws.shape[-3:]
        query, key, value = (_for_each_head(x.astype(self.dtype), heads) for x in operands[:3])
        scores = self.scale * jnp.einsum("...qhd,...khd->...hqk", query, key, precision="highest")
        for bias in [jnp.tri(queries, keys, dtype=bool)] if self.is_causal else operands[_BIAS:]:
            scores += (jnp.where(bias, 0, -jnp.inf) if bias.dtype == bool else bias).astype(self.dtype)
        peaks = lax.stop_gradient(scores).max(-1, keepdims=True, initial=-jnp.inf)
        is_masked = peaks == -jnp.inf
        powers = jnp.exp(scores - jnp.where(is_masked, 0, peaks))
        sums = jnp.where(is_masked, 1, powers.sum(-1, keepdims=True))
        weights = powers / sums
        if self.may_drop:
            (weights,) = run(Dropout(self.draws, self.dtype), weights, *operands[_CHOOSERS])
        out = jnp.einsum("...hqk,...khd->...qhd", weights, value, precision="highest")
        return [out, jnp.where(is_masked, jnp.inf, peaks + jnp.log(sums))]

    def jvp(self, operands: Sequence[Array], tangents: dict[int, Array]) -> tuple[list[Array], Array]:
        out, log_sums = run(self, *operands)
        terms = []
        floats = [place for place, x in enumerate(operands) if jnp.issubdtype(x.dtype, jnp.floating)]
        if places := tuple(place for place in _INPUTS if place in tangents and place in floats):
            terms += run(Tangent(self, places), *operands, out, log_sums, *map(tangents.get, places))
        if _RATE in tangents:  # with the mask held, the result goes as 1 / (1 - p)
            kept = 1 - operands[_RATE].sum()
            terms.append(out * (tangents[_RATE].sum() / jnp.where(kept == 0, 1, kept)).astype(self.dtype))
        return [out, log_sums], added(terms) if terms else jnp.zeros_like(out)


@dataclass(frozen=True)
class Derivative(Operation):
    """Its operands are those of `forward`, the two results of that, and those in which it is linear.

    Only the handler reads the two results. `plain` works them out again, so their tangents count for nothing.
    """

    forward: Attention
    places: tuple[int, ...]  # of the inputs in which it differentiates

    is_placed_by_input: ClassVar[bool] = True

    @property
    def first_linear(self) -> int:
        return _BIAS + len(self.forward.shapes[3:]) + 2

    def checked_operands(self) -> slice:
        return self.forward.checked_operands()

    def shift(self, operands: Sequence[Array], starts: Sequence[Any]) -> Sequence[Array]:
        return self.forward.shift(operands, starts)

    def validity(self, *operands: Array) -> None:
        return None

    def unfused(self, operands: Sequence[Array]) -> tuple[Callable[..., Array], list[Array]]:
        """The result as a function of the inputs at `places`, and those in the type that it computes in."""
        own = operands[: self.first_linear - 2]
        function, inputs = _varying(lambda *arrays: self.forward.plain(*arrays)[0], own, self.places)
        return function, [x.astype(self.forward.dtype) for x in inputs]

    def jvp(self, operands: Sequence[Array], tangents: dict[int, Array]) -> tuple[list[Array], list[Array]]:
        places = [place for place in tangents if jnp.issubdtype(operands[place].dtype, jnp.floating)]
        labels = self.layout([x.shape for x in operands])[0]
        plain, values = _varying(lambda *arrays: self.plain(*cut_alike(arrays, labels)), operands, places)
        return jax.jvp(plain, values, [tangents[place] for place in places])

    def saved(self, known: dict[int, Array]) -> list[Array]:
        if any(place not in known for place in range(self.first_linear)):
            raise NotImplementedError("a derivative of attention is not linear in the inputs of attention")
        return [known[place] for place in range(self.first_linear)]


@dataclass(frozen=True)
class Tangent(Derivative):
    """(..., the inputs' tangents) -> the result's. Only forward mode runs it; reverse mode transposes it."""

    @property
    def handler(self) -> None:
        return None

    def results(self) -> list[ShapeDtypeStruct]:
        return self.forward.results()[:1]

    def layout(self, shapes: Sequence[Shape]) -> Layout:
        operands, results = self.forward.layout(shapes)
        return [*operands, *results, *(operands[place] for place in self.places)], results[:1]

    def plain(self, *operands: Array) -> list[Array]:
        tangents = [x.astype(self.forward.dtype) for x in operands[self.first_linear :]]
        return [jax.jvp(*self.unfused(operands), tangents)[1]]

    def pull_back(self, cotangents: dict[int, Array], known: dict[int, Array]) -> dict[int, Array]:
        saved = self.saved(known)
        wanted = {own: place for own, place in enumerate(self.places, self.first_linear) if own not in known}
        gradients = run(Gradient(self.forward, tuple(wanted.values())), *saved, cotangents[0])
        return {own: dx.astype(saved[wanted[own]].dtype) for own, dx in zip(wanted, gradients, strict=True)}


@dataclass(frozen=True)
class Gradient(Derivative):
    """(..., the result's gradient) -> the inputs'."""

    @property
    def handler(self) -> str | None:
        return self.forward.handler and "attend_backward"

    def attributes(self) -> dict[str, Any]:
        return self.forward.attributes() | {"wanted": list(map(_INPUTS.index, self.places))}

    def results(self) -> list[ShapeDtypeStruct]:
        shapes = dict(zip(_INPUTS, self.forward.shapes, strict=False))
        return [ShapeDtypeStruct(shapes[place], self.forward.dtype) for place in self.places]

    def layout(self, shapes: Sequence[Shape]) -> Layout:
        operands, results = self.forward.layout(shapes)
        return [*operands, *results, results[0]], [operands[place] for place in self.places]

    def plain(self, *operands: Array) -> list[Array]:
        function, inputs = self.unfused(operands)
        return list(jax.vjp(function, *inputs)[1](operands[-1]))

    def pull_back(self, cotangents: dict[int, Array], known: dict[int, Array]) -> dict[int, Array]:
        saved, places = self.saved(known), tuple(self.places[i] for i in cotangents)
        tangents = [cotangent.astype(saved[self.places[i]].dtype) for i, cotangent in cotangents.items()]
        return {self.first_linear: run(Tangent(self.forward, places), *saved, *tangents)[0]}
