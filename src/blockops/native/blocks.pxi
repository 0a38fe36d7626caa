# Drivers for packed sparse blocks. Threads split the elements, so a long block is shared.

ctypedef struct block_table:
    int64_t count, size, width
    const int64_t *rows
    const int64_t *lengths
    const int64_t *features


@cython.final
cdef class Blocks:
    """The checked shapes, (rows, length, features), of blocks that lie end to end."""

    cdef block_table table
    cdef tuple columns

    def __cinit__(self, rows, lengths, features):
        cdef block_table *table = &self.table
        cdef double bound = 0
        self.columns = own_int64s(rows), own_int64s(lengths), own_int64s(features)
        table.count = len(self.columns[0])
        table.rows = <int64_t *>readable(self.columns[0], table.count, 8)
        table.lengths = <int64_t *>readable(self.columns[1], table.count, 8)
        table.features = <int64_t *>readable(self.columns[2], table.count, 8)
        for j in range(table.count):
            require(min(table.rows[j], table.lengths[j], table.features[j]) >= 0, "a size is negative")
            bound += (table.rows[j] + 1.0) * (table.lengths[j] + 1.0) * (table.features[j] + 1.0)
            require(bound < 2.0**56, "the blocks are too large")
            table.width += table.lengths[j] * table.features[j]
            table.size += table.rows[j] * table.lengths[j] * table.features[j]


cdef inline int64_t part_of(int64_t units, int64_t position, int64_t start, int64_t size) noexcept nogil:
    """How many of a block's units lie before a position in the whole buffer."""
    if position >= start + size:
        return units
    return 0 if position <= start else <int64_t>(<double>(position - start) / size * units)


ctypedef struct block_pool_task:
    pool_task pooling
    block_table table
    int64_t kernel, stride


cdef int64_t shape_block(bo_pool *job, const block_pool_task *task, int64_t j) noexcept nogil:
    """Sets the geometry of one block, and returns how many outputs it has."""
    cdef bo_axis *time = &job.axes[2]
    job.outer, job.inner, time.size = task.table.rows[j], task.table.features[j], task.table.lengths[j]
    if time.size == 0:
        return 0
    time.kernel, time.stride = min(task.kernel, time.size), min(task.stride, time.size)
    time.outputs = (time.size - time.kernel) // time.stride + 1
    return job.outer * time.outputs * job.inner


cdef void pool_block_range(void *untyped, int64_t begin, int64_t end, int share) noexcept nogil:
    cdef block_pool_task *task = <block_pool_task *>untyped
    cdef const bo_pool *whole = &task.pooling.job
    cdef pool_task block = task.pooling
    cdef bint backward = whole.op == BO_MAX_GRAD
    cdef int64_t j, outputs, size, start = 0, output_start = 0
    for j in range(task.table.count):
        outputs = shape_block(&block.job, task, j)
        size = block.job.outer * block.job.axes[2].size * block.job.inner
        if size and start < end and start + size > begin:
            block.job.src = <char *>whole.src + (output_start if backward else start) * whole.itemsize
            block.job.dst = <char *>whole.dst + (start if backward else output_start) * whole.itemsize
            if whole.taps != NULL:
                block.job.taps = <char *>whole.taps + output_start * whole.tap_bytes
            bo_plan_pool(&block.job, 1)
            pool_tiles(&block, part_of(block.job.tiles, begin, start, size),
                       part_of(block.job.tiles, end, start, size), share)
        start += size
        output_start += outputs


def pool_blocks(Blocks blocks not None, int op, int64_t kernel, int64_t stride, cnp.ndarray src not None,
                cnp.ndarray dst not None, cnp.ndarray taps):
    """Relaxed temporal max pooling, or its gradient. `blocks` describes the input of forward."""
    cdef block_pool_task task
    cdef bo_pool *job = &task.pooling.job
    cdef int64_t outputs = 0, scratch_bytes = 0
    require(kernel > 0 and stride > 0 and op in (BO_MAX, BO_ARGMAX, BO_MAX_GRAD), "bad window")
    memset(&task, 0, sizeof(task))
    task.table, task.kernel, task.stride = blocks.table, kernel, stride
    job.axes[0] = job.axes[1] = job.axes[2] = UNPOOLED
    for j in range(task.table.count):
        outputs += shape_block(job, &task, j)
    bind_arrays(job, op, task.table.size, outputs, kernel, src, dst, taps)
    for j in range(task.table.count):
        if shape_block(job, &task, j):
            bo_plan_pool(job, 1)
            scratch_bytes = max(scratch_bytes, job.scratch_bytes)
    cdef double work = 8.0 * task.table.size + 8192.0 * task.table.count
    cdef int threads = threads_for(work)
    cdef Scratch scratch = Scratch.__new__(Scratch, scratch_bytes, threads)
    task.pooling.scratch, task.pooling.scratch_pitch = scratch.start, scratch.pitch
    run_shares(pool_block_range, &task, task.table.size, threads, work)


ctypedef struct row_sum_task:
    block_table table
    bo_dtype dtype
    int64_t itemsize
    const char *values
    char *sums
    double sign


cdef void add_row_range(void *untyped, int64_t begin, int64_t end, int share) noexcept nogil:
    cdef row_sum_task *task = <row_sum_task *>untyped
    cdef int64_t j, width, size, first, start = 0, column = 0
    for j in range(task.table.count):
        width = task.table.lengths[j] * task.table.features[j]
        size = task.table.rows[j] * width
        if size and start < end and start + size > begin:
            first = part_of(width, begin, start, size)
            kernels.typed[<int>task.dtype].add_rows(
                task.sums + (column + first) * max(4, task.itemsize),
                task.values + (start + first) * task.itemsize,
                task.table.rows[j], width, part_of(width, end, start, size) - first, task.sign,
            )
        start += size
        column += width


def add_block_rows(Blocks blocks not None, cnp.ndarray sums, cnp.ndarray values not None, double sign):
    """Adds `sign` times each block's sum of rows to its part of `sums`, which is in the compute type."""
    cdef row_sum_task task
    task.table, task.sign = blocks.table, sign
    task.dtype, task.itemsize = dtype_of(values, False), cnp.PyArray_ITEMSIZE(values)
    task.values = <char *>readable(values, task.table.size, task.itemsize)
    task.sums = <char *>writable(sums, task.table.width, max(4, task.itemsize))
    run(add_row_range, &task, task.table.size, 8.0 * task.table.size)
