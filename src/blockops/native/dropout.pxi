# Drivers of the dropout family. Threads take whole chunks, so they never share a byte of bits.

cdef enum:
    DRAW_WORK = 4  # an element's share of the generator, in bytes moved


@cython.final
cdef class IndexMap:
    """Where in the mask stream each element lies."""

    cdef bo_index_map map
    cdef readonly int64_t size
    cdef cnp.ndarray offsets, starts

    @staticmethod
    def box(int64_t origin, tuple shape not None, tuple strides not None, int64_t run):
        cdef IndexMap self = IndexMap()
        self.map.ndim = read_ints(shape, <cnp.npy_intp *>self.map.shape)
        require(read_ints(strides, <cnp.npy_intp *>self.map.strides) == self.map.ndim, "strides are missing")
        size = <object>run
        for length in shape:
            require(length >= 0, "a length is negative")
            size *= length
        require(origin >= 0 and run >= 0, "a box lies outside the stream")
        self.map.origin, self.map.run, self.size = origin, run, size
        return self

    @staticmethod
    def runs(offsets, starts):
        cdef IndexMap self = IndexMap()
        self.offsets, self.starts = own_int64s(offsets), own_int64s(starts)
        self.map.runs = len(self.starts)
        self.map.starts = <int64_t *>cnp.PyArray_DATA(self.starts)
        self.map.offsets = <int64_t *>readable(self.offsets, self.map.runs + 1, 8)
        require(self.map.offsets[0] == 0, "runs must start at 0")
        for index in range(self.map.runs):
            require(self.map.offsets[index] <= self.map.offsets[index + 1], "runs must be in order")
        self.size = self.map.offsets[self.map.runs]
        return self


ctypedef struct draw_task:
    bo_stream stream
    bo_index_map map
    int64_t size
    const bo_elementwise *job
    uint8_t *packed


cdef inline int64_t chunks(int64_t size) noexcept nogil:
    return (size + BO_MASK_CHUNK - 1) // BO_MASK_CHUNK


cdef void draw_chunks(void *untyped, int64_t begin, int64_t end, int share) noexcept nogil:
    cdef draw_task *task = <draw_task *>untyped
    kernels.draw(&task.stream, &task.map, begin * BO_MASK_CHUNK, min(end * BO_MASK_CHUNK, task.size),
                 task.job, task.packed)


cdef int start_draw(draw_task *task, int64_t size, key, threshold, IndexMap map, cnp.ndarray ids) except -1:
    task.stream.seed, task.stream.stream, task.stream.step = key
    task.stream.threshold, task.size, task.job, task.packed = threshold, size, NULL, NULL
    if map is None:
        task.map.ndim, task.map.origin, task.map.run = 0, 0, size
        task.map.offsets = task.map.sample_ids = NULL
    else:
        require(map.size == size, "the index map has the wrong size")
        task.map = map.map
    if ids is not None:
        require(task.map.ndim > 0, "sample ids need an axis")
        task.map.sample_ids = <int64_t *>readable(ids, task.map.shape[0], 8)
    return 0


def draw_bits(cnp.ndarray packed not None, int64_t size, key, threshold, IndexMap map, cnp.ndarray ids):
    cdef draw_task task
    require(size >= 0, "the size is negative")
    start_draw(&task, size, key, threshold, map, ids)
    task.packed = <uint8_t *>writable(packed, size // 8 + (size % 8 > 0), 1)
    run(draw_chunks, &task, chunks(size), <double>size * DRAW_WORK)


ctypedef struct pack_task:
    const uint8_t *bools
    uint8_t *packed
    int64_t size


cdef void pack_chunks(void *untyped, int64_t begin, int64_t end, int share) noexcept nogil:
    cdef pack_task *task = <pack_task *>untyped
    cdef int64_t first = begin * BO_MASK_CHUNK
    cdef int64_t count = min(end * BO_MASK_CHUNK, task.size) - first
    kernels.pack_bools(task.bools + first, count, task.packed + first // 8)


def pack_bits(cnp.ndarray packed not None, cnp.ndarray bools not None):
    cdef pack_task task
    task.size = cnp.PyArray_SIZE(bools)
    task.bools = <uint8_t *>readable(bools, task.size, 1)
    task.packed = <uint8_t *>writable(packed, (task.size + 7) // 8, 1)
    run(pack_chunks, &task, chunks(task.size), task.size)


ctypedef struct view_task:
    bo_mask_view view
    const bo_elementwise *job


cdef void apply_tiles(void *untyped, int64_t begin, int64_t end, int share) noexcept nogil:
    cdef view_task *task = <view_task *>untyped
    kernels.apply_view(&task.view, task.job, begin, end)


@cython.final
cdef class Elementwise:
    """What to write to `out` for kept and dropped elements. With no `x`, it is the mask itself."""

    cdef bo_elementwise job
    cdef int64_t size
    cdef tuple buffers

    def __cinit__(self, cnp.ndarray out not None, cnp.ndarray x=None, double scale=1, affine=None,
                  cnp.ndarray residual=None, cnp.ndarray bias=None):
        self.size = cnp.PyArray_SIZE(out)
        self.buffers = (out, x, residual, bias)
        self.job.itemsize = 1 if x is None else cnp.PyArray_ITEMSIZE(x)
        self.job.out = writable(out, self.size, self.job.itemsize)
        if x is None:
            self.job.op, self.job.apply = BO_BOOLS, kernels.unpack_bools
            return
        self.job.op, self.job.apply = BO_SCALE, kernels.typed[<int>dtype_of(x, False)].apply_bits
        self.job.x = readable(x, self.size, self.job.itemsize)
        self.job.scale = scale
        if affine is not None:
            self.job.op = BO_AFFINE
            self.job.shift, self.job.dropped = affine
        if residual is not None:
            self.job.op = BO_ADD
            self.job.residual = readable(residual, self.size, self.job.itemsize)
        self.job.streams = (is_worth_streaming(out) and self.job.out != self.job.x
                            and self.job.out != self.job.residual)
        if bias is not None:
            self.job.bias_period = cnp.PyArray_SIZE(bias) - BO_MAX_LANES
            require(self.job.bias_period >= BO_MAX_LANES, "the bias pattern is too short")
            self.job.bias = readable(bias, cnp.PyArray_SIZE(bias), self.job.itemsize)

    def draw(self, key, threshold, IndexMap map=None, cnp.ndarray ids=None):
        cdef draw_task task
        start_draw(&task, self.size, key, threshold, map, ids)
        task.job = &self.job
        run(draw_chunks, &task, chunks(self.size), <double>self.size * (DRAW_WORK + self.job.itemsize))

    def apply(self, cnp.ndarray words not None, tuple shape not None, tuple strides not None):
        """Takes the mask from 64-bit words, the last being spare, seen with strides in bits."""
        cdef view_task task
        task.job = &self.job
        task.view.bits = <uint64_t *>readable(words, cnp.PyArray_SIZE(words), 8)
        task.view.ndim = read_ints(shape, <cnp.npy_intp *>task.view.shape)
        require(read_ints(strides, <cnp.npy_intp *>task.view.strides) == task.view.ndim > 1, "bad mask axes")
        if self.size == 0:
            return
        size, last_bit = <object>1, <object>0
        for length, stride in zip(shape, strides):
            require(length > 0 and 0 <= stride < 2**56, "bad mask strides")
            size *= length
            last_bit += (length - 1) * stride
        require(size == self.size and last_bit // 64 + 1 < words.size, "the mask has the wrong size")
        require(kernels.plan_view(&task.view), "the mask is not dense")
        run(apply_tiles, &task, task.view.tiles, <double>self.size * 2 * self.job.itemsize)


BIAS_OVERHANG = BO_MAX_LANES
