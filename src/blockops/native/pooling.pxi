# The driver of dense pooling.

from math import gcd

MAX, ARGMAX, AVERAGE, LP = BO_MAX, BO_ARGMAX, BO_AVERAGE, BO_LP
MAX_GRAD, AVERAGE_GRAD, LP_GRAD = BO_MAX_GRAD, BO_AVERAGE_GRAD, BO_LP_GRAD

# Offsets, with padding and vectors past the end, stay far inside 64 bits and an argmax inside 32.
MAX_ELEMENTS = 2**56
MAX_ARGMAX_TAPS = 2_000_000_000

cdef bo_axis UNPOOLED = bo_axis(size=1, outputs=1, kernel=1, stride=1, dilation=1, before=0, after=0,
                                adaptive=False)


@cython.final
cdef class Scratch:
    """A buffer for each thread, on cache lines of its own."""

    cdef void *block
    cdef char *start
    cdef int64_t pitch

    def __cinit__(self, int64_t size, int threads):
        self.pitch = size + -size % <uint64_t>BO_CACHE_LINE
        if <double>self.pitch * threads < 2.0**62:
            self.block = PyMem_RawMalloc(self.pitch * threads + BO_CACHE_LINE)
        if self.block == NULL:
            raise MemoryError(f"no memory for {threads} pooling buffers of {size} bytes")
        self.start = <char *>self.block + -<uintptr_t>self.block % <uintptr_t>BO_CACHE_LINE

    def __dealloc__(self):
        PyMem_RawFree(self.block)


ctypedef struct pool_task:
    bo_pool job
    char *scratch
    int64_t scratch_pitch


cdef void pool_tiles(void *untyped, int64_t begin, int64_t end, int share) noexcept nogil:
    cdef pool_task *task = <pool_task *>untyped
    kernels.typed[<int>task.job.dtype].pool(&task.job, begin, end, task.scratch + share * task.scratch_pitch)


cdef int tap_bytes_for(int64_t taps) except -1:
    require(taps <= MAX_ARGMAX_TAPS, "a window has too many taps for an argmax")
    return 1 if taps <= 1 << 8 else 2 if taps <= 1 << 16 else 4


cdef int bind_arrays(bo_pool *job, int op, int64_t inputs, int64_t outputs, int64_t window_taps,
                     cnp.ndarray src, cnp.ndarray dst, cnp.ndarray taps) except -1:
    cdef bint backward = op >= BO_MAX_GRAD
    require(0 <= op <= <int>BO_LP_GRAD, "unknown operation")
    job.op, job.dtype = <bo_pool_op>op, dtype_of(src, op <= BO_ARGMAX)
    job.itemsize = cnp.PyArray_ITEMSIZE(src)
    # Narrow integers are zero-extended, and the others compared as signed.
    if job.dtype >= BO_INT8 and cnp.PyArray_ISSIGNED(src) == (job.itemsize < 4):
        job.sign_flip = <uint64_t>1 << (8 * job.itemsize - 1)
    job.src = readable(src, outputs if backward else inputs, job.itemsize)
    if op != BO_LP or dst is not None:
        job.dst = writable(dst, inputs if backward else outputs, job.itemsize)
    if op == BO_ARGMAX or op == BO_MAX_GRAD:
        job.tap_bytes = tap_bytes_for(window_taps)
        job.taps = (readable(taps, outputs, job.tap_bytes) if backward
                    else writable(taps, outputs, job.tap_bytes))
    return 0


@cython.final
cdef class Pooling:
    """A checked geometry. An axis is (size, outputs, kernel, stride, dilation, before, after, adaptive)."""

    cdef bo_pool geometry
    cdef int64_t inputs, outputs, window_taps

    def __cinit__(self, outer, inner, axes):
        require(1 <= len(axes) <= 3 and outer >= 0 and inner >= 0, "bad pooling shape")
        self.geometry.outer, self.geometry.inner = outer, inner
        self.geometry.axes[0] = self.geometry.axes[1] = UNPOOLED
        inputs = outputs = outer * inner
        volume, window_taps = max(outer, 1) * max(inner, 1), <object>1
        for index, (size, count, kernel, stride, dilation, before, after, adaptive) in enumerate(axes):
            require(min(size, count, kernel, stride, dilation) > 0 and min(before, after) >= 0, "bad window")
            padded = size + before + after
            if adaptive:
                require((stride, dilation, padded) == (1, 1, size) and size * count < 2**62, "bad window")
                require(kernel == longest_adaptive_window(size, count), "bad window")
            else:
                require(max((kernel - 1) * dilation + 1, (count - 1) * stride + 1) <= padded, "bad window")
                require(max(stride, dilation) <= padded, "bad window")
            self.geometry.axes[3 - len(axes) + index] = bo_axis(
                size=size, outputs=count, kernel=kernel, stride=stride, dilation=dilation, before=before,
                after=after, adaptive=adaptive,
            )
            inputs, outputs, window_taps = inputs * size, outputs * count, window_taps * kernel
            volume *= max(padded, count)
        require(volume <= MAX_ELEMENTS, "the padded input is too large")
        self.inputs, self.outputs, self.window_taps = inputs, outputs, window_taps

    def run(self, int op, cnp.ndarray src not None, cnp.ndarray dst, cnp.ndarray taps=None,
            bint counts_padding=True, double divisor=0, double power=0, cnp.ndarray input=None,
            cnp.ndarray norms=None):
        cdef pool_task task
        cdef bo_pool *job = &task.job
        task.job = self.geometry
        bind_arrays(job, op, self.inputs, self.outputs, self.window_taps, src, dst, taps)
        job.counts_padding, job.divisor, job.power = counts_padding, divisor, power
        job.streams = op >= BO_MAX_GRAD and is_worth_streaming(dst)
        if op == BO_LP_GRAD:
            job.input = readable(input, self.inputs, job.itemsize)
        if op == BO_LP_GRAD or dst is None:
            job.norms = writable(norms, self.outputs, max(4, job.itemsize))
        bo_plan_pool(job, 1)
        cdef int threads = threads_for(job.work)
        if job.tiles < 8 * threads and threads > 1:
            bo_plan_pool(job, threads)
        cdef Scratch scratch = Scratch.__new__(Scratch, job.scratch_bytes, min(threads, job.tiles))
        task.scratch, task.scratch_pitch = scratch.start, scratch.pitch
        run_shares(pool_tiles, &task, job.tiles, threads, job.work)


def longest_adaptive_window(size, outputs):
    return (size + outputs - gcd(size, outputs) + outputs - 1) // outputs
