from collections.abc import Callable

def connect(
    functions: object, executor: object, lookup: Callable[[str], int], thrower: str
) -> tuple[tuple[str, str, str], ...]:
    """Finds PyTorch's functions. Returns each kernel's namespace, operator and signature."""

def register(index: int, dispatch_key: str) -> object:
    """Puts a kernel into the dispatcher for as long as the result lives."""

def masks_drawn() -> int:
    """How many masks this thread has drawn in the place of PyTorch's own."""

def keep_error(error: BaseException) -> None:
    """The kernel that handed a call back raises this once the call has failed."""
