# NumPy arrays as tensors, and new arrays for results.

from cpython.ref cimport Py_INCREF, PyTypeObject

cdef extern from "numpy/arrayobject.h":
    object PyDataMem_SetHandler(object handler)
    object PyArray_NewFromDescr(PyTypeObject *, cnp.dtype, int, const void *, const void *, void *, int,
                                void *)
    PyTypeObject PyArray_Type

cdef extern from "native/allocator.h":
    char bo_allocator
    void bo_start_allocator()
    size_t bo_limit_spares(size_t size)

cdef enum:
    # NumPy's own allocator is quicker to reach for so few.
    SMALL_RESULT = 2048

bo_start_allocator()
cdef object allocator = PyCapsule_New(&bo_allocator, "mem_handler", NULL)
cdef object relocate = None
cdef dict DTYPES = {
    BO_UINT8: np.dtype(np.uint8), BO_UINT16: np.dtype(np.uint16), BO_UINT32: np.dtype(np.uint32),
    BO_UINT64: np.dtype(np.uint64), BO_INT64: np.dtype(np.int64), BO_BOOL: np.dtype(np.bool_),
    BO_FLOAT64: np.dtype(np.float64),
}
cdef object MaskedArray = np.ma.MaskedArray

# With a copy of the shape and strides, as another thread may reshape an array while the GIL is released.
ctypedef struct held_tensor:
    bo_tensor t
    int64_t size
    int64_t shape[BO_MAX_DIMS]
    int64_t strides[BO_MAX_DIMS]


cdef int dtype_code(cnp.dtype dtype) except -2:
    """-1 for a dtype that the library does not know."""
    cdef int number = dtype.type_num, size = dtype.itemsize
    cdef int width = (size > 1) + (size > 2) + (size > 4)
    if number == cnp.NPY_FLOAT32:
        return BO_FLOAT32
    if number == cnp.NPY_FLOAT64:
        return BO_FLOAT64
    if number == cnp.NPY_FLOAT16:
        return BO_FLOAT16
    if number == cnp.NPY_BOOL:
        return BO_BOOL
    if cnp.PyTypeNum_ISINTEGER(number):
        return <int>(BO_INT8 if cnp.PyTypeNum_ISSIGNED(number) else BO_UINT8) + width
    return BO_BFLOAT16 if size == 2 and (<object>dtype).type.__name__ == "bfloat16" else -1


cdef bo_tensor *hold(held_tensor *held, cnp.ndarray array, str name) except? NULL:
    """NULL for None."""
    if array is None:
        return NULL
    cdef int axis, code = dtype_code(array.descr)
    if code < 0:
        raise TypeError(f"{name} has dtype {array.dtype}, for which there is no kernel")
    held.size = 1
    for axis in range(array.ndim):
        held.shape[axis], held.strides[axis] = array.shape[axis], array.strides[axis]
        held.size *= array.shape[axis]
    held.t = bo_tensor(data=cnp.PyArray_DATA(array), dtype=<bo_dtype>code, ndim=array.ndim,
                       shape=&held.shape[0],
                       strides=&held.strides[0], is_swapped=cnp.PyArray_ISBYTESWAPPED(array))
    return &held.t


cdef bo_tensor *hold_out(held_tensor *held, out) except NULL:
    if not cnp.PyArray_CheckExact(out) and (not cnp.PyArray_Check(out) or isinstance(out, MaskedArray)):
        raise TypeError(f"out must be a NumPy array, got {type(out).__name__} {show(out)}")
    if not cnp.PyArray_ISWRITEABLE(out):
        raise ValueError(f"out is read-only (shape {out.shape})")
    return hold(held, <cnp.ndarray>out, "out")


cdef int read_shape(tuple shape, int64_t *into) except -1:
    """Returns the number of axes."""
    if len(shape) > BO_MAX_DIMS:
        raise ValueError(f"a shape may have {BO_MAX_DIMS} axes, got {len(shape)}")
    try:
        for axis in range(len(shape)):
            into[axis] = shape[axis]
    except OverflowError:
        raise ValueError(f"shape {show(shape)} is too large: it exceeds 2**56 elements") from None
    return len(shape)


cdef tuple shape_tuple(int ndim, const int64_t *shape):
    return tuple([shape[axis] for axis in range(ndim)])


cdef int describe(held_tensor *held, int ndim, const int64_t *shape, cnp.dtype dtype) except -1:
    """Readies a new result for one of the library's functions that lay it out."""
    cdef int axis, code = dtype_code(dtype)
    require(code >= 0, "there is no kernel for this dtype")
    held.size = 1
    for axis in range(ndim):
        held.shape[axis] = shape[axis]
        held.size = <int64_t>(<uint64_t>held.size * <uint64_t>shape[axis])
    held.t = bo_tensor(data=NULL, dtype=<bo_dtype>code, ndim=ndim, shape=&held.shape[0],
                       strides=&held.strides[0],
                       is_swapped=False)
    return 0


cdef cnp.ndarray allocate(held_tensor *held, cnp.dtype dtype):
    cdef cnp.ndarray array
    if not cnp.PyArray_IsNativeByteOrder(dtype.byteorder):
        dtype = dtype.newbyteorder("=")
    previous = PyDataMem_SetHandler(allocator) if held.size > SMALL_RESULT else None
    try:
        Py_INCREF(dtype)
        # On macOS int64_t and NumPy's index are different types of one size.
        array = PyArray_NewFromDescr(&PyArray_Type, dtype, held.t.ndim, <void *>held.shape,
                                     <void *>held.strides, NULL, 0, NULL)
    finally:
        if previous is not None:
            PyDataMem_SetHandler(previous)
    if relocate is not None:
        array = relocate(array)
    held.t.data = cnp.PyArray_DATA(array)
    return array


cdef cnp.ndarray allocate_like(held_tensor *held, int ndim, const int64_t *shape, cnp.dtype dtype,
                               const bo_tensor *like):
    """In the memory order of `like`, or in C order if that is NULL."""
    cdef bo_ranking ranking
    ranking.count = 0
    if like != NULL:
        bo_rank_axes(like, &ranking)
    describe(held, ndim, shape, dtype)
    bo_lay_out(&ranking, &held.t, held.strides)
    return allocate(held, dtype)


def empty(tuple shape not None, cnp.dtype dtype not None):
    cdef held_tensor held
    cdef int64_t sizes[BO_MAX_DIMS]
    return allocate_like(&held, read_shape(shape, sizes), sizes, dtype, NULL)


def limit_spare_memory(size_t size):
    """Frees what is kept for reuse now, and returns the old limit."""
    return bo_limit_spares(size)


def relocate_results(function):
    """Tests move each new result to a guard page: `function` returns an array with the same strides."""
    global relocate
    relocate = function


cdef cnp.ndarray own_int64s(values):
    """A private copy, which nobody can edit once it has been checked."""
    return cnp.PyArray_FROMANY(values, cnp.NPY_INT64, 1, 1, cnp.NPY_ARRAY_CARRAY | cnp.NPY_ARRAY_ENSURECOPY)


cdef inline int64_t *int64s_of(cnp.ndarray array) noexcept:
    return <int64_t *>cnp.PyArray_DATA(array)
