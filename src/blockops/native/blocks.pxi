# Sparse blocks.

@cython.final
cdef class Runs:
    """Run r holds elements `offsets[r]` to `offsets[r + 1]`, from `starts[r]` in the mask stream."""

    cdef bo_runs runs
    cdef cnp.ndarray offsets, starts

    def __cinit__(self, offsets, starts):
        self.offsets, self.starts = own_int64s(offsets), own_int64s(starts)
        require(len(self.offsets) == len(self.starts) + 1, "runs need one more offset than starts")
        self.runs = bo_runs(len(self.starts), int64s_of(self.offsets), int64s_of(self.starts))

    def dropout(self, Mask mask not None, Rule rule not None, cnp.ndarray x not None, out):
        """These runs place the mask, whatever else `mask` says of its place."""
        cdef elementwise_call call
        y = open_elementwise(&call, rule, x, out)
        state = leave_python(call.x.size)
        come_back(state, bo_drop_runs(mask.mask.key, mask.mask.p, &self.runs, &call.rule, &call.x.t,
                                      &call.y.t,
                                      &openmp))
        return y


@cython.final
cdef class Blocks:
    """The shapes, (rows, length, features), of blocks that lie end to end."""

    cdef bo_blocks blocks
    cdef cnp.ndarray rows, lengths, features

    def __cinit__(self, rows, lengths, features):
        self.rows, self.lengths, self.features = own_int64s(rows), own_int64s(lengths), own_int64s(features)
        require(len(self.rows) == len(self.lengths) == len(self.features),
                "the blocks' sizes differ in number")
        self.blocks = bo_blocks(len(self.rows), int64s_of(self.rows), int64s_of(self.lengths),
                                int64s_of(self.features))
        check(bo_check_blocks(&self.blocks))

    def pooled_lengths(self, int64_t kernel, int64_t stride):
        require(kernel > 0 and stride > 0, "kernel_size and stride must be at least 1")
        cdef cnp.ndarray lengths = self.lengths.copy()
        for j in range(self.blocks.count):
            int64s_of(lengths)[j] = bo_pooled_length(self.blocks.lengths[j], kernel, stride)
        return lengths

    def pool(self, int64_t kernel, int64_t stride, cnp.ndarray x not None, int64_t size, bint with_argmax):
        """Returns `size` maxima, and their winners or None."""
        cdef bo_block_windows windows = bo_block_windows(self.blocks, kernel, stride)
        cdef held_tensor src, dst, argmax
        cdef bo_dtype argmax_dtype
        hold(&src, x, "x")
        y, winners = allocate_like(&dst, 1, &size, x.descr, NULL), None
        if with_argmax:
            check(bo_dtype_for_taps(kernel, &argmax_dtype))
            winners = allocate_like(&argmax, 1, &size, DTYPES[argmax_dtype], NULL)
        state = leave_python(src.size)
        come_back(state, bo_pool_blocks(&windows, &src.t, &dst.t, &argmax.t if with_argmax else NULL,
                                        &openmp))
        return y, winners

    def pool_backward(self, int64_t kernel, int64_t stride, cnp.ndarray grad not None,
                      cnp.ndarray winners not None, out):
        cdef bo_block_windows windows = bo_block_windows(self.blocks, kernel, stride)
        cdef held_tensor src, dst, argmax
        hold(&src, grad, "grad")
        hold(&argmax, winners, "the argmax")
        hold_out(&dst, out)
        state = leave_python(dst.size)
        come_back(state, bo_pool_blocks_backward(&windows, &src.t, &argmax.t, &dst.t, &openmp))
        return out

    def sum_rows(self, cnp.ndarray values not None, totals, absent, bint finds_absent):
        cdef held_tensor src, whole, rest
        hold(&src, values, "the blocks' values")
        hold_out(&whole, totals)
        hold_out(&rest, absent)
        state = leave_python(src.size + whole.size)
        come_back(state, bo_sum_block_rows(&self.blocks, &src.t, &whole.t, &rest.t, finds_absent, &openmp))
