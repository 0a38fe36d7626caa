"""Refuses a PyTorch that the adapter cannot work with. Every way in imports this first."""

import torch

OLDEST = "2.13"
# Without any suffix, as a nightly build's version sorts before its release.
RELEASE = tuple(map(int, torch.__version__.split(".")[:2]))


class UnsupportedPyTorchError(ImportError, RuntimeError):
    def __init__(self, lack: object = None) -> None:
        found = f"PyTorch {torch.__version__}" + (f", which lacks: {lack}" if lack else "")
        super().__init__(f"blockops.torch needs PyTorch {OLDEST} or later, and found {found}")


if tuple(map(int, OLDEST.split("."))) > RELEASE:
    raise UnsupportedPyTorchError
