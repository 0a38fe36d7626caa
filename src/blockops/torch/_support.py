"""Refuses a PyTorch that the adapter cannot work with. Every way in imports this first."""

import torch

OLDEST = "2.13"


class UnsupportedPyTorchError(ImportError, RuntimeError):
    def __init__(self, lack: object = None) -> None:
        found = f"PyTorch {torch.__version__}" + (f", which lacks: {lack}" if lack else "")
        super().__init__(f"blockops.torch needs PyTorch {OLDEST} or later, and found {found}")


# Only the release counts, as a nightly build's version sorts before it.
if tuple(map(int, torch.__version__.split(".")[:2])) < tuple(map(int, OLDEST.split("."))):
    raise UnsupportedPyTorchError
