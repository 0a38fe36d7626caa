# Gaussian dropout and noise, and DropBlock.

def gaussian_dropout(Mask mask not None, cnp.ndarray x not None, out):
    cdef held_tensor held_x, held_y
    y = open_pair(&held_x, &held_y, x, out)
    state = leave_python(held_x.size)
    come_back(state, bo_gaussian_dropout(&mask.mask, &held_x.t, &held_y.t, &openmp))
    return y


def gaussian_noise(Mask mask not None, double stddev, cnp.ndarray x not None, out):
    cdef held_tensor held_x, held_y
    y = open_pair(&held_x, &held_y, x, out)
    state = leave_python(held_x.size)
    come_back(state, bo_gaussian_noise(&mask.mask, stddev, &held_x.t, &held_y.t, &openmp))
    return y


def drop_block(Mask mask not None, block_size, axes, channels_last, cnp.ndarray x not None, out):
    cdef held_tensor held_x, held_y
    cdef int64_t sizes[BO_MAX_DIMS]
    cdef int64_t blocks[BO_MAX_POOLED_AXES]
    cdef bo_pooled_shape pooled = read_axes((<object>x).shape, axes, channels_last, sizes)
    read_sizes("block_size", block_size, pooled.rank, blocks)
    y = open_pair(&held_x, &held_y, x, out)
    state = leave_python(held_x.size)
    come_back(state, bo_drop_block(&mask.mask, pooled.first_axis, pooled.rank, blocks, &held_x.t, &held_y.t,
                                   &openmp))
    return y


def check_drop_block(Mask mask not None, block_size, axes, channels_last, tuple shape not None):
    """Raises as `drop_block` would for this shape. Returns the first pooled axis and the block's sizes."""
    cdef int64_t sizes[BO_MAX_DIMS]
    cdef int64_t blocks[BO_MAX_POOLED_AXES]
    cdef bo_pooled_shape pooled = read_axes(shape, axes, channels_last, sizes)
    read_sizes("block_size", block_size, pooled.rank, blocks)
    check(bo_check_drop_block(&mask.mask, pooled, blocks))
    return pooled.first_axis, shape_tuple(pooled.rank, blocks)


def check_block_size(axes, block_size):
    cdef int64_t blocks[BO_MAX_POOLED_AXES]
    read_sizes("block_size", block_size, implied_rank(axes, (block_size,)), blocks)
