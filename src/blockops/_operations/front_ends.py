"""Gives a front end the NumPy functions, each with its own signature."""

import inspect
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from numpy.typing import ArrayLike

from .operation import Placeholder

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
NumPyFunction = Callable[..., Any]


def offer(
    function: Callable[_Arguments, Any], run: Callable[..., _Result], doc: str
) -> Callable[_Arguments, _Result]:
    """A function of `run`'s module, with the name and the arguments of `function` but for `out`.

    `run` gets `function`, and then every argument by name.
    """
    first, *others = inspect.signature(function).parameters.values()
    parameters = [first.replace(annotation=ArrayLike), *(each for each in others if each.name != "out")]
    signature = inspect.Signature(parameters, return_annotation=run.__annotations__["return"])

    def offered(*arguments: Any, **keywords: Any) -> _Result:
        try:
            given = signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise TypeError(f"{function.__name__}() {error}") from None
        given.apply_defaults()
        return run(function, **given.arguments)

    offered.__name__ = offered.__qualname__ = function.__name__
    offered.__module__, offered.__doc__ = run.__module__, doc
    offered.__annotations__ = {each.name: each.annotation for each in parameters}
    offered.__annotations__["return"] = signature.return_annotation
    vars(offered)["__signature__"] = signature
    return offered


class _Extremum(Protocol[_Arguments]):
    def __call__(self, x: ArrayLike, *arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> Any: ...


def offer_extremum(
    function: Callable[Concatenate[Placeholder, _Arguments], Any], run: Callable[..., Any], doc: str
) -> _Extremum[_Arguments]:
    """`offer`, for a function with overloads. Type checkers go by the one that takes a Placeholder."""
    offered: Any = offer(function, run, doc)
    return offered
