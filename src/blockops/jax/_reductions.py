"""The operations of pooling, for any groups of elements: windows, or sequences."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct

from .._core.arguments import Shape
from .._kernels import LP, MAX, MEAN, MIN
from .._operations import pooling as described
from .._operations.pooling import SHRINK, WITH_ARGMAX, finite_means
from ._operands import added, compute_type
from ._operation import Labels, Layout, Operation
from ._primitive import run


class Groups(Protocol):
    """Which inputs make each result. `steps` are the operands that say so, if there are any."""

    handler: ClassVar[str]
    folds_batch: ClassVar[bool]

    @property
    def input_shape(self) -> Shape: ...
    @property
    def output_shape(self) -> Shape: ...
    @property
    def argmax_dtype(self) -> np.dtype[Any]: ...
    def attributes(self) -> dict[str, Any]: ...

    def labels(self) -> tuple[Labels, Labels, list[Labels]]:
        """Those of the input, the result and the steps."""

    def validity(self, *steps: Array) -> Array | None:
        """As an operation's."""

    def sums(self, x: Array, *steps: Array, pooling: "Pool") -> Array:
        """The means or sums, in plain JAX as the methods below."""

    def norms(self, x: Array, tangent: Array, power: float) -> tuple[Array, Array]:
        """The Lp norms, and their tangents."""

    def extrema(self, x: Array, *steps: Array, pooling: "Pool") -> tuple[Array, Array]:
        """Their values, and the argmax."""

    def indices(self, argmax: Array, *steps: Array) -> Array:
        """The flat indices of an argmax, which may have more leading axes."""

    def pick(self, x: Array, indices: Array) -> Array:
        """The elements at such indices."""


@dataclass(frozen=True)
class Pooling(Operation):
    groups: Groups
    dtype: np.dtype[Any]  # of the input

    @property
    def folds_batch(self) -> bool:
        return self.groups.folds_batch

    def layout(self, shapes: Sequence[Shape]) -> Layout:
        many, few, steps = self.groups.labels()
        return [many, *steps, few][: len(shapes)], [few] * len(self.results())

    def checked_operands(self) -> slice:
        return slice(1, 2)

    def validity(self, *operands: Array) -> Array | None:
        return self.groups.validity(*operands[1:])


@dataclass(frozen=True)
class Linear(Pooling):
    """Linear in its first operand. The others are integers, or the input of a norm."""

    def jvp(self, operands: Sequence[Array], tangents: dict[int, Array]) -> tuple[list[Array], Array]:
        terms = run(self, tangents[0], *operands[1:]) if 0 in tangents else []
        if 1 in tangents:
            terms += jax.jvp(lambda x: self.plain(operands[0], x), [operands[1]], [tangents[1]])[1]
        return run(self, *operands), added(terms)


@dataclass(frozen=True)
class Pool(Linear):
    """(x, *steps) -> y, [argmax]"""

    reduction: int
    result_dtype: np.dtype[Any]
    skips_nan: bool = False
    with_argmax: bool = False
    counts_padding: bool = True
    divisor: float = 0.0
    power: float = 0.0

    @classmethod
    def of(cls, pooling: described.Pooling, groups: Groups, dtype: Any, result_dtype: Any) -> "Pool":
        options = pooling.skips_nan, pooling.with_argmax, pooling.counts_padding, pooling.divisor
        return cls(groups, dtype, pooling.reduction, result_dtype, *options, pooling.power)

    @property
    def handler(self) -> str:
        return self.groups.handler

    def attributes(self) -> dict[str, Any]:
        own = {
            "reduction": self.reduction,
            "skips_nan": self.skips_nan,
            "counts_padding": self.counts_padding,
        }
        return self.groups.attributes() | own | {"numbers": (self.divisor, self.power)}

    def results(self) -> list[ShapeDtypeStruct]:
        dtypes = [self.result_dtype, *([self.groups.argmax_dtype] if self.with_argmax else [])]
        return [ShapeDtypeStruct(self.groups.output_shape, dtype) for dtype in dtypes]

    @property
    def identity(self) -> Any:
        """The value that never beats another as an extremum."""
        ends: tuple[Any, Any]
        if jnp.issubdtype(self.dtype, jnp.integer):
            ends = jnp.iinfo(self.dtype).min, jnp.iinfo(self.dtype).max
        else:
            ends = (False, True) if self.dtype == bool else (-np.inf, np.inf)
        return self.dtype.type(ends[self.reduction == MIN])

    @property
    def wide_dtype(self) -> np.dtype[Any]:
        """What a sum is made in."""
        return max(
            compute_type(self.dtype), compute_type(self.result_dtype), key=lambda dtype: dtype.itemsize
        )

    def plain(self, *operands: Array) -> list[Array]:
        x, *steps = operands
        if self.reduction in WITH_ARGMAX:
            y, argmax = self.groups.extrema(x, *steps, pooling=self)
            return [y, argmax.astype(self.groups.argmax_dtype)][: 1 + self.with_argmax]
        x = x.astype(self.wide_dtype)
        if self.reduction == LP:
            return [self.groups.norms(x, jnp.zeros_like(x), self.power)[0].astype(self.dtype)]
        y = self.groups.sums(x, *steps, pooling=self)
        if self.reduction == MEAN:
            largest = np.inf if self.divisor else jnp.finfo(x.dtype).max
            y = finite_means(jnp, y, self.groups.sums(x * SHRINK, *steps, pooling=self), largest)
        return [y.astype(self.result_dtype)]

    def jvp(self, operands: Sequence[Array], tangents: dict[int, Array]) -> tuple[list[Array], Array]:
        if self.reduction == LP:
            return run(self, *operands), run(Slope(self.groups, self.dtype, self), tangents[0], *operands)[0]
        if self.reduction in WITH_ARGMAX:
            results = run(replace(self, with_argmax=True), *operands)
            (tangent,) = run(Pick(self.groups, self.dtype), tangents[0], *operands[1:], results[1])
            return results[: 1 + self.with_argmax], tangent
        if self.skips_nan:
            raise ValueError("a mean that skips NaN has no gradient")
        return super().jvp(operands, tangents)

    def transpose(self, cotangent: Array, *others: Array) -> Array:
        if self.reduction in (*WITH_ARGMAX, LP) or self.skips_nan:
            return super().transpose(cotangent)
        dtype = self.dtype if self.dtype == self.result_dtype else self.wide_dtype
        spread = Spread(self.groups, dtype, replace(self, dtype=dtype, result_dtype=dtype))
        return run(spread, cotangent.astype(dtype), *others)[0].astype(self.dtype)


@dataclass(frozen=True)
class Pick(Linear):
    """(x, *steps, argmax) -> the winners' elements. Only forward mode and higher derivatives run it."""

    @property
    def handler(self) -> None:
        return None

    def attributes(self) -> dict[str, Any]:
        return self.groups.attributes() | {"reduction": MAX}

    def results(self) -> list[ShapeDtypeStruct]:
        return [ShapeDtypeStruct(self.groups.output_shape, self.dtype)]

    def plain(self, *operands: Array) -> list[Array]:
        x, *steps, argmax = operands
        # The transpose then adds in that type.
        wide = x.astype(compute_type(self.dtype))
        return [self.groups.pick(wide, self.groups.indices(argmax, *steps)).astype(self.dtype)]

    def transpose(self, cotangent: Array, *others: Array) -> Array:
        return run(Spread(self.groups, self.dtype, self), cotangent, *others)[0]


@dataclass(frozen=True)
class Slope(Pick):
    """(tangent, x) -> the tangent of a norm."""

    norm: Pool

    def attributes(self) -> dict[str, Any]:
        return self.norm.attributes()

    def layout(self, shapes: Sequence[Shape]) -> Layout:
        many, few, _ = self.groups.labels()
        return [many, many], [few]

    def plain(self, *operands: Array) -> list[Array]:
        tangent, x = (operand.astype(self.norm.wide_dtype) for operand in operands)
        return [self.groups.norms(x, tangent, self.norm.power)[1].astype(self.dtype)]


@dataclass(frozen=True)
class Spread(Linear):
    """The transpose of a mean, a sum, a Pick or a Slope."""

    forward: Pool | Pick

    @property
    def handler(self) -> str:
        return f"{self.groups.handler}_backward"

    def attributes(self) -> dict[str, Any]:
        return self.forward.attributes()

    def results(self) -> list[ShapeDtypeStruct]:
        return [ShapeDtypeStruct(self.groups.input_shape, self.dtype)]

    def layout(self, shapes: Sequence[Shape]) -> Layout:
        (many, *others), (few,) = self.forward.layout(shapes)
        return [few, *others], [many]

    def plain(self, *operands: Array) -> list[Array]:
        grad, *others = operands
        _, backward = jax.vjp(lambda x: self.forward.plain(x, *others), jnp.zeros_like(self.results()[0]))
        return list(backward([grad]))

    def transpose(self, cotangent: Array, *others: Array) -> Array:
        return run(self.forward, cotangent, *others)[0]


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Argmax:
    """Which element of each window or sequence won. It is a pytree, so a jitted function can return it."""

    _winners: Array
    _steps: tuple[Any, ...]
    _groups: Groups = field(metadata={"static": True})

    @property
    def shape(self) -> Shape:
        """The shape of the pooled output."""
        return self._winners.shape

    @property
    def input_shape(self) -> Shape:
        # The groups know nothing of vmap, or of the batch with which an exported program was called.
        many, few, _ = self._groups.labels()
        depth = len(self.shape) - len(few)
        kept = dict(zip(few, self.shape[depth:], strict=True))
        sizes = zip(many, self._groups.input_shape, strict=True)
        return self.shape[:depth] + tuple(size if label is None else kept[label] for label, size in sizes)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (self._winners, *self._steps))

    def flat_indices(self) -> Array:
        """Those of `blockops.Argmax` or `blockops.SequenceArgmax`, in JAX's default integer type."""
        return self._groups.indices(self._winners, *self._steps)


def pool(pooling: Pool, x: Array, *steps: Any) -> Any:
    y, *argmax = run(pooling, x, *steps)
    return (y, Argmax(argmax[0], steps, pooling.groups)) if argmax else y
