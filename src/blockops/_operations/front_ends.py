"""Makes a front end's public functions from signatures that are written once."""

import inspect
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast

from numpy.typing import ArrayLike

from .operation import Placeholder

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_Function = TypeVar("_Function")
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

    return _presented(offered, function.__name__, run.__module__, signature, doc)


def variant(
    template: Callable[Concatenate[str, _Arguments], _Result], name: str, doc: str
) -> Callable[_Arguments, _Result]:
    """One of several functions that differ only by name, as for each rank. `template` gets it first."""

    def named(*arguments: Any, **keywords: Any) -> _Result:
        return template(name, *arguments, **keywords)

    whole = inspect.signature(template)
    signature = whole.replace(parameters=list(whole.parameters.values())[1:])
    return _presented(named, name, template.__module__, signature, doc)


def with_overloads_of(model: _Function) -> Callable[[Callable[..., Any]], _Function]:
    """A decorator for a function with the same signature. Only type checkers see a change."""
    return lambda function: cast(_Function, function)


def _presented(function: Any, name: str, module: str, signature: inspect.Signature, doc: str) -> Any:
    """Makes it look written out, to `help`, `pickle`, tracebacks and torch.compile's cache."""
    function.__code__ = function.__code__.replace(co_name=name)
    function.__name__ = function.__qualname__ = name
    function.__module__, function.__doc__, function.__signature__ = module, doc, signature
    function.__annotations__ = {each.name: each.annotation for each in signature.parameters.values()}
    function.__annotations__["return"] = signature.return_annotation
    return function


class _Extremum(Protocol[_Arguments]):
    def __call__(self, x: ArrayLike, *arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> Any: ...


def offer_extremum(
    function: Callable[Concatenate[Placeholder, _Arguments], Any], run: Callable[..., Any], doc: str
) -> _Extremum[_Arguments]:
    """`offer`, for a function with overloads. Type checkers go by the first, which takes a Placeholder."""
    offered: Any = offer(function, run, doc)
    return offered
