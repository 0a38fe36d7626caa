# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False
"""The one native module. It checks buffers, splits work over threads, and calls cpu/.

Python has already reported users' mistakes. The checks here only make sure that no argument,
however it was made, leads a kernel outside its buffers.
"""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from cython.parallel cimport prange
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memset

cnp.import_array()

include "native/cpu.pxi"
include "native/isa.pxi"
include "native/threads.pxi"
include "native/arrays.pxi"
include "native/dropout.pxi"
include "native/pooling.pxi"
include "native/indices.pxi"
include "native/blocks.pxi"
