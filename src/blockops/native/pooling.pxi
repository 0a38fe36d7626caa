# Pooling of dense arrays.

cdef bo_reduction read_reduction(int reduction) except *:
    require(0 <= reduction < <int>BO_REDUCTIONS, "unknown reduction")
    return <bo_reduction>reduction


cdef bo_pooling read_pooling(int reduction, bint skips_nan=False, cnp.dtype dtype=None) except *:
    cdef bo_pooling pooling
    memset(&pooling, 0, sizeof(pooling))
    pooling.reduction = read_reduction(reduction)
    pooling.skips_nan, pooling.gives_floats = skips_nan, dtype is not None
    return pooling


cpdef cnp.dtype pooled_dtype(int reduction, cnp.dtype dtype):
    cdef int code = dtype_code(dtype)
    require(code >= 0, "there is no kernel for this dtype")
    cdef bo_dtype own = bo_pooled_dtype(read_reduction(reduction), <bo_dtype>code)
    return dtype if <int>own == code else DTYPES[own]


cdef cnp.dtype result_dtype(int reduction, cnp.ndarray x, cnp.dtype wanted, out):
    """`wanted` is a float type, or None."""
    if wanted is None:
        return pooled_dtype(reduction, x.descr)
    if cnp.PyArray_Check(out) and dtype_code((<cnp.ndarray>out).descr) != dtype_code(wanted):
        raise TypeError(f"out must have dtype {wanted}, got {out.dtype}")
    return wanted


cdef object pooled_result(held_tensor *held, Geometry geometry, const int64_t *shape, cnp.dtype dtype,
                          const bo_ranking *ranking, out):
    if out is not None:
        hold_out(held, out)
        return out
    describe(held, geometry.g.ndim, shape, dtype)
    bo_lay_out_pooled(&geometry.g, ranking, &held.t, held.strides)
    return allocate(held, dtype)


def pool(Geometry geometry not None, int reduction, cnp.ndarray x not None, out, bint with_argmax=False,
         bint counts_padding=True, double divisor=0, double power=0, bint skips_nan=False,
         cnp.dtype dtype=None):
    """With an argmax, returns `(y, the ranking of x, winners)`."""
    cdef bo_pooling pooling = read_pooling(reduction, skips_nan, dtype)
    pooling.counts_padding, pooling.divisor, pooling.power = counts_padding, divisor, power
    cdef held_tensor src, dst, argmax
    cdef bo_ranking ranking
    cdef bo_dtype argmax_dtype
    bo_rank_axes(hold(&src, x, "x"), &ranking)
    require(src.t.ndim == geometry.g.ndim, "x does not have the geometry's shape")
    if with_argmax:
        check(bo_argmax_dtype(&geometry.g, &argmax_dtype))
    dtype = result_dtype(reduction, x, dtype, out)
    y = pooled_result(&dst, geometry, geometry.g.output_shape, dtype, &ranking, out)
    if with_argmax:
        winners = pooled_result(&argmax, geometry, geometry.g.output_shape, DTYPES[argmax_dtype], &ranking,
                                None)
    state = leave_python(max(src.size, dst.size))
    come_back(state, bo_pool(&geometry.g, &pooling, &src.t, &dst.t, &argmax.t if with_argmax else NULL,
                             &openmp))
    return (y, ranking_tuple(&ranking), winners) if with_argmax else y


def pool_backward(Geometry geometry not None, int reduction, cnp.ndarray grad not None, cnp.ndarray saved,
                  ranking, out, bint counts_padding=True, double divisor=0, double power=0):
    """A new result has the memory order of `ranking`."""
    cdef bo_pooling pooling = read_pooling(reduction)
    pooling.counts_padding, pooling.divisor, pooling.power = counts_padding, divisor, power
    cdef held_tensor src, dst, held
    cdef bo_ranking ranked
    geometry.check_gradient((<object>grad).shape)
    hold(&src, grad, "grad")
    cdef bo_tensor *kept = hold(&held, saved, "what forward saved")
    read_ranking(ranking, geometry.g.ndim, &ranked)
    dx = pooled_result(&dst, geometry, geometry.g.input_shape, grad.descr, &ranked, out)
    state = leave_python(max(src.size, dst.size))
    come_back(state, bo_pool_backward(&geometry.g, &pooling, &src.t, kept, &dst.t, &openmp))
    return dx


def reduce_windows(tuple sizes not None, tuple after, int reduction, cnp.ndarray x not None, out,
                   bint skips_nan=False, cnp.dtype dtype=None, double ddof=0, int64_t min_count=0,
                   tuple nodata=None, cnp.ndarray mask=None, bint marks_missing=False):
    """Blocks of `sizes`, or else moving windows that reach `sizes` before each element and `after` it.

    `nodata` has the last three fields of a bo_gaps. With `marks_missing`, returns `(y, its mask)`.
    """
    cdef bo_pooling pooling = read_pooling(reduction, skips_nan, dtype)
    cdef held_tensor src, dst, src_mask, dst_mask
    cdef int64_t first[BO_MAX_DIMS]
    cdef int64_t second[BO_MAX_DIMS]
    cdef int64_t outputs[BO_MAX_DIMS]
    cdef bint moves = after is not None
    pooling.ddof, pooling.gaps.min_count, pooling.gaps.has_nodata = ddof, min_count, nodata is not None
    if nodata is not None:
        pooling.gaps.integer_nodata, pooling.gaps.nodata, pooling.gaps.missing = nodata
    cdef bo_masked source = bo_masked(hold(&src, x, "x"), hold(&src_mask, mask, "the mask"))
    require(read_shape(sizes, first) == src.t.ndim, "the sizes need an entry for each axis")
    require(not moves or read_shape(after, second) == src.t.ndim, "the sizes need an entry for each axis")
    for axis in range(src.t.ndim):
        require(moves or first[axis] > 0, "block_size must be at least 1")
        outputs[axis] = src.shape[axis]
        if outputs[axis] and not moves:
            outputs[axis] = (src.shape[axis] - 1) // first[axis] + 1
    dtype = result_dtype(reduction, x, dtype, out)
    if out is None:
        out = allocate_like(&dst, src.t.ndim, outputs, dtype, &src.t)
    else:
        hold_out(&dst, out)
    cdef bo_masked result = bo_masked(&dst.t, NULL)
    if marks_missing:
        result.mask = &dst_mask.t
        is_missing = allocate_like(&dst_mask, src.t.ndim, outputs, DTYPES[BO_BOOL], &src.t)
    state = leave_python(src.size)
    come_back(state, bo_moving_reduce(first, second, &pooling, source, result, &openmp) if moves
              else bo_block_reduce(first, &pooling, source, result, &openmp))
    return (out, is_missing) if marks_missing else out


def flat_indices(Geometry geometry not None, cnp.ndarray winners not None, ranking, out=None):
    cdef held_tensor src, dst
    cdef bo_ranking ranked
    hold(&src, winners, "the argmax")
    read_ranking(ranking, geometry.g.ndim, &ranked)
    indices = pooled_result(&dst, geometry, geometry.g.output_shape, DTYPES[BO_INT64], &ranked, out)
    state = leave_python(src.size)
    come_back(state, bo_flat_indices(&geometry.g, &src.t, &dst.t, &openmp))
    return indices


def unpool(cnp.ndarray source not None, cnp.ndarray indices not None, pooled, tuple unpooled_shape,
           out=None):
    """Places `source` in a new array of `unpooled_shape`, or without one gathers from it."""
    cdef held_tensor src, places, dst
    cdef int64_t sizes[BO_MAX_DIMS]
    cdef bint gathers = unpooled_shape is None
    cdef int first_axis = pooled.start, rank = len(pooled)
    cdef int ndim = read_shape((<object>indices).shape if gathers else unpooled_shape, sizes)
    hold(&src, source, "y")
    hold(&places, indices, "argmax")
    if out is None:
        out = allocate_like(&dst, ndim, sizes, source.descr, &src.t if ndim == src.t.ndim else NULL)
    else:
        hold_out(&dst, out)
    state = leave_python(max(src.size, dst.size))
    if gathers:
        come_back(state, bo_unpool(BO_GATHER, first_axis, rank, &dst.t, &places.t, &src.t, &openmp))
    else:
        come_back(state, bo_unpool(BO_PLACE, first_axis, rank, &src.t, &places.t, &dst.t, &openmp))
    return out
