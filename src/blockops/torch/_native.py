"""Connects the C kernels in native/ to the PyTorch that is loaded."""

import ctypes
import sys

import torch

from .. import _kernels
from . import _glue, _private

_LETTERS = {
    "Tensor": "T",
    "List[int]": "L",
    "List[bool]": "L",
    "str": "S",
    "int": "N",
    "float": "N",
    "bool": "N",
}
_KERNELS: dict[str, int] = {}


def _address(name: str) -> int:
    if sys.platform == "win32":
        library = "torch_python.dll" if name == _private.THROWER else "torch_cpu.dll"
    else:
        # PyTorch's extension module leads to the libraries that it has loaded.
        library = torch._C.__file__
    return ctypes.cast(getattr(ctypes.CDLL(library), name), ctypes.c_void_p).value or 0


def _connect() -> str | None:
    """Returns what PyTorch lacks, if anything."""
    if _private.MISSING:
        return ", ".join(_private.MISSING)
    try:
        kernels = _glue.connect(_kernels.FUNCTIONS, _kernels.EXECUTOR, _address, _private.THROWER)
    except (AttributeError, OSError) as error:
        return str(error)
    for index, (namespace, name, signature) in enumerate(kernels):
        _KERNELS[f"{namespace}::{name}"] = index
        if namespace == "aten" and _signature(name) != signature:
            return f"the operator aten::{name} with the arguments that it has in 2.13"
    return None


def _signature(name: str) -> str:
    """The C kernels read their arguments by position, and would crash on others."""
    schema = _private.schema_of(name)
    kinds = [str(argument.type) for argument in schema.arguments] if schema else []
    letters = _LETTERS | {f"Optional[{kind}]": letter.lower() for kind, letter in _LETTERS.items()}
    return "".join(letters.get(kind, "?") for kind in kinds)


LACK = _connect()


def require_support() -> None:
    if LACK is not None:
        raise RuntimeError(
            f"blockops.torch needs PyTorch 2.13 or later, and {torch.__version__} lacks: {LACK}"
        )


def kernel_names(namespace: str) -> list[str]:
    return [name.partition("::")[2] for name in _KERNELS if name.startswith(f"{namespace}::")]


def register(name: str, key: str) -> object:
    """Puts a kernel into the dispatcher for as long as the result lives."""
    made = []

    def run(_: int) -> int:
        made.append(_glue.register(_KERNELS[name], key))
        return 0

    # PyTorch writes its warning straight to stderr, except within a call of its own, such as Size().
    torch.Size(map(run, [0]))
    return made.pop()
