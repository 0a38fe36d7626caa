from collections.abc import Callable

from torch import Generator

def connect(
    functions: object,
    limits: object,
    lookup: Callable[[str], int],
    default_generator: Generator,
    running_node: Callable[[], object],
    next_node_number: Callable[[], int],
    compiled_autograd_flag: tuple[str, str],
) -> tuple[tuple[str, str], ...]:
    """Finds PyTorch's functions. Returns each kernel's operator and signature."""

def register(index: int, namespace: str) -> None:
    """Makes a kernel its operator's CPU kernel, for good."""

def raise_cause(error: RuntimeError) -> None:
    """Raises this thread's latest kernel's refusal or interruption, if any, in its own type."""

def set_switch(bits: int) -> None: ...
def get_switch() -> int: ...
def set_faster_dtypes(bits: int) -> None:
    """The types in which PyTorch's tiled attention may be taken, a bit for each of the C library's."""

def mark(text: str) -> None:
    """Leaves an event in PyTorch's profiler, if one is running. native/marks.h explains."""

def choose_source(generator: Generator, signature: int, wanted: int) -> int:
    """Who is to draw the generator's next mask. native/draws.h explains."""

def may_take_attention() -> bool:
    """A quick test: whether `takes_attention` could say yes."""

def takes_attention(weights: int, p: float) -> bool:
    """Whether blockops is to run this call of PyTorch's attention. It logs the answer."""
