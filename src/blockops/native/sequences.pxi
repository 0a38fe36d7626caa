# Padded or ragged sequences.

@cython.final
cdef class Sequences:
    """Which steps of an input of one shape belong to each sequence. `form` names the argument that says."""

    cdef bo_sequences sequences
    cdef bo_dtype taps_dtype
    cdef cnp.ndarray held
    cdef readonly tuple input_shape
    cdef readonly str form

    def __cinit__(self, tuple input_shape not None, str form not None, steps):
        cdef int64_t sizes[BO_MAX_DIMS]
        cdef int ndim = read_shape(input_shape, sizes)
        self.input_shape, self.form = input_shape, form
        if form == "mask":
            self.held = np.not_equal(steps, 0, order="C")
            if ndim == 3 and (<object>self.held).shape != input_shape[:2]:
                raise ValueError(f"mask must have shape {input_shape[:2]}, got {np.shape(steps)}")
            self.sequences.mask = <uint8_t *>cnp.PyArray_DATA(self.held)
        elif form == "lengths":
            self.held = own_int64s(steps)
            self.sequences.lengths = int64s_of(self.held)
        else:
            require(form == "offsets", "unknown form of sequences")
            self.held = own_int64s(steps)
            require(len(self.held) > 0, "offsets must have one entry more than there are sequences, got none")
            self.sequences.offsets = int64s_of(self.held)
        self.sequences.count = len(self.held) - (form == "offsets")
        check(bo_check_sequences(&self.sequences, ndim, sizes, &self.taps_dtype))

    @property
    def steps(self):
        return self.held.copy()

    @property
    def output_shape(self):
        return self.sequences.count, self.input_shape[len(self.input_shape) - 1]

    @property
    def argmax_dtype(self):
        return DTYPES[self.taps_dtype]

    @property
    def nbytes(self):
        return self.held.nbytes

    def pool(self, int reduction, cnp.ndarray x not None, bint with_argmax, bint skips_nan=False,
             cnp.dtype dtype=None):
        """Returns the result, and the winning steps or None."""
        cdef bo_pooling pooling = read_pooling(reduction, skips_nan, dtype)
        cdef held_tensor src, dst, argmax
        cdef int64_t shape[2]
        read_shape(self.output_shape, shape)
        hold(&src, x, "x")
        require(shape_tuple(src.t.ndim, src.shape) == self.input_shape, "x lacks the sequences' shape")
        y, winners = allocate_like(&dst, 2, shape, result_dtype(reduction, x, dtype, None), NULL), None
        if with_argmax:
            winners = allocate_like(&argmax, 2, shape, DTYPES[self.taps_dtype], NULL)
        state = leave_python(max(src.size, dst.size))
        come_back(state, bo_pool_sequences(&self.sequences, &pooling, &src.t, &dst.t,
                                           &argmax.t if with_argmax else NULL, &openmp))
        return y, winners

    def pool_backward(self, int reduction, cnp.ndarray grad not None, cnp.ndarray winners, out):
        cdef bo_reduction kind = read_reduction(reduction)
        cdef held_tensor src, dst, argmax
        cdef int64_t sizes[BO_MAX_DIMS]
        shape = (<object>grad).shape
        if shape != self.output_shape:
            raise ValueError(
                f"grad has shape {shape}, but pooling {self.input_shape} gives {self.output_shape}"
            )
        hold(&src, grad, "grad")
        cdef bo_tensor *taps = hold(&argmax, winners, "the argmax")
        if out is None:
            out = allocate_like(&dst, read_shape(self.input_shape, sizes), sizes, grad.descr, NULL)
        else:
            hold_out(&dst, out)
            if shape_tuple(dst.t.ndim, dst.shape) != self.input_shape:
                raise ValueError(f"out must have shape {self.input_shape}, got {out.shape}")
        state = leave_python(dst.size)
        come_back(state, bo_pool_sequences_backward(&self.sequences, kind, &src.t, taps, &dst.t, &openmp))
        return out
