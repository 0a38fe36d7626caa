# The dropout family.

@cython.final
cdef class Mask:
    """The arguments that choose a mask."""

    cdef bo_mask mask
    cdef int64_t noise[BO_MAX_DIMS]
    cdef uint64_t whole[BO_MAX_DIMS]
    cdef uint64_t origin[BO_MAX_DIMS]
    cdef readonly object sample_ids

    def __cinit__(self, p, seed, noise_shape=None, shard=None, sample_ids=None):
        self.mask.p = p if type(p) is float and 0 <= <double>p <= 1 else probability(p)
        words = tuple(seed) if type(seed) is CheckedWords else key_words(seed)
        self.mask.key.seed, self.mask.key.stream, self.mask.key.step = words
        if noise_shape is not None:
            self.read_noise_shape(as_noise_shape(noise_shape))
        if shard is not None:
            self.read_shard(shard)
        if sample_ids is not None:
            self.read_sample_ids(as_column("sample_ids", sample_ids))

    cdef int read_noise_shape(self, tuple sizes) except -1:
        require(len(sizes) <= BO_MAX_DIMS, "noise_shape has more axes than any array")
        for axis, size in enumerate(sizes):
            self.noise[axis] = BO_WHOLE_AXIS if size is None else <int64_t><uint64_t>size
        self.mask.noise_ndim, self.mask.noise_shape = len(sizes), self.noise
        return 0

    cdef int read_shard(self, shard) except -1:
        if not isinstance(shard, Shard):
            raise TypeError(f"shard must be a Shard, got {show(shard)}")
        require(len(shard.shape) <= BO_MAX_DIMS, "shard has more axes than any array")
        for axis in range(len(shard.shape)):
            # Only a shard with no elements can be larger.
            self.whole[axis] = min(shard.shape[axis], STREAM_LENGTH)
            self.origin[axis] = min(shard.origin[axis], STREAM_LENGTH)
        self.mask.shard_ndim = len(shard.shape)
        self.mask.shard_shape, self.mask.shard_origin = self.whole, self.origin
        return 0

    cdef int read_sample_ids(self, cnp.ndarray ids) except -1:
        if ids.ndim != 1:
            raise ValueError(f"sample_ids must have one id for each of the rows, got shape {np.shape(ids)}")
        # The library checks the range of those that it can read as they are.
        if cnp.PyArray_TYPE(ids) != cnp.NPY_INT64:
            ids = as_indices("sample_ids", ids, STREAM_LENGTH)
        self.sample_ids = ids = own_int64s(ids)
        self.mask.sample_ids, self.mask.sample_count = int64s_of(ids), len(ids)
        return 0

    def check(self, tuple shape not None):
        """Raises unless the mask can be placed on an array of this shape."""
        cdef int64_t sizes[BO_MAX_DIMS]
        check(bo_check_mask(&self.mask, read_shape(shape, sizes), sizes))

    def draw(self, tuple shape not None, bint packed):
        cdef held_tensor kept
        cdef int64_t sizes[BO_MAX_DIMS]
        cdef int ndim = read_shape(shape, sizes)
        check(bo_check_mask(&self.mask, ndim, sizes))
        describe(&kept, ndim, sizes, DTYPES[BO_BOOL])
        cdef int64_t size = kept.size, length = (size + 7) // 8
        if packed:
            result = allocate_like(&kept, 1, &length, DTYPES[BO_UINT8], NULL)
            state = leave_python(size)
            come_back(state, bo_draw_packed(&self.mask, ndim, sizes, <uint8_t *>kept.t.data, &openmp))
        else:
            result = allocate_like(&kept, ndim, sizes, DTYPES[BO_BOOL], NULL)
            state = leave_python(size)
            come_back(state, bo_draw_bools(&self.mask, &kept.t, &openmp))
        return result


@cython.final
cdef class Rule:
    """What becomes of kept and of dropped elements: one of the functions below makes it."""

    cdef bo_rule rule
    cdef cnp.ndarray residual, bias

    @property
    def scale(self):
        return self.rule.scale


cdef Rule rule_of(bo_rule rule):
    cdef Rule made = Rule.__new__(Rule)
    made.rule = rule
    return made


def scaling_rule(double p):
    return rule_of(bo_scaling_rule(p))


def alpha_rule(double p):
    return rule_of(bo_alpha_rule(p))


def factor_rule(double scale):
    return rule_of(bo_rule(BO_SCALE, scale, 0, 0, NULL, NULL))


def affine_rule(double scale, double shift, double dropped):
    return rule_of(bo_rule(BO_AFFINE, scale, shift, dropped, NULL, NULL))


def adding_rule(double p, cnp.ndarray residual not None, cnp.ndarray bias):
    cdef Rule made = rule_of(bo_scaling_rule(p))
    made.rule.formula, made.residual, made.bias = BO_ADD, residual, bias
    return made


cdef object open_pair(held_tensor *held_x, held_tensor *held_y, cnp.ndarray x, out):
    """Returns the array for the result."""
    hold(held_x, x, "x")
    if out is None:
        return allocate_like(held_y, held_x.t.ndim, held_x.shape, x.descr, &held_x.t)
    hold_out(held_y, out)
    return out


ctypedef struct elementwise_call:
    bo_rule rule
    held_tensor x, y, residual, bias


cdef object open_elementwise(elementwise_call *call, Rule rule, cnp.ndarray x, out):
    """Returns the array for the result."""
    call.rule = rule.rule
    call.rule.residual = hold(&call.residual, rule.residual, "residual")
    call.rule.bias = hold(&call.bias, rule.bias, "bias")
    return open_pair(&call.x, &call.y, x, out)


def dropout(Mask mask not None, Rule rule not None, cnp.ndarray x not None, out):
    cdef elementwise_call call
    y = open_elementwise(&call, rule, x, out)
    state = leave_python(call.x.size)
    come_back(state, bo_dropout(&mask.mask, &call.rule, &call.x.t, &call.y.t, NULL, &openmp))
    return y


def recorded_dropout(dict call not None, x, out):
    """For a layer's record of its arguments. In Python, passing them on takes as long as a small dropout."""
    cdef Mask mask = Mask.__new__(Mask, call["p"], call["seed"], call["noise_shape"], call["shard"],
                                  call["sample_ids"])
    cdef double p = mask.mask.p if read_flag("scale", call["scale"]) else 0
    return dropout(mask, rule_of(bo_scaling_rule(p)), x, out)


def apply_bools(cnp.ndarray kept not None, Rule rule not None, cnp.ndarray x not None, out):
    cdef elementwise_call call
    cdef held_tensor bools
    hold(&bools, kept, "mask")
    y = open_elementwise(&call, rule, x, out)
    state = leave_python(call.x.size)
    come_back(state, bo_apply_bools(&bools.t, &call.rule, &call.x.t, &call.y.t, &openmp))
    return y


def apply_packed(mask, Rule rule not None, cnp.ndarray x not None, out):
    cdef elementwise_call call
    cdef cnp.ndarray packed = cnp.PyArray_FROMANY(mask, cnp.NPY_UINT8, 1, 1, cnp.NPY_ARRAY_C_CONTIGUOUS)
    cdef uint8_t *bits = <uint8_t *>cnp.PyArray_DATA(packed)
    y = open_elementwise(&call, rule, x, out)
    require(packed.shape[0] == (call.x.size + 7) // 8, "the packed mask has the wrong size")
    state = leave_python(call.x.size)
    come_back(state, bo_apply_packed(bits, &call.rule, &call.x.t, &call.y.t, &openmp))
    return y
