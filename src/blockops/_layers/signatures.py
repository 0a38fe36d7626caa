"""What the layers return, for type checkers. At run time these classes are empty."""

from typing import TYPE_CHECKING, Any, overload

from numpy.typing import ArrayLike

from .._core.arrays import Array
from .._core.keys import Shard
from .._sparse.blocks import SparseBlocks
from .calls import Call

_Ids = ArrayLike | None


class PoolsArrays:
    if TYPE_CHECKING:

        def __call__(self, x: ArrayLike, *args: Any, **kwargs: Any) -> Array: ...
        def backward(self, grad: ArrayLike, call: Call | None = ..., *, out: Array | None = ...) -> Array: ...


class PoolsEither:
    if TYPE_CHECKING:

        @overload
        def __call__(self, x: SparseBlocks, *args: Any, **kwargs: Any) -> SparseBlocks: ...
        @overload
        def __call__(self, x: ArrayLike, *args: Any, **kwargs: Any) -> Array: ...
        def __call__(self, x: Any, *args: Any, **kwargs: Any) -> Any: ...

        @overload
        def backward(
            self, grad: SparseBlocks, call: Call | None = ..., *, out: SparseBlocks | None = ...
        ) -> SparseBlocks: ...
        @overload
        def backward(self, grad: ArrayLike, call: Call | None = ..., *, out: Array | None = ...) -> Array: ...
        def backward(self, grad: Any, call: Call | None = ..., *, out: Any = ...) -> Any: ...


class DropsArrays(PoolsArrays):
    if TYPE_CHECKING:

        def forward(self, x: ArrayLike, *, shard: Shard | None = ..., sample_ids: _Ids = ...) -> Array: ...


class DropsEither(PoolsEither):
    if TYPE_CHECKING:

        @overload
        def forward(
            self, x: SparseBlocks, *, shard: Shard | None = ..., sample_ids: _Ids = ...
        ) -> SparseBlocks: ...
        @overload
        def forward(self, x: ArrayLike, *, shard: Shard | None = ..., sample_ids: _Ids = ...) -> Array: ...
        def forward(self, x: Any, *, shard: Shard | None = ..., sample_ids: _Ids = ...) -> Any: ...
