# Checks users' sparse blocks, and copies them end to end. A batch may have thousands, so no Python runs
# for a block that is already an array.

from libc.stdlib cimport qsort
from libc.string cimport memcpy


cdef cnp.ndarray new_int64s(cnp.npy_intp count):
    return cnp.PyArray_ZEROS(1, &count, cnp.NPY_INT64, 0)


cdef cnp.ndarray join(list arrays, cnp.dtype dtype):
    """The elements of all the arrays, in C order and cast to `dtype`."""
    cdef Py_ssize_t j, count = len(arrays)
    cdef cnp.ndarray array, offsets = new_int64s(count + 1), pieces = new_int64s(count)
    cdef int64_t *ends = int64s_of(offsets) + 1
    cdef const void **starts = <const void **>int64s_of(pieces)
    cdef int64_t size = 0, itemsize = dtype.itemsize
    cdef list awkward = []
    cdef held_tensor held
    for j in range(count):
        array = arrays[j]
        if cnp.PyArray_IS_C_CONTIGUOUS(array) and cnp.PyArray_EquivTypes(array.descr, dtype):
            starts[j] = cnp.PyArray_DATA(array)
        elif cnp.PyArray_SIZE(array):
            awkward.append((size, array))
        require(cnp.PyArray_SIZE(array) < BO_MAX_ELEMENTS - size,
                "the blocks are too large: they exceed 2**56 elements")
        size += cnp.PyArray_SIZE(array)
        ends[j] = size * itemsize
    joined = allocate_like(&held, 1, &size, dtype, NULL)
    state = leave_python(size)
    bo_join_pieces(count, starts, ends - 1, held.t.data, &openmp)
    come_back(state, BO_OK)
    for start, source in awkward:
        joined[start:start + source.size].reshape(source.shape)[...] = source
    return joined


cdef int compare_rows(const void *a, const void *b) noexcept nogil:
    cdef int64_t first = (<const int64_t *>a)[0], second = (<const int64_t *>b)[0]
    return (first > second) - (first < second)


cdef int check_rows(Py_ssize_t j, const int64_t *rows, int64_t count, int64_t batch_size,
                    int64_t *scratch) except -1:
    cdef int64_t i
    cdef bint ascends = True
    for i in range(count):
        if not 0 <= rows[i] < batch_size:
            raise ValueError(f"row {rows[i]} of block {j} is out of range for batch_size {batch_size}")
        ascends &= i == 0 or rows[i - 1] < rows[i]
    if ascends:
        return 0
    memcpy(scratch, rows, count * sizeof(int64_t))
    qsort(scratch, count, sizeof(int64_t), compare_rows)
    for i in range(1, count):
        if scratch[i - 1] == scratch[i]:
            raise ValueError(f"block {j} has duplicate row {scratch[i]}")
    return 0


def split_pairs(pairs):
    rows, values = [], []
    for pair in pairs:
        if not isinstance(pair, (tuple, list)) or len(pair) != 2:
            raise TypeError(f"block {len(rows)} must be a pair (rows, values), got {show(pair)}")
        rows.append(pair[0])
        values.append(pair[1])
    return rows, values


def pack_rows(rows_of_blocks, int64_t batch_size):
    """How many rows each block has, and all their numbers."""
    cdef list arrays = list(rows_of_blocks)
    cdef cnp.ndarray rows, counts = new_int64s(len(arrays))
    cdef Py_ssize_t j
    cdef int64_t longest = 0, start = 0
    for j in range(len(arrays)):
        given = arrays[j]
        arrays[j] = rows = given if cnp.PyArray_CheckExact(given) else as_column(f"rows of block {j}", given)
        if rows.ndim != 1 or (rows.shape[0] and not cnp.PyArray_ISINTEGER(rows)):
            raise TypeError(f"rows of block {j} must be a list of integers, got {show(given)}")
        int64s_of(counts)[j] = rows.shape[0]
        longest = max(longest, rows.shape[0])
    cdef cnp.ndarray numbers = join(arrays, DTYPES[BO_INT64]), scratch = new_int64s(longest)
    for j in range(len(arrays)):
        require(int64s_of(counts)[j] <= numbers.shape[0] - start, "the rows changed while they were read")
        check_rows(j, int64s_of(numbers) + start, int64s_of(counts)[j], batch_size, int64s_of(scratch))
        start += int64s_of(counts)[j]
    return counts, numbers


cdef cnp.ndarray as_block(Py_ssize_t j, values):
    cdef cnp.dtype dtype
    if cnp.PyArray_CheckExact(values) and cnp.PyArray_ISNOTSWAPPED(values):
        dtype = (<cnp.ndarray>values).descr
        if dtype_code(dtype) >= 0:
            return values
    return in_native_order(as_comparables(f"values of block {j}", values))


def pack_values(values, counts):
    """All the values, and each block's length, its features and whether it has an axis of them."""
    cdef list arrays = list(values)
    cdef cnp.ndarray block, wanted = own_int64s(counts)
    cdef Py_ssize_t j, count = len(wanted)
    require(len(arrays) == count, "values must have one entry for each block")
    cdef cnp.ndarray lengths = new_int64s(count), features = new_int64s(count)
    cdef cnp.ndarray has_features = new_int64s(count)
    cdef cnp.dtype dtype = None
    for j in range(count):
        arrays[j] = block = as_block(j, arrays[j])
        rows = int64s_of(wanted)[j]
        if block.ndim not in (2, 3) or block.shape[0] != rows:
            raise ValueError(f"values of block {j} must have shape ({rows}, width) or "
                             f"({rows}, time, features), got {(<object>block).shape}")
        int64s_of(lengths)[j] = block.shape[1]
        int64s_of(features)[j] = block.shape[2] if block.ndim == 3 else 1
        int64s_of(has_features)[j] = block.ndim == 3
        # A block with no values has no say in the dtype: np.empty((0, n)) fits any batch.
        if cnp.PyArray_SIZE(block) == 0:
            continue
        if dtype is None:
            dtype = block.descr
        elif not cnp.PyArray_EquivTypes(block.descr, dtype):
            raise TypeError(f"blocks of mixed dtype: block {j} holds {block.descr}, "
                            f"and an earlier one {dtype}")
    if dtype is None:
        dtype = arrays[0].dtype if count else np.dtype(np.float32)
    return join(arrays, dtype), lengths, features, has_features
