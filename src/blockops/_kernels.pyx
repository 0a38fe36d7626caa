# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False
# cython: freethreading_compatible=True
"""The binding of cpu/blockops.h: arrays become tensors, statuses exceptions, and `prange` lends the threads.

The library checks every tensor, so no argument, however it was made, leads a kernel outside its buffers.
"""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_Occurred
from cpython.pycapsule cimport PyCapsule_New
from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from threading import main_thread

import numpy as np

from ._core.arguments import as_tuple, flag, frozen, integer, probability, show
from ._core.arrays import as_column, as_comparables, as_indices, in_native_order
from ._core.keys import STREAM_LENGTH, CheckedWords, Shard, as_noise_shape, key_words
from ._core.windows import Axis

cnp.import_array()

include "native/cpu.pxi"
include "native/threads.pxi"
include "native/arrays.pxi"
include "native/settings.pxi"
include "native/dropout.pxi"
include "native/attention.pxi"
include "native/geometry.pxi"
include "native/windows.pxi"
include "native/noise.pxi"
include "native/pooling.pxi"
include "native/sequences.pxi"
include "native/blocks.pxi"
include "native/packing.pxi"
