# Allocating, wrapping and checking NumPy arrays.

from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport Py_INCREF, PyTypeObject

cdef extern from "numpy/arrayobject.h":
    object PyDataMem_SetHandler(object handler)
    object PyArray_NewFromDescr(PyTypeObject *, cnp.dtype, int, cnp.npy_intp *, cnp.npy_intp *, void *, int,
                                void *)
    PyTypeObject PyArray_Type

cdef extern from "native/allocator.h":
    char bo_allocator
    size_t bo_spare_limit
    void bo_free_spares()
    void bo_advise_huge_pages(uintptr_t start, size_t size)

cdef object allocator = PyCapsule_New(&bo_allocator, "mem_handler", NULL)
cdef int64_t streaming_bytes = 32 << 20


cdef int require(bint condition, str problem) except -1:
    if not condition:
        raise ValueError(problem)
    return 0


cdef int read_ints(tuple values, cnp.npy_intp *into) except -1:
    require(len(values) <= BO_MAX_DIMS, "too many axes")
    for axis in range(len(values)):
        into[axis] = values[axis]
    return len(values)


cpdef cnp.ndarray empty(tuple shape, cnp.dtype dtype):
    cdef cnp.npy_intp sizes[BO_MAX_DIMS]
    cdef int ndim = read_ints(shape, sizes)
    cdef double size = 1
    require(dtype is not None, "a dtype is needed")
    for axis in range(ndim):
        size *= sizes[axis]
    previous = PyDataMem_SetHandler(allocator) if size > 2048 else None
    try:
        Py_INCREF(dtype)
        return PyArray_NewFromDescr(&PyArray_Type, dtype, ndim, sizes, NULL, NULL, 0, NULL)
    finally:
        if previous is not None:
            PyDataMem_SetHandler(previous)


def borrow(uintptr_t address, tuple shape, tuple strides, cnp.dtype dtype not None, owner):
    """An array over another library's memory, which the caller vouches for. Strides are in items."""
    cdef cnp.npy_intp sizes[BO_MAX_DIMS]
    cdef cnp.npy_intp steps[BO_MAX_DIMS]
    cdef int ndim = read_ints(shape, sizes)
    require(read_ints(strides, steps) == ndim, "shape and strides differ in length")
    for axis in range(ndim):
        steps[axis] *= dtype.itemsize
    Py_INCREF(dtype)
    array = PyArray_NewFromDescr(&PyArray_Type, dtype, ndim, sizes, steps, <void *>address,
                                 cnp.NPY_ARRAY_WRITEABLE, NULL)
    if address:
        cnp.set_array_base(array, owner)
    return array


def limit_spare_memory(size_t size):
    """Frees what is kept for reuse now, and returns the old limit."""
    global bo_spare_limit
    bo_free_spares()
    old, bo_spare_limit = bo_spare_limit, size
    return old


def advise_huge_pages(uintptr_t address, size_t size):
    bo_advise_huge_pages(address, size)


def is_plain(array):
    """Whether the kernels can read this object as it is, in C order."""
    return cnp.PyArray_CheckExact(array) and cnp.PyArray_ISCARRAY_RO(array)


def clashes(cnp.ndarray out not None, cnp.ndarray source not None, bint may_coincide):
    """Whether writing one contiguous array could change what is still to be read from another."""
    cdef char *start = cnp.PyArray_BYTES(out)
    cdef char *other = cnp.PyArray_BYTES(source)
    if may_coincide and start == other and cnp.PyArray_NBYTES(out) == cnp.PyArray_NBYTES(source):
        return False
    return start < other + cnp.PyArray_NBYTES(source) and other < start + cnp.PyArray_NBYTES(out)


cdef bo_dtype dtype_of(cnp.ndarray array, bint takes_integers) except *:
    cdef int number = cnp.PyArray_TYPE(array)
    cdef int64_t size = cnp.PyArray_ITEMSIZE(array)
    if number == cnp.NPY_FLOAT32:
        return BO_FLOAT32
    if number == cnp.NPY_FLOAT64:
        return BO_FLOAT64
    if number == cnp.NPY_FLOAT16:
        return BO_FLOAT16
    if takes_integers and (cnp.PyTypeNum_ISINTEGER(number) or number == cnp.NPY_BOOL):
        return BO_INT8 if size == 1 else BO_INT16 if size == 2 else BO_INT32 if size == 4 else BO_INT64
    require(size == 2 and array.dtype.type.__name__ == "bfloat16", "there is no kernel for this dtype")
    return BO_BFLOAT16


cdef void *readable(cnp.ndarray array, int64_t size, int64_t itemsize) except? NULL:
    require(array is not None, "an array is missing")
    require(cnp.PyArray_ISCARRAY_RO(array), "an array is not contiguous, aligned and in native order")
    require(cnp.PyArray_SIZE(array) == size, "an array has the wrong size")
    require(cnp.PyArray_ITEMSIZE(array) == itemsize and not array.descr.flags & 1,
            "an array has the wrong dtype")
    return cnp.PyArray_DATA(array)


cdef void *writable(cnp.ndarray array, int64_t size, int64_t itemsize) except? NULL:
    cdef void *data = readable(array, size, itemsize)
    require(cnp.PyArray_ISWRITEABLE(array), "an array is read-only")
    return data


cdef bint is_worth_streaming(cnp.ndarray result):
    """A result that will not stay in cache is best written past it, which saves reading it first."""
    return (cnp.PyArray_NBYTES(result) >= streaming_bytes and cnp.PyArray_ITEMSIZE(result) >= 4
            and <uintptr_t>cnp.PyArray_DATA(result) % <uintptr_t>BO_CACHE_LINE == 0)


def set_streaming_bytes(int64_t size):
    """Returns the old value. Tests lower it, to stream small results."""
    global streaming_bytes
    old, streaming_bytes = streaming_bytes, size
    return old


cdef cnp.ndarray own_int64s(values):
    """A private copy, which nobody can edit once it has been checked."""
    return cnp.PyArray_FROMANY(values, cnp.NPY_INT64, 1, 1, cnp.NPY_ARRAY_CARRAY | cnp.NPY_ARRAY_ENSURECOPY)
