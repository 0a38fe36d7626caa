"""Connects the C kernels in native/ to the PyTorch that is loaded."""

import ctypes
import sys

import torch

from .. import _kernels
from . import _glue
from ._private import COMPILED_AUTOGRAD_FLAG, EXTENSION_FILE, argument_types, next_node_number, running_node
from ._support import OLDEST, UnsupportedPyTorchError

_REQUIRED = {"Tensor": "T", "List[int]": "L", "Generator": "G", "int": "N", "float": "N", "bool": "N"}
_LETTERS = _REQUIRED | {f"Optional[{kind}]": letter.lower() for kind, letter in _REQUIRED.items()}


def _address(name: str) -> int:
    library = ctypes.CDLL("torch_cpu.dll" if sys.platform == "win32" else EXTENSION_FILE)
    if not hasattr(library, name):
        raise UnsupportedPyTorchError(name)
    return ctypes.cast(getattr(library, name), ctypes.c_void_p).value or 0


_SIGNATURES = dict(
    _glue.connect(
        _kernels.FUNCTIONS,
        _kernels.LIMITS,
        _address,
        torch.default_generator,
        running_node,
        next_node_number,
        COMPILED_AUTOGRAD_FLAG,
    )
)
ATEN_OPERATORS = [name for name in _SIGNATURES if name.startswith("aten::")]

for _name in ATEN_OPERATORS:
    _kinds = argument_types(_name.removeprefix("aten::"))
    if "".join(_LETTERS.get(kind, "?") for kind in _kinds) != _SIGNATURES[_name]:
        raise UnsupportedPyTorchError(f"the operator {_name} with the arguments that it has in {OLDEST}")


def register(name: str) -> None:
    """Gives an operator our CPU kernel, for good."""

    def run(index: int) -> int:
        _glue.register(index, name.partition("::")[0])
        return 0

    # PyTorch writes its warning straight to stderr, except within a call of its own, such as Size().
    torch.Size(map(run, [list(_SIGNATURES).index(name)]))
