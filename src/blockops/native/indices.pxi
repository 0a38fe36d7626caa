# Drivers of flat indices and unpooling.

ctypedef struct index_task:
    bo_pool job
    int64_t pitch[3]
    int64_t *indices


cdef void index_rows(void *untyped, int64_t begin, int64_t end, int share) noexcept nogil:
    cdef index_task *task = <index_task *>untyped
    bo_flat_indices(&task.job, task.pitch, task.indices, begin, end)


def flat_indices(Pooling pooling not None, cnp.ndarray taps, cnp.ndarray indices, tuple pitch not None):
    """Writes each argmax's position as its coordinates times the three numbers of `pitch`."""
    cdef index_task task
    task.job = pooling.geometry
    task.pitch[0], task.pitch[1], task.pitch[2] = pitch
    task.job.tap_bytes = tap_bytes_for(pooling.window_taps)
    task.job.taps = readable(taps, pooling.outputs, task.job.tap_bytes)
    task.indices = <int64_t *>writable(indices, pooling.outputs, 8)
    run(index_rows, &task, task.job.outer * task.job.axes[0].outputs * task.job.axes[1].outputs,
        16.0 * pooling.outputs)


cdef void unpool_rows(void *job, int64_t begin, int64_t end, int share) noexcept nogil:
    bo_unpool_rows(<bo_unpool *>job, begin, end)


def unpool(cnp.ndarray few not None, cnp.ndarray many not None, cnp.ndarray indices, bint gathers):
    """Moves values between two arrays of shape (outer, places, inner)."""
    cdef bo_unpool job
    require(few.ndim == 3 and many.ndim == 3, "unpooling takes three axes")
    require(few.shape[0] == many.shape[0] and few.shape[2] == many.shape[2], "unpooled shapes differ")
    dtype_of(few, True)
    job.few, job.many, job.inner, job.gathers = few.shape[1], many.shape[1], few.shape[2], gathers
    job.itemsize = cnp.PyArray_ITEMSIZE(few)
    job.indices = <int64_t *>readable(indices, cnp.PyArray_SIZE(few), 8)
    cdef cnp.ndarray src = many if gathers else few, dst = few if gathers else many
    job.src = readable(src, cnp.PyArray_SIZE(src), job.itemsize)
    job.dst = writable(dst, cnp.PyArray_SIZE(dst), job.itemsize)
    if cnp.PyArray_SIZE(dst):
        run(unpool_rows, &job, few.shape[0], cnp.PyArray_NBYTES(many) + 16.0 * cnp.PyArray_SIZE(few))
