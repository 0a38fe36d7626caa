"""Arrays that touch an inaccessible page, so that one byte too far ends the process."""

import contextlib
import ctypes
import mmap
import sys

import numpy as np

from blockops import _kernels

PAGE = mmap.PAGESIZE
_PROT_NONE, _PAGE_NOACCESS = 0, 1


def _forbid(address):
    page = ctypes.c_void_p(address), ctypes.c_size_t(PAGE)
    if sys.platform == "win32":
        assert ctypes.windll.kernel32.VirtualProtect(*page, _PAGE_NOACCESS, ctypes.byref(ctypes.c_ulong()))
    else:
        assert ctypes.pythonapi.mprotect(*page, _PROT_NONE) == 0


class Guard:
    """Places arrays so that their "start" or their "end" meets the page."""

    def __init__(self, side):
        self.side = side

    def empty(self, shape, dtype):
        return self._like(np.empty(shape, dtype))

    def copy(self, array):
        """The same values in the same memory order."""
        guarded = self._like(np.empty_like(array))
        guarded[...] = array
        return guarded

    @contextlib.contextmanager
    def results(self):
        """Places every new result too."""
        _kernels.relocate_results(self._like)
        try:
            yield self
        finally:
            _kernels.relocate_results(None)

    def _like(self, dense):
        usable = -(-dense.nbytes // PAGE) * PAGE
        memory = np.frombuffer(mmap.mmap(-1, usable + 2 * PAGE), np.uint8)
        for offset in (0, PAGE + usable):
            _forbid(memory.ctypes.data + offset)
        offset = PAGE if self.side == "start" else PAGE + usable - dense.nbytes
        return np.ndarray(dense.shape, dense.dtype, memory, offset, dense.strides)
